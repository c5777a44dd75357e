/* A checkpoint is a dataset whose index also has the results so far, under "results". */
#pragma once

#include "io/output/outputs.h"

/* Makes the directory. Refuses one that holds a model other than a checkpoint. */
cr_status cr_checkpoint_prepare(const char *directory, cr_error *err);

/* Collective. `model` must have been collected. */
cr_status cr_checkpoint_write(cr_outputs *outputs, const cr_model *model, const char *directory,
                              cr_error *err);

/* Reads the clock, the pattern's checksum and, on rank 0, the spikes. Start the outputs' clock first. As in
 * CoreNEURON, results are left behind if a finished run has written them to another --outpath. `directory` is
 * borrowed. */
cr_status cr_checkpoint_restore(cr_outputs *outputs, const char *directory, cr_error *err);

/* On rank 0: gives the report the frames up to the time `t`, if the restored checkpoint has them. */
cr_status cr_checkpoint_resume_report(cr_outputs *outputs, cr_report *report, double t, cr_error *err);
