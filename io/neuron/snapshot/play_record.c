/* Vector.record and Vector.play. Records at every step are the columns of one trace. The others, and plays,
 * are driven by an event in NEURON's queue, and the model gets the part of each that the run can reach. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

/* An APCount's Vector takes two columns, its count and then the time of its last spike. */
typedef enum { EVERY_STEP, SPIKE_COUNT, SPIKE_TIME } column_kind;

typedef struct {
    column_kind kind;
    cr_ref ref;
    IvocVect *vector;
    size_t size;  /* at reading */
    double count; /* of an APCount, at reading */
} column;

typedef struct {
    PlayRecord *tape;
    PlayRecordEvent *event;
    int first; /* the entry with which the model's part begins */
} live_tape;

static size_t size_of(const IvocVect *vector)
{
    return NRN_COUNT(vector->vec_, double);
}

static double *values_of(const IvocVect *vector)
{
    return (double *)vector->vec_.begin;
}

static const char *name_of(const PlayRecord *tape)
{
    return nrn.hoc_object_name(tape->y_->obj_);
}

static cr_status check_tape(const PlayRecord *tape, cr_error *err)
{
    bool known = tape->y_ && tape->y_->obj_ && tape->y_->obj_->this_pointer == tape->y_;
    return known ? CR_OK : cr_neuron_mismatch(err, "Vector.record and Vector.play");
}

static cr_ref refer(cr_snapshot *snapshot, const PlayRecord *tape, cr_access access)
{
    double *address = NRN_ADDRESS(tape->pd_);
    return address ? cr_refer(snapshot, address, access) : (cr_ref){.owner = CR_REF_NONE};
}

static cr_status add_step_record(cr_snapshot *snapshot, PlayRecord *tape, cr_error *err)
{
    if (tape->vptr == nrn.vtables.VecRecordDt || tape->vptr == nrn.vtables.VecRecordDiscrete)
        return CR_OK;
    if (tape->vptr != nrn.vtables.YvecRecord && tape->vptr != nrn.vtables.TvecRecord)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, /* a Graph's, which NEURON 9.0 never lets get this far */
                            "corerun cannot serve NEURON's %s; record into a Vector",
                            cr_neuron_class_name(tape->vptr));
    CR_TRY(check_tape(tape, err));
    cr_ref ref = tape->vptr == nrn.vtables.TvecRecord ? (cr_ref){.owner = CR_REF_TIME}
                                                      : refer(snapshot, tape, CR_ACCESS_READ);
    if (ref.owner == CR_REF_NONE)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s records a GLOBAL at every step, which corerun cannot do; make the variable RANGE",
            name_of(tape));
    CR_APPEND(&snapshot->columns, &snapshot->arena, column,
              {EVERY_STEP, ref, tape->y_, size_of(tape->y_), 0});
    return CR_OK;
}

/* An APCount keeps its Vector's address in the bits of a variable. */
static void add_spike_counters(cr_snapshot *snapshot)
{
    int32_t m = cr_model_find_mechanism(snapshot->model, "APCount");
    const cr_mechanism *counters = m >= 0 ? &snapshot->model->mechanisms[m] : NULL;
    for (int32_t i = 0; counters && i < counters->count; i++) {
        IvocVect *vector;
        memcpy((void *)&vector, &cr_columns_of(counters, "space")[i], sizeof(double));
        if (!vector)
            continue;
        cr_ref count = {m, cr_mechanism_find_column(counters, "n", NULL), i};
        cr_ref time = {m, cr_mechanism_find_column(counters, "time", NULL), i};
        CR_APPEND(&snapshot->columns, &snapshot->arena, column,
                  {SPIKE_COUNT, count, vector, size_of(vector), cr_columns_of(counters, "n")[i]});
        CR_APPEND(&snapshot->columns, &snapshot->arena, column,
                  {SPIKE_TIME, time, vector, size_of(vector), 0});
    }
}

