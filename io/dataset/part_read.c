/* Reads a range of blocks from one HDF5 file into a model, checking each index as it turns from a row of the
 * file into one of the model. See docs/formats.md. */
#include "io/dataset/part.h"

#include "coreengine/base/containers.h"
#include "coreengine/model/builtin_mods.h"
#include "coreengine/model/tables.h"

#include <math.h>
#include <string.h>

enum { MAX_COLUMNS = 1 << 24, MAX_MECHANISMS = 10000 };

/* The rows of a table that are being read. */
typedef struct {
    const char *name;
    int32_t total, first, count;
} table;

typedef struct {
    cr_h5 *h5;
    cr_model *model;
    int32_t block_count, first_block, end_block;
    table *tables; /* by cr_table */
    cr_map gids;   /* to the model's sources, those of other ranks included */
} reader;

#define KEEP(r, t, type, count)                                                                              \
    ((type *)cr_h5_alloc((r)->h5, &(r)->model->arena, (t)->name, (count), sizeof(type)))

const double *cr_part_costs(cr_h5 *h5, int32_t *block_count)
{
    static const double whole = 1;
    *block_count = 1;
    if (!cr_h5_has(h5, "block_cost"))
        return &whole;
    int32_t count = 0;
    const double *costs = cr_h5_get_all(h5, &h5->arena, "block_cost", CR_H5_F64, &count);
    if (!count)
        cr_h5_fail(h5, "block_cost", "is empty");
    for (int32_t b = 0; b < count; b++)
        if (!(costs[b] >= 0 && costs[b] <= 1e100))
            cr_h5_fail(h5, "block_cost", "row %d is %g", b, costs[b]);
    *block_count = cr_h5_ok(h5) ? count : 1;
    return cr_h5_ok(h5) ? costs : &whole;
}

static const char *name_of(const reader *r, const table *t, const char *column)
{
    return cr_h5_name(r->h5, "%s/%s", t->name, column);
}

static table whole_table(const reader *r, const char *name)
{
    int32_t total =
        cr_h5_has(r->h5, name) ? (int32_t)cr_h5_integer(r->h5, name, "count", 0, INT32_MAX - 1) : 0;
    return (table){name, total, 0, total};
}

static table open_table(const reader *r, const char *name)
{
    cr_h5 *h5 = r->h5;
    table t = whole_table(r, name);
    const char *blocks = name_of(r, &t, "blocks");
    int32_t whole[] = {0, t.total}, length = 2;
    const int32_t *starts = whole;
    if (cr_h5_has(h5, blocks) || (t.total && r->block_count > 1))
        starts = cr_h5_get_all(h5, &h5->arena, blocks, CR_H5_I32, &length);
    else if (!t.total)
        return t;
    bool valid = length - 1 == r->block_count && starts && starts[0] == 0 && starts[length - 1] == t.total;
    for (int32_t b = 1; valid && b < length; b++)
        valid = starts[b] >= starts[b - 1];
    if (!valid) {
        cr_h5_fail(h5, blocks, "must have %d entries that rise from 0 to the count, %d", r->block_count + 1,
                   t.total);
        return (table){.name = name};
    }
    t.first = starts[r->first_block];
    t.count = starts[r->end_block] - t.first;
    return t;
}

/* Checks that a column has `width` values for each row of its table. With a width of 1 it may be a scalar. */
static void check_shape(const reader *r, const table *t, const char *name, int32_t width)
{
    cr_h5_shape shape = cr_h5_measure(r->h5, name);
    int64_t found = shape.rank > 1 ? shape.dims[1] : 1;
    if (shape.rank && shape.dims[0] != t->total)
        cr_h5_fail(r->h5, name, "has the wrong shape: %lld rows, but the table's count is %d",
                   (long long)shape.dims[0], t->total);
    if (shape.rank > 2 || found != width)
        cr_h5_fail(r->h5, name, "has the wrong shape: it must have %d value%s a row", width,
                   width == 1 ? "" : "s");
}

