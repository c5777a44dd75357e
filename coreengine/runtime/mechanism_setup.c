/* Mechanism code that runs once per load or collect: hoisted values, TABLEs, bbcore_read and bbcore_write. */
#include "coreengine/runtime/engine_impl.h"

#include <string.h>

static const char purpose[] = "a mechanism's own state";

static bool has_entry(const cr_engine *engine, int32_t m, nmodl_entry entry)
{
    return engine->bindings.of[m].module && engine->bindings.of[m].code.entries[entry].present;
}

static cr_located locate(const cr_engine *engine, int32_t m, int32_t instance, int32_t replica)
{
    const cr_plan *plan = &engine->plan;
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    return (cr_located){plan->unit_tile[cr_unit_of_instance(engine->model, plan, m, instance)] *
                                engine->replica_count +
                            replica,
                        plan->placements[m].slot[instance],
                        mechanism->kind == CR_ARTIFICIAL ? -1 : plan->node_slot[mechanism->node[instance]]};
}

static cr_status run_prepare(cr_engine *engine, cr_arena *scratch, cr_error *err)
{
    int32_t count = engine->model->mechanism_count;
    cr_buffer *buffer = &engine->buffers[CR_BUFFER_INSTANCES];
    cr_located *firsts = CR_NEW(scratch, cr_located, count);
    CR_TRY(cr_arena_check(scratch, "the mechanisms", err));
    for (int32_t m = 0; m < count; m++)
        if (has_entry(engine, m, NMODL_PREPARE))
            firsts[m] = locate(engine, m, 0, 0);
    CR_TRY(cr_buffer_fill(engine->backend, buffer, firsts, (size_t)count * sizeof *firsts, err));
    for (int32_t m = 0; m < count; m++) {
        cr_launch launch = {.kind = CR_LAUNCH_PREPARE_MECHANISM,
                            .mechanism = m,
                            .instance_count = 1,
                            .instances = (const cr_located *)buffer->address + m};
        if (has_entry(engine, m, NMODL_PREPARE))
            CR_TRY(cr_engine_queue(engine, launch, err));
    }
    CR_TRY(cr_engine_flush(engine, NULL, err));
    CR_TRY(cr_interpolators_prepare(engine, scratch, err));
    return cr_engine_bind(engine, err);
}

static cr_span all_instances(const cr_engine *engine, int32_t m)
{
    return (cr_span){0, engine->model->mechanisms[m].count};
}

/* Runs bbcore_read or bbcore_write over some instances of each replica, in NEURON's order. */
static cr_status run_opaque(cr_engine *engine, int32_t m, cr_span rows, cr_launch_kind kind, bool with_arrays,
                            cr_arena *scratch, cr_error *err)
{
    int32_t each = rows.count, count = each * engine->replica_count;
    cr_located *instances = CR_NEW(scratch, cr_located, count);
    CR_TRY(cr_arena_check(scratch, purpose, err));
    for (int32_t i = 0; i < count; i++)
        instances[i] = locate(engine, m, rows.first + i % each, i / each);
    CR_TRY(cr_buffer_fill(engine->backend, &engine->buffers[CR_BUFFER_INSTANCES], instances,
                          (size_t)count * sizeof *instances, err));
    cr_launch launch = {.kind = kind,
                        .mechanism = m,
                        .instance_count = count,
                        .instances = engine->buffers[CR_BUFFER_INSTANCES].address,
                        .ints = with_arrays ? engine->buffers[CR_BUFFER_OPAQUE_INTS].address : NULL,
                        .doubles = with_arrays ? engine->buffers[CR_BUFFER_OPAQUE_DOUBLES].address : NULL};
    CR_TRY(cr_engine_queue(engine, launch, err));
    return cr_engine_flush(engine, NULL, err);
}

