/* A checkpoint is a dataset whose index also has the results so far, under "results". */
#ifndef CR_SIMULATION_CHECKPOINT_H
#define CR_SIMULATION_CHECKPOINT_H

#include "io/simulation/simulation.h"

/* Makes the directory. Refuses one that holds a model other than a checkpoint. */
cr_status cr_checkpoint_prepare(const char *directory, cr_error *err);

cr_status cr_checkpoint_write(cr_simulation *sim, const char *directory, cr_error *err); /* collective */

/* Reads the clock, the pattern's checksum and, on rank 0, the spikes. As in CoreNEURON, results are left
 * behind if a run has delivered them, unless that was into `outpath`, which may be NULL for a run with no
 * outputs. */
cr_status cr_checkpoint_restore(cr_simulation *sim, const char *directory, const char *outpath,
                                cr_error *err);

/* On rank 0: gives the report the checkpoint's frames, if it has them. */
cr_status cr_checkpoint_resume_report(cr_simulation *sim, cr_report *report, cr_error *err);

#endif
