#include "io/output/spike_text.h"

#include "coreengine/base/containers.h"
#include "coreengine/base/text.h"
#include "coreengine/comm/collective.h"
#include "io/report/journal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cr_spike_order(const void *left, const void *right)
{
    const cr_timed_gid *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->gid > b->gid) - (a->gid < b->gid);
}

/* Whether a header's word names the column of gids. */
static bool names_gids(const char *word)
{
    return !strcasestr(word, "time") && (strcasestr(word, "id") || strcasestr(word, "cell") ||
                                         strcasestr(word, "neuron") || strcasestr(word, "sender"));
}

typedef struct {
    cr_spike_list *list;
    bool gid_first, counted, named; /* a header named the columns */
    bool has_words;                 /* outside comments */
} parser;

static cr_status read_header(parser *p, char *line, cr_error *err)
{
    bool in_seconds = strcasestr(line, "(s)") || strcasestr(line, "[s]");
    const char *time = strcasestr(line, "time");
    if (in_seconds && time)
        return cr_error_set(err, CR_ERR_INPUT, "times must be in ms, not seconds");
    char *words[3] = {0};
    for (int k = 0; k < 3; k++)
        words[k] = cr_text_word(&line, " \t,;\"'#%/");
    if (words[1] && (!words[2] || words[2][0] == '(' || words[2][0] == '[') &&
        names_gids(words[0]) != names_gids(words[1])) {
        p->gid_first = names_gids(words[0]);
        p->named = true;
    }
    return CR_OK;
}

static cr_status read_line(parser *p, char *line, bool is_first, cr_error *err)
{
    char shown[60], *cursor = line;
    snprintf(shown, sizeof shown, "%s", line);
    line[strcspn(line, "#%")] = '\0';
    if (strstr(line, "//"))
        *strstr(line, "//") = '\0';
    bool has_gap = *line == ',' || *line == ';'; /* the first column is empty */
    double numbers[2] = {0};
    int count = 0, numeric = 0;
    bool number_first = false;
    for (char *word; (word = cr_text_word(&cursor, " \t,;\"'")); count++) {
        number_first |= count == 0 && strchr("0123456789+.", *word);
        numeric += count < 2 && cr_text_to_double(word, &numbers[count]);
    }
    if (!p->list->count && count == 1 && numeric && !has_gap && !p->counted &&
        numbers[0] == floor(numbers[0])) {
        p->counted = true;
        return CR_OK;
    }
    p->has_words |= count > 0;
    /* CoreNEURON skips the first line whatever it says. Later, half a spike must not pass for a header. */
    if (!p->list->count && numeric < 2 && !number_first && (is_first || !numeric || count > 2))
        return read_header(p, shown, err);
    if (!count)
        return CR_OK;
    double time = numbers[p->gid_first], gid = numbers[!p->gid_first];
    if (count != 2 || numeric != 2)
        return cr_error_set(err, CR_ERR_INPUT, "expected a time and a gid, such as '12.5 3', not '%s'",
                            shown);
    if (!isfinite(time))
        return cr_error_set(err, CR_ERR_INPUT, "the time is %g", time);
    if (!(gid >= 0 && gid <= INT32_MAX) || gid != floor(gid))
        return cr_error_set(err, CR_ERR_INPUT, "%.10g is not a gid; the time comes first in '%s'", gid,
                            shown);
    p->list->items[p->list->count++] = (cr_timed_gid){time, (int64_t)gid};
    return CR_OK;
}

cr_status cr_pattern_read(cr_arena *arena, const char *path, cr_spike_list *list, cr_error *err)
{
    cr_lines lines;
    CR_TRY(cr_lines_open(arena, path, &lines, err));
    size_t max = 1;
    for (const char *at = lines.next; at < lines.end; at++)
        max += *at == '\n' || *at == '\r';
    *list = (cr_spike_list){CR_NEW(arena, cr_timed_gid, max), 0};
    CR_TRY(cr_arena_check(arena, path, err));
    parser p = {.list = list};
    for (char *line; (line = cr_lines_next(&lines));)
        if (read_line(&p, line, lines.number == 1, err) != CR_OK)
            return cr_error_prefix(err, "%s, line %lld", path, (long long)lines.number);
    if (!list->count && !p.counted && !p.named && p.has_words)
        return cr_error_set(err, CR_ERR_INPUT, "%s: no line has a time and a gid", path);
    qsort(list->items, list->count, sizeof *list->items, cr_spike_order);
    return CR_OK;
}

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
