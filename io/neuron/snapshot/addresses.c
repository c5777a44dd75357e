/* From the address of one of NEURON's doubles to the model's reference for it. */
#include "coreengine/model/extracellular.h"
#include "coreengine/model/tables.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <stdlib.h>

/* Further values for the owner of a range, besides those of a cr_ref. */
enum {
    FIXED = -100, /* a value that the run cannot change, so it can be read as a scalar */
    SHARED = -101 /* celsius, a GLOBAL or a LOCAL: see global_refs.c */
};

/* The addresses of one of NEURON's columns, with `length` doubles for each row. */
typedef struct {
    uintptr_t begin, end;
    int32_t owner, column, length, first_row;
} range;

/* A double outside the cells that something in the model refers to, such as a hoc variable. */
typedef struct {
    double *address;
    double value; /* as it was read */
} scalar;

static void add_range(cr_snapshot *snapshot, const double *first, size_t count, int32_t owner, int32_t column,
                      int32_t length)
{
    if (first && count)
        CR_APPEND(&snapshot->ranges, &snapshot->arena, range,
                  {(uintptr_t)first, (uintptr_t)(first + count * (size_t)length), owner, column, length, 0});
}

static void add_column(cr_snapshot *snapshot, cr_neuron_column live, int32_t owner, int32_t column)
{
    add_range(snapshot, live.first, live.count, owner, column, (int32_t)live.length);
    for (size_t row = 0; !live.first && row < live.count; row++) {
        const double *first = cr_column_at(live, row);
        CR_APPEND(&snapshot->ranges, &snapshot->arena, range,
                  {(uintptr_t)first, (uintptr_t)(first + live.length), owner, column, (int32_t)live.length,
                   (int32_t)row});
    }
}

static void add_nodes(cr_snapshot *snapshot)
{
    add_column(snapshot, snapshot->node_columns[CR_NODE_V], CR_REF_VOLTAGE, 0);
    add_column(snapshot, snapshot->node_columns[CR_NODE_AREA], FIXED, 0);
    add_column(snapshot, snapshot->node_columns[CR_NODE_I_MEMBRANE], CR_REF_I_MEMBRANE, 0);
    if (snapshot->model->nodes.count)
        add_column(snapshot, cr_storage_of_nodes(&snapshot->storage, CR_NODE_DIAM), FIXED, 0);
}

/* Fields that lie side by side in an instance make one range. */
static void add_fields(cr_snapshot *snapshot, int32_t m)
{
    const cr_neuron_type *type = snapshot->mechanisms[m].type;
    for (int32_t f = 0, column = 0; f < type->field_count; f++) {
        if (!type->fields[f].name)
            continue;
        cr_neuron_column live = cr_live_column(snapshot, m, f);
        while (!live.first && f + 1 < type->field_count && type->fields[f + 1].name)
            live.length += (size_t)type->fields[++f].length;
        add_column(snapshot, live, m, column);
        column += (int32_t)live.length;
    }
}

