/* The tape of a gradient: what a stretch of steps overwrites, so that adjoint_step.h can undo them.
 *
 * Each tile has a page of the tape for each step, and a spare one. A page is a stack: every part of the step
 * pushes its rows, and its adjoint pops them. Events lie on a tape of their own, in a list for each queue. */
#ifndef CR_TAPE_H
#define CR_TAPE_H

#include "coreengine/kernel/layers.h"

enum { CR_PAGE_TIME, CR_PAGE_LENGTH }; /* the first entries of a page */

CR_FUNCTION bool cr_is_taping(const cr_context *c)
{
    return CR_ADJOINT && CR_DEVICE_STATE(c)->tape.is_taping;
}

CR_FUNCTION double *cr_page(const cr_context *c, int64_t page)
{
    const cr_tape_state *tape = &CR_DEVICE_STATE(c)->tape;
    return tape->pages + (c->tile_index * tape->page_count + page) * tape->page_size;
}

CR_FUNCTION double *cr_spare_page(const cr_context *c)
{
    return cr_page(c, CR_DEVICE_STATE(c)->tape.page_count - 1);
}

/* NULL unless the run is being taped. */
CR_FUNCTION double *cr_push(cr_context *c, int64_t count)
{
    if (!cr_is_taping(c))
        return NULL;
    c->tape += cr_tape_length(count);
    return c->tape - cr_tape_length(count);
}

CR_FUNCTION double *cr_pop(cr_context *c, int64_t count)
{
    return c->tape -= cr_tape_length(count);
}

CR_FUNCTION void cr_begin_page(cr_context *c, int64_t step)
{
    if (!cr_is_taping(c))
        return;
    c->tape = cr_page(c, step - CR_DEVICE_STATE(c)->tape.first_step);
    double *head = cr_push(c, CR_VECTOR);
    if (CR_LANE(c) == 0)
        head[CR_PAGE_TIME] = c->t;
}

CR_FUNCTION void cr_end_page(cr_context *c, int64_t step)
{
    if (!cr_is_taping(c) || CR_LANE(c) != 0)
        return;
    double *page = cr_page(c, step - CR_DEVICE_STATE(c)->tape.first_step);
    page[CR_PAGE_LENGTH] = (double)(c->tape - page);
}

/* Goes to the end of a step's page, and returns the time at which the step began. */
CR_FUNCTION double cr_reopen_page(cr_context *c, int64_t step)
{
    double *page = cr_page(c, step - CR_DEVICE_STATE(c)->tape.first_step);
    c->tape = page + (int64_t)page[CR_PAGE_LENGTH];
    return page[CR_PAGE_TIME];
}

/* The adjoint of one of the values, or of an array of them. */
CR_FUNCTION double *cr_adjoint_of(const cr_context *c, const double *value)
{
    return (double *)value + CR_DEVICE_STATE(c)->tape.shift;
}

CR_FUNCTION double *cr_tile_adjoints(const cr_context *c, int32_t offset)
{
    return cr_adjoint_of(c, c->values + offset);
}

CR_FUNCTION double *cr_adjoint_at(const cr_context *c, cr_value_offset value_offset)
{
    return value_offset < 0 ? cr_tile_adjoints(c, c->tile->v) + (-1 - value_offset)
                            : cr_adjoint_of(c, CR_OWN_VALUES(c) + value_offset);
}

/* Saves or restores an array whose first entry belongs to the node `first`. */
CR_FUNCTION void cr_tape_array(const cr_context *c, double *rows, double *values, int32_t first,
                               int32_t count, bool restores)
{
    double *to = restores ? values : rows;
    const double *from = restores ? rows : values;
    CR_EACH_OWNED (c, k, first, count)
        to[k] = from[k];
}

/* The rows that cr_tape_matrix pushes; `extracellular` adds its columns. */
enum { CR_ROW_V, CR_ROW_D, CR_ROW_I_CAP };
enum {
    CR_ROW_RHS = CR_ROW_I_CAP + CR_READS_I_CAP,
    CR_ROW_ELECTRODE = CR_ROW_RHS + CR_VARIES_SHAPE,
    CR_ROW_LAYERS = CR_ROW_ELECTRODE + 2 * CR_I_MEMBRANE
};

CR_FUNCTION int64_t cr_matrix_rows(const cr_context *c)
{
    return CR_ROW_LAYERS + (cr_layer_values(c) ? CR_LAYER_COLUMNS(CR_LAYERS) : 0);
}

/* Tapes the summed currents, and what the solve will overwrite. */
CR_FUNCTION void cr_tape_matrix(cr_context *c)
{
    int32_t count = c->tile->node_count;
    double *rows = cr_push(c, cr_matrix_rows(c) * count);
    if (!rows)
        return;
    cr_tape_array(c, rows + CR_ROW_V * count, c->v, 0, count, false);
    cr_tape_array(c, rows + CR_ROW_D * count, c->d, 0, count, false);
    if (CR_READS_I_CAP)
        cr_tape_array(c, rows + CR_ROW_I_CAP * count, c->values + c->tile->i_cap, 0, count, false);
    if (CR_VARIES_SHAPE)
        cr_tape_array(c, rows + CR_ROW_RHS * count, c->rhs, 0, count, false);
    for (int k = 0; k < 2 * CR_I_MEMBRANE; k++)
        cr_tape_array(c, rows + (CR_ROW_ELECTRODE + k) * count, c->electrode + k * count, 0, count, false);
    CR_ROLLED
    for (int64_t k = 0; CR_ROW_LAYERS + k < cr_matrix_rows(c); k++)
        cr_tape_array(c, rows + (CR_ROW_LAYERS + k) * count, cr_layer_values(c) + k * count, 0, count, false);
}

/* Tells the deliveries of a run apart. Those of an initialisation are all at time 0, and the INITIAL blocks
 * of NET_RECEIVE count as one more. */
CR_FUNCTION double cr_delivery_stamp(const cr_context *c)
{
    return CR_INITIAL ? (double)c->launch->until + (c->launch->kind == CR_LAUNCH_START) : c->horizon;
}

/* Adds an event to a queue's list, and returns room for `count` doubles with it. NULL if the run is not being
 * taped or the tape is full, which the host sees from the count. */
CR_FUNCTION double *cr_tape_event(const cr_context *c, int32_t queue, cr_taped_event event, int32_t count)
{
    if (!cr_is_taping(c))
        return NULL;
    const cr_device_state *state = CR_DEVICE_STATE(c);
    uint64_t size = CR_TAPED_EVENT_SIZE + (uint64_t)count;
    uint64_t at = CR_ADD(&state->status->taped_events, size) + 1;
    if (at + size > state->tape.event_capacity)
        return NULL;
    int64_t *last = state->tape.last_events + CR_REPLICA(c) * state->queue_count + queue;
    event.previous = *last;
    event.stamp = cr_delivery_stamp(c);
    *last = (int64_t)at;
    memcpy(state->tape.events + at, &event, sizeof event);
    return state->tape.events + at + CR_TAPED_EVENT_SIZE;
}

#endif
