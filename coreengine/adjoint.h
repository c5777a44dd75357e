/* Gradients by the adjoint method, for replicas that were loaded or initialised with cr_replicas.parameters.
 *
 *     initialise -> add_dependents -> load -> advance_with_checkpoints -> reverse -> reverse_initialisation
 *
 * An adjoint is the derivative of a loss by a value. With n steps, about sqrt(n) checkpoints are kept. The
 * stretch after each is run again onto a tape, and then undone, from the last stretch to the first. */
#pragma once

#include "coreengine/engine.h"

/* Adds to the parameters all that the engine's initialisation has computed from them. */
void cr_engine_add_dependents(const cr_engine *engine, cr_parameters *parameters);

/* As cr_engine_advance, once after a load. */
cr_status cr_engine_advance_with_checkpoints(cr_engine *engine, int64_t steps, const cr_observer *observer,
                                             cr_error *err);

/* The derivatives of the loss by the samples of the model's one trace, which has a ref for each column. */
typedef struct {
    void *context;
    void (*fill)(void *context, int64_t sample,
                 double *row); /* as the observer got it; samples count from 1 */
    bool (*should_stop)(void *context);
} cr_seeds;

/* Undoes that advance. The engine then holds the adjoints of the state that was loaded. */
cr_status cr_engine_reverse(cr_engine *engine, const cr_seeds *seeds, cr_error *err);

/* Turns the adjoints of the initialised state, which the caller has written, into those of the values before.
 */
cr_status cr_engine_reverse_initialisation(cr_engine *engine, cr_error *err);

/* Joins an engine's adjoints to a second model of the same shape, which holds each in its value's place. Its
 * nodes' `b` holds the derivative by -b at a fixed area, and its plays have values of their own. */
typedef struct cr_adjoint_map cr_adjoint_map;

cr_status cr_adjoint_map_make(cr_engine *engine, cr_model *adjoints, cr_arena *arena, cr_adjoint_map **out,
                              cr_error *err);
cr_status cr_adjoint_map_read(const cr_adjoint_map *map, int32_t replica,
                              cr_error *err); /* from the engine */
cr_status cr_adjoint_map_write(const cr_adjoint_map *map, int32_t replica, cr_error *err);
