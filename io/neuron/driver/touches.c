#include "io/neuron/driver/touches.h"

#include <string.h>

typedef struct {
    double *address;
    cr_ref ref;
    cr_place place;
    int64_t fetched, opened; /* the stops in which `seen` was fetched, and in which the script came */
    double seen;
} touched;

/* The elements of a PtrVector that the engine has. */
typedef struct cr_touched_group {
    const OcPtrVector *pointers;
    double **targets; /* of all its elements */
    size_t count;
    double **addresses, *seen;
    int64_t *offsets;
    cr_ref *refs;
    bool is_writable;
} group;

static const char purpose[] = "what a script touches";

static touched *item(const cr_touches *self, cr_list indices, size_t k)
{
    return &CR_ITEM(self->all, touched, CR_ITEM(indices, int32_t, k));
}

static bool differs(double a, double b)
{
    return memcmp(&a, &b, sizeof a) != 0; /* NOLINT(bugprone-suspicious-memory-comparison): NaN equals NaN */
}

/* An APCount's Vector is filled by comparing its count with the last. */
static cr_place locate(const cr_touches *self, cr_ref ref)
{
    const cr_model *model = cr_snapshot_model(self->snapshot);
    cr_place place = cr_engine_locate(self->engine, ref);
    place.is_writable &=
        self->may_poke && (ref.owner < 0 || strcmp(model->mechanisms[ref.owner].name, "APCount") != 0);
    return place;
}

/* The index of a double in `all`; -1 if it is nothing to the model, and -2 if only writing back can give it.
 */
static int32_t find(cr_touches *self, double *address)
{
    const int32_t *known = cr_map_find(&self->known, (uintptr_t)address);
    cr_ref ref;
    if (known || address == nrn.t || address == nrn.dt ||
        !cr_snapshot_depends_on(self->snapshot, address, &ref))
        return known ? *known : -1;
    const char *global = ref.owner == CR_REF_NONE ? cr_snapshot_global_at(self->snapshot, address) : NULL;
    if (global && cr_engine_writes_global(self->engine, global))
        return -2;
    int32_t index = (int32_t)self->all.count;
    touched new = {address, ref, locate(self, ref), -1, -1, *address};
    CR_APPEND(&self->all, &self->arena, touched, new);
    cr_map_put(&self->known, &self->arena, (uintptr_t)address, index);
    if (!new.place.exists || ref.owner == CR_REF_SCALAR)
        CR_APPEND(&self->constant, &self->arena, int32_t, index);
    return self->arena.refused ? -2 : index;
}

static cr_status fetch(cr_touches *self, cr_list indices, cr_error *err)
{
    self->offsets.count = self->values.count = 0;
    for (size_t k = 0; k < indices.count; k++)
        if (item(self, indices, k)->place.exists) {
            CR_APPEND(&self->offsets, &self->arena, int64_t, item(self, indices, k)->place.offset);
            CR_APPEND(&self->values, &self->arena, double, 0);
        }
    CR_TRY(cr_arena_check(&self->arena, purpose, err));
    CR_TRY(cr_engine_peek(self->engine, self->offsets.items, self->offsets.count, self->values.items, err));
    const double *next = self->values.items;
    for (size_t k = 0; k < indices.count; k++) {
        touched *one = item(self, indices, k);
        if (!one->place.exists)
            continue;
        if (one->ref.owner != CR_REF_SCALAR || differs(one->seen, *next)) /* its Vector may have moved */
            *one->address = *next;
        one->seen = *next++;
        one->fetched = self->stop;
    }
    return CR_OK;
}

/* A script tends to come for the same values at each stop, and a GPU sends many as quickly as one. */
cr_status cr_touch(cr_touches *self, double *address, bool *is_served, cr_error *err)
{
    *is_served = true;
    int32_t index = find(self, address);
    if (index >= 0 && self->scattered)
        CR_TRY(cr_touches_send(self, is_served, err));
    *is_served &= index != -2;
    if (index < 0 || !*is_served)
        return CR_OK;
    touched *one = &CR_ITEM(self->all, touched, index);
    if (!one->place.exists || one->ref.owner == CR_REF_SCALAR || one->opened == self->stop)
        return CR_OK;
    if (!self->open.count)
        CR_TRY(fetch(self, self->recent, err));
    one->opened = self->stop;
    CR_APPEND(&self->open, &self->arena, int32_t, index);
    return one->fetched == self->stop ? cr_arena_check(&self->arena, purpose, err)
                                      : fetch(self, (cr_list){&index, 1, 1}, err);
}

static double *target_of(const OcPtrVector *pointers, size_t k)
{
    return NRN_ADDRESS(NRN_AT(pointers->pd_, data_handle, k));
}

/* False if only writing back can serve some element. */
static bool fill_group(cr_touches *self, group *own)
{
    own->count = 0;
    own->is_writable = true;
    for (size_t k = 0; k < NRN_COUNT(own->pointers->pd_, data_handle); k++) {
        double *address = own->targets[k] = target_of(own->pointers, k);
        cr_ref ref = address ? cr_snapshot_find(self->snapshot, address) : (cr_ref){.owner = CR_REF_NONE};
        cr_place place = ref.owner == CR_REF_SCALAR ? (cr_place){0} : locate(self, ref);
        if (!place.exists && address && find(self, address) == -2)
            return false;
        if (!place.exists)
            continue;
        own->addresses[own->count] = address;
        own->refs[own->count] = ref;
        own->offsets[own->count++] = place.offset;
        own->is_writable &= place.is_writable;
    }
    return true;
}

