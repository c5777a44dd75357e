/* The sender and the receiver walk a model with the same code. A struct travels as it is, so a pointer in one
 * that has arrived says only whether an array follows. */
#include "coreengine/model/transport.h"

#include "coreengine/model/series.h"

#include <string.h>

static const char purpose[] = "a model that passes between ranks";

/* One end of a channel. */
typedef struct {
    cr_channel *channel;
    cr_arena *arena; /* of the receiver's model; NULL for the sender, which writes nothing */
} end;

static void pass_bytes(end at, void *bytes, size_t size)
{
    if (at.arena)
        cr_channel_receive(at.channel, bytes, size);
    else
        cr_channel_send(at.channel, bytes, size);
}

/* Passes the array that the pointer at `address` leads to. Returns whether there is one. */
static bool pass_array(end at, void *address, int64_t count, size_t size)
{
    void *items;
    memcpy((void *)&items, address, sizeof items);
    if (items && at.arena) {
        items = cr_channel_receive_items(at.channel, at.arena, (size_t)count, size);
        memcpy(address, (const void *)&items, sizeof items);
    } else if (items) {
        cr_channel_send(at.channel, items, (size_t)count * size);
    }
    return items;
}

#define PASS(at, value) pass_bytes((at), (void *)&(value), sizeof(value))
#define PASS_ARRAY(at, items, count) pass_array((at), (void *)&(items), (count), sizeof *(items))

static void pass_text(end at, const char **text)
{
    int64_t size = *text && !at.arena ? (int64_t)strlen(*text) + 1 : 0;
    PASS(at, size);
    PASS_ARRAY(at, *text, size);
}

static void pass_fields(end at, cr_field **fields, int32_t count)
{
    if (PASS_ARRAY(at, *fields, count))
        for (int32_t f = 0; f < count; f++)
            pass_text(at, &(*fields)[f].name);
}

static void pass_mechanism(end at, cr_mechanism *mechanism)
{
    pass_text(at, &mechanism->name);
    pass_text(at, &mechanism->mod_text);
    pass_text(at, &mechanism->mod_path);
    pass_fields(at, &mechanism->fields, mechanism->field_count);
    PASS_ARRAY(at, mechanism->node, mechanism->count);
    PASS_ARRAY(at, mechanism->data, (int64_t)mechanism->column_count * mechanism->count);
    PASS_ARRAY(at, mechanism->pointers, (int64_t)mechanism->pointer_count * mechanism->count);
    PASS_ARRAY(at, mechanism->opaque_ints, mechanism->opaque_int_count);
    PASS_ARRAY(at, mechanism->opaque_doubles, mechanism->opaque_double_count);
}

static void pass_globals(end at, cr_model *model)
{
    if (PASS_ARRAY(at, model->globals, model->global_count))
        for (cr_global *global = model->globals; global < model->globals + model->global_count; global++) {
            pass_text(at, &global->name);
            PASS_ARRAY(at, global->values, global->length);
        }
}

static void pass_nodes(end at, cr_nodes *nodes)
{
    PASS_ARRAY(at, nodes->parent, nodes->count);
    double **const columns[] = {&nodes->a, &nodes->b,    &nodes->area,
                                &nodes->v, &nodes->diam, &nodes->i_membrane};
    for (size_t k = 0; k < sizeof columns / sizeof *columns; k++)
        PASS_ARRAY(at, *columns[k], nodes->count);
}

static void pass_connections(end at, cr_connections *all)
{
    PASS_ARRAY(at, all->source, all->count);
    PASS_ARRAY(at, all->mechanism, all->count);
    PASS_ARRAY(at, all->instance, all->count);
    PASS_ARRAY(at, all->delay, all->count);
    PASS_ARRAY(at, all->place, all->count);
    bool has_weights = PASS_ARRAY(at, all->first_weight, all->count ? all->count + 1 : 0) && all->count;
    PASS_ARRAY(at, all->weights, has_weights ? all->first_weight[all->count] : 0);
}

/* The times and values that plays and samplers share pass once, where they first occur. */
typedef struct {
    cr_series_set sent;
    cr_list received; /* of double * */
    cr_map numbers;   /* from a series' `first` in `sent` */
} shared_series;

