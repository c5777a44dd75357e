/* Lays out one mechanism's instances in a tile. */
#include "coreengine/plan/builder.h"

#include <string.h>

typedef struct {
    const cr_mechanism *mechanism;
    const cr_binding *binding;
    cr_placement *placement;
    cr_range *range;
    const int32_t *instances;
} part;

static part part_of(cr_builder *b, int32_t m)
{
    cr_placement *placement = &b->plan->placements[m];
    b->ranges[m].count = cr_bucket_size(placement->by_tile, b->index);
    return (part){&b->model->mechanisms[m], &b->bindings->of[m], placement, &b->ranges[m],
                  cr_bucket(placement->by_tile, b->index)};
}

static bool has(const cr_builder *b, const cr_class_span *span, int32_t m)
{
    return b->classes.has[(size_t)span->class_index * (size_t)b->model->mechanism_count + (size_t)m];
}

static int32_t slot_of_node(const cr_builder *b, const part *p, int32_t instance)
{
    return p->mechanism->kind == CR_ARTIFICIAL ? -1 : b->plan->node_slot[p->mechanism->node[instance]];
}

void cr_builder_scratch(cr_builder *b, int64_t size)
{
    b->failed |= size > INT32_MAX;
    if (size > b->tile.scratch_size && !b->failed)
        b->tile.scratch_size = (int32_t)size;
}

void cr_build_runs(cr_builder *b, int32_t m)
{
    part p = part_of(b, m);
    if (p.range->count && p.mechanism->kind == CR_EXTRACELLULAR)
        cr_builder_table(b, &p.range->runs, 1, sizeof(cr_layers));
    if (!p.range->count || p.mechanism->kind != CR_DENSITY)
        return;
    for (int32_t s = 0; s < b->span_count; s++)
        p.range->run_count += has(b, &b->spans[s], m) && (s == 0 || !has(b, &b->spans[s - 1], m));
    cr_node_run *runs = cr_builder_table(b, &p.range->runs, (size_t)p.range->run_count, sizeof *runs);
    if (!runs)
        return;
    for (int32_t s = 0, r = -1; s < b->span_count; s++) {
        const cr_class_span *span = &b->spans[s];
        if (!has(b, span, m))
            continue;
        if (s == 0 || !has(b, span - 1, m))
            runs[++r] = (cr_node_run){span->first_slot, 0, p.range->stride};
        runs[r].count += span->size;
        p.range->stride += span->size;
    }
    for (int32_t k = 0; k < p.range->count; k++) {
        int32_t node = slot_of_node(b, &p, p.instances[k]);
        const cr_node_run *run = runs;
        while (node >= run->first_node + run->count)
            run++;
        p.placement->slot[p.instances[k]] = run->first_instance + node - run->first_node;
    }
}

static void place_ion(cr_builder *b, const part *p, int32_t m)
{
    for (int32_t s = 0; s < b->span_count; s++) {
        if (!has(b, &b->spans[s], m))
            continue;
        if (!p->range->stride)
            p->range->first_node = b->spans[s].first_slot;
        p->range->stride = b->spans[s].first_slot + b->spans[s].size - p->range->first_node;
    }
    for (int32_t k = 0; k < p->range->count; k++)
        p->placement->slot[p->instances[k]] = slot_of_node(b, p, p->instances[k]) - p->range->first_node;
}

/* Sorts point processes by node, keeping NEURON's order at each. */
static void place_points(cr_builder *b, const part *p)
{
    cr_range *range = p->range;
    int32_t *next = b->counts; /* per node; left as zeros */
    for (int32_t k = 0; k < range->count; k++)
        range->site_count += next[slot_of_node(b, p, p->instances[k])]++ == 0;
    cr_site *sites = cr_builder_table(b, &range->sites, (size_t)range->site_count + 1, sizeof *sites);
    for (int32_t node = 0, first = 0, site = 0; sites && node < b->tile.node_count; node++) {
        int32_t count = next[node];
        if (count)
            sites[site++] = (cr_site){first, node};
        sites[site].first = first + count;
        next[node] = first;
        first += count;
    }
    int32_t *nodes = sites ? cr_builder_table(b, &range->nodes, (size_t)range->stride, sizeof *nodes) : NULL;
    for (int32_t k = 0; nodes && k < range->count; k++) {
        int32_t node = slot_of_node(b, p, p->instances[k]);
        nodes[p->placement->slot[p->instances[k]] = next[node]++] = node;
    }
    for (int32_t k = range->count; nodes && k < range->stride; k++)
        nodes[k] = nodes[0]; /* the padding reads ions too, and this node has them */
    memset(next, 0, (size_t)b->tile.node_count * sizeof *next);
    range->site_scale = cr_builder_replica_shared(b, range->site_count);
    cr_builder_scratch(b, cr_scratch_rows(p->binding) * range->stride);
}

void cr_build_range(cr_builder *b, int32_t m)
{
    part p = part_of(b, m);
    cr_mechanism_kind kind = p.mechanism->kind;
    if (p.range->count && kind == CR_EXTRACELLULAR)
        cr_build_layers(b);
    if (!p.range->count || kind == CR_CAPACITANCE || kind == CR_EXTRACELLULAR)
        return;
    if (kind == CR_POINT || kind == CR_ARTIFICIAL)
        p.range->stride = (p.range->count + b->pad - 1) / b->pad * b->pad;
    if (kind == CR_ION)
        place_ion(b, &p, m);
    if (kind == CR_POINT && b->plan->request.lanes)
        place_points(b, &p);
    else if (kind == CR_POINT)
        cr_build_site_groups(b, m);
    for (int32_t k = 0; kind == CR_ARTIFICIAL && k < p.range->count; k++)
        p.placement->slot[p.instances[k]] = k;
    int64_t stride = p.range->stride;
    if (p.binding->replica_shared) /* an ion, of which each replica has only the two current columns */
        p.range->data = (int32_t)(cr_builder_values(b, 2 * stride) - CR_ION_CURRENT * stride);
    else
        p.range->data = cr_builder_values(b, p.binding->column_count * stride);
}

