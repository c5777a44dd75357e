/* One hand-over: read NEURON, advance the engine as far as it can go without NEURON, and write back. It takes
 * the settings, the engine and the outputs from the session. */
#pragma once

#include "io/neuron/driver/session.h"

typedef struct {
    const cr_exchange *exchange;
    double dt;
    int64_t max_steps;
    bool resumes;       /* see cr_snapshot_resume */
    bool is_first;      /* of its run */
    bool skips_forward; /* obeys --forwardskip in place of taking steps */

    /* The outcome. The first four are the same on all ranks. */
    int64_t steps;
    bool needs_neuron;  /* the next step has an event or a callback within it */
    bool spike_waits;   /* and that is the callback of a spike */
    bool interrupted;   /* by Ctrl-C */
    bool callbacks_due; /* the last step has dequeued a cvode.event */
    int64_t stepped;    /* the instances and events that NEURON would have spent time on, over all steps */
    int64_t copied;     /* the instances, connections and pending events that were handed over */
} cr_handover;

/* Collective over the exchange. After a failure NEURON is as it was. */
cr_status cr_handover_run(cr_handover *handover, cr_error *err);
