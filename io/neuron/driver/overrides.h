/* The overrides, for a model that lives in NEURON. They are put into NEURON's own variables, so that they
 * hold for its initialisation, for the way it counts steps, and for the steps that it takes itself. */
#pragma once

#include "io/output/pattern.h"

typedef struct {
    bool active;
    double own, imposed; /* the script's value, and ours in its place */
} cr_imposed_value;

typedef struct {
    cr_imposed_value dt, celsius, seed;
    bool voltage_imposed; /* on the last finitialize */

    cr_arena arena;
    cr_spike_list pattern; /* what NEURON has not been given yet */
    int64_t pattern_checksum;
    double pattern_given_until, run_ended_at; /* ms; a run that is stopped early has been given more */
} cr_override_state;

/* Imposes the session's --dt, --celsius, --seed and --binqueue, and gives back the script's values for those
 * that it no longer has. Call it with `initialising` from finitialize, whose argument --voltage replaces. */
void cr_impose_overrides(bool initialising);

/* Gives the script its values back, unless it has changed them since. The bin queue stays on, since events
 * wait in it. */
void cr_lift_overrides(void);

/* Before a run: refuses a --voltage that the model was not initialised with, and reads --pattern. */
cr_status cr_overrides_begin_run(cr_error *err);

/* Takes the spikes up to `until` (ms) off the session's pattern. The second sends them through NEURON. */
cr_spike_list cr_take_pattern(double until);
void cr_send_pattern(double until);
