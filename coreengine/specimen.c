/* Models of one compartment with one instance of a mechanism: to check that its code compiles, and to find
 * out what its INITIAL block makes of its file-level LOCALs. */
#include "coreengine/compiler.h"
#include "coreengine/engine_state.h"

#include <stdlib.h>
#include <string.h>

enum { CHECKED_CAPABILITY = 80, CHECKED_LANES = 256 };

static cr_mechanism lone_instance(cr_arena *arena, const char *name, cr_mechanism_kind kind, int32_t columns)
{
    return (cr_mechanism){.name = cr_arena_string(arena, name),
                          .kind = kind,
                          .count = 1,
                          .node = CR_NEW(arena, int32_t, 1),
                          .column_count = columns,
                          .data = CR_NEW(arena, double, columns)};
}

/* The node, with room for the mechanism after its ions. */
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

/* POINTERs lead to copies of what they lead to. */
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
    return binding->info->variables[v].scope == NMODL_FILE_LOCAL && binding->code.places[v].read &&
           binding->code.places[v].storage != NMODL_NOWHERE && !engine->global_values[m][v];
}

static void stay_silent(const char *message)
{
    (void)message;
}

static cr_status recompute(cr_engine *engine, int32_t m, cr_model *copy, cr_error *err)
{
    const nmodl_info *info = engine->bindings.of[m].info;
    cr_engine_options options = engine->options;
    options.exchange = NULL;
    options.warn = stay_silent;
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
            cr_engine_warn(
                engine,
                "the file-level LOCALs of %s could not be read, and are computed again by its "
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

static cr_status make_specimen(const nmodl_info *info, const char *text, const char *path, cr_model *model,
                               cr_error *err)
{
    static const cr_field geometry = {"_diffusion", 3};
    cr_arena *arena = &model->arena;
    CR_TRY(add_compartment(model, info->ion_count, err));
    for (int k = 0; k < info->ion_count; k++) {
        char name[256];
        snprintf(name, sizeof name, "%s_ion", info->ions[k].name);
        model->mechanisms[k] = lone_instance(arena, name, CR_ION, CR_ION_COLUMNS);
    }
    cr_mechanism *mechanism = &model->mechanisms[info->ion_count];
    cr_mechanism_kind kind = info->kind == NMODL_DENSITY ? CR_DENSITY
                             : info->kind == NMODL_POINT ? CR_POINT
                                                         : CR_ARTIFICIAL;
    *mechanism = lone_instance(arena, info->name, kind, geometry.length);
    mechanism->mod_text = text;
    mechanism->mod_path = path;
    mechanism->field_count = 1;
    mechanism->fields = cr_arena_copy(arena, &geometry, 1, sizeof geometry);
    mechanism->pointer_count = info->pointer_count;
    mechanism->pointers = CR_NEW(arena, cr_ref, info->pointer_count);
    CR_TRY(cr_arena_check(arena, "a mechanism", err));
    for (int p = 0; p < info->pointer_count; p++)
        mechanism->pointers[p].owner = CR_REF_NONE;
    return CR_OK;
}

static cr_status compile_source(const char *source, bool on_gpu, cr_error *err)
{
    bool compiled = false;
    void *image = NULL;
    size_t bytes = 0;
    cr_host_module *module = NULL;
    cr_status status = on_gpu ? cr_cuda_compile(source, CHECKED_CAPABILITY, &image, &bytes, &compiled, err)
                              : cr_host_module_load(source, &module, &compiled, err);
    cr_host_module_unload(module);
    free(image);
    return status;
}

static cr_status compile_specimen(const cr_model *model, cr_device device, bool initial, cr_error *err)
{
    cr_binding_mode mode = {.initial = initial,
                            .allow_verbatim = true,
                            .on_gpu = device == CR_DEVICE_GPU,
                            .read_includes = model->mechanisms[model->mechanism_count - 1].mod_path != NULL};
    cr_program_shape shape = {.lanes = device != CR_DEVICE_CPU,
                              .resident_tiles = true,
                              .most_lanes = CHECKED_LANES,
                              .least_blocks = 1};
    cr_bindings none = {0};
    cr_bindings bindings;
    char *source = NULL;
    cr_status status = cr_bindings_make(model, mode, &none, &bindings, err);
    if (status == CR_OK)
        status = cr_program_write(model, &bindings, shape, &source, err);
    if (status == CR_OK)
        status = compile_source(source, mode.on_gpu, err);
    free(source);
    cr_bindings_release(&bindings);
    return status;
}

cr_status cr_mechanism_check(const char *mod_text, const char *mod_path, cr_device device, cr_error *err)
{
    nmodl_module *module = NULL;
    nmodl_error cause;
    nmodl_status parsed =
        nmodl_parse(mod_text, strlen(mod_text), mod_path, mod_path != NULL, &module, &cause);
    if (parsed != NMODL_OK)
        return cr_translation_failure(parsed, &cause, err);
    const nmodl_info *info = nmodl_module_info(module);
    cr_model *model = NULL;
    cr_status status = cr_model_create(&model, err);
    if (status == CR_OK && info->kind != NMODL_NOTHING) {
        status = make_specimen(info, mod_text, mod_path, model, err);
        for (int initial = 0; initial < 2 && status == CR_OK; initial++)
            status = compile_specimen(model, device, initial, err);
    }
    cr_model_destroy(model);
    nmodl_module_destroy(module);
    return status;
}
