/* Prints a kernel for each function, around the translator's entry; kernel/in_place.h has the method. */
#include "coreengine/in_place/stand_in.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const names[NMODL_FUNCTION_END] = {[NMODL_CURRENT_FUNCTION] = "current",
                                                      [NMODL_STATE_FUNCTION] = "state",
                                                      [NMODL_ODE_SPEC] = "ode_spec",
                                                      [NMODL_ODE_MATSOL] = "ode_matsol"};

typedef struct {
    FILE *out;
    const cr_stand_ins *of;
    const nmodl_info *info;
    nmodl_function function;
    const nmodl_code *code;
} writer;

static nmodl_entry entry_of(nmodl_function function)
{
    return function == NMODL_CURRENT_FUNCTION ? NMODL_CURRENTS : NMODL_STATES;
}

static bool has_places(const cr_stand_ins *self, const nmodl_info *info, nmodl_function function)
{
    const cr_host_layout *layout = &self->layout;
    for (int v = 0; v < info->variable_count; v++)
        if (info->variables[v].scope == NMODL_FIELD && layout->fields[v] < 0 &&
            self->codes[function].locations[v].storage != NMODL_NOWHERE)
            return false;
    for (int k = 0; k < info->ion_count; k++) {
        for (int column = CR_EREV; column <= CR_CURRENT; column++)
            if ((info->ions[k].reads | info->ions[k].writes) >> column & 1 &&
                layout->ion_slots[k][column] < 0)
                return false;
        if (info->ions[k].writes & NMODL_CURRENT && layout->ion_slots[k][CR_DIDV] < 0)
            return false;
    }
    return (!info->uses_diam || layout->diam_slot >= 0) &&
           (function != NMODL_CURRENT_FUNCTION || layout->conductance_field >= 0);
}

/* False if the function stays NEURON's. */
static bool translate(cr_stand_ins *self, nmodl_function function)
{
    char prefix[32];
    snprintf(prefix, sizeof prefix, "%s_", names[function]);
    nmodl_request request = {.stands_for = function,
                             .prefix = prefix,
                             .uses = self->uses,
                             .exact = self->exact,
                             .second_order = self->second_order,
                             .variable_step = self->variable_step,
                             .defers = true,
                             .vectors = true};
    nmodl_code *code = &self->codes[function];
    if (!self->wanted[function] || nmodl_emit(self->module, &request, code, &(nmodl_error){0}) != NMODL_OK)
        return false;
    const nmodl_entry_info *entry = &code->entries[entry_of(function)];
    return entry->present && (self->exact || entry->pure) &&
           has_places(self, nmodl_module_info(self->module), function);
}

static bool may_move(const nmodl_variable *variable)
{
    return variable->scope == NMODL_FIELD && (variable->is_state || variable->is_derivative);
}

/* Whether only the world outside the kernels reads a field that this function always writes. */
static bool is_only_shown(const writer *w, int v)
{
    for (int function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++)
        if (w->of->translated[function] && w->of->codes[function].locations[v].read)
            return false;
    return w->code->locations[v].complete && !may_move(&w->info->variables[v]);
}

/* A field's numbers lie `step` apart. */
static void write_field_address(const writer *w, int v)
{
    const nmodl_variable *variable = &w->info->variables[v];
    fprintf(w->out, "    double *at%d = call->fields[%d] + call->first_row * %d;\n    int64_t step%d = %d;\n",
            v, w->of->layout.fields[v], variable->length, v, variable->length);
    if (may_move(variable))
        fprintf(w->out,
                "    if (cr_is_moved(trial, %d)) {\n        at%d = (double *)trial->%s + trial->places[%d];\n"
                "        step%d = trial->width;\n    }\n",
                v, v, variable->is_state ? "y" : "ydot", v, v);
}

/* The host's addresses go into constants of the kernel's own, since any store might alias the call. */
static void write_addresses(const writer *w)
{
    const cr_host_layout *layout = &w->of->layout;
    for (int v = 0, global = 0; v < w->info->variable_count; v++) {
        const nmodl_variable *variable = &w->info->variables[v];
        nmodl_location place = w->code->locations[v];
        if (cr_is_passed_global(variable, place))
            fprintf(w->out, "    double *const at%d = call->globals[%d];\n", v, global++);
        else if (place.storage != NMODL_NOWHERE)
            write_field_address(w, v);
        for (int e = 0; place.storage == NMODL_CONSTANT && e < variable->length; e++)
            fprintf(w->out, "    constants[%d] = at%d[%d];\n", place.offset + e, v, e);
    }
    for (int k = 0; k < w->info->ion_count; k++) {
        fprintf(w->out, "    self.ion[%d] = (double *)ions[%d];\n    self.ion_stride[%d] = CR_GROUP;\n", k, k,
                k);
        for (int column = CR_EREV; column <= CR_DIDV; column++)
            if (layout->ion_slots[k][column] >= 0)
                fprintf(w->out, "    double *const *const ion%d_%d = call->slots[%d] + call->first_row;\n", k,
                        column, layout->ion_slots[k][column]);
    }
}

