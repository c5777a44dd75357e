/* Checks that a model is safe to index and makes sense, before the engine trusts it. */
#include "coreengine/model/extracellular.h"
#include "coreengine/model/global_fields.h"
#include "coreengine/model/projection.h"
#include "coreengine/model/tables.h"

#include <math.h>
#include <string.h>

#define REQUIRE(condition, ...)                                                                              \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            return cr_error_set(err, CR_ERR_INPUT, __VA_ARGS__);                                             \
    } while (0)

enum { MAX_MECHANISMS = 65535 }; /* an event names its mechanism in 16 bits */

static bool within(int64_t index, int64_t count)
{
    return index >= 0 && index < count;
}

static bool is_valid_ref(const cr_model *model, cr_ref_site at)
{
    cr_ref ref = *at.ref;
    if (ref.owner == CR_REF_TIME || ref.owner == CR_REF_NONE) /* t can only be recorded or pointed to */
        return at.role == CR_ROLE_POINTER ||
               (ref.owner == CR_REF_TIME && (at.table == CR_TABLE_SAMPLERS || at.table == CR_TABLE_TRACES));
    if (ref.owner < CR_REF_NONE || ref.owner >= model->mechanism_count ||
        (ref.owner == CR_REF_I_MEMBRANE && !model->nodes.i_membrane))
        return false;
    return within(ref.index, cr_table_length(model, cr_ref_table(ref))) &&
           (ref.owner < 0 || within(ref.column, model->mechanisms[ref.owner].column_count));
}

static bool is_process(const cr_model *model, int32_t mechanism, int32_t instance)
{
    if (!within(mechanism, model->mechanism_count))
        return false;
    const cr_mechanism *type = &model->mechanisms[mechanism];
    return (type->kind == CR_POINT || type->kind == CR_ARTIFICIAL) && within(instance, type->count);
}

static cr_status check_settings(const cr_model *model, cr_error *err)
{
    REQUIRE(isfinite(model->dt) && model->dt > 0, "dt is %g; it must be positive", model->dt);
    REQUIRE(isfinite(model->t), "t is %g", model->t);
    REQUIRE(model->t + .5 * model->dt > model->t, "dt = %g is too small to advance t = %g", model->dt,
            model->t);
    REQUIRE(within(model->step, INT64_MAX / 16), "the step count %lld is out of range",
            (long long)model->step);
    REQUIRE(within(model->secondorder, 3), "secondorder is %d; it must be 0, 1 or 2", model->secondorder);
    REQUIRE(within(model->mechanism_count, MAX_MECHANISMS), "%d mechanisms are too many",
            model->mechanism_count);
    REQUIRE(!model->connections.count || model->connections.first_weight,
            "connections: first_weight is missing");
    for (int32_t table = 0; table < CR_TABLE_INSTANCES; table++)
        REQUIRE(cr_table_length(model, table) >= 0, "%s: the count is negative", cr_tables[table].name);
    for (int32_t g = 0; g < model->global_count; g++) {
        const cr_global *global = &model->globals[g];
        REQUIRE(global->name && global->length > 0 && global->values, "global %d has no name or no value", g);
    }
    return CR_OK;
}

static cr_status check_nodes(const cr_nodes *nodes, cr_error *err)
{
    REQUIRE(!nodes->count || (nodes->parent && nodes->a && nodes->b && nodes->area && nodes->v),
            "nodes: an array is missing");
    for (int32_t n = 0; n < nodes->count; n++) {
        REQUIRE(nodes->parent[n] >= -1 && nodes->parent[n] < n,
                "nodes: the parent of node %d is %d; it must be an earlier node, or -1 for a root", n,
                nodes->parent[n]);
        REQUIRE(isfinite(nodes->v[n]), "nodes: v of node %d is %g", n, nodes->v[n]);
        REQUIRE(isfinite(nodes->area[n]) && nodes->area[n] > 0, "nodes: the area of node %d is %g", n,
                nodes->area[n]);
        double a = nodes->a[n];
        double b = nodes->b[n];
        REQUIRE(nodes->parent[n] < 0 ||
                    (isfinite(a) && isfinite(b) && ((a < 0 && b < 0) || (a == 0 && b == 0))),
                "nodes: a and b of node %d are %g and %g; both must be negative", n, a, b);
    }
    return CR_OK;
}

