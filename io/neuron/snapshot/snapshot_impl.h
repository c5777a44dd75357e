/* The snapshot's members, and the parts of reading and writing that the files of this folder provide.
 * "Live" marks NEURON's side of something of which the model has a copy. */
#pragma once

#include "coreengine/base/containers.h"
#include "coreengine/model/series.h"
#include "io/neuron/snapshot/mechanism_types.h"
#include "io/neuron/snapshot/snapshot.h"

#include <setjmp.h>

/* NEURON's side of one of the model's mechanisms. An instance's index is its row in NEURON's columns. */
typedef struct {
    const cr_neuron_type *type;
    Datum **pdata;        /* the dparam of each instance */
    int32_t *opaque_ints; /* the opaque data as they were read */
    double *opaque_doubles;
    int32_t opaque_int_count, opaque_double_count;
    const nmodl_info *object_info; /* NULL unless the opaque data are those of verbatim_objects.h */
} cr_live_mechanism;

/* An entry of a thread's event queue. */
typedef struct {
    TQItem *item;
    NrnThread *thread;
    int32_t origin; /* these three are as in cr_event */
    double sent;
    const cr_lineage *lineage;
} cr_live_item;

/* An event that stays NEURON's to serve. It is queued again in its turn among the model's. */
typedef struct {
    cr_live_item live;
    void *data;
    double time; /* the item's, which a stop frees */
} cr_passed_event;

/* A Vector of VERBATIM code's or of a built channel's, as it was read. */
typedef struct {
    const IvocVect *vector;
    const double *first, *values; /* where its numbers lay, and a copy */
    size_t size;
} cr_held_vector;

/* What goes into NEURON's queues at writing. The event's `index` is that of the play record, plays first, or
 * into the snapshot's `passed`. */
typedef enum { CR_OUT_EVENT, CR_OUT_PLAY_RECORD, CR_OUT_PASSED } cr_outgoing_kind;

typedef struct {
    const cr_event *event;
    cr_outgoing_kind kind;
    bool binned;
} cr_outgoing;

struct cr_snapshot {
    cr_model *model;
    cr_arena arena;      /* for the members below */
    double began, until; /* ms */
    double dt;           /* NEURON's, even if the run overrides the model's */
    bool resumes, written, stopped, ignores_queue;
    bool needs_single_steps;  /* see cr_stepping */
    bool has_binned_callback; /* from a stop; the next read refuses it */
    int64_t only_call;        /* if not 0, the one psolve for which its TABLEs hold */
    cr_left_events left;

    /* nodes_and_mechanisms.c and globals.c */
    int32_t *mechanism_of_type; /* -1 for a type without instances */
    cr_live_mechanism *mechanisms;
    cr_storage storage;
    cr_neuron_column node_columns[CR_NODE_DIAM];
    cr_list globals;         /* of double *: NEURON's address of each of the model's globals, or NULL */
    cr_list globals_as_read; /* of double: the values at those addresses, one after another */

    /* global_refs.c */
    cr_map played_globals; /* from the address of one that the engine plays, to its index */

    cr_map lagging_fields; /* a set, by mechanism and column */

    /* multisplit.c */
    int32_t *node_of_row; /* NULL if the model's nodes are NEURON's rows */

    /* addresses.c */
    cr_list ranges, scalars;
    cr_map network_addresses, scalar_of_address;
    uint8_t *network_filter;
    size_t filter_mask;

    /* netcons.c */
    PreSyn **presyns;          /* per source */
    NetCon **netcons;          /* per connection */
    double **weight_addresses; /* per connection */
    double *weights_read;      /* to find those that the run has changed */
    int32_t netcon_capacity;
    bool has_processes;   /* among the sources */
    bool records_inputs;  /* some external source is recorded */
    cr_map source_of_gid; /* external sources only */
    cr_list spikes;       /* of cr_spike: those to be recorded */

