#include "io/neuron/driver/hold.h"

#include "coreengine/base/clock.h"
#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "io/neuron/driver/costs.h"
#include "io/neuron/driver/pauses.h"
#include "io/neuron/driver/session.h"

#include <math.h>
#include <pthread.h>

static cr_hold *const hold = &cr_session.hold;

typedef struct {
    int type, column;
    int64_t misses, cost;
} wanted_variable;

/* Keeping a variable open may need a new kernel, so the script must first have shown that it pays. */
static bool is_driven(const wanted_variable *variable)
{
    return variable->misses >= 4 && variable->cost >= CR_NEW_KERNEL_COST;
}

static void note_miss(cr_ref ref, int64_t cost)
{
    int type = cr_snapshot_type_of(hold->snapshot, ref.owner);
    for (size_t k = 0; k < hold->wanted.count; k++) {
        wanted_variable *variable = &CR_ITEM(hold->wanted, wanted_variable, k);
        if (variable->type == type && variable->column == ref.column) {
            variable->misses++;
            variable->cost += cost;
            return;
        }
    }
    CR_APPEND(&hold->wanted, &hold->arena, wanted_variable, {type, ref.column, 1, cost});
}

static void note_misses(cr_list changes)
{
    const cr_model *model = cr_snapshot_model(hold->snapshot);
    cr_ref last = {.owner = CR_REF_NONE};
    for (size_t k = 0; hold->may_poke && k < changes.count; k++) {
        cr_ref ref = CR_ITEM(changes, cr_change, k).ref;
        if (ref.owner >= 0 && (ref.owner != last.owner || ref.column != last.column) &&
            cr_engine_can_drive(cr_session.engine, ref))
            note_miss(last = ref, cr_cost_of_handover(cr_items_to_copy(model)));
    }
}

cr_status cr_hold_read(const cr_exchange *exchange, double until, bool resumes, cr_error *err)
{
    double began = cr_now();
    CR_TRY((resumes ? cr_snapshot_resume : cr_snapshot_read)(until, &hold->snapshot, err));
    cr_session.outputs.summary.read_seconds += cr_now() - began;
    *hold = (cr_hold){hold->snapshot,        exchange, resumes, .t = *nrn.t, .arena = hold->arena,
                      .wanted = hold->wanted};
    return CR_OK;
}

/* The engine halts before a detector's callback, but learns of other spikes only afterwards. */
static bool may_run_past_callback(void)
{
    const cr_model *model = cr_snapshot_model(hold->snapshot);
    for (int32_t s = 0; s < model->source_count; s++)
        if (!model->sources[s].halts && cr_snapshot_calls_back(hold->snapshot, s))
            return true;
    return false;
}

cr_status cr_hold_agree(cr_error *err)
{
    cr_step_hooks hooks = cr_neuron_step_hooks();
    bool may_stop = cr_session.layer.watches && cr_session.request.way == CR_WAY_LAYER &&
                    !cr_session.request.engine_flag && !cr_session.overrides.pattern_checksum &&
                    !cr_snapshot_why_not_held(hold->snapshot);
    int64_t all[] = {may_stop, !may_run_past_callback(), !hooks.plays_random, !hooks.calls_back};
    CR_TRY(cr_allreduce_min(hold->exchange, all, 4, err));
    hold->may_stop = all[0];
    hold->may_poke = all[0] && all[1];
    hold->hooks = (cr_step_hooks){!all[2], !all[3]};
    hold->touches = (cr_touches){hold->snapshot, cr_session.engine, .may_poke = hold->may_poke};
    return all[2] && all[3] ? CR_OK : cr_exchange_agree(hold->exchange, cr_pauses_check(err), err);
}

