/* The calls of corerun.h. */
#include "corerun.h"

#include "io/dataset/dataset.h"
#include "io/output/checkpoint.h"
#include "io/simulation/simulation.h"

#include <math.h>
#include <stdlib.h>

const char *cr_version(void)
{
    return CORERUN_VERSION;
}

/* Lasts until the calling function returns. */
#define OR_SCRATCH(err) ((err) ? (err) : &(cr_error){0})

static cr_status require(const void *argument, const char *name, cr_error *err)
{
    return argument ? CR_OK : cr_error_set(err, CR_ERR_INPUT, "the argument `%s` is NULL", name);
}

static cr_status read_settings(cr_settings *settings, const char *directory, const char *text, cr_error *err)
{
    CR_TRY(require(directory, "directory", err));
    cr_settings_init(settings);
    CR_TRY(cr_settings_parse_text(settings, text, err));
    CR_TRY(cr_settings_finish(settings, CR_WAY_C_API, err));
    cr_dataset_facts facts = {0};
    if (cr_dataset_exists(directory))
        CR_TRY(cr_dataset_inspect(directory, &facts, err));
    *(facts.is_checkpoint ? &settings->input.restore : &settings->input.datpath) =
        cr_arena_string(&settings->arena, directory);
    return cr_arena_check(&settings->arena, "the flags", err);
}

cr_status cr_simulation_open(const char *directory, const char *flags, cr_simulation **out, cr_error *err)
{
    err = OR_SCRATCH(err);
    CR_TRY(require((const void *)out, "out", err));
    cr_simulation *sim = calloc(1, sizeof *sim);
    *out = NULL;
    if (!sim)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for a simulation");
    cr_status status = read_settings(&sim->own_settings, directory, flags, err);
    if (status == CR_OK)
        status = cr_simulation_prepare(sim, &sim->own_settings, NULL, CR_RESULTS_IN_LOG, err);
    if (status == CR_OK)
        status = cr_outputs_open(&sim->outputs, sim->model, err);
    if (status == CR_OK)
        *out = sim;
    else
        cr_simulation_destroy(sim);
    return status;
}

void cr_simulation_destroy(cr_simulation *simulation)
{
    if (simulation)
        cr_simulation_release(simulation);
    free(simulation);
}

static cr_status check_usable(const cr_simulation *simulation, cr_error *err)
{
    CR_TRY(require(simulation, "simulation", err));
    return simulation->failed
               ? cr_error_set(err, CR_ERR_SIMULATION, "an earlier run of this simulation failed")
               : CR_OK;
}

cr_status cr_simulation_run(cr_simulation *simulation, double tstop, cr_error *err)
{
    int64_t end = 0;
    cr_error ignored;
    err = OR_SCRATCH(err);
    CR_TRY(check_usable(simulation, err));
    CR_TRY(cr_simulation_step_at(simulation, tstop, &end, err));
    cr_status status = cr_simulation_advance(simulation, end, NULL, err);
    if (status != CR_OK)
        cr_spike_log_flush(&simulation->outputs.spikes, NULL, &ignored);
    return status;
}

double cr_simulation_time(const cr_simulation *simulation)
{
    return simulation ? cr_engine_statistics(simulation->engine).t : NAN;
}

int64_t cr_simulation_spike_count(const cr_simulation *simulation)
{
    return simulation ? simulation->outputs.spikes.count : 0;
}

cr_status cr_simulation_read_spikes(const cr_simulation *simulation, int64_t first, size_t count,
                                    double *times, int32_t *gids, cr_error *err)
{
    enum { BATCH = 1024 };
    err = OR_SCRATCH(err);
    CR_TRY(require(simulation, "simulation", err));
    int64_t total = simulation->outputs.spikes.count;
    if (first < 0 || first > total || count > (uint64_t)(total - first))
        return cr_error_set(err, CR_ERR_INPUT,
                            "%zu spikes from number %lld were asked for, but there are %lld", count,
                            (long long)first, (long long)total);
    for (size_t done = 0; done < count; done += BATCH) {
        cr_timed_gid spikes[BATCH];
        size_t batch = count - done < BATCH ? count - done : BATCH;
        CR_TRY(cr_spike_log_read(&simulation->outputs.spikes, first + (int64_t)done, batch, spikes, err));
        for (size_t k = 0; k < batch; k++) {
            if (times)
                times[done + k] = spikes[k].time;
            if (gids)
                gids[done + k] = (int32_t)spikes[k].gid;
        }
    }
    return CR_OK;
}

cr_status cr_simulation_save_spikes(const cr_simulation *simulation, const char *directory, cr_error *err)
{
    err = OR_SCRATCH(err);
    CR_TRY(require(simulation, "simulation", err));
    CR_TRY(require(directory, "directory", err));
    return cr_outputs_write_spikes(&simulation->outputs, directory, "", err);
}

cr_status cr_simulation_save_checkpoint(cr_simulation *simulation, const char *directory, cr_error *err)
{
    err = OR_SCRATCH(err);
    CR_TRY(check_usable(simulation, err));
    CR_TRY(require(directory, "directory", err));
    CR_TRY(cr_checkpoint_prepare(directory, err));
    return cr_simulation_checkpoint(simulation, directory, err);
}
