/* The inside of a cr_engine, and the functions that the files of runtime/ share. */
#pragma once

#include "coreengine/backend/backend.h"
#include "coreengine/base/digest.h"
#include "coreengine/engine.h"
#include "coreengine/model/merge.h"
#include "coreengine/model/series.h"
#include "coreengine/runtime/spike_exchange.h"

/* A buffer for each pointer of cr_device_state, and for the arguments of serial launches. */
typedef enum {
    CR_BUFFER_VALUES,
    CR_BUFFER_REPLICA_SHARED,
    CR_BUFFER_REPLICAS,
    CR_BUFFER_CONSTANTS,
    CR_BUFFER_SERIES,
    CR_BUFFER_SAMPLES,
    CR_BUFFER_TRANSFERS,
    CR_BUFFER_TABLES, /* the plan's go from here to CR_BUFFER_PORTS */
    CR_BUFFER_TILE_TABLES,
    CR_BUFFER_SHARED_OFFSETS,
    CR_BUFFER_SENDERS,
    CR_BUFFER_ROUTES,
    CR_BUFFER_ROUTING_RULES,
    CR_BUFFER_PORTS,
    CR_BUFFER_TRACES,
    CR_BUFFER_PLAY_RECORDS,
    CR_BUFFER_CLOCKS,
    CR_BUFFER_QUEUES,
    CR_BUFFER_PERSISTENT,
    CR_BUFFER_LINEAGES,
    CR_BUFFER_PER_WINDOW,
    CR_BUFFER_PENDING_SPIKES_EVEN,
    CR_BUFFER_PENDING_SPIKES_ODD,
    CR_BUFFER_LOG,
    CR_BUFFER_DELIVERY_RANGES,
    CR_BUFFER_DEVICE_STATUS,
    CR_BUFFER_ALLOCATIONS,
    CR_BUFFER_OPAQUE_ENDS,
    CR_BUFFER_INSTANCES,
    CR_BUFFER_OPAQUE_INTS,
    CR_BUFFER_OPAQUE_DOUBLES,
    CR_BUFFER_LISTED_OFFSETS,
    CR_BUFFER_LISTED_VALUES,
    CR_BUFFER_ADJOINTS,
    CR_BUFFER_PAGES,
    CR_BUFFER_TAPED_EVENTS,
    CR_BUFFER_LAST_EVENTS,
    CR_BUFFER_WAVEFORMS,
    CR_BUFFER_WAVEFORM_OFFSETS,
    CR_BUFFER_SEEDS,
    CR_BUFFER_COUNT
} cr_buffer_name;

typedef enum {
    CR_ENGINE_EMPTY,       /* new, or after a failure: it can only load or initialise */
    CR_ENGINE_INITIALISED, /* holds the result of an initialisation, which can be collected */
    CR_ENGINE_LOADED       /* can advance too */
} cr_readiness;

struct cr_engine {
    cr_engine_options options;
    cr_backend *backend;   /* NULL until it is needed, if `gpu` is set */
    cr_engine *for_target; /* plans and compiles each load again; or NULL */
    /* For ranks that share a GPU; see group.h. */
    cr_digest gpu; /* equal on ranks that can run as one model; zero if this one cannot */
    struct cr_member *member;
    bool is_merged;       /* the leader's engine has the model */
    const cr_part *parts; /* in that engine, as in cr_load */
    int32_t part_count;

    cr_readiness readiness;
    const cr_model *model;         /* borrowed; not to be read while the engine is empty */
    int32_t replica_count, copies; /* as in cr_replicas; 1 without them */
    cr_differences differences;
    cr_bindings bindings;
    cr_plan plan;
    cr_digest structure; /* of the model that the plan was made for */
    bool planned;
    bool is_general;      /* see cr_binding_mode */
    cr_digest mechanisms; /* of the program that the back end has */
    char *source;         /* of the program that the back end has */
    cr_tile_groups groups;
    struct cr_fitted *fitted; /* the polynomials behind state.interpolators, from malloc */
    int32_t fitted_count;
    cr_spike_exchange ranks;
    cr_arena loaded;               /* what lasts until the next load */
    const double ***global_values; /* per mechanism and variable: the value of a global, or NULL */
    bool warned_of_locals, warned_of_streams, warned_of_chains;

    cr_buffer buffers[CR_BUFFER_COUNT];
    cr_device_state state;
    cr_device_status device_status; /* as on the device, while no launches are queued */
    cr_list queued;                 /* of cr_launch, in `loaded` */
    bool cuts_steps;                /* every step ends a launch, for gap junctions */
    int32_t parity;
    int64_t step, first_step; /* the second is that of the load */
    double t;
    cr_pause pause; /* within the step that begins there */

