/* Merges models by concatenating their tables. Mechanisms are matched by name, and sources by gid. */
#include "coreengine/model/merge.h"

#include "coreengine/base/containers.h"
#include "coreengine/model/mod_queries.h"
#include "coreengine/model/series.h"
#include "coreengine/model/tables.h"
#include "coreengine/model/trim.h"

#include <stdlib.h>
#include <string.h>

/* One of the models, and where its rows go in the whole. */
typedef struct {
    cr_model *model;
    cr_part at;
    int32_t placed; /* how many of its mechanisms have their new index */
} part;

typedef struct {
    cr_model *whole;
    part *parts, *end;
    int32_t lengths[CR_TABLE_INSTANCES]; /* of all parts' tables together */
    cr_arena scratch, *for_parts;
    cr_list
        *reads; /* per mechanism of the whole: the names of the globals that it reads; NULL until needed */
    cr_error *err;
} merger;

static const char purpose[] = "merging the parts of the model";

static cr_status add(int32_t *sum, int32_t count, cr_error *err)
{
    if (count > INT32_MAX - 1 - *sum)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "the model is too large for one rank; use more");
    *sum += count;
    return CR_OK;
}

/* Copies `count` items to item `at` of `to`, and discards `from`, so that the model is never in memory twice.
 */
static void move(void *to, size_t at, const void *from, size_t count, size_t size)
{
    if (from && count)
        cr_trim_move((char *)to + at * size, from, count * size);
}

cr_ref cr_ref_in_whole(const cr_part *part, cr_ref ref)
{
    if (cr_ref_table(ref) >= 0)
        ref.index += part->rows[cr_ref_table(ref)].first;
    if (ref.owner >= 0)
        ref.owner = part->mechanism[ref.owner];
    return ref;
}

/* A part's index for a mechanism of the whole, or -1. */
static int32_t own_mechanism(const cr_part *part, int32_t mechanism)
{
    for (int32_t m = 0; m < part->rows[CR_TABLE_MECHANISMS].count; m++)
        if (part->mechanism[m] == mechanism)
            return m;
    return -1;
}

cr_span cr_instances_in(const cr_part *part, int32_t mechanism)
{
    int32_t m = own_mechanism(part, mechanism);
    return m < 0 ? (cr_span){0} : part->rows[CR_TABLE_INSTANCES + m];
}

static cr_status count_rows(merger *mg)
{
    for (part *p = mg->parts; p < mg->end; p++) {
        const cr_model *model = p->model;
        CR_TRY(cr_model_check_tables(model, CR_TABLES_THROUGH(CR_TABLE_TRACES), purpose, mg->err));
        p->at =
            (cr_part){CR_NEW(mg->for_parts, cr_span, cr_table_count(model)),
                      CR_NEW(mg->for_parts, int32_t, model->mechanism_count),
                      CR_NEW(mg->for_parts, int32_t, model->source_count), model->nodes.i_membrane != NULL};
        CR_TRY(cr_arena_check(mg->for_parts, purpose, mg->err));
        for (int32_t table = 0; table < cr_table_count(model); table++)
            p->at.rows[table].count = cr_table_length(model, table);
        for (int32_t table = 0; table < CR_TABLE_INSTANCES; table++) {
            p->at.rows[table].first = mg->lengths[table];
            CR_TRY(add(&mg->lengths[table], p->at.rows[table].count, mg->err));
        }
    }
    return CR_OK;
}

static cr_status merge_nodes(merger *mg)
{
    cr_arena *arena = &mg->whole->arena;
    cr_nodes *all = &mg->whole->nodes;
    all->count = mg->lengths[CR_TABLE_NODES];
    all->parent = CR_NEW(arena, int32_t, all->count);
    double **const columns[] = {&all->a, &all->b, &all->area, &all->v, &all->diam, &all->i_membrane};
    for (const part *p = mg->parts; p < mg->end; p++) {
        const cr_nodes *n = &p->model->nodes;
        const double *const values[] = {n->a, n->b, n->area, n->v, n->diam, n->i_membrane};
        for (size_t k = 0; k < sizeof values / sizeof *values; k++) {
            if (values[k] && !*columns[k])
                *columns[k] = CR_NEW(arena, double, all->count);
            CR_TRY(cr_arena_check(arena, purpose, mg->err));
            move(*columns[k], (size_t)p->at.rows[CR_TABLE_NODES].first, values[k], (size_t)n->count,
                 sizeof(double));
        }
        for (int32_t k = 0; k < n->count; k++)
            all->parent[p->at.rows[CR_TABLE_NODES].first + k] =
                n->parent[k] < 0 ? -1 : p->at.rows[CR_TABLE_NODES].first + n->parent[k];
    }
    return CR_OK;
}

