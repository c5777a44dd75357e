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
    const cr_play_record *play_records;
    const double *series;
    const cr_lineage *lineages;
    cr_buckets spikes_by_replica;
    int32_t **instance_at; /* [tile * mechanisms + mechanism][slot] */
    int32_t *stack;

    double *values; /* the present replica's values; the events below are its too */
    ordered_event *events;
    size_t count;
    cr_model *model; /* that they go into */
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

static void download_event(cr_events_download *self, int32_t tile, int32_t handle)
{
    const cr_queued_event *queued = &self->persistent[handle];
    const cr_lineage *lineage = queued->has_ancestors ? &self->lineages[handle] : NULL;
    if (queued->kind == CR_QUEUED_PLAY_RECORD) {
        int32_t sampler = queued->instance - self->model->play_count;
        *(sampler < 0 ? &self->model->plays[queued->instance].sending
                      : &self->model->samplers[sampler].sending) =
            (cr_sending){queued->sent, lineage ? *lineage : (cr_lineage){.origin = queued->origin}};
        return;
    }
    const cr_connections *all = &self->engine->model->connections;
    cr_event event = {.kind = queued->kind == CR_QUEUED_CONNECTION ? CR_EVENT_CONNECTION : CR_EVENT_SELF,
                      .index = queued->weights < 0 ? -1 : cr_connection_of_weight(all, queued->weights),
                      .origin = (int32_t)queued->origin,
                      .time = queued->time,
                      .sent = queued->sent,
                      .lineage = lineage};
    if (event.kind == CR_EVENT_SELF) {
        const double *movable =
            cr_movable_handle(self->engine, self->values, tile, queued->mechanism, queued->instance);
        event.mechanism = queued->mechanism;
        event.instance = self->instance_at[(size_t)tile * (size_t)self->engine->model->mechanism_count +
                                           queued->mechanism][queued->instance];
        event.flag = queued->flag;
        event.movable = movable && *movable == handle;
    }
    self->events[self->count++] = (ordered_event){event, queued->order};
}

/* Lists the events in a queue's inbox and heap. All are persistent, since between advances every per-window
 * event has been delivered. */
static void download_queue(cr_events_download *self, int32_t tile, const cr_queue *queue)
{
    size_t depth = 0;
    for (int32_t handle = queue->inbox; handle > 0; handle = self->persistent[handle].sibling)
        self->stack[depth++] = handle;
    if (queue->root > 0)
        self->stack[depth++] = queue->root;
    while (depth) {
        int32_t handle = self->stack[--depth];
        download_event(self, tile, handle);
        for (int32_t child = self->persistent[handle].child; child > 0;
             child = self->persistent[child].sibling)
            self->stack[depth++] = child;
    }
}

static void index_instances(cr_events_download *self, cr_arena *scratch)
{
    const cr_plan *plan = &self->engine->plan;
    size_t mechanisms = (size_t)self->engine->model->mechanism_count;
    self->instance_at = CR_NEW(scratch, int32_t *, (size_t)plan->tile_count * mechanisms);
    for (int32_t m = 0; self->instance_at && m < (int32_t)mechanisms; m++) {
        const cr_placement *placement = &plan->placements[m];
        size_t slots = 0;
        for (int32_t tile = 0; tile < plan->tile_count; tile++)
            slots += (size_t)cr_plan_range(plan, tile, m)->stride;
        int32_t *instance_at = placement->queue ? CR_NEW(scratch, int32_t, slots) : NULL;
        for (int32_t tile = 0; instance_at && tile < plan->tile_count; tile++) {
            self->instance_at[(size_t)tile * mechanisms + (size_t)m] = instance_at;
            for (int32_t k = placement->by_tile.first[tile]; k < placement->by_tile.first[tile + 1]; k++)
                instance_at[placement->slot[placement->by_tile.items[k]]] = placement->by_tile.items[k];
            instance_at += cr_plan_range(plan, tile, m)->stride;
        }
    }
}

static int32_t replica_of(const cr_engine *engine, const cr_pending_spike *spike)
{
    return spike->source < 0           ? -1
           : engine->replica_count > 1 ? spike->source / engine->model->source_count
                                       : 0;
}

