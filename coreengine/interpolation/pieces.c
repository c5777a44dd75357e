/* Cuts an argument's range into pieces. Their memory stays untouched until they are fitted. */
#include "coreengine/interpolation/pieces.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_VOLTAGE = 192,  /* mV, either way */
    LEAST_PIECES = 800, /* which gives the voltage four in a mV, enough for a gate with a slope of 1 mV */
    CACHE_LINE = 64
};

void cr_pieces_release(cr_pieces *pieces)
{
    free(pieces->coefficients);
    *pieces = (cr_pieces){0};
}

/* A TABLE's row gets at least two pieces, so that the one beyond its last point reaches no further row. An
 * argument where two pieces meet takes the even one, so with an even origin both ends of a TABLE take the
 * piece above. */
bool cr_pieces_reset(cr_pieces *pieces, nmodl_interpolation of)
{
    int span = of.table_rows ? of.table_rows : 2 * MAX_VOLTAGE, scale = 2;
    while (span * scale < LEAST_PIECES)
        scale *= 2;
    cr_pieces_release(pieces);
    *pieces = (cr_pieces){.base.evaluate = cr_fastest_evaluator(),
                          .scale = scale,
                          .origin = 2 + (of.table_rows ? 0 : MAX_VOLTAGE * scale),
                          .count = span * scale + 4,
                          .pair_count = of.pair_count};
    size_t count = (size_t)pieces->count, doubles = count * (size_t)of.pair_count * CR_PAIR_TERMS;
    pieces->coefficients =
        aligned_alloc(CACHE_LINE, doubles * sizeof(double) + (count / CACHE_LINE + 1) * CACHE_LINE);
    if (!pieces->coefficients)
        return false;
    pieces->states = memset(pieces->coefficients + doubles, CR_UNFITTED, count);
    return true;
}
