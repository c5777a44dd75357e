/* The leader's share of a load and of an advance: it merges the members' models, and tells each of its own
 * results. */
#include "coreengine/base/clock.h"
#include "coreengine/runtime/group.h"
#include "coreengine/runtime/spike_sort.h"

static const char purpose[] = "the ranks that share the GPU";
static const double progress_seconds = 0.01; /* between two news of progress, each of which wakes a member */

static bool same_settings(const cr_model *a, const cr_model *b)
{
    return a->t == b->t && a->dt == b->dt && a->step == b->step && a->secondorder == b->secondorder &&
           a->random_index == b->random_index && a->bin_queue == b->bin_queue;
}

/* A member hears of its own sources, and of the others' that it records. */
static cr_list list_listeners(cr_leader *leader)
{
    cr_list listeners = {0};
    for (int32_t k = 0; k < leader->group.size; k++) {
        const cr_model *model = leader->seats[k].model;
        for (int32_t s = 0; s < model->source_count; s++) {
            bool is_owner = model->sources[s].kind != CR_SOURCE_EXTERNAL;
            if (is_owner || model->sources[s].recorded)
                CR_APPEND(&listeners, &leader->loaded, cr_listener, {k, s, is_owner});
        }
    }
    return listeners;
}

static cr_status index_listeners(cr_leader *leader, cr_list listeners, cr_arena *scratch, cr_error *err)
{
    int32_t *sources = CR_NEW(scratch, int32_t, listeners.count);
    CR_TRY(cr_arena_check(scratch, purpose, err));
    leader->listeners = listeners.items;
    for (size_t k = 0; k < listeners.count; k++)
        sources[k] = leader->parts[leader->listeners[k].seat].source[leader->listeners[k].source];
    leader->by_source =
        cr_buckets_make(&leader->loaded, sources, (int32_t)listeners.count, leader->whole->source_count);
    return cr_arena_check(&leader->loaded, purpose, err);
}

static cr_intent joint_intent(const cr_leader *leader, cr_arena *scratch)
{
    cr_intent all = {.is_brief = true};
    cr_list driven = {0};
    for (int32_t k = 0; k < leader->group.size; k++) {
        const cr_intent *own = &leader->seats[k].intent;
        all.pauses |= own->pauses;
        all.is_brief &= own->is_brief;
        for (int32_t d = 0; d < own->driven_count; d++)
            CR_APPEND(&driven, scratch, cr_ref, cr_ref_in_whole(&leader->parts[k], own->driven[d]));
    }
    all.driven = driven.items;
    all.driven_count = (int32_t)driven.count;
    return all;
}

static cr_status merge(cr_leader *leader, cr_intent *intent, cr_arena *scratch, cr_error *err)
{
    int32_t count = leader->group.size;
    cr_model **models = CR_NEW(scratch, cr_model *, count);
    leader->parts = CR_NEW(&leader->loaded, cr_part, count);
    cr_list listeners = list_listeners(leader);
    CR_TRY(cr_arena_check(&leader->loaded, purpose, err));
    for (cr_seat *seat = leader->seats; seat < leader->seats + count; seat++) {
        if (!same_settings(seat->model, leader->seats->model))
            return cr_error_set(
                err, CR_ERR_UNSUPPORTED,
                "they differ in t, dt, secondorder, the bin queue or Random123's global index");
        seat->intent.driven =
            cr_arena_copy(scratch, seat->intent.driven, (size_t)seat->intent.driven_count, sizeof(cr_ref));
    }
    CR_TRY(cr_arena_check(scratch, purpose, err));
    for (int32_t k = 0; k < count; k++) {
        models[k] = leader->seats[k].model;
        leader->seats[k].model = NULL;
    }
    CR_TRY(cr_model_merge_parts(models, count, &leader->loaded, leader->parts, &leader->whole, err));
    *intent = joint_intent(leader, scratch);
    CR_TRY(index_listeners(leader, listeners, scratch, err));
    return leader->engine ? CR_OK : cr_engine_create(&leader->options, &leader->engine, err);
}

static void drop_whole(cr_leader *leader)
{
    cr_leader_forget_state(leader);
    cr_model_destroy(leader->whole);
    leader->whole = NULL;
    cr_arena_release(&leader->loaded);
}

static void unload(cr_leader *leader)
{
    cr_engine_unload(leader->engine);
    drop_whole(leader);
    for (cr_seat *seat = leader->seats; seat < leader->seats + leader->group.size; seat++) {
        cr_model_destroy(seat->model);
        seat->model = NULL;
    }
}

void cr_leader_unload(cr_leader *leader)
{
    pthread_mutex_lock(&leader->lock);
    unload(leader);
    pthread_mutex_unlock(&leader->lock);
}

