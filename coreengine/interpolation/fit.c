/* A piece is sampled at 16 points. A polynomial goes through half of them, and the other half test it.
 * Samples alone could miss a narrow peak or a branch for one voltage. But those need a divisor or a
 * comparison that nears zero, or a steep exponent, and the samples of these show it. */
#include "coreengine/interpolation/pieces.h"

#include <float.h>
#include <string.h>

enum { SAMPLES = 2 * CR_TERMS };

/* In 256ths of a piece from its middle, so that the arguments are exact. They lie near the zeros of
 * Chebyshev's polynomial, and then near its extremes, where the error is largest. */
static const double distances[SAMPLES] = {-126, -106, -71, -25, 25, 71, 106, 126,
                                          -128, -118, -91, -49, 0,  70, 118, 128};

/* The error that is allowed: that of a few roundings, and that of rounding the argument. */
static const double relative_error = 8 * DBL_EPSILON;
static const double argument_error = 0x1p-41; /* pieces; 1e-13 mV */

static const double steepest_exponent = 1; /* a piece */
static const double nearest_zero = 0.25;   /* pieces */

typedef struct {
    double least, most; /* NaN if a sample is */
} bounds;

static bounds bounds_of(const double *samples)
{
    bounds out = {samples[0], samples[0]};
    for (int k = 1; k < SAMPLES; k++) {
        out.least = samples[k] < out.least || isnan(samples[k]) ? samples[k] : out.least;
        out.most = samples[k] > out.most || isnan(samples[k]) ? samples[k] : out.most;
    }
    return out;
}

static bool keeps_clear_of_zero(const double *samples)
{
    bounds of = bounds_of(samples);
    double margin = nearest_zero * (of.most - of.least);
    return of.least >= margin || -of.most >= margin;
}

static bool changes_slowly(const double *samples)
{
    bounds of = bounds_of(samples);
    return of.most - of.least <= steepest_exponent;
}

/* Newton's divided differences, turned into the coefficients of powers (Bjorck and Pereyra). The first sample
 * is set apart, so that rounding touches only the small rest, and a constant stays exact. Returns whether the
 * test holds. */
static bool fit_function(const double *samples, double *terms)
{
    const double unit = 1. / 256;
    for (int k = 0; k < CR_TERMS; k++)
        terms[k] = samples[k] - samples[0];
    for (int order = 1; order < CR_TERMS; order++)
        for (int k = CR_TERMS - 1; k >= order; k--)
            terms[k] = (terms[k] - terms[k - 1]) / (unit * (distances[k] - distances[k - order]));
    for (int node = CR_TERMS - 2; node >= 0; node--)
        for (int k = node; k < CR_TERMS - 1; k++)
            terms[k] -= unit * distances[node] * terms[k + 1];
    terms[0] += samples[0];

    bounds of = bounds_of(samples);
    bool holds =
        isfinite(of.most - of.least) && keeps_clear_of_zero(samples); /* where a sign would be lost */
    for (int k = CR_TERMS; k < SAMPLES; k++) {
        double sum = 0;
        for (int power = CR_TERMS - 1; power >= 0; power--)
            sum = sum * (unit * distances[k]) + terms[power];
        holds &= fabs(sum - samples[k]) <=
                 relative_error * fabs(samples[k]) + argument_error * (of.most - of.least);
    }
    return holds;
}

static bool fit_functions(const cr_pieces *pieces, const cr_functions *of, int piece, double *coefficients)
{
    int total = cr_computed_count(of);
    double arguments[SAMPLES], computed[total * of->width], samples[total][SAMPLES];
    for (int k = 0; k < SAMPLES; k++)
        arguments[k] = (piece - pieces->origin + 0.5 + distances[k] / 256) / pieces->scale;
    for (int first = 0; first < SAMPLES; first += of->width) {
        of->compute(&pieces->base, arguments + first, computed);
        for (int function = 0; function < total; function++)
            for (int k = 0; k < of->width; k++)
                samples[function][first + k] = computed[function * of->width + k];
    }
    int function = of->count;
    for (int k = 0; k < of->divisor_count; k++)
        if (!keeps_clear_of_zero(samples[function++]))
            return false;
    for (int k = 0; k < of->exponent_count; k++)
        if (!changes_slowly(samples[function++]))
            return false;
    for (function = 0; function < of->count; function++) {
        double terms[CR_TERMS];
        if (!fit_function(samples[function], terms))
            return false;
        for (int power = 0; power < CR_TERMS; power++)
            coefficients[function / 2 * CR_PAIR_TERMS + 2 * power + function % 2] = terms[power];
    }
    return true;
}

void cr_fit_piece(const cr_pieces *pieces, const cr_functions *functions, int piece)
{
    double coefficients[pieces->pair_count * CR_PAIR_TERMS];
    memset(coefficients, 0, sizeof coefficients);
    bool is_smooth =
        piece > 0 && piece < pieces->count - 1 && fit_functions(pieces, functions, piece, coefficients);
    memcpy(cr_coefficients_of(pieces, piece), coefficients, sizeof coefficients);
    __atomic_store_n(pieces->states + piece, is_smooth ? CR_SMOOTH : CR_ROUGH, __ATOMIC_RELEASE);
}
