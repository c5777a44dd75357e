/* Numbers the cells of a model, in the order of their roots. */
#include "coreengine/model/cells.h"

const char *const cr_section_lists[] = {"soma", "axon", "dend", "apic", "ais", "node", "myelin"};

cr_cells cr_cells_find(cr_arena *arena, const cr_model *model)
{
    const cr_nodes *nodes = &model->nodes;
    cr_cells cells = {0, CR_NEW(arena, int32_t, nodes->count), CR_NEW(arena, int32_t, nodes->count), {0}};
    if (!cells.cell || !cells.position)
        return cells;
    for (int32_t n = 0; n < nodes->count; n++)
        cells.cell[n] = nodes->parent[n] < 0 ? cells.count++ : cells.cell[nodes->parent[n]];
    cells.nodes = cr_buckets_make(arena, cells.cell, nodes->count, cells.count);
    for (int32_t k = 0; cells.nodes.first && cells.nodes.items && k < nodes->count; k++) {
        int32_t node = cells.nodes.items[k];
        cells.position[node] = k - cells.nodes.first[cells.cell[node]];
    }
    return cells;
}

int32_t cr_source_node(const cr_model *model, const cr_source *source)
{
    cr_ref ref = source->ref;
    if (source->kind == CR_SOURCE_EXTERNAL)
        return -1;
    if (ref.owner == CR_REF_VOLTAGE || ref.owner == CR_REF_I_MEMBRANE)
        return ref.index;
    bool placed = ref.owner >= 0 && model->mechanisms[ref.owner].kind != CR_ARTIFICIAL;
    return placed ? model->mechanisms[ref.owner].node[ref.index] : -1;
}
