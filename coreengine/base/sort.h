/* Sorting and searching by integer keys. */
#pragma once

#include "coreengine/base/arena.h"

#include <stdint.h>

/* Items sorted by key, in their own order within one: items[first[key]] up to items[first[key + 1]]. */
typedef struct {
    int32_t *first, *items;
} cr_buckets;

/* A counting sort of 0 .. count - 1 by their keys, which leaves out those with a negative one. If the arena
 * has no room, which it remembers, `items` is NULL. */
cr_buckets cr_buckets_make(cr_arena *arena, const int32_t *keys, int32_t count, int32_t key_count);

static inline int32_t cr_bucket_size(cr_buckets buckets, int32_t key)
{
    return buckets.first[key + 1] - buckets.first[key];
}

static inline const int32_t *cr_bucket(cr_buckets buckets, int32_t key)
{
    return buckets.items + buckets.first[key];
}

/* The last of `count` ascending entries that is at most `value`. */
static inline int32_t cr_last_at_most(const int32_t *entries, int32_t count, int32_t value)
{
    int32_t low = 0;
    for (int32_t high = count - 1; low < high;) {
        int32_t middle = high - (high - low) / 2;
        if (entries[middle] <= value)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}
