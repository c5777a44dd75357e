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
    uintptr_t key;
    int32_t value;
};

/* The key's entry, or the empty one where it belongs. The capacity is a power of two. */
static struct cr_map_entry *probe(const cr_map *map, uintptr_t key)
{
    size_t k = (size_t)((key * UINT64_C(0x9E3779B97F4A7C15)) >> 32);
    for (;; k++) {
        struct cr_map_entry *entry = &map->entries[k & (map->capacity - 1)];
        if (entry->key == key || entry->key == 0)
            return entry;
    }
}

static bool grow(cr_map *map, cr_arena *arena)
{
    cr_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 64};
    larger.entries = CR_NEW(arena, struct cr_map_entry, larger.capacity);
    if (!larger.entries)
        return false;
    for (size_t k = 0; k < map->capacity; k++)
        if (map->entries[k].key)
            *probe(&larger, map->entries[k].key) = map->entries[k];
    *map = larger;
    return true;
}

void cr_map_put(cr_map *map, cr_arena *arena, uintptr_t key, int32_t value)
{
    if (2 * map->count >= map->capacity && !grow(map, arena))
        return;
    struct cr_map_entry *entry = probe(map, key);
    map->count += entry->key == 0;
    *entry = (struct cr_map_entry){key, value};
}

int32_t *cr_map_find(const cr_map *map, uintptr_t key)
{
    if (!map->count)
        return NULL;
    struct cr_map_entry *entry = probe(map, key);
    return entry->key ? &entry->value : NULL;
}
