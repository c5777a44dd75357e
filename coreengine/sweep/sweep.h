/* Runs many copies of one model, each with values of its own. */
#pragma once

#include "coreengine/engine.h"
#include "coreengine/sweep/variations.h"

#include <stdatomic.h>

typedef struct {
    int32_t copy_count, record_count;
    cr_variations variations;
    const cr_ref *records;
    bool goes_on;        /* from the model's state, instead of from an initialisation */
    bool masks_errors;   /* or else no batch begins after one in which a copy has failed */
    int32_t stop_source; /* whose first spike ends a copy, or -1 */
    double v;            /* mV, as for cr_engine_initialise */
    int64_t steps;
    int32_t every;      /* steps from one sample to the next */
    size_t batch_bytes; /* the most to run at once, counted as if copies shared nothing */
    /* Told on the caller's thread how many copies' worth of steps are done. True interrupts. May be NULL. */
    bool (*progress)(void *context, double copies);
    void *context;
    /* Unless it is NULL, the variations get gradients. It is given some copies that have run, on the caller's
     * thread, and replaces their traces with the derivatives of their losses by those. False interrupts. */
    bool (*loss)(const int32_t *copies, int32_t count);
} cr_sweep;

typedef struct {
    double time;
    int32_t source, copy;
} cr_sweep_spike;

/* The first four arrays are the caller's. A copy's samples and spikes after its end mean nothing. */
typedef struct {
    double *traces;         /* [copy][record][steps / every + 1] */
    atomic_bool *replaced;  /* per variation: set if initialisation changes it in some copy */
    double *ends;           /* per copy: when it failed or `stop_source` fired (ms), or INFINITY */
    char **errors;          /* per copy, and NULL at first: why it failed, from malloc */
    cr_sweep_spike *spikes; /* from malloc; each copy's are in order of time */
    size_t spike_count;
    int32_t batches, plans, compilations;
    bool interrupted;
    char coupled[256]; /* what kept the copies from running together; empty if nothing did */
} cr_sweep_result;

/* Initialising and running need different plans. With an engine for each, both plans serve the next batch,
 * and the next sweep of that shape. Neither has an exchange. */
typedef struct cr_sweep_engines {
    cr_engine *initialiser, *runner;
    cr_engine_options options;
    struct cr_sweep_engines *others; /* an array for the further threads, once a sweep has had some */
} cr_sweep_engines;

/* Destroy them even if this fails. */
cr_status cr_sweep_engines_create(const cr_engine_options *options, cr_sweep_engines *out, cr_error *err);
void cr_sweep_engines_unload(cr_sweep_engines *engines); /* see cr_engine_unload */
void cr_sweep_engines_destroy(cr_sweep_engines *engines);

/* The most copies in one batch. */
int32_t cr_sweep_batch_limit(const cr_model *model, const cr_sweep *sweep);

/* The caller frees the result's spikes and errors even if this fails. If memory runs out, the engines are
 * replaced. A failure that one copy's values cause is in the result, and is no failure of the sweep. */
cr_status cr_sweep_run(cr_sweep_engines *engines, const cr_model *model, const cr_sweep *sweep,
                       cr_sweep_result *result, cr_error *err);
