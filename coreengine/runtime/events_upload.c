/* Takes pending events, plays and timed recordings from the model to the device. */
#include "coreengine/model/projection.h"
#include "coreengine/runtime/engine_impl.h"

#include <stdlib.h>
#include <string.h>

/* When finitialize starts the plays, which is before INITIAL, and the timed recordings, which is after it. */
static const double plays_start = -1, samplers_start = 1e-300;

/* Among events that nothing else orders, connections come first, then self events, then play records. */
static const uint32_t first_self_order = 1U << 31, first_play_record_order = 3U << 30;

static int by_time(const void *left, const void *right)
{
    const cr_event *a = left;
    const cr_event *b = right;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time) : a->index - b->index;
}

/* Posts an event, whose `order` applies unless it has an origin alone. `lineage` may be NULL. If memory runs
 * out, the arena says so. */
static int32_t post(cr_events_upload *upload, cr_queue *queue, cr_queued_event event,
                    const cr_lineage *lineage)
{
    event.sibling = queue->inbox;
    event.lineage = (int32_t)upload->count;
    event.has_ancestors = lineage && cr_has_ancestors(lineage);
    if (event.has_ancestors) {
        upload->lineage_count = upload->count + 1;
        upload->lineages = cr_arena_reserve(upload->arena, upload->lineages, &upload->lineage_capacity,
                                            upload->capacity, sizeof *lineage);
        if (upload->lineages)
            upload->lineages[upload->count] = *lineage;
    } else if (event.origin) {
        event.order = event.origin;
    }
    upload->persistent[upload->count] = event;
    return queue->inbox = (int32_t)upload->count++;
}

static cr_status post_event(const cr_engine *engine, int32_t index, double *values, cr_queue *queues,
                            cr_events_upload *upload, cr_error *err)
{
    const cr_model *model = engine->model;
    const cr_connections *all = &model->connections;
    const cr_event *event = &model->events[index];
    bool is_self = event->kind == CR_EVENT_SELF;
    int32_t m = is_self ? event->mechanism : all->mechanism[event->index];
    int32_t instance = is_self ? event->instance : all->instance[event->index];
    const cr_placement *placement = &engine->plan.placements[m];
    if (!placement->queue)
        return cr_error_set(err, CR_ERR_INPUT, "events: event %d is for %s, which has no NET_RECEIVE", index,
                            model->mechanisms[m].name);
    int32_t weights = event->index < 0 ? -1 : all->first_weight[event->index];
    /* In a bin these come after the events that the run will add, however their arrivals round. */
    double behind = model->bin_queue ? CR_BIN_DELAY * model->dt : 0;
    cr_queued_event queued = {
        .time =
            is_self ? event->time : cr_arrival(event->time, model->bin_queue, model->t, model->dt) + behind,
        .sent = event->sent,
        .flag = is_self ? event->flag : 0,
        .instance = placement->slot[instance],
        .weights = weights,
        .order = is_self ? first_self_order + (uint32_t)index : (uint32_t)weights,
        .origin = (uint32_t)event->origin,
        .place = is_self ? 0 : cr_place_of(all, event->index),
        .kind = is_self ? CR_QUEUED_SELF : CR_QUEUED_CONNECTION,
        .mechanism = (uint16_t)m};
    int32_t handle = post(upload, queues + placement->queue[instance], queued, event->lineage);
    int32_t tile = engine->plan.unit_tile[cr_unit_of_instance(model, &engine->plan, m, instance)];
    double *movable =
        is_self && event->movable ? cr_movable_handle(engine, values, tile, m, queued.instance) : NULL;
    if (movable)
        *movable = handle;
    return CR_OK;
}

static int64_t append(double *series, int64_t *size, const double *items, int64_t count)
{
    int64_t first = *size;
    if (series && count)
        memcpy(series + first, items, (size_t)count * sizeof *items);
    *size += count;
    return first;
}

/* Makes a play record, and appends its part of `series`, or with `series` NULL only adds to *size. An
 * initialisation leaves the samples at time 0 to the run. */
