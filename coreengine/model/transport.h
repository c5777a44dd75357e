/* Sends a model to another process of the same program, and later its new state back. Neither end flushes the
 * channel. A receiver that runs out of memory breaks it. */
#pragma once

#include "coreengine/base/channel.h"
#include "coreengine/model/merge.h"

/* The model must be valid. The caller owns *out, also after a failure. */
cr_status cr_model_send(cr_channel *channel, const cr_model *model, cr_error *err);
cr_status cr_model_receive(cr_channel *channel, cr_model **out, cr_error *err);

/* Sends one part's share of all that a run changes. `rest` has what cannot be cut out of `whole`: the globals
 * that the part's instances leave, and for each of its mechanisms the opaque data, or NULL if that stays. */
void cr_state_send(cr_channel *channel, const cr_model *whole, const cr_part *part, const cr_model *rest);

/* Arrays in a model's arena that serve one state after another. It starts zeroed. */
typedef struct {
    cr_event *events;
    cr_lineage *lineages;
    size_t event_capacity, lineage_capacity;
} cr_state_room;

/* Into the model that was sent as that part. */
cr_status cr_state_receive(cr_channel *channel, cr_model *model, cr_state_room *room, cr_error *err);
