/* Every row belongs to an unit: a cell, an artificial cell, a scalar, a source, or unit 0 for the few that
 * belong to nothing. Units that cannot be parted are united, and the unions are packed into blocks. */
#include "coreengine/model/partition.h"

#include "coreengine/model/mod_queries.h"

enum { MAX_BLOCKS = 4096 };

typedef struct {
    const cr_model *model;
    int32_t *cell;           /* the unit of each node */
    int32_t *first_instance; /* the first unit of each artificial mechanism */
    int32_t first_scalar, first_source, count;
    int32_t *leader; /* a lower unit of the same union, or itself */
    int32_t *block;
    double *cost;
} units;

static int32_t leader_of(const units *u, int32_t unit)
{
    while (u->leader[unit] != unit)
        unit = u->leader[unit] = u->leader[u->leader[unit]];
    return unit;
}

/* -1 stands for no unit. */
static void unite(const units *u, int32_t one, int32_t other)
{
    if (one < 0 || other < 0)
        return;
    one = leader_of(u, one);
    other = leader_of(u, other);
    u->leader[one > other ? one : other] = one > other ? other : one;
}

static int32_t of_instance(const units *u, int32_t mechanism, int32_t instance)
{
    const cr_mechanism *m = &u->model->mechanisms[mechanism];
    return m->kind == CR_ARTIFICIAL ? u->first_instance[mechanism] + instance : u->cell[m->node[instance]];
}

static int32_t of_source(const units *u, int32_t source)
{
    const cr_source *s = source < 0 ? NULL : &u->model->sources[source];
    return !s || (s->kind == CR_SOURCE_EXTERNAL && s->gid >= 0) ? -1 : u->first_source + source;
}

static int32_t of_connection(const units *u, int32_t k)
{
    const cr_connections *c = &u->model->connections;
    if (c->mechanism[k] >= 0)
        return of_instance(u, c->mechanism[k], c->instance[k]);
    return of_source(u, c->source[k]) < 0 ? 0 : of_source(u, c->source[k]);
}

static int32_t of_ref(const units *u, cr_ref ref)
{
    switch (ref.owner) {
    case CR_REF_VOLTAGE:
    case CR_REF_I_MEMBRANE:
        return u->cell[ref.index];
    case CR_REF_SCALAR:
        return u->first_scalar + ref.index;
    case CR_REF_WEIGHT:
        return of_connection(u, cr_connection_of_weight(&u->model->connections, ref.index));
    default:
        return ref.owner < 0 ? -1 : of_instance(u, ref.owner, ref.index);
    }
}

static int32_t of_event(const units *u, const cr_event *event)
{
    if (event->kind == CR_EVENT_SPIKE)
        return -1;
    return event->kind == CR_EVENT_SELF ? of_instance(u, event->mechanism, event->instance)
                                        : of_connection(u, event->index);
}

static cr_status number_units(units *u, cr_arena *scratch, cr_error *err)
{
    const cr_model *model = u->model;
    u->cell = CR_NEW(scratch, int32_t, model->nodes.count);
    u->first_instance = CR_NEW(scratch, int32_t, model->mechanism_count);
    CR_TRY(cr_arena_check(scratch, "the blocks of a dataset", err));
    int64_t count = 1;
    for (int32_t n = 0; n < model->nodes.count; n++)
        u->cell[n] = model->nodes.parent[n] < 0 ? (int32_t)count++ : u->cell[model->nodes.parent[n]];
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        u->first_instance[m] = (int32_t)count;
        count += model->mechanisms[m].kind == CR_ARTIFICIAL ? model->mechanisms[m].count : 0;
    }
    if (count + model->scalar_count + model->source_count > INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "too many cells for one rank");
    u->first_scalar = (int32_t)count;
    u->first_source = u->first_scalar + model->scalar_count;
    u->count = u->first_source + model->source_count;
    u->leader = CR_NEW(scratch, int32_t, u->count);
    u->block = CR_NEW(scratch, int32_t, u->count);
    u->cost = CR_NEW(scratch, double, u->count);
    CR_TRY(cr_arena_check(scratch, "the blocks of a dataset", err));
    for (int32_t k = 0; k < u->count; k++)
        u->leader[k] = k;
    return CR_OK;
}

