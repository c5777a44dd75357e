/* What lasts from one call of NEURON's to the next. Like NEURON itself, there is one for the process. A hoc
 * error unwinds through our frames, so whatever a run needs across a callback is kept here too. */
#pragma once

#include "coreengine/base/digest.h"
#include "coreengine/sweep/sweep.h"
#include "io/neuron/driver/costs.h"
#include "io/neuron/driver/fall_back.h"
#include "io/neuron/driver/hold.h"
#include "io/neuron/driver/layer.h"
#include "io/neuron/driver/overrides.h"
#include "io/neuron/driver/stdrun.h"
#include "io/output/outputs.h"

/* A run as NEURON's settings and CORERUN_ARGS describe it. */
typedef struct {
    cr_settings settings;
    cr_way way;              /* CR_WAY_RUN if NEURON asks for files to be run in place of its model */
    const char *written_to;  /* where NEURON has just written its model in file mode, or NULL */
    const char *engine_flag; /* the name of a flag that only a whole run on the engine obeys, or NULL */
    bool extends_reports;    /* a run that goes on where the last one ended adds to its reports */
    bool shows_progress, asked_for_quiet;
} cr_neuron_request;

typedef struct {
    cr_neuron_request request; /* of the run under way, or of the last */
    cr_override_state overrides;
    cr_outputs outputs;
    cr_digest reports_digest; /* of the settings that its reports were made for */
    bool running;             /* a run is under way, so whoever calls us is one of its callbacks */
    bool took_run;            /* the last run, which outputs.summary describes */

    cr_engine *engine;
    cr_engine_options engine_options;
    cr_sweep_engines sweep_engines; /* apart from `engine`, so that neither displaces the other's plan */
    cr_hold hold;
    cr_exchange *exchange;
    int subworld_changes; /* NEURON's count of them when the exchange was made */

    cr_balance balance;
    int64_t brief_runs;     /* see cr_is_brief */
    cr_digest after_refill; /* the time and the DEPENDs after a step that NEURON took to refill a TABLE */
    int64_t steps_to_yield; /* to NEURON, before the engine is tried again */

    struct cr_tally *tally; /* NULL unless steps are counted */
    cr_layer_state layer;
    cr_fall_back_state fall_back;
    cr_stdrun_state stdrun;
} cr_session_state;

extern cr_session_state cr_session;

typedef struct {
    cr_way way;
    bool gpu;               /* the argument of enable() or sweep() */
    const char *coreneuron; /* NEURON's flags, or NULL */
    bool from_psolve;       /* which has made them from `coreneuron`'s settings; else a script wrote them */
    bool wrote_files;       /* NEURON has just written its model to --datpath */
} cr_neuron_caller;

/* Parses NEURON's flags and then $CORERUN_ARGS into `request`, in place of what it held. Unless they say
 * otherwise the engine gets NEURON's number of threads. It may run VERBATIM code, as this process does. */
cr_status cr_request_read(cr_neuron_request *request, cr_neuron_caller caller, cr_error *err);

/* Make `engine` or `sweep_engines` ready, keeping the last unless the options have changed. */
cr_status cr_session_prepare_engine(const cr_exchange *exchange, cr_error *err);
cr_status cr_session_prepare_sweep_engines(const cr_engine_options *options, cr_error *err);
void cr_session_release_engine(void);

/* Collective over NEURON's present world or subworld; NULL if that is one rank. Borrowed. */
cr_status cr_session_exchange(const cr_exchange **out, cr_error *err);

/* Raises the error in hoc, and so in Python. It does not return: release everything first. */
void cr_session_fail(const cr_error *err);
