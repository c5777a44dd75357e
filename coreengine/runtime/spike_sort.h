/* Sorts spikes into the order in which they are reported. */
#pragma once

#include "coreengine/engine.h"

/* Sorts by time, then gid; spikes without a gid come first, by source. False if there is no memory. */
bool cr_spikes_sort(cr_spike *spikes, size_t count);
