/* Writes a model's tables into one HDF5 file, with their rows sorted by block. See docs/formats.md. */
#include "io/dataset/part.h"

#include "coreengine/model/extracellular.h"
#include "coreengine/model/ion_style.h"
#include "coreengine/model/partition.h"
#include "coreengine/model/series.h"

#include <string.h>

typedef struct {
    cr_h5 *h5;
    const cr_model *model;
    int version; /* of the format */
    cr_partition blocks;
    cr_arena scratch; /* of the table being written */
    const char *table;
    int32_t rows;
} writer;

#define ROOM(w, type, count) ((type *)cr_h5_alloc((w)->h5, &(w)->scratch, (w)->table, (count), sizeof(type)))

static const char *name_of(const writer *w, const char *column)
{
    return cr_h5_name(w->h5, "%s/%s", w->table, column);
}

/* `starts` is NULL for a table without blocks. */
static void begin_table(writer *w, const char *name, int32_t rows, const int32_t *starts)
{
    w->table = name;
    w->rows = rows;
    cr_h5_group(w->h5, name);
    cr_h5_set_integer(w->h5, name, "count", rows);
    if (starts)
        cr_h5_put(w->h5, name_of(w, "blocks"), CR_H5_I32, (cr_h5_shape){1, {w->blocks.count + 1}}, starts);
}

/* Begins one of the model's tables. False if there is nothing to write. */
static bool begin_ordered(writer *w, cr_table table)
{
    const cr_ordering *ordering = &w->blocks.tables[table];
    cr_arena_release(&w->scratch);
    if (ordering->count)
        begin_table(w, cr_tables[table].name, ordering->count, ordering->starts);
    return ordering->count && cr_h5_ok(w->h5);
}

/* Writes a column of the current table; as a scalar if all its rows are equal. */
static void put_column(const writer *w, const char *column, cr_h5_type type, int32_t width,
                       const void *values)
{
    if (!cr_h5_ok(w->h5) || !values)
        return;
    size_t size = cr_h5_size(type);
    cr_h5_shape shape = {width > 1 ? 2 : 1, {w->rows, width}};
    if (width == 1 && w->rows &&
        memcmp(values, (const char *)values + size, (size_t)(w->rows - 1) * size) == 0)
        shape.rank = 0;
    cr_h5_put(w->h5, name_of(w, column), type, shape, values);
}

/* Entry j of item k is values[j * rows + k]. */
static void put_reals(const writer *w, const char *column, const double *values, int32_t width,
                      const int32_t *order)
{
    CR_SCRATCH(arena);
    size_t rows = (size_t)w->rows;
    double *sorted = cr_h5_alloc(w->h5, &arena, column, (int64_t)rows * width, sizeof *sorted);
    for (size_t r = 0; sorted && values && r < rows; r++)
        for (size_t j = 0; j < (size_t)width; j++)
            sorted[r * (size_t)width + j] = values[j * rows + (size_t)order[r]];
    put_column(w, column, CR_H5_F64, width, sorted);
}

static void put_structs(writer *w, const cr_column *columns, const void *rows, size_t stride)
{
    char *packed = cr_h5_alloc(w->h5, &w->scratch, w->table, w->rows, stride);
    for (const cr_column *c = columns; rows && packed && c->name; c++) {
        size_t size = cr_h5_size(c->type) * (size_t)c->width;
        for (size_t r = 0; r < (size_t)w->rows; r++)
            memcpy(packed + r * size, (const char *)rows + r * stride + c->offset, size);
        if (c->since <= w->version)
            put_column(w, c->name, c->type, c->width, packed);
    }
}

static int32_t row_of(const cr_ordering *ordering, int32_t item)
{
    return item < 0 ? -1 : ordering->row[item];
}

static int32_t instance_row(const writer *w, int32_t mechanism, int32_t instance)
{
    return mechanism < 0 ? -1 : w->blocks.tables[CR_TABLE_INSTANCES + mechanism].row[instance];
}

/* The rows of a table of structs that has been begun, in the file's order and with the file's refs. */
static void *sorted_rows(writer *w, cr_table table)
{
    const cr_table_info *info = &cr_tables[table];
    char *rows = cr_h5_alloc(w->h5, &w->scratch, w->table, w->rows, info->row_size);
    for (int32_t r = 0; rows && r < w->rows; r++) {
        int32_t item = w->blocks.tables[table].order[r];
        char *row =
            memcpy(rows + (size_t)r * info->row_size, cr_table_row(w->model, table, item), info->row_size);
        cr_ref *ref = (cr_ref *)(row + info->ref_offset);
        bool unused = table == CR_TABLE_SOURCES && w->model->sources[item].kind == CR_SOURCE_EXTERNAL;
        if (info->role != CR_ROLE_NONE)
            *ref = unused ? (cr_ref){CR_REF_NONE, 0, 0} : cr_partition_ref(&w->blocks, *ref);
    }
    return rows;
}

