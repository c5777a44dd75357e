#include "coreengine/model/mod_queries.h"

#include <string.h>

cr_status cr_mod_parse(const cr_mechanism *mechanism, nmodl_module **out, cr_error *err)
{
    nmodl_error cause;
    const char *path = mechanism->mod_path ? mechanism->mod_path : mechanism->name;
    nmodl_status status =
        nmodl_parse(mechanism->mod_text, strlen(mechanism->mod_text), path, false, out, &cause);
    if (status == NMODL_OK)
        return CR_OK;
    *out = NULL;
    cr_status ours = status == NMODL_UNSUPPORTED ? CR_ERR_UNSUPPORTED : CR_ERR_INPUT;
    return cr_error_set(err, ours, "%s", cause.message);
}

bool cr_mod_has_external(const cr_mechanism *mechanism)
{
    nmodl_module *module = NULL;
    cr_error ignored;
    if (!mechanism->mod_text || cr_mod_parse(mechanism, &module, &ignored) != CR_OK)
        return false;
    const nmodl_info *info = nmodl_module_info(module);
    bool found = false;
    for (int k = 0; k < info->variable_count; k++)
        found |= info->variables[k].is_external;
    nmodl_module_destroy(module);
    return found;
}

/* NULL if there is no code. */
static nmodl_module *translate(const cr_mechanism *mechanism, nmodl_code *code)
{
    nmodl_module *module = NULL;
    cr_error ignored;
    nmodl_error also_ignored;
    *code = (nmodl_code){0};
    if (!mechanism->mod_text || cr_mod_parse(mechanism, &module, &ignored) != CR_OK)
        return NULL;
    if (nmodl_emit(module, &(nmodl_request){.prefix = "m_", .initial = true}, code, &also_ignored) ==
        NMODL_OK)
        return module;
    nmodl_module_destroy(module);
    return NULL;
}

bool cr_mod_carries_globals(const cr_mechanism *mechanism)
{
    nmodl_code code;
    nmodl_module *module = translate(mechanism, &code);
    if (!module)
        return false;
    bool carries = code.carries_globals;
    nmodl_code_release(&code);
    nmodl_module_destroy(module);
    return carries;
}

bool cr_mod_reads_global(const cr_mechanism *mechanism, const char *name)
{
    nmodl_code code;
    nmodl_module *module = translate(mechanism, &code);
    if (!module)
        return false;
    const nmodl_info *info = nmodl_module_info(module);
    bool reads = false;
    for (int k = 0; k < info->variable_count; k++)
        reads |= info->variables[k].scope != NMODL_FIELD && code.locations[k].read &&
                 strcmp(info->variables[k].name, name) == 0;
    nmodl_code_release(&code);
    nmodl_module_destroy(module);
    return reads;
}

static bool is_missing(const cr_mechanism *mechanism, const nmodl_variable *variable)
{
    return variable->scope == NMODL_FIELD && cr_mechanism_find_column(mechanism, variable->name, NULL) < 0;
}

static cr_status append_fields(cr_arena *arena, cr_mechanism *mechanism, const nmodl_info *info,
                               cr_error *err)
{
    int64_t columns = mechanism->column_count;
    if (info->diffusing_count && cr_mechanism_find_column(mechanism, "_diffusion", NULL) < 0)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "mechanism %s: LONGITUDINAL_DIFFUSION needs the geometry that only "
                            "corerun.write_dataset saves",
                            mechanism->name);
    for (const nmodl_variable *v = info->variables; v < info->variables + info->variable_count; v++) {
        if (is_missing(mechanism, v) && v->is_random)
            return cr_error_set(err, CR_ERR_INPUT, "mechanism %s: the RANDOM variable %s needs its field",
                                mechanism->name, v->name);
        columns += is_missing(mechanism, v) ? v->length : 0;
    }
    if (columns == mechanism->column_count)
        return CR_OK;
    if (columns > 1 << 24)
        return cr_error_set(err, CR_ERR_INPUT, "mechanism %s: its arrays are absurdly long", mechanism->name);
    cr_mechanism whole = *mechanism;
    size_t count = (size_t)whole.count;
    whole.fields = CR_NEW(arena, cr_field, whole.field_count + info->variable_count);
    whole.data = CR_NEW(arena, double, (size_t)columns *count);
    CR_TRY(cr_arena_check(arena, mechanism->name, err));
    for (int32_t f = 0; f < whole.field_count; f++)
        whole.fields[f] = mechanism->fields[f];
    for (size_t k = 0; k < (size_t)whole.column_count * count; k++)
        whole.data[k] = mechanism->data[k];
    for (const nmodl_variable *v = info->variables; v < info->variables + info->variable_count; v++) {
        if (!is_missing(mechanism, v))
            continue;
        whole.fields[whole.field_count++] = (cr_field){cr_arena_string(arena, v->name), v->length};
        for (size_t k = 0; k < (size_t)v->length * count; k++)
            whole.data[(size_t)whole.column_count * count + k] = v->initial;
        whole.column_count += v->length;
    }
    *mechanism = whole;
    return cr_arena_check(arena, mechanism->name, err);
}

cr_status cr_mod_complete_fields(cr_arena *arena, cr_mechanism *mechanism, cr_error *err)
{
    if (!mechanism->mod_text)
        return CR_OK;
    nmodl_module *module = NULL;
    CR_TRY(cr_mod_parse(mechanism, &module, err));
    cr_status status = append_fields(arena, mechanism, nmodl_module_info(module), err);
    nmodl_module_destroy(module);
    return status;
}
