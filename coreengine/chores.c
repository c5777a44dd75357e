/* Mechanism code that runs once per load or collect: hoisted values, TABLEs, bbcore_read and bbcore_write. */
#include "coreengine/engine_state.h"

#include <string.h>

static bool has_entry(const cr_engine *engine, int32_t m, nmodl_entry entry)
{
    return engine->bindings.of[m].module && engine->bindings.of[m].code.entries[entry].present;
}

static cr_located locate(const cr_engine *engine, int32_t m, int32_t instance)
{
    const cr_plan *plan = &engine->plan;
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    return (cr_located){plan->unit_tile[cr_unit_of_instance(engine->model, plan, m, instance)],
                        plan->placements[m].slot[instance],
                        mechanism->kind == CR_ARTIFICIAL ? -1 : plan->node_slot[mechanism->node[instance]]};
}

static cr_status run_prepare(cr_engine *engine, cr_arena *scratch, cr_error *err)
{
    int32_t count = engine->model->mechanism_count;
    cr_buffer *buffer = &engine->buffers[CR_INSTANCES];
    cr_located *firsts = CR_NEW(scratch, cr_located, count);
    CR_TRY(cr_arena_check(scratch, "the mechanisms", err));
    for (int32_t m = 0; m < count; m++)
        if (has_entry(engine, m, NMODL_PREPARE))
            firsts[m] = locate(engine, m, 0);
    CR_TRY(cr_buffer_fill(engine->backend, buffer, firsts, (size_t)count * sizeof *firsts, err));
    for (int32_t m = 0; m < count; m++) {
        cr_launch launch = {.job = CR_JOB_SHARE,
                            .mechanism = m,
                            .instance_count = 1,
                            .instances = (const cr_located *)buffer->address + m};
        if (has_entry(engine, m, NMODL_PREPARE))
            CR_TRY(cr_engine_queue(engine, launch, err));
    }
    CR_TRY(cr_engine_flush(engine, NULL, err));
    return cr_engine_bind(engine, err);
}

/* Runs bbcore_read or bbcore_write over all instances, in NEURON's order. */
static cr_status run_opaque(cr_engine *engine, int32_t m, cr_job job, bool with_arrays, cr_arena *scratch,
                            cr_error *err)
{
    int32_t count = engine->model->mechanisms[m].count;
    cr_located *instances = CR_NEW(scratch, cr_located, count);
    CR_TRY(cr_arena_check(scratch, "a mechanism's own state", err));
    for (int32_t i = 0; i < count; i++)
        instances[i] = locate(engine, m, i);
    CR_TRY(cr_buffer_fill(engine->backend, &engine->buffers[CR_INSTANCES], instances,
                          (size_t)count * sizeof *instances, err));
    cr_launch launch = {.job = job,
                        .mechanism = m,
                        .instance_count = count,
                        .instances = engine->buffers[CR_INSTANCES].address,
                        .ints = with_arrays ? engine->buffers[CR_OPAQUE_INTS].address : NULL,
                        .doubles = with_arrays ? engine->buffers[CR_OPAQUE_DOUBLES].address : NULL};
    CR_TRY(cr_engine_queue(engine, launch, err));
    return cr_engine_flush(engine, NULL, err);
}

/* bbcore_read knows no bounds, so data that is too short is followed by zeros until the counts give it away.
 */
static cr_status fill_padded(cr_engine *engine, int32_t m, cr_buffer_name name, const void *items,
                             size_t bytes, cr_arena *scratch, cr_error *err)
{
    enum { BYTES_PER_INSTANCE = 128 };
    size_t padded = bytes + BYTES_PER_INSTANCE * (size_t)engine->model->mechanisms[m].count;
    void *copy = cr_arena_alloc(scratch, padded, 1);
    CR_TRY(cr_arena_check(scratch, "a mechanism's own state", err));
    if (bytes)
        memcpy(copy, items, bytes);
    return cr_buffer_fill(engine->backend, &engine->buffers[name], copy, padded, err);
}

