#include "io/neuron/driver/pauses.h"

#include "coreengine/comm/collective.h"
#include "io/neuron/abi/redirect.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/watch/watch.h"

#include <math.h>

static cr_hold *const hold = &cr_session.hold;

static size_t play_count(void)
{
    return cr_neuron_step_hooks().plays_random ? NRN_COUNT(**nrn.random_play_list_, void *) : 0;
}

static double *target_of(size_t play)
{
    return NRN_ADDRESS(NRN_AT(**nrn.random_play_list_, const RandomPlay *, play)->px_);
}

static cr_status refuse(const char *obstacle, cr_error *err)
{
    return cr_error_set(err, CR_ERR_UNSUPPORTED, "the model uses %s, which the engine cannot run with %s",
                        hold->hooks.calls_back ? "a callback at every step (CVode.extra_scatter_gather)"
                                               : "Random.play",
                        obstacle);
}

cr_status cr_pauses_check(cr_error *err)
{
    const cr_model *model = cr_snapshot_model(hold->snapshot);
    if (!hold->may_stop)
        return refuse(cr_snapshot_why_not_held(hold->snapshot) ? "what its VERBATIM code or PatternStim holds"
                                                               : "these settings",
                      err);
    if (!hold->may_poke)
        return refuse("a NetCon.record callback of an artificial cell or under MPI", err);
    if (*nrn.nrn_nthread > 1)
        return refuse("several of NEURON's threads", err);
    if (hold->hooks.calls_back && (*nrn.nrnthread_v_transfer_ || model->bin_queue))
        return refuse(model->bin_queue ? "the bin queue" : "ParallelContext's transfers", err);
    if (hold->hooks.plays_random && cr_snapshot_has_objects(hold->snapshot))
        return refuse("VERBATIM code that may draw from the same Random", err);
    return CR_OK;
}

cr_list cr_pauses_targets(cr_arena *arena)
{
    cr_list targets = {0};
    for (size_t k = 0; k < play_count(); k++) {
        cr_ref ref =
            target_of(k) ? cr_snapshot_find(hold->snapshot, target_of(k)) : (cr_ref){.owner = CR_REF_NONE};
        if (ref.owner >= 0)
            CR_APPEND(&targets, arena, cr_ref, ref);
    }
    return targets;
}

cr_status cr_pauses_check_targets(cr_error *err)
{
    for (size_t k = 0; k < play_count(); k++)
        if (!target_of(k) || !cr_touches_can_send(&hold->touches, target_of(k)))
            return refuse("a target such as a GLOBAL, a delay or the geometry", err);
    return CR_OK;
}

/* The generators are NEURON's, and no code of the script's runs. */
static cr_status play_random(cr_error *err)
{
    bool is_served = true;
    CR_TRY(cr_touches_begin_stop(&hold->touches, err));
    for (size_t k = 0; k < play_count(); k++)
        CR_TRY(cr_touch(&hold->touches, target_of(k), &is_served, err));
    nrn.nrn_random_play();
    CR_TRY(cr_touches_send(&hold->touches, &is_served, err));
    return is_served ? CR_OK : cr_error_set(err, CR_ERR_MEMORY, "no memory for the values of Random.play");
}

static double time_to_show;

static void call_back_at_shown_time(int direction, int thread)
{
    *nrn.t = time_to_show; /* NEURON sets it again after the step */
    nrn.nrn_extra_scatter_gather(direction, thread);
}

void cr_pauses_show_time(const double *t)
{
    static cr_redirection callbacks = {"_Z24nrn_extra_scatter_gatherii",
                                       .ours = (void *)call_back_at_shown_time};
    time_to_show = *t;
    cr_redirect(nrn.library, &callbacks, !isnan(*t) && cr_neuron_step_hooks().calls_back);
}

typedef struct {
    std_vector *callbacks;
    nrn_play_list *plays;
    void *token;
} hidden_lists;

static void show_again(hidden_lists *hidden)
{
    *nrn.extra_scatterlist = hidden->callbacks;
    (*nrn.net_cvode_instance)->fixed_play_ = hidden->plays;
    nrn.opaque_model_sorted_token_destructor(&hidden->token);
}

/* NEURON's second half of a step, less the plays and the callbacks, which have been done. */
static void finish_step_in_neuron(double middle)
{
    nrn_play_list no_plays = {0};
    void *token;
    nrn.nrn_ensure_model_data_are_sorted_opaque(&token);
    __attribute__((cleanup(show_again), unused))
    hidden_lists hidden = {*nrn.extra_scatterlist, (*nrn.net_cvode_instance)->fixed_play_, token};
    *nrn.extra_scatterlist = NULL;
    (*nrn.net_cvode_instance)->fixed_play_ = &no_plays;
    cr_neuron_thread(0)->_t = middle;
    nrn.nrn_fixed_step_lastpart(token, cr_neuron_thread(0));
    *nrn.t = cr_neuron_thread(0)->_t;
}

static cr_status call_back(double shown_t, cr_error *err)
{
    double dt = cr_snapshot_model(hold->snapshot)->dt, middle = hold->t + .5 * dt;
    CR_TRY(cr_exchange_agree(hold->exchange, cr_hold_stop(shown_t, err), err));
    nrn.nrn_extra_scatter_gather(0, 0);
    if (hold->is_watched) {
        *nrn.t = hold->shown_t; /* NEURON overwrites it after the step */
        cr_snapshot_go_on(hold->snapshot, cr_watch_take_scheduled());
    }
    int64_t goes_on = cr_hold_go_on(middle + dt);
    CR_TRY(cr_allreduce_min(hold->exchange, &goes_on, 1, err));
    if (goes_on)
        return CR_OK;
    CR_TRY(cr_exchange_agree(hold->exchange, hold->snapshot ? cr_hold_write(err) : cr_hold_check(err), err));
    finish_step_in_neuron(middle);
    return CR_OK;
}

cr_status cr_pauses_step(const cr_observer *observer, double shown_t, bool *taken, cr_error *err)
{
    cr_engine *engine = cr_session.engine;
    *taken = false;
    if (hold->hooks.plays_random) {
        CR_TRY(cr_engine_advance_into(engine, CR_BEFORE_CURRENTS, observer, err));
        if (!cr_engine_pause(engine))
            return CR_OK;
        CR_TRY(cr_exchange_agree(hold->exchange, play_random(err), err));
    }
    if (hold->hooks.calls_back) {
        CR_TRY(cr_engine_advance_into(engine, CR_BEFORE_STATES, observer, err));
        if (!cr_engine_pause(engine))
            return CR_OK;
        CR_TRY(call_back(shown_t, err));
    }
    *taken = true;
    return hold->snapshot ? cr_engine_advance(engine, 1, observer, err) : CR_OK;
}
