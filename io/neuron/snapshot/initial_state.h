/* The live model, for the engine to run copies of. NEURON is left as it was. */
#pragma once

#include "io/neuron/snapshot/snapshot.h"

/* Like cr_snapshot_read for a model that is to be run elsewhere. Unless `as_it_stands`, the model is as
 * finitialize would find it: every Vector.play and PatternStim is at its start, and no other event is
 * pending. It is then refused if NEURON has FInitializeHandlers beyond `idle_handlers`, which the caller
 * knows to do nothing. */
cr_status cr_snapshot_read_for_copies(bool as_it_stands, int idle_handlers, cr_snapshot **out, cr_error *err);
