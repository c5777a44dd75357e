/* Encodes and decodes the objects of VERBATIM code. Each is two ints, its kind and a count, and that many
 * doubles. */
#include "io/neuron/snapshot/verbatim_objects.h"

#include "mechanisms/random.h"
#include "mechanisms/verbatim_encoding.h"

#include <string.h>

_Static_assert(CR_OBJECT_POSITION == CR_OBJECT_ID1 + 3, "the order that cr_read_stream fills");

enum { IS_VECTOR, IS_RANDOM };

/* The object that one variable of one instance points to; `address` is NULL if there is none. */
typedef struct {
    const cr_mechanism *mechanism;
    const nmodl_object_pointer *variable;
    void *address;
} verbatim_object;

/* Mechanism m's kth object, in the order of the opaque data: by instance, then by variable. The address is in
 * a POINTER, or in the bits of a double. */
static verbatim_object object_at(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info, size_t k)
{
    const cr_live_mechanism *live = &snapshot->mechanisms[m];
    size_t instance = k / (size_t)info->object_pointer_count;
    verbatim_object object = {&snapshot->model->mechanisms[m],
                              &info->object_pointers[k % (size_t)info->object_pointer_count], NULL};
    if (!object.variable->is_pointer)
        memcpy((void *)&object.address, &cr_columns_of(object.mechanism, object.variable->name)[instance],
               sizeof(double));
    for (int p = 0; object.variable->is_pointer && p < info->pointer_count; p++)
        if (strcmp(info->pointers[p].name, object.variable->name) == 0)
            object.address = NRN_ADDRESS(live->pdata[instance][live->type->pointer_dparams[p]]);
    return object;
}

static size_t object_count(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info)
{
    return (size_t)snapshot->model->mechanisms[m].count * (size_t)info->object_pointer_count;
}

static void list_objects(cr_arena *arena, cr_verbatim_objects *objects, const char *class_name, int32_t kind)
{
    const hoc_Item *list = cr_neuron_template(class_name)->olist;
    for (const hoc_Item *item = list->next; item != list; item = item->next) {
        const Object *object = item->element;
        if (object->this_pointer)
            cr_map_put(&objects->kind_of_address, arena, (uintptr_t)object->this_pointer, kind);
    }
}

static void describe(double *state, cr_object_distribution distribution, double first, double second)
{
    state[CR_OBJECT_DISTRIBUTION] = distribution;
    state[CR_OBJECT_FIRST] = first;
    state[CR_OBJECT_SECOND] = second;
}

/* False for a distribution that the engine lacks. */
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

static cr_status read_random(verbatim_object object, int32_t *kind, double *state, cr_error *err)
{
    const Rand *random = object.address;
    const RNG *generator = random->gen;
    if (!random->obj_ || random->obj_->this_pointer != random || random->rand->pGenerator != generator)
        return cr_neuron_mismatch(err, "Random");
    if (strcmp(cr_neuron_class_name(generator->vptr), "NrnRandom123") == 0) {
        *kind = CR_OBJECT_RANDOM123;
        cr_read_stream(generator->s_, state + CR_OBJECT_ID1, state + CR_OBJECT_RANDOM_DOUBLES, 1);
    } else if (strcmp(cr_neuron_class_name(generator->vptr), "MCellRan4") == 0 && nrn.mcell_lowindex) {
        *kind = CR_OBJECT_MCELLRAN4;
        state[CR_OBJECT_ID1] = generator->MCellRan4.ilow_ ? generator->MCellRan4.ilow_ : nrn.mcell_lowindex();
        state[CR_OBJECT_ID2] = generator->MCellRan4.orig_;
        state[CR_OBJECT_POSITION] = generator->MCellRan4.ihigh_;
    } else {
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "%s draws from %s, whose generator is %s; corerun has Random123 and MCellRan4",
                            object.mechanism->name, nrn.hoc_object_name(random->obj_),
                            cr_neuron_class_name(generator->vptr));
    }
    if (!read_distribution(random->rand, state))
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s draws from %s with the %s distribution; corerun has uniform, discunif, negexp, "
            "poisson, binomial, normal and lognormal",
            object.mechanism->name, nrn.hoc_object_name(random->obj_),
            cr_neuron_class_name(random->rand->vptr));
    return CR_OK;
}

/* Counts one more pointer to `address`, and returns the total. */
static int32_t count_pointer(cr_arena *arena, cr_verbatim_objects *objects, const void *address)
{
    int32_t *count = cr_map_find(&objects->pointer_counts, (uintptr_t)address);
    if (count)
        return ++*count;
    cr_map_put(&objects->pointer_counts, arena, (uintptr_t)address, 1);
    return 1;
}

typedef struct {
    cr_snapshot *snapshot;
    cr_verbatim_objects *objects;
    cr_list ints, doubles;
} reader;

static void append(reader *self, int32_t kind, const double *values, size_t count)
{
    cr_arena *arena = &self->snapshot->model->arena;
    cr_list_append(&self->ints, arena, (int32_t[]){kind, (int32_t)count}, 2, sizeof(int32_t));
    if (count)
        cr_list_append(&self->doubles, arena, values, count, sizeof(double));
}

