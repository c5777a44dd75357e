/* Prepares a snapshot for being copied. In its initial state t is 0, and plays and PatternStims are at their
 * start. */
#include "io/neuron/snapshot/initial_state.h"

#include "coreengine/base/warning.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

static double *copy_of(cr_snapshot *snapshot, const IvocVect *vector, int32_t count)
{
    return cr_series_keep(&snapshot->series, &snapshot->model->arena, NRN_VECTOR_DATA(vector), count);
}

static cr_play initial_step_play(cr_snapshot *snapshot, const VecPlayStep *source)
{
    cr_play play = {.pending = true, .count = (int32_t)NRN_VECTOR_SIZE(source->base.y_)};
    if (source->t_ && (int32_t)NRN_VECTOR_SIZE(source->t_) < play.count)
        play.count = (int32_t)NRN_VECTOR_SIZE(source->t_);
    play.times = source->t_ ? copy_of(snapshot, source->t_, play.count)
                            : cr_series_keep_times(&snapshot->series, &snapshot->model->arena, 0, NULL,
                                                   source->dt_, play.count);
    return play;
}

static cr_play initial_continuous_play(cr_snapshot *snapshot, const VecPlayContinuous *source)
{
    cr_play play = {.continuous = true, .pending = true, .count = (int32_t)NRN_VECTOR_SIZE(source->t_)};
    play.times = copy_of(snapshot, source->t_, play.count);
    if (!source->discon_indices_)
        return play;
    play.jump_count = (int32_t)NRN_VECTOR_SIZE(source->discon_indices_);
    play.jumps = CR_NEW(&snapshot->model->arena, int32_t, play.jump_count);
    for (int32_t k = 0; play.jumps && k < play.jump_count; k++)
        play.jumps[k] = (int32_t)NRN_AT(source->discon_indices_->vec_, double, k);
    play.pending = play.jump_count > 0;
    play.jump_cursor = play.pending;
    play.cursor = play.pending && play.jumps ? play.jumps[0] : play.count - 1;
    return play;
}

static cr_status add_play(cr_snapshot *snapshot, PlayRecord *plr, cr_error *err)
{
    const VecPlayStep *steps = plr->vptr == nrn.vtables.VecPlayStep ? (const void *)plr : NULL;
    const VecPlayContinuous *continuous = (const void *)plr;
    cr_play play = steps ? initial_step_play(snapshot, steps) : initial_continuous_play(snapshot, continuous);
    double *address = (steps ? steps->si_ : continuous->si_) ? NULL : NRN_ADDRESS(plr->pd_);
    play.target = address ? cr_refer(snapshot, address, CR_ACCESS_PLAY) : (cr_ref){.owner = CR_REF_NONE};
    const char *name = nrn.hoc_object_name(plr->y_->obj_);
    if (play.target.owner == CR_REF_NONE)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "%s plays into a statement, the geometry, a played Vector, or a GLOBAL that its "
                            "mechanism writes or that a TABLE or an ion needs, which "
                            "copies of a model cannot do",
                            name);
    if ((int32_t)NRN_VECTOR_SIZE(plr->y_) < play.count)
        return cr_error_set(err, CR_ERR_INPUT, "%s plays %d values at %d times", name,
                            (int32_t)NRN_VECTOR_SIZE(plr->y_), play.count);
    play.values = copy_of(snapshot, plr->y_, play.count);
    if (play.count)
        cr_add_whole_play(snapshot, plr, play);
    return CR_OK;
}

/* Replaces the snapshot's plays, which are only the remainders of those that the last finitialize started,
 * with all plays in full. */
