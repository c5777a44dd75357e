/* The tables of `extracellular` in a tile, and the forms by which its cells are kept apart. */
#include "coreengine/model/cells.h"
#include "coreengine/plan/builder.h"

#include <string.h>

void cr_find_group_forms(const cr_model *model, const cr_bindings *bindings, const cr_plan *plan,
                         int32_t *leader, uint8_t *forms)
{
    memset(forms, CR_NO_LAYER, (size_t)plan->unit_count);
    for (int32_t n = 0; bindings->layers.count && n < model->nodes.count; n++) {
        uint8_t *form = &forms[cr_set_find(leader, plan->cell[n])];
        *form = bindings->layers.forms[n] > *form ? bindings->layers.forms[n] : *form;
    }
    for (int32_t u = 0; u < plan->unit_count; u++)
        forms[u] = forms[cr_set_find(leader, u)];
}

int32_t cr_count_solved_layers(const cr_builder *b)
{
    const cr_layer_binding *layers = &b->bindings->layers;
    const int32_t *nodes = cr_bucket(b->plan->nodes, b->index);
    int form = CR_NO_LAYER;
    for (int32_t k = 0; layers->count && k < cr_bucket_size(b->plan->nodes, b->index); k++)
        form = layers->forms[nodes[k]] > form ? layers->forms[nodes[k]] : form;
    return cr_solved_layers(layers, form);
}

/* Counts each floating node's neighbours in b->counts or, with `neighbours`, stores them from there on. */
static void list_neighbours(cr_builder *b, const int32_t *instances, int32_t count, cr_neighbour *neighbours)
{
    const cr_layer_binding *layers = &b->bindings->layers;
    const int32_t *slot = b->plan->node_slot;
    for (int32_t k = 0; k < count; k++) {
        int32_t node = b->model->mechanisms[layers->mechanism].node[instances[k]];
        const int32_t pair[] = {node, cr_layer_parent(layers, &b->model->nodes, node)};
        for (int side = 0; pair[1] >= 0 && side < 2; side++) {
            if (!layers->floats[pair[side]])
                continue;
            int32_t place = b->counts[slot[pair[side]]]++;
            if (neighbours)
                neighbours[place] = (cr_neighbour){slot[pair[1 - side]], instances[k]};
        }
    }
}

static void add_ends(cr_builder *b, const int32_t *instances, int32_t count, cr_layers *out)
{
    int32_t *next = b->counts; /* per node; left as zeros */
    list_neighbours(b, instances, count, NULL);
    for (int32_t n = 0; n < b->tile.node_count; n++)
        out->end_count += next[n] > 0;
    cr_site *ends = cr_builder_table(b, &out->ends, (size_t)out->end_count + 1, sizeof *ends);
    for (int32_t n = 0; ends && n < b->tile.node_count; n++) {
        int32_t size = next[n];
        if (!size)
            continue;
        *ends++ = (cr_site){next[n] = out->neighbour_count, n};
        ends->first = out->neighbour_count += size;
    }
    cr_neighbour *neighbours =
        cr_builder_table(b, &out->neighbours, (size_t)out->neighbour_count, sizeof *neighbours);
    if (neighbours)
        list_neighbours(b, instances, count, neighbours);
    memset(next, 0, (size_t)b->tile.node_count * sizeof *next);
    out->weights = cr_builder_replica_shared(b, (int64_t)b->bindings->layers.count * out->neighbour_count);
}

void cr_build_layers(cr_builder *b)
{
    const cr_layer_binding *binding = &b->bindings->layers;
    cr_placement *placement = &b->plan->placements[binding->mechanism];
    const int32_t *instances = cr_bucket(placement->by_tile, b->index);
    cr_range *range = &b->ranges[binding->mechanism];
    int64_t stride = range->stride = b->tile.node_count, layers = binding->count;
    for (int32_t k = 0; k < range->count; k++)
        placement->slot[instances[k]] =
            b->plan->node_slot[b->model->mechanisms[binding->mechanism].node[instances[k]]];
    range->data = cr_builder_values(b, CR_LAYER_COLUMNS(layers) * stride);
    cr_layers table = {.solved = b->solved_layers};
    table.leaks =
        (binding->replica_shared ? cr_builder_replica_shared : cr_builder_values)(b, 2 * layers * stride);
    table.edges = cr_builder_replica_shared(b, table.solved * stride);
    if (table.solved < layers && !b->bindings->mode.initial)
        add_ends(b, instances, range->count, &table);
    if (table.solved)
        cr_builder_scratch(b, CR_BLOCK_ROWS(table.solved + 1, b->plan->request.lanes) * stride);
    if (!b->failed)
        *(cr_layers *)cr_builder_table_at(b, range->runs) = table;
}
