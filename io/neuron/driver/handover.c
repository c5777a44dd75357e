#include "io/neuron/driver/handover.h"

#include "coreengine/comm/collective.h"
#include "io/neuron/driver/pauses.h"
#include "io/neuron/driver/stop_rule.h"
#include "io/neuron/snapshot/section_map.h"
#include "io/neuron/snapshot/snapshot.h"
#include "io/simulation/signals.h"

#include <math.h>
#include <string.h>

static cr_hold *const hold = &cr_session.hold;

typedef struct {
    cr_handover *handover;
    int64_t limits[2];     /* the steps before an event within a step, and up to the first cvode.event */
    double first_callback; /* the time of the first spike whose callback the engine has run past */
    bool stands;           /* NEURON has the steps, or will get them */
    cr_override_state overrides_before;
    int64_t step_before;
} workspace;

static cr_status take_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    workspace *self = context;
    for (size_t k = 0; k < count; k++)
        if (cr_snapshot_calls_back(hold->snapshot, spikes[k].source))
            self->first_callback = fmin(self->first_callback, spikes[k].time);
    return cr_snapshot_add_spikes(hold->snapshot, spikes, count, err);
}

typedef struct {
    const double *values;
    size_t rows;
} samples;

static cr_status append_samples(void *context, cr_error *err)
{
    (void)err;
    const samples *batch = context;
    cr_snapshot_add_samples(hold->snapshot, batch->values, batch->rows);
    return CR_OK;
}

