#include "io/neuron/driver/run.h"
#include "io/neuron/abi/storage.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"
#include "io/neuron/driver/costs.h"
#include "io/neuron/driver/frozen_tables.h"
#include "io/neuron/driver/handover.h"
#include "io/neuron/driver/pauses.h"
#include "io/neuron/driver/save.h"
#include "io/neuron/driver/tally.h"
#include "io/simulation/standalone.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

bool cr_ranks_step_together(void)
{
    if (cr_session.hold.snapshot) /* which has taken NEURON's next exchange out of its queue */
        return cr_session.hold.exchange != NULL;
    return *nrn.nrnmpi_numprocs > 1 && (*nrn.nrnmpi_v_transfer_ || cr_neuron_exchange_is_scheduled());
}

int64_t cr_steps_since(double from)
{
    return *nrn.dt > 0 ? llround((*nrn.t - from) / *nrn.dt) : 0;
}

/* Sends the next `steps` steps to fall_back.h for the sake of speed, if the settings allow it. */
static void yield(int64_t steps, const char *reason)
{
    if (cr_fall_back_for_speed(reason))
        cr_session.steps_to_yield = steps;
}

static double shown_t(const cr_run *run)
{
    return run->stop_rule.kind == CR_COUNTED_STEPS && !run->exchange ? run->served_t : *nrn.t;
}

int64_t cr_run_in_neuron(cr_run *run, int64_t max)
{
    __attribute__((cleanup(cr_pauses_show_time), unused)) double time_to_show = NAN;
    __attribute__((cleanup(cr_tables_thaw))) cr_frozen_tables tables = {0};
    int64_t steps = 0;
    for (; steps < max && cr_stop_rule_take(&run->stop_rule, *nrn.t, *nrn.dt, 1); steps++) {
        cr_hold_release();
        cr_send_pattern(cr_time_after(*nrn.t, *nrn.dt, 1));
        if (run->keeps_tables)
            cr_tables_freeze(&tables);
        cr_pauses_show_time(&(double){shown_t(run)});
        cr_neuron_call(nrn.fadvance);
        run->keeps_tables = run->stop_rule.kind == CR_COUNTED_STEPS;
        run->stop_rule.stopped = *nrn.stoprun != 0;
        cr_impose_overrides(false);
        cr_session.outputs.step++;
        cr_fall_back_count(1);
    }
    return steps;
}

static void run_callbacks(void *context)
{
    cr_run *run = context;
    for (int k = 0; k < *nrn.nrn_nthread; k++)
        nrn.nrn_deliver_events(cr_neuron_thread(k));
    if (*nrn.nrn_allthread_handle) {
        run->served_t = cr_neuron_thread(0)->_t;
        (*nrn.nrn_allthread_handle)();
    }
    int stop = *nrn.stoprun;
    *nrn.stoprun &= ~CR_STOP_FOR_EVENT;
    run->stop_rule.stopped = (run->stop_rule.kind == CR_GROUPS_UNTIL ? *nrn.stoprun : stop) != 0;
    cr_impose_overrides(false);
}

/* Lets NEURON do what ended the hand-over. */
static void serve(cr_run *run, const cr_handover *handover)
{
    if (handover->callbacks_due)
        cr_neuron_run_script(run_callbacks, run);
    else if (handover->called_back && run->stop_rule.kind != CR_COUNTED_STEPS)
        run->stop_rule.stopped = *nrn.stoprun != 0;
    if (!handover->needs_neuron || handover->interrupted)
        return;
    cr_run_in_neuron(run, 1);
    if (handover->spike_waits && run->stop_rule.kind == CR_COUNTED_STEPS)
        run->stop_rule.stopped = false; /* that loop of NEURON's looks at stoprun only after a cvode.event */
}

/* A hand-over prepares its interval records for as far as it may go, so after a short one aim less far. Steps
 * that pause come one at a time. */
static int64_t next_aim(int64_t aim, int64_t steps)
{
    if (cr_hooks_pause(cr_session.hold.hooks))
        return 1;
    aim = (steps == aim ? 8 : 2) * steps + CR_SHORTEST_AIM;
    return aim < CR_LONGEST_AIM ? aim : CR_LONGEST_AIM;
}

