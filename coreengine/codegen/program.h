/* Writes the source of a model's kernels: its translated mechanisms, and the list of calls that runs them. */
#pragma once

#include "coreengine/codegen/bindings.h"

/* How the cable equation is solved; see kernel/solve.h. */
typedef enum {
    CR_SOLVER_VECTOR,      /* one CPU thread eliminates from the leaves, a chain in each vector lane */
    CR_SOLVER_CONTRACTION, /* the lanes of a GPU block contract the tree in rounds */
    CR_SOLVER_HINES        /* NEURON's Hines elimination, operation for operation */
} cr_solver;

/* What the code may assume. Features that a model lacks are compiled out. */
typedef struct {
    cr_solver solver;
    bool lanes, wide, i_membrane, play_records, transfers;
    bool prefetches;
    bool resident_tiles, large_tiles; /* which GPU kernels are needed */
} cr_program_shape;

/* A GPU's constant memory holds a copy of each mechanism's scalar constants, one mechanism after another.
 * Returns how many that is, or 0 if they do not fit or the kernels are not for a GPU. */
int32_t cr_constant_memory_count(const cr_bindings *bindings);

/* The number of spare events that a queue must hold before a delivery to this mechanism. */
int32_t cr_sends_to_reserve(const nmodl_info *info);

/* Writes the program. The caller frees *source. No text of the model's gets into it except through the
 * translator. */
cr_status cr_program_write(const cr_model *model, const cr_bindings *bindings, cr_program_shape shape,
                           char **source, cr_error *err);

/* The number of parts that are worth compiling side by side: see cr_jit_options. */
int cr_program_parts(const cr_model *model, const cr_bindings *bindings, cr_program_shape shape);
