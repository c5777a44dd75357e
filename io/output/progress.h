/* What a person watching a run sees on stderr: a bar with the time left. */
#pragma once

#include <stdbool.h>

typedef struct {
    double from, to;       /* model time in ms, or copies of a sweep */
    double began, printed; /* cr_now */
    bool enabled, terminal, drawn, counts_copies;
} cr_progress;

/* Nothing is shown unless `enabled`, nor in a run's first half second. A terminal gets a bar that is redrawn,
 * anything else a line a minute. */
cr_progress cr_progress_begin(double from, double to, bool enabled);
void cr_progress_update(cr_progress *progress, double t);
void cr_progress_end(cr_progress *progress); /* wipes the bar */
