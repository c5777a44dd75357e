/* Finds the variations that cannot change what a copy does. */
#pragma once

#include "coreengine/sweep/sweep.h"

/* Sets reasons[v] to a static phrase that says why variation v has no effect, or to NULL. What INITIAL
 * overwrites shows only in a run: see cr_sweep_result. */
cr_status cr_variations_find_idle(const cr_model *model, const cr_variation *variations, int32_t count,
                                  const char **reasons, cr_error *err);
