/* The order of simultaneous events, to and from NEURON's queues. A queue holds its events in order, but says
 * nothing of their order against another thread's or rank's. So what a snapshot wrote is remembered, and the
 * next one takes the lineages over if it finds the queues as they were left. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const void *subject; /* see subject_of */
    int thread;
    int32_t origin;
    double time, sent;
    const cr_lineage *lineage;
} written_event;

/* What tells an event from others at its time. NULL for the kinds that a snapshot does not queue in order. */
static const void *subject_of(const cr_snapshot *snapshot, const TQItem *item)
{
    nrn_vptr vptr = *item->data_;
    if (vptr == nrn.vtables.HocEvent || vptr == nrn.vtables.NetParEvent)
        return NULL;
    if (vptr != nrn.vtables.SelfEvent)
        return item->data_;
    const Point_process *target = ((const SelfEvent *)item->data_)->target_;
    int32_t mechanism, instance;
    return cr_find_point(snapshot, target, &mechanism, &instance) ? target : NULL;
}

/* False, and the items' orders are spoilt, unless the queues hold just what was written. */
static bool recall(cr_snapshot *snapshot)
{
    const cr_list *written = &cr_process.written.events;
    if (!written->count || cr_process.written.t != snapshot->model->t)
        return false;
    size_t next = 0, found = 0;
    for (size_t k = 0; k < snapshot->queue.count; k++) {
        cr_live_item *live = &CR_ITEM(snapshot->queue, cr_live_item, k);
        const void *subject = subject_of(snapshot, live->item);
        next = k && live->thread == live[-1].thread ? next : 0;
        live->sent = fmin(snapshot->model->t, live->item->t_);
        if (!subject)
            continue;
        while (next < written->count &&
               cr_neuron_thread(CR_ITEM(*written, written_event, next).thread) != live->thread)
            next++;
        const written_event *event = next < written->count ? &CR_ITEM(*written, written_event, next++) : NULL;
        if (!event || event->subject != subject || event->time != live->item->t_)
            return false;
        live->sent = event->sent;
        live->origin = event->origin;
        if (event->lineage)
            live->lineage = cr_arena_copy(&snapshot->model->arena, event->lineage, 1, sizeof *event->lineage);
        found++;
    }
    return found == written->count;
}

/* The order of finitialize: plays are started, then processes, and then come the events that follow. */
enum { FIRST_SOURCE = 1 << 20, AFTER_SOURCES = 1 << 30 };

/* How many mechanisms with a NET_RECEIVE NEURON initialises before the type `number`; for -1, all. */
static int32_t receivers_before(int number)
{
    int32_t count = 0;
    for (int artificial = 0; artificial < 2; artificial++)
        for (int k = 0; k < *nrn.n_memb_func; k++) {
            int other = (*nrn.memb_order_)[k];
            if (other < NRN_CAP || !!(*nrn.nrn_is_artificial_)[other] != artificial)
                continue;
            if (other == number)
                return count;
            count += (*nrn.pnt_receive)[other] != NULL;
        }
    return count;
}

/* Orders detectors, or the processes of one mechanism. With one thread that is NEURON's order. With more, the
 * order of creation stands in for it, and between ranks that of the gids. */
static int32_t number_among_peers(const cr_snapshot *snapshot, int32_t index)
{
    const cr_source *source = &snapshot->model->sources[index];
    if (*nrn.nrnmpi_numprocs > 1)
        return source->gid < 0 ? 0 : source->gid;
    if (source->kind != CR_SOURCE_PROCESS)
        return index;
    return *nrn.nrn_nthread > 1 ? snapshot->presyns[index]->osrc_->index : source->ref.index;
}

static int64_t key_of_process(int32_t mechanism, int32_t instance)
{
    return (int64_t)mechanism << 32 | instance;
}

