/* Advances the model: queues window after window, and between batches of them reports spikes and samples and
 * exchanges spikes with other ranks.
 *
 * A window reaches from just after one step's detectors to just after a later step's. Spikes are routed
 * before each. Where the tiles that gap junctions join cannot all run at once, every step also ends a launch
 * after its voltages. */
#include "coreengine/base/clock.h"
#include "coreengine/runtime/group.h"
#include "coreengine/runtime/spike_sort.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double batch_seconds = 0.01;
static const double longest_batch_seconds = 0.4;
static const double slowest_values_per_second = 2e8; /* the guess for the first batch */
enum { MAX_BATCH_LAUNCHES = 768 };

typedef struct {
    cr_engine *engine;
    const cr_observer *observer;
    int64_t end;    /* the step to stop at */
    cr_pause pause; /* or the point within the next step */
    bool detected;  /* the present step's detectors have been checked */
    bool stopping;  /* the observer has asked to stop */
    bool exchanged; /* the last message between ranks has been sent */
    int64_t batch_step;
    double batch_t;
    cr_spike *spikes; /* not yet reported */
    size_t spike_count;
    cr_logged_spike *log; /* copied from the device, and not yet added to `spikes` */
    size_t log_count, log_room;
} run;

int64_t cr_steps_until(double t, double tstop, double dt)
{
    double steps = (tstop * (1 + 1e-11) - t) / dt + 1e-9;
    return steps >= 1 ? (int64_t)fmin(steps, 0x1p58) : 0;
}

static int64_t min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static cr_status queue_launch(run *r, cr_launch_kind kind, int64_t step, int phase, double horizon,
                              cr_error *err)
{
    cr_engine *engine = r->engine;
    cr_launch launch = {.kind = kind,
                        .until = CR_PHASES * step + phase,
                        .first_step = r->batch_step,
                        .last_step = engine->bindings.all_steps_are_last ? CR_EVERY_STEP
                                     : engine->plan.halts                ? engine->step
                                                                         : r->end - 1,
                        .window_start = engine->t,
                        .horizon = horizon};
    return cr_engine_queue(engine, launch, err);
}

static cr_status queue_detectors(run *r, cr_error *err)
{
    if (r->engine->plan.halts)
        CR_TRY(queue_launch(r, CR_LAUNCH_PEEK, r->engine->step, CR_DETECT, -INFINITY, err));
    r->detected = true;
    return queue_launch(r, CR_LAUNCH_ADVANCE, r->engine->step, CR_WATCH, -INFINITY, err);
}

static cr_status swap_transfers(run *r, int64_t step, cr_error *err)
{
    cr_engine *engine = r->engine;
    cr_spike_exchange *ranks = &engine->ranks;
    int32_t own = engine->model->transfer_source_count;
    int32_t first = ranks->transfers.first_own;
    double *slots = engine->state.transfers + (step & 1) * ranks->transfers.slot_count;
    CR_TRY(cr_engine_flush(engine, NULL, err));
    double start = cr_now();
    if (own)
        CR_TRY(engine->backend->read(engine->backend, ranks->transfer_values + first, slots + first,
                                     (size_t)own * sizeof *slots, err));
    CR_TRY(cr_spike_exchange_swap_transfers(ranks, own, err));
    engine->stats.exchange_seconds += cr_now() - start;
    return engine->backend->write(engine->backend, slots, ranks->transfer_values,
                                  (size_t)ranks->transfers.slot_count * sizeof *slots, err);
}

static cr_status queue_routing(run *r, double horizon, cr_error *err)
{
    if (!r->detected)
        CR_TRY(queue_detectors(r, err));
    r->engine->parity ^= 1;
    CR_TRY(queue_launch(r, CR_LAUNCH_SCAN, 0, 0, horizon, err));
    return queue_launch(r, CR_LAUNCH_EXPAND, 0, 0, horizon, err);
}

static cr_status queue_voltages(run *r, int64_t step, double horizon, cr_error *err)
{
    CR_TRY(queue_launch(r, CR_LAUNCH_ADVANCE, step, CR_STATES, horizon, err));
    return r->engine->ranks.transfers.crosses_ranks ? swap_transfers(r, step, err) : CR_OK;
}

/* The first half of a step is a window of its own, so that no event of a window is left at a pause. */
static cr_status queue_until_pause(run *r, cr_error *err)
{
    cr_engine *engine = r->engine;
    double horizon = engine->t + .5 * engine->model->dt;
    if (!engine->pause)
        CR_TRY(queue_routing(r, horizon, err));
    engine->pause = r->pause;
    return r->pause == CR_BEFORE_STATES
               ? queue_voltages(r, engine->step, horizon, err)
               : queue_launch(r, CR_LAUNCH_ADVANCE, engine->step, CR_VOLTAGES, horizon, err);
}

