/* Reads and writes single values of a loaded model, between two advances. */
#include "coreengine/runtime/group.h"

#include <string.h>

int64_t cr_engine_offset_of(const cr_engine *engine, cr_ref ref)
{
    const cr_plan *plan = &engine->plan;
    cr_value_offset offset = cr_value_offset_of(engine->model, &engine->bindings, plan, ref);
    if (offset >= 0)
        return offset;
    const cr_tile *tile = cr_plan_tile(plan, cr_tile_of_ref(engine->model, plan, ref));
    return tile->values + tile->v + (-1 - offset);
}

static cr_place place_of(const cr_engine *engine, cr_ref ref, bool is_writable)
{
    return (cr_place){cr_engine_offset_of(engine, ref), true, is_writable};
}

static cr_place locate_column(const cr_engine *engine, cr_ref ref)
{
    const cr_mechanism *mechanism = &engine->model->mechanisms[ref.owner];
    const cr_binding *binding = &engine->bindings.of[ref.owner];
    if (mechanism->kind == CR_CAPACITANCE)
        return place_of(engine, ref, ref.column == CR_CAPACITANCE_CURRENT);
    if (mechanism->kind == CR_EXTRACELLULAR)
        return place_of(engine, ref, ref.column == cr_layer_columns_of(mechanism).e);
    if (mechanism->kind == CR_ION)
        return place_of(engine, ref, ref.column != CR_ION_EREV || !binding->common_erev);
    int32_t variable = cr_binding_variable_at(binding, ref.column);
    nmodl_location location = variable < 0 ? (nmodl_location){0} : binding->code.locations[variable];
    return location.storage == NMODL_COLUMN && location.written ? place_of(engine, ref, true) : (cr_place){0};
}

cr_place cr_engine_locate(const cr_engine *engine, cr_ref ref)
{
    if (engine->is_merged)
        return cr_member_locate(engine, ref);
    /* A pruned end and its neighbour share one voltage, so a write to either would change both. */
    if (ref.owner == CR_REF_VOLTAGE)
        return place_of(engine, ref,
                        cr_is_kept(&engine->plan, ref.index) && !engine->plan.stands_in[ref.index]);
    if (ref.owner == CR_REF_TIME || ref.owner == CR_REF_NONE)
        return (cr_place){0};
    return ref.owner >= 0 ? locate_column(engine, ref) : place_of(engine, ref, true);
}

bool cr_engine_can_drive(const cr_engine *engine, cr_ref ref)
{
    cr_mechanism_kind kind = engine->model->mechanisms[ref.owner].kind;
    return kind != CR_CAPACITANCE && kind != CR_EXTRACELLULAR && !cr_engine_locate(engine, ref).is_writable;
}

int64_t cr_engine_locate_sample(const cr_engine *engine, int32_t sampler, int32_t sample)
{
    if (engine->is_merged)
        return engine->sample_offsets[sampler] + sample;
    intptr_t apart = (intptr_t)engine->state.series - (intptr_t)engine->state.values;
    return apart / (intptr_t)sizeof(double) + engine->sample_offsets[sampler] + sample;
}

bool cr_engine_writes_global(const cr_engine *engine, const char *name)
{
    if (engine->is_merged)
        return cr_member_writes_global(engine, name);
    for (const cr_binding *one = engine->bindings.of; one < engine->bindings.of + engine->bindings.count;
         one++)
        for (int32_t v = 0; one->module && v < one->info->variable_count; v++)
            if (one->code.locations[v].written && strcmp(one->info->variables[v].name, name) == 0)
                return true;
    return false;
}

/* A GPU copies between the values and a list, of which one transfer takes less time than many. */
static cr_status copy_on_device(cr_engine *engine, cr_launch_kind kind, const int64_t *offsets, size_t count,
                                cr_error *err)
{
    cr_buffer *list = &engine->buffers[CR_BUFFER_LISTED_OFFSETS];
    CR_TRY(cr_buffer_fill(engine->backend, list, offsets, count * sizeof *offsets, err));
    cr_launch launch = {.kind = kind,
                        .until = (int64_t)count,
                        .offsets = list->address,
                        .doubles = engine->buffers[CR_BUFFER_LISTED_VALUES].address};
    return engine->backend->launch(engine->backend, &launch, err);
}

cr_status cr_engine_peek(cr_engine *engine, const int64_t *offsets, size_t count, double *out, cr_error *err)
{
    if (engine->is_merged)
        return count ? cr_member_peek(engine, offsets, count, out, err) : CR_OK;
    cr_backend *backend = engine->backend;
    cr_buffer *values = &engine->buffers[CR_BUFFER_LISTED_VALUES];
    if (backend->shares_memory || !count) {
        for (size_t k = 0; k < count; k++)
            out[k] = engine->state.values[offsets[k]];
        return CR_OK;
    }
    if (count == 1)
        return backend->read(backend, out, engine->state.values + *offsets, sizeof *out, err);
    CR_TRY(cr_buffer_reserve(backend, values, count * sizeof *out, 0, err));
    CR_TRY(copy_on_device(engine, CR_LAUNCH_GATHER, offsets, count, err));
    return backend->read(backend, out, values->address, count * sizeof *out, err);
}

cr_status cr_engine_poke(cr_engine *engine, const int64_t *offsets, size_t count, const double *values,
                         cr_error *err)
{
    if (engine->is_merged)
        return count ? cr_member_poke(engine, offsets, count, values, err) : CR_OK;
    cr_backend *backend = engine->backend;
    if (backend->shares_memory || !count) {
        for (size_t k = 0; k < count; k++)
            engine->state.values[offsets[k]] = values[k];
        return CR_OK;
    }
    if (count == 1)
        return backend->write(backend, engine->state.values + *offsets, values, sizeof *values, err);
    CR_TRY(cr_buffer_fill(backend, &engine->buffers[CR_BUFFER_LISTED_VALUES], values, count * sizeof *values,
                          err));
    return copy_on_device(engine, CR_LAUNCH_SCATTER, offsets, count, err);
}
