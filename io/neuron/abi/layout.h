/* How NEURON 9.0's objects lie in memory, on 64-bit Linux with libstdc++. Most of them are private to NEURON,
 * and no other file knows an offset. A struct ends after the last member that we use, unless NEURON keeps it
 * in arrays. library.c checks these against objects whose contents are known. */
#ifndef CR_NEURON_ABI_LAYOUT_H
#define CR_NEURON_ABI_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* std::vector. */
typedef struct {
    char *begin, *end, *capacity;
} nrn_array;

#define NRN_COUNT(array, type) ((size_t)((array).end - (array).begin) / sizeof(type))
#define NRN_AT(array, type, k) (((type *)(array).begin)[k])

/* The start of any object with virtual functions. */
typedef const void *nrn_class;

/* ---- The interpreter ---- */

typedef struct nrn_item {
    void *element;
    struct nrn_item *next;
} nrn_item; /* a ring; the list itself is a member without an element */

typedef struct {
    struct nrn_symbol *first;
} nrn_symbols;

typedef struct {
    union {
        void (*function)(void);
        double (*method)(void *object);
        void **code;
    };
    size_t size; /* words of code */
    nrn_symbols *locals;
    int local_count, object_local_count;
} nrn_proc;

typedef struct {
    struct nrn_symbol *symbol;
    nrn_symbols *members;
    int data_size, point_type;
    void *init, *unref;
    int next_index, count;
    nrn_item *objects;
} nrn_template;

typedef struct {
    void *variables;
    int rank, references;
    int length;
} nrn_dimensions;

enum { NRN_USER_DOUBLE = 2 }; /* a subtype */

typedef struct nrn_symbol {
    const char *name;
    short type, subtype, is_public, on_the_fly;
    union {
        double *value;
        const char *text;
        nrn_proc *proc;
        nrn_template *template_;
        int offset;
    };
    unsigned variable;
    nrn_dimensions *dimensions;
    void *extra;
    struct nrn_symbol *next;
} nrn_symbol;

/* A call in progress. */
typedef struct {
    nrn_symbol *callee;
    void *rest[6];
} nrn_frame;

typedef struct {
    int references, index;
    void *self;
    nrn_template *template_;
} nrn_object;

typedef struct {
    nrn_object *object;
    char *label;
    nrn_array values;
} nrn_vector;

typedef struct {
    nrn_class class_;
    union {
        void *stream;
        struct {
            uint32_t high, first_high, low;
        } mcell;
    };
} nrn_generator;

typedef struct {
    nrn_class class_;
    nrn_generator *generator;
    union {
        double mean;
        struct {
            double low, high, width;
        } uniform;
        struct {
            long low, high;
            double width;
        } discrete;
        struct {
            int trials;
            double chance;
        } binomial;
        struct {
            char has_spare;
            double spare, mean, variance, deviation;
        } normal;
    };
} nrn_distribution;

typedef struct {
    nrn_generator *generator;
    nrn_distribution *distribution;
    int generator_type;
    nrn_object *object;
} nrn_random;

/* ---- References to data ---- */

/* What a handle's `row_owner` leads to. */
typedef struct {
    nrn_class class_;
    int owners;
} nrn_shared_count;

/* With `row` NULL, `place` is a plain address. Otherwise it is where a column's address is kept. */
typedef struct {
    const size_t *row;
    void *row_owner;
    void *place;
    int length, index;
} nrn_handle;

/* One of an instance's slots: a handle, an address, or a small value in the bytes of `place`. */
typedef struct {
    const size_t *row;
    void *row_owner;
    union {
        void *place;
        int integer;
        double number;
    };
    const void *type;
    int length, index;
} nrn_slot;

static inline double *nrn_address(const size_t *row, void *place, int length, int index)
{
    if (!row)
        return place;
    if (*row == SIZE_MAX || !*(double **)place)
        return NULL;
    return *(double **)place + *row * (size_t)length + index;
}

/* Where a handle or a slot points; NULL if it is unset or its target is gone. */
#define NRN_ADDRESS(handle) nrn_address((handle).row, (handle).place, (handle).length, (handle).index)

typedef struct {
    size_t length;
    const char *text;
} nrn_text; /* std::string_view */

typedef struct nrn_column_info {
    const struct {
        void (*finish)(struct nrn_column_info *);
        void (*destroy)(struct nrn_column_info *);
        nrn_text (*container)(const struct nrn_column_info *);
        nrn_text (*field)(const struct nrn_column_info *);
        size_t (*size)(const struct nrn_column_info *);
    } * methods;
} nrn_column_info;

