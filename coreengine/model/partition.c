/* Every row belongs to a unit: a cell, an artificial cell, a scalar, a source, or unit 0 for the few that
 * belong to nothing. Units that must stay on one rank are united, and the unions are packed into blocks. */
#include "coreengine/model/partition.h"

#include "coreengine/model/cells.h"
#include "coreengine/model/mod_queries.h"

enum { MAX_BLOCKS = 4096 };

static const char purpose[] = "partitioning";

typedef struct {
    const cr_model *model;
    int32_t *cell;           /* the unit of each node */
    int32_t *first_instance; /* the first unit of each artificial mechanism */
    int32_t first_scalar, first_source, count;
    int32_t *leader; /* of the union-find */
    int32_t *block;
    double *cost;
} units;

/* -1 stands for no unit. */
static void unite(const units *u, int32_t one, int32_t other)
{
    cr_set_unite(u->leader, NULL, one, other);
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

/* The unit of a row of any table but the weights, which go with their connections; -1 if it has none. */
static int32_t of_row(const units *u, int32_t table, int32_t row)
{
    switch (table) {
    case CR_TABLE_NODES:
        return u->cell[row];
    case CR_TABLE_SOURCES:
        return of_source(u, row);
    case CR_TABLE_CONNECTIONS:
        return of_connection(u, row);
    case CR_TABLE_EVENTS:
        return of_event(u, &u->model->events[row]);
    case CR_TABLE_SCALARS:
        return u->first_scalar + row;
    case CR_TABLE_PLAYS:
        return of_ref(u, u->model->plays[row].target);
    case CR_TABLE_TRANSFER_SOURCES:
    case CR_TABLE_TRANSFER_TARGETS:
        return of_ref(u, ((const cr_transfer *)cr_table_row(u->model, table, row))->ref);
    default:
        return table < CR_TABLE_INSTANCES ? -1 : of_instance(u, table - CR_TABLE_INSTANCES, row);
    }
}

static cr_status number_units(units *u, cr_arena *scratch, cr_error *err)
{
    const cr_model *model = u->model;
    u->cell = CR_NEW(scratch, int32_t, model->nodes.count);
    u->first_instance = CR_NEW(scratch, int32_t, model->mechanism_count);
    CR_TRY(cr_arena_check(scratch, purpose, err));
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
    CR_TRY(cr_arena_check(scratch, purpose, err));
    for (int32_t k = 0; k < u->count; k++)
        u->leader[k] = k;
    return CR_OK;
}

/* Unites the instances of a mechanism that share something: opaque data, or a GLOBAL. */
static void unite_instances(const units *u, int32_t index)
{
    const cr_mechanism *m = &u->model->mechanisms[index];
    if (m->count && cr_mod_has_external(m)) /* any cell may write what it reads */
        for (int32_t unit = 0; unit < u->count; unit++)
            unite(u, unit, 0);
    bool together =
        m->count > 1 && (m->opaque_int_count || m->opaque_double_count || cr_mod_carries_globals(m));
    for (int32_t k = 1; together && k < m->count; k++)
        unite(u, of_instance(u, index, k), of_instance(u, index, 0));
}

static void unite_all(const units *u)
{
    const cr_model *model = u->model;
    const cr_connections *c = &model->connections;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        unite_instances(u, m);
    CR_EACH_REF (at, model)
        unite(u, of_row(u, at.table, at.row), of_ref(u, *at.ref));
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
        u->cost[cr_set_find(u->leader, u->cell[n])] += 4;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        bool stepped = mechanism->kind == CR_DENSITY || mechanism->kind == CR_POINT;
        for (int32_t k = 0; k < mechanism->count; k++)
            u->cost[cr_set_find(u->leader, of_instance(u, m, k))] += stepped ? mechanism->column_count : 1;
    }
    for (int32_t k = 0; k < model->connections.count; k++)
        u->cost[cr_set_find(u->leader, of_connection(u, k))] += 0.125;
    double total = 0;
    for (int32_t k = 0; k < u->count; k++)
        total += u->cost[k];
    return total;
}

/* Fills one block after another with unions, in the order of their first units, up to an even part of the
 * cost. */
static void pack(const units *u, cr_partition *blocks)
{
    double enough = add_costs(u) / (MAX_BLOCKS - 1);
    int32_t last = 0;
    for (int32_t k = 0; k < u->count; k++) {
        if (u->cost[k] > 0 && blocks->costs[last] >= enough && last + 1 < MAX_BLOCKS)
            last++;
        u->block[k] = u->leader[k] == k ? last : u->block[cr_set_find(u->leader, k)];
        blocks->costs[last] += u->cost[k];
    }
    blocks->count = last + 1;
}

/* Also unites what spikes and transfers connect, and makes a block of each union. */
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
        u->block[k] = u->leader[k] == k ? blocks->count++ : u->block[cr_set_find(u->leader, k)];
    blocks->costs = NULL;
}

/* Sorts a table's rows by block. Without memory, which the arena remembers, the result is empty. */
static cr_ordering order_table(const units *u, int32_t table, int32_t block_count, cr_arena *arena)
{
    const cr_connections *c = &u->model->connections;
    int32_t count = cr_table_length(u->model, table);
    int32_t *row = CR_NEW(arena, int32_t, count); /* holds each item's block until it is sorted */
    for (int32_t k = 0, connection = 0; row && k < count; k++) {
        connection += table == CR_TABLE_WEIGHTS && k == c->first_weight[connection + 1];
        int32_t unit = table == CR_TABLE_WEIGHTS ? of_connection(u, connection) : of_row(u, table, k);
        row[k] = unit < 0 ? -1 : u->block[unit];
    }
    cr_buckets sorted = row ? cr_buckets_make(arena, row, count, block_count) : (cr_buckets){0};
    if (!sorted.items)
        return (cr_ordering){0};
    for (int32_t r = 0; r < sorted.first[block_count]; r++)
        row[sorted.items[r]] = r;
    return (cr_ordering){sorted.first[block_count], sorted.items, row, sorted.first};
}

static cr_status find(const cr_model *model, void (*assign)(const units *, cr_partition *), cr_arena *arena,
                      cr_partition *blocks, cr_error *err)
{
    CR_TRY(cr_model_check_tables(model, CR_TABLES_THROUGH(CR_TABLE_TRACES), purpose, err));
    *blocks = (cr_partition){.costs = CR_NEW(arena, double, MAX_BLOCKS),
                             .tables = CR_NEW(arena, cr_ordering, cr_table_count(model))};
    CR_TRY(cr_arena_check(arena, purpose, err));
    CR_SCRATCH(scratch);
    units u = {.model = model};
    CR_TRY(number_units(&u, &scratch, err));
    unite_all(&u);
    assign(&u, blocks);
    for (int32_t table = 0; table < cr_table_count(model); table++)
        blocks->tables[table] = order_table(&u, table, blocks->count, arena);
    return cr_arena_check(arena, purpose, err);
}

cr_status cr_partition_for_ranks(const cr_model *model, cr_arena *arena, cr_partition *blocks, cr_error *err)
{
    return find(model, pack, arena, blocks, err);
}

cr_status cr_partition_components(const cr_model *model, cr_arena *arena, cr_partition *blocks, cr_error *err)
{
    return find(model, separate, arena, blocks, err);
}
