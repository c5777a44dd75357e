/* NEURON's fixed step, for one tile. The phases of a step from time t are:
 *
 *   CR_DETECT     threshold detectors fire
 *   CR_WATCH      WATCH conditions queue their events
 *   CR_DELIVER    events due by t + dt/2 are delivered
 *   CR_VOLTAGES   at t + dt/2: plays, currents, the matrix solve, the new voltages, gap junctions out, plays
 *   CR_STATES     at t + dt: gap junctions in, states, diffusion, recording
 *   CR_FINISH     events due by t + dt are delivered
 *
 * A tile can stop after any phase, and within those that handle events: running such a phase again finishes
 * what is left of it. This file follows the generated code, whose cr_all_ functions run every mechanism's
 * entries in NEURON's order. */
#ifndef CR_STEP_H
#define CR_STEP_H

#include "coreengine/kernel/layer_step.h"
#include "coreengine/kernel/play_record.h"
#include "coreengine/kernel/route.h"
#include "coreengine/kernel/solve.h"
#include "coreengine/kernel/transfers.h"

/* Ends a phase that handles events. False if some lane could not finish it. */
CR_FUNCTION bool cr_vote_on_phase(cr_context *c)
{
    if (!cr_vote(c, c->signals))
        return true;
    if (cr_vote(c, c->signals & CR_STALLED))
        return false;
    c->signals = 0;
    cr_open_inboxes(CR_CALL(c));
    cr_barrier(c);
    return true;
}

CR_OUTLINED int cr_cross_upwards(CR_CALLER, int32_t detector)
{
    CR_RESUME(c);
    double time = c->t + 1e-10;
    if (cr_fire(c, CR_TABLE(c, cr_detector, c->tile->detectors)[detector].source, time, cr_detected_at(time),
                NULL))
        c->values[c->tile->above + detector] = 1;
    return c->signals;
}

/* Fires each detector that has crossed its threshold upwards. */
CR_STEP_PART void cr_detect(cr_context *c)
{
    CR_EACH (c, k, c->tile->detector_count) {
        double *above = c->values + c->tile->above + k;
        cr_value_offset value_offset = CR_TABLE(c, cr_detector, c->tile->detectors)[k].value_offset;
        bool was_above = *above != 0;
        if (CR_USUALLY((*cr_address(c, value_offset) >
                        CR_REPLICA_SHARED_VALUES(c)[c->tile->thresholds + k]) == was_above))
            continue;
        if (was_above)
            *above = 0;
        else
            c->signals |= cr_cross_upwards(CR_CALL(c), k);
        cr_refresh(c);
    }
}

/* Stops the run if a halting detector is about to fire, and changes nothing else. */
CR_FUNCTION void cr_peek(cr_context *c)
{
    const cr_tile *tile = c->tile;
    CR_EACH (c, k, tile->detector_count) {
        const cr_detector *detector = CR_TABLE(c, cr_detector, tile->detectors) + k;
        if (detector->halts && c->values[tile->above + k] == 0 &&
            *cr_address(c, detector->value_offset) > CR_REPLICA_SHARED_VALUES(c)[tile->thresholds + k])
            cr_stop(CR_DEVICE_STATE(c), c->launch, CR_HALTED);
    }
}

/* Delivers the first event of the queue being served. If it cannot, it stalls, leaves the event there and
 * returns false. */
