#include "coreengine/base/gid_map.h"

struct cr_gid_entry {
    uint32_t key; /* the gid plus one; 0 if free */
    int32_t index;
};

static struct cr_gid_entry *slot_of(const cr_gid_map *map, uint32_t key)
{
    size_t at = (size_t)((key * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & (map->capacity - 1);
    while (map->entries[at].key && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

int32_t cr_gid_map_find(const cr_gid_map *map, int32_t gid)
{
    const struct cr_gid_entry *entry = map->count && gid >= 0 ? slot_of(map, (uint32_t)gid + 1) : NULL;
    return entry && entry->key ? entry->index : -1;
}

int32_t cr_gid_map_add(cr_gid_map *map, cr_arena *arena, int32_t gid, int32_t index)
{
    if (2 * map->count >= map->capacity) {
        cr_gid_map larger = {.capacity = map->capacity ? 2 * map->capacity : 64, .count = map->count};
        larger.entries = CR_NEW(arena, struct cr_gid_entry, larger.capacity);
        if (!larger.entries)
            return -1;
        for (size_t k = 0; k < map->capacity; k++)
            if (map->entries[k].key)
                *slot_of(&larger, map->entries[k].key) = map->entries[k];
        *map = larger;
    }
    struct cr_gid_entry *entry = slot_of(map, (uint32_t)gid + 1);
    if (!entry->key) {
        *entry = (struct cr_gid_entry){(uint32_t)gid + 1, index};
        map->count++;
    }
    return entry->index;
}
