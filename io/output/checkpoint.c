#include "io/output/checkpoint.h"

#include "coreengine/base/clock.h"
#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "io/dataset/dataset.h"
#include "io/output/stored_results.h"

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

static struct stat index_of(const char *directory)
{
    cr_path path;
    struct stat about;
    return cr_path_format(&path, "%s/model.h5", directory) && stat(path.text, &about) == 0 ? about
                                                                                           : (struct stat){0};
}

/* Whether the directory still has this very index. */
static bool has_index(const char *directory, const struct stat *index)
{
    struct stat now = index_of(directory);
    return now.st_size && now.st_size == index->st_size && now.st_dev == index->st_dev &&
           now.st_ino == index->st_ino && now.st_mtim.tv_sec == index->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == index->st_mtim.tv_nsec;
}

/* Whether a checkpoint at the time `t` can take the place of `earlier` with no loss. A script may have been
 * killed between two runs, so NEURON's count as finished only once they have been caught up with. */
static bool supersedes(const cr_outputs *outputs, double t, cr_stored_results *earlier)
{
    const char *directory = earlier->directory;
    if (outputs->settings->overwrite || has_index(directory, &outputs->superseded))
        return true;
    if (earlier->token == outputs->token)
        return earlier->finished || t >= earlier->t;
    bool goes_on = has_index(directory, &outputs->restored);
    if (goes_on && outputs->carries_results && outputs->resumed_reports == earlier->reports)
        return true;
    return (goes_on || (earlier->finished && (!earlier->state_only || t >= earlier->t))) &&
           cr_stored_results_have_copy(earlier, NULL, directory);
}

void cr_checkpoint_judge_earlier(cr_outputs *outputs)
{
    const char *directory = outputs->settings->checkpoint;
    cr_stored_results earlier;
    cr_error ignored;
    if (cr_rank(outputs->exchange) != 0 || !cr_dataset_exists(directory))
        return;
    if (cr_stored_results_open(&earlier, directory, &ignored) == CR_OK &&
        supersedes(outputs, outputs->reached, &earlier))
        outputs->superseded = index_of(directory);
    cr_h5_close(&earlier.index);
}

typedef struct {
    cr_outputs *outputs;
    const char *directory;
    cr_folder_lock lock; /* unless the outputs hold it */
    cr_spike_journal journal;
} writer;

/* On rank 0. */
static cr_status make_way(writer *w, const cr_model *model, cr_error *err)
{
    cr_outputs *outputs = w->outputs;
    if (!outputs->lock.holder)
        CR_TRY(cr_dataset_lock(&w->lock, w->directory, err));
    if (!cr_dataset_exists(w->directory))
        return CR_OK;
    cr_stored_results earlier;
    cr_error ignored; /* one that cannot be read is kept */
    bool replaces = cr_stored_results_open(&earlier, w->directory, &ignored) == CR_OK &&
                    supersedes(outputs, model->t, &earlier);
    bool is_own = earlier.token == outputs->token;
    if (is_own)
        w->journal = cr_spike_journal_of(&earlier.index);
    cr_h5_close(&earlier.index);
    if (is_own && replaces)
        return cr_spike_journal_extend(&w->journal, &outputs->spikes, model->t - model->dt, w->directory,
                                       outputs->token, err);
    if (replaces)
        return CR_OK;
    cr_path aside;
    CR_TRY(cr_dataset_set_aside(w->directory, outputs->token, &aside, err));
    cr_warn(
        "%s held a checkpoint at %g ms with %s; it is now in %s, which --restore takes. --overwrite would "
        "discard it",
        w->directory, earlier.t,
        has_index(w->directory, &outputs->restored) ? "results that this run does not go on with"
                                                    : "the state and the results of another run",
        aside.text);
    return CR_OK;
}

static void write_results(cr_h5 *index, void *context)
{
    const writer *w = context;
    cr_outputs *outputs = w->outputs;
    cr_h5_group(index, "results");
    cr_h5_set_real(index, "results", "first_t", outputs->clock.t);
    cr_h5_set_integer(index, "results", "first_step", outputs->clock.step);
    cr_h5_set_integer(index, "results", "pattern", outputs->pattern);
    cr_h5_set_integer(index, "results", "run", (int64_t)outputs->token);
    if (outputs->results == CR_RESULTS_IN_DRIVER)
        cr_h5_set_integer(index, "results", "state_only", 1);
    if (outputs->results != CR_RESULTS_IN_LOG)
        cr_stored_results_note_outputs(index, w->directory, outputs->settings->outpath, outputs->delivered);
    cr_spike_journal_save(&w->journal, &outputs->spikes, index);
    for (int r = 0; r < outputs->spec.report_count; r++)
        if (outputs->reports[r].width)
            cr_report_save(&outputs->reports[r], index);
}

