#include "io/neuron/driver/layer.h"

#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "coreengine/comm/gpu_sharing.h"
#include "coreengine/comm/launcher.h"
#include "io/neuron/driver/own_steps.h"
#include "io/neuron/driver/psolve.h"
#include "io/neuron/driver/run.h"
#include "io/neuron/driver/stdrun.h"
#include "io/neuron/in_place/in_place.h"
#include "io/neuron/snapshot/snapshot.h"

/* Finding out that a model is still refused would cost more than a run this short. */
enum { SHORT_RUN_STEPS = 256 };

/* NEURON's functions and methods that the layer stands in for. */
enum { PSOLVE, SOLVE, FINITIALIZE, FADVANCE, BATCH_RUN, LOAD_FILE, HOOK_COUNT };

_Static_assert((int)HOOK_COUNT == (int)CR_LAYER_HOOKS,
               "cr_layer_state keeps NEURON's function for each hook");

static cr_layer_state *const layer = &cr_session.layer;

/* A flag that cannot be obeyed is the user's error, never a reason to fall back. */
static cr_status read_request(bool gpu, const char *coreneuron, cr_error *err)
{
    cr_neuron_caller caller = {CR_WAY_LAYER, gpu, coreneuron, .from_psolve = true};
    return cr_request_read(&cr_session.request, caller, err) == CR_OK ? CR_OK : (err->status = CR_ERR_INPUT);
}

/* Reads the settings anew, since a script may change them between runs, and imposes their overrides. */
static void follow_settings(const char *coreneuron, bool initialising)
{
    cr_error err;
    if (!cr_session.running && read_request(layer->settings.gpu, coreneuron, &err) != CR_OK)
        cr_session_fail(&err);
    if (cr_session.request.way == CR_WAY_LAYER)
        cr_impose_overrides(initialising);
}

/* A script that runs in pieces is likely to call again. */
static bool is_a_piece(cr_stop_rule rule, bool has_run)
{
    return has_run || cr_stop_rule_peek(rule, *nrn.t, *nrn.dt, SHORT_RUN_STEPS) < SHORT_RUN_STEPS;
}

/* False if the rest of the run is for NEURON's loop. `obstacle` is this rank's reason, if any, not to begin.
 */
static bool try_engine(cr_stop_rule rule, bool has_run, const cr_error *obstacle)
{
    cr_error err = {0};
    cr_run run = {.stop_rule = rule, .may_yield = true, .keeps_model = is_a_piece(rule, has_run)};
    if ((cr_ranks_step_together() && cr_session_exchange(&run.exchange, &err) != CR_OK) ||
        cr_run_begin(&run, &err) != CR_OK)
        cr_session_fail(&err);
    if (layer->refused && cr_session.fall_back.active && !cr_session.request.engine_flag &&
        is_a_piece(rule, false))
        return false;
    layer->refused = false;
    err = *obstacle;
    if (cr_exchange_agree(run.exchange, err.status, &err) != CR_OK) {
        cr_fall_back(&err, run.exchange);
        return false;
    }
    if (cr_run_execute(&run, &err) == CR_OK)
        return true;
    cr_fall_back(&err, run.exchange);
    layer->refused =
        cr_check_features(&(cr_error){0}) == CR_OK && !run.exchange; /* those are quick to find */
    if (rule.kind == CR_GROUPS_UNTIL)
        cr_run_in_neuron(&run, run.stop_rule.left);
    return run.stop_rule.stopped;
}

static void observe(bool ended)
{
    if (layer->enabled && layer->settings.observe)
        layer->settings.observe(ended);
}

/* Whether the run is to be offered to the engine. */
static bool begin_run(const char *coreneuron)
{
    layer->has_run = true;
    if (layer->enabled)
        follow_settings(coreneuron, false);
    observe(false);
    if (cr_session.running) {
        cr_hold_release();
        cr_fall_back_warn(&(cr_error){CR_ERR_UNSUPPORTED, "a callback has started a run within the run"});
        return false;
    }
    layer->counts_own_steps = false;
    if (*nrn.nrnmpi_use && *nrn.nrnmpi_numprocs_world == 1 && cr_launched_ranks() > 1)
        cr_warn(
            "%d ranks were launched, but NEURON's MPI sees only this one, so each runs the whole model. Give "
            "srun the --mpi that the MPI library has",
            cr_launched_ranks());
    return layer->enabled && !layer->settings.passive;
}

static bool holds_on_any_rank(bool holds)
{
    const cr_exchange *exchange = NULL;
    int64_t on_none = !holds;
    cr_error err;
    if ((cr_ranks_step_together() && cr_session_exchange(&exchange, &err) != CR_OK) ||
        cr_allreduce_min(exchange, &on_none, 1, &err) != CR_OK)
        cr_session_fail(&err);
    return !on_none;
}

