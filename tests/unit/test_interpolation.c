/* The polynomials of coreengine/interpolation/, against the C library's long double. */
#include "coreengine/interpolation/pieces.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <float.h>
#include <stdlib.h>

enum { WIDTH = 2, COUNT = 3, PAIRS = 2, SPANS = 2000 };

static long computed; /* arguments */

/* A steep gate, a rate with a removable pole at -40, and the decay of a slow gate in one step. */
static long double truth(int function, long double v)
{
    long double rate = v == -40 ? 10 : (v + 40) / -expm1l(-(v + 40) / 10);
    return function == 0 ? 1 / (1 + expl(-(v + 30) / 2)) : function == 1 ? rate : expl(-1e-5L * rate);
}

static void compute(const cr_interpolator *self, const double *arguments, double *out)
{
    (void)self;
    for (int k = 0; k < WIDTH; k++, computed++) {
        for (int function = 0; function < COUNT; function++)
            out[function * WIDTH + k] = (double)truth(function, arguments[k]);
        out[COUNT * WIDTH + k] = arguments[k] + 40;
        out[(COUNT + 1) * WIDTH + k] = -(arguments[k] + 30) / 2;
    }
}

static const cr_functions functions = {compute, WIDTH, COUNT, .divisor_count = 1, .exponent_count = 1};

/* What compilers.md promises: 8 ulp, and the change that 1e-13 mV makes. */
static void check_value(int function, double v, double value)
{
    long double want = truth(function, v);
    long double allowed = 8 * DBL_EPSILON * fabsl(want) + fabsl(truth(function, v + 1e-3L) - want) * 1e-10L;
    if (!(fabsl(value - want) <= allowed))
        fail_msg("function %d at %.17g is %.17g, and not %.17Lg", function, v, value, want);
}

static void check_accuracy(cr_evaluator *evaluate)
{
    cr_pieces pieces = {0};
    assert_true(cr_pieces_reset(&pieces, (nmodl_interpolation){.pair_count = PAIRS}));
    for (int pass = 0; pass < 2; pass++) {
        unsigned short seed[3] = {1, 2, 3};
        computed = 0;
        for (int span = 0; span < SPANS; span++) {
            double arguments[CR_SPAN], out[2 * PAIRS][CR_SPAN];
            for (int k = 0; k < CR_SPAN; k++) { /* some lie where two pieces meet */
                arguments[k] = 200 * erand48(seed) - 120;
                arguments[k] = k % 8 ? arguments[k] : round(4 * arguments[k]) / 4;
            }
            evaluate(&pieces.base, &functions, PAIRS, arguments, CR_SPAN, out);
            for (int k = 0; k < COUNT * CR_SPAN; k++)
                check_value(k / CR_SPAN, arguments[k % CR_SPAN], out[k / CR_SPAN][k % CR_SPAN]);
        }
    }
    assert_in_range(computed, 1, SPANS * CR_SPAN / 100); /* in the second pass: only around the pole */
    cr_pieces_release(&pieces);
}

static void check_beyond_the_pieces(cr_evaluator *evaluate)
{
    const double arguments[] = {-192.3, 192.3, -1e300, 500, INFINITY, -INFINITY, NAN, -40};
    double out[2 * PAIRS][CR_SPAN];
    cr_pieces pieces = {0};
    assert_true(cr_pieces_reset(&pieces, (nmodl_interpolation){.pair_count = PAIRS}));
    evaluate(&pieces.base, &functions, PAIRS, arguments, 8, out);
    for (int function = 0; function < COUNT; function++) {
        for (int k = 0; k < 8; k++) {
            double want = (double)truth(function, arguments[k]);
            assert_true(out[function][k] == want || (isnan(want) && isnan(out[function][k])));
        }
    }
    cr_pieces_release(&pieces);
}

static void on_any_processor(void **state)
{
    (void)state;
    check_accuracy(cr_evaluate_portably);
    check_beyond_the_pieces(cr_evaluate_portably);
}

static void on_this_processor(void **state)
{
    (void)state;
    check_accuracy(cr_fastest_evaluator());
    check_beyond_the_pieces(cr_fastest_evaluator());
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_any_processor),
                                       cmocka_unit_test(on_this_processor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
