/* NEURON's event queues. Reading leaves their events in place. Writing removes the events that the model took
 * over, and inserts those that are pending at the end of the run. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FROM_PATTERN = 1 }; /* in cr_event.flag, which a spike has no other use for */

/* A PatternStim, whose spikes up to `cursor` have gone into the model. */
typedef struct {
    SelfEvent event;
    double time; /* of the event */
    PatternStim_Info *pattern;
    int cursor;
} live_pattern;

static void list_item(TQItem *item, int depth)
{
    (void)depth;
    CR_APPEND(&cr_process.snapshot->queue, &cr_process.snapshot->arena, cr_live_item,
              {.item = item, .thread = cr_process.thread});
}

cr_status cr_list_queue(cr_snapshot *snapshot, cr_error *err)
{
    if (snapshot->ignores_queue)
        return CR_OK;
    cr_process.snapshot = snapshot;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        cr_process.thread = cr_neuron_thread(k);
        nrn.nrn_interthread_enqueue(cr_process.thread);
        nrn.TQueue_forall_callback(nrn.net_cvode_instance_event_queue(cr_process.thread), list_item);
    }
    cr_process.snapshot = NULL;
    for (size_t k = 0; k < snapshot->queue.count; k++) {
        const nrn_vptr *event = CR_ITEM(snapshot->queue, cr_live_item, k).item->data_;
        const void *named =
            *event == nrn.vtables.SelfEvent ? ((const SelfEvent *)event)->weight_ : (const void *)event;
        if (named)
            cr_map_put(&snapshot->indices, &snapshot->arena, (uintptr_t)named, -1);
    }
    return cr_snapshot_check_memory(snapshot, err);
}

void cr_leave_event(cr_snapshot *snapshot, cr_live_item live, const char *what)
{
    if (*live.item->data_ != nrn.vtables.HocEvent) {
        cr_list_append(&snapshot->taken, &snapshot->arena, &live, 1, sizeof live);
        CR_APPEND(&snapshot->passed, &snapshot->arena, cr_passed_event,
                  {live, live.item->data_, live.item->t_});
    }
    if (live.item->t_ < snapshot->left.within_step) {
        snapshot->left.within_step = live.item->t_;
        snapshot->left.what = what;
    }
}

/* An event with the time and the order of an item. */
static cr_event event_of(cr_live_item live, cr_event_kind kind, int32_t index)
{
    return (cr_event){kind,
                      index,
                      .origin = live.origin,
                      .time = live.item->t_,
                      .sent = live.sent,
                      .lineage = live.lineage};
}

static void add_event(cr_snapshot *snapshot, cr_event event)
{
    cr_list_append(&snapshot->events, &snapshot->model->arena, &event, 1, sizeof event);
}

static void add_delivery(cr_snapshot *snapshot, cr_live_item live, int32_t connection, double later)
{
    cr_event event = event_of(live, CR_EVENT_CONNECTION, connection);
    event.time += later;
    if (snapshot->model->connections.mechanism[connection] >= 0)
        add_event(snapshot, event);
}

/* Adds the deliveries of a queued PreSyn. NEURON queues one on each thread for a spike whose NetCons all have
 * the same delay. */
static cr_status add_shared_delivery(cr_snapshot *snapshot, cr_live_item live, cr_error *err)
{
    const PreSyn *presyn = (const PreSyn *)live.item->data_;
    int32_t first = cr_map_get(&snapshot->indices, (uintptr_t)presyn);
    for (size_t k = 0; first >= 0 && k < NRN_COUNT(presyn->dil_, void *); k++) {
        const NetCon *netcon = NRN_AT(presyn->dil_, NetCon *, k);
        if (!netcon->active_ || !netcon->target_ || netcon->target_->_vnt != live.thread)
            continue;
        if (netcon->delay_ < presyn->delay_)
            return cr_error_set(err, CR_ERR_INPUT,
                                "the delay of %s was shortened while a spike was on its way",
                                nrn.hoc_object_name(netcon->obj_));
        add_delivery(snapshot, live, first + (int32_t)k, netcon->delay_ - presyn->delay_);
    }
    return CR_OK;
}

