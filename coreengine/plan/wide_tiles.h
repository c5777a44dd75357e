/* Packing for a GPU whose blocks are as wide as an SM allows. */
#pragma once

#include "coreengine/plan/plan.h"

/* The work of one instance in one step, in the units of nmodl_demands.cost. */
int64_t cr_instance_work(const cr_binding *binding);

/* Sets the plan's tile_count and unit_tile, unless the arena is full. Units with one `leader` share a tile.
 */
void cr_pack_wide_tiles(const cr_model *model, const cr_bindings *bindings, const int32_t *leader,
                        cr_arena *scratch, cr_plan *plan);
