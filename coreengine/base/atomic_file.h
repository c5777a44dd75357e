/* Files that appear whole or not at all: written under a temporary name, flushed to disk, then renamed. */
#pragma once

#include "coreengine/base/files.h"

#include <stdint.h>
#include <stdio.h>

uint64_t cr_unique_number(void); /* for file names that no other process picks */

typedef struct {
    cr_path path, temporary;
    FILE *stream; /* of cr_atomic_file_open */
} cr_atomic_file;

/* Picks the temporary name, for the caller to create; or does that and opens `stream` on it. */
cr_status cr_atomic_file_begin(cr_atomic_file *file, const char *path, cr_error *err);
cr_status cr_atomic_file_open(cr_atomic_file *file, const char *path, cr_error *err);

/* Keeps the file `name` of `directory`, which is about to be replaced or removed, in the folder `aside`. If
 * that path is empty, DIRECTORY/replaced-DATE-TIME-NUMBER is made for it. */
cr_status cr_file_set_aside(const char *directory, const char *name, cr_path *aside, cr_error *err);

/* Puts the file in place if `status` is CR_OK, and removes it otherwise. Returns the first failure. */
cr_status cr_atomic_file_end(cr_atomic_file *file, cr_status status, cr_error *err);
