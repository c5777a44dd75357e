/* Divides a sweep into batches. Setting one up can take the host longer than running it takes a GPU, so there
 * several threads set up while one runs. */
#include "coreengine/sweep/sweep.h"

#include "coreengine/base/parallel.h"

#include "coreengine/sweep/globals.h"
#include "coreengine/sweep/worker.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_WORKERS = 12,
    RUNNING_BATCHES = 3,  /* some fill the SMs that the last tiles of another leave idle */
    AMPLE_COPIES = 512,   /* in a batch, for a GPU's SMs to have several each */
    COPIES_PER_WORKER = 8 /* on the host: a model, and the plans and staging copies of two engines */
};

typedef struct {
    cr_sweep_batch *batches;
    int32_t count;
    atomic_int next;
    atomic_bool short_of_memory;
} work_queue;

typedef struct {
    cr_sweep_worker worker;
    work_queue *work_queue;
    cr_engine_options options;
    int32_t first_batch; /* fixed, so that each thread has its plans after the first sweep of a shape */
    pthread_t thread;
    cr_status status;
    cr_error error;
} worker_thread;

static int compare_globals(const cr_sweep *sweep, int32_t one, int32_t other)
{
    for (int32_t v = 0; v < sweep->variations.count; v++) {
        const cr_variation *variation = &sweep->variations.all[v];
        if (variation->kind != CR_VARY_GLOBAL)
            continue;
        double a = cr_variation_value(variation, one), b = cr_variation_value(variation, other);
        if (a != b)
            return a < b ? -1 : 1;
    }
    return 0;
}

static int by_globals(const void *one, const void *other, void *sweep)
{
    int32_t a = *(const int32_t *)one, b = *(const int32_t *)other;
    int order = compare_globals(sweep, a, b);
    return order ? order : a - b;
}

/* A rough size of one copy: 8 doubles for each node, connection and record, 24 for each play, the mechanisms'
 * data, and its own waveforms. */
static double copy_bytes(const cr_model *model, const cr_sweep *sweep)
{
    double words = 8.0 * (1 + model->nodes.count + model->connections.count + sweep->record_count +
                          3.0 * model->play_count);
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        words += (double)mechanism->count * (2 + mechanism->column_count) + mechanism->opaque_double_count;
    }
    const double *counted = NULL; /* the plays of one Vector follow each other */
    for (const cr_variation *one = sweep->variations.all;
         one < sweep->variations.all + sweep->variations.count; one++)
        if (one->kind == CR_VARY_WAVEFORM && one->values != counted) {
            words += model->plays[one->index].count;
            counted = one->values;
        }
    /* A gradient keeps about the root of the steps in checkpoints, and as many pages of tape. Each holds only
     * a part of what is counted here. */
    return words * sizeof(double) * (sweep->loss ? 2 + sqrt((double)sweep->steps) : 1);
}

int32_t cr_sweep_batch_limit(const cr_model *model, const cr_sweep *sweep)
{
    double copies = (double)sweep->batch_bytes / copy_bytes(model, sweep);
    return copies < 1 ? 1 : copies < sweep->copy_count ? (int32_t)copies : sweep->copy_count;
}

/* Sorts the copies by their globals, and divides each group that agrees on all of them into batches of equal
 * size, at most max_copies. */
static void divide(const cr_sweep *sweep, int32_t max_copies, int32_t *order, work_queue *out)
{
    int32_t count = sweep->copy_count;
    for (int32_t k = 0; k < count; k++)
        order[k] = k;
    bool has_globals = cr_variations_include(&sweep->variations, CR_VARY_GLOBAL);
    if (has_globals)
        qsort_r(order, (size_t)count, sizeof *order, by_globals, (void *)sweep);
    for (int32_t first = 0, end = 0; first < count; first = end) {
        for (end++; end < count && !(has_globals && compare_globals(sweep, order[first], order[end]));)
            end++;
        int32_t size = (end - first - 1) / ((end - first - 1) / max_copies + 1) + 1;
        for (int64_t at = first; at < end; at += size)
            out->batches[out->count++] =
                (cr_sweep_batch){order + at, end - at < size ? (int32_t)(end - at) : size, size};
    }
}

