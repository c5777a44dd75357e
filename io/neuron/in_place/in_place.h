/* Working in place: NEURON keeps its integrator, its events and its memory, and our kernels do the arithmetic
 * of the mechanisms and of CVode's vectors. */
#pragma once

#include "coreengine/base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Puts our functions in place of NEURON's. Cheap if they are there. A mechanism's kernels are made when
 * NEURON first calls for them. */
void cr_in_place_begin(bool exact);
void cr_in_place_end(void);

/* Makes the kernels now, if NEURON's lists of instances are up to date. */
void cr_in_place_prepare(void);

/* Fails, with the reason, if no mechanism of the model has a kernel and CVode is not active. */
cr_status cr_in_place_check(cr_error *err);

/* What has been compiled since the last call. */
void cr_in_place_take_costs(int32_t *compilations, double *seconds);

/* cvode.c */

void cr_in_place_replace_vectors(bool on, bool exact);

/* Counts CVode's steps, whoever does their arithmetic. The second returns those since its last call. */
void cr_cvode_count_steps(bool on);
int64_t cr_cvode_take_steps(void);

/* equations.c: the evaluations that were ours since the last call. */
int64_t cr_cvode_take_trials(void);