static void add_list(cr_builder *b, const part *p)
{
    cr_listed *list = cr_builder_table(b, &p->range->listed, (size_t)p->range->count, sizeof *list);
    for (int32_t k = 0; list && k < p->range->count; k++)
        list[k] = (cr_listed){p->placement->slot[p->instances[k]], slot_of_node(b, p, p->instances[k])};
}

static void add_per_instance(cr_builder *b, const part *p, int32_t *offset, const int32_t *entries)
{
    int32_t *table = cr_builder_table(b, offset, (size_t)p->range->stride, sizeof *table);
    for (int32_t k = 0; table && k < p->range->count; k++)
        table[p->placement->slot[p->instances[k]]] = entries[p->instances[k]];
}

static void add_pointers(cr_builder *b, const part *p)
{
    size_t stride = (size_t)p->range->stride;
    size_t count = (size_t)p->mechanism->pointer_count;
    cr_value_offset *offsets = cr_builder_table(b, &p->range->pointers, count * stride, sizeof *offsets);
    for (size_t pointer = 0; offsets && pointer < count; pointer++) {
        const cr_ref *refs = p->mechanism->pointers + pointer * (size_t)p->mechanism->count;
        for (int32_t k = 0; k < p->range->count; k++)
            offsets[pointer * stride + (size_t)p->placement->slot[p->instances[k]]] =
                cr_value_offset_of(b->model, b->bindings, b->plan, refs[p->instances[k]]);
    }
}

static void add_connections(cr_builder *b, const part *p, cr_buckets incoming)
{
    int32_t stride = p->range->stride;
    size_t total = 0;
    for (int32_t k = 0; k < p->range->count; k++)
        total += (size_t)cr_bucket_size(incoming, p->instances[k]);
    int32_t *table = cr_builder_table(b, &p->range->connections, (size_t)stride + 1 + total, sizeof *table);
    if (!table)
        return;
    table[0] = p->range->connections + stride + 1;
    for (int32_t k = 0; k < p->range->count; k++)
        table[p->placement->slot[p->instances[k]] + 1] = cr_bucket_size(incoming, p->instances[k]);
    for (int32_t slot = 0; slot < stride; slot++)
        table[slot + 1] += table[slot];
    for (int32_t k = 0; k < p->range->count; k++) {
        int32_t *list = table + (table[p->placement->slot[p->instances[k]]] - p->range->connections);
        for (int32_t j = 0; j < cr_bucket_size(incoming, p->instances[k]); j++)
            list[j] = b->model->connections.first_weight[cr_bucket(incoming, p->instances[k])[j]];
    }
}

/* Adds the tree along which a mechanism diffuses. The field _diffusion names a parent by its node's position
 * among the cell's nodes. Parents come first. */
static void add_diffusion(cr_builder *b, const part *p)
{
    const cr_mechanism *mechanism = p->mechanism;
    const double *positions =
        mechanism->data +
        (size_t)cr_mechanism_find_column(mechanism, "_diffusion", NULL) * (size_t)mechanism->count;
    int32_t *parents = cr_builder_table(b, &p->range->diffusion, (size_t)p->range->count, sizeof *parents);
    int32_t *listed_at = b->counts; /* per node, from 1; left as zeros */
    for (int32_t k = 0; parents && k < p->range->count; k++) {
        int32_t node = mechanism->node[p->instances[k]];
        int32_t cell = b->plan->cell[node];
        double position = positions[p->instances[k]];
        bool has_parent = position >= 0 && position < cr_bucket_size(b->cell_nodes, cell);
        parents[k] =
            has_parent ? listed_at[b->plan->node_slot[cr_bucket(b->cell_nodes, cell)[(int32_t)position]]] - 1
                       : -1;
        if (position != -1 && parents[k] < 0)
            b->misfit = mechanism->name;
        listed_at[b->plan->node_slot[node]] = k + 1;
    }
    memset(listed_at, 0, (size_t)b->tile.node_count * sizeof *listed_at);
    cr_builder_scratch(b, cr_scratch_rows(p->binding) * p->range->count);
}

void cr_build_links(cr_builder *b, int32_t m)
{
    part p = part_of(b, m);
    if (!p.range->count || !p.binding->module)
        return;
    const nmodl_info *info = p.binding->info;
    if (cr_needs_list(p.binding, b->plan->request.lanes, b->bindings->mode))
        add_list(b, &p);
    if (p.placement->queue && (info->watch_count || b->bindings->mode.initial))
        add_per_instance(b, &p, &p.range->queues, p.placement->queue);
    if (b->process_sources[m])
        add_per_instance(b, &p, &p.range->sources, b->process_sources[m]);
    if (info->pointer_count)
        add_pointers(b, &p);
    if (b->incoming[m].first)
        add_connections(b, &p, b->incoming[m]);
    if (info->diffusing_count)
        add_diffusion(b, &p);
}
