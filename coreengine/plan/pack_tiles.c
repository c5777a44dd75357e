/* Packs groups of units into tiles of nearly equal cost. A launch gives every block the largest tile's shared
 * memory, and lasts as long as its slowest block. */
#include "coreengine/plan/pack_tiles.h"

#include <stdlib.h>

enum {
    MIN_BATCH_TILES = 8, /* a batch costs at least this many tiles, even if that mixes mechanisms */
    SMALL_PER_TILE = 16  /* a group is small if this many fit a tile; neighbours then stay together */
};

static int by_mechanisms(const void *left, const void *right)
{
    const cr_pack_item *a = left;
    const cr_pack_item *b = right;
    if (a->form != b->form)
        return a->form - b->form;
    return a->mechanism_mask != b->mechanism_mask
               ? (a->mechanism_mask > b->mechanism_mask) - (a->mechanism_mask < b->mechanism_mask)
               : a->index - b->index;
}

static int by_falling_cost(const void *left, const void *right)
{
    const cr_pack_item *a = left;
    const cr_pack_item *b = right;
    return a->cost != b->cost ? (a->cost < b->cost) - (a->cost > b->cost) : a->index - b->index;
}

/* Restores a heap with the lightest tile first, after that one has gained weight. */
static void sift_down(cr_pack_item *heap, int32_t count)
{
    cr_pack_item top = heap[0];
    int32_t at = 0;
    for (int32_t child = 1; child < count; child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1].cost < heap[child].cost;
        if (heap[child].cost >= top.cost)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = top;
}

/* Longest processing time first: the costliest group left goes to the lightest tile. Returns the number of
 * tiles made, which are numbered from `first` on. */
static int32_t pack_batch(cr_pack_item *groups, int32_t count, int64_t target, cr_pack_item *tiles,
                          int32_t first, int32_t *tile_of)
{
    qsort(groups, (size_t)count, sizeof *groups, by_falling_cost);
    /* A group that reaches the target counts as a tile. The rest share the nearest whole number, at least 1.
     */
    int64_t tile_count = 0;
    int64_t rest = 0;
    for (int32_t k = 0; k < count; k++) {
        tile_count += groups[k].cost >= target;
        rest += groups[k].cost >= target ? 0 : groups[k].cost;
    }
    int64_t shared_tiles = rest || !tile_count ? (rest + target / 2) / target + (2 * rest < target) : 0;
    tile_count += shared_tiles;
    cr_pack_item *heap = tiles + first;
    for (int32_t k = 0; k < tile_count; k++)
        heap[k] = (cr_pack_item){.index = first + k};
    for (int32_t k = 0; k < count; sift_down(heap, (int32_t)tile_count)) {
        do { /* small groups follow into the same tile, until it has its even part of `rest` */
            tile_of[groups[k].index] = heap->index;
            heap->cost += groups[k++].cost;
        } while (k < count && groups[k].cost * SMALL_PER_TILE <= target &&
                 (heap->cost + groups[k].cost) * shared_tiles <= rest);
    }
    return (int32_t)tile_count;
}

int32_t cr_pack(cr_arena *scratch, cr_pack_item *groups, int32_t count, int64_t target, int32_t *tile_of)
{
    cr_pack_item *tiles = CR_NEW(scratch, cr_pack_item, count);
    int32_t *rank = CR_NEW(scratch, int32_t, count);
    if (!tiles || !rank)
        return 0;
    int64_t left = 0;
    uint8_t some_form = 0;
    for (int32_t k = 0; k < count; k++) {
        left += groups[k].cost;
        some_form = groups[k].cost ? groups[k].form : some_form;
    }
    for (int32_t k = 0; k < count; k++) /* a group without nodes or instances needs no tile of its own */
        groups[k].form = groups[k].cost ? groups[k].form : some_form;
    qsort(groups, (size_t)count, sizeof *groups, by_mechanisms);
    /* A batch ends where the mechanisms change, once it is large enough to be packed evenly. */
    int32_t tile_count = 0;
    int64_t batch_cost = 0;
    for (int32_t first = 0, end = 1; end <= count; end++) {
        batch_cost += groups[end - 1].cost;
        left -= groups[end - 1].cost;
        if (end == count || groups[end].form != groups[end - 1].form ||
            (batch_cost >= MIN_BATCH_TILES * target && left &&
             groups[end].mechanism_mask != groups[end - 1].mechanism_mask)) {
            tile_count += pack_batch(groups + first, end - first, target, tiles, tile_count, tile_of);
            first = end;
            batch_cost = 0;
        }
    }
    qsort(tiles, (size_t)tile_count, sizeof *tiles, by_falling_cost);
    for (int32_t k = 0; k < tile_count; k++)
        rank[tiles[k].index] = k;
    for (int32_t k = 0; k < count; k++)
        tile_of[groups[k].index] = rank[tile_of[groups[k].index]];
    return tile_count;
}
