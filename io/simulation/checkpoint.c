#include "io/simulation/checkpoint.h"

#include "coreengine/base/clock.h"
#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "io/dataset/dataset.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

cr_status cr_checkpoint_prepare(const char *directory, cr_error *err)
{
    cr_path table;
    cr_dataset_facts facts = {.is_checkpoint = true};
    CR_TRY(cr_path_build(&table, err, "%s/bbcore_mech.dat", directory));
    if (cr_dataset_exists(directory))
        CR_TRY(cr_dataset_inspect(directory, &facts, err));
    if (!facts.is_checkpoint || access(table.text, F_OK) == 0)
        return cr_error_set(err, CR_ERR_INPUT, "%s holds a model; give the checkpoint a directory of its own",
                            directory);
    return cr_make_directory(directory, err);
}

/* The way from one directory to another, which holds when both are moved together; NULL if there is none. */
static const char *way_between(cr_h5 *index, const char *from, const char *to)
{
    cr_path start, end;
    if (!realpath(from, start.text) || !realpath(to, end.text) || strlen(end.text) > 500)
        return NULL;
    const char *way = "";
    size_t length = strlen(start.text);
    while (length > 1 &&
           (strncmp(start.text, end.text, length) != 0 || (end.text[length] && end.text[length] != '/'))) {
        while (start.text[--length] != '/')
            continue;
        way = cr_h5_name(index, "../%s", way);
    }
    return cr_h5_name(index, "%s.%s", way, end.text + (length > 1 || start.text[1] ? length : 0));
}

static bool leads_to(const char *from, const char *way, const char *to)
{
    cr_path path;
    struct stat reached, wanted;
    return cr_path_format(&path, "%s/%s", from, way) && stat(path.text, &reached) == 0 &&
           stat(to, &wanted) == 0 && reached.st_dev == wanted.st_dev && reached.st_ino == wanted.st_ino;
}

static void write_results(cr_h5 *index, void *context)
{
    cr_simulation *sim = context;
    cr_h5_group(index, "results");
    cr_h5_set_real(index, "results", "first_t", sim->clock.t);
    cr_h5_set_integer(index, "results", "first_step", sim->clock.step);
    cr_h5_set_integer(index, "results", "pattern", sim->pattern);
    const char *way = sim->delivered ? way_between(index, sim->flags->checkpoint, sim->flags->outpath) : NULL;
    if (way)
        cr_h5_set_string(index, "results", "delivered_to", way);
    cr_spike_log_save(&sim->spikes, index, "results/spikes", 0, INT64_MAX);
    for (int r = 0; r < sim->report_count; r++)
        cr_report_save(&sim->reports[r], index);
}

cr_status cr_checkpoint_write(cr_simulation *sim, const char *directory, cr_error *err)
{
    const cr_dataset_extras extras = {.initialised = true, .write_results = write_results, .context = sim};
    CR_TRY(cr_exchange_agree(sim->exchange, cr_engine_collect(sim->engine, sim->model, err), err));
    double began = cr_now();
    CR_TRY(cr_dataset_write_with(sim->model, &extras, directory, sim->exchange, err));
    if (cr_rank(sim->exchange) == 0)
        cr_dataset_remove_stale(directory, "frames-", sim->token);
    sim->write_seconds += cr_now() - began;
    return CR_OK;
}

cr_status cr_checkpoint_restore(cr_simulation *sim, const char *directory, const char *outpath, cr_error *err)
{
    cr_h5 index;
    cr_dataset_open(&index, directory, err);
    cr_clock clock = {.dt = cr_h5_real(&index, ".", "dt")};
    clock.t = cr_h5_real(&index, "results", "first_t");
    clock.step = cr_h5_integer(&index, "results", "first_step", 0, sim->model->step);
    if (clock.dt == sim->clock.dt)
        sim->clock = clock;
    sim->pattern = cr_h5_integer(&index, "results", "pattern", INT64_MIN, INT64_MAX);
    sim->carries_results =
        !outpath || !cr_h5_has_attribute(&index, "results", "delivered_to") ||
        leads_to(directory, cr_h5_string(&index, &index.arena, "results", "delivered_to"), outpath);
    if (sim->carries_results && cr_rank(sim->exchange) == 0)
        cr_spike_log_load(&sim->spikes, &index, "results/spikes");
    return cr_h5_close(&index);
}

cr_status cr_checkpoint_resume_report(cr_simulation *sim, cr_report *report, cr_error *err)
{
    cr_h5 index;
    bool resumed = false;
    cr_dataset_open(&index, sim->flags->restore, err);
    cr_report_resume(report, &index, sim->flags->restore, sim->step, &resumed);
    CR_TRY(cr_h5_close(&index));
    bool begun = !(report->spec->start >= sim->model->t);
    if (!resumed && begun)
        cr_warn("the checkpoint has no frames of report %s as it is now asked for, so it begins at %g ms",
                report->spec->name, sim->model->t);
    return CR_OK;
}
