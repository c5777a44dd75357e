/* The stages of loading a model. */
#include "coreengine/base/clock.h"
#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "coreengine/plan/cache_key.h"
#include "coreengine/runtime/group.h"

#include <stdlib.h>
#include <string.h>

enum {
    SAMPLE_BUFFER = 1 << 22, /* doubles; a batch ends before it is full */
    LONGEST_BATCH = 1 << 14  /* steps */
};

void cr_warn_of_shared_stream(const char *mechanism)
{
    cr_warn("%s draws from NEURON's one shared random stream (scop_random, exprand, normrand). Each instance "
            "gets a stream of its own instead, so results agree with NEURON's statistically, not spike for "
            "spike.",
            mechanism);
}

static cr_status find_globals(cr_engine *engine, cr_error *err)
{
    engine->global_values = CR_NEW(&engine->loaded, const double **, engine->bindings.count);
    CR_TRY(cr_arena_check(&engine->loaded, "the globals", err));
    for (int32_t m = 0; m < engine->bindings.count; m++) {
        const nmodl_info *info = engine->bindings.of[m].info;
        if (!info)
            continue;
        const double **values = engine->global_values[m] =
            CR_NEW(&engine->loaded, const double *, info->variable_count);
        CR_TRY(cr_arena_check(&engine->loaded, "the globals", err));
        for (int32_t v = 0; v < info->variable_count; v++) {
            const nmodl_variable *variable = &info->variables[v];
            bool is_global = variable->scope == NMODL_GLOBAL || variable->scope == NMODL_FILE_LOCAL ||
                             variable->scope == NMODL_FILLED_TABLE;
            const cr_global *global = is_global ? cr_model_find_global(engine->model, variable->name) : NULL;
            values[v] = global ? global->values : NULL;
            bool draws = variable->scope == NMODL_SCOP_STREAM &&
                         engine->bindings.of[m].code.locations[v].storage != NMODL_NOWHERE &&
                         engine->bindings.of[m].columns[v] < 0;
            if (draws && !engine->warned_of_streams)
                cr_warn_of_shared_stream(info->name);
            engine->warned_of_streams |= draws;
        }
    }
    return CR_OK;
}

static int by_ref(const void *left, const void *right)
{
    return memcmp(&((const cr_transfer *)left)->ref, &((const cr_transfer *)right)->ref, sizeof(cr_ref));
}

static cr_status warn_of_chains(cr_engine *engine, cr_error *err)
{
    const cr_model *model = engine->model;
    size_t count = (size_t)model->transfer_target_count;
    bool possible = false;
    for (int32_t k = 0; k < model->transfer_source_count; k++)
        possible |= model->transfer_sources[k].ref.owner != CR_REF_VOLTAGE;
    if (!possible || !count || engine->warned_of_chains)
        return CR_OK;
    cr_transfer *targets = cr_arena_copy(&engine->loaded, model->transfer_targets, count, sizeof *targets);
    CR_TRY(cr_arena_check(&engine->loaded, "gap junctions", err));
    qsort(targets, count, sizeof *targets, by_ref);
    for (int32_t k = 0; k < model->transfer_source_count && !engine->warned_of_chains; k++)
        engine->warned_of_chains =
            bsearch(&model->transfer_sources[k], targets, count, sizeof *targets, by_ref) != NULL;
    if (engine->warned_of_chains)
        cr_warn("a variable is both a target_var and a source_var. It passes its value on a step "
                "later, as in CoreNEURON; NEURON may pass it on at once");
    return CR_OK;
}

static cr_digest digest_of_mechanisms(const cr_model *model)
{
    cr_digest digest = {0};
    for (int32_t m = 0; m < model->mechanism_count; m++)
        cr_digest_add_text(&digest, model->mechanisms[m].count ? model->mechanisms[m].name : "");
    return digest;
}

/* Whether a load is for a brief run of the mechanisms that the back end has a program for. */
static bool may_be_an_edit(const cr_engine *engine, cr_load load)
{
    cr_digest mechanisms = digest_of_mechanisms(engine->model);
    return load.intent.is_brief && !engine->is_general && engine->source &&
           memcmp(&mechanisms, &engine->mechanisms, sizeof mechanisms) == 0;
}

