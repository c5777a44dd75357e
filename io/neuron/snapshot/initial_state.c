#include "io/neuron/snapshot/initial_state.h"

#include "coreengine/base/warning.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>

static int32_t size_of(const nrn_vector *vector)
{
    return (int32_t)NRN_COUNT(vector->values, double);
}

static double *copy_of(cr_snapshot *snapshot, const nrn_vector *vector, int32_t count)
{
    return cr_arena_copy(&snapshot->model->arena, vector->values.begin, (size_t)count, sizeof(double));
}

static cr_play rewind_steps(cr_snapshot *snapshot, const nrn_step_play *source)
{
    cr_play play = {.pending = true, .count = size_of(source->tape.values)};
    if (source->times && size_of(source->times) < play.count)
        play.count = size_of(source->times);
    play.times = source->times ? copy_of(snapshot, source->times, play.count)
                               : CR_NEW(&snapshot->model->arena, double, play.count);
    for (int32_t k = 1; play.times && !source->times && k < play.count; k++)
        play.times[k] = play.times[k - 1] + source->interval;
    return play;
}

static cr_play rewind_curve(cr_snapshot *snapshot, const nrn_continuous_play *source)
{
    cr_play play = {.continuous = true, .pending = true, .count = size_of(source->times)};
    play.times = copy_of(snapshot, source->times, play.count);
    if (!source->jumps)
        return play;
    play.jump_count = size_of(source->jumps);
    play.jumps = CR_NEW(&snapshot->model->arena, int32_t, play.jump_count);
    for (int32_t k = 0; play.jumps && k < play.jump_count; k++)
        play.jumps[k] = (int32_t)NRN_AT(source->jumps->values, double, k);
    play.pending = play.jump_count > 0;
    play.jump_cursor = play.pending;
    play.cursor = play.pending && play.jumps ? play.jumps[0] : play.count - 1;
    return play;
}

static cr_status add_play(cr_snapshot *snapshot, const nrn_tape *tape, cr_error *err)
{
    const nrn_step_play *steps = tape->class_ == nrn.classes.step_play ? (const void *)tape : NULL;
    const nrn_continuous_play *curve = (const void *)tape;
    cr_play play = steps ? rewind_steps(snapshot, steps) : rewind_curve(snapshot, curve);
    double *address = (steps ? steps->statement : curve->statement) ? NULL : NRN_ADDRESS(tape->variable);
    play.target = address ? cr_refer(snapshot, address, CR_ACCESS_WRITE) : (cr_ref){.owner = CR_REF_NONE};
    const char *name = nrn.object_name(tape->values->object);
    if (play.target.owner == CR_REF_NONE)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s plays into a statement, a GLOBAL or the geometry, which copies of a model cannot do", name);
    if (size_of(tape->values) < play.count)
        return cr_error_set(err, CR_ERR_INPUT, "%s plays %d values at %d times", name, size_of(tape->values),
                            play.count);
    play.values = copy_of(snapshot, tape->values, play.count);
    if (play.count)
        snapshot->model->plays[snapshot->model->play_count++] = play;
    return CR_OK;
}

/* The snapshot has only the plays that NEURON's last initialisation started, and only what is left of them.
 */
static cr_status rewind_plays(cr_snapshot *snapshot, cr_error *err)
{
    nrn_array *(*all_tapes)(void) = (nrn_array * (*)(void)) cr_neuron_symbol("_Z22net_cvode_instance_prlv");
    if (!all_tapes)
        return cr_neuron_mismatch(err, "the list of plays");
    const nrn_array *tapes = all_tapes();
    cr_model *model = snapshot->model;
    model->play_count = 0;
    model->plays = CR_NEW(&model->arena, cr_play, NRN_COUNT(*tapes, void *));
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (size_t k = 0; k < NRN_COUNT(*tapes, void *); k++) {
        const nrn_tape *tape = NRN_AT(*tapes, nrn_tape *, k);
        if (tape->class_ == nrn.classes.step_play || tape->class_ == nrn.classes.continuous_play)
            CR_TRY(add_play(snapshot, tape, err));
    }
    model->scalar_count = 0; /* a play may have added one */
    return cr_read_scalars(snapshot, err);
}

static void rewind_patterns(cr_snapshot *snapshot)
{
    cr_model *model = snapshot->model;
    cr_list events = {0};
    nrn_item *list = cr_neuron_template("PatternStim")->objects;
    for (nrn_item *item = list->next; item != list; item = item->next) {
        const nrn_point *point = ((nrn_object *)item->element)->self;
        const nrn_pattern *pattern = nrn.pattern_of(point->prop->slots);
        for (int k = 0; pattern->times && k < pattern->count; k++) {
            const int32_t *source = cr_map_find(&snapshot->source_of_gid, pattern->gids[k]);
            if (source)
                CR_APPEND(&events, &model->arena, cr_event,
                          {.kind = CR_EVENT_SPIKE, .index = *source, .time = pattern->times[k]});
        }
    }
    model->events = events.items;
    model->event_count = (int32_t)events.count;
}

static cr_status rewind_all(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    if (cr_neuron_template("FInitializeHandler")->count > 0)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "the model has an FInitializeHandler, which cannot run in its copies. Do its work "
            "beforehand and delete it");
    for (int32_t s = 0; s < model->source_count; s++) {
        if (cr_snapshot_calls_back(snapshot, s))
            cr_warn("copies of a model do not run the callbacks of NetCon.record");
        if (model->sources[s].kind == CR_SOURCE_EXTERNAL && *nrn.rank_count > 1)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "gid %d is not on this rank, and a model that is copied must be whole",
                                model->sources[s].gid);
    }
    model->t = 0;
    CR_TRY(rewind_plays(snapshot, err));
    rewind_patterns(snapshot);
    return cr_snapshot_check_memory(snapshot, err);
}

cr_status cr_snapshot_read_rewound(cr_snapshot **out, cr_error *err)
{
    CR_TRY(cr_snapshot_read_without_queue(out, err));
    cr_status status = rewind_all(*out, err);
    if (status != CR_OK) {
        cr_snapshot_destroy(*out);
        *out = NULL;
    }
    return status;
}
