/* Binds each mechanism's MOD text to the model: parses it, finds its variables and ions, notes what the rest
 * of the model does with them, and emits code specialised for that. */
#include "coreengine/codegen/bindings.h"

#include "coreengine/model/global_fields.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int32_t cr_binding_variable_at(const cr_binding *binding, int32_t model_column)
{
    for (int32_t v = 0; binding->module && v < binding->info->variable_count; v++) {
        int32_t first = binding->columns[v];
        if (first >= 0 && model_column >= first && model_column < first + binding->info->variables[v].length)
            return v;
    }
    return -1;
}

int32_t cr_binding_column(const cr_binding *binding, const char *field)
{
    for (int32_t v = 0; v < binding->info->variable_count; v++)
        if (strcmp(binding->info->variables[v].name, field) == 0 &&
            binding->code.locations[v].storage == NMODL_COLUMN)
            return binding->code.locations[v].offset;
    return -1;
}

bool cr_binding_has_pointers(const cr_binding *binding)
{
    for (int p = 0; p < binding->info->pointer_count; p++)
        if (!binding->info->pointers[p].opaque)
            return true;
    return false;
}

const char *cr_binding_collision(const cr_binding *binding, nmodl_entry entry)
{
    const nmodl_info *info = binding->info;
    if (binding->reads_peers)
        return "a POINTER leads to what other instances write";
    for (int p = 0; p < info->pointer_count; p++)
        if (info->pointers[p].written && !info->pointers[p].opaque)
            return "instances write through a POINTER";
    for (int k = 0; k < info->ion_count && info->kind == NMODL_POINT; k++)
        if (info->ions[k].writes & ~(unsigned)NMODL_CURRENT)
            return "instances on one node write the same ion";
    bool writes_v = info->kind == NMODL_POINT && binding->code.entries[entry].writes_v;
    return writes_v ? "instances on one node write its voltage" : NULL;
}

bool cr_binding_is_ordered(const cr_binding *binding, nmodl_entry entry)
{
    return binding->code.entries[entry].ordered || cr_binding_collision(binding, entry);
}

static cr_binding *find_previous(cr_bindings *previous, const char *text)
{
    for (int32_t m = 0; m < previous->count; m++)
        if (previous->of[m].module && strcmp(previous->of[m].text, text) == 0)
            return &previous->of[m];
    return NULL;
}

static cr_status parse(const cr_mechanism *mechanism, cr_binding *earlier, cr_binding *binding, cr_error *err)
{
    if (!mechanism->mod_text)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "it has no MOD text");
    if (earlier) {
        binding->module = earlier->module;
        earlier->module = NULL;
    } else {
        CR_TRY(cr_mod_parse(mechanism, &binding->module, err));
    }
    const nmodl_info *info = binding->info = nmodl_module_info(binding->module);
    nmodl_kind kind = mechanism->kind == CR_DENSITY ? NMODL_DENSITY
                      : mechanism->kind == CR_POINT ? NMODL_POINT
                                                    : NMODL_ARTIFICIAL;
    if (info->kind != kind || strcmp(info->name, mechanism->name) != 0)
        return cr_error_set(err, CR_ERR_INPUT, "its MOD text describes another mechanism, %s", info->name);
    if (mechanism->pointer_count != info->pointer_count)
        return cr_error_set(err, CR_ERR_INPUT, "its MOD text has %d POINTERs, its data %d",
                            info->pointer_count, mechanism->pointer_count);
    return CR_OK;
}

static cr_status check_needs(const cr_model *model, cr_binding_mode mode, const nmodl_info *info,
                             cr_error *err)
{
    if (info->runs_verbatim && !mode.allow_verbatim)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "it runs C from a VERBATIM block; pass --allow-verbatim if you trust the file");
    if (info->host_only && mode.on_gpu)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "it can run only on the CPU: %s", info->host_only);
    if (info->uses_diam && info->kind != NMODL_ARTIFICIAL && !model->nodes.diam)
        return cr_error_set(err, CR_ERR_INPUT, "it reads diam, which the nodes lack");
    return CR_OK;
}

