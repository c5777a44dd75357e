/* Copies the values of `extracellular` between the model and a tile. */
#include "coreengine/runtime/engine_impl.h"

/* xg at a node without the mechanism, in S/cm2, which holds its layers at 0 mV. */
static const double grounding = 1e30;

typedef struct {
    const cr_engine *engine;
    const cr_tile *tile;
    const cr_layers *layers;
    const cr_mechanism *mechanism;
    cr_layer_columns columns;
    const int32_t *instances, *slots;
    int32_t count;
    int64_t stride;
    double *values, *leaks, *replica_shared;
} layered_tile;

static layered_tile view_of(const cr_engine *engine, int32_t index, double *own, double *replica_shared)
{
    const cr_layer_binding *binding = &engine->bindings.layers;
    const cr_plan *plan = &engine->plan;
    const cr_mechanism *mechanism = &engine->model->mechanisms[binding->mechanism];
    const cr_placement *placement = &plan->placements[binding->mechanism];
    const cr_range *range = cr_plan_range(plan, index, binding->mechanism);
    const cr_layers *layers = cr_plan_layers(plan, &engine->bindings, index);
    return (layered_tile){engine,
                          cr_plan_tile(plan, index),
                          layers,
                          mechanism,
                          cr_layer_columns_of(mechanism),
                          cr_bucket(placement->by_tile, index),
                          placement->slot,
                          range->count,
                          range->stride,
                          own + range->data,
                          (binding->replica_shared ? replica_shared : own) + layers->leaks,
                          replica_shared};
}

/* Copies the model's columns from `first` up to `end` to those of the tile at `place`, or back. */
static void copy_columns(const layered_tile *p, int32_t first, int32_t end, double *place, bool stores)
{
    for (int32_t column = first; column < end; column++, place += p->stride) {
        double *values = cr_layer_value(p->mechanism, column, 0);
        for (const int32_t *i = p->instances; i < p->instances + p->count; i++)
            if (stores)
                values[*i] = place[p->slots[*i]];
            else
                place[p->slots[*i]] = values[*i];
    }
}

/* The conductance of a layer between an instance and its parent, scaled as in kernel/solve.h. */
static double edge_of(const layered_tile *p, int32_t layer, int32_t instance)
{
    return -*cr_layer_value(p->mechanism, p->columns.b + layer, instance) *
           p->replica_shared[p->tile->scale + p->slots[instance]];
}

static void load_edges(const layered_tile *p)
{
    const cr_engine *engine = p->engine;
    for (const int32_t *i = p->instances; i < p->instances + p->count; i++) {
        int32_t node = p->mechanism->node[*i];
        if (cr_layer_parent(&engine->bindings.layers, &engine->model->nodes, node) < 0)
            continue;
        for (int32_t k = 0; k < p->layers->solved; k++)
            p->replica_shared[p->layers->edges + k * p->stride + engine->plan.edge_slot[node]] =
                edge_of(p, k, *i);
    }
}

static void load_weights(const layered_tile *p, int32_t layer)
{
    const cr_site *ends = (const cr_site *)((const int32_t *)p->tile + p->layers->ends);
    const cr_neighbour *neighbours = (const cr_neighbour *)((const int32_t *)p->tile + p->layers->neighbours);
    double *weights = p->replica_shared + p->layers->weights + (int64_t)layer * p->layers->neighbour_count;
    for (const cr_site *end = ends; end < ends + p->layers->end_count; end++) {
        double sum = 0;
        for (int32_t j = end->first; j < end[1].first; j++)
            sum += weights[j] = edge_of(p, layer, neighbours[j].edge);
        for (int32_t j = end->first; j < end[1].first; j++)
            weights[j] /= sum;
    }
}

void cr_layers_load(const cr_engine *engine, int32_t tile, double *own, double *replica_shared,
                    bool with_replica_shared)
{
    layered_tile p = view_of(engine, tile, own, replica_shared);
    copy_columns(&p, p.columns.e, p.columns.b, p.values, false);
    if (with_replica_shared || !engine->bindings.layers.replica_shared) {
        for (int64_t k = 0; k < p.columns.layer_count * p.stride; k++)
            p.leaks[k] = grounding;
        copy_columns(&p, p.columns.xg, p.columns.e, p.leaks, false);
    }
    if (!with_replica_shared)
        return;
    load_edges(&p);
    for (int32_t k = p.layers->solved; k < p.columns.layer_count; k++)
        load_weights(&p, k);
}

void cr_layers_store(const cr_engine *engine, int32_t tile, double *own, double *replica_shared)
{
    layered_tile p = view_of(engine, tile, own, replica_shared);
    copy_columns(&p, p.columns.e, p.columns.b, p.values, true);
    if (!engine->bindings.layers.replica_shared)
        copy_columns(&p, p.columns.xg, p.columns.e, p.leaks, true);
}