/* ---- Cells and mechanisms ---- */

enum { NRN_MORPHOLOGY = 2, NRN_CAPACITANCE = 3, NRN_PAS = 4 }; /* types */

/* What a slot is for. */
enum {
    NRN_SLOT_NET_SEND = -4,
    NRN_SLOT_POINTER = -5,
    NRN_SLOT_SELF = -6,
    NRN_SLOT_BBCOREPOINTER = -7,
    NRN_SLOT_WATCH = -8,
    NRN_SLOT_DIAM = -9,
    NRN_SLOT_RANDOM = -11
};

enum { NRN_SECTION_RALLBRANCH = 4 }; /* a slot of a section's own nrn_prop */

typedef struct nrn_prop {
    struct nrn_node *node;
    struct nrn_prop *next;
    short type;
    int slot_count;
    nrn_slot *slots;
} nrn_prop;

typedef struct nrn_section {
    int references;
    short node_count; /* nseg + 1 */
    struct nrn_section *parent, *child, *sibling;
    struct nrn_node *parent_node;
    struct nrn_node **nodes;
    int order;
    short stale_area, mark;
    void *shape;
    short point_count, point_capacity;
    void *points, *logical_connection;
    nrn_prop *prop;
} nrn_section;

typedef struct nrn_node {
    const size_t *row; /* among all nodes */
    void *row_owner, *storage;
    double conductance;
    double *matrix[3];
    int equation;
    nrn_prop *props;
    nrn_section *child, *section;
    struct nrn_node *classical_parent;
    struct nrn_thread *thread;
    void *extracellular;
    int index, index_in_section;
} nrn_node;

typedef struct {
    nrn_node **nodes;
    int *node_indices;
    nrn_slot **slots;
    nrn_prop **props;
    nrn_slot *thread_data;
    int count;
    void *storage;
    size_t first_row;
    bool owns_nodes;
} nrn_instances;

typedef struct {
    void (*allocate)(nrn_prop *);
    void *current, *jacobian, *state, *destructor;
    nrn_symbol *symbol;
    void *ode[6];
    int vectorized, thread_data_count;
    void *thread_functions[3];
    int is_point;
    void *hoc_mechanism, *set_data;
    int *slot_meanings;
    void *defaults, *initialize;
} nrn_type;

typedef struct nrn_thread {
    double t, dt, cj;
    void *mechanisms;
    nrn_instances **instances; /* by type; NULL for artificial cells */
    int cell_count, node_count, id, stop_stepping, extracellular_child_count;
    size_t first_node;
    int *parents;
    nrn_node **nodes, **parent_nodes;
    void *sparse_rhs, *sparse_matrix;
    nrn_instances *extracellular;
    void *rest[10];
} nrn_thread;

typedef struct {
    nrn_section *section;
    nrn_node *node;
    nrn_prop *prop;
    nrn_object *object;
    struct nrn_presyn *presyn;
    void *integrator;
    nrn_thread *thread;
} nrn_point;

typedef void nrn_opaque_function(double *doubles, int *ints, int *double_at, int *int_at, nrn_instances *list,
                                 size_t instance, nrn_slot *slots, nrn_slot *thread_data, double *globals,
                                 nrn_thread *thread);

/* What a FUNCTION_TABLE's static pointer leads to. */
typedef struct {
    int count;
    double *values; /* NULL: evenly spaced */
    double min, max, scratch;
} nrn_table_axis;

typedef struct {
    double *values;
    nrn_table_axis *axes;
    double constant;
} nrn_function_table;

typedef struct {
    int count;
    double *times;
    int *gids;
    int cursor;
} nrn_pattern;

/* An entry of the std::unordered_map that lists the source_vars that are not voltages. */
typedef struct nrn_transfer_field {
    struct nrn_transfer_field *next;
    int id, type, field, element;
} nrn_transfer_field;

typedef struct {
    void *buckets;
    size_t bucket_count;
    nrn_transfer_field *first;
} nrn_transfer_fields;

/* ---- The channel builder ---- */

typedef struct {
    void *words[4];
} nrn_string;

typedef struct {
    nrn_class class_;
    nrn_vector *parameters;
    double min, max, scale; /* only if it is a table */
} nrn_rate;

typedef struct {
    nrn_class class_;
    nrn_object *object;
    int index, from, to;
    void *channel;
    nrn_rate *functions[2];
    int kind, ligand, slot, stoichiometry;
    double *tables[2];
    int table_intervals;
} nrn_transition;

typedef struct {
    nrn_class class_;
    void *object, *channel;
    int index, first_state, state_count, power;
} nrn_gate;

