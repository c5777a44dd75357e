/* The model: one rank's cells, connections and state at one time, as plain arrays in NEURON's order.
 *
 * Every reader fills this, cr_model_validate checks it, and the engine runs it and writes the new state back
 * into it. NEURON's threads are concatenated. All arrays come from the model's arena; an array whose count is
 * 0 may be NULL. Units are NEURON's: mV, ms, um, nA for point processes and mA/cm2 for the rest. */
#pragma once

#include "coreengine/base/arena.h"
#include "coreengine/kernel/lineage.h"

#include <stdint.h>

/* What a cr_ref can name besides a mechanism's data. The values are stored in datasets. */
enum {
    CR_REF_VOLTAGE = -1,    /* index: node */
    CR_REF_I_MEMBRANE = -2, /* index: node; needs nodes.i_membrane */
    CR_REF_TIME = -3,       /* read only */
    CR_REF_SCALAR = -4,     /* index into scalars */
    CR_REF_WEIGHT = -5,     /* index into connections.weights */
    CR_REF_NONE = -6        /* an unset POINTER */
};

/* One double of the model. */
typedef struct {
    int32_t owner;  /* index into mechanisms, or a CR_REF_ value */
    int32_t column; /* of the mechanism's data, else 0 */
    int32_t index;  /* instance, or as the CR_REF_ value says */
} cr_ref;

typedef struct {
    int32_t count;
    int32_t *parent; /* an earlier node, or -1 for the root of a cell */
    double *a, *b;   /* NEURON's off-diagonals: the node in its parent's row, the parent in the node's */
    double *area;    /* um2; 100 at section ends */
    double *v;
    double *diam;       /* NULL if no mechanism reads it */
    double *i_membrane; /* nA; NULL unless it is to be computed */
} cr_nodes;

/* Only the first three have MOD text. For CR_EXTRACELLULAR, see extracellular.h. */
typedef enum {
    CR_DENSITY,
    CR_POINT,
    CR_ARTIFICIAL,
    CR_ION,
    CR_CAPACITANCE,
    CR_EXTRACELLULAR
} cr_mechanism_kind;

static inline bool cr_kind_has_text(cr_mechanism_kind kind)
{
    return kind <= CR_ARTIFICIAL;
}

/* Ions and capacitance have these columns, in this order, whatever their fields are called. */
enum { CR_ION_EREV, CR_ION_INNER, CR_ION_OUTER, CR_ION_CURRENT, CR_ION_DIDV, CR_ION_STYLE, CR_ION_COLUMNS };
enum { CR_ION_CELSIUS = CR_ION_COLUMNS }; /* a further one, of an ion whose temperature is played */
enum { CR_CAPACITANCE_CM, CR_CAPACITANCE_CURRENT, CR_CAPACITANCE_COLUMNS };

static inline bool cr_is_ion_current(int32_t column)
{
    return column == CR_ION_CURRENT || column == CR_ION_DIDV;
}

/* A per-instance variable, under its name in the MOD text (no suffix). It takes `length` columns. Fields that
 * the text does not use are left alone. State that NEURON keeps elsewhere is held as fields too:
 *
 *   a RANDOM variable   length 4: id1, id2, id3, position (4 * seq + which), plus 0.5 if stale
 *   _block_NAME         length 4: the stale block of that RANDOM variable; see mechanisms/random.h
 *   _scop_seed          mixed into the seeds of the streams that stand in for scop_random
 *   _global_NAME        in place of the GLOBAL with that hoc name; see global_fields.h
 *   _thread             NEURON's thread, if it has several and the text has variables that each one copies
 *   _thread_NAME        that thread's copy of the global NAME. Thread 0 takes the global itself instead
 *   _watch              one column per WATCH condition, in the text's order: a cr_watch_state
 *   _watch_flag         the same length: the flag that the condition sends
 *   _diffusion          length 3, for LONGITUDINAL_DIFFUSION: the place of the parent instance's node among
 *                       the nodes of its cell, or -1; the geometric factors of the parent's row and of its
 * own
 */
typedef struct {
    const char *name;
    int32_t length;
} cr_field;

#define CR_THREAD_FIELD "_thread"

typedef enum { CR_WATCH_OFF, CR_WATCH_ARMED, CR_WATCH_TRIGGERED } cr_watch_state;

