/* Event queues: pairing heaps whose nodes live in shared pools, so that no queue has a capacity of its own.
 * The key is a total order on one target's events, so the order of insertion does not matter. */
#ifndef CR_QUEUE_H
#define CR_QUEUE_H

#include "coreengine/kernel/context.h"

CR_FUNCTION cr_queued_event *cr_event_at(const cr_device_state *state, int32_t handle)
{
    return handle > 0 ? state->persistent + handle : state->per_window + (-1 - handle);
}

/* The `lineage` of the events that a pending spike causes. It holds until the end of the window. */
CR_FUNCTION int32_t cr_lineage_in_spike(int32_t parity, uint32_t slot)
{
    return -1 - (int32_t)(2 * slot + (uint32_t)parity);
}

/* A persistent event's `lineage` is its handle. */
CR_FUNCTION const cr_lineage *cr_lineage_of(const cr_device_state *state, const cr_queued_event *event)
{
    int32_t spike = -1 - event->lineage;
    return spike < 0 ? state->lineages + event->lineage
                     : &state->pending_spikes[spike & 1][spike >> 1].sending.lineage;
}

/* Writes the lineage of what the delivery of `parent` sends. `to` may be the parent's own. */
CR_OUTLINED void cr_inherit(const cr_device_state *state, const cr_queued_event *parent, uint32_t turn,
                            cr_lineage *to)
{
    cr_lineage root = {parent->origin};
    if (parent->has_ancestors)
        *to = *cr_lineage_of(state, parent);
    else
        *to = root;
    /* A bin is emptied from the latest event on. A WATCH triggers after all else at its time, so it and what
     * follows from it at once count as delays below zero. */
    bool binned = state->bin_queue && parent->kind == CR_QUEUED_CONNECTION;
    double delay = binned ? parent->sent : parent->time - parent->sent;
    if (parent->kind == CR_QUEUED_WATCH || (delay == 0 && !binned && cr_follows_watch(to)))
        delay = to->delays[0] - 1;
    cr_add_generation(to, delay, parent->place, turn, binned);
}

/* The time of sending for what the delivery of `event` sends at `t`. With the bin queue, a step's start has
 * several turns: what was due by then, the detectors, the bin, and then what is due within a rounding error.
 * The last two are dated later. */
CR_FUNCTION double cr_sent_at(const cr_context *c, const cr_queued_event *event, double t)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    double lag = CR_BIN_DELAY * state->dt;
    if (!state->bin_queue || c->horizon <= c->t || t > c->t + 2 * lag)
        return t;
    return t + (event->kind == CR_QUEUED_CONNECTION ? lag : 2 * lag);
}

/* Whether `a` entered NEURON's queue before `b`; see lineage.h. NEURON's bins are stacks. */
CR_OUTLINED bool cr_wins_tie(const cr_device_state *state, const cr_queued_event *a, const cr_queued_event *b)
{
    if (state->bin_queue && a->kind == CR_QUEUED_CONNECTION && b->kind == CR_QUEUED_CONNECTION) {
        const cr_queued_event *other = a;
        a = b;
        b = other;
    }
    if (a->sent != b->sent)
        return a->sent < b->sent;
    if (a->has_ancestors != b->has_ancestors)
        return b->has_ancestors;
    if (a->has_ancestors) {
        int order = cr_lineage_compare(cr_lineage_of(state, a), cr_lineage_of(state, b));
        if (order)
            return order < 0;
        if (a->kind != b->kind)
            return a->kind < b->kind;
    } else if (a->order != b->order) {
        return a->order < b->order;
    }
    if (a->place != b->place)
        return a->place < b->place;
    if (a->order != b->order)
        return a->order < b->order;
    if (a->weights != b->weights)
        return a->weights < b->weights;
    return a->mechanism != b->mechanism ? a->mechanism < b->mechanism : a->instance < b->instance;
}

CR_FUNCTION bool cr_precedes(const cr_device_state *state, const cr_queued_event *a, const cr_queued_event *b)
{
    return CR_USUALLY(a->time != b->time) ? a->time < b->time : cr_wins_tie(state, a, b);
}

/* Joins two heaps and returns the root, whose `sibling` and `previous` mean nothing. */
CR_FUNCTION int32_t cr_meld(const cr_device_state *state, int32_t a, int32_t b)
{
    if (!a || !b)
        return a ? a : b;
    bool swap = cr_precedes(state, cr_event_at(state, b), cr_event_at(state, a));
    int32_t top = swap ? b : a;
    int32_t under = swap ? a : b;
    int32_t eldest = cr_event_at(state, top)->child;
    cr_event_at(state, under)->sibling = eldest;
    cr_event_at(state, top)->child = under;
    if (CR_MOVES_EVENTS) {
        cr_event_at(state, under)->previous = top;
        if (eldest)
            cr_event_at(state, eldest)->previous = under;
    }
    return top;
}

/* Joins a list of heaps, linked by `sibling`: in pairs, then from the last pair back. */
CR_OUTLINED int32_t cr_meld_list(const cr_device_state *state, int32_t list)
{
    int32_t pairs = 0;
    while (list) {
        int32_t first = list;
        int32_t second = cr_event_at(state, first)->sibling;
        list = second ? cr_event_at(state, second)->sibling : 0;
        int32_t pair = cr_meld(state, first, second);
        if (!list && !pairs)
            return pair;
        cr_event_at(state, pair)->sibling = pairs;
        pairs = pair;
    }
    int32_t root = 0;
    while (pairs) {
        int32_t next = cr_event_at(state, pairs)->sibling;
        root = cr_meld(state, root, pairs);
        pairs = next;
    }
    return root;
}

