#include "io/neuron/snapshot/verbatim_objects.h"

#include "mechanisms/verbatim_encoding.h"

#include <string.h>

enum { IS_VECTOR, IS_RANDOM };

/* One holder of one instance. */
typedef struct {
    const cr_mechanism *mechanism;
    const nmodl_object_pointer *holder;
    void *address;
} holding;

/* The kth of a mechanism's, in the order of the opaque data. */
static holding holding_at(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info, size_t k)
{
    const cr_live_mechanism *live = &snapshot->mechanisms[m];
    size_t instance = k / (size_t)info->object_pointer_count;
    holding held = {&snapshot->model->mechanisms[m],
                    &info->object_pointers[k % (size_t)info->object_pointer_count], NULL};
    if (!held.holder->is_pointer)
        memcpy((void *)&held.address, &cr_columns_of(held.mechanism, held.holder->name)[instance],
               sizeof(double));
    for (int p = 0; held.holder->is_pointer && p < info->pointer_count; p++)
        if (strcmp(info->pointers[p].name, held.holder->name) == 0)
            held.address = NRN_ADDRESS(live->slots[instance][live->type->pointer_slots[p]]);
    return held;
}

static size_t holding_count(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info)
{
    return (size_t)snapshot->model->mechanisms[m].count * (size_t)info->object_pointer_count;
}

static void list_objects(cr_arena *arena, cr_verbatim_objects *objects, const char *class_name, int32_t kind)
{
    const hoc_Item *ring = cr_neuron_template(class_name)->olist;
    for (const hoc_Item *item = ring->next; item != ring; item = item->next) {
        const Object *object = item->element;
        if (object->this_pointer)
            cr_map_put(&objects->kind_of_address, arena, (uintptr_t)object->this_pointer, kind);
    }
}

static void read_stream(void *stream, double *state)
{
    uint32_t ids[3], block;
    char word;
    nrn.nrnran123_getids3(stream, &ids[0], &ids[1], &ids[2]);
    nrn.nrnran123_getseq(stream, &block, &word);
    for (int k = 0; k < 3; k++)
        state[CR_OBJECT_ID1 + k] = ids[k];
    state[CR_OBJECT_POSITION] = 4.0 * block + word;
}

static void describe(double *state, cr_object_distribution distribution, double first, double second)
{
    state[CR_OBJECT_DISTRIBUTION] = distribution;
    state[CR_OBJECT_FIRST] = first;
    state[CR_OBJECT_SECOND] = second;
}

/* False if it is not one of ours. */
static bool read_distribution(const Random *source, double *state)
{
    const char *name = cr_neuron_class_name(source->vptr);
    if (strcmp(name, "Uniform") == 0) {
        describe(state, CR_OBJECT_UNIFORM, source->Uniform.pLow, source->Uniform.delta);
    } else if (strcmp(name, "DiscreteUniform") == 0) {
        describe(state, CR_OBJECT_DISCRETE_UNIFORM, (double)source->DiscreteUniform.pLow,
                 source->DiscreteUniform.delta);
    } else if (strcmp(name, "NegativeExpntl") == 0 || strcmp(name, "Poisson") == 0) {
        describe(state, name[0] == 'P' ? CR_OBJECT_POISSON : CR_OBJECT_NEGEXP, source->pMean, 0);
    } else if (strcmp(name, "Binomial") == 0) {
        describe(state, CR_OBJECT_BINOMIAL, source->Binomial.pN, source->Binomial.pU);
    } else if (strcmp(name, "Normal") == 0 || strcmp(name, "LogNormal") == 0) {
        describe(state, name[0] == 'N' ? CR_OBJECT_NORMAL : CR_OBJECT_LOGNORMAL, source->Normal.pMean,
                 source->Normal.pStdDev);
        state[CR_OBJECT_HAS_SPARE] = source->Normal.haveCachedNormal;
        state[CR_OBJECT_SPARE] = source->Normal.haveCachedNormal ? source->Normal.cachedNormal : 0;
    } else {
        return false;
    }
    return true;
}

