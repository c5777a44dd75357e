#include "io/simulation/standalone.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"
#include "coreengine/model/trim.h"
#include "io/output/prcellstate.h"
#include "io/simulation/checkpoint.h"
#include "io/simulation/describe.h"

#include <math.h>
#include <stdlib.h>

/* Signals belong to the process, so this cannot live behind a handle. */
static volatile sig_atomic_t caught;

static void catch_signal(int number)
{
    caught = number;
}

enum { SIGNAL_COUNT = 3 };
static const int signals[SIGNAL_COUNT] = {SIGINT, SIGTERM, SIGXFSZ};

/* With SIGXFSZ ignored, a limit on the size of files gives an error, as a full disk does. */
static void take_signals(struct sigaction *before)
{
    caught = 0;
    for (int k = 0; k < SIGNAL_COUNT; k++) {
        struct sigaction action = {.sa_handler = signals[k] == SIGXFSZ ? SIG_IGN : catch_signal,
                                   .sa_flags = SA_RESTART};
        sigaction(signals[k], &action, &before[k]);
    }
}

static void return_signals(const struct sigaction *before)
{
    for (int k = 0; k < SIGNAL_COUNT; k++)
        sigaction(signals[k], &before[k], NULL);
}

static cr_status write_config(const cr_flags *flags, cr_error *err)
{
    cr_atomic_file file;
    CR_TRY(cr_atomic_file_open(&file, flags->write_config, err));
    cr_flags_print_config(flags, file.stream);
    return cr_atomic_file_end(&file, CR_OK, err);
}

static cr_status print_cell(cr_simulation *sim, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    if (flags->prcellgid < 0)
        return CR_OK;
    cr_status status = sim->step > sim->first_step ? cr_engine_collect(sim->engine, sim->model, err) : CR_OK;
    if (status == CR_OK)
        status = cr_cell_state_write(sim->model, flags->prcellgid, flags->gpu, flags->outpath, err);
    return cr_exchange_agree(sim->exchange, status, err);
}

static cr_status simulate(cr_simulation *sim, int64_t end, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    double steps = isnan(flags->checkpoint_every) ? 1e17 : round(flags->checkpoint_every / sim->clock.dt);
    int64_t every = (int64_t)fmax(fmin(steps, 1e17), 1);
    do {
        int64_t next = sim->step + every - (sim->step - sim->clock.step) % every;
        CR_TRY(cr_simulation_advance(sim, next < end ? next : end, err));
        if (flags->checkpoint && sim->step < end)
            CR_TRY(cr_checkpoint_write(sim, flags->checkpoint, err));
    } while (sim->step < end && !sim->stopped);
    return CR_OK;
}

static cr_status write_outputs(cr_simulation *sim, cr_error *err)
{
    double began = cr_now();
    cr_status status = sim->loan ? cr_engine_collect(sim->engine, sim->model, err)
                                 : cr_simulation_write_spikes(sim, sim->flags->outpath, "", err);
    for (int r = 0; status == CR_OK && r < sim->report_count; r++)
        status = cr_report_finish(&sim->reports[r], sim->step, err);
    sim->write_seconds += cr_now() - began;
    return cr_exchange_agree(sim->exchange, status, err);
}

/* The last checkpoint notes whether the outputs were written, and keeps the results if they could not be. */
static cr_status deliver(cr_simulation *sim, cr_error *err)
{
    cr_error later;
    cr_status status = write_outputs(sim, err);
    if (!sim->flags->checkpoint || sim->stopped)
        return status;
    sim->delivered = status == CR_OK;
    cr_status saved = cr_checkpoint_write(sim, sim->flags->checkpoint, sim->delivered ? err : &later);
    return sim->delivered ? saved : status;
}

/* The spikes of a failed run may be worth days, but must not pass for a result or replace one. */
static void rescue_spikes(cr_simulation *sim, cr_status cause, cr_error *err)
{
    cr_error other, reason = *err;
    cr_spike_log_flush(&sim->spikes, sim->exchange, &other);
    if (sim->spikes.count && cr_simulation_write_spikes(sim, sim->flags->outpath, ".failed", &other) == CR_OK)
        cr_error_format(err, cause, "%s\nThe spikes up to %g ms are in %s/out.failed.dat", reason.message,
                        sim->reached, sim->flags->outpath);
}

