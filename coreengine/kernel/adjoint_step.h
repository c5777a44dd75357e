/* Undoes taped steps, or an initialisation, from the last part of step.h to the first. Each part puts back
 * what it overwrote, and turns the adjoints of what it wrote into those of what it read. The times of events
 * are fixed, so no tile needs another. */
#ifndef CR_ADJOINT_STEP_H
#define CR_ADJOINT_STEP_H

#include "coreengine/kernel/adjoint_solve.h"
#include "coreengine/kernel/step.h"

/* Hands the adjoint of a play's target to the values that gave it at time t. */
CR_FUNCTION void cr_reverse_play(const cr_context *c, int32_t index, double t)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    const cr_play_record *play = CR_OWN_PLAY_RECORDS(c) + index;
    if (!play->count)
        return;
    double *of_target = cr_adjoint_at(c, play->value_offset), adjoint = *of_target;
    *of_target = 0;
    if (state->tape.waveform_offsets[index] < 0)
        return;
    double *of_values = state->tape.waveforms + c->replica * state->tape.waveform_stride +
                        state->tape.waveform_offsets[index];
    const double *times = state->series + play->times;
    int32_t after = play->kind == CR_PLAY_RECORD_ASSIGN ? -1 : cr_point_after(times, play->cursor, t);
    if (after <= 0) {
        of_values[after ? play->cursor - 1 : 0] += adjoint;
        return;
    }
    double span = times[after] - times[after - 1], share = span == 0 ? .5 : (t - times[after - 1]) / span;
    of_values[after - 1] += (1 - share) * adjoint;
    of_values[after] += share * adjoint;
}

CR_STEP_PART void cr_reverse_plays(cr_context *c, double t)
{
    const double *taped = cr_pop(c, c->tile->play_count);
    cr_barrier(c);
    CR_EACH (c, k, c->tile->play_count) {
        int32_t index = CR_TABLE(c, int32_t, c->tile->plays)[k];
        cr_reverse_play(c, index, t);
        *cr_address(c, CR_OWN_PLAY_RECORDS(c)[index].value_offset) = taped[k];
    }
    cr_barrier(c);
}

CR_OUTLINED void cr_reverse_event(CR_CALLER, double *entry)
{
    CR_RESUME(c);
    cr_taped_event event;
    memcpy(&event, entry, sizeof event);
    double *room = entry + CR_TAPED_EVENT_SIZE;
    if (event.kind != CR_QUEUED_PLAY_RECORD) {
        cr_reverse_receive(c, &event, room);
        return;
    }
    cr_play_record *play = CR_OWN_PLAY_RECORDS(c) + event.instance;
    cr_reverse_play(c, event.instance, event.time);
    *cr_address(c, play->value_offset) = *room;
    play->cursor = event.weights;
}

CR_FUNCTION bool cr_has_event(const cr_tape_state *tape, int64_t last, double stamp)
{
    return last && ((const cr_taped_event *)(tape->events + last))->stamp == stamp;
}

/* Undoes the events of one delivery. Targets in different queues may share a node, so if their adjoints reach
 * it, one lane takes them all.
 */
CR_STEP_PART void cr_reverse_events(cr_context *c, double stamp)
{
    const cr_tape_state *tape = &CR_DEVICE_STATE(c)->tape;
    int64_t *lasts = tape->last_events + c->replica * CR_DEVICE_STATE(c)->queue_count + c->tile->first_queue;
    bool any = false;
    CR_EACH (c, k, c->tile->queue_count)
        any |= cr_has_event(tape, lasts[k], stamp);
    if (!cr_vote(c, any))
        return;
    CR_EACH_FROM (c, lane, 0, CR_EVENTS_REACH_NODES ? 1 : c->tile->queue_count) {
        CR_ROLLED
        for (int32_t k = lane; k < (CR_EVENTS_REACH_NODES ? c->tile->queue_count : lane + 1); k++) {
            CR_ROLLED
            for (; cr_has_event(tape, lasts[k], stamp);
                 lasts[k] = ((const cr_taped_event *)(tape->events + lasts[k]))->previous)
                cr_reverse_event(CR_CALL(c), tape->events + lasts[k]);
        }
    }
    cr_barrier(c);
    cr_refresh(c);
}

