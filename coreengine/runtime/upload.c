/* Gives the device the state of a planned model, one replica after another. */
#include "coreengine/runtime/engine_impl.h"

enum {
    CHAIN_LIMIT = 1000000, /* events within one delivery, besides CHAIN_PER_ROUTE for each connection */
    CHAIN_PER_ROUTE = 16,
    RESERVED_ALLOCATION = 64 /* bytes, never handed out, at which an unset POINTER points */
};

/* The size of the heap for cr_allocate, in which VERBATIM code keeps random streams and copies of Vectors. */
static size_t allocation_bytes(const cr_engine *engine, const cr_opaque *opaque)
{
    enum { BASE = 1 << 20, PER_POINTER = 256, PER_ITEM = 32 };
    size_t bytes = 0;
    for (int32_t m = 0; m < engine->model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &engine->model->mechanisms[m];
        size_t instances = (size_t)mechanism->count * (size_t)engine->replica_count;
        if (engine->bindings.of[m].module && engine->bindings.of[m].info->runs_verbatim)
            bytes += BASE + instances * (size_t)(mechanism->pointer_count + 1) * PER_POINTER +
                     (opaque[m].int_count + opaque[m].double_count) * PER_ITEM;
    }
    return RESERVED_ALLOCATION + bytes;
}

static void describe_state(cr_engine *engine)
{
    const cr_model *model = engine->model;
    cr_device_state *state = &engine->state;
    state->dt = model->dt;
    state->capacitive_factor = .001 * ((model->secondorder ? 2. : 1.) / model->dt);
    state->source_count = model->source_count;
    state->weight_count = cr_weight_count(model);
    state->secondorder = model->secondorder;
    state->bin_queue = model->bin_queue;
    state->random_index = model->random_index;
    state->transfer_count = engine->ranks.transfers.slot_count;
    state->chain_limit = (int32_t)fmin(1e9, CHAIN_LIMIT + (double)CHAIN_PER_ROUTE * engine->plan.route_count);
    state->value_stride = engine->plan.value_stride;
    state->weight_stride = engine->bindings.replica_shared_weights ? 0 : engine->plan.value_stride;
    state->replica_count = engine->replica_count;
    state->queue_count = engine->plan.queue_count;
    state->play_record_count = cr_play_record_count(model);
}

/* Decides how gap junctions cross between tiles; see kernel/transfers.h. */
static void describe_coupling(cr_engine *engine)
{
    const cr_plan *plan = &engine->plan;
    int32_t coupled = 0;
    for (int32_t k = 0; plan->couples_tiles && k < plan->tile_count; k++)
        coupled += cr_is_coupled(cr_plan_tile(plan, k)) ? engine->replica_count : 0;
    engine->cuts_steps = plan->transfers.crosses_ranks || coupled > engine->backend->tiles_at_once;
    engine->state.waiting_tiles = engine->cuts_steps ? 0 : coupled;
    engine->device_status.exports = (uint64_t)engine->state.waiting_tiles * (uint64_t)engine->model->step;
}

static cr_status upload_settings(cr_engine *engine, cr_arena *scratch, cr_error *err)
{
    const cr_model *model = engine->model;
    const cr_device_state *state = &engine->state;
    cr_backend *backend = engine->backend;
    cr_buffer *buffers = engine->buffers;
    size_t replicas = (size_t)engine->replica_count, tiles = replicas * (size_t)engine->plan.tile_count;
    cr_trace_rows *rows = engine->trace_rows = CR_NEW(&engine->loaded, cr_trace_rows, model->trace_count);
    cr_tile_clock *clocks = CR_NEW(scratch, cr_tile_clock, tiles);
    void *zeros = cr_arena_alloc(scratch, state->allocation_capacity, 1);
    CR_TRY(cr_arena_check(&engine->loaded, "the recordings", err));
    CR_TRY(cr_arena_check(scratch, "the tiles", err));
    int64_t samples = 0;
    for (int32_t k = 0; k < model->trace_count; k++) {
        rows[k] = (cr_trace_rows){samples, model->traces[k].every, model->traces[k].width};
        samples += ((int64_t)engine->batch_limit / rows[k].every + 1) * rows[k].width * engine->replica_count;
    }
    for (size_t tile = 0; tile < tiles; tile++)
        clocks[tile] = (cr_tile_clock){CR_PHASES * model->step, model->t, model->t};
    CR_TRY(cr_buffer_fill(backend, &buffers[CR_BUFFER_TRACES], rows,
                          (size_t)model->trace_count * sizeof *rows, err));
    CR_TRY(cr_buffer_fill(backend, &buffers[CR_BUFFER_CLOCKS], clocks, tiles * sizeof *clocks, err));
    CR_TRY(cr_buffer_fill(backend, &buffers[CR_BUFFER_ALLOCATIONS], zeros, state->allocation_capacity, err));
    CR_TRY(cr_buffer_reserve(backend, &buffers[CR_BUFFER_SAMPLES], (size_t)samples * sizeof(double), 0, err));
    CR_TRY(
        cr_buffer_reserve(backend, &buffers[CR_BUFFER_OPAQUE_ENDS], 2 * replicas * sizeof(int32_t), 0, err));
    return cr_buffer_reserve(backend, &buffers[CR_BUFFER_TRANSFERS],
                             2 * replicas * (size_t)state->transfer_count * sizeof(double), 0, err);
}

