/* Spikes become events one window at a time, so a long delay costs one flight rather than an event per
 * connection. Between windows, a thread per flight finds the routes that fall due, and then a thread per
 * event posts it: the work follows the spikes, whatever the size of the network. */
#ifndef CR_ROUTE_H
#define CR_ROUTE_H

#include "coreengine/kernel/queue.h"
#include "coreengine/kernel/rule.h"

CR_FUNCTION double cr_route_arrival(const cr_world *world, const cr_launch *launch, int32_t route,
                                    double sent)
{
    return cr_arrival(sent + world->routes[route].delay, world->bin_queue, launch->window_start, world->dt);
}

CR_FUNCTION void cr_route_event(const cr_world *world, const cr_launch *launch, int32_t route, double sent,
                                int32_t handle)
{
    const cr_route *to = world->routes + route;
    cr_due event = {0};
    event.time = cr_route_arrival(world, launch, route, sent);
    event.sent = sent;
    event.instance = to->instance;
    event.weights = to->weights;
    event.order = (uint32_t)to->weights;
    event.kind = CR_DUE_CONNECTION;
    event.mechanism = (uint16_t)to->mechanism;
    *cr_event_at(world, handle) = event;
}

CR_FUNCTION bool cr_follows_rule(const cr_world *world, int32_t sender)
{
    return CR_RULES && sender >= world->source_count;
}

CR_FUNCTION double cr_flight_arrival(const cr_world *world, const cr_launch *launch, cr_flight flight,
                                     int32_t route)
{
    if (!cr_follows_rule(world, flight.source))
        return cr_route_arrival(world, launch, route, flight.time);
    const cr_sender *sender = world->senders + flight.source;
    double delay = cr_rule_delay(&world->rules[sender->rule].rule, sender->member, route, sender->end_route);
    return cr_arrival(flight.time + delay, world->bin_queue, launch->window_start, world->dt);
}

/* Makes the connection and posts its event, unless the target is another rank's. The order is that of stored
 * connections: by projection, then source, which reaches a target only once. */
CR_FUNCTION void cr_post_by_rule(const cr_world *world, const cr_launch *launch, cr_burst burst,
                                 int32_t route, int32_t handle)
{
    const cr_sender *sender = world->senders + burst.sender;
    const cr_routing_rule *by = world->rules + sender->rule;
    cr_contact contact = cr_rule_contact(&by->rule, sender->member, route, sender->end_route);
    int64_t target = contact.target - by->first_target;
    if (target < 0 || target >= by->target_count)
        return;
    cr_port port = world->ports[by->first_port + target * by->rule.synapse_count + contact.synapse];
    cr_due event = {0};
    event.time = cr_arrival(burst.time + contact.delay, world->bin_queue, launch->window_start, world->dt);
    event.sent = burst.time;
    event.flag = contact.weight;
    event.instance = port.instance;
    event.weights = CR_WEIGHT_IN_FLAG;
    event.order = (uint32_t)world->weight_count + (uint32_t)burst.sender;
    event.kind = CR_DUE_CONNECTION;
    event.mechanism = (uint16_t)port.mechanism;
    *cr_event_at(world, handle) = event;
    cr_queue_post(world, port.queue, handle);
}

/* Changes nothing that a second try would read. */
CR_FUNCTION void cr_scan_flights(const cr_world *world, const cr_launch *launch, uint32_t first,
                                 uint32_t stride)
{
    cr_window_counts *counts = world->control->window + launch->parity;
    uint32_t flight_count = world->control->window[1 - launch->parity].flight_count;
    for (uint32_t k = first; k < flight_count; k += stride) {
        cr_flight flight = world->flights[1 - launch->parity][k];
        if (flight.source < 0)
            continue;
        int32_t end =
            world->senders[CR_REPLICAS ? flight.source % world->source_count : flight.source].end_route;
        int32_t low = flight.next_route;
        for (int32_t high = end; low < high;) {
            int32_t middle = low + (high - low) / 2;
            if (cr_flight_arrival(world, launch, flight, middle) <= launch->horizon)
                low = middle + 1;
            else
                high = middle;
        }
        if (low > flight.next_route) {
            uint64_t count = (uint64_t)(low - flight.next_route);
            uint64_t before = CR_ADD(&counts->bursts_and_events, (uint64_t)1 << 32 | count);
            CR_ADD(&counts->transient_count, count);
            cr_burst burst = {flight.time, (int32_t)(uint32_t)before, flight.next_route, flight.source};
            if (before >> 32 < world->flight_capacity) /* unless the low half overflowed */
                world->bursts[before >> 32] = burst;
        }
        flight.next_route = low;
        if (low < end)
            world->flights[launch->parity][CR_ADD(&counts->flight_count, 1U)] = flight;
    }
}