static cr_play_record play_record_of(const cr_engine *engine, int32_t index, cr_events_upload *upload,
                                     double *series, int64_t *size)
{
    const cr_model *model = engine->model;
    cr_play_record play_record = {.value_offset = cr_value_offset_of(model, &engine->bindings, &engine->plan,
                                                                     cr_play_record_ref(model, index)),
                                  .jumps = -1};
    if (index >= model->play_count) {
        const cr_sampler *sampler = &model->samplers[index - model->play_count];
        play_record.kind = CR_PLAY_RECORD_SAMPLE;
        play_record.count = sampler->count;
        play_record.cursor = sampler->cursor;
        play_record.pending = sampler->cursor < sampler->count && !engine->bindings.mode.initial;
        play_record.times = append(series, size, sampler->times, sampler->count);
        play_record.values = append(series, size, sampler->values, sampler->count);
        engine->sample_offsets[index - model->play_count] = play_record.values;
        return play_record;
    }
    const cr_play *play = &model->plays[index];
    play_record.kind = play->continuous ? CR_PLAY_RECORD_INTERPOLATE : CR_PLAY_RECORD_ASSIGN;
    play_record.count = play->count;
    play_record.cursor = play->cursor;
    play_record.pending = play->pending;
    play_record.lags = play->lags;
    play_record.played = play->lags ? *cr_model_locate(model, play->target) : 0;
    play_record.times = upload->fixed_size + cr_series_add(&upload->played, play->times, play->count);
    play_record.values = upload->fixed_size + cr_series_add(&upload->played, play->values, play->count);
    if (play->jumps) {
        play_record.jumps = *size;
        play_record.jump_count = play->jump_count;
        play_record.jump_cursor = play->jump_cursor;
        for (int32_t j = 0; j < play->jump_count; j++)
            append(series, size, &(double){play->jumps[j]}, 1);
    }
    return play_record;
}

/* What sent a play record's pending event, whose `cursor` is among its `times`. */
static cr_sending sending_of(const cr_model *model, int32_t index, const double *times, int32_t cursor)
{
    bool is_play = index < model->play_count;
    cr_sending sending =
        is_play ? model->plays[index].sending : model->samplers[index - model->play_count].sending;
    if (!cr_is_known(&sending))
        sending.sent = cursor ? times[cursor - 1] : is_play ? plays_start : samplers_start;
    return sending;
}

static bool keep_step(const cr_play *a, const cr_play *b)
{
    cr_lineage lineage = a->sending.lineage;
    lineage.origin = b->sending.lineage.origin;
    /* NOLINTBEGIN(bugprone-suspicious-memory-comparison): a lineage has no padding */
    return a->continuous == b->continuous && a->count == b->count && a->cursor == b->cursor && !a->jumps &&
           !b->jumps && a->sending.sent == b->sending.sent &&
           cr_is_known(&a->sending) == cr_is_known(&b->sending) &&
           memcmp(&lineage, &b->sending.lineage, sizeof lineage) == 0 &&
           (a->times == b->times || memcmp(a->times, b->times, (size_t)a->count * sizeof *a->times) == 0);
    /* NOLINTEND(bugprone-suspicious-memory-comparison) */
}

/* A field is often played into every segment at the same times. On the CPU one event then serves all such
 * plays of a tile, as far as no other event can tell their order. Returns which follow, or NULL for none. */
static const bool *link_followers(const cr_engine *engine, cr_play_record *play_records, cr_arena *arena)
{
    const cr_model *model = engine->model;
    const cr_plan *plan = &engine->plan;
    if (plan->request.lanes || engine->bindings.mode.adjoint || model->play_count < 2)
        return NULL;
    bool *follows = CR_NEW(arena, bool, cr_play_record_count(model));
    bool *shares_target = CR_NEW(arena, bool, cr_play_record_count(model));
    int32_t *latest = CR_NEW(arena, int32_t, plan->tile_count); /* per tile: its last pending play, from 1 */
    cr_map first_at = {0};
    for (int32_t k = 0; k < cr_play_record_count(model) && !arena->refused; k++) {
        cr_ref ref = cr_play_record_ref(model, k);
        int32_t first =
            ref.owner < 0 ? k : cr_map_add(&first_at, arena, (uint64_t)play_records[k].value_offset, k);
        if (first >= 0 && first != k)
            shares_target[first] = shares_target[k] = true;
    }
    for (int32_t k = 0; k < model->play_count && !arena->refused; k++) {
        const cr_play *play = &model->plays[k];
        if (!play->pending || shares_target[k] || cr_events_reach(plan, play->target))
            continue;
        int32_t *before = &latest[cr_tile_of_ref(model, plan, play->target)];
        follows[k] = *before && keep_step(&model->plays[*before - 1], play);
        if (follows[k])
            play_records[*before - 1].follower = k;
        *before = k + 1;
    }
    return follows;
}

/* Adds a replica's play records and posts their first events. Only the first replica writes the part of the
 * series that all share. */