    cr_event *inputs; /* the model's CR_EVENT_SPIKEs, by time */
    int32_t input_count, next_input;
    int64_t series_size;      /* of the part that holds the samples */
    int64_t *sample_offsets;  /* per sampler: of its values in that part */
    size_t event_room;        /* the capacity of model->events */
    cr_lineage *lineage_room; /* in the model's arena, for its events */
    size_t lineage_capacity;
    int64_t spike_turn; /* the last cr_spike.turn */
    cr_trace_rows *trace_rows;
    int32_t batch_limit; /* the steps whose samples the buffer holds */
    /* For a gradient. */
    int64_t *waveform_offsets;         /* as in cr_tape_state */
    struct cr_checkpoint *checkpoints; /* from malloc */
    int64_t checkpoint_count;

    cr_engine_stats stats;
};

/* What to load. */
typedef struct {
    const cr_model *model;
    const cr_replicas *replicas; /* may be NULL */
    cr_model *to_initialise;     /* the same model, if the load is for its initialisation */
    cr_intent intent;
    const cr_part *parts; /* if the model is that of several ranks; borrowed as it is */
    int32_t part_count;
} cr_load;

/* engine.c: makes the back end. */
cr_status cr_engine_open_device(cr_engine *engine, cr_error *err);

/* load.c: translates, plans, compiles and uploads. */
cr_status cr_engine_prepare(cr_engine *engine, cr_load load, cr_error *err);

/* statistics.c: the cells, segments and gids of a model. */
cr_engine_stats cr_engine_count(const cr_model *model);

/* collect.c: what the instances of one part leave that a merged model has no place for, as cr_state_send
 * takes it. `rest` starts zeroed, and the caller releases its arena. */
cr_status cr_collector_take_rest(cr_collector *collector, const cr_part *part, cr_model *rest, cr_error *err);

/* upload.c: sends the model's state to the device, once there are a plan and a program. */
cr_status cr_engine_upload(cr_engine *engine, cr_load load, cr_error *err);

/* launches.c: the device's queue of work. */

cr_status cr_engine_bind(cr_engine *engine, cr_error *err); /* after a buffer has moved */
cr_status cr_engine_write_status(cr_engine *engine, cr_error *err);
cr_status cr_engine_queue(cr_engine *engine, cr_launch launch, cr_error *err);

/* Waits for the queued launches, growing buffers and resuming as needed. If one of them halted the run it is
 * copied to `halted`, which may be NULL if none can; else halted->serial is 0. */
cr_status cr_engine_flush(cr_engine *engine, cr_launch *halted, cr_error *err);

/* Adds spikes that did not happen on this device. Nothing may be queued. */
cr_status cr_engine_inject(cr_engine *engine, const cr_pending_spike *pending_spikes, size_t count,
                           cr_error *err);

/* Gives the buffers in `which` (CR_FULL_ bits) room for `count` items, keeping what they hold. */
cr_status cr_engine_grow(cr_engine *engine, uint32_t which, uint64_t count, cr_error *err);

/* tape.c: the memory of a gradient. Taping begins at the engine's step. If the tape is not whole at the end,
 * it has grown, and the run has to be taped again. */
cr_status cr_tape_prepare(cr_engine *engine, const cr_parameters *parameters, cr_error *err);
cr_status cr_tape_begin(cr_engine *engine, int64_t pages, cr_error *err);
cr_status cr_tape_end(cr_engine *engine, bool *is_whole, cr_error *err);

/* reverse.c */
cr_status cr_engine_tape_whole(cr_engine *engine, cr_status (*run)(cr_engine *, cr_error *), cr_error *err);
void cr_checkpoints_release(cr_engine *engine);

/* places.c: where a value lies among the first replica's. */
int64_t cr_engine_offset_of(const cr_engine *engine, cr_ref ref);

/* The size of all replicas' values. */
static inline size_t cr_value_bytes(const cr_engine *engine)
{
    return (size_t)(engine->plan.value_count + (engine->replica_count - 1) * engine->plan.value_stride) *
           sizeof(double);
}

/* faults.c: turns the fault in device_status into an error. */
cr_status cr_engine_fault(const cr_engine *engine, cr_error *err);

/* staging.c: the host's copy of the device's values, for one replica at a time. */

/* On the CPU these point into the buffers themselves. Without replicas, `replica_shared` is `values`. */
typedef struct {
    int32_t replica;
    double *values, *replica_shared, *constants;
    double *weights; /* which replicas may share */
    double *room;    /* for the values of several replicas, among which `values` lies */
} cr_staging;

/* To the device: begin, then select, fill and send each replica from the first on, then finish. */
cr_status cr_staging_begin(cr_engine *engine, cr_arena *arena, cr_staging *out, cr_error *err);
void cr_staging_select(const cr_engine *engine, cr_staging *staging, int32_t replica);
cr_status cr_staging_send(const cr_engine *engine, cr_staging staging, cr_error *err);
cr_status cr_staging_finish(cr_engine *engine, cr_staging staging, cr_error *err);

/* From the device: view gives the first replica, and fetch replaces it with any other. */
cr_status cr_staging_view(const cr_engine *engine, cr_arena *arena, cr_staging *out, cr_error *err);
cr_status cr_staging_fetch(const cr_engine *engine, cr_staging *staging, int32_t replica, cr_error *err);

/* values.c: copies values between the model's order and the tiles'. */

