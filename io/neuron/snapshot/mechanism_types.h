/* What is known of a mechanism type that NEURON has loaded. It is worked out once and kept for the process.
 */
#ifndef CR_NEURON_SNAPSHOT_MECHANISM_TYPES_H
#define CR_NEURON_SNAPSHOT_MECHANISM_TYPES_H

#include "coreengine/model/model.h"
#include "io/neuron/abi/library.h"
#include "nmodl_out/nmodl.h"

/* Where NEURON keeps a TABLE. */
typedef struct {
    const double *min, *scale; /* the scale is 0 until the table has been filled */
    const double **depends;    /* as they were then */
    double *const **columns;   /* per name, and then per element */
} cr_neuron_table;

/* A variable that the instances share, and where NEURON keeps it. */
typedef struct {
    const char *name;
    nmodl_scope scope;
    int32_t length;
    void *address;      /* of a FUNCTION_TABLE, that of its pointer */
    int thread_offset;  /* if `address` is NULL: of a LOCAL in the thread's own block, or -1 if it is always 0
                         */
    int argument_count; /* of a FUNCTION_TABLE */
    const nmodl_table *table; /* of a TABLE, whose `address` is that of a cr_neuron_table */
} cr_neuron_shared;

typedef struct {
    int number;
    const char *name;
    cr_mechanism_kind kind;
    const char *text;       /* NULL for ions and capacitance */
    const nmodl_info *info; /* likewise */
    int field_count, shared_count;
    cr_field *fields; /* NEURON's; scratch that no step carries over has no name */
    cr_neuron_shared *shared;
    int *pointer_slots;                                  /* per nmodl_info.pointers */
    int *variable_slots;                                 /* per nmodl_info.variables, for RANDOM ones */
    int self_slot, net_send_slot, watch_slot, diam_slot; /* -1 if there is none */
    int locals_slot;                                     /* in the thread's data */
} cr_neuron_type;

/* The type must have an instance. Refuses one that has no MOD text, or one that does not parse. */
cr_status cr_neuron_type_get(int number, const cr_neuron_type **out, cr_error *err);

#endif
