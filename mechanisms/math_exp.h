/* Exponentials for mechanisms/math.h: e^x = 2^k e^r with k = round(x / ln 2), and a polynomial in r. */
#ifndef CR_MATH_EXP_H
#define CR_MATH_EXP_H

#if CR_ON_GPU

/* e^x on a GPU. An instruction can embed a constant of 21 bits, and any other takes two more instructions to
 * load. The Taylor series times 315 has such coefficients up to the seventh; the rest are fitted, for an
 * error of 8e-17. */
CR_FUNCTION double cr_exp(double x)
{
    double rounded = fma(x, 0x1.71547p+0, 0x1.8p52); /* k lies in its low bits */
    double k = rounded - 0x1.8p52;
    double r = fma(k, 0x1.05c610ca86c39p-29, fma(k, -0x1.62e43p-1, x));
    double tail = fma(0x1.09465p-17, r, 0x1.6cadep-14);
    tail = fma(tail, r, 0x1.c71c5p-11);
    tail = fma(tail, r, 0x1.ffffep-8);
    tail = fma(tail, r, 315. / 5040);
    tail = fma(tail, r, 315. / 720);
    tail = fma(tail, r, 315. / 120);
    tail = fma(tail, r, 315. / 24);
    tail = fma(tail, r, 315. / 6);
    tail = fma(tail, r, 315. / 2);
    double scale = __hiloint2double((int)((uint32_t)__double2loint(rounded) + 1023 << 20), 0);
    double y = fma(fma(tail, r * (1. / 315), 1.), r, 1.) * scale;
    y = x > CR_EXP_LIMIT ? 0x1.d945df4f8ec8ep+1009 /* e^700 */ : y;
    return x < -CR_EXP_LIMIT ? 0. : y;
}

#else

#include "mechanisms/vector.h"

/* The high part has 40 bits, so its product with any k is exact even without FMA. */
#define CR_LN2_HIGH 0x1.62e42fefa4000p-1
#define CR_LN2_LOW (-0x1.8432a1b0e2634p-43)

/* A sum with this is rounded to an integer, which lies in its low bits with a double's exponent bias. */
#define CR_ROUNDER (0x1.8p52 + 1023.0)

typedef struct {
    cr_vector rounded; /* k + CR_ROUNDER */
    cr_vector r;       /* at most ln 2 / 2 in size */
} cr_exp_parts;

CR_FUNCTION cr_exp_parts cr_exp_split(cr_vector x)
{
    cr_exp_parts parts;
    parts.rounded = cr_vector_fma(x, 0x1.71547652b82fep+0, CR_ROUNDER);
    cr_vector k = parts.rounded - CR_ROUNDER;
    parts.r = cr_vector_fma(k, -CR_LN2_LOW, cr_vector_fma(k, -CR_LN2_HIGH, x));
    return parts;
}

/* (e^r - 1 - r) / r^2, interpolated at the Chebyshev points of that range; two chains of half the length. */
CR_FUNCTION cr_vector cr_exp_tail(cr_vector r)
{
    cr_vector r2 = r * r;
    cr_vector even = cr_vector_fma(0x1.289185613a3d6p-22, r2, 0x1.a019b90d2ae7ap-16);
    cr_vector odd = cr_vector_fma(0x1.af38a9b0ec855p-26, r2, 0x1.71de0dae63bb3p-19);
    even = cr_vector_fma(even, r2, 0x1.6c16c1788bd90p-10);
    odd = cr_vector_fma(odd, r2, 0x1.a01a01a7c41d5p-13);
    even = cr_vector_fma(even, r2, 0x1.5555555553d63p-5);
    odd = cr_vector_fma(odd, r2, 0x1.11111111109b3p-7);
    even = cr_vector_fma(even, r2, 0x1.0000000000001p-1);
    odd = cr_vector_fma(odd, r2, 0x1.5555555555556p-3);
    return cr_vector_fma(odd, r, even);
}

CR_FUNCTION cr_vector cr_exp_reduced(cr_vector r)
{
    return cr_vector_fma(cr_vector_fma(cr_exp_tail(r), r, 1.0), r, 1.0);
}

/* Clamps that return a NaN in x unchanged. */
CR_FUNCTION cr_vector cr_at_most(cr_vector x, double limit)
{
    return cr_lesser(CR_SPLAT(limit), x);
}

CR_FUNCTION cr_vector cr_at_least(cr_vector x, double limit)
{
    return cr_greater(CR_SPLAT(limit), x);
}

/* 2^k from k + CR_ROUNDER, for k from -1022 to 1024. */
CR_FUNCTION cr_vector cr_power_of_two(cr_vector rounded)
{
    return (cr_vector)((cr_vector_bits)rounded << 52);
}

CR_FUNCTION cr_vector cr_vector_exp(cr_vector x)
{
    cr_exp_parts parts = cr_exp_split(cr_at_most(x, CR_EXP_LIMIT));
    cr_vector y = cr_exp_reduced(parts.r) * cr_power_of_two(parts.rounded);
    return (cr_vector)((cr_mask)y & ~(x < -CR_EXP_LIMIT));
}

/* (e^x - 1) / 4, which is finite wherever sinh and cosh are. For x from -40 to 710.6. */
CR_FUNCTION cr_vector cr_quarter_expm1(cr_vector x)
{
    cr_exp_parts parts = cr_exp_split(x);
    cr_vector r = parts.r, scale = cr_power_of_two(parts.rounded - 2.0);
    return cr_vector_fma(scale * r, cr_exp_tail(r) * r, cr_vector_fma(scale, r, scale - 0.25));
}

#define CR_TINY 0x1p-54 /* below it, expm1, sinh and tanh return their argument */

CR_FUNCTION cr_vector cr_vector_expm1(cr_vector x)
{
    cr_vector y = 4.0 * cr_quarter_expm1(cr_at_least(cr_at_most(x, 710.0), -40.0));
    return cr_vector_pick(cr_vector_fabs(x) < CR_TINY, x, y);
}

/* With u = e^|x| - 1, sinh |x| = (u + u / (u + 1)) / 2, in which nothing cancels. */
CR_FUNCTION cr_vector cr_vector_sinh(cr_vector x)
{
    cr_vector q = cr_quarter_expm1(cr_at_most(cr_vector_fabs(x), 710.6));
    cr_vector y = cr_vector_copysign(cr_vector_fma(2.0, q, 0.5 * (q / (q + 0.25))), x);
    return cr_vector_pick(cr_vector_fabs(x) < CR_TINY, x, y);
}

CR_FUNCTION cr_vector cr_vector_cosh(cr_vector x)
{
    cr_exp_parts parts = cr_exp_split(cr_at_most(cr_vector_fabs(x), 710.6));
    cr_vector quarter = cr_exp_reduced(parts.r) * cr_power_of_two(parts.rounded - 2.0);
    return cr_vector_fma(2.0, quarter, 0.125 / quarter);
}

/* With u = e^(2|x|) - 1, tanh |x| = u / (u + 2). */
CR_FUNCTION cr_vector cr_vector_tanh(cr_vector x)
{
    cr_vector q = cr_quarter_expm1(cr_at_most(2.0 * cr_vector_fabs(x), 40.0));
    cr_vector y = cr_vector_copysign(q / (q + 0.5), x);
    return cr_vector_pick(cr_vector_fabs(x) < CR_TINY, x, y);
}

#endif

#endif
