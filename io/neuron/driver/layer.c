#include "io/neuron/driver/layer.h"

#include "coreengine/base/warning.h"
#include "io/neuron/driver/coreneuron_entry.h"
#include "io/neuron/driver/run.h"
#include "io/neuron/driver/stdrun.h"
#include "io/neuron/snapshot/snapshot.h"

#include <stdlib.h>
#include <unistd.h>

/* A script that calls fadvance this often after t = 0, and before any run, has a loop of its own. */
enum { OWN_LOOP_STEPS = 100 };

/* Finding out that a model is still refused would cost more than a run this short. */
enum { SHORT_RUN_STEPS = 256 };

/* NEURON's functions and methods that the layer stands in for. */
enum { PSOLVE, SOLVE, FINITIALIZE, FADVANCE, BATCH_RUN, LOAD_FILE, HOOK_COUNT };

static struct {
    bool enabled;
    cr_layer_settings settings;
    Proc own[HOOK_COUNT]; /* NEURON's */
    nrn_switch_function *coreneuron_enabled;
    bool has_run, refused; /* since the last finitialize */
    int64_t own_steps;     /* likewise */
} layer;

static void fall_back(cr_error *err)
{
    cr_session_set_last_run(NULL);
    if (layer.settings.strict || err->status == CR_ERR_DEVICE)
        cr_session_fail(err);
    if (err->status == CR_ERR_EXCHANGE) /* another rank says why */
        return;
    cr_warn("NEURON runs this itself: %s", err->message);
}

static cr_status read_flags(cr_flags *numbers, bool gpu, cr_error *err)
{
    cr_flags flags;
    cr_flags_init(&flags);
    flags.verbose = isatty(STDERR_FILENO) ? 2 : 1;
    flags.gpu = gpu;
    cr_status status = cr_session_parse_flags(&flags, NULL, err);
    if (status == CR_OK)
        status = cr_flags_check_embedded(&flags, err);
    *numbers = flags;
    cr_flags_release(&flags);
    return status;
}

/* Ranks may also run models of their own, as on a bulletin board. They step together only if NEURON would. */
static bool ranks_step_together(void)
{
    return *nrn.nrnmpi_numprocs > 1 && (*nrn.nrnmpi_v_transfer_ || cr_neuron_exchange_is_scheduled());
}

/* False if the rest of the run is NEURON's. `obstacle` is this rank's reason, if any, not to begin. */
static bool try_engine(cr_schedule schedule, const cr_error *obstacle)
{
    if (layer.refused && cr_schedule_peek(schedule, *nrn.t, *nrn.dt, SHORT_RUN_STEPS) < SHORT_RUN_STEPS)
        return false;
    cr_error err = {0};
    cr_run run = {.schedule = schedule, .may_yield = !layer.settings.strict};
    cr_status status = read_flags(&run.flags, layer.settings.gpu, &err);
    if (status == CR_OK && ranks_step_together())
        status = cr_session_exchange(&run.exchange, &err);
    if (status != CR_OK)
        cr_session_fail(&err);
    layer.refused = false;
    err = *obstacle;
    if (cr_exchange_agree(run.exchange, err.status, &err) != CR_OK) {
        fall_back(&err);
        return false;
    }
    if (cr_run_execute(&run, &err) == CR_OK)
        return true;
    fall_back(&err);
    layer.refused = cr_check_features(&(cr_error){0}) == CR_OK && !run.exchange; /* those are quick to find */
    if (schedule.kind == CR_GROUPS_UNTIL)
        cr_run_in_neuron(&run, run.schedule.left);
    return run.schedule.stopped;
}

static void observe(bool ended)
{
    if (layer.enabled && layer.settings.observe)
        layer.settings.observe(ended);
}

/* Whether the run is to be offered to the engine. */
static bool begin_run(void)
{
    layer.has_run = true;
    observe(false);
    return layer.enabled && !layer.settings.passive;
}

