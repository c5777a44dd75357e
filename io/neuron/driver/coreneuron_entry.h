/* A psolve that follows the settings of neuron.coreneuron, for the layer. */
#ifndef CR_NEURON_DRIVER_CORENEURON_ENTRY_H
#define CR_NEURON_DRIVER_CORENEURON_ENTRY_H

#include "coreengine/base/error.h"

#include <stdbool.h>

/* Whether CoreNEURON's `arguments` ask for files to be read or written, which NEURON alone would not do. */
bool cr_embedded_uses_files(const char *arguments);

/* What corenrn_embedded_run does. Afterwards NEURON's exchange of spikes has to be scheduled again. */
cr_status cr_embedded_run(const char *arguments, bool file_mode, cr_error *err);

#endif
