/* Which of a machine's GPUs a process takes. Ranks and a script's workers take them in turn. */
#pragma once

#include "coreengine/comm/exchange.h"

#include <stdbool.h>

/* Says that this process runs a script or is a worker of one. Its forked children are workers. */
void cr_gpu_sharing_begin(bool is_worker);

int cr_gpu_turn(const cr_exchange *exchange); /* which may be NULL */
