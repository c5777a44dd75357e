/* Runs on any number of ranks: alone under CTest, and on several from tests/psolve/test_mpi.py. */
#include "io/mpi/mpi_exchange.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 16, LONGEST = 100003, SKIPPED = 77 };

static cr_exchange *exchange;

/* Empty, short and long messages, mixed within a round, and then a lull in which the slot shrinks. */
static size_t length_of(int round, int rank)
{
    static const size_t lengths[] = {0, 1, 248, 249, 0, 5000, 7, 32760, 32761, LONGEST, 16};
    return round < 20 || round > 280 ? lengths[(round + 3 * rank) % 11] : (size_t)rank;
}

static void write_message(int round, int rank, unsigned char *message)
{
    for (size_t i = 0; i < length_of(round, rank); i++)
        message[i] = (unsigned char)(i * 7 + i / 251 + (size_t)(round + 31 * rank));
}

static void every_rank_hears_every_message(void **state)
{
    (void)state;
    static unsigned char message[LONGEST];
    const void *heard[MAX_RANKS];
    size_t bytes[MAX_RANKS];
    cr_error err;
    for (int round = 0; round < 300; round++) {
        size_t length = length_of(round, exchange->rank);
        write_message(round, exchange->rank, message);
        assert_int_equal(exchange->gather_begin(exchange->context, message, length, &err), CR_OK);
        memset(message, 0, length);
        assert_int_equal(exchange->gather_end(exchange->context, heard, bytes, &err), CR_OK);
        for (int rank = 0; rank < exchange->size; rank++) {
            write_message(round, rank, message);
            assert_int_equal(bytes[rank], length_of(round, rank));
            assert_int_equal((uintptr_t)heard[rank] % 8, 0);
            assert_memory_equal(heard[rank], message, bytes[rank]);
        }
    }
}

static void the_lowest_failing_rank_speaks_for_all(void **state)
{
    (void)state;
    cr_error err;
    assert_int_equal(cr_exchange_agree(exchange, CR_OK, &err), CR_OK);
    int first = exchange->size / 2;
    cr_status mine =
        exchange->rank < first ? CR_OK : cr_error_set(&err, CR_ERR_INPUT, "bad %d", exchange->rank);
    cr_status agreed = cr_exchange_agree(exchange, mine, &err);
    assert_int_equal(agreed, exchange->rank == first ? CR_ERR_INPUT : CR_ERR_EXCHANGE);
    char words[32];
    snprintf(words, sizeof words, "bad %d", first);
    assert_non_null(strstr(err.message, words));
}

static void ranks_of_one_machine_are_numbered(void **state)
{
    (void)state;
    assert_int_equal(exchange->node_rank, exchange->rank);
}

/* The argument, if any, is the MPI library. */
int main(int argc, char **argv)
{
    cr_error err;
    if (cr_mpi_exchange_open(argc > 1 ? argv[1] : NULL, true, &exchange, &err) != CR_OK) {
        puts(err.message);
        return strstr(err.message, "no MPI library") ? SKIPPED : EXIT_FAILURE;
    }
    printf("rank %d of %d\n", exchange->rank, exchange->size);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_rank_hears_every_message),
                                       cmocka_unit_test(the_lowest_failing_rank_speaks_for_all),
                                       cmocka_unit_test(ranks_of_one_machine_are_numbered)};
    int failed = exchange->size <= MAX_RANKS ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    if (!failed) /* otherwise the launcher ends the ranks that still wait */
        cr_mpi_exchange_close(exchange);
    return failed;
}