static cr_status translate(cr_engine *engine, cr_load load, cr_error *err)
{
    const cr_model *model = engine->model;
    bool initial = load.to_initialise != NULL;
    engine->differences = (cr_differences){0};
    CR_TRY(load.replicas
               ? cr_replicas_survey(model, load.replicas, &engine->loaded, &engine->differences, err)
               : cr_model_validate(model, err));
    cr_binding_mode mode = {.exact = engine->options.exact,
                            .initial = initial,
                            .second_order = model->secondorder != 0,
                            .allow_verbatim = engine->options.allow_verbatim,
                            .on_gpu = engine->options.device == CR_DEVICE_GPU,
                            .interpolates =
                                !engine->backend->request.lanes && !initial && !engine->options.exact,
                            .replicated = load.replicas != NULL,
                            .adjoint = load.replicas && load.replicas->parameters,
                            .parameters = load.replicas ? load.replicas->parameters : NULL,
                            .general = engine->is_general,
                            /* Lanes integrate states that nothing observes at another time. */
                            .keeps_program = may_be_an_edit(engine, load) && !engine->backend->request.lanes,
                            .pauses = load.intent.pauses,
                            .driven = load.intent.driven,
                            .driven_count = load.intent.driven_count};
    cr_bindings previous = engine->bindings;
    cr_status status = cr_bindings_make(model, &engine->differences, mode, &previous, &engine->bindings, err);
    cr_bindings_release(&previous);
    CR_TRY(status);
    if (load.replicas)
        CR_TRY(cr_replicas_check(engine, err));
    CR_TRY(cr_parts_check(engine, err));
    CR_TRY(find_globals(engine, err));
    CR_TRY(warn_of_chains(engine, err));
    return initial ? CR_OK : cr_engine_recompute_locals(engine, err);
}

static int32_t longest_batch(const cr_model *model, int32_t replicas)
{
    double per_step = 1;
    for (int32_t k = 0; k < model->trace_count; k++)
        per_step += (double)replicas * model->traces[k].width / model->traces[k].every;
    return (int32_t)fmax(1, fmin(LONGEST_BATCH, SAMPLE_BUFFER / per_step));
}

static cr_status upload_plan(cr_engine *engine, cr_error *err)
{
    cr_backend *backend = engine->backend;
    cr_buffer *buffers = engine->buffers;
    const cr_plan *plan = &engine->plan;
    CR_TRY(cr_buffer_mirror(backend, &buffers[CR_BUFFER_TABLES], plan->tables,
                            plan->table_words * sizeof(int32_t), err));
    CR_TRY(cr_buffer_mirror(backend, &buffers[CR_BUFFER_TILE_TABLES], plan->tile_tables,
                            (size_t)plan->tile_count * sizeof(int64_t), err));
    CR_TRY(cr_buffer_mirror(backend, &buffers[CR_BUFFER_SHARED_OFFSETS], plan->shared_offsets,
                            (size_t)engine->model->mechanism_count * sizeof(int32_t), err));
    CR_TRY(cr_buffer_mirror(backend, &buffers[CR_BUFFER_SENDERS], plan->senders,
                            (size_t)plan->sender_count * sizeof(cr_sender), err));
    CR_TRY(cr_buffer_mirror(backend, &buffers[CR_BUFFER_ROUTING_RULES], plan->rules,
                            (size_t)engine->model->projection_count * sizeof(cr_routing_rule), err));
    CR_TRY(cr_buffer_mirror(backend, &buffers[CR_BUFFER_PORTS], plan->ports,
                            (size_t)plan->port_count * sizeof(cr_port), err));
    return cr_buffer_mirror(backend, &buffers[CR_BUFFER_ROUTES], plan->routes,
                            (size_t)plan->route_count * sizeof(cr_route), err);
}

/* The code of many mechanisms does not fit a GPU's instruction cache. In one wide block all of an SM's warps
 * go through it together; narrow blocks would each be somewhere else. */
static bool wants_wide_tiles(const cr_model *model)
{
    enum { MANY = 8 };
    int count = 0;
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++) {
        if (m->kind == CR_EXTRACELLULAR && m->count)
            return false; /* whose scratch wide_tiles.c does not weigh */
        count += m->count && (m->kind == CR_DENSITY || m->kind == CR_POINT);
    }
    return count >= MANY;
}

static cr_plan_request request_of(const cr_engine *engine, const cr_model *model)
{
    bool is_wide = !engine->options.tile_nodes && wants_wide_tiles(model);
    cr_plan_request request = is_wide ? engine->backend->wide_request : engine->backend->request;
    if (engine->options.tile_nodes > 0) {
        request.tile_cost = engine->options.tile_nodes;
        request.min_tiles = 1;
    }
    return request;
}

int32_t cr_engine_copies_per_replica(const cr_engine *engine, const cr_model *model, int32_t count)
{
    cr_plan_request request = request_of(engine, model);
    if (request.wide_tile_bytes) { /* two on an SM, so that one works while the other waits at a barrier */
        request.tile_cost /= 2;
        request.min_tiles *= 2;
    }
    return cr_plan_copies_per_replica(model, request, count);
}

