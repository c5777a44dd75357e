/* What the system's C compiler and NVRTC have in common. */
#pragma once

#include "coreengine/jit/cache.h"

#define CR_BETWEEN_LOOKS 0.05 /* s, for tuned code that another process compiles */

/* The part of a key that covers the source and all that it can include. */
cr_digest cr_source_digest(const char *source);

/* Writes the source as `name`, and the embedded headers around it. */
cr_status cr_source_write(const char *folder, const char *name, const char *source, cr_error *err);

/* With $CORERUN_DUMP set, every kernel is compiled afresh in a new folder there, which is kept with the
 * source, the headers, the compiler's report and the code. Without it the path is empty. */
cr_status cr_dump_folder(cr_path *out, cr_error *err);

/* CR_ERR_COMPILE, with the log from its first error on. */
cr_status cr_compile_failure(const char *compiler, const char *log, cr_error *err);
