/* Lets the copies of a sweep differ in a GLOBAL and still run together. */
#pragma once

#include "coreengine/sweep/sweep.h"

/* Turns varied GLOBALs into fields of their mechanisms wherever that changes no result, so that copies with
 * different values can run together. Only the two structs and the model's arena change, not the arrays that
 * they had, so they may be shallow copies. */
cr_status cr_sweep_localise_globals(cr_model *model, cr_sweep *sweep, cr_error *err);