/* An initialisation solves nothing, but needs the axial currents, which only the Hines form has. */
static cr_solver choose_solver(cr_binding_mode mode, bool lanes)
{
    return mode.exact || mode.initial ? CR_SOLVER_HINES : lanes ? CR_SOLVER_CONTRACTION : CR_SOLVER_VECTOR;
}

static cr_status make_plan(cr_engine *engine, cr_error *err)
{
    const cr_model *model = engine->model;
    cr_digest structure = cr_structure_of(model, &engine->bindings, &engine->ranks.transfers);
    cr_digest_add(&structure, &engine->replica_count, sizeof engine->replica_count);
    engine->stats.plan_reused = engine->planned && model->scalar_count <= engine->plan.scalar_capacity &&
                                memcmp(&structure, &engine->structure, sizeof structure) == 0;
    if (engine->stats.plan_reused)
        return CR_OK;
    cr_plan_request request = request_of(engine, model);
    request.solver = choose_solver(engine->bindings.mode, request.lanes);
    if (engine->replica_count > 1) /* which are sized to be whole tiles */
        request.min_tiles = 1;
    engine->planned = false;
    cr_plan_release(&engine->plan);
    CR_TRY(cr_plan_make(model, &engine->bindings, request, &engine->ranks.transfers, &engine->plan, err));
    CR_TRY(upload_plan(engine, err));
    engine->groups =
        cr_group_tiles(engine->backend, model, &engine->bindings, &engine->plan, engine->replica_count);
    engine->structure = structure;
    engine->planned = true;
    return CR_OK;
}

static cr_program_shape shape_of(const cr_engine *engine)
{
    const cr_model *model = engine->model;
    const cr_backend *backend = engine->backend;
    cr_program_shape shape = {.solver = engine->plan.request.solver,
                              .lanes = backend->request.lanes,
                              .wide = engine->plan.wide,
                              .i_membrane = model->nodes.i_membrane != NULL};
    /* On the CPU these cost nothing, and one program then serves more models. */
    shape.prefetches = engine->plan.request.wide_tile_bytes > 0;
    shape.play_records = !backend->is_gpu || model->play_count || model->sampler_count;
    shape.transfers = !backend->is_gpu || model->transfer_source_count || model->transfer_target_count;
    for (int g = 0; backend->is_gpu && g < engine->groups.count; g++) {
        shape.resident_tiles |= engine->groups.of[g].resident;
        shape.large_tiles |= !engine->groups.of[g].resident;
    }
    return shape;
}

static cr_status write_program(const cr_engine *engine, char **source, cr_error *err)
{
    return cr_program_write(engine->model, &engine->bindings, shape_of(engine), source, err);
}

/* Someone who edits values and recordings between brief runs should wait for the compiler only once more. */
static cr_status generalise_if_edited(cr_engine *engine, cr_load load, cr_error *err)
{
    if (!may_be_an_edit(engine, load))
        return CR_OK;
    char *source = NULL;
    CR_TRY(write_program(engine, &source, err));
    engine->is_general = strcmp(source, engine->source) != 0;
    free(source);
    if (!engine->is_general)
        return CR_OK;
    CR_TRY(translate(engine, load, err));
    return make_plan(engine, err);
}

static cr_status compile(cr_engine *engine, cr_error *err)
{
    cr_backend *backend = engine->backend;
    engine->mechanisms = digest_of_mechanisms(engine->model);
    /* An initialisation runs once, and the CPU has lanes only to check the GPU's logic. */
    cr_jit_options options = {.fast_compile = engine->bindings.mode.initial || backend->request.lanes};
    options.starts_quickly = engine->options.starts_quickly;
    options.parts = cr_program_parts(engine->model, &engine->bindings, shape_of(engine));
    for (int32_t m = 0; m < engine->bindings.count; m++) {
        options.relaxed_aliasing |= engine->bindings.of[m].code.has_verbatim;
        options.starts_quickly &= !engine->bindings.of[m].code.needs_optimiser;
    }
    char *source = NULL;
    CR_TRY(write_program(engine, &source, err));
    bool loaded = engine->source && strcmp(source, engine->source) == 0;
    bool compiled = false;
    free(engine->source);
    engine->source = NULL;
    cr_status status =
        backend->load(backend, loaded ? NULL : source, options, &engine->groups, &compiled, err);
    engine->stats.compilations += compiled;
    if (status == CR_OK)
        engine->source = source;
    else
        free(source);
    return status;
}