static int32_t stored_routes_left(const cr_engine *engine, const cr_pending_spike *spike)
{
    int32_t sources = engine->model->source_count;
    bool stored = spike->source >= 0 && spike->source < engine->replica_count * sources;
    return stored ? engine->plan.senders[spike->source % sources].end_route - spike->next_route : 0;
}

static void download_spike(cr_events_download *self, const cr_pending_spike *spike)
{
    const cr_lineage *lineage = &spike->sending.lineage;
    int32_t left = stored_routes_left(self->engine, spike);
    for (int32_t r = 0; r < left; r++) {
        const cr_route *route = &self->engine->plan.routes[spike->next_route + r];
        cr_event event = {.kind = CR_EVENT_CONNECTION,
                          .index = cr_connection_of_weight(&self->engine->model->connections, route->weights),
                          .origin = (int32_t)lineage->origin,
                          .time = spike->time + route->delay,
                          .sent = spike->sending.sent,
                          .lineage = cr_has_ancestors(lineage) ? lineage : NULL};
        self->events[self->count++] = (ordered_event){event, (uint32_t)route->weights};
    }
}

/* Copies the events' lineages into the model. The events of one spike lie together, and share theirs. */
static cr_status keep_lineages(cr_events_download *self, cr_error *err)
{
    cr_engine *engine = self->engine;
    size_t count = 0;
    for (size_t k = 0; k < self->count; k++)
        count += self->events[k].event.lineage &&
                 (!k || self->events[k].event.lineage != self->events[k - 1].event.lineage);
    if (count > engine->lineage_capacity) {
        engine->lineage_room = CR_NEW(&self->model->arena, cr_lineage, count + count / 4);
        CR_TRY(cr_arena_check(&self->model->arena, "the pending events", err));
        engine->lineage_capacity = count + count / 4;
    }
    const cr_lineage *last = NULL;
    for (size_t k = 0, kept = 0; k < self->count; k++) {
        cr_event *event = &self->events[k].event;
        if (event->lineage && event->lineage != last)
            engine->lineage_room[kept++] = *event->lineage;
        last = event->lineage;
        event->lineage = last ? &engine->lineage_room[kept - 1] : NULL;
    }
    return CR_OK;
}

static uint32_t pending_spike_count(const cr_engine *engine)
{
    return engine->device_status.window[engine->parity].pending_spike_count;
}

static cr_status view_buffers(cr_events_download *self, cr_arena *scratch, cr_error *err)
{
    const cr_engine *engine = self->engine;
    const cr_model *model = engine->model;
    size_t replicas = (size_t)engine->replica_count;
    const struct {
        int name;
        size_t bytes;
    } wanted[] = {
        {CR_BUFFER_QUEUES, replicas * (size_t)engine->plan.queue_count * sizeof(cr_queue)},
        {CR_BUFFER_PERSISTENT, engine->device_status.persistent_count * sizeof(cr_queued_event)},
        {CR_BUFFER_PENDING_SPIKES_EVEN + engine->parity,
         pending_spike_count(engine) * sizeof(cr_pending_spike)},
        {CR_BUFFER_PLAY_RECORDS, replicas * (size_t)cr_play_record_count(model) * sizeof(cr_play_record)},
        {CR_BUFFER_SERIES, model->sampler_count ? (size_t)engine->series_size * sizeof(double) : 0}};
    void *views[sizeof wanted / sizeof *wanted];
    for (size_t k = 0; k < sizeof wanted / sizeof *wanted; k++)
        CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[wanted[k].name], wanted[k].bytes, scratch,
                              &views[k], err));
    *self = (cr_events_download){self->engine, views[0], views[1], views[2], views[3], .series = views[4]};
    size_t lineage_count = engine->device_status.persistent_count;
    while (lineage_count > 1 && !self->persistent[lineage_count - 1].has_ancestors)
        lineage_count--;
    CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[CR_BUFFER_LINEAGES],
                          lineage_count * sizeof(cr_lineage), scratch, &views[0], err));
    self->lineages = views[0];
    return CR_OK;
}

