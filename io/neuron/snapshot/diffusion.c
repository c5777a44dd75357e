/* The geometry of LONGITUDINAL_DIFFUSION: which instance each one exchanges with, and the factors (1/um2)
 * that turn a flux between the two into a rate for each. */
#include "coreengine/model/cells.h"
#include "io/neuron/snapshot/snapshot_impl.h"

static double segment_length(Section *section)
{
    return nrn.section_length(section) / (section->nnode - 1);
}

/* The node with which `node` exchanges towards the root, or NULL. Section ends hold no mechanism, so it is
 * the parent, the parent's parent or, failing both, the parent section's first segment. */
static Node *upstream_node(const NrnThread *thread, const Node *node, const bool *has_mechanism)
{
    Node *parent = thread->_v_parent[node->v_node_index];
    if (has_mechanism[cr_row_of_node(parent)])
        return parent;
    parent = thread->_v_parent[parent->v_node_index];
    if (parent && has_mechanism[cr_row_of_node(parent)])
        return parent;
    parent = node->sec->parentsec ? node->sec->parentsec->pnode[0] : NULL;
    return parent && has_mechanism[cr_row_of_node(parent)] ? parent : NULL;
}

cr_status cr_read_diffusion(cr_snapshot *snapshot, const cr_mechanism *mechanism, int type, double *data,
                            cr_error *err)
{
    const cr_nodes *nodes = &snapshot->model->nodes;
    bool *has_mechanism = CR_NEW(&snapshot->arena, bool, nodes->count);
    cr_cells cells = cr_cells_find(&snapshot->arena, snapshot->model);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    if (mechanism->kind != CR_DENSITY)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s: LONGITUDINAL_DIFFUSION in a point process",
                            mechanism->name);
    size_t count = (size_t)mechanism->count;
    for (size_t i = 0; i < count; i++)
        has_mechanism[mechanism->node[i]] = true;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const NrnThread *thread = cr_neuron_thread(k);
        const Memb_list *list = cr_neuron_memb_list(thread, type);
        for (int i = 0; list && i < list->nodecount; i++) {
            const Node *node = list->nodelist[i], *parent = upstream_node(thread, node, has_mechanism);
            double *instance = data + cr_first_instance(thread, type) + i;
            instance[0] = parent ? cells.position[cr_row_of_node(parent)] : -1;
            if (!parent)
                continue;
            double branches =
                node->sec_node_index_ ? 1 : node->sec->prop->dparam[NRN_SECTION_RALLBRANCH].number;
            double own = segment_length(node->sec), other = segment_length(parent->sec);
            instance[count] = 2 * branches / other / (own + other);
            instance[2 * count] = 2 / own / (own + other);
        }
    }
    return CR_OK;
}
