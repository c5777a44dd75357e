/* The system's C compiler: finding it, telling it from others, and running it. */
#pragma once

#include "coreengine/base/digest.h"
#include "coreengine/base/error.h"
#include "coreengine/base/files.h"
#include "coreengine/jit/jit.h"
#include "coreengine/jit/processors.h"

#include <sys/types.h>

typedef struct {
    cr_path program;
    const char *options; /* the rest of $CORERUN_CC, which follows ours on the command line */
    cr_jit_options jit;
    cr_level level;
    const char *processor; /* a name for -march, in place of the level; or NULL */
} cr_system_cc;

/* $CORERUN_CC, else the first of cc, gcc and clang on the PATH. Starts no process, and sets only the first
 * two members.
 */
cr_status cr_system_cc_find(cr_system_cc *out, cr_error *err);

/* Adds what decides the code besides the source: the first our options and the processor, and the second the
 * compiler, its options and the C library. */
void cr_system_cc_identify_target(const cr_system_cc *compiler, cr_digest *digest);
void cr_system_cc_identify(const cr_system_cc *compiler, cr_digest *digest);

/* Makes kernel.so from kernel.c in `folder` and reads it. With `report`, kernel.log says which loops were
 * vectorised. The caller frees out->bytes. */
cr_status cr_system_cc_run(const cr_system_cc *compiler, const char *folder, bool report, cr_blob *out,
                           cr_error *err);

/* The same for quick code, in the parts of cr_jit_options, side by side. False if there is only one part or
 * one core, or after any failure, which cr_system_cc_run can explain. */
bool cr_system_cc_run_parts(const cr_system_cc *compiler, const char *folder, cr_blob *out);

/* Starts the first at a low priority, in a process that outlives ours and keeps `lock` open until it ends.
 * Returns that process, or 0. The second reads what it has made, if that is whole. */
pid_t cr_system_cc_start(const cr_system_cc *compiler, const char *folder, int lock);
bool cr_system_cc_collect(const char *folder, cr_blob *out);