static cr_status take_steps(cr_run *run, bool *interrupted, cr_error *err)
{
    cr_outputs *outputs = &cr_session.outputs;
    bool may_yield = run->may_yield && !run->exchange, resumes = false, first = true;
    run->served_t = *nrn.t;
    cr_snapshot_set_stepping(
        (cr_stepping){run->stop_rule.kind != CR_COUNTED_STEPS, cr_session.request.settings.engine.exact});
    for (int64_t aim = CR_LONGEST_AIM; !*interrupted; first = false) {
        if (may_yield && cr_session.steps_to_yield > 0 && cr_session.fall_back.yields)
            cr_session.steps_to_yield -= cr_run_in_neuron(run, cr_session.steps_to_yield);
        resumes |= run->keeps_tables;
        double t = *nrn.t, dt = resumes ? cr_neuron_thread(0)->_dt : *nrn.dt;
        int64_t to_checkpoint = cr_outputs_steps_to_checkpoint(outputs),
                checkpoint = outputs->step + to_checkpoint;
        cr_handover handover = {run->exchange, dt, .resumes = resumes, .is_first = first};
        cr_stop_rule after = run->stop_rule;
        handover.max_steps = cr_stop_rule_take(&after, t, dt, aim < to_checkpoint ? aim : to_checkpoint);
        if (handover.max_steps == 0)
            break;
        handover.goes_on = run->keeps_model || handover.max_steps == aim;
        handover.is_whole_run = first && !cr_session.layer.steps_taken && handover.max_steps > 1 &&
                                cr_session.request.way == CR_WAY_LAYER;
        handover.shown_t = shown_t(run);
        double began = cr_now();
        CR_TRY(cr_handover_run(&handover, err));
        cr_tally_engine(handover.steps, cr_now() - began, cr_session.engine_options.device);
        cr_session.layer.steps_taken += handover.steps;
        cr_stop_rule_take(&run->stop_rule, t, dt, handover.steps);
        run->keeps_tables = run->stop_rule.kind == CR_COUNTED_STEPS;
        *interrupted = handover.interrupted;
        int64_t yielded =
            may_yield ? cr_weigh(&cr_session.balance, handover.work, cr_session.engine_options.device) : 0;
        if (yielded)
            yield(yielded, "the script or its callbacks interrupt the run too often for the engine to gain");
        errno = 0; /* NEURON would report it */
        serve(run, &handover);
        resumes = run->stop_rule.kind == CR_COUNTED_STEPS;
        if (resumes) /* that loop of NEURON's keeps its own time, whatever a callback does to hoc's */
            *nrn.t = cr_neuron_thread(0)->_t;
        if (outputs->step == checkpoint)
            CR_TRY(cr_save_checkpoint(run->exchange, false, err));
        aim = next_aim(aim, handover.steps);
    }
    return CR_OK;
}

/* --prcellgid. NEURON writes the listing; it gets the name that CoreNEURON would give it. */
static cr_status print_own_cell(const char *moment, cr_error *err)
{
    const cr_settings *settings = &cr_session.request.settings;
    int gid = settings->outputs.prcellgid;
    const PreSyn *source = nrn.nrn_gid2outputpresyn(gid);
    if (!source || !NRN_ADDRESS(source->thvar_))
        return CR_OK;
    char suffix[96], written[128];
    cr_path wanted;
    snprintf(suffix, sizeof suffix, "%s_%s", settings->gpu ? "acc_gpu" : "cpu", moment);
    snprintf(written, sizeof written, "%d_%s.nrndat", gid, suffix);
    CR_TRY(cr_path_build(&wanted, err, "%s/%d_%s.corenrn", settings->outputs.outpath, gid, suffix));
    /* NEURON writes into the working directory, and aborts if it cannot. A link leads it to --outpath. */
    FILE *trial = fopen(wanted.text, "we");
    unlink(written);
    if (!trial || fclose(trial) != 0 || symlink(wanted.text, written) != 0)
        return cr_error_set(err, CR_ERR_IO, "cannot write %s: %m", trial ? written : wanted.text);
    nrn.nrn_prcellstate(gid, suffix);
    unlink(written);
    return CR_OK;
}

static cr_status print_cell(const cr_run *run, const char *moment, cr_error *err)
{
    if (cr_session.request.settings.outputs.prcellgid < 0)
        return CR_OK;
    return cr_exchange_agree(run->exchange, print_own_cell(moment, err), err);
}

static cr_digest digest_of_reports(const cr_output_settings *settings)
{
    cr_digest digest = {0};
    cr_digest_add_text(&digest, settings->outpath);
    cr_digest_add_text(&digest, settings->report_conf ? settings->report_conf : "");
    for (int k = 0; k < settings->reports.count; k++)
        cr_digest_add_text(&digest, settings->reports.items[k]);
    return digest;
}

static cr_status begin_outputs(const cr_run *run, cr_error *err)
{
    const cr_output_settings *settings = &cr_session.request.settings.outputs;
    cr_outputs *outputs = &cr_session.outputs;
    cr_digest before = cr_session.reports_digest;
    cr_session.reports_digest = digest_of_reports(settings);
    if (cr_session.request.extends_reports && outputs->spec.report_count && outputs->step > 0 && *nrn.t > 0 &&
        outputs->exchange == run->exchange &&
        memcmp(&before, &cr_session.reports_digest, sizeof before) == 0) {
        if (cr_outputs_are_at(outputs, *nrn.t, *nrn.dt))
            return CR_OK;
        cr_warn_on_first_rank(run->exchange,
                              "the reports begin anew, since t or dt has changed between two runs");
    }
    cr_outputs_release(outputs);
    CR_TRY(cr_outputs_create(outputs, settings, run->exchange, CR_RESULTS_IN_DRIVER, err));
    outputs->clock = (cr_clock){*nrn.t, *nrn.dt, 0};
    return CR_OK;
}

