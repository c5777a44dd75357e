/* Decides which units (cells, artificial cells and scalars) share a tile, and from that the window.
 *
 * Units that can affect each other within a step must share one: through a POINTER, a carried GLOBAL, or a
 * net_event with next to no delay. Units joined by short delays should, as long as the tile stays small. The
 * groups so formed are packed by their mechanisms, so that a tile has many instances of few mechanisms. */
#include "coreengine/model/cells.h"
#include "coreengine/model/tables.h"
#include "coreengine/plan/pack_tiles.h"
#include "coreengine/plan/wide_tiles.h"

#include <math.h>
#include <string.h>

enum {
    LONGEST_WINDOW = 64, /* steps; a longer one saves nothing and holds more events */
    SHORT_WINDOW = 16,   /* below this, joining units to lengthen it is worth a try */
    LAYER_COST = 8,      /* more for each solved layer of a node */
    NODE_COST = 4,       /* a point process or an artificial cell costs 1 */
};

typedef struct {
    const cr_model *model;
    const cr_bindings *bindings;
    cr_plan *plan;
    cr_arena *scratch;
    int32_t *leader;  /* a union-find forest of units */
    int64_t *cost;    /* of the group, at its leader */
    bool *serialised; /* per unit: the events of its group must all go through one queue */
    uint8_t *forms;   /* per unit: the form of `extracellular`, once the groups that are required are known */
} grouping;

int32_t cr_window_of(const cr_model *model, double delay, bool from_process)
{
    /* A window ends just after the detectors have been checked. The earliest spike in it comes from a
     * detector one step in, or from a net_event up to half a step before it starts. */
    double steps = delay / model->dt - (model->bin_queue ? 0.51 : 0);
    steps = from_process ? floor(steps - 0.51) : fmax(1, floor(steps + 0.99));
    return (int32_t)fmax(0, fmin(steps, 2 * LONGEST_WINDOW));
}

static cr_status number_units(const cr_model *model, cr_plan *plan, cr_error *err)
{
    plan->cell = CR_NEW(&plan->arena, int32_t, model->nodes.count);
    CR_TRY(cr_arena_check(&plan->arena, "the plan", err));
    for (int32_t n = 0; n < model->nodes.count; n++)
        plan->cell[n] = model->nodes.parent[n] < 0 ? plan->cell_count++ : plan->cell[model->nodes.parent[n]];
    int64_t count = plan->cell_count;
    for (int32_t m = 0; m < model->mechanism_count && count < INT32_MAX; m++) {
        plan->placements[m].first_unit = (int32_t)count;
        count += model->mechanisms[m].kind == CR_ARTIFICIAL ? model->mechanisms[m].count : 0;
    }
    int64_t scalar_capacity = 2 * (int64_t)model->scalar_count; /* their number may change between loads */
    if (count + scalar_capacity + 1 >= INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "a rank cannot hold more than 2^31 cells");
    plan->scalar_capacity = (int32_t)scalar_capacity;
    plan->first_scalar_unit = (int32_t)count;
    plan->unit_count = plan->first_scalar_unit + model->scalar_count + 1;
    return CR_OK;
}

static void weigh_units(grouping *g)
{
    for (int32_t u = 0; u < g->plan->unit_count; u++)
        g->leader[u] = u;
    for (int32_t n = 0; n < g->model->nodes.count; n++)
        g->cost[g->plan->cell[n]] += cr_is_kept(g->plan, n) ? NODE_COST : 0;
    for (int32_t m = 0; m < g->model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &g->model->mechanisms[m];
        for (int32_t i = 0;
             (mechanism->kind == CR_POINT || mechanism->kind == CR_ARTIFICIAL) && i < mechanism->count; i++)
            g->cost[cr_unit_of_instance(g->model, g->plan, m, i)]++;
    }
}

static void serialise(grouping *g, int32_t unit)
{
    g->serialised[unit < 0 ? g->plan->unit_count - 1 : unit] = true;
}

/* An event that is due at once must find its target in the queue that is being served. The cell's other
 * synapses need not wait for that queue. */
static void tie(grouping *g, int32_t mechanism, int32_t instance)
{
    cr_placement *placement = &g->plan->placements[mechanism];
    if (!placement->tied)
        placement->tied = CR_NEW(&g->plan->arena, bool, g->model->mechanisms[mechanism].count);
    if (placement->tied)
        placement->tied[instance] = true;
}

/* Any tile may read a scalar that nothing writes, so only the others tie their users together. A
 * gradient writes the adjoints of all. */
