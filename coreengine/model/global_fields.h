/* A GLOBAL as a field named _global_NAME, so that it can differ between copies, be played or be recorded. */
#pragma once

#include "coreengine/model/model.h"

#define CR_GLOBAL_FIELD "_global_"

/* What a mechanism's code does with a GLOBAL. */
typedef enum {
    CR_GLOBAL_UNNAMED,
    CR_GLOBAL_READ,      /* only reads it, and each instance can have its own value */
    CR_GLOBAL_TABLED,    /* the same, if a play gives it that value a step late: see cr_play.lags */
    CR_GLOBAL_COMMON,    /* only reads it, but needs one value for all instances */
    CR_GLOBAL_REWRITTEN, /* every instance sets it at every step before using it, so the last one's stands */
    CR_GLOBAL_WRITTEN    /* in any other way; also the answer if the text cannot be translated */
} cr_global_use;

/* `name` is the hoc name. `is_played` says that the value would change during the run, and `initial` that
 * the run includes the initialisation. */
cr_global_use cr_global_use_in(const cr_model *model, int32_t m, const char *name, bool is_played,
                               bool initial);

int32_t cr_global_column(const cr_mechanism *mechanism, const char *name); /* -1 if it has no such field */

/* Adds the field with the global's value, unless it is there. `mechanism` may be a shallow copy. */
cr_status cr_add_global_field(cr_arena *arena, cr_mechanism *mechanism, const cr_global *global,
                              cr_error *err);
