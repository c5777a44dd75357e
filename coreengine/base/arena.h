/* Allocations that are released together. A zeroed cr_arena is empty and ready for use. */
#pragma once

#include "coreengine/base/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    struct cr_arena_block *blocks;
    size_t bytes;   /* handed out so far */
    size_t refused; /* size of the first request that failed, or 0 */
} cr_arena;

/* Zeroed room for `count` items; not NULL for a count of 0. NULL if there is no memory, which the arena
 * remembers, so that a group of requests needs one cr_arena_check. */
void *cr_arena_alloc(cr_arena *arena, size_t count, size_t size);
void *cr_arena_copy(cr_arena *arena, const void *items, size_t count, size_t size); /* NULL gives NULL */
char *cr_arena_string(cr_arena *arena, const char *text);                           /* NULL gives NULL */
void cr_arena_release(cr_arena *arena);

/* An array that only grows: `items` if it has room for `count`, else a longer copy that ends in zeros.
 * A failure leaves `items` and `capacity` as they were. */
void *cr_arena_reserve(cr_arena *arena, void *items, size_t *capacity, size_t count, size_t size);

/* Declares an arena that is released when its scope ends, also if an error of NEURON's unwinds through it. */
#define CR_SCRATCH(name) __attribute__((cleanup(cr_arena_release))) cr_arena name = {0}

#define CR_NEW(arena, type, count) ((type *)cr_arena_alloc((arena), (size_t)(count), sizeof(type)))

/* CR_ERR_MEMORY, naming `purpose` and the size, if any request has failed. */
static inline cr_status cr_arena_check(const cr_arena *arena, const char *purpose, cr_error *err)
{
    if (!arena->refused)
        return CR_OK;
    return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for %s: %.1f MB needed beyond %.1f MB",
                        purpose, (double)arena->refused / 1e6, (double)arena->bytes / 1e6);
}