/* Loading the first replica also loads what all replicas share. */
void cr_values_load(const cr_engine *engine, cr_staging staging);
/* May add fields to the model, and then binds them in the engine. */
cr_status cr_values_store(cr_engine *engine, cr_staging staging, cr_model *model, cr_error *err);
/* A merged model does not get the GLOBALs that the run writes. This gives `to` those of one part. */
cr_status cr_values_store_globals(const cr_engine *engine, cr_staging staging, const cr_part *part,
                                  cr_model *to, cr_error *err);

/* The handle of the event that an instance's net_move would move; NULL if its mechanism has none. */
double *cr_movable_handle(const cr_engine *engine, double *values, int32_t tile, int32_t m, int32_t slot);

/* layer_values.c: the same for a tile's `extracellular`, after its nodes. `own` and `replica_shared` are
 * where the tile's offsets count from. */
void cr_layers_load(const cr_engine *engine, int32_t tile, double *own, double *replica_shared,
                    bool with_replica_shared);
void cr_layers_store(const cr_engine *engine, int32_t tile, double *own, double *replica_shared);

/* events_upload.c: sends pending events and play records to the device. */

/* The queues as the host builds them: everything waits in an inbox. */
typedef struct {
    cr_arena *arena;
    cr_queue *queues;
    cr_queued_event *persistent;
    size_t count, capacity;
    cr_lineage *lineages; /* up to the last event that has ancestors */
    size_t lineage_count, lineage_capacity;
    cr_play_record *play_records;
    double *series;       /* the samplers' times and values, and the plays' jumps */
    int64_t fixed_size;   /* of those */
    cr_series_set played; /* the times and values of all replicas' plays, which follow them on the device */
} cr_events_upload;

cr_status cr_events_upload_begin(cr_engine *engine, cr_arena *scratch, cr_events_upload *upload,
                                 cr_error *err);
cr_status cr_events_upload_add(cr_engine *engine, cr_staging staging, cr_events_upload *upload,
                               cr_error *err);
cr_status cr_events_upload_finish(cr_engine *engine, const cr_events_upload *upload, cr_error *err);

/* Adds the spikes that are pending in projections, once the state is bound. */
cr_status cr_events_upload_rule_spikes(cr_engine *engine, cr_arena *scratch, cr_error *err);

/* events_download.c: brings them back into the model. */

typedef struct cr_events_download cr_events_download;

cr_status cr_events_download_begin(cr_engine *engine, cr_arena *scratch, cr_events_download **out,
                                   cr_error *err);
cr_status cr_events_download_store(cr_events_download *self, cr_staging staging, cr_model *model,
                                   cr_error *err);

/* mechanism_setup.c: mechanism code that runs once per load or collect. */

/* One mechanism's opaque data, for one replica after another. */
typedef struct {
    int32_t *ints;
    double *doubles;
    size_t int_count, double_count, int_capacity, double_capacity;
    int32_t *ends; /* after cr_setup_write_opaque, as cr_device_state.opaque_ends */
} cr_opaque;

/* `opaque` has an item per mechanism, and starts zeroed. */
cr_status cr_setup_add_opaque(const cr_model *model, cr_opaque *opaque, cr_arena *scratch, cr_error *err);
cr_status cr_setup_run(cr_engine *engine, cr_opaque *opaque, cr_arena *scratch, cr_error *err);
cr_status cr_setup_write_opaque(cr_engine *engine, cr_opaque *opaque, cr_arena *scratch, cr_error *err);
cr_status cr_setup_store_opaque(const cr_opaque *opaque, int32_t replica, cr_model *model, cr_error *err);

/* Both of those for some instances of mechanism m. */
cr_status cr_setup_collect_opaque(cr_engine *engine, int32_t m, cr_span instances, cr_arena *arena,
                                  cr_mechanism *to, cr_error *err);

/* interpolators.c: they are prepared once the constants are complete. */
cr_status cr_interpolators_prepare(cr_engine *engine, cr_arena *scratch, cr_error *err);
void cr_interpolators_release(cr_engine *engine);

/* initialise.c: as cr_values_load, after the start of finitialize, which clears the connections' later
 * weights and sets the targets of gap junctions. `saved` has room for a double per transfer target. */
void cr_values_preset(cr_engine *engine, cr_model *model, cr_staging staging, double *saved);

bool cr_clears_later_weights(const cr_engine *engine, int32_t connection);

/* replica_check.c: refuses copies that the mechanisms would not keep apart. */
cr_status cr_replicas_check(const cr_engine *engine, cr_error *err);
cr_status cr_parts_check(const cr_engine *engine,
                         cr_error *err); /* the same for the parts of several ranks */

/* file_locals.c: computes the file-level LOCALs that the model lacks, by running INITIAL. */
cr_status cr_engine_recompute_locals(cr_engine *engine, cr_error *err);

/* advance.c: reports and exchanges the spikes of an initialisation. */
cr_status cr_engine_pass_on_spikes(cr_engine *engine, const cr_observer *observer, cr_status so_far,
                                   cr_error *err);