static cr_status find_ions(const cr_model *model, cr_bindings *all, cr_binding *binding, cr_error *err)
{
    for (int k = 0; k < binding->info->ion_count; k++) {
        char name[256];
        snprintf(name, sizeof name, "%s_ion", binding->info->ions[k].name);
        int32_t ion = binding->ions[k] = cr_model_find_mechanism(model, name);
        if (ion < 0 || model->mechanisms[ion].kind != CR_ION || !model->mechanisms[ion].count)
            return cr_error_set(err, CR_ERR_INPUT, "the model lacks its ion %s", name);
        if (binding->info->ions[k].reads & NMODL_CURRENT)
            all->of[ion].live = true;
    }
    return CR_OK;
}

static bool is_uniform(const cr_mechanism *mechanism, int32_t first, int32_t length)
{
    size_t count = (size_t)mechanism->count;
    for (int32_t column = first; column < first + length; column++) {
        const void *values = mechanism->data + (size_t)column * count;
        if (memcmp(values, (const double *)values + 1, (count - 1) * sizeof(double)) != 0)
            return false;
    }
    return true;
}

/* Notes whether a field is equal in all instances, and in all replicas. `first` is its column, or -1 if the
 * model leaves it at its default. */
static void fold_field(const cr_mechanism *mechanism, const bool *differing, int32_t first, int32_t length,
                       const nmodl_use *earlier, nmodl_use *use)
{
    bool alike = first < 0 || !cr_any_differ(differing, first, length);
    use->replica_shared = differing && alike && (!earlier || earlier->replica_shared);
    use->uniform =
        alike && (!earlier || earlier->uniform) && (first < 0 || is_uniform(mechanism, first, length));
}

/* A constant FUNCTION_TABLE has no axes. */
static bool has_data(const cr_model *model, const nmodl_variable *table)
{
    const cr_global *data = cr_model_find_global(model, table->name);
    return data && (data->values[0] == 0 || data->values[0] == table->argument_count);
}

static cr_status find_variables(const cr_model *model, const cr_mechanism *mechanism, const bool *differing,
                                cr_binding_mode mode, const cr_binding *earlier, cr_binding *binding,
                                cr_error *err)
{
    for (int32_t v = 0; v < binding->info->variable_count; v++) {
        const nmodl_variable *variable = &binding->info->variables[v];
        int32_t length = variable->length;
        const cr_global *global = NULL;
        binding->columns[v] = -1;
        if (variable->scope == NMODL_FIELD || variable->scope == NMODL_SCOP_STREAM)
            binding->columns[v] = cr_mechanism_find_column(mechanism, variable->name, &length);
        else if (variable->scope != NMODL_FUNCTION_TABLE)
            global = cr_model_find_global(model, variable->name);
        else
            binding->uses[v].has_data = has_data(model, variable);
        length = global ? global->length : length;
        if (variable->scope == NMODL_GLOBAL) {
            binding->columns[v] = cr_global_column(mechanism, variable->name);
            binding->uses[v].per_instance = binding->columns[v] >= 0;
            binding->uses[v].in_unison = binding->uses[v].per_instance && !mode.replicated;
            length = binding->uses[v].per_instance ? 1 : length;
        }
        if (length != variable->length)
            return cr_error_set(err, CR_ERR_INPUT, "%s has %d elements in its MOD text and %d in its data",
                                variable->name, variable->length, length);
        if (variable->scope == NMODL_FIELD)
            fold_field(mechanism, differing, binding->columns[v], length, earlier ? &earlier->uses[v] : NULL,
                       &binding->uses[v]);
        if (variable->is_switch)
            binding->uses[v].setting =
                (global ? global->values[0] : variable->initial) != 0 ? NMODL_NONZERO : NMODL_ZERO;
    }
    return CR_OK;
}

