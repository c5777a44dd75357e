#include "io/neuron/driver/stop_rule.h"

static double after_step(double t, double dt)
{
    return t + 0.5 * dt + 0.5 * dt;
}

cr_schedule cr_schedule_psolve(double t, double tstop, double dt, bool has_gaps)
{
    tstop *= 1 + 1e-11;
    double count = (tstop - t) / dt + 1e-9;
    if (count >= 4 && count < 1e18 && !has_gaps)
        return (cr_schedule){.kind = CR_COUNTED_STEPS, .left = (int64_t)count};
    return (cr_schedule){.kind = CR_STEPS_UNTIL, .end = tstop - dt};
}

cr_schedule cr_schedule_continuerun(double tstop, double dt, const double *group_size)
{
    return (cr_schedule){.kind = CR_GROUPS_UNTIL, .end = tstop - dt / 2, .group_size = group_size};
}

static bool take_one(cr_schedule *schedule, double t)
{
    if (schedule->kind == CR_STEPS_UNTIL)
        return !schedule->stopped && t <= schedule->end;
    if (schedule->kind == CR_GROUPS_UNTIL && schedule->left == 0 && !schedule->stopped && t < schedule->end)
        schedule->left = *schedule->group_size > 1 ? (int64_t)(*schedule->group_size + 1e-11) : 1;
    if (schedule->left == 0 || (schedule->kind == CR_COUNTED_STEPS && schedule->stopped))
        return false;
    schedule->left--;
    return true;
}

int64_t cr_schedule_take(cr_schedule *schedule, double t, double dt, int64_t max)
{
    int64_t steps = 0;
    for (; steps < max && take_one(schedule, t); steps++)
        t = after_step(t, dt);
    return steps;
}

int64_t cr_schedule_peek(cr_schedule schedule, double t, double dt, int64_t max)
{
    return cr_schedule_take(&schedule, t, dt, max);
}

int64_t cr_steps_before(double time, double t, double dt, int64_t max)
{
    if (time > t + 2 * (double)(max + 1) * dt)
        return max;
    int64_t steps = 0;
    for (; steps < max && time > (t = after_step(t, dt)); steps++)
        ;
    return steps;
}
