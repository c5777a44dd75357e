/* NEURON's random streams: Philox4x32-10 with the key (global index, 0) and the counter (seq, id3, id1, id2).
 * Each draw takes the next of the four words of a block. */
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

/* Where a stream's four doubles lie. */
typedef struct {
    double *state;
    int64_t stride;
    uint32_t global_index;
} cr_stream;

CR_FUNCTION cr_stream cr_stream_at(double *state, int64_t stride, uint32_t global_index)
{
    cr_stream stream = {state, stride, global_index};
    return stream;
}

/* The stream of an instance's RANDOM variable that begins at `column`. */
#define CR_STREAM(self, column) cr_stream_at(&CR_COLUMN(self, column), (self)->stride, (self)->random_index)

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

/* Draws the next 32 bits. It is not inlined, since Philox is long and draws are rare beside the steps. */
CR_OUTLINED uint32_t cr_random_word(cr_stream stream)
{
    double *id3 = &stream.state[CR_RANDOM_ID3 * stream.stride];
    double *position = &stream.state[CR_RANDOM_POSITION * stream.stride];
    uint64_t at = (uint64_t)*position;
    philox4x32_ctr_t block = cr_random_block(stream.global_index, cr_random_id(stream.state[0]),
                                             cr_random_id(stream.state[CR_RANDOM_ID2 * stream.stride]),
                                             cr_random_id(*id3), (uint32_t)(at >> 2));
    *position += 1.0;
    if (*position >= 0x1p34) { /* the counter carries */
        *position = 0.0;
        *id3 = (double)(uint32_t)(cr_random_id(*id3) + 1);
    }
    return at & 2 ? (at & 1 ? block.v[3] : block.v[2]) : (at & 1 ? block.v[1] : block.v[0]);
}

/* Sets a stream's ids, with effect at once. NEURON first uses up the block of the old ids, unless
 * random_setseq follows. */
CR_FUNCTION void cr_random_setids(cr_stream stream, double id1, double id2, double id3)
{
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

/* Counts the draws whose product stays above e^-mean. */
CR_FUNCTION double cr_random_poisson(cr_stream stream, double mean)
{
    double min = exp(-mean), product = 1.0, count = -1.0;
    while (product >= min && product > 0.0) {
        product *= cr_random_dpick(stream);
        count += 1.0;
    }
    return count;
}

#endif
