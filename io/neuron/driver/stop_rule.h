/* Which steps a call takes. NEURON's ways of running each end by a rule of their own, on the running sum of
 * t. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The bit of stoprun that a cvode.event without a statement sets. */
enum { CR_STOP_FOR_EVENT = 1 << 15 };

typedef struct {
    enum {
        CR_COUNTED_STEPS, /* psolve: `left` steps */
        CR_STEPS_UNTIL,   /* psolve with gaps, or very few or very many steps: while t <= end */
        CR_GROUPS_UNTIL   /* continuerun: while t < end, a group of steps */
    } kind;
    double end;
    int64_t left; /* of the count, or of the group */
    const double *group_size;
    bool stopped; /* by stoprun; a group is still finished */
} cr_stop_rule;

cr_stop_rule cr_stop_rule_psolve(double t, double tstop, double dt, bool has_gaps);

/* hoc takes numbers for equal that differ by `epsilon`, its float_epsilon. */
cr_stop_rule cr_stop_rule_continuerun(double tstop, double dt, double epsilon, const double *group_size);

/* Takes up to `max` steps off the rule, beginning at `t`, and returns how many there were. */
int64_t cr_stop_rule_take(cr_stop_rule *rule, double t, double dt, int64_t max);
int64_t cr_stop_rule_peek(cr_stop_rule rule, double t, double dt, int64_t max);

/* How many steps, up to `max`, pass before the one that delivers an event due at `time`. */
int64_t cr_steps_before(double time, double t, double dt, int64_t max);