/* NULL only after a failure. `fallback` is NaN for a column that is required. */
static void *get_column(const reader *r, cr_arena *arena, const table *t, const char *column, cr_h5_type type,
                        int32_t width, double fallback)
{
    const char *name = name_of(r, t, column);
    bool stored = cr_h5_has(r->h5, name) || (t->total && isnan(fallback));
    if (stored && t->total)
        check_shape(r, t, name, width);
    void *values = cr_h5_alloc(r->h5, arena, name, (int64_t)t->count * width, cr_h5_size(type));
    if (values && stored && t->count)
        cr_h5_get(r->h5, name, type, t->first, t->count, values);
    for (int32_t k = 0; values && !stored && fallback != 0 && k < t->count; k++)
        if (type == CR_H5_F64)
            ((double *)values)[k] = fallback;
        else
            ((int32_t *)values)[k] = (int32_t)fallback;
    return cr_h5_ok(r->h5) ? values : NULL;
}

static int32_t *get_integers(const reader *r, const table *t, const char *column, double fallback)
{
    return get_column(r, &r->model->arena, t, column, CR_H5_I32, 1, fallback);
}

static double *get_reals(const reader *r, const table *t, const char *column)
{
    return get_column(r, &r->model->arena, t, column, CR_H5_F64, 1, NAN);
}

static double *get_at_least(const reader *r, const table *t, const char *column, double min)
{
    double *values = get_reals(r, t, column);
    for (int32_t k = 0; values && k < t->count && cr_h5_ok(r->h5); k++)
        if (!(values[k] >= min) || isinf(values[k]))
            cr_h5_fail(r->h5, name_of(r, t, column), "row %d is %g, but must be finite%s", t->first + k,
                       values[k], min == 0 ? " and not negative" : "");
    return values;
}

static void *get_structs(const reader *r, cr_arena *arena, const table *t, const cr_column *columns,
                         size_t stride)
{
    for (const cr_column *c = columns; t->total && c->name; c++)
        if (isnan(c->fallback))
            check_shape(r, t, name_of(r, t, c->name), c->width);
    char *rows = cr_h5_alloc(r->h5, arena, t->name, t->count, stride);
    for (const cr_column *c = columns; rows && c->name; c++) {
        CR_SCRATCH(scratch);
        size_t size = cr_h5_size(c->type) * (size_t)c->width;
        const char *packed = get_column(r, &scratch, t, c->name, c->type, c->width, c->fallback);
        for (size_t k = 0; packed && k < (size_t)t->count; k++)
            memcpy(rows + k * stride + c->offset, packed + k * size, size);
    }
    return cr_h5_ok(r->h5) ? rows : NULL;
}

/* Where in the file an index was read, for messages. */
typedef struct {
    const table *table;
    const char *column;
    int32_t row;
} place;

/* Turns a row of `target` into an index of the model. */
static int32_t rebase(const reader *r, place at, const table *target, int32_t row, bool optional)
{
    if (row >= target->first && row - target->first < target->count)
        return row - target->first;
    if (row != -1 || !optional)
        cr_h5_fail(r->h5, name_of(r, at.table, at.column), "row %d is %d, which is %s %s (%d rows)",
                   at.table->first + at.row, row,
                   row >= 0 && row < target->total ? "in another block of" : "out of range for", target->name,
                   target->total);
    return -1;
}

static int32_t rebase_instance(const reader *r, place at, int32_t mechanism, int32_t instance)
{
    const table all = {"mechanisms", r->model->mechanism_count, 0, r->model->mechanism_count};
    place owner = {at.table, strcmp(at.column, "instance") == 0 ? "mechanism" : at.column, at.row};
    if (mechanism < 0 || mechanism >= all.count)
        return rebase(r, owner, &all, mechanism, true);
    return rebase(r, at, &r->tables[CR_TABLE_INSTANCES + mechanism], instance, false);
}

static void rebase_refs(const reader *r)
{
    CR_EACH_REF (at, r->model) {
        cr_ref *ref = at.ref;
        const char *column = at.role == CR_ROLE_POINTER   ? "pointers"
                             : at.table == CR_TABLE_PLAYS ? "target"
                                                          : "ref";
        place from = {&r->tables[at.table], column, at.row};
        if (ref->owner >= 0 || ref->owner < CR_REF_NONE)
            ref->index = rebase_instance(r, from, ref->owner, ref->index);
        else if (cr_ref_table(*ref) >= 0)
            ref->index = rebase(r, from, &r->tables[cr_ref_table(*ref)], ref->index, false);
    }
}