static cr_status queue_window(run *r, int64_t steps, cr_error *err)
{
    cr_engine *engine = r->engine;
    int64_t end = engine->step + steps;
    double horizon = cr_time_after(engine->t, engine->model->dt, steps);
    CR_TRY(queue_routing(r, horizon, err));
    for (int64_t step = engine->step + (engine->pause == CR_BEFORE_STATES); step < end && engine->cuts_steps;
         step++)
        CR_TRY(queue_voltages(r, step, horizon, err));
    engine->pause = CR_BETWEEN_STEPS;
    r->detected = end < r->end && !engine->plan.halts;
    CR_TRY(queue_launch(r, CR_LAUNCH_ADVANCE, end, r->detected ? CR_WATCH : CR_DETECT, horizon, err));
    engine->step = end;
    engine->t = horizon;
    return CR_OK;
}

static cr_status make_room_for_spikes(run *r, size_t more, cr_error *err)
{
    cr_spike *spikes = more ? realloc(r->spikes, (r->spike_count + more) * sizeof *spikes) : r->spikes;
    if (more && !spikes)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for %zu spikes", r->spike_count + more);
    r->spikes = spikes;
    return CR_OK;
}

/* Hands spikes from elsewhere to the device. Those of a recorded source are also reported, without their gid.
 */
static cr_status take_in(run *r, const cr_pending_spike *arrivals, size_t count, cr_error *err)
{
    cr_engine *engine = r->engine;
    const cr_model *model = engine->model;
    size_t recorded = 0;
    for (size_t k = 0; k < count; k++)
        recorded += model->sources[arrivals[k].source % model->source_count].recorded;
    CR_TRY(make_room_for_spikes(r, recorded, err));
    for (size_t k = 0; recorded && k < count; k++)
        if (model->sources[arrivals[k].source % model->source_count].recorded)
            r->spikes[r->spike_count++] =
                (cr_spike){arrivals[k].time, -1, arrivals[k].source, engine->spike_turn};
    return cr_engine_inject(engine, arrivals, count, err);
}

static cr_status inject_inputs(run *r, double until, cr_arena *scratch, cr_error *err)
{
    cr_engine *engine = r->engine;
    int32_t end = engine->next_input;
    while (end < engine->input_count && engine->inputs[end].time <= until)
        end++;
    cr_pending_spike *pending_spikes =
        CR_NEW(scratch, cr_pending_spike, (int64_t)(end - engine->next_input) * engine->replica_count);
    CR_TRY(cr_arena_check(scratch, "the input spikes", err));
    size_t count = 0;
    for (; engine->next_input < end; engine->next_input++) {
        const cr_event *input = &engine->inputs[engine->next_input];
        for (int32_t replica = 0; replica < engine->replica_count; replica++)
            pending_spikes[count++] = (cr_pending_spike){
                input->time, replica * engine->model->source_count + input->index,
                engine->plan.senders[input->index].first_route, .sending.sent = input->time};
    }
    return take_in(r, pending_spikes, count, err);
}

/* Gives the logged spikes their gids, and appends them to those not yet reported. */
static cr_status name_spikes(run *r, cr_error *err)
{
    if (!r->log_count)
        return CR_OK;
    CR_TRY(make_room_for_spikes(r, r->log_count, err));
    size_t count = r->log_count;
    r->log_count = 0;
    if (!cr_spikes_from_log(r->engine->model, r->log, count, &r->engine->spike_turn, r->spikes,
                            &r->spike_count))
        return cr_error_set(err, CR_ERR_MEMORY, "no memory to sort %zu spikes", count);
    return CR_OK;
}

/* Sorts the spikes and reports those before `until`. Later ones wait, since earlier ones may still come. */
static cr_status report_spikes(run *r, double until, cr_error *err)
{
    CR_TRY(name_spikes(r, err));
    if (!r->spike_count)
        return CR_OK;
    if (!cr_spikes_sort(r->spikes, r->spike_count))
        return cr_error_set(err, CR_ERR_MEMORY, "no memory to sort %zu spikes", r->spike_count);
    size_t count = r->spike_count;
    while (count && r->spikes[count - 1].time >= until)
        count--;
    r->engine->stats.spikes += (int64_t)count;
    if (count && r->observer->spikes)
        CR_TRY(r->observer->spikes(r->observer->context, r->spikes, count, err));
    r->spike_count -= count;
    memmove(r->spikes, r->spikes + count, r->spike_count * sizeof *r->spikes);
    return CR_OK;
}

/* Whether a batch's spikes are sorted and reported while the device runs the next. */
static bool reports_late(const run *r)
{
    return !r->engine->backend->shares_memory && !r->engine->plan.halts && !r->engine->ranks.exchange;
}

