/* The NMODL translator: MOD text in, kernel source out. The source includes mechanisms/instance.h, and both
 * cc and NVRTC compile it.
 *
 * nmodl_parse reads a file once and describes it. nmodl_emit then generates code for one use of it, and says
 * where that code expects each variable. An entry is a generated function that the engine calls. Nothing here
 * keeps global state or ends the process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A text that names this macro has its VERBATIM objects carried by corerun, even if it has bbcore_read.
 * Datasets store the name, so it cannot change. */
#define NMODL_VERBATIM_OBJECTS_MACRO "CORERUN_HELD_OBJECTS"

/* A VERBATIM block that begins with the first macro's definition holds the -D and -U flags of the build, as
 * directives, and is read before all others. If it defines the second too, there were no other flags.
 * Datasets store these names as well. */
#define NMODL_BUILD_FLAGS_MACRO "CORERUN_BUILD_FLAGS"
#define NMODL_ALL_BUILD_FLAGS_MACRO "CORERUN_ALL_BUILD_FLAGS"

/* Words that may begin a text, in this order: its VERBATIM code was compiled as C against NEURON 8, and its
 * UNITS are NEURON 8's legacy ones. Datasets store these too. */
#define NMODL_NEURON_8_WORD "CORERUN_NEURON_8"
#define NMODL_LEGACY_UNITS_WORD "CORERUN_LEGACY_UNITS"

typedef enum { NMODL_OK, NMODL_INVALID, NMODL_UNSUPPORTED, NMODL_NO_MEMORY } nmodl_status;

typedef struct {
    char message[1024]; /* file, line and column, the line itself, and what to do */
} nmodl_error;

typedef enum { NMODL_DENSITY, NMODL_POINT, NMODL_ARTIFICIAL, NMODL_NOTHING } nmodl_kind;

typedef enum {
    NMODL_FIELD,      /* one per instance, under `name`; see cr_field for RANDOM, _watch and _watch_flag */
    NMODL_GLOBAL,     /* `name` is the hoc name: "celsius", "usetable_hh", "tadj_kv" */
    NMODL_FILE_LOCAL, /* `name` is "NAME:MECHANISM" */
    NMODL_ADDRESS, /* a column for an address that VERBATIM code keeps; starts as zero, is not copied out */
    NMODL_SCOP_STREAM, /* a field like a RANDOM variable, which the engine seeds if the model lacks it */
    /* `name` is "table_NAME_MECHANISM". Only the model knows its length, so the variable holds an offset in
     * cr_instance.shared, or -1 if the model has no data. At the offset are: the number of arguments; for
     * each, n and then n ascending values; the function's values with the last argument running fastest. A
     * constant function has 0 arguments. */
    NMODL_FUNCTION_TABLE,
    /* A TABLE as NEURON last filled it, valid until a DEPEND changes: the smallest argument, 1 / spacing, the
     * value of each DEPEND then, and for each name and element its intervals + 1 values. All zeros if the
     * model has none. `name` is "TABLE_FUNCTION_HASH:MECHANISM", so that an edited text does not find it. */
    NMODL_FILLED_TABLE
} nmodl_scope;

typedef struct {
    const char *function;
    const char *const *depends, *const *names; /* as in the text; a FUNCTION's one name is its own */
    const int *lengths;                        /* of each name; 0 for a scalar */
    int intervals, depend_count, name_count;
    bool sets_global;  /* its block also sets a global that other code reads */
    bool follows_cell; /* it DEPENDs on v, an ion or the geometry */
} nmodl_table;

typedef struct {
    const char *name;
    nmodl_scope scope;
    int length;                              /* 1 for a scalar */
    double initial;                          /* the text's default, rounded as nocmodl rounds it */
    int argument_count;                      /* of a FUNCTION_TABLE */
    const nmodl_table *table;                /* of NMODL_FILLED_TABLE */
    bool is_state, is_derivative, is_random; /* the second is a STATE's, as `Dm` is */
    bool is_block;    /* the stale block of the RANDOM variable before it; a field that a model may lack */
    bool per_thread;  /* a GLOBAL that the text assigns: if the file is thread safe, each thread has a copy */
    bool is_external; /* another mechanism's GLOBAL: observed there, and driven here if that one writes it */
    bool is_switch;   /* the code is much faster if nmodl_use.setting tells whether it is zero */
} nmodl_variable;

