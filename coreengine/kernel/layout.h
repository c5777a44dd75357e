/* The memory that the host lays out and the kernels run on.
 *
 *   values  | weights | scalars | mechanisms' shared data | tile 0 | tile 1 | ...     doubles, changing
 *   tables  | tile 0 | tile 1 | ...                                                   32-bit words, constant
 *
 *   a tile's tables   | cr_tile | cr_range per mechanism | runs, rounds, eliminations | the rest |
 *                     '----------- the header, which a GPU block keeps in shared memory -'
 *
 * Offsets in cr_tile and cr_range count from the start of the tile's own values or tables. A tile's nodes are
 * sorted by the set of density mechanisms that they carry, so that such a mechanism covers a few runs of
 * consecutive nodes and needs no index per instance.
 *
 * A model may run as several replicas. The tables and routes then describe one, and serve all. Each has its
 * own values, queues, play records and transfers, one replica after another. The mechanisms' shared data
 * and, unless the replicas differ in it, what is marked "replica-shared" then lie in the array
 * replica_shared, and their offsets count from its start. Launches number a tile as (tile * replicas +
 * replica), and spikes number a source as (replica * sources + source).
 */
#ifndef CR_LAYOUT_H
#define CR_LAYOUT_H

#include "coreengine/kernel/lineage.h"

/* On the CPU, runs are padded to this many doubles, so that vector loops have no remainder. */
enum { CR_VECTOR = 8 };

enum { CR_WARP_LANES = 32 };

/* Names one double: an offset into the values or, if negative, the voltage of the tile's node -1 - offset. */
typedef int64_t cr_value_offset;
#define CR_OFFSET_TIME (-((int64_t)1 << 40))
#define CR_OFFSET_NONE (-((int64_t)1 << 41))

typedef struct {
    int32_t first_node, count, first_instance;
} cr_node_run;

typedef struct {
    int32_t instance, node;
} cr_listed;

/* The nodes that the CPU's solver eliminates at once. A node's place is twice its number. */
typedef struct {
    uint32_t places[CR_VECTOR];
    int32_t column;
    uint16_t first_ending, count; /* lanes */
} cr_row;

/* What cr_tile.eliminations leads to for that solver. The tables lie in the header. */
typedef struct {
    int32_t rows, row_count, column_count;
    int32_t parents; /* places: one for each chain, in the order in which they end */
    int32_t roots;   /* places, padded with the first */
} cr_rows;

/* The point processes of one type at one node: from `first` up to the next site's. */
typedef struct {
    int32_t first, node;
} cr_site;

/* On the CPU, CR_VECTOR sites side by side. A site's instances lie CR_VECTOR apart, so each has a vector
 * lane:
 *
 *   first   | a0 b0 c0 d0 e0 f0 g0 h0 | a1 b1 c1 d1 e1 f1 .  .  | a2 b2 .  .  .  .  .  .  |
 *
 * Sites are sorted by falling size, and then by node. Of their cr_site, the kernels use nothing. */
typedef struct {
    int32_t first, consecutive; /* instance; whether the nodes follow each other */
    int32_t nodes[CR_VECTOR], sizes[CR_VECTOR];
} cr_site_group;

/* One mechanism's instances in a tile. Tables that it has no use for are absent. */
typedef struct {
    int32_t count, stride;     /* instances, without and with padding */
    int32_t data;              /* values: the columns */
    int32_t first_node;        /* an ion has an entry for each of `stride` nodes from here on */
    int32_t runs, run_count;   /* cr_node_run, in the header; or cr_site_group, outside it */
    int32_t nodes;             /* per point process; ascending on a GPU */
    int32_t sites, site_count; /* cr_site, with one more to end the last */
    int32_t site_scale;        /* replica-shared: 100 / area per site */
    int32_t listed;            /* cr_listed, in NEURON's order */
    int32_t queues, sources;   /* per instance: its event queue; what its net_event fires, or -1 */
    int32_t pointers;          /* cr_value_offset [pointer * stride + instance] */
    int32_t connections; /* stride + 1 offsets in the tables, of each instance's list of first weights */
    int32_t diffusion;   /* per listed instance, its parent's index in that list or -1 */
} cr_range;

/* The columns of `extracellular`, in the model's order. vext has one for each layer, and two more follow. */
enum { CR_FIELD, CR_MEMBRANE_CURRENT, CR_SAVED_SLOPE, CR_SAVED_CURRENT, CR_INSIDE, CR_VEXT };
#define CR_LAYER_COLUMNS(layers) (CR_VEXT + (layers) + 2)