cr_status cr_run_begin(const cr_run *run, cr_error *err)
{
    cr_session.took_run = false;
    cr_status status = cr_overrides_begin_run(err);
    CR_TRY(cr_exchange_agree(run->exchange, status == CR_OK ? begin_outputs(run, err) : status, err));
    cr_session.outputs.summary = (cr_summary){.options = cr_session.request.settings.engine};
    cr_session.outputs.summary.options.exchange = run->exchange;
    CR_TRY(cr_settings_write_config(&cr_session.request.settings, run->exchange, err));
    return print_cell(run, "init", err);
}

cr_status cr_run_begin_own_steps(cr_error *err)
{
    CR_TRY(begin_outputs(&(cr_run){0}, err));
    cr_session.outputs.summary = (cr_summary){.options = cr_session.request.settings.engine};
    cr_session.outputs.summary.engine.steps = cr_session.layer.steps_taken;
    cr_session.outputs.summary.in_place_steps = cr_session.layer.steps_in_place;
    return CR_OK;
}

static void end_running(const cr_run *const *run)
{
    cr_session.running = false;
    if (!(*run)->keeps_model || !cr_watch_outlasts_calls())
        cr_hold_release();
}

cr_status cr_run_step(cr_run *run, cr_error *err)
{
    CR_NEURON_UNWINDS;
    __attribute__((cleanup(end_running), unused)) const cr_run *const running = run;
    bool interrupted = false;
    cr_session.running = true;
    cr_session.outputs.exchange = run->exchange;
    *nrn.stoprun &= ~CR_STOP_FOR_EVENT;
    cr_status status = take_steps(run, &interrupted, err);
    cr_session.took_run = status == CR_OK;
    errno = 0;
    if (interrupted)
        raise(SIGINT);
    return status;
}

/* However a run ends, its reports keep the frames so far, as NEURON's Vectors keep their samples. One that
 * has taken no step leaves earlier files alone. */
static void close_outputs(cr_outputs **outputs)
{
    cr_progress_end(&(*outputs)->progress);
    cr_session.overrides.run_ended_at = *nrn.t;
    if ((*outputs)->reports_open && (*outputs)->step > 0)
        cr_outputs_finish(*outputs, &(cr_error){0});
    else if ((*outputs)->reports_open && (*outputs)->spec.report_count)
        cr_outputs_release(*outputs);
}

static cr_status run_with_outputs(cr_run *run, bool *interrupted, cr_error *err)
{
    __attribute__((cleanup(close_outputs))) cr_outputs *outputs = &cr_session.outputs;
    __attribute__((cleanup(end_running), unused)) const cr_run *const running = run;
    cr_session.running = true;
    const cr_settings *settings = &cr_session.request.settings;
    const cr_stop_rule *rule = &run->stop_rule;
    double began = cr_now(), from = *nrn.t;
    double to = rule->kind == CR_COUNTED_STEPS ? from + (double)rule->left * *nrn.dt : rule->end;
    outputs->progress =
        cr_progress_begin(from, to, cr_session.request.shows_progress && cr_rank(run->exchange) == 0);
    if (from == 0 && settings->overrides.forward_skip > 0 && cr_stop_rule_peek(*rule, from, *nrn.dt, 1))
        CR_TRY(cr_handover_run(&(cr_handover){run->exchange, *nrn.dt, .skips_forward = true}, err));
    CR_TRY(take_steps(run, interrupted, err));
    if (!run->keeps_model)
        cr_hold_release();
    CR_TRY(cr_hold_check(err));
    cr_progress_end(&outputs->progress);
    if (outputs->spec.report_count)
        CR_TRY(cr_exchange_agree(run->exchange, cr_outputs_finish(outputs, err), err));
    if (settings->outputs.checkpoint)
        CR_TRY(cr_save_checkpoint(run->exchange, !*interrupted, err));
    char moment[64];
    snprintf(moment, sizeof moment, "t%f", *nrn.t);
    CR_TRY(print_cell(run, moment, err));
    outputs->summary.simulated = *nrn.t - from;
    outputs->summary.total_seconds = cr_now() - began;
    cr_session.took_run = true;
    if (settings->outputs.verbose < 2 && !settings->outputs.summary)
        return CR_OK;
    return cr_summary_publish(&outputs->summary, settings->outputs.verbose >= 2, settings->outputs.summary,
                              err);
}

cr_status cr_run_execute(cr_run *run, cr_error *err)
{
    CR_NEURON_UNWINDS;
    bool interrupted = false;
    *nrn.stoprun &= ~CR_STOP_FOR_EVENT;
    cr_status status = run_with_outputs(run, &interrupted, err);
    errno = 0;
    if (interrupted)
        raise(SIGINT);
    return status;
}

cr_status cr_run_files(cr_error *err)
{
    const cr_exchange *exchange;
    bool interrupted = false;
    cr_session.took_run = false;
    CR_TRY(cr_session_exchange(&exchange, err));
    cr_status status = cr_standalone_run(&cr_session.request.settings, exchange, &interrupted, err);
    if (interrupted)
        raise(SIGINT);
    return status;
}
