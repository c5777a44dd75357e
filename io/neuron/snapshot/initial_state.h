/* The live model as finitialize would find it, for the engine to initialise. NEURON is left as it was. */
#pragma once

#include "io/neuron/snapshot/snapshot.h"

/* Like cr_snapshot_read for a model that is to be run elsewhere, but every Vector.play and PatternStim is at
 * its start, whether or not NEURON has ever been initialised, and no other event is pending. It is refused if
 * NEURON has FInitializeHandlers beyond `idle_handlers`, which the caller knows to do nothing. */
cr_status cr_snapshot_read_rewound(int idle_handlers, cr_snapshot **out, cr_error *err);
