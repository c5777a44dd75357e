#ifndef CR_STRUCTURE_H
#define CR_STRUCTURE_H

#include "coreengine/digest.h"
#include "coreengine/plan.h"

/* A digest of all that a plan depends on, so that a changed value is told from a changed structure. */
cr_digest cr_structure_of(const cr_model *model, const cr_bindings *bindings,
                          const cr_transfer_map *transfers);

#endif
