/* The few things that differ between cc and NVRTC. The engine defines CR_EXACT as 0 or 1 before this. */
#ifndef CR_PORTABLE_H
#define CR_PORTABLE_H

enum { CR_POWER_COUNT = 64 }; /* doubles of shared memory that exp takes on a GPU */

#ifdef __CUDACC_RTC__
#define CR_ON_GPU 1
#define CR_ALIGNED(bytes) __align__(bytes) /* for wide loads */
#define CR_FUNCTION static __device__ __forceinline__
#define CR_OUTLINED static __device__ __noinline__
#if CR_PART /* a variable that all parts of a program share */
#define CR_IN_FIRST_PART extern
#else
#define CR_IN_FIRST_PART
#endif
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef int32_t cr_offset; /* within a tile: one instruction turns it into an address */
#ifndef NULL
#define NULL 0
#endif

/* The same address in shared memory, without the block's rank in its cluster. That is always 0 here, but is
 * read from a slow register at every use. */
CR_FUNCTION double *cr_in_shared(double *shared)
{
    return (double *)__cvta_shared_to_generic(__cvta_generic_to_shared(shared) & 0xffffff);
}
#else
#define CR_ON_GPU 0
#define CR_ALIGNED(bytes)
#ifdef CR_FAST_COMPILE
#define CR_FUNCTION static inline __attribute__((unused))
#else
#define CR_FUNCTION static inline __attribute__((always_inline, unused))
#endif
#define CR_OUTLINED static __attribute__((noinline, unused))
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef int64_t cr_offset; /* which the vectoriser knows not to wrap */
#endif

#endif