cr_status cr_checkpoint_write(cr_outputs *outputs, const cr_model *model, const char *directory,
                              cr_error *err)
{
    double began = cr_now();
    bool leads = cr_rank(outputs->exchange) == 0;
    writer w = {outputs, .directory = directory};
    cr_status status = leads ? cr_make_directory(directory, err) : CR_OK;
    if (status == CR_OK && leads)
        status = make_way(&w, model, err);
    const cr_dataset_extras extras = {.initialised = true,
                                      .write_results = write_results,
                                      .context = &w,
                                      .is_checkpoint = true,
                                      .version = w.journal.count ? 2 : 1};
    status = cr_exchange_agree(outputs->exchange, status, err);
    if (status == CR_OK)
        status = cr_dataset_write_with(model, &extras, directory, outputs->exchange, err);
    if (status == CR_OK && leads)
        cr_dataset_remove_journals(directory, outputs->token);
    cr_folder_lock_release(&w.lock);
    outputs->summary.write_seconds += cr_now() - began;
    return status;
}

cr_status cr_checkpoint_check_as_model(const cr_outputs *outputs, const char *directory, cr_error *err)
{
    const cr_output_settings *settings = outputs->settings;
    if (cr_rank(outputs->exchange) != 0 || settings->overwrite)
        return CR_OK;
    cr_stored_results stored;
    cr_error ignored;
    bool has_copy = cr_stored_results_open(&stored, directory, &ignored) == CR_OK &&
                    (stored.finished || cr_stored_results_have_copy(&stored, NULL, settings->outpath));
    cr_h5_close(&stored.index);
    if (has_copy)
        return CR_OK;
    if (settings->checkpoint && cr_is_same_directory(directory, settings->checkpoint))
        return cr_error_set(
            err, CR_ERR_INPUT,
            "%s is the checkpoint of an unfinished run, and has the only copy of its results; "
            "go on with --restore in place of -d, or discard them with --overwrite",
            directory);
    cr_warn("%s is a checkpoint, and -d leaves its results up to %g ms out; --restore goes on with them",
            directory, stored.t);
    return CR_OK;
}

void cr_checkpoint_begin_restore(cr_outputs *outputs, const char *directory)
{
    outputs->restored_from = directory;
    outputs->restored = index_of(directory);
}

/* Closes the restored index, which is read several times and must have been the same each time. */
static cr_status close_restored(const cr_outputs *outputs, cr_h5 *index, cr_error *err)
{
    cr_status status = cr_h5_close(index);
    if (has_index(outputs->restored_from, &outputs->restored))
        return status;
    return cr_error_set(err, CR_ERR_IO, "%s has changed while it was read; another job is writing it",
                        outputs->restored_from);
}

/* A directory that was copied or renamed is recognised by the results in it. */
static bool goes_on_in(cr_stored_results *stored, const cr_spike_log *spikes, const char *outpath)
{
    return !stored->finished || cr_is_same_directory(stored->outputs.text, outpath) ||
           (spikes->count ? cr_spike_log_is_in(spikes, outpath)
                          : stored->reports && cr_stored_reports_are_in(stored, outpath));
}

static void take_spikes(cr_outputs *outputs, cr_stored_results *stored)
{
    cr_spike_journal_load(&outputs->spikes, &stored->index, stored->directory);
    outputs->carries_results = outputs->results != CR_RESULTS_IN_FILES ||
                               goes_on_in(stored, &outputs->spikes, outputs->settings->outpath);
    if (outputs->carries_results || !cr_h5_ok(&stored->index))
        return;
    if (!cr_stored_results_have_copy(stored, &outputs->spikes, NULL))
        cr_warn("the outputs begin at %g ms, and the earlier results are not all in %s; that directory as "
                "--outpath would get them again",
                stored->t, stored->outputs.text);
    outputs->spikes.count = 0;
}

cr_status cr_checkpoint_restore(cr_outputs *outputs, cr_error *err)
{
    cr_stored_results stored;
    cr_h5 *index = &stored.index;
    cr_stored_results_open(&stored, outputs->restored_from, err);
    cr_clock clock = {.dt = cr_h5_real(index, ".", "dt")};
    clock.t = cr_h5_real(index, "results", "first_t");
    clock.step = cr_h5_integer(index, "results", "first_step", 0, outputs->clock.step);
    if (clock.dt == outputs->clock.dt)
        outputs->clock = clock;
    outputs->pattern = cr_h5_integer(index, "results", "pattern", INT64_MIN, INT64_MAX);
    if (cr_rank(outputs->exchange) == 0)
        take_spikes(outputs, &stored);
    return close_restored(outputs, index, err);
}

cr_status cr_checkpoint_resume_report(cr_outputs *outputs, cr_report *report, double t, cr_error *err)
{
    cr_h5 index;
    bool resumed = false;
    cr_dataset_open(&index, outputs->restored_from, err);
    cr_report_resume(report, &index, outputs->restored_from, outputs->step, &resumed);
    CR_TRY(close_restored(outputs, &index, err));
    outputs->resumed_reports += resumed;
    bool begun = !(report->spec->start >= t);
    if (!resumed && begun)
        cr_warn("the checkpoint has no frames of report %s as it is now asked for, so it begins at %g ms",
                report->spec->name, t);
    return CR_OK;
}
