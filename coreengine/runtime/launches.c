/* The device's queue of launches, and the buffers that grow. Launches are queued without waiting. One that
 * finds a buffer full stops at a point from which it can go on, and the later ones do nothing; the host then
 * grows the buffer and queues them again. */
#include "coreengine/runtime/engine_impl.h"

#include <stdlib.h>

enum { MAX_ITEMS = INT32_MAX - 1 };

cr_status cr_engine_bind(cr_engine *engine, cr_error *err)
{
    const cr_buffer *buffers = engine->buffers;
    cr_device_state *state = &engine->state;
    state->values = buffers[CR_BUFFER_VALUES].address;
    state->replica_shared = buffers[CR_BUFFER_REPLICA_SHARED].address;
    state->replicas = buffers[CR_BUFFER_REPLICAS].address;
    state->constants = buffers[CR_BUFFER_CONSTANTS].address;
    state->series = buffers[CR_BUFFER_SERIES].address;
    state->samples = buffers[CR_BUFFER_SAMPLES].address;
    state->transfers = buffers[CR_BUFFER_TRANSFERS].address;
    state->tables = buffers[CR_BUFFER_TABLES].address;
    state->tile_tables = buffers[CR_BUFFER_TILE_TABLES].address;
    state->shared_offsets = buffers[CR_BUFFER_SHARED_OFFSETS].address;
    state->senders = buffers[CR_BUFFER_SENDERS].address;
    state->routes = buffers[CR_BUFFER_ROUTES].address;
    state->rules = buffers[CR_BUFFER_ROUTING_RULES].address;
    state->ports = buffers[CR_BUFFER_PORTS].address;
    state->traces = buffers[CR_BUFFER_TRACES].address;
    state->play_records = buffers[CR_BUFFER_PLAY_RECORDS].address;
    state->clocks = buffers[CR_BUFFER_CLOCKS].address;
    state->queues = buffers[CR_BUFFER_QUEUES].address;
    state->persistent = buffers[CR_BUFFER_PERSISTENT].address;
    state->lineages = buffers[CR_BUFFER_LINEAGES].address;
    state->per_window = buffers[CR_BUFFER_PER_WINDOW].address;
    state->pending_spikes[0] = buffers[CR_BUFFER_PENDING_SPIKES_EVEN].address;
    state->pending_spikes[1] = buffers[CR_BUFFER_PENDING_SPIKES_ODD].address;
    state->log = buffers[CR_BUFFER_LOG].address;
    state->delivery_ranges = buffers[CR_BUFFER_DELIVERY_RANGES].address;
    state->status = buffers[CR_BUFFER_DEVICE_STATUS].address;
    state->allocations = buffers[CR_BUFFER_ALLOCATIONS].address;
    state->opaque_ends = buffers[CR_BUFFER_OPAQUE_ENDS].address;
    return engine->backend->bind(engine->backend, state, &engine->bindings, err);
}

cr_status cr_engine_write_status(cr_engine *engine, cr_error *err)
{
    return cr_buffer_fill(engine->backend, &engine->buffers[CR_BUFFER_DEVICE_STATUS], &engine->device_status,
                          sizeof engine->device_status, err);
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
    cr_device_state *state = &engine->state;
    if (count > (which & CR_FULL_PENDING_SPIKES ? MAX_ITEMS / 2 : MAX_ITEMS)) /* see cr_lineage_in_spike */
        return cr_error_set(err, CR_ERR_MEMORY, "more than 2^31 events are pending at t = %g ms", engine->t);
    uint32_t after = (uint32_t)count;
    if ((which & CR_FULL_PERSISTENT) && after > state->persistent_capacity) {
        CR_TRY(grow_buffer(engine, CR_BUFFER_PERSISTENT, sizeof(cr_queued_event), state->persistent_capacity,
                           after, err));
        CR_TRY(grow_buffer(engine, CR_BUFFER_LINEAGES, sizeof(cr_lineage), state->persistent_capacity, after,
                           err));
        state->persistent_capacity = after;
    }
    if ((which & CR_FULL_PER_WINDOW) && after > state->per_window_capacity) {
        CR_TRY(grow_buffer(engine, CR_BUFFER_PER_WINDOW, sizeof(cr_queued_event), state->per_window_capacity,
                           after, err));
        state->per_window_capacity = after;
    }
    if ((which & CR_FULL_PENDING_SPIKES) && after > state->pending_spike_capacity) {
        CR_TRY(grow_buffer(engine, CR_BUFFER_PENDING_SPIKES_EVEN, sizeof(cr_pending_spike),
                           state->pending_spike_capacity, after, err));
        CR_TRY(grow_buffer(engine, CR_BUFFER_PENDING_SPIKES_ODD, sizeof(cr_pending_spike),
                           state->pending_spike_capacity, after, err));
        CR_TRY(grow_buffer(engine, CR_BUFFER_DELIVERY_RANGES, sizeof(cr_delivery_range), 0, after, err));
        state->pending_spike_capacity = after;
    }
    if ((which & CR_FULL_LOG) && after > state->log_capacity) {
        CR_TRY(grow_buffer(engine, CR_BUFFER_LOG, sizeof(cr_logged_spike), state->log_capacity, after, err));
        state->log_capacity = after;
    }
    return CR_OK;
}

