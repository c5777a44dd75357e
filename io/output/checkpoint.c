#include "io/output/checkpoint.h"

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
    cr_outputs *outputs = context;
    cr_h5_group(index, "results");
    cr_h5_set_real(index, "results", "first_t", outputs->clock.t);
    cr_h5_set_integer(index, "results", "first_step", outputs->clock.step);
    cr_h5_set_integer(index, "results", "pattern", outputs->pattern);
    const char *way = outputs->delivered
                          ? way_between(index, outputs->settings->checkpoint, outputs->settings->outpath)
                          : NULL;
    if (way)
        cr_h5_set_string(index, "results", "delivered_to", way);
    cr_spike_log_save(&outputs->spikes, index, "results/spikes", 0, INT64_MAX);
    for (int r = 0; r < outputs->spec.report_count; r++)
        cr_report_save(&outputs->reports[r], index);
}

cr_status cr_checkpoint_write(cr_outputs *outputs, const cr_model *model, const char *directory,
                              cr_error *err)
{
    const cr_dataset_extras extras = {
        .initialised = true, .write_results = write_results, .context = outputs};
    double began = cr_now();
    CR_TRY(cr_dataset_write_with(model, &extras, directory, outputs->exchange, err));
    if (cr_rank(outputs->exchange) == 0)
        cr_dataset_remove_stale(directory, "frames-", outputs->token);
    outputs->summary.write_seconds += cr_now() - began;
    return CR_OK;
}

cr_status cr_checkpoint_restore(cr_outputs *outputs, const char *directory, cr_error *err)
{
    const char *outpath = outputs->results == CR_RESULTS_IN_FILES ? outputs->settings->outpath : NULL;
    outputs->restored_from = directory;
    cr_h5 index;
    cr_dataset_open(&index, directory, err);
    cr_clock clock = {.dt = cr_h5_real(&index, ".", "dt")};
    clock.t = cr_h5_real(&index, "results", "first_t");
    clock.step = cr_h5_integer(&index, "results", "first_step", 0, outputs->clock.step);
    if (clock.dt == outputs->clock.dt)
        outputs->clock = clock;
    outputs->pattern = cr_h5_integer(&index, "results", "pattern", INT64_MIN, INT64_MAX);
    outputs->carries_results =
        !outpath || !cr_h5_has_attribute(&index, "results", "delivered_to") ||
        leads_to(directory, cr_h5_string(&index, &index.arena, "results", "delivered_to"), outpath);
    if (outputs->carries_results && cr_rank(outputs->exchange) == 0)
        cr_spike_log_load(&outputs->spikes, &index, "results/spikes");
    return cr_h5_close(&index);
}

cr_status cr_checkpoint_resume_report(cr_outputs *outputs, cr_report *report, double t, cr_error *err)
{
    cr_h5 index;
    bool resumed = false;
    cr_dataset_open(&index, outputs->restored_from, err);
    cr_report_resume(report, &index, outputs->restored_from, outputs->step, &resumed);
    CR_TRY(cr_h5_close(&index));
    bool begun = !(report->spec->start >= t);
    if (!resumed && begun)
        cr_warn("the checkpoint has no frames of report %s as it is now asked for, so it begins at %g ms",
                report->spec->name, t);
    return CR_OK;
}
