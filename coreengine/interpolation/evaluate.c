/* Evaluates the polynomials for a span of arguments. Finding the pieces is a pass of its own: one loop would
 * be a chain too long for a processor to overlap its turns. */
#include "coreengine/interpolation/pieces.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* A sum with this is rounded to an integer, which lies in its low bits. */
static const double rounder = 0x1.8p52;

typedef struct {
    _Alignas(32) double distances[CR_SPAN], squares[CR_SPAN];
    _Alignas(32) uint64_t pieces[CR_SPAN]; /* in the low 32 bits */
} located;

/* Acquires, since another thread may just have fitted the piece. */
static int state_of(const uint8_t *states, uint64_t piece)
{
    return __atomic_load_n(states + (uint32_t)piece, __ATOMIC_ACQUIRE);
}

static void fit_new_pieces(const cr_pieces *self, const cr_functions *functions, const located *at, int count)
{
    for (int k = 0; k < count; k++)
        if (state_of(self->states, at->pieces[k]) == CR_UNFITTED)
            cr_fit_piece(self, functions, (int)(uint32_t)at->pieces[k]);
}

static void compute_rough(const cr_pieces *self, const cr_functions *functions, int pairs, const located *at,
                          const double *arguments, int count, double (*out)[CR_SPAN])
{
    int width = functions->width;
    double computed[cr_computed_count(functions)][width];
    for (int k = 0, first = -width; k < count; k++) {
        if (state_of(self->states, at->pieces[k]) == CR_SMOOTH)
            continue;
        if (k >= first + width) {
            first = k & -width;
            functions->compute(&self->base, arguments + first, computed[0]);
        }
        for (int function = 0; function < functions->count && function < 2 * pairs; function++)
            out[function][k] = computed[function][k - first];
    }
}

/* The even and the odd powers are summed apart. */
static double sum_powers(const double *terms, double distance, double square)
{
    double even = ((terms[12] * square + terms[8]) * square + terms[4]) * square + terms[0];
    double odd = ((terms[14] * square + terms[10]) * square + terms[6]) * square + terms[2];
    return odd * distance + even;
}

void cr_evaluate_portably(const cr_interpolator *interpolator, const cr_functions *functions, int pairs,
                          const double *arguments, int count, double (*out)[CR_SPAN])
{
    const cr_pieces *self = (const cr_pieces *)interpolator;
    const double first = -self->origin, last = self->count - 1 - self->origin;
    located at;
    for (int k = 0; k < count; k++) {
        double position = arguments[k] * self->scale - 0.5;
        position = position < last ? position : last; /* which takes a NaN too */
        position = position > first ? position : first;
        double middle = position + (rounder + self->origin) - (rounder + self->origin);
        at.distances[k] = position - middle;
        at.squares[k] = at.distances[k] * at.distances[k];
        at.pieces[k] = (uint32_t)(middle + self->origin);
    }
    fit_new_pieces(self, functions, &at, count);
    for (int k = 0; k < count; k++) {
        const double *terms = cr_coefficients_of(self, (uint32_t)at.pieces[k]);
        for (int pair = 0; pair < pairs; pair++, terms += CR_PAIR_TERMS) {
            out[2 * pair][k] = sum_powers(terms, at.distances[k], at.squares[k]);
            out[2 * pair + 1][k] = sum_powers(terms + 1, at.distances[k], at.squares[k]);
        }
    }
    compute_rough(self, functions, pairs, &at, arguments, count, out);
}

#ifdef __x86_64__

#define WITH_AVX2 static __attribute__((target("avx2,fma")))
#define INLINED inline __attribute__((always_inline))

/* A vector over four arguments would have to gather each coefficient. This one holds the even and the odd
 * sums of two functions, for one argument. */
WITH_AVX2 INLINED __m256d sum_halves(const double *terms, __m256d square)
{
    __m256d sum = _mm256_fmadd_pd(_mm256_load_pd(terms + 12), square, _mm256_load_pd(terms + 8));
    return _mm256_fmadd_pd(_mm256_fmadd_pd(sum, square, _mm256_load_pd(terms + 4)), square,
                           _mm256_load_pd(terms));
}

