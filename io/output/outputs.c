#include "io/output/outputs.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"
#include "io/dataset/dataset.h"
#include "io/hdf5/loader.h"
#include "io/output/checkpoint.h"
#include "io/output/describe.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_WAITING_VALUES = 1 << 22, /* of frames, between two flushes */
    MAX_WAITING_SPIKES = 1 << 20  /* of all ranks */
};

#define EACH_REPORT(r, outputs)                                                                              \
    for (cr_report * (r) = (outputs)->reports; (r) < (outputs)->reports + (outputs)->spec.report_count; (r)++)

cr_status cr_outputs_create(cr_outputs *outputs, const cr_output_settings *settings,
                            const cr_exchange *exchange, cr_results results, cr_error *err)
{
    *outputs = (cr_outputs){settings, exchange, results,
                            .token = outputs->token ? outputs->token : cr_unique_number()};
    if (!isnan(settings->checkpoint_every) && !settings->checkpoint)
        return cr_error_set(err, CR_ERR_INPUT, "--checkpoint-every needs --checkpoint DIR");
    cr_output_spec spec;
    CR_TRY(cr_output_spec_read(&outputs->arena, settings, &spec, err));
    outputs->reports = CR_NEW(&outputs->arena, cr_report, spec.report_count);
    CR_TRY(cr_arena_check(&outputs->arena, "the reports", err));
    outputs->spec = spec;
    bool in_files = results == CR_RESULTS_IN_FILES;
    if (settings->prcellgid >= 0 || (cr_rank(exchange) == 0 && (in_files || spec.report_count)))
        CR_TRY(cr_make_directory(settings->outpath, err));
    if (settings->checkpoint || (cr_rank(exchange) == 0 && (in_files || spec.report_count)))
        CR_TRY(cr_hdf5_load(err));
    if (cr_rank(exchange) != 0)
        return CR_OK;
    if (settings->checkpoint) {
        CR_TRY(cr_checkpoint_prepare(settings->checkpoint, err));
        CR_TRY(cr_dataset_lock(&outputs->lock, settings->checkpoint, err));
    }
    if (!in_files) /* a script keeps its outputs after the run, and may then start the command */
        cr_folder_lock_release(&outputs->lock);
    return results == CR_RESULTS_IN_DRIVER
               ? CR_OK
               : cr_spike_log_open(&outputs->spikes, in_files ? settings->outpath : NULL, err);
}

void cr_outputs_release(cr_outputs *outputs)
{
    for (int r = 0; r < outputs->spec.report_count; r++)
        cr_report_release(&outputs->reports[r]);
    cr_spike_log_close(&outputs->spikes);
    cr_folder_lock_release(&outputs->lock);
    cr_arena_release(&outputs->arena);
    *outputs = (cr_outputs){outputs->settings, .results = outputs->results, .token = outputs->token};
}

cr_status cr_outputs_plan(cr_outputs *outputs, cr_model *model, cr_error *err)
{
    for (int r = 0; r < outputs->spec.report_count; r++)
        CR_TRY(cr_report_plan(&outputs->reports[r], &outputs->spec.reports[r], model, err));
    return CR_OK;
}

/* Agrees on the reports' columns and frames, and makes room for those of one flush interval. */
static cr_status arrange_reports(cr_outputs *outputs, cr_error *err)
{
    double values_a_step = 0;
    EACH_REPORT (r, outputs) {
        CR_TRY(cr_report_arrange(r, outputs->clock, outputs->step, outputs->exchange, err));
        values_a_step += (double)r->width / (double)r->every;
    }
    outputs->flush_interval = (int64_t)fmin(ceil(MAX_WAITING_VALUES / values_a_step), 1e17);
    cr_status status = CR_OK;
    EACH_REPORT (r, outputs)
        status = status == CR_OK ? cr_report_reserve(r, outputs->flush_interval, err) : status;
    return outputs->spec.report_count ? cr_exchange_agree(outputs->exchange, status, err) : CR_OK;
}

