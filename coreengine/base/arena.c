/* An arena is a list of blocks from calloc, one for each request. */
#include "coreengine/base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 }; /* bytes */

struct cr_arena_block {
    struct cr_arena_block *next;
    max_align_t items[];
};

/* Setting up a large model is otherwise mostly page faults. The system is free to decline. */
static void ask_for_huge_pages(char *items, size_t bytes)
{
    size_t skipped = -(uintptr_t)items % HUGE_PAGE;
    if (bytes >= skipped + HUGE_PAGE)
        madvise(items + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

void *cr_arena_alloc(cr_arena *arena, size_t count, size_t size)
{
    size_t bytes = 0;
    bool absurd = __builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4;
    struct cr_arena_block *block = absurd ? NULL : calloc(1, sizeof *block + bytes);
    if (!block) {
        if (!arena->refused)
            arena->refused = absurd ? SIZE_MAX : sizeof *block + bytes;
        return NULL;
    }
    ask_for_huge_pages((char *)block->items, bytes);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->bytes += bytes;
    return block->items;
}

void *cr_arena_copy(cr_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = items ? cr_arena_alloc(arena, count, size) : NULL;
    return copy ? memcpy(copy, items, count * size) : NULL;
}

void *cr_arena_reserve(cr_arena *arena, void *items, size_t *capacity, size_t count, size_t size)
{
    if (items && count <= *capacity)
        return items;
    size_t wanted = count > 2 * *capacity ? count : 2 * *capacity;
    void *longer = cr_arena_alloc(arena, wanted, size);
    if (!longer)
        return NULL;
    if (items)
        memcpy(longer, items, *capacity * size);
    *capacity = wanted;
    return longer;
}

char *cr_arena_string(cr_arena *arena, const char *text)
{
    return text ? cr_arena_copy(arena, text, strlen(text) + 1, 1) : NULL;
}

void cr_arena_release(cr_arena *arena)
{
    while (arena->blocks) {
        struct cr_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (cr_arena){0};
}