static cr_status make_room(cr_opaque *data, size_t ints, size_t doubles, cr_arena *scratch, cr_error *err)
{
    data->ints = cr_arena_reserve(scratch, data->ints, &data->int_capacity, ints, sizeof(int32_t));
    data->doubles = cr_arena_reserve(scratch, data->doubles, &data->double_capacity, doubles, sizeof(double));
    return cr_arena_check(scratch, purpose, err);
}

cr_status cr_setup_add_opaque(const cr_model *model, cr_opaque *opaque, cr_arena *scratch, cr_error *err)
{
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *from = &model->mechanisms[m];
        cr_opaque *to = &opaque[m];
        size_t ints = (size_t)from->opaque_int_count, doubles = (size_t)from->opaque_double_count;
        if (!ints && !doubles)
            continue;
        if (to->int_count + ints > INT32_MAX || to->double_count + doubles > INT32_MAX)
            return cr_error_set(err, CR_ERR_MEMORY, "mechanism %s: its own state exceeds 2^31 numbers",
                                from->name);
        CR_TRY(make_room(to, to->int_count + ints, to->double_count + doubles, scratch, err));
        if (ints)
            memcpy(to->ints + to->int_count, from->opaque_ints, ints * sizeof *to->ints);
        if (doubles)
            memcpy(to->doubles + to->double_count, from->opaque_doubles, doubles * sizeof *to->doubles);
        to->int_count += ints;
        to->double_count += doubles;
    }
    return CR_OK;
}

/* Runs bbcore_read. It checks no bounds, so the data is padded with zeros, and a read beyond the end shows in
 * the counts afterwards. */
static cr_status read_opaque(cr_engine *engine, int32_t m, cr_opaque *data, cr_arena *scratch, cr_error *err)
{
    enum { BYTES_PER_INSTANCE = 128 };
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    size_t padding = BYTES_PER_INSTANCE * (size_t)mechanism->count * (size_t)engine->replica_count;
    size_t ints = data->int_count + padding / sizeof(int32_t),
           doubles = data->double_count + padding / sizeof(double);
    CR_TRY(make_room(data, ints, doubles, scratch, err));
    CR_TRY(cr_buffer_fill(engine->backend, &engine->buffers[CR_BUFFER_OPAQUE_INTS], data->ints,
                          ints * sizeof(int32_t), err));
    CR_TRY(cr_buffer_fill(engine->backend, &engine->buffers[CR_BUFFER_OPAQUE_DOUBLES], data->doubles,
                          doubles * sizeof(double), err));
    CR_TRY(run_opaque(engine, m, all_instances(engine, m), CR_LAUNCH_OPAQUE_READ, true, scratch, err));
    const cr_device_status *device_status = &engine->device_status;
    if ((size_t)device_status->opaque_ints != data->int_count ||
        (size_t)device_status->opaque_doubles != data->double_count)
        return cr_error_set(err, CR_ERR_INPUT,
                            "mechanism %s: bbcore_read took %d ints and %d doubles of %zu and %zu",
                            mechanism->name, device_status->opaque_ints, device_status->opaque_doubles,
                            data->int_count, data->double_count);
    return CR_OK;
}

cr_status cr_setup_run(cr_engine *engine, cr_opaque *opaque, cr_arena *scratch, cr_error *err)
{
    bool per_instance = false;
    CR_TRY(run_prepare(engine, scratch, err));
    for (int32_t m = 0; m < engine->model->mechanism_count; m++) {
        per_instance |= has_entry(engine, m, NMODL_PREPARE_INSTANCE);
        if (has_entry(engine, m, NMODL_OPAQUE_READ))
            CR_TRY(read_opaque(engine, m, &opaque[m], scratch, err));
    }
    if (!per_instance)
        return CR_OK;
    CR_TRY(cr_engine_queue(engine, (cr_launch){.kind = CR_LAUNCH_PREPARE_INSTANCES}, err));
    return cr_engine_flush(engine, NULL, err);
}