static void count_model(cr_engine *engine)
{
    cr_engine_stats *stats = &engine->stats, one = cr_engine_count(engine->model);
    stats->gids = one.gids;
    stats->segments = one.segments * engine->replica_count;
    stats->cells = one.cells * engine->replica_count;
    stats->tiles = (int64_t)engine->plan.tile_count * engine->replica_count;
    stats->window = engine->plan.window;
    stats->kernels = engine->groups.count;
    if (engine->ranks.exchange && engine->ranks.interval < stats->window)
        stats->window = engine->ranks.interval;
}

static cr_status compile_for_target(const cr_engine *engine, cr_load load, cr_error *err)
{
    cr_engine *other = engine->for_target;
    cr_arena_release(&other->loaded);
    other->model = engine->model;
    other->replica_count = engine->replica_count;
    other->copies = engine->copies;
    other->is_general = engine->is_general;
    other->ranks.transfers = engine->ranks.transfers;
    cr_status status = translate(other, load, err);
    status = status == CR_OK ? make_plan(other, err) : status;
    status = status == CR_OK ? compile(other, err) : status;
    other->ranks = (cr_spike_exchange){0};
    return status == CR_OK ? CR_OK : (cr_error_prefix(err, "--target"), err->status = CR_ERR_DEVICE);
}

static cr_status plan_and_upload(cr_engine *engine, cr_load load, double start, cr_error *err)
{
    cr_engine_stats *stats = &engine->stats;
    CR_TRY(make_plan(engine, err));
    CR_TRY(generalise_if_edited(engine, load, err));
    count_model(engine);
    double planned = cr_now();
    stats->plan_seconds = planned - start;
    if (engine->for_target)
        CR_TRY(compile_for_target(engine, load, err));
    CR_TRY(compile(engine, err));
    double compiled = cr_now();
    stats->compile_seconds = compiled - planned;
    cr_status status = cr_engine_upload(engine, load, err);
    stats->upload_seconds = cr_now() - compiled;
    return status;
}

cr_status cr_engine_prepare(cr_engine *engine, cr_load load, cr_error *err)
{
    const cr_model *model = load.model;
    double start = cr_now();
    cr_arena_release(&engine->loaded);
    engine->stats = (cr_engine_stats){0};
    engine->model = model;
    engine->is_merged = false;
    engine->parts = load.parts;
    engine->part_count = load.part_count;
    engine->replica_count = load.replicas ? load.replicas->count : 1;
    engine->copies = load.replicas ? load.replicas->copies : 1;
    if (engine->is_general && !load.intent.is_brief) { /* the next bindings must learn nothing from these */
        cr_bindings_release(&engine->bindings);
        engine->bindings = (cr_bindings){0};
        engine->is_general = false;
    }
    cr_status status = engine->backend ? CR_OK : cr_engine_open_device(engine, err);
    status = status == CR_OK ? translate(engine, load, err) : status;
    engine->step = engine->first_step = model->step;
    engine->t = model->t;
    engine->pause = CR_BETWEEN_STEPS;
    engine->batch_limit = status == CR_OK ? longest_batch(model, engine->replica_count) : 1;
    status = cr_spike_exchange_connect(&engine->ranks, engine->options.exchange, model, engine->batch_limit,
                                       status, err);
    if (status == CR_OK)
        status = cr_exchange_agree(engine->ranks.exchange, plan_and_upload(engine, load, start, err), err);
    cr_readiness on_success = load.to_initialise ? CR_ENGINE_INITIALISED : CR_ENGINE_LOADED;
    engine->readiness = status == CR_OK ? on_success : CR_ENGINE_EMPTY;
    return status;
}

cr_status cr_engine_load(cr_engine *engine, const cr_model *model, cr_error *err)
{
    return cr_engine_load_for(engine, model, (cr_intent){0}, err);
}

cr_status cr_engine_load_for(cr_engine *engine, const cr_model *model, cr_intent intent, cr_error *err)
{
    const cr_load load = {.model = model, .intent = intent};
    cr_error obstacle = {0};
    if (cr_member_load(engine, load, &obstacle))
        return CR_OK;
    CR_TRY(cr_engine_prepare(engine, load, err));
    if (obstacle.status != CR_OK)
        cr_warn_on_first_rank(engine->options.exchange,
                              "the ranks that share a GPU cannot run as one model, and take turns on it, "
                              "which is slower: %s",
                              obstacle.message);
    return CR_OK;
}

cr_status cr_engine_load_replicas(cr_engine *engine, const cr_model *model, const cr_replicas *replicas,
                                  cr_error *err)
{
    return cr_engine_prepare(engine, (cr_load){.model = model, .replicas = replicas}, err);
}
