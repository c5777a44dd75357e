/* Moves pending events, plays and timed recordings between the model and the device. */
#include "coreengine/engine_state.h"

#include <stdlib.h>
#include <string.h>

static const double long_ago = -1e308;

static int by_time(const void *left, const void *right)
{
    const cr_event *a = left;
    const cr_event *b = right;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time) : a->index - b->index;
}

static double *movable_handle(const cr_engine *engine, const double *values, int32_t tile, int32_t m,
                              int32_t slot)
{
    const cr_range *range = cr_plan_range(&engine->plan, tile, m);
    int64_t column = engine->bindings.of[m].movable;
    int64_t first = cr_plan_tile(&engine->plan, tile)->values + range->data;
    return column < 0 ? NULL : (double *)values + first + column * range->stride + slot;
}

/* The queues as the host builds them: everything waits in an inbox. */
typedef struct {
    cr_queue *queues;
    cr_due *kept;
    int32_t count;
} mailing;

static int32_t post(mailing *mail, int32_t queue, cr_due event)
{
    event.sibling = mail->queues[queue].inbox;
    mail->kept[mail->count] = event;
    return mail->queues[queue].inbox = mail->count++;
}

static cr_status post_event(const cr_engine *engine, int32_t index, double *values, mailing *mail,
                            cr_error *err)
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
    cr_due due = {.time =
                      is_self ? event->time : cr_arrival(event->time, model->bin_queue, model->t, model->dt),
                  .sent = event->sent,
                  .flag = is_self ? event->flag : 0,
                  .instance = placement->slot[instance],
                  .weights = weights,
                  .order = (uint32_t)(is_self ? index : weights),
                  .kind = is_self ? CR_DUE_SELF : CR_DUE_CONNECTION,
                  .mechanism = (uint16_t)m};
    int32_t handle = post(mail, placement->queue[instance], due);
    int32_t tile = engine->plan.unit_tile[cr_unit_of_instance(model, &engine->plan, m, instance)];
    double *movable =
        is_self && event->movable ? movable_handle(engine, values, tile, m, due.instance) : NULL;
    if (movable)
        *movable = handle;
    return CR_OK;
}

static int64_t append(double *series, int64_t *size, const double *items, int32_t count)
{
    int64_t first = *size;
    if (series && count)
        memcpy(series + first, items, (size_t)count * sizeof *items);
    *size += count;
    return first;
}

/* With `series` NULL it only counts. An initialisation leaves the samples at time 0 to the run. */
static cr_timeline timeline_of(const cr_engine *engine, int32_t index, double *series, int64_t *size)
{
    const cr_model *model = engine->model;
    cr_timeline line = {
        .place = cr_place_of(model, &engine->bindings, &engine->plan, cr_timeline_ref(model, index)),
        .jumps = -1};
    if (index >= model->play_count) {
        const cr_sampler *sampler = &model->samplers[index - model->play_count];
        line.kind = CR_TIMELINE_SAMPLE;
        line.count = sampler->count;
        line.cursor = sampler->cursor;
        line.pending = sampler->cursor < sampler->count && !engine->bindings.mode.initial;
        line.times = append(series, size, sampler->times, sampler->count);
        line.values = append(series, size, sampler->values, sampler->count);
        return line;
    }
    const cr_play *play = &model->plays[index];
    line.kind = play->continuous ? CR_TIMELINE_INTERPOLATE : CR_TIMELINE_ASSIGN;
    line.count = play->count;
    line.cursor = play->cursor;
    line.pending = play->pending;
    line.times = append(series, size, play->times, play->count);
    line.values = append(series, size, play->values, play->count);
    if (play->jumps) {
        line.jumps = *size;
        line.jump_count = play->jump_count;
        line.jump_cursor = play->jump_cursor;
        for (int32_t j = 0; j < play->jump_count; j++)
            append(series, size, &(double){play->jumps[j]}, 1);
    }
    return line;
}