static void unite_instances(const units *u, int32_t index)
{
    const cr_mechanism *m = &u->model->mechanisms[index];
    if (m->count && cr_mod_has_external(m)) /* any cell may write what it reads */
        for (int32_t unit = 0; unit < u->count; unit++)
            unite(u, unit, 0);
    bool together =
        m->count > 1 && (m->opaque_int_count || m->opaque_double_count || cr_mod_carries_globals(m));
    for (int32_t k = 0; k < m->count && (together || m->pointer_count); k++) {
        int32_t unit = of_instance(u, index, k);
        if (together)
            unite(u, unit, of_instance(u, index, 0));
        for (int32_t p = 0; p < m->pointer_count; p++)
            unite(u, unit, of_ref(u, m->pointers[(size_t)p * (size_t)m->count + (size_t)k]));
    }
}

static void unite_all(const units *u)
{
    const cr_model *model = u->model;
    const cr_connections *c = &model->connections;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        unite_instances(u, m);
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].kind != CR_SOURCE_EXTERNAL)
            unite(u, of_source(u, s), of_ref(u, model->sources[s].ref));
    /* Ranks exchange spikes by gid, and need up to two steps to do it. */
    for (int32_t k = 0; k < c->count; k++)
        if (c->source[k] >= 0 && (model->sources[c->source[k]].gid < 0 || c->delay[k] < 2.001 * model->dt))
            unite(u, of_source(u, c->source[k]), of_connection(u, k));
    for (const cr_event *e = model->events; e && e < model->events + model->event_count; e++)
        if (e->kind == CR_EVENT_SELF && e->index >= 0)
            unite(u, of_event(u, e), of_connection(u, e->index));
}

/* A rough guess at the work of a step: a mechanism's grows with its variables, and events are rare. */
static double add_costs(const units *u)
{
    const cr_model *model = u->model;
    for (int32_t n = 0; n < model->nodes.count; n++)
        u->cost[leader_of(u, u->cell[n])] += 4;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        bool stepped = mechanism->kind == CR_DENSITY || mechanism->kind == CR_POINT;
        for (int32_t k = 0; k < mechanism->count; k++)
            u->cost[leader_of(u, of_instance(u, m, k))] += stepped ? mechanism->column_count : 1;
    }
    for (int32_t k = 0; k < model->connections.count; k++)
        u->cost[leader_of(u, of_connection(u, k))] += 0.125;
    double total = 0;
    for (int32_t k = 0; k < u->count; k++)
        total += u->cost[k];
    return total;
}

static void pack(const units *u, cr_partition *blocks)
{
    double enough = add_costs(u) / (MAX_BLOCKS - 1);
    int32_t last = 0;
    for (int32_t k = 0; k < u->count; k++) {
        if (u->cost[k] > 0 && blocks->costs[last] >= enough && last + 1 < MAX_BLOCKS)
            last++;
        u->block[k] = u->leader[k] == k ? last : u->block[leader_of(u, k)];
        blocks->costs[last] += u->cost[k];
    }
    blocks->count = last + 1;
}

static void separate(const units *u, cr_partition *blocks)
{
    const cr_model *model = u->model;
    for (int32_t k = 0; k < model->connections.count; k++)
        unite(u, of_source(u, model->connections.source[k]), of_connection(u, k));
    for (int32_t t = 0; t < model->transfer_target_count; t++)
        for (int32_t s = 0; s < model->transfer_source_count; s++)
            if (model->transfer_targets[t].id == model->transfer_sources[s].id)
                unite(u, of_ref(u, model->transfer_targets[t].ref),
                      of_ref(u, model->transfer_sources[s].ref));
    for (int32_t k = 0; k < u->count; k++)
        u->block[k] = u->leader[k] == k ? blocks->count++ : u->block[leader_of(u, k)];
    blocks->costs = NULL;
}

