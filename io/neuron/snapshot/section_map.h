/* The sections registered with pc.nrnbbcore_register_mapping, which reports on a live model need. */
#pragma once

#include "coreengine/model/model.h"

/* Appends the mechanism CR_SECTION_MAP to a snapshot's model, if any sections are registered. NEURON forgets
 * them when it writes the model; then `written_to` names that directory, and is otherwise NULL. */
cr_status cr_section_map_attach(cr_model *model, const char *written_to, cr_error *err);