CR_FUNCTION bool cr_take_event(cr_context *c, cr_queue *queue)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    int32_t handle = queue->root;
    cr_queued_event *stored = cr_event_at(state, handle);
    cr_queued_event event = *stored;
    if (queue->chain > state->chain_limit) {
        cr_report(c, CR_FAULT_ENDLESS_EVENTS, -1, -1, -1, event.time);
        return false;
    }
    if (event.kind != CR_QUEUED_PLAY_RECORD &&
        !cr_queue_reserve(state, queue, cr_max_sends(event.mechanism))) {
        cr_stall(c, CR_FULL_PERSISTENT);
        return false;
    }
    queue->root = cr_meld_children(state, event.child);
    bool again = false;
    if (CR_FIRES && event.kind == CR_QUEUED_FIRE) {
        again = !cr_fire(c, event.instance, event.flag, event.time, state->lineages + handle);
    } else if (CR_PLAY_RECORDS && event.kind == CR_QUEUED_PLAY_RECORD) {
        cr_play_record *play_record = CR_OWN_PLAY_RECORDS(c) + event.instance;
        const cr_taped_event taped = {0,         0, event.time, 0, 0, event.instance, play_record->cursor,
                                      event.kind};
        double *overwritten = cr_tape_event(c, c->serving, taped, 1);
        if (overwritten)
            *overwritten = *cr_address(c, play_record->value_offset);
        cr_serve_play_record(c, play_record, event.time);
        for (int32_t k = CR_LANES ? 0 : play_record->follower; k; k = CR_OWN_PLAY_RECORDS(c)[k].follower)
            cr_serve_play_record(c, CR_OWN_PLAY_RECORDS(c) + k, event.time);
        again = play_record->pending;
        cr_inherit(state, stored, 0, state->lineages + handle);
        stored->has_ancestors = 1;
        stored->sent = cr_sent_at(c, &event, event.time);
        stored->time = again ? state->series[play_record->times + play_record->cursor] : 0;
    } else {
        c->delivering = handle;
        c->turn = 0;
        cr_receive(c, &event);
    }
    if (again) {
        stored->child = 0;
        queue->root = cr_meld(state, queue->root, handle);
    } else if (handle > 0) {
        cr_queue_recycle(state, queue, handle);
    }
    return !(c->signals & CR_STALLED);
}

/* NEURON empties the bin of a step that starts at `t` before it takes any other event, a WATCH's included. A
 * binned event has waited just after t, so that the step before left it alone. */
CR_OUTLINED void cr_put_bin_first(const cr_device_state *state, cr_queue *queue, double t)
{
    double after_bin = t + 3 * CR_BIN_DELAY * state->dt; /* those loaded with the model wait twice as long */
    double shift = after_bin - fmin(t, cr_event_at(state, queue->root)->time);
    int32_t taken = 0;
    while (queue->root && cr_event_at(state, queue->root)->time <= after_bin) {
        int32_t handle = queue->root;
        cr_queued_event *event = cr_event_at(state, handle);
        queue->root = cr_meld_children(state, event->child);
        event->child = 0;
        event->time -= event->kind == CR_QUEUED_CONNECTION ? shift : 0;
        taken = cr_meld(state, taken, handle);
    }
    queue->root = cr_meld(state, queue->root, taken);
}

CR_OUTLINED int cr_serve_queue(CR_CALLER, int32_t k, double horizon)
{
    CR_RESUME(c);
    const cr_device_state *state = CR_DEVICE_STATE(c);
    c->horizon = horizon;
    c->serving = c->tile->first_queue + k;
    cr_queue *queue = CR_OWN_QUEUES(c) + c->serving;
    double due = horizon;
    if (state->bin_queue && horizon > c->t)
        cr_put_bin_first(state, queue, c->t);
    while (due <= horizon && cr_take_event(c, queue))
        due = queue->root ? cr_event_at(state, queue->root)->time : CR_NEVER;
    if (due > horizon)
        queue->chain = 0;
    c->due[k] = due;
    c->serving = -1;
    return c->signals;
}

/* Delivers the events that are due by `horizon` (ms), a queue per lane. */
CR_STEP_PART void cr_deliver(cr_context *c, double horizon)
{
    CR_EACH (c, k, c->tile->queue_count) {
        if (c->due[k] <= horizon) {
            c->signals |= cr_serve_queue(CR_CALL(c), k, horizon);
            cr_refresh(c);
        }
    }
}

