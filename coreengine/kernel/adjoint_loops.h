/* How a mechanism's entries are taped, and how their adjoints are run over a tile. */
#ifndef CR_ADJOINT_LOOPS_H
#define CR_ADJOINT_LOOPS_H

#include "coreengine/kernel/ions.h"
#include "coreengine/kernel/loops.h"
#include "mechanisms/adjoint.h"

/* What an adjoint exchanges with its node: see nmodl_adjoint_info. */
typedef struct {
    uint64_t ions_reached, ions_written;
    bool voltage, shape, currents;
} cr_reach_of;

CR_FUNCTION cr_reach_of cr_reaching(uint64_t ions_reached, uint64_t ions_written, bool voltage, bool shape,
                                    bool currents)
{
    const cr_reach_of reach = {ions_reached, ions_written, voltage, shape, currents};
    return reach;
}

#define CR_EACH_ION_VALUE(k, column, type, bits)                                                             \
    CR_EACH_ION (k, type)                                                                                    \
        CR_UNROLLED                                                                                          \
    for (int column = 0; column <= CR_CURRENT; column++)                                                     \
        if ((bits) >> ((CR_CURRENT + 1) * k + column) & 1)

CR_FUNCTION double *cr_nowhere(const cr_instance *self)
{
    return (double *)CR_DEVICE_STATE(self->context)->allocations;
}

CR_FUNCTION double *cr_target(cr_instance *self, int pointer, bool adjoint)
{
    cr_value_offset value_offset = cr_pointer_offset(self, pointer);
    if (value_offset == CR_OFFSET_NONE)
        return cr_nowhere(self) + 1;
    return adjoint ? cr_adjoint_at(self->context, value_offset) : cr_address(self->context, value_offset);
}

CR_FUNCTION double *cr_weight(cr_instance *self, double *weights, int k, bool adjoint)
{
    double *zero = cr_nowhere(self) + 2; /* as which an event without weights reads them */
    if (!weights)
        return *zero = 0, zero;
    return adjoint ? cr_adjoint_of(self->context, weights + k) : weights + k;
}

CR_FUNCTION cr_tape cr_tape_at(const cr_frame *frame, cr_offset index, int width, bool restores)
{
    const cr_tape tape = {frame->tape + index, frame->first.stride, width, restores};
    return tape;
}

/* A column of the adjoints of a mechanism's ion, by node. */
CR_FUNCTION double *cr_ion_adjoints(const cr_frame *frame, int k, int column)
{
    return cr_adjoint_of(frame->first.context, frame->first.ion[k] + column * frame->first.ion_stride[k]);
}

CR_FUNCTION double *cr_layer_adjoints(const cr_frame *frame, int column)
{
    return cr_adjoint_of(frame->first.context, cr_layer_column(frame, column));
}

CR_FUNCTION bool cr_has_current_adjoints(const cr_frame *frame, int k)
{
    return cr_carries(frame, k) && frame->type.live >> k & 1;
}

/* The body of cr_take_adjoints: the transpose of cr_add_currents, and the adjoints of the ions' values that
 * the entry wrote. LOAD(array) gives the instances' entries of an array over the nodes. */
#define CR_TAKE_ADJOINTS(real, LOAD, CLEAR)                                                                  \
    const real zero = {0};                                                                                   \
    adjoints->shift = CR_DEVICE_STATE(frame->first.context)->tape.shift;                                     \
    adjoints->v = adjoints->area = adjoints->diam = zero;                                                    \
    CR_EACH_ION_VALUE(k, column, frame->type, reach.ions_reached & ~reach.ions_written)                      \
    adjoints->ions[k][column] = zero;                                                                        \
    CR_EACH_ION_VALUE(k, column, frame->type, reach.ions_written)                                            \
    {                                                                                                        \
        adjoints->ions[k][column] = LOAD(cr_ion_adjoints(frame, k, column));                                 \
        CLEAR(cr_ion_adjoints(frame, k, column));                                                            \
    }                                                                                                        \
    if (!reach.currents)                                                                                     \
        return;                                                                                              \
    real i = LOAD(frame->rhs), didv = LOAD(frame->d);                                                        \
    if (CR_I_MEMBRANE && frame->type.electrode) {                                                            \
        i += LOAD(frame->electrode);                                                                         \
        didv += LOAD(frame->electrode + frame->node_count);                                                  \
    }                                                                                                        \
    if (cr_is_inside_layers(frame)) {                                                                        \
        i += LOAD(cr_layer_adjoints(frame, CR_INJECTED));                                                    \
        didv += LOAD(cr_layer_adjoints(frame, CR_INJECTED_SLOPE));                                           \
    }                                                                                                        \
    const real scale = frame->type.is_point ? 1e2 / LOAD(frame->area) : zero + 1.0;                          \
    adjoints->out.i = (frame->type.electrode ? i : -i) * scale;                                              \
    adjoints->out.didv = (frame->type.electrode ? -didv : didv) * scale;                                     \
    CR_EACH_ION (k, frame->type) {                                                                           \
        bool has = cr_has_current_adjoints(frame, k);                                                        \
        adjoints->out.ion_i[k] = has ? LOAD(cr_ion_adjoints(frame, k, CR_CURRENT)) * scale : zero;           \
        adjoints->out.ion_didv[k] = has ? LOAD(cr_ion_adjoints(frame, k, CR_DIDV)) * scale : zero;           \
    }

