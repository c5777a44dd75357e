/* The system's C compiler: finding it, telling it from others, and running it. */
#ifndef CR_JIT_SYSTEM_CC_H
#define CR_JIT_SYSTEM_CC_H

#include "coreengine/base/digest.h"
#include "coreengine/base/error.h"
#include "coreengine/base/files.h"

typedef struct {
    cr_path program;
    const char *options;   /* the rest of $CORERUN_CC, which follows ours on the command line */
    bool relaxed_aliasing; /* allow for type punning and signed overflow, at a cost in speed */
    bool fast_compile;     /* for code whose speed matters less than the time to compile it */
} cr_host_compiler;

/* $CORERUN_CC, else the first of cc, gcc and clang on the PATH. Starts no process. */
cr_status cr_host_compiler_find(cr_host_compiler *out, cr_error *err);

/* Adds all that decides the code besides the source: compiler, options, C library and processor. */
void cr_host_compiler_identify(const cr_host_compiler *compiler, cr_digest *digest);

/* Makes kernel.so from kernel.c in `folder` and reads it. With `report`, kernel.log says which loops were
 * vectorised. The caller frees out->bytes. */
cr_status cr_host_compiler_run(const cr_host_compiler *compiler, const char *folder, bool report,
                               cr_blob *out, cr_error *err);

#endif