CR_STEP_PART void cr_clear_matrix(cr_context *c)
{
    double *rhs = c->rhs;
    double *d = c->d;
    double *electrode = c->electrode;
    int64_t count = c->tile->node_count;
    CR_EACH_OWNED (c, n, 0, count) {
        rhs[n] = d[n] = 0;
        if (CR_I_MEMBRANE)
            electrode[n] = electrode[count + n] = 0;
    }
}

/* Updates the voltages from the solver's result, computes i_cap and i_membrane_, and clears the matrix. */
CR_STEP_PART void cr_update_voltages(cr_context *c)
{
    const cr_tile *tile = c->tile;
    double *v = c->v;
    double *rhs = c->rhs;
    double *d = c->d;
    int64_t count = tile->node_count;
    int32_t secondorder = CR_DEVICE_STATE(c)->secondorder;
    if (!cr_needs_change(c)) {
        if (!CR_CONTRACTION) /* the vector solver has already stored v and cleared the matrix */
            return;
        CR_EACH_OWNED (c, n, 0, count) {
            v[n] = rhs[n];
            rhs[n] = d[n] = 0;
        }
        return;
    }
    const double *cm = CR_CAPACITANCES(c);
    const double *area = CR_REPLICA_SHARED_VALUES(c) + tile->area;
    const double *electrode = c->electrode;
    double *i_cap = c->values + tile->i_cap;
    double *i_membrane = c->values + tile->i_membrane;
    double factor = CR_DEVICE_STATE(c)->capacitive_factor;
    bool stores_i_cap = !CR_LANES || CR_READS_I_CAP || CR_LAYERS || c->is_last_step;
    CR_EACH_OWNED (c, n, 0, count) {
        double change = CR_HINES ? rhs[n] : rhs[n] - v[n];
        double first_order = CR_HINES ? v[n] + change : rhs[n];
        v[n] = secondorder ? v[n] + 2. * change : first_order;
        rhs[n] = change;
        if (stores_i_cap)
            i_cap[n] = factor * cm[n] * change;
        if (CR_I_MEMBRANE)
            i_membrane[n] = (electrode[count + n] * change + electrode[n]) * area[n] * 0.01;
    }
    if (secondorder == 2)
        cr_all_second_order_cur(c);
    cr_clear_matrix(c);
}

/* Completes the matrix, solves it, and updates the voltages and the capacitive currents. */
CR_FUNCTION void cr_solve_voltages(cr_context *c)
{
    if (cr_layer_values(c))
        cr_begin_layers(c);
    if (!cr_solves_layers(c)) {
        cr_add_capacitance(c);
        cr_solve(c);
        cr_update_voltages(c);
    }
    if (cr_layer_values(c)) {
        cr_finish_layers(c);
        if (CR_DEVICE_STATE(c)->secondorder == 2)
            cr_all_second_order_cur(c);
        cr_clear_matrix(c);
    }
}

CR_FUNCTION void cr_step_voltages(cr_context *c, int64_t step)
{
    const cr_tile *tile = c->tile;

    /* Apply continuous Vector.play. */
    if (CR_PLAY_RECORDS && tile->play_count && !cr_only_states(c))
        cr_apply_plays(c);

    /* Accumulate the membrane currents and conductances of all mechanisms. */
    if (!cr_only_states(c))
        cr_all_before_breakpoint(c);
    cr_all_currents(c);
    c->states_due = false;
    if (cr_only_states(c))
        return;

    /* Solve for the new voltages. */
    cr_refresh(c);
    cr_tape_matrix(c);
    cr_solve_voltages(c);
    cr_barrier(c);

    /* Export the sources of gap junctions. */
    cr_export(c, step);

    /* Apply continuous Vector.play again, for the end of the step. */
    if (CR_PLAY_RECORDS && tile->play_count) {
        double middle = c->t;
        c->t += .5 * CR_DEVICE_STATE(c)->dt;
        cr_apply_plays(c);
        c->t = middle;
    }
}