/* Notes that something outside its mechanism uses a variable, which must therefore be kept in memory. */
static cr_status note_use(const cr_model *model, cr_bindings *all, cr_ref_site at, cr_error *err)
{
    cr_ref ref = *at.ref;
    all->replica_shared_weights &= ref.owner != CR_REF_WEIGHT;
    if (ref.owner < 0)
        return CR_OK;
    const cr_mechanism *mechanism = &model->mechanisms[ref.owner];
    cr_binding *binding = &all->of[ref.owner];
    if (mechanism->kind == CR_ION) {
        bool is_current = cr_is_ion_current(ref.column);
        binding->live |= is_current;
        all->reads_ion_slopes |= ref.column == CR_ION_DIDV;
        binding->erev_reached |=
            at.role == CR_ROLE_DRIVEN || (at.role == CR_ROLE_POINTER && ref.column == CR_ION_EREV);
        binding->replica_shared &= is_current;
    } else if (mechanism->kind == CR_CAPACITANCE) {
        all->reads_i_cap |= ref.column == CR_CAPACITANCE_CURRENT;
        all->replica_shared_cm &= ref.column == CR_CAPACITANCE_CURRENT;
    } else if (mechanism->kind != CR_EXTRACELLULAR) {
        int32_t variable = cr_binding_variable_at(binding, ref.column);
        if (variable < 0)
            return cr_error_set(
                err, CR_ERR_UNSUPPORTED,
                "mechanism %s: column %d is recorded, played or pointed to, but is none of its "
                "variables",
                mechanism->name, ref.column);
        binding->uses[variable].observed = true;
        binding->uses[variable].driven |= cr_ref_is_written(all, at);
        binding->uses[variable].lags |= at.table == CR_TABLE_PLAYS && model->plays[at.row].lags;
        all->has_lagging_plays |= binding->uses[variable].lags;
    }
    return CR_OK;
}

static cr_status note_pointer(cr_bindings *all, cr_ref_site at, cr_error *err)
{
    cr_binding *binding = &all->of[at.table - CR_TABLE_INSTANCES];
    if (!binding->module)
        return cr_error_set(err, CR_ERR_INPUT, "an ion or the capacitance cannot have POINTERs");
    if (at.ref->owner == CR_REF_TIME && (all->mode.adjoint || cr_pointer_at(all, at)->written))
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "mechanism %s: its POINTER %s points to t, and %s",
                            binding->info->name, cr_pointer_at(all, at)->name,
                            all->mode.adjoint ? "a gradient cannot follow that" : "is written");
    all->points_to_time |= at.ref->owner == CR_REF_TIME;
    all->points_to_i_membrane |= at.ref->owner == CR_REF_I_MEMBRANE;
    binding->reads_peers |= cr_ref_table(*at.ref) == at.table;
    for (int ion = 0; ion < binding->info->ion_count; ion++)
        binding->reads_peers |= at.ref->owner == binding->ions[ion] && binding->info->ions[ion].writes;
    return CR_OK;
}

static void generalise(const cr_model *model, cr_bindings *all)
{
    all->reads_i_cap = all->reads_ion_slopes = true;
    for (int32_t m = 0; m < all->count; m++) {
        cr_binding *binding = &all->of[m];
        binding->live = binding->erev_reached = model->mechanisms[m].kind == CR_ION;
        for (int32_t v = 0; binding->module && v < binding->info->variable_count; v++) {
            bool is_field = binding->info->variables[v].scope == NMODL_FIELD && binding->columns[v] >= 0;
            binding->uses[v].uniform &= !is_field;
            binding->uses[v].observed |= is_field;
        }
    }
}

