/* What the files that read and write a snapshot share. */
#ifndef CR_NEURON_SNAPSHOT_SNAPSHOT_IMPL_H
#define CR_NEURON_SNAPSHOT_SNAPSHOT_IMPL_H

#include "coreengine/base/containers.h"
#include "io/neuron/snapshot/mechanism_types.h"
#include "io/neuron/snapshot/snapshot.h"

/* NEURON's side of one of the model's mechanisms. An instance's index is its row in NEURON's columns. */
typedef struct {
    const cr_neuron_type *type;
    Datum **slots;        /* per instance */
    int32_t *opaque_ints; /* as they were read */
    double *opaque_doubles;
    int32_t opaque_int_count, opaque_double_count;
    const nmodl_info *held; /* lists the holders, if the opaque data are their objects (held.h) */
} cr_live_mechanism;

typedef struct {
    TQItem *item;
    NrnThread *thread;
} cr_live_item;

struct cr_snapshot {
    cr_model *model;
    cr_arena arena;          /* for all that follows */
    double began, until, dt; /* NEURON's dt, whatever the run takes */
    bool resumes, written;
    bool ignores_queue;
    cr_left_events left;

    int32_t *mechanism_of_type; /* -1 if it has no instances */
    cr_live_mechanism *mechanisms;
    cr_list globals; /* of double *, per global of the model: where it goes back to, or NULL */

    cr_list ranges; /* addresses.c */
    cr_map network_addresses, scalar_of_address;
    uint8_t *network_sieve;
    size_t sieve_mask;
    cr_list scalars;

    PreSyn **presyns;      /* per source */
    NetCon **netcons;      /* per connection */
    double **weight_homes; /* likewise */
    double *weights_read;
    int32_t netcon_capacity;
    cr_map source_of_gid; /* external sources, by gid + 1 */

    cr_list queue;  /* of cr_live_item: all that is pending, in order within each thread */
    cr_list taken;  /* of cr_live_item: those that the model holds */
    cr_map indices; /* the connection of each NetCon or weights that a pending event names; of a source, its
                       first */
    cr_list patterns, events;
    const cr_event **sorted_events;

    cr_list columns, plays, live_plays, samplers, live_samplers; /* vectors.c */
    cr_list spikes;
    struct cr_verbatim_objects *verbatim_objects;
};

typedef enum { CR_ACCESS_READ, CR_ACCESS_WRITE } cr_access;

/* For a model that will be initialised anew. The queue may hold events of objects that have been deleted. */
cr_status cr_snapshot_read_without_queue(cr_snapshot **out, cr_error *err);

/* In the order of reading. */
cr_status cr_read_cells(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_globals(cr_snapshot *snapshot, cr_error *err);
cr_status cr_index_addresses(cr_snapshot *snapshot, cr_error *err);
cr_status cr_list_queue(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_network(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_pointers(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_opaque(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_transfers(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_events(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_vectors(cr_snapshot *snapshot, cr_error *err);
cr_status cr_read_scalars(cr_snapshot *snapshot, cr_error *err);

/* Parts of cr_read_cells: they fill the columns at `data`. */
void cr_read_stream(const cr_live_mechanism *live, int32_t count, int slot, double *data);
void cr_seed_scop_stream(const cr_live_mechanism *live, int32_t count, double *data);
void cr_read_watches(const cr_live_mechanism *live, int32_t count, double *data);
cr_status cr_read_diffusion(cr_snapshot *snapshot, const cr_mechanism *mechanism, int type, double *data,
                            cr_error *err);

/* In the order of writing. Only the first two can fail, and they change nothing in NEURON. */
cr_status cr_check_opaque(const cr_snapshot *snapshot, cr_error *err);
cr_status cr_sort_events(cr_snapshot *snapshot, cr_error *err);
void cr_write_cells(const cr_snapshot *snapshot);
void cr_write_globals(const cr_snapshot *snapshot);
void cr_write_scalars(const cr_snapshot *snapshot);
void cr_write_network(cr_snapshot *snapshot);
const char *
cr_write_streams(const cr_snapshot *snapshot); /* a mechanism that drew from scop_random, or NULL */
void cr_write_watches(const cr_snapshot *snapshot);
void cr_clear_queue(const cr_snapshot *snapshot);
void cr_write_vectors(const cr_snapshot *snapshot);
void cr_write_events(const cr_snapshot *snapshot);
void cr_write_opaque(const cr_snapshot *snapshot);

void cr_trim_records(const cr_snapshot *snapshot); /* back to their sizes at reading */

/* Notes an event that stays in NEURON's queue and acts within a step. */
void cr_leave_event(cr_snapshot *snapshot, const TQItem *item, const char *what);

/* A reference to the double at `address`, which becomes a scalar if it lies outside the cells. The owner is
 * CR_REF_NONE if the engine cannot give such access to it: a GLOBAL, say. */
cr_ref cr_refer(cr_snapshot *snapshot, double *address, cr_access access);

/* False if the point process is not part of the model. */
bool cr_find_point(const cr_snapshot *snapshot, const Point_process *point, int32_t *mechanism,
                   int32_t *instance);

static inline Point_process *cr_point_at(const cr_live_mechanism *live, int32_t instance)
{
    return live->slots[instance][live->type->self_slot].m_container;
}

static inline double *cr_columns_of(const cr_mechanism *mechanism, const char *field)
{
    return mechanism->data +
           (size_t)cr_mechanism_find_column(mechanism, field, NULL) * (size_t)mechanism->count;
}

/* Checks both arenas. */
cr_status cr_snapshot_check_memory(const cr_snapshot *snapshot, cr_error *err);

#endif