typedef struct {
    nrn_class class_;
    double open_fraction;
    nrn_string name;
    int index;
    void *channel, *object;
} nrn_channel_state;

/* States and transitions of Hodgkin-Huxley gates come before those of kinetic schemes. */
typedef struct {
    nrn_class class_;
    int capacities[3];
    bool is_point, is_single;
    int point_type, type;
    nrn_string names[2];
    double defaults[2];
    int relation;
    void *current;
    int gate_count, transition_count, first_scheme_transition, first_ligand_transition;
    int gate_state_count, scheme_state_count, state_count;
    nrn_channel_state *states;
    nrn_gate *gates;
    nrn_transition *transitions;
    nrn_symbol *ion;
    int ligand_count;
    nrn_symbol **ligands;
    void *unused[8];
    int offsets[5];
    double table_min, table_max, table_scale, table_dt;
    int table_size;
    bool uses_tables;
} nrn_channel;

/* ---- Events ---- */

typedef struct {
    nrn_class class_;
    double delay;
    struct nrn_presyn *source;
    nrn_point *target;
    double *weights;
    nrn_object *object;
    int weight_count;
    bool active;
} nrn_netcon;

typedef struct {
    nrn_class class_;
    double old_value, old_time, reset_value;
    void *queued;
    bool above;
} nrn_condition;

typedef struct nrn_presyn {
    nrn_condition condition;
    nrn_array netcons;
    double threshold, shared_delay;
    nrn_handle watched;
    nrn_object *object;
    nrn_section *section;
    nrn_vector *times, *ids;
    void *callback;
    nrn_thread *thread;
    void *thread_item;
    long saved_index;
    int has_shared_delay; /* a spike is then queued once, not once per NetCon */
    int recorded_id, output_index, gid;
    void *rest[3];
} nrn_presyn;

typedef struct nrn_link {
    nrn_class class_;
    void *object;
    struct nrn_link *next, *previous; /* NULL, or the link itself, outside a list */
} nrn_link;

typedef struct {
    nrn_condition condition;
    nrn_link link;
    double flag;
    nrn_point *point;
    double (*value)(nrn_point *);
} nrn_watch;

typedef struct {
    nrn_class class_;
    double flag;
    nrn_point *target;
    double *weights;
    nrn_slot *move_slot;
} nrn_self_event;

typedef struct {
    nrn_class class_;
    void *statement;
    nrn_object *point;
} nrn_hoc_event;

typedef struct {
    nrn_class *event;
    double time;
    void *tree[3];
    int bin; /* -1 outside the bin queue */
} nrn_queued;

typedef struct {
    nrn_class class_;
    int statistics[3];
    double start; /* of the current bin */
} nrn_bins;

typedef struct {
    nrn_class class_;
    int shifts;
    void *tree;
    nrn_bins *bins;
} nrn_queue;

typedef struct {
    nrn_class class_;
    nrn_array *plays, *records; /* those in force since the last initialisation */
} nrn_network;

typedef struct {
    nrn_class class_;
    struct {
        nrn_class class_;
        int counters[3];
        double wait_seconds, step_seconds;
    } * board;
} nrn_parallel_context;

/* ---- Vector.record and Vector.play ---- */

typedef struct {
    nrn_class class_;
    nrn_handle variable; /* a dummy for a statement, and for t at every step */
    void *point, *integrator;
    int thread;
    nrn_vector *values;
} nrn_tape;

typedef struct {
    nrn_class class_;
    nrn_tape *tape;
} nrn_tape_event;

typedef struct {
    nrn_tape tape;
    double interval;
    nrn_tape_event *event;
} nrn_interval_record;

typedef struct {
    nrn_tape tape;
    nrn_vector *times;
    nrn_tape_event *event;
} nrn_listed_record;

typedef struct {
    nrn_tape tape;
    nrn_vector *times; /* NULL: every `interval` */
    double interval;
    int cursor;
    nrn_tape_event *event;
    void *statement;
} nrn_step_play;

typedef struct {
    nrn_tape tape;
    nrn_vector *times, *jumps;
    int search_hint, jump_cursor, cursor;
    nrn_tape_event *event;
    void *statement;
} nrn_continuous_play;

_Static_assert(sizeof(nrn_slot) == 40 && sizeof(nrn_handle) == 32 && sizeof(nrn_instances) == 72 &&
                   sizeof(nrn_type) == 176 && sizeof(nrn_thread) == 200 && offsetof(nrn_presyn, gid) == 196 &&
                   offsetof(nrn_node, index_in_section) == 116,
               "NEURON's layouts are known for 64-bit Linux only");

#endif
