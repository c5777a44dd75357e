/* --prcellgid: everything about one cell, as text, for finding where two runs part. */
#pragma once

#include "coreengine/model/model.h"

/* Writes DIRECTORY/GID_cpu_tTIME.corenrn or GID_cpu_init.corenrn, as CoreNEURON names it, if this rank has
 * the cell. Collect the model first. A negative gid does nothing. */
cr_status cr_cell_state_write(const cr_model *model, int32_t gid, bool gpu, bool as_init,
                              const char *directory, cr_error *err);
