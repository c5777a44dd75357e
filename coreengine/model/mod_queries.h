/* What the readers and writers need to know from a mechanism's MOD text. */
#ifndef CR_MODEL_MOD_QUERIES_H
#define CR_MODEL_MOD_QUERIES_H

#include "coreengine/model/model.h"
#include "nmodl_out/nmodl.h"

/* The caller destroys *out. */
cr_status cr_mod_parse(const cr_mechanism *mechanism, nmodl_module **out, cr_error *err);

bool cr_mod_has_external(const cr_mechanism *mechanism); /* reads another mechanism's GLOBAL */

/* Both are false for a text that cannot be translated, which the engine will refuse. */
bool cr_mod_carries_globals(const cr_mechanism *mechanism); /* from one instance to the next */
bool cr_mod_reads_global(const cr_mechanism *mechanism, const char *name);

/* Appends the fields that the text has and the mechanism lacks, with the text's defaults. */
cr_status cr_mod_complete_fields(cr_arena *arena, cr_mechanism *mechanism, cr_error *err);

#endif
