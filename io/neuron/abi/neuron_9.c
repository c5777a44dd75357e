/* NEURON 9 keeps each variable in one column for all threads, and raises its errors as exceptions. */
#include "coreengine/base/text.h"
#include "io/neuron/abi/storage.h"

#include <string.h>

static cr_neuron_column diameters(void)
{
    cr_neuron_column column = {nrn.get_data_ptrs(NRN_MORPHOLOGY)[0], .length = 1};
    storage_info *info = NULL;
    nrn.find_container_info(&info, column.first);
    if (info) {
        column.count = info->vptr->size(info);
        info->vptr->destroy(info);
    }
    return column;
}

cr_neuron_column cr_storage_of_nodes(cr_storage *storage, cr_node_variable variable)
{
    (void)storage;
    if (variable == CR_NODE_DIAM)
        return diameters();
    double *(*const storages[])(NrnThread *) = {nrn.node_a_storage, nrn.node_b_storage, nrn.node_area_storage,
                                                nrn.node_voltage_storage, nrn.node_sav_rhs_storage};
    const NrnThread *last = cr_neuron_thread(*nrn.nrn_nthread - 1);
    size_t count = cr_first_node(last) + (size_t)last->end;
    return (cr_neuron_column){count ? storages[variable](cr_neuron_thread(0)) : NULL, .count = count,
                              .length = 1};
}

size_t cr_first_node(const NrnThread *thread)
{
    return thread->_node_data_offset;
}

size_t cr_row_of_node(const Node *node)
{
    return *node->_node_handle.row;
}

bool cr_storage_list(cr_storage *storage, int type, size_t count, Datum **pdata)
{
    (void)storage;
    if ((*nrn.nrn_is_artificial_)[type]) {
        hoc_Item *list = (*nrn.nrn_pnt_template_)[type]->olist;
        for (hoc_Item *item = list->next; item != list; item = item->next) {
            Point_process *point = ((Object *)item->element)->this_pointer;
            if (point->ob != item->element || point->prop->_type != type ||
                nrn._current_row(point->prop) >= count)
                return false;
            pdata[nrn._current_row(point->prop)] = point->prop->dparam;
        }
        return true;
    }
    size_t row = 0;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(k), type);
        if (list && list->m_storage_offset != row)
            return false;
        for (int i = 0; list && i < list->nodecount; i++)
            pdata[row++] = list->pdata[i];
    }
    return true;
}

size_t cr_storage_row(const cr_storage *storage, Prop *instance)
{
    (void)storage;
    return nrn._current_row(instance);
}

cr_neuron_column cr_storage_of_field(const cr_storage *storage, int type, int field, size_t offset,
                                     size_t length)
{
    (void)storage, (void)offset;
    return (cr_neuron_column){nrn.get_data_ptrs(type)[field], .length = length};
}

size_t cr_first_instance(const NrnThread *thread, int type)
{
    return cr_neuron_memb_list(thread, type)->m_storage_offset;
}

cr_status cr_neuron_fields(int type, cr_list declared, int trailing, cr_arena *arena, cr_list *out,
                           cr_error *err)
{
    (void)declared, (void)trailing;
    for (int f = 0; f < nrn.get_field_count(type); f++) {
        storage_info *column = NULL;
        nrn.find_container_info(&column, nrn.get_data_ptrs(type)[f]);
        if (!column)
            return cr_neuron_mismatch(err, "the variables of mechanisms");
        std_string_view name = column->vptr->field(column);
        CR_APPEND(out, arena, cr_neuron_field,
                  {cr_text_format(arena, "%.*s", (int)name.length, name.text), nrn.get_array_dims(type)[f]});
        column->vptr->destroy(column);
    }
    return CR_OK;
}

int cr_neuron_type_edition(int type)
{
    return type == NRN_EXTRACELL ? nrn.get_array_dims(type)[0] : 0;
}

const char *cr_neuron_own_text(const char *type_name)
{
    (void)type_name;
    return NULL;
}

bool cr_neuron_has_legacy_units(void)
{
    return false;
}

const std_vector *cr_neuron_fixed_plays(void)
{
    return (*nrn.net_cvode_instance)->fixed_play_;
}

const std_vector *cr_neuron_fixed_records(void)
{
    return (*nrn.net_cvode_instance)->fixed_record_;
}

const std_vector *cr_neuron_play_records(void)
{
    return nrn.net_cvode_instance_prl ? nrn.net_cvode_instance_prl() : NULL;
}

const std_vector *cr_neuron_sources(void)
{
    return nrn.net_cvode_instance_psl();
}

cr_list cr_neuron_source_fields(cr_arena *arena)
{
    cr_list fields = {0};
    for (const non_vsrc_entry *entry = nrn.non_vsrc_update_info_->first; entry; entry = entry->next)
        CR_APPEND(&fields, arena, cr_source_field,
                  {entry->sgid, entry->type, entry->field, entry->array_index});
    return fields;
}

double *cr_source_field_in(Prop *instance, cr_source_field field)
{
    return nrn._nrn_mechanism_access_param(instance, field.field, field.array_index);
}

void cr_neuron_call_bbcore(bbcore_write_t *function, cr_bbcore_buffers buffers, int type, NrnThread *thread,
                           size_t index, Datum *dparam)
{
    Memb_list all = NRN_AT(*nrn.memb_list, Memb_list, type);
    all.m_storage_offset = 0;
    all._thread = NULL;
    Memb_list *list = (*nrn.nrn_is_artificial_)[type] ? &all : cr_neuron_memb_list(thread, type);
    function(buffers.doubles, buffers.ints, buffers.double_offset, buffers.int_offset, list, index, dparam,
             list->_thread, NULL, thread);
}

cr_unwinding cr_unwinding_begin(void)
{
    return (cr_unwinding){0};
}

void cr_unwinding_end(const cr_unwinding *scope)
{
    (void)scope;
}

void cr_neuron_run_script(void (*body)(void *), void *context)
{
    body(context);
}

double *cr_neuron_pointer_argument(int position)
{
    Datum copy;
    nrn.hoc_get_arg_helper(&copy, (size_t)position);
    cr_neuron_drop_handle(copy.m_offset_owner);
    return NRN_ADDRESS(copy);
}

void *cr_neuron_stand_in(const char *member)
{
    (void)member;
    return NULL;
}

cr_status cr_neuron_bind_version(cr_error *err)
{
    bool known = NRN_COUNT(*nrn.memb_func, Memb_func) > NRN_PAS &&
                 (size_t)(nrn.memb_list->end - nrn.memb_list->begin) % sizeof(Memb_list) == 0;
    return known ? CR_OK : cr_neuron_mismatch(err, "lists of mechanisms");
}