static void read_nodes(const reader *r)
{
    const table *t = &r->tables[CR_TABLE_NODES];
    cr_nodes *nodes = &r->model->nodes;
    nodes->count = t->count;
    nodes->parent = get_integers(r, t, "parent", NAN);
    for (int32_t k = 0; nodes->parent && k < t->count && cr_h5_ok(r->h5); k++) {
        int32_t stored = nodes->parent[k];
        nodes->parent[k] = rebase(r, (place){t, "parent", k}, t, stored, true);
        if (nodes->parent[k] >= k)
            cr_h5_fail(r->h5, "nodes/parent", "row %d is %d, but a parent must come before its child",
                       t->first + k, stored);
    }
    nodes->a = get_at_least(r, t, "a", -INFINITY);
    nodes->b = get_at_least(r, t, "b", -INFINITY);
    nodes->area = get_at_least(r, t, "area", 0);
    nodes->v = get_at_least(r, t, "v", -INFINITY);
    nodes->diam = cr_h5_has(r->h5, "nodes/diam") ? get_at_least(r, t, "diam", 0) : NULL;
    nodes->i_membrane = cr_h5_has(r->h5, "nodes/i_membrane") ? get_reals(r, t, "i_membrane") : NULL;
}

static void read_field_list(const reader *r, const table *t, cr_mechanism *m)
{
    cr_h5 *h5 = r->h5;
    const char **names =
        cr_h5_get_strings(h5, &r->model->arena, name_of(r, t, "field_names"), &m->field_count);
    m->fields = KEEP(r, t, cr_field, m->field_count);
    cr_h5_has(h5, name_of(r, t, "fields"));
    for (int32_t f = 0; m->fields && f < m->field_count && cr_h5_ok(h5); f++) {
        const char *name = cr_h5_name(h5, "%s/fields/%s", t->name, names[f]);
        cr_h5_shape shape = cr_h5_measure(h5, name);
        int64_t length = shape.rank > 1 ? shape.dims[1] : 1;
        if (length < 1 || length > MAX_COLUMNS - m->column_count)
            cr_h5_fail(h5, name, "has the wrong shape: %lld values a row", (long long)length);
        else
            check_shape(r, t, name, (int32_t)length);
        m->fields[f] = (cr_field){names[f], cr_h5_ok(h5) ? (int32_t)length : 0};
        m->column_count += m->fields[f].length;
    }
}

static void read_fields(const reader *r, const table *t, cr_mechanism *m)
{
    size_t rows = (size_t)t->count;
    double *column = m->data = KEEP(r, t, double, (int64_t)t->count * m->column_count);
    for (int32_t f = 0; column && rows && f < m->field_count && cr_h5_ok(r->h5); f++) {
        CR_SCRATCH(scratch);
        size_t length = (size_t)m->fields[f].length;
        const char *name = cr_h5_name(r->h5, "%s/fields/%s", t->name, m->fields[f].name);
        double *stored = length == 1
                             ? column
                             : cr_h5_alloc(r->h5, &scratch, name, (int64_t)(rows * length), sizeof *stored);
        cr_h5_get(r->h5, name, CR_H5_F64, t->first, t->count, stored);
        for (size_t k = 0; stored && length > 1 && k < rows * length; k++)
            column[k % length * rows + k / length] = stored[k];
        column += rows * length;
    }
}

static void read_pointers(const reader *r, const table *t, cr_mechanism *m)
{
    cr_h5 *h5 = r->h5;
    const char *name = name_of(r, t, "pointers");
    if (!cr_h5_has(h5, name))
        return;
    cr_h5_shape shape = cr_h5_measure(h5, name);
    if (shape.rank != 3 || shape.dims[0] != t->total || shape.dims[1] > MAX_COLUMNS || shape.dims[2] != 3)
        cr_h5_fail(h5, name, "has the wrong shape: it must be (%d, pointers, 3)", t->total);
    m->pointer_count = cr_h5_ok(h5) ? (int32_t)shape.dims[1] : 0;
    size_t rows = (size_t)t->count, width = (size_t)m->pointer_count;
    cr_ref *stored = cr_h5_alloc(h5, &h5->arena, name, (int64_t)(rows * width), sizeof *stored);
    m->pointers = KEEP(r, t, cr_ref, (int64_t)(rows * width));
    cr_h5_get(h5, name, CR_H5_I32, t->first, t->count, stored);
    for (size_t k = 0; stored && m->pointers && k < rows * width && cr_h5_ok(h5); k++)
        m->pointers[k % width * rows + k / width] = stored[k];
}