static void pass_series(end at, shared_series *all, double **items, int32_t count)
{
    cr_arena *scratch = all->sent.arena;
    int32_t known = (int32_t)(at.arena ? all->received.count : all->numbers.count), number = known;
    if (!count) {
        PASS_ARRAY(at, *items, 0);
        return;
    }
    if (!at.arena)
        number =
            cr_map_add(&all->numbers, scratch, (uint64_t)cr_series_add(&all->sent, *items, count), known);
    if (scratch->refused)
        cr_channel_break(at.channel);
    PASS(at, number);
    if (number < known && at.arena)
        *items = CR_ITEM(all->received, double *, number);
    else if (number == known && PASS_ARRAY(at, *items, count) && at.arena)
        CR_APPEND(&all->received, scratch, double *, *items);
}

static void pass_play_records(end at, cr_model *model, cr_arena *scratch)
{
    shared_series all = {.sent.arena = scratch};
    if (PASS_ARRAY(at, model->plays, model->play_count))
        for (cr_play *play = model->plays; play < model->plays + model->play_count; play++) {
            pass_series(at, &all, &play->times, play->count);
            pass_series(at, &all, &play->values, play->count);
            PASS_ARRAY(at, play->jumps, play->jump_count);
        }
    if (PASS_ARRAY(at, model->samplers, model->sampler_count))
        for (cr_sampler *one = model->samplers; one < model->samplers + model->sampler_count; one++) {
            pass_series(at, &all, &one->times, one->count);
            PASS_ARRAY(at, one->values, one->count);
        }
}

static void pass_trace(end at, cr_trace *trace)
{
    PASS_ARRAY(at, trace->first_term, trace->width + 1);
    PASS_ARRAY(at, trace->refs, cr_term_count(trace));
    PASS_ARRAY(at, trace->weights, cr_term_count(trace));
}

/* What the struct itself leads to. */
static cr_status pass_tables(end at, cr_model *model, cr_error *err)
{
    CR_SCRATCH(scratch);
    pass_nodes(at, &model->nodes);
    pass_connections(at, &model->connections);
    if (PASS_ARRAY(at, model->mechanisms, model->mechanism_count))
        for (int32_t m = 0; m < model->mechanism_count; m++)
            pass_mechanism(at, &model->mechanisms[m]);
    pass_globals(at, model);
    PASS_ARRAY(at, model->sources, model->source_count);
    if (PASS_ARRAY(at, model->events, model->event_count))
        for (int32_t e = 0; e < model->event_count; e++)
            PASS_ARRAY(at, model->events[e].lineage, 1);
    PASS_ARRAY(at, model->scalars, model->scalar_count);
    pass_play_records(at, model, &scratch);
    if (PASS_ARRAY(at, model->traces, model->trace_count))
        for (int32_t k = 0; k < model->trace_count; k++)
            pass_trace(at, &model->traces[k]);
    PASS_ARRAY(at, model->transfer_sources, model->transfer_source_count);
    PASS_ARRAY(at, model->transfer_targets, model->transfer_target_count);
    CR_TRY(cr_arena_check(&scratch, purpose, err));
    CR_TRY(at.arena ? cr_arena_check(at.arena, purpose, err) : CR_OK);
    return cr_channel_check(at.channel, err);
}

cr_status cr_model_send(cr_channel *channel, const cr_model *model, cr_error *err)
{
    CR_TRY(cr_model_check_tables(model, CR_TABLES_THROUGH(CR_TABLE_TRACES), "merging ranks", err));
    cr_model sent = *model;
    sent.arena = (cr_arena){0};
    sent.projections = NULL;
    sent.pending_rule_spikes = NULL;
    CR_SEND(channel, sent);
    return pass_tables((end){channel, NULL}, &sent, err);
}

cr_status cr_model_receive(cr_channel *channel, cr_model **out, cr_error *err)
{
    cr_status status = cr_model_create(out, err);
    if (status != CR_OK) {
        cr_channel_break(channel);
        return status;
    }
    CR_RECEIVE(channel, **out);
    return pass_tables((end){channel, &(*out)->arena}, *out, err);
}

