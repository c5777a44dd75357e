/* Copies a model, or its blocks: lays out the rows of every table, fills them from their originals, and then
 * points each ref at its own copy. */
#include "coreengine/model/replicate.h"

#include "coreengine/base/containers.h"
#include "coreengine/model/series.h"

#include <string.h>

/* Samplers and traces are left out on purpose: whoever runs the copies says what to record. */
enum {
    HANDLED = CR_TABLES_THROUGH(CR_TABLE_TRACES),
    ROW_BY_ROW = HANDLED & ~(1 << CR_TABLE_MECHANISMS | 1 << CR_TABLE_GLOBALS | 1 << CR_TABLE_EVENTS |
                             1 << CR_TABLE_SAMPLERS | 1 << CR_TABLE_TRACES)
};

static const char purpose[] = "the copies of a model";

/* For each row of a new table, the row of the original that it copies, and which copy it is. */
typedef struct {
    int32_t count;
    int32_t *item, *copy;
} origins;

typedef struct {
    const cr_model *from;
    const cr_partition *blocks;
    const int32_t *counts;
    cr_copies *to;
    cr_arena *kept, scratch;
    origins *origins; /* by cr_table */
} copier;

static cr_status check_count(int64_t count, cr_error *err)
{
    if (count < INT32_MAX)
        return CR_OK;
    return cr_error_set(err, CR_ERR_MEMORY, "the copies need %lld rows in one table, too many for one rank",
                        (long long)count);
}

/* Numbers the rows of a new table: by block, then by copy, then as in the original. Without blocks the whole
 * model is one. */
static cr_status lay_out(copier *c, int32_t table, cr_error *err)
{
    const cr_ordering *ordering = c->blocks ? &c->blocks->tables[table] : NULL;
    int32_t count = cr_table_length(c->from, table), block_count = ordering ? c->blocks->count : 1;
    const int32_t whole[] = {0, count}, *starts = ordering ? ordering->starts : whole;
    int64_t total = 0;
    for (int32_t b = 0; b < block_count; b++)
        total += (int64_t)c->counts[b] * (starts[b + 1] - starts[b]);
    CR_TRY(check_count(total, err));
    origins *out = &c->origins[table];
    cr_spread *spread = &c->to->tables[table];
    *out = (origins){0, CR_NEW(&c->scratch, int32_t, total), CR_NEW(&c->scratch, int32_t, total)};
    *spread = (cr_spread){CR_NEW(&c->to->arena, int32_t, count), CR_NEW(&c->to->arena, int32_t, count)};
    CR_TRY(cr_arena_check(&c->scratch, purpose, err));
    CR_TRY(cr_arena_check(&c->to->arena, purpose, err));

    for (int32_t b = 0; b < block_count; b++)
        for (int32_t copy = 0; copy < c->counts[b]; copy++)
            for (int32_t row = starts[b]; row < starts[b + 1]; row++) {
                int32_t item = ordering ? ordering->order[row] : row;
                if (copy == 0) {
                    spread->first[item] = out->count;
                    spread->stride[item] = starts[b + 1] - starts[b];
                }
                out->item[out->count] = item;
                out->copy[out->count++] = copy;
            }
    return CR_OK;
}

/* Fills a table whose rows are structs. Their refs still name the original's rows. */
static void copy_rows(const copier *c, int32_t table)
{
    const origins *of = &c->origins[table];
    size_t size = cr_tables[table].row_size;
    char *rows = cr_table_allocate(c->to->model, table, of->count);
    for (int32_t k = 0; rows && k < of->count; k++)
        memcpy(rows + (size_t)k * size, cr_table_row(c->from, table, of->item[k]), size);
}

cr_ref cr_copies_ref(const cr_copies *copies, cr_ref ref, int32_t copy)
{
    if (cr_ref_table(ref) >= 0)
        ref.index = cr_spread_at(&copies->tables[cr_ref_table(ref)], ref.index, copy);
    return ref;
}

/* Copies `columns` columns of `rows` values each. NULL gives NULL. */
static double *copy_reals(const copier *c, const origins *of, const double *values, int32_t rows,
                          int32_t columns)
{
    double *result = values ? CR_NEW(c->kept, double, (size_t)of->count *(size_t)columns) : NULL;
    for (size_t column = 0; result && column < (size_t)columns; column++)
        for (size_t k = 0; k < (size_t)of->count; k++)
            result[column * (size_t)of->count + k] = values[column * (size_t)rows + (size_t)of->item[k]];
    return result;
}

static int32_t *copy_indices(const copier *c, const origins *of, const int32_t *indices,
                             const cr_spread *into)
{
    int32_t *result = indices ? CR_NEW(c->kept, int32_t, of->count) : NULL;
    for (int32_t k = 0; result && k < of->count; k++)
        result[k] = cr_spread_at(into, indices[of->item[k]], of->copy[k]);
    return result;
}