/* With something to do between its steps, NEURON's continuerun goes ahead, and its calls of fadvance come to
 * us. */
static void offer_continuerun(void)
{
    bool has_run = layer->has_run, active = begin_run(NULL);
    const char *replaced = cr_stdrun_replaced_procedure();
    cr_error err = {0};
    if (*nrn.cvode_active_)
        cr_check_features(&err);
    else if (replaced)
        cr_error_format(&err, CR_ERR_UNSUPPORTED, "the script has its own %s(), which runs between the steps",
                        replaced);
    else if (*nrn.hoc_getarg(4) != 0)
        cr_error_format(&err, CR_ERR_UNSUPPORTED, "using_cvode_ is set, although CVode is off");
    else if (*nrn.hoc_getarg(3) > 0)
        cr_error_format(&err, CR_ERR_UNSUPPORTED, "graphs are to be plotted during the run");
    if (cr_session.overrides.dt
            .active) /* stdrun.hoc's groups of steps were made to fit the script's own dt */
        *cr_neuron_pointer_argument(2) = 1;
    bool steps_itself = active && !*nrn.cvode_active_ && !cr_session.request.engine_flag &&
                        holds_on_any_rank(err.status != CR_OK);
    cr_stop_rule rule = cr_stop_rule_continuerun(*nrn.hoc_getarg(1), *nrn.dt, *nrn.hoc_epsilon,
                                                 cr_neuron_pointer_argument(2));
    bool is_done = active && !steps_itself && try_engine(rule, has_run, &err);
    layer->counts_own_steps |= active && !steps_itself; /* what is left belongs to this run */
    bool is_bare = active && !replaced && *nrn.hoc_getarg(3) == 0;
    nrn.hoc_retpushx(is_done ? CR_RUN_IS_DONE : is_bare ? CR_BARE_LOOP : CR_STOCK_LOOP);
}

static void end_continuerun(void)
{
    layer->counts_own_steps &= cr_session.running;
    observe(true);
    nrn.hoc_retpushx(0);
}

/* Scripts divide by ParallelContext.step_time() to report their load balance. */
static void add_step_time(BBS *context, double seconds)
{
    double before = context->impl_->integ_time_;
    context->impl_->integ_time_ += seconds;
    if (nrn.BBS_integ_time(context) != context->impl_->integ_time_)
        context->impl_->integ_time_ = before;
}

/* A script that asks CoreNEURON for checkpoints or reports gets them, as it would without the layer. */
static const char *coreneuron_flags(double tstop, char *text, int size)
{
    if (!layer->coreneuron_enabled || layer->coreneuron_enabled() != 1 || layer->settings.passive)
        return NULL;
    int length = layer->settings.coreneuron_flags(tstop, text, size);
    if (length < 0 || length >= size)
        cr_session_fail(&(cr_error){CR_ERR_INPUT, "the settings of `coreneuron` cannot be read"});
    return text;
}

static double offer_psolve(void *context)
{
    if (cr_session.running && !cr_hoc_is_inside("continuerun")) /* in NEURON it would end the outer one too */
        cr_session_fail(&(cr_error){CR_ERR_UNSUPPORTED, "a callback has called psolve within psolve"});
    char text[4 * PATH_MAX];
    double tstop = *nrn.hoc_getarg(1);
    bool valid = tstop >= *nrn.t && tstop <= 1e9; /* or else NEURON complains */
    const char *coreneuron = valid ? coreneuron_flags(tstop, text, sizeof text) : NULL;
    bool has_run = layer->has_run, active = begin_run(coreneuron) && valid;
    if (*nrn.stoprun) /* NEURON's next exchange decides what that does */
        cr_hold_release();
    if (active && !coreneuron && cr_psolve_ends_early(tstop)) {
        cr_fall_back_end();
        active = cr_session.took_run = false;
    }
    cr_error err = {0};
    if (*nrn.cvode_active_)
        cr_check_features(&err);
    if (active && cr_session.request.way == CR_WAY_RUN) {
        cr_hold_release();
        if (cr_run_files(&err) != CR_OK)
            cr_session_fail(&err);
    } else if (!active || !try_engine(cr_psolve_begin(tstop), has_run, &err)) {
        double from = *nrn.t;
        cr_hold_release();
        layer->own[PSOLVE].pfd_vp(context);
        cr_fall_back_count(cr_steps_since(from));
    } else if (cr_session.took_run) {
        add_step_time(context, cr_session.outputs.summary.total_seconds);
    }
    observe(true);
    return layer->coreneuron_enabled ? layer->coreneuron_enabled() : 0;
}

static void install_continuerun(void)
{
    cr_error err = {0};
    if (layer->enabled && !cr_hoc_is_inside("continuerun") &&
        cr_stdrun_install(offer_continuerun, end_continuerun, &err) != CR_OK)
        cr_fall_back_warn(&err);
}

