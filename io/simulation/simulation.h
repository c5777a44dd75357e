/* A model from files, on an engine, with its outputs: what the command and the C API drive. Every call is
 * collective over the exchange. */
#pragma once

#include "corerun.h"
#include "io/output/outputs.h"

struct cr_simulation {
    cr_model *model; /* its state is that of the last collect */
    cr_engine *engine;
    cr_outputs outputs;
    int64_t first_step;
    bool failed;              /* in mid-advance, so that it cannot go on */
    cr_settings own_settings; /* of the C API */
};

/* Takes the model that the settings name up to where it can be advanced. `settings` and `exchange` are
 * borrowed. `sim` must be zeroed, and be released even after a failure. */
cr_status cr_simulation_prepare(cr_simulation *sim, const cr_settings *settings, const cr_exchange *exchange,
                                cr_results results, cr_error *err);
void cr_simulation_release(cr_simulation *sim);

cr_status cr_simulation_step_at(const cr_simulation *sim, double tstop, int64_t *step, cr_error *err);

/* As cr_outputs_advance, with a flush. */
cr_status cr_simulation_advance(cr_simulation *sim, int64_t end_step, const cr_observer *driver,
                                cr_error *err);

cr_status cr_simulation_collect(cr_simulation *sim, cr_error *err);
cr_status cr_simulation_checkpoint(cr_simulation *sim, const char *directory, cr_error *err);