static bool same_uses(const cr_binding *a, const cr_binding *b)
{
    for (int32_t v = 0; v < a->info->variable_count; v++) {
        nmodl_use x = a->uses[v];
        nmodl_use y = b->uses[v];
        if (x.uniform != y.uniform || x.replica_shared != y.replica_shared || x.observed != y.observed ||
            x.after_last_steps != y.after_last_steps || x.driven != y.driven || x.lags != y.lags ||
            x.varied != y.varied || x.setting != y.setting || x.per_instance != y.per_instance ||
            x.copies != y.copies || x.has_data != y.has_data || x.copies_differ != y.copies_differ ||
            x.in_unison != y.in_unison)
            return false;
    }
    return a->activity.weights == b->activity.weights && a->activity.shape == b->activity.shape &&
           memcmp(a->activity.ions, b->activity.ions, sizeof a->activity.ions) == 0;
}

/* `earlier`, if not NULL, was emitted with the same prefix and mode. */
static cr_status emit(int32_t m, cr_binding_mode mode, cr_binding *earlier, cr_binding *binding,
                      cr_error *err)
{
    if (earlier && earlier->code.source && same_uses(binding, earlier)) {
        binding->code = earlier->code;
        earlier->code = (nmodl_code){0};
        return CR_OK;
    }
    char prefix[32];
    snprintf(prefix, sizeof prefix, "m%d_", m);
    nmodl_request request = {.prefix = prefix,
                             .activity = mode.adjoint ? &binding->activity : NULL,
                             .uses = binding->uses,
                             .exact = mode.exact,
                             .initial = mode.initial,
                             .second_order = mode.second_order,
                             .defers = true,
                             .vectors = !mode.on_gpu && !mode.initial,
                             .interpolates = mode.interpolates};
    nmodl_error cause;
    nmodl_status status = nmodl_emit(binding->module, &request, &binding->code, &cause);
    return status == NMODL_OK ? CR_OK : cr_translation_failure(status, &cause, err);
}

/* Checks the layout of a FUNCTION_TABLE's data: the number of arguments, for each its number of points and
 * those points, and then a value for each combination. */
static bool is_function_table(const cr_global *data)
{
    double arguments = data->values[0];
    if (!(arguments >= 0 && arguments <= 8))
        return false;
    double at = 1;
    double points = 1;
    for (int k = 0; k < (int)arguments; k++) {
        double count = at < data->length ? data->values[(int32_t)at] : 0;
        if (!(count >= 1 && count <= data->length) || count != (int32_t)count)
            return false;
        points *= count;
        at += 1 + count;
    }
    return at + points == data->length;
}

/* Whether a search along some axis could end anywhere. One that falls from end to end is never searched. */
static bool has_unsorted_axis(const cr_global *data)
{
    const double *axis = data->values + 1;
    for (int k = 0; k < (int)data->values[0]; k++, axis += 1 + (int32_t)axis[0])
        for (int32_t point = 2; point <= axis[0]; point++)
            if (axis[point] < axis[point - 1] && axis[1] < axis[(int32_t)axis[0]])
                return true;
    return false;
}

static cr_status size_storage(const cr_model *model, const cr_mechanism *mechanism, cr_binding *binding,
                              cr_error *err)
{
    const nmodl_info *info = binding->info;
    binding->column_count = binding->code.column_count;
    binding->movable = info->moves_self ? binding->column_count++ : -1;
    binding->geometry = info->diffusing_count ? binding->column_count : -1;
    binding->column_count += info->diffusing_count ? 2 : 0;
    int32_t length = 0;
    if (info->diffusing_count &&
        (cr_mechanism_find_column(mechanism, "_diffusion", &length) < 0 || length != 3))
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "LONGITUDINAL_DIFFUSION needs the lengths of sections, which this model lacks");
    binding->shared_count = binding->code.shared_count;
    for (int32_t v = 0; v < info->variable_count; v++) {
        const nmodl_variable *variable = &info->variables[v];
        const cr_global *data =
            variable->scope == NMODL_FUNCTION_TABLE ? cr_model_find_global(model, variable->name) : NULL;
        if (data && !is_function_table(data))
            return cr_error_set(err, CR_ERR_INPUT, "the data of %s is not a table", variable->name);
        if (data && has_unsorted_axis(data))
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "the arguments of %s do not ascend", variable->name);
        binding->shared_count += data ? data->length : 0;
    }
    for (int entry = 0; entry < NMODL_ENTRY_COUNT; entry++) {
        bool looped = entry != NMODL_PREPARE && entry != NMODL_RECEIVE;
        if (!looped || !binding->code.entries[entry].present)
            continue;
        binding->scalar |= !binding->code.entries[entry].pure;
        binding->ordered |= cr_binding_is_ordered(binding, (nmodl_entry)entry);
    }
    return CR_OK;
}