cr_status cr_outputs_attach(cr_outputs *outputs, cr_model *model, cr_error *err)
{
    outputs->step = model->step;
    outputs->reached = model->t;
    outputs->drivers_traces = model->trace_count;
    if (!outputs->flush_interval)
        CR_TRY(arrange_reports(outputs, err));
    if (!outputs->spec.report_count)
        return CR_OK;
    cr_outputs_rewind(outputs, model->step);
    cr_trace *traces = CR_NEW(&model->arena, cr_trace, model->trace_count + outputs->spec.report_count);
    CR_TRY(cr_exchange_agree(outputs->exchange, cr_arena_check(&model->arena, "the reports", err), err));
    for (int32_t k = 0; k < model->trace_count; k++)
        traces[k] = model->traces[k];
    model->traces = traces;
    EACH_REPORT (r, outputs)
        if (r->trace.width)
            traces[model->trace_count++] = r->trace;
    return CR_OK;
}

static cr_status open_file(cr_outputs *outputs, cr_report *report, double t, cr_error *err)
{
    const char *checkpoint = outputs->results == CR_RESULTS_IN_FILES ? outputs->settings->checkpoint : NULL;
    cr_path journal;
    CR_TRY(cr_path_build(&journal, err, "%s/frames-%016" PRIx64 "-%d", checkpoint ? checkpoint : "",
                         outputs->token, (int)(report - outputs->reports)));
    CR_TRY(cr_report_open(report, outputs->settings->outpath, &outputs->spec,
                          checkpoint ? journal.text : NULL, err));
    return outputs->carries_results ? cr_checkpoint_resume_report(outputs, report, t, err) : CR_OK;
}

/* Rank 0 opens the file, and tells the others which frames it holds already. */
static cr_status open_report(cr_outputs *outputs, cr_report *r, double t, cr_error *err)
{
    const cr_exchange *exchange = outputs->exchange;
    CR_TRY(cr_exchange_agree(exchange, cr_rank(exchange) == 0 ? open_file(outputs, r, t, err) : CR_OK, err));
    void *all = NULL;
    size_t count = 0;
    const int64_t mine[] = {r->first_step, r->frames};
    CR_TRY(cr_gather(exchange, &outputs->arena, mine, 2, sizeof *mine, &all, &count, err));
    r->first_step = ((const int64_t *)all)[0];
    r->frames = ((const int64_t *)all)[1];
    return CR_OK;
}

cr_status cr_outputs_open(cr_outputs *outputs, const cr_model *model, cr_error *err)
{
    EACH_REPORT (r, outputs) {
        if (!outputs->reports_open && r->width)
            CR_TRY(open_report(outputs, r, model->t, err));
        cr_report_take_state(r, model);
    }
    outputs->reports_open = true;
    return cr_outputs_flush(outputs, err);
}

void cr_outputs_describe(const cr_outputs *outputs, const cr_model *model, const cr_engine *engine)
{
    if (cr_rank(outputs->exchange) != 0 ||
        !(outputs->settings->model_stats || outputs->settings->verbose >= 3))
        return;
    if (cr_rank_count(outputs->exchange) > 1)
        printf("The share of rank 0, of %d:\n", cr_rank_count(outputs->exchange));
    cr_model_describe(model, stdout);
    cr_engine_describe(engine, stdout);
    fflush(stdout);
}

bool cr_outputs_are_at(const cr_outputs *outputs, double t, double dt)
{
    return dt == outputs->clock.dt && fabs(t - cr_clock_time(outputs->clock, outputs->step)) < dt / 2;
}

int64_t cr_outputs_steps_to_checkpoint(const cr_outputs *outputs)
{
    int64_t every =
        (int64_t)fmax(fmin(round(outputs->settings->checkpoint_every / outputs->clock.dt), 1e17), 1);
    return every - (outputs->step - outputs->clock.step) % every;
}

static cr_status on_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    cr_outputs *outputs = context;
    if (outputs->results == CR_RESULTS_IN_DRIVER)
        return outputs->driver->spikes(outputs->driver->context, spikes, count, err);
    return cr_spike_log_add(&outputs->spikes, spikes, count, err);
}

static cr_status on_samples(void *context, int32_t trace, const double *times, const double *values,
                            size_t rows, cr_error *err)
{
    cr_outputs *outputs = context;
    if (trace < outputs->drivers_traces)
        return outputs->driver->samples(outputs->driver->context, trace, times, values, rows, err);
    trace -= outputs->drivers_traces;
    EACH_REPORT (r, outputs)
        if (r->trace.width && trace-- == 0)
            cr_report_take_rows(r, values, rows);
    return CR_OK;
}