/* The body of cr_give_adjoints, which adds an entry's adjoints to those of its node. */
#define CR_GIVE_ADJOINTS(ADD)                                                                                \
    const cr_context *c = frame->first.context;                                                              \
    CR_EACH_ION_VALUE(k, column, frame->type, reach.ions_reached)                                            \
    ADD(cr_ion_adjoints(frame, k, column), adjoints->ions[k][column]);                                       \
    if (reach.voltage && frame->type.has_node)                                                               \
        ADD(cr_tile_adjoints(c, c->tile->v), adjoints->v);                                                   \
    if (reach.voltage && cr_is_inside_layers(frame))                                                         \
        ADD(cr_layer_adjoints(frame, CR_VEXT), adjoints->v);                                                 \
    if (reach.shape && frame->type.has_node) {                                                               \
        ADD(cr_tile_adjoints(c, c->tile->area), adjoints->area);                                             \
        ADD(cr_tile_adjoints(c, c->tile->diam), adjoints->diam);                                             \
    }

CR_FUNCTION void cr_take_adjoints(const cr_frame *frame, cr_offset node, cr_reach_of reach,
                                  cr_adjoints *adjoints){
#define CR_LOAD(array) (array)[node]
#define CR_CLEAR(array) (array)[node] = 0
    CR_TAKE_ADJOINTS(double, CR_LOAD, CR_CLEAR)
#undef CR_LOAD
#undef CR_CLEAR
}

CR_FUNCTION void cr_give_adjoints(const cr_frame *frame, cr_offset node, cr_reach_of reach,
                                  const cr_adjoints *adjoints){
#define CR_ADD_TO(array, amount) (array)[node] += (amount)
    CR_GIVE_ADJOINTS(CR_ADD_TO)
#undef CR_ADD_TO
}

/* A point process's currents are divided by the area. With a parameter of shape, they are taped from `row`
 * on, and their adjoints give that of the area. */
CR_FUNCTION void cr_tape_point_currents(const cr_frame *frame, cr_offset index, int row, cr_currents *out,
                                        bool restores)
{
    const cr_tape tape = cr_tape_at(frame, index, 1, restores);
    cr_use_tape(tape, row, &out->i);
    cr_use_tape(tape, row + 1, &out->didv);
    CR_EACH_ION (k, frame->type) {
        if (cr_has_current_adjoints(frame, k)) {
            cr_use_tape(tape, row + 2 * k + 2, &out->ion_i[k]);
            cr_use_tape(tape, row + 2 * k + 3, &out->ion_didv[k]);
        }
    }
}

CR_FUNCTION void cr_reverse_point_area(const cr_frame *frame, cr_offset index, cr_offset node, int row,
                                       const cr_adjoints *adjoints)
{
    const cr_context *c = frame->first.context;
    cr_currents out;
    cr_tape_point_currents(frame, index, row, &out, true);
    double sum = out.i * adjoints->out.i + out.didv * adjoints->out.didv;
    CR_EACH_ION (k, frame->type) {
        if (cr_has_current_adjoints(frame, k))
            sum += out.ion_i[k] * adjoints->out.ion_i[k] + out.ion_didv[k] * adjoints->out.ion_didv[k];
    }
    cr_tile_adjoints(c, c->tile->area)[node] -= sum / frame->area[node];
}

/* Loops that call `visit(frame, instance, node)`: from NEURON's last instance to its first; and with a lane
 * for all the point processes at a node. */
#define CR_IN_REVERSE_ORDER(c, frame, visit)                                                                 \
    for (int32_t k = CR_LANE(c) ? -1 : cr_range_of(c, (frame)->type.mechanism)->count - 1; k >= 0; k--) {    \
        const cr_listed entry = CR_TABLE(c, cr_listed, cr_range_of(c, (frame)->type.mechanism)->listed)[k];  \
        visit(frame, entry.instance, entry.node);                                                            \
    }
