/* What a checkpoint says of its results, and whether they are also in a directory of outputs. */
#pragma once

#include "io/output/spike_journal.h"

typedef struct {
    const char *directory; /* borrowed */
    cr_h5 index;
    double t;        /* ms */
    uint64_t token;  /* of the run that wrote it, or 0 */
    bool finished;   /* that run reached its end */
    bool state_only; /* it was NEURON's, which keeps the results itself */
    int reports;     /* that have frames */
    cr_path outputs; /* where that run writes, if the two have not been moved apart; or empty */
} cr_stored_results;

/* Close `index` even after a failure. */
cr_status cr_stored_results_open(cr_stored_results *stored, const char *directory, cr_error *err);

/* Notes the way from the checkpoint in `directory` to `outpath`. */
void cr_stored_results_note_outputs(cr_h5 *index, const char *directory, const char *outpath, bool finished);

bool cr_stored_reports_are_in(cr_stored_results *stored, const char *outpath);

/* Whether its run's outputs still have all its spikes and frames. If `spikes` is NULL they are read anew,
 * through a temporary file in `scratch`. */
bool cr_stored_results_have_copy(cr_stored_results *stored, const cr_spike_log *spikes, const char *scratch);

bool cr_is_same_directory(const char *one, const char *other);