static void read_description(const reader *r, const table *t, cr_mechanism *m)
{
    cr_h5 *h5 = r->h5;
    m->name = cr_h5_string(h5, &r->model->arena, t->name, "name");
    const char *kind = cr_h5_string(h5, &h5->arena, t->name, "kind");
    while (m->kind < CR_EXTRACELLULAR && strcmp(kind, cr_mechanism_kinds[m->kind]) != 0)
        m->kind++;
    if (strcmp(kind, cr_mechanism_kinds[m->kind]) != 0)
        cr_h5_fail(
            h5, t->name,
            "attribute kind is '%.40s', not density, point, artificial, ion, capacitance or extracellular",
            kind);
    if (m->kind == CR_ION)
        m->valence = cr_h5_real(h5, t->name, "valence");
    read_field_list(r, t, m);
    if (!cr_kind_has_text(m->kind))
        return;
    const char *name = name_of(r, t, "mod_text");
    int32_t count = 0;
    if (cr_h5_has(h5, name)) {
        const char **texts = cr_h5_get_strings(h5, &r->model->arena, name, &count);
        m->mod_text = count == 1 ? texts[0] : NULL;
    } else {
        m->mod_text = cr_builtin_mod_text(m->name, m->column_count);
    }
    if (!m->mod_text)
        cr_h5_fail(h5, name, "must be one string, the MOD text of %.100s", m->name);
}

static void read_mechanism(const reader *r, const table *t, cr_mechanism *m)
{
    m->count = t->count;
    read_description(r, t, m);
    m->node = m->kind == CR_ARTIFICIAL ? NULL : get_integers(r, t, "node", NAN);
    for (int32_t k = 0; m->node && k < t->count && cr_h5_ok(r->h5); k++)
        m->node[k] = rebase(r, (place){t, "node", k}, &r->tables[CR_TABLE_NODES], m->node[k], false);
    read_fields(r, t, m);
    read_pointers(r, t, m);
    table ints = open_table(r, name_of(r, t, "opaque_ints"));
    table doubles = open_table(r, name_of(r, t, "opaque_doubles"));
    m->opaque_int_count = ints.count;
    m->opaque_ints = get_integers(r, &ints, "value", NAN);
    m->opaque_double_count = doubles.count;
    m->opaque_doubles = get_reals(r, &doubles, "value");
}

static void open_tables(reader *r)
{
    cr_h5 *h5 = r->h5;
    int32_t count = 0;
    cr_h5_has(h5, "mechanisms");
    while (count < MAX_MECHANISMS && cr_h5_has(h5, cr_h5_name(h5, "mechanisms/%d", count)))
        count++;
    r->tables = cr_h5_alloc(h5, &h5->arena, "mechanisms", CR_TABLE_INSTANCES + count, sizeof(table));
    r->model->mechanisms = cr_h5_alloc(h5, &r->model->arena, "mechanisms", count, sizeof(cr_mechanism));
    r->model->mechanism_count = r->tables && r->model->mechanisms ? count : 0;
    for (int32_t t = 0; r->tables && t <= CR_TABLE_TRANSFER_TARGETS; t++)
        if (t != CR_TABLE_MECHANISMS && t != CR_TABLE_GLOBALS) /* these two are groups of another form */
            r->tables[t] = open_table(r, cr_tables[t].name);
    for (int32_t m = 0; m < r->model->mechanism_count; m++)
        r->tables[CR_TABLE_INSTANCES + m] = open_table(r, cr_h5_name(h5, "mechanisms/%d", m));
}

/* The source that has `gid`; the next free index if this is the first time it is named. */
static int32_t source_of_gid(reader *r, int32_t gid, int32_t next)
{
    int32_t source = cr_map_add(&r->gids, &r->h5->arena, gid, next);
    if (source < 0 && cr_h5_ok(r->h5))
        r->h5->status = cr_arena_check(&r->h5->arena, "the gids", r->h5->err);
    return source;
}

static cr_source *read_sources(reader *r)
{
    const table *t = &r->tables[CR_TABLE_SOURCES];
    cr_source *sources = get_structs(r, &r->h5->arena, t, cr_source_columns, sizeof *sources);
    for (int32_t k = 0; sources && k < t->count && cr_h5_ok(r->h5); k++) {
        cr_source *s = &sources[k];
        if ((uint32_t)s->kind > CR_SOURCE_EXTERNAL)
            cr_h5_fail(r->h5, "sources/kind", "row %d is %d, not 0, 1 or 2", t->first + k, (int)s->kind);
        if (s->gid < -1 || (s->gid >= 0 && source_of_gid(r, s->gid, k) != k))
            cr_h5_fail(r->h5, "sources/gid", "row %d is %d, which is negative or used twice", t->first + k,
                       s->gid);
        if (s->kind == CR_SOURCE_EXTERNAL)
            s->ref = (cr_ref){CR_REF_NONE, 0, 0};
    }
    return sources;
}

