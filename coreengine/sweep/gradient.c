/* Takes a batch that has run back to its parameters. */
#include "coreengine/adjoint.h"
#include "coreengine/sweep/batch_run.h"

#include <string.h>

static cr_status add_parameter(const cr_batch_run *run, const cr_variation *one, cr_parameters *out,
                               cr_error *err)
{
    const cr_model *model = run->worker->model;
    const cr_connections *all = &model->connections;
    if (one->kind == CR_VARY_GLOBAL)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "the GLOBAL %s cannot be a parameter of a gradient, since copies cannot differ in it",
            model->globals[one->index].name);
    if (one->kind == CR_VARY_DELAY || one->kind == CR_VARY_THRESHOLD)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "a %s has no derivative: it acts only through the times of events, which a gradient "
            "holds fixed",
            one->kind == CR_VARY_DELAY ? "delay" : "threshold");
    out->shape |= one->kind == CR_VARY_LENGTH || one->kind == CR_VARY_DIAMETER;
    out->values.cable |= out->shape || one->kind == CR_VARY_RESISTIVITY;
    for (int32_t k = 0; one->kind == CR_VARY_WAVEFORM && k < run->per_replica; k++)
        out->plays[cr_spread_at(&run->copies.tables[CR_TABLE_PLAYS], one->index, k)] = true;
    cr_ref ref = one->kind == CR_VARY_WAVEFORM ? model->plays[one->index].target : one->ref;
    if (one->kind == CR_VARY_REF && ref.owner >= 0)
        out->values.columns[ref.owner][ref.column] = true;
    if (ref.owner == CR_REF_WEIGHT) {
        int32_t target = all->mechanism[cr_connection_of_weight(all, ref.index)];
        out->values.weights = true;
        if (target >= 0)
            out->weights[target] = true;
    }
    return CR_OK;
}

cr_status cr_batch_list_parameters(const cr_batch_run *run, cr_parameters *out, cr_error *err)
{
    cr_model *model = run->copies.model;
    *out = (cr_parameters){.values.columns = CR_NEW(&model->arena, bool *, model->mechanism_count),
                           .weights = CR_NEW(&model->arena, bool, model->mechanism_count),
                           .plays = CR_NEW(&model->arena, bool, model->play_count),
                           .column_counts = CR_NEW(&model->arena, int32_t, model->mechanism_count)};
    CR_TRY(cr_arena_check(&model->arena, "the parameters", err));
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        out->column_counts[m] = model->mechanisms[m].column_count;
        out->values.columns[m] = CR_NEW(&model->arena, bool, out->column_counts[m]);
    }
    CR_TRY(cr_arena_check(&model->arena, "the parameters", err));
    for (int32_t v = 0; v < run->sweep->variations.count; v++)
        CR_TRY(add_parameter(run, &run->sweep->variations.all[v], out, err));
    return CR_OK;
}

static bool has_gradient(const cr_batch_run *run, int32_t k)
{
    return k < run->batch.count && !run->result->errors[run->batch.members[k]];
}

static double seed_of(const cr_batch_run *run, int32_t column, int64_t sample)
{
    return has_gradient(run, column / run->sweep->record_count)
               ? run->result->traces[cr_batch_row(run, column) + (size_t)sample]
               : 0;
}

static void fill_seeds(void *context, int64_t sample, double *row)
{
    const cr_batch_run *run = context;
    for (int32_t column = 0; column < run->replica_count * run->copies.model->traces[0].width; column++)
        row[column] = seed_of(run, column, sample);
}

static bool should_stop(void *context)
{
    return cr_sweep_worker_should_stop(((cr_batch_run *)context)->worker);
}

