/* Runs with checkpoints, and undoes the run stretch by stretch. */
#include "coreengine/adjoint.h"
#include "coreengine/runtime/engine_impl.h"

#include <math.h>
#include <stdlib.h>

/* The engine's state on the host; that on the device is in `copy`. */
typedef struct cr_checkpoint {
    cr_buffer copy;
    cr_device_status device_status;
    int64_t step;
    double t;
    int32_t parity, next_input;
} checkpoint;

void cr_engine_add_dependents(const cr_engine *engine, cr_parameters *parameters)
{
    cr_add_dependents(&engine->bindings, parameters);
}

void cr_checkpoints_release(cr_engine *engine)
{
    for (int64_t k = 0; k < engine->checkpoint_count; k++)
        cr_buffer_release(engine->backend, &engine->checkpoints[k].copy);
    free(engine->checkpoints);
    engine->checkpoints = NULL;
    engine->checkpoint_count = 0;
}

/* The bytes of a buffer that a run may have changed, between two advances. */
static size_t changing_bytes(const cr_engine *engine, cr_buffer_name name)
{
    const cr_device_status *status = &engine->device_status;
    size_t replicas = (size_t)engine->replica_count;
    switch (name) {
    case CR_BUFFER_VALUES:
        return cr_value_bytes(engine);
    case CR_BUFFER_REPLICA_SHARED:
        return (size_t)engine->plan.replica_shared_count * sizeof(double);
    case CR_BUFFER_REPLICAS:
        return replicas * sizeof(cr_replica_state);
    case CR_BUFFER_PLAY_RECORDS:
        return replicas * (size_t)engine->state.play_record_count * sizeof(cr_play_record);
    case CR_BUFFER_CLOCKS:
        return replicas * (size_t)engine->plan.tile_count * sizeof(cr_tile_clock);
    case CR_BUFFER_QUEUES:
        return replicas * (size_t)engine->plan.queue_count * sizeof(cr_queue);
    case CR_BUFFER_PERSISTENT:
        return status->persistent_count * sizeof(cr_queued_event);
    case CR_BUFFER_LINEAGES:
        return status->persistent_count * sizeof(cr_lineage);
    case CR_BUFFER_PENDING_SPIKES_EVEN:
    case CR_BUFFER_PENDING_SPIKES_ODD:
        return status->window[name - CR_BUFFER_PENDING_SPIKES_EVEN].pending_spike_count *
               sizeof(cr_pending_spike);
    case CR_BUFFER_ALLOCATIONS:
        return status->allocated < engine->state.allocation_capacity ? status->allocated
                                                                     : engine->state.allocation_capacity;
    default:
        return 0;
    }
}

static cr_status copy_buffers(cr_engine *engine, char *copy, bool restores, cr_error *err)
{
    for (cr_buffer_name name = 0; name < CR_BUFFER_COUNT; name++) {
        size_t bytes = changing_bytes(engine, name);
        char *own = engine->buffers[name].address;
        if (bytes)
            CR_TRY(engine->backend->copy(engine->backend, restores ? own : copy, restores ? copy : own, bytes,
                                         err));
        copy += bytes;
    }
    return CR_OK;
}

static cr_status save(cr_engine *engine, checkpoint *to, cr_error *err)
{
    size_t bytes = 0;
    for (cr_buffer_name name = 0; name < CR_BUFFER_COUNT; name++)
        bytes += changing_bytes(engine, name);
    CR_TRY(cr_buffer_reserve(engine->backend, &to->copy, bytes, 0, err));
    *to = (checkpoint){to->copy,  engine->device_status, engine->step,
                       engine->t, engine->parity,        engine->next_input};
    return copy_buffers(engine, to->copy.address, false, err);
}

static cr_status restore(cr_engine *engine, const checkpoint *from, cr_error *err)
{
    engine->device_status = from->device_status;
    engine->step = from->step;
    engine->t = from->t;
    engine->parity = from->parity;
    engine->next_input = from->next_input;
    return copy_buffers(engine, from->copy.address, true, err);
}

static int64_t stretch_of(int64_t steps)
{
    return (int64_t)ceil(sqrt((double)steps));
}

/* Earlier checkpoints lend their memory. */
static cr_status make_room(cr_engine *engine, int64_t count, cr_error *err)
{
    if (count <= engine->checkpoint_count)
        return CR_OK;
    cr_checkpoints_release(engine);
    if (!(engine->checkpoints = calloc((size_t)count, sizeof(checkpoint))))
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for %lld checkpoints", (long long)count);
    engine->checkpoint_count = count;
    return CR_OK;
}

cr_status cr_engine_advance_with_checkpoints(cr_engine *engine, int64_t steps, const cr_observer *observer,
                                             cr_error *err)
{
    int64_t stretch = stretch_of(steps), end = engine->step + steps;
    CR_TRY(make_room(engine, stretch, err));
    for (checkpoint *next = engine->checkpoints; engine->step < end; next++) {
        int64_t wanted = end - engine->step < stretch ? end - engine->step : stretch;
        CR_TRY(save(engine, next, err));
        CR_TRY(cr_engine_advance(engine, wanted, observer, err));
        if (engine->stats.steps < wanted)
            break;
    }
    return CR_OK;
}

