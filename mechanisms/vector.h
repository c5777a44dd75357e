/* Vectors of doubles as wide as the processor's registers, in the vector extension of GCC and Clang. Each
 * operation is IEEE's in every lane, so an instance gets the same bits at any width, and in scalar code.
 *
 * What the extension lacks is named by instruction on x86, and done lane by lane elsewhere. <immintrin.h>
 * would take longer to compile than a mechanism does. */
#ifndef CR_VECTOR_H
#define CR_VECTOR_H

#include "mechanisms/portable.h"

#if defined(__AVX512F__)
#define CR_WIDTH 8
#define CR_LIST_LANES(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#elif defined(__AVX__)
#define CR_WIDTH 4
#define CR_LIST_LANES(f) f(0), f(1), f(2), f(3)
#else
#define CR_WIDTH 2
#define CR_LIST_LANES(f) f(0), f(1)
#endif

#ifdef __has_builtin
#define CR_HAS_BUILTIN(name) __has_builtin(name)
#else
#define CR_HAS_BUILTIN(name) 0
#endif

#ifdef __clang__
#define CR_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define CR_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (cr_vector_bits){__VA_ARGS__})
#endif

typedef double cr_vector __attribute__((vector_size(8 * CR_WIDTH)));
typedef uint64_t cr_vector_bits __attribute__((vector_size(8 * CR_WIDTH)));
typedef int32_t cr_vector_index __attribute__((vector_size(4 * CR_WIDTH), aligned(4), may_alias));
typedef int64_t cr_mask __attribute__((vector_size(8 * CR_WIDTH))); /* of a comparison: -1 where it holds */
typedef double cr_stored_vector __attribute__((vector_size(8 * CR_WIDTH), aligned(8)));
typedef double cr_pair __attribute__((vector_size(16), aligned(8)));

/* The vector that begins at a double in memory, as an lvalue. */
#define CR_VECTOR_AT(first) (*(cr_stored_vector *)&(first))

/* A number in every lane; a vector stays as it is. Subtracting zero changes nothing, not even -0. */
#define CR_SPLAT(x) ((x) - (cr_vector){0})

#define CR_NOT_UNROLLED _Pragma("GCC unroll 1")
/* NOLINTBEGIN(bugprone-macro-parentheses): `k` is declared */
#define CR_EACH_LANE(k) _Pragma("GCC unroll 8") for (int k = 0; k < CR_WIDTH; k++)

/* Steps through `count` doubles, which are padded to whole vectors. */
#define CR_EACH_VECTOR(k, count) for (cr_offset k = 0, k##_end = (count); k < k##_end; k += CR_WIDTH)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These take numbers as well as vectors. */
#define cr_vector_fma(a, b, c) cr_fuse(CR_SPLAT(a), CR_SPLAT(b), CR_SPLAT(c))
#define cr_vector_pick(condition, a, b) cr_blend(condition, CR_SPLAT(a), CR_SPLAT(b))
#define cr_vector_divide(a, b) ((a) / (b))

CR_FUNCTION cr_vector cr_fuse(cr_vector a, cr_vector b, cr_vector c)
{
#if !CR_HAS_FMA
    return a * b + c;
#elif CR_HAS_BUILTIN(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#elif CR_WIDTH == 8
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, 0xff, 4 /* the present rounding */);
#elif CR_WIDTH == 4
    return __builtin_ia32_vfmaddpd256(a, b, c);
#else
    return (cr_vector){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])};
#endif
}

CR_FUNCTION cr_vector cr_blend(cr_mask condition, cr_vector a, cr_vector b)
{
    return (cr_vector)(((cr_mask)a & condition) | ((cr_mask)b & ~condition));
}

CR_FUNCTION bool cr_all_lanes(cr_mask condition)
{
#if CR_WIDTH == 4
    return __builtin_ia32_movmskpd256((cr_vector)condition) == 0xf;
#else
    int64_t all = -1;
    CR_EACH_LANE (k)
        all &= condition[k];
    return all;
#endif
}

CR_FUNCTION cr_vector cr_vector_fabs(cr_vector x)
{
    return (cr_vector)((cr_vector_bits)x & 0x7fffffffffffffff);
}

CR_FUNCTION cr_vector cr_vector_copysign(cr_vector size, cr_vector sign)
{
    return (cr_vector)((cr_vector_bits)cr_vector_fabs(size) | ((cr_vector_bits)sign & 0x8000000000000000));
}

/* Defines cr_vector_NAME as the C library's function NAME, which `instruction` computes with AVX. */
#if CR_WIDTH > 2
#define CR_DEFINE_UNARY(name, instruction)                                                                   \
    CR_FUNCTION cr_vector cr_vector_##name(cr_vector x)                                                      \
    {                                                                                                        \
        cr_vector y;                                                                                         \
        __asm__(instruction " %1, %0" : "=" CR_REGISTER(y) : CR_REGISTER(x));                                \
        return y;                                                                                            \
    }