/* Bits of nmodl_ion.reads and .writes. */
enum { NMODL_EREV = 1, NMODL_INNER = 2, NMODL_OUTER = 4, NMODL_CURRENT = 8 };

typedef struct {
    const char *name; /* "ca" */
    unsigned reads, writes;
} nmodl_ion;

typedef struct {
    const char *name;
    bool opaque; /* VERBATIM code keeps an address in it, or it is a BBCOREPOINTER whose value is not used */
    bool read, written;
} nmodl_pointer;

/* The slots of an instance's dparam array in NEURON, in nocmodl's order, without the last one for CVode. */
typedef enum {
    NMODL_SLOT_AREA,
    NMODL_SLOT_SELF,
    NMODL_SLOT_ION,
    NMODL_SLOT_ION_STYLE,
    NMODL_SLOT_POINTER,
    NMODL_SLOT_RANDOM,
    NMODL_SLOT_DIAM,
    NMODL_SLOT_NET_SEND,
    NMODL_SLOT_WATCH,
    NMODL_SLOT_FOR_NETCONS
} nmodl_slot_kind;

typedef struct {
    nmodl_slot_kind kind;
    int index; /* into ions, pointers or variables; for WATCH the condition, -1 for the head */
} nmodl_slot;

/* A variable in which VERBATIM code keeps an address. */
typedef struct {
    const char *name;
    bool is_pointer;
    bool may_be_stream; /* a bare Random123 stream, and not only a hoc object */
} nmodl_object_pointer;

/* One element of a STATE under LONGITUDINAL_DIFFUSION. */
typedef struct {
    int variable, element;
    int ion, ion_column; /* if ion is not -1, what diffuses is the ion's own concentration */
} nmodl_diffusing;

typedef struct {
    const char *name;
    nmodl_kind kind;
    /* Fields come first, in nocmodl's order without its trailing v, _g and _tsav; there are
     * `neuron_field_count` of those. RANDOM variables, in declaration order, and all others follow. */
    const nmodl_variable *variables;
    const nmodl_ion *ions; /* in the order of the USEION statements */
    const nmodl_pointer *pointers;
    const nmodl_slot *slots;
    const nmodl_diffusing *diffusing;
    int variable_count, neuron_field_count, ion_count, pointer_count, slot_count, diffusing_count;
    int trailing_field_count; /* how many of v, _g and _tsav nocmodl adds */
    int weight_count;         /* arguments of NET_RECEIVE; 0 without one */
    int watch_count;
    int max_sends; /* net_send, net_move and net_event calls that one entry can make; -1 if unbounded */
    bool electrode, uses_diam;
    bool sends_self, moves_self, fires, visits_connections; /* net_send, net_move, net_event, FOR_NETCONS */
    bool keeps_weights; /* has state per connection: may write a weight, or read one in a self event */
    bool runs_verbatim; /* a run reaches VERBATIM code other than a bare return */
    /* A macro that only the flags of a build can define, and on which reached VERBATIM code depends; or NULL.
     * It is taken as undefined. Then the code calls `build_macro_call`, if that is not NULL, which is
     * unknown. */
    const char *build_macro, *build_macro_call;
    bool writes_memory;    /* and that may write through a pointer, or change a Vector */
    const char *host_only; /* why it cannot run on a GPU, or NULL */
    const nmodl_object_pointer *object_pointers;
    int object_pointer_count;
    /* Whether bbcore_write defines the opaque data. If not, mechanisms/verbatim_encoding.h does. */
    bool serialises;
} nmodl_info;

/* In place, cr_instance.host_tables lists for each NMODL_FILLED_TABLE in turn the addresses of its smallest
 * argument, of 1 / spacing, and of the values of each name and element. This is their number. */
