/* The polynomials of mechanisms/interpolation.h, for one entry of a mechanism. */
#pragma once

#include "mechanisms/interpolation.h"
#include "nmodl_out/nmodl.h"

enum { CR_TERMS = 8, CR_PAIR_TERMS = 2 * CR_TERMS }; /* of a polynomial, and of two */

enum { CR_SMOOTH = 0, CR_UNFITTED = 1, CR_ROUGH = 2 }; /* the state of a piece */

/* Piece k begins at (k - origin) / scale. The first and the last are rough, and take all arguments beyond. A
 * zeroed one is empty. */
typedef struct {
    cr_interpolator base;
    double scale; /* a power of two, so that an argument's place in its piece is exact */
    int origin, count;
    int pair_count; /* of functions */
    /* [piece][pair][power][function of the pair]; the variable is the distance from the piece's middle, in
     * pieces */
    double *coefficients;
    uint8_t *states;
} cr_pieces;

/* Makes unfitted pieces in place of any that there are, and leaves the constants and dt to the caller. False
 * without memory. */
bool cr_pieces_reset(cr_pieces *pieces, nmodl_interpolation of);
void cr_pieces_release(cr_pieces *pieces);

/* fit.c. Threads may fit one piece at the same time, since they store the same. */
void cr_fit_piece(const cr_pieces *pieces, const cr_functions *functions, int piece);

/* evaluate.c: a cr_interpolator.evaluate for any processor, and the fastest for this one. */
typedef void cr_evaluator(const cr_interpolator *self, const cr_functions *functions, int pairs,
                          const double *arguments, int count, double (*out)[CR_SPAN]);
cr_evaluator cr_evaluate_portably, *cr_fastest_evaluator(void);

static inline double *cr_coefficients_of(const cr_pieces *pieces, int64_t piece)
{
    return pieces->coefficients + piece * pieces->pair_count * CR_PAIR_TERMS;
}

/* The rows that cr_functions.compute fills. */
static inline int cr_computed_count(const cr_functions *functions)
{
    return functions->count + functions->divisor_count + functions->exponent_count;
}