static cr_status read_trace(cr_snapshot *snapshot, cr_error *err)
{
    const std_vector *records = (*nrn.net_cvode_instance)->fixed_record_;
    for (size_t k = 0; k < NRN_COUNT(*records, void *); k++)
        CR_TRY(add_step_record(snapshot, NRN_AT(*records, PlayRecord *, k), err));
    add_spike_counters(snapshot);
    size_t width = snapshot->columns.count;
    if (!width)
        return CR_OK;
    cr_model *model = snapshot->model;
    cr_trace trace = {.every = 1, .width = (int32_t)width, .refs = CR_NEW(&model->arena, cr_ref, width)};
    model->traces = cr_arena_copy(&model->arena, &trace, 1, sizeof trace);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    model->trace_count = 1;
    for (size_t k = 0; k < width; k++)
        trace.refs[k] = CR_ITEM(snapshot->columns, column, k).ref;
    return CR_OK;
}

static void add_counted_spikes(const column *counter, const double *values, size_t width, size_t rows)
{
    for (size_t row = 0; row < rows; row++, values += width)
        if (values[0] > counter->count && values[0] >= 1) {
            nrn.vector_resize(counter->vector, (int)values[0]);
            values_of(counter->vector)[(size_t)values[0] - 1] = values[1];
        }
}

void cr_snapshot_add_samples(cr_snapshot *snapshot, const double *values, size_t rows)
{
    size_t width = snapshot->columns.count;
    for (size_t k = 0; k < width; k++) {
        const column *record = &CR_ITEM(snapshot->columns, column, k);
        if (record->kind == SPIKE_COUNT)
            add_counted_spikes(record, values + k, width, rows);
        for (size_t row = 0; record->kind == EVERY_STEP && row < rows; row++)
            nrn.vector_append(record->vector, values[row * width + k]);
    }
}

void cr_trim_records(const cr_snapshot *snapshot)
{
    for (size_t k = 0; k < snapshot->columns.count; k++) {
        const column *record = &CR_ITEM(snapshot->columns, column, k);
        if (size_of(record->vector) != record->size)
            nrn.vector_resize(record->vector, (int)record->size);
    }
}

/* When a tape's events are due: at `first`, and then as `listed` says or, if that is NULL, at a running sum
 * of `interval`. There are at most `most`; the last is the first that the run cannot reach. */
static double *due_times(cr_snapshot *snapshot, double first, const double *listed, double interval,
                         size_t max, int32_t *count)
{
    size_t n = 1;
    for (double due = first; n < max && due <= snapshot->until; n++)
        due = listed ? listed[n] : due + interval;
    double *times = CR_NEW(&snapshot->model->arena, double, n);
    for (size_t k = 0; times && k < n; k++)
        times[k] = k == 0 ? first : listed ? listed[k] : times[k - 1] + interval;
    *count = (int32_t)n;
    return times;
}

static void take(cr_snapshot *snapshot, cr_live_item live, cr_list *list, int first)
{
    PlayRecordEvent *event = (PlayRecordEvent *)live.item->data_;
    cr_list_append(&snapshot->taken, &snapshot->arena, &live, 1, sizeof live);
    CR_APPEND(list, &snapshot->arena, live_tape, {event->plr_, event, first});
}

static void add_sampler(cr_snapshot *snapshot, cr_live_item live, PlayRecord *tape)
{
    cr_sampler sampler = {.ref = refer(snapshot, tape, CR_ACCESS_READ)};
    const IvocVect *listed =
        tape->vptr == nrn.vtables.VecRecordDiscrete ? ((VecRecordDiscrete *)tape)->t_ : NULL;
    size_t done = size_of(tape->y_);
    if (sampler.ref.owner == CR_REF_NONE || (listed && done >= size_of(listed))) {
        cr_leave_event(snapshot, live.item, "a record of a GLOBAL");
        return;
    }
    if (listed)
        sampler.times = due_times(snapshot, live.item->t_, values_of(listed) + done, 0,
                                  size_of(listed) - done, &sampler.count);
    else
        sampler.times =
            due_times(snapshot, live.item->t_, NULL, ((VecRecordDt *)tape)->dt_, INT32_MAX, &sampler.count);
    sampler.values = CR_NEW(&snapshot->model->arena, double, sampler.count);
    cr_list_append(&snapshot->samplers, &snapshot->model->arena, &sampler, 1, sizeof sampler);
    take(snapshot, live, &snapshot->live_samplers, 0);
}

