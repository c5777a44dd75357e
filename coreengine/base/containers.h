/* A growing array, and a hash map from integers or addresses to indices. Zeroed ones are empty. Both take
 * their memory from an arena, which remembers a failure; an item that found no room is dropped. */
#pragma once

#include "coreengine/base/arena.h"

#include <stdint.h>

typedef struct {
    void *items;
    size_t count, capacity;
} cr_list;

void cr_list_append(cr_list *list, cr_arena *arena, const void *items, size_t count, size_t size);

#define CR_APPEND(list, arena, type, ...)                                                                    \
    cr_list_append((list), (arena), (type[]){__VA_ARGS__}, 1, sizeof(type))
#define CR_ITEM(list, type, k) (((type *)(list).items)[k])

/* Open addressing, at most half full. Any key but -1 can be stored; looking that one up finds nothing. */
typedef struct {
    struct cr_map_entry *entries;
    size_t count, capacity;
} cr_map;

void cr_map_put(cr_map *map, cr_arena *arena, uint64_t key, int32_t value);

/* Adds the key unless it is there. Returns its value either way, or -1 if the arena has no room. */
int32_t cr_map_add(cr_map *map, cr_arena *arena, uint64_t key, int32_t value);

int32_t *cr_map_find(const cr_map *map, uint64_t key); /* NULL if it is absent */
int32_t cr_map_get(const cr_map *map, uint64_t key);   /* -1 if it is absent */

void cr_map_prefetch(const cr_map *map, uint64_t key); /* starts loading the entry for a later look-up */
