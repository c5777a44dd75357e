/* Steps within which NEURON has something to do: Random.play before the currents, and the callbacks of
 * CVode.extra_scatter_gather before the states. They work on the session's hold. */
#pragma once

#include "coreengine/base/containers.h"
#include "coreengine/engine.h"

/* Refuse a model whose steps cannot be paused: the first before the engine is loaded, the second after. */
cr_status cr_pauses_check(cr_error *err);
cr_status cr_pauses_check_targets(cr_error *err);

cr_list cr_pauses_targets(cr_arena *arena); /* of Random.play, as cr_refs */

/* In the steps that NEURON takes from now on, such callbacks see hoc's t at *t; for NaN, as NEURON has it. */
void cr_pauses_show_time(const double *t);

/* Collective. Takes one step, unless a detector halts the engine. If a callback makes the engine release the
 * model, NEURON finishes the step. The callbacks see hoc's t at `shown_t`. */
cr_status cr_pauses_step(const cr_observer *observer, double shown_t, bool *taken, cr_error *err);
