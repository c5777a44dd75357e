/* Runs many copies of one model, each initialised with values of its own. */
#pragma once

#include "coreengine/engine.h"

#include <stdatomic.h>

typedef struct {
    cr_ref ref;
    int32_t global, element; /* in place of `ref`, unless `global` is -1: an index into the model's globals */
    const double *values;    /* per copy */
} cr_variation;

typedef struct {
    int32_t copy_count, variation_count, record_count;
    const cr_variation *variations;
    const cr_ref *records;
    double v; /* mV, as for cr_engine_initialise */
    int64_t steps;
    size_t batch_bytes;          /* the most to run at once, counted as if copies shared nothing */
    int (*is_interrupted)(void); /* may be NULL */
} cr_sweep;

typedef struct {
    double time;
    int32_t source, copy;
} cr_sweep_spike;

typedef struct {
    double *traces;         /* the caller's: [copy][record][steps + 1] */
    atomic_bool *replaced;  /* the caller's, per variation: set if initialisation changes it in some copy */
    cr_sweep_spike *spikes; /* from malloc; each copy's are in order of time */
    size_t spike_count;
    int32_t batches, compilations;
    bool interrupted;
    char coupled[256]; /* what kept the copies from running together; empty if nothing did */
} cr_sweep_result;

/* Initialising and running need different plans. With an engine for each, both plans serve the next batch,
 * and the next sweep of that shape. Neither has an exchange. */
typedef struct {
    cr_engine *initialiser, *runner;
    cr_engine_options options;
} cr_sweep_engines;

/* Destroy them even if this fails. */
cr_status cr_sweep_engines_create(const cr_engine_options *options, cr_sweep_engines *out, cr_error *err);
void cr_sweep_engines_destroy(cr_sweep_engines *engines);

/* The caller sets result->traces and ->replaced, and frees result->spikes even if this fails. If memory runs
 * out, the engines are replaced. An error that one copy's values cause names that copy. */
cr_status cr_sweep_run(cr_sweep_engines *engines, const cr_model *model, const cr_sweep *sweep,
                       cr_sweep_result *result, cr_error *err);
