/* Builds the tiles' tables one after another, and assigns their values and queues. */
#include "coreengine/plan/builder.h"

#include <stdlib.h>
#include <string.h>

enum {
    LANE_QUEUES = 128,          /* per tile, so that lanes deliver side by side */
    BYTES_PER_WIDE_QUEUE = 224, /* of shared memory: about two queues for each lane of a wide tile */
    RECEIVERS_PER_QUEUE = 32,   /* on the CPU, which scans all queues twice a step but wants short heaps */
    MAX_THREAD_QUEUES = 64,
    MAX_NARROW_NODES = 65536, /* that 16 bits can number */
};

static int64_t round_up(int64_t count, int64_t multiple)
{
    return (count + multiple - 1) / multiple * multiple;
}

void *cr_builder_table(cr_builder *b, int32_t *offset, size_t count, size_t size)
{
    cr_plan *plan = b->plan;
    size_t words = (count * size + 15) / 16 * 4;
    size_t end = plan->table_words + words;
    b->failed |= end - (size_t)plan->tile_tables[b->index] > INT32_MAX;
    if (!b->failed && (end > b->table_capacity || !plan->tables)) {
        b->table_capacity = end + end / 2 + 1024;
        int32_t *grown = realloc(plan->tables, b->table_capacity * sizeof *grown);
        b->failed = !grown;
        plan->tables = grown ? grown : plan->tables;
    }
    if (b->failed)
        return NULL;
    *offset = (int32_t)((int64_t)plan->table_words - plan->tile_tables[b->index]);
    int32_t *table = memset(plan->tables + plan->table_words, 0, words * sizeof *table);
    plan->table_words = end;
    return table;
}

static int32_t take_values(cr_builder *b, int64_t *taken, int64_t count)
{
    int64_t first = *taken;
    *taken += round_up(
        count, b->plan->request.lanes ? 4 : CR_VECTOR); /* a GPU's 32-byte sector, or a CPU's cache line */
    b->failed |= *taken > INT32_MAX;
    return b->failed ? 0 : (int32_t)first;
}

int32_t cr_builder_values(cr_builder *b, int64_t count)
{
    return take_values(b, &b->value_count, count);
}

int32_t cr_builder_replica_shared(cr_builder *b, int64_t count)
{
    return take_values(
        b, b->bindings->replica_shared_cable ? &b->plan->replica_shared_count : &b->value_count, count);
}

static void write_header(cr_builder *b)
{
    if (b->failed)
        return;
    cr_tile *tile = (cr_tile *)(b->plan->tables + b->plan->tile_tables[b->index]);
    *tile = b->tile;
    memcpy(tile + 1, b->ranges, (size_t)b->model->mechanism_count * sizeof *b->ranges);
}

static cr_value_offset offset_of(const cr_builder *b, cr_ref ref)
{
    return cr_value_offset_of(b->model, b->bindings, b->plan, ref);
}

/* Chooses the queue for a receiver. Receivers take the tile's queues in turn, but tied ones with the same
 * leader share one. */
static int32_t next_queue(cr_builder *b, int32_t unit, bool tied, int32_t *turn)
{
    unit = unit < 0 ? b->plan->unit_count - 1 : unit;
    int32_t leader = tied || b->plan->unit_tied[unit] ? b->plan->unit_leader[unit] : -1;
    if (leader >= 0 && b->leader_queue[leader])
        return b->leader_queue[leader] - 1;
    int32_t queue = b->tile.first_queue + (*turn)++ % b->tile.queue_count;
    if (leader >= 0)
        b->leader_queue[leader] = queue + 1;
    return queue;
}

static void assign_queues(cr_builder *b)
{
    const cr_model *model = b->model;
    cr_plan *plan = b->plan;
    int64_t wanted = cr_bucket_size(b->play_records, b->index);
    for (int32_t m = 0; m < model->mechanism_count; m++)
        wanted += plan->placements[m].queue ? b->ranges[m].count : 0;
    int64_t max = plan->request.lanes ? LANE_QUEUES : MAX_THREAD_QUEUES;
    if (plan->request.wide_tile_bytes)
        max = plan->request.wide_tile_bytes / BYTES_PER_WIDE_QUEUE;
    wanted = plan->request.lanes ? wanted : round_up(wanted, RECEIVERS_PER_QUEUE) / RECEIVERS_PER_QUEUE;
    b->tile.first_queue = plan->queue_count;
    b->tile.queue_count = (int32_t)(wanted < max ? wanted : max);
    plan->queue_count += b->tile.queue_count;

    int32_t turn = 0;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        cr_placement *placement = &plan->placements[m];
        for (int32_t k = 0; placement->queue && k < b->ranges[m].count; k++) {
            int32_t instance = cr_bucket(placement->by_tile, b->index)[k];
            placement->queue[instance] = next_queue(b, cr_unit_of_instance(model, plan, m, instance),
                                                    placement->tied && placement->tied[instance], &turn);
        }
    }
    for (int32_t k = 0; k < cr_bucket_size(b->play_records, b->index); k++) {
        int32_t play_record = cr_bucket(b->play_records, b->index)[k];
        cr_ref ref = cr_play_record_ref(model, play_record);
        /* Where no event can tell, only the plays and records of one variable need to keep their order. */
        plan->play_record_queue[play_record] =
            cr_events_reach(plan, ref) ? next_queue(b, cr_unit_of_ref(model, plan, ref), true, &turn)
                                       : b->tile.first_queue + ref.index % b->tile.queue_count;
    }
}

