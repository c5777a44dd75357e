/* From the flags to a loaded engine. */
#include "io/simulation/simulation.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"
#include "coreengine/model/trim.h"
#include "io/simulation/checkpoint.h"
#include "io/simulation/open_model.h"

#include <inttypes.h>
#include <math.h>

enum { FRAME_VALUES = 1 << 22 }; /* held in memory between two flushes */

static cr_status agree(const cr_simulation *sim, cr_status status, cr_error *err)
{
    return cr_exchange_agree(sim->exchange, status, err);
}

/* What can be found wrong at once is found before the model is read. */
static cr_status check_requests(cr_simulation *sim, bool outputs, cr_spike_list *pattern, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    if (!isnan(flags->checkpoint_every) && !flags->checkpoint)
        return cr_error_set(err, CR_ERR_INPUT, "--checkpoint-every needs --checkpoint DIR");
    CR_TRY(cr_output_spec_read(&sim->arena, flags, &sim->outputs, err));
    if (flags->pattern)
        CR_TRY(cr_pattern_read(&sim->arena, flags->pattern, pattern, err));
    if (flags->restore && !cr_dataset_exists(flags->restore))
        return cr_error_set(err, CR_ERR_INPUT, "%s holds no checkpoint of corerun's: there is no model.h5",
                            flags->restore);
    CR_TRY(cr_engine_create(&sim->options, &sim->engine, err));
    if (cr_rank(sim->exchange) != 0)
        return CR_OK;
    if (outputs)
        CR_TRY(cr_make_directory(flags->outpath, err));
    if (flags->checkpoint)
        CR_TRY(cr_checkpoint_prepare(flags->checkpoint, err));
    return cr_spike_log_open(&sim->spikes, outputs ? flags->outpath : NULL, err);
}

static cr_status adjust_model(cr_simulation *sim, const cr_dataset_facts *facts, bool outputs, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    cr_model *model = sim->model;
    CR_TRY(cr_flags_apply(flags, model, err));
    if (flags->checkpoint && cr_projections_size(model) / cr_rank_count(sim->exchange) >= INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "a checkpoint lists every connection, and the projections make too many");
    sim->clock = (cr_clock){model->t, model->dt, model->step};
    if (flags->restore && !facts->is_checkpoint)
        return cr_error_set(err, CR_ERR_INPUT, "%s is a dataset, not a checkpoint; run it with -d",
                            flags->restore);
    if (flags->restore)
        CR_TRY(cr_checkpoint_restore(sim, flags->restore, outputs ? flags->outpath : NULL, err));
    sim->reports = CR_NEW(&sim->arena, cr_report, sim->outputs.report_count);
    CR_TRY(cr_arena_check(&sim->arena, "the reports", err));
    while (sim->report_count < sim->outputs.report_count) {
        int r = sim->report_count++;
        CR_TRY(cr_report_plan(&sim->reports[r], &sim->outputs.reports[r], model, err));
    }
    return CR_OK;
}

static cr_status keep_spikes(void *log, const cr_spike *spikes, size_t count, cr_error *err)
{
    return cr_spike_log_add(log, spikes, count, err);
}

/* Ten long steps, long before time 0 and so before any stimulus, let slow variables settle. */
static cr_status skip_forward(cr_simulation *sim, cr_error *err)
{
    cr_model *model = sim->model;
    const cr_clock before = {model->t, model->dt, model->step};
    CR_TRY(agree(sim, cr_projections_store(model, true, err), err));
    model->t = -1e9;
    model->dt = 0.1 * sim->flags->forward_skip;
    if (cr_engine_load(sim->engine, model, err) != CR_OK ||
        cr_engine_advance(sim->engine, 10, NULL, err) != CR_OK ||
        agree(sim, cr_engine_collect(sim->engine, model, err), err) != CR_OK)
        return cr_error_prefix(err, "--forwardskip");
    model->t = before.t;
    model->dt = before.dt;
    model->step = before.step;
    return CR_OK;
}

static cr_status start(cr_simulation *sim, const cr_dataset_facts *facts, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    cr_model *model = sim->model;
    if (!facts->initialised) {
        const cr_observer observer = {&sim->spikes, .spikes = keep_spikes};
        double began = cr_now();
        CR_TRY(cr_engine_initialise(sim->engine, model, facts->v_init, &observer, err));
        cr_model_trim(model);
        sim->initialise_seconds = cr_now() - began;
        sim->clock = (cr_clock){model->t, model->dt, model->step};
    }
    return flags->forward_skip > 0 ? skip_forward(sim, err) : CR_OK;
}

/* A checkpoint already holds what is left of the pattern that its run was given; another replaces that. */
static cr_status add_pattern(cr_simulation *sim, cr_spike_list pattern, cr_error *err)
{
    int64_t checksum =
        (int64_t)(cr_checksum(0, pattern.items, pattern.count * sizeof *pattern.items / 4) | 1);
    if (sim->pattern == checksum)
        return CR_OK;
    bool replaces = sim->pattern != 0;
    sim->pattern = checksum;
    return cr_pattern_add(sim->model, pattern, replaces, sim->exchange, err);
}