CR_FUNCTION int32_t cr_meld_children(const cr_device_state *state, int32_t eldest)
{
    return eldest && cr_event_at(state, eldest)->sibling ? cr_meld_list(state, eldest) : eldest;
}

/* Makes a heap a chain, in which each event has one child, and hangs a chain of `later` events on its end. */
CR_FUNCTION int32_t cr_chain(const cr_device_state *state, int32_t root, int32_t later)
{
    for (int32_t at = root; at;) {
        cr_queued_event *event = cr_event_at(state, at);
        int32_t next = cr_meld_children(state, event->child);
        int32_t child = event->child = next ? next : later;
        if (child)
            cr_event_at(state, child)->sibling = 0;
        if (child && CR_MOVES_EVENTS)
            cr_event_at(state, child)->previous = at;
        at = next;
    }
    return root;
}

/* Sorts an inbox into a chain. Sorting at the start of a window lets all lanes do it at once, rather than a
 * few in each step while the rest wait. A CPU thread has longer lists, so it first buckets the events by
 * their step after `t`. */
CR_FUNCTION int32_t cr_sorted(const cr_device_state *state, int32_t list, double t)
{
#if CR_LANES
    return cr_chain(state, cr_meld_list(state, list), 0);
#else
    int32_t heaps[64];
    uint64_t used = 0;
    double per_ms = 1 / state->dt;
    while (list) {
        const cr_queued_event *event = cr_event_at(state, list);
        int32_t next = event->sibling;
        double steps = (event->time - t) * per_ms;
        int k = steps > 0 ? steps < 63 ? (int)steps : 63 : 0;
        heaps[k] = used >> k & 1 ? cr_meld(state, heaps[k], list) : list;
        used |= (uint64_t)1 << k;
        list = next;
    }
    while (used) {
        int k = 63 - __builtin_clzll(used);
        used ^= (uint64_t)1 << k;
        list = cr_chain(state, heaps[k], list);
    }
    return list;
#endif
}

/* Takes any event out of its queue. Only kernels with CR_MOVES_EVENTS keep the links for it. */
CR_FUNCTION void cr_queue_remove(const cr_device_state *state, cr_queue *queue, int32_t handle)
{
    cr_queued_event *event = cr_event_at(state, handle);
    if (handle == queue->root) {
        queue->root = 0;
    } else {
        cr_queued_event *previous = cr_event_at(state, event->previous);
        *(previous->child == handle ? &previous->child : &previous->sibling) = event->sibling;
        if (event->sibling)
            cr_event_at(state, event->sibling)->previous = event->previous;
    }
    queue->root = cr_meld(state, queue->root, cr_meld_list(state, event->child));
    event->child = 0;
}

/* Puts an event in a queue's inbox. Any lane may, as long as no lane opens that inbox meanwhile. */
CR_FUNCTION void cr_queue_post(const cr_device_state *state, int32_t queue, int32_t handle)
{
    cr_event_at(state, handle)->sibling = CR_EXCHANGE(&state->queues[queue].inbox, handle);
}

CR_FUNCTION void cr_queue_recycle(const cr_device_state *state, cr_queue *queue, int32_t handle)
{
    state->persistent[handle].sibling = queue->spare;
    queue->spare = handle;
    queue->spare_count++;
}

/* Claims an unused persistent event. Returns its handle, or 0 if the pool is full. */
CR_FUNCTION int32_t cr_fresh_event(const cr_device_state *state)
{
    uint32_t handle = CR_ADD(&state->status->persistent_count, 1U);
    return handle < state->persistent_capacity ? (int32_t)handle : 0;
}

/* Makes sure that the queue has `count` spare events. */
CR_FUNCTION bool cr_queue_reserve(const cr_device_state *state, cr_queue *queue, int32_t count)
{
    CR_ROLLED
    while (queue->spare_count < count) {
        int32_t handle = cr_fresh_event(state);
        if (!handle)
            return false;
        cr_queue_recycle(state, queue, handle);
    }
    return true;
}

/* Claims `count` per-window events. Returns the first handle, from which the others count down, or 0 if the
 * pool is full. */
CR_FUNCTION int32_t cr_per_window_events(const cr_context *c, int32_t count)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    uint64_t first = CR_ADD(&state->status->window[c->launch->parity].per_window_count, (uint64_t)count);
    return first + (uint64_t)count <= state->per_window_capacity ? -1 - (int32_t)first : 0;
}

/* Queues an event from anywhere in its own tile. */
CR_FUNCTION void cr_enqueue(cr_context *c, int32_t queue, int32_t handle)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    if (queue == c->serving) {
        cr_queue *own = CR_OWN_QUEUES(c) + queue;
        own->chain += cr_event_at(state, handle)->time <= c->horizon;
        own->root = cr_meld(state, own->root, handle);
    } else {
        cr_queue_post(state, CR_REPLICA(c) * state->queue_count + queue, handle);
        c->signals |= CR_POSTED;
    }
}

/* Moves what was posted to the tile into its heaps, and notes when each queue is next due. */
CR_OUTLINED void cr_open_inboxes(CR_CALLER)
{
    CR_RESUME(c);
    const cr_device_state *state = CR_DEVICE_STATE(c);
    CR_EACH (c, k, c->tile->queue_count) {
        cr_queue *queue = CR_OWN_QUEUES(c) + c->tile->first_queue + k;
        int32_t root = queue->root;
        if (queue->inbox) {
            root = cr_meld(state, root, cr_sorted(state, queue->inbox, c->t));
            queue->inbox = 0;
            queue->root = root;
        }
        c->due[k] = root ? cr_event_at(state, root)->time : CR_NEVER;
    }
}

#endif
