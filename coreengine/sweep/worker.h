/* One thread's part of a sweep: it takes batches of copies through an engine. The model that it builds holds
 * only a tile's worth of copies, and the engine runs the batch as replicas of that. */
#ifndef CR_SWEEP_WORKER_H
#define CR_SWEEP_WORKER_H

#include "coreengine/model/replicate.h"
#include "coreengine/sweep/sweep.h"

#include <pthread.h>
#include <stdatomic.h>

/* Copies that agree on all globals. They are filled up to `size` with the last, so that batches share a plan.
 */
typedef struct {
    const int32_t *members;
    int32_t count, size;
} cr_sweep_batch;

typedef struct {
    const cr_model *model;
    const cr_sweep *sweep;
    cr_sweep_engines *engines;
    bool is_main;                 /* it is on the caller's thread, which alone may ask is_interrupted */
    atomic_bool *stopping;        /* shared by all workers, like the next */
    pthread_mutex_t *device_lock; /* held while advancing, so that the others' set-up overlaps with it */
    cr_sweep_result result;       /* its own, but for the traces */

    size_t spike_capacity;
    int32_t max_copies; /* the copies that can run together, once more have failed to; 0 before */
    cr_sweep_batch batch;
    cr_copies copies; /* of one replica */
    int32_t per_replica, replica_count;
    cr_collector *initialised;
    int64_t samples;
} cr_sweep_worker;

/* Runs the batch in pieces of `most` copies, or of one if they would affect each other. After a failure the
 * batch holds those that are still to run. The caller frees the result's spikes. */
cr_status cr_sweep_worker_run(cr_sweep_worker *worker, cr_sweep_batch *batch, cr_error *err);

/* Sleeps for a moment, during which the leader notices an interrupt. */
void cr_sweep_worker_wait(cr_sweep_worker *worker);

#endif