/* A second model, whose numbers are all zero. */
static cr_status make_adjoints(const cr_batch_run *run, cr_copies *out, cr_error *err)
{
    CR_TRY(cr_replicate_model(run->worker->model, run->per_replica, out, err));
    cr_model *model = out->model;
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++)
        memset(m->data, 0, (size_t)m->count * (size_t)m->column_count * sizeof(double));
    for (int32_t w = 0; w < cr_weight_count(model); w++)
        model->connections.weights[w] = 0;
    for (cr_play *play = model->plays; play < model->plays + model->play_count; play++)
        play->values = CR_NEW(&model->arena, double, play->count);
    return cr_arena_check(&model->arena, "the adjoints", err);
}

/* The first samples are those of the state that was loaded. */
static cr_status read_first_state(const cr_batch_run *run, const cr_adjoint_map *map, int32_t replica,
                                  const cr_model *adjoints, cr_error *err)
{
    const cr_trace *trace = run->copies.model->traces;
    for (int32_t column = 0; column < trace->width; column++) /* which the map may lack */
        *cr_model_locate(adjoints, trace->refs[column]) = 0;
    CR_TRY(cr_adjoint_map_read(map, replica, err));
    for (int32_t column = 0; column < trace->width; column++)
        *cr_model_locate(adjoints, trace->refs[column]) += seed_of(run, replica * trace->width + column, 0);
    return CR_OK;
}

static cr_status add_gradients(const cr_batch_run *run, const cr_copies *adjoints, int32_t replica,
                               cr_error *err)
{
    for (int32_t k = 0; k < run->per_replica; k++)
        if (has_gradient(run, replica * run->per_replica + k))
            CR_TRY(cr_variations_add_gradients(&run->sweep->variations,
                                               cr_batch_member(run, replica * run->per_replica + k),
                                               run->worker->model, adjoints, k, err));
    return CR_OK;
}

static cr_status collect(const cr_batch_run *run, const cr_copies *adjoints, cr_error *err)
{
    CR_SCRATCH(scratch);
    const cr_sweep_engines *engines = run->worker->engines;
    cr_adjoint_map *of_run, *of_start = NULL;
    CR_TRY(cr_adjoint_map_make(engines->runner, adjoints->model, &scratch, &of_run, err));
    if (!run->sweep->goes_on)
        CR_TRY(cr_adjoint_map_make(engines->initialiser, adjoints->model, &scratch, &of_start, err));
    for (int32_t replica = 0; replica < run->replica_count; replica++) {
        CR_TRY(read_first_state(run, of_run, replica, adjoints->model, err));
        CR_TRY(of_start ? cr_adjoint_map_write(of_start, replica, err)
                        : add_gradients(run, adjoints, replica, err));
    }
    if (!of_start)
        return CR_OK;
    CR_TRY(cr_engine_reverse_initialisation(engines->initialiser, err));
    for (int32_t replica = 0; replica < run->replica_count; replica++) {
        CR_TRY(cr_adjoint_map_read(of_start, replica, err));
        CR_TRY(add_gradients(run, adjoints, replica, err));
    }
    return CR_OK;
}

cr_status cr_batch_differentiate(cr_batch_run *run, cr_error *err)
{
    CR_SCRATCH(scratch);
    int32_t *members = CR_NEW(&scratch, int32_t, run->batch.count), count = 0;
    CR_TRY(cr_arena_check(&scratch, "the copies of a sweep", err));
    for (int32_t k = 0; k < run->batch.count; k++)
        if (has_gradient(run, k))
            members[count++] = run->batch.members[k];
    if (!count || should_stop(run) || (count < run->batch.count && !run->sweep->masks_errors))
        return CR_OK;
    if (!run->sweep->loss(members, count)) {
        run->worker->team->stopping = run->result->interrupted = true;
        return CR_OK;
    }
    CR_TRY(cr_engine_reverse(run->worker->engines->runner, &(cr_seeds){run, fill_seeds, should_stop}, err));
    cr_copies adjoints;
    cr_status status = make_adjoints(run, &adjoints, err);
    if (status == CR_OK)
        status = collect(run, &adjoints, err);
    cr_copies_release(&adjoints);
    return status;
}
