/* NEURON's random streams: Philox4x32-10 with the key (global index, 0) and the counter (seq, id3, id1, id2).
 * Each draw takes the next of the four words of a block.
 *
 * NEURON makes a block ahead of time, and uses it up even if the ids or the global index have changed since.
 * Such a stale block cannot be computed from the stream, so it is stored beside it, and CR_RANDOM_STALE is
 * added to the position. Any other block is computed at each draw. */
#ifndef CR_RANDOM_H
#define CR_RANDOM_H

#include "mechanisms/math.h"

/* Only the plain C of Random123 is wanted. NVRTC has none of the C++ library that its arrays need, and its
 * vector headers would double the time of a compilation. */
#define R123_ASSERT(condition)
#define R123_USE_PHILOX_64BIT 0
#define R123_USE_SSE 0
#if CR_ON_GPU
#define __r123_nvcc_features_dot_h__
#define _r123array_dot_h__
#define R123_CUDA_DEVICE __device__
#define R123_STATIC_INLINE static inline
#define R123_FORCE_INLINE(declaration) declaration
#define R123_USE_CXX11 1
struct r123array1x32 {
    uint32_t v[1];
};
struct r123array2x32 {
    uint32_t v[2];
};
struct r123array4x32 {
    uint32_t v[4];
};
#endif
#include <Random123/philox.h>

enum { CR_RANDOM_ID1, CR_RANDOM_ID2, CR_RANDOM_ID3, CR_RANDOM_POSITION, CR_RANDOM_COLUMNS };
enum { CR_RANDOM_BLOCK_WORDS = 4 };
#define CR_RANDOM_STALE 0.5

/* Where a stream's four doubles lie, and the four words of its stale block. */
typedef struct {
    double *state, *block;
    cr_offset stride, block_stride;
    uint32_t global_index;
} cr_stream;

/* Only cr_random_setids writes to `block`. */
CR_FUNCTION cr_stream cr_stream_at(double *state, cr_offset stride, const double *block,
                                   cr_offset block_stride, uint32_t global_index)
{
    cr_stream stream = {state, (double *)block, stride, block_stride, global_index};
    return stream;
}

CR_FUNCTION bool cr_random_is_stale(double position)
{
    return position != (double)(int64_t)position;
}

/* The low 32 bits of a number's whole part, as NEURON's conversion gives them on x86-64. */
CR_FUNCTION uint32_t cr_random_id(double id)
{
    return fabs(id) < 0x1p63 ? (uint32_t)(int64_t)id : 0;
}

CR_FUNCTION philox4x32_ctr_t cr_random_block(uint32_t global_index, uint32_t id1, uint32_t id2, uint32_t id3,
                                             uint32_t seq)
{
    philox4x32_ctr_t counter = {{seq, id3, id1, id2}};
    philox4x32_key_t key = {{global_index, 0}};
    return philox4x32(counter, key);
}

/* Maps 32 bits to the open interval (0, 1). */
CR_FUNCTION double cr_random_fraction(uint32_t word)
{
    return ((double)word + 1.0) * (1.0 / 4294967297.0);
}

/* The block that the next draw comes from, unless a stale one is stored. */
CR_FUNCTION philox4x32_ctr_t cr_random_fresh_block(cr_stream stream)
{
    const double *state = stream.state;
    return cr_random_block(stream.global_index, cr_random_id(state[CR_RANDOM_ID1 * stream.stride]),
                           cr_random_id(state[CR_RANDOM_ID2 * stream.stride]),
                           cr_random_id(state[CR_RANDOM_ID3 * stream.stride]),
                           (uint32_t)((int64_t)state[CR_RANDOM_POSITION * stream.stride] >> 2));
}

/* Draws the next 32 bits. It is not inlined, since Philox is long and draws are rare beside the steps. */
CR_OUTLINED uint32_t cr_random_word(cr_stream stream)
{
    double *id3 = &stream.state[CR_RANDOM_ID3 * stream.stride];
    double *position = &stream.state[CR_RANDOM_POSITION * stream.stride];
    int which = (int)((int64_t)*position & 3);
    uint32_t word;
    if (cr_random_is_stale(*position)) {
        word = cr_random_id(stream.block[which * stream.block_stride]);
        *position += which == 3 ? 1.0 - CR_RANDOM_STALE : 1.0;
    } else {
        philox4x32_ctr_t block = cr_random_fresh_block(stream);
        word = which & 2 ? (which & 1 ? block.v[3] : block.v[2]) : (which & 1 ? block.v[1] : block.v[0]);
        *position += 1.0;
    }
    if (*position >= 0x1p34) { /* the counter carries */
        *position = 0.0;
        *id3 = (double)(uint32_t)(cr_random_id(*id3) + 1);
    }
    return word;
}