typedef struct {
    const char *name;     /* "hh", "ExpSyn", "na_ion" */
    const char *mod_text; /* NULL for the kinds that have none */
    const char *mod_path; /* for messages only; may be NULL */
    cr_mechanism_kind kind;
    double valence; /* ions only */
    int32_t count;  /* instances */
    int32_t *node;  /* per instance; NULL for CR_ARTIFICIAL */
    int32_t field_count;
    cr_field *fields;
    int32_t column_count; /* the sum of the fields' lengths */
    double *data;         /* data[column * count + instance] */
    int32_t pointer_count;
    cr_ref *pointers; /* [pointer * count + instance], POINTERs and BBCOREPOINTERs in the order of
                         nmodl_info.pointers; CR_REF_NONE for a BBCOREPOINTER */
    /* What the text's bbcore_write gave for all instances in turn. */
    int32_t opaque_int_count, opaque_double_count;
    int32_t *opaque_ints;
    double *opaque_doubles;
} cr_mechanism;

/* A variable shared by a mechanism's instances, under its hoc name: "celsius", "usetable_hh", "nai0_na_ion",
 * "tadj_kv". A file-level LOCAL is "NAME:MECHANISM". The data of a FUNCTION_TABLE is "table_NAME_MECHANISM",
 * laid out as nmodl_out/nmodl.h says. One that is missing takes the text's default. */
typedef struct {
    const char *name;
    int32_t length;
    double *values;
} cr_global;

/* With an ion's name: if it is 1, the Nernst equation takes NEURON 8's legacy constants. */
#define CR_LEGACY_UNITS_GLOBAL "legacy_units_%s"

typedef enum {
    CR_SOURCE_DETECTOR, /* fires when `ref` rises above `threshold` */
    CR_SOURCE_PROCESS,  /* the net_event of instance ref.index of mechanism ref.owner */
    CR_SOURCE_EXTERNAL  /* a gid on another rank, or one that only CR_EVENT_SPIKE fires */
} cr_source_kind;

typedef struct {
    cr_source_kind kind;
    int32_t gid; /* -1 if it has none */
    cr_ref ref;
    double threshold;
    bool above;    /* a detector's flag */
    bool recorded; /* report its spikes although it has no gid */
    bool halts;    /* a detector: end the advance before the step in which it would fire */
    /* From 1, its place in the order in which NEURON tests detectors or initialises processes; 0 if unknown.
     */
    int32_t origin;
} cr_source;

/* NetCons. Those of one target are in the order in which NEURON's FOR_NETCONS visits them. */
typedef struct {
    int32_t count;
    int32_t *source;    /* -1: none, or not active */
    int32_t *mechanism; /* -1: no target */
    int32_t *instance;
    double *delay;
    int32_t *first_weight; /* count + 1 entries, strictly rising from 0 */
    double *weights;
    int32_t *place; /* among all of its source's connections, on whichever rank; NULL if unknown */
} cr_connections;

typedef enum {
    CR_EVENT_CONNECTION, /* deliver connection `index` */
    CR_EVENT_SELF,       /* a net_send; `index` is the connection whose weights it carries, or -1 */
    CR_EVENT_SPIKE       /* source `index` fires at `time`, on this rank only and unrecorded (PatternStim) */
} cr_event_kind;

/* Simultaneous events reach a target in the order of `sent`, then of their lineages (kernel/lineage.h) or
 * origins. Where those say nothing, connections come in their own order, then self events in that of this
 * list. */
typedef struct {
    cr_event_kind kind;
    int32_t index;
    int32_t mechanism, instance; /* self events only */
    bool movable;                /* net_move would move this one */
    int32_t origin;              /* if it has no ancestors */
    double flag;
    double time, sent;
    const cr_lineage *lineage; /* NULL if it has none; events may share one */
} cr_event;

/* Vector.play. An event is pending at times[cursor] if `pending`. A stepwise play then assigns values[cursor]
 * and goes to the next. A continuous one interpolates up to `cursor`, which moves to the next entry or, if
 * `jumps` is not NULL, to jumps[jump_cursor++] and at last to the end. */
typedef struct {
    cr_ref target;
    bool continuous, pending;
    bool lags; /* a continuous one assigns at the start of a step what it last gave, as a TABLE sees its
                  DEPEND */
    int32_t count, cursor;
    double *times, *values; /* may be shared: see series.h */
    int32_t jump_count, jump_cursor;
    int32_t *jumps;
    cr_sending sending; /* of the pending event; unless cr_is_known, the one before sent it */
} cr_play;

/* Vector.record at given times: each is an event that stores values[cursor++]. CR_REF_TIME stores the time of
 * the step boundary that serves it. */
typedef struct {
    cr_ref ref;
    int32_t count, cursor;
    double *times, *values;
    cr_sending sending; /* as in cr_play */
} cr_sampler;

