/* Kernels that stand in for a mechanism's functions in NEURON, and work on NEURON's own arrays. */
#pragma once

#define CR_TYPES_ONLY

#include "coreengine/jit/jit.h"
#include "coreengine/kernel/in_place_call.h"
#include "mechanisms/instance.h"
#include "nmodl_out/nmodl.h"

/* Indices into cr_in_place_call.fields and .slots; -1 where there is none. */
typedef struct {
    const int *fields; /* per variable */
    int voltage_field, conductance_field;
    int diam_slot, ion_slots[CR_MAX_IONS][CR_DIDV + 1];
} cr_host_layout;

typedef struct {
    const nmodl_module *module;
    const nmodl_use *uses; /* only their `setting` counts */
    cr_host_layout layout;
    bool exact, second_order, variable_step;
    bool wanted[NMODL_FUNCTION_END];

    /* The result. A function that only NEURON can do, or that would not be vector code, has no kernel. */
    cr_in_place_kernel *kernels[NMODL_FUNCTION_END];
    bool translated[NMODL_FUNCTION_END];
    nmodl_code codes[NMODL_FUNCTION_END];
    cr_cpu_module *loaded;
    bool compiled;
} cr_stand_ins;

/* Translates and compiles. Several threads may each make one. Release it whatever the result. */
cr_status cr_stand_ins_make(cr_stand_ins *self, cr_error *err);
void cr_stand_ins_improve(cr_stand_ins *self);            /* see cr_cpu_module_improve */
bool cr_stand_ins_serve_trials(const cr_stand_ins *self); /* see cr_trial */
void cr_stand_ins_release(cr_stand_ins *self);

/* Whether a variable is among a kernel's cr_in_place_call.globals. */
static inline bool cr_is_passed_global(const nmodl_variable *variable, nmodl_location location)
{
    return variable->scope != NMODL_FIELD && location.storage != NMODL_NOWHERE;
}
