/* A model on an engine, with the results so far: what the command and the C API drive. Every call is
 * collective over the exchange. */
#ifndef CR_SIMULATION_H
#define CR_SIMULATION_H

#include "corerun.h"
#include "io/output/report.h"
#include "io/simulation/progress.h"

#include <signal.h>

/* An initialised model that runs in place of the one that the flags name. Its owner takes the spikes and the
 * samples of the traces that it has, and gets it back collected. */
typedef struct {
    cr_model *model;
    cr_observer observer;
    int64_t steps;
    double end;         /* the time after them */
    cr_summary summary; /* set by the job */
} cr_loan;

struct cr_simulation {
    cr_loan *loan;       /* borrowed; usually NULL */
    int32_t lent_traces; /* they precede those of the reports */
    const cr_flags *flags;
    const cr_exchange *exchange;
    cr_arena arena;
    cr_model *model; /* its state is that of the last collect */
    cr_engine *engine;
    cr_engine_options options;
    cr_clock clock; /* from where the first run started, so that a restored one counts steps as that did */
    int64_t step, first_step;
    double reached;  /* ms; the end of the last batch of steps that the engine completed */
    int64_t pattern; /* a checksum of --pattern's spikes, or 0 */
    uint64_t token;  /* in the names of this run's journals */
    cr_output_spec outputs;
    cr_spike_log spikes;
    cr_report *reports;
    int report_count;
    int64_t stretch; /* the most steps between two flushes */
    double read_seconds, initialise_seconds, write_seconds;
    bool failed;
    bool carries_results; /* the outputs begin with those of the restored checkpoint */
    bool delivered;       /* the run has reached its end and written its outputs */

    cr_progress progress;
    const volatile sig_atomic_t *signal; /* may be NULL; an advance stops early once it is not 0 */
    bool stopped;                        /* by a signal to any rank */

    cr_flags own_flags; /* of the C API */
};

/* Takes the model that the flags name up to where it can be advanced. With `outputs`, the run writes into
 * --outpath. `flags` and `exchange` are borrowed. `sim` must be zeroed, and be released even after a failure.
 */
cr_status cr_simulation_prepare(cr_simulation *sim, const cr_flags *flags, const cr_exchange *exchange,
                                bool outputs, cr_error *err);
void cr_simulation_release(cr_simulation *sim);

/* Begins the reports' files, with what a restored checkpoint holds of them. */
cr_status cr_simulation_open_reports(cr_simulation *sim, cr_error *err);

cr_status cr_simulation_step_at(const cr_simulation *sim, double tstop, int64_t *step, cr_error *err);
cr_status cr_simulation_advance(cr_simulation *sim, int64_t end_step, cr_error *err);
cr_status cr_simulation_flush(cr_simulation *sim, cr_error *err);

/* Not collective: rank 0 writes DIRECTORY/out.h5 and out.dat, with `mark` before their extensions. */
cr_status cr_simulation_write_spikes(const cr_simulation *sim, const char *directory, const char *mark,
                                     cr_error *err);

#endif
