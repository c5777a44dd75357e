/* Spike lists as text: --pattern's file, and out.dat. */
#pragma once

#include "coreengine/comm/exchange.h"
#include "coreengine/model/model.h"

typedef struct {
    double time;
    int64_t gid;
} cr_timed_gid;

typedef struct {
    cr_timed_gid *items;
    size_t count;
} cr_spike_list;

int cr_spike_order(const void *left, const void *right); /* of cr_timed_gid: by time, then gid */

/* Reads lines of time and gid into the arena, and sorts them. */
cr_status cr_pattern_read(cr_arena *arena, const char *path, cr_spike_list *list, cr_error *err);

int64_t cr_pattern_checksum(cr_spike_list list); /* never 0; checkpoints store it */

typedef enum {
    CR_PATTERN_NEW,
    CR_PATTERN_REPLACING, /* drops the input spikes that are already queued */
    CR_PATTERN_PART       /* a later part of a list, whose unused gids have been warned of */
} cr_pattern_mode;

/* Collective. Queues the spikes from the model's time on whose gids belong to no cell of any rank, as
 * CoreNEURON's PatternStim does. */
cr_status cr_pattern_add(cr_model *model, cr_spike_list list, cr_pattern_mode mode,
                         const cr_exchange *exchange, cr_error *err);