cr_status cr_hold_load(cr_error *err)
{
    CR_SCRATCH(scratch);
    cr_list driven = cr_pauses_targets(&scratch);
    for (size_t k = 0; hold->may_poke && k < hold->wanted.count; k++) {
        const wanted_variable *variable = &CR_ITEM(hold->wanted, wanted_variable, k);
        int32_t owner = is_driven(variable) ? cr_snapshot_mechanism_of(hold->snapshot, variable->type) : -1;
        if (owner >= 0)
            CR_APPEND(&driven, &scratch, cr_ref, {owner, variable->column, 0});
    }
    cr_intent intent = {driven.items, (int32_t)driven.count, cr_hooks_pause(hold->hooks), hold->is_brief};
    CR_TRY(cr_engine_load_for(cr_session.engine, cr_snapshot_model(hold->snapshot), intent, err));
    if (hold->hooks.plays_random)
        CR_TRY(cr_exchange_agree(hold->exchange, cr_pauses_check_targets(err), err));
    return cr_engine_advance(cr_session.engine, hold->steps, NULL, err);
}

int64_t cr_hold_count(int64_t steps)
{
    cr_summary *summary = &cr_session.outputs.summary;
    cr_engine_stats now = cr_engine_statistics(cr_session.engine);
    int64_t events = now.events - hold->counted.events;
    cr_summary_add_work(summary, &now, &hold->counted, steps);
    hold->counted = now;
    hold->steps += steps;
    hold->t = now.t;
    return events;
}

static void lose(const cr_error *failure)
{
    cr_error_format(&hold->loss, CR_ERR_INPUT,
                    "NEURON has not got the model's state back, and needs finitialize: %s", failure->message);
    cr_hold_drop();
}

static void release_unless(cr_status status, bool is_served, const cr_error *err)
{
    if (status == CR_OK && !is_served)
        cr_hold_release();
    if (status == CR_OK)
        return;
    lose(err);
    cr_warn("%s", hold->loss.message);
}

static void touch(double *address)
{
    cr_error err;
    bool is_served;
    cr_status status = cr_touch(&hold->touches, address, &is_served, &err);
    release_unless(status, is_served, &err);
}

static void touch_all(const OcPtrVector *pointers, bool written)
{
    cr_error err;
    bool is_served;
    cr_status status = cr_touch_all(&hold->touches, pointers, written, &is_served, &err);
    release_unless(status, is_served, &err);
}

static cr_status give_samples(double until, cr_error *err)
{
    const cr_model *model = cr_snapshot_model(hold->snapshot);
    CR_SCRATCH(scratch);
    cr_list offsets = {0};
    int32_t first;
    for (int32_t s = 0; s < model->sampler_count; s++)
        for (int32_t k = 0, count = cr_snapshot_new_samples(hold->snapshot, s, until, &first); k < count; k++)
            CR_APPEND(&offsets, &scratch, int64_t, cr_engine_locate_sample(cr_session.engine, s, first + k));
    if (!offsets.count)
        return cr_arena_check(&scratch, "the recorded samples", err);
    double *values = CR_NEW(&scratch, double, offsets.count);
    CR_TRY(cr_arena_check(&scratch, "the recorded samples", err));
    CR_TRY(cr_engine_peek(cr_session.engine, offsets.items, offsets.count, values, err));
    for (int32_t s = 0; s < model->sampler_count; s++) {
        int32_t count = cr_snapshot_new_samples(hold->snapshot, s, until, &first);
        cr_snapshot_append_samples(hold->snapshot, s, values, count);
        values += count;
    }
    return CR_OK;
}

/* The time up to which the engine has delivered events (ms). */
static double delivered_until(void)
{
    return hold->t + (cr_engine_pause(cr_session.engine) ? .5 * cr_snapshot_model(hold->snapshot)->dt : 0);
}

/* A child process has neither the GPU nor the engine's threads. */
static void release_before_forks(void)
{
    pthread_atfork(cr_hold_release, NULL, NULL);
}

cr_status cr_hold_stop(double shown_t, cr_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, release_before_forks);
    hold->has_stopped = true;
    bool ends_step = cr_engine_pause(cr_session.engine) == CR_BEFORE_STATES;
    cr_snapshot_stop(hold->snapshot,
                     cr_time_after(hold->t, cr_snapshot_model(hold->snapshot)->dt, ends_step));
    *nrn.t = hold->shown_t = shown_t;
    cr_status status = give_samples(delivered_until(), err);
    if (status != CR_OK || (status = cr_touches_begin_stop(&hold->touches, err)) != CR_OK) {
        lose(err);
        return status;
    }
    hold->watcher = (cr_watcher){touch, touch_all, cr_hold_release, cr_snapshot_has_objects(hold->snapshot)};
    hold->is_watched = true;
    cr_snapshot_set_holder(cr_hold_release);
    cr_watch_set(&hold->watcher);
    return CR_OK;
}

