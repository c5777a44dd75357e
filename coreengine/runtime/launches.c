/* Launches are queued without waiting. One that finds a buffer full stops at a point from which it can go on,
 * and the later ones do nothing; the host then grows the buffer and queues them again. */
#include "coreengine/runtime/engine_impl.h"

#include <stdlib.h>

enum { MOST_ITEMS = INT32_MAX - 1 };

cr_status cr_engine_bind(cr_engine *engine, cr_error *err)
{
    const cr_buffer *buffers = engine->buffers;
    cr_world *world = &engine->world;
    world->values = buffers[CR_VALUES].address;
    world->joint = buffers[CR_JOINT].address;
    world->constants = buffers[CR_CONSTANTS].address;
    world->series = buffers[CR_SERIES].address;
    world->samples = buffers[CR_SAMPLES].address;
    world->transfers = buffers[CR_TRANSFERS].address;
    world->tables = buffers[CR_TABLES].address;
    world->tile_tables = buffers[CR_TILE_TABLES].address;
    world->shared_offsets = buffers[CR_SHARED_OFFSETS].address;
    world->senders = buffers[CR_SENDERS].address;
    world->routes = buffers[CR_ROUTES].address;
    world->rules = buffers[CR_ROUTING_RULES].address;
    world->ports = buffers[CR_PORTS].address;
    world->traces = buffers[CR_TRACES].address;
    world->timelines = buffers[CR_TIMELINES].address;
    world->clocks = buffers[CR_CLOCKS].address;
    world->queues = buffers[CR_QUEUES].address;
    world->kept = buffers[CR_KEPT].address;
    world->transient = buffers[CR_TRANSIENT].address;
    world->flights[0] = buffers[CR_FLIGHTS_EVEN].address;
    world->flights[1] = buffers[CR_FLIGHTS_ODD].address;
    world->log = buffers[CR_LOG].address;
    world->bursts = buffers[CR_BURSTS].address;
    world->control = buffers[CR_CONTROL].address;
    world->allocations = buffers[CR_ALLOCATIONS].address;
    world->opaque_ends = buffers[CR_OPAQUE_ENDS].address;
    return engine->backend->bind(engine->backend, world, engine->bindings.constant_count, err);
}

cr_status cr_engine_write_control(cr_engine *engine, cr_error *err)
{
    return cr_buffer_fill(engine->backend, &engine->buffers[CR_CONTROL], &engine->control,
                          sizeof engine->control, err);
}

static cr_status grow_buffer(cr_engine *engine, cr_buffer_name name, size_t size, uint32_t before,
                             uint32_t after, cr_error *err)
{
    if (cr_buffer_reserve(engine->backend, &engine->buffers[name], size * after, size * before, err) != CR_OK)
        return cr_error_prefix(err, "making room for %u events or spikes at t = %g ms", after, engine->t);
    return CR_OK;
}

cr_status cr_engine_grow(cr_engine *engine, uint32_t which, uint64_t count, cr_error *err)
{
    cr_world *world = &engine->world;
    if (count > MOST_ITEMS)
        return cr_error_set(err, CR_ERR_MEMORY, "more than 2^31 events are pending at t = %g ms", engine->t);
    uint32_t after = (uint32_t)count;
    if ((which & CR_FULL_KEPT) && after > world->kept_capacity) {
        CR_TRY(grow_buffer(engine, CR_KEPT, sizeof(cr_due), world->kept_capacity, after, err));
        world->kept_capacity = after;
    }
    if ((which & CR_FULL_TRANSIENT) && after > world->transient_capacity) {
        CR_TRY(grow_buffer(engine, CR_TRANSIENT, sizeof(cr_due), world->transient_capacity, after, err));
        world->transient_capacity = after;
    }
    if ((which & CR_FULL_FLIGHTS) && after > world->flight_capacity) {
        CR_TRY(grow_buffer(engine, CR_FLIGHTS_EVEN, sizeof(cr_flight), world->flight_capacity, after, err));
        CR_TRY(grow_buffer(engine, CR_FLIGHTS_ODD, sizeof(cr_flight), world->flight_capacity, after, err));
        CR_TRY(grow_buffer(engine, CR_BURSTS, sizeof(cr_burst), 0, after, err));
        world->flight_capacity = after;
    }
    if ((which & CR_FULL_LOG) && after > world->log_capacity) {
        CR_TRY(grow_buffer(engine, CR_LOG, sizeof(cr_flight), world->log_capacity, after, err));
        world->log_capacity = after;
    }
    return CR_OK;
}

static uint64_t with_headroom(uint64_t count)
{
    uint64_t roomy = count + count / 2 + 1;
    return roomy > MOST_ITEMS && count < MOST_ITEMS ? MOST_ITEMS : roomy;
}

