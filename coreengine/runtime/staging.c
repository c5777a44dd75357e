/* Moves values between the host and the device. The host has room for a few replicas, which it uses for one
 * part of the batch after another: faulting in the pages of a whole batch would take longer than filling
 * them, and so would a copy for each replica. */
#include "coreengine/runtime/engine_impl.h"

static size_t bytes_of(int64_t count)
{
    return (size_t)count * sizeof(double);
}

static double *on_device(const cr_engine *engine, int32_t replica)
{
    return (double *)engine->buffers[CR_BUFFER_VALUES].address + replica * engine->plan.value_stride;
}

/* The first value that belongs to this replica alone. When replicas share the weights, only the first stores
 * them, and the offsets of the weights in a later replica overlap the end of the one before. */
static int64_t first_own_value(const cr_engine *engine, int32_t replica)
{
    return replica > 0 && engine->bindings.replica_shared_weights ? engine->plan.scalars : 0;
}

/* The replicas that cross in one copy. */
static int32_t part_size(const cr_engine *engine)
{
    enum { PART_BYTES = 1 << 20 }; /* which stay in a core's cache */
    size_t fitting = PART_BYTES / bytes_of(engine->plan.value_stride + 1) + 1;
    return engine->backend->shares_memory || fitting > (size_t)engine->replica_count ? engine->replica_count
                                                                                     : (int32_t)fitting;
}

/* The values from the start of one replica to the end of the last of `count`. */
static int64_t extent_of(const cr_engine *engine, int32_t count)
{
    return engine->plan.value_count + (count - 1) * engine->plan.value_stride;
}

typedef struct {
    double *on_host, *on_device;
    size_t bytes;
} transfer;

/* Of the part that has the selected replica. */
static transfer transfer_of(const cr_engine *engine, const cr_staging *staging)
{
    int32_t size = part_size(engine), first = staging->replica / size * size,
            left = engine->replica_count - first;
    int64_t skipped = first_own_value(engine, first);
    return (transfer){staging->room + skipped, on_device(engine, first) + skipped,
                      bytes_of(extent_of(engine, size < left ? size : left) - skipped)};
}

static cr_status make_room(cr_engine *engine, cr_buffer_name name, int64_t device_count, int64_t host_count,
                           cr_arena *arena, double **out, cr_error *err)
{
    CR_TRY(cr_buffer_reserve(engine->backend, &engine->buffers[name], bytes_of(device_count), 0, err));
    *out = engine->backend->shares_memory ? engine->buffers[name].address : CR_NEW(arena, double, host_count);
    return cr_arena_check(arena, "the model's state", err);
}

cr_status cr_staging_begin(cr_engine *engine, cr_arena *arena, cr_staging *out, cr_error *err)
{
    const cr_plan *plan = &engine->plan;
    int64_t of_all = (int64_t)(cr_value_bytes(engine) / sizeof(double));
    *out = (cr_staging){.constants = CR_NEW(arena, double, engine->bindings.constant_count)};
    CR_TRY(make_room(engine, CR_BUFFER_VALUES, of_all, extent_of(engine, part_size(engine)), arena,
                     &out->room, err));
    out->values = out->room;
    CR_TRY(make_room(engine, CR_BUFFER_REPLICA_SHARED, plan->replica_shared_count, plan->replica_shared_count,
                     arena, &out->replica_shared, err));
    out->replica_shared = engine->bindings.mode.replicated ? out->replica_shared : out->values;
    out->weights = out->values;
    return CR_OK;
}

void cr_staging_select(const cr_engine *engine, cr_staging *staging, int32_t replica)
{
    staging->replica = replica;
    staging->values = staging->room + replica % part_size(engine) * engine->plan.value_stride;
    if (!engine->bindings.replica_shared_weights)
        staging->weights = staging->values;
}

cr_status cr_staging_send(const cr_engine *engine, cr_staging staging, cr_error *err)
{
    cr_backend *backend = engine->backend;
    transfer part = transfer_of(engine, &staging);
    int32_t filled = staging.replica + 1;
    if (backend->shares_memory || !part.bytes ||
        (filled % part_size(engine) && filled < engine->replica_count))
        return CR_OK;
    return backend->write(backend, part.on_device, part.on_host, part.bytes, err);
}

cr_status cr_staging_finish(cr_engine *engine, cr_staging staging, cr_error *err)
{
    cr_buffer *buffers = engine->buffers;
    CR_TRY(cr_buffer_fill(engine->backend, &buffers[CR_BUFFER_REPLICA_SHARED], staging.replica_shared,
                          bytes_of(engine->plan.replica_shared_count), err));
    return cr_buffer_fill(engine->backend, &buffers[CR_BUFFER_CONSTANTS], staging.constants,
                          bytes_of(engine->bindings.constant_count), err);
}

static cr_status view(const cr_engine *engine, cr_buffer_name name, int64_t count, cr_arena *arena,
                      double **out, cr_error *err)
{
    void *numbers = NULL;
    CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[name], bytes_of(count), arena, &numbers, err));
    *out = numbers;
    return CR_OK;
}

cr_status cr_staging_view(const cr_engine *engine, cr_arena *arena, cr_staging *out, cr_error *err)
{
    *out = (cr_staging){0};
    CR_TRY(view(engine, CR_BUFFER_VALUES, extent_of(engine, part_size(engine)), arena, &out->room, err));
    CR_TRY(view(engine, CR_BUFFER_CONSTANTS, engine->bindings.constant_count, arena, &out->constants, err));
    out->weights = out->replica_shared = out->values = out->room;
    if (engine->bindings.mode.replicated)
        CR_TRY(view(engine, CR_BUFFER_REPLICA_SHARED, engine->plan.replica_shared_count, arena,
                    &out->replica_shared, err));
    return CR_OK;
}

cr_status cr_staging_fetch(const cr_engine *engine, cr_staging *staging, int32_t replica, cr_error *err)
{
    cr_backend *backend = engine->backend;
    bool is_present = replica / part_size(engine) == staging->replica / part_size(engine);
    cr_staging_select(engine, staging, replica);
    transfer part = transfer_of(engine, staging);
    return is_present || !part.bytes ? CR_OK
                                     : backend->read(backend, part.on_host, part.on_device, part.bytes, err);
}
