/* Paths, folders and whole files. Where a function returns false, errno says why. */
#pragma once

#include "coreengine/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char text[PATH_MAX];
} cr_path;

typedef struct {
    char *bytes; /* from malloc */
    size_t size;
} cr_blob;

/* Both format a path, and fail if it is too long. */
cr_status cr_path_build(cr_path *path, cr_error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool cr_path_format(cr_path *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

const char *cr_environment(const char *name); /* NULL if it is unset or empty */

const char *cr_own_folder(cr_path *out); /* of our library or, in the command, of the program; or NULL */

bool cr_file_is_program(const char *path);
bool cr_file_read(const char *path, cr_blob *out); /* cr_text_read_file, into memory from malloc */
bool cr_file_write_all(int descriptor, const void *bytes, size_t size);
bool cr_file_create(const char *folder, const char *name, const void *bytes, size_t size); /* with parents */

/* Makes a folder for output, with its parents, and checks that files can be made in it. */
cr_status cr_make_directory(const char *directory, cr_error *err);

bool cr_folder_create(const char *path); /* with its parents, for this user alone; true if it exists */
bool cr_folder_create_unique(const char *parent, cr_path *out);
void cr_folder_remove(const char *path); /* with all that it holds */
