/* State that NEURON keeps in an instance's dparam: WATCH conditions and POINTERs. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>

/* The Datum at watch_dparam lists the active conditions; a Datum for each WatchCondition follows it. */
void cr_read_watches(const cr_live_mechanism *live, int32_t count, double *data)
{
    size_t stride = (size_t)count, conditions = (size_t)live->type->info->watch_count;
    for (size_t i = 0; i < stride; i++)
        for (size_t k = 0; k < conditions; k++) {
            const WatchCondition *watch =
                live->pdata[i][(size_t)live->type->watch_dparam + 1 + k].m_container;
            if (!watch || !watch->link._next || watch->link._next == &watch->link)
                continue;
            data[k * stride + i] = watch->base.flag_ ? CR_WATCH_TRIGGERED : CR_WATCH_ARMED;
            data[(conditions + k) * stride + i] = watch->nrflag_;
        }
}

static void write_watches(const cr_live_mechanism *live, const cr_mechanism *mechanism)
{
    const double *states = cr_columns_of(mechanism, "_watch"),
                 *flags = cr_columns_of(mechanism, "_watch_flag");
    size_t stride = (size_t)mechanism->count;
    for (int32_t i = 0; i < mechanism->count; i++) {
        Datum *head = &live->pdata[i][live->type->watch_dparam];
        int active = 0;
        for (int k = 0; k < live->type->info->watch_count; k++) {
            size_t at = (size_t)k * stride + (size_t)i;
            if (states[at] == CR_WATCH_OFF)
                continue;
            if (!head[1 + k].m_container)
                (*nrn.nrn_watch_allocate_)[live->type->number](live->pdata[i]);
            WatchCondition *watch = head[1 + k].m_container;
            nrn._nrn_watch_activate(head, watch->c_, 1 + k, watch->pnt_, active++, flags[at]);
            watch->base.flag_ = states[at] == CR_WATCH_TRIGGERED;
        }
    }
}

static bool has_watches(const cr_live_mechanism *live)
{
    return live->type->info && live->type->info->watch_count > 0;
}

void cr_write_watches(const cr_snapshot *snapshot)
{
    const cr_model *model = snapshot->model;
    bool any = false, set_up = true;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        for (int32_t i = 0; has_watches(&snapshot->mechanisms[m]) && i < model->mechanisms[m].count; i++) {
            any = true;
            set_up = set_up && cr_point_at(&snapshot->mechanisms[m], i)->nvi_;
        }
    if (!any)
        return;
    if (!set_up) /* an instance made since the initialisation; NEURON would abort on activating its WATCH */
        nrn.nrn_solver_prepare();
    nrn.nrn_watch_clear();
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (has_watches(&snapshot->mechanisms[m]))
            write_watches(&snapshot->mechanisms[m], &model->mechanisms[m]);
}

static cr_status read_pointer(cr_snapshot *snapshot, int32_t m, int p, cr_error *err)
{
    const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    const cr_live_mechanism *live = &snapshot->mechanisms[m];
    const nmodl_pointer *pointer = &live->type->info->pointers[p];
    bool followed = !pointer->opaque && (pointer->read || pointer->written);
    cr_ref *refs = mechanism->pointers + (size_t)p * (size_t)mechanism->count;
    for (int32_t i = 0; i < mechanism->count; i++) {
        double *address = followed ? NRN_ADDRESS(live->pdata[i][live->type->pointer_dparams[p]]) : NULL;
        refs[i] = address ? cr_refer(snapshot, address, pointer->written ? CR_ACCESS_WRITE : CR_ACCESS_READ)
                          : (cr_ref){.owner = CR_REF_NONE};
        snapshot->needs_single_steps |= refs[i].owner == CR_REF_TIME;
        if (refs[i].owner == CR_REF_TIME && isfinite(snapshot->until) && !cr_process.stepping.single_steps)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s: POINTER %s leads to hoc's t, which stands still during psolve; use the "
                                "mechanism's own t",
                                mechanism->name, pointer->name);
        if (address &&
            (refs[i].owner == CR_REF_NONE || (refs[i].owner == m && cr_global_at(snapshot, address) >= 0)))
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "%s: POINTER %s leads to a GLOBAL that instances share as they write it, or "
                                "writes to a GLOBAL, dt, the geometry or a Vector in use",
                                mechanism->name, pointer->name);
    }
    return CR_OK;
}

cr_status cr_read_pointers(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        cr_mechanism *mechanism = &model->mechanisms[m];
        const nmodl_info *info = snapshot->mechanisms[m].type->info;
        if (!info || !info->pointer_count)
            continue;
        mechanism->pointer_count = info->pointer_count;
        mechanism->pointers =
            CR_NEW(&model->arena, cr_ref, (size_t)info->pointer_count * (size_t)mechanism->count);
        CR_TRY(cr_snapshot_check_memory(snapshot, err));
        for (int p = 0; p < info->pointer_count; p++)
            CR_TRY(read_pointer(snapshot, m, p, err));
    }
    return CR_OK;
}