static void add_parents(cr_builder *b)
{
    const cr_plan *plan = b->plan;
    int32_t *parents = cr_builder_table(b, &b->tile.parents, (size_t)b->tile.node_count, sizeof *parents);
    for (int32_t slot = 0; parents && slot < b->tile.node_count; slot++)
        parents[slot] = slot;
    for (int32_t k = 0; parents && k < cr_bucket_size(plan->nodes, b->index); k++) {
        int32_t node = cr_bucket(plan->nodes, b->index)[k], parent = b->model->nodes.parent[node];
        if (cr_is_kept(plan, parent))
            parents[plan->node_slot[node]] = plan->node_slot[parent];
    }
}

static void add_detectors(cr_builder *b)
{
    cr_tile *tile = &b->tile;
    tile->detector_count = cr_bucket_size(b->plan->detectors, b->index);
    tile->thresholds = cr_builder_replica_shared(b, tile->detector_count);
    tile->above = cr_builder_values(b, tile->detector_count);
    cr_detector *detectors =
        cr_builder_table(b, &tile->detectors, (size_t)tile->detector_count, sizeof *detectors);
    for (int32_t k = 0; detectors && k < tile->detector_count; k++) {
        int32_t index = cr_bucket(b->plan->detectors, b->index)[k];
        const cr_source *source = &b->model->sources[index];
        detectors[k] = (cr_detector){offset_of(b, source->ref), index, source->halts};
        b->plan->halts |= source->halts;
    }
}

static void add_probes(cr_builder *b)
{
    cr_tile *tile = &b->tile;
    const int32_t *columns = cr_bucket(b->plan->columns, b->index);
    tile->probe_count = cr_bucket_size(b->plan->columns, b->index);
    cr_probe *probes = cr_builder_table(b, &tile->probes, (size_t)tile->probe_count, sizeof *probes);
    int32_t term_count = 0;
    for (int32_t k = 0; probes && k < tile->probe_count; k++) {
        cr_column_terms terms = cr_terms_of(b->model, b->plan, columns[k]);
        probes[k] = (cr_probe){terms.trace, terms.column, term_count, terms.term_count};
        b->failed |= __builtin_add_overflow(term_count, terms.term_count, &term_count);
    }
    tile->term_weights = cr_builder_replica_shared(b, term_count);
    cr_value_offset *offsets = cr_builder_table(b, &tile->terms, (size_t)term_count, sizeof *offsets);
    for (int32_t k = 0; offsets && k < tile->probe_count; k++) {
        cr_column_terms terms = cr_terms_of(b->model, b->plan, columns[k]);
        for (int32_t j = 0; j < terms.term_count; j++)
            *offsets++ = offset_of(b, terms.refs[j]);
    }
}

/* Whether a later play writes the same variable. The later one wins, as in NEURON, so the earlier is dropped:
 * lanes would race. */
static bool is_overwritten(const cr_builder *b, const int32_t *play_records, int32_t count, int32_t k)
{
    enum { LOOK_AHEAD = 4096 };
    const cr_model *model = b->model;
    cr_ref target = model->plays[play_records[k]].target;
    for (int32_t later = k + 1;
         later < count && later < k + LOOK_AHEAD && play_records[later] < model->play_count; later++) {
        const cr_play *play = &model->plays[play_records[later]];
        if (play->continuous && memcmp(&play->target, &target, sizeof target) == 0)
            return true;
    }
    return false;
}