static cr_status read_object(reader *self, verbatim_object object, cr_error *err)
{
    const int32_t *hoc_kind = cr_map_find(&self->objects->kind_of_address, (uintptr_t)object.address);
    self->objects->met_unknown = !hoc_kind && !object.variable->may_be_stream;
    if (self->objects->met_unknown)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s: %s leads to no Vector or Random; if it was given one, keep a reference to that",
            object.mechanism->name, object.variable->name);
    int32_t pointer_count = count_pointer(&self->snapshot->arena, self->objects, object.address);
    if (hoc_kind && *hoc_kind == IS_VECTOR) {
        const IvocVect *vector = object.address;
        if (cr_is_recorded(self->snapshot, vector))
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s: the Vector in %s is being recorded; give it a copy",
                                object.mechanism->name, object.variable->name);
        self->snapshot->holds_vectors = true;
        cr_note_held_vector(self->snapshot, vector);
        cr_note_copied_vector(self->snapshot, vector);
        append(self, CR_OBJECT_VECTOR, NRN_VECTOR_DATA(vector), NRN_VECTOR_SIZE(vector));
        return CR_OK;
    }
    if (pointer_count > 1)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s: instances share the Random in %s, so each draw depends on all the others; give "
            "each instance its own",
            object.mechanism->name, object.variable->name);
    int32_t kind = CR_OBJECT_RANDOM123;
    double state[CR_OBJECT_RANDOM_DOUBLES + CR_RANDOM_BLOCK_WORDS] = {[CR_OBJECT_SECOND] = 1};
    if (hoc_kind)
        CR_TRY(read_random(object, &kind, state, err));
    else
        cr_read_stream(object.address, state + CR_OBJECT_ID1, state + CR_OBJECT_RANDOM_DOUBLES, 1);
    bool stale = cr_random_is_stale(state[CR_OBJECT_POSITION]);
    append(self, kind, state, CR_OBJECT_RANDOM_DOUBLES + (stale ? CR_RANDOM_BLOCK_WORDS : 0));
    return CR_OK;
}

cr_status cr_verbatim_objects_read(cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                   cr_verbatim_objects *objects, cr_error *err)
{
    cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    reader self = {.snapshot = snapshot, .objects = objects};
    if (!objects->listed) {
        list_objects(&snapshot->arena, objects, "Vector", IS_VECTOR);
        list_objects(&snapshot->arena, objects, "Random", IS_RANDOM);
        objects->listed = true;
    }
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (size_t k = 0; k < object_count(snapshot, m, info); k++) {
        verbatim_object object = object_at(snapshot, m, info, k);
        if (object.address)
            CR_TRY(read_object(&self, object, err));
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

/* An iterator over the objects that the run has changed. It compares the opaque data as they were read (old)
 * with those that the run has left (new). */
typedef struct {
    size_t next, old_at, new_at;
    verbatim_object object;
    int32_t kind, count;
    const double *values;
    bool replaced;
} change;

static bool next_change(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info, change *found)
{
    const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    const cr_live_mechanism *live = &snapshot->mechanisms[m];
    while (found->next < object_count(snapshot, m, info)) {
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
            found->object = object_at(snapshot, m, info, k);
            return true;
        }
    }
    return false;
}

cr_status cr_verbatim_objects_check(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                                    const cr_verbatim_objects *objects, cr_error *err)
{
    for (change found = {0}; next_change(snapshot, m, info, &found);) {
        const char *mechanism = found.object.mechanism->name, *variable = found.object.variable->name;
        if (found.replaced)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s made or dropped the object in %s during the run; do that before it",
                                mechanism, variable);
        if (*cr_map_find(&objects->pointer_counts, (uintptr_t)found.object.address) > 1)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s changes the Vector in %s, which instances share; give each its own",
                                mechanism, variable);
        if (found.kind == CR_OBJECT_VECTOR && cr_has_other_readers(snapshot, found.object.address))
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s changes the Vector in %s, which a play, a record or a POINTER reads",
                                mechanism, variable);
    }
    return CR_OK;
}

static void write_random(Rand *random, int32_t kind, const double *state)
{
    if (kind == CR_OBJECT_RANDOM123)
        cr_write_stream(random->gen->s_, state + CR_OBJECT_ID1, state + CR_OBJECT_RANDOM_DOUBLES, 1);
    else
        random->gen->MCellRan4.ihigh_ = (uint32_t)state[CR_OBJECT_POSITION];
    if (state[CR_OBJECT_DISTRIBUTION] == CR_OBJECT_NORMAL ||
        state[CR_OBJECT_DISTRIBUTION] == CR_OBJECT_LOGNORMAL) {
        random->rand->Normal.haveCachedNormal = (char)state[CR_OBJECT_HAS_SPARE];
        random->rand->Normal.cachedNormal = state[CR_OBJECT_SPARE];
    }
}

void cr_verbatim_objects_write(const cr_snapshot *snapshot, int32_t m, const nmodl_info *info,
                               const cr_verbatim_objects *objects)
{
    for (change found = {0}; next_change(snapshot, m, info, &found);) {
        void *address = found.object.address;
        if (!address) /* still no object: cr_verbatim_objects_check refuses new ones */
            continue;
        if (found.kind == CR_OBJECT_VECTOR)
            nrn.vector_resize(address, found.count);
        if (!found.values)
            continue;
        if (found.kind == CR_OBJECT_VECTOR)
            memcpy(NRN_VECTOR_DATA((IvocVect *)address), found.values, (size_t)found.count * sizeof(double));
        else if (cr_map_find(&objects->kind_of_address, (uintptr_t)address))
            write_random(address, found.kind, found.values);
        else
            cr_write_stream(address, found.values + CR_OBJECT_ID1, found.values + CR_OBJECT_RANDOM_DOUBLES,
                            1);
    }
}
