/* A whole standalone run: read, initialise or restore, simulate, write. */
#ifndef CR_SIMULATION_STANDALONE_H
#define CR_SIMULATION_STANDALONE_H

#include "io/simulation/simulation.h"

/* Collective over `exchange`, which is NULL for a single rank; --mpi is the caller's to act on. While it
 * runs it catches SIGINT and SIGTERM, which end the run early with its outputs and checkpoint written.
 * `*interrupted`, if not NULL, says whether that happened. */
cr_status cr_job_run(const cr_flags *flags, const cr_exchange *exchange, bool *interrupted, cr_error *err);

/* The same on a lent model, and without files of spikes. */
cr_status cr_job_run_lent(const cr_flags *flags, const cr_exchange *exchange, cr_loan *loan,
                          bool *interrupted, cr_error *err);

#endif