static void add_plays(cr_builder *b)
{
    const int32_t *play_records = cr_bucket(b->play_records, b->index);
    int32_t count = cr_bucket_size(b->play_records, b->index);
    int32_t *plays = cr_builder_table(b, &b->tile.plays, (size_t)count, sizeof *plays);
    for (int32_t k = 0; plays && k < count && play_records[k] < b->model->play_count; k++)
        if (b->model->plays[play_records[k]].continuous && !is_overwritten(b, play_records, count, k))
            plays[b->tile.play_count++] = play_records[k];
}

static void add_transfers(cr_builder *b)
{
    cr_tile *tile = &b->tile;
    const cr_transfer_map *map = &b->plan->transfers;
    tile->export_count = cr_bucket_size(b->exports, b->index);
    cr_link *links = cr_builder_table(b, &tile->exports, (size_t)tile->export_count, sizeof *links);
    for (int32_t k = 0; links && k < tile->export_count; k++) {
        int32_t end = cr_bucket(b->exports, b->index)[k];
        links[k] = (cr_link){offset_of(b, b->model->transfer_sources[end].ref), map->first_own + end};
    }
    tile->import_count = cr_bucket_size(b->imports, b->index);
    links = cr_builder_table(b, &tile->imports, (size_t)tile->import_count, sizeof *links);
    for (int32_t k = 0; links && k < tile->import_count; k++) {
        int32_t end = cr_bucket(b->imports, b->index)[k];
        links[k] = (cr_link){offset_of(b, b->model->transfer_targets[end].ref), map->target_slot[end]};
    }
}

static void build_tile(cr_builder *b)
{
    cr_plan *plan = b->plan;
    int32_t mechanism_count = b->model->mechanism_count;
    int32_t start = 0;
    plan->tile_tables[b->index] = (int64_t)plan->table_words;
    b->tile = (cr_tile){.values = plan->value_count, .tables = plan->tile_tables[b->index]};
    b->value_count = 0;
    memset(b->ranges, 0, (size_t)mechanism_count * sizeof *b->ranges);
    cr_builder_table(b, &start, 1, sizeof(cr_tile) + (size_t)mechanism_count * sizeof(cr_range));
    cr_build_nodes(b);
    for (int32_t m = 0; m < mechanism_count; m++)
        cr_build_runs(b, m);
    if (b->bindings->mode.replicated)
        cr_builder_table(b, &b->tile.replica_shared_columns, (size_t)mechanism_count, sizeof(int32_t));
    b->tile.header_words = (int32_t)((int64_t)plan->table_words - plan->tile_tables[b->index]);
    for (int32_t m = 0; m < mechanism_count; m++)
        cr_build_range(b, m);
    write_header(b); /* cr_value_offset_of reads it from here on */
    if (b->failed)
        return;
    for (int32_t m = 0; m < mechanism_count && b->bindings->mode.replicated; m++) {
        const cr_binding *binding = &b->bindings->of[m];
        int64_t columns = binding->replica_shared ? CR_ION_COLUMNS : binding->code.replica_shared_count;
        *cr_plan_replica_shared(plan, b->index, m) =
            take_values(b, &plan->replica_shared_count, columns * b->ranges[m].stride);
    }
    assign_queues(b);
    for (int32_t m = 0; m < mechanism_count; m++)
        cr_build_links(b, m);
    if (b->bindings->varies_cable)
        add_parents(b);
    add_detectors(b);
    add_probes(b);
    add_plays(b);
    add_transfers(b);
    b->tile.scratch_size = (int32_t)round_up(b->tile.scratch_size, b->pad);
    write_header(b);
    plan->value_count += b->value_count;
}

/* Sorts `count` items by tile, which the caller has put in b->keys. */
static void sort_by_tile(cr_builder *b, cr_arena *arena, int32_t count, cr_buckets *out)
{
    *out = cr_buckets_make(arena, b->keys, count, b->plan->tile_count);
    b->failed |= !out->items;
}

static void sort_ends(cr_builder *b, const cr_transfer *ends, int32_t count, cr_buckets *out)
{
    for (int32_t k = 0; k < count; k++)
        b->keys[k] = cr_tile_of_ref(b->model, b->plan, ends[k].ref);
    sort_by_tile(b, &b->scratch, count, out);
}

