/* Reading and writing as a whole: brings NEURON up to date, and calls the parts in order. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include "coreengine/base/warning.h"
#include "coreengine/engine.h"

#include <math.h>
#include <stdlib.h>

cr_snapshot_process cr_process;

void cr_set_clocks(double t, double dt, int secondorder)
{
    *nrn.t = t;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        NrnThread *thread = cr_neuron_thread(k);
        thread->_t = t;
        thread->_dt = dt;
        thread->cj = (secondorder ? 2.0 : 1.0) / dt;
    }
}

/* NEURON's data cannot change while a token lives, so it must go even if filling a TABLE throws. */
static void release_token(void **token)
{
    nrn.opaque_model_sorted_token_destructor(token);
}

/* Does the set-up that fadvance does before a step. Afterwards each column lists its instances in the order
 * of the nodes. */
static void bring_up_to_date(bool for_a_step)
{
    if (*nrn.tree_changed)
        nrn.setup_topology();
    if (*nrn.v_structure_change)
        nrn.v_setup_vectors();
    if (*nrn.diam_changed)
        nrn.recalc_diam();
    void *sorted;
    nrn.nrn_ensure_model_data_are_sorted_opaque(&sorted);
    __attribute__((cleanup(release_token))) void *token = sorted;
    if (for_a_step) { /* refilling a TABLE also overwrites the first instance's values */
        if (cr_neuron_thread(0)->_dt != *nrn.dt || cr_neuron_thread(0)->_t != *nrn.t)
            cr_set_clocks(*nrn.t, *nrn.dt, *nrn.secondorder);
        nrn.nrn_thread_table_check(token);
    }
}

cr_status cr_snapshot_check_memory(const cr_snapshot *snapshot, cr_error *err)
{
    CR_TRY(cr_arena_check(&snapshot->arena, "reading NEURON's model", err));
    return cr_arena_check(&snapshot->model->arena, "a copy of NEURON's model", err);
}

static cr_status read_parts(cr_snapshot *snapshot, cr_error *err)
{
    static cr_status (*const parts[])(cr_snapshot *, cr_error *) = {
        cr_read_cells,        cr_join_pieces,    cr_read_globals,      cr_find_played_globals,
        cr_index_addresses,   cr_list_queue,     cr_read_netcons,      cr_read_verbatim_state,
        cr_read_pointers,     cr_read_transfers, cr_order_queue,       cr_read_events,
        cr_read_play_records, cr_read_scalars,   cr_warn_of_accidents, cr_read_old_stimuli};
    CR_TRY(cr_model_create(&snapshot->model, err));
    cr_model *model = snapshot->model;
    model->t = *nrn.t;
    model->dt = snapshot->dt;
    model->secondorder = *nrn.secondorder;
    model->random_index = nrn.nrnran123_get_globalindex();
    model->bin_queue = *nrn.nrn_use_bin_queue_;
    for (size_t k = 0; k < sizeof parts / sizeof *parts; k++) {
        CR_TRY(parts[k](snapshot, err));
        CR_TRY(cr_snapshot_check_memory(snapshot, err));
    }
    return CR_OK;
}

typedef enum { AS_IT_STANDS, RESUMING, WITHOUT_QUEUE } reading;

static cr_status read_snapshot(double until, reading how, cr_snapshot **out, cr_error *err)
{
    bool resumes = how == RESUMING;
    *out = NULL;
    if (cr_process.release_held)
        cr_process.release_held();
    if (!*nrn.cvode_active_) /* CVode must find the flags of change still set; it is refused below */
        bring_up_to_date(isfinite(until) && !resumes);
    CR_TRY(cr_check_features(err));
    if (!isfinite(until) || !cr_process.allows_pauses)
        CR_TRY(cr_refuse_pauses(err));
    cr_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory to read NEURON's model");
    snapshot->storage.arena = &snapshot->arena;
    snapshot->began = *nrn.t;
    snapshot->until = until;
    snapshot->dt = resumes ? cr_neuron_thread(0)->_dt : *nrn.dt;
    snapshot->resumes = resumes;
    snapshot->ignores_queue = how == WITHOUT_QUEUE;
    snapshot->left = (cr_left_events){.within_step = INFINITY, .after_step = INFINITY};
    cr_status status = read_parts(snapshot, err);
    if (status == CR_OK)
        *out = snapshot;
    else
        cr_snapshot_destroy(snapshot);
    return status;
}

