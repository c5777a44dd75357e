/* Numbers a tile's nodes: by class, so that density mechanisms cover runs, and within a class in the solver's
 * order, so that it reads memory in order. */
#include "coreengine/plan/builder.h"

#include <stdlib.h>
#include <string.h>

/* Splitting classes by one mechanism after another gives a tree, in which each class has one mechanism more
 * than its parent. */
typedef struct {
    int32_t parent, mechanism;
    int32_t split, split_by; /* the child made for mechanism split_by - 1 */
    int32_t nodes, rank;
} class_node;

typedef struct {
    const uint8_t *key;
    int32_t length, index;
} class_key;

static int by_membership(const void *left, const void *right)
{
    const class_key *a = left;
    const class_key *b = right;
    return memcmp(b->key, a->key, (size_t)a->length);
}

static bool defines_classes(const cr_mechanism *mechanism)
{
    return mechanism->kind == CR_DENSITY || mechanism->kind == CR_ION;
}

static int32_t split_classes(const cr_model *model, int32_t *of_node, class_node *tree)
{
    int32_t count = 1;
    tree[0] = (class_node){.parent = -1, .nodes = model->nodes.count};
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        for (int32_t i = 0; defines_classes(mechanism) && i < mechanism->count; i++) {
            int32_t *class_index = &of_node[mechanism->node[i]];
            class_node *old = &tree[*class_index];
            if (old->split_by != m + 1) {
                tree[count] = (class_node){.parent = *class_index, .mechanism = m};
                old->split = count++;
                old->split_by = m + 1;
            }
            old->nodes--;
            tree[ *class_index = old->split].nodes++;
        }
    }
    return count;
}

/* Sorts the classes by their mechanisms. Ions are compared first, to keep an ion's nodes together: it has
 * entries for all nodes from its first to its last. */
static bool rank_classes(const cr_model *model, class_node *tree, int32_t tree_size, cr_arena *arena,
                         cr_classes *out)
{
    size_t width = (size_t)model->mechanism_count;
    for (int32_t k = 0; k < tree_size; k++)
        out->count += tree[k].nodes > 0;
    class_key *order = CR_NEW(arena, class_key, out->count);
    uint8_t *keys = CR_NEW(arena, uint8_t, 2 * width * (size_t)out->count);
    out->has = CR_NEW(arena, uint8_t, width * (size_t)out->count);
    if (!order || !keys || !out->has)
        return false;
    for (int32_t k = 0, used = 0; k < tree_size; k++) {
        if (!tree[k].nodes)
            continue;
        uint8_t *key = keys + 2 * width * (size_t)used;
        order[used++] = (class_key){key, 2 * model->mechanism_count, k};
        for (int32_t at = k; at > 0; at = tree[at].parent)
            key[(model->mechanisms[tree[at].mechanism].kind == CR_ION ? 0 : width) +
                (size_t)tree[at].mechanism] = 1;
    }
    qsort(order, (size_t)out->count, sizeof *order, by_membership);
    for (int32_t rank = 0; rank < out->count; rank++) {
        tree[order[rank].index].rank = rank;
        for (size_t m = 0; m < width; m++)
            out->has[(size_t)rank * width + m] = order[rank].key[m] | order[rank].key[width + m];
    }
    for (int32_t n = 0; n < model->nodes.count; n++)
        out->of_node[n] = tree[out->of_node[n]].rank;
    return true;
}

bool cr_classes_make(const cr_model *model, cr_arena *arena, cr_classes *out)
{
    /* A mechanism at most doubles the classes, and adds at most one for each instance. */
    size_t max = 1;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        size_t count = defines_classes(&model->mechanisms[m]) ? (size_t)model->mechanisms[m].count : 0;
        max += count < max ? count : max;
    }
    *out = (cr_classes){.of_node = CR_NEW(arena, int32_t, model->nodes.count)};
    class_node *tree = CR_NEW(arena, class_node, max);
    return out->of_node && tree &&
           rank_classes(model, tree, split_classes(model, out->of_node, tree), arena, out);
}

static int by_class(const void *left, const void *right)
{
    return ((const cr_class_span *)left)->class_index - ((const cr_class_span *)right)->class_index;
}

static void order_eliminations(cr_builder *b, const int32_t *nodes, int32_t count)
{
    cr_plan *plan = b->plan;
    for (int32_t k = 0; k < count; k++) {
        int32_t parent = b->model->nodes.parent[nodes[k]];
        plan->node_slot[nodes[k]] = k;
        b->parents[k] = cr_is_kept(plan, parent) ? plan->node_slot[parent] : -1;
    }
    if (plan->request.solver == CR_SOLVER_HINES)
        cr_order_for_hines(b->parents, count, &b->order);
    else if (plan->request.solver == CR_SOLVER_CONTRACTION)
        cr_order_for_contraction(b->parents, count, &b->order);
    else
        cr_order_for_vector(b->parents, count, &b->order);
}

