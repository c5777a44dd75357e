/* The counting sort. */
#include "coreengine/base/sort.h"

cr_buckets cr_buckets_make(cr_arena *arena, const int32_t *keys, int32_t count, int32_t key_count)
{
    cr_buckets buckets = {CR_NEW(arena, int32_t, (size_t)key_count + 2), NULL};
    if (!buckets.first)
        return buckets;
    int32_t *next = buckets.first + 1;
    for (int32_t k = 0; k < count; k++)
        if (keys[k] >= 0)
            next[keys[k] + 1]++;
    for (int32_t key = 0; key < key_count; key++)
        next[key + 1] += next[key];
    buckets.items = CR_NEW(arena, int32_t, next[key_count]);
    for (int32_t k = 0; buckets.items && k < count; k++)
        if (keys[k] >= 0)
            buckets.items[next[keys[k]]++] = k;
    return buckets;
}