/* A counter that has passed its capacity tells the demand; the claims beyond the capacity came to nothing. */
static cr_status relieve(cr_engine *engine, uint32_t which, uint32_t *counter, uint32_t capacity,
                         cr_error *err)
{
    if (*counter <= capacity)
        return CR_OK;
    uint64_t demand = *counter;
    *counter = capacity;
    return cr_engine_grow(engine, which, with_headroom(demand), err);
}

static cr_status make_room(cr_engine *engine, const cr_launch *stopped, cr_error *err)
{
    cr_control *control = &engine->control;
    cr_window_counts *counts = &control->window[stopped->parity];
    CR_TRY(relieve(engine, CR_FULL_KEPT, &control->kept_count, engine->world.kept_capacity, err));
    CR_TRY(relieve(engine, CR_FULL_FLIGHTS, &counts->flight_count, engine->world.flight_capacity, err));
    CR_TRY(relieve(engine, CR_FULL_LOG, &control->log_count, engine->world.log_capacity, err));
    if (control->stop_reasons & CR_FULL_TRANSIENT)
        CR_TRY(cr_engine_grow(engine, CR_FULL_TRANSIENT, with_headroom(counts->transient_count), err));
    return cr_engine_bind(engine, err);
}

cr_status cr_engine_queue(cr_engine *engine, cr_launch launch, cr_error *err)
{
    cr_launch_list *queued = &engine->queued;
    if (queued->count == queued->capacity) {
        size_t capacity = 2 * queued->capacity + 64;
        cr_launch *items = realloc(queued->items, capacity * sizeof *items);
        if (!items)
            return cr_error_set(err, CR_ERR_MEMORY, "no memory for the list of launches");
        *queued = (cr_launch_list){items, queued->count, capacity};
    }
    launch.serial = (uint32_t)queued->count + 1;
    launch.parity = engine->parity;
    queued->items[queued->count++] = launch;
    return engine->backend->launch(engine->backend, &launch, err);
}

cr_status cr_engine_flush(cr_engine *engine, cr_launch *halted, cr_error *err)
{
    cr_backend *backend = engine->backend;
    cr_control *control = &engine->control;
    size_t count = engine->queued.count;
    engine->queued.count = 0;
    if (halted)
        halted->serial = 0;
    for (;;) {
        CR_TRY(backend->read(backend, control, engine->world.control, sizeof *control, err));
        if (control->fault)
            return cr_engine_fault(engine, err);
        if (!control->stopped_launch)
            return CR_OK;
        size_t first = control->stopped_launch - 1;
        if (halted && (control->stop_reasons & CR_HALTED)) {
            *halted = engine->queued.items[first];
            first = count;
        } else {
            CR_TRY(make_room(engine, &engine->queued.items[first], err));
        }
        control->stopped_launch = control->stop_reasons = 0;
        CR_TRY(cr_engine_write_control(engine, err));
        for (size_t k = first; k < count; k++)
            CR_TRY(backend->launch(backend, &engine->queued.items[k], err));
    }
}

static cr_status add_flights(cr_engine *engine, const cr_flight *flights, size_t count, cr_error *err)
{
    if (!count)
        return CR_OK;
    uint32_t *flying = &engine->control.window[engine->parity].flight_count;
    if (*flying + count > engine->world.flight_capacity) {
        CR_TRY(cr_engine_grow(engine, CR_FULL_FLIGHTS, with_headroom(*flying + count), err));
        CR_TRY(cr_engine_bind(engine, err));
    }
    CR_TRY(engine->backend->write(engine->backend, engine->world.flights[engine->parity] + *flying, flights,
                                  count * sizeof *flights, err));
    *flying += (uint32_t)count;
    return cr_engine_write_control(engine, err);
}

/* A source's spike also sets off through each of its projections. */
static int32_t first_follower(const cr_engine *engine, cr_flight flight)
{
    return flight.source < engine->model->source_count ? engine->plan.senders[flight.source].next : 0;
}

cr_status cr_engine_inject(cr_engine *engine, const cr_flight *flights, size_t count, cr_error *err)
{
    CR_TRY(add_flights(engine, flights, count, err));
    if (!engine->model->projection_count)
        return CR_OK;
    const cr_sender *senders = engine->plan.senders;
    size_t total = 0;
    for (size_t k = 0; k < count; k++)
        for (int32_t ruled = first_follower(engine, flights[k]); ruled; ruled = senders[ruled].next)
            total++;
    cr_flight *followers = calloc(total + 1, sizeof *followers), *next = followers;
    if (!followers)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for %zu spikes", total);
    for (size_t k = 0; k < count; k++)
        for (int32_t ruled = first_follower(engine, flights[k]); ruled; ruled = senders[ruled].next)
            *next++ = (cr_flight){flights[k].time, ruled, 0};
    cr_status status = add_flights(engine, followers, total, err);
    free(followers);
    return status;
}
