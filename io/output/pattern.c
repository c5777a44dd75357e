#include "io/output/pattern.h"

#include "coreengine/base/containers.h"
#include "coreengine/comm/collective.h"
#include "io/report/journal.h"

#include <string.h>

/* Maps the gids that no rank owns to their sources. */
static cr_status find_inputs(const cr_model *model, const cr_exchange *exchange, cr_arena *scratch,
                             cr_map *owned, cr_map *inputs, cr_error *err)
{
    int32_t *mine = CR_NEW(scratch, int32_t, model->source_count);
    size_t count = 0;
    for (int32_t s = 0; mine && s < model->source_count; s++)
        if (model->sources[s].kind != CR_SOURCE_EXTERNAL && model->sources[s].gid >= 0)
            mine[count++] = model->sources[s].gid;
    void *all = NULL;
    CR_TRY(cr_gather(exchange, scratch, mine, count, sizeof *mine, &all, &count, err));
    for (size_t k = 0; k < count; k++)
        cr_map_add(owned, scratch, ((const int32_t *)all)[k], 0);
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].gid >= 0 && cr_map_get(owned, model->sources[s].gid) < 0)
            cr_map_add(inputs, scratch, model->sources[s].gid, s);
    return cr_exchange_agree(exchange, cr_arena_check(scratch, "the pattern", err), err);
}

static cr_status warn_of_unused(cr_spike_list list, const cr_map *owned, const cr_map *inputs,
                                const cr_exchange *exchange, cr_arena *scratch, cr_error *err)
{
    size_t of_cells = 0, ranks = 0;
    bool heard = false;
    void *all = NULL;
    for (size_t k = 0; k < list.count; k++) {
        of_cells += cr_map_get(owned, (int32_t)list.items[k].gid) >= 0;
        heard |= cr_map_get(inputs, (int32_t)list.items[k].gid) >= 0;
    }
    CR_TRY(cr_gather(exchange, scratch, &heard, 1, sizeof heard, &all, &ranks, err));
    if (of_cells)
        cr_warn_on_first_rank(
            exchange,
            "%zu of the pattern's %zu spikes have gids of the model's own cells, and are left out, as by "
            "PatternStim",
            of_cells, list.count);
    else if (list.count && !memchr(all, true, ranks))
        cr_warn_on_first_rank(exchange, "no connection listens to any gid of the pattern");
    return CR_OK;
}

static void drop_inputs(cr_model *model, const cr_map *inputs)
{
    int32_t kept = 0;
    for (int32_t k = 0; k < model->event_count; k++) {
        cr_event e = model->events[k];
        bool is_spike = e.kind == CR_EVENT_SPIKE;
        int32_t source = is_spike                        ? e.index
                         : e.kind == CR_EVENT_CONNECTION ? model->connections.source[e.index]
                                                         : -1;
        if (source < 0 || (is_spike ? e.time : e.sent) < model->t ||
            cr_map_get(inputs, model->sources[source].gid) < 0)
            model->events[kept++] = e;
    }
    model->event_count = kept;
}

static cr_status queue(cr_model *model, cr_spike_list list, const cr_map *inputs, cr_error *err)
{
    double from = model->t;
    int64_t total = model->event_count;
    for (size_t k = 0; k < list.count; k++)
        total += list.items[k].time >= from && cr_map_get(inputs, (int32_t)list.items[k].gid) >= 0;
    if (total > INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "the pattern has too many spikes for one rank");
    cr_event *events = CR_NEW(&model->arena, cr_event, total);
    CR_TRY(cr_arena_check(&model->arena, "the pattern", err));
    for (int32_t k = 0; k < model->event_count; k++)
        events[k] = model->events[k];
    model->events = events;
    for (size_t k = 0; k < list.count; k++) {
        double time = list.items[k].time;
        int32_t source = cr_map_get(inputs, (int32_t)list.items[k].gid);
        if (time >= from && source >= 0)
            events[model->event_count++] = (cr_event){CR_EVENT_SPIKE, source, .time = time, .sent = time};
    }
    return CR_OK;
}

cr_status cr_pattern_add(cr_model *model, cr_spike_list list, cr_pattern_mode mode,
                         const cr_exchange *exchange, cr_error *err)
{
    CR_SCRATCH(scratch);
    cr_map owned = {0}, inputs = {0};
    cr_status status = find_inputs(model, exchange, &scratch, &owned, &inputs, err);
    if (status == CR_OK && mode != CR_PATTERN_PART)
        status = warn_of_unused(list, &owned, &inputs, exchange, &scratch, err);
    if (status == CR_OK && mode == CR_PATTERN_REPLACING)
        drop_inputs(model, &inputs);
    if (status == CR_OK)
        status = queue(model, list, &inputs, err);
    return cr_exchange_agree(exchange, status, err);
}

int64_t cr_pattern_checksum(cr_spike_list list)
{
    return (int64_t)(cr_checksum(0, list.items, list.count * sizeof *list.items / 4) | 1);
}