cr_status cr_events_download_begin(cr_engine *engine, cr_arena *scratch, cr_events_download **out,
                                   cr_error *err)
{
    cr_events_download *self = *out = CR_NEW(scratch, cr_events_download, 1);
    int32_t *replicas = CR_NEW(scratch, int32_t, pending_spike_count(engine));
    CR_TRY(cr_arena_check(scratch, "the pending events", err));
    self->engine = engine;
    CR_TRY(view_buffers(self, scratch, err));
    size_t max = engine->device_status.persistent_count;
    for (uint32_t k = 0; k < pending_spike_count(engine); k++) {
        replicas[k] = replica_of(engine, &self->pending_spikes[k]);
        max += (size_t)stored_routes_left(engine, &self->pending_spikes[k]);
    }
    self->spikes_by_replica =
        cr_buckets_make(scratch, replicas, (int32_t)pending_spike_count(engine), engine->replica_count);
    self->stack = CR_NEW(scratch, int32_t, engine->device_status.persistent_count);
    self->events = CR_NEW(scratch, ordered_event, max);
    index_instances(self, scratch);
    return cr_arena_check(scratch, "the pending events", err);
}

static cr_status store_events(cr_events_download *self, int32_t replica, cr_model *model, cr_error *err)
{
    cr_engine *engine = self->engine;
    const cr_plan *plan = &engine->plan;
    const cr_queue *queues = self->queues + replica * plan->queue_count;
    self->count = 0;
    for (int32_t tile = 0; tile < plan->tile_count; tile++)
        for (int32_t q = 0; q < cr_plan_tile(plan, tile)->queue_count; q++)
            download_queue(self, tile, queues + cr_plan_tile(plan, tile)->first_queue + q);
    for (int32_t k = 0; k < cr_bucket_size(self->spikes_by_replica, replica); k++)
        download_spike(self, &self->pending_spikes[cr_bucket(self->spikes_by_replica, replica)[k]]);
    CR_TRY(keep_lineages(self, err));
    qsort(self->events, self->count, sizeof *self->events, by_key);

    size_t total = self->count + (size_t)(engine->input_count - engine->next_input);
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
        model->events[k] = k < self->count ? self->events[k].event
                                           : engine->inputs[(size_t)engine->next_input + k - self->count];
    return CR_OK;
}

static cr_status store_rule_spikes(const cr_plan *plan, const cr_pending_spike *pending_spikes,
                                   uint32_t count, cr_model *model, cr_error *err)
{
    if (!model->projection_count)
        return CR_OK;
    cr_pending_rule_spike *pending_rule_spikes = CR_NEW(&model->arena, cr_pending_rule_spike, count);
    CR_TRY(cr_arena_check(&model->arena, "the projections", err));
    model->pending_rule_spikes = pending_rule_spikes;
    model->pending_rule_spike_count = 0;
    for (const cr_pending_spike *spike = pending_spikes; spike < pending_spikes + count; spike++)
        if (spike->source >= model->source_count) {
            const cr_sender *sender = &plan->senders[spike->source];
            pending_rule_spikes[model->pending_rule_spike_count++] = (cr_pending_rule_spike){
                spike->time, sender->rule, sender->member, spike->next_route,
                cr_has_ancestors(&spike->sending.lineage)
                    ? spike->sending
                    : (cr_sending){spike->sending.sent, {.origin = spike->sending.lineage.origin}}};
        }
    return CR_OK;
}

cr_status cr_events_download_store(cr_events_download *self, cr_staging staging, cr_model *model,
                                   cr_error *err)
{
    self->values = staging.values;
    self->model = model;
    CR_TRY(store_rule_spikes(&self->engine->plan, self->pending_spikes, pending_spike_count(self->engine),
                             model, err));
    CR_TRY(store_events(self, staging.replica, model, err));
    const cr_play_record *play_record = self->play_records + staging.replica * cr_play_record_count(model);
    for (int32_t p = 0; p < model->play_count; p++, play_record++) {
        model->plays[p].cursor = play_record->cursor;
        model->plays[p].pending = play_record->pending;
        model->plays[p].jump_cursor = play_record->jump_cursor;
        if (play_record->follower) {
            cr_sending *sending = &model->plays[play_record->follower].sending;
            uint32_t origin = sending->lineage.origin;
            *sending = model->plays[p].sending;
            sending->lineage.origin = origin;
        }
    }
    for (int32_t s = 0; s < model->sampler_count; s++, play_record++) {
        cr_sampler *sampler = &model->samplers[s];
        for (; sampler->cursor < play_record->cursor; sampler->cursor++)
            sampler->values[sampler->cursor] = self->series[play_record->values + sampler->cursor];
    }
    return CR_OK;
}
