#include "io/simulation/standalone.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"
#include "coreengine/model/trim.h"
#include "io/output/checkpoint.h"
#include "io/output/prcellstate.h"
#include "io/simulation/signals.h"
#include "io/simulation/simulation.h"

static cr_status print_cell(cr_simulation *sim, const cr_settings *settings, cr_error *err)
{
    if (settings->outputs.prcellgid < 0)
        return CR_OK;
    if (sim->outputs.step > sim->first_step)
        CR_TRY(cr_simulation_collect(sim, err));
    cr_status status = CR_OK; /* the first state goes by two names */
    for (int as_init = sim->outputs.step == sim->first_step; as_init >= 0 && status == CR_OK; as_init--)
        status = cr_cell_state_write(sim->model, settings->outputs.prcellgid, settings->gpu, as_init,
                                     settings->outputs.outpath, err);
    return cr_exchange_agree(sim->outputs.exchange, status, err);
}

static bool stop_for_signal(void *context, double t)
{
    (void)context, (void)t;
    return cr_signal_was_caught();
}

/* Stops short of `end` only for a signal, to any rank. */
static cr_status simulate(cr_simulation *sim, int64_t end, cr_error *err)
{
    cr_outputs *outputs = &sim->outputs;
    const cr_observer driver = {.progress = stop_for_signal};
    for (int64_t go_on = true; go_on && outputs->step < end;) {
        int64_t next = outputs->step + cr_outputs_steps_to_checkpoint(outputs);
        CR_TRY(cr_simulation_advance(sim, next < end ? next : end, &driver, err));
        go_on = !cr_signal_was_caught();
        CR_TRY(cr_allreduce_min(outputs->exchange, &go_on, 1, err));
        if (outputs->settings->checkpoint && outputs->step < end)
            CR_TRY(cr_simulation_checkpoint(sim, outputs->settings->checkpoint, err));
    }
    return CR_OK;
}

/* The last checkpoint notes whether the outputs were written, and keeps the results if they could not be. */
static cr_status deliver(cr_simulation *sim, bool interrupted, cr_error *err)
{
    cr_outputs *outputs = &sim->outputs;
    cr_error later;
    if (outputs->settings->checkpoint && !interrupted)
        cr_checkpoint_judge_earlier(outputs);
    cr_status status = cr_exchange_agree(outputs->exchange, cr_outputs_finish(outputs, err), err);
    if (!outputs->settings->checkpoint || interrupted)
        return status;
    outputs->delivered = status == CR_OK;
    cr_status saved =
        cr_simulation_checkpoint(sim, outputs->settings->checkpoint, outputs->delivered ? err : &later);
    return outputs->delivered ? saved : status;
}

/* The spikes of a failed run may be worth days, but must not pass for a result or replace one. */
static void rescue_spikes(cr_outputs *outputs, cr_status cause, cr_error *err)
{
    const char *outpath = outputs->settings->outpath;
    cr_error other, reason = *err;
    cr_spike_log_flush(&outputs->spikes, outputs->exchange, &other);
    if (outputs->spikes.count && cr_outputs_write_spikes(outputs, outpath, ".failed", &other) == CR_OK)
        cr_error_format(err, cause, "%s\nThe spikes up to %g ms are in %s/out.failed.dat", reason.message,
                        outputs->reached, outpath);
}

static cr_status summarise(cr_simulation *sim, bool interrupted, cr_error *err)
{
    cr_outputs *outputs = &sim->outputs;
    cr_summary *summary = &outputs->summary;
    const char *checkpoint = outputs->settings->checkpoint;
    bool leads = cr_rank(outputs->exchange) == 0, talks = leads && outputs->settings->verbose >= 2;
    const cr_engine_stats figures = cr_engine_statistics(sim->engine);
    cr_summary_count_load(summary, figures.plan_reused);
    cr_summary_add_work(summary, &figures, &(cr_engine_stats){0}, outputs->step - sim->first_step);
    summary->simulated = (double)summary->engine.steps * outputs->clock.dt;
    CR_TRY(cr_summary_publish(summary, talks, outputs->settings->summary, err));
    int32_t ruled = sim->model->projection_count, stored = sim->model->stored_projection_count;
    if (talks && ruled + stored > 0)
        fprintf(stderr, "corerun: projections: %d routed by rule, %d stored%s\n", ruled, stored,
                stored ? " (for state in each connection, or delays of about a step)" : "");
    if (talks && outputs->restored_from && !outputs->carries_results)
        fprintf(stderr, "corerun: the outputs begin at %g ms, where those of the restored run end\n",
                summary->engine.t - summary->simulated);
    if (leads && interrupted)
        fprintf(stderr, "corerun: stopped by a signal at %g ms%s%s\n", summary->engine.t,
                checkpoint ? "; go on with --restore " : "", checkpoint ? checkpoint : "");
    return CR_OK;
}

static cr_status run(cr_simulation *sim, const cr_settings *settings, bool *interrupted, cr_error *err)
{
    cr_outputs *outputs = &sim->outputs;
    int64_t end = 0;
    CR_TRY(cr_simulation_step_at(sim, settings->tstop, &end, err));
    cr_outputs_describe(outputs, sim->model, sim->engine);
    CR_TRY(cr_outputs_open(outputs, sim->model, err));
    CR_TRY(print_cell(sim, settings, err));
    if (!settings->outputs.checkpoint && settings->outputs.prcellgid < 0) /* nothing will collect it */
        cr_model_discard_values(sim->model);
    outputs->progress = cr_progress_begin(sim->model->t, settings->tstop,
                                          settings->outputs.verbose >= 2 && cr_rank(outputs->exchange) == 0);
    cr_status status = simulate(sim, end, err);
    cr_progress_end(&outputs->progress);
    if (status != CR_OK) {
        rescue_spikes(outputs, status, err);
        return status;
    }
    *interrupted = outputs->step < end;
    CR_TRY(deliver(sim, *interrupted, err));
    return print_cell(sim, settings, err);
}

cr_status cr_standalone_run(const cr_settings *settings, const cr_exchange *exchange, bool *interrupted,
                            cr_error *err)
{
    CR_TRY(cr_settings_write_config(settings, exchange, err));
    cr_simulation sim = {0};
    double began = cr_now();
    cr_status status = cr_simulation_prepare(&sim, settings, exchange, CR_RESULTS_IN_FILES, err);
    if (status == CR_OK) {
        cr_signals signals = cr_signals_catch(true);
        status = run(&sim, settings, interrupted, err);
        sim.outputs.summary.total_seconds = cr_now() - began;
        status = status == CR_OK ? summarise(&sim, *interrupted, err) : status;
        cr_signals_restore(&signals);
    }
    cr_simulation_release(&sim);
    return status;
}