static inline int nmodl_table_addresses(const nmodl_table *table)
{
    int count = 2;
    for (int k = 0; k < table->name_count; k++)
        count += table->lengths[k] ? table->lengths[k] : 1;
    return count;
}

typedef struct nmodl_module nmodl_module;

/* Writes the path of the file that `from` INCLUDEs as `name`: beside it; or one folder up, where nrnivmodl is
 * usually run; or along MODL_INCLUDE. False if there is none. */
bool nmodl_find_include(const char *from, const char *name, char *path, size_t size);

/* Parses and describes `text`, which is copied. `path` names it in messages. INCLUDE is followed only if
 * `read_includes`; NEURON's copy of a text has its includes spliced in. A file that is valid but cannot be
 * run parses, and is refused by nmodl_emit. */
nmodl_status nmodl_parse(const char *text, size_t length, const char *path, bool read_includes,
                         nmodl_module **out, nmodl_error *err);
void nmodl_module_destroy(nmodl_module *module); /* accepts NULL */
const nmodl_info *nmodl_module_info(const nmodl_module *module);

typedef enum { NMODL_UNKNOWN, NMODL_ZERO, NMODL_NONZERO } nmodl_setting;

/* What the rest of the model does with a variable. */
typedef struct {
    bool uniform;          /* a field that starts equal in all instances: a constant unless written */
    bool replica_shared;   /* a field that starts equal in all replicas: stored once unless written */
    bool observed;         /* read from outside during the run: must be stored by every entry */
    bool after_last_steps; /* but only after steps with cr_instance.is_last_step, which alone need store it */
    bool driven;        /* written from outside during the run: never constant, nothing is hoisted from it */
    bool lags;          /* a driven global that is given as it was at the start of the step */
    bool varied;        /* a gradient is taken by it, or by something that its first value depends on */
    bool per_instance;  /* a global that is given for each instance, and so needs a column */
    bool in_unison;     /* and that is played alike into all of them */
    int copies;         /* of a global that NEURON's threads copy: how many there are; else 0 */
    bool copies_differ; /* at the start */
    bool has_data;      /* a FUNCTION_TABLE, so that a look-up cannot fail */
    nmodl_setting setting; /* of a variable that is_switch, for the whole run */
} nmodl_use;

/* One of the functions that NEURON registers for a mechanism. Code that stands in for one works in place:
 * NEURON runs the rest of the text, and anything may change between two calls. So nothing is folded or
 * hoisted into a column, all that is written is stored, and TABLEs are NEURON's own. The code is the entry
 * `currents` for the first, and `states` for the others. */
typedef enum {
    NMODL_WHOLE, /* all entries, for the engine */
    NMODL_CURRENT_FUNCTION,
    NMODL_STATE_FUNCTION,
    NMODL_ODE_SPEC,   /* the derivatives of the STATEs */
    NMODL_ODE_MATSOL, /* replaces them with the solution of (I - dt J) x = derivatives */
    NMODL_FUNCTION_END
} nmodl_function;

/* A value is active if it depends smoothly on a parameter of a gradient. Voltages and the targets of POINTERs
 * always count as active. */
typedef struct {
    unsigned ions[12]; /* in USEION order, with the bits of nmodl_ion.reads */
    bool weights;
    bool shape; /* area and diam */
} nmodl_activity;

typedef struct {
    nmodl_function stands_for;
    const nmodl_activity *activity; /* unless it is NULL, also emit tapes and adjoints */
    const char *prefix;    /* begins every name at file scope; macros are undefined again at the end */
    const nmodl_use *uses; /* per variable; NULL if nothing is known */
    bool exact;            /* nocmodl's operations in nocmodl's order, with the C library's functions */
    bool initial;          /* also emit the entries of initialisation */
    bool second_order;     /* NEURON's secondorder is not 0 */
    bool variable_step;    /* in place: CVode is active */
    bool defers;           /* the caller runs states_rest, so `states` may defer instances to it */
    bool vectors;          /* also emit the vector form of each pure entry, for the CPU */
    bool interpolates;     /* with `vectors`: see nmodl_interpolation */
} nmodl_request;

