/* Vector.record and Vector.play (NEURON's PlayRecord, `plr`). Records at every step become the columns of
 * one trace. Other records become samplers. Those and plays are driven by an event in NEURON's queue, and
 * the model gets the part of each that the run can reach. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

/* What a column of the trace holds. An APCount takes two: its count, and the time of its last spike. */
typedef enum { EVERY_STEP, SPIKE_COUNT, SPIKE_TIME } column_kind;

typedef struct {
    column_kind kind;
    cr_ref ref;
    IvocVect *vector;
    size_t size;          /* when the engine last began or went on */
    double count, latest; /* of an APCount: then, and in the last sample */
} column;

/* NEURON's side of a play or a sampler. */
typedef struct {
    PlayRecord *plr;
    PlayRecordEvent *event;
    int first;        /* the entry with which the model's part begins */
    size_t sizes[2];  /* of its Vectors of values and of times, at reading */
    int32_t done;     /* the model's entries that a sampler has appended, or that a play has left behind */
    double step_time; /* the end of the step of the last sample (ms) */
} live_play_record;

static const char *name_of(const PlayRecord *plr)
{
    return nrn.hoc_object_name(plr->y_->obj_);
}

static cr_status check_layout(const PlayRecord *plr, cr_error *err)
{
    bool known = plr->y_ && plr->y_->obj_ && plr->y_->obj_->this_pointer == plr->y_;
    return known ? CR_OK : cr_neuron_mismatch(err, "Vector.record and Vector.play");
}

static cr_ref refer(cr_snapshot *snapshot, const PlayRecord *plr, cr_access access)
{
    double *address = NRN_ADDRESS(plr->pd_);
    return address ? cr_refer(snapshot, address, access) : (cr_ref){.owner = CR_REF_NONE};
}

static cr_status add_step_record(cr_snapshot *snapshot, PlayRecord *plr, cr_error *err)
{
    if (plr->vptr == nrn.vtables.VecRecordDt || plr->vptr == nrn.vtables.VecRecordDiscrete)
        return CR_OK;
    if (plr->vptr != nrn.vtables.YvecRecord && plr->vptr != nrn.vtables.TvecRecord)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, /* such as a Graph's GLineRecord */
                            "corerun cannot serve NEURON's %s; record into a Vector",
                            cr_neuron_class_name(plr->vptr));
    CR_TRY(check_layout(plr, err));
    cr_ref ref = plr->vptr == nrn.vtables.TvecRecord ? (cr_ref){.owner = CR_REF_TIME}
                                                     : refer(snapshot, plr, CR_ACCESS_READ);
    if (ref.owner == CR_REF_NONE)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s records a GLOBAL that instances share as they write it; make the variable RANGE",
            name_of(plr));
    CR_APPEND(&snapshot->columns, &snapshot->arena, column,
              {EVERY_STEP, ref, plr->y_, NRN_VECTOR_SIZE(plr->y_), 0, 0});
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
                  {SPIKE_COUNT, count, vector, NRN_VECTOR_SIZE(vector), cr_columns_of(counters, "n")[i],
                   cr_columns_of(counters, "n")[i]});
        CR_APPEND(&snapshot->columns, &snapshot->arena, column,
                  {SPIKE_TIME, time, vector, NRN_VECTOR_SIZE(vector), 0, 0});
    }
}

