/* --pattern: a list of spikes as a model's input. */
#pragma once

#include "coreengine/comm/exchange.h"
#include "coreengine/model/model.h"
#include "io/output/spike_text.h"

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
