/* Making one model of several that refer to each other only by gid and by transfer id. */
#pragma once

#include "coreengine/model/model.h"

/* Merges valid models, at least one, and takes the time and the settings from the first. Samplers, traces and
 * projections are refused, unless there is only one part. The parts are consumed, whatever the result, and
 * the caller owns *out. */
cr_status cr_model_merge(cr_model **parts, int32_t count, cr_model **out, cr_error *err);
