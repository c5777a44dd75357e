/* Putting results in place of earlier ones. An earlier file is replaced only by one that begins with all its
 * spikes or frames. Any other is set aside first, unless --overwrite was given. */
#pragma once

#include "coreengine/base/atomic_file.h"
#include "coreengine/base/folder_lock.h"

typedef struct {
    const char *directory; /* borrowed */
    bool overwrites;
    cr_folder_lock lock; /* jobs that share the directory take turns */
    cr_path aside;
} cr_replacement;

cr_status cr_replacement_begin(cr_replacement *replacement, const char *directory, bool overwrites,
                               cr_error *err);

/* Call this when `file`, SONATA or text, is complete under its temporary name. */
cr_status cr_replacement_make_way(cr_replacement *replacement, const cr_atomic_file *file, cr_error *err);

void cr_replacement_end(cr_replacement *replacement); /* says what has been set aside */
