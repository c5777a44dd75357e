/* One run of a batch of copies. The model that it builds holds only a tile's worth of them, and the engine
 * runs the batch as replicas of that. */
#pragma once

#include "coreengine/sweep/worker.h"

/* Fills in the copies' part of the worker's result. A fault ends a whole replica, and all the copies in it
 * get its error; `*exact` says whether each had a replica of its own. With `apart` they do. */
cr_status cr_sweep_batch_run(cr_sweep_worker *worker, cr_sweep_batch batch, bool apart, bool *exact,
                             cr_error *err);

/* Replicas share their routes, so copies with other delays all lie in one. */
static inline bool cr_sweep_needs_one_replica(const cr_sweep *sweep)
{
    return cr_variations_include(&sweep->variations, CR_VARY_DELAY);
}

void cr_sweep_clear_ends(cr_sweep_worker *worker, cr_sweep_batch batch); /* and the errors */

/* Ends a copy at `time` for that reason, unless it has ended by then. */
cr_status cr_sweep_fail_copy(cr_sweep_worker *worker, int32_t copy, double time, const char *message,
                             cr_error *err);
