/* Brings pending events, plays and timed recordings from the device back into the model. */
#include "coreengine/model/projection.h"
#include "coreengine/runtime/engine_impl.h"

#include <stdlib.h>

typedef struct {
    cr_event event;
    uint32_t order;
} ordered_event;

struct cr_harvest {
    cr_engine *engine;
    const cr_queue *queues;
    const cr_due *kept;
    const cr_flight *flights;
    const cr_timeline *lines;
    const double *series;
    cr_buckets flights_by_replica;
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

static void harvest_event(cr_harvest *h, int32_t tile, int32_t handle)
{
    const cr_due *due = &h->kept[handle];
    if (due->kind == CR_DUE_TIMELINE)
        return;
    const cr_connections *all = &h->engine->model->connections;
    cr_event event = {.kind = due->kind == CR_DUE_CONNECTION ? CR_EVENT_CONNECTION : CR_EVENT_SELF,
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
static void harvest_queue(cr_harvest *h, int32_t tile, const cr_queue *queue)
{
    size_t depth = 0;
    for (int32_t handle = queue->inbox; handle > 0; handle = h->kept[handle].sibling)
        h->stack[depth++] = handle;
    if (queue->root > 0)
        h->stack[depth++] = queue->root;
    while (depth) {
        int32_t handle = h->stack[--depth];
        harvest_event(h, tile, handle);
        for (int32_t child = h->kept[handle].child; child > 0; child = h->kept[child].sibling)
            h->stack[depth++] = child;
    }
}

static void index_instances(cr_harvest *h, cr_arena *scratch)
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

static int32_t replica_of(const cr_engine *engine, cr_flight flight)
{
    return flight.source < 0           ? -1
           : engine->replica_count > 1 ? flight.source / engine->model->source_count
                                       : 0;
}

static int32_t stored_routes_left(const cr_engine *engine, cr_flight flight)
{
    int32_t sources = engine->model->source_count;
    bool stored = flight.source >= 0 && flight.source < engine->replica_count * sources;
    return stored ? engine->plan.senders[flight.source % sources].end_route - flight.next_route : 0;
}

static void harvest_flight(cr_harvest *h, cr_flight flight)
{
    int32_t left = stored_routes_left(h->engine, flight);
    for (int32_t r = 0; r < left; r++) {
        const cr_route *route = &h->engine->plan.routes[flight.next_route + r];
        cr_event event = {.kind = CR_EVENT_CONNECTION,
                          .index = cr_connection_of_weight(&h->engine->model->connections, route->weights),
                          .time = flight.time + route->delay,
                          .sent = flight.time};
        h->events[h->count++] = (ordered_event){event, (uint32_t)route->weights};
    }
}

static uint32_t flight_count(const cr_engine *engine)
{
    return engine->control.window[engine->parity].flight_count;
}

static cr_status view_buffers(cr_harvest *h, cr_arena *scratch, cr_error *err)
{
    const cr_engine *engine = h->engine;
    const cr_model *model = engine->model;
    size_t replicas = (size_t)engine->replica_count;
    const struct {
        int name;
        size_t bytes;
    } wanted[] = {{CR_QUEUES, replicas * (size_t)engine->plan.queue_count * sizeof(cr_queue)},
                  {CR_KEPT, engine->control.kept_count * sizeof(cr_due)},
                  {CR_FLIGHTS_EVEN + engine->parity, flight_count(engine) * sizeof(cr_flight)},
                  {CR_TIMELINES, replicas * (size_t)cr_timeline_count(model) * sizeof(cr_timeline)},
                  {CR_SERIES, model->sampler_count ? (size_t)engine->series_size * sizeof(double) : 0}};
    void *views[sizeof wanted / sizeof *wanted];
    for (size_t k = 0; k < sizeof wanted / sizeof *wanted; k++)
        CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[wanted[k].name], wanted[k].bytes, scratch,
                              &views[k], err));
    *h = (cr_harvest){h->engine, views[0], views[1], views[2], views[3], .series = views[4]};
    return CR_OK;
}

cr_status cr_harvest_begin(cr_engine *engine, cr_arena *scratch, cr_harvest **out, cr_error *err)
{
    cr_harvest *h = *out = CR_NEW(scratch, cr_harvest, 1);
    int32_t *replicas = CR_NEW(scratch, int32_t, flight_count(engine));
    CR_TRY(cr_arena_check(scratch, "the pending events", err));
    h->engine = engine;
    CR_TRY(view_buffers(h, scratch, err));
    size_t most = engine->control.kept_count;
    for (uint32_t k = 0; k < flight_count(engine); k++) {
        replicas[k] = replica_of(engine, h->flights[k]);
        most += (size_t)stored_routes_left(engine, h->flights[k]);
    }
    h->flights_by_replica =
        cr_buckets_make(scratch, replicas, (int32_t)flight_count(engine), engine->replica_count);
    h->stack = CR_NEW(scratch, int32_t, engine->control.kept_count);
    h->instance_at = CR_NEW(scratch, int32_t *, engine->model->mechanism_count);
    h->events = CR_NEW(scratch, ordered_event, most);
    index_instances(h, scratch);
    return cr_arena_check(scratch, "the pending events", err);
}

static cr_status store_events(cr_harvest *h, int32_t replica, cr_model *model, cr_error *err)
{
    cr_engine *engine = h->engine;
    const cr_plan *plan = &engine->plan;
    const cr_queue *queues = h->queues + replica * plan->queue_count;
    h->count = 0;
    for (int32_t tile = 0; tile < plan->tile_count; tile++)
        for (int32_t q = 0; q < cr_plan_tile(plan, tile)->queue_count; q++)
            harvest_queue(h, tile, queues + cr_plan_tile(plan, tile)->first_queue + q);
    for (int32_t k = 0; k < cr_bucket_size(h->flights_by_replica, replica); k++)
        harvest_flight(h, h->flights[cr_bucket(h->flights_by_replica, replica)[k]]);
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

cr_status cr_harvest_store(cr_harvest *h, cr_image image, cr_model *model, cr_error *err)
{
    h->values = image.values;
    CR_TRY(cr_rules_store(&h->engine->plan, h->flights, flight_count(h->engine), model, err));
    CR_TRY(store_events(h, image.replica, model, err));
    const cr_timeline *line = h->lines + image.replica * cr_timeline_count(model);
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

cr_status cr_rules_store(const cr_plan *plan, const cr_flight *flights, uint32_t count, cr_model *model,
                         cr_error *err)
{
    if (!model->projection_count)
        return CR_OK;
    cr_volley *volleys = CR_NEW(&model->arena, cr_volley, count);
    CR_TRY(cr_arena_check(&model->arena, "the projections", err));
    model->volleys = volleys;
    model->volley_count = 0;
    for (const cr_flight *flight = flights; flight < flights + count; flight++)
        if (flight->source >= model->source_count) {
            const cr_sender *sender = &plan->senders[flight->source];
            volleys[model->volley_count++] =
                (cr_volley){flight->time, sender->rule, sender->member, flight->next_route};
        }
    return CR_OK;
}
