#include "io/simulation/simulation.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"
#include "coreengine/model/mod_queries.h"
#include "coreengine/model/trim.h"
#include "io/output/checkpoint.h"
#include "io/output/pattern.h"
#include "io/simulation/open_model.h"

#include <math.h>
#include <string.h>

static cr_status agree(const cr_simulation *sim, cr_status status, cr_error *err)
{
    return cr_exchange_agree(sim->outputs.exchange, status, err);
}

/* What can be found wrong at once is found before the model is read. */
static cr_status check_requests(cr_simulation *sim, const cr_settings *settings, const cr_exchange *exchange,
                                cr_results results, cr_spike_list *pattern, cr_error *err)
{
    const char *restore = settings->input.restore;
    cr_engine_options options = settings->engine;
    options.exchange = sim->outputs.exchange = exchange;
    options.allow_verbatim |= settings->input.loaded_text != NULL; /* check_trust decides */
    if (restore && !cr_dataset_exists(restore))
        return cr_error_set(err, CR_ERR_INPUT, "%s holds no checkpoint of corerun's: there is no model.h5",
                            restore);
    CR_TRY(cr_engine_create(&options, &sim->engine, err));
    CR_TRY(cr_outputs_create(&sim->outputs, &settings->outputs, exchange, results, err));
    sim->outputs.summary.options = options;
    if (restore)
        cr_checkpoint_begin_restore(&sim->outputs, restore);
    const char *path = settings->overrides.pattern;
    return path ? cr_pattern_read(&sim->outputs.arena, path, pattern, err) : CR_OK;
}

static cr_status adjust_model(cr_simulation *sim, const cr_settings *settings, const cr_dataset_facts *facts,
                              cr_error *err)
{
    const char *restore = settings->input.restore;
    cr_model *model = sim->model;
    CR_TRY(cr_overrides_apply(&settings->overrides, model, err));
    if (settings->outputs.checkpoint &&
        cr_projections_size(model) / cr_rank_count(sim->outputs.exchange) >= INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "a checkpoint lists every connection, and the projections make too many");
    sim->outputs.clock = (cr_clock){model->t, model->dt, model->step};
    if (restore && !facts->is_checkpoint)
        return cr_error_set(err, CR_ERR_INPUT, "%s is a dataset, not a checkpoint; run it with -d", restore);
    if (restore)
        CR_TRY(cr_checkpoint_restore(&sim->outputs, err));
    else if (facts->is_checkpoint)
        CR_TRY(cr_checkpoint_check_as_model(&sim->outputs, settings->input.datpath, err));
    return cr_outputs_plan(&sim->outputs, model, err);
}

static cr_status keep_spikes(void *log, const cr_spike *spikes, size_t count, cr_error *err)
{
    return cr_spike_log_add(log, spikes, count, err);
}

static cr_status initialise(cr_simulation *sim, double v, cr_error *err)
{
    cr_model *model = sim->model;
    const cr_observer observer = {&sim->outputs.spikes, .spikes = keep_spikes};
    double began = cr_now();
    CR_TRY(cr_engine_initialise(sim->engine, model, v, &observer, err));
    cr_model_trim(model);
    sim->outputs.summary.initialise_seconds = cr_now() - began;
    sim->outputs.clock = (cr_clock){model->t, model->dt, model->step};
    return CR_OK;
}

/* A checkpoint already holds what is left of the pattern that its run was given; another replaces that. */
static cr_status add_pattern(cr_simulation *sim, cr_spike_list pattern, cr_error *err)
{
    int64_t before = sim->outputs.pattern;
    sim->outputs.pattern = cr_pattern_checksum(pattern);
    return sim->outputs.pattern == before
               ? CR_OK
               : cr_pattern_add(sim->model, pattern, before ? CR_PATTERN_REPLACING : CR_PATTERN_NEW,
                                sim->outputs.exchange, err);
}

/* C code that this process has loaded and can run anyway needs no --allow-verbatim. */
static cr_status check_trust(const cr_model *model, const cr_settings *settings, cr_error *err)
{
    for (int32_t m = 0;
         settings->input.loaded_text && !settings->engine.allow_verbatim && m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        const char *loaded = settings->input.loaded_text(mechanism->name);
        if (mechanism->count && mechanism->mod_text &&
            (!loaded || strcmp(loaded, mechanism->mod_text) != 0) && cr_mod_runs_verbatim(mechanism))
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "mechanism %s runs C from a VERBATIM block, and is not the one that NEURON "
                                "has loaded; pass --allow-verbatim if you trust the file",
                                mechanism->name);
    }
    return CR_OK;
}

cr_status cr_simulation_prepare(cr_simulation *sim, const cr_settings *settings, const cr_exchange *exchange,
                                cr_results results, cr_error *err)
{
    const cr_overrides *overrides = &settings->overrides;
    const char *restore = settings->input.restore;
    cr_spike_list pattern = {0};
    cr_dataset_facts facts;
    CR_TRY(agree(sim, check_requests(sim, settings, exchange, results, &pattern, err), err));
    double began = cr_now();
    CR_TRY(cr_model_open(restore ? restore : settings->input.datpath, settings, exchange, &sim->model, &facts,
                         err));
    CR_TRY(agree(sim, check_trust(sim->model, settings, err), err));
    CR_TRY(agree(sim, adjust_model(sim, settings, &facts, err), err));
    sim->outputs.summary.read_seconds = cr_now() - began;
    if (!restore && !facts.initialised)
        CR_TRY(initialise(sim, facts.v_init, err));
    if (!restore && overrides->forward_skip > 0)
        CR_TRY(cr_overrides_skip_forward(overrides, sim->engine, sim->model, exchange, err));
    if (overrides->pattern)
        CR_TRY(add_pattern(sim, pattern, err));
    sim->first_step = sim->model->step;
    CR_TRY(cr_outputs_attach(&sim->outputs, sim->model, err));
    return cr_engine_load(sim->engine, sim->model, err);
}

void cr_simulation_release(cr_simulation *sim)
{
    cr_outputs_release(&sim->outputs);
    cr_engine_destroy(sim->engine);
    cr_model_destroy(sim->model);
    cr_settings_release(&sim->own_settings);
}

cr_status cr_simulation_step_at(const cr_simulation *sim, double tstop, int64_t *step, cr_error *err)
{
    const cr_clock *clock = &sim->outputs.clock;
    double now = cr_clock_time(*clock, sim->outputs.step);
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

cr_status cr_simulation_advance(cr_simulation *sim, int64_t end_step, const cr_observer *driver,
                                cr_error *err)
{
    sim->failed = true;
    CR_TRY(cr_outputs_advance(&sim->outputs, sim->engine, end_step, driver, err));
    CR_TRY(cr_outputs_flush(&sim->outputs, err));
    sim->failed = false;
    return CR_OK;
}

cr_status cr_simulation_collect(cr_simulation *sim, cr_error *err)
{
    return agree(sim, cr_engine_collect(sim->engine, sim->model, err), err);
}

cr_status cr_simulation_checkpoint(cr_simulation *sim, const char *directory, cr_error *err)
{
    CR_TRY(cr_simulation_collect(sim, err));
    return cr_checkpoint_write(&sim->outputs, sim->model, directory, err);
}
