/* Cutting a model into blocks that can run on different ranks. Rows keep their order within a block, which is
 * all that results depend on. */
#pragma once

#include "coreengine/model/tables.h"

/* One of the model's tables, sorted by block. */
typedef struct {
    int32_t count;
    int32_t *order;  /* the item in each row */
    int32_t *row;    /* of each item; -1 if it is left out */
    int32_t *starts; /* the first row of each block, and then `count` */
} cr_ordering;

typedef struct {
    int32_t count; /* of blocks */
    double *costs; /* per block */
    /* By cr_table. The rows of no block are left out: gids of other ranks, events of kind CR_EVENT_SPIKE,
     * mechanisms and globals (which serve all blocks), samplers and traces. */
    cr_ordering *tables;
} cr_partition;

/* Packs the cells of a valid model into blocks of about equal cost. The result lies in the arena. */
cr_status cr_partition_for_ranks(const cr_model *model, cr_arena *arena, cr_partition *blocks, cr_error *err);

/* Makes a block of each connected component: not even a spike passes between two. They have no costs. */
cr_status cr_partition_components(const cr_model *model, cr_arena *arena, cr_partition *blocks,
                                  cr_error *err);

/* A valid ref as it is once every table has been sorted by block. Unused members become 0. */
static inline cr_ref cr_partition_ref(const cr_partition *blocks, cr_ref ref)
{
    int32_t table = cr_ref_table(ref);
    return (cr_ref){ref.owner, ref.owner < 0 ? 0 : ref.column,
                    table < 0 ? 0 : blocks->tables[table].row[ref.index]};
}