/* What to copy in: all that the entry reads, and all that it might leave as it was and is copied out. An
 * optimiser would drop the rest, but quick code is spared it too. */
static nmodl_accesses needed_loads(const writer *w)
{
    nmodl_demands entry = w->code->entries[entry_of(w->function)].demands;
    if (w->of->exact || !entry.listed || w->code->deferred_column >= 0)
        return (nmodl_accesses){.columns = UINT64_MAX, .ions = UINT64_MAX, .area = true};
    nmodl_accesses copied_out = {0};
    for (int v = 0; v < w->info->variable_count; v++) {
        nmodl_location place = w->code->locations[v];
        int end =
            place.storage == NMODL_COLUMN && place.written ? place.offset + w->info->variables[v].length : 0;
        for (int column = place.offset; column < end && column < NMODL_LISTED_COLUMNS; column++)
            copied_out.columns |= (uint64_t)1 << column;
    }
    for (int k = 0; k < w->info->ion_count; k++)
        copied_out.ions |= (uint64_t)(w->info->ions[k].writes & ~(unsigned)NMODL_CURRENT)
                           << NMODL_ION_COLUMNS * k;
    return (nmodl_accesses){
        .columns = entry.loads.columns | entry.last_loads.columns |
                   (copied_out.columns & ~(entry.stores.columns | entry.last_stores.columns)),
        .ions = entry.loads.ions | entry.last_loads.ions | copied_out.ions,
        .area = entry.loads.area || entry.last_loads.area || w->info->kind == NMODL_POINT};
}

static void write_loads(const writer *w)
{
    FILE *out = w->out;
    nmodl_accesses needed = needed_loads(w);
    fputs("            at.v = cr_load_at_nodes(v, nodes, group);\n", out);
    if (needed.area)
        fputs("            at.area = cr_load_at_nodes(area, nodes, group);\n", out);
    if (w->info->uses_diam)
        fprintf(out, "            at.diam = cr_load_slot(call->slots[%d] + call->first_row, group);\n",
                w->of->layout.diam_slot);
    for (int v = 0; v < w->info->variable_count; v++) {
        const nmodl_variable *variable = &w->info->variables[v];
        nmodl_location place = w->code->locations[v];
        for (int e = 0; place.storage == NMODL_COLUMN && e < variable->length; e++) {
            int column = place.offset + e;
            if (column < NMODL_LISTED_COLUMNS && !(needed.columns >> column & 1))
                continue;
            if (variable->scope == NMODL_FIELD)
                fprintf(out, "            columns[%d] = cr_load(at%d + %d, step%d, group);\n", column, v, e,
                        v);
            else
                fprintf(out, "            columns[%d] = cr_unwritten();\n", column);
        }
    }
    for (int k = 0; k < w->info->ion_count; k++)
        for (int column = CR_EREV; column <= CR_CURRENT; column++)
            if (w->of->layout.ion_slots[k][column] >= 0 && nmodl_ion_accesses(needed, k) >> column & 1)
                fprintf(out, "            ions[%d][%d] = cr_load_slot(ion%d_%d, group);\n", k, column, k,
                        column);
}

/* A point process's nA become mA/cm2, rounded as nocmodl does. */
static void write_currents(const writer *w)
{
    FILE *out = w->out;
    bool is_point = w->info->kind == NMODL_POINT;
    const char *total = is_point ? " * (1e2 / at.area)" : "";
    const char *of_ion = is_point ? " * 1e2 / at.area" : "";
    for (int k = 0; k < w->info->ion_count; k++)
        if (w->info->ions[k].writes & NMODL_CURRENT)
            fprintf(out,
                    "            if (!trial)\n                cr_store_slot(ion%d_%d, group, "
                    "out.ion_didv[%d]%s, true);\n"
                    "            if (!trial || trial->summed_ions & %u)\n                "
                    "cr_store_slot(ion%d_%d, group, out.ion_i[%d]%s, true);\n",
                    k, CR_DIDV, k, of_ion, 1U << k, k, CR_CURRENT, k, of_ion);
    fprintf(out,
            "            cr_store(call->fields[%d] + call->first_row, 1, group, out.didv%s);\n"
            "            cr_add_at_nodes(rhs, nodes, group, %sout.i%s);\n",
            w->of->layout.conductance_field, total, w->info->electrode ? "" : "-", total);
    if (w->info->electrode)
        fprintf(out,
                "            if (call->electrode)\n"
                "                cr_add_at_nodes(call->electrode, nodes, group, out.i%s);\n",
                total);
}