/* An EXTERNAL takes its owner's value from before the run, so the owner must not change it. */
static cr_status check_externals(const cr_bindings *all, const cr_binding *reader, cr_error *err)
{
    for (int32_t v = 0; v < reader->info->variable_count; v++) {
        const nmodl_variable *external = &reader->info->variables[v];
        for (int32_t m = 0; external->is_external && m < all->count; m++) {
            const cr_binding *owner = &all->of[m];
            for (int32_t w = 0; owner->module && w < owner->info->variable_count; w++)
                if (owner->code.locations[w].written &&
                    strcmp(owner->info->variables[w].name, external->name) == 0)
                    return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                        "mechanism %s: its EXTERNAL %s is written by %s during the run",
                                        reader->info->name, external->name, owner->info->name);
        }
    }
    return CR_OK;
}

/* Keeps in memory the GLOBALs of other mechanisms that `reader` names as EXTERNAL. */
static void observe_externals(cr_bindings *all, const cr_binding *reader)
{
    for (int32_t v = 0; v < reader->info->variable_count; v++)
        for (int32_t m = 0; reader->info->variables[v].is_external && m < all->count; m++)
            for (int32_t w = 0; all->of[m].module && w < all->of[m].info->variable_count; w++)
                if (strcmp(all->of[m].info->variables[w].name, reader->info->variables[v].name) == 0)
                    all->of[m].uses[w].observed |= !all->of[m].info->variables[w].is_external;
}

static cr_status describe(const cr_model *model, int32_t m, const bool *differing, cr_binding *earlier,
                          cr_bindings *all, cr_error *err)
{
    const cr_mechanism *mechanism = &model->mechanisms[m];
    cr_binding *binding = &all->of[m];
    binding->text = cr_arena_string(&all->arena, mechanism->mod_text);
    CR_TRY(cr_arena_check(&all->arena, "a MOD text", err));
    CR_TRY(parse(mechanism, earlier, binding, err));
    binding->uses = CR_NEW(&all->arena, nmodl_use, binding->info->variable_count);
    binding->columns = CR_NEW(&all->arena, int32_t, binding->info->variable_count);
    CR_TRY(cr_arena_check(&all->arena, "a mechanism", err));
    CR_TRY(check_needs(model, all->mode, binding->info, err));
    CR_TRY(find_ions(model, all, binding, err));
    CR_TRY(find_variables(model, mechanism, differing, all->mode, earlier, binding, err));
    return cr_bind_threads(model, mechanism, earlier, &all->arena, binding, err);
}

