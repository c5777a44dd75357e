/* The plan: which cells share a tile, how long tiles may run apart, and where everything lies in the kernels'
 * memory (kernel/layout.h). It depends on the model's structure alone, not on its values. */
#pragma once

#include "coreengine/base/sort.h"
#include "coreengine/codegen/program.h"
#include "coreengine/kernel/layout.h"

/* What a back end asks of a plan. */
typedef struct {
    bool lanes;              /* many lanes share a tile, rather than one vector thread */
    cr_solver solver;        /* the engine fills this in */
    int32_t tile_cost;       /* the largest tile worth making, in nodes */
    int32_t min_tiles;       /* enough to keep the device busy */
    int32_t threads;         /* for planning */
    int32_t wide_tile_bytes; /* of shared memory, for a wide tile; 0 for narrow ones */
} cr_plan_request;

typedef struct {
    cr_buckets by_tile;
    int32_t first_unit; /* of artificial cells */
    int32_t *slot;      /* per instance: its index in the tile */
    int32_t *queue;     /* per instance, if it takes events */
    bool *tied; /* per instance, or NULL for none: it is an end of a connection with next to no delay */
    bool reached_by_events; /* a NET_RECEIVE block may read or write its variables */
} cr_placement;

/* Where each end of a gap junction finds its value in the transfer buffer, which holds all ranks' sources. */
typedef struct {
    int32_t slot_count, first_own;
    int32_t *target_slot;
    bool crosses_ranks;
} cr_transfer_map;

typedef struct {
    cr_arena arena;
    cr_plan_request request;

    /* A unit is the smallest part of a model that is assigned to a tile. The units are the cells, then the
     * artificial cells, then the scalars, and a last one for what belongs to none of those. */
    int32_t cell_count, first_scalar_unit, unit_count;
    int32_t *cell;        /* per node */
    int32_t *unit_tile;   /* per unit */
    int32_t *unit_leader; /* per unit: the unit whose event queue its tied instances share */
    bool *unit_tied;      /* per unit: all its instances and play records count as tied */
    int32_t tile_count, window;

    int32_t *stand_in;        /* per node: itself or, for a pruned end of a section, its neighbour */
    bool *stands_in;          /* per node: it is the neighbour of a pruned end */
    cr_buckets nodes;         /* by tile, without the pruned ends */
    int32_t *node_slot;       /* per node: its index in the tile */
    int32_t *edge_slot;       /* per node: where the solver keeps the conductance to the node's parent */
    cr_placement *placements; /* per mechanism */
    cr_buckets detectors;     /* indices of sources */
    cr_buckets columns;       /* of all traces, numbered one after another */
    int32_t *first_column;    /* per trace, and one more */

    int32_t *tables; /* not from the arena */
    size_t table_words;
    int64_t *tile_tables;
    int32_t *shared_offsets;
    int64_t scalars, value_count;
    int64_t replica_shared_count, value_stride; /* for replicas; the first has `value_count` values */
    int32_t scalar_capacity, queue_count;
    bool wide; /* some tile's nodes do not fit 16 bits */

    int32_t *play_record_queue; /* plays, then samplers */
    cr_transfer_map transfers;
    bool couples_tiles; /* a gap junction joins two tiles */
    bool halts;         /* some detector stops the run when it fires */

    cr_sender *senders;
    cr_route *routes;
    int32_t route_count, sender_count;
    cr_routing_rule *rules; /* per projection */
    cr_port *ports;
    int64_t port_count;
} cr_plan;

/* How many of `count` copies of a model should make up one replica, for its tiles to suit the request. */
int32_t cr_plan_copies_per_replica(const cr_model *model, cr_plan_request request, int32_t count);

/* `transfers` is copied. Release the plan whatever the result. */
cr_status cr_plan_make(const cr_model *model, const cr_bindings *bindings, cr_plan_request request,
                       const cr_transfer_map *transfers, cr_plan *plan, cr_error *err);
void cr_plan_release(cr_plan *plan);

/* The stages of cr_plan_make. */
cr_status cr_plan_drop_ends(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err);
cr_status cr_plan_group(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err);
cr_status cr_plan_lay_out(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err);
cr_status cr_plan_route(const cr_model *model, cr_plan *plan, cr_error *err);
cr_status cr_plan_rules(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err);

