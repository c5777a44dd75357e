/* Packs groups of units into wide tiles, of which an SM holds only one or two. A launch then lasts as long as
 * its slowest tile, so the tiles are balanced by their work, as far as the shared memory allows. */
#include "coreengine/plan/wide_tiles.h"

#include <stdlib.h>
#include <string.h>

enum {
    NODE_WORK = 40,        /* of the solver, in the units of nmodl_demands.cost */
    LOOP_WORK = 12,        /* of visiting an instance */
    WATCH_WORK = 12,       /* of testing a condition */
    POINT_WORK = 180,      /* of a point process's events, and of adding its current to its node */
    ARTIFICIAL_WORK = 400, /* of an artificial cell's events, which are all that it has */
    NODE_BYTES = 32,       /* v, rhs, d and the elimination */
    HEADER_BYTES = 512,
    RUNS_BYTES = 4 * sizeof(cr_node_run) /* a generous guess for each mechanism */
};

typedef struct {
    uint64_t mechanism_mask;
    int64_t work, bytes;
    int32_t index;
} load;

int64_t cr_instance_work(const cr_binding *binding)
{
    int64_t work = binding->module ? (int64_t)WATCH_WORK * binding->info->watch_count : 0;
    for (int entry = NMODL_BEFORE_BREAKPOINT; binding->module && entry <= NMODL_BEFORE_STEP; entry++)
        if (binding->code.entries[entry].present)
            work += LOOP_WORK + binding->code.entries[entry].demands.cost;
    return work;
}

/* The solver and each point process use the scratch in turn, so a group needs the most that any of them does.
 * `counts` and `scratch` have a zero for each unit. */
static void weigh(const cr_model *model, const cr_bindings *bindings, const cr_plan *plan,
                  const int32_t *leader, load *groups, int64_t *counts, int64_t *scratch)
{
    for (int32_t n = 0; n < model->nodes.count; n++) {
        int32_t group = leader[plan->cell[n]];
        if (!cr_is_kept(plan, n))
            continue;
        groups[group].work += NODE_WORK;
        groups[group].bytes += NODE_BYTES + (model->nodes.i_membrane ? 2 * (int64_t)sizeof(double) : 0);
        scratch[group]++;
    }
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_binding *binding = &bindings->of[m];
        if (!binding->module)
            continue;
        cr_mechanism_kind kind = model->mechanisms[m].kind;
        int64_t work = cr_instance_work(binding) + (kind == CR_POINT        ? POINT_WORK
                                                    : kind == CR_ARTIFICIAL ? ARTIFICIAL_WORK
                                                                            : 0);
        int64_t rows = cr_scratch_rows(binding);
        memset(counts, 0, (size_t)plan->unit_count * sizeof *counts);
        for (int32_t i = 0; i < model->mechanisms[m].count; i++) {
            int32_t group = leader[cr_unit_of_instance(model, plan, m, i)];
            groups[group].mechanism_mask |= (uint64_t)1 << m % 64;
            groups[group].work += work;
            counts[group] += rows;
            scratch[group] = counts[group] > scratch[group] ? counts[group] : scratch[group];
        }
    }
    for (int32_t u = 0; u < plan->unit_count; u++)
        groups[u].bytes += scratch[u] * (int64_t)sizeof(double);
}

static int by_falling_work(const void *left, const void *right)
{
    const load *a = left;
    const load *b = right;
    return a->work != b->work ? (a->work < b->work) - (a->work > b->work) : a->index - b->index;
}

static int by_mechanisms(const void *left, const void *right)
{
    const load *a = left;
    const load *b = right;
    if (!a->bytes != !b->bytes)
        return !a->bytes - !b->bytes;
    if (a->mechanism_mask != b->mechanism_mask)
        return a->mechanism_mask > b->mechanism_mask ? 1 : -1;
    return by_falling_work(left, right);
}

/* Fills one tile after another up to a limit, and returns their number. If several run at once, artificial
 * cells keep to themselves: a step waits for their events nearly as long as a tile of cells computes, however
 * few they are. */
static int32_t fill(const load *groups, int32_t count, load limit, int32_t at_once, load *tiles,
                    int32_t *tile_of)
{
    int32_t tile = -1;
    for (const load *group = groups; group < groups + count; group++) {
        bool begins_artificial =
            tile >= 0 && at_once > 1 && group->work && !group->bytes && tiles[tile].bytes;
        if (tile < 0 || begins_artificial || (group->work && tiles[tile].work + group->work > limit.work) ||
            (group->bytes && tiles[tile].bytes + group->bytes > limit.bytes)) {
            tile++;
            tiles[tile] = (load){.index = tile};
        }
        tiles[tile].work += group->work;
        tiles[tile].bytes += group->bytes;
        tile_of[group->index] = tile;
    }
    return tile + 1;
}

/* Finds the least work per tile at which the tiles take no more rounds of the device than their memory
 * demands, with a tenth to spare for the balance. */
static int32_t balance(const load *groups, int32_t count, load limit, int32_t at_once, load *tiles,
                       int32_t *tile_of)
{
    int64_t fewest = fill(groups, count, limit, at_once, tiles, tile_of);
    int64_t allowed = (fewest + fewest / 10 + at_once - 1) / at_once * at_once;
    for (int64_t low = 0; limit.work - low > 1 + limit.work / 512;) {
        load middle = {.work = low + (limit.work - low) / 2, .bytes = limit.bytes};
        if (fill(groups, count, middle, at_once, tiles, tile_of) <= allowed)
            limit = middle;
        else
            low = middle.work;
    }
    return fill(groups, count, limit, at_once, tiles, tile_of);
}

void cr_pack_wide_tiles(const cr_model *model, const cr_bindings *bindings, const int32_t *leader,
                        cr_arena *scratch, cr_plan *plan)
{
    load *groups = CR_NEW(scratch, load, plan->unit_count);
    load *tiles = CR_NEW(scratch, load, plan->unit_count);
    int64_t *numbers = CR_NEW(scratch, int64_t, 2 * (size_t)plan->unit_count);
    if (!groups || !tiles || !numbers)
        return;
    weigh(model, bindings, plan, leader, groups, numbers, numbers + plan->unit_count);
    load limit = {.bytes = plan->request.wide_tile_bytes - HEADER_BYTES - plan->request.wide_tile_bytes / 24 -
                           model->mechanism_count * (int64_t)(sizeof(cr_range) + RUNS_BYTES)};
    int32_t count = 0;
    for (int32_t u = 0; u < plan->unit_count; u++) {
        groups[u].index = u;
        limit.work += groups[u].work;
        if (leader[u] == u)
            groups[count++] = groups[u];
    }
    qsort(groups, (size_t)count, sizeof *groups, by_mechanisms);
    plan->tile_count = balance(groups, count, limit, plan->request.min_tiles, tiles, plan->unit_tile);

    /* Number the tiles in the order to start them in. A group that exceeds the memory comes first. */
    for (int32_t k = 0; k < plan->tile_count; k++)
        tiles[k].work += tiles[k].bytes > limit.bytes ? limit.work * (tiles[k].bytes - limit.bytes) : 0;
    qsort(tiles, (size_t)plan->tile_count, sizeof *tiles, by_falling_work);
    for (int32_t k = 0; k < plan->tile_count; k++)
        numbers[tiles[k].index] = k;
    for (int32_t k = 0; k < count; k++)
        plan->unit_tile[groups[k].index] = (int32_t)numbers[plan->unit_tile[groups[k].index]];
    for (int32_t u = 0; u < plan->unit_count; u++)
        plan->unit_tile[u] = plan->unit_tile[leader[u]];
}
