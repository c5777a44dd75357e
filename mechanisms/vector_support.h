/* What the vector form of an entry stands on. It advances CR_WIDTH instances that lie side by side, of which
 * its cr_instance is the first. The functions are those of support.h, operation for operation. */
#ifndef CR_VECTOR_SUPPORT_H
#define CR_VECTOR_SUPPORT_H

#include "mechanisms/support.h"

/* The instances' nodes. */
typedef struct {
    cr_vector v, area, diam;
    bool scattered;         /* if not, they follow the cr_instance's node */
    const int32_t *offsets; /* if so, they lie this far from it */
    const double *fitted;   /* the entry's interpolated functions, CR_SPAN apart */
} cr_vector_nodes;

/* As cr_currents. */
typedef struct {
    cr_vector i, didv;
    cr_vector ion_i[CR_MAX_IONS], ion_didv[CR_MAX_IONS];
} cr_vector_currents;

CR_FUNCTION cr_vector cr_vector_ion(const cr_instance *self, const cr_vector_nodes *nodes, int k, int column)
{
    const double *first = &CR_ION(self, k, column);
    if (column == CR_EREV && self->with_common_erev >> k & 1)
        return CR_SPLAT(*first);
    return nodes->scattered ? cr_vector_gather(first, nodes->offsets) : CR_VECTOR_AT(*first);
}

CR_FUNCTION cr_vector cr_vector_at_time(cr_vector when, cr_vector t, cr_vector dt)
{
    cr_vector x = when - 1e-11;
    return cr_vector_pick((x <= t) & (x > t - dt), 1.0, 0.0);
}

CR_FUNCTION cr_vector cr_vector_exp_inverse(cr_vector power)
{
    return 1.0 / (power + CR_LEAST_EXP);
}

CR_FUNCTION cr_vector cr_vector_quick_pow(cr_vector x, cr_vector y)
{
    cr_mask is_whole = cr_vector_rint(y) == y, is_product = is_whole & (y >= 0.0) & (y <= CR_MAX_FACTORS);
    cr_vector_bits factors = (cr_vector_bits)(y + 0x1p52); /* its low bits */
    cr_vector square = x * x;
#define CR_FACTOR(bit, power) cr_vector_pick((cr_mask)(0 - (factors >> (bit)&1)), power, 1.0)
    cr_vector product = CR_FACTOR(0, x) * CR_FACTOR(1, square) * CR_FACTOR(2, square * square);
#undef CR_FACTOR
    if (cr_all_lanes(is_product))
        return product;
    cr_vector size = cr_vector_exp(cr_vector_pick(x == 1.0, 0.0, y * cr_vector_log(cr_vector_fabs(x))));
    cr_vector sign =
        cr_vector_pick(is_whole, cr_vector_pick(cr_vector_rint(0.5 * y) == 0.5 * y, 1.0, -1.0), CR_NAN);
    return cr_blend(is_product, product, cr_vector_pick(x < 0.0, sign * size, size));
}

CR_FUNCTION cr_vector cr_vector_ghk_factor(cr_vector x)
{
    return cr_vector_pick(cr_vector_fabs(x) < 1e-4, 1.0 - x / 2.0, x / (cr_vector_exp(x) - 1.0));
}

CR_FUNCTION cr_vector cr_vector_ghk(cr_vector v, cr_vector inner, cr_vector outer, cr_vector valence,
                                    cr_vector celsius)
{
    cr_vector x = CR_GHK_EXPONENT(v, valence, celsius);
    return 0.001 * valence * CR_FARADAY *
           (inner * cr_vector_ghk_factor(-x) - outer * cr_vector_ghk_factor(x));
}

CR_FUNCTION cr_vector cr_vector_table_clamp(cr_vector position, cr_vector intervals)
{
    return cr_greater(CR_SPLAT(0.0), cr_lesser(intervals, position));
}

CR_FUNCTION cr_vector cr_vector_table_row(cr_vector position)
{
    return cr_vector_trunc(cr_greater(position, CR_SPLAT(0.0)));
}

/* The pairs of a value and its difference at table[length * row]. The compiler shares the work between the
 * two, and the rows' offsets between all names of a TABLE. */
CR_FUNCTION cr_vector_pair cr_vector_look_up(const double *table, int length, cr_vector row)
{
    cr_vector_bits offsets = (cr_vector_bits)cr_vector_fma(row, (double)length, 0x1p52);
#define CR_OFFSET(k) (uint32_t) offsets[k]
    const int64_t at[] = {CR_LIST_LANES(CR_OFFSET)};
#undef CR_OFFSET
    return cr_gather_pairs(table, at);
}

/* Guesses each lane's interval as if the points were evenly spaced, and searches only if a guess is wrong. */
CR_FUNCTION cr_vector cr_vector_table_at(const double *data, cr_vector x)
{
    if (data[0] == 0.0 || data[1] < 2.0)
        return CR_SPLAT(cr_table_at(data, 0.0, 0.0));
    int64_t last = (int64_t)data[1] - 1;
    const double *points = data + 2, *values = points + last + 1;
    cr_vector position = (x - points[0]) * ((data[1] - 1.0) / (points[last] - points[0]));
    cr_vector row = cr_vector_table_row(cr_lesser(CR_SPLAT(data[1] - 2.0), position));
    cr_vector_pair ends = cr_vector_look_up(points, 1, row), at_ends = cr_vector_look_up(values, 1, row);
    cr_vector fraction = (x - ends.first) / (ends.second - ends.first);
    cr_vector y = (1.0 - fraction) * at_ends.first + fraction * at_ends.second;
    cr_mask below = x <= points[0], above = x >= points[last];
    y = cr_vector_pick(below, values[0], cr_vector_pick(above, values[last], y));
    if (!cr_all_lanes(below | above | ((fraction > 0.0) & (x > ends.first) & (x < ends.second)))) {
        CR_EACH_LANE (k)
            y[k] = cr_table_at(data, x[k], 0.0);
    }
    return y;
}

#define cr_vector_curve(offset, x) cr_vector_table_at(self->shared + (int64_t)(offset)[0], x)

#endif
