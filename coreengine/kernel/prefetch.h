/* Asks a GPU's L2 cache for all that a loop will read, so that its later turns find it there. The state of a
 * large model is far larger than that cache, so each step reads it from the device's memory again. */
#ifndef CR_PREFETCH_H
#define CR_PREFETCH_H

#include "coreengine/kernel/context.h"

#if CR_ON_GPU && __CUDA_ARCH__ >= 900
#define CR_BULK_PREFETCH 1 /* one lane can ask for a whole stretch of memory */
#else
#define CR_BULK_PREFETCH 0
#endif

CR_FUNCTION void cr_prefetch_bytes(const cr_context *c, const void *first, int32_t bytes)
{
#if CR_BULK_PREFETCH /* takes multiples of 16 bytes */
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((uint64_t)first & ~15ULL),
                 "r"(bytes & ~15));
#elif CR_ON_GPU
    enum { LINE = 128 }; /* bytes */
    CR_ROLLED
    for (int32_t k = CR_LANE(c) * LINE; k < bytes; k += CR_LANE_COUNT(c) * LINE)
        asm volatile("prefetch.global.L2 [%0];" ::"l"((const char *)first + k));
#endif
}

/* Whether this lane asks for a mechanism's data. The warps take turns by mechanism. */
CR_FUNCTION bool cr_prefetches(const cr_context *c, int32_t mechanism)
{
    bool has_turn = !CR_BULK_PREFETCH || CR_LANE(c) == ((mechanism * CR_WARP) & (CR_LANE_COUNT(c) - 1));
    return CR_ON_GPU && has_turn && cr_range_of(c, mechanism)->count;
}

CR_FUNCTION void cr_prefetch_columns(const cr_context *c, int32_t mechanism, int32_t first, int32_t count)
{
    const cr_range *range = cr_range_of(c, mechanism);
    cr_prefetch_bytes(c, c->values + range->data + first * range->stride,
                      count * range->stride * (int)sizeof(double));
}

/* What a point process needs to add its currents to the nodes. */
CR_FUNCTION void cr_prefetch_sites(const cr_context *c, int32_t mechanism)
{
    const cr_range *range = cr_range_of(c, mechanism);
    cr_prefetch_bytes(c, CR_TABLE(c, int32_t, range->nodes), range->stride * (int)sizeof(int32_t));
    cr_prefetch_bytes(c, CR_TABLE(c, cr_site, range->sites), range->site_count * (int)sizeof(cr_site));
    cr_prefetch_bytes(c, CR_REPLICA_SHARED_VALUES(c) + range->site_scale,
                      range->site_count * (int)sizeof(double));
}

/* What the solver reads of each node. Replicas that share it find it in the cache anyway. */
CR_FUNCTION void cr_prefetch_cable(const cr_context *c)
{
    int32_t bytes = c->tile->node_count * (int)sizeof(double);
    if (CR_REPLICA_SHARED_CABLE || (CR_BULK_PREFETCH && CR_LANE(c)))
        return;
    cr_prefetch_bytes(c, CR_CAPACITANCES(c), bytes);
    cr_prefetch_bytes(c, CR_REPLICA_SHARED_VALUES(c) + c->tile->scale, bytes);
    cr_prefetch_bytes(c, CR_REPLICA_SHARED_VALUES(c) + c->tile->conductance, bytes);
}

#endif
