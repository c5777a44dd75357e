/* Finds the variations that cannot change what a copy does. */
#pragma once

#include "coreengine/sweep/sweep.h"

/* Sets reasons[v] to a static phrase that says why variation v has no effect, or to NULL. What the text of
 * an INITIAL block overwrites shows only in a run: see cr_sweep_result. */
cr_status cr_sweep_find_idle(const cr_model *model, const cr_sweep *sweep, const char **reasons,
                             cr_error *err);