static void write_stores(const writer *w)
{
    FILE *out = w->out;
    for (int v = 0; v < w->info->variable_count; v++) {
        const nmodl_variable *variable = &w->info->variables[v];
        nmodl_location place = w->code->locations[v];
        for (int e = 0; place.written && variable->scope == NMODL_FIELD && e < variable->length; e++)
            if (variable->is_state && w->code->gives_slopes)
                fprintf(out,
                        "            if (trial)\n                cr_store(trial->slopes + trial->places[%d], "
                        "step%d, group, columns[%d]);\n",
                        v, v, place.offset);
            else
                fprintf(out, "            %scr_store(at%d + %d, step%d, group, columns[%d]);\n",
                        is_only_shown(w, v) ? "if (!trial)\n                " : "", v, e, v,
                        place.offset + e);
    }
    if (w->of->layout.voltage_field >= 0)
        fputs("            if (!trial)\n                cr_store(own_v, 1, group, at.v);\n", out);
    for (int k = 0; w->function != NMODL_ODE_MATSOL && k < w->info->ion_count; k++)
        for (int column = CR_EREV; column < CR_CURRENT; column++)
            if (w->info->ions[k].writes >> column & 1)
                fprintf(out, "            cr_store_slot(ion%d_%d, group, ions[%d][%d], false);\n", k, column,
                        k, column);
    if (w->function == NMODL_CURRENT_FUNCTION)
        write_currents(w);
}

static void write_globals(const writer *w)
{
    for (int v = 0; v < w->info->variable_count; v++) {
        const nmodl_variable *variable = &w->info->variables[v];
        nmodl_location place = w->code->locations[v];
        for (int e = 0; place.written && variable->scope != NMODL_FIELD && e < variable->length; e++)
            fprintf(w->out, "        %scr_keep_last(at%d + %d, columns[%d]);\n",
                    place.complete ? "if (first + CR_GROUP >= count)\n            " : "", v, e,
                    place.offset + e);
    }
}

/* Prints the copying twice, for a whole group and for the last, around one copy of the arithmetic. */
static void write_for_both(const writer *w, void (*write)(const writer *))
{
    fputs("        if (CR_GROUP == 1 || (CR_SPECIALISES && first + CR_GROUP <= count)) {\n"
          "            const cr_group group = {first, CR_GROUP, true};\n",
          w->out);
    write(w);
    fputs("        } else {\n            const cr_group group = cr_any_group(first, count);\n", w->out);
    write(w);
    fputs("        }\n", w->out);
}

static void write_entry_call(const writer *w)
{
    const char *name = names[w->function], *entry = nmodl_entry_name(entry_of(w->function));
    const char *result = w->function == NMODL_CURRENT_FUNCTION ? ", &out" : "";
    if (!w->of->exact) {
        fprintf(w->out, "        %s_%s_vector(&self, &at%s);\n", name, entry, result);
        return;
    }
    fprintf(w->out,
            "        self.v = at.v;\n        self.area = at.area;\n        self.diam = at.diam;\n"
            "        %s_%s(&self%s);\n        if (cr_has_failed(&self)) {\n            self.node = "
            "CR_FAULT_NONE;\n"
            "            call->defer(call, first);\n            continue;\n        }\n",
            name, entry, result);
}

