/* Ranks that share a GPU run as one model, since a GPU serves processes only in turn and each would wait for
 * the others at every exchange.
 *
 * The first of them is the leader. It merges their models into an engine of its own, and has a thread for
 * each member, itself included. Those threads answer questions at any time, whatever the leader's script is
 * doing. Loading and advancing are collective, and the leader's own thread does them while the other members
 * sleep and wait for news. */
#pragma once

#include "coreengine/comm/gpu_group.h"
#include "coreengine/runtime/engine_impl.h"

#include <pthread.h>

/* What follows a question, and then its answer. All but CR_ASK_STOP are first answered with a status. */
typedef enum {
    CR_ASK_NOTHING, /* what a broken channel gives */
    CR_ASK_MODEL,   /* a cr_intent, its `count` refs, and a model for the next load */
    CR_ASK_PLACE,   /* of `ref`; a cr_place */
    CR_ASK_SAMPLES, /* the offset of each sampler's first sample */
    CR_ASK_GLOBAL,  /* a name of `count` bytes; whether the run writes it */
    CR_ASK_PEEK,    /* `count` offsets; their values */
    CR_ASK_POKE,    /* `count` offsets and values */
    CR_ASK_STATE,   /* see cr_state_send */
    CR_ASK_STOP     /* the member's advance with the number `count` */
} cr_question_kind;

typedef struct {
    cr_question_kind kind;
    cr_ref ref;
    int64_t count;
} cr_question;

typedef enum {
    CR_NEWS_NONE,     /* what a broken channel gives */
    CR_NEWS_SPIKES,   /* `count` follow */
    CR_NEWS_SAMPLES,  /* the times of `count` rows of `trace` follow, and then the rows */
    CR_NEWS_PROGRESS, /* up to `t` */
    CR_NEWS_END       /* of a load or an advance; cr_engine_stats and a cr_pause follow */
} cr_news_kind;

typedef struct {
    cr_news_kind kind;
    int32_t trace;
    int64_t count;
    double t;
} cr_news;

/* group_member.c: the engine's calls on each rank. All but the first two are for a merged load. */

/* Collective. Returns whether the model has been merged. If it has not although ranks share a GPU, `obstacle`
 * says why. */
bool cr_member_load(cr_engine *engine, cr_load load, cr_error *obstacle);
void cr_member_destroy(struct cr_member *member); /* accepts NULL */

cr_status cr_member_advance(cr_engine *engine, int64_t steps, cr_pause pause, const cr_observer *observer,
                            cr_error *err);
cr_place cr_member_locate(const cr_engine *engine, cr_ref ref);
bool cr_member_writes_global(const cr_engine *engine, const char *name);
cr_status cr_member_peek(cr_engine *engine, const int64_t *offsets, size_t count, double *out, cr_error *err);
cr_status cr_member_poke(cr_engine *engine, const int64_t *offsets, size_t count, const double *values,
                         cr_error *err);
cr_status cr_member_collect(cr_engine *engine, cr_model *model, cr_error *err);
void cr_member_describe(const cr_engine *engine, FILE *out);

/* The leader's side of one member. */
typedef struct {
    struct cr_leader *leader;
    cr_channel *channel;
    cr_model *model; /* from its arrival until it is merged */
    cr_intent intent;
    _Atomic int64_t stopped; /* the last advance that the member has asked to stop */
} cr_seat;

/* A member that is told of a source's spikes. */
typedef struct {
    int32_t seat, source; /* the second in the member's own model */
    bool is_owner;
} cr_listener;

typedef struct cr_leader {
    pthread_mutex_t lock; /* for the rest, and for sending */
    _Atomic int users;    /* the leader's rank and the threads; the last to leave frees all */
    cr_gpu_group group;
    cr_engine_options options;
    cr_engine *engine;       /* NULL until the first load */
    cr_model *whole;         /* NULL unless the engine holds it */
    cr_collector *collector; /* while `whole` has the engine's present state */
    cr_arena loaded;         /* for the next three */
    cr_part *parts;
    cr_listener *listeners;
    cr_buckets by_source; /* of the whole: indices into `listeners` */
    cr_seat seats[];
} cr_leader;

/* group_server.c: the leader's life, and its threads. */

/* Takes over what only a leader has of the group. The caller leaves *out, also after a failure. */
cr_status cr_leader_start(cr_gpu_group *group, const cr_engine_options *options, cr_leader **out,
                          cr_error *err);

/* The engine lives on until all members have closed their channels: they may still want their state. */
void cr_leader_leave(cr_leader *leader); /* accepts NULL */

void cr_leader_forget_state(cr_leader *leader); /* with the lock held, before the engine's state changes */

/* group_leader.c: frees the models, when no member needs them any more. */
void cr_leader_unload(cr_leader *leader);

/* These two are collective over the leaders, and end with CR_NEWS_END to all members. */
cr_status cr_leader_load(cr_leader *leader, cr_error *err);

/* The leader's own results go straight to its observer. `number` counts the members' advances from 1. */
cr_status cr_leader_advance(cr_leader *leader, int64_t number, int64_t steps, cr_pause pause,
                            const cr_observer *observer, cr_error *err);
