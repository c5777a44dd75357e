/* What a run writes and shows: its spikes, reports, checkpoints, progress and summary. A driver (the command,
 * the C API or NEURON's) attaches the outputs to each model that it loads, and advances the engine through
 * them, so that they are its observer.
 *
 *     create, start clock -> (plan -> attach -> load the engine -> open -> advance ...) ... -> finish
 *
 * Calls are collective over the exchange unless they say otherwise. */
#pragma once

#include "io/output/progress.h"
#include "io/output/spike_log.h"
#include "io/output/summary.h"
#include "io/report/report.h"

#include <sys/stat.h>

/* Who keeps the spikes. */
typedef enum {
    CR_RESULTS_IN_FILES,  /* the log, and at the end out.h5 and out.dat */
    CR_RESULTS_IN_LOG,    /* the log alone, for the C API to read */
    CR_RESULTS_IN_DRIVER, /* NEURON; its checkpoints hold the state alone */
} cr_results;

typedef struct {
    const cr_output_settings *settings; /* borrowed, like the exchange */
    const cr_exchange *exchange;
    cr_results results;
    cr_arena arena;
    cr_output_spec spec;
    cr_spike_log spikes;
    cr_report *reports;     /* one for each of the spec's */
    int64_t flush_interval; /* the most steps whose frames wait in memory; 0 before the first attach */
    bool reports_open;

    cr_clock clock; /* from where the first run started, so that a restored one counts steps as that did */
    int64_t step;   /* the engine's, by that clock */
    double reached; /* ms; the end of the last batch of steps that the engine completed */

    int32_t drivers_traces; /* the model's own traces, which precede those of the reports */
    const cr_observer *driver;
    cr_progress progress;
    cr_summary summary;

    /* For checkpoints. */
    int64_t pattern;           /* a checksum of --pattern's spikes, or 0 */
    uint64_t token;            /* marks this run's checkpoints and journals; a release keeps it */
    cr_folder_lock lock;       /* the command holds its checkpoint's directory from start to end */
    const char *restored_from; /* or NULL */
    struct stat restored;      /* that checkpoint's index */
    bool carries_results;      /* on rank 0: the outputs begin with those of that checkpoint */
    int resumed_reports;       /* how many of its reports go on */
    struct stat superseded;    /* an index that has been found to hold nothing that would be lost */
    bool delivered;            /* the run has reached its end and written its outputs */
} cr_outputs;

/* Not collective. Finds what is wrong with the settings, and makes the directories. `outputs` must be zeroed,
 * and be released even after a failure. */
cr_status cr_outputs_create(cr_outputs *outputs, const cr_output_settings *settings,
                            const cr_exchange *exchange, cr_results results, cr_error *err);
void cr_outputs_release(cr_outputs *outputs); /* drops unfinished files; accepts a zeroed one */

/* Not collective. Finds the reports' columns. Call it before the model is initialised, which may have to
 * compute them. */
cr_status cr_outputs_plan(cr_outputs *outputs, cr_model *model, cr_error *err);

/* Adds the reports' traces to the model's own. The model's step counts by the outputs' clock. */
cr_status cr_outputs_attach(cr_outputs *outputs, cr_model *model, cr_error *err);

/* Begins the reports' files unless they are open, and gives them the model's state as a frame. */
cr_status cr_outputs_open(cr_outputs *outputs, const cr_model *model, cr_error *err);

/* Not collective. Obeys --model-stats, for a model that the engine has loaded. */
void cr_outputs_describe(const cr_outputs *outputs, const cr_model *model, const cr_engine *engine);

/* Not collective. Whether the outputs' step and clock match this time and time step. */
bool cr_outputs_are_at(const cr_outputs *outputs, double t, double dt);

/* The steps from now to the next one of --checkpoint-every; a great many if there is none. */
int64_t cr_outputs_steps_to_checkpoint(const cr_outputs *outputs);

/* Advances up to `end_step`, or less far if a detector halts the engine or `driver->progress` says so on any
 * rank. `driver`, which may be NULL, also gets the spikes and the samples of the model's own traces. What the
 * last steps gave still waits in memory afterwards: flush it, or rewind to take the steps again. */
cr_status cr_outputs_advance(cr_outputs *outputs, cr_engine *engine, int64_t end_step,
                             const cr_observer *driver, cr_error *err);
cr_status cr_outputs_flush(cr_outputs *outputs, cr_error *err);
void cr_outputs_rewind(cr_outputs *outputs, int64_t step);

/* Not collective. Puts the spike files and the reports in place. They can be opened again, to go on. */
cr_status cr_outputs_finish(cr_outputs *outputs, cr_error *err);

/* Not collective: rank 0 writes DIRECTORY/out.h5 and out.dat, with `mark` before their extensions. */
cr_status cr_outputs_write_spikes(const cr_outputs *outputs, const char *directory, const char *mark,
                                  cr_error *err);
