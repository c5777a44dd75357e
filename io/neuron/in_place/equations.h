/* CVode's right-hand side and linear solve, for the evaluations within a step. */
#pragma once

#include "io/neuron/in_place/host_layout.h"

void cr_in_place_replace_equations(bool on);

/* Takes a step of an integrator by `advance`, which is NEURON's. */
int cr_cvode_step(Cvode *cvode, const void *token, int (*advance)(Cvode *, const void *));

/* cvode.c: divides each of `x` by 1 - gamma times its slope. */
void cr_divide_by_diagonal(double *x, const double *slopes, double gamma, int count);

/* mechanisms.c */

/* Whether a mechanism may read the fields of another, as one with a POINTER does. */
bool cr_in_place_may_see_others(int number);

/* Whether a block's kernels can work on CVode's vectors now; see cr_trial and nmodl_code.gives_slopes. */
typedef enum { CR_NO_TRIAL, CR_TRIAL, CR_TRIAL_WITH_SLOPES } cr_trial_kind;

cr_trial_kind cr_in_place_trial_kind(const NrnThread *thread, const cr_ode_block *block);

/* `trial` needs only its vectors, from the block's first state on. */
void cr_in_place_run_trial(nmodl_function function, const void *token, NrnThread *thread,
                           const cr_ode_block *block, cr_trial trial);
