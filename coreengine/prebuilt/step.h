/* The CPU's step for ordinary models, compiled into the library: see kernel/hooks.h. */
#pragma once

#include "coreengine/kernel/layout.h"

/* Runs a launch with the lane's hooks. Only for a processor with AVX2 and FMA. */
void cr_prebuilt_step(const cr_device_state *state, const cr_launch *launch, cr_lane *lane);
