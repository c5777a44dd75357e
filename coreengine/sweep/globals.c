/* Turns a varied GLOBAL into a field named _global_NAME, where its mechanism's code allows that. */
#include "coreengine/sweep/globals.h"

#include "coreengine/base/text.h"
#include "coreengine/model/mod_queries.h"

#include <stdlib.h>
#include <string.h>

static const char purpose[] = "the GLOBALs of a sweep", field_prefix[] = "_global_";

static int find_global(const nmodl_info *info, const char *name)
{
    for (int v = 0; v < info->variable_count; v++)
        if (info->variables[v].scope == NMODL_GLOBAL && strcmp(info->variables[v].name, name) == 0)
            return v;
    return -1;
}

static bool is_local_already(const cr_mechanism *mechanism, const char *name)
{
    size_t length = strlen(field_prefix);
    for (int32_t f = 0; f < mechanism->field_count; f++)
        if (strncmp(mechanism->fields[f].name, field_prefix, length) == 0 &&
            strcmp(mechanism->fields[f].name + length, name) == 0)
            return true;
    return false;
}

/* Whether instances can each have their own value of a GLOBAL: not if the code writes it, or derives another
 * GLOBAL from it that they would then disagree on. */
static bool can_differ(const cr_mechanism *mechanism, const nmodl_module *module, int variable)
{
    const nmodl_info *info = nmodl_module_info(module);
    const nmodl_variable *global = &info->variables[variable];
    nmodl_use *uses = calloc((size_t)info->variable_count, sizeof *uses);
    bool can = uses && !global->is_external && !global->is_switch && !info->runs_verbatim;
    for (int v = 0; can && v < info->variable_count; v++)
        uses[v].per_instance = v == variable || is_local_already(mechanism, info->variables[v].name);
    for (int initial = 0; can && initial < 2; initial++) {
        nmodl_code code = {0};
        nmodl_error ignored;
        nmodl_request request = {.prefix = "m_", .uses = uses, .initial = initial};
        can = nmodl_emit(module, &request, &code, &ignored) == NMODL_OK && !code.carries_globals &&
              !code.locations[variable].written;
        nmodl_code_release(&code);
    }
    free(uses);
    return can;
}

/* The one mechanism that names the global, if its instances can each have their own; else -1. The engine
 * itself reads celsius and the ions' defaults. */
static int32_t sole_owner(const cr_model *model, const cr_global *global)
{
    int32_t owner = -1;
    bool can = global->length == 1 && strcmp(global->name, "celsius") != 0 && !strstr(global->name, "_ion");
    for (int32_t m = 0; can && m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        nmodl_module *module = NULL;
        cr_error ignored;
        if (!mechanism->mod_text || !mechanism->count)
            continue;
        can = cr_mod_parse(mechanism, &module, &ignored) == CR_OK;
        int variable = can ? find_global(nmodl_module_info(module), global->name) : -1;
        if (variable >= 0) {
            can = owner < 0 && !is_local_already(mechanism, global->name) &&
                  can_differ(mechanism, module, variable);
            owner = m;
        }
        nmodl_module_destroy(module);
    }
    return can ? owner : -1;
}

/* Gives the GLOBAL of variation `index` a field in mechanism `owner`, and replaces the variation with one for
 * each instance. */
static cr_status localise(cr_model *model, cr_sweep *sweep, int32_t index, int32_t owner, cr_error *err)
{
    cr_mechanism *mechanism = &model->mechanisms[owner];
    cr_variations *variations = &sweep->variations;
    cr_variation old = variations->all[index];
    cr_variation *all = CR_NEW(&model->arena, cr_variation, variations->count + mechanism->count);
    cr_field field = {cr_text_format(&model->arena, "%s%s", field_prefix, model->globals[old.index].name), 1};
    CR_TRY(cr_mechanism_add_fields(&model->arena, mechanism, &field, 1, err));
    memcpy(all, variations->all, (size_t)variations->count * sizeof *all);
    for (int32_t i = 0; i < mechanism->count; i++)
        all[i ? variations->count++ : index] = (cr_variation){CR_VARY_REF,
                                                              {owner, mechanism->column_count - 1, i},
                                                              .values = old.values,
                                                              .stride = old.stride,
                                                              .gradients = old.gradients};
    variations->all = all;
    return CR_OK;
}

cr_status cr_sweep_localise_globals(cr_model *model, cr_sweep *sweep, cr_error *err)
{
    model->mechanisms = cr_arena_copy(&model->arena, model->mechanisms, (size_t)model->mechanism_count,
                                      sizeof *model->mechanisms);
    CR_TRY(cr_arena_check(&model->arena, purpose, err));
    for (int32_t v = 0; v < sweep->variations.count; v++) {
        const cr_variation *one = &sweep->variations.all[v];
        int32_t owner = one->kind == CR_VARY_GLOBAL ? sole_owner(model, &model->globals[one->index]) : -1;
        if (owner >= 0)
            CR_TRY(localise(model, sweep, v, owner, err));
    }
    return CR_OK;
}
