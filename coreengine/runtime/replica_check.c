/* Refuses copies of a model, or the parts of several ranks, that the mechanisms would not keep apart. */
#include "coreengine/runtime/engine_impl.h"

#include <string.h>

/* Whether an instance differs from the first in a variable. */
static bool differs(const cr_mechanism *mechanism, int32_t instance, int32_t first, int32_t length)
{
    for (int32_t column = first; column < first + length; column++) {
        const double *values = mechanism->data + (size_t)column * (size_t)mechanism->count;
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): NaN equals NaN */
        if (memcmp(values, values + instance, sizeof *values) != 0)
            return true;
    }
    return false;
}

/* Whether the first instances of the copies or the parts may disagree on a variable. */
static bool varies(const cr_engine *engine, int32_t m, int32_t first, int32_t length)
{
    const cr_mechanism *mechanism = &engine->model->mechanisms[m];
    int32_t each = mechanism->count / engine->copies;
    bool any = cr_any_differ(cr_differing_columns(&engine->differences, m), first, length);
    for (int32_t i = each; each && i < mechanism->count; i += each)
        any |= differs(mechanism, i, first, length);
    for (int32_t k = 0; k < engine->part_count; k++) {
        cr_span rows = cr_instances_in(&engine->parts[k], m);
        any |= rows.count && differs(mechanism, rows.first, first, length);
    }
    return any;
}

static cr_status check_mechanism(const cr_engine *engine, int32_t m, const char *members, cr_error *err)
{
    const cr_binding *binding = &engine->bindings.of[m];
    if (binding->code.carries_globals)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s carries values between instances in a GLOBAL",
                            binding->info->name);
    for (int32_t v = 0; binding->module && v < binding->info->variable_count; v++) {
        const nmodl_variable *variable = &binding->info->variables[v];
        if (binding->code.locations[v].fills_table && binding->columns[v] >= 0 &&
            varies(engine, m, binding->columns[v], variable->length))
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s fills a TABLE from %s, which differs between the %s", binding->info->name,
                                variable->name, members);
    }
    return CR_OK;
}

cr_status cr_replicas_check(const cr_engine *engine, cr_error *err)
{
    if (engine->options.exchange)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "replicas cannot span ranks");
    for (int32_t m = 0; m < engine->bindings.count && (engine->replica_count > 1 || engine->copies > 1); m++)
        CR_TRY(check_mechanism(engine, m, "copies", err));
    return CR_OK;
}

cr_status cr_parts_check(const cr_engine *engine, cr_error *err)
{
    for (int32_t m = 0; m < engine->bindings.count; m++) {
        int32_t users = 0;
        for (int32_t k = 0; k < engine->part_count; k++)
            users += cr_instances_in(&engine->parts[k], m).count > 0;
        if (users > 1)
            CR_TRY(check_mechanism(engine, m, "ranks", err));
    }
    return CR_OK;
}
