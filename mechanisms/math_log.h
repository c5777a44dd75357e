/* Logarithms and powers for mechanisms/math.h, on the CPU. With x = 2^k (1 + f) and s = f / (2 + f),
 * ln x = k ln 2 + 2 atanh s, and the series of atanh is a polynomial in s^2. */
#ifndef CR_MATH_LOG_H
#define CR_MATH_LOG_H

#include "mechanisms/math_exp.h"

typedef struct {
    double k;
    double f; /* 1 + f lies between the roots of 1/2 and 2 */
} cr_log_parts;

/* Splits a finite x above 0 into k and f. AVX2 cannot convert 64-bit integers, so k is assembled from
 * bits. */
CR_FUNCTION cr_log_parts cr_log_split(double x)
{
    const uint64_t one = 0x3ff0000000000000, root_of_half = 0x3fe6a09e667f3bcd;
    bool subnormal = x < 0x1p-1022;
    uint64_t bits = cr_to_bits(x * (subnormal ? 0x1p54 : 1.0)) + (one - root_of_half);
    cr_log_parts parts;
    parts.k = cr_from_bits((bits >> 52) | cr_to_bits(0x1p52)) - (subnormal ? 0x1p52 + 1077 : 0x1p52 + 1023);
    parts.f = cr_from_bits((bits & 0x000fffffffffffff) + root_of_half) - 1.0;
    return parts;
}

/* f - ln(1 + f). */
CR_FUNCTION double cr_log_shortfall(double f)
{
    double s = f / (2.0 + f), z = s * s, half_square = 0.5 * f * f;
    double p = cr_fma(0x1.2b5f68a50d903p-3, z, 0x1.39fdcceb4bb45p-3);
    p = cr_fma(p, z, 0x1.7462b91b8df65p-3);
    p = cr_fma(p, z, 0x1.c71c62d5e53e0p-3);
    p = cr_fma(p, z, 0x1.2492492dfd86cp-2);
    p = cr_fma(p, z, 0x1.9999999995273p-2);
    p = cr_fma(p, z, 0x1.5555555555558p-1);
    return cr_fma(-s, cr_fma(p, z, half_square), half_square);
}

/* `y` where x is finite and above 0, else the logarithm of x. */
CR_FUNCTION double cr_log_limits(double x, double y)
{
    y = x < (double)INFINITY ? y : x;
    y = x == 0.0 ? -(double)INFINITY : y;
    return x < 0.0 ? (double)NAN : y;
}

CR_FUNCTION double cr_log(double x)
{
    cr_log_parts parts = cr_log_split(x);
    double low = parts.f - cr_fma(parts.k, -CR_LN2_LOW, cr_log_shortfall(parts.f));
    return cr_log_limits(x, cr_fma(parts.k, CR_LN2_HIGH, low));
}

#if CR_HAS_FMA

/* A number held as a sum, to about 64 bits. */
typedef struct {
    double high, low;
} cr_wide;

/* a + b, if a is 0 or its exponent is not less than b's. */
CR_FUNCTION cr_wide cr_wide_sum(double a, double b)
{
    double sum = a + b;
    return (cr_wide){sum, (a - sum) + b};
}

CR_FUNCTION cr_wide cr_wide_product(cr_wide a, cr_wide b)
{
    double high = a.high * b.high;
    return (cr_wide){high, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high)))};
}

/* ln x for finite x above 0. A power multiplies its error by up to 700. */
CR_FUNCTION cr_wide cr_wide_log(double x)
{
    cr_log_parts parts = cr_log_split(x);
    double f = parts.f, inverse = 1.0 / (2.0 + f);
    cr_wide s = {f * inverse, 0.0};
    s.low = fma(-s.high, f, fma(-2.0, s.high, f)) * inverse;
    cr_wide square = cr_wide_product(s, s);
    double z = square.high;
    double p = fma(0x1.e03a7acf07f85p-4, z, 0x1.df7ba1f4809c3p-4);
    p = fma(p, z, 0x1.1118cd67251c5p-3);
    p = fma(p, z, 0x1.3b1395b82701ep-3);
    p = fma(p, z, 0x1.745d177ad436ap-3);
    p = fma(p, z, 0x1.c71c71c6ea5acp-3);
    p = fma(p, z, 0x1.2492492492522p-2);
    p = fma(p, z, 0x1.999999999999ap-2);
    cr_wide series = cr_wide_sum(0x1.5555555555555p-1, fma(p, z, 0x1.5555555555555p-55));
    cr_wide rest = cr_wide_product(cr_wide_product(square, s), series);
    cr_wide first = cr_wide_sum(parts.k * CR_LN2_HIGH, 2.0 * s.high);
    cr_wide second = cr_wide_sum(first.high, rest.high);
    return cr_wide_sum(second.high,
                       fma(parts.k, CR_LN2_LOW, fma(2.0, s.low, rest.low)) + first.low + second.low);
}

/* Exact at the powers of ten, since models round it. */
CR_FUNCTION double cr_log10(double x)
{
    cr_wide y = cr_wide_product(cr_wide_log(x), (cr_wide){0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57});
    return cr_log_limits(x, y.high + y.low);
}

/* e^x for x from -750 to 750. The last rounding decides, so that 2^3 is 8. The scaling takes two steps, to
 * reach subnormal numbers and infinity. */
CR_FUNCTION double cr_wide_exp(cr_wide x)
{
    double rounded = fma(x.high, 0x1.71547652b82fep+0, CR_ROUNDER), k = rounded - CR_ROUNDER;
    cr_wide r = cr_wide_sum(fma(k, -CR_LN2_HIGH, x.high), fma(k, -CR_LN2_LOW, x.low));
    cr_wide head = cr_wide_sum(1.0, r.high);
    double y = head.high + fma(cr_exp_tail(r.high), r.high * r.high, fma(r.low, head.high, head.low));
    double half = fma(k, 0.5, CR_ROUNDER);
    return y * cr_power_of_two(half) * cr_power_of_two(rounded - (half - CR_ROUNDER));
}

CR_FUNCTION double cr_pow(double x, double y)
{
    double size = fabs(x);
    cr_wide logarithm = cr_wide_log(size);
    logarithm.high = cr_log_limits(size, logarithm.high);
    cr_wide exponent = cr_wide_product(logarithm, (cr_wide){y, 0.0});
    double result = cr_wide_exp(exponent);
    result = cr_pick(exponent.high > 750.0, (double)INFINITY, result);
    result = cr_pick(exponent.high < -750.0, 0.0, result);
    result = cr_pick(size == 1.0, cr_pick(fabs(y) == (double)INFINITY, 1.0, result), result);

    double whole = rint(y), half = 0.5 * whole;
    double sign = cr_pick(whole == y, cr_pick(rint(half) == half, 1.0, copysign(1.0, x)), 1.0);
    double undefined = cr_pick(whole == y, sign, cr_pick(size == (double)INFINITY, sign, (double)NAN));
    result *= cr_pick(x < 0.0, undefined, sign);
    return cr_pick(y == 0.0, 1.0, cr_pick(x == 1.0, 1.0, result));
}

#else
#define cr_log10 log10
#define cr_pow pow
#endif

#endif
