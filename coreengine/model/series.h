/* The times and values of plays. Plays that have the same ones share one array, which nothing changes. */
#pragma once

#include "coreengine/base/containers.h"
#include "coreengine/model/model.h"

typedef struct {
    const double *items;
    int32_t count;
    int64_t first; /* with all of the set's end to end */
} cr_series;

/* Series that differ in content. It starts with only `arena` set; the caller checks that arena for failures.
 */
typedef struct {
    cr_arena *arena;
    cr_list all; /* of cr_series */
    int64_t size;
    cr_map by_content, by_address; /* to `all` and to `seen` */
    cr_list seen;
    bool repeats_short; /* in a large set, a short series is added again, which costs less than finding it */
} cr_series_set;

/* Adds the items unless the set has equal ones, and returns their `first`. They are borrowed. */
int64_t cr_series_add(cr_series_set *set, const double *items, int32_t count);
void cr_series_add_plays(cr_series_set *set, const cr_play *plays, int32_t count);
void cr_series_lay_out(const cr_series_set *set, double *out); /* `size` values */

/* A copy in `keeper`, made once for equal items; NULL if there is no memory. An address is looked at only
 * once, so the items must not change while the set is in use. A failure shows in `keeper`. */
double *cr_series_keep(cr_series_set *set, cr_arena *keeper, const double *items, int32_t count);

/* The same for `first`, and then the rest of `listed` or, if that is NULL, a running sum of `interval`. */
double *cr_series_keep_times(cr_series_set *set, cr_arena *keeper, double first, const double *listed,
                             double interval, int32_t count);

/* Gives a shallow copy of a play its vectors in `keeper`. */
void cr_play_own_vectors(cr_series_set *set, cr_arena *keeper, cr_play *play);