cr_status cr_snapshot_read(double until, cr_snapshot **out, cr_error *err)
{
    return read_snapshot(until, AS_IT_STANDS, out, err);
}

cr_status cr_snapshot_resume(double until, cr_snapshot **out, cr_error *err)
{
    return read_snapshot(until, RESUMING, out, err);
}

cr_status cr_snapshot_read_without_queue(cr_snapshot **out, cr_error *err)
{
    return read_snapshot(INFINITY, WITHOUT_QUEUE, out, err);
}

void cr_snapshot_destroy(cr_snapshot *snapshot)
{
    if (!snapshot)
        return;
    if (!snapshot->written && !snapshot->stopped)
        cr_trim_records(snapshot);
    cr_model_destroy(snapshot->model);
    cr_arena_release(&snapshot->arena);
    free(snapshot);
}

cr_model *cr_snapshot_model(const cr_snapshot *snapshot)
{
    return snapshot->model;
}

cr_left_events cr_snapshot_left_events(const cr_snapshot *snapshot)
{
    return snapshot->left;
}

cr_ref cr_snapshot_find_point(const cr_snapshot *snapshot, const void *object)
{
    const Object *point = object;
    cr_ref ref = {.owner = CR_REF_NONE};
    if (point->ctemplate->is_point_ > 0)
        cr_find_point(snapshot, point->this_pointer, &ref.owner, &ref.index);
    return ref;
}

int cr_snapshot_type_of(const cr_snapshot *snapshot, int32_t mechanism)
{
    return snapshot->mechanisms[mechanism].type->number;
}

int32_t cr_snapshot_mechanism_of(const cr_snapshot *snapshot, int type)
{
    return snapshot->mechanism_of_type[type];
}

void cr_snapshot_allow_pauses(bool allowed)
{
    cr_process.allows_pauses = allowed;
}

void cr_snapshot_set_stepping(cr_stepping stepping)
{
    cr_process.stepping = stepping;
    cr_process.calls++;
}

cr_status cr_snapshot_add_spikes(cr_snapshot *snapshot, const cr_spike *spikes, size_t count, cr_error *err)
{
    for (size_t k = 0; k < count; k++)
        if (snapshot->presyns[spikes[k].source]->tvec_)
            cr_list_append(&snapshot->spikes, &snapshot->arena, &spikes[k], 1, sizeof *spikes);
    return cr_arena_check(&snapshot->arena, "the recorded spikes", err);
}

void cr_snapshot_discard_results(cr_snapshot *snapshot)
{
    snapshot->spikes.count = 0;
    cr_trim_records(snapshot);
}

cr_status cr_snapshot_write(cr_snapshot *snapshot, cr_error *err)
{
    CR_TRY(cr_check_verbatim_state(snapshot, err));
    CR_TRY(cr_sort_events(snapshot, err));
    snapshot->written = true;
    cr_set_clocks(snapshot->model->t, snapshot->dt, snapshot->model->secondorder);
    cr_write_cells(snapshot);
    cr_write_old_stimuli(snapshot);
    cr_write_globals(snapshot);
    cr_write_table_refills(snapshot);
    cr_write_scalars(snapshot);
    cr_write_netcons(snapshot);
    const char *drew = cr_write_streams(snapshot);
    cr_write_watches(snapshot);
    cr_clear_queue(snapshot);
    cr_write_play_records(snapshot);
    cr_write_events(snapshot);
    cr_write_verbatim_state(snapshot);
    if (drew)
        cr_warn_of_shared_stream(drew);
    return CR_OK;
}
