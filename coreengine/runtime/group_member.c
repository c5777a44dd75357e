/* An engine's calls on a rank whose model runs in the leader's engine. */
#include "coreengine/comm/collective.h"
#include "coreengine/model/transport.h"
#include "coreengine/runtime/group.h"

#include <stdlib.h>
#include <string.h>

struct cr_member {
    cr_gpu_group group;
    cr_leader *leader; /* on the leader's rank */
    int64_t advances;
    cr_state_room room;
};

static cr_channel *channel_of(const cr_engine *engine)
{
    return engine->member->group.to_leader;
}

static void ask(const cr_engine *engine, cr_question question, const void *items, size_t size)
{
    CR_SEND(channel_of(engine), question);
    cr_channel_send(channel_of(engine), items, (size_t)question.count * size);
}

/* To a driver, a leader that is gone is a device that has failed. */
static cr_status check_channel(const cr_engine *engine, cr_error *err)
{
    return cr_channel_is_broken(channel_of(engine))
               ? cr_error_set(err, CR_ERR_DEVICE, "the rank that runs this one's cells on the GPU is gone")
               : CR_OK;
}

static cr_status await_answer(const cr_engine *engine, void *answer, size_t bytes, cr_error *err)
{
    cr_channel *channel = channel_of(engine);
    cr_status status;
    cr_channel_flush(channel);
    CR_RECEIVE(channel, status);
    if (status == CR_OK)
        cr_channel_receive(channel, answer, bytes);
    else
        CR_RECEIVE(channel, *err);
    CR_TRY(check_channel(engine, err));
    return status;
}

/* A rank's own failure goes before those that are only another's. */
static cr_status conclude(const cr_engine *engine, cr_status status, cr_error *err)
{
    CR_TRY(cr_exchange_agree(engine->options.exchange, status == CR_ERR_EXCHANGE ? CR_OK : status, err));
    return cr_exchange_agree(engine->options.exchange, status, err);
}

/* One advance. After its observer has failed, the rank still reads the news to their end. */
typedef struct {
    cr_engine *engine;
    const cr_observer *observer;
    cr_status status;
    cr_error *err;
} run;

static cr_status take_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    const run *r = context;
    r->engine->stats.spikes += (int64_t)count;
    return r->observer->spikes ? r->observer->spikes(r->observer->context, spikes, count, err) : CR_OK;
}

static cr_status take_samples(void *context, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    const cr_observer *observer = ((const run *)context)->observer;
    return observer->samples ? observer->samples(observer->context, trace, times, values, rows, err) : CR_OK;
}

static bool take_progress(void *context, double t)
{
    const run *r = context;
    r->engine->t = t;
    return r->observer->progress && r->observer->progress(r->observer->context, t);
}

static void take_results(run *r, cr_news news)
{
    CR_SCRATCH(scratch);
    cr_channel *channel = channel_of(r->engine);
    size_t count = (size_t)news.count;
    size_t size = news.kind == CR_NEWS_SPIKES
                      ? sizeof(cr_spike)
                      : (1 + (size_t)r->engine->model->traces[news.trace].width) * sizeof(double);
    void *items = cr_channel_receive_items(channel, &scratch, count, size);
    if (!items)
        r->status = cr_arena_check(&scratch, "the results", r->err);
    else if (r->status == CR_OK && !cr_channel_is_broken(channel))
        r->status = news.kind == CR_NEWS_SPIKES
                        ? take_spikes(r, items, count, r->err)
                        : take_samples(r, news.trace, items, (double *)items + count, count, r->err);
}

static void take_end(cr_engine *engine)
{
    const cr_engine_stats own = engine->stats;
    CR_RECEIVE(channel_of(engine), engine->stats);
    CR_RECEIVE(channel_of(engine), engine->pause);
    engine->t = engine->stats.t;
    engine->stats.spikes = own.spikes;
    engine->stats.cells = own.cells;
    engine->stats.segments = own.segments;
    engine->stats.gids = own.gids;
    engine->stats.collect_seconds = own.collect_seconds;
}

