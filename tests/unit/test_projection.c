/* The statistics of the rules, against what probability says. Bounds are 5 standard deviations. */
#include "coreengine/model/projection.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SOURCES = 20000 };

static void assert_chi_square(const int *counts, int cells, double expected, int empty_cells)
{
    double sum = -empty_cells * expected, freedom = cells - empty_cells - 1;
    for (int k = 0; k < cells; k++)
        sum += (counts[k] - expected) * (counts[k] - expected) / expected;
    assert_true(fabs(sum - freedom) < 5 * sqrt(2 * freedom));
}

static void a_full_degree_reaches_every_other_cell_once(void **state)
{
    (void)state;
    static const int32_t sizes[] = {2, 3, 64, 65, 66, 1000};
    for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
        cr_rule rule = cr_rule_make(1, 0, sizes[s], true, 1);
        int hits[1000] = {0}, source = sizes[s] / 2;
        for (int32_t k = 0; k < sizes[s] - 1; k++)
            hits[cr_rule_contact(&rule, source, k, sizes[s] - 1).target]++;
        for (int32_t target = 0; target < sizes[s]; target++)
            assert_int_equal(hits[target], target != source);
    }
}

static void all_pairs_of_targets_are_equally_likely(void **state)
{
    (void)state;
    enum { TARGETS = 50 };
    cr_rule rule = cr_rule_make(2, 0, TARGETS, false, 1);
    const int32_t seconds[] = {1, (int32_t)rule.side}; /* these share a half of the cipher's input with 0 */
    for (int s = 0; s < 2; s++) {
        int pairs[TARGETS * TARGETS] = {0};
        for (int32_t source = 0; source < SOURCES; source++)
            pairs[cr_rule_contact(&rule, source, 0, 20).target * TARGETS +
                  cr_rule_contact(&rule, source, seconds[s], 20).target]++;
        assert_chi_square(pairs, TARGETS * TARGETS, (double)SOURCES / (TARGETS * (TARGETS - 1)), TARGETS);
    }
}

static void delays_rise_and_draws_are_uniform_and_independent(void **state)
{
    (void)state;
    enum { DEGREE = 3, BINS = 10, SYNAPSES = 4 };
    cr_rule rule = cr_rule_make(3, 1, 100000, false, SYNAPSES);
    rule.weight = -2, rule.weight_span = BINS, rule.delay = 1, rule.delay_span = BINS;
    int counts[BINS * BINS * SYNAPSES] = {0};
    for (int32_t source = 0; source < SOURCES; source++)
        for (int32_t k = 0; k < DEGREE; k++) {
            cr_contact c = cr_rule_contact(&rule, source, k, DEGREE);
            assert_true(c.delay > (k ? cr_rule_delay(&rule, source, k - 1, DEGREE) : 1) &&
                        c.delay < 1 + BINS);
            counts[((int)(c.delay - 1) * BINS + (int)(c.weight + 2)) * SYNAPSES + c.synapse]++;
        }
    assert_chi_square(counts, BINS * BINS * SYNAPSES, (double)SOURCES * DEGREE / (BINS * BINS * SYNAPSES), 0);
}

static void degrees_are_binomial(void **state)
{
    (void)state;
    static const struct {
        int32_t n;
        double p;
    } cases[] = {{10, 0}, {10, 1}, {0, 0.5}, {7, 0.3}, {1000, 0.999}, {1000000, 0.01}, {2000000000, 1e-9}};
    static int32_t degrees[SOURCES];
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        cr_rule rule = cr_rule_make(4, 0, cases[c].n, false, 1);
        cr_error err;
        assert_int_equal(cr_rule_draw_degrees(&rule, cases[c].p, SOURCES, degrees, &err), CR_OK);
        double mean = cases[c].n * cases[c].p, variance = mean * (1 - cases[c].p), sum = 0, squares = 0;
        for (int32_t s = 0; s < SOURCES; s++) {
            sum += degrees[s] - mean;
            squares += (degrees[s] - mean) * (degrees[s] - mean);
        }
        assert_true(fabs(sum / SOURCES) <= 5 * sqrt(variance / SOURCES));
        assert_true(fabs(squares / SOURCES - variance) <= 5 * sqrt((2 * variance + 1) * variance / SOURCES));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_full_degree_reaches_every_other_cell_once),
                                       cmocka_unit_test(all_pairs_of_targets_are_equally_likely),
                                       cmocka_unit_test(delays_rise_and_draws_are_uniform_and_independent),
                                       cmocka_unit_test(degrees_are_binomial)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
