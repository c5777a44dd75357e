/* What the tape and the adjoint of an entry stand on. An adjoint is the derivative of the loss by a value. */
#ifndef CR_ADJOINT_H
#define CR_ADJOINT_H

#include "mechanisms/support.h"
#if !CR_ON_GPU
#include "mechanisms/vector_support.h"
#endif

/* An instance's place on the tape, and what is to be done there. */
typedef struct {
    double *first;
    cr_offset stride; /* between rows */
    int width;        /* instances that lie side by side */
    bool restores;    /* or else saves */
} cr_tape;

CR_FUNCTION void cr_use_tape(cr_tape tape, int row, double *value)
{
    double *kept = tape.first + row * tape.stride;
    double *to = tape.restores ? value : kept;
    const double *from = tape.restores ? kept : value;
#if !CR_ON_GPU
    if (tape.width > 1) {
        CR_VECTOR_AT(*to) = CR_VECTOR_AT(*from);
        return;
    }
#endif
    *to = *from;
}

/* The adjoints of what an instance shares with others at its node. The engine passes those of what the entry
 * wrote, and zero for the rest, and adds what comes back to the node's. */
#define CR_ADJOINT_MEMBERS(real, currents)                                                                   \
    currents out;                                                                                            \
    real v, area, diam, ions[CR_MAX_IONS][CR_CURRENT + 1];                                                   \
    int64_t shift /* from any of the engine's values to its adjoint */

typedef struct {
    CR_ADJOINT_MEMBERS(double, cr_currents);
} cr_adjoints;

#if !CR_ON_GPU
typedef struct {
    CR_ADJOINT_MEMBERS(cr_vector, cr_vector_currents);
} cr_vector_adjoints;
#endif

#define CR_ADJOINT_OF(adjoints, value) ((&(value))[(adjoints)->shift])

/* The engine defines these: the address of a POINTER's target or of a weight, or of its adjoint. If there is
 * none, they give a place that nothing else reads. */
CR_FUNCTION double *cr_target(cr_instance *self, int pointer, bool adjoint);
CR_FUNCTION double *cr_weight(cr_instance *self, double *weights, int k, bool adjoint);

#endif