static void write_structs(writer *w, cr_table table, const cr_column *columns)
{
    if (begin_ordered(w, table))
        put_structs(w, columns, sorted_rows(w, table), cr_tables[table].row_size);
}

static void write_values(writer *w, cr_table table, const double *values)
{
    if (begin_ordered(w, table))
        put_reals(w, "value", values, 1, w->blocks.tables[table].order);
}

static void put_nodes_of(writer *w, const char *column, const int32_t *nodes, const int32_t *order)
{
    int32_t *rows = ROOM(w, int32_t, w->rows);
    for (int32_t r = 0; rows && r < w->rows; r++)
        rows[r] = row_of(&w->blocks.tables[CR_TABLE_NODES], nodes[order[r]]);
    put_column(w, column, CR_H5_I32, 1, rows);
}

static void write_nodes(writer *w)
{
    const cr_nodes *nodes = &w->model->nodes;
    const int32_t *order = w->blocks.tables[CR_TABLE_NODES].order;
    if (!begin_ordered(w, CR_TABLE_NODES))
        return;
    put_nodes_of(w, "parent", nodes->parent, order);
    const char *const names[] = {"a", "b", "area", "v", "diam", "i_membrane"};
    const double *const columns[] = {nodes->a, nodes->b,    nodes->area,
                                     nodes->v, nodes->diam, nodes->i_membrane};
    for (size_t k = 0; k < sizeof names / sizeof *names; k++)
        if (columns[k])
            put_reals(w, names[k], columns[k], 1, order);
}

/* Opaque data cannot be split, so all of it goes with the one block that has the mechanism's instances. */
static void write_opaque(writer *w, const char *name, const cr_ordering *instances, cr_h5_type type,
                         const void *values, int32_t count)
{
    int32_t *starts = ROOM(w, int32_t, w->blocks.count + 1);
    if (!count || !instances->count || !starts)
        return;
    for (int32_t b = 0; b <= w->blocks.count; b++)
        starts[b] = instances->starts[b] ? count : 0;
    begin_table(w, name, count, starts);
    put_column(w, "value", type, 1, values);
}

static void write_pointers(writer *w, const cr_mechanism *m, const int32_t *order)
{
    size_t rows = (size_t)m->count, width = (size_t)m->pointer_count;
    cr_ref *refs = ROOM(w, cr_ref, (int64_t)(rows * width));
    for (size_t r = 0; refs && r < rows; r++)
        for (size_t p = 0; p < width; p++)
            refs[r * width + p] = cr_partition_ref(&w->blocks, m->pointers[p * rows + (size_t)order[r]]);
    cr_h5_put(w->h5, name_of(w, "pointers"), CR_H5_I32, (cr_h5_shape){3, {m->count, m->pointer_count, 3}},
              refs);
}

static void write_mechanism(writer *w, int32_t index)
{
    cr_h5 *h5 = w->h5;
    const cr_mechanism *m = &w->model->mechanisms[index];
    const cr_ordering *instances = &w->blocks.tables[CR_TABLE_INSTANCES + index];
    const char *table = cr_h5_name(h5, "mechanisms/%d", index);
    cr_arena_release(&w->scratch);
    begin_table(w, table, m->count, instances->starts);
    cr_h5_set_string(h5, table, "name", m->name);
    cr_h5_set_string(h5, table, "kind", cr_mechanism_kinds[m->kind]);
    if (m->kind == CR_ION)
        cr_h5_set_real(h5, table, "valence", m->valence);
    if (m->mod_text)
        cr_h5_put_strings(h5, name_of(w, "mod_text"), &m->mod_text, 1);
    if (m->kind != CR_ARTIFICIAL)
        put_nodes_of(w, "node", m->node, instances->order);
    const char **names = ROOM(w, const char *, m->field_count);
    for (int32_t f = 0, column = 0; names && f < m->field_count; column += m->fields[f++].length) {
        names[f] = m->fields[f].name;
        put_reals(w, cr_h5_name(h5, "fields/%s", names[f]),
                  m->count ? m->data + (size_t)column * (size_t)m->count : NULL, m->fields[f].length,
                  instances->order);
    }
    if (names)
        cr_h5_put_strings(h5, name_of(w, "field_names"), names, m->field_count);
    if (m->pointer_count)
        write_pointers(w, m, instances->order);
    write_opaque(w, cr_h5_name(h5, "%s/opaque_ints", table), instances, CR_H5_I32, m->opaque_ints,
                 m->opaque_int_count);
    write_opaque(w, cr_h5_name(h5, "%s/opaque_doubles", table), instances, CR_H5_F64, m->opaque_doubles,
                 m->opaque_double_count);
}