/* Gives each source its origin, and maps the processes among them to their sources. */
static cr_status set_origins(cr_snapshot *snapshot, cr_map *processes, cr_error *err)
{
    cr_model *model = snapshot->model;
    int32_t room = (AFTER_SOURCES - FIRST_SOURCE) / (receivers_before(-1) + 1);
    int32_t *first = CR_NEW(&snapshot->arena, int32_t, model->mechanism_count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (int32_t m = 0; m < model->mechanism_count; m++)
        first[m] = room * (1 + receivers_before(snapshot->mechanisms[m].type->number));
    for (int32_t s = 0; s < model->source_count; s++) {
        cr_source *source = &model->sources[s];
        source->origin = FIRST_SOURCE + number_among_peers(snapshot, s) % room;
        if (source->kind != CR_SOURCE_PROCESS)
            continue;
        source->origin += first[source->ref.owner];
        cr_map_put(processes, &snapshot->arena, key_of_process(source->ref.owner, source->ref.index), s);
        snapshot->has_processes = true;
    }
    return cr_snapshot_check_memory(snapshot, err);
}

/* A source's NetCons on different ranks have no order, so their targets' gids give them one. It matters only
 * where the target passes the event on. */
static void place_by_gid(cr_model *model, const cr_map *processes)
{
    cr_connections *all = &model->connections;
    for (int32_t c = 0; c < all->count; c++) {
        int32_t target = all->mechanism[c] < 0
                             ? -1
                             : cr_map_get(processes, key_of_process(all->mechanism[c], all->instance[c]));
        all->place[c] = target < 0 ? 0 : (model->sources[target].gid + 1) % (CR_MAX_PLACE + 1);
    }
}

/* finitialize serves a play's events at time 0, and so queues its next, before it runs INITIAL. */
static bool precedes_processes(const PlayRecord *plr)
{
    const VecPlayStep *play = (const VecPlayStep *)plr;
    if (plr->vptr != nrn.vtables.VecPlayStep)
        return false;
    int served = play->current_index_;
    if (!served || !play->t_)
        return served <= 1;
    return (size_t)served <= NRN_VECTOR_SIZE(play->t_) && NRN_VECTOR_DATA(play->t_)[served - 1] <= 0;
}

/* The origin that an event would have after finitialize, whichever others share its queue. */
static int32_t own_origin(const cr_snapshot *snapshot, const cr_map *processes, const TQItem *item)
{
    if (*item->data_ == nrn.vtables.PlayRecordEvent)
        return precedes_processes(((const PlayRecordEvent *)item->data_)->plr_) ? 0 : AFTER_SOURCES;
    int32_t mechanism, instance;
    if (*item->data_ != nrn.vtables.SelfEvent ||
        !cr_find_point(snapshot, ((const SelfEvent *)item->data_)->target_, &mechanism, &instance))
        return 0;
    int32_t source = cr_map_get(processes, key_of_process(mechanism, instance));
    return source < 0 ? 0 : snapshot->model->sources[source].origin;
}

static bool are_tied(const cr_live_item *a, const cr_live_item *b)
{
    return a->thread == b->thread && a->item->t_ == b->item->t_;
}

cr_status cr_order_queue(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    cr_map processes = {0};
    CR_TRY(set_origins(snapshot, &processes, err));
    if (*nrn.nrnmpi_numprocs > 1)
        place_by_gid(model, &processes);
    if (recall(snapshot))
        return CR_OK;
    /* The events become roots, sent before all that is to come. Their origins rise along the queue, and as
     * far as that allows are their own, which mean the same on every thread and rank. */
    cr_live_item *queue = snapshot->queue.items;
    bool process_follows = false;
    for (size_t k = snapshot->queue.count; k-- > 0;) {
        process_follows &= k + 1 < snapshot->queue.count && are_tied(&queue[k], &queue[k + 1]);
        int32_t own = own_origin(snapshot, &processes, queue[k].item);
        queue[k].origin = own == AFTER_SOURCES && process_follows ? 0 : own;
        process_follows |= own > 0 && own < AFTER_SOURCES;
    }
    for (size_t k = 0; k < snapshot->queue.count; k++) {
        cr_live_item *live = &queue[k];
        int32_t least = k && are_tied(live - 1, live) ? live[-1].origin + 1 : 1;
        live->origin = live->origin > least ? live->origin : least;
        live->lineage = NULL;
        live->sent = fmin(model->t, live->item->t_) - 1;
        if (cr_is_binned(snapshot, live->item)) /* a bin lists the latest first */
            live->sent -= (double)k;
    }
    return CR_OK;
}

void cr_forget_written_events(void)
{
    cr_arena_release(&cr_process.written.arena);
    cr_process.written.events = (cr_list){0};
}

void cr_remember_written(const cr_snapshot *snapshot, const NrnThread *thread, const void *subject,
                         const cr_event *event)
{
    if (!snapshot->has_processes || snapshot->model->bin_queue) /* the queues then say all that is known */
        return;
    cr_arena *arena = &cr_process.written.arena;
    const cr_lineage *lineage =
        event->lineage ? cr_arena_copy(arena, event->lineage, 1, sizeof *lineage) : NULL;
    CR_APPEND(&cr_process.written.events, arena, written_event,
              {subject, thread->id, event->origin, event->time, event->sent, lineage});
    cr_process.written.t = arena->refused ? NAN : snapshot->model->t;
}

/* The order in which two events were sent, as the engine has it. */
static int by_sending(const cr_outgoing *left, const cr_outgoing *right)
{
    const cr_event *a = left->event, *b = right->event;
    if (a->sent != b->sent)
        return a->sent < b->sent ? -1 : 1;
    if (!a->lineage != !b->lineage)
        return a->lineage ? 1 : -1;
    int order = a->lineage ? cr_lineage_compare(a->lineage, b->lineage) : a->origin - b->origin;
    if (order)
        return order;
    if (left->kind != right->kind)
        return (int)left->kind - (int)right->kind;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    if (a->kind == CR_EVENT_CONNECTION && a->index != b->index)
        return a->index - b->index;
    return (a > b) - (a < b);
}

/* Events enter a queue from the earliest on, since an earlier one would send the first to the back of its
 * ties. They enter the bins as they were sent. */
static int by_entry(const void *left, const void *right)
{
    const cr_outgoing *a = left, *b = right;
    if (a->binned != b->binned)
        return a->binned - b->binned;
    if (!a->binned && a->event->time != b->event->time)
        return a->event->time < b->event->time ? -1 : 1;
    return by_sending(a, b);
}

static void add_outgoing(cr_snapshot *snapshot, cr_outgoing_kind kind, cr_event event)
{
    CR_APPEND(&snapshot->outgoing, &snapshot->arena, cr_outgoing,
              {cr_arena_copy(&snapshot->arena, &event, 1, sizeof event), kind, false});
}

static void add_play_record(cr_snapshot *snapshot, int32_t index, double time, const cr_sending *sending)
{
    const cr_lineage *lineage = &sending->lineage;
    add_outgoing(snapshot, CR_OUT_PLAY_RECORD,
                 (cr_event){.index = index,
                            .origin = (int32_t)lineage->origin,
                            .time = time,
                            .sent = sending->sent,
                            .lineage = cr_has_ancestors(lineage) ? lineage : NULL});
}

cr_status cr_sort_events(cr_snapshot *snapshot, cr_error *err)
{
    const cr_model *model = snapshot->model;
    snapshot->outgoing.count = 0;
    for (const cr_event *e = model->events; e && e < model->events + model->event_count; e++)
        CR_APPEND(&snapshot->outgoing, &snapshot->arena, cr_outgoing,
                  {e, CR_OUT_EVENT, model->bin_queue && e->kind == CR_EVENT_CONNECTION});
    for (int32_t k = 0; k < model->play_count; k++) {
        const cr_play *play = &model->plays[k];
        NrnThread *thread;
        if (play->pending && cr_play_record_event(snapshot, k, &thread))
            add_play_record(snapshot, k, play->times[play->cursor], &play->sending);
    }
    for (int32_t k = 0; k < model->sampler_count; k++) {
        const cr_sampler *sampler = &model->samplers[k];
        if (sampler->cursor < sampler->count)
            add_play_record(snapshot, model->play_count + k, sampler->times[sampler->cursor],
                            &sampler->sending);
    }
    for (size_t k = 0; k < snapshot->passed.count; k++) {
        const cr_live_item *live = &CR_ITEM(snapshot->passed, cr_passed_event, k).live;
        add_outgoing(snapshot, CR_OUT_PASSED,
                     (cr_event){.index = (int32_t)k,
                                .origin = live->origin,
                                .time = CR_ITEM(snapshot->passed, cr_passed_event, k).time,
                                .sent = live->sent,
                                .lineage = live->lineage});
    }
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    if (snapshot->outgoing.count)
        qsort(snapshot->outgoing.items, snapshot->outgoing.count, sizeof(cr_outgoing), by_entry);
    return CR_OK;
}