static cr_status read_initial_plays(cr_snapshot *snapshot, cr_error *err)
{
    if (!cr_neuron_play_records())
        return cr_neuron_mismatch(err, "the list of plays");
    const std_vector *all = cr_neuron_play_records();
    cr_model *model = snapshot->model;
    snapshot->plays.count = snapshot->live_plays.count = 0;
    for (size_t k = 0; k < NRN_COUNT(*all, void *); k++) {
        PlayRecord *plr = NRN_AT(*all, PlayRecord *, k);
        if (plr->vptr == nrn.vtables.VecPlayStep || plr->vptr == nrn.vtables.VecPlayContinuous)
            CR_TRY(add_play(snapshot, plr, err));
    }
    model->plays = snapshot->plays.items;
    model->play_count = (int32_t)snapshot->plays.count;
    model->scalar_count = 0; /* a play may have added one */
    return cr_read_scalars(snapshot, err);
}

static void read_initial_patterns(cr_snapshot *snapshot)
{
    cr_model *model = snapshot->model;
    cr_list events = {0};
    hoc_Item *list = cr_neuron_template("PatternStim")->olist;
    for (hoc_Item *item = list->next; item != list; item = item->next) {
        const Point_process *point = ((Object *)item->element)->this_pointer;
        const PatternStim_Info *pattern = nrn.nrn_patternstim_info_ref(point->prop->dparam);
        for (int k = 0; pattern->tvec && k < pattern->size; k++) {
            const int32_t *source = cr_map_find(&snapshot->source_of_gid, pattern->gidvec[k]);
            if (source)
                CR_APPEND(&events, &model->arena, cr_event,
                          {.kind = CR_EVENT_SPIKE, .index = *source, .time = pattern->tvec[k]});
        }
    }
    model->events = events.items;
    model->event_count = (int32_t)events.count;
}

/* An APCount keeps its Vector's address in the bits of a variable. */
static bool has_recording_counter(const cr_model *model)
{
    int32_t m = cr_model_find_mechanism(model, "APCount");
    for (int32_t i = 0; m >= 0 && i < model->mechanisms[m].count; i++) {
        uintptr_t vector;
        memcpy(&vector, &cr_columns_of(&model->mechanisms[m], "space")[i], sizeof vector);
        if (vector)
            return true;
    }
    return false;
}

static cr_status check_copies(const cr_snapshot *snapshot, cr_error *err)
{
    const cr_model *model = snapshot->model;
    if (isfinite(snapshot->left.within_step))
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "copies of a model cannot serve %s",
                            snapshot->left.what);
    if (isfinite(snapshot->left.after_step))
        cr_warn("copies of a model do not run the callbacks of CVode.event; the next is due at %g ms",
                snapshot->left.after_step);
    for (int32_t s = 0; s < model->source_count; s++) {
        if (cr_snapshot_calls_back(snapshot, s))
            cr_warn("copies of a model do not run the callbacks of NetCon.record");
        if (model->sources[s].kind == CR_SOURCE_EXTERNAL && *nrn.nrnmpi_numprocs > 1)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "gid %d is not on this rank, and a model that is copied must be whole",
                                model->sources[s].gid);
    }
    if (has_recording_counter(model))
        cr_warn("copies of a model do not list the spikes that an APCount records; use NetCon.record");
    return CR_OK;
}

static cr_status set_initial_state(cr_snapshot *snapshot, int idle_handlers, cr_error *err)
{
    if (cr_neuron_template("FInitializeHandler")->count > idle_handlers)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "the model has an FInitializeHandler, which cannot run in its copies. Do its work "
            "beforehand and delete it or, in a sweep, initialise and pass start=\"current\"");
    snapshot->model->t = 0;
    CR_TRY(read_initial_plays(snapshot, err));
    read_initial_patterns(snapshot);
    return cr_snapshot_check_memory(snapshot, err);
}

cr_status cr_snapshot_read_for_copies(bool as_it_stands, int idle_handlers, cr_snapshot **out, cr_error *err)
{
    CR_TRY(as_it_stands ? cr_snapshot_read(INFINITY, out, err) : cr_snapshot_read_without_queue(out, err));
    cr_status status = as_it_stands ? CR_OK : set_initial_state(*out, idle_handlers, err);
    if (status == CR_OK)
        status = check_copies(*out, err);
    if (status != CR_OK) {
        cr_snapshot_destroy(*out);
        *out = NULL;
    }
    return status;
}
