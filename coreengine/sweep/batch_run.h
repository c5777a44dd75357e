/* The state of a batch while it runs, which batch.c and gradient.c share. */
#pragma once

#include "coreengine/sweep/batch.h"

typedef struct {
    cr_sweep_worker *worker;
    const cr_sweep *sweep;
    cr_sweep_result *result;
    cr_sweep_batch batch;
    cr_copies copies; /* of one replica */
    int32_t per_replica, replica_count;
    int32_t running; /* the copies that `stop_source` has not ended */
    cr_collector *initialised;
    bool advancing;
    int64_t samples, steps; /* so far */
} cr_batch_run;

/* The sweep's number for copy k of the batch; the padding repeats the last. */
static inline int32_t cr_batch_member(const cr_batch_run *run, int32_t k)
{
    return run->batch.members[k < run->batch.count ? k : run->batch.count - 1];
}

/* Where the samples of a column of the batch's trace begin, in the result's traces. */
size_t cr_batch_row(const cr_batch_run *run, int32_t column);

/* gradient.c */

/* Lists what the sweep varies. The result is from the arena of the batch's model. */
cr_status cr_batch_list_parameters(const cr_batch_run *run, cr_parameters *out, cr_error *err);

/* Asks for the loss of the copies that have not failed, and adds up their gradients. */
cr_status cr_batch_differentiate(cr_batch_run *run, cr_error *err);