static const cr_mechanism *next_of(const part *p)
{
    return p->placed < p->model->mechanism_count ? &p->model->mechanisms[p->placed] : NULL;
}

/* Chooses the next mechanism in an order that agrees with every part's: one that no part lists after a
 * mechanism that is still to be placed. NULL when all are placed. */
static cr_status choose_next(const merger *mg, const cr_mechanism **chosen)
{
    const cr_mechanism *blocked = NULL;
    for (const part *p = mg->parts; p < mg->end; p++) {
        bool ready = (*chosen = next_of(p));
        for (const part *q = mg->parts; ready && q < mg->end; q++)
            ready = cr_model_find_mechanism(q->model, (*chosen)->name) <= q->placed;
        if (ready)
            return CR_OK;
        blocked = *chosen ? *chosen : blocked;
    }
    *chosen = NULL;
    if (blocked)
        return cr_error_set(mg->err, CR_ERR_INPUT,
                            "the parts disagree on where mechanism %s comes in the order", blocked->name);
    return CR_OK;
}

static bool same_layout(const cr_mechanism *a, const cr_mechanism *b)
{
    bool same = a->kind == b->kind && a->valence == b->valence && a->field_count == b->field_count &&
                a->pointer_count == b->pointer_count &&
                strcmp(a->mod_text ? a->mod_text : "", b->mod_text ? b->mod_text : "") == 0;
    for (int32_t f = 0; same && f < a->field_count; f++)
        same = a->fields[f].length == b->fields[f].length &&
               (!a->mod_text || strcmp(a->fields[f].name, b->fields[f].name) == 0);
    return same;
}

/* Gives the mechanism with `pattern`'s name the next index, in every part that has it, and makes room for its
 * instances. */
static cr_status place_mechanism(merger *mg, const cr_mechanism *pattern)
{
    cr_arena *arena = &mg->whole->arena;
    int32_t index = mg->whole->mechanism_count++, count = 0, ints = 0, doubles = 0;
    for (part *p = mg->parts; p < mg->end; p++) {
        const cr_mechanism *m = next_of(p);
        if (!m || strcmp(m->name, pattern->name) != 0)
            continue;
        if (!count)
            pattern = m;
        if (m->count && !same_layout(m, pattern))
            return cr_error_set(mg->err, CR_ERR_INPUT, "the parts disagree on the text or the fields of %s",
                                m->name);
        p->at.mechanism[p->placed] = index;
        p->at.rows[CR_TABLE_INSTANCES + p->placed++].first = count;
        CR_TRY(add(&count, m->count, mg->err));
        CR_TRY(add(&ints, m->opaque_int_count, mg->err));
        CR_TRY(add(&doubles, m->opaque_double_count, mg->err));
    }
    cr_mechanism *all = &mg->whole->mechanisms[index];
    *all = *pattern;
    cr_mechanism_own_description(arena, all);
    all->count = count;
    all->node = all->kind == CR_ARTIFICIAL ? NULL : CR_NEW(arena, int32_t, count);
    all->data = CR_NEW(arena, double, (size_t)count *(size_t)all->column_count);
    all->pointers = CR_NEW(arena, cr_ref, (size_t)count * (size_t)all->pointer_count);
    all->opaque_ints = CR_NEW(arena, int32_t, ints);
    all->opaque_doubles = CR_NEW(arena, double, doubles);
    all->opaque_int_count = all->opaque_double_count = 0;
    return cr_arena_check(arena, purpose, mg->err);
}

static void copy_instances(const merger *mg, const part *p, int32_t index)
{
    const cr_mechanism *m = &p->model->mechanisms[index];
    cr_mechanism *all = &mg->whole->mechanisms[p->at.mechanism[index]];
    size_t first = (size_t)p->at.rows[CR_TABLE_INSTANCES + index].first, count = (size_t)m->count,
           total = (size_t)all->count;
    if (!count)
        return;
    for (size_t k = 0; all->node && k < count; k++)
        all->node[first + k] = p->at.rows[CR_TABLE_NODES].first + m->node[k];
    for (size_t c = 0; c < (size_t)m->column_count; c++)
        move(all->data, c * total + first, m->data + c * count, count, sizeof(double));
    for (size_t k = 0; k < (size_t)m->pointer_count * count; k++)
        all->pointers[k / count * total + first + k % count] = m->pointers[k];
    move(all->opaque_ints, (size_t)all->opaque_int_count, m->opaque_ints, (size_t)m->opaque_int_count,
         sizeof(int32_t));
    move(all->opaque_doubles, (size_t)all->opaque_double_count, m->opaque_doubles,
         (size_t)m->opaque_double_count, sizeof(double));
    all->opaque_int_count += m->opaque_int_count;
    all->opaque_double_count += m->opaque_double_count;
}