static cr_status read_opaque(cr_engine *engine, int32_t m, cr_arena *scratch, cr_error *err)
{
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    CR_TRY(fill_padded(engine, m, CR_OPAQUE_INTS, mechanism->opaque_ints,
                       (size_t)mechanism->opaque_int_count * sizeof(int32_t), scratch, err));
    CR_TRY(fill_padded(engine, m, CR_OPAQUE_DOUBLES, mechanism->opaque_doubles,
                       (size_t)mechanism->opaque_double_count * sizeof(double), scratch, err));
    CR_TRY(run_opaque(engine, m, CR_JOB_OPAQUE_READ, true, scratch, err));
    const cr_control *control = &engine->control;
    if (control->opaque_ints != mechanism->opaque_int_count ||
        control->opaque_doubles != mechanism->opaque_double_count)
        return cr_error_set(err, CR_ERR_INPUT,
                            "mechanism %s: bbcore_read took %d ints and %d doubles of %d and %d",
                            mechanism->name, control->opaque_ints, control->opaque_doubles,
                            mechanism->opaque_int_count, mechanism->opaque_double_count);
    return CR_OK;
}

cr_status cr_chores_prepare(cr_engine *engine, cr_arena *scratch, cr_error *err)
{
    bool per_instance = false;
    CR_TRY(run_prepare(engine, scratch, err));
    for (int32_t m = 0; m < engine->model->mechanism_count; m++) {
        per_instance |= has_entry(engine, m, NMODL_PREPARE_INSTANCE);
        if (has_entry(engine, m, NMODL_OPAQUE_READ))
            CR_TRY(read_opaque(engine, m, scratch, err));
    }
    if (!per_instance)
        return CR_OK;
    CR_TRY(cr_engine_queue(engine, (cr_launch){.job = CR_JOB_PREPARE}, err));
    return cr_engine_flush(engine, NULL, err);
}

static cr_status write_opaque(cr_engine *engine, int32_t m, cr_model *model, cr_arena *scratch, cr_error *err)
{
    cr_backend *backend = engine->backend;
    cr_mechanism *mechanism = &model->mechanisms[m];
    CR_TRY(run_opaque(engine, m, CR_JOB_OPAQUE_WRITE, false, scratch, err));
    int32_t int_count = engine->control.opaque_ints;
    int32_t double_count = engine->control.opaque_doubles;
    size_t int_bytes = (size_t)int_count * sizeof(int32_t);
    size_t double_bytes = (size_t)double_count * sizeof(double);
    int32_t *ints = int_count > mechanism->opaque_int_count ? CR_NEW(&model->arena, int32_t, int_count)
                                                            : mechanism->opaque_ints;
    double *doubles = double_count > mechanism->opaque_double_count
                          ? CR_NEW(&model->arena, double, double_count)
                          : mechanism->opaque_doubles;
    CR_TRY(cr_arena_check(&model->arena, "a mechanism's own state", err));
    CR_TRY(cr_buffer_reserve(backend, &engine->buffers[CR_OPAQUE_INTS], int_bytes, 0, err));
    CR_TRY(cr_buffer_reserve(backend, &engine->buffers[CR_OPAQUE_DOUBLES], double_bytes, 0, err));
    CR_TRY(run_opaque(engine, m, CR_JOB_OPAQUE_WRITE, true, scratch, err));
    if (int_bytes)
        CR_TRY(backend->read(backend, ints, engine->buffers[CR_OPAQUE_INTS].address, int_bytes, err));
    if (double_bytes)
        CR_TRY(
            backend->read(backend, doubles, engine->buffers[CR_OPAQUE_DOUBLES].address, double_bytes, err));
    mechanism->opaque_ints = ints;
    mechanism->opaque_doubles = doubles;
    mechanism->opaque_int_count = int_count;
    mechanism->opaque_double_count = double_count;
    return CR_OK;
}

cr_status cr_chores_store_opaque(cr_engine *engine, cr_model *model, cr_arena *scratch, cr_error *err)
{
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (has_entry(engine, m, NMODL_OPAQUE_WRITE))
            CR_TRY(write_opaque(engine, m, model, scratch, err));
    return CR_OK;
}
