/* What lasts from one call of NEURON's to the next: the engine with its plan and kernels, the exchange
 * between ranks, and the account of the last run. Like NEURON itself, there is one for the process. */
#ifndef CR_NEURON_DRIVER_SESSION_H
#define CR_NEURON_DRIVER_SESSION_H

#include "io/settings/flags.h"
#include "io/simulation/progress.h"

typedef struct {
    cr_summary summary;   /* counts and seconds are summed over the loads */
    int64_t loads, plans; /* hand-overs, and those that needed a new plan */
    int64_t neuron_steps; /* left to NEURON, for the sake of callbacks */
    double seconds;
} cr_run_account;

/* Adds `arguments`, which may be NULL, and then $CORERUN_ARGS to `flags`. */
cr_status cr_session_parse_flags(cr_flags *flags, const char *arguments, cr_error *err);

/* The options for a live model: NEURON's number of threads unless the flags give one, and VERBATIM code,
 * which this process runs already. */
cr_engine_options cr_session_options(const cr_flags *flags, const cr_exchange *exchange);

/* The last engine, or a new one if the options have changed. Borrowed until the next call. */
cr_status cr_session_engine(const cr_engine_options *options, cr_engine **out, cr_error *err);
void cr_session_release_engine(void);

/* Collective over NEURON's present world or subworld; NULL if that is one rank. Borrowed. */
cr_status cr_session_exchange(const cr_exchange **out, cr_error *err);

void cr_session_set_last_run(const cr_run_account *account); /* NULL: NEURON ran it */
const cr_run_account *cr_session_last_run(void);

/* Raises the error in hoc, and so in Python. It does not return: release everything first. */
void cr_session_fail(const cr_error *err);

#endif