/* Where a probe's sample of a step lies among the batch's; -1 if it takes none then. */
CR_FUNCTION int64_t cr_sample_place(const cr_context *c, cr_probe probe, int64_t step)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    cr_trace_rows rows = state->traces[probe.trace];
    int64_t row = step - c->launch->first_step;
    if (rows.every > 1) {
        if ((step + 1) % rows.every)
            return -1;
        row = step / rows.every - c->launch->first_step / rows.every;
    }
    if (CR_REPLICAS)
        row = row * state->replica_count + c->replica;
    return rows.first + row * rows.width + probe.column;
}

/* Writes this step's sample of each probe: a weighted sum of values. */
CR_STEP_PART void cr_record(cr_context *c, int64_t step)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    const cr_value_offset *terms = CR_TABLE(c, cr_value_offset, c->tile->terms);
    const double *weights = CR_REPLICA_SHARED_VALUES(c) + c->tile->term_weights;
    CR_EACH (c, k, c->tile->probe_count) {
        cr_probe probe = CR_TABLE(c, cr_probe, c->tile->probes)[k];
        int64_t place = cr_sample_place(c, probe, step);
        if (place < 0)
            continue;
        double sum = -0.; /* adding to -0 leaves a single term as it is, even -0 */
        CR_ROLLED
        for (int32_t j = probe.first_term; j < probe.first_term + probe.term_count; j++)
            sum += weights[j] * cr_read(c, terms[j]);
        state->samples[place] = sum;
    }
    cr_barrier(c);
}

CR_FUNCTION void cr_step_states(cr_context *c, int64_t step)
{
    const cr_tile *tile = c->tile;

    /* Import the targets of gap junctions. */
    cr_import(c, step);

    /* Integrate the mechanisms' states, and then longitudinal diffusion. */
    cr_all_states(c);
    c->states_due = CR_LATE_STATES;
    c->states_t = c->t;
    cr_all_diffuse(c);

    /* Run the AFTER SOLVE and BEFORE STEP blocks. */
    cr_all_after_solve(c);
    cr_all_before_step(c);
    cr_barrier(c);

    cr_end_page(c, step);

    /* Take the samples. */
    if (tile->probe_count)
        cr_record(c, step);
}

/* What NEURON brings up to date before a single step: hoc's t, and the DEPENDs of TABLEs. */
CR_FUNCTION void cr_begin_step(cr_context *c)
{
    if (CR_LANE(c) == 0)
        CR_DEVICE_STATE(c)->clocks[c->tile_index].step_start = c->t;
    CR_EACH (c, k, CR_LAGGING_PLAYS ? c->tile->play_count : 0) {
        const cr_play_record *play = CR_OWN_PLAY_RECORDS(c) + CR_TABLE(c, int32_t, c->tile->plays)[k];
        if (play->lags)
            *cr_address(c, play->value_offset) = play->played;
    }
    cr_barrier(c);
}

/* Runs one phase, and returns false if it is left unfinished. An initialisation only delivers events. */
CR_FUNCTION bool cr_run_phase(cr_context *c, int32_t phase, int64_t step)
{
    double half = .5 * CR_DEVICE_STATE(c)->dt;
    if (CR_INITIAL ? phase != CR_FINISH : phase == CR_WATCH && !CR_WATCHES)
        return true;
    cr_refresh(c);
    if (phase == CR_STATES && !cr_await_peers(c, step))
        return false;
    if (phase == CR_VOLTAGES || phase == CR_STATES) {
        if (phase == CR_VOLTAGES)
            cr_begin_page(c, step);
        if (!cr_only_states(c))
            c->t += half;
        if (phase == CR_VOLTAGES)
            cr_step_voltages(c, step);
        else
            cr_step_states(c, step);
        return true;
    }
    if (phase == CR_DETECT && (CR_POINTS_TO_TIME || CR_LAGGING_PLAYS))
        cr_begin_step(c);
    if (phase == CR_DETECT)
        cr_detect(c);
    else if (phase == CR_WATCH)
        cr_all_watch(c);
    else
        cr_deliver(c, phase == CR_DELIVER ? c->t + half : c->t);
    return cr_vote_on_phase(c);
}

