/* The model, from when it is read until it is written back. Between the two the engine may stop and the
 * script run. NEURON then has the time and the recordings, and gets other values as the script comes for
 * them. */
#pragma once

#include "coreengine/comm/exchange.h"
#include "io/neuron/driver/touches.h"
#include "io/neuron/watch/watch.h"

typedef struct {
    cr_snapshot *snapshot; /* NULL while NEURON has the model */
    const cr_exchange *exchange;
    bool resumes;  /* see cr_snapshot_resume */
    bool may_stop; /* these three are the same on all ranks */
    bool may_poke; /* not if steps may have to be taken again */
    cr_step_hooks hooks;
    bool is_brief; /* see cr_intent */
    bool has_stopped, is_watched;
    int64_t steps;           /* since the model was read; afterwards, until it was written */
    double t;                /* ms, after those steps */
    double shown_t;          /* hoc's t at the stop */
    cr_engine_stats counted; /* what the summary has of this load */
    cr_touches touches;
    cr_watcher watcher;

    cr_arena arena;
    cr_list wanted; /* variables that the script has written and that the engine did not keep open */
    cr_error loss;  /* why a model could not be written back; stands until finitialize */
} cr_hold;

/* Reads the model, for steps that end by `until` (ms). NEURON must have it. */
cr_status cr_hold_read(const cr_exchange *exchange, double until, bool resumes, cr_error *err);

/* Collective. Decides whether the engine may stop, or refuses a model that needs it to and cannot. */
cr_status cr_hold_agree(cr_error *err);

/* Collective. Loads the engine, and takes again the steps up to the last stop. */
cr_status cr_hold_load(cr_error *err);

/* Adds what the engine has done since the last call, in `steps` steps, to the summary. Returns the events. */
int64_t cr_hold_count(int64_t steps);

/* Lets the script run, with hoc's t at `shown_t`. The engine may be within a step. */
cr_status cr_hold_stop(double shown_t, cr_error *err);

/* Ends a stop. False if the model has been released, or the script has changed what the engine cannot take.
 */
bool cr_hold_go_on(double until);

/* Write the model back: the first as it stands, and the others from the engine. The last does so only during
 * a stop, may be called at any time, and keeps a failure for cr_hold_check. */
cr_status cr_hold_write_model(cr_error *err);
cr_status cr_hold_write(cr_error *err);
void cr_hold_release(void);
cr_status cr_hold_check(cr_error *err);

/* Collective. After the engine has failed, puts NEURON at the last stop, or leaves it as it was read. */
void cr_hold_recover(const cr_error *failure);

void cr_hold_drop(void); /* forgets the model */
