/* Copies the model, gives each copy its values, initialises and advances them, and files the spikes, samples
 * and faults under their copies. */
#include "coreengine/adjoint.h"
#include "coreengine/sweep/batch_run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Ends copy k of the batch, and its replica once that has no other copy left. */
static cr_status stop_copy(cr_batch_run *run, int32_t k, double time, cr_error *err)
{
    double *ends = run->result->ends;
    if (ends[cr_batch_member(run, k)] <= time)
        return CR_OK;
    ends[cr_batch_member(run, k)] = time;
    if (run->sweep->loss) /* the run that is undone has to be the same */
        return CR_OK;
    run->running--;
    int32_t replica = k / run->per_replica;
    for (k = replica * run->per_replica; k < (replica + 1) * run->per_replica; k++)
        if (isinf(ends[cr_batch_member(run, k)]))
            return CR_OK;
    return run->advancing ? cr_engine_retire_replica(run->worker->engines->runner, replica, err) : CR_OK;
}

static cr_status take_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    cr_batch_run *run = context;
    cr_sweep_result *result = run->result;
    if (count > run->worker->spike_capacity - result->spike_count) {
        size_t capacity = 2 * (result->spike_count + count);
        cr_sweep_spike *larger = realloc(result->spikes, capacity * sizeof *larger);
        if (!larger)
            return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for %zu spikes", capacity);
        result->spikes = larger;
        run->worker->spike_capacity = capacity;
    }
    int32_t sources = run->worker->model->source_count;
    for (const cr_spike *spike = spikes; spike < spikes + count; spike++) {
        int32_t k = spike->source / sources, source = spike->source % sources;
        if (k >= run->batch.count)
            continue;
        result->spikes[result->spike_count++] =
            (cr_sweep_spike){spike->time, source, cr_batch_member(run, k)};
        if (source == run->sweep->stop_source)
            CR_TRY(stop_copy(run, k, spike->time, err));
    }
    return CR_OK;
}

size_t cr_batch_row(const cr_batch_run *run, int32_t column)
{
    size_t records = (size_t)run->sweep->record_count;
    size_t row = (size_t)run->batch.members[(size_t)column / records] * records + (size_t)column % records;
    return row * (size_t)(run->sweep->steps / run->sweep->every + 1);
}

static double *row_of(const cr_batch_run *run, int32_t column)
{
    return run->result->traces + cr_batch_row(run, column);
}

static cr_status take_samples(void *context, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    (void)trace, (void)times, (void)err;
    cr_batch_run *run = context;
    size_t width = (size_t)run->replica_count * (size_t)run->per_replica * (size_t)run->sweep->record_count;
    for (int32_t column = 0; column < run->batch.count * run->sweep->record_count; column++) {
        double *samples = row_of(run, column) + run->samples;
        for (size_t row = 0; row < rows; row++)
            samples[row] = values[row * width + (size_t)column];
    }
    run->samples += (int64_t)rows;
    return CR_OK;
}

static void count_steps(cr_batch_run *run, int64_t steps)
{
    run->worker->team->steps_taken += (steps - run->steps) * run->batch.count;
    run->steps = steps;
}

static bool should_stop(void *context, double t)
{
    cr_batch_run *run = context;
    count_steps(run, llround((t - run->worker->model->t) / run->worker->model->dt));
    return cr_sweep_worker_should_stop(run->worker) || run->running == 0;
}

static cr_status set_values(void *context, int32_t replica, cr_error *err)
{
    const cr_batch_run *run = context;
    for (int32_t k = 0; k < run->per_replica; k++)
        CR_TRY(cr_variations_apply(&run->sweep->variations,
                                   cr_batch_member(run, replica * run->per_replica + k), run->worker->model,
                                   &run->copies, k, err));
    return CR_OK;
}

static void note_replaced_values(const cr_batch_run *run, int32_t replica)
{
    for (int32_t v = 0; v < run->worker->asked_count; v++) {
        const cr_variation *variation = &run->sweep->variations.all[v];
        for (int32_t k = 0; k < run->per_replica && !run->result->replaced[v]; k++) {
            const double *place = cr_variation_place(variation, &run->copies, k);
            if (place &&
                *place != cr_variation_value(variation, cr_batch_member(run, replica * run->per_replica + k)))
                run->result->replaced[v] = true;
        }
    }
}

/* Puts a replica's values and first state into the model, and takes its first samples. */
static cr_status set_first_state(void *context, int32_t replica, cr_error *err)
{
    const cr_batch_run *run = context;
    cr_model *model = run->copies.model;
    CR_TRY(set_values(context, replica, err));
    if (run->initialised) {
        CR_TRY(cr_collector_take(run->initialised, replica, model, err));
        note_replaced_values(run, replica);
    }
    int32_t width = model->traces[0].width, first = replica * width;
    for (int32_t column = 0; column < width && first + column < run->batch.count * run->sweep->record_count;
         column++)
        *row_of(run, first + column) = *cr_model_locate(model, model->traces[0].refs[column]);
    return CR_OK;
}

static cr_status add_observers(const cr_batch_run *run, cr_error *err)
{
    cr_model *model = run->copies.model;
    for (int32_t s = 0; s < model->source_count; s++) {
        int32_t index = s % run->worker->model->source_count;
        const cr_source *original = &run->worker->model->sources[index];
        model->sources[s].recorded =
            original->kind != CR_SOURCE_EXTERNAL &&
            (original->recorded || original->gid >= 0 || index == run->sweep->stop_source);
        model->sources[s].halts = false;
    }
    int32_t records = run->sweep->record_count, width = run->per_replica * records;
    model->traces = CR_NEW(&model->arena, cr_trace, 1);
    cr_ref *refs = CR_NEW(&model->arena, cr_ref, width);
    CR_TRY(cr_arena_check(&model->arena, "the traces of a sweep", err));
    for (int32_t column = 0; column < width; column++)
        refs[column] = cr_copies_ref(&run->copies, run->sweep->records[column % records], column / records);
    model->traces[0] = (cr_trace){.every = run->sweep->every, .width = width, .refs = refs};
    model->trace_count = width > 0;
    return CR_OK;
}

