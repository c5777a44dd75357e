#include "io/sweep.h"

#include "io/copies.h"
#include "io/mod_text.h"
#include "io/sweep_globals.h"

#include <stdlib.h>

typedef struct {
    cr_engine *engine;
    const cr_model *model;
    const cr_sweep *sweep;
    cr_sweep_result *result;
    size_t spike_capacity;
    int32_t most; /* copies in a batch */

    /* The batch under way. It is filled up to `size` with its last copy, so that batches share a plan. */
    const int32_t *members;
    int32_t count, size;
    int64_t samples;
} runner;

static int32_t member(const runner *r, int32_t k)
{
    return r->members[k < r->count ? k : r->count - 1];
}

static cr_status take_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    runner *r = context;
    cr_sweep_result *result = r->result;
    if (count > r->spike_capacity - result->spike_count) {
        size_t capacity = 2 * (result->spike_count + count);
        cr_sweep_spike *larger = realloc(result->spikes, capacity * sizeof *larger);
        if (!larger)
            return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for %zu spikes", capacity);
        result->spikes = larger;
        r->spike_capacity = capacity;
    }
    int32_t sources = r->model->source_count;
    for (const cr_spike *spike = spikes; spike < spikes + count; spike++)
        if (spike->source / sources < r->count)
            result->spikes[result->spike_count++] =
                (cr_sweep_spike){spike->time, r->model->sources[spike->source % sources].gid,
                                 r->members[spike->source / sources]};
    return CR_OK;
}

static double *row_of(const runner *r, int32_t column)
{
    size_t records = (size_t)r->sweep->record_count;
    size_t row = (size_t)r->members[(size_t)column / records] * records + (size_t)column % records;
    return r->result->traces + row * (size_t)(r->sweep->steps + 1);
}

static cr_status take_samples(void *context, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    (void)trace, (void)times, (void)err;
    runner *r = context;
    size_t width = (size_t)r->size * (size_t)r->sweep->record_count;
    for (int32_t column = 0; column < r->count * r->sweep->record_count; column++) {
        double *samples = row_of(r, column) + r->samples;
        for (size_t row = 0; row < rows; row++)
            samples[row] = values[row * width + (size_t)column];
    }
    r->samples += (int64_t)rows;
    return CR_OK;
}

static bool is_interrupted(void *context, double t)
{
    const runner *r = context;
    (void)t;
    if (!r->result->interrupted && r->sweep->is_interrupted && r->sweep->is_interrupted())
        r->result->interrupted = true;
    return r->result->interrupted;
}

static void set_values(const runner *r, const cr_copies *copies)
{
    cr_model *batch = copies->model;
    for (int32_t v = 0; v < r->sweep->variation_count; v++) {
        const cr_variation *variation = &r->sweep->variations[v];
        if (variation->global >= 0)
            batch->globals[variation->global].values[variation->element] = variation->values[member(r, 0)];
        for (int32_t k = 0; variation->global < 0 && k < r->size; k++)
            *cr_model_locate(batch, cr_copies_ref(copies, variation->ref, k)) =
                variation->values[member(r, k)];
    }
    for (int32_t s = 0; s < batch->source_count; s++) {
        const cr_source *original = &r->model->sources[s % r->model->source_count];
        batch->sources[s].recorded =
            original->kind != CR_SOURCE_EXTERNAL && (original->recorded || original->gid >= 0);
        batch->sources[s].halts = false;
    }
}

static cr_status add_trace(const runner *r, const cr_copies *copies, cr_error *err)
{
    cr_model *batch = copies->model;
    int32_t records = r->sweep->record_count, width = r->size * records;
    batch->traces = CR_NEW(&batch->arena, cr_trace, 1);
    cr_ref *refs = CR_NEW(&batch->arena, cr_ref, width);
    CR_TRY(cr_arena_check(&batch->arena, "the traces of a sweep", err));
    for (int32_t column = 0; column < width; column++)
        refs[column] = cr_copies_ref(copies, r->sweep->records[column % records], column / records);
    batch->traces[0] = (cr_trace){.every = 1, .width = width, .refs = refs};
    batch->trace_count = width > 0;
    return CR_OK;
}

static cr_status simulate(runner *r, const cr_copies *copies, cr_error *err)
{
    cr_model *batch = copies->model;
    cr_observer observer = {.context = r, .spikes = take_spikes, .progress = is_interrupted};
    set_values(r, copies);
    CR_TRY(add_trace(r, copies, err));
    CR_TRY(cr_engine_initialise(r->engine, batch, r->sweep->v, &observer, err));
    r->result->compilations += cr_engine_statistics(r->engine).compilations;
    for (int32_t column = 0; column < r->count * r->sweep->record_count; column++)
        *row_of(r, column) = *cr_model_locate(batch, batch->traces[0].refs[column]);
    r->samples = 1;
    observer.samples = take_samples;
    CR_TRY(cr_engine_load(r->engine, batch, err));
    r->result->compilations += cr_engine_statistics(r->engine).compilations;
    return cr_engine_advance(r->engine, r->sweep->steps, &observer, err);
}

