/* The growing array, and the hash map with linear probing. */
#include "coreengine/base/containers.h"

#include <string.h>

void cr_list_append(cr_list *list, cr_arena *arena, const void *items, size_t count, size_t size)
{
    if (count == 0)
        return;
    void *room = cr_arena_reserve(arena, list->items, &list->capacity, list->count + count, size);
    if (!room)
        return;
    list->items = room;
    memcpy((char *)list->items + list->count * size, items, count * size);
    list->count += count;
}

struct cr_map_entry {
    uint64_t tag; /* the key plus one, so that zeroed entries are free */
    int32_t value;
};

/* Fibonacci hashing. The capacity is a power of two. */
static size_t home_of(const cr_map *map, uint64_t tag)
{
    return (size_t)((tag * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & (map->capacity - 1);
}

/* The tag's entry, or the free one where it belongs. */
static struct cr_map_entry *probe(const cr_map *map, uint64_t tag)
{
    size_t at = home_of(map, tag);
    while (map->entries[at].tag && map->entries[at].tag != tag)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static bool grow(cr_map *map, cr_arena *arena)
{
    cr_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 64};
    larger.entries = CR_NEW(arena, struct cr_map_entry, larger.capacity);
    if (!larger.entries)
        return false;
    for (size_t k = 0; k < map->capacity; k++)
        if (map->entries[k].tag)
            *probe(&larger, map->entries[k].tag) = map->entries[k];
    *map = larger;
    return true;
}

/* Where the key's value is, after adding it with `value` if it was absent. NULL if there is no room. */
static int32_t *insert(cr_map *map, cr_arena *arena, uint64_t key, int32_t value)
{
    if (2 * map->count >= map->capacity && !grow(map, arena))
        return NULL;
    struct cr_map_entry *entry = probe(map, key + 1);
    if (!entry->tag) {
        *entry = (struct cr_map_entry){key + 1, value};
        map->count++;
    }
    return &entry->value;
}

void cr_map_put(cr_map *map, cr_arena *arena, uint64_t key, int32_t value)
{
    int32_t *stored = insert(map, arena, key, value);
    if (stored)
        *stored = value;
}

int32_t cr_map_add(cr_map *map, cr_arena *arena, uint64_t key, int32_t value)
{
    const int32_t *stored = insert(map, arena, key, value);
    return stored ? *stored : -1;
}

int32_t *cr_map_find(const cr_map *map, uint64_t key)
{
    struct cr_map_entry *entry = map->count ? probe(map, key + 1) : NULL;
    return entry && entry->tag ? &entry->value : NULL;
}

int32_t cr_map_get(const cr_map *map, uint64_t key)
{
    const int32_t *value = cr_map_find(map, key);
    return value ? *value : -1;
}

void cr_map_prefetch(const cr_map *map, uint64_t key)
{
    if (map->count)
        __builtin_prefetch(&map->entries[home_of(map, key + 1)]);
}
