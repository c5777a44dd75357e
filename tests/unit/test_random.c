/* The expected draws are NEURON 9.0.2's. */
#include "mechanisms/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void words_run_on_into_the_next_block(void **state)
{
    (void)state;
    static const double words[] = {4212769771, 983989504, 536313978, 543550740, 3343823633};
    double columns[8] = {1, -1, 2, -1, 3, -1, 0, -1}, block[CR_RANDOM_BLOCK_WORDS] = {0};
    for (int i = 0; i < 5; i++)
        assert_true(cr_random_ipick(cr_stream_at(columns, 2, block, 1, 0)) == words[i]);
    assert_memory_equal(columns, ((double[]){1, -1, 2, -1, 3, -1, 5, -1}), sizeof columns);
}

static void distributions_are_neurons(void **state)
{
    (void)state;
    static const double normals[] = {0x1.21e7fc1ef2056p+0, 0x1.779182731601dp+0, 0x1.db54ab2ed6a66p-2,
                                     0x1.4283870930764p+0, 0x1.eaca27370c97bp-1, 0x1.290976b16f129p+0};
    double columns[CR_RANDOM_COLUMNS] = {0}, block[CR_RANDOM_BLOCK_WORDS] = {0};
    cr_stream stream = cr_stream_at(columns, 1, block, 1, 7);
    cr_random_setids(stream, 11, 22.9, 33 + 0x1p32);
    cr_random_setseq(stream, 0);
    assert_true(cr_random_uniform(stream, -2, 5) == 0x1.fa4b597205b48p-1);
    assert_true(cr_random_negexp(stream, 3) == 0x1.1ec24a01b81bap+0);
    for (int i = 0; i < 6; i++)
        assert_true(cr_random_normal(stream, 1, 0.3) == normals[i]);
}

static void the_position_can_be_set_and_carries_into_id3(void **state)
{
    (void)state;
    double columns[CR_RANDOM_COLUMNS] = {11, 22, 33, 0};
    cr_stream stream = cr_stream_at(columns, 1, NULL, 0, 7);
    cr_random_setseq(stream, 6);
    assert_true(cr_random_dpick(stream) == 0x1.b1814d684e7ebp-1);
    cr_random_setseq(stream, 0x1p34 - 1);
    assert_true(cr_random_dpick(stream) == 0x1.e0f05cc61f0fap-1);
    assert_true(cr_random_dpick(stream) == 0x1.0aaf747ef5509p-6);
    assert_memory_equal(columns, ((double[]){11, 22, 34, 1}), sizeof columns);
    cr_random_setseq(stream, -5);
    assert_true(columns[CR_RANDOM_POSITION] == 0);
}

static void poisson_has_its_mean_and_variance(void **state)
{
    (void)state;
    enum { DRAWS = 20000 };
    double columns[CR_RANDOM_COLUMNS] = {1, 2, 3, 0}, sum = 0, squares = 0;
    for (int i = 0; i < DRAWS; i++) {
        double deviation = cr_scop_poisrand(columns, 0, 4) - 4;
        sum += deviation;
        squares += deviation * deviation;
    }
    assert_true(fabs(sum / DRAWS) < 4 * sqrt(4.0 / DRAWS));
    assert_true(fabs(squares / DRAWS - 4) < 4 * sqrt(36.0 / DRAWS));
}

/* Pairs of draws fill a grid evenly: successive ones of a stream, and those of streams that differ by one in
 * an id or in the global index. */
static void scop_streams_are_uniform_and_independent(void **state)
{
    (void)state;
    enum { SIDE = 32, CELLS = SIDE * SIDE, PER_CELL = 100 };
    for (int differing = 0; differing < 5; differing++) {
        double first[CR_RANDOM_COLUMNS] = {0}, second[CR_RANDOM_COLUMNS] = {0}, counts[CELLS] = {0};
        if (differing < 3)
            second[differing] = 1;
        for (int i = 0; i < CELLS * PER_CELL; i++) {
            int row = (int)(SIDE * cr_scop_random(first, 0));
            counts[row * SIDE +
                   (int)(SIDE * cr_scop_random(differing == 4 ? first : second, differing == 3))]++;
        }
        double chi_square = 0;
        for (int k = 0; k < CELLS; k++)
            chi_square += (counts[k] - PER_CELL) * (counts[k] - PER_CELL) / PER_CELL;
        assert_true(fabs(chi_square - (CELLS - 1)) < 4 * sqrt(2.0 * (CELLS - 1)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(words_run_on_into_the_next_block),
                                       cmocka_unit_test(distributions_are_neurons),
                                       cmocka_unit_test(the_position_can_be_set_and_carries_into_id3),
                                       cmocka_unit_test(scop_streams_are_uniform_and_independent),
                                       cmocka_unit_test(poisson_has_its_mean_and_variance)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
