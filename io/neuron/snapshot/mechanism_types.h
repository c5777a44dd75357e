/* The description of a mechanism type that NEURON has loaded: its MOD text, and where NEURON keeps each of
 * its variables. It is worked out once and kept for the process. */
#pragma once

#include "coreengine/model/model.h"
#include "io/neuron/abi/storage.h"
#include "nmodl_out/nmodl.h"

/* Where NEURON keeps a TABLE. */
typedef struct {
    const double *min, *scale; /* the scale is 0 until the table has been filled */
    double **depends;          /* the values of the DEPENDs when it was filled */
    double *const **columns;   /* per name, and then per element */
} cr_neuron_table;

/* A variable that the instances share, and where NEURON keeps it. */
typedef struct {
    const char *name;
    nmodl_scope scope;
    int32_t length;
    void *address;            /* of the values; for a FUNCTION_TABLE, of its FuncTable pointer */
    bool per_thread;          /* each thread has a copy. Any other LOCAL without `address` is always 0 */
    int thread_offset;        /* the index of that copy in the thread's block */
    int argument_count;       /* of a FUNCTION_TABLE */
    const nmodl_table *table; /* of a TABLE, whose `address` is that of a cr_neuron_table */
} cr_neuron_shared;

typedef struct {
    int number, edition;
    const char *name;
    cr_mechanism_kind kind;
    const char *text;           /* NULL for ions and capacitance */
    const nmodl_module *module; /* these two likewise */
    const nmodl_info *info;
    /* The text to run if verbatim_objects.c copies the VERBATIM state. `object_info` is NULL if the text
     * cannot run without its bbcore_read. */
    const char *object_text;
    const nmodl_info *object_info;
    int field_count, shared_count;
    cr_field *fields; /* NEURON's; the name is NULL for scratch that no step carries over */
    int voltage_field, conductance_field; /* nocmodl's own v and _g among that scratch, or -1 */
    cr_neuron_shared *shared;
    /* Indices into an instance's dparam. */
    int *pointer_dparams; /* per nmodl_info.pointers */
    int *random_dparams;  /* per nmodl_info.variables, for RANDOM ones */
    int pntproc_dparam, netsend_dparam, watch_dparam, diam_dparam; /* -1 if there is none */
    int locals_datum; /* the entry of Memb_list._thread with the LOCALs */
} cr_neuron_type;

/* A thread's copy of a variable that is `per_thread`; NULL if the thread has none. */
double *cr_copy_in_thread(const cr_neuron_type *type, const cr_neuron_shared *shared, int thread);

/* Describes a type that has an instance. Refuses one whose MOD text is missing or does not parse. */
cr_status cr_neuron_type_get(int number, const cr_neuron_type **out, cr_error *err);