typedef struct {
    const units *units;
    cr_arena *arena;
    int32_t block_count;
} sorter;

/* The caller fills `row` with each item's unit, and then sorts. Without memory there are no items. */
static cr_ordering begin_ordering(const sorter *s, int32_t count)
{
    cr_ordering o = {count, CR_NEW(s->arena, int32_t, count), CR_NEW(s->arena, int32_t, count),
                     CR_NEW(s->arena, int32_t, s->block_count + 2)};
    return o.order && o.row && o.starts ? o : (cr_ordering){0};
}

static void sort(const sorter *s, cr_ordering *o)
{
    if (!o->starts)
        return;
    const int32_t *block = s->units->block;
    for (int32_t k = 0; k < o->count; k++)
        if (o->row[k] >= 0)
            o->starts[block[o->row[k]] + 2]++;
    for (int32_t b = 0; b < s->block_count; b++)
        o->starts[b + 2] += o->starts[b + 1];
    for (int32_t k = 0; k < o->count; k++)
        if (o->row[k] >= 0) {
            o->row[k] = o->starts[block[o->row[k]] + 1]++;
            o->order[o->row[k]] = k;
        }
    o->count = o->starts[s->block_count];
}

/* Sorts `count` items, the unit of item `k` being `unit`. */
#define ORDER(ordering, count_, k, unit)                                                                     \
    do {                                                                                                     \
        (ordering) = begin_ordering(s, (count_));                                                            \
        for (int32_t k = 0; (k) < (ordering).count; (k)++)                                                   \
            (ordering).row[k] = (unit);                                                                      \
        sort(s, &(ordering));                                                                                \
    } while (0)

static int32_t holder_of(const units *u, cr_ref ref)
{
    return of_ref(u, ref) < 0 ? 0 : of_ref(u, ref);
}

static void order_all(const sorter *s, cr_partition *blocks)
{
    const units *u = s->units;
    const cr_model *model = u->model;
    ORDER(blocks->nodes, model->nodes.count, k, u->cell[k]);
    ORDER(blocks->sources, model->source_count, k, of_source(u, k));
    ORDER(blocks->connections, model->connections.count, k, of_connection(u, k));
    ORDER(blocks->events, model->event_count, k, of_event(u, &model->events[k]));
    ORDER(blocks->scalars, model->scalar_count, k, u->first_scalar + k);
    ORDER(blocks->plays, model->play_count, k, holder_of(u, model->plays[k].target));
    ORDER(blocks->transfer_sources, model->transfer_source_count, k,
          holder_of(u, model->transfer_sources[k].ref));
    ORDER(blocks->transfer_targets, model->transfer_target_count, k,
          holder_of(u, model->transfer_targets[k].ref));
    for (int32_t m = 0; m < model->mechanism_count; m++)
        ORDER(blocks->mechanisms[m], model->mechanisms[m].count, k, of_instance(u, m, k));
}

static cr_status find(const cr_model *model, void (*assign)(const units *, cr_partition *), cr_arena *arena,
                      cr_partition *blocks, cr_error *err)
{
    *blocks = (cr_partition){.costs = CR_NEW(arena, double, MAX_BLOCKS),
                             .mechanisms = CR_NEW(arena, cr_ordering, model->mechanism_count)};
    CR_TRY(cr_arena_check(arena, "the blocks of a dataset", err));
    cr_arena scratch = {0};
    units u = {.model = model};
    cr_status status = number_units(&u, &scratch, err);
    if (status == CR_OK) {
        unite_all(&u);
        assign(&u, blocks);
        order_all(&(sorter){&u, arena, blocks->count}, blocks);
        status = cr_arena_check(arena, "the blocks of a dataset", err);
    }
    cr_arena_release(&scratch);
    return status;
}

cr_status cr_partition_for_ranks(const cr_model *model, cr_arena *arena, cr_partition *blocks, cr_error *err)
{
    return find(model, pack, arena, blocks, err);
}

cr_status cr_partition_components(const cr_model *model, cr_arena *arena, cr_partition *blocks, cr_error *err)
{
    return find(model, separate, arena, blocks, err);
}
