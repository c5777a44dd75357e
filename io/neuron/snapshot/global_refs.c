/* Plays, records and POINTERs that lead to a GLOBAL or to celsius.
 *
 * One that no mechanism writes is a scalar of the model. If it is played, each instance that reads it also
 * gets a field for it and a copy of the play, so that cells need not share a tile. One that every instance
 * sets at every step is read from a field of the last instance. */
#include "coreengine/model/global_fields.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

/* A stepwise play with fewer entries is left to NEURON: that many hand-overs cost less than its copies. */
enum { MANY_ENTRIES = 32 };

int32_t cr_global_at(const cr_snapshot *snapshot, const double *address)
{
    for (int32_t g = 0; (size_t)g < snapshot->globals.count; g++) {
        const double *first = CR_ITEM(snapshot->globals, double *, g);
        if (first && address >= first && address < first + snapshot->model->globals[g].length)
            return g;
    }
    return -1;
}

static bool is_worth_copies(const cr_snapshot *snapshot, const PlayRecord *plr)
{
    if (plr->vptr == nrn.vtables.VecPlayContinuous)
        return true;
    return plr->vptr == nrn.vtables.VecPlayStep &&
           (!isfinite(snapshot->until) || NRN_VECTOR_SIZE(plr->y_) >= MANY_ENTRIES);
}

bool cr_global_is_played(const cr_snapshot *snapshot, const double *address)
{
    return cr_map_find(&snapshot->played_globals, (uintptr_t)address);
}

static uint64_t key_of(cr_ref field)
{
    return (uint64_t)field.owner << 32 | (uint32_t)field.column;
}

bool cr_field_lags(const cr_snapshot *snapshot, cr_ref field)
{
    return cr_map_find(&snapshot->lagging_fields, key_of(field));
}

/* Only a GLOBAL's one continuous play can lag, and only in a run of NEURON's own single steps. */
static bool may_lag(const cr_snapshot *snapshot, const PlayRecord *plr)
{
    const std_vector *all = cr_neuron_play_records();
    for (size_t k = 0; k < NRN_COUNT(*all, void *); k++) {
        const PlayRecord *other = NRN_AT(*all, PlayRecord *, k);
        bool plays = other->vptr == nrn.vtables.VecPlayContinuous || other->vptr == nrn.vtables.VecPlayStep;
        if (other != plr && plays && NRN_ADDRESS(other->pd_) == NRN_ADDRESS(plr->pd_))
            return false;
    }
    return plr->vptr == nrn.vtables.VecPlayContinuous && isfinite(snapshot->until) &&
           cr_process.stepping.single_steps;
}

/* psolve looks at the DEPENDs of a thread-safe file's TABLEs only before its first step. */
static bool tables_stand_still(const cr_snapshot *snapshot)
{
    return isfinite(snapshot->until) && !cr_process.stepping.single_steps;
}

/* Gives the mechanisms that read a played GLOBAL their fields, unless one of them cannot follow it. `uses`
 * has room for each. */
static cr_status add_played_global(cr_snapshot *snapshot, const PlayRecord *plr, int32_t g,
                                   cr_global_use *uses, cr_error *err)
{
    cr_model *model = snapshot->model;
    const cr_global *global = &model->globals[g];
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        uses[m] = cr_global_use_in(model, m, global->name, true, snapshot->ignores_queue);
        if (uses[m] == CR_GLOBAL_TABLED && tables_stand_still(snapshot)) {
            uses[m] = CR_GLOBAL_UNNAMED;
            snapshot->only_call = cr_process.calls;
        }
        if (uses[m] > CR_GLOBAL_TABLED || (uses[m] == CR_GLOBAL_TABLED && !may_lag(snapshot, plr)))
            return CR_OK;
    }
    cr_map_put(&snapshot->played_globals, &snapshot->arena, (uintptr_t)NRN_ADDRESS(plr->pd_), g);
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        if (uses[m] != CR_GLOBAL_UNNAMED)
            CR_TRY(cr_add_global_field(&model->arena, &model->mechanisms[m], global, err));
        if (uses[m] == CR_GLOBAL_TABLED)
            cr_map_put(&snapshot->lagging_fields, &snapshot->arena,
                       key_of((cr_ref){m, cr_global_column(&model->mechanisms[m], global->name), 0}), 0);
        snapshot->needs_single_steps |= uses[m] == CR_GLOBAL_TABLED;
    }
    return CR_OK;
}

cr_status cr_find_played_globals(cr_snapshot *snapshot, cr_error *err)
{
    const cr_model *model = snapshot->model;
    const std_vector *all = cr_neuron_play_records();
    cr_global_use *uses = CR_NEW(&snapshot->arena, cr_global_use, model->mechanism_count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (size_t k = 0; all && k < NRN_COUNT(*all, void *); k++) {
        const PlayRecord *plr = NRN_AT(*all, PlayRecord *, k);
        const double *address = is_worth_copies(snapshot, plr) ? NRN_ADDRESS(plr->pd_) : NULL;
        int32_t g = address ? cr_global_at(snapshot, address) : -1;
        if (g >= 0 && !cr_global_is_played(snapshot, address))
            CR_TRY(add_played_global(snapshot, plr, g, uses, err));
    }
    return CR_OK;
}

/* With several of NEURON's threads, the last instance to write is that of the first thread, or a race. */
cr_ref cr_read_global(cr_snapshot *snapshot, const double *address)
{
    cr_model *model = snapshot->model;
    const cr_global *global = &model->globals[cr_global_at(snapshot, address)];
    cr_ref ref = {.owner = CR_REF_SCALAR};
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        cr_mechanism *one = &model->mechanisms[m];
        /* An earlier ref has given it its field, so the text need not be translated again. */
        bool is_known = cr_global_column(one, global->name) >= 0 && !cr_global_is_played(snapshot, address);
        if (is_known)
            return (cr_ref){m, cr_global_column(one, global->name), one->count - 1};
        cr_global_use use = cr_global_use_in(model, m, global->name, false, snapshot->ignores_queue);
        if (use <= CR_GLOBAL_COMMON)
            continue;
        if (use != CR_GLOBAL_REWRITTEN || *nrn.nrn_nthread > 1 ||
            cr_add_global_field(&model->arena, one, global, &(cr_error){0}) != CR_OK)
            return (cr_ref){.owner = CR_REF_NONE};
        ref = (cr_ref){m, cr_global_column(one, global->name), one->count - 1};
    }
    return ref;
}

cr_list cr_fields_of_played_global(cr_snapshot *snapshot, const double *address)
{
    const cr_model *model = snapshot->model;
    int32_t g = cr_map_get(&snapshot->played_globals, (uintptr_t)address);
    cr_list refs = {0};
    for (int32_t m = 0; g >= 0 && m < model->mechanism_count; m++) {
        int32_t column = cr_global_column(&model->mechanisms[m], model->globals[g].name);
        for (int32_t i = 0; column >= 0 && i < model->mechanisms[m].count; i++)
            CR_APPEND(&refs, &snapshot->arena, cr_ref, {m, column, i});
    }
    return refs;
}
