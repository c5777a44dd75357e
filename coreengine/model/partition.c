/* Every row belongs to an atom: a cell, an artificial cell, a scalar, a source, or atom 0 for the few that
 * belong to nothing. Atoms that cannot be parted are united, and the unions are packed into blocks. */
#include "coreengine/model/partition.h"

#include "coreengine/model/mod_queries.h"

enum { MAX_BLOCKS = 4096 };

typedef struct {
    const cr_model *model;
    int32_t *cell;           /* the atom of each node */
    int32_t *first_instance; /* the first atom of each artificial mechanism */
    int32_t first_scalar, first_source, count;
    int32_t *leader; /* a lower atom of the same union, or itself */
    int32_t *block;
    double *cost;
} atoms;

static int32_t leader_of(const atoms *a, int32_t atom)
{
    while (a->leader[atom] != atom)
        atom = a->leader[atom] = a->leader[a->leader[atom]];
    return atom;
}

/* -1 stands for no atom. */
static void unite(const atoms *a, int32_t one, int32_t other)
{
    if (one < 0 || other < 0)
        return;
    one = leader_of(a, one);
    other = leader_of(a, other);
    a->leader[one > other ? one : other] = one > other ? other : one;
}

static int32_t of_instance(const atoms *a, int32_t mechanism, int32_t instance)
{
    const cr_mechanism *m = &a->model->mechanisms[mechanism];
    return m->kind == CR_ARTIFICIAL ? a->first_instance[mechanism] + instance : a->cell[m->node[instance]];
}

static int32_t of_source(const atoms *a, int32_t source)
{
    const cr_source *s = source < 0 ? NULL : &a->model->sources[source];
    return !s || (s->kind == CR_SOURCE_EXTERNAL && s->gid >= 0) ? -1 : a->first_source + source;
}

static int32_t of_connection(const atoms *a, int32_t k)
{
    const cr_connections *c = &a->model->connections;
    if (c->mechanism[k] >= 0)
        return of_instance(a, c->mechanism[k], c->instance[k]);
    return of_source(a, c->source[k]) < 0 ? 0 : of_source(a, c->source[k]);
}

static int32_t of_ref(const atoms *a, cr_ref ref)
{
    switch (ref.owner) {
    case CR_REF_VOLTAGE:
    case CR_REF_I_MEMBRANE:
        return a->cell[ref.index];
    case CR_REF_SCALAR:
        return a->first_scalar + ref.index;
    case CR_REF_WEIGHT:
        return of_connection(a, cr_connection_of_weight(&a->model->connections, ref.index));
    default:
        return ref.owner < 0 ? -1 : of_instance(a, ref.owner, ref.index);
    }
}

static int32_t of_event(const atoms *a, const cr_event *event)
{
    if (event->kind == CR_EVENT_SPIKE)
        return -1;
    return event->kind == CR_EVENT_SELF ? of_instance(a, event->mechanism, event->instance)
                                        : of_connection(a, event->index);
}

static cr_status number_atoms(atoms *a, cr_arena *scratch, cr_error *err)
{
    const cr_model *model = a->model;
    a->cell = CR_NEW(scratch, int32_t, model->nodes.count);
    a->first_instance = CR_NEW(scratch, int32_t, model->mechanism_count);
    CR_TRY(cr_arena_check(scratch, "the blocks of a dataset", err));
    int64_t count = 1;
    for (int32_t n = 0; n < model->nodes.count; n++)
        a->cell[n] = model->nodes.parent[n] < 0 ? (int32_t)count++ : a->cell[model->nodes.parent[n]];
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        a->first_instance[m] = (int32_t)count;
        count += model->mechanisms[m].kind == CR_ARTIFICIAL ? model->mechanisms[m].count : 0;
    }
    if (count + model->scalar_count + model->source_count > INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "too many cells for one rank");
    a->first_scalar = (int32_t)count;
    a->first_source = a->first_scalar + model->scalar_count;
    a->count = a->first_source + model->source_count;
    a->leader = CR_NEW(scratch, int32_t, a->count);
    a->block = CR_NEW(scratch, int32_t, a->count);
    a->cost = CR_NEW(scratch, double, a->count);
    CR_TRY(cr_arena_check(scratch, "the blocks of a dataset", err));
    for (int32_t k = 0; k < a->count; k++)
        a->leader[k] = k;
    return CR_OK;
}

static void unite_instances(const atoms *a, int32_t index)
{
    const cr_mechanism *m = &a->model->mechanisms[index];
    if (m->count && cr_mod_has_external(m)) /* any cell may write what it reads */
        for (int32_t atom = 0; atom < a->count; atom++)
            unite(a, atom, 0);
    bool together =
        m->count > 1 && (m->opaque_int_count || m->opaque_double_count || cr_mod_carries_globals(m));
    for (int32_t k = 0; k < m->count && (together || m->pointer_count); k++) {
        int32_t atom = of_instance(a, index, k);
        if (together)
            unite(a, atom, of_instance(a, index, 0));
        for (int32_t p = 0; p < m->pointer_count; p++)
            unite(a, atom, of_ref(a, m->pointers[(size_t)p * (size_t)m->count + (size_t)k]));
    }
}

static void unite_all(const atoms *a)
{
    const cr_model *model = a->model;
    const cr_connections *c = &model->connections;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        unite_instances(a, m);
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].kind != CR_SOURCE_EXTERNAL)
            unite(a, of_source(a, s), of_ref(a, model->sources[s].ref));
    /* Ranks exchange spikes by gid, and need up to two steps to do it. */
    for (int32_t k = 0; k < c->count; k++)
        if (c->source[k] >= 0 && (model->sources[c->source[k]].gid < 0 || c->delay[k] < 2.001 * model->dt))
            unite(a, of_source(a, c->source[k]), of_connection(a, k));
    for (const cr_event *e = model->events; e && e < model->events + model->event_count; e++)
        if (e->kind == CR_EVENT_SELF && e->index >= 0)
            unite(a, of_event(a, e), of_connection(a, e->index));
}

