/* A whole psolve or continuerun, as the session's request describes it. The engine takes the steps, in
 * hand-overs between the events that only NEURON can deliver. A callback may raise an error through these
 * frames, so they own nothing while one runs. */
#pragma once

#include "io/neuron/driver/session.h"
#include "io/neuron/driver/stop_rule.h"

typedef struct {
    const cr_exchange *exchange;
    cr_stop_rule stop_rule;
    bool may_yield;    /* take steps in place while the hand-overs are too short to pay */
    bool keeps_model;  /* on the engine after the last step, since more calls are likely */
    double served_t;   /* psolve's counted loop sets hoc's t only for a cvode.event, and callbacks see that */
    bool keeps_tables; /* a psolve has begun: see frozen_tables.h */
} cr_run;

/* Collective. Checks the overrides and sets up the outputs. A failure here is never one of the engine's. */
cr_status cr_run_begin(const cr_run *run, cr_error *err);

/* Collective. After a failure NEURON stands at the end of the last hand-over, and the stop rule has what is
 * left. After Ctrl-C the signal is raised again, for Python or hoc. */
cr_status cr_run_execute(cr_run *run, cr_error *err);

/* The same two for a script's own steps, which have no outputs. */
cr_status cr_run_begin_own_steps(cr_error *err);
cr_status cr_run_step(cr_run *run, cr_error *err);

/* Ranks may also run models of their own, as on a bulletin board. They step together only if NEURON would. */
bool cr_ranks_step_together(void);

int64_t cr_steps_since(double from); /* ms; in steps of the present dt */

/* Lets NEURON take up to `max` of the stop rule's steps, and returns how many it took. */
int64_t cr_run_in_neuron(cr_run *run, int64_t max);

/* In place of all that, for a request with CR_WAY_RUN: runs files as the command does. */
cr_status cr_run_files(cr_error *err);