/* Posts the events from `first` up to `end`, or as many as there are, in steps of `stride`. */
CR_FUNCTION void cr_expand_bursts(const cr_world *world, const cr_launch *launch, uint32_t first,
                                  uint32_t end, uint32_t stride)
{
    cr_control *control = world->control;
    uint64_t total = control->window[launch->parity].transient_count;
    if (total > world->transient_capacity) {
        if (first == 0)
            cr_stop(world, launch, CR_FULL_TRANSIENT);
        return;
    }
    if (first == 0) {
        cr_window_counts none = {0};
        control->window[1 - launch->parity] = none;
        control->routed += total;
    }
    int32_t burst_count = (int32_t)(control->window[launch->parity].bursts_and_events >> 32);
    int32_t burst = 0;
    for (uint32_t k = first; k < total && k < end; k += stride) {
        bool beyond = burst + 1 < burst_count && (uint32_t)world->bursts[burst + 1].first_event <= k;
        for (int32_t high = beyond ? burst_count - 1 : burst; burst < high;) {
            int32_t middle = high - (high - burst) / 2;
            if ((uint32_t)world->bursts[middle].first_event <= k)
                burst = middle;
            else
                high = middle - 1;
        }
        int32_t route = world->bursts[burst].first_route + ((int32_t)k - world->bursts[burst].first_event);
        if (cr_follows_rule(world, world->bursts[burst].sender)) {
            cr_post_by_rule(world, launch, world->bursts[burst], route, -1 - (int32_t)k);
            continue;
        }
        cr_route_event(world, launch, route, world->bursts[burst].time, -1 - (int32_t)k);
        int32_t replica = CR_REPLICAS ? world->bursts[burst].sender / world->source_count : 0;
        cr_queue_post(world, replica * world->queue_count + world->routes[route].queue, -1 - (int32_t)k);
    }
}

/* The end of a source's routes that fall due within this window. The plan keeps those inside the tile. */
CR_FUNCTION int32_t cr_near_routes_end(const cr_context *c, cr_sender sender, double time)
{
    const cr_world *world = CR_WORLD(c);
    int32_t end = sender.first_route;
    CR_ROLLED
    for (; end < sender.end_route; end++) {
        bool own =
            (uint32_t)(world->routes[end].queue - c->tile->first_queue) < (uint32_t)c->tile->queue_count;
        if (!own || cr_route_arrival(world, c->launch, end, time) > c->launch->horizon)
            break;
    }
    return end;
}

/* Logs a spike and sends it on its way; or, if a buffer is full, stalls with nothing done and returns false.
 */
CR_FUNCTION bool cr_fire(cr_context *c, int32_t source, double time)
{
    const cr_world *world = CR_WORLD(c);
    cr_sender sender = world->senders[source];
    int32_t near_end = cr_near_routes_end(c, sender, time);
    int32_t near_count = near_end - sender.first_route;
    bool flies = near_end < sender.end_route;
    uint32_t flights = flies;
    for (int32_t ruled = sender.next; CR_RULES && ruled; ruled = world->senders[ruled].next)
        flights++;

    int32_t handle = near_count ? cr_transient_events(c, near_count) : 0;
    uint32_t flight = flights ? CR_ADD(&world->control->window[c->launch->parity].flight_count, flights) : 0;
    uint32_t entry = sender.reported ? CR_ADD(&world->control->log_count, 1U) : 0;
    uint32_t full = (near_count && !handle ? CR_FULL_TRANSIENT : 0) |
                    (flight + flights > world->flight_capacity ? CR_FULL_FLIGHTS : 0) |
                    (entry >= world->log_capacity ? CR_FULL_LOG : 0);

    cr_flight spike = {time, full ? -1 : CR_REPLICA(c) * world->source_count + source, near_end};
    if (flies && flight < world->flight_capacity)
        world->flights[c->launch->parity][flight++] = spike;
    for (int32_t ruled = sender.next; CR_RULES && ruled && flight < world->flight_capacity;
         ruled = world->senders[ruled].next) {
        cr_flight volley = {time, full ? -1 : ruled, 0};
        world->flights[c->launch->parity][flight++] = volley;
    }
    if (sender.reported && !(full & CR_FULL_LOG))
        world->log[entry] = spike;
    if (full) {
        cr_stall(c, full);
        return false;
    }
    CR_ROLLED
    for (int32_t route = sender.first_route; route < near_end; route++, handle--) {
        cr_route_event(world, c->launch, route, time, handle);
        cr_enqueue(c, world->routes[route].queue, handle);
    }
    return true;
}

#endif