static cr_status merge_mechanisms(merger *mg)
{
    mg->whole->mechanisms = CR_NEW(&mg->whole->arena, cr_mechanism, mg->lengths[CR_TABLE_MECHANISMS]);
    CR_TRY(cr_arena_check(&mg->whole->arena, purpose, mg->err));
    for (;;) {
        const cr_mechanism *next = NULL;
        CR_TRY(choose_next(mg, &next));
        if (!next)
            break;
        CR_TRY(place_mechanism(mg, next));
    }
    for (const part *p = mg->parts; p < mg->end; p++) {
        CR_EACH_REF (site, p->model)
            *site.ref = cr_ref_in_whole(&p->at, *site.ref);
        for (int32_t m = 0; m < p->model->mechanism_count; m++)
            copy_instances(mg, p, m);
    }
    return CR_OK;
}

static cr_status merge_sources(merger *mg)
{
    cr_model *whole = mg->whole;
    cr_map gids = {0};
    whole->sources = CR_NEW(&whole->arena, cr_source, mg->lengths[CR_TABLE_SOURCES]);
    CR_TRY(cr_arena_check(&whole->arena, purpose, mg->err));
    for (const part *p = mg->parts; p < mg->end; p++)
        for (int32_t k = 0; k < p->model->source_count; k++) {
            cr_source s = p->model->sources[k];
            int32_t next = whole->source_count;
            int32_t at = p->at.source[k] = s.gid < 0 ? next : cr_map_add(&gids, &mg->scratch, s.gid, next);
            CR_TRY(cr_arena_check(&mg->scratch, purpose, mg->err));
            bool local = s.kind != CR_SOURCE_EXTERNAL;
            if (at != next && local && whole->sources[at].kind != CR_SOURCE_EXTERNAL)
                return cr_error_set(mg->err, CR_ERR_INPUT, "gid %d belongs to two parts", s.gid);
            bool recorded = s.recorded || whole->sources[at].recorded;
            if (at == next || local)
                whole->sources[at] = s;
            whole->sources[at].recorded = recorded;
            whole->source_count += at == next;
        }
    return CR_OK;
}

static cr_status merge_connections(merger *mg)
{
    cr_arena *arena = &mg->whole->arena;
    cr_connections *all = &mg->whole->connections;
    all->count = mg->lengths[CR_TABLE_CONNECTIONS];
    all->source = CR_NEW(arena, int32_t, all->count);
    all->mechanism = CR_NEW(arena, int32_t, all->count);
    all->instance = CR_NEW(arena, int32_t, all->count);
    all->delay = CR_NEW(arena, double, all->count);
    all->first_weight = CR_NEW(arena, int32_t, all->count + 1);
    all->weights = CR_NEW(arena, double, mg->lengths[CR_TABLE_WEIGHTS]);
    for (const part *p = mg->parts; p < mg->end && !all->place; p++)
        all->place = p->model->connections.place ? CR_NEW(arena, int32_t, all->count) : NULL;
    CR_TRY(cr_arena_check(arena, purpose, mg->err));
    for (const part *p = mg->parts; p < mg->end; p++) {
        const cr_connections *c = &p->model->connections;
        for (int32_t k = 0, at = p->at.rows[CR_TABLE_CONNECTIONS].first; k < c->count; k++, at++) {
            int32_t target = c->mechanism[k];
            all->source[at] = c->source[k] < 0 ? -1 : p->at.source[c->source[k]];
            all->mechanism[at] = target < 0 ? -1 : p->at.mechanism[target];
            all->instance[at] =
                target < 0 ? c->instance[k] : p->at.rows[CR_TABLE_INSTANCES + target].first + c->instance[k];
            all->delay[at] = c->delay[k];
            if (c->place)
                all->place[at] = c->place[k];
            all->first_weight[at + 1] = p->at.rows[CR_TABLE_WEIGHTS].first + c->first_weight[k + 1];
        }
        move(all->weights, (size_t)p->at.rows[CR_TABLE_WEIGHTS].first, c->weights,
             (size_t)cr_weight_count(p->model), sizeof(double));
    }
    return CR_OK;
}