static cr_status check_shape(const cr_mechanism *mechanism, cr_error *err)
{
    REQUIRE(within(mechanism->kind, CR_EXTRACELLULAR + 1), "its kind is unknown");
    REQUIRE(mechanism->count >= 0 && mechanism->field_count >= 0 && mechanism->pointer_count >= 0 &&
                mechanism->opaque_int_count >= 0 && mechanism->opaque_double_count >= 0,
            "it has a negative count");
    int64_t columns = 0;
    for (int32_t f = 0; f < mechanism->field_count; f++) {
        REQUIRE(mechanism->fields[f].name && mechanism->fields[f].length > 0,
                "field %d has no name or length", f);
        columns += mechanism->fields[f].length;
    }
    REQUIRE(columns == mechanism->column_count, "its fields take %lld columns, not %d", (long long)columns,
            mechanism->column_count);
    bool suits_ion = columns == CR_ION_COLUMNS || (columns == CR_ION_CELSIUS + 1 &&
                                                   cr_global_column(mechanism, "celsius") == CR_ION_CELSIUS);
    REQUIRE(mechanism->kind != CR_ION || (suits_ion && isfinite(mechanism->valence)),
            "an ion needs %d columns and a valence", CR_ION_COLUMNS);
    REQUIRE(mechanism->kind != CR_CAPACITANCE || columns == CR_CAPACITANCE_COLUMNS, "it needs %d columns",
            CR_CAPACITANCE_COLUMNS);
    REQUIRE(!mechanism->count ||
                ((mechanism->data || !columns) && (mechanism->node || mechanism->kind == CR_ARTIFICIAL) &&
                 (mechanism->pointers || !mechanism->pointer_count)),
            "an array is missing");
    return mechanism->kind == CR_EXTRACELLULAR ? cr_extracellular_validate(mechanism, err) : CR_OK;
}

/* last_seen[node] is the `stamp` of the last mechanism found there, which shows up a second instance. */
static cr_status check_instances(const cr_model *model, const cr_mechanism *mechanism, int32_t *last_seen,
                                 int32_t stamp, cr_error *err)
{
    for (int32_t i = 0; i < mechanism->count && mechanism->kind != CR_ARTIFICIAL; i++) {
        int32_t node = mechanism->node[i];
        REQUIRE(within(node, model->nodes.count), "the node of instance %d is %d, out of range", i, node);
        REQUIRE(mechanism->kind == CR_POINT || last_seen[node] != stamp, "node %d has it twice", node);
        last_seen[node] = stamp;
    }
    for (int32_t i = 0; i < mechanism->count && mechanism->kind == CR_ION; i++) {
        double style = mechanism->data[(size_t)CR_ION_STYLE * (size_t)mechanism->count + (size_t)i];
        REQUIRE(style >= 0 && style < 65536, "the style of instance %d is %g", i, style);
    }
    return CR_OK;
}

static cr_status check_mechanisms(const cr_model *model, cr_arena *scratch, cr_error *err)
{
    int32_t *last_seen = CR_NEW(scratch, int32_t, model->nodes.count);
    CR_TRY(cr_arena_check(scratch, "checking the model", err));
    int capacitances = 0;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        REQUIRE(mechanism->name, "mechanism %d has no name", m);
        REQUIRE(cr_model_find_mechanism(model, mechanism->name) == m, "mechanism %s is listed twice",
                mechanism->name);
        capacitances += mechanism->kind == CR_CAPACITANCE;
        REQUIRE(capacitances <= 1, "mechanism %s is a second capacitance", mechanism->name);
        if (check_shape(mechanism, err) != CR_OK ||
            check_instances(model, mechanism, last_seen, m + 1, err) != CR_OK)
            return cr_error_prefix(err, "mechanism %s", mechanism->name);
    }
    return CR_OK;
}

static cr_status check_sources(const cr_model *model, cr_error *err)
{
    for (int32_t s = 0; s < model->source_count; s++) {
        const cr_source *source = &model->sources[s];
        REQUIRE(within(source->kind, CR_SOURCE_EXTERNAL + 1), "sources: the kind of source %d is unknown", s);
        REQUIRE(source->gid >= -1, "sources: the gid of source %d is %d", s, source->gid);
        REQUIRE(source->origin >= 0, "sources: the origin of source %d is %d", s, source->origin);
        REQUIRE(source->kind != CR_SOURCE_DETECTOR || !isnan(source->threshold),
                "sources: the threshold of detector %d is NaN", s);
    }
    return CR_OK;
}

static cr_status check_connections(const cr_model *model, cr_error *err)
{
    const cr_connections *all = &model->connections;
    if (!all->count)
        return CR_OK;
    REQUIRE(all->source && all->mechanism && all->instance && all->delay && all->first_weight && all->weights,
            "connections: an array is missing");
    REQUIRE(all->first_weight[0] == 0, "connections: first_weight must start at 0");
    for (int32_t c = 0; c < all->count; c++)
        REQUIRE(all->first_weight[c + 1] > all->first_weight[c], "connections: connection %d has no weight",
                c);
    for (int32_t c = 0; c < all->count; c++) {
        REQUIRE(all->source[c] >= -1 && all->source[c] < model->source_count,
                "connections: the source of connection %d is %d, out of range", c, all->source[c]);
        REQUIRE(all->mechanism[c] == -1 || is_process(model, all->mechanism[c], all->instance[c]),
                "connections: the target of connection %d is out of range or not a point process", c);
        REQUIRE(all->delay[c] >= 0, "connections: the delay of connection %d is %g", c, all->delay[c]);
        REQUIRE(all->mechanism[c] == -1 || !isnan(all->weights[all->first_weight[c]]),
                "connections: the weight of connection %d is NaN", c);
    }
    return CR_OK;
}

