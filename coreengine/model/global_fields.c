#include "coreengine/model/global_fields.h"

#include "coreengine/base/text.h"
#include "coreengine/model/ion_style.h"
#include "coreengine/model/mod_queries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int32_t cr_global_column(const cr_mechanism *mechanism, const char *name)
{
    char field[256];
    snprintf(field, sizeof field, CR_GLOBAL_FIELD "%s", name);
    return cr_mechanism_find_column(mechanism, field, NULL);
}

static int find_global(const nmodl_info *info, const char *name)
{
    for (int v = 0; v < info->variable_count; v++)
        if (info->variables[v].scope == NMODL_GLOBAL && strcmp(info->variables[v].name, name) == 0)
            return v;
    return -1;
}

typedef struct {
    bool translates, carries_globals;
    nmodl_location location;
} trial;

static trial try_code(const nmodl_module *module, const nmodl_use *uses, int variable, bool initial)
{
    nmodl_code code = {0};
    nmodl_request request = {.prefix = "m_", .uses = uses, .initial = initial};
    nmodl_error ignored;
    trial result = {.translates = nmodl_emit(module, &request, &code, &ignored) == NMODL_OK};
    if (result.translates)
        result = (trial){true, code.carries_globals, code.locations[variable]};
    nmodl_code_release(&code);
    return result;
}

static bool runs_apart(const nmodl_module *module, const nmodl_use *uses, int variable)
{
    trial steps = try_code(module, uses, variable, false);
    return steps.translates && !steps.carries_globals;
}

/* Instances cannot differ in a GLOBAL from which the code derives another that they would then disagree on.
 */
static cr_global_use classify(const cr_mechanism *mechanism, const nmodl_module *module, nmodl_use *uses,
                              int variable, bool is_played, bool initial)
{
    const nmodl_info *info = nmodl_module_info(module);
    const nmodl_variable *global = &info->variables[variable];
    for (int v = 0; v < info->variable_count; v++) {
        uses[v].per_instance = v == variable || cr_global_column(mechanism, info->variables[v].name) >= 0;
        uses[v].in_unison = uses[v].per_instance && is_played;
    }
    uses[variable].observed = true; /* or a write that nothing reads would be dropped */
    trial own = try_code(module, uses, variable, initial);
    if (!own.translates)
        return CR_GLOBAL_WRITTEN;
    bool can_differ = !own.carries_globals && global->length == 1 && !global->is_external &&
                      !global->is_switch && !info->runs_verbatim;
    if (own.location.written)
        return can_differ && own.location.complete ? CR_GLOBAL_REWRITTEN : CR_GLOBAL_WRITTEN;
    uses[variable].observed = false;
    uses[variable].driven = is_played;
    if (!can_differ)
        return CR_GLOBAL_COMMON;
    if (!(is_played || initial) || runs_apart(module, uses, variable))
        return CR_GLOBAL_READ;
    uses[variable].lags = true;
    return is_played && runs_apart(module, uses, variable) ? CR_GLOBAL_TABLED : CR_GLOBAL_COMMON;
}

cr_global_use cr_global_use_in(const cr_model *model, int32_t m, const char *name, bool is_played,
                               bool initial)
{
    const cr_mechanism *mechanism = &model->mechanisms[m];
    nmodl_module *module = NULL;
    if (cr_ion_reads_global(mechanism, name))
        return strcmp(name, "celsius") == 0 ? CR_GLOBAL_READ : CR_GLOBAL_COMMON;
    if (!mechanism->mod_text || !mechanism->count)
        return CR_GLOBAL_UNNAMED;
    if (cr_mod_parse(mechanism, &module, &(cr_error){0}) != CR_OK)
        return CR_GLOBAL_WRITTEN;
    const nmodl_info *info = nmodl_module_info(module);
    int variable = find_global(info, name);
    nmodl_use *uses = variable < 0 ? NULL : calloc((size_t)info->variable_count, sizeof *uses);
    for (int v = 0; uses && is_played && v < info->variable_count; v++) {
        const cr_global *global =
            info->variables[v].is_switch ? cr_model_find_global(model, info->variables[v].name) : NULL;
        if (global && v != variable)
            uses[v].setting = global->values[0] != 0 ? NMODL_NONZERO : NMODL_ZERO;
    }
    cr_global_use use = variable < 0 ? CR_GLOBAL_UNNAMED
                        : uses       ? classify(mechanism, module, uses, variable, is_played, initial)
                                     : CR_GLOBAL_WRITTEN;
    free(uses);
    nmodl_module_destroy(module);
    return use;
}

cr_status cr_add_global_field(cr_arena *arena, cr_mechanism *mechanism, const cr_global *global,
                              cr_error *err)
{
    if (cr_global_column(mechanism, global->name) >= 0)
        return CR_OK;
    cr_field field = {cr_text_format(arena, CR_GLOBAL_FIELD "%s", global->name), 1};
    CR_TRY(cr_mechanism_add_fields(arena, mechanism, &field, 1, err));
    double *values = mechanism->data + (size_t)(mechanism->column_count - 1) * (size_t)mechanism->count;
    for (int32_t i = 0; i < mechanism->count; i++)
        values[i] = global->values[0];
    return CR_OK;
}