    /* event_queue.c */
    cr_list queue;  /* of cr_live_item: all that are pending, in order within each thread */
    cr_list taken;  /* of cr_live_item: those that the model has taken over */
    cr_list passed; /* of cr_passed_event */
    cr_map indices; /* from a NetCon, weights or a PreSyn that an event names, to its (first) connection */
    cr_list patterns, events;
    cr_list outgoing; /* of cr_outgoing, in the order of writing */

    /* play_record.c */
    cr_list columns, plays, live_plays, samplers, live_samplers;
    cr_series_set series; /* of the model's plays and samplers */

    /* changing_vectors.c. Each is filled only if something asks. */
    cr_map recorded_vectors, played_vectors;
    cr_list copied_vectors; /* of std_vector */
    cr_list tables;         /* see cr_note_table */
    bool recorded_listed, copied_sorted;
    bool holds_vectors;   /* VERBATIM code does */
    cr_list held_vectors; /* of cr_held_vector */

    struct cr_verbatim_objects *verbatim_objects;
};

/* All the state of this folder that is not in a snapshot. There is one, as a process has one NEURON. */
typedef struct {
    cr_arena arena;      /* for the types; never released */
    cr_list types;       /* of cr_neuron_type *, by number */
    Datum spare_netsend; /* stands in for a missing netsend dparam; queued SelfEvents point to it */
    bool seed_imposed;   /* see cr_snapshot_set_script_index */
    uint32_t script_index;
    void (*release_held)(void);
    bool allows_pauses;
    cr_stepping stepping;
    int64_t calls; /* how often that has been set: once for each call of the script's */
    struct {
        cr_arena arena;
        cr_list events;
        double t;
    } written; /* see event_order.c */

    /* The context of callbacks that take none: the visitors of a queue, and the handler of SIGABRT. */
    cr_snapshot *snapshot;
    NrnThread *thread;
    TQItem *exchange;
    sigjmp_buf before_abort;
} cr_snapshot_process;

extern cr_snapshot_process cr_process;

typedef enum { CR_ACCESS_READ, CR_ACCESS_WRITE, CR_ACCESS_PLAY } cr_access;

/* Reads a model that will be initialised anew. It skips the queue, whose events may name deleted objects. */
cr_status cr_snapshot_read_without_queue(cr_snapshot **out, cr_error *err);