/* Runs a phase if it is the `next` and lies before the `end`. One that stalls becomes the end. */
CR_FUNCTION void cr_take_phase(cr_context *c, int32_t phase, int64_t step, int32_t *next, int32_t *end)
{
    if (cr_only_states(c) ? phase != CR_VOLTAGES : *next != phase || phase == *end)
        return;
    if (!cr_run_phase(c, phase, step))
        *end = phase;
    else if (!cr_only_states(c))
        *next = phase + 1;
}

/* Runs phases from the tile's clock up to the launch's `until`, or until one stalls. They are written out,
 * since a GPU's compiler does not unroll a loop that holds many mechanisms, and then spills its counters. */
CR_FUNCTION void cr_advance(cr_context *c)
{
    int64_t position = CR_DEVICE_STATE(c)->clocks[c->tile_index].position;
    int64_t step = position / CR_PHASES;
    int32_t next = cr_uniform((int32_t)(position % CR_PHASES));
    int32_t end = cr_uniform((int32_t)(c->launch->until - CR_PHASES * step)); /* from the step's start too */
    cr_clear_matrix(c);
    cr_open_inboxes(CR_CALL(c));
    cr_barrier(c);
    while (next < end || (CR_LATE_STATES && c->states_due)) {
        /* A last pass integrates the states that are still due, with the code that a step has for them. */
        c->only_states = cr_uniform(next >= end);
        c->states_due = cr_uniform(c->states_due);
        c->is_last_step =
            cr_uniform(step - (cr_only_states(c) && next != CR_FINISH) == c->launch->last_step ||
                       (!CR_LANES && c->launch->last_step == CR_EVERY_STEP));
        cr_take_phase(c, CR_DETECT, step, &next, &end);
        cr_take_phase(c, CR_WATCH, step, &next, &end);
        cr_take_phase(c, CR_DELIVER, step, &next, &end);
        cr_take_phase(c, CR_VOLTAGES, step, &next, &end);
        cr_take_phase(c, CR_STATES, step, &next, &end);
        cr_take_phase(c, CR_FINISH, step, &next, &end);
        if (next == CR_PHASES) {
            step++;
            next = 0;
            end -= CR_PHASES;
        }
    }
    cr_refresh(c);
    if (CR_LANE(c) == 0) {
        CR_DEVICE_STATE(c)->clocks[c->tile_index].position = CR_PHASES * step + next;
        CR_DEVICE_STATE(c)->clocks[c->tile_index].t = c->t;
    }
}

#if CR_INITIAL
/* The first half of finitialize: the INITIAL blocks. */
CR_FUNCTION void cr_start(cr_context *c)
{
    cr_begin_page(c, CR_STARTING_PAGE);
    cr_all_before_initial(c);
    cr_all_initial(c);
    cr_all_receive_initial(c);
    cr_all_after_initial(c);
    cr_end_page(c, CR_STARTING_PAGE);
}

/* The second half of finitialize: the currents at the initial voltages. */
CR_FUNCTION void cr_settle(cr_context *c)
{
    const cr_tile *tile = c->tile;
    cr_clear_matrix(c);
    cr_barrier(c);
    cr_begin_page(c, CR_SETTLING_PAGE);
    cr_all_before_breakpoint(c);
    cr_all_currents(c);
    cr_add_capacitance(c);
    cr_add_axial_terms(c);
    CR_EACH (c, n, tile->node_count) {
        c->values[tile->i_cap + n] = 0;
        if (CR_I_MEMBRANE)
            c->values[tile->i_membrane + n] =
                (c->rhs[n] + c->electrode[n]) * CR_REPLICA_SHARED_VALUES(c)[tile->area + n] * 0.01;
    }
    cr_barrier(c);
    cr_all_before_step(c);
    cr_end_page(c, CR_SETTLING_PAGE);
}
#endif

#endif
