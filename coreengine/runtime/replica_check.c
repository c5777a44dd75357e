/* Refuses copies of a model that its mechanisms would not keep apart. */
#include "coreengine/runtime/engine_impl.h"

#include <string.h>

/* Whether the copies' first instances may disagree on a variable. */
static bool varies_by_copy(const cr_engine *engine, int32_t m, int32_t first, int32_t length)
{
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    size_t count = (size_t)mechanism->count, each = count / (size_t)engine->copies;
    for (int32_t column = first; column < first + length; column++)
        for (size_t i = each; each && i < count; i += each)
            /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): NaN equals NaN */
            if (memcmp(mechanism->data + column * count, mechanism->data + column * count + i,
                       sizeof(double)) != 0)
                return true;
    return cr_any_differ(cr_differing_columns(&engine->differences, m), first, length);
}

cr_status cr_replicas_check(const cr_engine *engine, cr_error *err)
{
    if (engine->options.exchange)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "replicas cannot span ranks");
    for (int32_t m = 0; m < engine->bindings.count && (engine->replica_count > 1 || engine->copies > 1);
         m++) {
        const cr_binding *binding = &engine->bindings.of[m];
        if (binding->code.carries_globals)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s carries values between instances in a GLOBAL",
                                binding->info->name);
        for (int32_t v = 0; binding->module && v < binding->info->variable_count; v++) {
            const nmodl_variable *variable = &binding->info->variables[v];
            if (binding->code.locations[v].fills_table && binding->columns[v] >= 0 &&
                varies_by_copy(engine, m, binding->columns[v], variable->length))
                return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                    "%s fills a TABLE from %s, which differs between the copies",
                                    binding->info->name, variable->name);
        }
    }
    return CR_OK;
}
