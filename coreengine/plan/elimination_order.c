/* The order of elimination for each of the three solvers. */
#include "coreengine/plan/elimination_order.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

static void add_roots(const int32_t *parent, int32_t count, cr_elimination_order *out)
{
    int32_t end = out->rounds[out->round_count];
    out->root_count = count - end;
    for (int32_t n = 0; n < count; n++)
        if (parent[n] < 0)
            out->eliminations[end++] = (cr_eliminated_node){n, n, n};
}

static void one_round(int32_t end, cr_elimination_order *out)
{
    out->round_count = 1;
    out->rounds[0] = 0;
    out->rounds[1] = end;
}

void cr_order_for_hines(const int32_t *parent, int32_t count, cr_elimination_order *out)
{
    int32_t end = 0;
    for (int32_t n = count - 1; n >= 0; n--)
        if (parent[n] >= 0)
            out->eliminations[end++] = (cr_eliminated_node){n, parent[n], n};
    one_round(end, out);
    add_roots(parent, count, out);
}

/* Takes leaves off the trees, layer by layer, until their centres are left. It gives each node its neighbour
 * towards the centre, or -1, and the child that it lost last, or -1. A node keeps the exclusive or of its
 * remaining neighbours, which for a leaf is its one neighbour. `work` has three ints a node. */
static void root_at_centres(const int32_t *parent, int32_t count, int32_t *new_parent, int32_t *last_child,
                            int32_t *work)
{
    int32_t *degree = work;
    int32_t *neighbours = degree + count;
    int32_t *leaves = neighbours + count;
    memset(work, 0, 2 * (size_t)count * sizeof *work);
    for (int32_t n = 0; n < count; n++) {
        new_parent[n] = last_child[n] = -1;
        if (parent[n] < 0)
            continue;
        degree[n]++;
        degree[parent[n]]++;
        neighbours[n] ^= parent[n];
        neighbours[parent[n]] ^= n;
    }
    int32_t leaf_count = 0;
    for (int32_t n = 0; n < count; n++)
        if (degree[n] == 1)
            leaves[leaf_count++] = n;
    for (int32_t k = 0; k < leaf_count; k++) {
        int32_t n = leaves[k];
        if (degree[n] == 0)
            continue;
        int32_t next = new_parent[n] = neighbours[n];
        last_child[next] = n;
        neighbours[next] ^= n;
        if (--degree[next] == 1)
            leaves[leaf_count++] = next;
    }
}

/* A chain rises from a leaf through the nodes of which it is the last child, and stops below the root. */
void cr_order_for_vector(const int32_t *parent, int32_t count, cr_elimination_order *out)
{
    int32_t *new_parent = out->work;
    int32_t *last_child = new_parent + count;
    int32_t *length = last_child + count; /* per leaf: of its chain */
    int32_t *longer = length + count;     /* per length: the chains that are longer */
    root_at_centres(parent, count, new_parent, last_child, length);
    memset(length, 0, 2 * (size_t)count * sizeof *length);
    for (int32_t leaf = 0; leaf < count; leaf++) {
        bool goes_on = last_child[leaf] < 0;
        for (int32_t n = leaf; goes_on && new_parent[n] >= 0; n = new_parent[n]) {
            longer[length[leaf]++]++;
            goes_on = last_child[new_parent[n]] == n;
        }
    }
    out->rounds[0] = 0;
    for (out->round_count = 0; out->round_count < count && longer[out->round_count]; out->round_count++)
        out->rounds[out->round_count + 1] = out->rounds[out->round_count] + longer[out->round_count];
    for (int32_t leaf = 0; leaf < count; leaf++) {
        int32_t column = length[leaf] ? longer[length[leaf]]++ : 0;
        for (int32_t round = 0, n = leaf; round < length[leaf]; round++, n = new_parent[n])
            out->eliminations[out->rounds[round] + column] = (cr_eliminated_node){n, new_parent[n], n};
    }
    add_roots(new_parent, count, out);
}

