#include "io/neuron/driver/handover.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"
#include "io/neuron/driver/stop_rule.h"
#include "io/neuron/snapshot/section_map.h"
#include "io/neuron/snapshot/snapshot.h"
#include "io/simulation/signals.h"

#include <math.h>

typedef struct {
    cr_handover *handover;
    cr_snapshot *snapshot;
    cr_model *model;
    double first_callback; /* the time of the first spike whose callback the engine has run past */
    bool written;          /* back to NEURON */
    cr_override_state overrides_before;
    int64_t step_before;
} workspace;

static cr_status take_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    workspace *self = context;
    for (size_t k = 0; k < count; k++)
        if (cr_snapshot_calls_back(self->snapshot, spikes[k].source))
            self->first_callback = fmin(self->first_callback, spikes[k].time);
    return cr_snapshot_add_spikes(self->snapshot, spikes, count, err);
}

typedef struct {
    cr_snapshot *snapshot;
    const double *values;
    size_t rows;
} samples;

static cr_status append_samples(void *context, cr_error *err)
{
    (void)err;
    const samples *batch = context;
    cr_snapshot_add_samples(batch->snapshot, batch->values, batch->rows);
    return CR_OK;
}

/* A Vector that cannot grow throws, and no exception may pass through the engine. */
static cr_status take_samples(void *context, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    (void)trace, (void)times;
    samples batch = {((workspace *)context)->snapshot, values, rows};
    if (cr_neuron_guard(append_samples, &batch, err) == CR_OK)
        return CR_OK;
    err->status = CR_ERR_MEMORY;
    return cr_error_prefix(err, "not enough memory for the recording Vectors");
}

static bool should_stop(void *context, double t)
{
    (void)t;
    return cr_signal_was_caught() || isfinite(((workspace *)context)->first_callback);
}

/* The section map serves only to find the columns, so neither the engine nor NEURON gets it. */
static cr_status plan_reports(cr_model *model, cr_error *err)
{
    if (!cr_outputs_are_at(&cr_session.outputs, model->t, model->dt))
        return cr_error_set(err, CR_ERR_INPUT, "t or dt has changed during a run that writes reports");
    cr_model mapped = *model;
    cr_status status = cr_section_map_attach(&mapped, cr_session.request.written_to, err);
    if (status == CR_OK)
        status = cr_outputs_plan(&cr_session.outputs, &mapped, err);
    model->arena = mapped.arena;
    model->nodes.i_membrane = mapped.nodes.i_membrane;
    return status;
}

static cr_status read_model(workspace *self, cr_error *err)
{
    const cr_handover *handover = self->handover;
    double began = cr_now();
    double until = *nrn.t + (double)(handover->max_steps + 2) * handover->dt;
    CR_TRY((handover->resumes ? cr_snapshot_resume : cr_snapshot_read)(until, &self->snapshot, err));
    cr_session.outputs.summary.read_seconds += cr_now() - began;
    cr_model *model = self->model = cr_snapshot_model(self->snapshot);
    if (handover->skips_forward)
        return CR_OK;
    model->step = cr_session.outputs.step;
    for (int32_t s = 0; s < model->source_count; s++)
        model->sources[s].halts = !handover->exchange && model->sources[s].kind == CR_SOURCE_DETECTOR &&
                                  cr_snapshot_calls_back(self->snapshot, s);
    return cr_session.outputs.spec.report_count ? plan_reports(model, err) : CR_OK;
}

/* If a report needs i_membrane_, NEURON must have it too: it keeps the state between hand-overs. */
static cr_status prepare(workspace *self, cr_error *err)
{
    CR_TRY(cr_session_prepare_engine(self->handover->exchange, err));
    CR_TRY(read_model(self, err));
    if (!self->model->nodes.i_membrane || *nrn.nrn_use_fast_imem)
        return CR_OK;
    cr_snapshot_destroy(self->snapshot);
    self->snapshot = NULL;
    *nrn.nrn_use_fast_imem = true;
    nrn.nrn_fast_imem_alloc();
    return read_model(self, err);
}

static void count_work(cr_handover *handover, const cr_model *model)
{
    enum { VALUES_PER_ITEM = 32 }; /* plain arrays are that much cheaper to copy */
    handover->stepped = handover->steps ? cr_engine_statistics(cr_session.engine).events : 0;
    handover->copied = (int64_t)model->connections.count + model->event_count;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        handover->stepped += mechanism->kind == CR_ARTIFICIAL ? 0 : mechanism->count * handover->steps;
        handover->copied += mechanism->count + mechanism->opaque_double_count / VALUES_PER_ITEM;
    }
    for (int32_t k = 0; k < model->play_count; k++)
        handover->copied += model->plays[k].count / VALUES_PER_ITEM;
}

/* Tries for `steps`, and says how many may stand. The engine cannot foresee every spike that has a callback:
 * not an artificial cell's, and none under MPI. If it has run past one, the caller tries again with fewer. */
