/* Logarithms and powers for mechanisms/math.h, on the CPU. With x = 2^k (1 + f) and s = f / (2 + f),
 * ln x = k ln 2 + 2 atanh s, and the series of atanh is a polynomial in s^2. */
#ifndef CR_MATH_LOG_H
#define CR_MATH_LOG_H

#include "mechanisms/math_exp.h"

typedef struct {
    cr_vector k;
    cr_vector f; /* 1 + f lies between the roots of 1/2 and 2 */
} cr_log_parts;

/* Splits a finite x above 0 into k and f. AVX2 cannot convert 64-bit integers, so k is assembled from
 * bits. */
CR_FUNCTION cr_log_parts cr_log_split(cr_vector x)
{
    const uint64_t one = 0x3ff0000000000000, root_of_half = 0x3fe6a09e667f3bcd;
    cr_mask subnormal = x < 0x1p-1022;
    cr_vector_bits bits = (cr_vector_bits)(x * cr_vector_pick(subnormal, 0x1p54, 1.0)) + (one - root_of_half);
    cr_log_parts parts;
    parts.k = (cr_vector)((bits >> 52) | (cr_vector_bits)CR_SPLAT(0x1p52)) -
              cr_vector_pick(subnormal, 0x1p52 + 1077, 0x1p52 + 1023);
    parts.f = (cr_vector)((bits & 0x000fffffffffffff) + root_of_half) - 1.0;
    return parts;
}

/* f - ln(1 + f). */
CR_FUNCTION cr_vector cr_log_shortfall(cr_vector f)
{
    cr_vector s = f / (2.0 + f), z = s * s, half_square = 0.5 * f * f;
    cr_vector p = cr_vector_fma(0x1.2b5f68a50d903p-3, z, 0x1.39fdcceb4bb45p-3);
    p = cr_vector_fma(p, z, 0x1.7462b91b8df65p-3);
    p = cr_vector_fma(p, z, 0x1.c71c62d5e53e0p-3);
    p = cr_vector_fma(p, z, 0x1.2492492dfd86cp-2);
    p = cr_vector_fma(p, z, 0x1.9999999995273p-2);
    p = cr_vector_fma(p, z, 0x1.5555555555558p-1);
    return cr_vector_fma(-s, cr_vector_fma(p, z, half_square), half_square);
}

/* `y` where x is finite and above 0, else the logarithm of x. */
CR_FUNCTION cr_vector cr_log_limits(cr_vector x, cr_vector y)
{
    y = cr_vector_pick(x < (double)INFINITY, y, x);
    y = cr_vector_pick(x == 0.0, -(double)INFINITY, y);
    return cr_vector_pick(x < 0.0, (double)NAN, y);
}

CR_FUNCTION cr_vector cr_vector_log(cr_vector x)
{
    cr_log_parts parts = cr_log_split(x);
    cr_vector low = parts.f - cr_vector_fma(parts.k, -CR_LN2_LOW, cr_log_shortfall(parts.f));
    return cr_log_limits(x, cr_vector_fma(parts.k, CR_LN2_HIGH, low));
}

#if CR_HAS_FMA

/* A number held as a sum, to about 64 bits. */
typedef struct {
    cr_vector high, low;
} cr_wide;

/* a + b, if a is 0 or its exponent is not less than b's. */
CR_FUNCTION cr_wide cr_wide_sum(cr_vector a, cr_vector b)
{
    cr_vector sum = a + b;
    return (cr_wide){sum, (a - sum) + b};
}

CR_FUNCTION cr_wide cr_wide_product(cr_wide a, cr_wide b)
{
    cr_vector high = a.high * b.high;
    return (cr_wide){high, cr_vector_fma(a.high, b.low,
                                         cr_vector_fma(a.low, b.high, cr_vector_fma(a.high, b.high, -high)))};
}