/* Values streamed to the observer after every `every`th step, counted by the model's `step`. Column k is the
 * sum of weights[j] * refs[j] for j from first_term[k] up to first_term[k + 1], which should lie in one cell.
 * With first_term and weights NULL it is refs[k]. */
typedef struct {
    int32_t every, width;
    int32_t *first_term;
    cr_ref *refs;
    double *weights;
} cr_trace;

/* One end of source_var or target_var. Ends are matched by id, across ranks. */
typedef struct {
    int64_t id;
    cr_ref ref;
} cr_transfer;

/* tables.h lists these tables, and says how to add one. */
typedef struct cr_model {
    cr_arena arena;
    double t, dt;
    int64_t step; /* steps taken since the model was read from NEURON or initialised */
    int32_t secondorder;
    uint32_t random_index; /* Random123's global index */
    bool bin_queue;
    cr_nodes nodes;
    cr_connections connections;
    int32_t mechanism_count, global_count, source_count, event_count, scalar_count;
    int32_t play_count, sampler_count, trace_count, transfer_source_count, transfer_target_count;
    cr_mechanism *mechanisms; /* in NEURON's order of execution */
    cr_global *globals;
    cr_source *sources;
    cr_event *events;
    double *scalars; /* doubles outside any cell that POINTERs, plays or records name */
    cr_play *plays;
    cr_sampler *samplers;
    cr_trace *traces;
    cr_transfer *transfer_sources, *transfer_targets;
    /* Connections by rule, and the spikes on their way through them: see projection.h. */
    int32_t projection_count, pending_rule_spike_count;
    int32_t stored_projection_count; /* projections that cr_projections_store has turned into connections */
    struct cr_projection *projections;
    struct cr_pending_rule_spike *pending_rule_spikes;
} cr_model;

cr_status cr_model_create(cr_model **out, cr_error *err); /* empty, with dt 0.025 */
void cr_model_destroy(cr_model *model);                   /* accepts NULL and half-built models */

/* Checks every count, index and value that the engine relies on, and names the first that is wrong. */
cr_status cr_model_validate(const cr_model *model, cr_error *err);

int32_t cr_model_find_mechanism(const cr_model *model, const char *name); /* -1 if there is none */
cr_global *cr_model_find_global(const cr_model *model, const char *name); /* NULL if there is none */

/* The first column of a field, or -1. `length` may be NULL. */
int32_t cr_mechanism_find_column(const cr_mechanism *mechanism, const char *field, int32_t *length);

/* Appends fields, whose columns are zero. The old arrays stay as they are, so `mechanism` may be a shallow
 * copy. */
cr_status cr_mechanism_add_fields(cr_arena *arena, cr_mechanism *mechanism, const cr_field *fields,
                                  int32_t count, cr_error *err);

/* Makes room for new opaque data, which the caller fills. opaque_ints is not NULL afterwards. */
cr_status cr_mechanism_resize_opaque(cr_arena *arena, cr_mechanism *mechanism, int32_t ints, int32_t doubles,
                                     cr_error *err);

/* Give a shallow copy its own names, text and field list. The caller checks the arena. */
void cr_mechanism_own_description(cr_arena *arena, cr_mechanism *mechanism);

/* Adds a global or replaces its values; `name` and `values` are copied. */
cr_status cr_model_set_global(cr_model *model, const char *name, const double *values, int32_t length,
                              cr_error *err);

/* The number of connections that the projections make, on all ranks. */
double cr_projections_size(const cr_model *model);

/* Turns projections into connections, which follow the model's own by projection, then source, then delay;
 * and their pending spikes into events. Unless `all`, only those that the engine cannot route by rule: with
 * state for each connection, or with delays of about a step. Only `model` itself and its arena change, not
 * the arrays that it had, so it may be a shallow copy. */
cr_status cr_projections_store(cr_model *model, bool all, cr_error *err);

/* Where a valid reference's value lies; NULL for CR_REF_NONE. */
double *cr_model_locate(const cr_model *model, cr_ref ref);

/* The connection that a weight belongs to. */
int32_t cr_connection_of_weight(const cr_connections *connections, int32_t weight);

static inline uint16_t cr_place_of(const cr_connections *connections, int32_t connection)
{
    uint32_t place = connections->place ? (uint32_t)connections->place[connection] : 0;
    return (uint16_t)(place < CR_MAX_PLACE ? place : CR_MAX_PLACE);
}

static inline int32_t cr_term_count(const cr_trace *trace)
{
    return trace->first_term ? trace->first_term[trace->width] : trace->width;
}

static inline int32_t cr_weight_count(const cr_model *model)
{
    return model->connections.count ? model->connections.first_weight[model->connections.count] : 0;
}