/* Both functions for two arguments, whose distances are each given twice. */
WITH_AVX2 INLINED __m256d join_halves(__m256d one, __m256d other, __m256d distances)
{
    return _mm256_fmadd_pd(_mm256_permute2f128_pd(one, other, 0x31), distances,
                           _mm256_permute2f128_pd(one, other, 0x20));
}

/* Returns the states of the pieces as bits. What it sums on a piece that is not smooth means nothing. */
WITH_AVX2 INLINED int sum_pairs(const cr_pieces *self, const located *at, int count, double (*out)[CR_SPAN],
                                int pairs)
{
    const double *coefficients = self->coefficients;
    const uint8_t *states = self->states;
    const size_t stride = (size_t)self->pair_count * CR_PAIR_TERMS;
    int seen = 0;
    for (int k = 0; k < count; k += 4) {
        const double *terms[4];
        __m256d squares[4], distances = _mm256_load_pd(at->distances + k);
#pragma GCC unroll 4
        for (int lane = 0; lane < 4; lane++) {
            uint32_t piece = (uint32_t)at->pieces[k + lane];
            seen |= state_of(states, piece);
            terms[lane] = coefficients + piece * stride;
            squares[lane] = _mm256_broadcast_sd(at->squares + k + lane);
        }
#pragma GCC unroll 3
        for (int pair = 0; pair < pairs; pair++) {
            int first = pair * CR_PAIR_TERMS;
            __m256d even = join_halves(sum_halves(terms[0] + first, squares[0]),
                                       sum_halves(terms[2] + first, squares[2]),
                                       _mm256_unpacklo_pd(distances, distances));
            __m256d odd = join_halves(sum_halves(terms[1] + first, squares[1]),
                                      sum_halves(terms[3] + first, squares[3]),
                                      _mm256_unpackhi_pd(distances, distances));
            _mm256_storeu_pd(out[2 * pair] + k, _mm256_unpacklo_pd(even, odd));
            _mm256_storeu_pd(out[2 * pair + 1] + k, _mm256_unpackhi_pd(even, odd));
        }
    }
    return seen;
}

/* Most channels have one to three gates, and a constant count saves a fifth of the instructions. */
WITH_AVX2 int sum_with_avx2(const cr_pieces *self, const located *at, int count, double (*out)[CR_SPAN],
                            int pairs)
{
    switch (pairs) {
    case 1:
        return sum_pairs(self, at, count, out, 1);
    case 2:
        return sum_pairs(self, at, count, out, 2);
    case 3:
        return sum_pairs(self, at, count, out, 3);
    default:
        return sum_pairs(self, at, count, out, pairs);
    }
}

WITH_AVX2 void evaluate_with_avx2(const cr_interpolator *interpolator, const cr_functions *functions,
                                  int pairs, const double *arguments, int count, double (*out)[CR_SPAN])
{
    const cr_pieces *self = (const cr_pieces *)interpolator;
    const __m256d scale = _mm256_set1_pd(self->scale), first = _mm256_set1_pd(-self->origin),
                  last = _mm256_set1_pd(self->count - 1 - self->origin),
                  shift = _mm256_set1_pd(rounder + self->origin);
    located at;
    int k = 0;
    do {
        __m256d position = _mm256_fmadd_pd(_mm256_loadu_pd(arguments + k), scale, _mm256_set1_pd(-0.5));
        position = _mm256_max_pd(_mm256_min_pd(position, last), first); /* a NaN becomes the last */
        __m256d rounded = _mm256_add_pd(position, shift),
                distance = _mm256_sub_pd(position, _mm256_sub_pd(rounded, shift));
        _mm256_store_pd(at.distances + k, distance);
        _mm256_store_pd(at.squares + k, _mm256_mul_pd(distance, distance));
        _mm256_store_si256((__m256i *)(at.pieces + k), _mm256_castpd_si256(rounded));
    } while ((k += 4) < count);
    int seen = sum_with_avx2(self, &at, count, out, pairs);
    if (seen & CR_UNFITTED) {
        fit_new_pieces(self, functions, &at, count);
        seen = sum_with_avx2(self, &at, count, out, pairs);
    }
    if (seen & CR_ROUGH)
        compute_rough(self, functions, pairs, &at, arguments, count, out);
}

#endif

cr_evaluator *cr_fastest_evaluator(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return evaluate_with_avx2;
#endif
    return cr_evaluate_portably;
}