/* ln x for finite x above 0. A power multiplies its error by up to 700. */
CR_FUNCTION cr_wide cr_wide_log(cr_vector x)
{
    cr_log_parts parts = cr_log_split(x);
    cr_vector f = parts.f, inverse = 1.0 / (2.0 + f);
    cr_wide s = {f * inverse, CR_SPLAT(0.0)};
    s.low = cr_vector_fma(-s.high, f, cr_vector_fma(-2.0, s.high, f)) * inverse;
    cr_wide square = cr_wide_product(s, s);
    cr_vector z = square.high;
    cr_vector p = cr_vector_fma(0x1.e03a7acf07f85p-4, z, 0x1.df7ba1f4809c3p-4);
    p = cr_vector_fma(p, z, 0x1.1118cd67251c5p-3);
    p = cr_vector_fma(p, z, 0x1.3b1395b82701ep-3);
    p = cr_vector_fma(p, z, 0x1.745d177ad436ap-3);
    p = cr_vector_fma(p, z, 0x1.c71c71c6ea5acp-3);
    p = cr_vector_fma(p, z, 0x1.2492492492522p-2);
    p = cr_vector_fma(p, z, 0x1.999999999999ap-2);
    cr_wide series = cr_wide_sum(CR_SPLAT(0x1.5555555555555p-1), cr_vector_fma(p, z, 0x1.5555555555555p-55));
    cr_wide rest = cr_wide_product(cr_wide_product(square, s), series);
    cr_wide first = cr_wide_sum(parts.k * CR_LN2_HIGH, 2.0 * s.high);
    cr_wide second = cr_wide_sum(first.high, rest.high);
    return cr_wide_sum(second.high, cr_vector_fma(parts.k, CR_LN2_LOW, cr_vector_fma(2.0, s.low, rest.low)) +
                                        first.low + second.low);
}

/* Exact at the powers of ten, since models round it. */
CR_FUNCTION cr_vector cr_vector_log10(cr_vector x)
{
    cr_wide y = cr_wide_product(cr_wide_log(x),
                                (cr_wide){CR_SPLAT(0x1.bcb7b1526e50ep-2), CR_SPLAT(0x1.95355baaafad3p-57)});
    return cr_log_limits(x, y.high + y.low);
}

/* e^x for x from -750 to 750. The last rounding decides, so that 2^3 is 8. The scaling takes two steps, to
 * reach subnormal numbers and infinity. */
CR_FUNCTION cr_vector cr_wide_exp(cr_wide x)
{
    cr_vector rounded = cr_vector_fma(x.high, 0x1.71547652b82fep+0, CR_ROUNDER), k = rounded - CR_ROUNDER;
    cr_wide r = cr_wide_sum(cr_vector_fma(k, -CR_LN2_HIGH, x.high), cr_vector_fma(k, -CR_LN2_LOW, x.low));
    cr_wide head = cr_wide_sum(CR_SPLAT(1.0), r.high);
    cr_vector y = head.high + cr_vector_fma(cr_exp_tail(r.high), r.high * r.high,
                                            cr_vector_fma(r.low, head.high, head.low));
    cr_vector half = cr_vector_fma(k, 0.5, CR_ROUNDER);
    return y * cr_power_of_two(half) * cr_power_of_two(rounded - (half - CR_ROUNDER));
}

CR_FUNCTION cr_vector cr_vector_pow(cr_vector x, cr_vector y)
{
    cr_vector size = cr_vector_fabs(x);
    cr_wide logarithm = cr_wide_log(size);
    logarithm.high = cr_log_limits(size, logarithm.high);
    cr_wide exponent = cr_wide_product(logarithm, (cr_wide){y, CR_SPLAT(0.0)});
    cr_vector result = cr_wide_exp(exponent);
    result = cr_vector_pick(exponent.high > 750.0, (double)INFINITY, result);
    result = cr_vector_pick(exponent.high < -750.0, 0.0, result);
    result = cr_vector_pick(size == 1.0, cr_vector_pick(cr_vector_fabs(y) == (double)INFINITY, 1.0, result),
                            result);

    cr_vector whole = cr_vector_rint(y), half = 0.5 * whole;
    cr_vector sign = cr_vector_pick(
        whole == y, cr_vector_pick(cr_vector_rint(half) == half, 1.0, cr_vector_copysign(CR_SPLAT(1.0), x)),
        1.0);
    cr_vector undefined =
        cr_vector_pick(whole == y, sign, cr_vector_pick(size == (double)INFINITY, sign, (double)NAN));
    result *= cr_vector_pick(x < 0.0, undefined, sign);
    return cr_vector_pick(y == 0.0, 1.0, cr_vector_pick(x == 1.0, 1.0, result));
}

#else

CR_FUNCTION cr_vector cr_vector_log10(cr_vector x)
{
    CR_EACH_LANE (k)
        x[k] = log10(x[k]);
    return x;
}

CR_FUNCTION cr_vector cr_vector_pow(cr_vector x, cr_vector y)
{
    CR_EACH_LANE (k)
        x[k] = pow(x[k], y[k]);
    return x;
}

#endif

#endif