static cr_status upload_replicas(cr_engine *engine, cr_load load, cr_opaque *opaque, cr_arena *scratch,
                                 cr_error *err)
{
    double *saved = CR_NEW(scratch, double, load.to_initialise ? load.model->transfer_target_count : 0);
    cr_replica_state *states = CR_NEW(scratch, cr_replica_state, engine->replica_count);
    CR_TRY(cr_arena_check(scratch, "the model's state", err));
    engine->state.isolates_replicas = load.replicas && load.replicas->isolated;
    cr_staging staging;
    cr_events_upload upload;
    CR_TRY(cr_staging_begin(engine, scratch, &staging, err));
    CR_TRY(cr_events_upload_begin(engine, scratch, &upload, err));
    for (int32_t replica = 0; replica < engine->replica_count; replica++) {
        if (load.replicas)
            CR_TRY(load.replicas->select(load.replicas->context, replica, err));
        states[replica] =
            (cr_replica_state){.last_until = INT64_MAX, .random_index = engine->model->random_index};
        cr_staging_select(engine, &staging, replica);
        if (load.to_initialise)
            cr_values_preset(engine, load.to_initialise, staging, saved);
        else
            cr_values_load(engine, staging);
        CR_TRY(cr_events_upload_add(engine, staging, &upload, err));
        CR_TRY(cr_staging_send(engine, staging, err));
        CR_TRY(cr_setup_add_opaque(engine->model, opaque, scratch, err));
    }
    CR_TRY(cr_buffer_fill(engine->backend, &engine->buffers[CR_BUFFER_REPLICAS], states,
                          (size_t)engine->replica_count * sizeof *states, err));
    CR_TRY(cr_events_upload_finish(engine, &upload, err));
    return cr_staging_finish(engine, staging, err);
}

cr_status cr_engine_upload(cr_engine *engine, cr_load load, cr_error *err)
{
    CR_SCRATCH(scratch);
    engine->device_status = (cr_device_status){.allocated = RESERVED_ALLOCATION};
    engine->queued = (cr_list){0};
    engine->parity = 0;
    engine->event_room = (size_t)engine->model->event_count;
    engine->lineage_capacity = 0;
    cr_opaque *opaque = CR_NEW(&scratch, cr_opaque, engine->model->mechanism_count);
    CR_TRY(cr_arena_check(&scratch, "the model's state", err));
    CR_TRY(upload_replicas(engine, load, opaque, &scratch, err));
    describe_state(engine);
    describe_coupling(engine);
    engine->state.tape = (cr_tape_state){0};
    if (engine->bindings.mode.adjoint)
        CR_TRY(cr_tape_prepare(engine, load.replicas->parameters, err));
    engine->state.allocation_capacity = allocation_bytes(engine, opaque);
    CR_TRY(upload_settings(engine, &scratch, err));
    CR_TRY(cr_engine_write_status(engine, err));
    CR_TRY(cr_engine_bind(engine, err));
    CR_TRY(cr_events_upload_rule_spikes(engine, &scratch, err));
    return cr_setup_run(engine, opaque, &scratch, err);
}
