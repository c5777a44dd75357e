/* A whole psolve or continuerun. The engine takes the steps, in stretches between the events that only NEURON
 * can deliver. A callback may raise an error through these frames, so nothing is held while one runs. */
#ifndef CR_NEURON_DRIVER_RUN_H
#define CR_NEURON_DRIVER_RUN_H

#include "io/neuron/driver/session.h"
#include "io/neuron/driver/stop_rule.h"

typedef struct {
    cr_flags flags; /* its strings are not used */
    const cr_exchange *exchange;
    cr_schedule schedule;
    bool may_yield; /* leave steps to NEURON, with a warning, while the stretches are too short to pay */
} cr_run;

/* After a failure NEURON stands at the end of the last stretch, and the schedule has what is left. After
 * Ctrl-C the signal is raised again, for Python or hoc. */
cr_status cr_run_execute(cr_run *run, cr_error *err);

/* The next run begins on the engine, however the last ones went. */
void cr_run_stop_yielding(void);

/* Lets NEURON take up to `most` of the schedule's steps, and returns how many it took. */
int64_t cr_run_in_neuron(cr_run *run, int64_t max);

#endif
