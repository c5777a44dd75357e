/* Bin packing of groups of cells into tiles. */
#pragma once

#include "coreengine/base/arena.h"

#include <stdint.h>

typedef struct {
    uint64_t mechanism_mask; /* a bit for each mechanism, modulo 64; equal masks should share tiles */
    int64_t cost;
    int32_t index;
    int32_t form; /* groups that differ in this never share a tile */
} cr_pack_item;

/* Sets tile_of[index] for each group, and returns the number of tiles, or 0 if the arena is full. Tiles cost
 * about `target`, and are numbered from the costliest down, which is the best order to start them in. */
int32_t cr_pack(cr_arena *scratch, cr_pack_item *groups, int32_t count, int64_t target, int32_t *tile_of);
