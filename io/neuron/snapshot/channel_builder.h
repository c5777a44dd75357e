/* Writes a MOD text for a mechanism from NEURON's channel builder (KSChan), which has none. The channel's
 * numbers go into a GLOBAL array, so that changing one does not recompile. */
#pragma once

#include "coreengine/base/containers.h"
#include "coreengine/model/model.h"
#include "io/neuron/abi/library.h"

typedef struct {
    const char *text;
    cr_global numbers;
    cr_list vectors;              /* of const IvocVect *: those that the numbers come from */
    int first_state, state_count; /* among NEURON's fields; no step uses the fields after them */
} cr_built_channel;

bool cr_is_built_channel(int type);

/* Describes the channel as it is now. All that `out` holds comes from `arena`. */
cr_status cr_built_channel_describe(int type, cr_arena *arena, cr_built_channel *out, cr_error *err);

/* The format of a state's name in the text. Its name in NEURON need not be valid NMODL. */
#define CR_BUILT_STATE "state_%d_"