static cr_status load_timelines(cr_engine *engine, mailing *mail, cr_arena *scratch, cr_error *err)
{
    int32_t count = engine->model->play_count + engine->model->sampler_count;
    int64_t size = 0;
    for (int32_t k = 0; k < count; k++)
        timeline_of(engine, k, NULL, &size);
    cr_timeline *lines = CR_NEW(scratch, cr_timeline, count);
    double *series = CR_NEW(scratch, double, size);
    CR_TRY(cr_arena_check(scratch, "plays and recordings", err));
    engine->series_size = 0;
    for (int32_t k = 0; k < count; k++) {
        cr_timeline line = lines[k] = timeline_of(engine, k, series, &engine->series_size);
        const double *times = series + line.times;
        if (line.pending)
            post(mail, engine->plan.timeline_queue[k],
                 (cr_due){.time = times[line.cursor],
                          .sent = line.cursor ? times[line.cursor - 1] : long_ago,
                          .instance = k,
                          .weights = -1,
                          .order = (uint32_t)k,
                          .kind = CR_DUE_TIMELINE});
    }
    CR_TRY(cr_buffer_fill(engine->backend, &engine->buffers[CR_SERIES], series, (size_t)size * sizeof *series,
                          err));
    return cr_buffer_fill(engine->backend, &engine->buffers[CR_TIMELINES], lines,
                          (size_t)count * sizeof *lines, err);
}

/* INITIAL blocks cannot wait for a buffer to grow, so an initialisation has room for all that they can send.
 */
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

static cr_status size_pools(cr_engine *engine, uint64_t kept, cr_error *err)
{
    enum { AMPLE = 4096, ROUTES_PER_EVENT = 32 };
    uint64_t forced = engine->options.event_capacity > 0 ? (uint64_t)engine->options.event_capacity : 0;
    uint64_t spikes = forced ? forced : AMPLE + (uint64_t)engine->model->source_count;
    kept += engine->bindings.mode.initial ? initial_sends(engine) : 0;
    CR_TRY(cr_engine_grow(engine, CR_FULL_KEPT, kept + (forced ? forced - 1 : AMPLE + kept / 2), err));
    CR_TRY(cr_engine_grow(engine, CR_FULL_FLIGHTS | CR_FULL_LOG, spikes, err));
    return cr_engine_grow(engine, CR_FULL_TRANSIENT,
                          forced ? forced : AMPLE + (uint64_t)engine->plan.route_count / ROUTES_PER_EVENT,
                          err);
}

cr_status cr_pending_load(cr_engine *engine, double *values, cr_arena *scratch, cr_error *err)
{
    const cr_model *model = engine->model;
    size_t queue_count = (size_t)engine->plan.queue_count;
    size_t most = (size_t)model->event_count + (size_t)model->play_count + (size_t)model->sampler_count;
    engine->input_count = engine->next_input = 0;
    for (int32_t e = 0; e < model->event_count; e++)
        engine->input_count += model->events[e].kind == CR_EVENT_SPIKE;
    mailing mail = {CR_NEW(scratch, cr_queue, queue_count),
                    CR_NEW(scratch, cr_due, most - (size_t)engine->input_count + 1), 1};
    engine->inputs = CR_NEW(&engine->loaded, cr_event, engine->input_count);
    CR_TRY(cr_arena_check(scratch, "the pending events", err));
    CR_TRY(cr_arena_check(&engine->loaded, "the pending events", err));
    for (size_t q = 0; q < queue_count; q++)
        mail.queues[q].sequence = (uint32_t)model->event_count;
    for (int32_t e = 0, input = 0; e < model->event_count; e++) {
        if (model->events[e].kind == CR_EVENT_SPIKE)
            engine->inputs[input++] = model->events[e];
        else
            CR_TRY(post_event(engine, e, values, &mail, err));
    }
    qsort(engine->inputs, (size_t)engine->input_count, sizeof *engine->inputs, by_time);
    CR_TRY(load_timelines(engine, &mail, scratch, err));
    CR_TRY(size_pools(engine, (uint64_t)mail.count, err));
    engine->control.kept_count = (uint32_t)mail.count;
    cr_backend *backend = engine->backend;
    CR_TRY(backend->write(backend, engine->buffers[CR_KEPT].address, mail.kept,
                          (size_t)mail.count * sizeof *mail.kept, err));
    return cr_buffer_fill(backend, &engine->buffers[CR_QUEUES], mail.queues,
                          queue_count * sizeof *mail.queues, err);
}

/* The way back. */

typedef struct {
    cr_event event;
    uint32_t order;
} ordered_event;

typedef struct {
    const cr_engine *engine;
    const double *values;
    const cr_queue *queues;
    const cr_due *kept;
    int32_t *stack;
    int32_t **instance_at; /* per mechanism: [first of the tile's bucket + slot] */
    ordered_event *events;
    size_t count;
} harvest;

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

