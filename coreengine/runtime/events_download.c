/* Brings pending events, plays and timed recordings from the device back into the model. */
#include "coreengine/model/projection.h"
#include "coreengine/runtime/engine_impl.h"

#include <stdlib.h>

typedef struct {
    cr_event event;
    uint32_t order;
} ordered_event;

struct cr_events_download {
    cr_engine *engine;
    const cr_queue *queues;
    const cr_queued_event *persistent;
    const cr_pending_spike *pending_spikes;
    const cr_play_record *lines;
    const double *series;
    cr_buckets pending_spikes_by_replica;
    int32_t **instance_at; /* per mechanism: [first of the tile's bucket + slot] */
    int32_t *stack;

    double *values; /* of the present replica, like the events */
    ordered_event *events;
    size_t count;
};

static int by_key(const void *left, const void *right)
{
    const ordered_event *a = left;
    const ordered_event *b = right;
    const double keys[][2] = {
        {a->event.time, b->event.time},           {a->event.sent, b->event.sent},
        {a->event.kind, b->event.kind},           {a->order, b->order},
        {a->event.mechanism, b->event.mechanism}, {a->event.instance, b->event.instance}};
    for (size_t k = 0; k < sizeof keys / sizeof *keys; k++)
        if (keys[k][0] != keys[k][1])
            return keys[k][0] < keys[k][1] ? -1 : 1;
    return 0;
}

static void download_event(cr_events_download *h, int32_t tile, int32_t handle)
{
    const cr_queued_event *due = &h->persistent[handle];
    if (due->kind == CR_QUEUED_PLAY_RECORD)
        return;
    const cr_connections *all = &h->engine->model->connections;
    cr_event event = {.kind = due->kind == CR_QUEUED_CONNECTION ? CR_EVENT_CONNECTION : CR_EVENT_SELF,
                      .index = due->weights < 0 ? -1 : cr_connection_of_weight(all, due->weights),
                      .time = due->time,
                      .sent = due->sent};
    if (event.kind == CR_EVENT_SELF) {
        const double *movable = cr_movable_handle(h->engine, h->values, tile, due->mechanism, due->instance);
        event.mechanism = due->mechanism;
        event.instance =
            h->instance_at[due->mechanism]
                          [h->engine->plan.placements[due->mechanism].by_tile.first[tile] + due->instance];
        event.flag = due->flag;
        event.movable = movable && *movable == handle;
    }
    h->events[h->count++] = (ordered_event){event, due->order};
}

/* Between advances every transient event has been delivered. */
static void download_queue(cr_events_download *h, int32_t tile, const cr_queue *queue)
{
    size_t depth = 0;
    for (int32_t handle = queue->inbox; handle > 0; handle = h->persistent[handle].sibling)
        h->stack[depth++] = handle;
    if (queue->root > 0)
        h->stack[depth++] = queue->root;
    while (depth) {
        int32_t handle = h->stack[--depth];
        download_event(h, tile, handle);
        for (int32_t child = h->persistent[handle].child; child > 0; child = h->persistent[child].sibling)
            h->stack[depth++] = child;
    }
}

static void index_instances(cr_events_download *h, cr_arena *scratch)
{
    const cr_plan *plan = &h->engine->plan;
    for (int32_t m = 0; h->instance_at && m < h->engine->model->mechanism_count; m++) {
        const cr_placement *placement = &plan->placements[m];
        int32_t *instance_at =
            placement->queue ? CR_NEW(scratch, int32_t, h->engine->model->mechanisms[m].count) : NULL;
        h->instance_at[m] = instance_at;
        for (int32_t tile = 0; instance_at && tile < plan->tile_count; tile++)
            for (int32_t k = placement->by_tile.first[tile]; k < placement->by_tile.first[tile + 1]; k++)
                instance_at[placement->by_tile.first[tile] + placement->slot[placement->by_tile.items[k]]] =
                    placement->by_tile.items[k];
    }
}

static int32_t replica_of(const cr_engine *engine, cr_pending_spike pending_spike)
{
    return pending_spike.source < 0    ? -1
           : engine->replica_count > 1 ? pending_spike.source / engine->model->source_count
                                       : 0;
}

static int32_t stored_routes_left(const cr_engine *engine, cr_pending_spike pending_spike)
{
    int32_t sources = engine->model->source_count;
    bool stored = pending_spike.source >= 0 && pending_spike.source < engine->replica_count * sources;
    return stored ? engine->plan.senders[pending_spike.source % sources].end_route - pending_spike.next_route
                  : 0;
}

static void download_spike(cr_events_download *h, cr_pending_spike pending_spike)
{
    int32_t left = stored_routes_left(h->engine, pending_spike);
    for (int32_t r = 0; r < left; r++) {
        const cr_route *route = &h->engine->plan.routes[pending_spike.next_route + r];
        cr_event event = {.kind = CR_EVENT_CONNECTION,
                          .index = cr_connection_of_weight(&h->engine->model->connections, route->weights),
                          .time = pending_spike.time + route->delay,
                          .sent = pending_spike.time};
        h->events[h->count++] = (ordered_event){event, (uint32_t)route->weights};
    }
}

static uint32_t pending_spike_count(const cr_engine *engine)
{
    return engine->device_status.window[engine->parity].pending_spike_count;
}