/* The rows of scratch that layer_solve.h needs for m potentials a node. */
#define CR_BLOCK_ROWS(m, contracts) ((m) * ((m) + 1) / 2 + (m) * (m) + ((contracts) ? (m) * (m) : (m)))

/* What that mechanism's cr_range.runs leads to. Its stride is the tile's node_count. */
typedef struct {
    int32_t solved;          /* layers; see layer_step.h */
    int32_t leaks;           /* values, or replica-shared: the columns of xg, then of xc */
    int32_t edges;           /* replica-shared: as cr_tile.conductance, for each solved layer */
    int32_t ends, end_count; /* cr_site: the nodes at which layers float, and their first neighbours */
    int32_t neighbours, neighbour_count;
    int32_t weights; /* replica-shared: [layer * neighbour_count + neighbour] */
} cr_layers;

typedef struct {
    int32_t node;
    int32_t edge; /* for the host: the instance whose coupling joins the two */
} cr_neighbour;

typedef struct {
    cr_value_offset value_offset;
    int32_t source, halts;
} cr_detector;

typedef struct {
    int32_t trace, column, first_term, term_count;
} cr_probe;

typedef struct {
    cr_value_offset value_offset;
    int64_t slot; /* in the transfer buffer */
} cr_link;

/* The start of a tile's header. The comments say in which array each offset counts. */
typedef struct {
    int64_t values, tables;
    int32_t header_words;
    int32_t node_count;                /* with padding */
    int32_t v, area, diam, i_membrane; /* values, per node; area and diam are replica-shared */
    int32_t cm, i_cap;                 /* values, per node; cm may be replica-shared */
    int32_t scale, conductance;        /* replica-shared: see solve.h; for Hines, NEURON's a and b */
    int32_t rounds, round_count;       /* header: where each round starts, and where the last ends */
    int32_t eliminations;              /* header: the rounds' entries, then the roots' */
    int32_t root_count;
    int32_t detectors, detector_count; /* cr_detector */
    int32_t thresholds, above;         /* per detector: replica-shared; values */
    int32_t probes, probe_count;       /* cr_probe */
    int32_t terms, term_weights;       /* cr_value_offset; replica-shared */
    int32_t plays, play_count;         /* the play records that interpolate */
    int32_t exports, export_count;     /* cr_link */
    int32_t imports, import_count;     /* cr_link */
    int32_t first_queue, queue_count;
    int32_t replica_shared_columns; /* header: per mechanism, where its replica-shared columns start */
    int32_t parents;                /* for a gradient by the cable: each node's parent, or itself */
    int32_t scratch_size;           /* doubles of workspace for point currents and the solver in turn */
    int32_t wide_rounds;            /* the leading rounds, which need more than one warp */
} cr_tile;

CR_FUNCTION bool cr_is_coupled(const cr_tile *tile)
{
    return tile->export_count || tile->import_count;
}

/* Lays out a tile's workspace, in doubles:
 *
 *   | header | v | rhs | d | electrode, if i_membrane | scratch | due, one per queue |
 *   '- if resident -'
 *
 * `at` has a member for each part after the header, `workspace` and `resident`. The kernels' members are
 * pointers and the host's are offsets, which is why this is a macro. */
#define CR_LAY_OUT_WORKSPACE(at, tile, nodes, i_membrane, v_elsewhere)                                       \
    (at)->v = (at)->resident ? (at)->workspace + (uint32_t)(tile)->header_words / 2 : (v_elsewhere);         \
    (at)->rhs = (at)->resident ? (at)->v + (nodes) : (at)->workspace;                                        \
    (at)->d = (at)->rhs + (nodes);                                                                           \
    (at)->electrode = (at)->d + (nodes);                                                                     \
    (at)->scratch = (at)->electrode + ((i_membrane) ? 2 * (nodes) : 0);                                      \
    (at)->due = (at)->scratch + (tile)->scratch_size

/* The state of a WATCH condition, as in cr_watch_state. QUEUED lasts from the trigger until its event is
 * served. */
enum { CR_CONDITION_ARMED = 1, CR_CONDITION_TRIGGERED, CR_CONDITION_QUEUED };

