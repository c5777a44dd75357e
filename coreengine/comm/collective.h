/* One-step collectives over an exchange, which may be NULL for a single rank. */
#ifndef CR_COMM_COLLECTIVE_H
#define CR_COMM_COLLECTIVE_H

#include "coreengine/base/arena.h"
#include "coreengine/comm/exchange.h"

static inline int cr_rank(const cr_exchange *exchange)
{
    return exchange ? exchange->rank : 0;
}

static inline int cr_rank_count(const cr_exchange *exchange)
{
    return exchange ? exchange->size : 1;
}

/* Every rank's `count` items of `size` bytes, one rank after another, in the arena. */
cr_status cr_gather(const cr_exchange *exchange, cr_arena *arena, const void *mine, size_t count, size_t size,
                    void **all, size_t *total, cr_error *err);

/* A line on stderr, from rank 0. */
void cr_warn(const cr_exchange *exchange, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