static cr_status view_buffers(cr_events_download *h, cr_arena *scratch, cr_error *err)
{
    const cr_engine *engine = h->engine;
    const cr_model *model = engine->model;
    size_t replicas = (size_t)engine->replica_count;
    const struct {
        int name;
        size_t bytes;
    } wanted[] = {
        {CR_QUEUES, replicas * (size_t)engine->plan.queue_count * sizeof(cr_queue)},
        {CR_PERSISTENT, engine->device_status.persistent_count * sizeof(cr_queued_event)},
        {CR_PENDING_SPIKES_EVEN + engine->parity, pending_spike_count(engine) * sizeof(cr_pending_spike)},
        {CR_PLAY_RECORDS, replicas * (size_t)cr_play_record_count(model) * sizeof(cr_play_record)},
        {CR_SERIES, model->sampler_count ? (size_t)engine->series_size * sizeof(double) : 0}};
    void *views[sizeof wanted / sizeof *wanted];
    for (size_t k = 0; k < sizeof wanted / sizeof *wanted; k++)
        CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[wanted[k].name], wanted[k].bytes, scratch,
                              &views[k], err));
    *h = (cr_events_download){h->engine, views[0], views[1], views[2], views[3], .series = views[4]};
    return CR_OK;
}

cr_status cr_events_download_begin(cr_engine *engine, cr_arena *scratch, cr_events_download **out,
                                   cr_error *err)
{
    cr_events_download *h = *out = CR_NEW(scratch, cr_events_download, 1);
    int32_t *replicas = CR_NEW(scratch, int32_t, pending_spike_count(engine));
    CR_TRY(cr_arena_check(scratch, "the pending events", err));
    h->engine = engine;
    CR_TRY(view_buffers(h, scratch, err));
    size_t max = engine->device_status.persistent_count;
    for (uint32_t k = 0; k < pending_spike_count(engine); k++) {
        replicas[k] = replica_of(engine, h->pending_spikes[k]);
        max += (size_t)stored_routes_left(engine, h->pending_spikes[k]);
    }
    h->pending_spikes_by_replica =
        cr_buckets_make(scratch, replicas, (int32_t)pending_spike_count(engine), engine->replica_count);
    h->stack = CR_NEW(scratch, int32_t, engine->device_status.persistent_count);
    h->instance_at = CR_NEW(scratch, int32_t *, engine->model->mechanism_count);
    h->events = CR_NEW(scratch, ordered_event, max);
    index_instances(h, scratch);
    return cr_arena_check(scratch, "the pending events", err);
}

static cr_status store_events(cr_events_download *h, int32_t replica, cr_model *model, cr_error *err)
{
    cr_engine *engine = h->engine;
    const cr_plan *plan = &engine->plan;
    const cr_queue *queues = h->queues + replica * plan->queue_count;
    h->count = 0;
    for (int32_t tile = 0; tile < plan->tile_count; tile++)
        for (int32_t q = 0; q < cr_plan_tile(plan, tile)->queue_count; q++)
            download_queue(h, tile, queues + cr_plan_tile(plan, tile)->first_queue + q);
    for (int32_t k = 0; k < cr_bucket_size(h->pending_spikes_by_replica, replica); k++)
        download_spike(h, h->pending_spikes[cr_bucket(h->pending_spikes_by_replica, replica)[k]]);
    qsort(h->events, h->count, sizeof *h->events, by_key);

    size_t total = h->count + (size_t)(engine->input_count - engine->next_input);
    if (total > INT32_MAX)
        return cr_error_set(err, CR_ERR_MEMORY, "more than 2^31 events are pending");
    if (total > engine->event_room) {
        engine->event_room = total + total / 4; /* repeated collects then need no more */
        cr_event *room = CR_NEW(&model->arena, cr_event, engine->event_room);
        CR_TRY(cr_arena_check(&model->arena, "the pending events", err));
        model->events = room;
    }
    model->event_count = (int32_t)total;
    for (size_t k = 0; k < total; k++)
        model->events[k] =
            k < h->count ? h->events[k].event : engine->inputs[(size_t)engine->next_input + k - h->count];
    return CR_OK;
}

cr_status cr_events_download_store(cr_events_download *h, cr_staging staging, cr_model *model, cr_error *err)
{
    h->values = staging.values;
    CR_TRY(cr_rules_store(&h->engine->plan, h->pending_spikes, pending_spike_count(h->engine), model, err));
    CR_TRY(store_events(h, staging.replica, model, err));
    const cr_play_record *line = h->lines + staging.replica * cr_play_record_count(model);
    for (int32_t p = 0; p < model->play_count; p++, line++) {
        model->plays[p].cursor = line->cursor;
        model->plays[p].pending = line->pending;
        model->plays[p].jump_cursor = line->jump_cursor;
    }
    for (int32_t s = 0; s < model->sampler_count; s++, line++) {
        cr_sampler *sampler = &model->samplers[s];
        for (; sampler->cursor < line->cursor; sampler->cursor++)
            sampler->values[sampler->cursor] = h->series[line->values + sampler->cursor];
    }
    return CR_OK;
}

cr_status cr_rules_store(const cr_plan *plan, const cr_pending_spike *pending_spikes, uint32_t count,
                         cr_model *model, cr_error *err)
{
    if (!model->projection_count)
        return CR_OK;
    cr_pending_rule_spike *pending_rule_spikes = CR_NEW(&model->arena, cr_pending_rule_spike, count);
    CR_TRY(cr_arena_check(&model->arena, "the projections", err));
    model->pending_rule_spikes = pending_rule_spikes;
    model->pending_rule_spike_count = 0;
    for (const cr_pending_spike *pending_spike = pending_spikes; pending_spike < pending_spikes + count;
         pending_spike++)
        if (pending_spike->source >= model->source_count) {
            const cr_sender *sender = &plan->senders[pending_spike->source];
            pending_rule_spikes[model->pending_rule_spike_count++] = (cr_pending_rule_spike){
                pending_spike->time, sender->rule, sender->member, pending_spike->next_route};
        }
    return CR_OK;
}
