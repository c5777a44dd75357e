/* A snapshot that stays in use while the script runs: what NEURON is given at each stop, and what the script
 * may have changed without going through NEURON, as by a NumPy view of a Vector. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

const char *cr_snapshot_why_not_held(const cr_snapshot *snapshot)
{
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++) {
        const cr_live_mechanism *live = &snapshot->mechanisms[m];
        const nmodl_info *info = live->type->info;
        if (info && info->serialises && !live->object_info)
            return "only bbcore_write knows what its VERBATIM code holds";
        if (snapshot->holds_vectors && live->object_info && live->object_info->writes_memory)
            return "VERBATIM code may write into a Vector";
    }
    return snapshot->patterns.count ? "a PatternStim's spikes have been copied" : NULL;
}

bool cr_snapshot_has_objects(const cr_snapshot *snapshot)
{
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++)
        if (snapshot->mechanisms[m].object_info)
            return true;
    return false;
}

void cr_snapshot_stop(cr_snapshot *snapshot, double t)
{
    cr_set_clocks(t, snapshot->dt, snapshot->model->secondorder);
    cr_clear_queue(snapshot);
    snapshot->taken.count = 0;
    cr_write_spikes(snapshot);
    snapshot->stopped = true;
}

static bool held_vectors_are_unchanged(const cr_snapshot *snapshot)
{
    for (size_t k = 0; k < snapshot->held_vectors.count; k++) {
        const cr_held_vector *held = &CR_ITEM(snapshot->held_vectors, cr_held_vector, k);
        if (NRN_VECTOR_SIZE(held->vector) != held->size || NRN_VECTOR_DATA(held->vector) != held->first ||
            (held->size &&
             memcmp(NRN_VECTOR_DATA(held->vector), held->values, held->size * sizeof(double)) != 0))
            return false;
    }
    return true;
}

void cr_note_held_vector(cr_snapshot *snapshot, const IvocVect *vector)
{
    size_t size = NRN_VECTOR_SIZE(vector);
    CR_APPEND(&snapshot->held_vectors, &snapshot->arena, cr_held_vector,
              {vector, NRN_VECTOR_DATA(vector),
               cr_arena_copy(&snapshot->arena, NRN_VECTOR_DATA(vector), size, sizeof(double)), size});
}

static bool settings_are_unchanged(const cr_model *model)
{
    return cr_neuron_lists_are_current() && !*nrn.diam_changed && !*nrn.cvode_active_ &&
           !*nrn.nrn_netrec_state_adjust && *nrn.secondorder == model->secondorder &&
           *nrn.nrn_use_bin_queue_ == model->bin_queue && *nrn.celsius == model->globals[0].values[0] &&
           nrn.nrnran123_get_globalindex() == model->random_index;
}

bool cr_snapshot_can_go_on(cr_snapshot *snapshot, double until)
{
    bool reaches =
        until <= snapshot->until || (!snapshot->model->play_count && !snapshot->model->sampler_count);
    return reaches && !snapshot->has_binned_callback &&
           (cr_process.stepping.single_steps || !snapshot->needs_single_steps) &&
           (!snapshot->only_call || snapshot->only_call == cr_process.calls) &&
           settings_are_unchanged(snapshot->model) && cr_globals_are_unchanged(snapshot) &&
           held_vectors_are_unchanged(snapshot) && cr_tables_are_unchanged(snapshot) &&
           cr_play_records_are_unchanged(snapshot, until);
}

static void note_callback(TQItem *item, int depth)
{
    (void)depth;
    cr_left_events *left = &cr_process.snapshot->left;
    cr_process.snapshot->has_binned_callback |= cr_is_binned(cr_process.snapshot, item);
    if (!((const HocEvent *)item->data_)->ppobj_)
        left->after_step = fmin(left->after_step, item->t_);
}

void cr_snapshot_go_on(cr_snapshot *snapshot, bool scheduled)
{
    cr_mark_records(snapshot);
    /* Even an empty queue takes as long to search as a small model takes to step. */
    if (!scheduled && snapshot->left.after_step > cr_neuron_thread(0)->_t + 2 * snapshot->dt)
        return;
    snapshot->left.after_step = INFINITY;
    cr_process.snapshot = snapshot;
    for (int k = 0; k < *nrn.nrn_nthread; k++) {
        nrn.nrn_interthread_enqueue(cr_neuron_thread(k));
        nrn.TQueue_forall_callback(nrn.net_cvode_instance_event_queue(cr_neuron_thread(k)), note_callback);
    }
    cr_process.snapshot = NULL;
}

const char *cr_snapshot_global_at(const cr_snapshot *snapshot, const double *address)
{
    int32_t g = cr_global_at(snapshot, address);
    return g < 0 ? NULL : snapshot->model->globals[g].name;
}

void cr_snapshot_set_holder(void (*release)(void))
{
    cr_process.release_held = release;
}
