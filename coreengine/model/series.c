#include "coreengine/model/series.h"

#include "coreengine/base/digest.h"

#include <string.h>

enum { SHORT = 16, LARGE = 4096 }; /* values; series */

typedef struct {
    int32_t count, series;
} sighting;

static int32_t find_by_content(cr_series_set *set, cr_arena *keeper, const double *items, int32_t count)
{
    size_t bytes = (size_t)count * sizeof *items;
    cr_digest digest = {0};
    cr_digest_add(&digest, items, bytes);
    int32_t index = cr_map_get(&set->by_content, digest.words[0] >> 1);
    const cr_series *known = index < 0 ? NULL : &CR_ITEM(set->all, cr_series, index);
    if (known && known->count == count && memcmp(known->items, items, bytes) == 0)
        return index;
    const double *kept = keeper ? cr_arena_copy(keeper, items, (size_t)count, sizeof *items) : items;
    index = (int32_t)set->all.count;
    if (kept)
        CR_APPEND(&set->all, set->arena, cr_series, {kept, count, set->size});
    if (set->all.count == (size_t)index)
        return -1;
    cr_map_put(&set->by_content, set->arena, digest.words[0] >> 1, index);
    set->size += count;
    return index;
}

/* An empty series if there are no items, or no memory. */
static cr_series find(cr_series_set *set, cr_arena *keeper, const double *items, int32_t count,
                      bool temporary)
{
    static const double none = 0;
    if (!count)
        return (cr_series){.items = &none};
    int32_t at = temporary ? -1 : cr_map_get(&set->by_address, (uintptr_t)items);
    if (at >= 0 && CR_ITEM(set->seen, sighting, at).count == count)
        return CR_ITEM(set->all, cr_series, CR_ITEM(set->seen, sighting, at).series);
    if (set->repeats_short && count <= SHORT && set->all.count >= LARGE) {
        cr_series series = {items, count, set->size};
        CR_APPEND(&set->all, set->arena, cr_series, series);
        set->size += count;
        return series;
    }
    int32_t index = items ? find_by_content(set, keeper, items, count) : -1;
    if (index < 0)
        return (cr_series){0};
    if (!temporary)
        CR_APPEND(&set->seen, set->arena, sighting, {count, index});
    if (!temporary && !set->arena->refused)
        cr_map_put(&set->by_address, set->arena, (uintptr_t)items, (int32_t)set->seen.count - 1);
    return CR_ITEM(set->all, cr_series, index);
}

int64_t cr_series_add(cr_series_set *set, const double *items, int32_t count)
{
    return find(set, NULL, items, count, false).first;
}

void cr_series_add_plays(cr_series_set *set, const cr_play *plays, int32_t count)
{
    for (int32_t k = 0; k < count; k++) {
        cr_series_add(set, plays[k].times, plays[k].count);
        cr_series_add(set, plays[k].values, plays[k].count);
    }
}

void cr_series_lay_out(const cr_series_set *set, double *out)
{
    for (size_t k = 0; k < set->all.count; k++) {
        const cr_series *series = &CR_ITEM(set->all, cr_series, k);
        memcpy(out + series->first, series->items, (size_t)series->count * sizeof *out);
    }
}

static double *keep(cr_series_set *set, cr_arena *keeper, const double *items, int32_t count, bool temporary)
{
    double *kept = (double *)find(set, keeper, items, count, temporary).items;
    if (!keeper->refused)
        keeper->refused = set->arena->refused;
    return kept;
}

double *cr_series_keep(cr_series_set *set, cr_arena *keeper, const double *items, int32_t count)
{
    return keep(set, keeper, items, count, false);
}

double *cr_series_keep_times(cr_series_set *set, cr_arena *keeper, double first, const double *listed,
                             double interval, int32_t count)
{
    if (listed && count && listed[0] == first)
        return cr_series_keep(set, keeper, listed, count);
    CR_SCRATCH(scratch);
    double *times = CR_NEW(&scratch, double, count);
    for (int32_t k = 0; times && k < count; k++)
        times[k] = k == 0 ? first : listed ? listed[k] : times[k - 1] + interval;
    if (!keeper->refused)
        keeper->refused = scratch.refused;
    return keep(set, keeper, times, count, true);
}

void cr_play_own_vectors(cr_series_set *set, cr_arena *keeper, cr_play *play)
{
    play->times = cr_series_keep(set, keeper, play->times, play->count);
    play->values = cr_series_keep(set, keeper, play->values, play->count);
    play->jumps = cr_arena_copy(keeper, play->jumps, (size_t)play->jump_count, sizeof(int32_t));
}
