#include "io/neuron/driver/handover.h"

#include "coreengine/base/clock.h"
#include "coreengine/comm/collective.h"
#include "io/neuron/abi/library.h"
#include "io/neuron/driver/stop_rule.h"
#include "io/neuron/snapshot/snapshot.h"

#include <math.h>
#include <signal.h>

typedef struct {
    cr_stretch *stretch;
    cr_snapshot *snapshot;
    cr_model *model;
    cr_engine *engine;
    double first_callback; /* the time of the first spike whose callback the engine has run past */
    bool exchanges;
} hand_over;

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number)
{
    (void)number;
    interrupted = 1;
}

static cr_status take_spikes(void *context, const cr_spike *spikes, size_t count, cr_error *err)
{
    hand_over *self = context;
    for (size_t k = 0; k < count; k++)
        if (cr_snapshot_calls_back(self->snapshot, spikes[k].source))
            self->first_callback = fmin(self->first_callback, spikes[k].time);
    return cr_snapshot_add_spikes(self->snapshot, spikes, count, err);
}

static cr_status take_samples(void *context, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    (void)trace, (void)times, (void)err;
    cr_snapshot_add_samples(((hand_over *)context)->snapshot, values, rows);
    return CR_OK;
}

static bool should_stop(void *context, double t)
{
    hand_over *self = context;
    cr_progress_update(self->stretch->progress, t);
    return interrupted || isfinite(self->first_callback);
}

/* Replaces each of two values by the least over the ranks. */
static cr_status agree_on_min(const cr_exchange *exchange, int64_t values[2], cr_error *err)
{
    if (!exchange)
        return CR_OK;
    cr_arena arena = {0};
    void *all;
    size_t count;
    cr_status status = cr_gather(exchange, &arena, values, 2, sizeof *values, &all, &count, err);
    for (size_t k = 0; status == CR_OK && k < count; k++)
        if (((int64_t *)all)[k] < values[k % 2])
            values[k % 2] = ((int64_t *)all)[k];
    cr_arena_release(&arena);
    return status;
}

static cr_status read_model(hand_over *self, cr_error *err)
{
    cr_stretch *stretch = self->stretch;
    cr_engine_options options = cr_session_options(stretch->flags, stretch->exchange);
    stretch->account->summary.options = options;
    CR_TRY(cr_session_engine(&options, &self->engine, err));
    double began = cr_now();
    double until = *nrn.t + (double)(stretch->max_steps + 2) * stretch->dt;
    CR_TRY((stretch->resumes ? cr_snapshot_resume : cr_snapshot_read)(until, &self->snapshot, err));
    stretch->account->summary.read_seconds += cr_now() - began;
    cr_model *model = self->model = cr_snapshot_model(self->snapshot);
    self->exchanges = cr_snapshot_left_events(self->snapshot).exchanges;
    for (int32_t s = 0; s < model->source_count; s++)
        model->sources[s].halts = !stretch->exchange && model->sources[s].kind == CR_SOURCE_DETECTOR &&
                                  cr_snapshot_calls_back(self->snapshot, s);
    return cr_flags_apply(stretch->flags, model, err);
}

static void count_work(cr_stretch *stretch, const cr_model *model, int64_t events)
{
    enum { VALUES_PER_ITEM = 32 }; /* plain arrays are that much cheaper to copy */
    stretch->stepped = events;
    stretch->copied = (int64_t)model->connections.count + model->event_count;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        stretch->stepped += mechanism->kind == CR_ARTIFICIAL ? 0 : mechanism->count * stretch->steps;
        stretch->copied += mechanism->count + mechanism->opaque_double_count / VALUES_PER_ITEM;
    }
    for (int32_t k = 0; k < model->play_count; k++)
        stretch->copied += model->plays[k].count / VALUES_PER_ITEM;
}

static void add_to_account(cr_run_account *account, cr_engine_stats now)
{
    const cr_engine_stats *before = &account->summary.engine;
    account->loads++;
    account->plans += !now.plan_reused;
    now.plan_reused = account->plans == 0;
    now.steps += before->steps;
    now.spikes += before->spikes;
    now.events += before->events;
    now.compilations += before->compilations;
    now.plan_seconds += before->plan_seconds;
    now.compile_seconds += before->compile_seconds;
    now.upload_seconds += before->upload_seconds;
    now.run_seconds += before->run_seconds;
    now.exchange_seconds += before->exchange_seconds;
    now.collect_seconds += before->collect_seconds;
    account->summary.engine = now;
}