static cr_status read_trace(cr_snapshot *snapshot, cr_error *err)
{
    const std_vector *records = cr_neuron_fixed_records();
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

static void add_counted_spikes(column *counter, const double *values, size_t width, size_t rows)
{
    counter->latest = values[(rows - 1) * width];
    for (size_t row = 0; row < rows; row++, values += width)
        if (values[0] > counter->count && values[0] >= 1) {
            nrn.vector_resize(counter->vector, (int)values[0]);
            NRN_VECTOR_DATA(counter->vector)[(size_t)values[0] - 1] = values[1];
        }
}

void cr_snapshot_add_samples(cr_snapshot *snapshot, const double *values, size_t rows)
{
    size_t width = snapshot->columns.count;
    for (size_t k = 0; k < width; k++) {
        column *record = &CR_ITEM(snapshot->columns, column, k);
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
        if (NRN_VECTOR_SIZE(record->vector) != record->size)
            nrn.vector_resize(record->vector, (int)record->size);
    }
}

void cr_mark_records(cr_snapshot *snapshot)
{
    for (size_t k = 0; k < snapshot->columns.count; k++) {
        column *record = &CR_ITEM(snapshot->columns, column, k);
        record->size = NRN_VECTOR_SIZE(record->vector);
        record->count = record->latest;
    }
}

/* The Vector of a PlayRecord's times; NULL if they come at an interval. */
static const IvocVect *times_of(const PlayRecord *plr)
{
    if (plr->vptr == nrn.vtables.VecPlayStep)
        return ((const VecPlayStep *)plr)->t_;
    if (plr->vptr == nrn.vtables.VecPlayContinuous)
        return ((const VecPlayContinuous *)plr)->t_;
    return plr->vptr == nrn.vtables.VecRecordDiscrete ? ((const VecRecordDiscrete *)plr)->t_ : NULL;
}

static live_play_record live_of(const cr_snapshot *snapshot, PlayRecord *plr, PlayRecordEvent *event,
                                int first)
{
    size_t times = times_of(plr) ? NRN_VECTOR_SIZE(times_of(plr)) : 0;
    return (live_play_record){plr, event, first, {NRN_VECTOR_SIZE(plr->y_), times}, 0, snapshot->began};
}

/* The times (ms) of a PlayRecord's events: `first`, and then those `listed` or, if that is NULL, a running
 * sum of `interval`. There are at most `max`; the last is the first that the run cannot reach. */
static double *due_times(cr_snapshot *snapshot, double first, const double *listed, double interval,
                         size_t max, int32_t *count)
{
    size_t n = 1;
    for (double due = first; n < max && due <= snapshot->until; n++)
        due = listed ? listed[n] : due + interval;
    *count = (int32_t)n;
    return cr_series_keep_times(&snapshot->series, &snapshot->model->arena, first, listed, interval, *count);
}

/* Takes over a PlayRecord's pending event, and adds the PlayRecord to `list`. */
static void take(cr_snapshot *snapshot, cr_live_item live, cr_list *list, int first)
{
    PlayRecordEvent *event = (PlayRecordEvent *)live.item->data_;
    cr_list_append(&snapshot->taken, &snapshot->arena, &live, 1, sizeof live);
    CR_APPEND(list, &snapshot->arena, live_play_record, live_of(snapshot, event->plr_, event, first));
}

static void add_sampler(cr_snapshot *snapshot, cr_live_item live, PlayRecord *plr)
{
    cr_sampler sampler = {.ref = refer(snapshot, plr, CR_ACCESS_READ), .sending = cr_sending_of(live)};
    const IvocVect *listed =
        plr->vptr == nrn.vtables.VecRecordDiscrete ? ((VecRecordDiscrete *)plr)->t_ : NULL;
    size_t done = NRN_VECTOR_SIZE(plr->y_);
    if (sampler.ref.owner == CR_REF_NONE || (listed && done >= NRN_VECTOR_SIZE(listed))) {
        cr_leave_event(snapshot, live, "a record of a GLOBAL");
        return;
    }
    if (listed)
        sampler.times = due_times(snapshot, live.item->t_, NRN_VECTOR_DATA(listed) + done, 0,
                                  NRN_VECTOR_SIZE(listed) - done, &sampler.count);
    else
        sampler.times =
            due_times(snapshot, live.item->t_, NULL, ((VecRecordDt *)plr)->dt_, INT32_MAX, &sampler.count);
    sampler.values = CR_NEW(&snapshot->model->arena, double, sampler.count);
    cr_list_append(&snapshot->samplers, &snapshot->model->arena, &sampler, 1, sizeof sampler);
    take(snapshot, live, &snapshot->live_samplers, (int)done);
}

/* If the last play leads to a GLOBAL, adds a copy of it for each instance that reads that. */
static void copy_play_to_fields(cr_snapshot *snapshot)
{
    if (snapshot->arena.refused || snapshot->model->arena.refused)
        return;
    cr_play play = CR_ITEM(snapshot->plays, cr_play, snapshot->plays.count - 1);
    live_play_record live = CR_ITEM(snapshot->live_plays, live_play_record, snapshot->plays.count - 1);
    cr_list fields = cr_fields_of_played_global(snapshot, NRN_ADDRESS(live.plr->pd_));
    live.event = NULL;
    for (size_t k = 0; k < fields.count; k++) {
        play.target = CR_ITEM(fields, cr_ref, k);
        play.lags = cr_field_lags(snapshot, play.target);
        cr_list_append(&snapshot->plays, &snapshot->model->arena, &play, 1, sizeof play);
        cr_list_append(&snapshot->live_plays, &snapshot->arena, &live, 1, sizeof live);
    }
}

static void add_step_play(cr_snapshot *snapshot, cr_live_item live, VecPlayStep *source)
{
    size_t end = NRN_VECTOR_SIZE(source->base.y_), first = (size_t)source->current_index_;
    if (source->t_ && NRN_VECTOR_SIZE(source->t_) < end)
        end = NRN_VECTOR_SIZE(source->t_);
    cr_play play = {.pending = true, .target.owner = CR_REF_NONE, .sending = cr_sending_of(live)};
    if (!source->si_ && first < end)
        play.target = refer(snapshot, &source->base, CR_ACCESS_PLAY);
    if (play.target.owner == CR_REF_NONE) {
        cr_leave_event(snapshot, live,
                       "a Vector.play into a statement, a GLOBAL, a delay, a threshold, the geometry or a "
                       "played Vector");
        return;
    }
    play.times = due_times(snapshot, live.item->t_, source->t_ ? NRN_VECTOR_DATA(source->t_) + first : NULL,
                           source->dt_, end - first, &play.count);
    play.values = cr_series_keep(&snapshot->series, &snapshot->model->arena,
                                 NRN_VECTOR_DATA(source->base.y_) + first, play.count);
    cr_list_append(&snapshot->plays, &snapshot->model->arena, &play, 1, sizeof play);
    take(snapshot, live, &snapshot->live_plays, source->current_index_);
    copy_play_to_fields(snapshot);
}

/* `live` is the play's pending event, or NULL. */
static cr_status add_continuous_play(cr_snapshot *snapshot, VecPlayContinuous *source,
                                     const cr_live_item *live, cr_error *err)
{
    cr_arena *arena = &snapshot->model->arena;
    size_t count = NRN_VECTOR_SIZE(source->t_);
    cr_play play = {.target = refer(snapshot, &source->base, CR_ACCESS_PLAY),
                    .continuous = true,
                    .pending = live != NULL,
                    .count = (int32_t)count,
                    .cursor = source->ubound_index_,
                    .sending = live ? cr_sending_of(*live) : (cr_sending){0}};
    if (source->si_ || play.target.owner == CR_REF_NONE)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s plays continuously into a statement, a delay, a threshold, the geometry, a Vector in use, or "
            "a GLOBAL that its mechanism writes, from which it derives another GLOBAL, or that a TABLE does "
            "not follow, which corerun cannot do",
            name_of(&source->base));
    if (cr_reads_recorded(snapshot, &source->base))
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "%s plays continuously while it or its times are being recorded; play a copy",
                            name_of(&source->base));
    cr_note_played_vectors(snapshot, &source->base);
    if (NRN_VECTOR_SIZE(source->base.y_) < count || (size_t)source->ubound_index_ >= count)
        return cr_error_set(err, CR_ERR_INPUT, "%s plays %zu values at %zu times, and is at entry %d",
                            name_of(&source->base), NRN_VECTOR_SIZE(source->base.y_), count,
                            source->ubound_index_);
    play.times = cr_series_keep(&snapshot->series, arena, NRN_VECTOR_DATA(source->t_), play.count);
    play.values = cr_series_keep(&snapshot->series, arena, NRN_VECTOR_DATA(source->base.y_), play.count);
    if (source->discon_indices_) {
        play.jump_count = (int32_t)NRN_VECTOR_SIZE(source->discon_indices_);
        play.jump_cursor = source->discon_index_;
        play.jumps = CR_NEW(arena, int32_t, play.jump_count);
        for (int32_t k = 0; play.jumps && k < play.jump_count; k++)
            play.jumps[k] = (int32_t)NRN_VECTOR_DATA(source->discon_indices_)[k];
    }
    cr_list_append(&snapshot->plays, arena, &play, 1, sizeof play);
    if (live)
        take(snapshot, *live, &snapshot->live_plays, 0);
    else
        CR_APPEND(&snapshot->live_plays, &snapshot->arena, live_play_record,
                  live_of(snapshot, &source->base, source->e_, 0));
    copy_play_to_fields(snapshot);
    return CR_OK;
}