typedef struct {
    int32_t *parent, *child_count;
    int32_t *children; /* the exclusive or of the node's children */
    int32_t *touched;  /* the last round, from 1, that changed the node */
} forest;

static bool try_eliminate(forest *trees, int32_t node, int32_t round, cr_eliminated_node *elimination)
{
    int32_t parent = trees->parent[node];
    int32_t child = trees->child_count[node] ? trees->children[node] : node;
    if (trees->child_count[node] > 1 || trees->touched[node] == round || trees->touched[parent] == round ||
        trees->touched[child] == round)
        return false;
    trees->touched[node] = trees->touched[parent] = trees->touched[child] = round;
    trees->children[parent] ^= node;
    if (child == node) {
        trees->child_count[parent]--;
    } else {
        trees->children[parent] ^= child;
        trees->parent[child] = parent;
    }
    *elimination = (cr_eliminated_node){node, parent, child};
    return true;
}

void cr_order_for_contraction(const int32_t *parent, int32_t count, cr_elimination_order *out)
{
    size_t size = (size_t)count;
    forest trees = {out->work, out->work + size, out->work + 2 * size, out->work + 3 * size};
    memset(out->work, 0, 4 * size * sizeof *out->work);
    int32_t *waiting = out->work + 4 * size;
    int32_t waiting_count = 0;
    for (int32_t n = count - 1; n >= 0; n--) {
        trees.parent[n] = parent[n];
        if (parent[n] < 0)
            continue;
        trees.child_count[parent[n]]++;
        trees.children[parent[n]] ^= n;
        waiting[waiting_count++] = n;
    }
    int32_t done = 0;
    for (out->round_count = 0; waiting_count; out->round_count++) {
        out->rounds[out->round_count] = done;
        int32_t left = 0;
        for (int32_t k = 0; k < waiting_count; k++) {
            if (try_eliminate(&trees, waiting[k], out->round_count + 1, &out->eliminations[done]))
                done++;
            else
                waiting[left++] = waiting[k];
        }
        waiting_count = left;
    }
    out->rounds[out->round_count] = done;
    add_roots(parent, count, out);
}

enum {
    BANKS = 16,     /* of doubles; as many lanes load together */
    CANDIDATES = 96 /* for each place, which keeps the time linear */
};

/* The loads of a group of lanes from the nodes, the parents or the children. They take as many turns as the
 * busiest bank has loads. */
typedef struct {
    int of_bank[BANKS], turns;
} bank_loads;

static int cost_of_load(const bank_loads *loads, int32_t slot)
{
    int before = loads->of_bank[slot % BANKS];
    return before + (before && before == loads->turns ? BANKS : 0);
}

static void add_load(bank_loads *loads, int32_t slot)
{
    if (loads->of_bank[slot % BANKS]++ == loads->turns)
        loads->turns++;
}

/* Greedily brings to the front a group whose loads take few turns. */
static void choose_group(cr_eliminated_node *entries, int32_t count, const int32_t *slots)
{
    bank_loads nodes = {0}, parents = {0}, children = {0};
    for (int32_t place = 0; place < BANKS; place++) {
        int32_t best = place;
        for (int32_t k = place, least = INT32_MAX; k < count && k < place + CANDIDATES && least; k++) {
            int cost = cost_of_load(&nodes, slots[entries[k].node]) +
                       cost_of_load(&parents, slots[entries[k].parent]) +
                       cost_of_load(&children, slots[entries[k].child]);
            best = cost < least ? k : best;
            least = cost < least ? cost : least;
        }
        cr_eliminated_node chosen = entries[best];
        entries[best] = entries[place];
        entries[place] = chosen;
        add_load(&nodes, slots[chosen.node]);
        add_load(&parents, slots[chosen.parent]);
        add_load(&children, slots[chosen.child]);
    }
}

void cr_spread_over_banks(cr_elimination_order *order, const int32_t *slots)
{
    for (const int32_t *round = order->rounds; round < order->rounds + order->round_count; round++)
        for (int32_t first = round[0]; first + BANKS < round[1]; first += BANKS)
            choose_group(order->eliminations + first, round[1] - first, slots);
}
