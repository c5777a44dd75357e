#include "io/sweep_worker.h"

#include "io/copies.h"

#include <stdlib.h>
#include <time.h>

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
            result->spikes[result->spike_count++] =
                (cr_sweep_spike){spike->time, w->model->sources[spike->source % sources].gid,
                                 w->batch.members[spike->source / sources]};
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
    size_t width = (size_t)w->batch.size * (size_t)w->sweep->record_count;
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
    if (w->leads && !w->result.interrupted && w->sweep->is_interrupted && w->sweep->is_interrupted())
        *w->stopping = w->result.interrupted = true;
    return *w->stopping;
}

void cr_sweep_worker_wait(cr_sweep_worker *w)
{
    should_stop(w, 0);
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void set_values(const cr_sweep_worker *w, const cr_copies *copies)
{
    cr_model *batch = copies->model;
    for (int32_t v = 0; v < w->sweep->variation_count; v++) {
        const cr_variation *variation = &w->sweep->variations[v];
        if (variation->global >= 0)
            batch->globals[variation->global].values[variation->element] = variation->values[member(w, 0)];
        for (int32_t k = 0; variation->global < 0 && k < w->batch.size; k++)
            *cr_model_locate(batch, cr_copies_ref(copies, variation->ref, k)) =
                variation->values[member(w, k)];
    }
    for (int32_t s = 0; s < batch->source_count; s++) {
        const cr_source *original = &w->model->sources[s % w->model->source_count];
        batch->sources[s].recorded =
            original->kind != CR_SOURCE_EXTERNAL && (original->recorded || original->gid >= 0);
        batch->sources[s].halts = false;
    }
}

static cr_status add_trace(const cr_sweep_worker *w, const cr_copies *copies, cr_error *err)
{
    cr_model *batch = copies->model;
    int32_t records = w->sweep->record_count, width = w->batch.size * records;
    batch->traces = CR_NEW(&batch->arena, cr_trace, 1);
    cr_ref *refs = CR_NEW(&batch->arena, cr_ref, width);
    CR_TRY(cr_arena_check(&batch->arena, "the traces of a sweep", err));
    for (int32_t column = 0; column < width; column++)
        refs[column] = cr_copies_ref(copies, w->sweep->records[column % records], column / records);
    batch->traces[0] = (cr_trace){.every = 1, .width = width, .refs = refs};
    batch->trace_count = width > 0;
    return CR_OK;
}

static cr_status simulate(cr_sweep_worker *w, const cr_copies *copies, cr_error *err)
{
    cr_model *batch = copies->model;
    cr_observer observer = {.context = w, .spikes = take_spikes, .progress = should_stop};
    set_values(w, copies);
    CR_TRY(add_trace(w, copies, err));
    CR_TRY(cr_engine_initialise(w->engines.initialiser, batch, w->sweep->v, &observer, err));
    w->result.compilations += cr_engine_statistics(w->engines.initialiser).compilations;
    for (int32_t column = 0; column < w->batch.count * w->sweep->record_count; column++)
        *row_of(w, column) = *cr_model_locate(batch, batch->traces[0].refs[column]);
    w->samples = 1;
    observer.samples = take_samples;
    CR_TRY(cr_engine_load(w->engines.runner, batch, err));
    w->result.compilations += cr_engine_statistics(w->engines.runner).compilations;
    while (pthread_mutex_trylock(w->turn) != 0)
        cr_sweep_worker_wait(w);
    cr_status status =
        cr_engine_advance(w->engines.runner, *w->stopping ? 0 : w->sweep->steps, &observer, err);
    pthread_mutex_unlock(w->turn);
    return status;
}

static cr_status run_batch(cr_sweep_worker *w, cr_error *err)
{
    if (w->stored != w->batch.size) {
        free(w->storage);
        w->storage = calloc((size_t)w->batch.size, (cr_copies_data_size(w->model) + 1) * sizeof *w->storage);
        w->stored = w->storage ? w->batch.size : 0;
    }
    if (!w->storage)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for %d copies of the model",
                            w->batch.size);
    cr_copies copies;
    cr_status status = cr_copies_repeat(w->model, w->batch.size, w->storage, &copies, err);
    if (status == CR_OK)
        status = simulate(w, &copies, err);
    cr_copies_release(&copies);
    return status;
}

cr_status cr_sweep_worker_run(cr_sweep_worker *w, cr_sweep_batch batch, cr_error *err)
{
    while (batch.count > 0 && !should_stop(w, 0)) {
        int32_t size = w->most && w->most < batch.size ? w->most : batch.size;
        w->batch = (cr_sweep_batch){batch.members, batch.count < size ? batch.count : size, size};
        size_t spikes_before = w->result.spike_count;
        cr_status status = run_batch(w, err);
        if (status == CR_ERR_MEMORY && size > 1) {
            w->result.spike_count = spikes_before;
            w->most = (size + 1) / 2;
            continue;
        }
        CR_TRY(status);
        w->result.batches++;
        batch.members += w->batch.count;
        batch.count -= w->batch.count;
    }
    return CR_OK;
}
