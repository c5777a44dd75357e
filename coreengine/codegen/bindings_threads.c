/* The GLOBALs and file-level LOCALs of which each of NEURON's threads has a copy. The model holds them in the
 * fields _thread and _thread_NAME: see model.h. */
#include "coreengine/base/containers.h"
#include "coreengine/codegen/bindings.h"

#include <stdio.h>

double cr_thread_copy(const cr_mechanism *mechanism, const cr_binding *binding, int32_t variable,
                      const double *global, int32_t instance, int element)
{
    if (global && binding->thread_of[instance] == binding->visible_thread)
        return global[element];
    size_t column = (size_t)binding->copy_columns[variable] + (size_t)element;
    return mechanism->data[column * (size_t)mechanism->count + (size_t)instance];
}

/* Numbers the threads from 0, in the order of their first instances. */
static cr_status number_threads(const cr_mechanism *mechanism, const double *ids, cr_binding *binding,
                                cr_error *err)
{
    CR_SCRATCH(scratch);
    cr_map numbers = {0};
    for (int32_t i = 0; i < mechanism->count; i++) {
        if (!(ids[i] >= 0 && ids[i] <= INT32_MAX) || ids[i] != (int32_t)ids[i])
            return cr_error_set(err, CR_ERR_INPUT, "%g in its field _thread is not a thread's number",
                                ids[i]);
        const int32_t *known = cr_map_find(&numbers, (int32_t)ids[i]);
        binding->thread_of[i] = known ? *known : binding->thread_count++;
        if (!known)
            cr_map_put(&numbers, &scratch, (int32_t)ids[i], binding->thread_of[i]);
        if (ids[i] == 0)
            binding->visible_thread = binding->thread_of[i];
    }
    return cr_arena_check(&scratch, "NEURON's threads", err);
}

static bool copies_differ(const cr_model *model, const cr_mechanism *mechanism, const cr_binding *binding,
                          int32_t v)
{
    const nmodl_variable *variable = &binding->info->variables[v];
    const cr_global *global = cr_model_find_global(model, variable->name);
    const double *values = global ? global->values : NULL;
    for (int e = 0; e < variable->length; e++)
        for (int32_t i = 1; i < mechanism->count; i++)
            if (cr_thread_copy(mechanism, binding, v, values, i, e) !=
                cr_thread_copy(mechanism, binding, v, values, 0, e))
                return true;
    return false;
}

cr_status cr_bind_threads(const cr_model *model, const cr_mechanism *mechanism, const cr_binding *earlier,
                          cr_arena *arena, cr_binding *binding, cr_error *err)
{
    int32_t ids = cr_mechanism_find_column(mechanism, CR_THREAD_FIELD, NULL);
    if (ids < 0)
        return CR_OK;
    binding->thread_of = CR_NEW(arena, int32_t, mechanism->count);
    binding->copy_columns = CR_NEW(arena, int32_t, binding->info->variable_count);
    binding->visible_thread = -1;
    CR_TRY(cr_arena_check(arena, "NEURON's threads", err));
    CR_TRY(number_threads(mechanism, mechanism->data + (size_t)ids * (size_t)mechanism->count, binding, err));
    for (int32_t v = 0; v < binding->info->variable_count; v++) {
        const nmodl_variable *variable = &binding->info->variables[v];
        char field[512];
        snprintf(field, sizeof field, CR_THREAD_FIELD "_%s", variable->name);
        int32_t length = 0;
        bool is_shared = variable->scope == NMODL_GLOBAL || variable->scope == NMODL_FILE_LOCAL;
        binding->copy_columns[v] = is_shared ? cr_mechanism_find_column(mechanism, field, &length) : -1;
        if (binding->copy_columns[v] < 0)
            continue;
        if (length != variable->length)
            return cr_error_set(err, CR_ERR_INPUT, "%s has %d elements in its MOD text and %d in %s",
                                variable->name, variable->length, length, field);
        binding->uses[v].copies = binding->thread_count;
        binding->uses[v].copies_differ =
            (earlier && earlier->uses[v].copies_differ) || copies_differ(model, mechanism, binding, v);
    }
    return CR_OK;
}
