/* Computes a mechanism's file-level LOCALs when the model lacks them, by initialising a model of one
 * compartment with one instance of the mechanism. */
#include "coreengine/base/warning.h"
#include "coreengine/runtime/engine_impl.h"

#include <math.h>

static cr_mechanism lone_instance(cr_arena *arena, const char *name, cr_mechanism_kind kind, int32_t columns)
{
    return (cr_mechanism){.name = cr_arena_string(arena, name),
                          .kind = kind,
                          .count = 1,
                          .node = CR_NEW(arena, int32_t, 1),
                          .column_count = columns,
                          .data = CR_NEW(arena, double, columns)};
}

/* Gives the model its one node, and room for the ions and the mechanism. */
static cr_status add_compartment(cr_model *model, int ion_count, cr_error *err)
{
    cr_arena *arena = &model->arena;
    double *numbers = cr_arena_copy(arena, (const double[]){0, 100, -65, 1}, 4, sizeof(double));
    int32_t *parent = cr_arena_copy(arena, &(int32_t){-1}, 1, sizeof(int32_t));
    model->mechanisms = CR_NEW(arena, cr_mechanism, ion_count + 1);
    CR_TRY(cr_arena_check(arena, "a mechanism", err));
    model->nodes = (cr_nodes){1, parent, numbers, numbers, numbers + 1, numbers + 2, numbers + 3, NULL};
    model->mechanism_count = ion_count + 1;
    return CR_OK;
}

static cr_status copy_instance(cr_model *model, const cr_mechanism *from, int32_t instance, cr_mechanism *to,
                               cr_error *err)
{
    *to = lone_instance(&model->arena, from->name, from->kind, from->column_count);
    CR_TRY(cr_arena_check(&model->arena, "a mechanism", err));
    to->mod_text = from->mod_text;
    to->mod_path = from->mod_path;
    to->valence = from->valence;
    to->field_count = from->field_count;
    to->fields = from->fields;
    for (int32_t column = 0; column < from->column_count; column++)
        to->data[column] = from->data[(size_t)column * (size_t)from->count + (size_t)instance];
    int32_t diffusion = cr_mechanism_find_column(to, "_diffusion", NULL);
    if (diffusion >= 0)
        to->data[diffusion] = -1;
    return CR_OK;
}

/* Points each POINTER of the copy at a scalar that holds the original target's value. */
static cr_status copy_pointers(const cr_model *model, const cr_mechanism *from, cr_model *copy,
                               cr_mechanism *to, cr_error *err)
{
    copy->scalar_count = to->pointer_count = from->pointer_count;
    copy->scalars = CR_NEW(&copy->arena, double, from->pointer_count);
    to->pointers = CR_NEW(&copy->arena, cr_ref, from->pointer_count);
    CR_TRY(cr_arena_check(&copy->arena, "a mechanism", err));
    for (int32_t p = 0; p < from->pointer_count; p++) {
        const double *value = cr_model_locate(model, from->pointers[(size_t)p * (size_t)from->count]);
        to->pointers[p] = (cr_ref){value ? CR_REF_SCALAR : CR_REF_NONE, 0, p};
        copy->scalars[p] = value ? *value : 0;
    }
    return CR_OK;
}

static cr_status copy_first_instance(const cr_engine *engine, int32_t m, cr_model *copy, cr_error *err)
{
    const cr_model *model = engine->model;
    const cr_mechanism *mechanism = &model->mechanisms[m];
    const cr_binding *binding = &engine->bindings.of[m];
    int ion_count = binding->info->ion_count;
    CR_TRY(add_compartment(copy, ion_count, err));
    copy->dt = model->dt;
    int32_t node = mechanism->node ? mechanism->node[0] : -1;
    if (node >= 0) {
        copy->nodes.v[0] = model->nodes.v[node];
        copy->nodes.area[0] = model->nodes.area[node];
        copy->nodes.diam[0] = model->nodes.diam ? model->nodes.diam[node] : 1;
    }
    for (int k = 0; k < ion_count; k++) {
        const cr_mechanism *ion = &model->mechanisms[binding->ions[k]];
        int32_t instance = ion->count - 1;
        while (instance > 0 && ion->node[instance] != node)
            instance--;
        CR_TRY(copy_instance(copy, ion, instance, &copy->mechanisms[k], err));
    }
    CR_TRY(copy_instance(copy, mechanism, 0, &copy->mechanisms[ion_count], err));
    for (int32_t g = 0; g < model->global_count; g++)
        CR_TRY(cr_model_set_global(copy, model->globals[g].name, model->globals[g].values,
                                   model->globals[g].length, err));
    return copy_pointers(model, mechanism, copy, &copy->mechanisms[ion_count], err);
}

static bool is_missing_local(const cr_engine *engine, int32_t m, int32_t v)
{
    const cr_binding *binding = &engine->bindings.of[m];
    return binding->info->variables[v].scope == NMODL_FILE_LOCAL && binding->code.locations[v].read &&
           binding->code.locations[v].storage != NMODL_NOWHERE && !engine->global_values[m][v];
}

static cr_status recompute(cr_engine *engine, int32_t m, cr_model *copy, cr_error *err)
{
    const nmodl_info *info = engine->bindings.of[m].info;
    cr_engine_options options = engine->options;
    options.exchange = NULL;
    options.quiet = true;
    cr_engine *helper = NULL;
    CR_TRY(copy_first_instance(engine, m, copy, err));
    CR_TRY(cr_engine_create(&options, &helper, err));
    cr_status status = cr_engine_initialise(helper, copy, NAN, NULL, err);
    cr_engine_destroy(helper);
    CR_TRY(status);
    for (int32_t v = 0; v < info->variable_count; v++) {
        const cr_global *found =
            is_missing_local(engine, m, v) ? cr_model_find_global(copy, info->variables[v].name) : NULL;
        if (found)
            engine->global_values[m][v] =
                cr_arena_copy(&engine->loaded, found->values, (size_t)found->length, sizeof(double));
    }
    return cr_arena_check(&engine->loaded, "a mechanism", err);
}

cr_status cr_engine_recompute_locals(cr_engine *engine, cr_error *err)
{
    bool warned = engine->warned_of_locals;
    for (int32_t m = 0; m < engine->bindings.count; m++) {
        const nmodl_info *info = engine->bindings.of[m].info;
        bool missing = false;
        for (int32_t v = 0; info && v < info->variable_count; v++)
            missing |= is_missing_local(engine, m, v);
        if (!missing)
            continue;
        if (!warned)
            cr_warn("the file-level LOCALs of %s could not be read, and are computed again by its "
                    "INITIAL block; they differ from NEURON's if a parameter has changed since finitialize",
                    info->name);
        engine->warned_of_locals = true;
        cr_model *copy = NULL;
        CR_TRY(cr_model_create(&copy, err));
        cr_status status = recompute(engine, m, copy, err);
        cr_model_destroy(copy);
        if (status != CR_OK)
            return cr_error_prefix(err, "computing the file-level LOCALs of %s", info->name);
    }
    return CR_OK;
}