/* Entries. Each is `CR_FUNCTION void PREFIX<name>(cr_instance *self)` unless it shows otherwise. Its
 * vector form is PREFIX<name>_vector(self, const cr_vector_nodes *nodes), with a cr_vector_currents for a
 * cr_currents; see mechanisms/vector_support.h. */
typedef enum {
    NMODL_PREPARE,           /* prepare(self, double *constants): once, on the first instance, after the
                                engine has stored the variables; adds hoisted constants and TABLEs */
    NMODL_PREPARE_INSTANCE,  /* prepare_instance: then once per instance; fills hoisted columns */
    NMODL_BEFORE_INITIAL,    /* before_initial */
    NMODL_INITIAL,           /* initial */
    NMODL_RECEIVE_INITIAL,   /* receive_initial(self, double *weights) */
    NMODL_AFTER_INITIAL,     /* after_initial */
    NMODL_BEFORE_BREAKPOINT, /* before_breakpoint */
    NMODL_CURRENTS,          /* currents(self, cr_currents *out) */
    NMODL_STATES,            /* states */
    NMODL_AFTER_SOLVE,       /* after_solve */
    NMODL_BEFORE_STEP,       /* before_step */
    NMODL_RECEIVE,           /* receive(self, double *weights, double flag); weights may be NULL */
    NMODL_WATCH,             /* double watch(self, int condition): positive when the condition holds */
    NMODL_OPAQUE_READ,       /* opaque_read(self, double *doubles, int *ints, int *double_at, int *int_at) */
    NMODL_OPAQUE_WRITE,      /* opaque_write, the same; with NULL arrays it only counts */
    NMODL_DIFFUSION,         /* diffusion(self, double *out): for each of nmodl_info.diffusing, the diffusion
                                constant times the cross-section, and then the volume per length */
    NMODL_STATES_REST,       /* states_rest: right after `states`, on every instance; advances those
                                that `states` deferred, and returns at once for the others */
    NMODL_ENTRY_COUNT
} nmodl_entry;

const char *nmodl_entry_name(nmodl_entry entry); /* without the prefix */

enum { NMODL_LISTED_COLUMNS = 64, NMODL_ION_COLUMNS = 4 };

/* Some of an instance's values, as sets of bits. */
typedef struct {
    uint64_t columns, replica_shared_columns;
    uint64_t ions; /* NMODL_ION_COLUMNS bits for each, like those of nmodl_ion.reads */
    bool voltage, area;
} nmodl_accesses;

static inline unsigned nmodl_ion_accesses(nmodl_accesses accesses, int ion)
{
    return (unsigned)(accesses.ions >> NMODL_ION_COLUMNS * ion) & ((1U << NMODL_ION_COLUMNS) - 1);
}

/* What an entry asks of a device for one instance. */
typedef struct {
    int cost;    /* roughly, in additions */
    bool listed; /* the accesses below are complete */
    nmodl_accesses loads, stores;
    nmodl_accesses last_loads, last_stores; /* what a step with cr_instance.is_last_step adds */
} nmodl_demands;

/* For each entry that changes the state of a run with nmodl_request.activity, the source has
 *
 *   PREFIX<name>_tape(self, weights, cr_tape)              saves or restores what the entry overwrites
 *   PREFIX<name>_adjoint(self, weights, flag, adjoints)    if it is `present`
 *   PREFIX<name>_adjoint_vector(self, nodes, adjoints)     if it is `pure` too
 *
 * The adjoint of states_rest comes after that of `states`. See mechanisms/adjoint.h. */
typedef struct {
    bool present, pure;
    int tape_rows;
    bool tapes_ions;
    uint64_t ions_reached, ions_written; /* as in nmodl_accesses */
    bool reaches_voltage, reaches_shape, reaches_targets;
} nmodl_adjoint_info;

