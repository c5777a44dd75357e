/* Making one model of several that refer to each other only by gid and by transfer id. */
#ifndef CR_MODEL_MERGE_H
#define CR_MODEL_MERGE_H

#include "coreengine/model/model.h"

/* The parts, at least one, must be valid, and have no samplers or traces. Time and settings are the first
 * one's. They are all destroyed, whatever the result, and the caller owns *out. */
cr_status cr_model_merge(cr_model **parts, int32_t count, cr_model **out, cr_error *err);

#endif