static void copy_nodes(const copier *c)
{
    const cr_nodes *from = &c->from->nodes;
    const origins *of = &c->origins[CR_TABLE_NODES];
    c->to->model->nodes =
        (cr_nodes){.count = of->count,
                   .parent = copy_indices(c, of, from->parent, &c->to->tables[CR_TABLE_NODES]),
                   .a = copy_reals(c, of, from->a, 0, 1),
                   .b = copy_reals(c, of, from->b, 0, 1),
                   .area = copy_reals(c, of, from->area, 0, 1),
                   .v = copy_reals(c, of, from->v, 0, 1),
                   .diam = copy_reals(c, of, from->diam, 0, 1),
                   .i_membrane = copy_reals(c, of, from->i_membrane, 0, 1)};
}

static cr_status copy_connections(const copier *c, cr_error *err)
{
    const cr_connections *from = &c->from->connections;
    cr_connections *to = &c->to->model->connections;
    const origins *of = &c->origins[CR_TABLE_CONNECTIONS];
    *to = (cr_connections){.count = of->count,
                           .source = copy_indices(c, of, from->source, &c->to->tables[CR_TABLE_SOURCES]),
                           .mechanism = CR_NEW(c->kept, int32_t, of->count),
                           .instance = CR_NEW(c->kept, int32_t, of->count),
                           .delay = copy_reals(c, of, from->delay, 0, 1),
                           .place = from->place ? CR_NEW(c->kept, int32_t, of->count) : NULL,
                           .first_weight = CR_NEW(c->kept, int32_t, of->count + 1),
                           .weights = copy_reals(c, &c->origins[CR_TABLE_WEIGHTS], from->weights, 0, 1)};
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    for (int32_t k = 0; k < of->count; k++) {
        int32_t item = of->item[k], m = to->mechanism[k] = from->mechanism[item];
        to->instance[k] =
            m < 0 ? -1
                  : cr_spread_at(&c->to->tables[CR_TABLE_INSTANCES + m], from->instance[item], of->copy[k]);
        if (to->place)
            to->place[k] = from->place[item];
        to->first_weight[k + 1] =
            to->first_weight[k] + from->first_weight[item + 1] - from->first_weight[item];
    }
    return CR_OK;
}

static void *repeat(const copier *c, const void *items, size_t bytes, int32_t times)
{
    char *result = bytes ? cr_arena_alloc(c->kept, (size_t)times, bytes) : NULL;
    for (size_t k = 0; result && k < (size_t)times; k++)
        memcpy(result + k * bytes, items, bytes);
    return result;
}

/* Opaque data cannot be split by instance, so all instances that have some lie in one block, and it is
 * repeated whole. */
static cr_status copy_opaque(const copier *c, const cr_mechanism *from, cr_mechanism *to, cr_error *err)
{
    int32_t times = from->count ? to->count / from->count : 0;
    CR_TRY(check_count((int64_t)from->opaque_int_count * times, err));
    CR_TRY(check_count((int64_t)from->opaque_double_count * times, err));
    to->opaque_int_count *= times;
    to->opaque_double_count *= times;
    to->opaque_ints = repeat(c, from->opaque_ints, (size_t)from->opaque_int_count * sizeof(int32_t), times);
    to->opaque_doubles =
        repeat(c, from->opaque_doubles, (size_t)from->opaque_double_count * sizeof(double), times);
    return CR_OK;
}

static cr_status copy_mechanism(const copier *c, int32_t index, cr_mechanism *to, cr_error *err)
{
    const cr_mechanism *from = &c->from->mechanisms[index];
    const origins *of = &c->origins[CR_TABLE_INSTANCES + index];
    *to = *from;
    cr_mechanism_own_description(c->kept, to);
    to->count = of->count;
    to->node = copy_indices(c, of, from->node, &c->to->tables[CR_TABLE_NODES]);
    to->data = copy_reals(c, of, from->data, from->count, from->column_count);
    cr_ref *pointer = to->pointers = CR_NEW(c->kept, cr_ref, (size_t)from->pointer_count * (size_t)of->count);
    for (size_t p = 0; pointer && p < (size_t)from->pointer_count; p++)
        for (int32_t k = 0; k < of->count; k++)
            *pointer++ = from->pointers[p * (size_t)from->count + (size_t)of->item[k]];
    return copy_opaque(c, from, to, err);
}

static cr_event copy_event(const copier *c, cr_event event, int32_t copy)
{
    const cr_spread *tables = c->to->tables;
    int32_t table = event.kind == CR_EVENT_SPIKE ? CR_TABLE_SOURCES : CR_TABLE_CONNECTIONS;
    event.index = cr_spread_at(&tables[table], event.index, copy);
    if (event.kind == CR_EVENT_SELF)
        event.instance = cr_spread_at(&tables[CR_TABLE_INSTANCES + event.mechanism], event.instance, copy);
    return event;
}

/* Blocks are copied to be initialised, which drops the events. */
static cr_status copy_events(const copier *c, cr_error *err)
{
    const cr_model *from = c->from;
    cr_model *model = c->to->model;
    int64_t count = c->blocks ? 0 : (int64_t)from->event_count * c->counts[0];
    CR_TRY(check_count(count, err));
    model->events = CR_NEW(c->kept, cr_event, count);
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    for (int32_t e = 0; count && e < from->event_count; e++) {
        cr_event event = from->events[e];
        event.lineage =
            event.lineage ? cr_arena_copy(c->kept, event.lineage, 1, sizeof *event.lineage) : NULL;
        for (int32_t copy = 0; copy < c->counts[0]; copy++)
            model->events[model->event_count++] = copy_event(c, event, copy);
    }
    return CR_OK;
}