static void assign_slots(cr_builder *b, const int32_t *nodes, int32_t count)
{
    const int32_t *class_of = b->classes.of_node;
    int32_t *next = b->counts; /* per class; left as zeros */
    b->span_count = 0;
    for (int32_t k = 0; k < count; k++)
        if (next[class_of[nodes[k]]]++ == 0)
            b->spans[b->span_count++].class_index = class_of[nodes[k]];
    qsort(b->spans, (size_t)b->span_count, sizeof *b->spans, by_class);
    for (int32_t s = 0; s < b->span_count; s++) {
        cr_class_span *span = &b->spans[s];
        span->first_slot = b->tile.node_count;
        span->size = (next[span->class_index] + b->pad - 1) / b->pad * b->pad;
        next[span->class_index] = span->first_slot;
        b->tile.node_count += span->size;
    }
    for (int32_t k = 0; k < count; k++) {
        int32_t node = nodes[b->order.eliminations[k].node];
        b->plan->node_slot[node] = b->plan->edge_slot[node] = next[class_of[node]]++;
    }
    for (int32_t s = 0; s < b->span_count; s++)
        next[b->spans[s].class_index] = 0;
}

static void spread_over_banks(cr_builder *b, const int32_t *nodes, int32_t count)
{
    int32_t *slots = b->order.work;
    for (int32_t k = 0; k < count; k++)
        slots[k] = b->plan->node_slot[nodes[k]];
    cr_spread_over_banks(&b->order, slots);
}

static void set_slot(const cr_plan *plan, void *table, size_t index, int32_t slot)
{
    if (plan->wide)
        ((int32_t *)table)[index] = slot;
    else
        ((uint16_t *)table)[index] = (uint16_t)slot;
}

/* Where an order turns an edge round, its conductance lies with the node that is eliminated. */
static void add_eliminations(cr_builder *b, const int32_t *nodes, int32_t count)
{
    cr_plan *plan = b->plan;
    size_t width = plan->request.lanes ? 4 : 2;
    void *table = cr_builder_table(b, &b->tile.eliminations, width * (size_t)count, plan->wide ? 4 : 2);
    for (int32_t k = 0; table && k < count; k++) {
        cr_eliminated_node elimination = b->order.eliminations[k];
        const int32_t ends[] = {elimination.node, elimination.parent, elimination.child};
        for (size_t e = 0; e < width && e < 3; e++)
            set_slot(plan, table, width * (size_t)k + e, plan->node_slot[nodes[ends[e]]]);
        if (plan->request.solver == CR_SOLVER_VECTOR && b->parents[elimination.parent] == elimination.node)
            plan->edge_slot[nodes[elimination.parent]] = plan->node_slot[nodes[elimination.node]];
    }
}

void cr_build_nodes(cr_builder *b)
{
    const int32_t *nodes = cr_bucket(b->plan->nodes, b->index);
    int32_t count = cr_bucket_size(b->plan->nodes, b->index);
    cr_tile *tile = &b->tile;
    order_eliminations(b, nodes, count);
    assign_slots(b, nodes, count);
    if (b->plan->request.solver == CR_SOLVER_CONTRACTION)
        spread_over_banks(b, nodes, count);
    tile->node_count += b->plan->request.solver == CR_SOLVER_VECTOR && count ? CR_VECTOR : 0;
    tile->round_count = b->order.round_count;
    tile->root_count = b->order.root_count;
    for (int32_t round = 0; round < tile->round_count; round++)
        if (b->order.rounds[round + 1] - b->order.rounds[round] > CR_WARP_LANES)
            tile->wide_rounds = round + 1;
    int32_t *rounds = cr_builder_table(b, &tile->rounds, (size_t)tile->round_count + 1, sizeof *rounds);
    if (rounds)
        memcpy(rounds, b->order.rounds, ((size_t)tile->round_count + 1) * sizeof *rounds);
    tile->scratch_size = b->plan->request.lanes ? tile->node_count : 0;
    int32_t conductances = tile->node_count;
    b->solved_layers = cr_count_solved_layers(b);
    if (b->plan->request.solver == CR_SOLVER_VECTOR && !b->solved_layers)
        conductances = cr_build_solver_rows(b, nodes);
    else
        add_eliminations(b, nodes, count);

    tile->v = cr_builder_values(b, tile->node_count);
    tile->cm =
        (b->bindings->replica_shared_cm ? cr_builder_replica_shared : cr_builder_values)(b, tile->node_count);
    tile->scale = cr_builder_replica_shared(b, tile->node_count);
    tile->area = cr_builder_replica_shared(b, tile->node_count);
    tile->i_cap = cr_builder_values(b, tile->node_count);
    tile->conductance = cr_builder_replica_shared(b, conductances);
    tile->diam = b->model->nodes.diam ? cr_builder_replica_shared(b, tile->node_count) : tile->area;
    tile->i_membrane = b->model->nodes.i_membrane ? cr_builder_values(b, tile->node_count) : tile->i_cap;
}
