/* Sorts spikes by radix, since a GPU makes them faster than qsort orders them. */
#include "coreengine/runtime/spike_sort.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 4, KEY_BYTES = 12, BYTE_VALUES = 256 };

/* A byte of the spike's key, counted from the least significant: the gid or source, then the time. */
static inline unsigned key_byte(const cr_spike *spike, int index)
{
    uint64_t bits = 0;
    if (index < NAME_BYTES) {
        bits = spike->gid < 0 ? (uint32_t)spike->source : (uint32_t)spike->gid | 1U << 31;
    } else {
        memcpy(&bits, &spike->time, sizeof bits);
        bits ^= bits >> 63 ? UINT64_MAX : (uint64_t)1 << 63;
        index -= NAME_BYTES;
    }
    return bits >> 8 * index & (BYTE_VALUES - 1);
}

bool cr_spikes_sort(cr_spike *spikes, size_t count)
{
    if (count < 2)
        return true;
    cr_spike *spare = malloc(count * sizeof *spare);
    if (!spare)
        return false;
    cr_spike *from = spikes;
    for (int index = 0; index < KEY_BYTES; index++) {
        size_t next[BYTE_VALUES + 1] = {0};
        for (size_t k = 0; k < count; k++)
            next[key_byte(from + k, index) + 1]++;
        if (next[key_byte(from, index) + 1] == count)
            continue;
        for (int value = 1; value < BYTE_VALUES; value++)
            next[value] += next[value - 1];
        cr_spike *to = from == spikes ? spare : spikes;
        for (size_t k = 0; k < count; k++)
            to[next[key_byte(from + k, index)]++] = from[k];
        from = to;
    }
    if (from != spikes)
        memcpy(spikes, from, count * sizeof *spikes);
    free(spare);
    return true;
}