static void add_pattern(cr_snapshot *snapshot, const SelfEvent *event, double time)
{
    PatternStim_Info *pattern = nrn.nrn_patternstim_info_ref(event->target_->prop->dparam);
    int k = pattern->index;
    for (; k < pattern->size && pattern->tvec[k] <= snapshot->until; k++) {
        const int32_t *source = cr_map_find(&snapshot->source_of_gid, pattern->gidvec[k]);
        if (source)
            add_event(snapshot, (cr_event){.kind = CR_EVENT_SPIKE,
                                           .index = *source,
                                           .flag = FROM_PATTERN,
                                           .time = pattern->tvec[k],
                                           .sent = fmin(snapshot->model->t, pattern->tvec[k])});
    }
    CR_APPEND(&snapshot->patterns, &snapshot->arena, live_pattern, {*event, time, pattern, k});
}

static cr_status add_self_event(cr_snapshot *snapshot, cr_live_item live, cr_error *err)
{
    const TQItem *item = live.item;
    const SelfEvent *self = (const SelfEvent *)item->data_;
    cr_event event = event_of(live, CR_EVENT_SELF, cr_map_get(&snapshot->indices, (uintptr_t)self->weight_));
    event.movable = self->flag_ == 1 && self->movable_ && self->movable_->m_container == item;
    event.flag = self->flag_;
    if (cr_find_point(snapshot, self->target_, &event.mechanism, &event.instance))
        add_event(snapshot, event);
    else if (self->target_->prop && strcmp(self->target_->ob->ctemplate->sym->name, "PatternStim") == 0)
        add_pattern(snapshot, self, item->t_);
    else
        return cr_error_set(err, CR_ERR_INPUT,
                            "an event at %g ms is for a point process that is in no section", item->t_);
    return CR_OK;
}

static cr_status read_item(cr_snapshot *snapshot, cr_live_item live, cr_error *err)
{
    const TQItem *item = live.item;
    nrn_vptr vptr = *item->data_;
    if (vptr == nrn.vtables.PlayRecordEvent) /* left to play_record.c */
        return CR_OK;
    if (vptr == nrn.vtables.HocEvent) {
        if (cr_is_binned(snapshot, item)) /* only NEURON's own steps move the bins on */
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "CVode.event is not supported with both the bin queue and several threads");
        if (((const HocEvent *)item->data_)->ppobj_)
            cr_leave_event(snapshot, live, "a CVode.event for a point process");
        else
            snapshot->left.after_step = fmin(snapshot->left.after_step, item->t_);
        return CR_OK;
    }
    if (vptr == nrn.vtables.NetCon && snapshot->model->bin_queue && !cr_is_binned(snapshot, item)) {
        /* It is outside the bins and arrives at its exact time, which the engine cannot do. */
        cr_leave_event(snapshot, live, "a NetCon.event under the bin queue");
        return CR_OK;
    }
    cr_list_append(&snapshot->taken, &snapshot->arena, &live, 1, sizeof live);
    if (vptr == nrn.vtables.SelfEvent)
        return add_self_event(snapshot, live, err);
    if (vptr == nrn.vtables.PreSyn)
        return add_shared_delivery(snapshot, live, err);
    if (vptr == nrn.vtables.NetParEvent)
        snapshot->left.exchange = live.thread == cr_neuron_thread(0) ? item->data_ : snapshot->left.exchange;
    else if (vptr == nrn.vtables.NetCon && cr_map_get(&snapshot->indices, (uintptr_t)item->data_) >= 0)
        add_delivery(snapshot, live, cr_map_get(&snapshot->indices, (uintptr_t)item->data_), 0);
    else
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "NEURON's queue has an event at %g ms that is of an unknown kind, or whose object has "
            "been deleted",
            item->t_);
    return CR_OK;
}

cr_status cr_read_events(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    for (size_t k = 0; k < snapshot->queue.count; k++)
        CR_TRY(read_item(snapshot, CR_ITEM(snapshot->queue, cr_live_item, k), err));
    if (snapshot->events.count > INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "too many events are pending for one rank");
    model->events = snapshot->events.items;
    model->event_count = (int32_t)snapshot->events.count;
    return CR_OK;
}

static void ignore_event(Point_process *point, double *weights, double flag)
{
    (void)point, (void)weights, (void)flag;
}

/* Frees a SelfEvent. NEURON returns one to its pool only on delivery, so it is delivered while the target's
 * NET_RECEIVE is swapped for a function that does nothing. */
static void release_self_event(SelfEvent *event, const TQItem *item)
{
    if (event->movable_ && event->movable_->m_container == item)
        event->movable_->m_container = NULL;
    nrn_receive_function **receiver = &(*nrn.pnt_receive)[event->target_->prop->_type], *own = *receiver;
    *receiver = ignore_event;
    errno = 0;
    nrn.SelfEvent_call_net_receive(event, *nrn.net_cvode_instance);
    *receiver = own;
}