static void write_kernel(const writer *w)
{
    FILE *out = w->out;
    const char *name = names[w->function];
    fprintf(out,
            "\n%s\nCR_KERNEL cr_%s(const cr_in_place_call *call)\n{\n    double constants[%d];\n"
            "    cr_lanes columns[%d], ions[%d][CR_DIDV];\n    cr_instance self;\n"
            "    cr_stand_in(&self, call, constants);\n    self.data = (double *)columns;\n"
            "    const int64_t count = call->count;\n    const int *const nodes = call->nodes;\n"
            "    const double *const v = call->v, *const area = call->area;\n    double *const rhs = "
            "call->rhs;\n",
            w->code->source, name, w->code->constant_count + 1, w->code->column_count + 1,
            w->info->ion_count + 1);
    fputs("    const cr_trial *const trial = CR_EXACT ? NULL : call->trial;\n", out);
    if (w->of->layout.voltage_field >= 0)
        fprintf(out, "    double *const own_v = call->fields[%d] + call->first_row;\n",
                w->of->layout.voltage_field);
    write_addresses(w);
    if (w->code->entries[NMODL_PREPARE].present)
        fprintf(out, "    %s_prepare(&self, constants);\n", name);
    fprintf(out,
            "    for (int64_t first = 0; first < count; first += CR_GROUP) {\n        %s at = {0};\n"
            "        cr_lane_currents out;\n",
            w->of->exact ? "struct { double v, area, diam; }" : "cr_vector_nodes");
    write_for_both(w, write_loads);
    write_entry_call(w);
    write_for_both(w, write_stores);
    write_globals(w);
    if (w->code->deferred_column >= 0)
        fprintf(out,
                "        cr_defer_some(call, (cr_group){first, count - first < CR_GROUP ? count - first : "
                "CR_GROUP},"
                " columns[%d]);\n",
                w->code->deferred_column);
    fputs("    }\n}\n", out);
}

static cr_in_place_kernel *find_kernel(const cr_stand_ins *self, nmodl_function function)
{
    char symbol[32];
    snprintf(symbol, sizeof symbol, "cr_%s", names[function]);
    return (cr_in_place_kernel *)cr_cpu_module_symbol(self->loaded, symbol);
}

static cr_status load(cr_stand_ins *self, const char *source, cr_error *err)
{
    CR_TRY(cr_cpu_module_load(source, (cr_jit_options){.starts_quickly = !self->exact}, &self->loaded,
                              &self->compiled, err));
    for (nmodl_function function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++)
        if (self->translated[function])
            self->kernels[function] = find_kernel(self, function);
    return CR_OK;
}

void cr_stand_ins_improve(cr_stand_ins *self)
{
    if (!self->loaded || !cr_cpu_module_improve(self->loaded))
        return;
    for (nmodl_function function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++)
        if (self->kernels[function])
            self->kernels[function] = find_kernel(self, function);
}

cr_status cr_stand_ins_make(cr_stand_ins *self, cr_error *err)
{
    char *source = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&source, &length);
    if (!out)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the kernels' source");
    fprintf(out, "#define CR_IN_PLACE 1\n#define CR_EXACT %d\n#include \"coreengine/kernel/in_place.h\"\n",
            self->exact);
    bool any = false;
    for (nmodl_function function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++)
        any |= self->translated[function] = translate(self, function);
    for (nmodl_function function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++) {
        if (self->translated[function])
            write_kernel(
                &(writer){out, self, nmodl_module_info(self->module), function, &self->codes[function]});
    }
    cr_status status = CR_OK;
    if (ferror(out) | fclose(out))
        status = cr_error_set(err, CR_ERR_MEMORY, "no memory for the kernels' source");
    else if (any)
        status = load(self, source, err);
    free(source);
    return status;
}

/* A kernel must not write into CVode's states, nor count on the derivatives that the last function left. */
static bool leaves_vectors_alone(const nmodl_code *code, const nmodl_info *info, nmodl_function function)
{
    for (int v = 0; v < info->variable_count; v++) {
        nmodl_location place = code->locations[v];
        if (info->variables[v].is_state && place.written && !code->gives_slopes)
            return false;
        if (info->variables[v].is_derivative && function != NMODL_ODE_MATSOL &&
            (place.read || (place.written && !place.complete)))
            return false;
        if (code->gives_slopes && place.read && place.written && !info->variables[v].is_state)
            return false; /* NEURON's second run of the block would change it again */
    }
    return code->deferred_column < 0;
}

bool cr_stand_ins_serve_trials(const cr_stand_ins *self)
{
    for (nmodl_function function = NMODL_CURRENT_FUNCTION; function < NMODL_FUNCTION_END; function++)
        if (function != NMODL_STATE_FUNCTION && self->wanted[function] &&
            (!self->kernels[function] ||
             !leaves_vectors_alone(&self->codes[function], nmodl_module_info(self->module), function)))
            return false;
    return self->variable_step && !self->exact && !nmodl_module_info(self->module)->diffusing_count;
}

void cr_stand_ins_release(cr_stand_ins *self)
{
    for (int function = 0; function < NMODL_FUNCTION_END; function++)
        nmodl_code_release(&self->codes[function]);
    cr_cpu_module_unload(self->loaded);
}