/* Continuous plays come last, in the order in which NEURON applies them. */
static cr_status read_plays_and_samplers(cr_snapshot *snapshot, cr_error *err)
{
    cr_map pending = {0};
    for (size_t k = 0; k < snapshot->queue.count; k++) {
        cr_live_item live = CR_ITEM(snapshot->queue, cr_live_item, k);
        if (*live.item->data_ != nrn.vtables.PlayRecordEvent)
            continue;
        PlayRecord *plr = ((PlayRecordEvent *)live.item->data_)->plr_;
        CR_TRY(check_layout(plr, err));
        if (cr_map_find(&pending, (uintptr_t)plr))
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s has been started twice; call finitialize",
                                name_of(plr));
        cr_map_put(&pending, &snapshot->arena, (uintptr_t)plr, (int32_t)k);
        cr_note_played_vectors(snapshot, plr);
        if (plr->vptr != nrn.vtables.VecPlayContinuous && cr_reads_recorded(snapshot, plr))
            cr_leave_event(snapshot, live, "a play or a record that reads a Vector which is being recorded");
        else if (plr->vptr == nrn.vtables.VecPlayStep)
            add_step_play(snapshot, live, (VecPlayStep *)plr);
        else if (plr->vptr != nrn.vtables.VecPlayContinuous && isfinite(snapshot->until))
            add_sampler(snapshot, live, plr);
    }
    const std_vector *plays = cr_neuron_fixed_plays();
    for (size_t k = 0; k < NRN_COUNT(*plays, void *); k++) {
        PlayRecord *plr = NRN_AT(*plays, PlayRecord *, k);
        if (plr->vptr != nrn.vtables.VecPlayContinuous)
            continue;
        CR_TRY(check_layout(plr, err));
        const int32_t *at = cr_map_find(&pending, (uintptr_t)plr);
        CR_TRY(add_continuous_play(snapshot, (VecPlayContinuous *)plr,
                                   at ? &CR_ITEM(snapshot->queue, cr_live_item, *at) : NULL, err));
    }
    return CR_OK;
}

