/* A SONATA report being recorded. Ranks hold the frames of a few steps; a flush takes them to rank
 * 0, which appends them to the file and, if there are checkpoints, to a journal beside those. */
#pragma once

#include "io/report/journal.h"
#include "io/report/sonata_file.h"

/* Step k is at time t + (k - step) * dt, without the rounding of NEURON's running sum. */
typedef struct {
    double t, dt;
    int64_t step;
} cr_clock;

static inline double cr_clock_time(cr_clock clock, int64_t step)
{
    return clock.t + (double)(step - clock.step) * clock.dt;
}

typedef struct {
    const cr_report_spec *spec;
    const cr_exchange *exchange;
    cr_arena arena;
    cr_trace trace; /* this rank's columns; the engine gets it if there are any */
    cr_label *own_labels;
    int32_t *widths;  /* of each rank */
    cr_label *labels; /* of all columns, by gid */
    int64_t *column;  /* of each rank's columns in turn */
    int64_t width;    /* 0 for a report of nothing, which has no file */
    cr_clock clock;
    int64_t every, first_step, stop_step; /* frames are taken at first_step + k * every, before stop_step */
    int64_t next_sample;                  /* the step of the trace's next row */
    int64_t frames;                       /* flushed */
    float *recent;
    int64_t recent_frames, room;

    bool writing;            /* the rest is rank 0's */
    int64_t finished_frames; /* in the file when it was last finished */
    cr_report_file file;
    cr_journal journal;
    bool journal_needed; /* a checkpoint names it */
} cr_report;

/* Finds this rank's columns. Call it before the model is initialised, which may have to compute them.
 * `report` starts zeroed. Call it again for each later model of the run, which must give the same columns. */
cr_status cr_report_plan(cr_report *report, const cr_report_spec *spec, cr_model *model, cr_error *err);

/* Collective. Agrees on the columns and on the frames from `step` on. */
cr_status cr_report_arrange(cr_report *report, cr_clock clock, int64_t step, const cr_exchange *exchange,
                            cr_error *err);

/* On rank 0. Begins OUTPATH/NAME.h5 and, if `journal` is not NULL, a journal at that path. After
 * cr_report_close it opens that file again, to add to it. */
cr_status cr_report_open(cr_report *report, const char *outpath, const cr_output_spec *outputs,
                         const char *journal, cr_error *err);

/* On rank 0: notes the frames so far in a checkpoint, and takes over those of one. `*resumed` stays false if
 * the checkpoint has no report like this one. */
void cr_report_save(cr_report *report, cr_h5 *index);
void cr_report_resume(cr_report *report, cr_h5 *index, const char *directory, int64_t step, bool *resumed);

/* Makes room for the frames of `steps` steps. */
cr_status cr_report_reserve(cr_report *report, int64_t steps, cr_error *err);
void cr_report_rewind(cr_report *report, int64_t step); /* the engine is about to start from `step` */
void cr_report_take_rows(cr_report *report, const double *values, size_t rows); /* of the trace */
void cr_report_take_state(cr_report *report, const cr_model *model);            /* a frame before any step */

cr_status cr_report_flush(cr_report *report, int64_t step, cr_error *err); /* collective; all up to `step` */

/* If the report is `writing`: completes its file with the frames before `step`, and then puts it in place, or
 * drops it if `status` is a failure. */
cr_status cr_report_seal(cr_report *report, int64_t step, cr_error *err);
cr_status cr_report_close(cr_report *report, cr_status status);

/* Whether the report's file at `path` was written from a journal with this checksum. */
bool cr_report_file_matches(const char *path, int64_t checksum);

void cr_report_release(cr_report *report); /* drops an unfinished file; accepts a zeroed one */