static void mark_written_scalars(const grouping *g, bool *written)
{
    CR_EACH_REF (at, g->model)
        if (at.ref->owner == CR_REF_SCALAR)
            written[at.ref->index] |= cr_ref_is_written(g->bindings, at) || g->bindings->mode.adjoint ||
                                      (at.role == CR_ROLE_POINTER && cr_pointer_at(g->bindings, at)->opaque);
}

/* Notes the mechanisms whose variables a NET_RECEIVE block may touch: ions, its own, and those with a POINTER
 * to them. */
static void mark_reached_mechanisms(const grouping *g)
{
    cr_placement *placements = g->plan->placements;
    for (int32_t m = 0; m < g->model->mechanism_count; m++) {
        const cr_binding *binding = &g->bindings->of[m];
        placements[m].reached_by_events = g->model->mechanisms[m].kind == CR_ION ||
                                          (binding->module && binding->code.entries[NMODL_RECEIVE].present);
    }
    CR_EACH_REF (at, g->model)
        if (at.role == CR_ROLE_POINTER && at.ref->owner >= 0 &&
            g->bindings->of[at.table - CR_TABLE_INSTANCES].code.entries[NMODL_RECEIVE].present)
            placements[at.ref->owner].reached_by_events = true;
}

static bool receiver_reaches_others(const cr_binding *binding)
{
    bool writes_ions = false;
    for (int k = 0; k < binding->info->ion_count; k++)
        writes_ions |= (binding->info->ions[k].writes & ~(unsigned)NMODL_CURRENT) != 0;
    return binding->info->weight_count &&
           (writes_ions || binding->code.entries[NMODL_RECEIVE].writes_v || binding->code.carries_globals);
}

static void join_mechanism(grouping *g, int32_t m, const bool *written_scalars)
{
    const cr_mechanism *mechanism = &g->model->mechanisms[m];
    const cr_binding *binding = &g->bindings->of[m];
    bool reaches_others = receiver_reaches_others(binding);
    if (!reaches_others && !binding->code.carries_globals && !mechanism->pointer_count)
        return;
    for (int32_t i = 0; i < mechanism->count; i++) {
        int32_t unit = cr_unit_of_instance(g->model, g->plan, m, i);
        bool points = false;
        if (binding->code.carries_globals)
            cr_set_unite(g->leader, g->cost, unit, cr_unit_of_instance(g->model, g->plan, m, 0));
        for (int32_t p = 0; p < mechanism->pointer_count; p++) {
            cr_ref ref = mechanism->pointers[(size_t)p * (size_t)mechanism->count + (size_t)i];
            if (ref.owner == CR_REF_NONE || ref.owner == CR_REF_TIME ||
                (ref.owner == CR_REF_SCALAR && !written_scalars[ref.index]))
                continue;
            cr_set_unite(g->leader, g->cost, unit, cr_unit_of_ref(g->model, g->plan, ref));
            points = true;
        }
        if (reaches_others || (points && binding->info->weight_count))
            serialise(g, unit);
    }
}

/* The window that a connection allows, and its two units; LONGEST_WINDOW if it joins none. */
static int32_t window_of_connection(const grouping *g, int32_t c, int32_t *from, int32_t *to)
{
    const cr_connections *all = &g->model->connections;
    if (all->source[c] < 0 || all->mechanism[c] < 0 || all->delay[c] > (LONGEST_WINDOW + 2) * g->model->dt)
        return LONGEST_WINDOW;
    const cr_source *source = &g->model->sources[all->source[c]];
    if (source->kind == CR_SOURCE_EXTERNAL)
        return LONGEST_WINDOW;
    *from = cr_unit_of_ref(g->model, g->plan, source->ref);
    *to = cr_unit_of_instance(g->model, g->plan, all->mechanism[c], all->instance[c]);
    return cr_window_of(g->model, all->delay[c], source->kind == CR_SOURCE_PROCESS);
}

static bool may_be_short(const cr_model *model, int32_t c)
{
    return model->connections.delay[c] < (SHORT_WINDOW + 2) * model->dt;
}

/* Unites the units that must share a tile, and notes which must share a queue too. Returns a mask with bit w
 * set if some connection limits the window to w steps, for w below SHORT_WINDOW. */