static void take_batches(worker_thread *self, int32_t index)
{
    work_queue *all = self->work_queue;
    for (; index < all->count && self->status == CR_OK && !all->short_of_memory; index = all->next++)
        self->status = cr_sweep_worker_run(&self->worker, &all->batches[index], &self->error);
    if (self->status == CR_ERR_MEMORY) {
        all->short_of_memory = true;
        self->status = CR_OK;
    }
    if (self->status != CR_OK)
        self->worker.team->stopping = true;
}

/* Buffers never shrink, so only new engines give memory back. The old ones keep the device open meanwhile. */
static cr_status renew(cr_sweep_engines *engines, cr_error *err)
{
    cr_sweep_engines old = *engines;
    cr_status status = cr_sweep_engines_create(&old.options, engines, err);
    cr_sweep_engines_destroy(&old);
    return status;
}

/* After memory has run out, frees that of all threads and runs the batches that are left, halving their size
 * until they fit. */
static cr_status finish_alone(cr_sweep_worker *worker, work_queue *all, cr_error *err)
{
    CR_TRY(renew(worker->engines, err));
    for (int32_t index = 0; index < all->count;) {
        cr_status status = cr_sweep_worker_run(worker, &all->batches[index], err);
        if (status == CR_ERR_MEMORY && worker->last_size > 1) {
            worker->max_copies = (worker->last_size + 1) / 2;
            CR_TRY(renew(worker->engines, err));
        } else {
            CR_TRY(status);
            index++;
        }
    }
    return CR_OK;
}

/* The body of an extra thread. If it cannot create its engines, the main thread finishes alone. */
static void *run_thread(void *context)
{
    worker_thread *self = context;
    cr_sweep_engines *engines = self->worker.engines;
    if (engines->runner || cr_sweep_engines_create(&self->options, engines, &self->error) == CR_OK)
        take_batches(self, self->first_batch);
    else
        self->work_queue->short_of_memory = true;
    return NULL;
}

static bool shares_out_batches(const cr_sweep_engines *engines, const cr_sweep *sweep)
{
    return engines->options.device != CR_DEVICE_CPU && !sweep->loss;
}

/* How many threads to use: as many as fit half the host's memory. A batch's queues, which are built on the
 * host, take less than batch_bytes. */
static int worker_count(const cr_sweep_worker *one, int32_t batches)
{
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double need = COPIES_PER_WORKER * copy_bytes(one->model, one->sweep) + (double)one->sweep->batch_bytes;
    double affordable = fmin(fmin(MAX_WORKERS, cr_core_count() + 1), memory / 2 / need);
    return shares_out_batches(one->engines, one->sweep) ? (int)fmax(1, fmin(affordable, batches)) : 1;
}

static cr_status add_result(cr_sweep_result *sum, const cr_sweep_result *own, cr_error *err)
{
    size_t count = sum->spike_count + own->spike_count;
    cr_sweep_spike *spikes = realloc(sum->spikes, (count + 1) * sizeof *spikes);
    if (!spikes)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for %zu spikes", count);
    if (own->spike_count)
        memcpy(spikes + sum->spike_count, own->spikes, own->spike_count * sizeof *spikes);
    sum->spikes = spikes;
    sum->spike_count = count;
    sum->batches += own->batches;
    sum->plans += own->plans;
    sum->compilations += own->compilations;
    if (own->coupled[0])
        memcpy(sum->coupled, own->coupled, sizeof sum->coupled);
    sum->interrupted |= own->interrupted;
    return CR_OK;
}