static void sort_observers(cr_builder *b)
{
    const cr_model *model = b->model;
    cr_plan *plan = b->plan;
    int32_t anywhere = plan->unit_tile[plan->unit_count - 1];
    for (int32_t s = 0; s < model->source_count; s++)
        b->keys[s] = model->sources[s].kind == CR_SOURCE_DETECTOR
                         ? cr_tile_of_ref(model, plan, model->sources[s].ref)
                         : -1;
    sort_by_tile(b, &plan->arena, model->source_count, &plan->detectors);
    int32_t columns = plan->first_column[model->trace_count];
    for (int32_t column = 0; column < columns; column++) {
        cr_column_terms terms = cr_terms_of(model, plan, column);
        b->keys[column] = terms.term_count ? cr_tile_of_ref(model, plan, terms.refs[0]) : anywhere;
    }
    sort_by_tile(b, &plan->arena, columns, &plan->columns);
    for (int32_t play_record = 0; play_record < cr_play_record_count(model); play_record++)
        b->keys[play_record] = cr_tile_of_ref(model, plan, cr_play_record_ref(model, play_record));
    sort_by_tile(b, &b->scratch, cr_play_record_count(model), &b->play_records);
    sort_ends(b, model->transfer_sources, model->transfer_source_count, &b->exports);
    sort_ends(b, model->transfer_targets, model->transfer_target_count, &b->imports);
}

static void sort_mechanism(cr_builder *b, int32_t m)
{
    const cr_model *model = b->model;
    const cr_binding *binding = &b->bindings->of[m];
    cr_placement *placement = &b->plan->placements[m];
    int32_t count = model->mechanisms[m].count;
    for (int32_t i = 0; i < count; i++)
        b->keys[i] = b->plan->unit_tile[cr_unit_of_instance(model, b->plan, m, i)];
    sort_by_tile(b, &b->plan->arena, count, &placement->by_tile);
    placement->slot = CR_NEW(&b->plan->arena, int32_t, count);
    if (!binding->module)
        return;
    if (binding->info->weight_count)
        placement->queue = CR_NEW(&b->plan->arena, int32_t, count);
    if (binding->info->fires && (b->process_sources[m] = CR_NEW(&b->scratch, int32_t, count)) != NULL)
        memset(b->process_sources[m], 0xff, (size_t)count * sizeof(int32_t));
    if (binding->info->diffusing_count && !b->cell_nodes.first)
        b->failed |= !(b->cell_nodes = cr_buckets_make(&b->scratch, b->plan->cell, model->nodes.count,
                                                       b->plan->cell_count))
                          .items;
    if (binding->info->visits_connections || binding->code.entries[NMODL_RECEIVE_INITIAL].present) {
        const cr_connections *all = &model->connections;
        for (int32_t c = 0; c < all->count; c++)
            b->keys[c] = all->mechanism[c] == m ? all->instance[c] : -1;
        b->failed |= !(b->incoming[m] = cr_buckets_make(&b->scratch, b->keys, all->count, count)).items;
    }
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static cr_status sort_model(cr_builder *b, cr_error *err)
{
    const cr_model *model = b->model;
    cr_plan *plan = b->plan;
    int64_t max = larger(larger(model->nodes.count, model->source_count), model->connections.count);
    max = larger(max, larger(plan->first_column[model->trace_count], cr_play_record_count(model)));
    max = larger(max, larger(model->transfer_source_count, model->transfer_target_count));
    for (int32_t m = 0; m < model->mechanism_count; m++)
        max = larger(max, model->mechanisms[m].count);
    b->keys = CR_NEW(&b->scratch, int32_t, max);
    b->incoming = CR_NEW(&b->scratch, cr_buckets, model->mechanism_count);
    b->process_sources = CR_NEW(&b->scratch, int32_t *, model->mechanism_count);
    CR_TRY(cr_arena_check(&b->scratch, "the plan", err));
    for (int32_t n = 0; n < model->nodes.count; n++)
        b->keys[n] = cr_is_kept(plan, n) ? plan->unit_tile[plan->cell[n]] : -1;
    sort_by_tile(b, &plan->arena, model->nodes.count, &plan->nodes);
    for (int32_t m = 0; m < model->mechanism_count; m++)
        sort_mechanism(b, m);
    sort_observers(b);
    cr_classes_make(model, &b->scratch, &b->classes);
    CR_TRY(cr_arena_check(&b->scratch, "the plan", err));
    CR_TRY(cr_arena_check(&plan->arena, "the plan", err));
    for (int32_t s = 0; s < model->source_count; s++) {
        cr_ref ref = model->sources[s].ref;
        int32_t *sources = model->sources[s].kind == CR_SOURCE_PROCESS ? b->process_sources[ref.owner] : NULL;
        if (sources && sources[ref.index] >= 0)
            return cr_error_set(err, CR_ERR_INPUT, "sources %d and %d are the same point process",
                                sources[ref.index], s);
        if (sources)
            sources[ref.index] = s;
    }
    return CR_OK;
}

static cr_status check_ions(const cr_builder *b, cr_error *err)
{
    const cr_model *model = b->model;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_binding *binding = &b->bindings->of[m];
        const cr_mechanism *mechanism = &model->mechanisms[m];
        for (int k = 0; binding->module && k < binding->info->ion_count; k++) {
            const uint8_t *has = b->classes.has + binding->ions[k];
            for (int32_t i = 0; i < mechanism->count; i++)
                if (!has[(size_t)b->classes.of_node[mechanism->node[i]] * (size_t)model->mechanism_count])
                    return cr_error_set(err, CR_ERR_INPUT, "mechanism %s: node %d lacks its ion %s",
                                        mechanism->name, mechanism->node[i],
                                        model->mechanisms[binding->ions[k]].name);
        }
    }
    return CR_OK;
}

