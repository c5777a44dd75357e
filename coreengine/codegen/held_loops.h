/* Prints how a GPU's lane works on a copy of an instance in registers; see kernel/held_loops.h. */
#pragma once

#include "coreengine/codegen/fusion.h"

#include <stdio.h>

/* Prints the statements that run an entry on the instance `self`. The currents include the states if they are
 * fused. `adds_currents` is the statement that disposes of `out`. */
void cr_write_held_visit(FILE *out, const cr_bindings *bindings, int32_t mechanism, nmodl_entry entry,
                         const char *adds_currents);
