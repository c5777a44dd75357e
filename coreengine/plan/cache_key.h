/* The key under which the engine keeps its plan from one load to the next. */
#pragma once

#include "coreengine/base/digest.h"
#include "coreengine/plan/plan.h"

/* A digest of all that a plan depends on, so that a changed value is told from a changed structure. */
cr_digest cr_structure_of(const cr_model *model, const cr_bindings *bindings,
                          const cr_transfer_map *transfers);
