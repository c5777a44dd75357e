/* NEURON's model and state into files, for the command to go on with. NEURON is left as it was. */
#pragma once

#include "coreengine/comm/exchange.h"

#include <stdbool.h>

/* Both are collective. The checkpoint is that of the session's run, and holds no results. It is `finished` at
 * the end of a run that was not interrupted. */
cr_status cr_save_dataset(const char *directory, const cr_exchange *exchange, cr_error *err);
cr_status cr_save_checkpoint(const cr_exchange *exchange, bool finished, cr_error *err);
