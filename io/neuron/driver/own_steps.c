#include "io/neuron/driver/own_steps.h"

#include "io/neuron/abi/redirect.h"
#include "io/neuron/driver/costs.h"
#include "io/neuron/driver/run.h"
#include "io/neuron/driver/tally.h"
#include "io/neuron/in_place/in_place.h"

/* A script that calls fadvance this often after t = 0, and before any run, has a loop of its own. */
enum { OWN_LOOP_STEPS = 100 };

static cr_layer_state *const layer = &cr_session.layer;

static void fall_back_for(const char *reason)
{
    cr_error err;
    if (cr_check_features(&err) == CR_OK)
        cr_error_format(&err, CR_ERR_UNSUPPORTED, "%s", reason);
    cr_fall_back(&err, NULL);
}

/* Reports, checkpoints and the like belong to whole runs. Many a script takes steps inside init(), to let its
 * model settle, and then has such a run. */
static bool waits_for_a_run(void)
{
    if (!cr_session.request.engine_flag)
        return false;
    if (!layer->has_run && *nrn.t >= 0 && !cr_hoc_is_inside("init") &&
        (++layer->own_steps == OWN_LOOP_STEPS || cr_stdrun_has_foreign_continuerun()))
        fall_back_for("the script has its own fadvance() loop, and not run(), continuerun() or psolve()");
    return true;
}

static bool is_left_to_neuron(void)
{
    return cr_session.running || layer->settings.passive || cr_session.request.way != CR_WAY_LAYER;
}

/* In a loop of the script's own, ranks need not call equally often between two exchanges of NEURON's. */
static bool may_step_together(void)
{
    return cr_session.request.settings.gpu || cr_hoc_is_inside("continuerun");
}

/* The summary of such steps counts from finitialize. */
static void begin(void)
{
    cr_error err;
    if (layer->counts_own_steps)
        return;
    if (!layer->refused && !*nrn.cvode_active_)
        cr_fall_back_end();
    if (cr_run_begin_own_steps(&err) != CR_OK)
        cr_session_fail(&err);
    layer->counts_own_steps = true;
    layer->own_exchange = NULL;
    if (layer->refused)
        return;
    if (*nrn.cvode_active_) {
        fall_back_for("the model uses CVode");
    } else if (cr_ranks_step_together()) {
        if (!may_step_together())
            fall_back_for("the script has its own fadvance() loop under MPI");
        else if (cr_session_exchange(&layer->own_exchange, &err) != CR_OK)
            cr_session_fail(&err);
    } else if (cr_check_features(&err) != CR_OK) {
        cr_fall_back(&err, NULL);
    }
}

/* False if NEURON is to take the step. */
static bool try_engine(void)
{
    static const double one = 1;
    if (cr_session.fall_back.active && cr_session.fall_back.variable_step != (bool)*nrn.cvode_active_)
        layer->counts_own_steps = layer->refused = false;
    begin();
    if (cr_session.fall_back.active && (!cr_session.fall_back.yields || cr_session.steps_to_yield-- > 0))
        return false;
    cr_session.steps_to_yield = 0;
    cr_error err;
    cr_run run = {layer->own_exchange,
                  {.kind = CR_GROUPS_UNTIL, .left = 1, .group_size = &one, .stopped = true},
                  .may_yield = true,
                  .keeps_model = true};
    if (cr_run_step(&run, &err) == CR_OK)
        return true;
    cr_fall_back(&err, run.exchange);
    return false;
}

void cr_own_fadvance(nrn_plain_function *neurons)
{
    cr_impose_overrides(false);
    if (is_left_to_neuron() || waits_for_a_run()) {
        cr_hold_release();
        neurons();
        cr_tally_neuron(*nrn.cvode_active_ ? cr_cvode_take_steps() : 1);
    } else if (try_engine()) {
        nrn.hoc_retpushx(1);
    } else {
        neurons();
        cr_fall_back_count(1);
    }
}

static void take_batch_step(const void *token);

static cr_redirection fixed_step = {"_Z14nrn_fixed_stepRKN6neuron18model_sorted_tokenE",
                                    .ours = (void *)take_batch_step};

/* batch_run prints its variables through pointers that it has kept. */
static void take_batch_step(const void *token)
{
    bool is_ours = !cr_session.running;
    if (is_ours && try_engine()) {
        for (int k = 0; k < *nrn.batch_n; k++)
            cr_watch_touch((*nrn.batch_var)[k]);
        return;
    }
    ((void (*)(const void *))fixed_step.own)(token);
    if (is_ours)
        cr_fall_back_count(1);
}

static void end_batch(const bool *is_redirected)
{
    if (*is_redirected)
        cr_redirect(nrn.library, &fixed_step, false);
}

void cr_own_batch_run(nrn_plain_function *neurons)
{
    double from = *nrn.t;
    if (is_left_to_neuron()) {
        neurons();
        cr_tally_neuron(cr_steps_since(from));
        return;
    }
    cr_impose_overrides(false);
    __attribute__((cleanup(end_batch))) const bool is_redirected =
        !*nrn.cvode_active_ && nrn.batch_var && nrn.batch_n && !cr_session.request.engine_flag &&
        cr_redirect(nrn.library, &fixed_step, true);
    if (!is_redirected) {
        begin();
        fall_back_for("the script calls batch_run()");
    }
    neurons();
    if (!is_redirected)
        cr_fall_back_count(cr_steps_since(from));
}

double cr_own_solve(double (*neurons)(void *), void *cvode)
{
    bool is_ours = !is_left_to_neuron();
    if (is_ours) {
        begin();
        if (!cr_session.fall_back.active || !cr_session.fall_back.variable_step)
            fall_back_for("the script calls CVode.solve()");
    }
    double result = neurons(cvode);
    if (is_ours)
        cr_fall_back_count(0);
    else
        cr_tally_neuron(cr_cvode_take_steps());
    return result;
}