static void add_step_play(cr_snapshot *snapshot, cr_live_item live, VecPlayStep *source)
{
    size_t end = size_of(source->base.y_), first = (size_t)source->current_index_;
    if (source->t_ && size_of(source->t_) < end)
        end = size_of(source->t_);
    cr_play play = {.pending = true, .target.owner = CR_REF_NONE};
    if (!source->si_ && first < end)
        play.target = refer(snapshot, &source->base, CR_ACCESS_WRITE);
    if (play.target.owner == CR_REF_NONE) {
        cr_leave_event(snapshot, live.item,
                       "a Vector.play into a statement, a GLOBAL, a delay, a threshold or the geometry");
        return;
    }
    play.times = due_times(snapshot, live.item->t_, source->t_ ? values_of(source->t_) + first : NULL,
                           source->dt_, end - first, &play.count);
    play.values = cr_arena_copy(&snapshot->model->arena, values_of(source->base.y_) + first,
                                (size_t)play.count, sizeof(double));
    cr_list_append(&snapshot->plays, &snapshot->model->arena, &play, 1, sizeof play);
    take(snapshot, live, &snapshot->live_plays, source->current_index_);
}

/* `live` is its pending event, or NULL. */
static cr_status add_continuous_play(cr_snapshot *snapshot, VecPlayContinuous *source,
                                     const cr_live_item *live, cr_error *err)
{
    cr_arena *arena = &snapshot->model->arena;
    size_t count = size_of(source->t_);
    cr_play play = {.target = refer(snapshot, &source->base, CR_ACCESS_WRITE),
                    .continuous = true,
                    .pending = live != NULL,
                    .count = (int32_t)count,
                    .cursor = source->ubound_index_};
    if (source->si_ || play.target.owner == CR_REF_NONE)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "%s plays continuously into a statement, a GLOBAL, a delay, a threshold or the "
                            "geometry, which corerun "
                            "cannot do",
                            name_of(&source->base));
    if (size_of(source->base.y_) < count || (size_t)source->ubound_index_ >= count)
        return cr_error_set(err, CR_ERR_INPUT, "%s plays %zu values at %zu times, and is at entry %d",
                            name_of(&source->base), size_of(source->base.y_), count, source->ubound_index_);
    play.times = cr_arena_copy(arena, values_of(source->t_), count, sizeof(double));
    play.values = cr_arena_copy(arena, values_of(source->base.y_), count, sizeof(double));
    if (source->discon_indices_) {
        play.jump_count = (int32_t)size_of(source->discon_indices_);
        play.jump_cursor = source->discon_index_;
        play.jumps = CR_NEW(arena, int32_t, play.jump_count);
        for (int32_t k = 0; play.jumps && k < play.jump_count; k++)
            play.jumps[k] = (int32_t)values_of(source->discon_indices_)[k];
    }
    cr_list_append(&snapshot->plays, arena, &play, 1, sizeof play);
    if (live)
        take(snapshot, *live, &snapshot->live_plays, 0);
    else
        CR_APPEND(&snapshot->live_plays, &snapshot->arena, live_tape, {&source->base, source->e_, 0});
    return CR_OK;
}