static cr_status check_events(const cr_model *model, cr_error *err)
{
    const cr_connections *all = &model->connections;
    for (int32_t e = 0; e < model->event_count; e++) {
        const cr_event *event = &model->events[e];
        REQUIRE(!isnan(event->time) && !isnan(event->sent), "events: a time of event %d is NaN", e);
        bool connected = within(event->index, all->count) && all->mechanism[event->index] >= 0;
        if (event->kind == CR_EVENT_CONNECTION)
            REQUIRE(connected, "events: event %d names no connection with a target", e);
        else if (event->kind == CR_EVENT_SPIKE)
            REQUIRE(within(event->index, model->source_count), "events: event %d names no source", e);
        else
            REQUIRE(
                event->kind == CR_EVENT_SELF && is_process(model, event->mechanism, event->instance) &&
                    (event->index == -1 || (connected && all->mechanism[event->index] == event->mechanism)),
                "events: the kind, target or connection of event %d is out of range", e);
    }
    return CR_OK;
}

static bool has_nan(const double *values, int32_t count)
{
    for (int32_t k = 0; k < count; k++)
        if (isnan(values[k]))
            return true;
    return false;
}

static cr_status check_play_records(const cr_model *model, cr_error *err)
{
    for (int32_t p = 0; p < model->play_count; p++) {
        const cr_play *play = &model->plays[p];
        bool at_entry = play->pending || (play->continuous && play->count);
        REQUIRE(play->count >= 0 && within(play->cursor, (int64_t)play->count + !at_entry),
                "plays: the cursor of play %d is out of range", p);
        bool checked = p && play->times == play[-1].times && play->count == play[-1].count;
        REQUIRE(!play->count ||
                    (play->times && play->values && (checked || !has_nan(play->times, play->count))),
                "plays: the times of play %d are missing or NaN", p);
        REQUIRE(!play->jumps || within(play->jump_cursor, (int64_t)play->jump_count + 1),
                "plays: the jump cursor of play %d is out of range", p);
        for (int32_t j = 0; play->jumps && j < play->jump_count; j++)
            REQUIRE(within(play->jumps[j], play->count), "plays: jump %d of play %d is out of range", j, p);
    }
    for (int32_t s = 0; s < model->sampler_count; s++) {
        const cr_sampler *sampler = &model->samplers[s];
        REQUIRE(within(sampler->cursor, (int64_t)sampler->count + 1) &&
                    (!sampler->count ||
                     (sampler->times && sampler->values && !has_nan(sampler->times, sampler->count))),
                "recording %d is out of range, or has a time that is NaN", s);
    }
    return CR_OK;
}

static cr_status check_traces(const cr_model *model, cr_error *err)
{
    for (int32_t k = 0; k < model->trace_count; k++) {
        const cr_trace *trace = &model->traces[k];
        REQUIRE(trace->every > 0 && trace->width >= 0, "trace %d has no interval", k);
        for (int32_t column = 0; trace->first_term && column < trace->width; column++)
            REQUIRE(trace->first_term[column] >= 0 &&
                        trace->first_term[column + 1] >= trace->first_term[column],
                    "the terms of trace %d are out of order", k);
    }
    return CR_OK;
}

/* Comes last, since it trusts every table's shape. */
static cr_status check_refs(const cr_model *model, cr_error *err)
{
    CR_EACH_REF (at, model) {
        if (at.role == CR_ROLE_PROCESS)
            REQUIRE(is_process(model, at.ref->owner, at.ref->index),
                    "sources: source %d is not a point process or an artificial cell", at.row);
        else if (at.role == CR_ROLE_POINTER)
            REQUIRE(is_valid_ref(model, at), "mechanism %s: a POINTER of instance %d is out of range",
                    model->mechanisms[at.table - CR_TABLE_INSTANCES].name, at.row);
        else
            REQUIRE(is_valid_ref(model, at), "%s: %s %d names a variable that is out of range",
                    cr_tables[at.table].name, at.table == CR_TABLE_SOURCES ? "detector" : "row", at.row);
    }
    return CR_OK;
}

cr_status cr_model_validate(const cr_model *model, cr_error *err)
{
    CR_TRY(check_settings(model, err));
    CR_TRY(check_nodes(&model->nodes, err));
    CR_TRY(cr_model_check_tables(model, CR_TABLES_THROUGH(CR_TABLE_PENDING_RULE_SPIKES), "validation", err));
    cr_arena scratch = {0};
    cr_status status = check_mechanisms(model, &scratch, err);
    cr_arena_release(&scratch);
    CR_TRY(status);
    CR_TRY(check_connections(model, err));
    CR_TRY(check_sources(model, err));
    CR_TRY(check_events(model, err));
    CR_TRY(cr_projections_validate(model, err));
    CR_TRY(check_play_records(model, err));
    CR_TRY(check_traces(model, err));
    return check_refs(model, err);
}
