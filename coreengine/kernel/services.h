/* The services that mechanisms/instance.h declares for mechanisms: POINTERs, net_send, net_event, faults and
 * memory. */
#ifndef CR_SERVICES_H
#define CR_SERVICES_H

#include "coreengine/kernel/queue.h"

/* The generated code defines this: the column that holds the handle of the event that net_move would move, or
 * -1 if the mechanism has no net_move. */
CR_FUNCTION int32_t cr_movable_column(int32_t mechanism);

CR_FUNCTION void cr_fail(cr_instance *self, cr_fault fault)
{
    cr_report(self->context, fault, self->mechanism, self->index, self->node, self->t);
}

CR_FUNCTION bool cr_has_failed(cr_instance *self)
{
    const cr_device_state *state = CR_DEVICE_STATE(self->context);
    return CR_PEEK(&state->status->fault.kind) != 0 ||
           (CR_REPLICAS && CR_PEEK(&state->replicas[self->context->replica].fault.kind) != 0);
}

CR_FUNCTION cr_value_offset cr_pointer_offset(const cr_instance *self, int pointer)
{
    const cr_range *range = cr_range_of(self->context, self->mechanism);
    return CR_TABLE(self->context, cr_value_offset,
                    range->pointers)[(int64_t)pointer * range->stride + self->index];
}

CR_FUNCTION bool cr_pointing(cr_instance *self, int pointer)
{
    return cr_pointer_offset(self, pointer) != CR_OFFSET_NONE;
}

CR_FUNCTION double *cr_pointer(cr_instance *self, int pointer)
{
    cr_context *c = self->context;
    cr_value_offset value_offset = cr_pointer_offset(self, pointer);
    if (CR_POINTS_TO_TIME && value_offset == CR_OFFSET_TIME)
        return &CR_DEVICE_STATE(c)->clocks[c->tile_index].step_start;
    if (value_offset != CR_OFFSET_NONE)
        return cr_address(c, value_offset);
    cr_fail(self, CR_FAULT_UNSET_POINTER);
    return (double *)CR_DEVICE_STATE(c)->allocations; /* whose first bytes are never handed out */
}

CR_FUNCTION void cr_set_voltage(cr_instance *self, double v)
{
    if (self->node >= 0)
        self->context->v[self->node] = v;
}

/* The instance's place in NEURON's order, if its spikes can carry that to others; else 0. */
CR_FUNCTION uint32_t cr_origin_of(const cr_instance *self)
{
    const cr_context *c = self->context;
    int32_t sources = cr_range_of(c, self->mechanism)->sources;
    int32_t source = sources ? CR_TABLE(c, int32_t, sources)[self->index] : -1;
    return source < 0 ? 0 : CR_DEVICE_STATE(c)->senders[source].origin;
}

/* Notes what has sent a persistent event: the present delivery, or else INITIAL, which comes before any.
 * NET_RECEIVE's INITIAL blocks run after all the others. */
CR_FUNCTION void cr_note_lineage(cr_instance *self, int32_t handle)
{
    cr_context *c = self->context;
    const cr_device_state *state = CR_DEVICE_STATE(c);
    if (!CR_INITIAL || c->serving >= 0) {
        cr_inherit(state, cr_event_at(state, c->delivering), c->turn++, state->lineages + handle);
        return;
    }
    bool of_connection = self->weights >= 0;
    c->turn = c->sender == self->data && !of_connection ? c->turn + 1 : 0;
    c->sender = self->data;
    cr_lineage root = {of_connection ? 0 : cr_origin_of(self)};
    state->lineages[handle] = root;
    cr_add_generation(state->lineages + handle, of_connection ? CR_NEVER / 4 : CR_NEVER / 2, 0, c->turn,
                      false);
}

CR_FUNCTION double cr_sent_by(const cr_instance *self)
{
    const cr_context *c = self->context;
    return c->serving < 0 ? self->t : cr_sent_at(c, cr_event_at(CR_DEVICE_STATE(c), c->delivering), self->t);
}

/* Known for a mechanism with WATCH, and for all during an initialisation. */
CR_FUNCTION int32_t cr_queue_of(const cr_instance *self)
{
    return CR_TABLE(self->context, int32_t, cr_range_of(self->context, self->mechanism)->queues)[self->index];
}

/* Queues an event for the instance itself, and returns its handle, or 0. A delivery has reserved spare events
 * beforehand; for INITIAL blocks the host has made the pool large enough. */
