/* Connections given by a rule (kernel/rule.h) between two populations, as one rank sees them. */
#pragma once

#include "coreengine/kernel/rule.h"
#include "coreengine/model/model.h"

typedef struct cr_projection {
    cr_rule rule;
    int32_t source_count;                /* the whole population, whichever ranks it is on */
    int32_t first_target, target_count;  /* this rank's cells of the target population */
    int32_t *sources, *degrees;          /* per source: its index in the model, and its number of targets */
    int32_t *mechanisms, *weight_counts; /* per synapse */
    int32_t *instances;                  /* [(target - first_target) * synapse_count + synapse] */
    bool keeps_weights;                  /* a synapse keeps state for each connection */
} cr_projection;

/* A spike whose connections in a projection, from the `next` on, have yet to deliver. */
typedef struct cr_pending_rule_spike {
    double time;
    int32_t projection, source, next;
    cr_sending sending;
} cr_pending_rule_spike;

/* A rule whose weights and delays are yet to be set. `recurrent` says that sources and targets are one
 * population, in which no cell connects to itself. */
cr_rule cr_rule_make(uint32_t seed, int32_t projection, int32_t targets, bool recurrent, int32_t synapses);

/* Draws how many targets each source has if it connects to each candidate with `probability`. */
cr_status cr_rule_draw_degrees(const cr_rule *rule, double probability, int32_t source_count,
                               int32_t *degrees, cr_error *err);

cr_status cr_projections_validate(const cr_model *model, cr_error *err); /* a part of cr_model_validate */
