/* Gives the entries that interpolate their pieces. What has been fitted stays from one load to the next, as
 * long as the functions are the same. */
#include "coreengine/interpolation/pieces.h"
#include "coreengine/runtime/engine_impl.h"

#include <stdlib.h>
#include <string.h>

struct cr_fitted {
    cr_pieces pieces;
    cr_digest digest; /* of what they were fitted to */
};

void cr_interpolators_release(cr_engine *engine)
{
    for (int32_t k = 0; k < engine->fitted_count; k++)
        cr_pieces_release(&engine->fitted[k].pieces);
    free(engine->fitted);
    engine->fitted = NULL;
    engine->fitted_count = 0;
}

/* All that a mechanism's functions depend on. They read no field. */
static cr_digest digest_of(const cr_engine *engine, const cr_binding *binding, double *scratch)
{
    const nmodl_code *code = &binding->code;
    size_t bytes = (size_t)code->constant_count * sizeof *scratch;
    memcpy(scratch, engine->state.constants + binding->constants, bytes);
    for (int v = 0; v < binding->info->variable_count; v++)
        if (binding->info->variables[v].scope == NMODL_FIELD && code->locations[v].storage == NMODL_CONSTANT)
            memset(scratch + code->locations[v].offset, 0,
                   (size_t)binding->info->variables[v].length * sizeof *scratch);
    cr_digest digest = {0};
    cr_digest_add_text(&digest, code->source);
    cr_digest_add(&digest, &engine->state.dt, sizeof engine->state.dt);
    cr_digest_add(&digest, scratch, bytes);
    return digest;
}

static bool renew(const cr_engine *engine, const cr_binding *binding, nmodl_interpolation of, double *scratch,
                  struct cr_fitted *fitted)
{
    cr_digest digest = digest_of(engine, binding, scratch);
    bool holds = fitted->pieces.states && memcmp(&digest, &fitted->digest, sizeof digest) == 0;
    if (!holds && !cr_pieces_reset(&fitted->pieces, of))
        return false;
    fitted->digest = digest;
    fitted->pieces.base.constants = fitted->pieces.base.tables = engine->state.constants + binding->constants;
    fitted->pieces.base.dt = engine->state.dt;
    return true;
}

cr_status cr_interpolators_prepare(cr_engine *engine, cr_arena *scratch, cr_error *err)
{
    const cr_bindings *bindings = &engine->bindings;
    int32_t count = bindings->mode.interpolates ? bindings->count * CR_INTERPOLATORS : 0;
    if (!count)
        return CR_OK;
    if (count != engine->fitted_count) {
        cr_interpolators_release(engine);
        engine->fitted = calloc((size_t)count, sizeof *engine->fitted);
        engine->fitted_count = engine->fitted ? count : 0;
    }
    double *constants = CR_NEW(scratch, double, bindings->constant_count);
    const cr_interpolator **listed = CR_NEW(&engine->loaded, const cr_interpolator *, count);
    bool has_memory = engine->fitted && constants && listed;
    for (int32_t k = 0; has_memory && k < count; k++) {
        const cr_binding *binding = &bindings->of[k / CR_INTERPOLATORS];
        nmodl_interpolation of =
            binding->code.entries[k % CR_INTERPOLATORS == CR_OF_STATES ? NMODL_STATES : NMODL_CURRENTS]
                .interpolation;
        has_memory = !of.pair_count || renew(engine, binding, of, constants, &engine->fitted[k]);
        listed[k] = &engine->fitted[k].pieces.base;
    }
    engine->state.interpolators = listed;
    return has_memory ? CR_OK
                      : cr_error_set(err, CR_ERR_MEMORY,
                                     "not enough host memory to interpolate the mechanisms' rates");
}
