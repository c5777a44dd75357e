/* What the files that print a program share. */
#pragma once

#include "coreengine/codegen/fusion.h"
#include "coreengine/codegen/program.h"

#include <stdio.h>

typedef struct {
    FILE *out;
    const cr_model *model;
    const cr_bindings *bindings;
    cr_program_shape shape;
} cr_writer;

/* program.c */
int32_t cr_first_constant(const cr_writer *w, int32_t m); /* a mechanism's, in CR_CONSTANTS */

/* mechanism_loops.c */

/* The entries that are run over all of a tile's instances. */
enum { CR_LOOP_COUNT = 12 };
extern const nmodl_entry cr_loops[CR_LOOP_COUNT];

bool cr_has_entry(const cr_binding *binding, nmodl_entry entry);
bool cr_has_loop(const cr_writer *w, const cr_binding *binding, nmodl_entry entry);
bool cr_has_setup(const cr_binding *binding);
cr_fusion cr_lane_fusion(const cr_writer *w, int32_t m); /* CR_UNFUSED without lanes */
void cr_write_mechanism(const cr_writer *w, int32_t m, int place);

/* adjoint_loops.c. These print nothing unless the program is for a gradient. */

/* The statement that gives a loop's `frame` its rows of the tape. */
void cr_write_push(const cr_writer *w, int32_t m, nmodl_entry entry);

/* The statements that tape an instance before its entry, and after it. */
void cr_write_taping(const cr_writer *w, int32_t m, nmodl_entry entry, bool vector);
void cr_write_taping_after(const cr_writer *w, int32_t m, nmodl_entry entry);
void cr_write_ion_taping(const cr_writer *w, int32_t ion, nmodl_entry entry);

/* The adjoints' loops, the cr_all_reverse_ functions, and cr_reverse_receive. */
void cr_write_adjoint_loops(const cr_writer *w);