/* Gids that no source here has become external sources, after the others. */
static void link_sources(reader *r, const cr_source *stored)
{
    const table *t = &r->tables[CR_TABLE_CONNECTIONS];
    cr_model *model = r->model;
    CR_SCRATCH(scratch);
    int32_t *source = model->connections.source = get_integers(r, t, "source", -1);
    const int32_t *gid = get_column(r, &scratch, t, "gid", CR_H5_I32, 1, -1);
    const table *own = &r->tables[CR_TABLE_SOURCES];
    int32_t count = own->count;
    for (int32_t k = 0; gid && source && k < t->count && cr_h5_ok(r->h5); k++) {
        if (gid[k] < -1 || (gid[k] >= 0 && source[k] != -1))
            cr_h5_fail(r->h5, "connections/gid", "row %d is %d, but must be a gid, or -1 if `source` is used",
                       t->first + k, gid[k]);
        source[k] = gid[k] < 0 ? rebase(r, (place){t, "source", k}, own, source[k], true)
                               : source_of_gid(r, gid[k], count);
        count += source[k] == count;
    }
    model->sources = KEEP(r, own, cr_source, count);
    if (model->sources && stored && gid && source) {
        model->source_count = count;
        memcpy(model->sources, stored, (size_t)own->count * sizeof *stored);
        for (int32_t k = 0; k < t->count; k++)
            if (source[k] >= own->count)
                model->sources[source[k]] =
                    (cr_source){.kind = CR_SOURCE_EXTERNAL, .gid = gid[k], .ref = {CR_REF_NONE, 0, 0}};
    }
}

static void read_connections(const reader *r)
{
    const table *t = &r->tables[CR_TABLE_CONNECTIONS];
    cr_connections *c = &r->model->connections;
    c->count = t->count;
    c->delay = get_at_least(r, t, "delay", 0);
    c->mechanism = get_integers(r, t, "mechanism", NAN);
    c->instance = get_integers(r, t, "instance", NAN);
    c->place = cr_h5_has(r->h5, "connections/place") ? get_integers(r, t, "place", NAN) : NULL;
    c->weights = get_reals(r, &r->tables[CR_TABLE_WEIGHTS], "value");
    c->first_weight = KEEP(r, t, int32_t, (int64_t)t->count + 1);
    CR_SCRATCH(scratch);
    const int32_t *counts = get_column(r, &scratch, t, "weight_count", CR_H5_I32, 1, 1);
    int64_t weights = 0;
    for (int32_t k = 0; counts && c->first_weight && c->instance && c->mechanism && k < t->count; k++) {
        c->instance[k] = rebase_instance(r, (place){t, "instance", k}, c->mechanism[k], c->instance[k]);
        if (counts[k] < 1)
            cr_h5_fail(r->h5, "connections/weight_count", "row %d is %d", t->first + k, counts[k]);
        c->first_weight[k + 1] = (int32_t)(weights += counts[k]);
    }
    if (weights != r->tables[CR_TABLE_WEIGHTS].count)
        cr_h5_fail(r->h5, "connections/weight_count", "adds up to %lld, but there are %d weights",
                   (long long)weights, r->tables[CR_TABLE_WEIGHTS].count);
}

/* Adds a PatternStim's spikes as events. A spike is skipped if these blocks neither have its source nor
 * listen to it. */
static void add_inputs(const reader *r, const table *t)
{
    cr_model *model = r->model;
    const table *sources = &r->tables[CR_TABLE_SOURCES],
                all_sources = {"sources", sources->total, 0, sources->total};
    const cr_input *inputs = get_structs(r, &r->h5->arena, t, cr_input_columns, sizeof *inputs);
    for (int32_t k = 0; inputs && model->events && k < t->count && cr_h5_ok(r->h5); k++) {
        int32_t source = cr_map_get(&r->gids, inputs[k].gid);
        if (inputs[k].gid < 0) {
            source =
                rebase(r, (place){t, "source", k}, &all_sources, inputs[k].source, false) - sources->first;
            source = source < sources->count ? source : -1;
        }
        if (source >= 0)
            model->events[model->event_count++] = (cr_event){
                .kind = CR_EVENT_SPIKE, .index = source, .time = inputs[k].time, .sent = inputs[k].time};
    }
}

