/* ParallelContext.source_var and target_var, which make gap junctions. NEURON's own callback for these
 * crashes on a target that was given without its point process, so its lists are read directly. */
#include "io/neuron/snapshot/snapshot_impl.h"

static double *find_field(const Node *node, const cr_source_field *field)
{
    for (Prop *prop = node->prop; prop; prop = prop->next)
        if (prop->_type == field->type)
            return cr_source_field_in(prop, *field);
    return NULL;
}

static cr_status refer(cr_snapshot *snapshot, cr_transfer *transfer, double *address, cr_access access,
                       cr_error *err)
{
    transfer->ref = address ? cr_refer(snapshot, address, access) : (cr_ref){.owner = CR_REF_NONE};
    if (transfer->ref.owner != CR_REF_NONE)
        return CR_OK;
    return cr_error_set(err, CR_ERR_UNSUPPORTED, "the %s with id %lld is %s",
                        access == CR_ACCESS_READ ? "source_var" : "target_var", (long long)transfer->id,
                        address ? "not a range variable" : "part of something that has been deleted");
}

/* A source_var is its node's inner potential, unless non_vsrc_update_info_ gives a mechanism's field for it.
 */
static cr_status read_sources(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    cr_map source_of_id = {0};
    cr_list fields = cr_neuron_source_fields(&snapshot->arena);
    for (int32_t k = 0; k < model->transfer_source_count; k++) {
        const Node *node = NRN_AT(*nrn.visources_, Node *, k);
        int id = NRN_AT(*nrn.sgids_, int, k);
        model->transfer_sources[k] = (cr_transfer){id, cr_inner_potential(snapshot, node)};
        if (fields.count)
            cr_map_put(&source_of_id, &snapshot->arena, id, k);
    }
    for (size_t f = 0; f < fields.count; f++) {
        const cr_source_field *field = &CR_ITEM(fields, cr_source_field, f);
        const int32_t *k = cr_map_find(&source_of_id, field->sgid);
        if (k)
            CR_TRY(refer(snapshot, &model->transfer_sources[*k],
                         find_field(NRN_AT(*nrn.visources_, Node *, *k), field), CR_ACCESS_READ, err));
    }
    return CR_OK;
}

cr_status cr_read_transfers(cr_snapshot *snapshot, cr_error *err)
{
    if (!*nrn.nrnthread_v_transfer_)
        return CR_OK;
    if (!nrn.targets_ || !nrn.sgid2targets_ || !nrn.visources_ || !nrn.sgids_ || !nrn.non_vsrc_update_info_ ||
        !nrn.is_setup_)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "source_var and target_var cannot be read from a stripped libnrniv.so");
    size_t sources = NRN_COUNT(*nrn.visources_, void *), targets = NRN_COUNT(*nrn.targets_, data_handle);
    if (sources != NRN_COUNT(*nrn.sgids_, int) || targets != NRN_COUNT(*nrn.sgid2targets_, int))
        return cr_neuron_mismatch(err, "the ids of source_var and target_var");
    if (!*nrn.is_setup_)
        return cr_error_set(err, CR_ERR_INPUT, "ParallelContext.setup_transfer() has not been called");
    cr_model *model = snapshot->model;
    model->transfer_sources = CR_NEW(&model->arena, cr_transfer, sources);
    model->transfer_targets = CR_NEW(&model->arena, cr_transfer, targets);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    model->transfer_source_count = (int32_t)sources;
    model->transfer_target_count = (int32_t)targets;
    for (size_t k = 0; k < targets; k++) {
        model->transfer_targets[k].id = NRN_AT(*nrn.sgid2targets_, int, k);
        CR_TRY(refer(snapshot, &model->transfer_targets[k],
                     NRN_ADDRESS(NRN_AT(*nrn.targets_, data_handle, k)), CR_ACCESS_WRITE, err));
    }
    return read_sources(snapshot, err);
}
