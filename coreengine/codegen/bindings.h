/* A model's mechanisms, translated for the way in which that model uses them. */
#pragma once

#define CR_TYPES_ONLY

#include "coreengine/codegen/bindings_layers.h"
#include "coreengine/model/mod_queries.h"
#include "coreengine/model/replicas.h"
#include "coreengine/model/tables.h"
#include "mechanisms/instance.h"

#include <stdio.h>

typedef struct {
    char *text;           /* a copy, by which the next load knows the mechanism again */
    nmodl_module *module; /* NULL for mechanisms without text or without instances */
    const nmodl_info *info;
    nmodl_code code;
    nmodl_use *uses;  /* per variable */
    int32_t *columns; /* per variable: its first column in the model, or -1 */
    /* NULL unless NEURON's threads have copies of globals: see bindings_threads.c. */
    int32_t *thread_of;    /* per instance, below thread_count */
    int32_t *copy_columns; /* per variable: the first column of its copies in the model, or -1 */
    int32_t thread_count;
    int32_t visible_thread; /* the one whose copies are the model's globals, or -1 */
    int32_t ions[CR_MAX_IONS];
    int32_t constants;             /* the index of its first one among all mechanisms' constants */
    int32_t scalar_constant_count; /* its first ones, without the points of a TABLE */
    int32_t column_count;          /* in a tile: the code's columns, then `movable` and `geometry` */
    int32_t movable;               /* the column for net_move's handle, or -1 */
    int32_t geometry;              /* the first of two columns for diffusion, or -1 */
    int32_t shared_count;          /* the code's, then the data of FUNCTION_TABLEs */
    bool live;                     /* an ion whose current is read during the run */
    bool driven;                   /* a play, a gap junction or a POINTER writes one of its values */
    bool nernst;                   /* an ion with a reversal potential to compute at every step */
    bool common_erev;        /* an ion whose first entry in a tile can serve all nodes, which saves loads */
    bool replica_shared;     /* an ion of which replicas share all but the currents */
    bool erev_reached;       /* an ion that is driven, or whose reversal potential has a POINTER to it */
    bool is_active;          /* an ion whose concentrations and reversal potential have adjoints */
    nmodl_activity activity; /* for a gradient */
    bool reads_peers;        /* a POINTER leads to what its other instances write */
    bool scalar;             /* some entry is not pure */
    bool ordered;            /* some entry has to run in NEURON's order */
} cr_binding;

typedef struct {
    bool exact, initial, second_order, allow_verbatim, on_gpu;
    bool interpolates; /* see mechanisms/interpolation.h */
    bool replicated;
    bool adjoint;                    /* for a gradient */
    const cr_parameters *parameters; /* of that; borrowed while the bindings are made */
    bool general;         /* the code serves any values and any recordings, at some cost in speed */
    bool keeps_program;   /* the last load's should serve again, whatever is recorded now */
    bool pauses;          /* within steps, where the script sees the states */
    const cr_ref *driven; /* written between advances; borrowed while the bindings are made */
    int32_t driven_count;
} cr_binding_mode;

typedef struct {
    cr_arena arena;
    cr_binding_mode mode;
    int32_t count, constant_count;
    cr_binding *of; /* per mechanism */
    cr_layer_binding layers;
    bool reads_ion_slopes; /* something records or points to an ion's di/dv */
    bool reads_i_cap, points_to_i_membrane, points_to_time, has_lagging_plays, ions_have_celsius;
    bool all_steps_are_last;         /* and store all, for recordings that the program was not made for */
    bool varies_cable, varies_shape; /* see cr_parameters */
    bool voltage_driven;             /* a play, a gap junction or a POINTER writes a voltage */
    /* All replicas read one copy of cm; of the weights; of what layout.h marks as replica-shared. */
    bool replica_shared_cm, replica_shared_weights, replica_shared_cable;
} cr_bindings;

/* Takes from `previous`, which may be zeroed, what still holds; a field that has once varied between
 * instances stays unfolded, and likewise between replicas. Release `out` whatever the result. */
