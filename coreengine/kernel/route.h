/* Routing: spikes become events one window at a time, so a long delay costs one pending spike rather than an
 * event per connection. Between windows, a thread per pending spike finds the routes that fall due, and then
 * a thread per event posts it. The work follows the spikes, whatever the size of the network. */
#ifndef CR_ROUTE_H
#define CR_ROUTE_H

#include "coreengine/kernel/queue.h"
#include "coreengine/kernel/rule.h"

CR_FUNCTION double cr_route_arrival(const cr_device_state *state, const cr_launch *launch, int32_t route,
                                    double sent)
{
    return cr_arrival(sent + state->routes[route].delay, state->bin_queue, launch->window_start, state->dt);
}

/* Starts one of a spike's events. `connection` orders it if its origin does not. */
CR_FUNCTION cr_queued_event cr_event_of_spike(cr_delivery_range spike, uint32_t connection)
{
    cr_queued_event event = {0};
    event.sent = spike.sent;
    event.order = spike.origin && !spike.lineage ? spike.origin : connection;
    event.kind = CR_QUEUED_CONNECTION;
    event.has_ancestors = spike.lineage != 0;
    event.lineage = spike.lineage;
    event.origin = spike.origin;
    return event;
}

CR_FUNCTION void cr_route_event(const cr_device_state *state, const cr_launch *launch, int32_t route,
                                cr_delivery_range spike, int32_t handle)
{
    const cr_route *to = state->routes + route;
    cr_queued_event event = cr_event_of_spike(spike, (uint32_t)to->weights);
    event.time = cr_route_arrival(state, launch, route, spike.time);
    event.instance = to->instance;
    event.weights = to->weights;
    event.mechanism = to->mechanism;
    event.place = to->place;
    *cr_event_at(state, handle) = event;
}

/* Stores a spike's routes from `spike.first_route` on as pending. `lineage` is NULL if it has no ancestors.
 */
CR_FUNCTION void cr_leave_pending(cr_pending_spike *to, cr_delivery_range spike, const cr_lineage *lineage)
{
    to->time = spike.time;
    to->source = spike.sender;
    to->next_route = spike.first_route;
    to->sending.sent = spike.sent;
    to->sending.lineage.origin = spike.origin;
    to->sending.lineage.repeats[0] = 0;
    if (lineage)
        to->sending.lineage = *lineage;
}

CR_FUNCTION bool cr_follows_rule(const cr_device_state *state, int32_t sender)
{
    return CR_RULES && sender >= state->source_count;
}

CR_FUNCTION double cr_pending_spike_arrival(const cr_device_state *state, const cr_launch *launch,
                                            cr_delivery_range spike, int32_t route)
{
    if (!cr_follows_rule(state, spike.sender))
        return cr_route_arrival(state, launch, route, spike.time);
    const cr_sender *sender = state->senders + spike.sender;
    double delay = cr_rule_delay(&state->rules[sender->rule].rule, sender->member, route, sender->end_route);
    return cr_arrival(spike.time + delay, state->bin_queue, launch->window_start, state->dt);
}

/* Computes a connection from its rule and posts its event, unless the target is on another rank. Ties are
 * ordered as for stored connections: by projection, then by source, which reaches a target only once. */
CR_FUNCTION void cr_post_by_rule(const cr_device_state *state, const cr_launch *launch,
                                 cr_delivery_range range, int32_t route, int32_t handle)
{
    const cr_sender *sender = state->senders + range.sender;
    const cr_routing_rule *by = state->rules + sender->rule;
    cr_contact contact = cr_rule_contact(&by->rule, sender->member, route, sender->end_route);
    int64_t target = contact.target - by->first_target;
    if (target < 0 || target >= by->target_count)
        return;
    cr_port port = state->ports[by->first_port + target * by->rule.synapse_count + contact.synapse];
    cr_queued_event event = cr_event_of_spike(range, (uint32_t)state->weight_count + (uint32_t)range.sender);
    event.time = cr_arrival(range.time + contact.delay, state->bin_queue, launch->window_start, state->dt);
    event.flag = contact.weight;
    event.instance = port.instance;
    event.weights = CR_WEIGHT_IN_FLAG;
    event.mechanism = (uint16_t)port.mechanism;
    *cr_event_at(state, handle) = event;
    cr_queue_post(state, port.queue, handle);
}

