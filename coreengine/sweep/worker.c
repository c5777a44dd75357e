/* Runs a batch, and runs parts of it again until each failure is known to be one copy's. */
#include "coreengine/sweep/worker.h"

#include "coreengine/sweep/batch.h"

#include <math.h>
#include <time.h>

bool cr_sweep_worker_should_stop(cr_sweep_worker *w)
{
    const cr_sweep *sweep = w->sweep;
    if (w->is_main && !w->result.interrupted && sweep->progress &&
        sweep->progress(sweep->context, (double)w->team->steps_taken / fmax(1, (double)sweep->steps)))
        w->team->stopping = w->result.interrupted = true;
    return w->team->stopping;
}

void cr_sweep_worker_wait(cr_sweep_worker *w)
{
    cr_sweep_worker_should_stop(w);
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static cr_status run_copies(cr_sweep_worker *w, cr_sweep_batch batch, bool apart, cr_error *err);

static cr_status run_halves(cr_sweep_worker *w, cr_sweep_batch batch, cr_error *err)
{
    int32_t half = (batch.count + 1) / 2;
    cr_sweep_clear_ends(w, batch);
    CR_TRY(run_copies(w, (cr_sweep_batch){batch.members, half, half}, false, err));
    if (half == batch.count || (w->team->failed && !w->sweep->masks_errors))
        return CR_OK;
    return run_copies(w, (cr_sweep_batch){batch.members + half, batch.count - half, half}, false, err);
}

/* Runs the copies again that shared a replica with a fault. Their spikes begin at or after `first_spike`. */
static cr_status run_suspects(cr_sweep_worker *w, cr_sweep_batch batch, size_t first_spike, cr_error *err)
{
    CR_SCRATCH(scratch);
    cr_sweep_result *result = &w->result;
    int32_t *members = CR_NEW(&scratch, int32_t, batch.count), count = 0;
    CR_TRY(cr_arena_check(&scratch, "the copies of a sweep", err));
    for (int32_t k = 0; k < batch.count; k++)
        if (result->errors[batch.members[k]])
            members[count++] = batch.members[k];
    if (!count)
        return CR_OK;
    size_t kept = first_spike;
    for (size_t k = first_spike; k < result->spike_count; k++)
        if (!result->errors[result->spikes[k].copy])
            result->spikes[kept++] = result->spikes[k];
    result->spike_count = kept;
    w->team->steps_taken -= count * w->sweep->steps;
    cr_sweep_batch suspects = {members, count, count};
    return cr_sweep_needs_one_replica(w->sweep) ? run_halves(w, suspects, err)
                                                : run_copies(w, suspects, true, err);
}

static cr_status run_copies(cr_sweep_worker *w, cr_sweep_batch batch, bool apart, cr_error *err)
{
    size_t first_spike = w->result.spike_count;
    bool exact;
    cr_status status = cr_sweep_batch_run(w, batch, apart, &exact, err);
    if (status == CR_ERR_SIMULATION || status == CR_ERR_INPUT) { /* of no one replica, such as in a TABLE */
        w->result.spike_count = first_spike;
        if (batch.size > 1)
            return run_halves(w, batch, err);
        status = cr_sweep_fail_copy(w, batch.members[0], w->model->t, err->message, err);
    }
    CR_TRY(status);
    if (!exact)
        return run_suspects(w, batch, first_spike, err);
    for (int32_t k = 0; k < batch.count; k++)
        if (w->result.errors[batch.members[k]])
            w->team->failed = true;
    return CR_OK;
}

cr_status cr_sweep_worker_run(cr_sweep_worker *w, cr_sweep_batch *batch, cr_error *err)
{
    if (w->sweep->variations.seeds && cr_sweep_needs_one_replica(w->sweep))
        w->max_copies = 1;
    while (batch->count > 0 && !cr_sweep_worker_should_stop(w) &&
           (w->sweep->masks_errors || !w->team->failed)) {
        int32_t size = w->last_size =
            w->max_copies && w->max_copies < batch->size ? w->max_copies : batch->size;
        cr_sweep_batch round = {batch->members, batch->count < size ? batch->count : size, size};
        size_t spikes_before = w->result.spike_count;
        cr_status status = run_copies(w, round, false, err);
        if (status != CR_OK)
            w->result.spike_count = spikes_before;
        if (status == CR_ERR_UNSUPPORTED && size > 1) { /* with another cause, one copy is refused too */
            snprintf(w->result.coupled, sizeof w->result.coupled, "%.255s", err->message);
            w->max_copies = 1;
            continue;
        }
        CR_TRY(status);
        w->result.batches++;
        batch->members += round.count;
        batch->count -= round.count;
    }
    return CR_OK;
}