typedef enum {
    CR_QUEUED_FIRE,
    CR_QUEUED_CONNECTION,
    CR_QUEUED_SELF,
    CR_QUEUED_WATCH,
    CR_QUEUED_PLAY_RECORD,
    CR_TAPED_RECEIVE_INITIAL /* on a tape only */
} cr_queued_kind;

/* A queued event, which is also a node of a pairing heap. Events are named by a handle: 0 for none, k for
 * persistent[k], and -k for per_window[k - 1]. A persistent event returns to its queue's free list.
 * Per-window events are all due within the present window, and their pool starts afresh with the next. */
typedef struct CR_ALIGNED(16) {
    double time;
    int32_t child, sibling; /* `sibling` also links inboxes and free lists */
    double sent;
    uint32_t order;
    uint8_t kind, has_ancestors;
    uint16_t mechanism;
    /* The heap reads only the 32 bytes above, a GPU's unit of memory traffic, unless two events are alike in
     * them or have ancestors that must settle a tie. */
    double flag;      /* for CR_QUEUED_FIRE, the spike's time */
    int32_t instance; /* its index in the tile; or the source that fires; or the play record */
    int32_t weights;  /* the offset of the first weight, or -1 */
    int32_t previous;
    int32_t lineage; /* if it has ancestors: see cr_lineage_of */
    uint32_t origin; /* if it has none */
    uint32_t place;  /* of its connection among the source's; or its WATCH condition */
} cr_queued_event;

/* An event queue. One lane at a time serves it, and the others reach it through the inbox. */
typedef struct {
    int32_t inbox, root;
    int32_t spare, spare_count;
    uint32_t sequence; /* numbers its self events */
    int32_t chain;     /* events made and due within the present delivery */
} cr_queue;

/* A connection as its source sees it. A source's routes are sorted by delay. */
typedef struct {
    double delay;
    int32_t queue, instance, weights;
    uint16_t mechanism, place;
} cr_route;

/* A source of spikes and its routes. The first senders are the model's sources. Each later one stands for one
 * `member` of a projection's source population. */
typedef struct {
    int32_t first_route, end_route;
    uint16_t reported, recorded; /* its spikes are logged; and their order of firing is wanted */
    uint32_t origin;
    int32_t next; /* the next projection's sender that fires with this source, or 0 */
    int32_t rule, member;
} cr_sender;

/* A projection's rule of connection; see rule.h. */
typedef struct {
    uint32_t seed, projection;
    uint32_t shuffle_key, side; /* side * side covers the candidates */
    uint32_t candidates;        /* the target population, less the source itself if it is one of them */
    uint32_t skips_self, synapse_count, unused;
    double weight, weight_span, delay, delay_span; /* the least value, and the range above it */
} cr_rule;

/* A synapse that a projection can reach. */
typedef struct {
    int32_t queue, instance, mechanism;
} cr_port;

typedef struct {
    cr_rule rule;
    int64_t first_port;
    int32_t first_target, target_count; /* those on this rank */
    int32_t first_sender;
} cr_routing_rule;

enum { CR_WEIGHT_IN_FLAG = -2 }; /* the `weights` of an event that a rule made */

/* A spike that waits to be routed. Its routes from `next_route` on have not become events yet. Of one without
 * ancestors, only the first 32 bytes are read or written. */
typedef struct {
    double time;
    int32_t source; /* -1 if the entry is to be ignored */
    int32_t next_route;
    cr_sending sending;
    double unused;
} cr_pending_spike;

/* A spike in the log. If `origin` is CR_SENDING_FOLLOWS, the next CR_SENDING_ENTRIES hold a cr_sending. */
typedef struct {
    double time;
    int32_t source; /* -1 if the entry is to be ignored */
    uint32_t origin;
} cr_logged_spike;

#define CR_SENDING_FOLLOWS 0xffffffffU
enum { CR_SENDING_ENTRIES = (sizeof(cr_sending) + sizeof(cr_logged_spike) - 1) / sizeof(cr_logged_spike) };

/* The events that one spike causes in this window. The members are as in cr_queued_event. */
typedef struct {
    double time, sent;
    int32_t first_event, first_route, sender;
    int32_t lineage; /* 0 if it has no ancestors */
    uint32_t origin;
} cr_delivery_range;

typedef enum { CR_PLAY_RECORD_SAMPLE, CR_PLAY_RECORD_ASSIGN, CR_PLAY_RECORD_INTERPOLATE } cr_play_record_kind;