/* stdrun.hoc may be loaded at any time, and in other ways than this, but a run begins with finitialize. */
static void watch_load_file(void)
{
    layer->own[LOAD_FILE].pf();
    install_continuerun();
}

static void watch_finitialize(void)
{
    cr_hold_release();
    layer->has_run = layer->refused = layer->counts_own_steps = false;
    layer->own_steps = layer->steps_taken = layer->steps_in_place = cr_session.steps_to_yield = 0;
    cr_session.hold.loss = (cr_error){0};
    cr_fall_back_end();
    install_continuerun();
    follow_settings(NULL, true);
    layer->own[FINITIALIZE].pf();
}

static void take_fadvance(void)
{
    cr_own_fadvance(layer->own[FADVANCE].pf);
}

static void take_batch_run(void)
{
    cr_own_batch_run(layer->own[BATCH_RUN].pf);
}

static double take_solve(void *cvode)
{
    return cr_own_solve(layer->own[SOLVE].pfd_vp, cvode);
}

static void set_hooks(bool on)
{
    static const struct {
        const char *class_name, *name;
        Proc ours;
    } hooks[HOOK_COUNT] = {[PSOLVE] = {"ParallelContext", "psolve", {.pfd_vp = offer_psolve}},
                           [SOLVE] = {"CVode", "solve", {.pfd_vp = take_solve}},
                           [FINITIALIZE] = {NULL, "finitialize", {.pf = watch_finitialize}},
                           [FADVANCE] = {NULL, "fadvance", {.pf = take_fadvance}},
                           [BATCH_RUN] = {NULL, "batch_run", {.pf = take_batch_run}},
                           [LOAD_FILE] = {NULL, "load_file", {.pf = watch_load_file}}};
    for (int k = 0; k < HOOK_COUNT; k++) {
        const char *class_name = hooks[k].class_name;
        Symlist *names = class_name ? cr_neuron_template(class_name)->symtable : *nrn.hoc_built_in_symlist;
        Proc *proc = nrn.hoc_table_lookup(hooks[k].name, names)->u_proc;
        if (on)
            layer->own[k] = *proc;
        proc->pf = on ? hooks[k].ours.pf : layer->own[k].pf;
    }
}

/* hoc frees a procedure's code when it is defined again, and a run relies on its settings. */
static cr_status check_between_runs(const char *name, cr_error *err)
{
    if (cr_session.running || cr_hoc_is_inside("continuerun"))
        return cr_error_set(err, CR_ERR_INPUT, "%s() cannot be called during a run", name);
    return CR_OK;
}

cr_status cr_layer_enable(const cr_layer_settings *settings, cr_error *err)
{
    CR_TRY(check_between_runs("enable", err));
    CR_TRY(read_request(settings->gpu, NULL, err));
    const cr_overrides *overrides = &cr_session.request.settings.overrides;
    if (settings->passive && (overrides->pattern || overrides->forward_skip > 0))
        return cr_error_set(err, CR_ERR_INPUT, "--verify cannot give --pattern or --forwardskip to NEURON");
    CR_TRY(cr_engine_check_device(&cr_session.request.settings.engine, err));
    cr_gpu_sharing_begin(settings->is_worker);
    cr_hold_release();
    cr_fall_back_end();
    CR_TRY(cr_stdrun_install(offer_continuerun, end_continuerun, err));
    layer->settings = *settings;
    layer->refused = layer->counts_own_steps = false;
    if (!settings->passive)
        layer->watches = cr_watch_install(settings->python_objects, settings->python_object_count,
                                          (const char *const[]){"fadvance", CR_STDRUN_FUNCTIONS, NULL});
    cr_snapshot_allow_pauses(layer->watches);
    cr_session.steps_to_yield = 0;
    if (layer->enabled)
        return CR_OK;
    layer->enabled = true;
    set_hooks(true);
    cr_cvode_count_steps(true);
    layer->coreneuron_enabled = *nrn.nrnpy_nrncore_enable_value_p_;
    *nrn.nrnpy_nrncore_enable_value_p_ = NULL; /* what falls back goes to NEURON, not to CoreNEURON */
    return CR_OK;
}

cr_status cr_layer_disable(cr_error *err)
{
    if (!layer->enabled)
        return CR_OK;
    CR_TRY(check_between_runs("disable", err));
    layer->enabled = false;
    cr_hold_release();
    cr_fall_back_end();
    set_hooks(false);
    cr_cvode_count_steps(false);
    cr_snapshot_allow_pauses(false);
    *nrn.nrnpy_nrncore_enable_value_p_ = layer->coreneuron_enabled;
    cr_stdrun_remove();
    cr_lift_overrides();
    cr_session_release_engine();
    cr_session.took_run = false;
    return CR_OK;
}