/* A Vector that cannot grow throws, and no exception may pass through the engine. */
static cr_status take_samples(void *context, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    (void)context, (void)trace, (void)times;
    samples batch = {values, rows};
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

static cr_status read_model(const cr_handover *handover, int64_t reach, cr_error *err)
{
    CR_TRY(cr_hold_read(handover->exchange, *nrn.t + (double)(reach + 2) * handover->dt, handover->resumes,
                        err));
    cr_model *model = cr_snapshot_model(hold->snapshot);
    if (handover->skips_forward)
        return CR_OK;
    model->step = cr_session.outputs.step;
    for (int32_t s = 0; s < model->source_count; s++)
        model->sources[s].halts = !handover->exchange && model->sources[s].kind == CR_SOURCE_DETECTOR &&
                                  cr_snapshot_calls_back(hold->snapshot, s);
    return cr_session.outputs.spec.report_count ? plan_reports(model, err) : CR_OK;
}

/* If a report needs i_membrane_, NEURON must have it too: it keeps the state between hand-overs. A model that
 * was kept for long is likely to be kept for longer. */
static cr_status prepare(const cr_handover *handover, cr_error *err)
{
    int64_t reach =
        handover->goes_on ? (int64_t)fmin(8.0 * (double)hold->steps + CR_SHORTEST_AIM, CR_LONGEST_AIM) : 0;
    reach = reach > handover->max_steps ? reach : handover->max_steps;
    CR_TRY(cr_hold_check(err));
    CR_TRY(cr_session_prepare_engine(handover->exchange, err));
    CR_TRY(read_model(handover, reach, err));
    if (!cr_snapshot_model(hold->snapshot)->nodes.i_membrane || *nrn.nrn_use_fast_imem)
        return CR_OK;
    cr_hold_drop();
    *nrn.nrn_use_fast_imem = true;
    nrn.nrn_fast_imem_alloc();
    return read_model(handover, reach, err);
}

static void find_limits(workspace *self)
{
    const cr_handover *handover = self->handover;
    cr_left_events left = cr_snapshot_left_events(hold->snapshot);
    self->limits[0] = cr_steps_before(left.within_step, hold->t, handover->dt, handover->max_steps);
    self->limits[1] = cr_steps_before(left.after_step, hold->t, handover->dt, handover->max_steps) + 1;
}

static int64_t steps_wanted(const workspace *self)
{
    int64_t steps = self->limits[0] < self->limits[1] ? self->limits[0] : self->limits[1];
    return cr_hooks_pause(hold->hooks) && steps > 1 ? 1 : steps;
}

/* Whether the engine can go on with the model that it has kept, on all ranks. If not, NEURON gets it. */
static cr_status go_on(workspace *self, bool *goes_on, cr_error *err)
{
    const cr_handover *handover = self->handover;
    bool suits = hold->is_watched && hold->exchange == handover->exchange && !handover->skips_forward &&
                 cr_snapshot_model(hold->snapshot)->dt == handover->dt &&
                 (handover->resumes || !hold->resumes);
    if (suits) {
        cr_snapshot_go_on(hold->snapshot, cr_watch_take_scheduled());
        find_limits(self);
    }
    int64_t all[] = {suits && cr_hold_go_on(hold->t + (double)(steps_wanted(self) + 1) * handover->dt),
                     self->limits[0], self->limits[1]};
    bool left_watch = all[0];
    CR_TRY(cr_allreduce_min(handover->exchange, all, 3, err));
    self->limits[0] = all[1];
    self->limits[1] = all[2];
    *goes_on = all[0];
    if (!*goes_on && left_watch) /* to be written back as any stopped model is */
        cr_hold_stop(*nrn.t, err);
    if (!*goes_on)
        cr_hold_release();
    return CR_OK;
}

/* Whether NEURON must take the next step, to refill a TABLE. One that such a step has just left stale is not
 * looked up at every step, so the engine goes on with it. */
static bool neuron_must_refill(double dt)
{
    cr_digest now = {0}, last = cr_session.after_refill;
    cr_session.after_refill = now;
    if (!cr_snapshot_has_stale_table(hold->snapshot, &now))
        return false;
    cr_session.after_refill = now;
    cr_digest_add(&cr_session.after_refill, &(double){cr_time_after(hold->t, dt, 1)}, sizeof(double));
    cr_digest_add(&now, &hold->t, sizeof(double));
    return memcmp(&now, &last, sizeof now) != 0;
}

static cr_status take_model(workspace *self, cr_error *err)
{
    cr_handover *handover = self->handover;
    const cr_exchange *exchange = handover->exchange;
    cr_fall_back_end();
    if (exchange)
        cr_neuron_flush_exchange();
    cr_status status = prepare(handover, err);
    cr_status agreed = cr_exchange_agree(exchange, status, err);
    if (status != CR_OK || agreed != CR_OK)
        return agreed;
    CR_TRY(cr_hold_agree(err));
    hold->is_brief = handover->is_whole_run && cr_is_brief(cr_snapshot_model(hold->snapshot),
                                                           handover->max_steps, &cr_session.brief_runs);
    handover->work.copied = cr_items_to_copy(cr_snapshot_model(hold->snapshot));
    find_limits(self);
    self->limits[0] = neuron_must_refill(handover->dt) ? 0 : self->limits[0];
    return cr_allreduce_min(exchange, self->limits, 2, err);
}

/* Tries for `steps`, and says how many may stand. The engine cannot foresee every spike that has a callback:
 * not an artificial cell's, and none under MPI. If it has run past one, the caller tries again with fewer. */
static cr_status advance(workspace *self, int64_t steps, int64_t *valid, cr_error *err)
{
    cr_handover *handover = self->handover;
    cr_outputs *outputs = &cr_session.outputs;
    int64_t first = outputs->step;
    self->first_callback = INFINITY;
    const cr_observer observer = {self, take_spikes, take_samples, should_stop};
    if (cr_hooks_pause(hold->hooks)) {
        bool taken;
        handover->called_back = hold->hooks.calls_back;
        handover->work.stops += hold->hooks.calls_back + hold->hooks.plays_random;
        CR_TRY(cr_pauses_step(&observer, handover->shown_t, &taken, err));
        outputs->step += taken;
        cr_progress_update(&outputs->progress, hold->t);
    } else {
        CR_TRY(cr_outputs_advance(outputs, cr_session.engine, first + steps, &observer, err));
    }
    handover->steps = outputs->step - first;
    int64_t outcome[2] = {handover->steps, !cr_signal_was_caught()};
    if (isfinite(self->first_callback)) {
        outcome[0] = cr_steps_before(self->first_callback, hold->t, handover->dt, handover->steps);
        if (outcome[0] == handover->steps) /* a net_event may name a later time than its own */
            outcome[0] /= 2;
    }
    CR_TRY(cr_allreduce_min(handover->exchange, outcome, 2, err));
    handover->interrupted = !outcome[1];
    *valid = outcome[0];
    return CR_OK;
}

/* Takes the steps before the first event that NEURON must deliver, on any rank. */
static cr_status take_steps(workspace *self, bool is_loaded, cr_error *err)
{
    cr_handover *handover = self->handover;
    cr_outputs *outputs = &cr_session.outputs;
    cr_model *model = cr_snapshot_model(hold->snapshot);
    int64_t wanted = steps_wanted(self), valid = wanted, first = outputs->step;
    handover->work.instances = cr_instances_to_step(model);
    if (cr_session.overrides.pattern_checksum)
        CR_TRY(cr_pattern_add(model, cr_take_pattern(cr_time_after(model->t, handover->dt, wanted)),
                              handover->is_first ? CR_PATTERN_NEW : CR_PATTERN_PART, handover->exchange,
                              err));
    CR_TRY(cr_outputs_attach(outputs, model, err));
    CR_TRY(cr_outputs_open(outputs, model, err));
    do {
        bool repeats = handover->steps > 0;
        handover->steps = 0;
        cr_snapshot_discard_results(hold->snapshot);
        cr_outputs_rewind(outputs, first);
        if (repeats ? valid > 0 || hold->has_stopped : valid > 0 && !is_loaded)
            CR_TRY(cr_hold_load(err));
        if (!repeats && valid > 0 && !is_loaded && !outputs->summary.loads)
            cr_outputs_describe(outputs, model, cr_session.engine);
        if (valid > 0)
            CR_TRY(advance(self, valid, &valid, err));
    } while (valid < handover->steps);
    handover->spike_waits = handover->steps < wanted;
    handover->needs_neuron =
        handover->spike_waits || (handover->steps == self->limits[0] &&
                                  handover->steps < handover->max_steps && handover->steps < self->limits[1]);
    handover->work.steps = handover->steps;
    if (handover->steps && !is_loaded)
        cr_summary_count_load(&outputs->summary, cr_engine_statistics(cr_session.engine).plan_reused);
    if (handover->steps)
        handover->work.events = cr_hold_count(handover->steps);
    return CR_OK;
}

/* Stops if the engine is likely to go on, or else writes back. */
static cr_status finish(workspace *self, cr_error *err)
{
    cr_handover *handover = self->handover;
    handover->callbacks_due = !hold->snapshot; /* NEURON has finished the step */
    self->stands = !hold->snapshot;
    if (!hold->snapshot || (!handover->steps && !hold->has_stopped))
        return CR_OK;
    CR_TRY(cr_outputs_flush(&cr_session.outputs, err));
    handover->callbacks_due =
        handover->steps && cr_snapshot_left_events(hold->snapshot).after_step <= hold->t;
    bool goes_on = handover->goes_on || handover->steps < handover->max_steps;
    bool stops = hold->may_stop && goes_on && !handover->needs_neuron && !handover->interrupted;
    handover->work.stops += stops;
    CR_TRY(
        cr_exchange_agree(handover->exchange, stops ? cr_hold_stop(hold->t, err) : cr_hold_write(err), err));
    self->stands = true;
    return CR_OK;
}

static cr_status run(workspace *self, cr_error *err)
{
    const cr_exchange *exchange = self->handover->exchange;
    bool is_loaded;
    CR_TRY(go_on(self, &is_loaded, err));
    if (!is_loaded)
        CR_TRY(take_model(self, err));
    if (!self->handover->skips_forward) {
        CR_TRY(take_steps(self, is_loaded, err));
        return finish(self, err);
    }
    CR_TRY(cr_overrides_skip_forward(&cr_session.request.settings.overrides, cr_session.engine,
                                     cr_snapshot_model(hold->snapshot), exchange, err));
    CR_TRY(cr_exchange_agree(exchange, cr_hold_write_model(err), err));
    self->stands = true;
    return CR_OK;
}

static void clean_up(workspace *self)
{
    if (self->stands)
        return;
    cr_hold_release(); /* a callback within the step has raised an error */
    cr_hold_drop();
    cr_session.overrides = self->overrides_before; /* NEURON has neither the steps nor the pattern's spikes */
    cr_session.outputs.step = self->step_before;
}

/* The clean-ups also run when NEURON throws. One step of a model that is loaded is not worth interrupting. */
static cr_status run_and_clean_up(cr_handover *handover, cr_error *err)
{
    const cr_outputs *outputs = &cr_session.outputs;
    __attribute__((cleanup(cr_signals_restore), unused)) const cr_signals signals =
        hold->is_watched && (handover->max_steps == 1 || hold->hooks.calls_back)
            ? cr_signals_leave()
            : cr_signals_catch(outputs->spec.report_count || outputs->settings->checkpoint);
    __attribute__((cleanup(clean_up))) workspace self = {.handover = handover,
                                                         .first_callback = INFINITY,
                                                         .overrides_before = cr_session.overrides,
                                                         .step_before = outputs->step};
    cr_status status = run(&self, err);
    if (status != CR_OK)
        cr_hold_recover(err);
    return status;
}

cr_status cr_handover_run(cr_handover *handover, cr_error *err)
{
    cr_status status = run_and_clean_up(handover, err);
    if (cr_signal_was_caught() && !handover->exchange && !handover->skips_forward) {
        handover->interrupted = true;
        if (status != CR_OK) { /* a terminal's Ctrl-C reaches the compiler too */
            handover->steps = 0;
            status = CR_OK;
        }
    } else if (cr_signal_was_caught() && !handover->interrupted) {
        raise(SIGINT); /* too late to tell the other ranks */
    }
    return status;
}
