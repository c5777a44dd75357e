/* Interpolation of an entry's functions of one argument, such as a gate's rates of v, on the CPU.
 *
 * The argument's range is cut into pieces. When a run first enters one, the engine fits a polynomial to each
 * function there. It accepts them only if they agree with the functions as closely as rounding allows, and no
 * branch or pole is near. On any other piece the functions are computed as they are written. */
#ifndef CR_INTERPOLATION_H
#define CR_INTERPOLATION_H

#include "mechanisms/portable.h"

enum { CR_SPAN = 64 }; /* arguments that are evaluated at once */

struct cr_interpolator;

/* The functions, as the translator describes them. */
typedef struct {
    /* Computes them for `width` arguments: out[width * function + k]. After them come the divisors, which
     * must keep clear of zero on a smooth piece, and the exponents, which must change slowly there. */
    void (*compute)(const struct cr_interpolator *self, const double *arguments, double *out);
    int width;
    int count, divisor_count, exponent_count;
} cr_functions;

/* What an entry sees of the engine's polynomials. */
typedef struct cr_interpolator {
    const double *constants, *tables; /* these three as in cr_instance */
    double dt;
    /* Puts the first `pairs` pairs of functions into out[function][k]. `count` is 8 or a multiple. A result
     * depends on its own argument alone. */
    void (*evaluate)(const struct cr_interpolator *self, const cr_functions *functions, int pairs,
                     const double *arguments, int count, double (*out)[CR_SPAN]);
} cr_interpolator;

/* For a scalar form, which must get the bits of a vector's lane. */
CR_FUNCTION void cr_evaluate_one(const cr_interpolator *self, const cr_functions *functions, double x,
                                 double (*out)[CR_SPAN])
{
    const double arguments[] = {x, x, x, x, x, x, x, x};
    self->evaluate(self, functions, (functions->count + 1) / 2, arguments, 8, out);
}

#endif