static void end_watch(void)
{
    hold->is_watched = false;
    cr_snapshot_set_holder(NULL);
    cr_watch_set(NULL);
}

bool cr_hold_go_on(double until)
{
    if (!hold->is_watched || *nrn.t != hold->shown_t || !cr_snapshot_can_go_on(hold->snapshot, until))
        return false;
    cr_error err;
    bool is_served;
    if (cr_touches_send(&hold->touches, &is_served, &err) != CR_OK)
        lose(&err);
    else if (is_served)
        end_watch();
    return hold->snapshot && is_served;
}

static cr_status write_snapshot(cr_error *err)
{
    double began = cr_now();
    CR_TRY(cr_snapshot_write(hold->snapshot, err));
    cr_session.outputs.summary.write_seconds += cr_now() - began;
    void *exchange = cr_snapshot_left_events(hold->snapshot).exchange;
    if (exchange && hold->exchange && hold->has_stopped) { /* the other ranks may still keep their models */
        cr_neuron_resume_exchange(exchange);
    } else if (exchange) {
        double dt = *nrn.dt; /* NEURON checks it against the delays, and the script may have changed it */
        *nrn.dt = cr_snapshot_model(hold->snapshot)->dt;
        nrn.nrn_spike_exchange_init();
        *nrn.dt = dt;
    }
    return CR_OK;
}

cr_status cr_hold_write_model(cr_error *err)
{
    CR_TRY(write_snapshot(err));
    cr_hold_drop();
    return CR_OK;
}

/* What the script has changed since the stop must outlast the writing. */
cr_status cr_hold_write(cr_error *err)
{
    cr_model *model = cr_snapshot_model(hold->snapshot);
    bool is_stop = hold->is_watched;
    end_watch();
    cr_list changes = is_stop ? cr_touches_changes(&hold->touches) : (cr_list){0};
    CR_TRY(cr_arena_check(&hold->touches.arena, "the script's changes", err));
    note_misses(changes);
    double began = cr_now(), t = *nrn.t, thread_t = cr_neuron_thread(0)->_t;
    CR_TRY(cr_engine_collect(cr_session.engine, model, err));
    cr_session.outputs.summary.engine.collect_seconds += cr_now() - began;
    model->t = delivered_until();
    CR_TRY(write_snapshot(err));
    for (size_t k = 0; k < changes.count; k++)
        *CR_ITEM(changes, cr_change, k).address = CR_ITEM(changes, cr_change, k).value;
    if (is_stop) {
        *nrn.t = t;
        cr_neuron_thread(0)->_t = thread_t;
    }
    cr_hold_drop();
    return CR_OK;
}

void cr_hold_release(void)
{
    cr_error err;
    if (hold->is_watched)
        release_unless(cr_hold_write(&err), true, &err);
}

cr_status cr_hold_check(cr_error *err)
{
    if (hold->loss.status != CR_OK)
        *err = hold->loss;
    return hold->loss.status;
}

void cr_hold_recover(const cr_error *failure)
{
    if (!hold->snapshot || !hold->has_stopped) {
        cr_hold_drop();
        return;
    }
    cr_error err;
    int64_t repeatable = !hold->touches.poked && !hold->hooks.calls_back && failure->status != CR_ERR_DEVICE;
    cr_snapshot_discard_results(hold->snapshot);
    if (cr_allreduce_min(hold->exchange, &repeatable, 1, &err) != CR_OK || !repeatable ||
        cr_hold_load(&err) != CR_OK || cr_hold_write(&err) != CR_OK)
        lose(failure);
}

void cr_hold_drop(void)
{
    end_watch();
    cr_snapshot_destroy(hold->snapshot);
    cr_arena_release(&hold->touches.arena);
    hold->snapshot = NULL;
}
