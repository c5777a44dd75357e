/* What the readers and writers need to know from a mechanism's MOD text. */
#pragma once

#include "coreengine/base/containers.h"
#include "coreengine/model/model.h"
#include "nmodl_out/nmodl.h"

/* Turns a failure of the translator into an error of the library. */
cr_status cr_translation_failure(nmodl_status status, const nmodl_error *cause, cr_error *err);

/* Parses the mechanism's text, without following INCLUDE. The caller destroys *out. */
cr_status cr_mod_parse(const cr_mechanism *mechanism, nmodl_module **out, cr_error *err);

/* These three are false for a text that cannot be translated, which the engine will refuse. If memory runs
 * out they are true, which is the safe answer. */
bool cr_mod_has_external(const cr_mechanism *mechanism);    /* reads another mechanism's GLOBAL */
bool cr_mod_carries_globals(const cr_mechanism *mechanism); /* from one instance to the next */
bool cr_mod_runs_verbatim(const cr_mechanism *mechanism);

/* Appends the names of the globals that it reads: none for a text that cannot be translated. */
cr_status cr_mod_list_read_globals(const cr_mechanism *mechanism, cr_arena *arena, cr_list *names,
                                   cr_error *err);

/* Appends the fields that the text has and the mechanism lacks, with the text's defaults. The data that this
 * replaces is discarded. */
cr_status cr_mechanism_complete(cr_arena *arena, cr_mechanism *mechanism, cr_error *err);