/* The rows of a table that are passed: all of the receiver's, whose `part` is NULL. */
static cr_span rows_of(const cr_model *model, const cr_part *part, int32_t table)
{
    return part ? part->rows[table] : (cr_span){0, cr_table_length(model, table)};
}

static void pass_values(end at, double *values, cr_span rows)
{
    if (rows.count)
        pass_bytes(at, values + rows.first, (size_t)rows.count * sizeof *values);
}

/* The values that are in the same place at both ends, apart from the first row. */
static void pass_state(end at, cr_model *model, const cr_part *part)
{
    PASS(at, model->t);
    PASS(at, model->step);
    pass_values(at, model->nodes.v, rows_of(model, part, CR_TABLE_NODES));
    if (part ? part->has_i_membrane : model->nodes.i_membrane != NULL)
        pass_values(at, model->nodes.i_membrane, rows_of(model, part, CR_TABLE_NODES));
    pass_values(at, model->scalars, rows_of(model, part, CR_TABLE_SCALARS));
    pass_values(at, model->connections.weights, rows_of(model, part, CR_TABLE_WEIGHTS));
    for (int32_t m = 0; m < rows_of(model, part, CR_TABLE_MECHANISMS).count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[part ? part->mechanism[m] : m];
        cr_span rows = rows_of(model, part, CR_TABLE_INSTANCES + m);
        for (int64_t column = 0; rows.count && column < mechanism->column_count; column++)
            pass_values(at, mechanism->data + column * mechanism->count, rows);
    }
    for (int32_t s = 0; s < rows_of(model, part, CR_TABLE_SOURCES).count; s++) {
        cr_source *source = &model->sources[part ? part->source[s] : s];
        bool above = source->above;
        PASS(at, above);
        if (at.arena && source->kind == CR_SOURCE_DETECTOR) /* an external one has become another's */
            source->above = above;
    }
    cr_span plays = rows_of(model, part, CR_TABLE_PLAYS), samplers = rows_of(model, part, CR_TABLE_SAMPLERS);
    for (int32_t k = plays.first; k < plays.first + plays.count; k++) {
        PASS(at, model->plays[k].cursor);
        PASS(at, model->plays[k].pending);
        PASS(at, model->plays[k].jump_cursor);
        PASS(at, model->plays[k].sending);
    }
    for (int32_t k = samplers.first; k < samplers.first + samplers.count; k++) {
        PASS(at, model->samplers[k].cursor);
        PASS(at, model->samplers[k].sending);
        pass_values(at, model->samplers[k].values, (cr_span){0, model->samplers[k].cursor});
    }
}

/* A run may have added fields to a mechanism. */
static void send_fields(cr_channel *channel, cr_mechanism mechanism)
{
    CR_SEND(channel, mechanism);
    pass_fields((end){channel, NULL}, &mechanism.fields, mechanism.field_count);
}

static cr_status receive_fields(end scratch, cr_model *model, cr_mechanism *mechanism, cr_error *err)
{
    cr_mechanism sent;
    CR_RECEIVE(scratch.channel, sent);
    pass_fields(scratch, &sent.fields, sent.field_count);
    int32_t added = sent.field_count - mechanism->field_count;
    return added > 0 && !cr_channel_is_broken(scratch.channel)
               ? cr_mechanism_add_fields(&model->arena, mechanism, sent.fields + mechanism->field_count,
                                         added, err)
               : CR_OK;
}

static void send_opaque(cr_channel *channel, const cr_mechanism *mechanism)
{
    CR_SEND(channel, *mechanism);
    cr_channel_send(channel, mechanism->opaque_ints, (size_t)mechanism->opaque_int_count * sizeof(int32_t));
    cr_channel_send(channel, mechanism->opaque_doubles,
                    (size_t)mechanism->opaque_double_count * sizeof(double));
}