static cr_status read_random(holding held, int32_t *kind, double *state, cr_error *err)
{
    const Rand *random = held.address;
    const RNG *generator = random->gen;
    double (*global_low_index)(void) = (double (*)(void))cr_neuron_symbol("_Z14mcell_lowindexv");
    if (!random->obj_ || random->obj_->this_pointer != random || random->rand->pGenerator != generator)
        return cr_neuron_mismatch(err, "Random");
    if (strcmp(cr_neuron_class_name(generator->vptr), "NrnRandom123") == 0) {
        *kind = CR_OBJECT_RANDOM123;
        read_stream(generator->s_, state);
    } else if (strcmp(cr_neuron_class_name(generator->vptr), "MCellRan4") == 0 && global_low_index) {
        *kind = CR_OBJECT_MCELLRAN4;
        state[CR_OBJECT_ID1] = generator->MCellRan4.ilow_ ? generator->MCellRan4.ilow_ : global_low_index();
        state[CR_OBJECT_ID2] = generator->MCellRan4.orig_;
        state[CR_OBJECT_POSITION] = generator->MCellRan4.ihigh_;
    } else {
        return cr_neuron_mismatch(err, "the generators of Random");
    }
    if (!read_distribution(random->rand, state))
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s draws from %s with the %s distribution; corerun has uniform, discunif, negexp, "
            "poisson, binomial, normal and lognormal",
            held.mechanism->name, nrn.hoc_object_name(random->obj_),
            cr_neuron_class_name(random->rand->vptr));
    return CR_OK;
}

/* Returns how many hold the address now. */
static int32_t count_holder(cr_arena *arena, cr_verbatim_objects *objects, const void *address)
{
    int32_t *count = cr_map_find(&objects->holder_counts, (uintptr_t)address);
    if (count)
        return ++*count;
    cr_map_put(&objects->holder_counts, arena, (uintptr_t)address, 1);
    return 1;
}

typedef struct {
    cr_snapshot *snapshot;
    cr_verbatim_objects *objects;
    cr_list ints, doubles;
} packer;

static void append(packer *self, int32_t kind, const double *values, size_t count)
{
    cr_arena *arena = &self->snapshot->model->arena;
    cr_list_append(&self->ints, arena, (int32_t[]){kind, (int32_t)count}, 2, sizeof(int32_t));
    if (count)
        cr_list_append(&self->doubles, arena, values, count, sizeof(double));
}

static cr_status pack_object(packer *self, holding held, cr_error *err)
{
    const int32_t *is = cr_map_find(&self->objects->kind_of_address, (uintptr_t)held.address);
    self->objects->met_unknown = !is && !held.holder->may_be_stream;
    if (self->objects->met_unknown)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s: %s leads to no Vector or Random; if it was given one, keep a reference to that",
            held.mechanism->name, held.holder->name);
    int32_t object_pointers = count_holder(&self->snapshot->arena, self->objects, held.address);
    if (is && *is == IS_VECTOR) {
        const std_vector *values = &((const IvocVect *)held.address)->vec_;
        append(self, CR_OBJECT_VECTOR, (const double *)values->begin, NRN_COUNT(*values, double));
        return CR_OK;
    }
    if (object_pointers > 1)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s: instances share the Random in %s, so each draw depends on all the others; give "
            "each instance its own",
            held.mechanism->name, held.holder->name);
    int32_t kind = CR_OBJECT_RANDOM123;
    double state[CR_OBJECT_RANDOM_DOUBLES] = {[CR_OBJECT_SECOND] = 1};
    if (is)
        CR_TRY(read_random(held, &kind, state, err));
    else
        read_stream(held.address, state);
    append(self, kind, state, CR_OBJECT_RANDOM_DOUBLES);
    return CR_OK;
}

cr_status cr_verbatim_objects_pack(cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                   cr_verbatim_objects *objects, cr_error *err)
{
    cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    packer self = {.snapshot = snapshot, .objects = objects};
    if (!objects->listed) {
        list_objects(&snapshot->arena, objects, "Vector", IS_VECTOR);
        list_objects(&snapshot->arena, objects, "Random", IS_RANDOM);
        objects->listed = true;
    }
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (size_t k = 0; k < holding_count(snapshot, m, info); k++) {
        holding held = holding_at(snapshot, m, info, k);
        if (held.address)
            CR_TRY(pack_object(&self, held, err));
        else
            append(&self, CR_OBJECT_NOTHING, NULL, 0);
        if (self.doubles.count > INT32_MAX)
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s: its instances' Vectors hold over 2^31 values",
                                mechanism->name);
    }
    mechanism->opaque_ints = self.ints.items;
    mechanism->opaque_int_count = (int32_t)self.ints.count;
    mechanism->opaque_doubles = self.doubles.items;
    mechanism->opaque_double_count = (int32_t)self.doubles.count;
    return cr_snapshot_check_memory(snapshot, err);
}

