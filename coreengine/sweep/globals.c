/* Turns a varied GLOBAL into a field named _global_NAME, where its mechanism's code allows that. */
#include "coreengine/sweep/globals.h"

#include "coreengine/model/global_fields.h"

#include <string.h>

static const char purpose[] = "the GLOBALs of a sweep";

/* The one mechanism that names the global, if its instances can each have their own; else -1. The engine
 * itself reads celsius and the ions' defaults. */
static int32_t sole_owner(const cr_model *model, const cr_global *global)
{
    int32_t owner = -1;
    bool can = global->length == 1 && strcmp(global->name, "celsius") != 0 && !strstr(global->name, "_ion");
    for (int32_t m = 0; can && m < model->mechanism_count; m++) {
        cr_global_use use = cr_global_use_in(model, m, global->name, false, true);
        if (use == CR_GLOBAL_UNNAMED)
            continue;
        can = owner < 0 && use == CR_GLOBAL_READ && cr_global_column(&model->mechanisms[m], global->name) < 0;
        owner = m;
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
    CR_TRY(cr_arena_check(&model->arena, purpose, err));
    CR_TRY(cr_add_global_field(&model->arena, mechanism, &model->globals[old.index], err));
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
