/* Making one model of several that refer to each other only by gid and by transfer id. */
#pragma once

#include "coreengine/model/tables.h"

typedef struct {
    int32_t first, count;
} cr_span;

/* Where one of the models lies in the whole. */
typedef struct {
    /* By the part's cr_table. `first` means nothing for mechanisms, globals, sources and events. */
    cr_span *rows;
    int32_t *mechanism, *source; /* the index in the whole of each */
    bool has_i_membrane;
} cr_part;

/* Merges valid models, at least one, and takes the time and the settings from the first. Projections are
 * refused, unless there is only one model. The models are consumed, whatever the result, and the caller owns
 * *out. */
cr_status cr_model_merge(cr_model **models, int32_t count, cr_model **out, cr_error *err);

/* The same, but refuses projections in any case, and fills a part for each model from the arena. */
cr_status cr_model_merge_parts(cr_model **models, int32_t count, cr_arena *arena, cr_part *parts,
                               cr_model **out, cr_error *err);

/* A part's ref as the whole has it. */
cr_ref cr_ref_in_whole(const cr_part *part, cr_ref ref);

/* A part's instances of a mechanism of the whole. */
cr_span cr_instances_in(const cr_part *part, int32_t mechanism);

/* Whether an event of the whole, which is no CR_EVENT_SPIKE, is for the part. If so `own` gets the part's
 * numbers. */
bool cr_part_has_event(const cr_part *part, const cr_event *event, cr_event *own);