static cr_status run_batches(work_queue *batches, cr_sweep_worker each, cr_sweep_result *result,
                             cr_error *err)
{
    cr_sweep_team team = {0};
    sem_init(&team.turns, 0, RUNNING_BATCHES);
    cr_sweep_engines *engines = each.engines;
    each.team = &team;
    int wanted = worker_count(&each, batches->count), size = 1;
    if (wanted > 1 && !engines->others && !(engines->others = calloc(MAX_WORKERS - 1, sizeof *engines)))
        wanted = 1;
    worker_thread threads[MAX_WORKERS];
    for (int k = 0; k == 0 || k < wanted; k++) {
        threads[k] = (worker_thread){each, batches, engines->options, .first_batch = k};
        threads[k].worker.is_main = k == 0;
        threads[k].worker.engines = k ? &engines->others[k - 1] : engines;
        threads[k].options.quiet =
            true; /* the main thread runs the first batch, and gives the same warnings */
    }
    batches->next = wanted;
    while (size < wanted && pthread_create(&threads[size].thread, NULL, run_thread, &threads[size]) == 0)
        size++;
    if (size < wanted)
        batches->short_of_memory = true;
    take_batches(threads, 0);
    for (int k = 1; k < size; k++)
        while (pthread_tryjoin_np(threads[k].thread, NULL) != 0)
            cr_sweep_worker_wait(&threads[0].worker);
    if (batches->short_of_memory && !team.stopping)
        threads[0].status = finish_alone(&threads[0].worker, batches, &threads[0].error);

    cr_status status = CR_OK;
    for (worker_thread *one = threads; one < threads + size; one++) {
        if (status == CR_OK && one->status != CR_OK)
            status = cr_error_set(err, one->status, "%s", one->error.message);
        if (status == CR_OK)
            status = add_result(result, &one->worker.result, err);
        free(one->worker.result.spikes);
    }
    return status;
}

static cr_status run_copies(cr_sweep_engines *engines, const cr_model *model, const cr_sweep *sweep,
                            int32_t asked_count, cr_sweep_result *result, cr_error *err)
{
    CR_SCRATCH(scratch);
    int32_t *order = CR_NEW(&scratch, int32_t, sweep->copy_count);
    work_queue batches = {.batches = CR_NEW(&scratch, cr_sweep_batch, sweep->copy_count)};
    CR_TRY(cr_arena_check(&scratch, "the copies of a sweep", err));
    int32_t max_copies = cr_sweep_batch_limit(model, sweep);
    /* A GPU idles until the first batches are set up, so those of ample copies are made smaller. */
    if (shares_out_batches(engines, sweep) && max_copies > AMPLE_COPIES)
        max_copies = (int32_t)fmin(
            max_copies, fmax(AMPLE_COPIES, (double)sweep->batch_bytes / 4 / copy_bytes(model, sweep)));
    divide(sweep, max_copies, order, &batches);
    cr_sweep_worker each = {model, sweep, engines, asked_count, .result = *result};
    return run_batches(&batches, each, result, err);
}

cr_status cr_sweep_engines_create(const cr_engine_options *options, cr_sweep_engines *out, cr_error *err)
{
    *out = (cr_sweep_engines){.options = *options};
    CR_TRY(cr_engine_create(options, &out->initialiser, err));
    return cr_engine_create(options, &out->runner, err);
}

void cr_sweep_engines_unload(cr_sweep_engines *engines)
{
    for (int k = 0; engines->others && k < MAX_WORKERS - 1; k++)
        cr_sweep_engines_unload(&engines->others[k]);
    cr_engine_unload(engines->initialiser);
    cr_engine_unload(engines->runner);
}

void cr_sweep_engines_destroy(cr_sweep_engines *engines)
{
    for (int k = 0; engines->others && k < MAX_WORKERS - 1; k++)
        cr_sweep_engines_destroy(&engines->others[k]);
    free(engines->others);
    cr_engine_destroy(engines->initialiser);
    cr_engine_destroy(engines->runner);
    *engines = (cr_sweep_engines){0};
}

cr_status cr_sweep_run(cr_sweep_engines *engines, const cr_model *model, const cr_sweep *sweep,
                       cr_sweep_result *result, cr_error *err)
{
    *result = (cr_sweep_result){.traces = result->traces,
                                .replaced = result->replaced,
                                .ends = result->ends,
                                .errors = result->errors};
    CR_TRY(cr_model_validate(model, err));
    cr_model own_model = *model;
    cr_sweep own_sweep = *sweep;
    own_model.arena = (cr_arena){0};
    cr_status status = cr_sweep_localise_globals(&own_model, &own_sweep, err);
    if (status == CR_OK)
        status = run_copies(engines, &own_model, &own_sweep, sweep->variations.count, result, err);
    cr_arena_release(&own_model.arena);
    return status;
}