#else
#define CR_DEFINE_UNARY(name, instruction)                                                                   \
    CR_FUNCTION cr_vector cr_vector_##name(cr_vector x)                                                      \
    {                                                                                                        \
        return (cr_vector){name(x[0]), name(x[1])};                                                          \
    }
#endif

#if CR_WIDTH == 8
#define CR_REGISTER "v"
#define CR_ROUND "vrndscalepd"
#else
#define CR_REGISTER "x"
#define CR_ROUND "vroundpd"
#endif

CR_DEFINE_UNARY(sqrt, "vsqrtpd")
CR_DEFINE_UNARY(rint, CR_ROUND " $8,")
CR_DEFINE_UNARY(floor, CR_ROUND " $9,")
CR_DEFINE_UNARY(ceil, CR_ROUND " $10,")
CR_DEFINE_UNARY(trunc, CR_ROUND " $11,")

/* a < b ? a : b, so b if either is NaN. */
CR_FUNCTION cr_vector cr_lesser(cr_vector a, cr_vector b)
{
#if CR_WIDTH > 2 && !defined(__clang__) /* Clang finds the instruction itself */
    cr_vector y;
    __asm__("vminpd %2, %1, %0" : "=" CR_REGISTER(y) : CR_REGISTER(a), CR_REGISTER(b));
    return y;
#else
    return cr_blend(a < b, a, b);
#endif
}

/* a > b ? a : b, likewise. */
CR_FUNCTION cr_vector cr_greater(cr_vector a, cr_vector b)
{
#if CR_WIDTH > 2 && !defined(__clang__)
    cr_vector y;
    __asm__("vmaxpd %2, %1, %0" : "=" CR_REGISTER(y) : CR_REGISTER(a), CR_REGISTER(b));
    return y;
#else
    return cr_blend(a > b, a, b);
#endif
}

/* Gathers by single loads, which beat the gather instructions of AMD's processors and of many of Intel's. */
CR_FUNCTION cr_vector cr_vector_gather(const double *values, const int32_t *at)
{
#define CR_ONE(k) values[at[k]]
    return (cr_vector){CR_LIST_LANES(CR_ONE)};
#undef CR_ONE
}

/* Two vectors whose lanes lie in memory as pairs. */
typedef struct {
    cr_vector first, second;
} cr_vector_pair;

/* The pairs at values + at[0], at[2], at[4] and so on, side by side. */
CR_FUNCTION cr_vector cr_join_pairs(const double *values, const int64_t *at)
{
#define CR_PAIR(k) (*(const cr_pair *)(values + at[k]))
#if CR_WIDTH == 2
    return CR_PAIR(0);
#elif defined(__clang__) && CR_WIDTH == 4
    return CR_SHUFFLE(CR_PAIR(0), CR_PAIR(2), 0, 1, 2, 3);
#elif defined(__clang__)
    return CR_SHUFFLE(CR_SHUFFLE(CR_PAIR(0), CR_PAIR(2), 0, 1, 2, 3),
                      CR_SHUFFLE(CR_PAIR(4), CR_PAIR(6), 0, 1, 2, 3), 0, 1, 2, 3, 4, 5, 6, 7);
#elif CR_WIDTH == 4
    return __builtin_ia32_vinsertf128_pd256(__builtin_ia32_pd256_pd(CR_PAIR(0)), CR_PAIR(2), 1);
#else
    return __builtin_ia32_insertf64x4_mask(
        __builtin_ia32_pd512_256pd(
            __builtin_ia32_vinsertf128_pd256(__builtin_ia32_pd256_pd(CR_PAIR(0)), CR_PAIR(2), 1)),
        __builtin_ia32_vinsertf128_pd256(__builtin_ia32_pd256_pd(CR_PAIR(4)), CR_PAIR(6), 1), 1,
        (cr_vector){0}, 0xff);
#endif
#undef CR_PAIR
}

/* Exchanges the odd lanes of `a` with the even lanes of `b`. That turns the pairs of the even and of the odd
 * lanes into two vectors, and back. */
CR_FUNCTION cr_vector_pair cr_transpose(cr_vector a, cr_vector b)
{
#define CR_EVEN(k) ((k) % 2 ? CR_WIDTH + (k)-1 : (k))
#define CR_ODD(k) (CR_EVEN(k) + 1)
    return (cr_vector_pair){CR_SHUFFLE(a, b, CR_LIST_LANES(CR_EVEN)),
                            CR_SHUFFLE(a, b, CR_LIST_LANES(CR_ODD))};
#undef CR_EVEN
#undef CR_ODD
}

/* values[at[k]] and values[at[k] + 1] for each lane k, in half the loads of two gathers. */
CR_FUNCTION cr_vector_pair cr_gather_pairs(const double *values, const int64_t *at)
{
    return cr_transpose(cr_join_pairs(values, at), cr_join_pairs(values, at + 1));
}

#endif
