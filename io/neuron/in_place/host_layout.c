#include "io/neuron/in_place/host_layout.h"

#include "coreengine/base/text.h"

#include <string.h>

static int field_named(const cr_neuron_type *type, const char *name)
{
    for (int f = 0; f < type->field_count; f++)
        if (type->fields[f].name && strcmp(type->fields[f].name, name) == 0)
            return f;
    return -1;
}

const cr_neuron_shared *cr_shared_named(const cr_neuron_type *type, const char *name)
{
    for (int k = 0; k < type->shared_count; k++)
        if (strcmp(type->shared[k].name, name) == 0)
            return &type->shared[k];
    return NULL;
}

/* The dparam that leads to a column of an ion, by where it points; -1 if there is none. */
static int ion_slot(const cr_neuron_type *type, const Datum *dparam, int ion, int column)
{
    const int *semantics = cr_neuron_type_at(type->number)->dparam_semantics;
    for (int k = 0; k < (*nrn.nrn_prop_dparam_size_)[type->number]; k++)
        if (semantics[k] > 0 && dparam[k].m_offset &&
            NRN_ADDRESS(dparam[k]) == nrn.get_data_ptrs(ion)[column] + *dparam[k].m_offset)
            return k;
    return -1;
}

cr_host_layout cr_host_layout_of(const cr_neuron_type *type, const Memb_list *list, cr_arena *arena)
{
    const nmodl_info *info = type->info;
    int *fields = CR_NEW(arena, int, info->variable_count);
    cr_host_layout layout = {fields, type->voltage_field, type->conductance_field,
                             .diam_slot = type->diam_dparam};
    for (int v = 0; fields && v < info->variable_count; v++) {
        int f = info->variables[v].scope == NMODL_FIELD ? field_named(type, info->variables[v].name) : -1;
        fields[v] = f >= 0 && type->fields[f].length == info->variables[v].length ? f : -1;
    }
    for (int k = 0; k < info->ion_count; k++) {
        const char *name = cr_text_format(arena, "%s_ion", info->ions[k].name);
        const Symbol *ion = name ? cr_neuron_look_up(name) : NULL;
        for (int column = CR_EREV; column <= CR_DIDV; column++)
            layout.ion_slots[k][column] = ion ? ion_slot(type, list->pdata[0], ion->subtype, column) : -1;
    }
    return layout;
}

bool cr_find_ode_places(const cr_neuron_type *type, const cr_host_layout *layout, const cr_ode_block *block,
                        int *places)
{
    int found = 0;
    for (int v = 0; v < type->info->variable_count; v++) {
        const nmodl_variable *variable = &type->info->variables[v];
        if (layout->fields[v] < 0 || !(variable->is_state || variable->is_derivative))
            continue;
        const double *own = nrn.get_data_ptrs(type->number)[layout->fields[v]] +
                            block->list->m_storage_offset * (size_t)variable->length;
        double *const *kept = variable->is_state ? block->states : block->derivatives;
        for (int k = 0; k + variable->length <= block->width; k++)
            places[v] = kept[k] == own ? k : places[v];
        for (int e = 0; places[v] >= 0 && e < variable->length; e++)
            found += kept[places[v] + e] == own + e;
    }
    return found == 2 * block->width;
}

static bool add_depend(const cr_neuron_type *type, const char *name, const double *filled_for,
                       cr_arena *arena, cr_host_inputs *out)
{
    const char *hoc_name =
        strcmp(name, "celsius") == 0 ? name : cr_text_format(arena, "%s_%s", name, type->name);
    cr_table_depend depend = {filled_for, hoc_name ? cr_shared_named(type, hoc_name) : NULL,
                              field_named(type, name)};
    out->depends[out->depend_count++] = depend;
    return depend.global || depend.field >= 0 || strcmp(name, "dt") == 0;
}

static bool add_table(const cr_neuron_type *type, const nmodl_variable *variable, const double **addresses,
                      cr_arena *arena, cr_host_inputs *out)
{
    const cr_neuron_shared *shared = cr_shared_named(type, variable->name);
    if (!shared)
        return false;
    const cr_neuron_table *filled = shared->address;
    const nmodl_table *table = variable->table;
    *addresses++ = filled->min;
    *addresses++ = filled->scale;
    for (int k = 0; k < table->name_count; k++)
        for (int element = 0; element == 0 || element < table->lengths[k]; element++)
            *addresses++ = filled->columns[k][element];
    if (cr_neuron_type_at(type->number)->vectorized) /* NEURON refills those between steps */
        return true;
    out->scales[out->scale_count++] = filled->scale;
    for (int k = 0; k < table->depend_count; k++)
        if (!add_depend(type, table->depends[k], filled->depends[k], arena, out))
            return false;
    return true;
}

/* Only a scratch LOCAL can be done without. */
static bool add_global(const cr_neuron_type *type, const nmodl_variable *variable, nmodl_location place,
                       cr_host_inputs *out)
{
    const cr_neuron_shared *shared = cr_shared_named(type, variable->name);
    bool is_found = shared && (shared->address || shared->per_thread) && shared->length == variable->length;
    out->globals[out->global_count++] = is_found ? shared : NULL;
    return is_found || (shared && variable->scope == NMODL_FILE_LOCAL && !place.read);
}

bool cr_host_inputs_of(const cr_neuron_type *type, const nmodl_code *code, cr_arena *arena,
                       cr_host_inputs *out)
{
    const nmodl_info *info = type->info;
    int addresses = 0, depends = 0;
    for (const nmodl_variable *v = info->variables; v < info->variables + info->variable_count; v++) {
        addresses += v->table ? nmodl_table_addresses(v->table) : 0;
        depends += v->table ? v->table->depend_count : 0;
    }
    *out = (cr_host_inputs){.globals = CR_NEW(arena, const cr_neuron_shared *, info->variable_count),
                            .tables = CR_NEW(arena, const double *, addresses),
                            .depends = CR_NEW(arena, cr_table_depend, depends),
                            .scales = CR_NEW(arena, const double *, info->variable_count)};
    bool found = !arena->refused;
    const double **next = out->tables;
    for (int v = 0; found && v < info->variable_count; v++) {
        const nmodl_variable *variable = &info->variables[v];
        if (variable->table) {
            found = !code->locations[v].read || add_table(type, variable, next, arena, out);
            next += nmodl_table_addresses(variable->table);
        } else if (cr_is_passed_global(variable, code->locations[v])) {
            found = add_global(type, variable, code->locations[v], out);
        }
    }
    return found;
}
