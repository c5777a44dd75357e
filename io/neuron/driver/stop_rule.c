#include "io/neuron/driver/stop_rule.h"

#include "coreengine/engine.h"

cr_stop_rule cr_stop_rule_psolve(double t, double tstop, double dt, bool has_gaps)
{
    tstop *= 1 + 1e-11;
    double count = (tstop - t) / dt + 1e-9;
    if (count >= 4 && count < 0x1p31 && !has_gaps) /* NEURON counts in an int */
        return (cr_stop_rule){.kind = CR_COUNTED_STEPS, .left = (int64_t)count};
    return (cr_stop_rule){.kind = CR_STEPS_UNTIL, .end = tstop - dt};
}

cr_stop_rule cr_stop_rule_continuerun(double tstop, double dt, double epsilon, const double *group_size)
{
    return (cr_stop_rule){.kind = CR_GROUPS_UNTIL, .end = tstop - dt / 2 - epsilon, .group_size = group_size};
}

static bool take_one(cr_stop_rule *rule, double t)
{
    if (rule->kind == CR_STEPS_UNTIL)
        return !rule->stopped && t <= rule->end;
    if (rule->kind == CR_GROUPS_UNTIL && rule->left == 0 && !rule->stopped && t < rule->end)
        rule->left = *rule->group_size > 1 ? (int64_t)(*rule->group_size + 1e-11) : 1;
    if (rule->left == 0 || (rule->kind == CR_COUNTED_STEPS && rule->stopped))
        return false;
    rule->left--;
    return true;
}

int64_t cr_stop_rule_take(cr_stop_rule *rule, double t, double dt, int64_t max)
{
    int64_t steps = 0;
    for (; steps < max && take_one(rule, t); steps++)
        t = cr_time_after(t, dt, 1);
    return steps;
}

int64_t cr_stop_rule_peek(cr_stop_rule rule, double t, double dt, int64_t max)
{
    return cr_stop_rule_take(&rule, t, dt, max);
}

int64_t cr_steps_before(double time, double t, double dt, int64_t max)
{
    if (time > t + 2 * (double)(max + 1) * dt)
        return max;
    int64_t steps = 0;
    for (; steps < max && time > (t = cr_time_after(t, dt, 1)); steps++)
        ;
    return steps;
}
