/* NEURON's event queues. Reading leaves their events in place. Writing removes the events that the model took
 * over, and inserts those that are pending at the end of the run. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A PatternStim, whose spikes up to `cursor` have gone into the model. */
typedef struct {
    SelfEvent event;
    PatternStim_Info *pattern;
    int cursor;
} live_pattern;

static void list_item(TQItem *item, int depth)
{
    (void)depth;
    CR_APPEND(&cr_process.snapshot->queue, &cr_process.snapshot->arena, cr_live_item,
              {item, cr_process.thread});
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

void cr_leave_event(cr_snapshot *snapshot, const TQItem *item, const char *what)
{
    if (item->t_ < snapshot->left.within_step) {
        snapshot->left.within_step = item->t_;
        snapshot->left.what = what;
    }
}

static void add_event(cr_snapshot *snapshot, cr_event event)
{
    cr_list_append(&snapshot->events, &snapshot->model->arena, &event, 1, sizeof event);
}

static void add_delivery(cr_snapshot *snapshot, int32_t connection, double time, double sent)
{
    if (snapshot->model->connections.mechanism[connection] >= 0)
        add_event(snapshot,
                  (cr_event){.kind = CR_EVENT_CONNECTION, .index = connection, .time = time, .sent = sent});
}

/* Adds the deliveries of a queued PreSyn. NEURON queues one on each thread for a spike whose NetCons all have
 * the same delay. */
static cr_status add_shared_delivery(cr_snapshot *snapshot, cr_live_item live, double sent, cr_error *err)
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
        add_delivery(snapshot, first + (int32_t)k, live.item->t_ + (netcon->delay_ - presyn->delay_), sent);
    }
    return CR_OK;
}

static void add_pattern(cr_snapshot *snapshot, const SelfEvent *event)
{
    PatternStim_Info *pattern = nrn.nrn_patternstim_info_ref(event->target_->prop->dparam);
    int k = pattern->index;
    for (; k < pattern->size && pattern->tvec[k] <= snapshot->until; k++) {
        const int32_t *source = cr_map_find(&snapshot->source_of_gid, pattern->gidvec[k]);
        if (source)
            add_event(snapshot, (cr_event){.kind = CR_EVENT_SPIKE,
                                           .index = *source,
                                           .time = pattern->tvec[k],
                                           .sent = fmin(snapshot->model->t, pattern->tvec[k])});
    }
    CR_APPEND(&snapshot->patterns, &snapshot->arena, live_pattern, {*event, pattern, k});
}

static cr_status add_self_event(cr_snapshot *snapshot, const TQItem *item, double sent, cr_error *err)
{
    const SelfEvent *self = (const SelfEvent *)item->data_;
    cr_event event = {.kind = CR_EVENT_SELF,
                      .index = cr_map_get(&snapshot->indices, (uintptr_t)self->weight_),
                      .movable = self->flag_ == 1 && self->movable_ && self->movable_->m_container == item,
                      .flag = self->flag_,
                      .time = item->t_,
                      .sent = sent};
    if (cr_find_point(snapshot, self->target_, &event.mechanism, &event.instance))
        add_event(snapshot, event);
    else if (self->target_->prop && strcmp(self->target_->ob->ctemplate->sym->name, "PatternStim") == 0)
        add_pattern(snapshot, self);
    else
        return cr_error_set(err, CR_ERR_INPUT,
                            "an event at %g ms is for a point process that is in no section", item->t_);
    return CR_OK;
}

static cr_status read_item(cr_snapshot *snapshot, cr_live_item live, double sent, cr_error *err)
{
    const TQItem *item = live.item;
    nrn_vptr vptr = *item->data_;
    if (vptr == nrn.vtables.PlayRecordEvent) /* left to play_record.c */
        return CR_OK;
    if (vptr == nrn.vtables.HocEvent) {
        if (((const HocEvent *)item->data_)->ppobj_)
            cr_leave_event(snapshot, item, "a CVode.event for a point process");
        else
            snapshot->left.after_step = fmin(snapshot->left.after_step, item->t_);
        return CR_OK;
    }
    if (vptr == nrn.vtables.NetCon && snapshot->model->bin_queue && item->cnt_ < 0) {
        /* It is outside the bins and arrives at its exact time, which the engine cannot do. */
        cr_leave_event(snapshot, item, "a NetCon.event under the bin queue");
        return CR_OK;
    }
    cr_list_append(&snapshot->taken, &snapshot->arena, &live, 1, sizeof live);
    if (vptr == nrn.vtables.SelfEvent)
        return add_self_event(snapshot, item, sent, err);
    if (vptr == nrn.vtables.PreSyn)
        return add_shared_delivery(snapshot, live, sent, err);
    if (vptr == nrn.vtables.NetParEvent)
        snapshot->left.exchanges = true;
    else if (vptr == nrn.vtables.NetCon && cr_map_get(&snapshot->indices, (uintptr_t)item->data_) >= 0)
        add_delivery(snapshot, cr_map_get(&snapshot->indices, (uintptr_t)item->data_), item->t_, sent);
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
    size_t count = snapshot->queue.count;
    for (size_t k = 0; k < count; k++) {
        /* NEURON keeps no time of sending. Made-up past times keep simultaneous events in order. */
        cr_live_item live = CR_ITEM(snapshot->queue, cr_live_item, k);
        CR_TRY(read_item(snapshot, live, fmin(model->t, live.item->t_) - (double)(count - k), err));
    }
    if (snapshot->events.count > INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "too many events are pending for one rank");
    model->events = snapshot->events.items;
    model->event_count = (int32_t)snapshot->events.count;
    return CR_OK;
}

