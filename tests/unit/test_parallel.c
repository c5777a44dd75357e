/* Loops on several threads. */
#include "coreengine/base/parallel.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { MAX_THREADS = 5, MAX_COUNT = 700 };

typedef struct {
    int threads, visits[MAX_COUNT];
    atomic_int users[MAX_THREADS];
    atomic_bool clashed;
} tally;

static void visit(void *context, int32_t index, int thread)
{
    tally *seen = context;
    if (thread >= seen->threads || seen->users[thread]++)
        seen->clashed = true;
    seen->visits[index]++;
    seen->users[thread]--;
}

/* Returns NULL if every loop has visited each of its indices once. */
static void *run_loops(void *failure)
{
    for (int round = 0; round < 3000; round++) {
        tally seen = {.threads = 1 + round / 100 % MAX_THREADS};
        int count = round * 37 % MAX_COUNT;
        if (cr_parallel_for(seen.threads, count, visit, &seen) != seen.threads || seen.clashed)
            return failure;
        for (int k = 0; k < MAX_COUNT; k++)
            if (seen.visits[k] != (k < count))
                return failure;
    }
    return NULL;
}

static void loops_of_two_callers_visit_each_index_once(void **state)
{
    pthread_t other;
    void *failure;
    assert_int_equal(pthread_create(&other, NULL, run_loops, (void *)state), 0);
    assert_null(run_loops((void *)state));
    pthread_join(other, &failure);
    assert_null(failure);
}

/* Returns only once three threads are in it. */
static void meet(void *context, int32_t index, int thread)
{
    (void)index, (void)thread;
    atomic_int *arrived = context;
    for (++*arrived; *arrived < 3;)
        usleep(100);
}

static void a_forked_child_has_threads_of_its_own(void **state)
{
    (void)state;
    atomic_int in_parent = 0, in_child = 0;
    cr_parallel_for(3, 3, meet, &in_parent);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(cr_parallel_for(3, 3, meet, &in_child));
    }
    int status;
    waitpid(child, &status, 0);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 3);
}

static void loop_again(void *context, int32_t index, int thread)
{
    (void)thread;
    tally seen = {.threads = 1};
    ((int *)context)[index] = cr_parallel_for(4, 9, visit, &seen) + seen.visits[8] + seen.clashed;
}

static void a_loop_within_a_loop_is_serial(void **state)
{
    (void)state;
    int results[3] = {0};
    cr_parallel_for(2, 3, loop_again, results);
    assert_memory_equal(results, ((int[]){2, 2, 2}), sizeof results);
}

int main(void)
{
    setenv("OMP_WAIT_POLICY", "passive", 1); /* sleeping and waking is the harder case */
    const struct CMUnitTest tests[] = {cmocka_unit_test(loops_of_two_callers_visit_each_index_once),
                                       cmocka_unit_test(a_forked_child_has_threads_of_its_own),
                                       cmocka_unit_test(a_loop_within_a_loop_is_serial)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