/* Tries for `steps`, and says how many may stand. The engine cannot foresee every spike that has a callback:
 * not an artificial cell's, and none under MPI. If it has run past one, the caller tries again with fewer. */
static cr_status advance(hand_over *self, int64_t steps, int64_t *valid, cr_error *err)
{
    cr_stretch *stretch = self->stretch;
    const cr_flags *flags = stretch->flags;
    self->first_callback = INFINITY;
    cr_snapshot_discard_results(self->snapshot);
    CR_TRY(cr_engine_load(self->engine, self->model, err));
    if ((flags->model_stats || flags->verbose >= 3) && !stretch->account->loads &&
        !cr_rank(stretch->exchange)) {
        cr_engine_describe(self->engine, stdout);
        fflush(stdout);
    }
    cr_observer observer = {self, take_spikes, take_samples, should_stop};
    CR_TRY(cr_engine_advance(self->engine, steps, &observer, err));
    stretch->steps = cr_engine_statistics(self->engine).steps;
    int64_t outcome[2] = {stretch->steps, !interrupted};
    if (isfinite(self->first_callback)) {
        outcome[0] = cr_steps_before(self->first_callback, self->model->t, stretch->dt, stretch->steps);
        if (outcome[0] == stretch->steps) /* a net_event may name a later time than its own */
            outcome[0] /= 2;
    }
    CR_TRY(agree_on_min(stretch->exchange, outcome, err));
    stretch->interrupted = !outcome[1];
    *valid = outcome[0];
    return CR_OK;
}

static cr_status write_model(hand_over *self, cr_error *err)
{
    const cr_stretch *stretch = self->stretch;
    CR_TRY(cr_exchange_agree(stretch->exchange, cr_engine_collect(self->engine, self->model, err), err));
    double began = cr_now();
    cr_status status = cr_snapshot_write(self->snapshot, err);
    stretch->account->summary.write_seconds += cr_now() - began;
    return cr_exchange_agree(stretch->exchange, status, err);
}

static cr_status run(hand_over *self, cr_error *err)
{
    cr_stretch *stretch = self->stretch;
    cr_status status = read_model(self, err);
    cr_status agreed = cr_exchange_agree(stretch->exchange, status, err);
    if (status != CR_OK || agreed != CR_OK)
        return agreed;
    cr_left_events left = cr_snapshot_left_events(self->snapshot);
    double t = self->model->t;
    int64_t limits[2] = {cr_steps_before(left.within_step, t, stretch->dt, stretch->max_steps),
                         cr_steps_before(left.after_step, t, stretch->dt, stretch->max_steps) + 1};
    CR_TRY(agree_on_min(stretch->exchange, limits, err));
    int64_t wanted = limits[0] < limits[1] ? limits[0] : limits[1], valid = wanted;
    do {
        stretch->steps = 0;
        if (valid > 0)
            CR_TRY(advance(self, valid, &valid, err));
    } while (valid < stretch->steps);
    stretch->spike_waits = stretch->steps < wanted;
    stretch->needs_neuron = stretch->steps < stretch->max_steps && stretch->steps < limits[1];
    count_work(stretch, self->model, stretch->steps ? cr_engine_statistics(self->engine).events : 0);
    if (stretch->steps == 0)
        return CR_OK;
    CR_TRY(write_model(self, err));
    add_to_account(stretch->account, cr_engine_statistics(self->engine));
    stretch->callbacks_due = left.after_step <= self->model->t;
    return CR_OK;
}

cr_status cr_stretch_run(cr_stretch *stretch, cr_error *err)
{
    if (stretch->exchange)
        cr_neuron_flush_exchange();
    struct sigaction ours = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART}, theirs;
    interrupted = 0;
    sigaction(SIGINT, NULL, &theirs);
    if (theirs.sa_handler != SIG_IGN)
        sigaction(SIGINT, &ours, NULL);
    hand_over self = {.stretch = stretch};
    cr_status status = run(&self, err);
    cr_snapshot_destroy(self.snapshot);
    sigaction(SIGINT, &theirs, NULL);
    if (interrupted && !stretch->exchange) {
        stretch->interrupted = true;
        if (status != CR_OK) { /* a terminal's Ctrl-C reaches the compiler too */
            stretch->steps = 0;
            status = CR_OK;
        }
    } else if (interrupted && !stretch->interrupted) {
        raise(SIGINT); /* too late to tell the other ranks */
    }
    if (status == CR_OK && stretch->steps > 0 && self.exchanges)
        nrn.nrn_spike_exchange_init();
    return status;
}