/* A PatternStim's spike (CR_EVENT_SPIKE), which must reach only the connections of its own part. */
typedef struct {
    double time;
    int32_t source, part;
    bool shared; /* every part with that source has it, so one spike serves them all */
} input;

static int by_source_and_time(const void *left, const void *right)
{
    const input *a = left, *b = right;
    if (a->source != b->source)
        return a->source < b->source ? -1 : 1;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->part - b->part;
}

/* Finds the spikes that all listeners[source] parts have equally often, marks them as shared, and keeps one
 * part's copies of them. Returns how many inputs are left. */
static size_t share_inputs(input *inputs, size_t count, const int32_t *listeners)
{
    size_t kept = 0;
    qsort(inputs, count, sizeof *inputs, by_source_and_time);
    for (size_t first = 0, end = 0; first < count; first = end) {
        input head = inputs[first];
        size_t parts = (size_t)listeners[head.source];
        while (end < count && inputs[end].source == head.source && inputs[end].time == head.time)
            end++;
        /* The run is sorted by part, so it is shared if the part changes after exactly every `each` entries.
         */
        size_t each = (end - first) / parts;
        bool shared = each * parts == end - first;
        for (size_t k = first + 1; shared && k < end; k++)
            shared = (inputs[k].part != inputs[k - 1].part) == ((k - first) % each == 0);
        for (size_t k = first; k < (shared ? first + each : end); k++) {
            inputs[kept] = inputs[k];
            inputs[kept++].shared = shared;
        }
    }
    return kept;
}

/* Turns each spike that is not shared into an event for each connection of its own part, and returns their
 * number. With `events` NULL they are only counted. */
static int64_t fan_out(const merger *mg, const input *inputs, const size_t *first_input, cr_event *events)
{
    const cr_connections *c = &mg->whole->connections;
    int64_t count = 0;
    for (const part *p = mg->parts; p < mg->end; p++)
        for (int32_t k = p->at.rows[CR_TABLE_CONNECTIONS].first;
             k < p->at.rows[CR_TABLE_CONNECTIONS].first + p->model->connections.count; k++) {
            if (c->source[k] < 0 || c->mechanism[k] < 0)
                continue;
            for (size_t i = first_input[c->source[k]]; i < first_input[c->source[k] + 1]; i++) {
                if (inputs[i].part != p - mg->parts)
                    continue;
                if (events)
                    events[count] = (cr_event){.kind = CR_EVENT_CONNECTION,
                                               .index = k,
                                               .time = inputs[i].time + c->delay[k],
                                               .sent = inputs[i].time};
                count++;
            }
        }
    return count;
}

static cr_event moved_event(const part *p, cr_event event, cr_arena *arena)
{
    if (event.lineage)
        event.lineage = cr_arena_copy(arena, event.lineage, 1, sizeof *event.lineage);
    event.index += event.index < 0 ? 0 : p->at.rows[CR_TABLE_CONNECTIONS].first;
    if (event.kind == CR_EVENT_SELF) {
        event.instance += p->at.rows[CR_TABLE_INSTANCES + event.mechanism].first;
        event.mechanism = p->at.mechanism[event.mechanism];
    }
    return event;
}

/* Takes `first` off an index, if that is among the rows. */
static bool is_among(cr_span rows, int32_t *index)
{
    bool is_inside = *index >= rows.first && *index - rows.first < rows.count;
    *index -= is_inside ? rows.first : 0;
    return is_inside;
}

bool cr_part_has_event(const cr_part *part, const cr_event *event, cr_event *own)
{
    *own = *event;
    if (event->index >= 0 && !is_among(part->rows[CR_TABLE_CONNECTIONS], &own->index))
        return false;
    if (event->kind != CR_EVENT_SELF)
        return true;
    own->mechanism = own_mechanism(part, event->mechanism);
    return own->mechanism >= 0 && is_among(part->rows[CR_TABLE_INSTANCES + own->mechanism], &own->instance);
}

