/* One thread's part of a sweep: it takes batches of copies through its engines. */
#pragma once

#include "coreengine/sweep/sweep.h"

#include <semaphore.h>
#include <stdatomic.h>

/* Copies that agree on all globals. The last is repeated up to `size`, so that all batches share a plan. */
typedef struct {
    const int32_t *members;
    int32_t count, size;
} cr_sweep_batch;

/* What all workers share. */
typedef struct {
    atomic_bool stopping;
    atomic_bool failed;          /* a copy has */
    _Atomic int64_t steps_taken; /* summed over the copies */
    sem_t turns;                 /* to advance. They are few, so that the others' set-up overlaps with it */
} cr_sweep_team;

typedef struct {
    const cr_model *model;
    const cr_sweep *sweep;
    cr_sweep_engines *engines;
    int32_t asked_count; /* the caller's variations, which come first */
    bool is_main;        /* it is on the caller's thread, which alone may report progress */
    cr_sweep_team *team;
    cr_sweep_result result; /* this worker's, except that they share the caller's arrays */
    size_t spike_capacity;
    int32_t max_copies; /* the limit on a batch after a larger one has failed; 0 for none */
    int32_t last_size;  /* of the batch that it tried last */
} cr_sweep_worker;

/* Runs the batch in rounds of max_copies, or of one if they would affect each other. After a failure the
 * batch holds those that are still to run. The caller frees the result's spikes. */
cr_status cr_sweep_worker_run(cr_sweep_worker *worker, cr_sweep_batch *batch, cr_error *err);

bool cr_sweep_worker_should_stop(cr_sweep_worker *worker); /* the main one also reports the progress */

/* Sleeps for a moment, during which the main thread notices an interrupt. */
void cr_sweep_worker_wait(cr_sweep_worker *worker);