/* Stores a block as the stale one. */
CR_FUNCTION void cr_random_keep_block(cr_stream stream, const uint32_t *words)
{
    for (int k = 0; k < CR_RANDOM_BLOCK_WORDS; k++)
        stream.block[k * stream.block_stride] = (double)words[k];
    stream.state[CR_RANDOM_POSITION * stream.stride] += CR_RANDOM_STALE;
}

/* Sets a stream's ids, which take effect with the next block or with random_setseq. */
CR_OUTLINED void cr_random_setids(cr_stream stream, double id1, double id2, double id3)
{
    if (!cr_random_is_stale(stream.state[CR_RANDOM_POSITION * stream.stride])) {
        philox4x32_ctr_t block = cr_random_fresh_block(stream);
        cr_random_keep_block(stream, block.v);
    }
    stream.state[CR_RANDOM_ID1 * stream.stride] = (double)cr_random_id(id1);
    stream.state[CR_RANDOM_ID2 * stream.stride] = (double)cr_random_id(id2);
    stream.state[CR_RANDOM_ID3 * stream.stride] = (double)cr_random_id(id3);
}

/* `position` is 4 * seq + which. */
CR_FUNCTION void cr_random_setseq(cr_stream stream, double position)
{
    uint64_t at = position >= 0.0 && position <= 0x1p40 - 1.0 ? (uint64_t)position : 0;
    stream.state[CR_RANDOM_POSITION * stream.stride] = (double)(at & 0x3ffffffff);
}

CR_FUNCTION double cr_random_ipick(cr_stream stream)
{
    return (double)cr_random_word(stream);
}

CR_FUNCTION double cr_random_dpick(cr_stream stream)
{
    return cr_random_fraction(cr_random_word(stream));
}

/* The short forms of the next three are those with (0, 1), (1) and (0, 1), to the last bit. Draws set the
 * times of events, so they use the C library's logarithm in both arithmetics. */
CR_FUNCTION double cr_random_uniform(cr_stream stream, double low, double high)
{
    return low + cr_random_dpick(stream) * (high - low);
}

CR_FUNCTION double cr_random_negexp(cr_stream stream, double mean)
{
    return -log(cr_random_dpick(stream)) * mean;
}

/* Marsaglia's polar method, without its second value. */
CR_FUNCTION double cr_random_normal(cr_stream stream, double mean, double deviation)
{
    for (;;) {
        double x = 2.0 * cr_random_dpick(stream) - 1.0;
        double y = 2.0 * cr_random_dpick(stream) - 1.0;
        double w = x * x + y * y;
        if (w <= 1.0)
            return mean + x * sqrt(-2.0 * log(w) / w) * deviation;
    }
}

/* scop_random and its kin. NEURON has one generator for all instances; here each has a stream of its own,
 * whose `state` is three ids and the number of draws so far. Stochastic channels draw thousands of times a
 * step, so the generator is SplitMix64 (Steele, Lea and Flood 2014), at an offset that the ids set. It is
 * inlined, and a loop of draws computes the offset once. */
CR_FUNCTION double cr_scop_random(double *state, uint32_t global_index)
{
    uint64_t offset = (uint64_t)(int64_t)state[CR_RANDOM_ID1] * 0xd1342543de82ef95U +
                      (uint64_t)(int64_t)state[CR_RANDOM_ID2] * 0xaf251af3b0f025b5U +
                      (uint64_t)(int64_t)state[CR_RANDOM_ID3] * 0xb564ef22ec7aece5U +
                      (uint64_t)global_index * 0xf7c2ebc08f67f2b5U;
    state[CR_RANDOM_POSITION] += 1.0;
    uint64_t bits = offset + (uint64_t)(int64_t)state[CR_RANDOM_POSITION] * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return cr_random_fraction((uint32_t)(bits >> 32));
}

CR_FUNCTION double cr_scop_exprand(double *state, uint32_t global_index, double mean)
{
    return -log(cr_scop_random(state, global_index)) * mean;
}

CR_FUNCTION double cr_scop_normrand(double *state, uint32_t global_index, double mean, double deviation)
{
    for (;;) {
        double x = 2.0 * cr_scop_random(state, global_index) - 1.0;
        double y = 2.0 * cr_scop_random(state, global_index) - 1.0;
        double w = x * x + y * y;
        if (w <= 1.0)
            return mean + x * sqrt(-2.0 * log(w) / w) * deviation;
    }
}

/* Counts the draws whose product stays above e^-mean. */
CR_FUNCTION double cr_scop_poisrand(double *state, uint32_t global_index, double mean)
{
    double min = exp(-mean), product = 1.0, count = -1.0;
    while (product >= min && product > 0.0) {
        product *= cr_scop_random(state, global_index);
        count += 1.0;
    }
    return count;
}

#endif
