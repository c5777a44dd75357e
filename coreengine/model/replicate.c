#include "coreengine/model/replicate.h"

#include <stdlib.h>
#include <string.h>

static const char purpose[] = "the copies of a model";

/* For each item of a new list, the item that it copies and which copy it is. */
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
    origins nodes, sources, connections, scalars, *mechanisms;
} copier;

#define ORDERING(c, list) ((c)->blocks ? &(c)->blocks->list : NULL)

static cr_status check_count(int64_t count, cr_error *err)
{
    if (count < INT32_MAX)
        return CR_OK;
    return cr_error_set(err, CR_ERR_MEMORY, "the copies need %lld rows in one table, too many for one rank",
                        (long long)count);
}

static cr_spread new_spread(const copier *c, int32_t count)
{
    return (cr_spread){CR_NEW(&c->to->arena, int32_t, count), CR_NEW(&c->to->arena, int32_t, count)};
}

/* `ordering` is NULL if the list's `count` items are all one block. `spread` may be NULL. */
static cr_status lay_out(copier *c, const cr_ordering *ordering, int32_t count, cr_spread *spread,
                         origins *out, cr_error *err)
{
    const int32_t whole[] = {0, count}, *starts = ordering ? ordering->starts : whole;
    int32_t block_count = ordering ? c->blocks->count : 1;
    int64_t total = 0;
    for (int32_t b = 0; b < block_count; b++)
        total += (int64_t)c->counts[b] * (starts[b + 1] - starts[b]);
    CR_TRY(check_count(total, err));
    *out = (origins){0, CR_NEW(&c->scratch, int32_t, total), CR_NEW(&c->scratch, int32_t, total)};
    if (spread)
        *spread = new_spread(c, count);
    CR_TRY(cr_arena_check(&c->scratch, purpose, err));
    CR_TRY(cr_arena_check(&c->to->arena, purpose, err));

    for (int32_t b = 0; b < block_count; b++)
        for (int32_t copy = 0; copy < c->counts[b]; copy++)
            for (int32_t row = starts[b]; row < starts[b + 1]; row++) {
                int32_t item = ordering ? ordering->order[row] : row;
                if (spread && copy == 0) {
                    spread->first[item] = out->count;
                    spread->stride[item] = starts[b + 1] - starts[b];
                }
                out->item[out->count] = item;
                out->copy[out->count++] = copy;
            }
    return CR_OK;
}

static cr_status lay_out_all(copier *c, cr_error *err)
{
    const cr_model *from = c->from;
    cr_copies *to = c->to;
    c->mechanisms = CR_NEW(&c->scratch, origins, from->mechanism_count);
    to->mechanisms = CR_NEW(&to->arena, cr_spread, from->mechanism_count);
    CR_TRY(lay_out(c, ORDERING(c, nodes), from->nodes.count, &to->nodes, &c->nodes, err));
    CR_TRY(lay_out(c, ORDERING(c, sources), from->source_count, &to->sources, &c->sources, err));
    CR_TRY(lay_out(c, ORDERING(c, scalars), from->scalar_count, &to->scalars, &c->scalars, err));
    for (int32_t m = 0; m < from->mechanism_count; m++)
        CR_TRY(lay_out(c, ORDERING(c, mechanisms[m]), from->mechanisms[m].count, &to->mechanisms[m],
                       &c->mechanisms[m], err));
    return lay_out(c, ORDERING(c, connections), from->connections.count, &to->connections, &c->connections,
                   err);
}

cr_ref cr_copies_ref(const cr_copies *copies, cr_ref ref, int32_t copy)
{
    if (ref.owner >= 0)
        ref.index = cr_spread_at(&copies->mechanisms[ref.owner], ref.index, copy);
    else if (ref.owner == CR_REF_VOLTAGE || ref.owner == CR_REF_I_MEMBRANE)
        ref.index = cr_spread_at(&copies->nodes, ref.index, copy);
    else if (ref.owner == CR_REF_SCALAR || ref.owner == CR_REF_WEIGHT)
        ref.index =
            cr_spread_at(ref.owner == CR_REF_SCALAR ? &copies->scalars : &copies->weights, ref.index, copy);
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
    const origins *of = &c->nodes;
    c->to->model->nodes = (cr_nodes){.count = of->count,
                                     .parent = copy_indices(c, of, from->parent, &c->to->nodes),
                                     .a = copy_reals(c, of, from->a, 0, 1),
                                     .b = copy_reals(c, of, from->b, 0, 1),
                                     .area = copy_reals(c, of, from->area, 0, 1),
                                     .v = copy_reals(c, of, from->v, 0, 1),
                                     .diam = copy_reals(c, of, from->diam, 0, 1),
                                     .i_membrane = copy_reals(c, of, from->i_membrane, 0, 1)};
}

static void copy_weights(const copier *c, int32_t k)
{
    const cr_connections *from = &c->from->connections, *to = &c->to->model->connections;
    const cr_spread *weights = &c->to->weights;
    int32_t item = c->connections.item[k], place = to->first_weight[k];
    for (int32_t w = from->first_weight[item]; w < from->first_weight[item + 1]; w++, place++) {
        to->weights[place] = from->weights[w];
        if (c->connections.copy[k] == 0)
            weights->first[w] = place;
        else if (c->connections.copy[k] == 1)
            weights->stride[w] = place - weights->first[w];
    }
}

