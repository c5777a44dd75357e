/* A hash table from gids, or other numbers that are not negative, to indices. A zeroed one is empty. */
#ifndef CR_BASE_GID_MAP_H
#define CR_BASE_GID_MAP_H

#include "coreengine/base/arena.h"

#include <stdint.h>

typedef struct {
    struct cr_gid_entry *entries;
    size_t capacity, count;
} cr_gid_map;

int32_t cr_gid_map_find(const cr_gid_map *map, int32_t gid); /* -1 if it is not there */

/* Adds `gid` unless it is there, and returns its index either way; -1 if the arena has no room. */
int32_t cr_gid_map_add(cr_gid_map *map, cr_arena *arena, int32_t gid, int32_t index);

#endif
