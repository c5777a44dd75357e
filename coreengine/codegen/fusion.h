/* Decides which mechanisms' states a GPU integrates in the loop of their currents. A step waits mostly for
 * memory, and such a loop reads each state once instead of twice. No result changes, not even by rounding. */
#pragma once

#include "coreengine/codegen/bindings.h"

typedef enum {
    CR_UNFUSED,
    CR_STATES_EARLY, /* they do not depend on v, and follow the same step's currents, before the solve */
    CR_STATES_LATE   /* they precede the next step's currents, or the end of the launch */
} cr_fusion;

/* Whether an entry can work on a copy of an instance in registers. */
bool cr_can_hold(const cr_bindings *bindings, int32_t mechanism, nmodl_entry entry);

cr_fusion cr_fusion_of(const cr_bindings *bindings, int32_t mechanism);
