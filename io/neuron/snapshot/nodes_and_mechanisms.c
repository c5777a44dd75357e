/* Nodes, and the variables of mechanisms. The model gives each element of an array a column. */
#include "coreengine/model/extracellular.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

static void copy_column(cr_neuron_column live, size_t element, double *own, cr_access access)
{
    if (live.first && live.length == 1)
        memcpy(access == CR_ACCESS_READ ? own : live.first, access == CR_ACCESS_READ ? live.first : own,
               live.count * sizeof *own);
    else if (access == CR_ACCESS_READ)
        for (size_t i = 0; i < live.count; i++)
            own[i] = cr_column_at(live, i)[element];
    else
        for (size_t i = 0; i < live.count; i++)
            cr_column_at(live, i)[element] = own[i];
}

static double *read_node_column(cr_snapshot *snapshot, cr_node_variable variable)
{
    cr_neuron_column live = snapshot->node_columns[variable] =
        cr_storage_of_nodes(&snapshot->storage, variable);
    double *own = CR_NEW(&snapshot->model->arena, double, live.count);
    if (own)
        copy_column(live, 0, own, CR_ACCESS_READ);
    return own;
}

static cr_status read_nodes(cr_snapshot *snapshot, cr_error *err)
{
    cr_nodes *nodes = &snapshot->model->nodes;
    cr_arena *arena = &snapshot->model->arena;
    size_t count = 0;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const NrnThread *thread = cr_neuron_thread(k);
        if (thread->id != k || cr_first_node(thread) != count ||
            (thread->end &&
             (thread->_v_node[0]->_nt != thread || cr_row_of_node(thread->_v_node[0]) != count)))
            return cr_neuron_mismatch(err, "nodes");
        count += (size_t)thread->end;
    }
    if (count > INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "%zu nodes are too many for one rank", count);
    if (count == 0)
        return CR_OK;
    nodes->count = (int32_t)count;
    nodes->a = read_node_column(snapshot, CR_NODE_A);
    nodes->b = read_node_column(snapshot, CR_NODE_B);
    nodes->area = read_node_column(snapshot, CR_NODE_AREA);
    nodes->v = read_node_column(snapshot, CR_NODE_V);
    if (*nrn.nrn_use_fast_imem)
        nodes->i_membrane = read_node_column(snapshot, CR_NODE_I_MEMBRANE);
    nodes->parent = CR_NEW(arena, int32_t, count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        const NrnThread *thread = cr_neuron_thread(k);
        int32_t offset = (int32_t)cr_first_node(thread);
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

static cr_status list_instances(cr_snapshot *snapshot, cr_live_mechanism *live, cr_mechanism *mechanism,
                                cr_error *err)
{
    if (!cr_storage_list(&snapshot->storage, live->type->number, (size_t)mechanism->count, live->pdata))
        return cr_neuron_mismatch(err, "the instances of mechanisms");
    for (int k = 0, row = 0; mechanism->node && k < *nrn.nrn_nthread; k++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(k), live->type->number);
        int32_t first = (int32_t)cr_first_node(cr_neuron_thread(k));
        for (int i = 0; list && i < list->nodecount; i++)
            mechanism->node[row++] = first + list->nodeindices[i];
    }
    return cr_snapshot_check_memory(snapshot, err);
}

cr_neuron_column cr_live_column(const cr_snapshot *snapshot, int32_t mechanism, int field)
{
    const cr_neuron_type *type = snapshot->mechanisms[mechanism].type;
    size_t offset = 0;
    for (int f = 0; f < field; f++)
        offset += (size_t)type->fields[f].length;
    cr_neuron_column column = cr_storage_of_field(&snapshot->storage, type->number, field, offset,
                                                  (size_t)type->fields[field].length);
    column.count = (size_t)snapshot->model->mechanisms[mechanism].count;
    return column;
}

/* Copies NEURON's fields to the model's first columns, or back. */
static void copy_fields(const cr_snapshot *snapshot, int32_t m, cr_access access)
{
    const cr_neuron_type *type = snapshot->mechanisms[m].type;
    double *own = snapshot->model->mechanisms[m].data;
    for (int f = 0; f < type->field_count; f++) {
        cr_neuron_column live = cr_live_column(snapshot, m, f);
        for (size_t element = 0; type->fields[f].name && element < live.length; element++, own += live.count)
            copy_column(live, element, own, access);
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
    CR_TRY(cr_read_streams(snapshot, live, mechanism, err));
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
    CR_TRY(list_instances(snapshot, live, mechanism, err));
    copy_fields(snapshot, model->mechanism_count - 1, CR_ACCESS_READ);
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

static void write_nodes(const cr_snapshot *snapshot, cr_node_variable variable, const double *values)
{
    cr_neuron_column live = snapshot->node_columns[variable];
    for (size_t row = 0; row < live.count; row++)
        *cr_column_at(live, row) = values[cr_node_of_row(snapshot, (int32_t)row)];
}

/* An instance has a copy of v, which its FUNCTIONs read when a script calls them. */
static void write_own_voltages(const cr_snapshot *snapshot, int32_t m)
{
    const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    int field = snapshot->mechanisms[m].type->voltage_field;
    if (field < 0 || (mechanism->kind != CR_DENSITY && mechanism->kind != CR_POINT))
        return;
    cr_neuron_column own = cr_live_column(snapshot, m, field);
    for (size_t i = 0; i < own.count; i++)
        *cr_column_at(own, i) = snapshot->model->nodes.v[mechanism->node[i]];
}

void cr_write_cells(cr_snapshot *snapshot)
{
    const cr_model *model = snapshot->model;
    write_nodes(snapshot, CR_NODE_V, model->nodes.v);
    if (model->nodes.i_membrane) { /* which a report may have switched on since the reading */
        snapshot->node_columns[CR_NODE_I_MEMBRANE] =
            cr_storage_of_nodes(&snapshot->storage, CR_NODE_I_MEMBRANE);
        write_nodes(snapshot, CR_NODE_I_MEMBRANE, model->nodes.i_membrane);
    }
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        copy_fields(snapshot, m, CR_ACCESS_WRITE);
        write_own_voltages(snapshot, m);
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
    size_t row = cr_storage_row(&snapshot->storage, point->prop);
    if (row >= (size_t)snapshot->model->mechanisms[m].count)
        return false;
    *mechanism = m;
    *instance = (int32_t)row;
    return true;
}
