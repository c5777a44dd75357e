/* A model's nodes by cell, and a mechanism's instances by node. */
#ifndef CR_MODEL_CELLS_H
#define CR_MODEL_CELLS_H

#include "coreengine/base/sort.h"
#include "coreengine/model/model.h"

typedef struct {
    int32_t count;
    int32_t *cell;     /* of each node */
    int32_t *position; /* of each node among its cell's */
    cr_buckets nodes;
} cr_cells;

/* Allocates from the arena, which the caller checks before using the result. */
cr_cells cr_cells_find(cr_arena *arena, const cr_model *model);

/* The node that a source sits on; -1 for an artificial cell or an external source. */
int32_t cr_source_node(const cr_model *model, const cr_source *source);

/* A mechanism with no code, whose fields say which section each compartment is in: `section`, its number;
 * `lists`, a bit per entry of cr_section_lists; and, if there are electrodes, the array `lfp`. */
#define CR_SECTION_MAP "section_map"
enum { CR_SECTION_LIST_COUNT = 7, CR_SOMA = 1 };
extern const char *const cr_section_lists[CR_SECTION_LIST_COUNT];

#endif
