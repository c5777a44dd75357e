#include "io/neuron/driver/run.h"

#include "coreengine/base/clock.h"
#include "coreengine/base/warning.h"
#include "coreengine/comm/collective.h"
#include "io/neuron/abi/library.h"
#include "io/neuron/driver/handover.h"

#include <errno.h>
#include <math.h>
#include <signal.h>

enum {
    /* A stretch prepares its interval records for as far as it may go, so after a short one aim less far. */
    LONGEST_STRETCH = 1 << 22,
    SHORTEST_AIM = 256,
    STOP_FOR_EVENT = 1 << 15 /* the bit of stoprun that a cvode.event without a statement sets */
};

/* Costs, in the time that NEURON takes to step one instance. They are counted, not measured, so that a script
 * always divides its steps between NEURON and the engine in the same way. */
enum { STEP_COST = 100, HAND_OVER_COST = 10000, HAND_OVER_COST_PER_ITEM = 4, TOLERATED_LOSS = 5000000 };
enum { YIELDED_STEPS = 4096 };

static struct {
    int64_t loss;           /* against NEURON, over the latest stretches */
    int64_t steps_to_yield; /* before the engine is tried again */
} ledger;

static void weigh(const cr_stretch *stretch)
{
    double loss = (double)(ledger.loss + HAND_OVER_COST + HAND_OVER_COST_PER_ITEM * stretch->copied -
                           STEP_COST * stretch->steps - stretch->stepped);
    bool losing = loss > (double)ledger.loss;
    ledger.loss = (int64_t)fmax(0, fmin(loss, TOLERATED_LOSS));
    if (losing && ledger.loss == TOLERATED_LOSS) {
        ledger.steps_to_yield = YIELDED_STEPS;
        cr_warn("NEURON takes some of the steps, because the script or its callbacks interrupt the run "
                "too often for corerun to be faster");
    }
}

void cr_run_stop_yielding(void)
{
    ledger.steps_to_yield = 0;
}

static double step_size(const cr_run *run, bool resumes)
{
    return !isnan(run->flags.dt) ? run->flags.dt : resumes ? cr_neuron_thread(0)->_dt : *nrn.dt;
}

int64_t cr_run_in_neuron(cr_run *run, int64_t max)
{
    int64_t steps = 0;
    for (; steps < max && cr_schedule_take(&run->schedule, *nrn.t, *nrn.dt, 1); steps++) {
        cr_neuron_call(nrn.fadvance);
        run->schedule.stopped = *nrn.stoprun != 0;
    }
    return steps;
}

static void run_callbacks(cr_run *run)
{
    for (int k = 0; k < *nrn.nrn_nthread; k++)
        nrn.nrn_deliver_events(cr_neuron_thread(k));
    if (*nrn.nrn_allthread_handle)
        (*nrn.nrn_allthread_handle)();
    int stop = *nrn.stoprun;
    *nrn.stoprun &= ~STOP_FOR_EVENT;
    run->schedule.stopped = (run->schedule.kind == CR_GROUPS_UNTIL ? *nrn.stoprun : stop) != 0;
}

/* Lets NEURON do what ended the stretch. */
static void serve(cr_run *run, const cr_stretch *stretch)
{
    if (stretch->callbacks_due)
        run_callbacks(run);
    if (!stretch->needs_neuron || stretch->interrupted)
        return;
    stretch->account->neuron_steps += cr_run_in_neuron(run, 1);
    if (stretch->spike_waits && run->schedule.kind == CR_COUNTED_STEPS)
        run->schedule.stopped = false; /* that loop of NEURON's looks at stoprun only after a cvode.event */
}

static cr_status run_stretches(cr_run *run, cr_run_account *account, cr_progress *progress, bool *interrupted,
                               cr_error *err)
{
    bool may_yield = run->may_yield && !run->exchange;
    bool resumes = false;
    for (int64_t aim = LONGEST_STRETCH; !*interrupted;) {
        if (may_yield) {
            int64_t steps = cr_run_in_neuron(run, ledger.steps_to_yield);
            ledger.steps_to_yield -= steps;
            account->neuron_steps += steps;
        }
        double t = *nrn.t, dt = step_size(run, resumes);
        cr_stretch stretch = {.flags = &run->flags,
                              .exchange = run->exchange,
                              .progress = progress,
                              .account = account,
                              .dt = dt,
                              .max_steps = cr_schedule_peek(run->schedule, t, dt, aim),
                              .resumes = resumes};
        if (stretch.max_steps == 0)
            break;
        CR_TRY(cr_stretch_run(&stretch, err));
        cr_schedule_take(&run->schedule, t, dt, stretch.steps);
        *interrupted = stretch.interrupted;
        if (may_yield)
            weigh(&stretch);
        errno = 0; /* NEURON would report it */
        serve(run, &stretch);
        resumes = run->schedule.kind == CR_COUNTED_STEPS;
        if (resumes) /* that loop of NEURON's keeps its own time, whatever a callback does to hoc's */
            *nrn.t = cr_neuron_thread(0)->_t;
        aim = (stretch.steps == aim ? 8 : 2) * stretch.steps + SHORTEST_AIM;
        aim = aim < LONGEST_STRETCH ? aim : LONGEST_STRETCH;
    }
    return CR_OK;
}

cr_status cr_run_execute(cr_run *run, cr_error *err)
{
    const cr_schedule *schedule = &run->schedule;
    double began = cr_now(), from = *nrn.t;
    double to = schedule->kind == CR_COUNTED_STEPS ? from + (double)schedule->left * step_size(run, false)
                                                   : schedule->end;
    cr_progress progress =
        cr_progress_begin(from, to, run->flags.verbose >= 2 && cr_rank(run->exchange) == 0);
    cr_run_account account = {.summary.options = cr_session_options(&run->flags, run->exchange)};
    bool interrupted = false;
    cr_session_set_last_run(NULL);
    *nrn.stoprun &= ~STOP_FOR_EVENT;
    cr_status status = run_stretches(run, &account, &progress, &interrupted, err);
    cr_progress_end(&progress);
    account.summary.simulated = *nrn.t - from;
    account.seconds = cr_now() - began;
    if (status == CR_OK)
        cr_session_set_last_run(&account);
    errno = 0;
    if (interrupted)
        raise(SIGINT);
    return status;
}
