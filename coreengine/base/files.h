/* The file handling that the cache and the compilers share. On failure, errno says why. */
#ifndef CR_BASE_FILES_H
#define CR_BASE_FILES_H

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

bool cr_path_format(cr_path *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

const char *cr_environment(const char *name); /* NULL if it is unset or empty */

bool cr_file_read(const char *path, cr_blob *out); /* puts a NUL after the bytes */
bool cr_file_write_all(int descriptor, const void *bytes, size_t size);
bool cr_file_create(const char *folder, const char *name, const void *bytes, size_t size); /* with parents */

bool cr_folder_create(const char *path); /* with its parents, for this user alone; true if it exists */
bool cr_folder_create_unique(const char *parent, cr_path *out);
void cr_folder_remove(const char *path); /* with all that it holds */

#endif