/* A script may have pointed the elements elsewhere since the last time. NULL as for fill_group. */
static group *group_of(cr_touches *self, const OcPtrVector *pointers)
{
    size_t size = NRN_COUNT(pointers->pd_, data_handle);
    const int32_t *known = cr_map_find(&self->group_of, (uintptr_t)pointers);
    if (known) {
        group *own = CR_ITEM(self->groups, group *, *known);
        size_t same = 0;
        while (same < size && own->targets[same] == target_of(pointers, same))
            same++;
        return same == size || fill_group(self, own) ? own : NULL;
    }
    cr_arena *arena = &self->arena;
    const group empty = {.pointers = pointers,
                         .targets = CR_NEW(arena, double *, size),
                         .addresses = CR_NEW(arena, double *, size),
                         .seen = CR_NEW(arena, double, size),
                         .offsets = CR_NEW(arena, int64_t, size),
                         .refs = CR_NEW(arena, cr_ref, size)};
    group *own = cr_arena_copy(arena, &empty, 1, sizeof empty);
    cr_map_put(&self->group_of, arena, (uintptr_t)pointers, (int32_t)self->groups.count);
    CR_APPEND(&self->groups, arena, group *, own);
    return !arena->refused && fill_group(self, own) ? own : NULL;
}

cr_status cr_touch_all(cr_touches *self, const OcPtrVector *pointers, bool written, bool *is_served,
                       cr_error *err)
{
    CR_TRY(cr_touches_send(self, is_served, err));
    group *found = *is_served ? group_of(self, pointers) : NULL;
    if (!(*is_served = found))
        return CR_OK;
    CR_TRY(cr_engine_peek(self->engine, found->offsets, found->count, found->seen, err));
    for (size_t k = 0; k < found->count; k++)
        *found->addresses[k] = found->seen[k];
    self->scattered = written ? found : NULL;
    return CR_OK;
}

/* What has been fetched no longer counts. */
static void close_stop(cr_touches *self)
{
    self->stop++;
    self->scattered = NULL;
    if (!self->open.count)
        return;
    cr_list spare = self->recent;
    self->recent = self->open;
    self->open = spare;
    self->open.count = 0;
}

cr_status cr_touches_begin_stop(cr_touches *self, cr_error *err)
{
    const cr_model *model = cr_snapshot_model(self->snapshot);
    for (int32_t k = 0; !self->stop && k < model->scalar_count; k++) {
        double *address = cr_snapshot_scalar_address(self->snapshot, k);
        int32_t index = (int32_t)self->all.count;
        cr_ref ref = {CR_REF_SCALAR, 0, k};
        cr_place place = locate(self, ref);
        place.is_writable &=
            cr_snapshot_find(self->snapshot, address).owner == CR_REF_SCALAR; /* not a delay */
        CR_APPEND(&self->all, &self->arena, touched, {address, ref, place, -1, -1, model->scalars[k]});
        cr_map_put(&self->known, &self->arena, (uintptr_t)address, index);
        CR_APPEND(&self->constant, &self->arena, int32_t, index);
    }
    CR_TRY(cr_arena_check(&self->arena, purpose, err));
    close_stop(self);
    return model->scalar_count
               ? fetch(self, (cr_list){self->constant.items, (size_t)model->scalar_count, 0}, err)
               : CR_OK;
}

typedef bool change_visitor(cr_touches *self, cr_change change, cr_place place, void *context);

/* Stops, and returns false, where `visit` does. */
static bool visit_changes(cr_touches *self, change_visitor *visit, void *context)
{
    const cr_list lists[] = {self->constant, self->open};
    for (int which = 0; which < 2; which++)
        for (size_t k = 0; k < lists[which].count; k++) {
            const touched *one = item(self, lists[which], k);
            if (differs(*one->address, one->seen) &&
                !visit(self, (cr_change){one->address, *one->address, one->ref}, one->place, context))
                return false;
        }
    const group *all = self->scattered;
    for (size_t k = 0; all && k < all->count; k++)
        if (differs(*all->addresses[k], all->seen[k]) &&
            !visit(self, (cr_change){all->addresses[k], *all->addresses[k], all->refs[k]},
                   (cr_place){all->offsets[k], true, all->is_writable}, context))
            return false;
    return true;
}

static bool list_poke(cr_touches *self, cr_change change, cr_place place, void *context)
{
    (void)context;
    CR_APPEND(&self->offsets, &self->arena, int64_t, place.offset);
    CR_APPEND(&self->values, &self->arena, double, change.value);
    return place.is_writable && !self->arena.refused;
}

cr_status cr_touches_send(cr_touches *self, bool *is_served, cr_error *err)
{
    self->offsets.count = self->values.count = 0;
    if (!(*is_served = visit_changes(self, list_poke, NULL)))
        return CR_OK;
    self->poked |= self->offsets.count > 0;
    for (size_t k = 0; self->offsets.count && k < self->constant.count; k++)
        item(self, self->constant, k)->seen = *item(self, self->constant, k)->address;
    close_stop(self);
    return cr_engine_poke(self->engine, self->offsets.items, self->offsets.count, self->values.items, err);
}

bool cr_touches_can_send(cr_touches *self, double *address)
{
    cr_ref ref;
    return address != nrn.t && address != nrn.dt &&
           (!cr_snapshot_depends_on(self->snapshot, address, &ref) || locate(self, ref).is_writable);
}

static bool list_change(cr_touches *self, cr_change change, cr_place place, void *list)
{
    (void)place;
    CR_APPEND((cr_list *)list, &self->arena, cr_change, change);
    return true;
}

cr_list cr_touches_changes(cr_touches *self)
{
    cr_list changes = {0};
    visit_changes(self, list_change, &changes);
    return changes;
}