/* Continuous plays come last, in the order in which NEURON applies them. */
static cr_status read_tapes(cr_snapshot *snapshot, cr_error *err)
{
    cr_map pending = {0};
    for (size_t k = 0; k < snapshot->queue.count; k++) {
        cr_live_item live = CR_ITEM(snapshot->queue, cr_live_item, k);
        if (*live.item->data_ != nrn.vtables.PlayRecordEvent)
            continue;
        PlayRecord *tape = ((PlayRecordEvent *)live.item->data_)->plr_;
        CR_TRY(check_tape(tape, err));
        if (cr_map_find(&pending, (uintptr_t)tape))
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s has been started twice; call finitialize",
                                name_of(tape));
        cr_map_put(&pending, &snapshot->arena, (uintptr_t)tape, (int32_t)k);
        if (tape->vptr == nrn.vtables.VecPlayStep)
            add_step_play(snapshot, live, (VecPlayStep *)tape);
        else if (tape->vptr != nrn.vtables.VecPlayContinuous && isfinite(snapshot->until))
            add_sampler(snapshot, live, tape);
    }
    const std_vector *plays = (*nrn.net_cvode_instance)->fixed_play_;
    for (size_t k = 0; k < NRN_COUNT(*plays, void *); k++) {
        PlayRecord *tape = NRN_AT(*plays, PlayRecord *, k);
        if (tape->vptr != nrn.vtables.VecPlayContinuous)
            continue;
        CR_TRY(check_tape(tape, err));
        const int32_t *at = cr_map_find(&pending, (uintptr_t)tape);
        CR_TRY(add_continuous_play(snapshot, (VecPlayContinuous *)tape,
                                   at ? &CR_ITEM(snapshot->queue, cr_live_item, *at) : NULL, err));
    }
    return CR_OK;
}

cr_status cr_read_vectors(cr_snapshot *snapshot, cr_error *err)
{
    CR_TRY(read_tapes(snapshot, err));
    cr_model *model = snapshot->model;
    model->plays = snapshot->plays.items;
    model->play_count = (int32_t)snapshot->plays.count;
    model->samplers = snapshot->samplers.items;
    model->sampler_count = (int32_t)snapshot->samplers.count;
    return isfinite(snapshot->until) ? read_trace(snapshot, err) : CR_OK;
}

static void write_play(const cr_play *play, const live_tape *live)
{
    if (play->continuous) {
        ((VecPlayContinuous *)live->tape)->ubound_index_ = play->cursor;
        if (play->jumps)
            ((VecPlayContinuous *)live->tape)->discon_index_ = play->jump_cursor;
    } else {
        ((VecPlayStep *)live->tape)->current_index_ = live->first + play->cursor;
    }
    if (play->pending)
        nrn.TQueue_insert(nrn.net_cvode_instance_event_queue(cr_neuron_thread(live->tape->ith_)),
                          play->times[play->cursor], live->event);
}

/* At an interval, NEURON records as t the time at which a sample was due. At listed times it records hoc's t,
 * which stands at the start of the step that takes the sample. */
static void restate_times(const cr_snapshot *snapshot, const cr_sampler *sampler, const live_tape *live)
{
    double t = snapshot->began, half_step = 0.5 * snapshot->model->dt;
    for (int32_t k = 0; k < sampler->cursor; k++) {
        while (t + half_step + half_step < sampler->times[k])
            t = t + half_step + half_step;
        sampler->values[k] = live->tape->vptr == nrn.vtables.VecRecordDt ? sampler->times[k] : t;
    }
}

static void write_sampler(const cr_snapshot *snapshot, const cr_sampler *sampler, const live_tape *live)
{
    if (sampler->ref.owner == CR_REF_TIME)
        restate_times(snapshot, sampler, live);
    for (int32_t k = 0; k < sampler->cursor; k++)
        nrn.vector_append(live->tape->y_, sampler->values[k]);
    if (sampler->cursor < sampler->count)
        nrn.TQueue_insert(nrn.net_cvode_instance_event_queue(cr_neuron_thread(0)),
                          sampler->times[sampler->cursor], live->event);
}

void cr_write_vectors(const cr_snapshot *snapshot)
{
    const cr_model *model = snapshot->model;
    for (int32_t k = 0; k < model->play_count; k++)
        write_play(&model->plays[k], &CR_ITEM(snapshot->live_plays, live_tape, k));
    for (int32_t k = 0; k < model->sampler_count; k++)
        write_sampler(snapshot, &model->samplers[k], &CR_ITEM(snapshot->live_samplers, live_tape, k));
}
