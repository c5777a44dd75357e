/* Makes room for a gradient's tape and adjoints; see kernel/tape.h. */
#include "coreengine/runtime/engine_impl.h"

#include <string.h>

/* The most that a tile pushes in a step, or in a part of an initialisation. */
static int64_t page_size(const cr_engine *engine, int32_t index)
{
    enum { MAX_MATRIX_ROWS = 6 };
    const cr_bindings *all = &engine->bindings;
    const cr_tile *tile = cr_plan_tile(&engine->plan, index);
    int64_t node_rows = MAX_MATRIX_ROWS + (all->layers.count ? CR_LAYER_COLUMNS(all->layers.count) : 0);
    int64_t size =
        CR_VECTOR + cr_tape_length(node_rows * tile->node_count) + 2 * cr_tape_length(tile->play_count);
    for (int32_t m = 0; m < all->count; m++) {
        const cr_binding *binding = &all->of[m];
        int64_t stride = cr_plan_range(&engine->plan, index, m)->stride;
        if (binding->live || binding->nernst || binding->is_active)
            size += cr_tape_length(2 * stride) + cr_tape_length(stride);
        for (nmodl_entry entry = NMODL_BEFORE_INITIAL; binding->module && entry <= NMODL_BEFORE_STEP; entry++)
            size += cr_tape_length(cr_tape_rows(all, m, entry) * stride);
    }
    return size;
}

static cr_status clear(cr_engine *engine, cr_buffer_name name, size_t bytes, cr_error *err)
{
    static const char zeros[4096];
    cr_backend *backend = engine->backend;
    CR_TRY(cr_buffer_reserve(backend, &engine->buffers[name], bytes, 0, err));
    char *first = engine->buffers[name].address;
    size_t done = bytes < sizeof zeros ? bytes : sizeof zeros;
    if (done)
        CR_TRY(backend->write(backend, first, zeros, done, err));
    for (; done < bytes; done *= 2)
        CR_TRY(backend->copy(backend, first + done, first, done < bytes - done ? done : bytes - done, err));
    return CR_OK;
}

cr_status cr_tape_prepare(cr_engine *engine, const cr_parameters *parameters, cr_error *err)
{
    const cr_model *model = engine->model;
    cr_tape_state *tape = &engine->state.tape;
    size_t replicas = (size_t)engine->replica_count;
    int64_t *offsets = engine->waveform_offsets = CR_NEW(&engine->loaded, int64_t, model->play_count);
    CR_TRY(cr_arena_check(&engine->loaded, "the plays", err));
    for (int32_t p = 0; p < model->play_count; p++) {
        offsets[p] = parameters->plays[p] ? tape->waveform_stride : -1;
        tape->waveform_stride += parameters->plays[p] ? model->plays[p].count : 0;
    }
    for (int32_t index = 0; index < engine->plan.tile_count; index++)
        if (page_size(engine, index) > tape->page_size)
            tape->page_size = page_size(engine, index);
    CR_TRY(cr_buffer_fill(engine->backend, &engine->buffers[CR_BUFFER_WAVEFORM_OFFSETS], offsets,
                          (size_t)model->play_count * sizeof *offsets, err));
    CR_TRY(
        clear(engine, CR_BUFFER_WAVEFORMS, replicas * (size_t)tape->waveform_stride * sizeof(double), err));
    CR_TRY(clear(engine, CR_BUFFER_ADJOINTS, cr_value_bytes(engine), err));
    tape->waveforms = engine->buffers[CR_BUFFER_WAVEFORMS].address;
    tape->waveform_offsets = engine->buffers[CR_BUFFER_WAVEFORM_OFFSETS].address;
    tape->shift = ((intptr_t)engine->buffers[CR_BUFFER_ADJOINTS].address -
                   (intptr_t)engine->buffers[CR_BUFFER_VALUES].address) /
                  (intptr_t)sizeof(double);
    return CR_OK;
}

cr_status cr_tape_begin(cr_engine *engine, int64_t pages, cr_error *err)
{
    cr_tape_state *tape = &engine->state.tape;
    cr_buffer *buffers = engine->buffers;
    size_t replicas = (size_t)engine->replica_count, tiles = replicas * (size_t)engine->plan.tile_count;
    tape->is_taping = true;
    tape->first_step = engine->step;
    tape->page_count = pages + 1;
    CR_TRY(cr_buffer_reserve(engine->backend, &buffers[CR_BUFFER_PAGES],
                             tiles * (size_t)(tape->page_count * tape->page_size) * sizeof(double), 0, err));
    CR_TRY(clear(engine, CR_BUFFER_LAST_EVENTS, replicas * (size_t)engine->plan.queue_count * sizeof(int64_t),
                 err));
    tape->pages = buffers[CR_BUFFER_PAGES].address;
    tape->last_events = buffers[CR_BUFFER_LAST_EVENTS].address;
    tape->events = buffers[CR_BUFFER_TAPED_EVENTS].address;
    tape->event_capacity = buffers[CR_BUFFER_TAPED_EVENTS].bytes / sizeof(double);
    engine->device_status.taped_events = 0;
    CR_TRY(cr_engine_write_status(engine, err));
    return cr_engine_bind(engine, err);
}

cr_status cr_tape_end(cr_engine *engine, bool *is_whole, cr_error *err)
{
    uint64_t needed = engine->device_status.taped_events;
    *is_whole = !needed || needed < engine->state.tape.event_capacity;
    return *is_whole ? CR_OK
                     : cr_buffer_reserve(engine->backend, &engine->buffers[CR_BUFFER_TAPED_EVENTS],
                                         2 * needed * sizeof(double), 0, err);
}
