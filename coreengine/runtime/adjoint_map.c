/* Copies adjoints between the engine's layout and the model's. */
#include "coreengine/adjoint.h"
#include "coreengine/runtime/engine_impl.h"

#include <string.h>

typedef struct {
    double *place;
    int64_t offset;  /* in the host's copy; -1 if the engine has no such adjoint */
    bool is_cleared; /* the engine was given zero in place of the model's value */
} link;

struct cr_adjoint_map {
    cr_engine *engine;
    cr_arena *arena;
    cr_model *adjoints;
    cr_list links;
    double *copy; /* one replica's adjoints, and then those of its waveforms */
};

static void add_link(cr_adjoint_map *map, double *place, int64_t offset)
{
    CR_APPEND(&map->links, map->arena, link, {place, offset, false});
}

static void add_ref(cr_adjoint_map *map, cr_ref ref)
{
    add_link(map, cr_model_locate(map->adjoints, ref), cr_engine_offset_of(map->engine, ref));
}

static void add_node(cr_adjoint_map *map, int32_t n)
{
    const cr_engine *engine = map->engine;
    const cr_plan *plan = &engine->plan;
    const cr_tile *tile = cr_plan_tile(plan, plan->unit_tile[plan->cell[n]]);
    const cr_nodes *nodes = &map->adjoints->nodes;
    bool cable = engine->bindings.varies_cable, shape = engine->bindings.varies_shape;
    double *const arrays[] = {nodes->v, nodes->i_membrane, cable ? nodes->b : NULL,
                              shape ? nodes->area : NULL, shape ? nodes->diam : NULL};
    const int32_t offsets[] = {tile->v, tile->i_membrane, tile->scale, tile->area, tile->diam};
    for (size_t k = 0; k < sizeof offsets / sizeof *offsets; k++)
        if (arrays[k])
            add_link(map, arrays[k] + n,
                     cr_is_kept(plan, n) ? tile->values + offsets[k] + plan->node_slot[n] : -1);
}

static bool has_adjoints(const cr_engine *engine, int32_t m, int32_t column)
{
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    const cr_bindings *all = &engine->bindings;
    const cr_binding *binding = &all->of[m];
    switch (mechanism->kind) {
    case CR_ION:
        return cr_is_ion_current(column) ? binding->live : column < CR_ION_CURRENT && binding->is_active;
    case CR_CAPACITANCE:
        return column == CR_CAPACITANCE_CM ? !all->replica_shared_cm : all->reads_i_cap;
    case CR_EXTRACELLULAR:
        return column < cr_layer_columns_of(mechanism).e ? !all->layers.replica_shared
                                                         : column < cr_layer_columns_of(mechanism).b;
    default: {
        int32_t variable = cr_binding_variable_at(binding, column);
        return variable >= 0 && binding->code.locations[variable].active;
    }
    }
}

static void add_weights(cr_adjoint_map *map)
{
    const cr_engine *engine = map->engine;
    const cr_connections *all = &engine->model->connections;
    for (int32_t c = 0; c < all->count && !engine->bindings.replica_shared_weights; c++)
        for (int32_t w = all->first_weight[c]; w < all->first_weight[c + 1]; w++)
            CR_APPEND(&map->links, map->arena, link,
                      {map->adjoints->connections.weights + w, w,
                       engine->bindings.mode.initial && w > all->first_weight[c] &&
                           cr_clears_later_weights(engine, c)});
}

cr_status cr_adjoint_map_make(cr_engine *engine, cr_model *adjoints, cr_arena *arena, cr_adjoint_map **out,
                              cr_error *err)
{
    static const char purpose[] = "the adjoints";
    const cr_model *model = engine->model;
    cr_adjoint_map *map = *out = CR_NEW(arena, cr_adjoint_map, 1);
    double *copy = CR_NEW(arena, double, engine->plan.value_count + engine->state.tape.waveform_stride);
    CR_TRY(cr_arena_check(arena, purpose, err));
    *map = (cr_adjoint_map){engine, arena, adjoints, .copy = copy};
    for (int32_t n = 0; n < model->nodes.count; n++)
        add_node(map, n);
    for (int32_t m = 0; m < model->mechanism_count; m++)
        for (int32_t column = 0; column < adjoints->mechanisms[m].column_count; column++)
            for (int32_t i = 0, count = has_adjoints(engine, m, column) ? model->mechanisms[m].count : 0;
                 i < count; i++)
                add_ref(map, (cr_ref){m, column, i});
    for (int32_t s = 0; s < model->scalar_count; s++)
        add_ref(map, (cr_ref){CR_REF_SCALAR, 0, s});
    add_weights(map);
    for (int32_t p = 0; p < model->play_count; p++)
        for (int32_t k = 0; engine->waveform_offsets[p] >= 0 && k < model->plays[p].count; k++)
            add_link(map, adjoints->plays[p].values + k,
                     engine->plan.value_count + engine->waveform_offsets[p] + k);
    return cr_arena_check(arena, purpose, err);
}

static cr_status transfer(const cr_adjoint_map *map, int32_t replica, bool writes, cr_error *err)
{
    const cr_engine *engine = map->engine;
    cr_backend *backend = engine->backend;
    const cr_tape_state *tape = &engine->state.tape;
    int64_t first = engine->bindings.replica_shared_weights ? engine->plan.scalars : 0;
    const struct {
        double *host, *device;
        int64_t count;
    } parts[] = {
        {map->copy + first,
         (double *)engine->buffers[CR_BUFFER_ADJOINTS].address + replica * engine->plan.value_stride + first,
         engine->plan.value_count - first},
        {map->copy + engine->plan.value_count, tape->waveforms + replica * tape->waveform_stride,
         tape->waveform_stride}};
    for (size_t k = 0; k < sizeof parts / sizeof *parts; k++) {
        size_t bytes = (size_t)parts[k].count * sizeof(double);
        if (bytes)
            CR_TRY(writes ? backend->write(backend, parts[k].device, parts[k].host, bytes, err)
                          : backend->read(backend, parts[k].host, parts[k].device, bytes, err));
    }
    return CR_OK;
}

cr_status cr_adjoint_map_read(const cr_adjoint_map *map, int32_t replica, cr_error *err)
{
    CR_TRY(transfer(map, replica, false, err));
    for (const link *one = map->links.items, *end = one + map->links.count; one < end; one++)
        *one->place = one->offset < 0 || one->is_cleared ? 0 : map->copy[one->offset];
    return CR_OK;
}

cr_status cr_adjoint_map_write(const cr_adjoint_map *map, int32_t replica, cr_error *err)
{
    for (const link *one = map->links.items, *end = one + map->links.count; one < end; one++)
        if (one->offset >= 0)
            map->copy[one->offset] = *one->place;
    return transfer(map, replica, true, err);
}
