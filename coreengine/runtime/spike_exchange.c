/* Builds and reads the messages between ranks, and settles how often they exchange spikes. */
#include "coreengine/runtime/spike_exchange.h"

#include "coreengine/comm/collective.h"
#include "coreengine/runtime/spike_sort.h"

#include <stdlib.h>
#include <string.h>

/* Bounds on the interval between exchanges, in steps. */
enum {
    MIN_OVERLAPPED = 8,    /* halving a shorter interval would cost more than it hides */
    LONGEST_INTERVAL = 400 /* a signal or a failure reaches the other ranks only with an exchange */
};

enum { LOOK_AHEAD = 16 }; /* spikes whose gids are prefetched; a large network's map misses the cache */

typedef struct {
    int64_t key;
    int32_t index;
} keyed;

typedef struct {
    int32_t failed, stop;
} header;

typedef struct {
    int64_t id;
    double value;
} wire_transfer;

static int by_key(const void *left, const void *right)
{
    const keyed *a = left;
    const keyed *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static int32_t look_up(const keyed *sorted, int32_t count, int64_t key)
{
    keyed wanted = {key, 0};
    const keyed *found = count ? bsearch(&wanted, sorted, (size_t)count, sizeof *sorted, by_key) : NULL;
    return found ? found->index : -1;
}

/* Allocates a message: a header, followed by `count` items. */
static header *compose(cr_arena *arena, size_t count, size_t size)
{
    return cr_arena_alloc(arena, sizeof(header) + count * size, 1);
}

static cr_status begin(cr_spike_exchange *ranks, const header *message, size_t payload, cr_error *err)
{
    if (!ranks->exchange) {
        ranks->messages[0] = message;
        ranks->sizes[0] = sizeof *message + payload;
        return CR_OK;
    }
    cr_status status =
        ranks->exchange->gather_begin(ranks->exchange->context, message, sizeof *message + payload, err);
    ranks->under_way = status == CR_OK;
    ranks->broken = status != CR_OK;
    return status;
}

static cr_status end(cr_spike_exchange *ranks, cr_error *err)
{
    if (!ranks->exchange)
        return CR_OK;
    ranks->under_way = false;
    ranks->broken = true;
    CR_TRY(ranks->exchange->gather_end(ranks->exchange->context, ranks->messages, ranks->sizes, err));
    for (int r = 0; r < ranks->exchange->size; r++) {
        if (((const header *)ranks->messages[r])->failed) {
            ranks->others_failed = true;
            return cr_error_set(err, CR_ERR_EXCHANGE, "rank %d failed", r);
        }
    }
    ranks->broken = false;
    return CR_OK;
}

static const void *items_of(const cr_spike_exchange *ranks, int rank, size_t size, size_t *count)
{
    *count = (ranks->sizes[rank] - sizeof(header)) / size;
    return (const header *)ranks->messages[rank] + 1;
}

cr_status cr_spike_exchange_conclude(cr_spike_exchange *ranks, cr_status status, bool expected, cr_error *err)
{
    if (!ranks->exchange)
        return status;
    cr_error ignored;
    bool own_failure = status != CR_OK && !ranks->others_failed;
    if (ranks->under_way)
        end(ranks, &ignored);
    const header failure = {.failed = 1};
    if (own_failure && expected && !ranks->broken && begin(ranks, &failure, 0, &ignored) == CR_OK)
        end(ranks, &ignored);
    ranks->broken = ranks->others_failed = false;
    return cr_exchange_agree(ranks->exchange, own_failure ? status : CR_OK, err);
}

static cr_status gather_transfers(cr_spike_exchange *ranks, const cr_model *model, cr_arena *scratch,
                                  cr_error *err)
{
    size_t count = (size_t)model->transfer_source_count;
    header *message = compose(scratch, count, sizeof(wire_transfer));
    CR_TRY(cr_arena_check(scratch, "gap junctions", err));
    for (size_t k = 0; k < count; k++)
        ((wire_transfer *)(message + 1))[k] = (wire_transfer){
            model->transfer_sources[k].id, *cr_model_locate(model, model->transfer_sources[k].ref)};
    CR_TRY(begin(ranks, message, count * sizeof(wire_transfer), err));
    return end(ranks, err);
}

static cr_status match_transfers(cr_spike_exchange *ranks, const cr_model *model, cr_arena *scratch,
                                 cr_error *err)
{
    cr_transfer_map *map = &ranks->transfers;
    CR_TRY(gather_transfers(ranks, model, scratch, err));
    size_t total = 0;
    for (int r = 0; r < cr_rank_count(ranks->exchange); r++)
        total += (ranks->sizes[r] - sizeof(header)) / sizeof(wire_transfer);
    if (total > INT32_MAX / 2)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "%zu source_var calls are too many", total);
    keyed *slots = CR_NEW(scratch, keyed, total);
    ranks->transfer_values = CR_NEW(&ranks->arena, double, total);
    map->target_slot = CR_NEW(&ranks->arena, int32_t, model->transfer_target_count);
    CR_TRY(cr_arena_check(scratch, "gap junctions", err));
    CR_TRY(cr_arena_check(&ranks->arena, "gap junctions", err));
    for (int r = 0; r < cr_rank_count(ranks->exchange); r++) {
        size_t count = 0;
        const wire_transfer *sources = items_of(ranks, r, sizeof *sources, &count);
        map->first_own = r == cr_rank(ranks->exchange) ? map->slot_count : map->first_own;
        for (size_t k = 0; k < count; k++, map->slot_count++) {
            slots[map->slot_count] = (keyed){sources[k].id, map->slot_count};
            ranks->transfer_values[map->slot_count] = sources[k].value;
        }
    }
    qsort(slots, total, sizeof *slots, by_key);
    for (size_t k = 1; k < total; k++)
        if (slots[k].key == slots[k - 1].key)
            return cr_error_set(err, CR_ERR_INPUT, "transfers: two sources have the id %lld",
                                (long long)slots[k].key);
    for (int32_t k = 0; k < model->transfer_target_count; k++) {
        int32_t slot = map->target_slot[k] = look_up(slots, map->slot_count, model->transfer_targets[k].id);
        if (slot < 0)
            return cr_error_set(err, CR_ERR_INPUT, "transfers: no source has the id %lld",
                                (long long)model->transfer_targets[k].id);
        map->crosses_ranks |= slot < map->first_own || slot >= map->first_own + model->transfer_source_count;
    }
    return CR_OK;
}

