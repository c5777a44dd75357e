/* Advancing in stretches, each short enough for its spikes and frames to wait in memory. */
#include "io/simulation/simulation.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"

#include <math.h>

enum { MAX_WAITING_SPIKES = 1 << 20 }; /* of all ranks */

void cr_simulation_release(cr_simulation *sim)
{
    for (int r = 0; r < sim->report_count; r++)
        cr_report_release(&sim->reports[r]);
    cr_spike_log_close(&sim->spikes);
    cr_engine_destroy(sim->engine);
    cr_model_destroy(sim->loan ? NULL : sim->model);
    cr_arena_release(&sim->arena);
    cr_flags_release(&sim->own_flags);
}

static cr_status on_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    cr_simulation *sim = context;
    if (sim->loan)
        return sim->loan->observer.spikes(sim->loan->observer.context, spikes, count, err);
    return cr_spike_log_add(&sim->spikes, spikes, count, err);
}

static cr_status on_samples(void *context, int32_t trace, const double *times, const double *values,
                            size_t rows, cr_error *err)
{
    cr_simulation *sim = context;
    if (trace < sim->lent_traces)
        return sim->loan->observer.samples(sim->loan->observer.context, trace, times, values, rows, err);
    trace -= sim->lent_traces;
    for (cr_report *r = sim->reports; r < sim->reports + sim->report_count; r++)
        if (r->trace.width && trace-- == 0)
            cr_report_take_rows(r, values, rows);
    return CR_OK;
}

static bool on_progress(void *context, double t)
{
    cr_simulation *sim = context;
    sim->reached = t;
    cr_progress_update(&sim->progress, t);
    return (sim->signal && *sim->signal) ||
           sim->spikes.recent.count > (size_t)(MAX_WAITING_SPIKES / cr_rank_count(sim->exchange));
}

cr_status cr_simulation_flush(cr_simulation *sim, cr_error *err)
{
    double began = cr_now();
    CR_TRY(cr_spike_log_flush(&sim->spikes, sim->exchange, err));
    for (int r = 0; r < sim->report_count; r++)
        CR_TRY(cr_report_flush(&sim->reports[r], sim->step, err));
    sim->write_seconds += cr_now() - began;
    return CR_OK;
}

static cr_status share_signal(cr_simulation *sim, cr_error *err)
{
    cr_arena scratch = {0};
    void *all = NULL;
    size_t count = 0;
    const bool mine = sim->signal && *sim->signal;
    cr_status status = cr_gather(sim->exchange, &scratch, &mine, 1, sizeof mine, &all, &count, err);
    for (size_t k = 0; status == CR_OK && k < count; k++)
        sim->stopped |= ((const bool *)all)[k];
    cr_arena_release(&scratch);
    return status;
}

cr_status cr_simulation_step_at(const cr_simulation *sim, double tstop, int64_t *step, cr_error *err)
{
    const cr_clock *clock = &sim->clock;
    double now = clock->t + (double)(sim->step - clock->step) * clock->dt;
    if (isnan(tstop))
        return cr_error_set(err, CR_ERR_INPUT, "the time to stop at is NaN");
    if (tstop <= now - clock->dt / 2)
        return cr_error_set(err, CR_ERR_INPUT, "the time to stop at, %g ms, is before the model's, %g ms",
                            tstop, now);
    if (!((tstop - clock->t) / clock->dt < 1e17))
        return cr_error_set(err, CR_ERR_INPUT, "there are too many steps of %g ms up to %g ms", clock->dt,
                            tstop);
    *step = clock->step + cr_steps_until(clock->t, tstop, clock->dt);
    return CR_OK;
}

cr_status cr_simulation_advance(cr_simulation *sim, int64_t end_step, cr_error *err)
{
    const cr_observer observer = {sim, on_spikes, on_samples, on_progress};
    while (sim->step < end_step && !sim->stopped) {
        int64_t steps = end_step - sim->step < sim->stretch ? end_step - sim->step : sim->stretch;
        sim->failed = true;
        CR_TRY(cr_engine_advance(sim->engine, steps, &observer, err));
        cr_engine_stats stats = cr_engine_statistics(sim->engine);
        sim->step += stats.steps;
        cr_progress_update(&sim->progress, stats.t);
        CR_TRY(cr_simulation_flush(sim, err));
        CR_TRY(share_signal(sim, err));
        sim->failed = false;
    }
    return CR_OK;
}

cr_status cr_simulation_write_spikes(const cr_simulation *sim, const char *directory, const char *mark,
                                     cr_error *err)
{
    const cr_output_spec *outputs = &sim->outputs;
    cr_path sonata, text;
    if (cr_rank(sim->exchange) != 0)
        return CR_OK;
    CR_TRY(cr_make_directory(directory, err));
    CR_TRY(cr_path_build(&sonata, err, "%s/%s%s.h5", directory, outputs->spike_name, mark));
    CR_TRY(cr_path_build(&text, err, "%s/out%s.dat", directory, mark));
    return cr_spike_log_write(&sim->spikes, sonata.text, text.text, outputs->populations,
                              outputs->population_count, err);
}