/* Makes a delivery range of each pending spike's routes that are due in this window, and carries the spike
 * over if it has later ones. It does not change its input, so it can be run again after a buffer has
 * grown. */
CR_FUNCTION void cr_scan_pending_spikes(const cr_device_state *state, const cr_launch *launch, uint32_t first,
                                        uint32_t stride)
{
    cr_window_counts *counts = state->status->window + launch->parity;
    uint32_t pending_spike_count = state->status->window[1 - launch->parity].pending_spike_count;
    for (uint32_t k = first; k < pending_spike_count; k += stride) {
        const cr_pending_spike *pending = state->pending_spikes[1 - launch->parity] + k;
        if (pending->source < 0)
            continue;
        const cr_lineage *lineage = &pending->sending.lineage;
        cr_delivery_range spike = {pending->time, pending->sending.sent, 0, pending->next_route,
                                   pending->source};
        spike.lineage = cr_has_ancestors(lineage) ? cr_lineage_in_spike(1 - launch->parity, k) : 0;
        spike.origin = lineage->origin;
        int32_t end =
            state->senders[CR_REPLICAS ? spike.sender % state->source_count : spike.sender].end_route;
        int32_t low = spike.first_route;
        for (int32_t high = end; low < high;) {
            int32_t middle = low + (high - low) / 2;
            if (cr_pending_spike_arrival(state, launch, spike, middle) <= launch->horizon)
                low = middle + 1;
            else
                high = middle;
        }
        if (low > spike.first_route) {
            uint64_t count = (uint64_t)(low - spike.first_route);
            uint64_t before = CR_ADD(&counts->ranges_and_events, (uint64_t)1 << 32 | count);
            CR_ADD(&counts->per_window_count, count);
            spike.first_event = (int32_t)(uint32_t)before;
            if (before >> 32 < state->pending_spike_capacity) /* unless the low half overflowed */
                state->delivery_ranges[before >> 32] = spike;
        }
        spike.first_route = low;
        if (low < end)
            cr_leave_pending(state->pending_spikes[launch->parity] + CR_ADD(&counts->pending_spike_count, 1U),
                             spike, spike.lineage ? lineage : NULL);
    }
}

/* Posts the events from `first` up to `end`, or as many as there are, in steps of `stride`. */
CR_FUNCTION void cr_expand_delivery_ranges(const cr_device_state *state, const cr_launch *launch,
                                           uint32_t first, uint32_t end, uint32_t stride)
{
    cr_device_status *status = state->status;
    uint64_t total = status->window[launch->parity].per_window_count;
    if (total > state->per_window_capacity) {
        if (first == 0)
            cr_stop(state, launch, CR_FULL_PER_WINDOW);
        return;
    }
    if (first == 0) {
        cr_window_counts none = {0};
        status->window[1 - launch->parity] = none;
        status->routed += total;
    }
    int32_t range_count = (int32_t)(status->window[launch->parity].ranges_and_events >> 32);
    int32_t range = 0;
    for (uint32_t k = first; k < total && k < end; k += stride) {
        bool beyond = range + 1 < range_count && (uint32_t)state->delivery_ranges[range + 1].first_event <= k;
        for (int32_t high = beyond ? range_count - 1 : range; range < high;) {
            int32_t middle = high - (high - range) / 2;
            if ((uint32_t)state->delivery_ranges[middle].first_event <= k)
                range = middle;
            else
                high = middle - 1;
        }
        int32_t route = state->delivery_ranges[range].first_route +
                        ((int32_t)k - state->delivery_ranges[range].first_event);
        if (cr_follows_rule(state, state->delivery_ranges[range].sender)) {
            cr_post_by_rule(state, launch, state->delivery_ranges[range], route, -1 - (int32_t)k);
            continue;
        }
        cr_route_event(state, launch, route, state->delivery_ranges[range], -1 - (int32_t)k);
        int32_t replica = CR_REPLICAS ? state->delivery_ranges[range].sender / state->source_count : 0;
        cr_queue_post(state, replica * state->queue_count + state->routes[route].queue, -1 - (int32_t)k);
    }
}

