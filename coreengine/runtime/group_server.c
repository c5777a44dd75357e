/* The leader's threads, which answer the members' questions. */
#include "coreengine/model/transport.h"
#include "coreengine/runtime/group.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char purpose[] = "another rank's question";

/* A thread that frees the engine must not meet the end of the process, which takes CUDA away. */
static struct {
    pthread_mutex_t lock;
    pid_t process;
    bool has_come;
} ending = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note_ending(void)
{
    if (ending.process != getpid())
        return;
    pthread_mutex_lock(&ending.lock);
    ending.has_come = true;
    pthread_mutex_unlock(&ending.lock);
}

static void watch_for_ending(void)
{
    ending.process = getpid();
    atexit(note_ending);
}

static void destroy(cr_leader *leader)
{
    cr_leader_forget_state(leader);
    cr_engine_destroy(leader->engine);
    cr_model_destroy(leader->whole);
    for (int k = 0; k < leader->group.size; k++)
        cr_model_destroy(leader->seats[k].model);
    cr_gpu_group_release(&leader->group);
    cr_arena_release(&leader->loaded);
    pthread_mutex_destroy(&leader->lock);
    free(leader);
}

static void drop_user(cr_leader *leader)
{
    if (atomic_fetch_sub(&leader->users, 1) > 1)
        return;
    pthread_mutex_lock(&ending.lock);
    if (!ending.has_come)
        destroy(leader);
    pthread_mutex_unlock(&ending.lock);
}

void cr_leader_forget_state(cr_leader *leader)
{
    cr_collector_close(leader->collector);
    leader->collector = NULL;
}

static void send_status(cr_channel *channel, cr_status status, const cr_error *err)
{
    CR_SEND(channel, status);
    if (status != CR_OK)
        CR_SEND(channel, *err);
}

/* The models arrive side by side, without the lock. */
static void take_model(cr_seat *seat, int64_t driven_count, cr_arena *scratch)
{
    cr_intent intent;
    cr_model *model = NULL;
    cr_error err;
    CR_RECEIVE(seat->channel, intent);
    const cr_ref *driven =
        cr_channel_receive_items(seat->channel, scratch, (size_t)driven_count, sizeof *driven);
    cr_status status = cr_model_receive(seat->channel, &model, &err);
    if (status == CR_OK) {
        intent.driven = cr_arena_copy(&model->arena, driven, (size_t)driven_count, sizeof *driven);
        status = cr_arena_check(&model->arena, purpose, &err);
    }
    pthread_mutex_lock(&seat->leader->lock);
    cr_model_destroy(seat->model);
    seat->model = model;
    seat->intent = intent;
    send_status(seat->channel, status, &err);
    cr_channel_flush(seat->channel);
    pthread_mutex_unlock(&seat->leader->lock);
}

/* The first member that asks has the whole model collected. */
static cr_status send_state(cr_leader *leader, const cr_part *part, cr_channel *channel, cr_error *err)
{
    if (!leader->collector) {
        CR_TRY(cr_collector_open(leader->engine, &leader->collector, err));
        if (cr_collector_take(leader->collector, 0, leader->whole, err) != CR_OK) {
            cr_leader_forget_state(leader);
            return err->status;
        }
    }
    cr_model rest = {0};
    cr_status status = cr_collector_take_rest(leader->collector, part, &rest, err);
    if (status == CR_OK) {
        send_status(channel, status, err);
        cr_state_send(channel, leader->whole, part, &rest);
    }
    cr_arena_release(&rest.arena);
    return status;
}

static cr_status send_items(cr_channel *channel, const void *items, int64_t count, size_t size)
{
    send_status(channel, CR_OK, NULL);
    cr_channel_send(channel, items, (size_t)count * size);
    return CR_OK;
}