static cr_status arrange_reports(cr_simulation *sim, cr_error *err)
{
    cr_model *model = sim->model;
    double values_a_step = 0;
    for (cr_report *r = sim->reports; r < sim->reports + sim->report_count; r++) {
        CR_TRY(cr_report_arrange(r, sim->clock, sim->step, sim->exchange, err));
        values_a_step += (double)r->width / (double)r->every;
    }
    sim->stretch = sim->report_count ? (int64_t)fmin(ceil(FRAME_VALUES / values_a_step), 1e15) : INT64_MAX;
    const cr_trace *lent = model->traces;
    sim->lent_traces = model->trace_count;
    model->traces = CR_NEW(&model->arena, cr_trace, sim->lent_traces + sim->report_count);
    cr_status status = cr_arena_check(&model->arena, "the reports", err);
    for (int32_t k = 0; status == CR_OK && k < sim->lent_traces; k++)
        model->traces[k] = lent[k];
    for (cr_report *r = sim->reports; status == CR_OK && r < sim->reports + sim->report_count; r++) {
        status = cr_report_reserve(r, sim->stretch, err);
        if (r->trace.width)
            model->traces[model->trace_count++] = r->trace;
    }
    return agree(sim, status, err);
}

static cr_status obtain_model(cr_simulation *sim, cr_dataset_facts *facts, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    if (sim->loan) {
        sim->model = sim->loan->model;
        *facts = (cr_dataset_facts){.initialised = true};
        return CR_OK;
    }
    CR_TRY(cr_source_read(flags->restore ? flags->restore : flags->datpath, flags, sim->exchange, &sim->model,
                          facts, err));
    if (!flags->restore)
        cr_source_settle_start(flags, sim->model, sim->exchange, facts);
    return CR_OK;
}

/* A lent model gets the pattern anew in each run, so it takes only this run's part. */
static cr_spike_list part_for_loan(const cr_loan *loan, cr_spike_list pattern)
{
    while (pattern.count && pattern.items[pattern.count - 1].time > loan->end)
        pattern.count--;
    for (; pattern.count && loan->model->t > 0 && pattern.items->time <= loan->model->t; pattern.count--)
        pattern.items++;
    return pattern;
}

cr_status cr_simulation_prepare(cr_simulation *sim, const cr_flags *flags, const cr_exchange *exchange,
                                bool outputs, cr_error *err)
{
    sim->flags = flags;
    sim->exchange = exchange;
    sim->token = cr_unique_number();
    sim->options = cr_flags_engine_options(flags);
    sim->options.exchange = exchange;
    cr_spike_list pattern = {0};
    cr_dataset_facts facts;
    CR_TRY(agree(sim, check_requests(sim, outputs, &pattern, err), err));
    double began = cr_now();
    CR_TRY(obtain_model(sim, &facts, err));
    CR_TRY(agree(sim, adjust_model(sim, &facts, outputs, err), err));
    sim->read_seconds = cr_now() - began;
    if (!flags->restore)
        CR_TRY(start(sim, &facts, err));
    if (flags->pattern)
        CR_TRY(add_pattern(sim, sim->loan ? part_for_loan(sim->loan, pattern) : pattern, err));
    sim->step = sim->first_step = sim->model->step;
    sim->reached = sim->model->t;
    CR_TRY(arrange_reports(sim, err));
    return cr_engine_load(sim->engine, sim->model, err);
}

static cr_status open_report(cr_simulation *sim, cr_report *report, cr_error *err)
{
    const cr_flags *flags = sim->flags;
    cr_path journal;
    CR_TRY(cr_path_build(&journal, err, "%s/frames-%016" PRIx64 "-%d",
                         flags->checkpoint ? flags->checkpoint : "", sim->token,
                         (int)(report - sim->reports)));
    CR_TRY(
        cr_report_open(report, flags->outpath, &sim->outputs, flags->checkpoint ? journal.text : NULL, err));
    return sim->carries_results ? cr_checkpoint_resume_report(sim, report, err) : CR_OK;
}

cr_status cr_simulation_open_reports(cr_simulation *sim, cr_error *err)
{
    for (cr_report *r = sim->reports; r < sim->reports + sim->report_count; r++) {
        CR_TRY(agree(sim, cr_rank(sim->exchange) == 0 ? open_report(sim, r, err) : CR_OK, err));
        void *all = NULL;
        size_t count = 0;
        const int64_t mine[] = {r->first_step, r->frames};
        CR_TRY(cr_gather(sim->exchange, &sim->arena, mine, 2, sizeof *mine, &all, &count, err));
        r->first_step = ((const int64_t *)all)[0];
        r->frames = ((const int64_t *)all)[1];
        cr_report_take_state(r, sim->model);
    }
    return cr_simulation_flush(sim, err);
}