/* Sleeps until the leader has ended a load or an advance. Waiting in MPI would keep a core busy. */
static cr_status follow(run r)
{
    cr_engine *engine = r.engine;
    for (bool has_asked = false;;) {
        cr_news news;
        CR_RECEIVE(channel_of(engine), news);
        if (news.kind == CR_NEWS_END || news.kind == CR_NEWS_NONE)
            break;
        if (news.kind != CR_NEWS_PROGRESS)
            take_results(&r, news);
        bool stops = r.status != CR_OK || (news.kind == CR_NEWS_PROGRESS && take_progress(&r, news.t));
        if (stops && !has_asked) {
            ask(engine, (cr_question){CR_ASK_STOP, .count = engine->member->advances}, NULL, 0);
            cr_channel_flush(channel_of(engine));
        }
        has_asked |= stops;
    }
    take_end(engine);
    return r.status == CR_OK ? check_channel(engine, r.err) : r.status;
}

cr_status cr_member_advance(cr_engine *engine, int64_t steps, cr_pause pause, const cr_observer *observer,
                            cr_error *err)
{
    struct cr_member *member = engine->member;
    run r = {engine, observer, CR_OK, err};
    const cr_observer own = {&r, take_spikes, take_samples, take_progress};
    member->advances++;
    CR_TRY(cr_exchange_agree(engine->options.exchange, CR_OK, err)); /* all have had their answers */
    if (member->leader)
        r.status = cr_leader_advance(member->leader, member->advances, steps, pause, &own, err);
    CR_TRY(conclude(engine, follow(r), err));
    take_progress(&r, engine->t);
    return CR_OK;
}

void cr_member_destroy(struct cr_member *member)
{
    if (!member)
        return;
    cr_gpu_group_release(&member->group);
    cr_leader_leave(member->leader);
    free(member);
}

static cr_status form_group(cr_engine *engine, cr_error *err)
{
    const cr_exchange *exchange = engine->options.exchange;
    struct cr_member *member = engine->member = calloc(1, sizeof *member);
    CR_TRY(cr_exchange_agree(
        exchange, member ? CR_OK : cr_error_set(err, CR_ERR_MEMORY, "no memory for the engine"), err));
    CR_TRY(cr_gpu_group_form(exchange, engine->gpu, &member->group, err));
    cr_status status = member->group.leaders
                           ? cr_leader_start(&member->group, &engine->options, &member->leader, err)
                           : CR_OK;
    return cr_exchange_agree(exchange, status, err);
}

static void leave_group(cr_engine *engine)
{
    cr_member_destroy(engine->member);
    engine->member = NULL;
}

/* A group lasts until a rank has a new engine, or a channel breaks. */
static cr_status ensure_group(cr_engine *engine, cr_error *err)
{
    int64_t is_intact = engine->member && !(channel_of(engine) && cr_channel_is_broken(channel_of(engine)));
    CR_TRY(cr_allreduce_min(engine->options.exchange, &is_intact, 1, err));
    if (is_intact)
        return CR_OK;
    leave_group(engine);
    cr_status status = form_group(engine, err);
    if (status != CR_OK)
        leave_group(engine);
    return status;
}

/* Refuses what could not be given back to its rank, and what ranks do not run at all. */
static cr_status check_part(const cr_model *model, cr_error *err)
{
    CR_TRY(cr_model_validate(model, err));
    CR_TRY(cr_model_check_tables(model, CR_TABLES_THROUGH(CR_TABLE_TRACES), "merging them", err));
    for (int32_t e = 0; e < model->event_count; e++)
        if (model->events[e].kind == CR_EVENT_SPIKE)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "a PatternStim's spikes are for one rank alone");
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].halts)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "a detector halts the run");
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++)
        if (m->count && cr_mechanism_find_column(m, CR_THREAD_FIELD, NULL) >= 0)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "each of NEURON's threads has its own GLOBALs of %s",
                                m->name);
    return CR_OK;
}

static cr_status send_model(const cr_engine *engine, cr_load load, cr_error *err)
{
    cr_channel *channel = channel_of(engine);
    ask(engine, (cr_question){CR_ASK_MODEL, .count = load.intent.driven_count}, NULL, 0);
    CR_SEND(channel, load.intent);
    cr_channel_send(channel, load.intent.driven, (size_t)load.intent.driven_count * sizeof(cr_ref));
    if (cr_model_send(channel, load.model, err) == CR_OK)
        return await_answer(engine, NULL, 0, err);
    cr_channel_break(channel);
    return err->status;
}