/* Each instance's vext lies in an array of its own. */
static void add_layers(cr_snapshot *snapshot, int32_t m)
{
    const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    cr_layer_columns columns = cr_layer_columns_of(mechanism);
    for (int32_t i = 0; i < mechanism->count; i++) {
        const double *vext = cr_live_layers(i);
        CR_APPEND(&snapshot->ranges, &snapshot->arena, range,
                  {(uintptr_t)vext, (uintptr_t)(vext + columns.layer_count), m, columns.vext,
                   columns.layer_count, i});
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const range *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

cr_status cr_index_addresses(cr_snapshot *snapshot, cr_error *err)
{
    const cr_model *model = snapshot->model;
    add_nodes(snapshot);
    add_range(snapshot, nrn.t, 1, CR_REF_TIME, 0, 1);
    add_range(snapshot, nrn.dt, 1, FIXED, 0, 1);
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        add_fields(snapshot, m);
        if (model->mechanisms[m].kind == CR_EXTRACELLULAR)
            add_layers(snapshot, m);
    }
    for (size_t g = 0; g < snapshot->globals.count; g++) {
        const double *address = CR_ITEM(snapshot->globals, double *, g);
        add_range(snapshot, address, (size_t)model->globals[g].length, SHARED, 0, 1);
    }
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    qsort(snapshot->ranges.items, snapshot->ranges.count, sizeof(range), compare_ranges);
    return CR_OK;
}

static int compare_address(const void *key, const void *item)
{
    const range *candidate = item;
    return ((uintptr_t)key >= candidate->end) - ((uintptr_t)key < candidate->begin);
}

typedef void network_visitor(cr_snapshot *snapshot, const double *address, int32_t weight);

/* Visits each weight, delay and threshold. `weight` is the weight's index; the delays, and then the
 * thresholds, count down from -1. */
static inline void visit_network(cr_snapshot *snapshot, network_visitor *visit)
{
    const cr_model *model = snapshot->model;
    const int32_t *first = model->connections.first_weight;
    for (int32_t c = 0; c < model->connections.count; c++) {
        visit(snapshot, &snapshot->netcons[c]->delay_, -1 - c);
        for (int32_t w = first[c]; w < first[c + 1]; w++)
            visit(snapshot, snapshot->weight_addresses[c] + (w - first[c]), w);
    }
    for (int32_t s = 0; s < model->source_count; s++)
        visit(snapshot, &snapshot->presyns[s]->threshold_, -1 - model->connections.count - s);
}

static void index_address(cr_snapshot *snapshot, const double *address, int32_t weight)
{
    cr_map_put(&snapshot->network_addresses, &snapshot->arena, (uintptr_t)address, weight);
}

/* The filter has a bit for each double of memory, modulo its size. Unlike a hash, this keeps the bits of
 * neighbouring addresses in one cache line. */
static size_t filter_bit(const cr_snapshot *snapshot, const double *address)
{
    return (uintptr_t)address / sizeof *address & snapshot->filter_mask;
}

static void add_to_filter(cr_snapshot *snapshot, const double *address, int32_t weight)
{
    (void)weight;
    size_t bit = filter_bit(snapshot, address);
    snapshot->network_filter[bit / 8] |= (uint8_t)(1U << bit % 8);
}

static bool may_be_in_network(cr_snapshot *snapshot, const double *address)
{
    /* More bits than a connection takes up doubles, so that few addresses share a bit. */
    enum { BITS_PER_CONNECTION = 512 };
    if (!snapshot->network_filter) {
        size_t bits = 1 << 16, wanted = (size_t)snapshot->model->connections.count * BITS_PER_CONNECTION;
        while (bits < wanted && bits < (size_t)1 << 32)
            bits *= 2;
        snapshot->filter_mask = bits - 1;
        if (!(snapshot->network_filter = CR_NEW(&snapshot->arena, uint8_t, bits / 8)))
            return false;
        visit_network(snapshot, add_to_filter);
    }
    size_t bit = filter_bit(snapshot, address);
    return snapshot->network_filter[bit / 8] >> bit % 8 & 1;
}

/* Looks an address up among the weights, delays and thresholds. A hash map of them all costs more than
 * reading the NetCons did, and few models refer to any, so it is built only once an address passes the
 * filter. */
static const int32_t *find_in_network(cr_snapshot *snapshot, const double *address)
{
    if (!may_be_in_network(snapshot, address))
        return NULL;
    if (!snapshot->network_addresses.count)
        visit_network(snapshot, index_address);
    return cr_map_find(&snapshot->network_addresses, (uintptr_t)address);
}

static cr_ref look_up(cr_snapshot *snapshot, const double *address)
{
    const range *found =
        bsearch(address, snapshot->ranges.items, snapshot->ranges.count, sizeof(range), compare_address);
    if (found) {
        size_t offset = ((uintptr_t)address - found->begin) / sizeof *address, length = (size_t)found->length;
        cr_ref ref = {found->owner, found->column + (int32_t)(offset % length),
                      found->first_row + (int32_t)(offset / length)};
        if (cr_ref_table(ref) == CR_TABLE_NODES)
            ref.index = cr_node_of_row(snapshot, ref.index);
        return ref;
    }
    const int32_t *index = find_in_network(snapshot, address);
    if (index)
        return *index < 0 ? (cr_ref){.owner = FIXED} : (cr_ref){CR_REF_WEIGHT, 0, *index};
    index = cr_map_find(&snapshot->scalar_of_address, (uintptr_t)address);
    return index ? (cr_ref){CR_REF_SCALAR, 0, *index} : (cr_ref){.owner = CR_REF_NONE};
}

cr_ref cr_snapshot_find(cr_snapshot *snapshot, const double *address)
{
    cr_ref ref = look_up(snapshot, address);
    return ref.owner == FIXED || ref.owner == SHARED ? (cr_ref){.owner = CR_REF_NONE} : ref;
}

bool cr_snapshot_depends_on(cr_snapshot *snapshot, const double *address, cr_ref *ref)
{
    *ref = look_up(snapshot, address);
    if (ref->owner != FIXED && ref->owner != SHARED)
        return ref->owner != CR_REF_NONE;
    *ref = (cr_ref){.owner = CR_REF_NONE};
    return true;
}

double *cr_snapshot_scalar_address(const cr_snapshot *snapshot, int32_t index)
{
    return CR_ITEM(snapshot->scalars, scalar, index).address;
}

bool cr_snapshot_find_in_network(cr_snapshot *snapshot, const double *address, int32_t *connection,
                                 int32_t *source)
{
    const int32_t *index = find_in_network(snapshot, address);
    int32_t place = index ? -1 - *index : -1, delays = snapshot->model->connections.count;
    *connection = place >= 0 && place < delays ? place : -1;
    *source = place >= delays ? place - delays : -1;
    return cr_map_find(&snapshot->scalar_of_address, (uintptr_t)address);
}

static bool can_write(cr_snapshot *snapshot, const double *address, int32_t owner, cr_access access)
{
    if (owner == SHARED)
        return access == CR_ACCESS_PLAY && cr_global_is_played(snapshot, address);
    if (owner == CR_REF_NONE || owner == CR_REF_SCALAR)
        return !cr_is_in_copied_vector(snapshot, address);
    return owner != FIXED && owner != CR_REF_TIME;
}

cr_ref cr_refer(cr_snapshot *snapshot, double *address, cr_access access)
{
    cr_ref ref = look_up(snapshot, address);
    if (access != CR_ACCESS_READ && !can_write(snapshot, address, ref.owner, access))
        return (cr_ref){.owner = CR_REF_NONE};
    const int32_t *known = cr_map_find(&snapshot->scalar_of_address, (uintptr_t)address);
    if (known)
        return (cr_ref){CR_REF_SCALAR, 0, *known};
    bool reads_global = ref.owner == SHARED && access == CR_ACCESS_READ;
    if (reads_global)
        ref = cr_read_global(snapshot, address);
    bool is_scalar = reads_global ? ref.owner == CR_REF_SCALAR
                                  : ref.owner == FIXED || ref.owner == SHARED || ref.owner == CR_REF_NONE;
    if (!is_scalar)
        return ref;
    ref = (cr_ref){CR_REF_SCALAR, 0, (int32_t)snapshot->scalars.count};
    cr_map_put(&snapshot->scalar_of_address, &snapshot->arena, (uintptr_t)address, ref.index);
    CR_APPEND(&snapshot->scalars, &snapshot->arena, scalar, {address, *address});
    return ref;
}

cr_status cr_read_scalars(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    model->scalars = CR_NEW(&model->arena, double, snapshot->scalars.count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (; (size_t)model->scalar_count < snapshot->scalars.count; model->scalar_count++)
        model->scalars[model->scalar_count] = CR_ITEM(snapshot->scalars, scalar, model->scalar_count).value;
    return CR_OK;
}

/* Writes only the scalars that have changed: one may lie in a Vector that has since grown and moved. */
void cr_write_scalars(const cr_snapshot *snapshot)
{
    for (size_t k = 0; k < snapshot->scalars.count; k++) {
        const scalar *old = &CR_ITEM(snapshot->scalars, scalar, k);
        if (snapshot->model->scalars[k] != old->value)
            *old->address = snapshot->model->scalars[k];
    }
}