static cr_status advance(workspace *self, int64_t steps, int64_t *valid, cr_error *err)
{
    cr_handover *handover = self->handover;
    cr_outputs *outputs = &cr_session.outputs;
    const cr_model *model = self->model;
    CR_TRY(cr_engine_load(cr_session.engine, model, err));
    if (!outputs->summary.loads && !isfinite(self->first_callback))
        cr_outputs_describe(outputs, model, cr_session.engine);
    self->first_callback = INFINITY;
    const cr_observer observer = {self, take_spikes, take_samples, should_stop};
    CR_TRY(cr_outputs_advance(outputs, cr_session.engine, model->step + steps, &observer, err));
    handover->steps = outputs->step - model->step;
    int64_t outcome[2] = {handover->steps, !cr_signal_was_caught()};
    if (isfinite(self->first_callback)) {
        outcome[0] = cr_steps_before(self->first_callback, model->t, handover->dt, handover->steps);
        if (outcome[0] == handover->steps) /* a net_event may name a later time than its own */
            outcome[0] /= 2;
    }
    CR_TRY(cr_allreduce_min(handover->exchange, outcome, 2, err));
    handover->interrupted = !outcome[1];
    *valid = outcome[0];
    return CR_OK;
}

static cr_status write_model(workspace *self, cr_error *err)
{
    double began = cr_now();
    cr_status status = cr_snapshot_write(self->snapshot, err);
    cr_session.outputs.summary.write_seconds += cr_now() - began;
    CR_TRY(cr_exchange_agree(self->handover->exchange, status, err));
    self->written = true;
    return CR_OK;
}

/* Finds the steps before the first event that NEURON must deliver, on any rank, and takes them. */
static cr_status take_steps(workspace *self, cr_error *err)
{
    cr_handover *handover = self->handover;
    const cr_exchange *exchange = handover->exchange;
    cr_outputs *outputs = &cr_session.outputs;
    cr_model *model = self->model;
    cr_left_events left = cr_snapshot_left_events(self->snapshot);
    int64_t limits[2] = {cr_steps_before(left.within_step, model->t, handover->dt, handover->max_steps),
                         cr_steps_before(left.after_step, model->t, handover->dt, handover->max_steps) + 1};
    CR_TRY(cr_allreduce_min(exchange, limits, 2, err));
    int64_t wanted = limits[0] < limits[1] ? limits[0] : limits[1], valid = wanted;
    if (cr_session.overrides.pattern_checksum)
        CR_TRY(cr_pattern_add(model, cr_take_pattern(cr_time_after(model->t, handover->dt, wanted)),
                              handover->is_first ? CR_PATTERN_NEW : CR_PATTERN_PART, exchange, err));
    CR_TRY(cr_outputs_attach(outputs, model, err));
    CR_TRY(cr_outputs_open(outputs, model, err));
    do {
        handover->steps = 0;
        cr_snapshot_discard_results(self->snapshot);
        cr_outputs_rewind(outputs, model->step);
        if (valid > 0)
            CR_TRY(advance(self, valid, &valid, err));
    } while (valid < handover->steps);
    handover->spike_waits = handover->steps < wanted;
    handover->needs_neuron = handover->steps < handover->max_steps && handover->steps < limits[1];
    count_work(handover, model);
    if (handover->steps == 0)
        return CR_OK;
    CR_TRY(cr_outputs_flush(outputs, err));
    CR_TRY(cr_exchange_agree(exchange, cr_engine_collect(cr_session.engine, model, err), err));
    CR_TRY(write_model(self, err));
    cr_summary_add_load(&outputs->summary, cr_engine_statistics(cr_session.engine), handover->steps);
    handover->callbacks_due = left.after_step <= model->t;
    return CR_OK;
}

static cr_status run(workspace *self, cr_error *err)
{
    const cr_exchange *exchange = self->handover->exchange;
    cr_status status = prepare(self, err);
    cr_status agreed = cr_exchange_agree(exchange, status, err);
    if (status != CR_OK || agreed != CR_OK)
        return agreed;
    if (!self->handover->skips_forward)
        return take_steps(self, err);
    CR_TRY(cr_overrides_skip_forward(&cr_session.request.settings.overrides, cr_session.engine, self->model,
                                     exchange, err));
    return write_model(self, err);
}

static void release(workspace *self)
{
    cr_snapshot_destroy(self->snapshot);
    if (!self->written) { /* NEURON has neither the steps nor the pattern's spikes */
        cr_session.overrides = self->overrides_before;
        cr_session.outputs.step = self->step_before;
    }
}

/* The clean-ups also run when NEURON throws. */
static cr_status run_and_clean_up(cr_handover *handover, bool *exchanges, cr_error *err)
{
    const cr_outputs *outputs = &cr_session.outputs;
    __attribute__((cleanup(cr_signals_restore))) const cr_signals signals =
        cr_signals_catch(outputs->spec.report_count || outputs->settings->checkpoint);
    __attribute__((cleanup(release))) workspace self = {.handover = handover,
                                                        .first_callback = INFINITY,
                                                        .overrides_before = cr_session.overrides,
                                                        .step_before = outputs->step};
    cr_status status = run(&self, err);
    *exchanges = self.written && cr_snapshot_left_events(self.snapshot).exchanges;
    return status;
}

cr_status cr_handover_run(cr_handover *handover, cr_error *err)
{
    if (handover->exchange)
        cr_neuron_flush_exchange();
    bool exchanges;
    cr_status status = run_and_clean_up(handover, &exchanges, err);
    if (cr_signal_was_caught() && !handover->exchange && !handover->skips_forward) {
        handover->interrupted = true;
        if (status != CR_OK) { /* a terminal's Ctrl-C reaches the compiler too */
            handover->steps = 0;
            status = CR_OK;
        }
    } else if (cr_signal_was_caught() && !handover->interrupted) {
        raise(SIGINT); /* too late to tell the other ranks */
    }
    if (exchanges)
        nrn.nrn_spike_exchange_init();
    return status;
}
