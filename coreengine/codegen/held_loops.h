/* Prints a GPU's loops that work on copies of instances in registers; see kernel/held_loops.h. */
#pragma once

#include "coreengine/codegen/fusion.h"

#include <stdio.h>

/* Prints the type runM_NAME_copy and the functions runM_NAME_load and runM_NAME_at. The loop of the currents
 * includes the states if they are fused. `adds_currents` is the statement that disposes of `out`. */
void cr_write_held_visit(FILE *out, const cr_bindings *bindings, int32_t mechanism, nmodl_entry entry,
                         const char *adds_currents);
