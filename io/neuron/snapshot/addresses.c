/* From the address of one of NEURON's doubles to the model's reference for it. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <stdlib.h>

/* Owners of ranges, besides those of a cr_ref. */
enum {
    FIXED = -100, /* the run cannot change it, so it can be read as a scalar */
    SHARED = -101 /* the engine has a copy of its own, which no reference can name */
};

typedef struct {
    uintptr_t begin, end;
    int32_t owner, column, length;
} range;

typedef struct {
    double *address;
    double value; /* as it was read */
} scalar;

static void add_range(cr_snapshot *snapshot, const double *first, size_t count, int32_t owner, int32_t column,
                      int32_t length)
{
    if (first && count)
        CR_APPEND(&snapshot->ranges, &snapshot->arena, range,
                  {(uintptr_t)first, (uintptr_t)(first + count * (size_t)length), owner, column, length});
}

static void add_nodes(cr_snapshot *snapshot)
{
    const cr_nodes *nodes = &snapshot->model->nodes;
    size_t count = (size_t)nodes->count;
    if (!count)
        return;
    NrnThread *first = cr_neuron_thread(0);
    add_range(snapshot, nrn.node_voltage_storage(first), count, CR_REF_VOLTAGE, 0, 1);
    add_range(snapshot, nrn.node_area_storage(first), count, FIXED, 0, 1);
    if (nodes->i_membrane)
        add_range(snapshot, nrn.node_sav_rhs_storage(first), count, CR_REF_I_MEMBRANE, 0, 1);
    storage_info *diameters = NULL;
    const double *diam = nrn.get_data_ptrs(NRN_MORPHOLOGY)[0];
    nrn.find_container_info(&diameters, diam);
    if (diameters) {
        add_range(snapshot, diam, diameters->vptr->size(diameters), FIXED, 0, 1);
        diameters->vptr->destroy(diameters);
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
        const cr_neuron_type *type = snapshot->mechanisms[m].type;
        int32_t column = 0;
        for (int f = 0; f < type->field_count; f++) {
            if (!type->fields[f].name)
                continue;
            add_range(snapshot, nrn.get_data_ptrs(type->number)[f], (size_t)model->mechanisms[m].count, m,
                      column, type->fields[f].length);
            column += type->fields[f].length;
        }
    }
    for (size_t g = 0; g < snapshot->globals.count; g++) {
        const double *home = CR_ITEM(snapshot->globals, double *, g);
        add_range(snapshot, home, (size_t)model->globals[g].length, home == nrn.celsius ? FIXED : SHARED, 0,
                  1);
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

typedef void network_visitor(cr_snapshot *snapshot, const double *address, int32_t meaning);

/* The meaning is the index of a weight, or FIXED for a delay or a threshold. */
static inline void visit_network(cr_snapshot *snapshot, network_visitor *visit)
{
    const cr_model *model = snapshot->model;
    const int32_t *first = model->connections.first_weight;
    for (int32_t c = 0; c < model->connections.count; c++) {
        visit(snapshot, &snapshot->netcons[c]->delay_, FIXED);
        for (int32_t w = first[c]; w < first[c + 1]; w++)
            visit(snapshot, snapshot->weight_homes[c] + (w - first[c]), w);
    }
    for (int32_t s = 0; s < model->source_count; s++)
        visit(snapshot, &snapshot->presyns[s]->threshold_, FIXED);
}

static void index_address(cr_snapshot *snapshot, const double *address, int32_t meaning)
{
    cr_map_put(&snapshot->network_addresses, &snapshot->arena, (uintptr_t)address, meaning);
}

/* A bit for each double of memory, folded. Neighbours share a cache line, as a hash would not let them. */
static size_t sieve_bit(const cr_snapshot *snapshot, const double *address)
{
    return (uintptr_t)address / sizeof *address & snapshot->sieve_mask;
}

static void add_to_sieve(cr_snapshot *snapshot, const double *address, int32_t meaning)
{
    (void)meaning;
    size_t bit = sieve_bit(snapshot, address);
    snapshot->network_sieve[bit / 8] |= (uint8_t)(1U << bit % 8);
}

static bool may_be_in_network(cr_snapshot *snapshot, const double *address)
{
    enum {
        BITS_PER_CONNECTION = 512
    }; /* more than the doubles that one takes up, so that few fold together */
    if (!snapshot->network_sieve) {
        size_t bits = 1 << 16;
        while (bits < (size_t)snapshot->model->connections.count * BITS_PER_CONNECTION && bits < (size_t)1
                                                                                                     << 32)
            bits *= 2;
        snapshot->sieve_mask = bits - 1;
        if (!(snapshot->network_sieve = CR_NEW(&snapshot->arena, uint8_t, bits / 8)))
            return false;
        visit_network(snapshot, add_to_sieve);
    }
    size_t bit = sieve_bit(snapshot, address);
    return snapshot->network_sieve[bit / 8] >> bit % 8 & 1;
}

/* Each NetCon lies apart, and an index of them costs more than reading them did. Few models refer to any. */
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
        return (cr_ref){found->owner, found->column + (int32_t)(offset % length), (int32_t)(offset / length)};
    }
    const int32_t *index = find_in_network(snapshot, address);
    if (index)
        return *index == FIXED ? (cr_ref){.owner = FIXED} : (cr_ref){CR_REF_WEIGHT, 0, *index};
    index = cr_map_find(&snapshot->scalar_of_address, (uintptr_t)address);
    return index ? (cr_ref){CR_REF_SCALAR, 0, *index} : (cr_ref){.owner = CR_REF_NONE};
}

cr_ref cr_snapshot_find(cr_snapshot *snapshot, const double *address)
{
    cr_ref ref = look_up(snapshot, address);
    return ref.owner == FIXED || ref.owner == SHARED ? (cr_ref){.owner = CR_REF_NONE} : ref;
}

cr_ref cr_refer(cr_snapshot *snapshot, double *address, cr_access access)
{
    cr_ref ref = look_up(snapshot, address);
    if (ref.owner == SHARED ||
        (access == CR_ACCESS_WRITE && (ref.owner == FIXED || ref.owner == CR_REF_TIME)))
        return (cr_ref){.owner = CR_REF_NONE};
    if (ref.owner != FIXED && ref.owner != CR_REF_NONE)
        return ref;
    const int32_t *known = cr_map_find(&snapshot->scalar_of_address, (uintptr_t)address);
    if (known)
        return (cr_ref){CR_REF_SCALAR, 0, *known};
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

/* Only what has changed: a Vector that holds a scalar may have moved as it recorded. */
void cr_write_scalars(const cr_snapshot *snapshot)
{
    for (size_t k = 0; k < snapshot->scalars.count; k++) {
        const scalar *old = &CR_ITEM(snapshot->scalars, scalar, k);
        if (snapshot->model->scalars[k] != old->value)
            *old->address = snapshot->model->scalars[k];
    }
}
