/* The MOD files that --mod names, found by their mechanisms' names. */
#pragma once

#include "coreengine/base/text.h"
#include "coreengine/model/model.h"

typedef struct cr_mod_file {
    const char *name, *path;
    const char *text; /* with its INCLUDEs spliced in */
    struct cr_mod_file *next;
} cr_mod_file;

typedef const char *cr_text_finder(const char *name);

typedef struct {
    cr_mod_file *first;
    cr_text_finder *loaded_text; /* for the mechanisms that no file has; may be NULL */
    const char *complaint;       /* about the first file that could not be read, which may not be needed */
} cr_mod_files;

/* `paths` are files, and directories whose *.mod are taken. */
cr_status cr_mod_files_read(cr_arena *arena, cr_words paths, cr_mod_files *files, cr_error *err);

/* *out is NULL if no file has the mechanism. Two that differ are an error. */
cr_status cr_mod_files_find(const cr_mod_files *files, const char *name, const cr_mod_file **out,
                            cr_error *err);
