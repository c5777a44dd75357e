/* Spike lists as text: --pattern's file, and out.dat. */
#pragma once

#include "coreengine/base/arena.h"

#include <stdint.h>

typedef struct {
    double time;
    int64_t gid;
} cr_timed_gid;

typedef struct {
    cr_timed_gid *items;
    size_t count;
} cr_spike_list;

int cr_spike_order(const void *left, const void *right); /* of cr_timed_gid: by time, then gid */

/* Reads lines of time and gid into the arena, as their header means them, and sorts them. */
cr_status cr_pattern_read(cr_arena *arena, const char *path, cr_spike_list *list, cr_error *err);
