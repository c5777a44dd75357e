/* Runs a GPU block's lanes on one CPU thread, each from one barrier to the next. The order of the lanes is
 * reversed at every barrier, so that a missing one changes the result. */
#pragma once

#include "coreengine/kernel/layout.h"

enum { CR_EMULATED_LANES = 4 };

typedef void cr_cpu_function(const cr_device_state *state, const cr_launch *launch, cr_lane *lane);
typedef struct cr_emulator cr_emulator;

cr_emulator *cr_emulator_create(void); /* NULL if there is no memory */
void cr_emulator_destroy(cr_emulator *emulator);

/* Runs one block. False if the lanes did not all pass the same number of barriers. */
bool cr_emulator_run(cr_emulator *emulator, cr_cpu_function *function, const cr_device_state *state,
                     const cr_launch *launch, int32_t block, double *workspace);