static cr_status merge_events(merger *mg)
{
    cr_model *whole = mg->whole;
    int32_t total = mg->lengths[CR_TABLE_EVENTS];
    cr_event *events = CR_NEW(&mg->scratch, cr_event, total);
    input *inputs = CR_NEW(&mg->scratch, input, total);
    int32_t *listeners = CR_NEW(&mg->scratch, int32_t, whole->source_count);
    size_t *first_input = CR_NEW(&mg->scratch, size_t, whole->source_count + 1);
    CR_TRY(cr_arena_check(&mg->scratch, purpose, mg->err));
    size_t count = 0, input_count = 0, private_count = 0;
    for (const part *p = mg->parts; p < mg->end; p++) {
        for (int32_t s = 0; s < p->model->source_count; s++)
            listeners[p->at.source[s]]++;
        for (int32_t k = 0; k < p->model->event_count; k++) {
            cr_event e = p->model->events[k];
            if (e.kind == CR_EVENT_SPIKE)
                inputs[input_count++] =
                    (input){e.time, p->at.source[e.index], (int32_t)(p - mg->parts), false};
            else
                events[count++] = moved_event(p, e, &whole->arena);
        }
    }
    input_count = share_inputs(inputs, input_count, listeners);
    for (const input *i = inputs; i < inputs + input_count; i++)
        if (i->shared) {
            events[count++] = (cr_event){CR_EVENT_SPIKE, i->source, .time = i->time, .sent = i->time};
        } else {
            first_input[i->source + 1]++;
            inputs[private_count++] = *i;
        }
    for (int32_t s = 0; s < whole->source_count; s++)
        first_input[s + 1] += first_input[s];
    int64_t deliveries = fan_out(mg, inputs, first_input, NULL);
    whole->event_count = (int32_t)count;
    CR_TRY(add(&whole->event_count, deliveries < INT32_MAX ? (int32_t)deliveries : INT32_MAX, mg->err));
    whole->events = CR_NEW(&whole->arena, cr_event, whole->event_count);
    CR_TRY(cr_arena_check(&whole->arena, purpose, mg->err));
    move(whole->events, 0, events, count, sizeof *events);
    fan_out(mg, inputs, first_input, whole->events + count);
    return CR_OK;
}

static void own_terms(cr_arena *arena, cr_trace *trace)
{
    size_t terms = (size_t)cr_term_count(trace);
    trace->first_term = cr_arena_copy(arena, trace->first_term, (size_t)trace->width + 1, sizeof(int32_t));
    trace->refs = cr_arena_copy(arena, trace->refs, terms, sizeof(cr_ref));
    trace->weights = cr_arena_copy(arena, trace->weights, terms, sizeof(double));
}

/* Merges the tables whose rows are structs that need no change but that of their refs. */
static cr_status merge_plain_tables(merger *mg)
{
    static const int32_t plain[] = {CR_TABLE_SCALARS,          CR_TABLE_PLAYS,    CR_TABLE_TRANSFER_SOURCES,
                                    CR_TABLE_TRANSFER_TARGETS, CR_TABLE_SAMPLERS, CR_TABLE_TRACES};
    for (const int32_t *table = plain; table < plain + sizeof plain / sizeof *plain; table++) {
        void *rows = cr_table_allocate(mg->whole, *table, mg->lengths[*table]);
        for (const part *p = mg->parts; rows && p < mg->end; p++)
            if (cr_table_length(p->model, *table))
                move(rows, (size_t)p->at.rows[*table].first, cr_table_row(p->model, *table, 0),
                     (size_t)cr_table_length(p->model, *table), cr_tables[*table].row_size);
    }
    CR_SCRATCH(scratch);
    cr_series_set series = {.arena = &scratch};
    cr_model *whole = mg->whole;
    for (int32_t k = 0; k < whole->play_count; k++)
        cr_play_own_vectors(&series, &whole->arena, &whole->plays[k]);
    for (int32_t k = 0; k < whole->sampler_count; k++) {
        cr_sampler *sampler = &whole->samplers[k];
        sampler->times = cr_series_keep(&series, &whole->arena, sampler->times, sampler->count);
        sampler->values =
            cr_arena_copy(&whole->arena, sampler->values, (size_t)sampler->count, sizeof(double));
    }
    for (int32_t k = 0; k < whole->trace_count; k++)
        own_terms(&whole->arena, &whole->traces[k]);
    return cr_arena_check(&whole->arena, purpose, mg->err);
}

static bool same_values(const cr_global *a, const cr_global *b)
{
    if (!a || !b)
        return a == b;
    return a->length == b->length &&
           (!a->length || memcmp(a->values, b->values, (size_t)a->length * sizeof *a->values) == 0);
}

