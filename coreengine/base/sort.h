/* Sorting and searching by integer keys. */
#ifndef CR_BASE_SORT_H
#define CR_BASE_SORT_H

#include <stdint.h>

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

#endif
