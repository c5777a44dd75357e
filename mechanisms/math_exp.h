/* Exponentials for mechanisms/math.h: e^x = 2^k e^r with k = round(x / ln 2), and a polynomial in r. */
#ifndef CR_MATH_EXP_H
#define CR_MATH_EXP_H

#if CR_ON_GPU

/* A GPU looks up 2^(j / 64), which halves the polynomial. A kernel that runs mechanisms begins with
 * cr_share_powers. */
static __device__ const double cr_powers[CR_POWER_COUNT] = {
    0x1.0000000000000p+0, 0x1.02c9a3e778061p+0, 0x1.059b0d3158574p+0, 0x1.0874518759bc8p+0,
    0x1.0b5586cf9890fp+0, 0x1.0e3ec32d3d1a2p+0, 0x1.11301d0125b51p+0, 0x1.1429aaea92de0p+0,
    0x1.172b83c7d517bp+0, 0x1.1a35beb6fcb75p+0, 0x1.1d4873168b9aap+0, 0x1.2063b88628cd6p+0,
    0x1.2387a6e756238p+0, 0x1.26b4565e27cddp+0, 0x1.29e9df51fdee1p+0, 0x1.2d285a6e4030bp+0,
    0x1.306fe0a31b715p+0, 0x1.33c08b26416ffp+0, 0x1.371a7373aa9cbp+0, 0x1.3a7db34e59ff7p+0,
    0x1.3dea64c123422p+0, 0x1.4160a21f72e2ap+0, 0x1.44e086061892dp+0, 0x1.486a2b5c13cd0p+0,
    0x1.4bfdad5362a27p+0, 0x1.4f9b2769d2ca7p+0, 0x1.5342b569d4f82p+0, 0x1.56f4736b527dap+0,
    0x1.5ab07dd485429p+0, 0x1.5e76f15ad2148p+0, 0x1.6247eb03a5585p+0, 0x1.6623882552225p+0,
    0x1.6a09e667f3bcdp+0, 0x1.6dfb23c651a2fp+0, 0x1.71f75e8ec5f74p+0, 0x1.75feb564267c9p+0,
    0x1.7a11473eb0187p+0, 0x1.7e2f336cf4e62p+0, 0x1.82589994cce13p+0, 0x1.868d99b4492edp+0,
    0x1.8ace5422aa0dbp+0, 0x1.8f1ae99157736p+0, 0x1.93737b0cdc5e5p+0, 0x1.97d829fde4e50p+0,
    0x1.9c49182a3f090p+0, 0x1.a0c667b5de565p+0, 0x1.a5503b23e255dp+0, 0x1.a9e6b5579fdbfp+0,
    0x1.ae89f995ad3adp+0, 0x1.b33a2b84f15fbp+0, 0x1.b7f76f2fb5e47p+0, 0x1.bcc1e904bc1d2p+0,
    0x1.c199bdd85529cp+0, 0x1.c67f12e57d14bp+0, 0x1.cb720dcef9069p+0, 0x1.d072d4a07897cp+0,
    0x1.d5818dcfba487p+0, 0x1.da9e603db3285p+0, 0x1.dfc97337b9b5fp+0, 0x1.e502ee78b3ff6p+0,
    0x1.ea4afa2a490dap+0, 0x1.efa1bee615a27p+0, 0x1.f50765b6e4540p+0, 0x1.fa7c1819e90d8p+0};
CR_IN_FIRST_PART __shared__ double cr_shared_powers[CR_POWER_COUNT];

/* Adding k at this bit of a double's high word adds k / 64 to its exponent. The remainder, j, lands in the
 * fraction, so it is taken from the table's entries beforehand. */
enum { CR_POWER_SHIFT = 14 };

CR_FUNCTION double cr_add_to_high_word(double x, uint32_t amount)
{
    return __hiloint2double((int)((uint32_t)__double2hiint(x) + amount), __double2loint(x));
}

CR_FUNCTION void cr_share_powers(void)
{
#pragma unroll 1
    for (uint32_t j = threadIdx.x; j < CR_POWER_COUNT; j += blockDim.x)
        cr_shared_powers[j] = cr_add_to_high_word(cr_powers[j], -(j << CR_POWER_SHIFT));
    __syncthreads();
}

/* Here k = round(64 x / ln 2). An instruction can embed a constant of 21 bits, and any other takes two more
 * instructions to load. */
CR_FUNCTION double cr_exp(double x)
{
    double rounded = fma(x, 0x1.71547p+6, 0x1.8p52); /* k lies in its low bits */
    double k = rounded - 0x1.8p52;
    double r = fma(k, 0x1.05c610ca86c39p-35, fma(k, -0x1.62e43p-7, x));
    uint32_t bits = (uint32_t)__double2loint(rounded);
    double scale =
        cr_add_to_high_word(cr_in_shared(cr_shared_powers)[bits % CR_POWER_COUNT], bits << CR_POWER_SHIFT);
    double tail = fma(0x1.11111p-7, r, 0x1.55555p-5);
    tail = fma(fma(fma(tail, r, 1. / 6), r, .5), r, 1.);
    double y = fma(scale * r, tail, scale);
    uint32_t rises = ~(uint32_t)(__double2hiint(x) >> 31);
    double limit = __hiloint2double((int)(rises & 0x7f0d945d), (int)(rises & 0xf4f8ec8e)); /* e^700 or 0 */
    return fabs(x) > CR_EXP_LIMIT ? limit : y;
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
