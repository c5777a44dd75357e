/* Vector.play, and Vector.record at given times. Each has one event in a queue at a time. */
#ifndef CR_PLAY_RECORD_H
#define CR_PLAY_RECORD_H

#include "coreengine/kernel/tape.h"

/* The end of the interval that serves time t, which is at most the cursor; 0 if the first value holds. */
CR_FUNCTION int32_t cr_point_after(const double *times, int32_t cursor, double t)
{
    int32_t after = cursor;
    if (t >= times[cursor] ? cursor == 0 : t <= times[0])
        return 0;
    if (cursor > 8 && t >= times[cursor - 1]) /* the usual case, which spares a long search */
        return cursor;
    for (int32_t low = 1; low < after;) {
        int32_t middle = low + (after - low) / 2;
        if (t < times[middle])
            after = middle;
        else
            low = middle + 1;
    }
    return after;
}

/* Interpolates between entries up to the cursor, and extrapolates beyond it. */
CR_FUNCTION double cr_interpolate(const double *times, const double *values, int32_t cursor, double t)
{
    int32_t after = cr_point_after(times, cursor, t);
    if (!after)
        return values[0];
    double t0 = times[after - 1];
    double x0 = values[after - 1];
    if (t0 == times[after])
        return (x0 + values[after]) / 2.;
    return x0 + (values[after] - x0) * ((t - t0) / (times[after] - t0));
}

CR_FUNCTION void cr_play_at(const cr_context *c, cr_play_record *play_record, double t)
{
    const double *series = CR_DEVICE_STATE(c)->series;
    if (play_record->count)
        *(CR_LAGGING_PLAYS && play_record->lags ? &play_record->played
                                                : cr_address(c, play_record->value_offset)) =
            cr_interpolate(series + play_record->times, series + play_record->values, play_record->cursor, t);
}

CR_STEP_PART void cr_apply_plays(cr_context *c)
{
    double *taped = cr_push(c, c->tile->play_count);
    CR_EACH (c, k, c->tile->play_count) {
        cr_play_record *play = CR_OWN_PLAY_RECORDS(c) + CR_TABLE(c, int32_t, c->tile->plays)[k];
        if (taped)
            taped[k] = *cr_address(c, play->value_offset);
        cr_play_at(c, play, c->t);
    }
    cr_barrier(c);
}

/* Serves a play record's event, due at `time`. If the record is still pending afterwards, its next event is
 * due at its cursor. */
CR_FUNCTION void cr_serve_play_record(const cr_context *c, cr_play_record *play_record, double time)
{
    double *series = CR_DEVICE_STATE(c)->series;
    if (play_record->kind == CR_PLAY_RECORD_SAMPLE) {
        series[play_record->values + play_record->cursor] = cr_read(c, play_record->value_offset);
        play_record->pending = ++play_record->cursor < play_record->count;
    } else if (play_record->kind == CR_PLAY_RECORD_ASSIGN) {
        *cr_address(c, play_record->value_offset) = series[play_record->values + play_record->cursor];
        play_record->pending = ++play_record->cursor < play_record->count;
    } else {
        bool jumps = play_record->jumps >= 0;
        play_record->pending = jumps ? play_record->jump_cursor < play_record->jump_count
                                     : play_record->cursor + 1 < play_record->count;
        if (!play_record->pending)
            play_record->cursor = play_record->count - 1;
        else
            play_record->cursor = jumps ? (int32_t)series[play_record->jumps + play_record->jump_cursor++]
                                        : play_record->cursor + 1;
        cr_play_at(c, play_record, time);
    }
}

#endif
