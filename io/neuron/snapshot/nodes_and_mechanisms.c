/* Nodes, and the variables of mechanisms. NEURON keeps each variable in one column for all threads, with an
 * array's elements side by side; the model gives each element a column. */
#include "coreengine/model/extracellular.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

static cr_status read_nodes(cr_snapshot *snapshot, cr_error *err)
{
    cr_nodes *nodes = &snapshot->model->nodes;
    cr_arena *arena = &snapshot->model->arena;
    size_t count = 0;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const NrnThread *thread = cr_neuron_thread(k);
        if (thread->id != k || thread->_node_data_offset != count ||
            (thread->end &&
             (*thread->_v_node[0]->_node_handle.row != count || thread->_v_node[0]->_nt != thread)))
            return cr_neuron_mismatch(err, "nodes");
        count += (size_t)thread->end;
    }
    if (count > INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "%zu nodes are too many for one rank", count);
    if (count == 0)
        return CR_OK;
    NrnThread *first = cr_neuron_thread(0);
    nodes->count = (int32_t)count;
    nodes->a = cr_arena_copy(arena, nrn.node_a_storage(first), count, sizeof(double));
    nodes->b = cr_arena_copy(arena, nrn.node_b_storage(first), count, sizeof(double));
    nodes->area = cr_arena_copy(arena, nrn.node_area_storage(first), count, sizeof(double));
    nodes->v = cr_arena_copy(arena, nrn.node_voltage_storage(first), count, sizeof(double));
    if (*nrn.nrn_use_fast_imem)
        nodes->i_membrane = cr_arena_copy(arena, nrn.node_sav_rhs_storage(first), count, sizeof(double));
    nodes->parent = CR_NEW(arena, int32_t, count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const NrnThread *thread = cr_neuron_thread(k);
        int32_t offset = (int32_t)thread->_node_data_offset;
        for (int i = 0; i < thread->end; i++)
            nodes->parent[offset + i] = i < thread->ncell ? -1 : offset + thread->_v_parent_index[i];
    }
    return CR_OK;
}

static int32_t count_instances(int type)
{
    if ((*nrn.nrn_is_artificial_)[type])
        return (*nrn.nrn_pnt_template_)[type]->count;
    int32_t count = 0;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(k), type);
        count += list ? list->nodecount : 0;
    }
    return count;
}

static cr_status list_artificial_cells(cr_live_mechanism *live, int32_t count, cr_error *err)
{
    hoc_Item *list = (*nrn.nrn_pnt_template_)[live->type->number]->olist;
    for (hoc_Item *item = list->next; item != list; item = item->next) {
        Point_process *point = ((Object *)item->element)->this_pointer;
        if (point->ob != item->element || point->prop->_type != live->type->number ||
            nrn._current_row(point->prop) >= (size_t)count)
            return cr_neuron_mismatch(err, "artificial cells");
        live->pdata[nrn._current_row(point->prop)] = point->prop->dparam;
    }
    return CR_OK;
}

static cr_status list_instances(cr_live_mechanism *live, cr_mechanism *mechanism, cr_error *err)
{
    if (mechanism->kind == CR_ARTIFICIAL)
        return list_artificial_cells(live, mechanism->count, err);
    int32_t row = 0;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const NrnThread *thread = cr_neuron_thread(k);
        const Memb_list *list = cr_neuron_memb_list(thread, live->type->number);
        if (list && list->m_storage_offset != (size_t)row)
            return cr_neuron_mismatch(err, "the instances of mechanisms");
        for (int i = 0; list && i < list->nodecount; i++, row++) {
            mechanism->node[row] = (int32_t)thread->_node_data_offset + list->nodeindices[i];
            live->pdata[row] = list->pdata[i];
        }
    }
    return CR_OK;
}

/* Copies NEURON's fields to the model's first columns, or back. */
static void copy_fields(const cr_neuron_type *type, const cr_mechanism *mechanism, cr_access access)
{
    double *const *storage = nrn.get_data_ptrs(type->number);
    size_t count = (size_t)mechanism->count;
    double *column = mechanism->data;
    for (int f = 0; f < type->field_count; f++) {
        size_t length = (size_t)type->fields[f].length;
        for (size_t element = 0; type->fields[f].name && element < length; element++, column += count) {
            double *first = storage[f] + element;
            if (length == 1)
                memcpy(access == CR_ACCESS_READ ? column : first, access == CR_ACCESS_READ ? first : column,
                       count * sizeof *column);
            else if (access == CR_ACCESS_READ)
                for (size_t i = 0; i < count; i++)
                    column[i] = first[i * length];
            else
                for (size_t i = 0; i < count; i++)
                    first[i * length] = column[i];
        }
    }
}