static void offer_continuerun(void)
{
    bool active = begin_run();
    const char *replaced = cr_stdrun_replaced_procedure();
    cr_error err = {0};
    if (*nrn.cvode_active_)
        cr_check_features(&err);
    else if (replaced)
        cr_error_format(&err, CR_ERR_UNSUPPORTED, "the script has its own %s(), which runs between the steps",
                        replaced);
    else if (*nrn.hoc_getarg(3) > 0)
        cr_error_format(&err, CR_ERR_UNSUPPORTED, "graphs are to be plotted during the run");
    cr_schedule schedule =
        cr_schedule_continuerun(*nrn.hoc_getarg(1), *nrn.dt, cr_neuron_pointer_argument(2));
    nrn.hoc_retpushx(active && try_engine(schedule, &err));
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
static bool run_with_files(double tstop)
{
    char arguments[16384];
    if (!layer.coreneuron_enabled || layer.coreneuron_enabled() != 1)
        return false;
    char *given = (*nrn.nrnpy_nrncore_arg_p_)(tstop);
    snprintf(arguments, sizeof arguments, "%s%s", given ? given : "", layer.settings.gpu ? " --gpu" : "");
    free(given);
    if (!cr_embedded_uses_files(arguments))
        return false;
    cr_error err = {0};
    if (cr_embedded_run(arguments, (*nrn.nrnpy_nrncore_file_mode_value_p_)() == 1, &err) != CR_OK)
        cr_session_fail(&err);
    cr_neuron_cancel_exchange();
    nrn.nrn_spike_exchange_init();
    return true;
}

static double offer_psolve(void *context)
{
    bool active = begin_run();
    double tstop = *nrn.hoc_getarg(1);
    bool valid = tstop >= *nrn.t && tstop <= 1e9; /* or else NEURON complains */
    cr_schedule schedule = cr_schedule_psolve(*nrn.t, tstop, *nrn.dt, *nrn.nrnthread_v_transfer_);
    if (!active || !valid || !(run_with_files(tstop) || try_engine(schedule, &(cr_error){0})))
        layer.own[PSOLVE].pfd_vp(context);
    else if (cr_session_last_run())
        add_step_time(context, cr_session_last_run()->seconds);
    observe(true);
    return layer.coreneuron_enabled ? layer.coreneuron_enabled() : 0;
}

static void install_continuerun(void)
{
    cr_error err = {0};
    if (layer.enabled && cr_stdrun_install(offer_continuerun, end_continuerun, &err) != CR_OK)
        fall_back(&err);
}

/* stdrun.hoc may be loaded at any time, and in other ways than this, but a run begins with finitialize. */
static void watch_load_file(void)
{
    layer.own[LOAD_FILE].pf();
    install_continuerun();
}

static void watch_finitialize(void)
{
    layer.has_run = layer.refused = false;
    layer.own_steps = 0;
    cr_run_stop_yielding();
    install_continuerun();
    layer.own[FINITIALIZE].pf();
}

/* For ways of running that never reach the engine. */
static void pass_by(const char *what)
{
    cr_error err;
    cr_error_format(&err, CR_ERR_UNSUPPORTED,
                    "the script %s; only run(), continuerun() and psolve() reach corerun", what);
    if (*nrn.cvode_active_)
        cr_check_features(&err);
    if (!layer.settings.passive)
        fall_back(&err);
}

static void watch_fadvance(void)
{
    if (!layer.has_run && *nrn.t >= 0 && layer.own_steps < OWN_LOOP_STEPS && !cr_stdrun_is_initialising()) {
        if (++layer.own_steps == 1 && cr_stdrun_has_foreign_continuerun()) {
            layer.has_run = true;
            pass_by("has replaced continuerun() with its own fadvance() loop");
        } else if (layer.own_steps == OWN_LOOP_STEPS) {
            pass_by("has its own fadvance() loop");
        }
    }
    layer.own[FADVANCE].pf();
}

static void watch_batch_run(void)
{
    pass_by("calls batch_run()");
    layer.own[BATCH_RUN].pf();
}

static double watch_solve(void *cvode)
{
    if (!layer.has_run)
        pass_by("calls CVode.solve()");
    return layer.own[SOLVE].pfd_vp(cvode);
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
            layer.own[k] = *proc;
        proc->pf = on ? hooks[k].ours.pf : layer.own[k].pf;
    }
}

cr_status cr_layer_enable(const cr_layer_settings *settings, cr_error *err)
{
    cr_flags flags;
    cr_engine *engine;
    CR_TRY(read_flags(&flags, settings->gpu, err));
    /* A missing GPU is an error now, not a reason to fall back later. Under MPI the ranks first share them
     * out. */
    cr_engine_options options = cr_session_options(&flags, NULL);
    if (*nrn.nrnmpi_numprocs <= 1)
        CR_TRY(cr_session_engine(&options, &engine, err));
    CR_TRY(cr_stdrun_install(offer_continuerun, end_continuerun, err));
    layer.settings = *settings;
    layer.refused = false;
    cr_run_stop_yielding();
    if (layer.enabled)
        return CR_OK;
    layer.enabled = true;
    set_hooks(true);
    layer.coreneuron_enabled = *nrn.nrnpy_nrncore_enable_value_p_;
    *nrn.nrnpy_nrncore_enable_value_p_ = NULL; /* what falls back goes to NEURON, not to CoreNEURON */
    return CR_OK;
}

void cr_layer_disable(void)
{
    if (!layer.enabled)
        return;
    layer.enabled = false;
    set_hooks(false);
    *nrn.nrnpy_nrncore_enable_value_p_ = layer.coreneuron_enabled;
    cr_stdrun_remove();
    cr_session_release_engine();
    cr_session_set_last_run(NULL);
}
