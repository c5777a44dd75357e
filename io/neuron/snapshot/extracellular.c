/* The part of `extracellular` that NEURON keeps outside its columns, in each node's Extnode. */
#include "coreengine/model/extracellular.h"
#include "io/neuron/snapshot/snapshot_impl.h"

/* NEURON runs the mechanism in its first thread only. */
static const Extnode *extnode_at(int32_t instance)
{
    return cr_neuron_thread(0)->_ecell_memb_list->nodelist[instance]->extnode;
}

double *cr_live_layers(int32_t instance)
{
    return extnode_at(instance)->v;
}

cr_status cr_read_layers(const cr_snapshot *snapshot, cr_mechanism *mechanism, cr_error *err)
{
    cr_layer_columns columns = cr_layer_columns_of(mechanism);
    for (int32_t i = 0; i < mechanism->count; i++) {
        const Extnode *live = extnode_at(i);
        if (!live || live->_b != live->v + 2 * (size_t)columns.layer_count)
            return cr_neuron_mismatch(err, "extracellular");
        *cr_layer_value(mechanism, columns.inner, i) =
            snapshot->model->nodes.v[mechanism->node[i]] + live->v[0];
        for (int32_t k = 0; k < columns.layer_count; k++) {
            *cr_layer_value(mechanism, columns.vext + k, i) = live->v[k];
            *cr_layer_value(mechanism, columns.b + k, i) = live->_b[k];
        }
    }
    return CR_OK;
}

void cr_write_layers(const cr_mechanism *mechanism)
{
    cr_layer_columns columns = cr_layer_columns_of(mechanism);
    for (int32_t i = 0; i < mechanism->count; i++)
        for (int32_t k = 0; k < columns.layer_count; k++)
            cr_live_layers(i)[k] = *cr_layer_value(mechanism, columns.vext + k, i);
}

cr_ref cr_inner_potential(const cr_snapshot *snapshot, const Node *node)
{
    for (Prop *prop = node->extnode ? node->prop : NULL; prop; prop = prop->next) {
        int32_t m = snapshot->mechanism_of_type[prop->_type];
        if (prop->_type == NRN_EXTRACELL)
            return (cr_ref){m, cr_layer_columns_of(&snapshot->model->mechanisms[m]).inner,
                            (int32_t)cr_storage_row(&snapshot->storage, prop)};
    }
    return (cr_ref){CR_REF_VOLTAGE, 0, cr_node_of_row(snapshot, (int32_t)cr_row_of_node(node))};
}