static void add_field(cr_mechanism *mechanism, const char *name, int32_t length)
{
    mechanism->fields[mechanism->field_count++] = (cr_field){name, length};
    mechanism->column_count += length;
}

static void list_fields(const cr_snapshot *snapshot, const cr_neuron_type *type, cr_mechanism *mechanism)
{
    for (int f = 0; f < type->field_count; f++)
        if (type->fields[f].name)
            add_field(mechanism, type->fields[f].name, type->fields[f].length);
    if (type->kind == CR_ION)
        add_field(mechanism, "style", 1);
    if (type->kind == CR_EXTRACELLULAR) {
        cr_field all[CR_LAYER_FIELD_COUNT];
        cr_layer_fields(type->fields[0].length, all);
        for (int f = mechanism->field_count; f < CR_LAYER_FIELD_COUNT; f++)
            add_field(mechanism, all[f].name, all[f].length);
    }
    const nmodl_info *info = type->info;
    if (!info)
        return;
    for (int v = 0; v < info->variable_count; v++) {
        cr_field field = cr_stream_field(snapshot, &info->variables[v]);
        if (field.name)
            add_field(mechanism, field.name, field.length);
    }
    if (info->watch_count) {
        add_field(mechanism, "_watch", info->watch_count);
        add_field(mechanism, "_watch_flag", info->watch_count);
    }
    if (info->diffusing_count)
        add_field(mechanism, "_diffusion", 3);
}

