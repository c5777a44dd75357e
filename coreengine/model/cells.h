/* A model's nodes by cell, the union-find that groups cells, and the map of sections. */
#pragma once

#include "coreengine/base/sort.h"
#include "coreengine/model/model.h"

typedef struct {
    int32_t count;
    int32_t *cell;     /* of each node */
    int32_t *position; /* of each node among its cell's */
    cr_buckets nodes;
} cr_cells;

/* Allocates from the arena, which the caller checks before using the result. */
cr_cells cr_cells_find(cr_arena *arena, const cr_model *model);

/* Union-find. leader[k] starts as k, and is later a lower member of k's set; the lowest stands for the set.
 */
static inline int32_t cr_set_find(int32_t *leader, int32_t item)
{
    while (leader[item] != item)
        item = leader[item] = leader[leader[item]];
    return item;
}

/* Unites the sets of two items, unless one is -1, and adds up their entries of `cost`, unless that is NULL.
 * Returns the cost of the union, or 0. */
static inline int64_t cr_set_unite(int32_t *leader, int64_t *cost, int32_t a, int32_t b)
{
    if (a < 0 || b < 0)
        return 0;
    a = cr_set_find(leader, a);
    b = cr_set_find(leader, b);
    int32_t low = a < b ? a : b, high = a < b ? b : a;
    leader[high] = low;
    return cost ? cost[low] += a == b ? 0 : cost[high] : 0;
}

/* The node that a source sits on; -1 for an artificial cell or an external source. */
int32_t cr_source_node(const cr_model *model, const cr_source *source);

/* A mechanism with no code, whose fields say which section each compartment is in: `section`, its number;
 * `lists`, a bit per entry of cr_section_lists; `segment`, the number under which it was registered; and, if
 * there are electrodes, the array `lfp`. */
#define CR_SECTION_MAP "section_map"
enum { CR_SECTION_LIST_COUNT = 7, CR_SOMA = 1 };
extern const char *const cr_section_lists[CR_SECTION_LIST_COUNT];