static uint64_t with_headroom(uint64_t count)
{
    uint64_t roomy = count + count / 2 + 1;
    return roomy > MAX_ITEMS && count < MAX_ITEMS ? MAX_ITEMS : roomy;
}

/* Grows a buffer whose counter has passed its capacity. The counter then gives the demand; it is set back,
 * since the claims beyond the capacity wrote nothing. */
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
    cr_device_status *device_status = &engine->device_status;
    cr_window_counts *counts = &device_status->window[stopped->parity];
    CR_TRY(relieve(engine, CR_FULL_PERSISTENT, &device_status->persistent_count,
                   engine->state.persistent_capacity, err));
    CR_TRY(relieve(engine, CR_FULL_PENDING_SPIKES, &counts->pending_spike_count,
                   engine->state.pending_spike_capacity, err));
    CR_TRY(relieve(engine, CR_FULL_LOG, &device_status->log_count, engine->state.log_capacity, err));
    if (device_status->stop_reasons & CR_FULL_PER_WINDOW)
        CR_TRY(cr_engine_grow(engine, CR_FULL_PER_WINDOW, with_headroom(counts->per_window_count), err));
    return cr_engine_bind(engine, err);
}

cr_status cr_engine_queue(cr_engine *engine, cr_launch launch, cr_error *err)
{
    launch.serial = (uint32_t)engine->queued.count + 1;
    launch.parity = engine->parity;
    CR_APPEND(&engine->queued, &engine->loaded, cr_launch, launch);
    CR_TRY(cr_arena_check(&engine->loaded, "the list of launches", err));
    return engine->backend->launch(engine->backend, &launch, err);
}

cr_status cr_engine_flush(cr_engine *engine, cr_launch *halted, cr_error *err)
{
    cr_backend *backend = engine->backend;
    cr_device_status *device_status = &engine->device_status;
    size_t count = engine->queued.count;
    engine->queued.count = 0;
    if (halted)
        halted->serial = 0;
    for (;;) {
        CR_TRY(backend->read(backend, device_status, engine->state.status, sizeof *device_status, err));
        if (device_status->fault.kind)
            return cr_engine_fault(engine, err);
        if (!device_status->stopped_launch)
            return CR_OK;
        size_t first = device_status->stopped_launch - 1;
        if (halted && (device_status->stop_reasons & CR_HALTED)) {
            *halted = CR_ITEM(engine->queued, cr_launch, first);
            first = count;
        } else {
            CR_TRY(make_room(engine, &CR_ITEM(engine->queued, cr_launch, first), err));
        }
        engine->cuts_steps |= (device_status->stop_reasons & CR_PEERS_ABSENT) != 0;
        device_status->stopped_launch = device_status->stop_reasons = 0;
        CR_TRY(cr_engine_write_status(engine, err));
        for (size_t k = first; k < count; k++)
            CR_TRY(backend->launch(backend, &CR_ITEM(engine->queued, cr_launch, k), err));
    }
}

static cr_status add_pending_spikes(cr_engine *engine, const cr_pending_spike *pending_spikes, size_t count,
                                    cr_error *err)
{
    if (!count)
        return CR_OK;
    uint32_t *pending = &engine->device_status.window[engine->parity].pending_spike_count;
    if (*pending + count > engine->state.pending_spike_capacity) {
        CR_TRY(cr_engine_grow(engine, CR_FULL_PENDING_SPIKES, with_headroom(*pending + count), err));
        CR_TRY(cr_engine_bind(engine, err));
    }
    CR_TRY(engine->backend->write(engine->backend, engine->state.pending_spikes[engine->parity] + *pending,
                                  pending_spikes, count * sizeof *pending_spikes, err));
    *pending += (uint32_t)count;
    return cr_engine_write_status(engine, err);
}

/* The first projection's sender that fires with the spike's source, or 0. */
static int32_t first_follower(const cr_engine *engine, cr_pending_spike spike)
{
    return spike.source < engine->model->source_count ? engine->plan.senders[spike.source].next : 0;
}

cr_status cr_engine_inject(cr_engine *engine, const cr_pending_spike *pending_spikes, size_t count,
                           cr_error *err)
{
    CR_TRY(add_pending_spikes(engine, pending_spikes, count, err));
    if (!engine->model->projection_count)
        return CR_OK;
    const cr_sender *senders = engine->plan.senders;
    size_t total = 0;
    for (size_t k = 0; k < count; k++)
        for (int32_t ruled = first_follower(engine, pending_spikes[k]); ruled; ruled = senders[ruled].next)
            total++;
    cr_pending_spike *followers = calloc(total + 1, sizeof *followers), *next = followers;
    if (!followers)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for %zu spikes", total);
    for (size_t k = 0; k < count; k++)
        for (int32_t ruled = first_follower(engine, pending_spikes[k]); ruled; ruled = senders[ruled].next)
            *next++ =
                (cr_pending_spike){pending_spikes[k].time, ruled, 0, .sending = pending_spikes[k].sending};
    cr_status status = add_pending_spikes(engine, followers, total, err);
    free(followers);
    return status;
}