/* For each column of the trace, the first that samples the same value; NULL without memory. */
static int32_t *first_columns(const cr_engine *engine, cr_arena *arena)
{
    const cr_trace *trace = engine->model->traces;
    int32_t *firsts = CR_NEW(arena, int32_t, trace->width);
    cr_map seen = {0};
    for (int32_t k = 0; firsts && k < trace->width; k++)
        firsts[k] = trace->refs[k].owner == CR_REF_TIME
                        ? k
                        : cr_map_add(&seen, arena, (uint64_t)cr_engine_offset_of(engine, trace->refs[k]), k);
    return firsts;
}

typedef struct {
    cr_engine *engine;
    const cr_seeds *seeds;
    const int32_t *firsts;
    double *rows; /* room for the seeds of a stretch */
    int64_t stretch;
} reversal;

static cr_status send_seeds(const reversal *self, int64_t first_step, int64_t end, cr_error *err)
{
    cr_engine *engine = self->engine;
    const cr_trace *trace = engine->model->traces;
    double *row = self->rows;
    for (int64_t sample = first_step / trace->every + 1; sample <= end / trace->every; sample++) {
        self->seeds->fill(self->seeds->context, sample, row);
        for (int32_t replica = 0; replica < engine->replica_count; replica++, row += trace->width)
            for (int32_t k = 0; self->firsts && k < trace->width; k++)
                if (self->firsts[k] != k) {
                    row[self->firsts[k]] += row[k];
                    row[k] = 0;
                }
    }
    return cr_buffer_fill(engine->backend, &engine->buffers[CR_BUFFER_SEEDS], self->rows,
                          (size_t)(row - self->rows) * sizeof *row, err);
}

static cr_status undo(cr_engine *engine, cr_launch launch, cr_error *err)
{
    launch.kind = CR_LAUNCH_REVERSE;
    launch.until = CR_PHASES * (launch.last_step + 2); /* which passes over the replicas that have failed */
    CR_TRY(cr_engine_queue(engine, launch, err));
    return cr_engine_flush(engine, NULL, err);
}

static cr_status undo_stretch(const reversal *self, const checkpoint *from, int64_t end, cr_error *err)
{
    cr_engine *engine = self->engine;
    for (bool is_whole = false; !is_whole;) {
        CR_TRY(restore(engine, from, err));
        CR_TRY(cr_tape_begin(engine, self->stretch, err));
        CR_TRY(cr_engine_advance(engine, end - from->step, NULL, err));
        CR_TRY(cr_tape_end(engine, &is_whole, err));
    }
    CR_TRY(send_seeds(self, from->step, end, err));
    return undo(engine,
                (cr_launch){.first_step = from->step,
                            .last_step = end - 1,
                            .doubles = engine->buffers[CR_BUFFER_SEEDS].address},
                err);
}

cr_status cr_engine_reverse(cr_engine *engine, const cr_seeds *seeds, cr_error *err)
{
    CR_SCRATCH(scratch);
    int64_t end = engine->step, steps = end - engine->model->step, stretch = stretch_of(steps);
    const cr_trace *trace = engine->model->traces;
    reversal self = {
        engine, seeds, first_columns(engine, &scratch),
        CR_NEW(&scratch, double, (stretch / trace->every + 1) * trace->width * engine->replica_count),
        stretch};
    CR_TRY(cr_arena_check(&scratch, "the derivatives by the traces", err));
    for (int64_t k = steps ? (steps - 1) / stretch : -1; k >= 0 && !seeds->should_stop(seeds->context); k--) {
        CR_TRY(undo_stretch(&self, &engine->checkpoints[k], end, err));
        end = engine->checkpoints[k].step;
    }
    return CR_OK;
}

cr_status cr_engine_reverse_initialisation(cr_engine *engine, cr_error *err)
{
    return undo(engine, (cr_launch){.last_step = CR_INITIAL_PAGES}, err);
}

/* A checkpoint lets an initialisation run again, if its events have overflowed the tape. */
cr_status cr_engine_tape_whole(cr_engine *engine, cr_status (*run)(cr_engine *, cr_error *), cr_error *err)
{
    CR_TRY(make_room(engine, 1, err));
    CR_TRY(save(engine, engine->checkpoints, err));
    for (;;) {
        bool is_whole;
        CR_TRY(cr_tape_begin(engine, CR_INITIAL_PAGES, err));
        CR_TRY(run(engine, err));
        CR_TRY(cr_tape_end(engine, &is_whole, err));
        if (is_whole)
            return CR_OK;
        CR_TRY(restore(engine, engine->checkpoints, err));
    }
}
