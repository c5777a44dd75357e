#ifndef CR_SPIKES_H
#define CR_SPIKES_H

#include "coreengine/engine.h"

/* By time, then gid; those without a gid come first, by source. False if there is no memory. */
bool cr_spikes_sort(cr_spike *spikes, size_t count);

#endif
