/* The system's C compiler: finding it, telling it from others, and running it. */
#pragma once

#include "coreengine/base/digest.h"
#include "coreengine/base/error.h"
#include "coreengine/base/files.h"
#include "coreengine/jit/jit.h"

typedef struct {
    cr_path program;
    const char *options; /* the rest of $CORERUN_CC, which follows ours on the command line */
    cr_jit_options jit;
} cr_system_cc;

/* $CORERUN_CC, else the first of cc, gcc and clang on the PATH. Starts no process, and leaves out->jit alone.
 */
cr_status cr_system_cc_find(cr_system_cc *out, cr_error *err);

/* Adds all that decides the code besides the source: compiler, options, C library and processor. */
void cr_system_cc_identify(const cr_system_cc *compiler, cr_digest *digest);

/* Makes kernel.so from kernel.c in `folder` and reads it. With `report`, kernel.log says which loops were
 * vectorised. The caller frees out->bytes. */
cr_status cr_system_cc_run(const cr_system_cc *compiler, const char *folder, bool report, cr_blob *out,
                           cr_error *err);