static cr_status list_externals(cr_spike_exchange *ranks, const cr_model *model, cr_error *err)
{
    ranks->externals = (cr_map){0};
    for (int32_t s = 0; s < model->source_count; s++) {
        const cr_source *source = &model->sources[s];
        if (source->halts)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "a NetCon.record callback cannot stop several ranks");
        if (source->kind != CR_SOURCE_EXTERNAL || source->gid < 0)
            continue;
        int32_t listed = cr_map_add(&ranks->externals, &ranks->arena, source->gid, s);
        if (listed >= 0 && listed != s)
            return cr_error_set(err, CR_ERR_INPUT, "sources: gid %d is listed twice", source->gid);
    }
    return cr_arena_check(&ranks->arena, "the sources", err);
}

/* Marks the external sources that are point processes elsewhere, whose spikes come between steps. */
static cr_status find_processes(cr_spike_exchange *ranks, const cr_model *model, cr_arena *scratch,
                                bool *is_process, cr_error *err)
{
    header *message = compose(scratch, (size_t)model->source_count, sizeof(int32_t));
    CR_TRY(cr_arena_check(scratch, "the sources", err));
    size_t count = 0;
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].kind == CR_SOURCE_PROCESS && model->sources[s].gid >= 0)
            ((int32_t *)(message + 1))[count++] = model->sources[s].gid;
    CR_TRY(begin(ranks, message, count * sizeof(int32_t), err));
    CR_TRY(end(ranks, err));
    for (int r = 0; r < cr_rank_count(ranks->exchange); r++) {
        const int32_t *gids = items_of(ranks, r, sizeof *gids, &count);
        for (size_t k = 0; k < count; k++) {
            int32_t source = cr_map_get(&ranks->externals, gids[k]);
            if (source >= 0)
                is_process[source] = true;
        }
    }
    return CR_OK;
}

