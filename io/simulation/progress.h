/* What a person watching a run sees on stderr: a bar with the time left, and a closing summary. */
#ifndef CR_SIMULATION_PROGRESS_H
#define CR_SIMULATION_PROGRESS_H

#include "coreengine/engine.h"

typedef struct {
    double from, to;       /* model time, ms */
    double began, printed; /* cr_now */
    bool enabled, terminal, drawn;
} cr_progress;

/* Nothing is shown unless `enabled`, nor in a run's first half second. A terminal gets a bar that is redrawn,
 * anything else a line a minute. */
cr_progress cr_progress_begin(double from, double to, bool enabled);
void cr_progress_update(cr_progress *progress, double t);
void cr_progress_end(cr_progress *progress); /* wipes the bar */

typedef struct {
    cr_engine_stats engine;
    cr_engine_options options;
    double simulated;                   /* ms */
    double read_seconds, write_seconds; /* getting the model in, and the results out */
    double initialise_seconds;          /* with its compilation */
} cr_summary;

/* These add up the ranks of options.exchange, so they are collective. Rank 0 prints to `out`, unless that is
 * NULL, or saves JSON at `path`. */
cr_status cr_summary_print(const cr_summary *summary, FILE *out, cr_error *err);
cr_status cr_summary_save(const cr_summary *summary, const char *path, cr_error *err);

#endif