static cr_status run_batch(runner *r, cr_error *err)
{
    cr_copies copies;
    cr_status status = cr_copies_make(r->model, NULL, &r->size, 0, &copies, err);
    if (status == CR_OK)
        status = simulate(r, &copies, err);
    cr_copies_release(&copies);
    return status;
}

/* Runs copies that agree on all globals, in batches of one size; smaller ones if memory runs out. */
static cr_status run_group(runner *r, const int32_t *members, int32_t count, cr_error *err)
{
    r->size = 0;
    while (count > 0 && !is_interrupted(r, 0)) {
        if (r->size == 0)
            r->size = (count - 1) / ((count - 1) / r->most + 1) + 1;
        r->members = members;
        r->count = count < r->size ? count : r->size;
        size_t spikes_before = r->result->spike_count;
        cr_status status = run_batch(r, err);
        if (status == CR_ERR_MEMORY && r->size > 1) {
            r->result->spike_count = spikes_before;
            r->most = r->size / 2;
            r->size = 0;
        } else if (status != CR_OK) {
            return status;
        } else {
            r->result->batches++;
            members += r->count;
            count -= r->count;
        }
    }
    return CR_OK;
}

static int compare_globals(const cr_sweep *sweep, int32_t one, int32_t other)
{
    for (int32_t v = 0; v < sweep->variation_count; v++) {
        const double *values = sweep->variations[v].values;
        if (sweep->variations[v].global >= 0 && values[one] != values[other])
            return values[one] < values[other] ? -1 : 1;
    }
    return 0;
}

static int by_globals(const void *one, const void *other, void *sweep)
{
    int32_t a = *(const int32_t *)one, b = *(const int32_t *)other;
    int order = compare_globals(sweep, a, b);
    return order ? order : a - b;
}

static int32_t batch_limit(const cr_model *model, const cr_sweep *sweep)
{
    double words = 8.0 * (1 + model->nodes.count + model->connections.count + sweep->record_count);
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        words += (double)mechanism->count * (2 + mechanism->column_count) + mechanism->opaque_double_count;
    }
    double copies = (double)sweep->batch_bytes / (words * sizeof(double));
    return copies < 1 ? 1 : copies < sweep->copy_count ? (int32_t)copies : sweep->copy_count;
}

/* In one model, copies of such a mechanism would read what another copy wrote. */
static const char *find_entangled(const cr_model *model)
{
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (model->mechanisms[m].count > 0 && cr_mod_carries_globals(&model->mechanisms[m]))
            return model->mechanisms[m].name;
    return NULL;
}

static cr_status run_groups(cr_engine *engine, const cr_model *model, const cr_sweep *sweep,
                            cr_sweep_result *result, cr_error *err)
{
    result->entangled = find_entangled(model);
    runner r = {.engine = engine,
                .model = model,
                .sweep = sweep,
                .result = result,
                .most = result->entangled ? 1 : batch_limit(model, sweep)};
    int32_t count = sweep->copy_count, *order = calloc((size_t)count + 1, sizeof *order);
    if (!order)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for a sweep of %d copies", count);
    for (int32_t k = 0; k < count; k++)
        order[k] = k;
    qsort_r(order, (size_t)count, sizeof *order, by_globals, (void *)sweep);

    cr_status status = CR_OK;
    for (int32_t first = 0, end = 0; first < count && status == CR_OK; first = end) {
        for (end++; end < count && compare_globals(sweep, order[first], order[end]) == 0;)
            end++;
        status = run_group(&r, order + first, end - first, err);
    }
    free(order);
    return status;
}

cr_status cr_sweep_run(cr_engine *engine, const cr_model *model, const cr_sweep *sweep,
                       cr_sweep_result *result, cr_error *err)
{
    *result = (cr_sweep_result){.traces = result->traces};
    CR_TRY(cr_model_validate(model, err));
    cr_model own_model = *model;
    cr_sweep own_sweep = *sweep;
    own_model.arena = (cr_arena){0};
    cr_status status = cr_sweep_localise_globals(&own_model, &own_sweep, err);
    if (status == CR_OK)
        status = run_groups(engine, &own_model, &own_sweep, result, err);
    cr_arena_release(&own_model.arena);
    return status;
}