/* How the file names a source: by its gid, or by its row if it has none. */
static cr_input stored_source(const writer *w, int32_t source)
{
    int32_t gid = source < 0 ? -1 : w->model->sources[source].gid;
    return (cr_input){.gid = gid,
                      .source = gid < 0 ? row_of(&w->blocks.tables[CR_TABLE_SOURCES], source) : -1};
}

/* Begins a table whose rows belong to those of `owners`, row r having those from first[r] on. */
static void begin_dependent(writer *w, const char *name, const cr_ordering *owners, const int32_t *first)
{
    int32_t *starts = ROOM(w, int32_t, w->blocks.count + 1);
    for (int32_t b = 0; starts && b <= w->blocks.count; b++)
        starts[b] = first[owners->starts[b]];
    begin_table(w, name, first[owners->count], starts);
}

static void write_connections(writer *w)
{
    const cr_connections *c = &w->model->connections;
    const int32_t *order = w->blocks.tables[CR_TABLE_CONNECTIONS].order;
    int32_t *column = begin_ordered(w, CR_TABLE_CONNECTIONS) ? ROOM(w, int32_t, c->count) : NULL;
    if (!column)
        return;
    for (int32_t r = 0; r < c->count; r++)
        column[r] = stored_source(w, c->source[order[r]]).gid;
    put_column(w, "gid", CR_H5_I32, 1, column);
    for (int32_t r = 0; r < c->count; r++)
        column[r] = stored_source(w, c->source[order[r]]).source;
    put_column(w, "source", CR_H5_I32, 1, column);
    for (int32_t r = 0; r < c->count; r++)
        column[r] = c->mechanism[order[r]];
    put_column(w, "mechanism", CR_H5_I32, 1, column);
    for (int32_t r = 0; r < c->count; r++)
        column[r] = instance_row(w, column[r], c->instance[order[r]]);
    put_column(w, "instance", CR_H5_I32, 1, column);
    for (int32_t r = 0; r < c->count; r++)
        column[r] = c->first_weight[order[r] + 1] - c->first_weight[order[r]];
    put_column(w, "weight_count", CR_H5_I32, 1, column);
    for (int32_t r = 0; c->place && r < c->count; r++)
        column[r] = c->place[order[r]];
    put_column(w, "place", CR_H5_I32, 1, c->place ? column : NULL);
    put_reals(w, "delay", c->delay, 1, order);
    write_values(w, CR_TABLE_WEIGHTS, c->weights);
}

/* Marks the rows of the current table that have a sending, and writes those as the table `name`. `first`
 * counts the sendings before each row. */
static void write_sendings(writer *w, const char *name, cr_table owners, const int32_t *first,
                           const cr_sending *sendings)
{
    bool *marks = first[w->rows] ? ROOM(w, bool, w->rows) : NULL;
    if (!marks)
        return;
    for (int32_t r = 0; r < w->rows; r++)
        marks[r] = first[r + 1] > first[r];
    put_column(w, "has_lineage", CR_H5_BOOL, 1, marks);
    const char *table = w->table;
    int32_t rows = w->rows;
    begin_dependent(w, name, &w->blocks.tables[owners], first);
    put_structs(w, cr_sending_columns, sendings, sizeof *sendings);
    w->table = table;
    w->rows = rows;
}