static cr_status list_reads(merger *mg)
{
    const cr_model *whole = mg->whole;
    mg->reads = CR_NEW(&mg->scratch, cr_list, whole->mechanism_count);
    for (int32_t m = 0; mg->reads && m < whole->mechanism_count; m++)
        if (whole->mechanisms[m].count)
            CR_TRY(cr_mod_list_read_globals(&whole->mechanisms[m], &mg->scratch, &mg->reads[m], mg->err));
    return cr_arena_check(&mg->scratch, purpose, mg->err);
}

static bool depends_on(const merger *mg, const part *p, const char *name)
{
    for (int32_t k = 0; k < p->model->mechanism_count; k++) {
        const cr_mechanism *m = &p->model->mechanisms[k];
        cr_list reads = mg->reads[p->at.mechanism[k]];
        bool is_read = m->kind == CR_ION && (strcmp(name, "celsius") == 0 || strstr(name, m->name));
        for (size_t r = 0; r < reads.count; r++)
            is_read |= strcmp(CR_ITEM(reads, const char *, r), name) == 0;
        if (m->count && is_read)
            return true;
    }
    return false;
}

/* Takes a global from the parts that read it, which must agree. The others may differ: in a scratch GLOBAL,
 * or in one of a mechanism that they do not run. */
static cr_status merge_global(merger *mg, const cr_global *global)
{
    bool differs = false, settled = false;
    const cr_global *chosen = global;
    for (const part *p = mg->parts; p < mg->end; p++)
        differs |= !same_values(global, cr_model_find_global(p->model, global->name));
    if (differs && !mg->reads)
        CR_TRY(list_reads(mg));
    for (const part *p = mg->parts; differs && p < mg->end; p++) {
        const cr_global *own = cr_model_find_global(p->model, global->name);
        if ((settled && same_values(chosen, own)) || !depends_on(mg, p, global->name))
            continue;
        if (settled)
            return cr_error_set(mg->err, CR_ERR_UNSUPPORTED,
                                "the global %s differs between parts that one rank would run together",
                                global->name);
        settled = true;
        chosen = own;
    }
    return chosen ? cr_model_set_global(mg->whole, chosen->name, chosen->values, chosen->length, mg->err)
                  : CR_OK;
}

static cr_status merge_all(merger *mg)
{
    const cr_model *first = mg->parts->model;
    *mg->whole = (cr_model){.t = first->t,
                            .dt = first->dt,
                            .step = first->step,
                            .secondorder = first->secondorder,
                            .random_index = first->random_index,
                            .bin_queue = first->bin_queue};
    CR_TRY(count_rows(mg));
    CR_TRY(merge_nodes(mg));
    CR_TRY(merge_mechanisms(mg)); /* which also remaps the refs of the tables below */
    CR_TRY(merge_sources(mg));
    CR_TRY(merge_connections(mg));
    CR_TRY(merge_events(mg));
    for (const part *p = mg->parts; p < mg->end; p++)
        for (int32_t g = 0; g < p->model->global_count; g++)
            if (!cr_model_find_global(mg->whole, p->model->globals[g].name))
                CR_TRY(merge_global(mg, &p->model->globals[g]));
    return merge_plain_tables(mg);
}

cr_status cr_model_merge_parts(cr_model **models, int32_t count, cr_arena *arena, cr_part *parts,
                               cr_model **out, cr_error *err)
{
    merger mg = {.for_parts = arena, .err = err};
    mg.parts = CR_NEW(&mg.scratch, part, count);
    cr_status status = cr_arena_check(&mg.scratch, purpose, err);
    if (status == CR_OK)
        status = cr_model_create(&mg.whole, err);
    if (status == CR_OK) {
        mg.end = mg.parts + count;
        for (int32_t k = 0; k < count; k++)
            mg.parts[k].model = models[k];
        status = merge_all(&mg);
    }
    for (int32_t k = 0; k < count; k++) {
        cr_model_destroy(models[k]);
        if (parts && status == CR_OK)
            parts[k] = mg.parts[k].at;
    }
    cr_arena_release(&mg.scratch);
    *out = status == CR_OK ? mg.whole : NULL;
    if (status != CR_OK)
        cr_model_destroy(mg.whole);
    return status;
}

cr_status cr_model_merge(cr_model **models, int32_t count, cr_model **out, cr_error *err)
{
    CR_SCRATCH(scratch);
    *out = models[0];
    return count == 1 ? CR_OK : cr_model_merge_parts(models, count, &scratch, NULL, out, err);
}