/* Sends nothing if it fails. */
static cr_status answer(cr_seat *seat, cr_question question, const void *items, cr_arena *scratch,
                        cr_error *err)
{
    cr_leader *leader = seat->leader;
    cr_engine *engine = leader->engine;
    cr_channel *channel = seat->channel;
    if (!leader->whole)
        return cr_error_set(err, CR_ERR_INPUT, "the engine has no model: load one first");
    const cr_part *part = &leader->parts[seat - leader->seats];
    switch (question.kind) {
    case CR_ASK_PLACE: {
        cr_place place = cr_engine_locate(engine, cr_ref_in_whole(part, question.ref));
        return send_items(channel, &place, 1, sizeof place);
    }
    case CR_ASK_SAMPLES: {
        cr_span samplers = part->rows[CR_TABLE_SAMPLERS];
        int64_t *offsets = CR_NEW(scratch, int64_t, samplers.count);
        CR_TRY(cr_arena_check(scratch, purpose, err));
        for (int32_t k = 0; k < samplers.count; k++)
            offsets[k] = cr_engine_locate_sample(engine, samplers.first + k, 0);
        return send_items(channel, offsets, samplers.count, sizeof *offsets);
    }
    case CR_ASK_GLOBAL:
        return send_items(channel, &(bool){cr_engine_writes_global(engine, items)}, 1, sizeof(bool));
    case CR_ASK_PEEK: {
        double *values = CR_NEW(scratch, double, question.count);
        CR_TRY(cr_arena_check(scratch, purpose, err));
        CR_TRY(cr_engine_peek(engine, items, (size_t)question.count, values, err));
        return send_items(channel, values, question.count, sizeof *values);
    }
    case CR_ASK_POKE: {
        const void *values = (const int64_t *)items + question.count;
        cr_leader_forget_state(leader);
        CR_TRY(cr_engine_poke(engine, items, (size_t)question.count, values, err));
        return send_items(channel, NULL, 0, 0);
    }
    default:
        return send_state(leader, part, channel, err);
    }
}

static void serve_question(cr_seat *seat, cr_question question)
{
    static const size_t item_sizes[CR_ASK_STOP] = {[CR_ASK_GLOBAL] = 1,
                                                   [CR_ASK_PEEK] = sizeof(int64_t),
                                                   [CR_ASK_POKE] = sizeof(int64_t) + sizeof(double)};
    CR_SCRATCH(scratch);
    if (question.kind == CR_ASK_MODEL) {
        take_model(seat, question.count, &scratch);
        return;
    }
    size_t size = item_sizes[question.kind];
    const void *items =
        size ? cr_channel_receive_items(seat->channel, &scratch, (size_t)question.count, size) : NULL;
    if (cr_channel_is_broken(seat->channel))
        return;
    cr_error err;
    pthread_mutex_lock(&seat->leader->lock);
    cr_status status = answer(seat, question, items, &scratch, &err);
    if (status != CR_OK)
        send_status(seat->channel, status, &err);
    cr_channel_flush(seat->channel);
    pthread_mutex_unlock(&seat->leader->lock);
}

static void *serve(void *context)
{
    cr_seat *seat = context;
    for (;;) {
        cr_question question;
        CR_RECEIVE(seat->channel, question);
        if (question.kind == CR_ASK_NOTHING)
            break;
        if (question.kind == CR_ASK_STOP) /* during an advance, which has the lock */
            seat->stopped = question.count;
        else
            serve_question(seat, question);
    }
    drop_user(seat->leader);
    return NULL;
}

/* Signals are for the script's own thread. */
static int start_thread(cr_seat *seat)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    seat->leader->users++;
    int result = pthread_create(&thread, NULL, serve, seat);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result == 0)
        pthread_detach(thread);
    else
        seat->leader->users--;
    return result;
}

cr_status cr_leader_start(cr_gpu_group *group, const cr_engine_options *options, cr_leader **out,
                          cr_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cr_leader *leader = *out = calloc(1, sizeof *leader + (size_t)group->size * sizeof(cr_seat));
    if (!leader)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the ranks that share the GPU");
    pthread_once(&once, watch_for_ending);
    pthread_mutex_init(&leader->lock, NULL);
    leader->users = 1;
    leader->group = (cr_gpu_group){group->size, NULL, group->to_members, group->leaders};
    *group = (cr_gpu_group){group->size, .to_leader = group->to_leader};
    leader->options = *options;
    leader->options.exchange = leader->group.leaders;
    leader->options.threads = group->size; /* the members sleep while it plans */
    for (int k = 0; k < group->size; k++) {
        leader->seats[k] = (cr_seat){leader, .channel = leader->group.to_members[k]};
        int result = start_thread(&leader->seats[k]);
        if (result != 0)
            return cr_error_set(err, CR_ERR_MEMORY, "cannot start a thread for each rank: %s",
                                strerror(result));
    }
    return CR_OK;
}

void cr_leader_leave(cr_leader *leader)
{
    if (!leader)
        return;
    cr_exchange *leaders = leader->group.leaders;
    leader->group.leaders = NULL;
    leaders->close(leaders); /* only this thread may call MPI */
    drop_user(leader);
}