static void write_events(writer *w)
{
    if (!begin_ordered(w, CR_TABLE_EVENTS))
        return;
    cr_event *rows = sorted_rows(w, CR_TABLE_EVENTS);
    for (int32_t r = 0; rows && r < w->rows; r++) {
        cr_event *e = &rows[r];
        e->index = row_of(&w->blocks.tables[CR_TABLE_CONNECTIONS], e->index);
        e->mechanism = e->kind == CR_EVENT_SELF ? e->mechanism : -1;
        e->instance = instance_row(w, e->mechanism, e->instance);
    }
    put_structs(w, cr_event_columns, rows, sizeof *rows);
    int32_t *first = rows ? ROOM(w, int32_t, w->rows + 1) : NULL;
    for (int32_t r = 0; first && r < w->rows; r++)
        first[r + 1] = first[r] + (rows[r].lineage != NULL);
    cr_sending *sendings = first ? ROOM(w, cr_sending, first[w->rows]) : NULL;
    for (int32_t r = 0; sendings && r < w->rows; r++)
        if (rows[r].lineage)
            sendings[first[r]] = (cr_sending){rows[r].sent, *rows[r].lineage};
    if (sendings)
        write_sendings(w, "event_lineages", CR_TABLE_EVENTS, first, sendings);
}

static void write_inputs(writer *w)
{
    const cr_model *model = w->model;
    if (model->event_count == w->blocks.tables[CR_TABLE_EVENTS].count)
        return;
    begin_table(w, "inputs", model->event_count - w->blocks.tables[CR_TABLE_EVENTS].count, NULL);
    cr_input *rows = ROOM(w, cr_input, w->rows);
    for (int32_t k = 0, r = 0; rows && k < model->event_count; k++)
        if (model->events[k].kind == CR_EVENT_SPIKE) {
            rows[r] = stored_source(w, model->events[k].index);
            rows[r++].time = model->events[k].time;
        }
    put_structs(w, cr_input_columns, rows, sizeof *rows);
}

/* Fills the set with the plays' series, and says whether sharing them saves enough to be worth version 2. */
static bool shares_series(cr_series_set *set, const cr_model *model)
{
    enum { WORTH_SAVING = 1024 };
    int64_t apart = 0;
    for (int32_t k = 0; k < model->play_count; k++)
        apart += 2 * (int64_t)model->plays[k].count;
    cr_series_add_plays(set, model->plays, model->play_count);
    return set->arena->refused || apart - set->size >= WORTH_SAVING;
}

static bool orders_ties(const cr_model *model)
{
    bool orders = model->connections.place != NULL;
    for (int32_t k = 0; k < model->source_count; k++)
        orders |= model->sources[k].origin != 0;
    for (int32_t k = 0; k < model->event_count; k++)
        orders |= model->events[k].origin || model->events[k].lineage;
    for (int32_t k = 0; k < model->play_count; k++)
        orders |= cr_is_known(&model->plays[k].sending);
    return orders;
}

int cr_part_version(const cr_model *model)
{
    CR_SCRATCH(scratch);
    if (cr_find_extracellular(model) >= 0 || orders_ties(model))
        return 2;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (cr_ion_has_celsius(&model->mechanisms[m]))
            return 2;
    return shares_series(&(cr_series_set){.arena = &scratch}, model) ? 2 : 1;
}

/* Where each play's points or jumps begin in their table. */
static int32_t *first_rows(writer *w, const cr_play *plays, bool of_jumps)
{
    int32_t *first = ROOM(w, int32_t, w->model->play_count + 1);
    for (int32_t r = 0; first && r < w->model->play_count; r++)
        if (__builtin_add_overflow(first[r], of_jumps ? plays[r].jump_count : plays[r].count, &first[r + 1]))
            cr_h5_fail(w->h5, "plays", "have too many points for one part");
    return cr_h5_ok(w->h5) ? first : NULL;
}

static void write_play_points(writer *w, const cr_play *plays)
{
    int32_t count = w->model->play_count, *first = first_rows(w, plays, false);
    if (!first)
        return;
    double *times = ROOM(w, double, first[count]), *values = ROOM(w, double, first[count]);
    for (int32_t r = 0; times && values && r < count; r++)
        for (int32_t k = 0; k < plays[r].count; k++) {
            times[first[r] + k] = plays[r].times[k];
            values[first[r] + k] = plays[r].values[k];
        }
    begin_dependent(w, "play_points", &w->blocks.tables[CR_TABLE_PLAYS], first);
    put_column(w, "time", CR_H5_F64, 1, times);
    put_column(w, "value", CR_H5_F64, 1, values);
}

