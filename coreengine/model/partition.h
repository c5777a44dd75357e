/* Cutting a model into blocks that can run on different ranks. Rows keep their order within a block, which is
 * all that results depend on. */
#ifndef CR_MODEL_PARTITION_H
#define CR_MODEL_PARTITION_H

#include "coreengine/model/model.h"

/* One of the model's lists, sorted by block. */
typedef struct {
    int32_t count;
    int32_t *order;  /* the item in each row */
    int32_t *row;    /* of each item; -1 if it is left out */
    int32_t *starts; /* the first row of each block, and then `count` */
} cr_ordering;

typedef struct {
    int32_t count;
    double *costs;
    /* `sources` leaves out the gids of other ranks, and `events` those of kind CR_EVENT_SPIKE. */
    cr_ordering nodes, sources, connections, events, scalars, plays, transfer_sources, transfer_targets;
    cr_ordering *mechanisms;
} cr_partition;

/* `model` must be valid. The result lies in the arena. */
cr_status cr_partition_for_ranks(const cr_model *model, cr_arena *arena, cr_partition *blocks, cr_error *err);

/* Makes a block of each part that nothing joins to another, not even a spike. They have no costs. */
cr_status cr_partition_components(const cr_model *model, cr_arena *arena, cr_partition *blocks,
                                  cr_error *err);

#endif