static uint32_t join_required(grouping *g, bool *written_scalars)
{
    const cr_model *model = g->model;
    cr_plan *plan = g->plan;
    mark_written_scalars(g, written_scalars);
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (g->bindings->of[m].module)
            join_mechanism(g, m, written_scalars);
    uint32_t windows = 0;
    for (int32_t c = 0; c < model->connections.count; c++) {
        int32_t from = -1;
        int32_t to = -1;
        int32_t window = may_be_short(model, c) ? window_of_connection(g, c, &from, &to) : LONGEST_WINDOW;
        windows |= window < SHORT_WINDOW ? 1U << window : 0;
        if (window == 0) {
            cr_set_unite(g->leader, g->cost, from, to);
            cr_ref source = model->sources[model->connections.source[c]].ref;
            tie(g, source.owner, source.index);
            tie(g, model->connections.mechanism[c], model->connections.instance[c]);
        }
    }
    mark_reached_mechanisms(g);
    for (int32_t k = 0; k < cr_play_record_count(model); k++)
        if (cr_events_reach(plan, cr_play_record_ref(model, k)))
            serialise(g, cr_unit_of_ref(model, plan, cr_play_record_ref(model, k)));
    for (int32_t u = 0; u < plan->unit_count; u++)
        g->serialised[cr_set_find(g->leader, u)] |= g->serialised[u];
    for (int32_t u = 0; u < plan->unit_count; u++) {
        plan->unit_leader[u] = cr_set_find(g->leader, u);
        plan->unit_tied[u] = g->serialised[plan->unit_leader[u]];
    }

    /* The terms of a trace's column are summed within one tile. */
    for (int32_t column = 0; column < plan->first_column[model->trace_count]; column++) {
        cr_column_terms terms = cr_terms_of(model, plan, column);
        for (int32_t j = 1; j < terms.term_count; j++)
            cr_set_unite(g->leader, g->cost, cr_unit_of_ref(model, plan, terms.refs[j]),
                         terms.refs[0].owner == CR_REF_TIME ? plan->unit_count - 1
                                                            : cr_unit_of_ref(model, plan, terms.refs[0]));
    }
    return windows;
}

static void weigh_layers(grouping *g)
{
    cr_find_group_forms(g->model, g->bindings, g->plan, g->leader, g->forms);
    for (int32_t n = 0; g->bindings->layers.count && n < g->model->nodes.count; n++) {
        int32_t group = cr_set_find(g->leader, g->plan->cell[n]);
        g->cost[group] += (int64_t)LAYER_COST * cr_solved_layers(&g->bindings->layers, g->forms[group]);
    }
}

/* A group with cells has one of them as its leader, since they are the first units. */
static bool mixes_forms(const grouping *g, int32_t *leader)
{
    for (int32_t cell = 0; g->bindings->layers.count && cell < g->plan->cell_count; cell++)
        if (g->forms[cell] != g->forms[cr_set_find(leader, cell)])
            return true;
    return false;
}

/* Joins the ends of ever longer delays, until a group would outgrow a tile. A cell's form must not depend on
 * the tiles, so it also stops before that would change. */
static void join_short_delays(grouping *g, uint32_t windows, int64_t tile_cost)
{
    size_t count = (size_t)g->plan->unit_count;
    int32_t *leader = CR_NEW(g->scratch, int32_t, count);
    int64_t *cost = CR_NEW(g->scratch, int64_t, count);
    int64_t limit = tile_cost;
    for (size_t u = 0; u < count; u++)
        limit = g->cost[u] + g->cost[u] / 2 > limit ? g->cost[u] + g->cost[u] / 2 : limit;
    for (int32_t window = 1; leader && cost && window < SHORT_WINDOW; window++) {
        if (!(windows >> window & 1))
            continue;
        memcpy(leader, g->leader, count * sizeof *leader);
        memcpy(cost, g->cost, count * sizeof *cost);
        for (int32_t c = 0; c < g->model->connections.count; c++) {
            int32_t from = -1;
            int32_t to = -1;
            if (may_be_short(g->model, c) && window_of_connection(g, c, &from, &to) == window &&
                cr_set_unite(leader, cost, from, to) > limit)
                return;
        }
        if (mixes_forms(g, leader))
            return;
        memcpy(g->leader, leader, count * sizeof *leader);
        memcpy(g->cost, cost, count * sizeof *cost);
    }
}

/* Gives each unit its tile. Groups with the same mechanisms go together. */
static void pack(grouping *g, int64_t target)
{
    cr_plan *plan = g->plan;
    cr_pack_item *groups = CR_NEW(g->scratch, cr_pack_item, plan->unit_count);
    if (!groups)
        return;
    for (int32_t m = 0; m < g->model->mechanism_count; m++) {
        uint64_t bit = (uint64_t)1 << m % 64;
        bool costs = g->bindings->of[m].module || g->model->mechanisms[m].kind == CR_EXTRACELLULAR;
        for (int32_t i = 0; costs && i < g->model->mechanisms[m].count; i++)
            groups[cr_set_find(g->leader, cr_unit_of_instance(g->model, plan, m, i))].mechanism_mask |= bit;
    }
    int32_t count = 0;
    for (int32_t u = 0; u < plan->unit_count; u++)
        if (g->leader[u] == u)
            groups[count++] = (cr_pack_item){groups[u].mechanism_mask, g->cost[u], u, g->forms[u]};
    plan->tile_count = cr_pack(g->scratch, groups, count, target, plan->unit_tile);
    for (int32_t u = 0; u < plan->unit_count; u++)
        plan->unit_tile[u] = plan->unit_tile[cr_set_find(g->leader, u)];
}