static cr_status summarise(const cr_simulation *sim, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    cr_summary summary = {cr_engine_statistics(sim->engine),
                          sim->options,
                          (double)(sim->step - sim->first_step) * sim->clock.dt,
                          sim->read_seconds,
                          sim->write_seconds,
                          sim->initialise_seconds};
    summary.engine.steps = sim->step - sim->first_step;
    if (sim->loan)
        sim->loan->summary = summary;
    CR_TRY(cr_summary_print(&summary, flags->verbose >= 2 ? stderr : NULL, err));
    int32_t ruled = sim->model->projection_count, stored = sim->model->stored_projection_count;
    if (ruled + stored > 0 && flags->verbose >= 2 && cr_rank(sim->exchange) == 0)
        fprintf(stderr, "corerun: projections: %d routed by rule, %d stored%s\n", ruled, stored,
                stored ? " (for state in each connection, or delays of about a step)" : "");
    if (flags->restore && !sim->carries_results && flags->verbose >= 2 && cr_rank(sim->exchange) == 0)
        fprintf(stderr, "corerun: the outputs begin at %g ms, where those of the restored run end\n",
                summary.engine.t - summary.simulated);
    if (sim->stopped && cr_rank(sim->exchange) == 0)
        fprintf(stderr, "corerun: stopped by a signal at %g ms%s%s\n", summary.engine.t,
                flags->checkpoint ? "; go on with --restore " : "",
                flags->checkpoint ? flags->checkpoint : "");
    return flags->summary ? cr_summary_save(&summary, flags->summary, err) : CR_OK;
}

static cr_status run(cr_simulation *sim, int64_t end, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    CR_TRY(cr_simulation_open_reports(sim, err));
    CR_TRY(print_cell(sim, err));
    if (!flags->checkpoint && flags->prcellgid < 0 && !sim->loan)
        cr_model_discard_values(sim->model);
    sim->signal = &caught;
    sim->progress =
        cr_progress_begin(sim->model->t, flags->tstop, flags->verbose >= 2 && cr_rank(sim->exchange) == 0);
    cr_status status = simulate(sim, end, err);
    cr_progress_end(&sim->progress);
    if (status != CR_OK) {
        rescue_spikes(sim, status, err);
        return status;
    }
    sim->stopped &= sim->step < end;
    CR_TRY(deliver(sim, err));
    CR_TRY(print_cell(sim, err));
    return summarise(sim, err);
}

static cr_status prepare_and_run(cr_simulation *sim, const cr_flags *flags, const cr_exchange *exchange,
                                 cr_error *err)
{
    bool leads = cr_rank(exchange) == 0;
    int64_t end = 0;
    if (flags->write_config)
        CR_TRY(cr_exchange_agree(exchange, leads ? write_config(flags, err) : CR_OK, err));
    CR_TRY(cr_simulation_prepare(sim, flags, exchange, true, err));
    if (sim->loan)
        end = sim->step + sim->loan->steps;
    else
        CR_TRY(cr_simulation_step_at(sim, flags->tstop, &end, err));
    if (leads && (flags->model_stats || flags->verbose >= 3)) {
        if (cr_rank_count(exchange) > 1)
            printf("The share of rank 0, of %d:\n", cr_rank_count(exchange));
        cr_model_describe(sim->model, stdout);
        cr_engine_describe(sim->engine, stdout);
        fflush(stdout);
    }
    struct sigaction before[SIGNAL_COUNT];
    take_signals(before);
    cr_status status = run(sim, end, err);
    return_signals(before);
    return status;
}

cr_status cr_job_run(const cr_flags *flags, const cr_exchange *exchange, bool *interrupted, cr_error *err)
{
    return cr_job_run_lent(flags, exchange, NULL, interrupted, err);
}

cr_status cr_job_run_lent(const cr_flags *flags, const cr_exchange *exchange, cr_loan *loan,
                          bool *interrupted, cr_error *err)
{
    cr_simulation sim = {.loan = loan};
    cr_status status = prepare_and_run(&sim, flags, exchange, err);
    if (interrupted)
        *interrupted = sim.stopped;
    cr_simulation_release(&sim);
    return status;
}
