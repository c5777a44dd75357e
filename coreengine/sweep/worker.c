/* Runs one batch of a sweep: copies the model, initialises it with each copy's values, advances it, and files
 * the spikes and samples under their copies. */
#include "coreengine/sweep/worker.h"

#include <stdlib.h>
#include <time.h>

/* The sweep's number for copy k of the batch; the padding repeats the last. */
static int32_t member(const cr_sweep_worker *w, int32_t k)
{
    return w->batch.members[k < w->batch.count ? k : w->batch.count - 1];
}

static cr_status take_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    cr_sweep_worker *w = context;
    cr_sweep_result *result = &w->result;
    if (count > w->spike_capacity - result->spike_count) {
        size_t capacity = 2 * (result->spike_count + count);
        cr_sweep_spike *larger = realloc(result->spikes, capacity * sizeof *larger);
        if (!larger)
            return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for %zu spikes", capacity);
        result->spikes = larger;
        w->spike_capacity = capacity;
    }
    int32_t sources = w->model->source_count;
    for (const cr_spike *spike = spikes; spike < spikes + count; spike++)
        if (spike->source / sources < w->batch.count)
            result->spikes[result->spike_count++] = (cr_sweep_spike){
                spike->time, spike->source % sources, w->batch.members[spike->source / sources]};
    return CR_OK;
}

static double *row_of(const cr_sweep_worker *w, int32_t column)
{
    size_t records = (size_t)w->sweep->record_count;
    size_t row = (size_t)w->batch.members[(size_t)column / records] * records + (size_t)column % records;
    return w->result.traces + row * (size_t)(w->sweep->steps + 1);
}

static cr_status take_samples(void *context, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    (void)trace, (void)times, (void)err;
    cr_sweep_worker *w = context;
    size_t width = (size_t)w->replica_count * (size_t)w->per_replica * (size_t)w->sweep->record_count;
    for (int32_t column = 0; column < w->batch.count * w->sweep->record_count; column++) {
        double *samples = row_of(w, column) + w->samples;
        for (size_t row = 0; row < rows; row++)
            samples[row] = values[row * width + (size_t)column];
    }
    w->samples += (int64_t)rows;
    return CR_OK;
}

static bool should_stop(void *context, double t)
{
    cr_sweep_worker *w = context;
    (void)t;
    if (w->is_main && !w->result.interrupted && w->sweep->is_interrupted && w->sweep->is_interrupted())
        *w->stopping = w->result.interrupted = true;
    return *w->stopping;
}