static cr_status run_steps(run *r, int64_t steps, cr_arena *scratch, cr_error *err)
{
    cr_engine *engine = r->engine;
    int64_t end = engine->step + steps;
    if (engine->next_input < engine->input_count)
        CR_TRY(inject_inputs(r, cr_time_after(engine->t, engine->model->dt, steps), scratch, err));
    if (!steps)
        CR_TRY(queue_detectors(r, err));
    if (steps && r->pause)
        CR_TRY(queue_until_pause(r, err));
    while (engine->step < end && !r->pause)
        CR_TRY(queue_window(r, engine->plan.halts ? 1 : min(engine->plan.window, end - engine->step), err));
    if (reports_late(r))
        CR_TRY(report_spikes(r, r->batch_t, err));
    cr_launch halted;
    CR_TRY(cr_engine_flush(engine, &halted, err));
    if (halted.serial) {
        r->end = engine->step = halted.until / CR_PHASES;
        engine->t = halted.window_start;
        engine->parity = halted.parity;
        engine->pause = CR_BETWEEN_STEPS;
    }
    if (steps && r->pause)
        r->end = engine->step;
    return CR_OK;
}

static cr_status drain_log(run *r, cr_error *err)
{
    cr_engine *engine = r->engine;
    size_t count = engine->device_status.log_count;
    if (!count)
        return CR_OK;
    if (count > r->log_room) {
        free(r->log);
        r->log_room = engine->state.log_capacity;
        if (!(r->log = malloc(r->log_room * sizeof *r->log)))
            return cr_error_set(err, CR_ERR_MEMORY, "no memory for %zu spikes", count);
    }
    CR_TRY(engine->backend->read(engine->backend, r->log, engine->state.log, count * sizeof *r->log, err));
    r->log_count = count;
    engine->device_status.log_count = 0;
    return cr_engine_write_status(engine, err);
}

static cr_status receive_spikes(run *r, cr_arena *scratch, cr_error *err)
{
    cr_engine *engine = r->engine;
    cr_pending_spike *pending_spikes = NULL;
    size_t count = 0;
    bool stop = false;
    CR_TRY(cr_spike_exchange_receive(&engine->ranks, &engine->plan, scratch, &pending_spikes, &count, &stop,
                                     err));
    if (stop)
        r->end = min(r->end, engine->step + 1);
    return take_in(r, pending_spikes, count, err);
}

/* Sends this rank's new spikes and receives the other ranks'. Unless `wait`, those may arrive during the next
 * batch. */
static cr_status exchange_spikes(run *r, bool wait, cr_arena *scratch, cr_error *err)
{
    cr_spike_exchange *ranks = &r->engine->ranks;
    double start = cr_now();
    if (ranks->under_way)
        CR_TRY(receive_spikes(r, scratch, err));
    CR_TRY(cr_spike_exchange_send(ranks, r->engine->model, r->log, r->log_count, r->stopping, err));
    r->exchanged = r->engine->step == r->end;
    if (wait || r->exchanged || !ranks->overlaps)
        CR_TRY(receive_spikes(r, scratch, err));
    r->engine->stats.exchange_seconds += cr_now() - start;
    return CR_OK;
}

static cr_status report_trace(run *r, int32_t index, cr_arena *scratch, cr_error *err)
{
    cr_engine *engine = r->engine;
    cr_trace_rows trace = engine->trace_rows[index];
    size_t rows = (size_t)(engine->step / trace.every - r->batch_step / trace.every);
    if (!rows)
        return CR_OK;
    double *times = CR_NEW(scratch, double, rows);
    void *values = NULL;
    cr_buffer part = {.address = engine->state.samples + trace.first};
    size_t width = (size_t)trace.width * (size_t)engine->replica_count;
    CR_TRY(cr_buffer_view(engine->backend, &part, rows * width * sizeof(double), scratch, &values, err));
    double t = r->batch_t;
    size_t row = 0;
    for (int64_t step = r->batch_step + 1; step <= engine->step; step++) {
        t = cr_time_after(t, engine->model->dt, 1);
        if (step % trace.every == 0)
            times[row++] = t;
    }
    return r->observer->samples(r->observer->context, index, times, values, rows, err);
}

static cr_status finish_batch(run *r, bool wait, cr_arena *scratch, cr_error *err)
{
    cr_engine *engine = r->engine;
    const cr_observer *observer = r->observer;
    CR_TRY(drain_log(r, err));
    if (observer->progress)
        r->stopping |= observer->progress(observer->context, engine->t);
    /* A stop takes one more step, marked as the last, so that the kernels store every variable. */
    if (engine->ranks.exchange)
        CR_TRY(exchange_spikes(r, wait, scratch, err));
    else if (r->stopping)
        r->end = min(r->end, engine->step + 1);
    if (engine->step >= r->end || !reports_late(r))
        CR_TRY(report_spikes(r, engine->step < r->end ? engine->t : INFINITY, err));
    for (int32_t k = 0; observer->samples && k < engine->model->trace_count; k++)
        CR_TRY(report_trace(r, k, scratch, err));
    return CR_OK;
}