static void add_play_records(const cr_engine *engine, int32_t replica, cr_queue *queues,
                             cr_events_upload *upload)
{
    const cr_model *model = engine->model;
    int32_t count = cr_play_record_count(model);
    int64_t size = 0;
    cr_play_record *play_records = upload->play_records + replica * count;
    for (int32_t k = 0; k < count; k++)
        play_records[k] = play_record_of(engine, k, upload, replica ? NULL : upload->series, &size);
    CR_SCRATCH(scratch);
    const bool *follows = link_followers(engine, play_records, &scratch);
    for (int32_t k = 0; k < count; k++) {
        cr_play_record play_record = play_records[k];
        const double *times =
            k < model->play_count ? model->plays[k].times : model->samplers[k - model->play_count].times;
        if (!play_record.pending || (follows && follows[k]))
            continue;
        cr_sending sending = sending_of(model, k, times, play_record.cursor);
        post(upload, queues + engine->plan.play_record_queue[k],
             (cr_queued_event){.time = times[play_record.cursor],
                               .sent = sending.sent,
                               .instance = k,
                               .weights = -1,
                               .order = first_play_record_order + (uint32_t)k,
                               .origin = sending.lineage.origin,
                               .kind = CR_QUEUED_PLAY_RECORD},
             &sending.lineage);
    }
}

/* The most events that the INITIAL blocks can send. They cannot wait for a buffer to grow, so the room is
 * made beforehand. */
static uint64_t initial_sends(const cr_engine *engine)
{
    const cr_model *model = engine->model;
    uint64_t sends = 0;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (engine->bindings.of[m].module)
            sends += (uint64_t)cr_sends_to_reserve(engine->bindings.of[m].info) *
                     (uint64_t)model->mechanisms[m].count;
    for (int32_t c = 0; c < model->connections.count; c++) {
        const cr_binding *target = model->connections.mechanism[c] < 0
                                       ? NULL
                                       : &engine->bindings.of[model->connections.mechanism[c]];
        if (target && target->code.entries[NMODL_RECEIVE_INITIAL].present)
            sends += (uint64_t)cr_sends_to_reserve(target->info);
    }
    return sends;
}

static cr_status size_pools(cr_engine *engine, uint64_t persistent, cr_error *err)
{
    enum { AMPLE = 1024, ROUTES_PER_EVENT = 32, SOURCES_PER_PENDING_SPIKE = 4 };
    uint64_t replicas = (uint64_t)engine->replica_count;
    uint64_t forced = engine->options.event_capacity > 0 ? (uint64_t)engine->options.event_capacity : 0;
    uint64_t sources = replicas * (uint64_t)engine->model->source_count;
    persistent += engine->bindings.mode.initial ? replicas * initial_sends(engine) : 0;
    CR_TRY(cr_engine_grow(engine, CR_FULL_PERSISTENT,
                          persistent + (forced ? forced - 1 : AMPLE + persistent / 2), err));
    CR_TRY(cr_engine_grow(engine, CR_FULL_LOG, forced ? forced : AMPLE + sources, err));
    CR_TRY(cr_engine_grow(engine, CR_FULL_PENDING_SPIKES,
                          forced ? forced : AMPLE + sources / SOURCES_PER_PENDING_SPIKE, err));
    return cr_engine_grow(
        engine, CR_FULL_PER_WINDOW,
        forced ? forced : AMPLE + replicas * (uint64_t)engine->plan.route_count / ROUTES_PER_EVENT, err);
}

cr_status cr_events_upload_begin(cr_engine *engine, cr_arena *scratch, cr_events_upload *upload,
                                 cr_error *err)
{
    const cr_model *model = engine->model;
    int32_t play_record_count = cr_play_record_count(model);
    engine->sample_offsets = CR_NEW(&engine->loaded, int64_t, model->sampler_count);
    CR_TRY(cr_arena_check(&engine->loaded, "the records", err));
    engine->input_count = engine->next_input = 0;
    for (int32_t e = 0; e < model->event_count; e++)
        engine->input_count += model->events[e].kind == CR_EVENT_SPIKE;
    *upload = (cr_events_upload){
        .arena = scratch,
        .queues = CR_NEW(scratch, cr_queue, engine->replica_count * engine->plan.queue_count),
        .count = 1, /* the handle 0 means none */
        .play_records = CR_NEW(scratch, cr_play_record, engine->replica_count * play_record_count),
        .played = {.repeats_short = true, .arena = scratch}};
    for (int32_t k = 0; k < play_record_count; k++)
        play_record_of(engine, k, upload, NULL, &upload->fixed_size);
    upload->series = CR_NEW(scratch, double, upload->fixed_size);
    engine->inputs = CR_NEW(&engine->loaded, cr_event, engine->input_count);
    CR_TRY(cr_arena_check(scratch, "the pending events, plays and recordings", err));
    CR_TRY(cr_arena_check(&engine->loaded, "the pending events", err));
    for (int32_t e = 0, input = 0; e < model->event_count; e++)
        if (model->events[e].kind == CR_EVENT_SPIKE)
            engine->inputs[input++] = model->events[e];
    qsort(engine->inputs, (size_t)engine->input_count, sizeof *engine->inputs, by_time);
    return CR_OK;
}

