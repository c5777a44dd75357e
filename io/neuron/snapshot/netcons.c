/* Spike sources and NetCons. Connections are listed source by source, which is the order in which NEURON fans
 * a spike out and in which FOR_NETCONS visits. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <stdlib.h>

/* Records the connection of a NetCon, weights or a PreSyn, if a pending event names that address. */
static void note_index(cr_snapshot *snapshot, const void *address, int32_t index)
{
    int32_t *wanted = cr_map_find(&snapshot->indices, (uintptr_t)address);
    if (wanted)
        *wanted = index;
}

/* Lists a NetCon without reading it: NetCons lie all over memory, and read_connections prefetches them. */
static cr_status add_connection(cr_snapshot *snapshot, NetCon *netcon, int32_t source, size_t place,
                                cr_error *err)
{
    cr_connections *connections = &snapshot->model->connections;
    if (connections->count >= snapshot->netcon_capacity)
        return cr_neuron_mismatch(err, "NetCons");
    connections->source[connections->count] = source;
    connections->place[connections->count] = (int32_t)place;
    snapshot->netcons[connections->count++] = netcon;
    return CR_OK;
}

/* Prefetches the chain from a NetCon to its target and the target's Prop, each link AHEAD NetCons before the
 * next. */
static void prefetch(NetCon *const *next, int32_t left)
{
    enum { AHEAD = 6 };
    if (left <= 3 * AHEAD)
        return;
    __builtin_prefetch(next[3 * (ptrdiff_t)AHEAD]);
    __builtin_prefetch(&next[3 * (ptrdiff_t)AHEAD]->active_);
    __builtin_prefetch(next[2 * (ptrdiff_t)AHEAD]->target_);
    __builtin_prefetch(next[2 * (ptrdiff_t)AHEAD]->weight_);
    if (next[AHEAD]->target_)
        __builtin_prefetch(next[AHEAD]->target_->prop);
}

static cr_status read_connections(cr_snapshot *snapshot, cr_error *err)
{
    cr_arena *arena = &snapshot->model->arena;
    cr_connections *connections = &snapshot->model->connections;
    cr_list weights = {CR_NEW(arena, double, connections->count), 0, (size_t)connections->count};
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (int32_t c = 0; c < connections->count; c++) {
        prefetch(snapshot->netcons + c, connections->count - c);
        const NetCon *netcon = snapshot->netcons[c];
        if (netcon->vptr != nrn.vtables.NetCon || netcon->cnt_ < 1)
            return cr_neuron_mismatch(err, "NetCons");
        if (connections->first_weight[c] > INT32_MAX - netcon->cnt_)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "the NetCons have too many weights for one rank");
        if (!cr_find_point(snapshot, netcon->target_, &connections->mechanism[c], &connections->instance[c]))
            connections->mechanism[c] = connections->instance[c] = -1;
        if (!netcon->active_ || connections->mechanism[c] < 0)
            connections->source[c] = -1;
        connections->delay[c] = netcon->delay_;
        connections->first_weight[c + 1] = connections->first_weight[c] + netcon->cnt_;
        cr_list_append(&weights, arena, netcon->weight_, (size_t)netcon->cnt_, sizeof(double));
        snapshot->weight_addresses[c] = netcon->weight_;
        note_index(snapshot, netcon, c);
        note_index(snapshot, netcon->weight_, c);
    }
    connections->weights = weights.items;
    snapshot->weights_read = cr_arena_copy(&snapshot->arena, weights.items, weights.count, sizeof(double));
    return cr_snapshot_check_memory(snapshot, err);
}

/* Adds a PreSyn, and sets *index to its source, or to -1 if it can never fire. resolve_detectors later finds
 * the variable that a detector watches. */
static cr_status add_source(cr_snapshot *snapshot, PreSyn *presyn, int32_t *index, cr_error *err)
{
    cr_model *model = snapshot->model;
    cr_source source = {.gid = presyn->output_index_ >= 0 ? presyn->output_index_ : -1,
                        .threshold = presyn->threshold_,
                        .above = presyn->base.flag_,
                        .recorded = presyn->tvec_ || presyn->stmt_};
    *index = -1;
    if (presyn->base.vptr != nrn.vtables.PreSyn)
        return cr_neuron_mismatch(err, "spike sources");
    if (NRN_ADDRESS(presyn->thvar_)) {
        if (!presyn->nt_)
            return CR_OK;
        source.kind = CR_SOURCE_DETECTOR;
    } else if (presyn->osrc_) {
        if (!cr_find_point(snapshot, presyn->osrc_->this_pointer, &source.ref.owner, &source.ref.index))
            return CR_OK;
        source.kind = CR_SOURCE_PROCESS;
    } else if (presyn->gid_ >= 0 && presyn->output_index_ == -1) {
        if (presyn->stmt_)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "a NetCon calls back on the spikes of gid %d, which is not on this rank; "
                                "record into a Vector",
                                presyn->gid_);
        source = (cr_source){.kind = CR_SOURCE_EXTERNAL,
                             .gid = presyn->gid_,
                             .recorded = source.recorded,
                             .ref.owner = CR_REF_NONE};
        snapshot->records_inputs |= source.recorded;
        cr_map_put(&snapshot->source_of_gid, &snapshot->arena, presyn->gid_, model->source_count);
    } else {
        return CR_OK;
    }
    *index = model->source_count++;
    model->sources[*index] = source;
    snapshot->presyns[*index] = presyn;
    return CR_OK;
}

