/* Answers questions about a mechanism by parsing or translating its MOD text. */
#include "coreengine/model/mod_queries.h"

#include "coreengine/model/trim.h"

#include <string.h>

cr_status cr_translation_failure(nmodl_status status, const nmodl_error *cause, cr_error *err)
{
    cr_status kind = status == NMODL_NO_MEMORY     ? CR_ERR_MEMORY
                     : status == NMODL_UNSUPPORTED ? CR_ERR_UNSUPPORTED
                                                   : CR_ERR_INPUT;
    return cr_error_set(err, kind, "%s", cause->message);
}

cr_status cr_mod_parse(const cr_mechanism *mechanism, nmodl_module **out, cr_error *err)
{
    nmodl_error cause;
    const char *path = mechanism->mod_path ? mechanism->mod_path : mechanism->name;
    nmodl_status status =
        nmodl_parse(mechanism->mod_text, strlen(mechanism->mod_text), path, false, out, &cause);
    if (status == NMODL_OK)
        return CR_OK;
    *out = NULL;
    return cr_translation_failure(status, &cause, err);
}

typedef enum { HAS_EXTERNAL, CARRIES_GLOBALS, RUNS_VERBATIM } question;

static bool ask(const cr_mechanism *mechanism, question asked)
{
    nmodl_module *module = NULL;
    cr_error failure = {0};
    if (!mechanism->mod_text || cr_mod_parse(mechanism, &module, &failure) != CR_OK)
        return failure.status == CR_ERR_MEMORY;
    if (asked == RUNS_VERBATIM) {
        bool runs = nmodl_module_info(module)->runs_verbatim;
        nmodl_module_destroy(module);
        return runs;
    }
    nmodl_code code = {0};
    nmodl_error ignored;
    nmodl_request request = {.prefix = "m_", .initial = true};
    nmodl_status status = asked == HAS_EXTERNAL ? NMODL_OK : nmodl_emit(module, &request, &code, &ignored);
    bool yes =
        status == NMODL_OK ? asked == CARRIES_GLOBALS && code.carries_globals : status == NMODL_NO_MEMORY;
    const nmodl_info *info = nmodl_module_info(module);
    for (int k = 0; asked == HAS_EXTERNAL && k < info->variable_count; k++)
        yes |= info->variables[k].is_external;
    nmodl_code_release(&code);
    nmodl_module_destroy(module);
    return yes;
}

bool cr_mod_has_external(const cr_mechanism *mechanism)
{
    return ask(mechanism, HAS_EXTERNAL);
}

bool cr_mod_carries_globals(const cr_mechanism *mechanism)
{
    return ask(mechanism, CARRIES_GLOBALS);
}

bool cr_mod_runs_verbatim(const cr_mechanism *mechanism)
{
    return ask(mechanism, RUNS_VERBATIM);
}

cr_status cr_mod_list_read_globals(const cr_mechanism *mechanism, cr_arena *arena, cr_list *names,
                                   cr_error *err)
{
    nmodl_module *module = NULL;
    cr_error failure = {0};
    if (!mechanism->mod_text || cr_mod_parse(mechanism, &module, &failure) != CR_OK)
        return failure.status == CR_ERR_MEMORY ? (*err = failure).status : CR_OK;
    nmodl_code code = {0};
    nmodl_error cause;
    nmodl_status status =
        nmodl_emit(module, &(nmodl_request){.prefix = "m_", .initial = true}, &code, &cause);
    const nmodl_info *info = nmodl_module_info(module);
    for (int k = 0; status == NMODL_OK && k < info->variable_count; k++)
        if (info->variables[k].scope != NMODL_FIELD && code.locations[k].read)
            CR_APPEND(names, arena, const char *, cr_arena_string(arena, info->variables[k].name));
    nmodl_code_release(&code);
    nmodl_module_destroy(module);
    return status == NMODL_NO_MEMORY ? cr_translation_failure(status, &cause, err)
                                     : cr_arena_check(arena, mechanism->name, err);
}

static bool is_missing(const cr_mechanism *mechanism, const nmodl_variable *variable)
{
    return variable->scope == NMODL_FIELD && !variable->is_block &&
           cr_mechanism_find_column(mechanism, variable->name, NULL) < 0;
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
    const cr_mechanism before = *mechanism;
    cr_field *missing = CR_NEW(arena, cr_field, info->variable_count);
    CR_TRY(cr_arena_check(arena, mechanism->name, err));
    int32_t count = 0;
    for (const nmodl_variable *v = info->variables; v < info->variables + info->variable_count; v++)
        if (is_missing(&before, v))
            missing[count++] = (cr_field){v->name, v->length};
    CR_TRY(cr_mechanism_add_fields(arena, mechanism, missing, count, err));
    size_t at = (size_t)before.column_count * (size_t)before.count;
    cr_trim_discard(before.data, at * sizeof(double));
    for (const nmodl_variable *v = info->variables; v < info->variables + info->variable_count; v++)
        for (int64_t k = is_missing(&before, v) ? (int64_t)v->length * before.count : 0; k > 0; k--)
            mechanism->data[at++] = v->initial;
    return CR_OK;
}

cr_status cr_mechanism_complete(cr_arena *arena, cr_mechanism *mechanism, cr_error *err)
{
    if (!mechanism->mod_text)
        return CR_OK;
    nmodl_module *module = NULL;
    CR_TRY(cr_mod_parse(mechanism, &module, err));
    cr_status status = append_fields(arena, mechanism, nmodl_module_info(module), err);
    nmodl_module_destroy(module);
    return status;
}