#define CR_BY_SITE(c, frame, visit)                                                                          \
    CR_EACH (c, s, cr_range_of(c, (frame)->type.mechanism)->site_count) {                                    \
        const cr_site_span site = cr_site_at(c, cr_range_of(c, (frame)->type.mechanism), s);                 \
        CR_ROLLED                                                                                            \
        for (int32_t k = site.first; k < site.end; k++)                                                      \
            visit(frame, k, site.node);                                                                      \
    }

#ifdef CR_VECTOR_LOOPS_H

/* A vector of instances: at the nodes from `node` on or, if `nodes` are scattered, where they are `present`.
 */
typedef struct {
    cr_offset node;
    const cr_vector_nodes *nodes;
    cr_mask present;
} cr_vector_place;

CR_FUNCTION void cr_take_vector_adjoints(const cr_frame *frame, cr_vector_place at, cr_reach_of reach,
                                         cr_vector_adjoints *adjoints){
#define CR_LOAD(array)                                                                                       \
    (at.nodes->scattered ? cr_vector_gather(array, at.nodes->offsets)                                        \
                         : (cr_vector)CR_VECTOR_AT((array)[at.node]))
#define CR_CLEAR(array) CR_VECTOR_AT((array)[at.node]) = zero
    CR_TAKE_ADJOINTS(cr_vector, CR_LOAD, CR_CLEAR)
#undef CR_LOAD
#undef CR_CLEAR
}

CR_FUNCTION void cr_give_vector_adjoints(const cr_frame *frame, cr_vector_place at, cr_reach_of reach,
                                         const cr_vector_adjoints *adjoints)
{
#define CR_ADD_TO(array, amount)                                                                             \
    cr_add_at_nodes(array, at.node, at.nodes->scattered ? at.nodes->offsets : NULL,                          \
                    at.nodes->scattered ? cr_vector_pick(at.present, amount, 0.0) : (amount))
    CR_GIVE_ADJOINTS(CR_ADD_TO)
#undef CR_ADD_TO
}

/* As CR_VECTORS_OVER_SITES. `visit` gets the lanes that are present as its fifth argument. */
#define CR_VECTORS_BY_SITE(c, frame, visit)                                                                  \
    const cr_range range = *cr_range_of(c, (frame)->type.mechanism);                                         \
    CR_EACH_VECTOR (site, range.site_count) {                                                                \
        const cr_site_group *group = CR_TABLE(c, cr_site_group, range.runs) + (uint64_t)site / CR_VECTOR;    \
        const cr_offset lane = (uint64_t)site % CR_VECTOR;                                                   \
        const cr_vector_nodes nodes = cr_scattered_nodes(frame, group->nodes + lane);                        \
        const cr_vector sizes =                                                                              \
            __builtin_convertvector(*(const cr_vector_index *)(group->sizes + lane), cr_vector);             \
        for (int32_t k = 0; k < group->sizes[lane]; k++)                                                     \
            visit(frame, group->first + lane + CR_VECTOR * k, 0, &nodes, sizes > (double)k);                 \
    }

#endif

/* Events. The voltage is taped ahead of the entry's own rows. */

CR_FUNCTION bool cr_tape_receiver(cr_instance *self, int32_t queue, cr_queued_kind kind, double flag,
                                  int rows, cr_tape *out)
{
    const cr_taped_event event = {0, 0, self->t, flag, self->mechanism, self->index, self->weights, kind};
    double *room = cr_tape_event(self->context, queue, event, rows + 1);
    if (!room)
        return false;
    const cr_tape tape = {room + 1, 1, 1, false};
    *room = self->v;
    *out = tape;
    return true;
}

/* Selects a taped event's target as it was, but for the entry's own rows. Returns the weights. */
CR_FUNCTION double *cr_reselect_target(cr_frame *frame, const cr_taped_event *event, double *room,
                                       bool writes_v, cr_instance *self)
{
    int32_t node = cr_node_of(frame, event->instance);
    if (writes_v)
        frame->v[node] = *room;
    if (event->kind != CR_TAPED_RECEIVE_INITIAL)
        frame->layers = NULL;
    cr_select(frame, event->instance, node, self);
    self->t = event->time;
    return event->weights < 0 ? NULL : CR_OWN_WEIGHTS(frame->first.context) + event->weights;
}

CR_FUNCTION void cr_take_voltage_adjoint(const cr_instance *self, cr_adjoints *adjoints)
{
    double *of_node = cr_tile_adjoints(self->context, self->context->tile->v) + self->node;
    adjoints->v = *of_node;
    *of_node = 0;
}

#endif