cr_status cr_bindings_make(const cr_model *model, const cr_differences *differences, cr_binding_mode mode,
                           cr_bindings *previous, cr_bindings *out, cr_error *err)
{
    /* Values start as shared by all replicas; the later stages clear the flag of any that can differ. */
    *out = (cr_bindings){
        .mode = mode, .replica_shared_cm = mode.replicated, .replica_shared_weights = mode.replicated};
    out->of = CR_NEW(&out->arena, cr_binding, model->mechanism_count);
    cr_binding **earlier = CR_NEW(&out->arena, cr_binding *, model->mechanism_count);
    CR_TRY(cr_arena_check(&out->arena, "the mechanisms", err));
    out->count = model->mechanism_count;
    for (int32_t m = 0; m < out->count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        out->of[m].replica_shared = mechanism->kind == CR_ION && mode.replicated;
        if (!cr_kind_has_text(mechanism->kind) || !mechanism->count)
            continue;
        earlier[m] = mechanism->mod_text ? find_previous(previous, mechanism->mod_text) : NULL;
        if (describe(model, m, cr_differing_columns(differences, m), earlier[m], out, err) != CR_OK)
            return cr_error_prefix(err, "mechanism %s", mechanism->name);
    }
    CR_EACH_REF (at, model) {
        if (at.role == CR_ROLE_POINTER)
            CR_TRY(note_pointer(out, at, err));
        if (cr_ref_is_written(out, at) && at.ref->owner >= 0)
            out->of[at.ref->owner].driven = true;
        out->voltage_driven |= cr_ref_is_written(out, at) && at.ref->owner == CR_REF_VOLTAGE;
        if (at.role != CR_ROLE_PROCESS)
            CR_TRY(note_use(model, out, at, err));
    }
    for (int32_t k = 0; k < mode.driven_count; k++) { /* one that the text does not use stays out of reach */
        cr_ref ref = mode.driven[k];
        out->of[ref.owner].driven = true;
        note_use(model, out, (cr_ref_site){.ref = &ref, .role = CR_ROLE_DRIVEN, .table = -1}, &(cr_error){0});
    }
    if (mode.keeps_program)
        cr_keep_stores(previous, out);
    if (mode.general)
        generalise(model, out);
    for (int32_t m = 0; m < out->count; m++)
        if (out->of[m].module)
            observe_externals(out, &out->of[m]);

    if (mode.adjoint)
        CR_TRY(cr_bind_parameters(model, mode.parameters, out, err));
    bool same_mode = mode.exact == previous->mode.exact && mode.adjoint == previous->mode.adjoint &&
                     mode.initial == previous->mode.initial &&
                     mode.second_order == previous->mode.second_order;
    for (int32_t m = 0; m < out->count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        cr_binding *binding = &out->of[m];
        bool in_place = same_mode && m < previous->count && earlier[m] == &previous->of[m];
        if (binding->module && (emit(m, mode, in_place ? earlier[m] : NULL, binding, err) != CR_OK ||
                                size_storage(model, mechanism, binding, err) != CR_OK))
            return cr_error_prefix(err, "mechanism %s", mechanism->name);
        if (binding->code.constant_count > binding->code.scalar_constant_count) /* aligns a TABLE's pairs */
            out->constant_count += out->constant_count % 2;
        binding->constants = out->constant_count;
        binding->scalar_constant_count =
            mechanism->kind == CR_ION ? CR_ION_CONSTANTS : binding->code.scalar_constant_count;
        out->constant_count += mechanism->kind == CR_ION ? CR_ION_CONSTANTS : binding->code.constant_count;
    }
    if (mode.adjoint && !mode.parameters->are_derived)
        CR_TRY(cr_check_parameters(model, mode.parameters, out, err));
    cr_bind_invariants(model, differences, out);
    CR_TRY(cr_bind_layers(model, differences, out, err));
    for (int32_t m = 0; m < out->count && !mode.initial; m++)
        if (out->of[m].module)
            CR_TRY(check_externals(out, &out->of[m], err));
    return CR_OK;
}

void cr_bindings_release(cr_bindings *bindings)
{
    for (int32_t m = 0; m < bindings->count; m++) {
        nmodl_code_release(&bindings->of[m].code);
        nmodl_module_destroy(bindings->of[m].module);
    }
    cr_arena_release(&bindings->arena);
    *bindings = (cr_bindings){0};
}