static cr_status write_opaque(cr_engine *engine, int32_t m, cr_span rows, cr_opaque *data, cr_arena *scratch,
                              cr_error *err)
{
    cr_backend *backend = engine->backend;
    cr_buffer *buffers = engine->buffers;
    CR_TRY(run_opaque(engine, m, rows, CR_LAUNCH_OPAQUE_WRITE, false, scratch, err));
    const int32_t totals[] = {engine->device_status.opaque_doubles, engine->device_status.opaque_ints};
    size_t int_bytes = (size_t)totals[1] * sizeof(int32_t);
    size_t double_bytes = (size_t)totals[0] * sizeof(double);
    size_t end_bytes = (size_t)engine->replica_count * sizeof totals;
    data->ends = cr_arena_alloc(scratch, end_bytes, 1);
    CR_TRY(make_room(data, (size_t)totals[1], (size_t)totals[0], scratch, err));
    CR_TRY(cr_buffer_reserve(backend, &buffers[CR_BUFFER_OPAQUE_INTS], int_bytes, 0, err));
    CR_TRY(cr_buffer_reserve(backend, &buffers[CR_BUFFER_OPAQUE_DOUBLES], double_bytes, 0, err));
    CR_TRY(run_opaque(engine, m, rows, CR_LAUNCH_OPAQUE_WRITE, true, scratch, err));
    if (int_bytes)
        CR_TRY(backend->read(backend, data->ints, buffers[CR_BUFFER_OPAQUE_INTS].address, int_bytes, err));
    if (double_bytes)
        CR_TRY(backend->read(backend, data->doubles, buffers[CR_BUFFER_OPAQUE_DOUBLES].address, double_bytes,
                             err));
    memcpy(data->ends, totals, sizeof totals);
    return engine->replica_count > 1
               ? backend->read(backend, data->ends, buffers[CR_BUFFER_OPAQUE_ENDS].address, end_bytes, err)
               : CR_OK;
}

cr_status cr_setup_write_opaque(cr_engine *engine, cr_opaque *opaque, cr_arena *scratch, cr_error *err)
{
    for (int32_t m = 0; m < engine->model->mechanism_count; m++)
        if (has_entry(engine, m, NMODL_OPAQUE_WRITE))
            CR_TRY(write_opaque(engine, m, all_instances(engine, m), &opaque[m], scratch, err));
    return CR_OK;
}

static cr_status store_opaque(const cr_opaque *data, int32_t replica, cr_arena *arena, cr_mechanism *to,
                              cr_error *err)
{
    const int32_t *end = data->ends + 2 * replica, *start = replica ? end - 2 : (const int32_t[]){0, 0};
    int32_t double_count = end[0] - start[0], int_count = end[1] - start[1];
    CR_TRY(cr_mechanism_resize_opaque(arena, to, int_count, double_count, err));
    if (int_count)
        memcpy(to->opaque_ints, data->ints + start[1], (size_t)int_count * sizeof(int32_t));
    if (double_count)
        memcpy(to->opaque_doubles, data->doubles + start[0], (size_t)double_count * sizeof(double));
    return CR_OK;
}

cr_status cr_setup_store_opaque(const cr_opaque *opaque, int32_t replica, cr_model *model, cr_error *err)
{
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (opaque[m].ends)
            CR_TRY(store_opaque(&opaque[m], replica, &model->arena, &model->mechanisms[m], err));
    return CR_OK;
}

cr_status cr_setup_collect_opaque(cr_engine *engine, int32_t m, cr_span instances, cr_arena *arena,
                                  cr_mechanism *to, cr_error *err)
{
    if (!instances.count || !has_entry(engine, m, NMODL_OPAQUE_WRITE))
        return CR_OK;
    cr_opaque data = {0};
    CR_TRY(write_opaque(engine, m, instances, &data, arena, err));
    return store_opaque(&data, 0, arena, to, err);
}
