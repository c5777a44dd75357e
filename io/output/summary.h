/* The statistics of a run: its closing lines, --summary's file, and Python's last_run(). */
#pragma once

#include "coreengine/engine.h"

typedef struct {
    cr_engine_stats engine; /* counts and seconds are summed over the loads */
    cr_engine_options options;
    int64_t loads, plans;   /* of a model into the engine, and those that needed a new plan */
    int64_t neuron_steps;   /* left to NEURON, for the sake of callbacks */
    int64_t in_place_steps; /* of engine.steps, those that the kernels took on NEURON's arrays */
    int64_t trials;   /* CVode's evaluations within its steps that the kernels made on its own vectors */
    double simulated; /* ms */
    double read_seconds, write_seconds; /* getting the model in, and the results out */
    double initialise_seconds;          /* with its compilation */
    double total_seconds;
} cr_summary;

void cr_summary_count_load(cr_summary *summary, bool plan_reused);

/* Adds what the engine has done in `steps` steps: its figures `now`, less those of this load that were
 * `counted`. */
void cr_summary_add_work(cr_summary *summary, const cr_engine_stats *now, const cr_engine_stats *counted,
                         int64_t steps);

/* Adds up the ranks of options.exchange, so it is collective. Rank 0 prints the lines on stderr if `print`,
 * and saves JSON at `path` unless that is NULL. */
cr_status cr_summary_publish(const cr_summary *summary, bool print, const char *path, cr_error *err);

void cr_summary_write_own(const cr_summary *summary, FILE *out); /* this rank's figures, as JSON */