static cr_status make_room(cr_builder *b, cr_error *err)
{
    const cr_model *model = b->model;
    cr_plan *plan = b->plan;
    int64_t nodes = 0;
    for (int32_t tile = 0; tile < plan->tile_count; tile++)
        nodes = larger(nodes, cr_bucket_size(plan->nodes, tile));
    int64_t spans = nodes < b->classes.count ? nodes : b->classes.count;
    int64_t slots = nodes + (b->pad - 1) * spans + b->pad;
    if (slots > INT32_MAX / 32)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "%lld nodes are too many to be coupled within a step",
                            (long long)nodes);
    plan->wide = slots > MAX_NARROW_NODES;
    b->ranges = CR_NEW(&b->scratch, cr_range, model->mechanism_count);
    b->leader_queue = CR_NEW(&b->scratch, int32_t, plan->unit_count);
    b->parents = CR_NEW(&b->scratch, int32_t, nodes);
    b->counts = CR_NEW(&b->scratch, int32_t, larger(slots, b->classes.count));
    b->spans = CR_NEW(&b->scratch, cr_class_span, spans);
    b->order.eliminations = CR_NEW(&b->scratch, cr_eliminated_node, nodes);
    b->order.rounds = CR_NEW(&b->scratch, int32_t, nodes + 2);
    b->order.work = CR_NEW(&b->scratch, int32_t, 5 * nodes);
    plan->node_slot = CR_NEW(&plan->arena, int32_t, model->nodes.count);
    plan->edge_slot = CR_NEW(&plan->arena, int32_t, model->nodes.count);
    plan->tile_tables = CR_NEW(&plan->arena, int64_t, plan->tile_count);
    plan->shared_offsets = CR_NEW(&plan->arena, int32_t, model->mechanism_count);
    plan->play_record_queue = CR_NEW(&plan->arena, int32_t, cr_play_record_count(model));
    CR_TRY(cr_arena_check(&b->scratch, "the plan", err));
    return cr_arena_check(&plan->arena, "the plan", err);
}

static cr_status lay_out(cr_builder *b, cr_error *err)
{
    cr_plan *plan = b->plan;
    CR_TRY(sort_model(b, err));
    CR_TRY(check_ions(b, err));
    CR_TRY(make_room(b, err));
    plan->scalars = cr_weight_count(b->model);
    plan->value_count = plan->scalars + plan->scalar_capacity;
    int64_t *shared = b->bindings->mode.replicated ? &plan->replica_shared_count : &plan->value_count;
    for (int32_t m = 0; m < b->model->mechanism_count; m++) {
        b->failed |= *shared > INT32_MAX;
        plan->shared_offsets[m] = (int32_t)*shared;
        *shared += b->bindings->of[m].shared_count;
    }
    plan->value_count = round_up(plan->value_count, CR_VECTOR);
    plan->replica_shared_count = round_up(plan->replica_shared_count, CR_VECTOR);
    for (b->index = 0; b->index < plan->tile_count && !b->failed; b->index++)
        build_tile(b);
    plan->value_stride =
        plan->value_count - (b->bindings->replica_shared_weights ? plan->scalars / CR_VECTOR * CR_VECTOR : 0);
    if (b->misfit)
        return cr_error_set(err, CR_ERR_INPUT,
                            "mechanism %s: _diffusion names a parent that is no earlier instance", b->misfit);
    if (b->failed)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for the plan: over %.1f MB needed",
                            (double)(b->table_capacity * sizeof(int32_t) + plan->arena.bytes) / 1e6);
    return CR_OK;
}

cr_status cr_plan_lay_out(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err)
{
    cr_builder b = {
        .model = model, .bindings = bindings, .plan = plan, .pad = plan->request.lanes ? 1 : CR_VECTOR};
    cr_status status = lay_out(&b, err);
    cr_arena_release(&b.scratch);
    return status;
}
