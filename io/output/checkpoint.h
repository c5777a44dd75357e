/* A checkpoint is a dataset whose index also has the results so far, under "results". */
#pragma once

#include "io/output/outputs.h"

/* Makes the directory. Refuses one that holds a model other than a checkpoint. */
cr_status cr_checkpoint_prepare(const char *directory, cr_error *err);

/* Collective. `model` must have been collected. A checkpoint that is already there is set aside, unless this
 * one goes on from it with all its results, or its run finished and its outputs still have them. */
cr_status cr_checkpoint_write(cr_outputs *outputs, const cr_model *model, const char *directory,
                              cr_error *err);

/* The rest are not collective. Call this before the outputs replace those of an earlier run, by which its
 * checkpoint is judged. */
void cr_checkpoint_judge_earlier(cr_outputs *outputs);

/* For a checkpoint that is run as a model: warns if that leaves results behind, and refuses if the run would
 * also take its place. */
cr_status cr_checkpoint_check_as_model(const cr_outputs *outputs, const char *directory, cr_error *err);

/* Call the first before the model is read; `directory` is borrowed. The second reads the clock, the pattern's
 * checksum and, on rank 0, the spikes. Start the outputs' clock first. As in CoreNEURON, results are left
 * behind if a finished run has written them to another --outpath. */
void cr_checkpoint_begin_restore(cr_outputs *outputs, const char *directory);
cr_status cr_checkpoint_restore(cr_outputs *outputs, cr_error *err);

/* On rank 0: gives the report the frames up to the time `t`, if the restored checkpoint has them. */
cr_status cr_checkpoint_resume_report(cr_outputs *outputs, cr_report *report, double t, cr_error *err);