/* Returns the end of a source's near routes, which fall due within this window. The plan keeps their targets
 * in the source's tile. */
CR_FUNCTION int32_t cr_near_routes_end(const cr_context *c, cr_sender sender, double time)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    int32_t end = sender.first_route;
    CR_ROLLED
    for (; end < sender.end_route; end++) {
        bool own =
            (uint32_t)(state->routes[end].queue - c->tile->first_queue) < (uint32_t)c->tile->queue_count;
        if (!own || cr_route_arrival(state, c->launch, end, time) > c->launch->horizon)
            break;
    }
    return end;
}

/* Fills the `count` entries of the log from `entry` on, or as many as it has room for. */
CR_FUNCTION void cr_log_spike(const cr_device_state *state, uint32_t entry, uint32_t count,
                              cr_delivery_range spike, const cr_lineage *lineage)
{
    cr_logged_spike logged = {spike.time, spike.sender, spike.origin};
    if (count > 1 && spike.sender >= 0) {
        cr_sending *sending = (cr_sending *)(state->log + entry + 1);
        sending->sent = spike.sent;
        sending->lineage = *lineage;
        logged.origin = CR_SENDING_FOLLOWS;
        count = 1;
    }
    CR_ROLLED
    for (uint32_t k = entry; k < entry + count && k < state->log_capacity; k++)
        state->log[k] = logged;
}

/* Logs a spike, queues the events of its near routes, and leaves it pending for the others. If a buffer is
 * full it does none of that, stalls and returns false. `lineage` is NULL for a detector's spike. */
CR_FUNCTION bool cr_fire(cr_context *c, int32_t source, double time, double sent, const cr_lineage *lineage)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    cr_sender sender = state->senders[source];
    int32_t near_end = cr_near_routes_end(c, sender, time);
    int32_t near_count = near_end - sender.first_route;
    bool stays = near_end < sender.end_route || (near_count && lineage); /* near events read the lineage */
    uint32_t pending_count = stays;
    for (int32_t ruled = sender.next; CR_RULES && ruled; ruled = state->senders[ruled].next)
        pending_count++;
    bool logs_sending = lineage && !CR_REPLICAS && (sender.recorded || state->exchanges);
    uint32_t log_count = !sender.reported ? 0 : logs_sending ? 1 + CR_SENDING_ENTRIES : 1;

    int32_t handle = near_count ? cr_per_window_events(c, near_count) : 0;
    uint32_t slot = pending_count
                        ? CR_ADD(&state->status->window[c->launch->parity].pending_spike_count, pending_count)
                        : 0;
    uint32_t entry = log_count ? CR_ADD(&state->status->log_count, log_count) : 0;
    uint32_t full = (near_count && !handle ? CR_FULL_PER_WINDOW : 0) |
                    (slot + pending_count > state->pending_spike_capacity ? CR_FULL_PENDING_SPIKES : 0) |
                    (entry + log_count > state->log_capacity ? CR_FULL_LOG : 0);

    cr_delivery_range spike = {time, sent, 0, near_end,
                               full ? -1 : CR_REPLICA(c) * state->source_count + source};
    spike.lineage = lineage ? cr_lineage_in_spike(c->launch->parity, slot) : 0;
    spike.origin = sender.origin;
    cr_pending_spike *pending = state->pending_spikes[c->launch->parity];
    if (stays && slot < state->pending_spike_capacity)
        cr_leave_pending(pending + slot++, spike, lineage);
    for (int32_t ruled = sender.next; CR_RULES && ruled && slot < state->pending_spike_capacity;
         ruled = state->senders[ruled].next) {
        cr_delivery_range rule_spike = spike;
        rule_spike.sender = full ? -1 : ruled;
        rule_spike.first_route = 0;
        cr_leave_pending(pending + slot++, rule_spike, lineage);
    }
    cr_log_spike(state, entry, log_count, spike, lineage);
    if (full) {
        cr_stall(c, full);
        return false;
    }
    CR_ROLLED
    for (int32_t route = sender.first_route; route < near_end; route++, handle--) {
        cr_route_event(state, c->launch, route, spike, handle);
        cr_enqueue(c, state->routes[route].queue, handle);
    }
    return true;
}

#endif