static cr_status copy_connections(const copier *c, cr_error *err)
{
    const cr_connections *from = &c->from->connections;
    cr_connections *to = &c->to->model->connections;
    const origins *of = &c->connections;
    int64_t weight_count = 0;
    for (int32_t k = 0; k < of->count; k++)
        weight_count += from->first_weight[of->item[k] + 1] - from->first_weight[of->item[k]];
    CR_TRY(check_count(weight_count, err));
    *to = (cr_connections){.count = of->count,
                           .source = copy_indices(c, of, from->source, &c->to->sources),
                           .mechanism = CR_NEW(c->kept, int32_t, of->count),
                           .instance = CR_NEW(c->kept, int32_t, of->count),
                           .delay = copy_reals(c, of, from->delay, 0, 1),
                           .first_weight = CR_NEW(c->kept, int32_t, of->count + 1),
                           .weights = CR_NEW(c->kept, double, weight_count)};
    c->to->weights = new_spread(c, from->count ? from->first_weight[from->count] : 0);
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    CR_TRY(cr_arena_check(&c->to->arena, purpose, err));
    for (int32_t k = 0; k < of->count; k++) {
        int32_t item = of->item[k], m = to->mechanism[k] = from->mechanism[item];
        to->instance[k] = m < 0 ? -1 : cr_spread_at(&c->to->mechanisms[m], from->instance[item], of->copy[k]);
        to->first_weight[k + 1] =
            to->first_weight[k] + from->first_weight[item + 1] - from->first_weight[item];
        copy_weights(c, k);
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

/* Opaque data cannot be cut, so all instances that have some lie in one block. */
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
    const origins *of = &c->mechanisms[index];
    *to = *from;
    to->name = cr_arena_string(c->kept, from->name);
    to->mod_text = cr_arena_string(c->kept, from->mod_text);
    to->mod_path = cr_arena_string(c->kept, from->mod_path);
    to->fields = cr_arena_copy(c->kept, from->fields, (size_t)from->field_count, sizeof *from->fields);
    for (int32_t f = 0; to->fields && f < from->field_count; f++)
        to->fields[f].name = cr_arena_string(c->kept, from->fields[f].name);
    to->count = of->count;
    to->node = copy_indices(c, of, from->node, &c->to->nodes);
    to->data = copy_reals(c, of, from->data, from->count, from->column_count);
    cr_ref *pointer = to->pointers = CR_NEW(c->kept, cr_ref, (size_t)from->pointer_count * (size_t)of->count);
    for (size_t p = 0; pointer && p < (size_t)from->pointer_count; p++)
        for (int32_t k = 0; k < of->count; k++)
            *pointer++ = cr_copies_ref(c->to, from->pointers[p * (size_t)from->count + (size_t)of->item[k]],
                                       of->copy[k]);
    return copy_opaque(c, from, to, err);
}

static cr_status copy_mechanisms(const copier *c, cr_error *err)
{
    cr_model *model = c->to->model;
    model->mechanisms = CR_NEW(c->kept, cr_mechanism, c->from->mechanism_count);
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    for (; model->mechanism_count < c->from->mechanism_count; model->mechanism_count++)
        CR_TRY(copy_mechanism(c, model->mechanism_count, &model->mechanisms[model->mechanism_count], err));
    for (int32_t g = 0; g < c->from->global_count; g++) {
        const cr_global *global = &c->from->globals[g];
        CR_TRY(cr_model_set_global(model, global->name, global->values, global->length, err));
    }
    return CR_OK;
}

static cr_status copy_sources(const copier *c, cr_error *err)
{
    cr_model *model = c->to->model;
    const origins *of = &c->sources;
    model->sources = CR_NEW(c->kept, cr_source, of->count);
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    model->source_count = of->count;
    for (int32_t k = 0; k < of->count; k++) {
        cr_source *source = &model->sources[k];
        *source = c->from->sources[of->item[k]];
        source->gid = -1;
        source->ref = cr_copies_ref(c->to, source->ref, of->copy[k]);
    }
    return CR_OK;
}

/* Initialisation drops all other events. */
static cr_status copy_inputs(const copier *c, cr_error *err)
{
    const cr_model *from = c->from;
    cr_model *model = c->to->model;
    int64_t inputs = 0;
    for (int32_t e = 0; !c->blocks && e < from->event_count; e++)
        inputs += from->events[e].kind == CR_EVENT_SPIKE ? c->counts[0] : 0;
    CR_TRY(check_count(inputs, err));
    model->events = CR_NEW(c->kept, cr_event, inputs);
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    for (int32_t e = 0; inputs && e < from->event_count; e++)
        for (int32_t copy = 0; from->events[e].kind == CR_EVENT_SPIKE && copy < c->counts[0]; copy++) {
            cr_event *event = &model->events[model->event_count++];
            *event = from->events[e];
            event->index = cr_spread_at(&c->to->sources, event->index, copy);
        }
    return CR_OK;
}

/* The copies of a play share its vectors. */
static cr_status copy_plays(copier *c, cr_error *err)
{
    cr_model *model = c->to->model;
    origins of;
    cr_spread spread;
    CR_TRY(lay_out(c, ORDERING(c, plays), c->from->play_count, &spread, &of, err));
    model->plays = CR_NEW(c->kept, cr_play, of.count);
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    model->play_count = of.count;
    for (int32_t k = 0; k < of.count; k++) {
        const cr_play *from = &c->from->plays[of.item[k]];
        cr_play *play = &model->plays[k];
        *play = of.copy[k] ? model->plays[spread.first[of.item[k]]] : *from;
        play->target = cr_copies_ref(c->to, from->target, of.copy[k]);
        if (of.copy[k])
            continue;
        play->times = cr_arena_copy(c->kept, from->times, (size_t)from->count, sizeof *from->times);
        play->values = cr_arena_copy(c->kept, from->values, (size_t)from->count, sizeof *from->values);
        play->jumps = cr_arena_copy(c->kept, from->jumps, (size_t)from->jump_count, sizeof *from->jumps);
    }
    return CR_OK;
}

typedef struct {
    int64_t id;
    int32_t item;
} named_end;

static int by_id(const void *one, const void *other)
{
    int64_t a = ((const named_end *)one)->id, b = ((const named_end *)other)->id;
    return (a > b) - (a < b);
}

/* A new transfer's id is `first_id` plus the index of its source. */
static cr_status copy_transfers(copier *c, int64_t first_id, cr_error *err)
{
    const cr_model *from = c->from;
    cr_model *model = c->to->model;
    size_t end_count = (size_t)from->transfer_source_count;
    named_end *ends = CR_NEW(&c->scratch, named_end, end_count);
    origins sources, targets;
    cr_spread spread;
    CR_TRY(lay_out(c, ORDERING(c, transfer_sources), from->transfer_source_count, &spread, &sources, err));
    CR_TRY(lay_out(c, ORDERING(c, transfer_targets), from->transfer_target_count, NULL, &targets, err));
    model->transfer_sources = CR_NEW(c->kept, cr_transfer, sources.count);
    model->transfer_targets = CR_NEW(c->kept, cr_transfer, targets.count);
    CR_TRY(cr_arena_check(c->kept, purpose, err));
    model->transfer_source_count = sources.count;
    model->transfer_target_count = targets.count;

    for (size_t k = 0; k < end_count; k++)
        ends[k] = (named_end){from->transfer_sources[k].id, (int32_t)k};
    qsort(ends, end_count, sizeof *ends, by_id);
    for (int32_t k = 0; k < sources.count; k++)
        model->transfer_sources[k] = (cr_transfer){
            first_id + k, cr_copies_ref(c->to, from->transfer_sources[sources.item[k]].ref, sources.copy[k])};
    for (int32_t k = 0; k < targets.count; k++) {
        const cr_transfer *target = &from->transfer_targets[targets.item[k]];
        const named_end *end = bsearch(&(named_end){target->id, 0}, ends, end_count, sizeof *ends, by_id);
        if (!end)
            return cr_error_set(err, CR_ERR_INPUT, "target_var %lld has no source_var in this process",
                                (long long)target->id);
        model->transfer_targets[k] =
            (cr_transfer){first_id + cr_spread_at(&spread, end->item, targets.copy[k]),
                          cr_copies_ref(c->to, target->ref, targets.copy[k])};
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
    CR_TRY(lay_out_all(c, err));
    copy_nodes(c);
    model->scalar_count = c->scalars.count;
    model->scalars = copy_reals(c, &c->scalars, from->scalars, 0, 1);
    CR_TRY(copy_connections(c, err)); /* first, since any ref may name a weight */
    CR_TRY(copy_mechanisms(c, err));
    CR_TRY(copy_sources(c, err));
    CR_TRY(copy_inputs(c, err));
    CR_TRY(copy_plays(c, err));
    return copy_transfers(c, first_id, err);
}

static cr_status make(copier c, int64_t first_id, cr_error *err)
{
    *c.to = (cr_copies){0};
    CR_TRY(cr_model_create(&c.to->model, err));
    c.kept = &c.to->model->arena;
    cr_status status = copy_all(&c, first_id, err);
    cr_arena_release(&c.scratch);
    return status;
}

cr_status cr_replicate_blocks(const cr_model *original, const cr_partition *blocks, const int32_t *counts,
                              int64_t first_id, cr_copies *out, cr_error *err)
{
    return make((copier){.from = original, .blocks = blocks, .counts = counts, .to = out}, first_id, err);
}

cr_status cr_replicate_model(const cr_model *original, int32_t count, cr_copies *out, cr_error *err)
{
    return make((copier){.from = original, .counts = &count, .to = out}, 0, err);
}

void cr_copies_release(cr_copies *copies)
{
    cr_model_destroy(copies->model);
    cr_arena_release(&copies->arena);
    *copies = (cr_copies){0};
}