/* The cost of a tile at which the number of tiles is a multiple of those that the device runs at once. */
static int64_t even_tile_cost(int64_t total, cr_plan_request request)
{
    int64_t tile_cost = (int64_t)request.tile_cost * NODE_COST;
    int64_t at_once = request.min_tiles;
    int64_t tiles = (total / (at_once * tile_cost) + 1) * at_once;
    int64_t even = (total + total / 128) / tiles + 1;   /* rounding must not add a round of a few tiles */
    return even < tile_cost / 8 ? tile_cost / 8 : even; /* below that, a tile's overhead prevails */
}

/* An estimate of the model's cost. A root counts negatively, since each cell loses two free ends. */
static int64_t cost_of(const cr_model *model)
{
    bool keeps_ends = model->secondorder || model->nodes.i_membrane;
    int64_t cost = 0;
    for (int32_t n = 0; n < model->nodes.count; n++)
        cost += model->nodes.parent[n] >= 0 || keeps_ends ? NODE_COST : -NODE_COST;
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++)
        cost += m->kind == CR_POINT || m->kind == CR_ARTIFICIAL ? m->count : 0;
    return cost > 0 ? cost : 1;
}

int32_t cr_plan_copies_per_replica(const cr_model *model, cr_plan_request request, int32_t count)
{
    int64_t cost = cost_of(model), even = even_tile_cost(cost * count, request);
    int64_t fitting = ((int64_t)request.tile_cost * NODE_COST - 1) / cost, copies = (even + cost - 1) / cost;
    copies = copies < fitting ? copies : fitting;
    return copies < 1 ? 1 : copies < count ? (int32_t)copies : count;
}

/* The window, in steps, that the connections between different tiles allow. */
static int32_t shortest_window(const grouping *g)
{
    int32_t shortest = LONGEST_WINDOW;
    for (int32_t c = 0; c < g->model->connections.count; c++) {
        int32_t from = -1;
        int32_t to = -1;
        if (g->model->connections.delay[c] > (shortest + 2) * g->model->dt)
            continue;
        int32_t window = window_of_connection(g, c, &from, &to);
        if (window < shortest && g->plan->unit_tile[from] != g->plan->unit_tile[to])
            shortest = window;
    }
    return shortest;
}

static cr_status group(grouping *g, cr_error *err)
{
    cr_plan *plan = g->plan;
    plan->unit_tile = CR_NEW(&plan->arena, int32_t, plan->unit_count);
    plan->unit_leader = CR_NEW(&plan->arena, int32_t, plan->unit_count);
    plan->unit_tied = CR_NEW(&plan->arena, bool, plan->unit_count);
    g->leader = CR_NEW(g->scratch, int32_t, plan->unit_count);
    g->cost = CR_NEW(g->scratch, int64_t, plan->unit_count);
    g->serialised = CR_NEW(g->scratch, bool, plan->unit_count);
    g->forms = CR_NEW(g->scratch, uint8_t, plan->unit_count);
    bool *written_scalars = CR_NEW(g->scratch, bool, g->model->scalar_count);
    CR_TRY(cr_arena_check(&plan->arena, "the plan", err));
    CR_TRY(cr_arena_check(g->scratch, "the plan", err));

    weigh_units(g);
    uint32_t windows = join_required(g, written_scalars);
    weigh_layers(g);
    int64_t tile_cost = (int64_t)plan->request.tile_cost * NODE_COST;
    int64_t total = 0;
    for (int32_t u = 0; u < plan->unit_count; u++)
        total += g->leader[u] == u ? g->cost[u] : 0;
    join_short_delays(g, windows, tile_cost);
    for (int32_t u = 0; u < plan->unit_count; u++)
        g->leader[u] = cr_set_find(g->leader, u);
    if (plan->request.wide_tile_bytes)
        cr_pack_wide_tiles(g->model, g->bindings, g->leader, g->scratch, plan);
    else
        pack(g, even_tile_cost(total, plan->request));
    CR_TRY(cr_arena_check(g->scratch, "the plan", err));
    CR_TRY(cr_arena_check(&plan->arena, "the plan", err));
    plan->window = shortest_window(g);
    return CR_OK;
}

cr_status cr_plan_group(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err)
{
    CR_TRY(number_units(model, plan, err));
    CR_SCRATCH(scratch);
    grouping g = {.model = model, .bindings = bindings, .plan = plan, .scratch = &scratch};
    return group(&g, err);
}
