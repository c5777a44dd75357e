/* A psolve whose flags ask for what only the command's machinery does: reports, a checkpoint, --pattern or
 * --forwardskip. The live model is lent to a job, and its state comes back as after any other psolve. */
#ifndef CR_NEURON_DRIVER_RUN_WITH_OUTPUTS_H
#define CR_NEURON_DRIVER_RUN_WITH_OUTPUTS_H

#include "io/neuron/driver/stop_rule.h"
#include "io/settings/flags.h"

bool cr_lent_job_is_needed(const cr_flags *flags);

/* Collective over the exchange. In `file_mode` NEURON has just written the model to --datpath. After Ctrl-C
 * the signal is raised again. */
cr_status cr_lent_job_run(const cr_flags *flags, const cr_exchange *exchange, cr_schedule schedule,
                          bool file_mode, cr_error *err);

#endif