void cr_sweep_worker_wait(cr_sweep_worker *w)
{
    should_stop(w, 0);
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* Where the model holds a variation's value for copy k of a replica. A batch's copies agree on the globals.
 */
static double *place_of(const cr_sweep_worker *w, const cr_variation *variation, int32_t k)
{
    cr_model *model = w->copies.model;
    return variation->global >= 0 ? &model->globals[variation->global].values[variation->element]
                                  : cr_model_locate(model, cr_copies_ref(&w->copies, variation->ref, k));
}

static cr_status set_values(void *context, int32_t replica, cr_error *err)
{
    (void)err;
    const cr_sweep_worker *w = context;
    for (int32_t v = 0; v < w->sweep->variation_count; v++) {
        const cr_variation *variation = &w->sweep->variations[v];
        for (int32_t k = 0; k < w->per_replica; k++)
            *place_of(w, variation, k) = variation->values[member(w, replica * w->per_replica + k)];
    }
    return CR_OK;
}

static void note_replaced_values(const cr_sweep_worker *w, int32_t replica)
{
    for (int32_t v = 0; v < w->asked_count; v++) {
        const cr_variation *variation = &w->sweep->variations[v];
        for (int32_t k = 0; k < w->per_replica && !w->result.replaced[v]; k++)
            if (*place_of(w, variation, k) != variation->values[member(w, replica * w->per_replica + k)])
                w->result.replaced[v] = true;
    }
}

/* Puts a replica's values and initialised state into the model, and takes its samples at time 0. */
static cr_status set_initial_state(void *context, int32_t replica, cr_error *err)
{
    const cr_sweep_worker *w = context;
    cr_model *model = w->copies.model;
    CR_TRY(set_values(context, replica, err));
    CR_TRY(cr_collector_take(w->initialised, replica, model, err));
    note_replaced_values(w, replica);
    int32_t width = model->traces[0].width, first = replica * width;
    for (int32_t column = 0; column < width && first + column < w->batch.count * w->sweep->record_count;
         column++)
        *row_of(w, first + column) = *cr_model_locate(model, model->traces[0].refs[column]);
    return CR_OK;
}

static cr_status add_observers(const cr_sweep_worker *w, cr_error *err)
{
    cr_model *model = w->copies.model;
    for (int32_t s = 0; s < model->source_count; s++) {
        const cr_source *original = &w->model->sources[s % w->model->source_count];
        model->sources[s].recorded =
            original->kind != CR_SOURCE_EXTERNAL && (original->recorded || original->gid >= 0);
        model->sources[s].halts = false;
    }
    int32_t records = w->sweep->record_count, width = w->per_replica * records;
    model->traces = CR_NEW(&model->arena, cr_trace, 1);
    cr_ref *refs = CR_NEW(&model->arena, cr_ref, width);
    CR_TRY(cr_arena_check(&model->arena, "the traces of a sweep", err));
    for (int32_t column = 0; column < width; column++)
        refs[column] = cr_copies_ref(&w->copies, w->sweep->records[column % records], column / records);
    model->traces[0] = (cr_trace){.every = 1, .width = width, .refs = refs};
    model->trace_count = width > 0;
    return CR_OK;
}

static cr_status set_up(cr_sweep_worker *w, cr_error *err)
{
    cr_model *model = w->copies.model;
    cr_observer observer = {.context = w, .spikes = take_spikes};
    cr_replicas replicas = {w->replica_count, w->per_replica, w, set_values};
    CR_TRY(add_observers(w, err));
    CR_TRY(cr_engine_initialise_replicas(w->engines->initialiser, model, &replicas, w->sweep->v, &observer,
                                         err));
    w->result.compilations += cr_engine_statistics(w->engines->initialiser).compilations;
    CR_TRY(cr_collector_open(w->engines->initialiser, &w->initialised, err));
    replicas.select = set_initial_state;
    cr_status status = cr_engine_load_replicas(w->engines->runner, model, &replicas, err);
    cr_collector_close(w->initialised);
    w->result.compilations += cr_engine_statistics(w->engines->runner).compilations;
    return status;
}

static cr_status advance(cr_sweep_worker *w, cr_error *err)
{
    cr_observer observer = {w, take_spikes, take_samples, should_stop};
    w->samples = 1;
    while (pthread_mutex_trylock(w->device_lock) != 0)
        cr_sweep_worker_wait(w);
    cr_status status =
        cr_engine_advance(w->engines->runner, *w->stopping ? 0 : w->sweep->steps, &observer, err);
    pthread_mutex_unlock(w->device_lock);
    return status;
}

/* Runs the batch as replicas of a model of per_replica copies. Several copies always make at least two
 * replicas, so that what is varied differs between replicas and the kernels do not depend on the batch's
 * size. */
static cr_status run_batch(cr_sweep_worker *w, cr_error *err)
{
    int32_t size = w->batch.size,
            max_copies = cr_engine_copies_per_replica(w->engines->runner, w->model, size);
    w->replica_count = size > 1 && max_copies == size ? 2 : (size - 1) / max_copies + 1;
    w->per_replica = (size - 1) / w->replica_count + 1;
    cr_status status = cr_replicate_model(w->model, w->per_replica, &w->copies, err);
    if (status == CR_OK)
        status = set_up(w, err);
    if (status == CR_OK)
        status = advance(w, err);
    cr_copies_release(&w->copies);
    return status;
}

cr_status cr_sweep_worker_run(cr_sweep_worker *w, cr_sweep_batch *batch, cr_error *err)
{
    while (batch->count > 0 && !should_stop(w, 0)) {
        int32_t size = w->max_copies && w->max_copies < batch->size ? w->max_copies : batch->size;
        w->batch = (cr_sweep_batch){batch->members, batch->count < size ? batch->count : size, size};
        size_t spikes_before = w->result.spike_count;
        cr_status status = run_batch(w, err);
        if (status != CR_OK)
            w->result.spike_count = spikes_before;
        if (status == CR_ERR_UNSUPPORTED && size > 1) { /* with another cause, one copy is refused too */
            snprintf(w->result.coupled, sizeof w->result.coupled, "%.255s", err->message);
            w->max_copies = 1;
            continue;
        }
        bool lies_in_values = status == CR_ERR_SIMULATION || status == CR_ERR_INPUT;
        if (lies_in_values && size > 1) { /* halve until the first copy that fails is alone */
            w->max_copies = (w->batch.count + 1) / 2;
            continue;
        }
        if (lies_in_values)
            return cr_error_prefix(err, "copy %d", batch->members[0]);
        CR_TRY(status);
        w->result.batches++;
        batch->members += w->batch.count;
        batch->count -= w->batch.count;
    }
    return CR_OK;
}