/* The parts of reading, in order. */
cr_status cr_read_cells(cr_snapshot *snapshot, cr_error *err);
cr_status cr_join_pieces(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_globals(cr_snapshot *snapshot, cr_error *err);
/* The present value of a TABLE's DEPEND, a field's in the first instance. NULL for v, an ion or a constant.
 */
const double *cr_depend_address(const cr_snapshot *snapshot, const cr_neuron_type *type, const char *name);
cr_status cr_find_played_globals(cr_snapshot *snapshot, cr_error *err);
cr_status cr_index_addresses(cr_snapshot *snapshot, cr_error *err);
cr_status cr_list_queue(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_netcons(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_verbatim_state(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_pointers(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_transfers(cr_snapshot *snapshot, cr_error *err);
cr_status cr_order_queue(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_events(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_play_records(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_scalars(cr_snapshot *snapshot, cr_error *err);
cr_status cr_warn_of_accidents(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_old_stimuli(cr_snapshot *snapshot,
                              cr_error *err); /* last: its mechanisms are not NEURON's */

/* Parts of cr_read_cells. Each fills a field's columns, which begin at `data`. */

void cr_read_watches(const cr_live_mechanism *live, int32_t count, double *data);
cr_status cr_read_diffusion(cr_snapshot *snapshot, const cr_mechanism *mechanism, int type, double *data,
                            cr_error *err);

/* extracellular.c: the fields that NEURON keeps outside its columns. */
cr_status cr_read_layers(const cr_snapshot *snapshot, cr_mechanism *mechanism, cr_error *err);
void cr_write_layers(const cr_mechanism *mechanism);
double *cr_live_layers(int32_t instance);                                 /* its vext */
cr_ref cr_inner_potential(const cr_snapshot *snapshot, const Node *node); /* v, plus any vext[0] */

/* The field that a variable needs for a random stream; its name is NULL if it needs none. */
cr_field cr_stream_field(const cr_snapshot *snapshot, const nmodl_variable *variable);
cr_status cr_read_streams(const cr_snapshot *snapshot, const cr_live_mechanism *live, cr_mechanism *mechanism,
                          cr_error *err);

/* Copy a Random123 stream's ids and position, and its block if that is stale. The
 * doubles of `state` and of `block` lie `stride` apart. */
void cr_read_stream(const nrnran123_State *live, double *state, double *block, size_t stride);
void cr_write_stream(nrnran123_State *live, const double *state, const double *block, size_t stride);

/* The parts of writing, in order. Only the first two can fail, and they change nothing in NEURON. */
cr_status cr_check_verbatim_state(const cr_snapshot *snapshot, cr_error *err);
cr_status cr_sort_events(cr_snapshot *snapshot, cr_error *err);
void cr_write_cells(cr_snapshot *snapshot);
void cr_write_old_stimuli(const cr_snapshot *snapshot);
bool cr_globals_are_unchanged(const cr_snapshot *snapshot);
void cr_write_globals(const cr_snapshot *snapshot);
void cr_write_table_refills(const cr_snapshot *snapshot); /* has NEURON refill what the engine has */
void cr_write_scalars(const cr_snapshot *snapshot);
void cr_write_netcons(cr_snapshot *snapshot);
/* Returns the name of a mechanism that drew from scop_random, or NULL. */
const char *cr_write_streams(const cr_snapshot *snapshot);
void cr_write_watches(const cr_snapshot *snapshot);
void cr_write_spikes(cr_snapshot *snapshot); /* a part of cr_write_netcons */
void cr_clear_queue(const cr_snapshot *snapshot);
void cr_write_play_records(cr_snapshot *snapshot);
void cr_write_events(const cr_snapshot *snapshot);
void cr_write_verbatim_state(const cr_snapshot *snapshot);

/* thread_copies.c: parts of reading and writing the globals, and a thread's copy of one, or NULL. */
cr_status cr_read_thread_copies(cr_snapshot *snapshot, cr_error *err);
void cr_write_thread_copies(const cr_snapshot *snapshot);

/* build_flags.c: adds to `directives` what decides info->build_macro, or refuses the type. */
cr_status cr_settle_build_macro(const cr_neuron_type *type, const nmodl_info *info, cr_arena *arena,
                                const char **directives, cr_error *err);

void cr_set_clocks(double t, double dt, int secondorder);

/* The first shrinks the recording Vectors to the sizes that they had at reading, or at the second's last
 * call. */
void cr_trim_records(const cr_snapshot *snapshot);
void cr_mark_records(cr_snapshot *snapshot);

/* Parts of cr_snapshot_can_go_on. */
bool cr_play_records_are_unchanged(cr_snapshot *snapshot, double until);
void cr_note_held_vector(cr_snapshot *snapshot, const IvocVect *vector);

/* Whether an event waits in a bin of the bin queue, and not at its exact time. */
static inline bool cr_is_binned(const cr_snapshot *snapshot, const TQItem *item)
{
    return snapshot->model->bin_queue && item->cnt_ >= 0;
}

/* Notes an event that stays in NEURON's queue and acts within a step. */
void cr_leave_event(cr_snapshot *snapshot, cr_live_item live, const char *what);

/* Keep the order of the events that go into the queues for the next snapshot. `subject` is the item's data,
 * or a self event's target. */
void cr_forget_written_events(void);
void cr_remember_written(const cr_snapshot *snapshot, const NrnThread *thread, const void *subject,
                         const cr_event *event);

/* The event of a play or sampler, plays first, and the thread in whose queue it belongs. The copy of
 * a play has none. */
PlayRecordEvent *cr_play_record_event(const cr_snapshot *snapshot, int32_t index, NrnThread **thread);

static inline cr_sending cr_sending_of(cr_live_item live)
{
    return (cr_sending){live.sent,
                        live.lineage ? *live.lineage : (cr_lineage){.origin = (uint32_t)live.origin}};
}

/* A reference to the double at `address`, which becomes a scalar if it lies outside the cells. The owner is
 * CR_REF_NONE if the engine cannot give such access to it: writing to dt, say. */
cr_ref cr_refer(cr_snapshot *snapshot, double *address, cr_access access);

/* global_refs.c. `address` is NEURON's. */
int32_t cr_global_at(const cr_snapshot *snapshot, const double *address); /* its index, or -1 */
bool cr_global_is_played(const cr_snapshot *snapshot, const double *address);
cr_list cr_fields_of_played_global(cr_snapshot *snapshot, const double *address); /* of cr_ref */
bool cr_field_lags(const cr_snapshot *snapshot, cr_ref field);                    /* see cr_play.lags */

/* The owner is CR_REF_SCALAR, without an index, if it can be one; CR_REF_NONE if it cannot be read. */
cr_ref cr_read_global(cr_snapshot *snapshot, const double *address);

/* Finds the connection whose delay lies at `address`, or the source whose threshold does; else they are -1.
 * Returns whether a scalar has been made of that double. */
bool cr_snapshot_find_in_network(cr_snapshot *snapshot, const double *address, int32_t *connection,
                                 int32_t *source);

/* The Vector whose elements, from `first` on, are a play's values. cr_add_whole_play adds a play of all of
 * it, without an event in NEURON's queue. */
const IvocVect *cr_played_vector(const cr_snapshot *snapshot, int32_t play, int32_t *first);
void cr_add_whole_play(cr_snapshot *snapshot, PlayRecord *plr, cr_play play);

/* Whether the run appends to a Vector (which may be NULL), or to one that a play or a record reads. */
bool cr_is_recorded(cr_snapshot *snapshot, const IvocVect *vector);
bool cr_reads_recorded(cr_snapshot *snapshot, const PlayRecord *plr);

/* Whether an address lies in a Vector that a play or a record reads, or that was noted beforehand. */
bool cr_is_in_copied_vector(cr_snapshot *snapshot, const double *address);
void cr_note_copied_vector(cr_snapshot *snapshot, const IvocVect *vector);

/* Notes numbers of the script's that NEURON reads anew at every step, such as a FUNCTION_TABLE's. They then
 * count as a copied Vector. */
void cr_note_table(cr_snapshot *snapshot, const double *first, size_t count);
bool cr_tables_are_unchanged(const cr_snapshot *snapshot);

/* Whether a Vector of VERBATIM code's is also read by a noted play or record, or has an element that is. */
bool cr_has_other_readers(const cr_snapshot *snapshot, const IvocVect *vector);
void cr_note_played_vectors(cr_snapshot *snapshot, const PlayRecord *plr);

/* Where NEURON keeps one of a mechanism's fields. */
cr_neuron_column cr_live_column(const cr_snapshot *snapshot, int32_t mechanism, int field);

/* False if the point process is not part of the model. */
bool cr_find_point(const cr_snapshot *snapshot, const Point_process *point, int32_t *mechanism,
                   int32_t *instance);

/* The model's node for a row of NEURON's columns of nodes. */
static inline int32_t cr_node_of_row(const cr_snapshot *snapshot, int32_t row)
{
    return snapshot->node_of_row ? snapshot->node_of_row[row] : row;
}

static inline Point_process *cr_point_at(const cr_live_mechanism *live, int32_t instance)
{
    return live->pdata[instance][live->type->pntproc_dparam].m_container;
}

/* The first column of a field, which must exist. */
static inline double *cr_columns_of(const cr_mechanism *mechanism, const char *field)
{
    return mechanism->data +
           (size_t)cr_mechanism_find_column(mechanism, field, NULL) * (size_t)mechanism->count;
}

/* Fails if the snapshot's arena or the model's has run out of memory. */
cr_status cr_snapshot_check_memory(const cr_snapshot *snapshot, cr_error *err);