/* Runs one batch and reports its results. A batch of no steps only checks the detectors and exchanges their
 * spikes. */
static cr_status run_batch(run *r, int64_t steps, cr_error *err)
{
    CR_SCRATCH(scratch);
    r->batch_step = r->engine->step;
    r->batch_t = r->engine->t;
    CR_TRY(run_steps(r, steps, &scratch, err));
    return finish_batch(r, steps == 0, &scratch, err);
}

/* The steps of the next batch: whole windows, unless one window takes so long that the observer would wait
 * for seconds. */
static int64_t next_batch(const cr_engine *engine, double steps_per_second)
{
    const cr_plan *plan = &engine->plan;
    if (engine->ranks.exchange)
        return engine->ranks.interval;
    if (plan->halts && engine->next_input < engine->input_count)
        return 1; /* no input may be on the device ahead of a halt */
    double window = plan->halts ? 1 : plan->window;
    double max_windows = MAX_BATCH_LAUNCHES / (engine->cuts_steps ? window + 3 : 3);
    double windows = floor(fmin(max_windows, steps_per_second * batch_seconds / window));
    double steps = windows > 0 ? windows * window : fmin(window, steps_per_second * longest_batch_seconds);
    return (int64_t)fmax(1, fmin(steps, engine->batch_limit));
}

static cr_status run_batches(run *r, cr_error *err)
{
    cr_engine *engine = r->engine;
    double steps_per_second =
        slowest_values_per_second / (double)(engine->plan.value_count * engine->replica_count + 1);
    if (engine->ranks.exchange && !engine->pause)
        CR_TRY(run_batch(r, 0, err));
    while (engine->step < r->end) {
        int64_t steps = min(next_batch(engine, steps_per_second), r->end - engine->step);
        double start = cr_now();
        CR_TRY(run_batch(r, steps, err));
        steps_per_second = (double)steps / fmax(cr_now() - start, 1e-6);
    }
    return CR_OK;
}

static cr_status advance_here(cr_engine *engine, int64_t steps, cr_pause pause, const cr_observer *observer,
                              cr_error *err)
{
    int64_t first = engine->step;
    run r = {.engine = engine,
             .observer = observer,
             .end = first + min(steps, INT64_MAX / 32),
             .pause = pause,
             .detected = engine->pause != CR_BETWEEN_STEPS};
    double start = cr_now();
    cr_status status = run_batches(&r, err);
    status = cr_spike_exchange_conclude(&engine->ranks, status, !r.exchanged, err);
    free(r.spikes);
    free(r.log);
    engine->stats.run_seconds += cr_now() - start;
    engine->stats.steps = engine->step - first;
    return status;
}

static cr_status advance(cr_engine *engine, int64_t steps, cr_pause pause, const cr_observer *observer,
                         cr_error *err)
{
    if (engine->readiness == CR_ENGINE_EMPTY)
        return cr_error_set(err, CR_ERR_INPUT, "the engine has no model: load one first");
    if (engine->readiness == CR_ENGINE_INITIALISED)
        return cr_error_set(err, CR_ERR_INPUT, "the engine has only initialised the model: load it first");
    const cr_observer nobody = {0};
    engine->stats.steps = 0;
    if (steps <= 0)
        return CR_OK;
    cr_status status = (engine->is_merged ? cr_member_advance : advance_here)(
        engine, steps, pause, observer ? observer : &nobody, err);
    if (status != CR_OK)
        engine->readiness = CR_ENGINE_EMPTY;
    return status;
}

cr_status cr_engine_advance(cr_engine *engine, int64_t steps, const cr_observer *observer, cr_error *err)
{
    return advance(engine, steps, CR_BETWEEN_STEPS, observer, err);
}

cr_status cr_engine_advance_into(cr_engine *engine, cr_pause pause, const cr_observer *observer,
                                 cr_error *err)
{
    return advance(engine, 1, pause, observer, err);
}

cr_pause cr_engine_pause(const cr_engine *engine)
{
    return engine->pause;
}

cr_status cr_engine_pass_on_spikes(cr_engine *engine, const cr_observer *observer, cr_status so_far,
                                   cr_error *err)
{
    const cr_observer listener = {.context = observer ? observer->context : NULL,
                                  .spikes = observer ? observer->spikes : NULL};
    run r = {.engine = engine, .observer = &listener, .end = engine->step, .batch_step = engine->step};
    CR_SCRATCH(scratch);
    cr_status status = so_far == CR_OK ? finish_batch(&r, true, &scratch, err) : so_far;
    free(r.spikes);
    free(r.log);
    return cr_spike_exchange_conclude(&engine->ranks, status, !r.exchanged, err);
}