/* Walks through the objects as they were read and as the run has left them. */
typedef struct {
    size_t next, old_at, new_at;
    holding held;
    int32_t kind, count;
    const double *values;
    bool replaced;
} change;

static bool next_change(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info, change *found)
{
    const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    const cr_live_mechanism *live = &snapshot->mechanisms[m];
    while (found->next < holding_count(snapshot, m, info)) {
        size_t k = found->next++, old_at = found->old_at;
        found->kind = mechanism->opaque_ints[2 * k];
        found->count = mechanism->opaque_ints[2 * k + 1];
        found->values = found->count ? mechanism->opaque_doubles + found->new_at : NULL;
        found->replaced = found->kind != live->opaque_ints[2 * k];
        found->old_at += (size_t)live->opaque_ints[2 * k + 1];
        found->new_at += (size_t)found->count;
        if (found->replaced || found->count != live->opaque_ints[2 * k + 1] ||
            (found->values && memcmp((const void *)found->values, live->opaque_doubles + old_at,
                                     (size_t)found->count * 8) != 0)) {
            found->held = holding_at(snapshot, m, info, k);
            return true;
        }
    }
    return false;
}

cr_status cr_verbatim_objects_check(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                    const cr_verbatim_objects *objects, cr_error *err)
{
    for (change found = {0}; next_change(snapshot, m, info, &found);) {
        const char *mechanism = found.held.mechanism->name, *holder = found.held.holder->name;
        if (found.replaced)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s made or dropped the object in %s during the run; do that before it",
                                mechanism, holder);
        if (*cr_map_find(&objects->holder_counts, (uintptr_t)found.held.address) > 1)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s changes the Vector in %s, which instances share; give each its own",
                                mechanism, holder);
    }
    return CR_OK;
}

static void write_stream(void *stream, const double *state)
{
    nrn.nrnran123_setids(stream, (uint32_t)state[CR_OBJECT_ID1], (uint32_t)state[CR_OBJECT_ID2],
                         (uint32_t)state[CR_OBJECT_ID3]);
    nrn.nrnran123_setseq(stream, state[CR_OBJECT_POSITION]);
}

static void write_random(Rand *random, int32_t kind, const double *state)
{
    if (kind == CR_OBJECT_RANDOM123)
        write_stream(random->gen->s_, state);
    else
        random->gen->MCellRan4.ihigh_ = (uint32_t)state[CR_OBJECT_POSITION];
    if (state[CR_OBJECT_DISTRIBUTION] == CR_OBJECT_NORMAL ||
        state[CR_OBJECT_DISTRIBUTION] == CR_OBJECT_LOGNORMAL) {
        random->rand->Normal.haveCachedNormal = (char)state[CR_OBJECT_HAS_SPARE];
        random->rand->Normal.cachedNormal = state[CR_OBJECT_SPARE];
    }
}

void cr_verbatim_objects_return(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                const cr_verbatim_objects *objects)
{
    for (change found = {0}; next_change(snapshot, m, info, &found);) {
        void *address = found.held.address;
        if (!address) /* cr_verbatim_objects_check has seen to it that nothing has taken its place */
            continue;
        if (found.kind == CR_OBJECT_VECTOR)
            nrn.vector_resize(address, found.count);
        if (!found.values)
            continue;
        if (found.kind == CR_OBJECT_VECTOR)
            memcpy(((IvocVect *)address)->vec_.begin, found.values, (size_t)found.count * sizeof(double));
        else if (cr_map_find(&objects->kind_of_address, (uintptr_t)address))
            write_random(address, found.kind, found.values);
        else
            write_stream(address, found.values);
    }
}
