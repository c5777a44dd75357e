#include "io/neuron/driver/fall_back.h"

#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/driver/tally.h"
#include "io/neuron/in_place/in_place.h"

static cr_fall_back_state *const state = &cr_session.fall_back;

/* Whether the reason lies in the model or the script, here or on another rank, and not in a failure. */
static bool allows_in_place(const cr_error *reason)
{
    return (reason->status == CR_ERR_UNSUPPORTED || reason->status == CR_ERR_EXCHANGE) && !nrn.mismatched;
}

void cr_fall_back_warn(const cr_error *reason)
{
    const cr_layer_settings *layer = &cr_session.layer.settings;
    if (layer->strict)
        cr_session_fail(reason);
    cr_tally_reason(reason->message);
    if (!layer->quiet && reason->status != CR_ERR_EXCHANGE) /* or else another rank says why */
        cr_warn("NEURON runs this itself: %s", reason->message);
}

static void leave_to_neuron(cr_error reason)
{
    state->in_place = cr_session.took_run = false;
    state->active = !cr_session.layer.settings.strict; /* the next call must fail too */
    cr_fall_back_warn(&reason);
}

/* Kernels are made as NEURON calls for them, so this may have to wait for the first step. */
static void check_kernels(void)
{
    cr_error err;
    if (cr_in_place_check(&err) == CR_OK)
        return;
    cr_error reason = state->reason;
    if (err.status != CR_ERR_UNSUPPORTED)
        reason = err;
    else if (CR_NEURON_8)
        cr_error_prefix(&reason, "%s", err.message);
    leave_to_neuron(reason);
}

/* Whether the reason must end the run. It may be replaced or added to. */
static bool is_fatal(cr_error *reason)
{
    bool is_strict = cr_session.layer.settings.strict, on_gpu = cr_session.request.settings.gpu;
    const char *flag = cr_session.request.engine_flag;
    if (cr_hold_check(reason) != CR_OK)
        return true;
    if (flag)
        cr_error_prefix(reason, "--%s needs the engine", flag);
    else if (on_gpu && is_strict && allows_in_place(reason))
        cr_error_prefix(reason, "this cannot run on the GPU");
    return flag || reason->status == CR_ERR_DEVICE || (on_gpu && reason->status == CR_ERR_MEMORY) ||
           (is_strict && (on_gpu || !allows_in_place(reason)));
}

void cr_fall_back(const cr_error *reason, const cr_exchange *exchange)
{
    const cr_layer_settings *layer = &cr_session.layer.settings;
    const cr_settings *settings = &cr_session.request.settings;
    cr_error err = *reason;
    cr_hold_release();
    int64_t all_go_on = !is_fatal(&err);
    if (cr_allreduce_min(exchange, &all_go_on, 1, &err) != CR_OK || !all_go_on) {
        cr_fall_back_end();
        cr_session.took_run = false;
        cr_session_fail(&err);
    }
    cr_tally_reason(err.message);
    *state = (cr_fall_back_state){
        .active = true, .in_place = true, .variable_step = *nrn.cvode_active_, .reason = err};
    if (!allows_in_place(&err)) {
        cr_in_place_end();
        leave_to_neuron(err);
        return;
    }
    cr_in_place_begin(settings->engine.exact);
    cr_in_place_prepare();
    check_kernels();
    if (state->in_place && settings->gpu && !layer->quiet && err.status != CR_ERR_EXCHANGE)
        cr_warn("this runs in place, on the CPU and not on the GPU: %s", err.message);
}

bool cr_fall_back_for_speed(const char *reason)
{
    const cr_layer_settings *layer = &cr_session.layer.settings;
    const cr_settings *settings = &cr_session.request.settings;
    cr_error err;
    if (cr_session.request.engine_flag || (layer->strict && settings->engine.device != CR_DEVICE_CPU))
        return false;
    cr_hold_release();
    cr_in_place_begin(settings->engine.exact);
    cr_in_place_prepare();
    bool in_place = cr_in_place_check(&err) == CR_OK;
    if (!in_place && layer->strict) {
        cr_fall_back_end();
        return false;
    }
    *state = (cr_fall_back_state){.active = true, .in_place = in_place, .checked = true, .yields = true};
    cr_error_format(&state->reason, CR_ERR_UNSUPPORTED, "%s", reason);
    cr_tally_reason(reason);
    if (!layer->quiet && (!in_place || settings->gpu))
        cr_warn("%s some of the steps, because %s", in_place ? "the CPU takes" : "NEURON takes", reason);
    return true;
}

void cr_fall_back_end(void)
{
    state->active = state->in_place = state->yields = false;
    cr_in_place_end();
}

void cr_fall_back_count(int64_t fixed_steps)
{
    int64_t steps = (*nrn.cvode_active_ ? 0 : fixed_steps) + cr_cvode_take_steps();
    cr_summary *summary = &cr_session.outputs.summary;
    if (state->in_place && !state->checked && steps > 0) {
        state->checked = true;
        check_kernels();
    }
    if (!state->in_place) {
        summary->neuron_steps += steps;
        cr_tally_neuron(steps);
        return;
    }
    summary->engine.steps += steps;
    summary->in_place_steps += steps;
    summary->trials += cr_cvode_take_trials();
    summary->engine.t = *nrn.t;
    cr_in_place_take_costs(&summary->engine.compilations, &summary->engine.compile_seconds);
    cr_session.took_run = true;
    cr_session.layer.steps_taken += steps;
    cr_session.layer.steps_in_place += steps;
    cr_tally_in_place(steps);
}