static bool driver_stops(const cr_outputs *outputs)
{
    return outputs->driver && outputs->driver->progress(outputs->driver->context, outputs->reached);
}

static bool spikes_overflow(const cr_outputs *outputs)
{
    return outputs->spikes.recent.count > (size_t)(MAX_WAITING_SPIKES / cr_rank_count(outputs->exchange));
}

static bool on_progress(void *context, double t)
{
    cr_outputs *outputs = context;
    outputs->reached = t;
    cr_progress_update(&outputs->progress, t);
    return driver_stops(outputs) || spikes_overflow(outputs);
}

cr_status cr_outputs_advance(cr_outputs *outputs, cr_engine *engine, int64_t end_step,
                             const cr_observer *driver, cr_error *err)
{
    const cr_observer observer = {outputs, on_spikes, on_samples, on_progress};
    outputs->driver = driver;
    while (outputs->step < end_step) {
        int64_t left = end_step - outputs->step;
        int64_t asked = left < outputs->flush_interval ? left : outputs->flush_interval;
        CR_TRY(cr_engine_advance(engine, asked, &observer, err));
        int64_t taken = cr_engine_statistics(engine).steps;
        outputs->step += taken;
        if (taken == left)
            break;
        int64_t go_on[] = {!driver_stops(outputs), !spikes_overflow(outputs)};
        CR_TRY(cr_allreduce_min(outputs->exchange, go_on, 2, err));
        if (!go_on[0] || (taken < asked && go_on[1])) /* the second is a halt */
            break;
        CR_TRY(cr_outputs_flush(outputs, err));
    }
    return CR_OK;
}

cr_status cr_outputs_flush(cr_outputs *outputs, cr_error *err)
{
    double began = cr_now();
    if (outputs->results != CR_RESULTS_IN_DRIVER)
        CR_TRY(cr_spike_log_flush(&outputs->spikes, outputs->exchange, err));
    EACH_REPORT (r, outputs)
        CR_TRY(cr_report_flush(r, outputs->step, err));
    outputs->summary.write_seconds += cr_now() - began;
    return CR_OK;
}

void cr_outputs_rewind(cr_outputs *outputs, int64_t step)
{
    outputs->step = step;
    EACH_REPORT (r, outputs)
        cr_report_rewind(r, step);
}

static cr_status put_in_place(cr_outputs *outputs, cr_replacement *replacement, cr_error *err)
{
    if (outputs->results == CR_RESULTS_IN_FILES)
        CR_TRY(cr_spike_log_write(&outputs->spikes, &outputs->spec, "", replacement, err));
    EACH_REPORT (r, outputs) {
        if (!r->writing)
            continue;
        cr_status status = cr_report_seal(r, outputs->step, err);
        if (status == CR_OK && !r->file.extends)
            status = cr_replacement_make_way(replacement, &r->file.h5.file, err);
        CR_TRY(cr_report_close(r, status));
    }
    return CR_OK;
}

cr_status cr_outputs_finish(cr_outputs *outputs, cr_error *err)
{
    double began = cr_now();
    outputs->reports_open = false;
    if (cr_rank(outputs->exchange) != 0 ||
        (outputs->results != CR_RESULTS_IN_FILES && !outputs->spec.report_count))
        return CR_OK;
    cr_replacement replacement;
    CR_TRY(cr_replacement_begin(&replacement, outputs->settings->outpath, outputs->settings->overwrite, err));
    cr_status status = put_in_place(outputs, &replacement, err);
    cr_replacement_end(&replacement);
    outputs->summary.write_seconds += cr_now() - began;
    return status;
}

cr_status cr_outputs_write_spikes(const cr_outputs *outputs, const char *directory, const char *mark,
                                  cr_error *err)
{
    if (cr_rank(outputs->exchange) != 0)
        return CR_OK;
    cr_replacement replacement;
    CR_TRY(cr_replacement_begin(&replacement, directory, outputs->settings->overwrite, err));
    cr_status status = cr_spike_log_write(&outputs->spikes, &outputs->spec, mark, &replacement, err);
    cr_replacement_end(&replacement);
    return status;
}
