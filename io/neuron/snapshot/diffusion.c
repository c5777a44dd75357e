/* The geometry of LONGITUDINAL_DIFFUSION: which instance each one exchanges with, and the factors (1/um2)
 * that turn a flux between the two into a rate for each. */
#include "io/neuron/snapshot/snapshot_impl.h"

static double segment_length(nrn_section *section)
{
    return nrn.section_length(section) / (section->node_count - 1);
}

/* Section ends hold no mechanism, so look past one, and failing that at the parent section's first segment.
 */
static nrn_node *upstream_node(const nrn_thread *thread, const nrn_node *node, const bool *has_mechanism)
{
    nrn_node *parent = thread->parent_nodes[node->index];
    if (has_mechanism[*parent->row])
        return parent;
    parent = thread->parent_nodes[parent->index];
    if (parent && has_mechanism[*parent->row])
        return parent;
    parent = node->section->parent ? node->section->parent->nodes[0] : NULL;
    return parent && has_mechanism[*parent->row] ? parent : NULL;
}

cr_status cr_read_diffusion(cr_snapshot *snapshot, const cr_mechanism *mechanism, int type, double *data,
                            cr_error *err)
{
    const cr_nodes *nodes = &snapshot->model->nodes;
    bool *has_mechanism = CR_NEW(&snapshot->arena, bool, nodes->count);
    int32_t *root = CR_NEW(&snapshot->arena, int32_t, nodes->count);
    int32_t *place = CR_NEW(&snapshot->arena, int32_t, nodes->count);
    int32_t *cell_size = CR_NEW(&snapshot->arena, int32_t, nodes->count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    if (mechanism->kind != CR_DENSITY)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s: LONGITUDINAL_DIFFUSION in a point process",
                            mechanism->name);
    for (int32_t n = 0; n < nodes->count; n++) {
        root[n] = nodes->parent[n] < 0 ? n : root[nodes->parent[n]];
        place[n] = cell_size[root[n]]++;
    }
    size_t count = (size_t)mechanism->count;
    for (size_t i = 0; i < count; i++)
        has_mechanism[mechanism->node[i]] = true;
    for (int k = 0; k < *nrn.thread_count; k++) {
        const nrn_thread *thread = cr_neuron_thread(k);
        const nrn_instances *list = thread->instances ? thread->instances[type] : NULL;
        for (int i = 0; list && i < list->count; i++) {
            const nrn_node *node = list->nodes[i], *parent = upstream_node(thread, node, has_mechanism);
            double *instance = data + list->first_row + i;
            instance[0] = parent ? place[*parent->row] : -1;
            if (!parent)
                continue;
            double branches =
                node->index_in_section ? 1 : node->section->prop->slots[NRN_SECTION_RALLBRANCH].number;
            double own = segment_length(node->section), other = segment_length(parent->section);
            instance[count] = 2 * branches / other / (own + other);
            instance[2 * count] = 2 / own / (own + other);
        }
    }
    return CR_OK;
}