static cr_status own_interval(const cr_model *model, const bool *is_process, int32_t *interval, cr_error *err)
{
    const cr_connections *all = &model->connections;
    for (int32_t c = 0; c < all->count; c++) {
        int32_t source = all->source[c];
        if (source < 0 || all->mechanism[c] < 0 || model->sources[source].kind != CR_SOURCE_EXTERNAL)
            continue;
        int32_t window = cr_window_of(model, all->delay[c], is_process[source]);
        if (window == 0 && (all->delay[c] <= model->dt || model->bin_queue))
            return cr_error_set(
                err, CR_ERR_UNSUPPORTED,
                "a connection from gid %d, an artificial cell on another rank, has a delay of %g "
                "ms; between ranks it must be longer than a step",
                model->sources[source].gid, all->delay[c]);
        window = window ? window : 1;
        *interval = window < *interval ? window : *interval;
    }
    *interval = cr_rules_window(model, *interval);
    return CR_OK;
}

static cr_status settle_interval(cr_spike_exchange *ranks, const cr_model *model, int32_t longest,
                                 cr_arena *scratch, cr_error *err)
{
    bool *is_process = CR_NEW(scratch, bool, model->source_count);
    CR_TRY(cr_arena_check(scratch, "the sources", err));
    CR_TRY(list_externals(ranks, model, err));
    CR_TRY(find_processes(ranks, model, scratch, is_process, err));
    struct terms {
        header head;
        int32_t interval, crosses_ranks;
        double t, dt;
    } own = {{0}, longest, ranks->transfers.crosses_ranks, model->t, model->dt};
    CR_TRY(own_interval(model, is_process, &own.interval, err));
    CR_TRY(begin(ranks, &own.head, sizeof own - sizeof own.head, err));
    CR_TRY(end(ranks, err));
    ranks->interval = own.interval;
    for (int r = 0; r < cr_rank_count(ranks->exchange); r++) {
        const struct terms *other = ranks->messages[r];
        ranks->interval = other->interval < ranks->interval ? other->interval : ranks->interval;
        ranks->transfers.crosses_ranks |= other->crosses_ranks != 0;
        ranks->disagree |= other->dt != own.dt || !(fabs(other->t - own.t) < 0.01 * own.dt);
    }
    ranks->overlaps = !ranks->transfers.crosses_ranks && ranks->interval >= MIN_OVERLAPPED;
    ranks->interval /= ranks->overlaps ? 2 : 1;
    return CR_OK;
}

cr_status cr_spike_exchange_connect(cr_spike_exchange *ranks, const cr_exchange *exchange,
                                    const cr_model *model, int32_t longest, cr_status so_far, cr_error *err)
{
    cr_spike_exchange_release(ranks);
    ranks->exchange = exchange && exchange->size > 1 ? exchange : NULL;
    ranks->messages = CR_NEW(&ranks->arena, const void *, cr_rank_count(ranks->exchange));
    ranks->sizes = CR_NEW(&ranks->arena, size_t, cr_rank_count(ranks->exchange));
    CR_TRY(cr_exchange_agree(
        ranks->exchange, so_far != CR_OK ? so_far : cr_arena_check(&ranks->arena, "the ranks", err), err));
    CR_SCRATCH(scratch);
    cr_status status = match_transfers(ranks, model, &scratch, err);
    if (status == CR_OK && ranks->exchange)
        status = settle_interval(ranks, model, longest < LONGEST_INTERVAL ? longest : LONGEST_INTERVAL,
                                 &scratch, err);
    bool expected = status != CR_OK;
    if (status == CR_OK && ranks->disagree)
        status = cr_error_set(err, CR_ERR_INPUT, "the ranks differ in t or dt");
    return cr_spike_exchange_conclude(ranks, status, expected, err);
}