static void harvest_event(harvest *h, int32_t tile, int32_t handle)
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
        const double *movable = movable_handle(h->engine, h->values, tile, due->mechanism, due->instance);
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
static void harvest_queue(harvest *h, int32_t tile, const cr_queue *queue)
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

static void index_instances(harvest *h, cr_arena *scratch)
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

static int32_t stored_routes_left(const cr_engine *engine, cr_flight flight)
{
    bool stored = flight.source >= 0 && flight.source < engine->model->source_count;
    return stored ? engine->plan.senders[flight.source].end_route - flight.next_route : 0;
}

static void harvest_flights(harvest *h, const cr_flight *flights, uint32_t count)
{
    const cr_plan *plan = &h->engine->plan;
    for (uint32_t k = 0; k < count; k++) {
        for (int32_t r = 0; r < stored_routes_left(h->engine, flights[k]); r++) {
            const cr_route *route = &plan->routes[flights[k].next_route + r];
            cr_event event = {.kind = CR_EVENT_CONNECTION,
                              .index =
                                  cr_connection_of_weight(&h->engine->model->connections, route->weights),
                              .time = flights[k].time + route->delay,
                              .sent = flights[k].time};
            h->events[h->count++] = (ordered_event){event, (uint32_t)route->weights};
        }
    }
}

static cr_status store_events(cr_engine *engine, const double *values, cr_model *model, cr_arena *scratch,
                              cr_error *err)
{
    const cr_plan *plan = &engine->plan;
    uint32_t kept_count = engine->control.kept_count;
    uint32_t flight_count = engine->control.window[engine->parity].flight_count;
    void *queues = NULL;
    void *kept = NULL;
    void *view = NULL;
    CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[CR_QUEUES],
                          (size_t)plan->queue_count * sizeof(cr_queue), scratch, &queues, err));
    CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[CR_KEPT], kept_count * sizeof(cr_due), scratch,
                          &kept, err));
    CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[CR_FLIGHTS_EVEN + engine->parity],
                          flight_count * sizeof(cr_flight), scratch, &view, err));
    const cr_flight *flights = view;
    size_t most = kept_count;
    for (uint32_t k = 0; k < flight_count; k++)
        most += (size_t)stored_routes_left(engine, flights[k]);
    CR_TRY(cr_rules_store(plan, flights, flight_count, model, err));
    harvest h = {engine,
                 values,
                 queues,
                 kept,
                 CR_NEW(scratch, int32_t, kept_count),
                 CR_NEW(scratch, int32_t *, model->mechanism_count),
                 CR_NEW(scratch, ordered_event, most),
                 0};
    index_instances(&h, scratch);
    CR_TRY(cr_arena_check(scratch, "the pending events", err));
    for (int32_t tile = 0; tile < plan->tile_count; tile++)
        for (int32_t q = 0; q < cr_plan_tile(plan, tile)->queue_count; q++)
            harvest_queue(&h, tile, h.queues + cr_plan_tile(plan, tile)->first_queue + q);
    harvest_flights(&h, flights, flight_count);
    qsort(h.events, h.count, sizeof *h.events, by_key);

    size_t total = h.count + (size_t)(engine->input_count - engine->next_input);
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
            k < h.count ? h.events[k].event : engine->inputs[(size_t)engine->next_input + k - h.count];
    return CR_OK;
}

cr_status cr_pending_store(cr_engine *engine, const double *values, cr_model *model, cr_arena *scratch,
                           cr_error *err)
{
    void *view = NULL;
    void *series = NULL;
    size_t count = (size_t)model->play_count + (size_t)model->sampler_count;
    CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[CR_TIMELINES], count * sizeof(cr_timeline),
                          scratch, &view, err));
    CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[CR_SERIES],
                          model->sampler_count ? (size_t)engine->series_size * sizeof(double) : 0, scratch,
                          &series, err));
    CR_TRY(store_events(engine, values, model, scratch, err));
    const cr_timeline *line = view;
    for (int32_t p = 0; p < model->play_count; p++, line++) {
        model->plays[p].cursor = line->cursor;
        model->plays[p].pending = line->pending;
        model->plays[p].jump_cursor = line->jump_cursor;
    }
    for (int32_t s = 0; s < model->sampler_count; s++, line++) {
        cr_sampler *sampler = &model->samplers[s];
        for (; sampler->cursor < line->cursor; sampler->cursor++)
            sampler->values[sampler->cursor] = ((const double *)series)[line->values + sampler->cursor];
    }
    return CR_OK;
}