/* The copies of a play share the vectors of the first. */
static void share_play_vectors(const copier *c)
{
    const origins *of = &c->origins[CR_TABLE_PLAYS];
    cr_play *plays = c->to->model->plays;
    CR_SCRATCH(scratch);
    cr_series_set series = {.arena = &scratch};
    for (int32_t k = 0; k < of->count; k++)
        if (of->copy[k])
            plays[k] = plays[c->to->tables[CR_TABLE_PLAYS].first[of->item[k]]];
        else
            cr_play_own_vectors(&series, c->kept, &plays[k]);
}

/* A new transfer's id is `first_id` plus the row of its source. */
static cr_status renumber_transfers(copier *c, int64_t first_id, cr_error *err)
{
    cr_model *model = c->to->model;
    cr_map source_of = {
        0}; /* the original's rows, by id; the sign bit is flipped, since a map cannot hold the key -1 */
    for (int32_t k = 0; k < c->from->transfer_source_count; k++)
        cr_map_add(&source_of, &c->scratch, (uint64_t)c->from->transfer_sources[k].id ^ 1ULL << 63, k);
    CR_TRY(cr_arena_check(&c->scratch, purpose, err));
    for (int32_t k = 0; k < model->transfer_source_count; k++)
        model->transfer_sources[k].id = first_id + k;
    for (int32_t k = 0; k < model->transfer_target_count; k++) {
        int64_t *id = &model->transfer_targets[k].id;
        int32_t source = cr_map_get(&source_of, (uint64_t)*id ^ 1ULL << 63);
        if (source < 0)
            return cr_error_set(err, CR_ERR_INPUT, "target_var %lld has no source_var in this process",
                                (long long)*id);
        *id = first_id + cr_spread_at(&c->to->tables[CR_TABLE_TRANSFER_SOURCES], source,
                                      c->origins[CR_TABLE_TRANSFER_TARGETS].copy[k]);
    }
    return CR_OK;
}

static cr_status copy_all(copier *c, int64_t first_id, cr_error *err)
{
    const cr_model *from = c->from;
    cr_model *model = c->to->model;
    model->t = from->t;
    model->dt = from->dt;
    model->secondorder = from->secondorder;
    model->random_index = from->random_index;
    model->bin_queue = from->bin_queue;
    c->origins = CR_NEW(&c->scratch, origins, cr_table_count(from));
    c->to->tables = CR_NEW(&c->to->arena, cr_spread, cr_table_count(from));
    CR_TRY(cr_arena_check(&c->scratch, purpose, err));
    CR_TRY(cr_arena_check(&c->to->arena, purpose, err));
    for (int32_t table = 0; table < cr_table_count(from); table++) {
        if (table < CR_TABLE_INSTANCES && !(ROW_BY_ROW >> table & 1))
            continue;
        CR_TRY(lay_out(c, table, err));
        if (table < CR_TABLE_INSTANCES && cr_tables[table].row_size)
            copy_rows(c, table);
    }
    copy_nodes(c);
    cr_table_allocate(model, CR_TABLE_MECHANISMS, from->mechanism_count);
    for (int32_t m = 0; m < model->mechanism_count; m++)
        CR_TRY(copy_mechanism(c, m, &model->mechanisms[m], err));
    for (int32_t g = 0; g < from->global_count; g++)
        CR_TRY(cr_model_set_global(model, from->globals[g].name, from->globals[g].values,
                                   from->globals[g].length, err));
    CR_TRY(copy_connections(c, err));
    CR_TRY(copy_events(c, err));
    share_play_vectors(c);
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    for (int32_t s = 0; s < model->source_count; s++)
        model->sources[s].gid = -1;
    CR_EACH_REF (at, model)
        *at.ref = cr_copies_ref(c->to, *at.ref, c->origins[at.table].copy[at.row]);
    return renumber_transfers(c, first_id, err);
}

cr_status cr_replicate_blocks(const cr_model *original, const cr_partition *blocks, const int32_t *counts,
                              int64_t first_id, cr_copies *out, cr_error *err)
{
    *out = (cr_copies){0};
    CR_TRY(cr_model_check_tables(original, HANDLED, "copying", err));
    CR_TRY(cr_model_create(&out->model, err));
    copier c = {original, blocks, counts, out, .kept = &out->model->arena};
    cr_status status = copy_all(&c, first_id, err);
    cr_arena_release(&c.scratch);
    return status;
}

cr_status cr_replicate_model(const cr_model *original, int32_t count, cr_copies *out, cr_error *err)
{
    return cr_replicate_blocks(original, NULL, &count, 0, out, err);
}

void cr_copies_release(cr_copies *copies)
{
    cr_model_destroy(copies->model);
    cr_arena_release(&copies->arena);
    *copies = (cr_copies){0};
}