/* Sets each unit's entry of `forms` to the highest form of `extracellular` in its group. A tile has one form.
 */
void cr_find_group_forms(const cr_model *model, const cr_bindings *bindings, const cr_plan *plan,
                         int32_t *leader, uint8_t *forms);

int32_t cr_rules_window(const cr_model *model,
                        int32_t window); /* `window`, shortened to the projections' least delay */

/* For how many steps a connection lets its two ends run apart; 0 if they must share a queue. */
int32_t cr_window_of(const cr_model *model, double delay, bool from_process);

int32_t cr_unit_of_instance(const cr_model *model, const cr_plan *plan, int32_t mechanism, int32_t instance);
int32_t cr_unit_of_ref(const cr_model *model, const cr_plan *plan, cr_ref ref); /* -1 if it belongs to none */
int32_t cr_tile_of_ref(const cr_model *model, const cr_plan *plan, cr_ref ref); /* the last unit's if none */

/* Valid once the tile of `ref` has its mechanisms laid out. */
cr_value_offset cr_value_offset_of(const cr_model *model, const cr_bindings *bindings, const cr_plan *plan,
                                   cr_ref ref);

/* The terms of a column of cr_plan.columns. */
typedef struct {
    int32_t trace, column, term_count;
    const cr_ref *refs;
    const double *weights; /* NULL: all are 1 */
} cr_column_terms;

cr_column_terms cr_terms_of(const cr_model *model, const cr_plan *plan, int32_t column);

/* The size of a tile's workspace, in doubles. */
int64_t cr_workspace_size(const cr_model *model, const cr_tile *tile, bool resident);

static inline const cr_tile *cr_plan_tile(const cr_plan *plan, int32_t tile)
{
    return (const cr_tile *)(plan->tables + plan->tile_tables[tile]);
}

static inline const cr_range *cr_plan_range(const cr_plan *plan, int32_t tile, int32_t mechanism)
{
    return (const cr_range *)(cr_plan_tile(plan, tile) + 1) + mechanism;
}

/* NULL if the tile has no `extracellular`. */
static inline const cr_layers *cr_plan_layers(const cr_plan *plan, const cr_bindings *bindings, int32_t tile)
{
    const cr_range *range = cr_plan_range(plan, tile, bindings->layers.mechanism);
    const int32_t *header = plan->tables + plan->tile_tables[tile];
    return bindings->layers.count && range->count ? (const cr_layers *)(header + range->runs) : NULL;
}

/* Where a mechanism's replica-shared columns begin, in a plan for replicas. */
static inline int32_t *cr_plan_replica_shared(const cr_plan *plan, int32_t tile, int32_t mechanism)
{
    return plan->tables + plan->tile_tables[tile] + cr_plan_tile(plan, tile)->replica_shared_columns +
           mechanism;
}

static inline bool cr_is_kept(const cr_plan *plan, int32_t node)
{
    return node >= 0 && plan->stand_in[node] == node;
}

/* Whether some entry of a mechanism goes through cr_range.listed. */
static inline bool cr_needs_list(const cr_binding *binding, bool lanes, cr_binding_mode mode)
{
    const nmodl_info *info = binding->info;
    return binding->ordered || info->diffusing_count || info->watch_count || mode.initial || mode.exact ||
           mode.adjoint || (!lanes && binding->scalar);
}

/* The doubles of a tile's scratch that each instance needs. */
static inline int64_t cr_scratch_rows(const cr_binding *binding)
{
    enum { DIFFUSION_ROWS = 6 };
    const nmodl_info *info = binding->info;
    if (info->diffusing_count)
        return DIFFUSION_ROWS;
    return info->kind == NMODL_POINT && binding->code.entries[NMODL_CURRENTS].present
               ? 2 + 2 * info->ion_count
               : 0;
}

/* The variable of a play record. Play records are numbered as the model's plays, then its samplers. */
static inline cr_ref cr_play_record_ref(const cr_model *model, int32_t play_record)
{
    return play_record < model->play_count ? model->plays[play_record].target
                                           : model->samplers[play_record - model->play_count].ref;
}

static inline bool cr_events_reach(const cr_plan *plan, cr_ref ref)
{
    return ref.owner < 0 || plan->placements[ref.owner].reached_by_events;
}

static inline int32_t cr_play_record_count(const cr_model *model)
{
    return model->play_count + model->sampler_count;
}