/* What is added up over the ranks is counted as the leader's. */
static void end(cr_leader *leader, cr_status status)
{
    if (status != CR_OK)
        unload(leader);
    cr_engine_stats stats = status == CR_OK ? cr_engine_statistics(leader->engine) : (cr_engine_stats){0};
    cr_pause pause = status == CR_OK ? cr_engine_pause(leader->engine) : CR_BETWEEN_STEPS;
    for (cr_seat *seat = leader->seats; seat < leader->seats + leader->group.size; seat++) {
        CR_SEND(seat->channel, ((cr_news){.kind = CR_NEWS_END}));
        CR_SEND(seat->channel, stats);
        CR_SEND(seat->channel, pause);
        cr_channel_flush(seat->channel);
        stats.events = stats.tiles = stats.compilations = 0;
        stats.host_bytes = stats.device_bytes = 0;
    }
}

cr_status cr_leader_load(cr_leader *leader, cr_error *err)
{
    CR_SCRATCH(scratch);
    cr_load load = {.part_count = leader->group.size};
    pthread_mutex_lock(&leader->lock);
    drop_whole(leader);
    cr_status status =
        cr_exchange_agree(leader->group.leaders, merge(leader, &load.intent, &scratch, err), err);
    load.model = leader->whole;
    load.parts = leader->parts;
    if (status == CR_OK)
        status = cr_engine_prepare(leader->engine, load, err);
    end(leader, status);
    pthread_mutex_unlock(&leader->lock);
    return status;
}

typedef struct {
    cr_leader *leader;
    const cr_observer *own;
    int64_t number;
    double told; /* when the members last got news of progress */
} run;

static cr_status pass_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    const run *r = context;
    const cr_leader *leader = r->leader;
    CR_SCRATCH(scratch);
    cr_list *lists = CR_NEW(&scratch, cr_list, leader->group.size);
    bool is_sorted = true; /* a spike without its gid has another place among those of its time */
    for (const cr_spike *spike = spikes; lists && spike < spikes + count; spike++)
        for (int32_t k = 0; k < cr_bucket_size(leader->by_source, spike->source); k++) {
            cr_listener to = leader->listeners[cr_bucket(leader->by_source, spike->source)[k]];
            is_sorted &= to.is_owner;
            CR_APPEND(&lists[to.seat], &scratch, cr_spike,
                      {spike->time, to.is_owner ? spike->gid : -1, to.source, spike->turn});
        }
    CR_TRY(cr_arena_check(&scratch, "the spikes", err));
    for (int32_t k = 0; k < leader->group.size; k++) {
        cr_channel *channel = leader->seats[k].channel;
        if (!is_sorted && !cr_spikes_sort(lists[k].items, lists[k].count))
            return cr_error_set(err, CR_ERR_MEMORY, "no memory to sort %zu spikes", lists[k].count);
        if (k == 0 || !lists[k].count)
            continue;
        CR_SEND(channel, ((cr_news){CR_NEWS_SPIKES, .count = (int64_t)lists[k].count}));
        cr_channel_send(channel, lists[k].items, lists[k].count * sizeof(cr_spike));
    }
    return lists->count ? r->own->spikes(r->own->context, lists->items, lists->count, err) : CR_OK;
}

static cr_status pass_samples(void *context, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    const run *r = context;
    const cr_leader *leader = r->leader;
    int32_t k = leader->group.size - 1;
    while (leader->parts[k].rows[CR_TABLE_TRACES].first > trace)
        k--;
    if (k == 0)
        return r->own->samples(r->own->context, trace, times, values, rows, err);
    cr_channel *channel = leader->seats[k].channel;
    int32_t own = trace - leader->parts[k].rows[CR_TABLE_TRACES].first;
    CR_SEND(channel, ((cr_news){CR_NEWS_SAMPLES, own, .count = (int64_t)rows}));
    cr_channel_send(channel, times, rows * sizeof *times);
    cr_channel_send(channel, values, rows * (size_t)leader->whole->traces[trace].width * sizeof *values);
    return CR_OK;
}

static bool pass_progress(void *context, double t)
{
    run *r = context;
    cr_leader *leader = r->leader;
    bool stops = r->own->progress(r->own->context, t), is_due = cr_now() - r->told >= progress_seconds;
    for (cr_seat *seat = leader->seats + 1; seat < leader->seats + leader->group.size; seat++) {
        stops |= seat->stopped == r->number || cr_channel_is_broken(seat->channel);
        if (!is_due)
            continue;
        CR_SEND(seat->channel, ((cr_news){CR_NEWS_PROGRESS, .t = t}));
        cr_channel_flush(seat->channel);
    }
    r->told = is_due ? cr_now() : r->told;
    return stops;
}

cr_status cr_leader_advance(cr_leader *leader, int64_t number, int64_t steps, cr_pause pause,
                            const cr_observer *observer, cr_error *err)
{
    run r = {leader, observer, number, cr_now()};
    const cr_observer all = {&r, pass_spikes, pass_samples, pass_progress};
    pthread_mutex_lock(&leader->lock);
    cr_leader_forget_state(leader);
    cr_status status = pause ? cr_engine_advance_into(leader->engine, pause, &all, err)
                             : cr_engine_advance(leader->engine, steps, &all, err);
    end(leader, status);
    pthread_mutex_unlock(&leader->lock);
    return status;
}
