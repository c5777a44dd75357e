#include "io/neuron/driver/layer.h"

#include "coreengine/base/warning.h"
#include "io/neuron/driver/psolve.h"
#include "io/neuron/driver/run.h"
#include "io/neuron/driver/stdrun.h"
#include "io/neuron/driver/tally.h"
#include "io/neuron/snapshot/snapshot.h"

#include <math.h>

/* A script that calls fadvance this often after t = 0, and before any run, has a loop of its own. */
enum { OWN_LOOP_STEPS = 100 };

/* Finding out that a model is still refused would cost more than a run this short. */
enum { SHORT_RUN_STEPS = 256 };

/* NEURON's functions and methods that the layer stands in for. */
enum { PSOLVE, SOLVE, FINITIALIZE, FADVANCE, BATCH_RUN, LOAD_FILE, HOOK_COUNT };

_Static_assert((int)HOOK_COUNT == (int)CR_LAYER_HOOKS,
               "cr_layer_state keeps NEURON's function for each hook");

static cr_layer_state *const layer = &cr_session.layer;

/* Leaves the run to NEURON with a warning, unless something was asked for that only the engine gives. */
static void fall_back(cr_error *err)
{
    cr_session.engine_ran = false;
    const char *flag = cr_settings_need_engine(&cr_session.request.settings);
    if (flag)
        cr_error_prefix(err, "--%s needs the engine", flag);
    if (flag || layer->settings.strict || err->status == CR_ERR_DEVICE)
        cr_session_fail(err);
    cr_tally_reason(err->message);
    if (!layer->settings.quiet && err->status != CR_ERR_EXCHANGE) /* or else another rank says why */
        cr_warn("NEURON runs this itself: %s", err->message);
}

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

/* Ranks may also run models of their own, as on a bulletin board. They step together only if NEURON would. */
static bool ranks_step_together(void)
{
    return *nrn.nrnmpi_numprocs > 1 && (*nrn.nrnmpi_v_transfer_ || cr_neuron_exchange_is_scheduled());
}

/* False if the rest of the run is NEURON's. `obstacle` is this rank's reason, if any, not to begin. */
static bool try_engine(cr_stop_rule rule, const cr_error *obstacle)
{
    if (layer->refused && !cr_settings_need_engine(&cr_session.request.settings) &&
        cr_stop_rule_peek(rule, *nrn.t, *nrn.dt, SHORT_RUN_STEPS) < SHORT_RUN_STEPS)
        return false;
    cr_error err = {0};
    cr_run run = {.stop_rule = rule};
    run.may_yield = !layer->settings.strict && !cr_settings_need_engine(&cr_session.request.settings);
    if ((ranks_step_together() && cr_session_exchange(&run.exchange, &err) != CR_OK) ||
        cr_run_begin(&run, &err) != CR_OK)
        cr_session_fail(&err);
    layer->refused = false;
    err = *obstacle;
    if (cr_exchange_agree(run.exchange, err.status, &err) != CR_OK) {
        fall_back(&err);
        return false;
    }
    if (cr_run_execute(&run, &err) == CR_OK)
        return true;
    fall_back(&err);
    layer->refused =
        cr_check_features(&(cr_error){0}) == CR_OK && !run.exchange; /* those are quick to find */
    if (rule.kind == CR_GROUPS_UNTIL)
        cr_run_in_neuron(&run, run.stop_rule.left);
    return run.stop_rule.stopped;
}

/* Counts what one of NEURON's own loops has taken since `from` ms, in steps of the present dt. */
static void tally_neuron_since(double from)
{
    if (*nrn.dt > 0)
        cr_tally_neuron(llround((*nrn.t - from) / *nrn.dt));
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
        fall_back(&(cr_error){CR_ERR_UNSUPPORTED, "a callback has started a run within the run"});
        return false;
    }
    return layer->enabled && !layer->settings.passive;
}

static void offer_continuerun(void)
{
    bool active = begin_run(NULL);
    const char *replaced = cr_stdrun_replaced_procedure();
    cr_error err = {0};
    if (*nrn.cvode_active_)
        cr_check_features(&err);
    else if (replaced)
        cr_error_format(&err, CR_ERR_UNSUPPORTED, "the script has its own %s(), which runs between the steps",
                        replaced);
    else if (*nrn.hoc_getarg(3) > 0)
        cr_error_format(&err, CR_ERR_UNSUPPORTED, "graphs are to be plotted during the run");
    if (cr_session.overrides.dt
            .active) /* stdrun.hoc's groups of steps were made to fit the script's own dt */
        *cr_neuron_pointer_argument(2) = 1;
    cr_stop_rule rule = cr_stop_rule_continuerun(*nrn.hoc_getarg(1), *nrn.dt, cr_neuron_pointer_argument(2));
    nrn.hoc_retpushx(active && try_engine(rule, &err));
}