cr_status cr_events_upload_add(cr_engine *engine, cr_staging staging, cr_events_upload *upload, cr_error *err)
{
    const cr_model *model = engine->model;
    size_t max = upload->count + (size_t)(model->event_count - engine->input_count) +
                 (size_t)cr_play_record_count(model);
    if (max >= INT32_MAX)
        return cr_error_set(err, CR_ERR_MEMORY, "more than 2^31 events are pending");
    size_t expected =
        staging.replica ? max : max * (size_t)engine->replica_count; /* replicas are much alike */
    upload->persistent = cr_arena_reserve(upload->arena, upload->persistent, &upload->capacity, expected,
                                          sizeof *upload->persistent);
    CR_TRY(cr_arena_check(upload->arena, "the pending events", err));
    cr_queue *queues = upload->queues + staging.replica * engine->plan.queue_count;
    for (int32_t q = 0; q < engine->plan.queue_count; q++)
        queues[q].sequence = first_self_order + (uint32_t)model->event_count;
    for (int32_t e = 0; e < model->event_count; e++)
        if (model->events[e].kind != CR_EVENT_SPIKE)
            CR_TRY(post_event(engine, e, staging.values, queues, upload, err));
    add_play_records(engine, staging.replica, queues, upload);
    return cr_arena_check(upload->arena, "the pending events", err);
}

cr_status cr_events_upload_finish(cr_engine *engine, const cr_events_upload *upload, cr_error *err)
{
    cr_backend *backend = engine->backend;
    cr_buffer *buffers = engine->buffers;
    size_t replicas = (size_t)engine->replica_count;
    size_t play_record_count = (size_t)cr_play_record_count(engine->model);
    size_t series_size = (size_t)(upload->fixed_size + upload->played.size);
    double *series = CR_NEW(upload->arena, double, series_size);
    CR_TRY(cr_arena_check(upload->arena, "the plays and recordings", err));
    engine->series_size = 0;
    append(series, &engine->series_size, upload->series, upload->fixed_size);
    cr_series_lay_out(&upload->played, series + upload->fixed_size);
    CR_TRY(cr_buffer_fill(backend, &buffers[CR_BUFFER_SERIES], series, series_size * sizeof *series, err));
    CR_TRY(cr_buffer_fill(backend, &buffers[CR_BUFFER_PLAY_RECORDS], upload->play_records,
                          replicas * play_record_count * sizeof *upload->play_records, err));
    CR_TRY(size_pools(engine, upload->count, err));
    engine->device_status.persistent_count = (uint32_t)upload->count;
    CR_TRY(backend->write(backend, buffers[CR_BUFFER_PERSISTENT].address, upload->persistent,
                          upload->count * sizeof *upload->persistent, err));
    if (upload->lineage_count)
        CR_TRY(backend->write(backend, buffers[CR_BUFFER_LINEAGES].address, upload->lineages,
                              upload->lineage_count * sizeof *upload->lineages, err));
    engine->state.exchanges = engine->ranks.exchange != NULL;
    return cr_buffer_fill(backend, &buffers[CR_BUFFER_QUEUES], upload->queues,
                          replicas * (size_t)engine->plan.queue_count * sizeof *upload->queues, err);
}

cr_status cr_events_upload_rule_spikes(cr_engine *engine, cr_arena *scratch, cr_error *err)
{
    const cr_model *model = engine->model;
    cr_pending_spike *pending_spikes = CR_NEW(scratch, cr_pending_spike, model->pending_rule_spike_count);
    CR_TRY(cr_arena_check(scratch, "the projections", err));
    for (int32_t k = 0; k < model->pending_rule_spike_count; k++) {
        const cr_pending_rule_spike *rule_spike = &model->pending_rule_spikes[k];
        pending_spikes[k] = (cr_pending_spike){
            rule_spike->time, engine->plan.rules[rule_spike->projection].first_sender + rule_spike->source,
            rule_spike->next, .sending = rule_spike->sending};
    }
    return cr_engine_inject(engine, pending_spikes, (size_t)model->pending_rule_spike_count, err);
}