cr_status cr_read_play_records(cr_snapshot *snapshot, cr_error *err)
{
    snapshot->series = (cr_series_set){.arena = &snapshot->arena};
    CR_TRY(read_plays_and_samplers(snapshot, err));
    cr_model *model = snapshot->model;
    model->plays = snapshot->plays.items;
    model->play_count = (int32_t)snapshot->plays.count;
    model->samplers = snapshot->samplers.items;
    model->sampler_count = (int32_t)snapshot->samplers.count;
    return isfinite(snapshot->until) ? read_trace(snapshot, err) : CR_OK;
}

void cr_add_whole_play(cr_snapshot *snapshot, PlayRecord *plr, cr_play play)
{
    cr_list_append(&snapshot->plays, &snapshot->model->arena, &play, 1, sizeof play);
    CR_APPEND(&snapshot->live_plays, &snapshot->arena, live_play_record, {.plr = plr});
    copy_play_to_fields(snapshot);
}

const IvocVect *cr_played_vector(const cr_snapshot *snapshot, int32_t play, int32_t *first)
{
    const live_play_record *live = &CR_ITEM(snapshot->live_plays, live_play_record, play);
    *first = live->first;
    return live->plr->y_;
}

static void write_play(const cr_play *play, const live_play_record *live)
{
    if (play->continuous) {
        ((VecPlayContinuous *)live->plr)->ubound_index_ = play->cursor;
        if (play->jumps)
            ((VecPlayContinuous *)live->plr)->discon_index_ = play->jump_cursor;
    } else {
        ((VecPlayStep *)live->plr)->current_index_ = live->first + play->cursor;
    }
}

/* Corrects the samples of t. A VecRecordDt records the time at which a sample was due. A VecRecordDiscrete
 * records hoc's t, which stands at the start of the step that takes the sample. */
static double sampled_time(const cr_snapshot *snapshot, live_play_record *live, double due)
{
    double half_step = 0.5 * snapshot->model->dt;
    while (live->step_time + half_step + half_step < due)
        live->step_time = live->step_time + half_step + half_step;
    return live->plr->vptr == nrn.vtables.VecRecordDt ? due : live->step_time;
}

int32_t cr_snapshot_new_samples(const cr_snapshot *snapshot, int32_t index, double t, int32_t *first)
{
    const cr_sampler *sampler = &snapshot->model->samplers[index];
    int32_t end = *first = CR_ITEM(snapshot->live_samplers, live_play_record, index).done;
    while (end < sampler->count && sampler->times[end] <= t)
        end++;
    return end - *first;
}