static cr_status allocate(cr_snapshot *snapshot, size_t presyn_count, cr_error *err)
{
    cr_model *model = snapshot->model;
    cr_connections *connections = &model->connections;
    int32_t count = snapshot->netcon_capacity = cr_neuron_template("NetCon")->count;
    model->sources = CR_NEW(&model->arena, cr_source, presyn_count);
    snapshot->presyns = CR_NEW(&snapshot->arena, PreSyn *, presyn_count);
    snapshot->netcons = CR_NEW(&snapshot->arena, NetCon *, count);
    snapshot->weight_addresses = CR_NEW(&snapshot->arena, double *, count);
    connections->source = CR_NEW(&model->arena, int32_t, count);
    connections->mechanism = CR_NEW(&model->arena, int32_t, count);
    connections->instance = CR_NEW(&model->arena, int32_t, count);
    connections->delay = CR_NEW(&model->arena, double, count);
    connections->place = CR_NEW(&model->arena, int32_t, count);
    connections->first_weight = CR_NEW(&model->arena, int32_t, (size_t)count + 1);
    return cr_snapshot_check_memory(snapshot, err);
}

/* Adds the NetCons that have no source. They may still have events pending. */
static cr_status add_orphans(cr_snapshot *snapshot, cr_error *err)
{
    hoc_Item *list = cr_neuron_template("NetCon")->olist;
    for (hoc_Item *item = list->next;
         item != list && snapshot->model->connections.count < snapshot->netcon_capacity; item = item->next) {
        NetCon *netcon = ((Object *)item->element)->this_pointer;
        if (netcon && !netcon->src_)
            CR_TRY(add_connection(snapshot, netcon, -1, 0, err));
    }
    return CR_OK;
}

static void write_changed_weights(const cr_snapshot *snapshot)
{
    const cr_connections *connections = &snapshot->model->connections;
    for (int32_t c = 0; c < connections->count; c++)
        for (int32_t w = connections->first_weight[c]; w < connections->first_weight[c + 1]; w++)
            if (connections->weights[w] != snapshot->weights_read[w] || snapshot->stopped)
                snapshot->weight_addresses[c][w - connections->first_weight[c]] = connections->weights[w];
}

static cr_status resolve_detectors(cr_snapshot *snapshot, cr_error *err)
{
    for (int32_t s = 0; s < snapshot->model->source_count; s++) {
        cr_source *source = &snapshot->model->sources[s];
        if (source->kind != CR_SOURCE_DETECTOR)
            continue;
        source->ref = cr_refer(snapshot, NRN_ADDRESS(snapshot->presyns[s]->thvar_), CR_ACCESS_READ);
        if (source->ref.owner == CR_REF_NONE)
            return cr_error_set(
                err, CR_ERR_UNSUPPORTED,
                "a NetCon watches a GLOBAL that instances share as they write it, which corerun cannot do");
    }
    return CR_OK;
}

cr_status cr_read_netcons(cr_snapshot *snapshot, cr_error *err)
{
    const std_vector *presyns = cr_neuron_sources();
    size_t presyn_count = presyns ? NRN_COUNT(*presyns, void *) : 0;
    CR_TRY(allocate(snapshot, presyn_count, err));
    cr_connections *connections = &snapshot->model->connections;
    for (size_t k = 0; k < presyn_count; k++) {
        PreSyn *presyn = NRN_AT(*presyns, PreSyn *, k);
        int32_t source;
        CR_TRY(add_source(snapshot, presyn, &source, err));
        note_index(snapshot, presyn, connections->count);
        /* A bin gives its events back in reverse, but a spike that is queued as one event stays in order. */
        bool mirrored = snapshot->model->bin_queue && presyn->use_min_delay_;
        for (size_t j = 0, count = NRN_COUNT(presyn->dil_, void *); j < count; j++)
            CR_TRY(add_connection(snapshot, NRN_AT(presyn->dil_, NetCon *, j), source,
                                  mirrored ? count - 1 - j : j, err));
    }
    CR_TRY(add_orphans(snapshot, err));
    CR_TRY(read_connections(snapshot, err));
    return resolve_detectors(snapshot, err);
}

bool cr_snapshot_calls_back(const cr_snapshot *snapshot, int32_t source)
{
    return snapshot->presyns[source]->stmt_ != NULL;
}

/* The order of firing. Detectors that share a turn fired by time, and then in the order of their creation. */
static int compare_spikes(const void *left, const void *right)
{
    const cr_spike *a = left, *b = right;
    if (a->turn != b->turn)
        return a->turn < b->turn ? -1 : 1;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time) : a->source - b->source;
}

void cr_write_netcons(cr_snapshot *snapshot)
{
    const cr_model *model = snapshot->model;
    write_changed_weights(snapshot);
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].kind == CR_SOURCE_DETECTOR)
            snapshot->presyns[s]->base.flag_ = model->sources[s].above;
    cr_write_spikes(snapshot);
}

static void record_spikes(void *context)
{
    cr_snapshot *snapshot = context;
    if (snapshot->spikes.count)
        qsort(snapshot->spikes.items, snapshot->spikes.count, sizeof(cr_spike), compare_spikes);
    for (size_t k = 0; k < snapshot->spikes.count; k++) {
        const cr_spike *spike = &CR_ITEM(snapshot->spikes, cr_spike, k);
        nrn.PreSyn_record(snapshot->presyns[spike->source], spike->time);
    }
    snapshot->spikes.count = 0;
}

void cr_write_spikes(cr_snapshot *snapshot)
{
    cr_neuron_run_script(record_spikes, snapshot);
}