void cr_clear_queue(const cr_snapshot *snapshot)
{
    for (size_t k = 0; k < snapshot->taken.count; k++) {
        cr_live_item live = CR_ITEM(snapshot->taken, cr_live_item, k);
        if (*live.item->data_ == nrn.vtables.SelfEvent)
            release_self_event((SelfEvent *)live.item->data_, live.item);
        nrn.TQueue_remove(nrn.net_cvode_instance_event_queue(live.thread), live.item);
    }
    for (int k = 0; snapshot->model->bin_queue && k < *nrn.nrn_nthread; k++)
        nrn.net_cvode_instance_event_queue(cr_neuron_thread(k))->binq_->tt_ = *nrn.t - 0.5 * snapshot->dt;
}

static void enqueue(const cr_snapshot *snapshot, NrnThread *thread, const cr_outgoing *out, void *data)
{
    TQueue *queue = nrn.net_cvode_instance_event_queue(thread);
    if (out->binned)
        nrn.TQueue_enqueue_bin(queue, fmax(out->event->time, queue->binq_->tt_), data);
    else
        nrn.TQueue_insert(queue, out->event->time, data);
    cr_remember_written(snapshot, thread, data, out->event);
}

static bool is_delivery(const cr_outgoing *out)
{
    return out->kind == CR_OUT_EVENT && out->event->kind == CR_EVENT_CONNECTION;
}

/* Counts the events from `first` on that are one spike which NEURON would have queued as a PreSyn; 0 if there
 * is no such spike. Queueing it so matters to a script that then deletes or deactivates a NetCon. */
static size_t count_shared_delivery(const cr_snapshot *snapshot, const cr_outgoing *first,
                                    const cr_outgoing *end)
{
    const PreSyn *presyn = snapshot->netcons[first->event->index]->src_;
    if (!presyn || !presyn->use_min_delay_)
        return 0;
    const cr_outgoing *out = first;
    for (size_t k = 0; k < NRN_COUNT(presyn->dil_, void *); k++) {
        const NetCon *netcon = NRN_AT(presyn->dil_, NetCon *, k);
        if (!netcon->active_ || !netcon->target_)
            continue;
        if (out == end || !is_delivery(out) || out->event->time != first->event->time ||
            snapshot->netcons[out->event->index] != netcon || netcon->delay_ != presyn->delay_)
            return 0;
        out++;
    }
    return (size_t)(out - first);
}

/* Queues the delivery `first`, or the whole spike that begins there. Returns how many events that covers. */
static size_t write_deliveries(const cr_snapshot *snapshot, const cr_outgoing *first, const cr_outgoing *end)
{
    NetCon *netcon = snapshot->netcons[first->event->index];
    size_t count = count_shared_delivery(snapshot, first, end);
    for (int k = 0; count && k < *nrn.nrn_nthread; k++)
        enqueue(snapshot, cr_neuron_thread(k), first, netcon->src_);
    if (!count)
        enqueue(snapshot, netcon->target_->_vnt, first, netcon);
    return count ? count : 1;
}

static void write_self_event(const cr_snapshot *snapshot, const cr_event *event)
{
    const cr_live_mechanism *live = &snapshot->mechanisms[event->mechanism];
    Point_process *point = cr_point_at(live, event->instance);
    /* NetCon.event can send a flag to a cell that never calls net_send, and so has no netsend dparam. */
    Datum *netsend = live->type->netsend_dparam >= 0
                         ? &live->pdata[event->instance][live->type->netsend_dparam]
                         : &cr_process.spare_netsend;
    void *movable = netsend->m_container;
    double *weights = event->index >= 0 ? snapshot->netcons[event->index]->weight_ : NULL;
    nrn.nrn_net_send(netsend, weights, point, fmax(event->time, *nrn.t), event->flag);
    if (!event->movable)
        netsend->m_container = movable;
    cr_remember_written(snapshot, point->_vnt, point, event);
}

/* Sending a spike records it, so a recorded one that the run has not reached goes back to its PatternStim. */
static bool is_left_to_pattern(const cr_snapshot *snapshot, const cr_event *spike)
{
    return snapshot->records_inputs && spike->flag == FROM_PATTERN;
}