/* For each row of `owners`, its row of the table `name`, or NULL. Returns NULL after a failure. */
static const cr_sending **read_sendings(const reader *r, const table *owners, const char *name)
{
    table t = open_table(r, name);
    const cr_sending *rows = get_structs(r, &r->model->arena, &t, cr_sending_columns, sizeof *rows);
    const bool *marks = get_column(r, &r->h5->arena, owners, "has_lineage", CR_H5_BOOL, 1, 0);
    const cr_sending **of_owner =
        (const cr_sending **)cr_h5_alloc(r->h5, &r->h5->arena, name, owners->count, sizeof *of_owner);
    int32_t used = 0;
    for (int32_t k = 0; rows && marks && of_owner && k < owners->count; k++)
        if (marks[k] && used++ < t.count)
            of_owner[k] = &rows[used - 1];
    if (cr_h5_ok(r->h5) && used != t.count)
        cr_h5_fail(r->h5, name_of(r, owners, "has_lineage"), "marks %d rows, but %s has %d", used, name,
                   t.count);
    return cr_h5_ok(r->h5) ? of_owner : NULL;
}

static void read_events(const reader *r)
{
    table t = r->tables[CR_TABLE_EVENTS], inputs = whole_table(r, "inputs");
    const cr_event *stored = get_structs(r, &r->h5->arena, &t, cr_event_columns, sizeof *stored);
    if ((int64_t)t.count + inputs.count > INT32_MAX)
        cr_h5_fail(r->h5, "inputs", "are too many for one rank");
    const cr_sending **sendings = read_sendings(r, &t, "event_lineages");
    cr_event *events = r->model->events = KEEP(r, &t, cr_event, (int64_t)t.count + inputs.count);
    for (int32_t k = 0; stored && sendings && events && k < t.count && cr_h5_ok(r->h5); k++) {
        cr_event *e = &events[r->model->event_count++];
        *e = stored[k];
        e->lineage = sendings[k] ? &sendings[k]->lineage : NULL;
        bool self = e->kind == CR_EVENT_SELF;
        if (!self && e->kind != CR_EVENT_CONNECTION)
            cr_h5_fail(r->h5, "events/kind", "row %d is %d, not 0 or 1", t.first + k, (int)e->kind);
        if (self && e->mechanism == -1)
            cr_h5_fail(r->h5, "events/mechanism", "row %d is -1, but a self event needs a target",
                       t.first + k);
        e->index = rebase(r, (place){&t, "connection", k}, &r->tables[CR_TABLE_CONNECTIONS], e->index, self);
        if (self)
            e->instance = rebase_instance(r, (place){&t, "instance", k}, e->mechanism, e->instance);
    }
    add_inputs(r, &inputs);
}

/* Reads rows of play_series, once for all plays that name the same ones. */
static double *get_series(const reader *r, const table *all, cr_map *known, cr_list *kept, int32_t first,
                          int32_t count)
{
    cr_h5 *h5 = r->h5;
    if (first < 0 || count < 0 || count > all->total - first) {
        cr_h5_fail(h5, "plays", "%d points from row %d do not lie in play_series", count, first);
        return NULL;
    }
    uint64_t key = (uint64_t)first << 32 | (uint32_t)count;
    int32_t at = cr_map_get(known, key);
    if (at >= 0 && kept->items)
        return CR_ITEM(*kept, double *, at);
    double *series = get_reals(r, &(table){all->name, all->total, first, count}, "value");
    cr_map_put(known, &h5->arena, key, (int32_t)kept->count);
    CR_APPEND(kept, &h5->arena, double *, series);
    if (cr_h5_ok(h5))
        h5->status = cr_arena_check(&h5->arena, "the plays", h5->err);
    return series;
}