/* The currents and the states of a density mechanism may take functions of one argument from polynomials; see
 * mechanisms/interpolation.h. The caller of the vector form then provides cr_vector_nodes.fitted, by way of
 *
 *   PREFIX<name>_argument(self, nodes, double *out)   stores the vector of arguments
 *   PREFIX<name>_interpolator(self)                   picks one of cr_instance.interpolators
 *   PREFIX<name>_functions                            a cr_functions */
typedef struct {
    int pair_count;       /* of functions; 0 if the entry does not interpolate */
    int usual_pair_count; /* those that a step reads if it is not the last */
    int table_rows;       /* the argument is a place from 0 to this; or if it is 0, a voltage */
} nmodl_interpolation;

typedef struct {
    nmodl_demands demands;
    nmodl_interpolation interpolation;
    nmodl_adjoint_info adjoint;
    bool present;
    bool pure;    /* touches only the instance's columns and ions, cannot fail, and ends on any input: it may
                     run in vector lanes, padding included */
    bool ordered; /* instances affect each other, by a carried GLOBAL or printf: run them in NEURON's order */
    bool writes_v;   /* calls cr_set_voltage */
    bool writes_ion; /* a concentration or a reversal potential */
    /* Of an entry of a step: why it is not pure; or if it is, what part of it is scalar all the same, or "".
     */
    char why_scalar[160];
} nmodl_entry_info;

typedef enum {
    NMODL_NOWHERE,  /* the code does not need it */
    NMODL_COLUMN,   /* CR_COLUMN(self, offset + element). A global that all instances write alike is here too:
                       each starts with a copy, and the last one's is copied out. */
    NMODL_CONSTANT, /* self->constants[offset + element]: a folded field, or a global that no entry writes */
    NMODL_SHARED,   /* self->shared[offset + element]: a global that an entry writes. If it has
                       nmodl_use.copies, they follow each other */
    NMODL_REPLICA_SHARED /* CR_REPLICA_SHARED(self, offset + element): a field that replicas share */
} nmodl_storage;

typedef struct {
    nmodl_storage storage;
    int offset;
    bool read;        /* the engine must store its initial value */
    bool written;     /* the engine must copy it out, after a step with cr_instance.is_last_step */
    bool complete;    /* every instance writes all of it: at each step, or in place at each call */
    bool fills_table; /* `prepare` fills a TABLE from the first instance's value */
    bool active;      /* see nmodl_activity. It is then a column */
    bool is_smooth; /* of one that is varied or driven: something outside the mechanism depends smoothly on it
                     */
} nmodl_location;

typedef struct {
    char *source;
    nmodl_location *locations;                      /* per variable */
    int column_count, constant_count, shared_count; /* with what the code adds; additions start as zero */
    int replica_shared_count;
    int deferred_column;       /* is 1 for an instance that `states` has deferred; or -1 */
    int thread_column;         /* where the engine stores which of the copies an instance uses, or -1 */
    int scalar_constant_count; /* the leading constants; the rest are read only through cr_instance.tables */
    nmodl_entry_info entries[NMODL_ENTRY_COUNT];
    bool carries_globals; /* a shared variable carries values between instances, so all run in one tile */
    bool weights_are_active, weights_are_smooth; /* as in nmodl_location */
    /* Of NMODL_ODE_SPEC: it ends by putting each equation's df/dx into the column of its STATE.
     * NMODL_ODE_MATSOL would then just divide each derivative by 1 - dt df/dx. */
    bool gives_slopes;
    bool has_verbatim;    /* the source holds the C of VERBATIM blocks, which may pun types */
    bool needs_optimiser; /* for NEURON's bits: that C calls pow, which an optimiser turns into products */
} nmodl_code;

/* Generates the source for one use of a module. The same module and request always give the same source, and
 * no variable's value appears in it. The caller releases *out. */
nmodl_status nmodl_emit(const nmodl_module *module, const nmodl_request *request, nmodl_code *out,
                        nmodl_error *err);
void nmodl_code_release(nmodl_code *code); /* accepts a zeroed one */
