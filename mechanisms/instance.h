/* The interface between translated mechanisms and the engine. The engine fills a cr_instance and calls an
 * entry (see nmodl_out/nmodl.h). All of it is inlined, so members that an entry does not read cost
 * nothing. */
#ifndef CR_INSTANCE_H
#define CR_INSTANCE_H

#include "mechanisms/portable.h"

enum { CR_MAX_IONS = 12 }; /* USEION statements in one file */
enum { CR_EREV, CR_INNER, CR_OUTER, CR_CURRENT, CR_DIDV, CR_STYLE, CR_CELSIUS };

/* The indices of an ion's constants. */
enum {
    CR_NERNST_FACTOR,  /* RT / zF in mV, or 0 for no valence */
    CR_FIRST_INNER,    /* mM */
    CR_FIRST_OUTER,    /* mM */
    CR_NERNST_GAS,     /* R in mJ/(mol K) */
    CR_NERNST_FARADAY, /* C/mol */
    CR_NERNST_VALENCE, /* 0 unless the ion has the column CR_CELSIUS */
    CR_ION_CONSTANTS
};

enum { CR_OF_CURRENTS, CR_OF_STATES, CR_INTERPOLATORS }; /* the entries that may interpolate */

/* NEURON's bits in the CR_STYLE column. */
enum { CR_STYLE_SET_AT_START = 0x04, CR_STYLE_NERNST_AT_START = 0x20, CR_STYLE_NERNST_ALWAYS = 0x40 };

typedef struct {
    double *data; /* this instance's entry in column 0 */
    cr_offset stride;
    const double *constants;
    const double *tables; /* the constants again, in memory that a GPU's threads can index apart */
    double *shared;
    double *ion[CR_MAX_IONS]; /* the ions of this instance's node, in USEION order */
    cr_offset ion_stride[CR_MAX_IONS];
    double *common_erev[CR_MAX_IONS]; /* replaces the node's, for the ions in with_common_erev */
    uint32_t with_common_erev;
    double v; /* the node's; 0 for an artificial cell */
    double t; /* in NET_RECEIVE, the event's */
    double dt;
    double area, diam;
    uint32_t random_index; /* Random123's global index */
    int is_last_step;      /* of an advance: also store the values that are only copied out */

    /* The engine's own. */
    struct cr_context *context;
    int32_t mechanism, index, node, weights;

#if !CR_ON_GPU
    const struct cr_interpolator *const *interpolators; /* see interpolation.h */
#endif
#if CR_LANES
    double *original; /* `data` and `stride` in memory, where those are of a copy in registers */
    cr_offset original_stride;
#endif
#if CR_IN_PLACE
    const double *const *host_tables; /* see nmodl_table_addresses */
#endif
#if CR_REPLICAS             /* only then, since these enlarge the stack of a function that is not inlined */
    double *replica_shared; /* like `data`, for the columns that replicas share */
    double *replica_shared_ion[CR_MAX_IONS]; /* like `ion`, except for the currents */
    uint32_t with_replica_shared_ion;        /* a bit for each ion that uses it */
#endif
} cr_instance;

#define CR_COLUMN(self, column) ((self)->data[(column) * (self)->stride])
#if CR_LANES /* What only a last step stores bypasses a copy, or every step would have to clear it there. */
#define CR_LAST_COLUMN(self, column) ((self)->original[(column) * (self)->original_stride])
#else
#define CR_LAST_COLUMN CR_COLUMN
#endif
#if CR_REPLICAS
#define CR_REPLICA_SHARED(self, column) ((self)->replica_shared[(column) * (self)->stride])
#define CR_ION_COLUMNS_OF(self, k, column)                                                                   \
    ((column) != CR_CURRENT && (column) != CR_DIDV && ((self)->with_replica_shared_ion >> (k)&1)             \
         ? (self)->replica_shared_ion[k]                                                                     \
         : (self)->ion[k])
#else
#define CR_ION_COLUMNS_OF(self, k, column) ((self)->ion[k])
#endif
#define CR_ION(self, k, column)                                                                              \
    (*((column) == CR_EREV && ((self)->with_common_erev >> (k)&1)                                            \
           ? (self)->common_erev[k]                                                                          \
           : CR_ION_COLUMNS_OF(self, k, column) + (column) * (self)->ion_stride[k]))

/* What `currents` returns, in the text's own units and signs. The engine scales a point process by its area,
 * reverses an electrode, and adds to the matrix and the ions. Only ions whose current is written are set. */
typedef struct {
    double i, didv;
    double ion_i[CR_MAX_IONS], ion_didv[CR_MAX_IONS];
} cr_currents;

typedef enum {
    CR_FAULT_NONE,
    CR_FAULT_NO_CONVERGENCE, /* a Newton iteration */
    CR_FAULT_SINGULAR,       /* a linear system */
    CR_FAULT_INDEX,          /* an array index out of range */
    CR_FAULT_NO_TABLE,       /* a FUNCTION_TABLE without data */
    CR_FAULT_EXECERROR,      /* VERBATIM code called hoc_execerror, abort or a failing assert */
    CR_FAULT_UNSET_POINTER,
    CR_FAULT_NO_MEMORY,
    CR_FAULT_EVENT_IN_PAST,
    CR_FAULT_NOTHING_TO_MOVE,
    CR_FAULT_TOO_MANY_SENDS,
    CR_FAULT_ENDLESS_EVENTS,
    CR_FAULT_ENDLESS_LOOP,
    CR_FAULT_DEEP_RECURSION,
    CR_FAULT_NAN_VOLTAGE
} cr_fault;

/* The limits on one call of an entry. A GPU sets the stack aside for every thread that it can hold. */
enum { CR_MAX_TRIPS = 100000000, CR_MAX_STACK = 512 << 10, CR_MAX_GPU_STACK = 4 << 10 /* bytes */ };

/* The engine defines these in a generated program; its host code wants only the types. */
#ifndef CR_TYPES_ONLY

/* Records a fault, which ends the run soon with an error naming mechanism, cell and time. It returns, so the
 * caller must be able to go on safely. */
CR_FUNCTION void cr_fail(cr_instance *self, cr_fault fault);
CR_FUNCTION bool cr_has_failed(cr_instance *self);              /* any instance */
CR_FUNCTION double *cr_pointer(cr_instance *self, int pointer); /* never NULL */
CR_FUNCTION bool cr_pointing(cr_instance *self, int pointer);
CR_FUNCTION void cr_set_voltage(cr_instance *self, double v); /* where nocmodl's code writes the node's */
CR_FUNCTION void cr_net_send(cr_instance *self, double time, double flag); /* times are absolute */
CR_FUNCTION void cr_net_move(cr_instance *self, double time);
CR_FUNCTION void cr_net_event(cr_instance *self, double time);
CR_FUNCTION int cr_connection_count(cr_instance *self); /* for FOR_NETCONS */
CR_FUNCTION double *cr_connection_weights(cr_instance *self, int k);
/* Zeroed, aligned to 8, kept until the next load. On failure it calls cr_fail and returns NULL. */
CR_FUNCTION void *cr_allocate(cr_instance *self, uint64_t bytes);

#endif

#endif