static cr_status receive_opaque(cr_channel *channel, cr_model *model, cr_mechanism *mechanism, cr_error *err)
{
    cr_mechanism sent;
    CR_RECEIVE(channel, sent);
    if (!sent.opaque_ints)
        return CR_OK;
    CR_TRY(cr_mechanism_resize_opaque(&model->arena, mechanism, sent.opaque_int_count,
                                      sent.opaque_double_count, err));
    cr_channel_receive(channel, mechanism->opaque_ints, (size_t)sent.opaque_int_count * sizeof(int32_t));
    cr_channel_receive(channel, mechanism->opaque_doubles, (size_t)sent.opaque_double_count * sizeof(double));
    return CR_OK;
}

static void send_events(cr_channel *channel, const cr_model *whole, const cr_part *part)
{
    int32_t counts[2] = {0}; /* of events and of lineages */
    cr_event own;
    for (int32_t e = 0; e < whole->event_count; e++)
        if (cr_part_has_event(part, &whole->events[e], &own)) {
            counts[0]++;
            counts[1] += own.lineage != NULL;
        }
    CR_SEND(channel, counts);
    for (int32_t e = 0; e < whole->event_count; e++)
        if (cr_part_has_event(part, &whole->events[e], &own)) {
            CR_SEND(channel, own);
            cr_channel_send(channel, own.lineage, own.lineage ? sizeof *own.lineage : 0);
        }
}

static cr_status receive_events(cr_channel *channel, cr_model *model, cr_state_room *room, cr_error *err)
{
    int32_t counts[2];
    CR_RECEIVE(channel, counts);
    room->events = cr_arena_reserve(&model->arena, room->events, &room->event_capacity, (size_t)counts[0],
                                    sizeof(cr_event));
    room->lineages = cr_arena_reserve(&model->arena, room->lineages, &room->lineage_capacity,
                                      (size_t)counts[1], sizeof(cr_lineage));
    CR_TRY(cr_arena_check(&model->arena, "the pending events", err));
    model->events = room->events;
    model->event_count = counts[0];
    cr_lineage *lineage = room->lineages;
    for (cr_event *event = model->events; event < model->events + model->event_count; event++) {
        CR_RECEIVE(channel, *event);
        if (!event->lineage)
            continue;
        CR_RECEIVE(channel, *lineage);
        event->lineage = lineage++;
    }
    return CR_OK;
}

void cr_state_send(cr_channel *channel, const cr_model *whole, const cr_part *part, const cr_model *rest)
{
    for (int32_t m = 0; m < part->rows[CR_TABLE_MECHANISMS].count; m++) {
        if (!part->rows[CR_TABLE_INSTANCES + m].count)
            continue;
        send_fields(channel, whole->mechanisms[part->mechanism[m]]);
        send_opaque(channel, &rest->mechanisms[m]);
    }
    CR_SEND(channel, *rest);
    pass_globals((end){channel, NULL}, (cr_model *)rest);
    send_events(channel, whole, part);
    pass_state((end){channel, NULL}, (cr_model *)whole, part);
}

static cr_status receive_state(end scratch, cr_model *model, cr_state_room *room, cr_error *err)
{
    cr_channel *channel = scratch.channel;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        if (!model->mechanisms[m].count)
            continue;
        CR_TRY(receive_fields(scratch, model, &model->mechanisms[m], err));
        CR_TRY(receive_opaque(channel, model, &model->mechanisms[m], err));
    }
    cr_model rest;
    CR_RECEIVE(channel, rest);
    pass_globals(scratch, &rest);
    CR_TRY(cr_arena_check(scratch.arena, purpose, err));
    CR_TRY(cr_channel_check(channel, err));
    for (int32_t g = 0; g < rest.global_count; g++)
        CR_TRY(cr_model_set_global(model, rest.globals[g].name, rest.globals[g].values,
                                   rest.globals[g].length, err));
    CR_TRY(receive_events(channel, model, room, err));
    pass_state((end){channel, &model->arena}, model, NULL);
    return cr_channel_check(channel, err);
}

cr_status cr_state_receive(cr_channel *channel, cr_model *model, cr_state_room *room, cr_error *err)
{
    CR_SCRATCH(scratch);
    cr_status status = receive_state((end){channel, &scratch}, model, room, err);
    if (status != CR_OK)
        cr_channel_break(channel);
    return status;
}