CR_FUNCTION int32_t cr_send(cr_instance *self, cr_queued_kind kind, double time, double flag,
                            int32_t instance)
{
    cr_context *c = self->context;
    const cr_device_state *state = CR_DEVICE_STATE(c);
    bool delivering = !CR_INITIAL || c->serving >= 0;
    int32_t index = delivering ? c->serving : cr_queue_of(self);
    if (index < 0) /* code that runs outside NET_RECEIVE and INITIAL */
        return 0;
    cr_queue *queue = CR_OWN_QUEUES(c) + index;
    int32_t handle = delivering && queue->spare ? queue->spare : cr_fresh_event(state);
    if (!handle) {
        cr_fail(self, CR_FAULT_TOO_MANY_SENDS);
        return 0;
    }
    if (delivering && queue->spare) {
        queue->spare = state->persistent[handle].sibling;
        queue->spare_count--;
    }
    cr_queued_event event = {0};
    event.time = time;
    event.sent = kind == CR_QUEUED_FIRE ? -CR_NEVER : cr_sent_by(self);
    event.flag = flag;
    event.instance = instance;
    event.weights = self->weights;
    event.order = delivering ? queue->sequence++ : CR_ADD(&queue->sequence, 1U);
    event.kind = (uint8_t)kind;
    event.has_ancestors = kind != CR_QUEUED_FIRE; /* its lineage is the spike's */
    event.lineage = handle;
    event.mechanism = (uint16_t)self->mechanism;
    state->persistent[handle] = event;
    cr_note_lineage(self, handle);
    cr_enqueue(c, index, handle);
    return handle;
}

CR_FUNCTION bool cr_is_ahead(cr_instance *self, double time)
{
    if (!(time >= self->t))
        cr_fail(self, CR_FAULT_EVENT_IN_PAST);
    return time >= self->t;
}

CR_FUNCTION void cr_net_send(cr_instance *self, double time, double flag)
{
    if (!cr_is_ahead(self, time))
        return;
    int32_t handle = cr_send(self, CR_QUEUED_SELF, time, flag, self->index);
    if (!handle)
        cr_fail(self, CR_FAULT_TOO_MANY_SENDS);
    if (flag == 1 && cr_movable_column(self->mechanism) >= 0)
        CR_COLUMN(self, cr_movable_column(self->mechanism)) = handle;
}

CR_FUNCTION void cr_net_move(cr_instance *self, double time)
{
    cr_context *c = self->context;
    const cr_device_state *state = CR_DEVICE_STATE(c);
    int32_t handle = (int32_t)CR_COLUMN(self, cr_movable_column(self->mechanism));
    if (!handle)
        cr_fail(self, CR_FAULT_NOTHING_TO_MOVE);
    if (!handle || !cr_is_ahead(self, time))
        return;
    cr_queued_event *event = state->persistent + handle;
    if (c->serving < 0) { /* during INITIAL it still lies in the inbox */
        event->time = time;
        return;
    }
    cr_queue *queue = CR_OWN_QUEUES(c) + c->serving;
    cr_queue_remove(state, queue, handle);
    event->time = time;
    event->sent = cr_sent_by(self);
    event->order = queue->sequence++;
    event->has_ancestors = 1;
    event->lineage = handle;
    cr_note_lineage(self, handle);
    cr_enqueue(c, c->serving, handle);
}

/* net_event. Firing may have to wait for a buffer to grow, which NET_RECEIVE cannot do, so it is queued as
 * the next event. */
CR_FUNCTION void cr_net_event(cr_instance *self, double time)
{
    cr_context *c = self->context;
    int32_t source = CR_TABLE(c, int32_t, cr_range_of(c, self->mechanism)->sources)[self->index];
    if (source >= 0 && cr_is_ahead(self, time) &&
        !cr_send(self, CR_QUEUED_FIRE, cr_sent_by(self), time, source))
        cr_fail(self, CR_FAULT_TOO_MANY_SENDS);
}

CR_FUNCTION const int32_t *cr_connection_list(const cr_instance *self)
{
    const cr_context *c = self->context;
    return CR_TABLE(c, int32_t, cr_range_of(c, self->mechanism)->connections) + self->index;
}

CR_FUNCTION int cr_connection_count(cr_instance *self)
{
    return cr_connection_list(self)[1] - cr_connection_list(self)[0];
}

CR_FUNCTION double *cr_connection_weights(cr_instance *self, int k)
{
    return CR_OWN_WEIGHTS(self->context) + self->context->tables[cr_connection_list(self)[0] + k];
}

CR_FUNCTION void *cr_allocate(cr_instance *self, uint64_t bytes)
{
    const cr_device_state *state = CR_DEVICE_STATE(self->context);
    if (bytes < state->allocation_capacity) {
        uint64_t size = (bytes + 7) & ~(uint64_t)7;
        uint64_t first = CR_ADD(&state->status->allocated, size);
        if (first + size <= state->allocation_capacity)
            return state->allocations + first;
    }
    cr_fail(self, CR_FAULT_NO_MEMORY);
    return NULL;
}

#endif
