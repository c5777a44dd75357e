/* The weight matrix of an LFP report: lines of gid, compartment, and a weight per electrode. */
#pragma once

#include "coreengine/base/arena.h"

#include <stdint.h>

typedef struct {
    int32_t gid, compartment;
    const double *weights;
} cr_lfp_row;

typedef struct {
    cr_lfp_row *rows; /* sorted by gid and compartment */
    size_t count;
    int32_t electrodes;
} cr_lfp_weights;

cr_status cr_lfp_weights_read(cr_arena *arena, const char *path, cr_lfp_weights *matrix, cr_error *err);

/* The rows of one cell. */
cr_lfp_weights cr_lfp_weights_of(const cr_lfp_weights *matrix, int32_t gid);