void cr_spike_exchange_release(cr_spike_exchange *ranks)
{
    cr_arena_release(&ranks->arena);
    *ranks = (cr_spike_exchange){0};
}

/* A message of spikes is a log in which gids stand for the sources. */
cr_status cr_spike_exchange_send(cr_spike_exchange *ranks, const cr_model *model, const cr_logged_spike *log,
                                 size_t length, bool stop, cr_error *err)
{
    CR_SCRATCH(scratch);
    header *message = compose(&scratch, length, sizeof *log);
    CR_TRY(cr_arena_check(&scratch, "the spikes", err));
    message->stop = stop;
    cr_logged_spike *wire = (cr_logged_spike *)(message + 1);
    size_t sent = 0;
    for (size_t k = 0; k < length; k += cr_logged_length(log + k)) {
        if (log[k].source < 0 || model->sources[log[k].source].gid < 0)
            continue;
        memcpy(wire + sent, log + k, cr_logged_length(log + k) * sizeof *log);
        wire[sent].source = model->sources[log[k].source].gid;
        sent += cr_logged_length(log + k);
    }
    return begin(ranks, message, sent * sizeof *log, err);
}

static cr_pending_spike pending_spike_of(const cr_logged_spike *spike, int32_t source, const cr_plan *plan)
{
    const cr_sending *sending = cr_logged_sending(spike);
    return (cr_pending_spike){
        spike->time, source, plan->senders[source].first_route,
        .sending = sending ? *sending : (cr_sending){cr_detected_at(spike->time), {.origin = spike->origin}}};
}

cr_status cr_spike_exchange_receive(cr_spike_exchange *ranks, const cr_plan *plan, cr_arena *arena,
                                    cr_pending_spike **pending_spikes, size_t *count, bool *stop,
                                    cr_error *err)
{
    CR_TRY(end(ranks, err));
    cr_list received = {0};
    for (int r = 0; r < cr_rank_count(ranks->exchange); r++) {
        *stop |= ((const header *)ranks->messages[r])->stop != 0;
        size_t sent = 0;
        const cr_logged_spike *spikes = items_of(ranks, r, sizeof *spikes, &sent);
        for (size_t k = 0; k < sent && r != cr_rank(ranks->exchange); k += cr_logged_length(spikes + k)) {
            if (k + LOOK_AHEAD < sent)
                cr_map_prefetch(&ranks->externals, spikes[k + LOOK_AHEAD].source);
            int32_t source = cr_map_get(&ranks->externals, spikes[k].source);
            if (source < 0 || (plan->senders[source].first_route == plan->senders[source].end_route &&
                               !plan->senders[source].next && !plan->senders[source].recorded))
                continue;
            cr_pending_spike spike = pending_spike_of(spikes + k, source, plan);
            cr_list_append(&received, arena, &spike, 1, sizeof spike);
        }
    }
    *pending_spikes = received.items;
    *count = received.count;
    return cr_arena_check(arena, "the spikes", err);
}

cr_status cr_spike_exchange_swap_transfers(cr_spike_exchange *ranks, int32_t own_count, cr_error *err)
{
    cr_arena scratch = {0};
    size_t bytes = (size_t)own_count * sizeof(double);
    header *message = compose(&scratch, bytes, 1);
    CR_TRY(cr_arena_check(&scratch, "gap junctions", err));
    memcpy(message + 1, ranks->transfer_values + ranks->transfers.first_own, bytes);
    cr_status status = begin(ranks, message, bytes, err);
    cr_arena_release(&scratch);
    CR_TRY(status);
    CR_TRY(end(ranks, err));
    double *slot = ranks->transfer_values;
    for (int r = 0; r < cr_rank_count(ranks->exchange); r++) {
        size_t count = 0;
        const double *values = items_of(ranks, r, sizeof *values, &count);
        memcpy(slot, values, count * sizeof *values);
        slot += count;
    }
    return CR_OK;
}
