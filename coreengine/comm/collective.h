/* One-step collectives over an exchange, which may be NULL for a single rank. */
#pragma once

#include "coreengine/base/arena.h"
#include "coreengine/base/warning.h"
#include "coreengine/comm/exchange.h"

#include <stdint.h>

static inline int cr_rank(const cr_exchange *exchange)
{
    return exchange ? exchange->rank : 0;
}

static inline int cr_rank_count(const cr_exchange *exchange)
{
    return exchange ? exchange->size : 1;
}

static inline bool cr_can_split(const cr_exchange *exchange)
{
    return cr_rank_count(exchange) > 1 && exchange->split;
}

/* Every rank's `count` items of `size` bytes, one rank after another, in the arena. */
cr_status cr_gather(const cr_exchange *exchange, cr_arena *arena, const void *mine, size_t count, size_t size,
                    void **all, size_t *total, cr_error *err);

/* Replaces each value by the least over the ranks. */
cr_status cr_allreduce_min(const cr_exchange *exchange, int64_t *values, size_t count, cr_error *err);

/* For a warning that all ranks would give. */
#define cr_warn_on_first_rank(exchange, ...) (cr_rank(exchange) == 0 ? cr_warn(__VA_ARGS__) : (void)0)
