/* Files built into the library by cmake/Embed.cmake. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name;
    const char *text; /* with a NUL after its `size` bytes */
    size_t size;
} cr_embedded_file;

typedef struct {
    const cr_embedded_file *files;
    int count;
    const char *digest; /* of all names and texts */
} cr_embedded_set;

/* What a kernel may include, under the names by which it does. */
extern const cr_embedded_set cr_kernel_headers;