cr_status cr_bindings_make(const cr_model *model, const cr_differences *differences, cr_binding_mode mode,
                           cr_bindings *previous, cr_bindings *out, cr_error *err);
void cr_bindings_release(cr_bindings *bindings);

/* The last stage of cr_bindings_make: finds which values of ions, capacitance and weights no run changes. */
void cr_bind_invariants(const cr_model *model, const cr_differences *differences, cr_bindings *all);

/* A stage of cr_bindings_make: finds the globals of which each of NEURON's threads has a copy. */
cr_status cr_bind_threads(const cr_model *model, const cr_mechanism *mechanism, const cr_binding *earlier,
                          cr_arena *arena, cr_binding *binding, cr_error *err);

/* An element of such a variable, as an instance sees it. `global` has the model's values, or is NULL. */
double cr_thread_copy(const cr_mechanism *mechanism, const cr_binding *binding, int32_t variable,
                      const double *global, int32_t instance, int element);

/* A stage for mode.keeps_program, once the uses are known. */
void cr_keep_stores(const cr_bindings *previous, cr_bindings *all);

/* Another stage: fills all->layers. */
cr_status cr_bind_layers(const cr_model *model, const cr_differences *differences, cr_bindings *all,
                         cr_error *err);

/* The stages for a gradient, before and after the mechanisms are translated. */
cr_status cr_bind_parameters(const cr_model *model, const cr_parameters *parameters, cr_bindings *all,
                             cr_error *err);
cr_status cr_check_parameters(const cr_model *model, const cr_parameters *parameters, const cr_bindings *all,
                              cr_error *err);

/* Adds to the parameters all that depends on them. */
void cr_add_dependents(const cr_bindings *all, cr_parameters *parameters);

/* The rows of the tape that an entry's loop takes for each instance; whether its currents are among them; and
 * whether instances have to be taped one by one, and not as vectors. */
int cr_tape_rows(const cr_bindings *all, int32_t m, nmodl_entry entry);
bool cr_tapes_currents(const cr_bindings *all, int32_t m, nmodl_entry entry);
bool cr_tapes_singly(const cr_bindings *all, int32_t m, nmodl_entry entry);

/* The NMODL_ bits of what the mechanisms' code may write of an ion. */
unsigned cr_writes_to_ion(const cr_bindings *all, int32_t ion);

static inline bool cr_writes_concentration(const nmodl_info *info, int ion)
{
    return (info->ions[ion].writes & (NMODL_INNER | NMODL_OUTER)) != 0;
}

/* The variable that a column of the model belongs to, or -1. */
int32_t cr_binding_variable_at(const cr_binding *binding, int32_t model_column);

/* The tile's first column of a named field, or -1. */
int32_t cr_binding_column(const cr_binding *binding, const char *field);

/* Whether instances must take their turns in NEURON's order for this entry. */
bool cr_binding_is_ordered(const cr_binding *binding, nmodl_entry entry);

/* How instances can reach the same number, through a POINTER or by sharing a node; NULL if they cannot. */
const char *cr_binding_collision(const cr_binding *binding, nmodl_entry entry);

/* Prints a line for each loop of a step that is not all vector code on the CPU, with the reason. Returns
 * the number of loops that stay scalar, and adds that of all loops to *count. */
int cr_binding_describe_loops(const cr_binding *binding, FILE *out, int *count);

/* Whether it has a POINTER to a number, as opposed to a VERBATIM object. */
bool cr_binding_has_pointers(const cr_binding *binding);

/* The declaration of the POINTER at a site with that role. */
static inline const nmodl_pointer *cr_pointer_at(const cr_bindings *all, cr_ref_site at)
{
    return &all->of[at.table - CR_TABLE_INSTANCES].info->pointers[at.element];
}

/* Whether a run may write the variable through this ref. */
static inline bool cr_ref_is_written(const cr_bindings *all, cr_ref_site at)
{
    return at.role == CR_ROLE_POINTER ? cr_pointer_at(all, at)->written : at.role == CR_ROLE_DRIVEN;
}