static void write_one(const cr_snapshot *snapshot, const cr_outgoing *out)
{
    const cr_event *event = out->event;
    if (out->kind == CR_OUT_PASSED) {
        const cr_passed_event *passed = &CR_ITEM(snapshot->passed, cr_passed_event, event->index);
        enqueue(snapshot, passed->live.thread, out, passed->data);
    } else if (out->kind == CR_OUT_PLAY_RECORD) {
        NrnThread *thread;
        PlayRecordEvent *data = cr_play_record_event(snapshot, event->index, &thread);
        enqueue(snapshot, thread, out, data);
    } else if (event->kind == CR_EVENT_SELF) {
        write_self_event(snapshot, event);
    } else if (!is_left_to_pattern(snapshot, event)) {
        nrn.PreSyn_send(snapshot->presyns[event->index], event->time, *nrn.net_cvode_instance,
                        cr_neuron_thread(0));
    }
}

/* How many spikes NEURON's PatternStim has sent by time `t`. Each of its events sends a group, ahead of time.
 */
static int sent_by(const live_pattern *live, double t)
{
    enum { LEAST_GROUP = 102 };
    const PatternStim_Info *pattern = live->pattern;
    int sent = pattern->index;
    for (double now = live->time; sent < pattern->size && now <= t;) {
        for (int end = sent + LEAST_GROUP;
             sent < pattern->size && (sent < end || pattern->tvec[sent] <= now);)
            sent++;
        now = sent < pattern->size ? pattern->tvec[sent] : now;
    }
    return sent;
}

/* Only a record can tell that spikes were sent ahead. `first_left` (ms) is the first that is left to a
 * PatternStim. */
static void write_pattern(const cr_snapshot *snapshot, const live_pattern *live, double first_left)
{
    PatternStim_Info *pattern = live->pattern;
    int sent = snapshot->records_inputs ? sent_by(live, snapshot->model->t) : 0, taken = live->cursor;
    while (snapshot->records_inputs && taken > pattern->index && pattern->tvec[taken - 1] >= first_left)
        taken--;
    for (pattern->index = taken; pattern->index < sent; pattern->index++)
        nrn.nrn_fake_fire(pattern->gidvec[pattern->index], pattern->tvec[pattern->index], 0);
    if (pattern->index < pattern->size)
        nrn.nrn_net_send(live->event.movable_, NULL, live->event.target_, pattern->tvec[pattern->index], 1);
}

void cr_write_events(const cr_snapshot *snapshot)
{
    cr_forget_written_events();
    const cr_outgoing *all = snapshot->outgoing.items;
    for (size_t k = 0, count = snapshot->outgoing.count; k < count;) {
        if (is_delivery(all + k))
            k += write_deliveries(snapshot, all + k, all + count);
        else
            write_one(snapshot, all + k++);
    }
    double first_left = INFINITY;
    for (const cr_event *event = snapshot->model->events;
         event < snapshot->model->events + snapshot->model->event_count; event++)
        if (event->kind == CR_EVENT_SPIKE && is_left_to_pattern(snapshot, event))
            first_left = fmin(first_left, event->time);
    for (size_t k = 0; k < snapshot->patterns.count; k++)
        write_pattern(snapshot, &CR_ITEM(snapshot->patterns, live_pattern, k), first_left);
}

static void note_exchange(TQItem *item, int depth)
{
    (void)depth;
    if (*item->data_ == nrn.vtables.NetParEvent)
        cr_process.exchange = item;
}

static TQItem *find_exchange(NrnThread *thread)
{
    cr_process.exchange = NULL;
    nrn.TQueue_forall_callback(nrn.net_cvode_instance_event_queue(thread), note_exchange);
    return cr_process.exchange;
}

bool cr_neuron_exchange_is_scheduled(void)
{
    return find_exchange(cr_neuron_thread(0)) != NULL;
}

void cr_neuron_cancel_exchange(void)
{
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        TQItem *item = find_exchange(cr_neuron_thread(k));
        if (item)
            nrn.TQueue_remove(nrn.net_cvode_instance_event_queue(cr_neuron_thread(k)), item);
    }
}

/* Restoring queues each thread's event at once, and tells spike_compress from when its times count. */
void cr_neuron_resume_exchange(void *event)
{
    nrn.NetParEvent_savestate_restore(event, *nrn.t, *nrn.net_cvode_instance);
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        NrnThread *thread = cr_neuron_thread(k);
        TQItem *item = find_exchange(thread);
        void *own = item->data_;
        nrn.TQueue_remove(nrn.net_cvode_instance_event_queue(thread), item);
        nrn.NetParEvent_send(own, *nrn.t, *nrn.net_cvode_instance, thread);
    }
}

void cr_neuron_flush_exchange(void)
{
    if (cr_neuron_exchange_is_scheduled()) /* otherwise NEURON has no buffers for an exchange */
        nrn.nrn_spike_exchange(cr_neuron_thread(0));
}