/* A rough guess at the work of a step: a mechanism's grows with its variables, and events are rare. */
static double add_costs(const atoms *a)
{
    const cr_model *model = a->model;
    for (int32_t n = 0; n < model->nodes.count; n++)
        a->cost[leader_of(a, a->cell[n])] += 4;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        bool stepped = mechanism->kind == CR_DENSITY || mechanism->kind == CR_POINT;
        for (int32_t k = 0; k < mechanism->count; k++)
            a->cost[leader_of(a, of_instance(a, m, k))] += stepped ? mechanism->column_count : 1;
    }
    for (int32_t k = 0; k < model->connections.count; k++)
        a->cost[leader_of(a, of_connection(a, k))] += 0.125;
    double total = 0;
    for (int32_t k = 0; k < a->count; k++)
        total += a->cost[k];
    return total;
}

static void pack(const atoms *a, cr_blocks *blocks)
{
    double enough = add_costs(a) / (MAX_BLOCKS - 1);
    int32_t last = 0;
    for (int32_t k = 0; k < a->count; k++) {
        if (a->cost[k] > 0 && blocks->costs[last] >= enough && last + 1 < MAX_BLOCKS)
            last++;
        a->block[k] = a->leader[k] == k ? last : a->block[leader_of(a, k)];
        blocks->costs[last] += a->cost[k];
    }
    blocks->count = last + 1;
}

static void separate(const atoms *a, cr_blocks *blocks)
{
    const cr_model *model = a->model;
    for (int32_t k = 0; k < model->connections.count; k++)
        unite(a, of_source(a, model->connections.source[k]), of_connection(a, k));
    for (int32_t t = 0; t < model->transfer_target_count; t++)
        for (int32_t s = 0; s < model->transfer_source_count; s++)
            if (model->transfer_targets[t].id == model->transfer_sources[s].id)
                unite(a, of_ref(a, model->transfer_targets[t].ref),
                      of_ref(a, model->transfer_sources[s].ref));
    for (int32_t k = 0; k < a->count; k++)
        a->block[k] = a->leader[k] == k ? blocks->count++ : a->block[leader_of(a, k)];
    blocks->costs = NULL;
}

typedef struct {
    const atoms *atoms;
    cr_arena *arena;
    int32_t block_count;
} sorter;

/* The caller fills `row` with each item's atom, and then sorts. Without memory there are no items. */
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
    const int32_t *block = s->atoms->block;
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

/* Sorts `count` items, the atom of item `k` being `atom`. */
#define ORDER(ordering, count_, k, atom)                                                                     \
    do {                                                                                                     \
        (ordering) = begin_ordering(s, (count_));                                                            \
        for (int32_t k = 0; (k) < (ordering).count; (k)++)                                                   \
            (ordering).row[k] = (atom);                                                                      \
        sort(s, &(ordering));                                                                                \
    } while (0)

static int32_t holder_of(const atoms *a, cr_ref ref)
{
    return of_ref(a, ref) < 0 ? 0 : of_ref(a, ref);
}

static void order_all(const sorter *s, cr_blocks *blocks)
{
    const atoms *a = s->atoms;
    const cr_model *model = a->model;
    ORDER(blocks->nodes, model->nodes.count, k, a->cell[k]);
    ORDER(blocks->sources, model->source_count, k, of_source(a, k));
    ORDER(blocks->connections, model->connections.count, k, of_connection(a, k));
    ORDER(blocks->events, model->event_count, k, of_event(a, &model->events[k]));
    ORDER(blocks->scalars, model->scalar_count, k, a->first_scalar + k);
    ORDER(blocks->plays, model->play_count, k, holder_of(a, model->plays[k].target));
    ORDER(blocks->transfer_sources, model->transfer_source_count, k,
          holder_of(a, model->transfer_sources[k].ref));
    ORDER(blocks->transfer_targets, model->transfer_target_count, k,
          holder_of(a, model->transfer_targets[k].ref));
    for (int32_t m = 0; m < model->mechanism_count; m++)
        ORDER(blocks->mechanisms[m], model->mechanisms[m].count, k, of_instance(a, m, k));
}

static cr_status find(const cr_model *model, void (*assign)(const atoms *, cr_blocks *), cr_arena *arena,
                      cr_blocks *blocks, cr_error *err)
{
    *blocks = (cr_blocks){.costs = CR_NEW(arena, double, MAX_BLOCKS),
                          .mechanisms = CR_NEW(arena, cr_ordering, model->mechanism_count)};
    CR_TRY(cr_arena_check(arena, "the blocks of a dataset", err));
    cr_arena scratch = {0};
    atoms a = {.model = model};
    cr_status status = number_atoms(&a, &scratch, err);
    if (status == CR_OK) {
        unite_all(&a);
        assign(&a, blocks);
        order_all(&(sorter){&a, arena, blocks->count}, blocks);
        status = cr_arena_check(arena, "the blocks of a dataset", err);
    }
    cr_arena_release(&scratch);
    return status;
}

cr_status cr_blocks_find(const cr_model *model, cr_arena *arena, cr_blocks *blocks, cr_error *err)
{
    return find(model, pack, arena, blocks, err);
}

cr_status cr_blocks_separate(const cr_model *model, cr_arena *arena, cr_blocks *blocks, cr_error *err)
{
    return find(model, separate, arena, blocks, err);
}
