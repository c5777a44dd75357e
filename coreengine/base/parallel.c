/* Each thread that runs loops has a team of helpers, which lasts until that thread ends. A loop opens the
 * team's gate, works itself, closes the gate, and waits only for the helpers that have come in. So a helper
 * that sleeps, or has no core, delays nobody. */
#include "coreengine/base/parallel.h"

#include "coreengine/base/text.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    CHUNKS_PER_THREAD = 64, /* so many that a slow core delays no other */
    SPINS = 1 << 17,        /* a few ms of waiting awake, since waking takes longer than a small window */
    CROWDED_SPINS = 100,    /* with more threads than cores */
    CLOSED = 1 << 30
};

/* A number that threads wait on. */
typedef struct {
    alignas(CACHE_LINE) atomic_uint value;
    atomic_int sleepers;
} futex;

typedef struct {
    futex loops; /* counts them */
    futex gate;  /* the number of helpers in the loop, plus CLOSED */
    alignas(CACHE_LINE) _Atomic int64_t next;
    alignas(CACHE_LINE) cr_loop_body *body;
    void *context;
    int32_t count, chunk;
    int wanted, size, spins; /* both numbers of threads include the owner */
    atomic_int numbered;
    atomic_bool ending;
    pthread_t helpers[];
} thread_team;

static pthread_key_t own_team;
static bool has_key;
static _Thread_local bool in_loop;

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Returns the new value. */
static unsigned wait_for_change(futex *word, unsigned from, int spins)
{
    unsigned now;
    while ((now = word->value) == from) {
        if (spins > 0) {
            spins--;
            relax();
            continue;
        }
        word->sleepers++;
        syscall(SYS_futex, &word->value, FUTEX_WAIT_PRIVATE, from, NULL);
        word->sleepers--;
    }
    return now;
}

static void wake(futex *word)
{
    if (word->sleepers)
        syscall(SYS_futex, &word->value, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void take_chunks(thread_team *team, int thread)
{
    for (int64_t first; (first = atomic_fetch_add(&team->next, team->chunk)) < team->count;)
        for (int64_t k = first; k < first + team->chunk && k < team->count; k++)
            team->body(team->context, (int32_t)k, thread);
}

static void *help(void *context)
{
    thread_team *team = context;
    int thread = ++team->numbered;
    in_loop = true;
    for (unsigned seen = 0; !team->ending;) {
        seen = wait_for_change(&team->loops, seen, team->spins);
        if (team->gate.value++ < CLOSED)
            take_chunks(team, thread);
        if (--team->gate.value == CLOSED)
            wake(&team->gate);
    }
    return NULL;
}

static void destroy_team(void *context)
{
    thread_team *team = context;
    team->ending = true;
    team->loops.value++;
    wake(&team->loops);
    for (int k = 1; k < team->size; k++)
        pthread_join(team->helpers[k], NULL);
    free(team);
}

/* A forked child has none of the helpers. */
static void forget_team(void)
{
    free(pthread_getspecific(own_team));
    pthread_setspecific(own_team, NULL);
}

static void create_key(void)
{
    has_key =
        pthread_key_create(&own_team, destroy_team) == 0 && pthread_atfork(NULL, NULL, forget_team) == 0;
}

static int spins_for(int threads)
{
    const char *policy = getenv("OMP_WAIT_POLICY");
    if (policy && strcasecmp(policy, "passive") == 0)
        return 0;
    return threads > cr_core_count() ? CROWDED_SPINS : SPINS;
}

static thread_team *create_team(int threads)
{
    size_t bytes = sizeof(thread_team) + ((size_t)threads * sizeof(pthread_t) / CACHE_LINE + 1) * CACHE_LINE;
    thread_team *team = aligned_alloc(CACHE_LINE, bytes);
    if (!team)
        return NULL;
    *team = (thread_team){.gate.value = CLOSED, .wanted = threads, .size = 1, .spins = spins_for(threads)};
    while (team->size < threads && pthread_create(&team->helpers[team->size], NULL, help, team) == 0)
        team->size++;
    return team;
}

/* The calling thread's team, or NULL if it can have none. */
static thread_team *team_of_size(int threads)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    if (!has_key)
        return NULL;
    thread_team *team = pthread_getspecific(own_team);
    if (team && team->wanted == threads)
        return team;
    if (team)
        destroy_team(team);
    team = create_team(threads);
    if (pthread_setspecific(own_team, team) == 0 || !team)
        return team;
    destroy_team(team);
    return NULL;
}

int cr_parallel_for(int threads, int32_t count, cr_loop_body *body, void *context)
{
    bool is_worth_it = threads > 1 && count > 1;
    thread_team *team = is_worth_it && !in_loop ? team_of_size(threads) : NULL;
    if (!team) {
        for (int32_t k = 0; k < count; k++)
            body(context, k, 0);
        return is_worth_it ? 1 : threads;
    }
    team->body = body;
    team->context = context;
    team->count = count;
    team->chunk = 1 + count / (CHUNKS_PER_THREAD * team->size);
    atomic_store_explicit(&team->next, 0, memory_order_relaxed);
    team->gate.value -= CLOSED;
    team->loops.value++;
    wake(&team->loops);
    in_loop = true;
    take_chunks(team, 0);
    in_loop = false;
    for (unsigned gate = atomic_fetch_add(&team->gate.value, CLOSED) + CLOSED; gate != CLOSED;)
        gate = wait_for_change(&team->gate, gate, team->spins);
    return team->size;
}

int cr_core_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

int cr_default_thread_count(void)
{
    const char *asked = getenv("OMP_NUM_THREADS");
    int64_t count = 0;
    return asked && cr_text_to_integer(asked, 1, 4096, &count) ? (int)count : cr_core_count();
}
