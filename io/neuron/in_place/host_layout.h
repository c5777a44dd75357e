/* Where NEURON keeps what a mechanism's kernels work on. */
#pragma once

#include "coreengine/in_place/stand_in.h"
#include "io/neuron/snapshot/mechanism_types.h"

/* `list` has at least one instance. */
cr_host_layout cr_host_layout_of(const cr_neuron_type *type, const Memb_list *list, cr_arena *arena);

/* A list of instances, and its stretch of CVode's vectors. */
typedef struct {
    Memb_list *list;
    int number;                                 /* of the type */
    int first, width;                           /* the index of the first state; the states of one instance */
    double *const *states, *const *derivatives; /* where NEURON keeps each, from that first one on */
} cr_ode_block;

/* Fills cr_trial.places. False if a state is no field of the mechanism, as a concentration is not. */
bool cr_find_ode_places(const cr_neuron_type *type, const cr_host_layout *layout, const cr_ode_block *block,
                        int *places);

/* A DEPEND of a TABLE that a lookup would refill: the value for which it was filled, and the present one. */
typedef struct {
    const double *filled_for;
    const cr_neuron_shared *global; /* or else a field, or if that is -1, dt */
    int field;
} cr_table_depend;

/* What one kernel reads besides its instances. */
typedef struct {
    int global_count, depend_count, scale_count;
    const cr_neuron_shared **globals; /* NULL for one that NEURON's compiler has dropped */
    const double **tables;
    cr_table_depend *depends;
    const double **scales; /* of the same TABLEs */
} cr_host_inputs;

/* False if something cannot be found. */
bool cr_host_inputs_of(const cr_neuron_type *type, const nmodl_code *code, cr_arena *arena,
                       cr_host_inputs *out);

const cr_neuron_shared *cr_shared_named(const cr_neuron_type *type, const char *name); /* or NULL */