/* A Vector.play or a timed Vector.record, as NEURON's PlayRecord: the device's form of a cr_play or
 * cr_sampler. */
typedef struct {
    cr_value_offset value_offset;
    int64_t times, values, jumps; /* offsets into the series; jumps is -1 if there are none */
    int32_t kind, count, cursor, pending, jump_count, jump_cursor;
    int32_t lags;     /* see cr_play */
    int32_t follower; /* if not 0, a later play that has no event of its own, and is served with this one */
    double played;    /* what such a play will assign at the start of the next step */
} cr_play_record;

typedef struct {
    int64_t first;        /* in the samples */
    int32_t every, width; /* a row has `width` samples of each replica */
} cr_trace_rows;

/* The phases of a step; see step.h. Time advances by half a step in each of CR_VOLTAGES and CR_STATES. A
 * tile's position is CR_PHASES * step + phase. */
enum { CR_DETECT, CR_WATCH, CR_DELIVER, CR_VOLTAGES, CR_STATES, CR_FINISH, CR_PHASES };

typedef struct {
    int64_t position;
    double t;
    double step_start; /* ms; hoc's t, for a POINTER to that */
} cr_tile_clock;

/* Why a launch could not finish. The first four name the buffer that the host has to grow. */
enum {
    CR_FULL_PERSISTENT = 1,
    CR_FULL_PER_WINDOW = 2,
    CR_FULL_PENDING_SPIKES = 4,
    CR_FULL_LOG = 8,
    CR_HALTED = 16,
    CR_PEERS_ABSENT = 1 << 8 /* a tile has waited in vain for those at the other ends of its gap junctions */
};

/* A window's counters. Windows use two sets of them, and two lists of pending spikes, in turn. */
typedef struct {
    uint64_t ranges_and_events; /* two counts, so that one atomic addition claims both */
    uint64_t per_window_count;
    uint32_t pending_spike_count, unused;
} cr_window_counts;

typedef struct {
    int32_t kind; /* a cr_fault, or 0 */
    int32_t tile, mechanism, instance, node, unused;
    double time;
} cr_fault_record;

typedef struct {
    int64_t last_until; /* it takes no part in launches that go further */
    uint32_t random_index, unused;
    cr_fault_record fault;
} cr_replica_state;

/* What the kernels report to the host: counters, the reasons for a stop, and the first fault. */
typedef struct {
    cr_window_counts window[2];
    uint64_t routed, allocated;
    uint64_t taped_events; /* doubles */
    uint64_t exports;      /* the steps that the waiting tiles have exported, summed */
    uint32_t persistent_count, log_count;
    uint32_t stopped_launch; /* 0, or the launch after which the others do nothing */
    uint32_t stop_reasons;
    int32_t opaque_ints, opaque_doubles;
    cr_fault_record fault;
} cr_device_status;

/* An event on the tape. What it overwrote follows it. */
typedef struct {
    int64_t previous; /* the offset of its queue's event before, or 0 */
    double stamp;     /* see cr_delivery_stamp */
    double time, flag;
    int32_t mechanism, instance;
    int32_t weights; /* for a play, its cursor */
    int32_t kind;
} cr_taped_event;

enum { CR_TAPED_EVENT_SIZE = sizeof(cr_taped_event) / sizeof(double) };
enum { CR_STARTING_PAGE, CR_SETTLING_PAGE, CR_INITIAL_PAGES };

/* The doubles that `count` take on a page of the tape. */
CR_FUNCTION int64_t cr_tape_length(int64_t count)
{
    return (count + CR_VECTOR - 1) & -(int64_t)CR_VECTOR;
}

/* What a gradient adds; see tape.h. The adjoints are laid out as the values are. */
typedef struct {
    int64_t shift; /* from a value to its adjoint */
    double *pages, *events;
    int64_t *last_events;            /* per queue */
    double *waveforms;               /* the adjoints of the plays' values */
    const int64_t *waveform_offsets; /* per play; -1 if it is no parameter */
    int64_t waveform_stride;         /* from one replica to the next */
    int64_t page_size, page_count;   /* doubles; for each tile */
    int64_t first_step;
    uint64_t event_capacity;
    int64_t is_taping;
} cr_tape_state;