void cr_snapshot_append_samples(cr_snapshot *snapshot, int32_t index, const double *values, int32_t count)
{
    const cr_sampler *sampler = &snapshot->model->samplers[index];
    live_play_record *live = &CR_ITEM(snapshot->live_samplers, live_play_record, index);
    for (int32_t k = 0; k < count; k++, live->done++)
        nrn.vector_append(live->plr->y_, sampler->ref.owner == CR_REF_TIME
                                             ? sampled_time(snapshot, live, sampler->times[live->done])
                                             : values[k]);
}

/* Compares the model's entries from `from` up to the first beyond `until` with a Vector's. */
static bool agrees_until(const live_play_record *live, const IvocVect *vector, const double *own,
                         const double *times, int32_t from, int32_t count, double until)
{
    for (int32_t k = from; vector && k < count && (k == from || times[k - 1] <= until); k++)
        if (NRN_VECTOR_DATA(vector)[live->first + k] != own[k])
            return false;
    return true;
}

static bool has_size(const IvocVect *vector, size_t size)
{
    return !vector || NRN_VECTOR_SIZE(vector) == size;
}

/* An interpolation reads the entries on both sides of the present, and beyond the last it uses the last two.
 */
static bool play_is_unchanged(const cr_play *play, live_play_record *live, double t, double until)
{
    const IvocVect *values = live->plr->y_, *times = times_of(live->plr);
    if (!has_size(values, live->sizes[0]) || !has_size(times, live->sizes[1]))
        return false;
    const IvocVect *jumps = play->continuous ? ((const VecPlayContinuous *)live->plr)->discon_indices_ : NULL;
    for (int32_t k = 0; jumps && k < play->jump_count; k++)
        if (!has_size(jumps, (size_t)play->jump_count) ||
            (int32_t)NRN_VECTOR_DATA(jumps)[k] != play->jumps[k])
            return false;
    while (live->done + 2 < play->count && play->times[live->done + 2] < t)
        live->done++;
    int32_t first_time = live->done + (!play->continuous && !live->done); /* the first is an event's */
    return agrees_until(live, values, play->values, play->times, live->done, play->count, until) &&
           agrees_until(live, times, play->times, play->times, first_time, play->count, until);
}

/* A record at given times goes by the size of its Vector. */
static bool sampler_is_unchanged(const cr_sampler *sampler, const live_play_record *live, double until)
{
    const IvocVect *times = times_of(live->plr);
    return !times ||
           (has_size(times, live->sizes[1]) && has_size(live->plr->y_, live->sizes[0] + (size_t)live->done) &&
            agrees_until(live, times, sampler->times, sampler->times, live->done + !live->done,
                         sampler->count, until));
}

bool cr_play_records_are_unchanged(cr_snapshot *snapshot, double until)
{
    const cr_model *model = snapshot->model;
    for (int32_t k = 0; k < model->play_count; k++)
        if (!play_is_unchanged(&model->plays[k], &CR_ITEM(snapshot->live_plays, live_play_record, k),
                               cr_neuron_thread(0)->_t, until))
            return false;
    for (int32_t k = 0; k < model->sampler_count; k++)
        if (!sampler_is_unchanged(&model->samplers[k], &CR_ITEM(snapshot->live_samplers, live_play_record, k),
                                  until))
            return false;
    return true;
}

void cr_write_play_records(cr_snapshot *snapshot)
{
    const cr_model *model = snapshot->model;
    for (int32_t k = 0; k < model->play_count; k++)
        write_play(&model->plays[k], &CR_ITEM(snapshot->live_plays, live_play_record, k));
    for (int32_t k = 0; k < model->sampler_count; k++) {
        int32_t done = CR_ITEM(snapshot->live_samplers, live_play_record, k).done;
        cr_snapshot_append_samples(snapshot, k, model->samplers[k].values + done,
                                   model->samplers[k].cursor - done);
    }
}

PlayRecordEvent *cr_play_record_event(const cr_snapshot *snapshot, int32_t index, NrnThread **thread)
{
    int32_t sampler = index - snapshot->model->play_count;
    const live_play_record *live = sampler < 0 ? &CR_ITEM(snapshot->live_plays, live_play_record, index)
                                               : &CR_ITEM(snapshot->live_samplers, live_play_record, sampler);
    *thread = cr_neuron_thread(sampler < 0 ? live->plr->ith_ : 0);
    return live->event;
}
