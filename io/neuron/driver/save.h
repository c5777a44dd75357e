/* NEURON's model and state into files, for the command to go on with. NEURON is left as it was. */
#pragma once

#include "coreengine/comm/exchange.h"

/* Both are collective. The checkpoint is that of the session's run, and holds no results. */
cr_status cr_save_dataset(const char *directory, const cr_exchange *exchange, cr_error *err);
cr_status cr_save_checkpoint(const cr_exchange *exchange, cr_error *err);