void cr_sweep_clear_ends(cr_sweep_worker *worker, cr_sweep_batch batch)
{
    for (const int32_t *copy = batch.members; copy < batch.members + batch.count; copy++) {
        free(worker->result.errors[*copy]);
        worker->result.errors[*copy] = NULL;
        worker->result.ends[*copy] = INFINITY;
    }
}

cr_status cr_sweep_fail_copy(cr_sweep_worker *worker, int32_t copy, double time, const char *message,
                             cr_error *err)
{
    cr_sweep_result *result = &worker->result;
    if (result->errors[copy] || (result->ends[copy] < time && !worker->sweep->loss))
        return CR_OK;
    result->ends[copy] = time;
    result->errors[copy] = strdup(message);
    return result->errors[copy] ? CR_OK : cr_error_set(err, CR_ERR_MEMORY, "no memory for a copy's error");
}

static cr_status take_fault(void *context, int32_t replica, double time, const char *message, cr_error *err)
{
    const cr_batch_run *run = context;
    for (int32_t k = replica * run->per_replica; k < (replica + 1) * run->per_replica && k < run->batch.count;
         k++)
        CR_TRY(cr_sweep_fail_copy(run->worker, cr_batch_member(run, k), time, message, err));
    return CR_OK;
}

static void count_load(const cr_batch_run *run, const cr_engine *engine)
{
    cr_engine_stats stats = cr_engine_statistics(engine);
    run->result->plans += !stats.plan_reused;
    run->result->compilations += stats.compilations;
}

static cr_status initialise(cr_batch_run *run, const cr_replicas *replicas, cr_error *err)
{
    cr_engine *engine = run->worker->engines->initialiser;
    cr_observer observer = {.context = run, .spikes = take_spikes};
    CR_TRY(cr_engine_initialise_replicas(engine, run->copies.model, replicas, run->sweep->v, &observer, err));
    count_load(run, engine);
    CR_TRY(cr_engine_list_faults(engine, take_fault, run, err));
    return cr_collector_open(engine, &run->initialised, err);
}

static cr_status set_up(cr_batch_run *run, cr_error *err)
{
    cr_engine *engine = run->worker->engines->runner;
    cr_replicas replicas = {run->replica_count, run->per_replica, run, set_values, .isolated = true};
    cr_parameters parameters;
    CR_TRY(add_observers(run, err));
    if (run->sweep->loss) {
        CR_TRY(cr_batch_list_parameters(run, &parameters, err));
        replicas.parameters = &parameters;
    }
    if (!run->sweep->goes_on)
        CR_TRY(initialise(run, &replicas, err));
    if (!run->sweep->goes_on && run->sweep->loss)
        cr_engine_add_dependents(run->worker->engines->initialiser, &parameters);
    replicas.select = set_first_state;
    cr_status status = cr_engine_load_replicas(engine, run->copies.model, &replicas, err);
    cr_collector_close(run->initialised);
    count_load(run, engine);
    return status;
}

static cr_status advance(cr_batch_run *run, cr_error *err)
{
    cr_engine *engine = run->worker->engines->runner;
    cr_sweep_team *team = run->worker->team;
    cr_observer observer = {run, take_spikes, take_samples, should_stop};
    run->advancing = true;
    run->samples = 1;
    while (sem_trywait(&team->turns) != 0)
        cr_sweep_worker_wait(run->worker);
    cr_status status = (run->sweep->loss ? cr_engine_advance_with_checkpoints : cr_engine_advance)(
        engine, team->stopping ? 0 : run->sweep->steps, &observer, err);
    sem_post(&team->turns);
    return status == CR_OK ? cr_engine_list_faults(engine, take_fault, run, err) : status;
}

/* Several copies make at least two replicas if they can, so that what is varied differs between replicas and
 * the kernels do not depend on the batch's size. A replica has one seed. */
static int32_t count_replicas(const cr_batch_run *run, bool apart)
{
    int32_t size = run->batch.size;
    if (apart || run->sweep->variations.seeds || size == 1)
        return size;
    if (cr_sweep_needs_one_replica(run->sweep))
        return 1;
    int32_t max_copies = cr_engine_copies_per_replica(run->worker->engines->runner, run->worker->model, size);
    return max_copies == size ? 2 : (size - 1) / max_copies + 1;
}

cr_status cr_sweep_batch_run(cr_sweep_worker *worker, cr_sweep_batch batch, bool apart, bool *exact,
                             cr_error *err)
{
    cr_batch_run run = {worker, worker->sweep, &worker->result, batch, .running = batch.count};
    run.replica_count = count_replicas(&run, apart);
    run.per_replica = (batch.size - 1) / run.replica_count + 1;
    *exact = run.per_replica == 1;
    cr_sweep_clear_ends(worker, batch);
    cr_status status = cr_replicate_model(worker->model, run.per_replica, &run.copies, err);
    if (status == CR_OK)
        status = set_up(&run, err);
    if (status == CR_OK)
        status = advance(&run, err);
    if (status == CR_OK && worker->sweep->loss)
        status = cr_batch_differentiate(&run, err);
    cr_copies_release(&run.copies);
    count_steps(&run, status == CR_OK ? worker->sweep->steps : 0);
    return status;
}