static void end_continuerun(void)
{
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
    bool active = begin_run(coreneuron) && valid;
    if (active && !coreneuron && cr_psolve_ends_early(tstop))
        active = cr_session.engine_ran = false;
    cr_error err = {0};
    if (active && cr_session.request.way == CR_WAY_RUN) {
        if (cr_run_files(&err) != CR_OK)
            cr_session_fail(&err);
    } else if (!active || !try_engine(cr_psolve_begin(tstop), &err)) {
        double from = *nrn.t;
        layer->own[PSOLVE].pfd_vp(context);
        tally_neuron_since(from);
    } else if (cr_session.engine_ran) {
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
        fall_back(&err);
}

/* stdrun.hoc may be loaded at any time, and in other ways than this, but a run begins with finitialize. */
static void watch_load_file(void)
{
    layer->own[LOAD_FILE].pf();
    install_continuerun();
}

static void watch_finitialize(void)
{
    layer->has_run = layer->refused = false;
    layer->own_steps = 0;
    cr_session.steps_to_yield = 0;
    install_continuerun();
    follow_settings(NULL, true);
    layer->own[FINITIALIZE].pf();
}

/* For ways of running that never reach the engine. */
static void pass_by(const char *what)
{
    cr_error err;
    cr_error_format(&err, CR_ERR_UNSUPPORTED,
                    "the script %s; only run(), continuerun() and psolve() reach corerun", what);
    if (*nrn.cvode_active_)
        cr_check_features(&err);
    if (!layer->settings.passive)
        fall_back(&err);
}

/* Many a script takes steps inside init(), to let its model settle. */
static void watch_fadvance(void)
{
    if (!layer->has_run && *nrn.t >= 0 && layer->own_steps < OWN_LOOP_STEPS && !cr_hoc_is_inside("init")) {
        if (++layer->own_steps == 1 && cr_stdrun_has_foreign_continuerun()) {
            layer->has_run = true;
            pass_by("has replaced continuerun() with its own fadvance() loop");
        } else if (layer->own_steps == OWN_LOOP_STEPS) {
            pass_by("has its own fadvance() loop");
        }
    }
    cr_impose_overrides(false);
    layer->own[FADVANCE].pf();
    cr_tally_neuron(1);
}

static void watch_batch_run(void)
{
    pass_by("calls batch_run()");
    double from = *nrn.t;
    layer->own[BATCH_RUN].pf();
    tally_neuron_since(from);
}

static double watch_solve(void *cvode)
{
    if (!layer->has_run)
        pass_by("calls CVode.solve()");
    double from = *nrn.t, result = layer->own[SOLVE].pfd_vp(cvode);
    tally_neuron_since(from);
    return result;
}

static void set_hooks(bool on)
{
    static const struct {
        const char *class_name, *name;
        Proc ours;
    } hooks[HOOK_COUNT] = {[PSOLVE] = {"ParallelContext", "psolve", {.pfd_vp = offer_psolve}},
                           [SOLVE] = {"CVode", "solve", {.pfd_vp = watch_solve}},
                           [FINITIALIZE] = {NULL, "finitialize", {.pf = watch_finitialize}},
                           [FADVANCE] = {NULL, "fadvance", {.pf = watch_fadvance}},
                           [BATCH_RUN] = {NULL, "batch_run", {.pf = watch_batch_run}},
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
    /* A missing GPU is an error now, not a reason to fall back later. Under MPI the ranks first share them
     * out. */
    if (*nrn.nrnmpi_numprocs <= 1)
        CR_TRY(cr_session_prepare_engine(NULL, err));
    CR_TRY(cr_stdrun_install(offer_continuerun, end_continuerun, err));
    layer->settings = *settings;
    layer->refused = false;
    cr_session.steps_to_yield = 0;
    if (layer->enabled)
        return CR_OK;
    layer->enabled = true;
    set_hooks(true);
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
    set_hooks(false);
    *nrn.nrnpy_nrncore_enable_value_p_ = layer->coreneuron_enabled;
    cr_stdrun_remove();
    cr_lift_overrides();
    cr_session_release_engine();
    cr_session.engine_ran = false;
    return CR_OK;
}