static void read_play_series(const reader *r, const table *t, cr_play *plays)
{
    table all = whole_table(r, "play_series");
    cr_h5_has(r->h5, name_of(r, &all, "value")); /* known, also to a rank without plays */
    const int32_t *times = get_integers(r, t, "first_time", NAN),
                  *values = get_integers(r, t, "first_value", NAN);
    cr_map known = {0};
    cr_list kept = {0};
    for (int32_t k = 0; plays && times && values && k < t->count && cr_h5_ok(r->h5); k++) {
        plays[k].times = get_series(r, &all, &known, &kept, times[k], plays[k].count);
        if (cr_h5_ok(r->h5))
            plays[k].values = get_series(r, &all, &known, &kept, values[k], plays[k].count);
    }
}

static void read_plays(const reader *r)
{
    table t = r->tables[CR_TABLE_PLAYS], points = open_table(r, "play_points"),
          jumps = open_table(r, "play_jumps");
    cr_play *plays = r->model->plays = get_structs(r, &r->model->arena, &t, cr_play_columns, sizeof *plays);
    const cr_sending **sendings = read_sendings(r, &t, "play_lineages");
    for (int32_t p = 0; plays && sendings && p < t.count; p++)
        plays[p].sending = sendings[p] ? *sendings[p] : (cr_sending){0};
    double *times = get_reals(r, &points, "time"), *values = get_reals(r, &points, "value");
    int32_t *indices = get_integers(r, &jumps, "point", NAN);
    int32_t point = 0, jump = 0, k = 0;
    bool shared = cr_h5_has(r->h5, "play_series");
    for (; plays && times && values && indices && k < t.count; k++) {
        cr_play *play = &plays[k];
        int32_t own = shared ? 0 : play->count;
        if (own < 0 || own > points.count - point || play->jump_count < 0 ||
            play->jump_count > jumps.count - jump)
            break;
        play->times = times + point;
        play->values = values + point;
        play->jumps = play->jump_count ? indices + jump : NULL;
        point += own;
        jump += play->jump_count;
    }
    if (k < t.count || point < points.count || jump < jumps.count)
        cr_h5_fail(r->h5, "plays", "point_count and jump_count must add up to play_points and play_jumps");
    if (shared)
        read_play_series(r, &t, plays);
    r->model->play_count = k;
}

static cr_transfer *read_transfers(const reader *r, const table *t, int32_t *count)
{
    *count = t->count;
    return get_structs(r, &r->model->arena, t, cr_transfer_columns, sizeof(cr_transfer));
}

static void read_globals(const reader *r)
{
    cr_h5 *h5 = r->h5;
    cr_model *model = r->model;
    size_t first = 0, count = cr_h5_contents(h5, "globals", &first);
    model->globals = cr_h5_alloc(h5, &model->arena, "globals", (int64_t)count, sizeof(cr_global));
    for (size_t k = 0; model->globals && k < count && cr_h5_ok(h5); k++) {
        const char *path = h5->links[first + k].name, *name = path + strlen("globals/");
        cr_global *global = &model->globals[model->global_count++];
        char *copy = cr_h5_alloc(h5, &model->arena, path, (int64_t)strlen(name) + 1, 1);
        global->name = copy ? memcpy(copy, name, strlen(name) + 1) : "";
        global->values = cr_h5_get_all(h5, &model->arena, path, CR_H5_F64, &global->length);
    }
}

void cr_part_read(cr_h5 *h5, int32_t block_count, int32_t first, int32_t end, cr_model *model)
{
    reader r = {.h5 = h5, .model = model, .block_count = block_count, .first_block = first, .end_block = end};
    open_tables(&r);
    if (!r.tables)
        return;
    read_globals(&r);
    read_nodes(&r);
    for (int32_t m = 0; m < model->mechanism_count && cr_h5_ok(h5); m++)
        read_mechanism(&r, &r.tables[CR_TABLE_INSTANCES + m], &model->mechanisms[m]);
    read_connections(&r);
    link_sources(&r, read_sources(&r));
    read_events(&r);
    model->scalar_count = r.tables[CR_TABLE_SCALARS].count;
    model->scalars = get_reals(&r, &r.tables[CR_TABLE_SCALARS], "value");
    read_plays(&r);
    model->transfer_sources =
        read_transfers(&r, &r.tables[CR_TABLE_TRANSFER_SOURCES], &model->transfer_source_count);
    model->transfer_targets =
        read_transfers(&r, &r.tables[CR_TABLE_TRANSFER_TARGETS], &model->transfer_target_count);
    if (cr_h5_ok(h5))
        rebase_refs(&r);
    cr_h5_refuse_unknown(h5);
}
