/* Stands in for a function that a library calls through its procedure linkage table. That includes the
 * library's own exported functions, unless it was linked to bind them itself. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *name; /* as the linker has it */
    void *ours;
    void *own;   /* the function itself, once it has been found */
    void **slot; /* likewise */
} cr_redirection;

/* Redirects the calls that `library`, a handle from dlopen, makes; or with `on` false, undoes that. Returns
 * false if it makes none by that way. Addresses of the function that the library takes stay as they are. */
bool cr_redirect(void *library, cr_redirection *call, bool on);