/* The buffers and settings that every kernel sees. */
typedef struct {
    double *values, *constants, *series, *samples, *transfers;
    const int32_t *tables;
    const int64_t *tile_tables;
    const int32_t *shared_offsets; /* per mechanism, into the values */
    const cr_sender *senders;
    const cr_route *routes;
    const cr_routing_rule *rules;
    const cr_port *ports;
    const cr_trace_rows *traces;
    cr_play_record *play_records;
    cr_tile_clock *clocks;
    cr_queue *queues;
    cr_queued_event *persistent, *per_window;
    cr_lineage *lineages; /* one for each persistent event */
    cr_pending_spike *pending_spikes[2];
    cr_logged_spike *log;
    cr_delivery_range *delivery_ranges;
    cr_device_status *status;
    const struct cr_interpolator *const *interpolators; /* CR_INTERPOLATORS for each mechanism, or NULL */
    char *allocations;
    uint64_t allocation_capacity;
    uint32_t persistent_capacity, per_window_capacity, pending_spike_capacity, log_capacity;
    int32_t source_count, weight_count;
    int32_t waiting_tiles; /* the coupled tiles, if they wait for each other within a launch; else 0 */
    int32_t transfer_count, chain_limit, secondorder, bin_queue;
    uint32_t random_index;
    int32_t exchanges; /* the logged spikes go to other ranks */
    double dt;
    double capacitive_factor; /* turns uF/cm2 into S/cm2 */

    /* For replicas only. */
    double *replica_shared;
    cr_replica_state *replicas;
    int32_t *opaque_ends; /* per replica: the doubles and ints up to the end of its opaque data */
    int64_t value_stride, weight_stride; /* from one replica to the next; 0 for weights that all share */
    int32_t replica_count, queue_count, play_record_count, isolates_replicas;
    cr_tape_state tape;
} cr_device_state;

typedef enum {
    CR_LAUNCH_ADVANCE, /* every tile goes on to `until` */
    CR_LAUNCH_PEEK,    /* stops the run if a halting detector is about to fire */
    CR_LAUNCH_START,   /* the INITIAL blocks */
    CR_LAUNCH_SETTLE,  /* the currents that end an initialisation */
    CR_LAUNCH_REVERSE, /* undoes the taped steps from `last_step` to `first_step`, or the initialisation */
    CR_LAUNCH_PREPARE_INSTANCES, /* each instance's hoisted values */
    CR_LAUNCH_SCAN,              /* finds the routes of each pending spike that are due by `horizon` */
    CR_LAUNCH_EXPAND,            /* turns those routes into events */
    CR_LAUNCH_GATHER,            /* copies `until` values at `offsets` to `doubles` */
    CR_LAUNCH_SCATTER,           /* and back */
    CR_LAUNCH_PREPARE_MECHANISM, /* TABLEs and hoisted constants */
    CR_LAUNCH_OPAQUE_READ,       /* bbcore_read */
    CR_LAUNCH_OPAQUE_WRITE       /* bbcore_write */
} cr_launch_kind;

typedef struct {
    int32_t tile, instance, node;
} cr_located;

enum { CR_EVERY_STEP = -2 }; /* as a launch's last_step: every step stores what a last one does */

/* The arguments of one launch. */
typedef struct {
    int32_t kind;    /* a cr_launch_kind */
    uint32_t serial; /* rises from launch to launch */
    int32_t parity;  /* of the window */
    int32_t first_tile;
    int64_t until;
    int64_t first_step, last_step; /* the batch's first, and the advance's last or CR_EVERY_STEP */
    double window_start, horizon;
    double *workspace; /* unless it is shared memory: `workspace_size` doubles per block */
    int64_t workspace_size;
    int32_t mechanism, instance_count; /* for serial launches: see cr_launch_is_serial */
    const cr_located *instances;
    int32_t *ints;
    double *doubles;
    const int64_t *offsets;
} cr_launch;

/* What a kernel on the CPU gets in place of CUDA's built-in variables. */
typedef struct cr_lane {
    int32_t block, lane, lanes;
    double *workspace;
    int (*barrier)(struct cr_lane *lane, int vote); /* true if any lane's vote was */
    const struct cr_hooks *hooks;                   /* for the prebuilt step */
} cr_lane;

#define CR_BIN_DELAY 1e-6 /* steps */

/* The time at which an event is due. In bin-queue mode that is just after the step boundary nearest to its
 * own time. */
CR_FUNCTION double cr_arrival(double time, int bin_queue, double boundary, double dt)
{
    return bin_queue ? boundary + (floor((time - boundary) / dt + 0.5 + 1e-10) + CR_BIN_DELAY) * dt : time;
}

#endif
