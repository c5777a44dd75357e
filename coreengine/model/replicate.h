/* A model made of copies of another, or of its blocks. Copies of one block lie one after another, and each
 * keeps the original's order, which is all that results depend on. */
#pragma once

#include "coreengine/model/partition.h"

/* Where the rows of one of the original's tables went: copy k of a row is first[row] + k * stride[row]. */
typedef struct {
    int32_t *first, *stride;
} cr_spread;

typedef struct {
    cr_arena arena;
    cr_model *model;   /* has no samplers or traces, and no events if it was made of blocks */
    cr_spread *tables; /* by cr_table */
} cr_copies;

/* Makes counts[b] copies of each block of a valid model. Nothing may join two blocks, and with `blocks` NULL
 * the whole model is one. Sources lose their gids, and transfers get new ids from `first_id` on. The result
 * does not refer to the original. Call cr_copies_release even if this fails. */
cr_status cr_replicate_blocks(const cr_model *original, const cr_partition *blocks, const int32_t *counts,
                              int64_t first_id, cr_copies *out, cr_error *err);

/* Likewise `count` copies of the whole model. */
cr_status cr_replicate_model(const cr_model *original, int32_t count, cr_copies *out, cr_error *err);

void cr_copies_release(cr_copies *copies); /* with its model, unless that has been set to NULL */

static inline int32_t cr_spread_at(const cr_spread *spread, int32_t item, int32_t copy)
{
    return item < 0 ? item : spread->first[item] + copy * spread->stride[item];
}

/* Where a variable of the original lies in one of its copies. */
cr_ref cr_copies_ref(const cr_copies *copies, cr_ref ref, int32_t copy);
