/* The occupancy arithmetic, on the limits of two GPUs. */
#include "coreengine/backend/occupancy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static const cr_gpu_limits small_gpu = {.capability = 75,
                                        .sm_count = 3,
                                        .threads_per_sm = 2048,
                                        .blocks_per_sm = 16,
                                        .registers_per_sm = 65536,
                                        .shared_per_sm = 65536,
                                        .threads_per_block = 1024,
                                        .shared_per_block = 49152};

static const cr_gpu_limits h100 = {.capability = 90,
                                   .sm_count = 132,
                                   .threads_per_sm = 2048,
                                   .blocks_per_sm = 32,
                                   .registers_per_sm = 65536,
                                   .shared_per_sm = 233472,
                                   .threads_per_block = 1024,
                                   .shared_per_block = 232448,
                                   .reserved_shared = 1024};

static void a_tie_with_the_threads_names_the_registers(void **state)
{
    (void)state;
    cr_occupancy found = cr_occupancy_at(&small_gpu, &(cr_kernel_needs){.registers = 36}, 768);
    assert_true(found.fraction == 0.75);
    assert_int_equal(found.blocks_to_fill, 6);
    assert_string_equal(cr_occupancy_limit_name(found.limit), "registers");
}

static void each_resource_can_be_the_limit(void **state)
{
    (void)state;
    static const struct {
        int threads, registers, shared_bytes, blocks;
        cr_occupancy_limit limit;
    } cases[] = {
        {256, 32, 0, 8, CR_LIMIT_THREADS},           {32, 32, 0, 32, CR_LIMIT_BLOCKS},
        {128, 65, 0, 7, CR_LIMIT_REGISTERS},         /* as 72 */
        {128, 32, 58368, 3, CR_LIMIT_SHARED_MEMORY}, /* a quarter of the SM's, before the driver's share */
        {1024, 65, 0, 0, CR_LIMIT_REGISTERS},        {128, 32, 232449, 0, CR_LIMIT_SHARED_MEMORY},
        {1056, 32, 0, 0, CR_LIMIT_THREADS},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        cr_kernel_needs kernel = {.registers = cases[i].registers, .shared_bytes = cases[i].shared_bytes};
        cr_occupancy found = cr_occupancy_at(&h100, &kernel, cases[i].threads);
        assert_int_equal(found.blocks_per_sm, cases[i].blocks);
        assert_int_equal(found.limit, cases[i].limit);
    }
}

static void the_budget_is_the_most_that_fits(void **state)
{
    (void)state;
    const cr_gpu_limits *gpus[] = {&small_gpu, &h100};
    for (int g = 0; g < 2; g++)
        for (int blocks = 1; blocks <= 16; blocks++) {
            cr_kernel_needs kernel = {.shared_bytes = cr_occupancy_shared_budget(gpus[g], blocks)};
            assert_true(cr_occupancy_at(gpus[g], &kernel, 32).blocks_per_sm >= blocks);
            kernel.shared_bytes++;
            assert_true(cr_occupancy_at(gpus[g], &kernel, 32).blocks_per_sm < blocks);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_tie_with_the_threads_names_the_registers),
                                       cmocka_unit_test(each_resource_can_be_the_limit),
                                       cmocka_unit_test(the_budget_is_the_most_that_fits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
