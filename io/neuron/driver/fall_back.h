/* The steps that NEURON's own loops take under the layer: in place where that can be done, or else alone. */
#pragma once

#include "coreengine/comm/exchange.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool active;   /* the present steps are NEURON's loops' */
    bool in_place; /* and have our kernels */
    bool checked;  /* some mechanism has been seen to have one */
    bool yields;   /* for a while, and only for the sake of speed */
    bool variable_step;
    cr_error reason; /* what keeps them from the engine */
} cr_fall_back_state;

/* Begins such steps. Raises the reason as an error if the settings forbid them, and then on all ranks of
 * `exchange`, which is NULL if the call is not collective. */
void cr_fall_back(const cr_error *reason, const cr_exchange *exchange);

/* Begins them although the engine could go on. False if the settings forbid that. */
bool cr_fall_back_for_speed(const char *reason);

/* Warns, or under `strict` raises the error, that NEURON does something alone. */
void cr_fall_back_warn(const cr_error *reason);

/* Gives NEURON its functions back. */
void cr_fall_back_end(void);

/* Counts fixed steps that NEURON's loops have taken, and CVode's since the last call. */
void cr_fall_back_count(int64_t fixed_steps);