static cr_status locate_samples(cr_engine *engine, cr_error *err)
{
    size_t count = (size_t)engine->model->sampler_count;
    engine->sample_offsets = CR_NEW(&engine->loaded, int64_t, count);
    CR_TRY(cr_arena_check(&engine->loaded, "the recorded samples", err));
    ask(engine, (cr_question){.kind = CR_ASK_SAMPLES}, NULL, 0);
    return await_answer(engine, engine->sample_offsets, count * sizeof(int64_t), err);
}

static cr_status merge(cr_engine *engine, cr_load load, cr_error *err)
{
    const cr_exchange *exchange = engine->options.exchange;
    struct cr_member *member = engine->member;
    CR_TRY(cr_exchange_agree(exchange, check_part(load.model, err), err));
    CR_TRY(cr_exchange_agree(exchange, send_model(engine, load, err), err));
    cr_engine_unload(engine);
    cr_arena_release(&engine->loaded);
    engine->model = load.model;
    engine->stats = cr_engine_count(load.model);
    member->room = (cr_state_room){0};
    run r = {engine, &(cr_observer){0}, member->leader ? cr_leader_load(member->leader, err) : CR_OK, err};
    CR_TRY(conclude(engine, follow(r), err));
    return cr_exchange_agree(exchange, locate_samples(engine, err), err);
}

/* All ranks take part, with or without a GPU, since their options may differ. */
bool cr_member_load(cr_engine *engine, cr_load load, cr_error *obstacle)
{
    if (!cr_can_split(engine->options.exchange))
        return false;
    if (ensure_group(engine, obstacle) != CR_OK || !engine->member->group.size)
        return false;
    if (merge(engine, load, obstacle) != CR_OK) {
        if (engine->member->leader) /* the ranks' own engines need the GPU's memory */
            cr_leader_unload(engine->member->leader);
        return false;
    }
    engine->is_merged = true;
    engine->readiness = CR_ENGINE_LOADED;
    return true;
}

/* If the leader is gone, the failure shows when the value is fetched. */
cr_place cr_member_locate(const cr_engine *engine, cr_ref ref)
{
    cr_place place;
    ask(engine, (cr_question){CR_ASK_PLACE, .ref = ref}, NULL, 0);
    return await_answer(engine, &place, sizeof place, &(cr_error){0}) == CR_OK ? place
                                                                               : (cr_place){.exists = true};
}

bool cr_member_writes_global(const cr_engine *engine, const char *name)
{
    bool writes;
    ask(engine, (cr_question){CR_ASK_GLOBAL, .count = (int64_t)strlen(name) + 1}, name, 1);
    return await_answer(engine, &writes, sizeof writes, &(cr_error){0}) != CR_OK || writes;
}

cr_status cr_member_peek(cr_engine *engine, const int64_t *offsets, size_t count, double *out, cr_error *err)
{
    ask(engine, (cr_question){CR_ASK_PEEK, .count = (int64_t)count}, offsets, sizeof *offsets);
    return await_answer(engine, out, count * sizeof *out, err);
}

cr_status cr_member_poke(cr_engine *engine, const int64_t *offsets, size_t count, const double *values,
                         cr_error *err)
{
    ask(engine, (cr_question){CR_ASK_POKE, .count = (int64_t)count}, offsets, sizeof *offsets);
    cr_channel_send(channel_of(engine), values, count * sizeof *values);
    return await_answer(engine, NULL, 0, err);
}

cr_status cr_member_collect(cr_engine *engine, cr_model *model, cr_error *err)
{
    if (engine->readiness == CR_ENGINE_EMPTY || model != engine->model)
        return cr_error_set(err, CR_ERR_INPUT, "the engine does not hold this model");
    ask(engine, (cr_question){.kind = CR_ASK_STATE}, NULL, 0);
    CR_TRY(await_answer(engine, NULL, 0, err));
    cr_status status = cr_state_receive(channel_of(engine), model, &engine->member->room, err);
    return status == CR_ERR_EXCHANGE ? check_channel(engine, err) : status;
}

void cr_member_describe(const cr_engine *engine, FILE *out)
{
    cr_leader *leader = engine->member->leader;
    fprintf(out, "ranks: the %d on this GPU run as one model\n", engine->member->group.size);
    if (!leader)
        return;
    pthread_mutex_lock(&leader->lock);
    cr_engine_describe(leader->engine, out);
    pthread_mutex_unlock(&leader->lock);
}
