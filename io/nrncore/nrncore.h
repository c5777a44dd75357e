/* Directories that NEURON's pc.nrncore_write made, in formats 1.5 and 1.8. */
#pragma once

#include "coreengine/base/text.h"
#include "coreengine/comm/exchange.h"
#include "coreengine/model/model.h"

/* Collective. Reads this rank's cell groups; the model is still to be initialised. `list` is NULL for
 * files.dat. `mods` are MOD files and directories of them, and `loaded_text`, unless it is NULL, gives the
 * texts that they lack. The caller owns *out. */
cr_status cr_nrncore_read(const char *directory, const char *list, cr_words mods,
                          const char *(*loaded_text)(const char *name), const cr_exchange *exchange,
                          cr_model **out, cr_error *err);
