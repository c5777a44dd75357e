/* A whole run of the command: read, initialise or restore, simulate, write. */
#pragma once

#include "io/settings/settings.h"

/* Collective over `exchange`, which is NULL for a single rank; --mpi is the caller's to act on. SIGINT and
 * SIGTERM end the run early, with its outputs and checkpoint written, and set `*interrupted`. */
cr_status cr_standalone_run(const cr_settings *settings, const cr_exchange *exchange, bool *interrupted,
                            cr_error *err);