/* The model's order of simultaneous events. */
static int compare_events(const void *left, const void *right)
{
    const cr_event *a = *(const cr_event *const *)left, *b = *(const cr_event *const *)right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->sent != b->sent)
        return a->sent < b->sent ? -1 : 1;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    if (a->kind == CR_EVENT_CONNECTION && a->index != b->index)
        return a->index - b->index;
    return (a > b) - (a < b);
}

cr_status cr_sort_events(cr_snapshot *snapshot, cr_error *err)
{
    const cr_model *model = snapshot->model;
    snapshot->sorted_events = CR_NEW(&snapshot->arena, const cr_event *, model->event_count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (int32_t e = 0; e < model->event_count; e++)
        snapshot->sorted_events[e] = &model->events[e];
    qsort((void *)snapshot->sorted_events, (size_t)model->event_count, sizeof(cr_event *), compare_events);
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

static void enqueue_delivery(const cr_snapshot *snapshot, NrnThread *thread, double time, void *event)
{
    TQueue *queue = nrn.net_cvode_instance_event_queue(thread);
    if (snapshot->model->bin_queue)
        nrn.TQueue_enqueue_bin(queue, fmax(time, queue->binq_->tt_), event);
    else
        nrn.TQueue_insert(queue, time, event);
}

/* Counts the events from `first` on that are one spike which NEURON would have queued as a PreSyn; 0 if there
 * is no such spike. Queueing it so matters to a script that then deletes or deactivates a NetCon. */
static int32_t count_shared_delivery(const cr_snapshot *snapshot, int32_t first)
{
    const cr_event *const *events = snapshot->sorted_events;
    const PreSyn *presyn = snapshot->netcons[events[first]->index]->src_;
    if (!presyn || !presyn->use_min_delay_)
        return 0;
    int32_t e = first;
    for (size_t k = 0; k < NRN_COUNT(presyn->dil_, void *); k++) {
        const NetCon *netcon = NRN_AT(presyn->dil_, NetCon *, k);
        if (!netcon->active_ || !netcon->target_)
            continue;
        if (e == snapshot->model->event_count || events[e]->kind != CR_EVENT_CONNECTION ||
            events[e]->time != events[first]->time || snapshot->netcons[events[e]->index] != netcon ||
            netcon->delay_ != presyn->delay_)
            return 0;
        e++;
    }
    return e - first;
}

/* Queues the delivery `first`, or the whole spike that begins there. Returns how many events that covers. */
static int32_t write_deliveries(const cr_snapshot *snapshot, int32_t first)
{
    const cr_event *event = snapshot->sorted_events[first];
    NetCon *netcon = snapshot->netcons[event->index];
    int32_t count = count_shared_delivery(snapshot, first);
    for (int k = 0; count && k < *nrn.nrn_nthread; k++)
        enqueue_delivery(snapshot, cr_neuron_thread(k), event->time, netcon->src_);
    if (!count)
        enqueue_delivery(snapshot, netcon->target_->_vnt, event->time, netcon);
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
}

void cr_write_events(const cr_snapshot *snapshot)
{
    for (int32_t e = 0; e < snapshot->model->event_count;) {
        const cr_event *event = snapshot->sorted_events[e];
        if (event->kind == CR_EVENT_SELF)
            write_self_event(snapshot, event);
        else if (event->kind == CR_EVENT_SPIKE)
            nrn.PreSyn_send(snapshot->presyns[event->index], event->time, *nrn.net_cvode_instance,
                            cr_neuron_thread(0));
        e += event->kind == CR_EVENT_CONNECTION ? write_deliveries(snapshot, e) : 1;
    }
    for (size_t k = 0; k < snapshot->patterns.count; k++) {
        const live_pattern *live = &CR_ITEM(snapshot->patterns, live_pattern, k);
        live->pattern->index = live->cursor;
        if (live->cursor < live->pattern->size)
            nrn.nrn_net_send(live->event.movable_, NULL, live->event.target_,
                             live->pattern->tvec[live->cursor], 1);
    }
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

void cr_neuron_flush_exchange(void)
{
    if (cr_neuron_exchange_is_scheduled()) /* otherwise NEURON has no buffers for an exchange */
        nrn.nrn_spike_exchange(cr_neuron_thread(0));
}