#if CR_INITIAL

/* Only the electrodes' currents are in the first i_membrane_, since all voltages are alike. */
CR_FUNCTION void cr_reverse_settling(cr_context *c)
{
    const cr_tile *tile = c->tile;
    cr_reopen_page(c, CR_SETTLING_PAGE);
    cr_all_reverse_before_step(c);
    cr_clear_matrix(c);
    cr_barrier(c);
    CR_EACH (c, n, tile->node_count) {
        double area = CR_REPLICA_SHARED_VALUES(c)[tile->area + n],
               *adjoint = cr_tile_adjoints(c, tile->i_membrane) + n;
        if (CR_I_MEMBRANE)
            c->electrode[n] = *adjoint * area * 0.01;
        if (CR_I_MEMBRANE && CR_VARIES_SHAPE)
            cr_tile_adjoints(c, tile->area)[n] += *adjoint * c->values[tile->i_membrane + n] / area;
        *adjoint = cr_tile_adjoints(c, tile->i_cap)[n] = 0;
    }
    cr_barrier(c);
    cr_all_reverse_currents(c);
    cr_all_reverse_before_breakpoint(c);
}

/* The stamps follow the launches of runtime/initialise.c. */
CR_FUNCTION void cr_reverse(cr_context *c)
{
    cr_reverse_events(c, 3 * CR_PHASES);
    cr_reverse_settling(c);
    cr_reverse_events(c, 2 * CR_PHASES);
    cr_reopen_page(c, CR_STARTING_PAGE);
    cr_all_reverse_after_initial(c);
    cr_reverse_events(c, CR_PHASES + 1);
    cr_all_reverse_initial(c);
    cr_all_reverse_before_initial(c);
    cr_reverse_events(c, CR_PHASES);
}

#else

/* Adds the derivatives by a step's samples, which lie in the launch's `doubles` as the samples would. Of the
 * probes of one value, all but one have zeros there. */
CR_STEP_PART void cr_reverse_record(cr_context *c, int64_t step)
{
    CR_EACH (c, k, c->tile->probe_count) {
        cr_probe probe = CR_TABLE(c, cr_probe, c->tile->probes)[k];
        cr_value_offset value_offset = CR_TABLE(c, cr_value_offset, c->tile->terms)[probe.first_term];
        int64_t place = cr_sample_place(c, probe, step);
        if (place >= 0 && value_offset != CR_OFFSET_TIME && c->launch->doubles[place] != 0)
            *cr_adjoint_at(c, value_offset) += c->launch->doubles[place];
    }
    cr_barrier(c);
}

CR_FUNCTION void cr_reverse(cr_context *c)
{
    double half = .5 * CR_DEVICE_STATE(c)->dt;
    CR_ROLLED
    for (int64_t step = c->launch->last_step; step >= c->launch->first_step; step--) {
        double middle = cr_reopen_page(c, step) + half;
        c->t = middle + half;
        cr_refresh(c);
        cr_reverse_events(c, c->t);
        cr_reverse_record(c, step);
        cr_all_reverse_before_step(c);
        cr_all_reverse_after_solve(c);
        cr_all_reverse_states(c);
        if (CR_PLAY_RECORDS && c->tile->play_count)
            cr_reverse_plays(c, c->t);
        c->t = middle;
        cr_refresh(c);
        cr_reverse_solve(c);
        cr_refresh(c);
        cr_all_reverse_currents(c);
        cr_all_reverse_before_breakpoint(c);
        if (CR_PLAY_RECORDS && c->tile->play_count)
            cr_reverse_plays(c, c->t);
        cr_reverse_events(c, middle);
    }
}

#endif

#endif