static cr_status read_diameters(cr_snapshot *snapshot, const cr_live_mechanism *live,
                                const cr_mechanism *mechanism, cr_error *err)
{
    cr_nodes *nodes = &snapshot->model->nodes;
    if (!nodes->diam)
        nodes->diam = CR_NEW(&snapshot->model->arena, double, nodes->count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (int32_t i = 0; i < mechanism->count; i++) {
        const double *diam = NRN_ADDRESS(live->pdata[i][live->type->diam_dparam]);
        nodes->diam[mechanism->node[i]] = diam ? *diam : 0;
    }
    return CR_OK;
}

/* Reads the state that NEURON keeps outside its columns, into the fields that list_fields has added. */
static cr_status read_other_state(cr_snapshot *snapshot, const cr_live_mechanism *live,
                                  cr_mechanism *mechanism, cr_error *err)
{
    const cr_neuron_type *type = live->type;
    if (type->kind == CR_ION) {
        mechanism->valence = nrn.nrn_ion_charge(cr_neuron_type_at(type->number)->sym);
        double *style = cr_columns_of(mechanism, "style");
        for (int32_t i = 0; i < mechanism->count; i++)
            style[i] = live->pdata[i][NRN_ION_STYLE].integer;
    }
    if (type->kind == CR_EXTRACELLULAR)
        return cr_read_layers(snapshot, mechanism, err);
    if (!type->info)
        return CR_OK;
    cr_read_streams(snapshot, live, mechanism);
    if (type->info->watch_count)
        cr_read_watches(live, mechanism->count, cr_columns_of(mechanism, "_watch"));
    if (type->info->diffusing_count && mechanism->node)
        CR_TRY(cr_read_diffusion(snapshot, mechanism, type->number, cr_columns_of(mechanism, "_diffusion"),
                                 err));
    return type->diam_dparam >= 0 && mechanism->node ? read_diameters(snapshot, live, mechanism, err) : CR_OK;
}

static cr_status read_mechanism(cr_snapshot *snapshot, int number, int32_t count, cr_error *err)
{
    cr_model *model = snapshot->model;
    const cr_neuron_type *type;
    CR_TRY(cr_neuron_type_get(number, &type, err));
    snapshot->mechanism_of_type[number] = model->mechanism_count;
    cr_live_mechanism *live = &snapshot->mechanisms[model->mechanism_count];
    cr_mechanism *mechanism = &model->mechanisms[model->mechanism_count++];
    *live = (cr_live_mechanism){.type = type, .pdata = CR_NEW(&snapshot->arena, Datum *, count)};
    *mechanism = (cr_mechanism){
        .name = type->name,
        .mod_text = type->text,
        .mod_path = type->text ? (*nrn.nrn_nmodl_filename_)[number] : NULL,
        .kind = type->kind,
        .count = count,
        .node = type->kind == CR_ARTIFICIAL ? NULL : CR_NEW(&model->arena, int32_t, count),
        .fields = CR_NEW(&model->arena, cr_field,
                         type->field_count + (type->info ? type->info->variable_count : 0) + 3),
    };
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    list_fields(snapshot, type, mechanism);
    mechanism->data = CR_NEW(&model->arena, double, (size_t)mechanism->column_count *(size_t)count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    CR_TRY(list_instances(live, mechanism, err));
    copy_fields(type, mechanism, CR_ACCESS_READ);
    return read_other_state(snapshot, live, mechanism, err);
}

cr_status cr_read_cells(cr_snapshot *snapshot, cr_error *err)
{
    CR_TRY(read_nodes(snapshot, err));
    int type_count = *nrn.n_memb_func;
    snapshot->model->mechanisms = CR_NEW(&snapshot->model->arena, cr_mechanism, type_count);
    snapshot->mechanisms = CR_NEW(&snapshot->arena, cr_live_mechanism, type_count);
    snapshot->mechanism_of_type = CR_NEW(&snapshot->arena, int32_t, type_count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    memset(snapshot->mechanism_of_type, -1, (size_t)type_count * sizeof(int32_t));
    for (int artificial = 0; artificial <= 1; artificial++)
        for (int k = 0; k < type_count; k++) {
            int number = (*nrn.memb_order_)[k];
            if (number < NRN_CAP || !!(*nrn.nrn_is_artificial_)[number] != artificial)
                continue;
            /* A PatternStim is not an instance in the model, but a list of events. */
            int32_t count = count_instances(number);
            if (count > 0 && strcmp(cr_neuron_type_at(number)->sym->name, "PatternStim") != 0)
                CR_TRY(read_mechanism(snapshot, number, count, err));
        }
    return CR_OK;
}

static void write_nodes(const cr_snapshot *snapshot, double *live, const double *values)
{
    for (int32_t row = 0; row < snapshot->model->nodes.count; row++)
        live[row] = values[cr_node_of_row(snapshot, row)];
}

/* An instance has a copy of v, which its FUNCTIONs read when a script calls them. */
static void write_own_voltages(const cr_neuron_type *type, const cr_mechanism *mechanism, const double *v)
{
    if (type->voltage_field < 0 || (mechanism->kind != CR_DENSITY && mechanism->kind != CR_POINT))
        return;
    double *own = nrn.get_data_ptrs(type->number)[type->voltage_field];
    for (int32_t i = 0; i < mechanism->count; i++)
        own[i] = v[mechanism->node[i]];
}

void cr_write_cells(const cr_snapshot *snapshot)
{
    const cr_model *model = snapshot->model;
    if (model->nodes.count)
        write_nodes(snapshot, nrn.node_voltage_storage(cr_neuron_thread(0)), model->nodes.v);
    if (model->nodes.i_membrane)
        write_nodes(snapshot, nrn.node_sav_rhs_storage(cr_neuron_thread(0)), model->nodes.i_membrane);
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        copy_fields(snapshot->mechanisms[m].type, &model->mechanisms[m], CR_ACCESS_WRITE);
        write_own_voltages(snapshot->mechanisms[m].type, &model->mechanisms[m], model->nodes.v);
        if (model->mechanisms[m].kind == CR_EXTRACELLULAR)
            cr_write_layers(&model->mechanisms[m]);
    }
}

bool cr_find_point(const cr_snapshot *snapshot, const Point_process *point, int32_t *mechanism,
                   int32_t *instance)
{
    if (!point || !point->prop || snapshot->mechanism_of_type[point->prop->_type] < 0)
        return false;
    int32_t m = snapshot->mechanism_of_type[point->prop->_type];
    size_t row = nrn._current_row(point->prop);
    if (row >= (size_t)snapshot->model->mechanisms[m].count)
        return false;
    *mechanism = m;
    *instance = (int32_t)row;
    return true;
}