static void write_play_series(writer *w, const cr_play *plays, cr_series_set *set)
{
    if (set->size >= INT32_MAX)
        cr_h5_fail(w->h5, "plays", "have too many points for one part");
    int32_t *times = ROOM(w, int32_t, w->rows), *values = ROOM(w, int32_t, w->rows);
    double *all = ROOM(w, double, set->size);
    if (!times || !values || !all)
        return;
    cr_series_lay_out(set, all);
    for (int32_t r = 0; r < w->rows; r++) {
        times[r] = (int32_t)cr_series_add(set, plays[r].times, plays[r].count);
        values[r] = (int32_t)cr_series_add(set, plays[r].values, plays[r].count);
    }
    put_column(w, "first_time", CR_H5_I32, 1, times);
    put_column(w, "first_value", CR_H5_I32, 1, values);
    begin_table(w, "play_series", (int32_t)set->size, NULL);
    put_column(w, "value", CR_H5_F64, 1, all);
}

static void write_play_jumps(writer *w, const cr_play *plays)
{
    int32_t count = w->model->play_count, *first = first_rows(w, plays, true);
    if (!first)
        return;
    int32_t *jumps = ROOM(w, int32_t, first[count]);
    for (int32_t r = 0; jumps && r < count; r++)
        for (int32_t k = 0; k < plays[r].jump_count; k++)
            jumps[first[r] + k] = plays[r].jumps[k];
    begin_dependent(w, "play_jumps", &w->blocks.tables[CR_TABLE_PLAYS], first);
    put_column(w, "point", CR_H5_I32, 1, jumps);
}

static void write_play_sendings(writer *w, const cr_play *plays)
{
    int32_t *first = ROOM(w, int32_t, w->rows + 1);
    cr_sending *sendings = ROOM(w, cr_sending, w->rows);
    if (!first || !sendings)
        return;
    for (int32_t r = 0; r < w->rows; r++) {
        sendings[first[r]] = plays[r].sending;
        first[r + 1] = first[r] + (plays[r].pending && cr_is_known(&plays[r].sending));
    }
    write_sendings(w, "play_lineages", CR_TABLE_PLAYS, first, sendings);
}

static void write_plays(writer *w)
{
    cr_play *rows = begin_ordered(w, CR_TABLE_PLAYS) ? sorted_rows(w, CR_TABLE_PLAYS) : NULL;
    if (!rows)
        return;
    put_structs(w, cr_play_columns, rows, sizeof *rows);
    write_play_sendings(w, rows);
    cr_series_set set = {.arena = &w->scratch};
    bool shares = shares_series(&set, w->model);
    if (cr_h5_ok(w->h5))
        w->h5->status = cr_arena_check(&w->scratch, "the plays", w->h5->err);
    if (shares)
        write_play_series(w, rows, &set);
    else
        write_play_points(w, rows);
    write_play_jumps(w, rows);
}

static void write_globals(const writer *w)
{
    for (int32_t k = 0; k < w->model->global_count; k++) {
        const cr_global *global = &w->model->globals[k];
        cr_h5_put(w->h5, cr_h5_name(w->h5, "globals/%s", global->name), CR_H5_F64,
                  (cr_h5_shape){global->length != 1, {global->length}}, global->values);
    }
}

double cr_part_write(cr_h5 *h5, const cr_model *model)
{
    writer w = {.h5 = h5, .model = model, .version = cr_part_version(model)};
    if (cr_h5_ok(h5))
        h5->status = cr_partition_for_ranks(model, &h5->arena, &w.blocks, h5->err);
    if (!cr_h5_ok(h5) || !w.blocks.costs)
        return 0;
    /* Samplers and traces are not saved. */
    h5->status =
        cr_model_check_tables(model, CR_TABLES_THROUGH(CR_TABLE_TRACES), "writing a dataset", h5->err);
    cr_h5_put(h5, "block_cost", CR_H5_F64, (cr_h5_shape){1, {w.blocks.count}}, w.blocks.costs);
    write_globals(&w);
    write_nodes(&w);
    for (int32_t m = 0; m < model->mechanism_count; m++)
        write_mechanism(&w, m);
    write_structs(&w, CR_TABLE_SOURCES, cr_source_columns);
    write_connections(&w);
    write_events(&w);
    write_inputs(&w);
    write_values(&w, CR_TABLE_SCALARS, model->scalars);
    write_plays(&w);
    write_structs(&w, CR_TABLE_TRANSFER_SOURCES, cr_transfer_columns);
    write_structs(&w, CR_TABLE_TRANSFER_TARGETS, cr_transfer_columns);
    cr_arena_release(&w.scratch);
    double cost = 0;
    for (int32_t b = 0; b < w.blocks.count; b++)
        cost += w.blocks.costs[b];
    return cost;
}
