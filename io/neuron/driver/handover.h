/* One hand-over: the engine takes the model, unless it has kept it, and advances as far as it can go without
 * NEURON. Then it stops or writes back. The settings, the engine and the outputs are the session's. */
#pragma once

#include "io/neuron/driver/costs.h"
#include "io/neuron/driver/session.h"

/* The most steps that a hand-over prepares its interval records and plays for, and the fewest. */
enum { CR_LONGEST_AIM = 1 << 22, CR_SHORTEST_AIM = 256 };

typedef struct {
    const cr_exchange *exchange;
    double dt;
    int64_t max_steps;
    bool resumes;       /* see cr_snapshot_resume */
    bool is_first;      /* of its run */
    bool skips_forward; /* obeys --forwardskip in place of taking steps */
    bool goes_on;       /* more steps are likely to follow these, so the engine keeps the model if it can */
    bool is_whole_run;  /* the first since finitialize, and so perhaps the only one */
    double shown_t;     /* hoc's t in a callback within the step */

    /* The outcome. The first four are the same on all ranks. */
    int64_t steps;
    bool needs_neuron;  /* the next step has an event or a callback within it */
    bool spike_waits;   /* and that is the callback of a spike */
    bool interrupted;   /* by Ctrl-C */
    bool callbacks_due; /* the last step has dequeued a cvode.event */
    bool called_back;   /* within the step */
    cr_work work;
} cr_handover;

/* Collective over the exchange. After a failure NEURON is as it was, unless cr_hold_check says otherwise. */
cr_status cr_handover_run(cr_handover *handover, cr_error *err);
