/* The settings that change a model before it runs. */
#include "coreengine/base/warning.h"
#include "io/settings/settings.h"

#include <math.h>

cr_status cr_overrides_apply(const cr_overrides *overrides, cr_model *model, cr_error *err)
{
    if (!isnan(overrides->dt))
        model->dt = overrides->dt;
    if (overrides->seed >= 0)
        model->random_index = (uint32_t)overrides->seed;
    model->bin_queue |= overrides->bin_queue;
    CR_TRY(cr_projections_store(model, false, err)); /* a delay may now be too short to route by rule */
    return isnan(overrides->celsius) ? CR_OK
                                     : cr_model_set_global(model, "celsius", &overrides->celsius, 1, err);
}

void cr_overrides_warn_of_stale_state(const char *flag, const char *remedy)
{
    cr_warn("the model was initialised before --%s changed it, and goes on from that state; %s", flag,
            remedy);
}

/* Ten long steps, long before time 0 and so before any stimulus, let slow variables settle. */
cr_status cr_overrides_skip_forward(const cr_overrides *overrides, cr_engine *engine, cr_model *model,
                                    const cr_exchange *exchange, cr_error *err)
{
    const cr_model before = *model;
    CR_TRY(cr_exchange_agree(exchange, cr_projections_store(model, true, err), err));
    model->t = -1e9;
    model->dt = 0.1 * overrides->forward_skip;
    if (cr_engine_load(engine, model, err) != CR_OK || cr_engine_advance(engine, 10, NULL, err) != CR_OK ||
        cr_exchange_agree(exchange, cr_engine_collect(engine, model, err), err) != CR_OK)
        return cr_error_prefix(err, "--forwardskip");
    model->t = before.t;
    model->dt = before.dt;
    model->step = before.step;
    return CR_OK;
}
