/* How a mechanism's entries are run over a tile. The generated code names the mechanism, the entry and one of
 * these loops; all else is here. */
#ifndef CR_LOOPS_H
#define CR_LOOPS_H

#include "coreengine/kernel/layers.h"
#include "coreengine/kernel/route.h"
#include "coreengine/kernel/services.h"
#include "coreengine/kernel/tape.h"

/* Loops over a mechanism's ions. The bound is constant, so that the arrays that it indexes end up in
 * registers. */
#define CR_EACH_ION(k, type)                                                                                 \
    CR_UNROLLED                                                                                              \
    for (int k = 0; k < CR_IONS_USED; k++)                                                                   \
        if (k < (type).ion_count)

/* What is known of a mechanism when it is compiled. Masks have a bit for each of its ions. */
typedef struct {
    int32_t mechanism;
    int32_t constants, tables; /* where its constants start in CR_CONSTANTS, and in global memory */
    int32_t is_point, has_node, electrode;
    int32_t ion_count, ions[CR_MAX_IONS];
    uint32_t carried; /* the mechanism writes the ion's current */
    uint32_t live;    /* the current is read during the run; else it is summed in the last step only */
    uint32_t common;  /* all nodes have the same, fixed reversal potential */
} cr_type;

/* The invariants of a loop over instances, copied into one local struct so that the compiler can see that
 * they do not change. */
typedef struct {
    cr_type type;
    cr_instance first; /* as if instance 0 lay at node 0 */
    double *v, *rhs, *d, *scratch, *electrode;
    double *layers; /* for an electrode, cr_layer_values; else NULL */
    double *tape;   /* the loop's rows, if it is taped */
    const double *area, *diam;
    const int32_t *nodes;
    cr_offset node_count;
} cr_frame;

CR_FUNCTION cr_frame cr_frame_of(cr_context *c, cr_type type)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    const cr_range *range = cr_range_of(c, type.mechanism);
    cr_frame frame;
    frame.type = type;
    frame.first.data = cr_opaque_pointer(c->values + range->data);
    frame.first.stride = range->stride;
    frame.first.constants = CR_CONSTANTS(c) + type.constants;
    frame.first.tables = state->constants + type.tables;
    frame.first.shared =
        (CR_REPLICAS ? state->replica_shared : state->values) + state->shared_offsets[type.mechanism];
    CR_EACH_ION (k, type) {
        const cr_range *ion = cr_range_of(c, type.ions[k]);
        frame.first.ion[k] = cr_opaque_pointer(c->values + (ion->data - ion->first_node));
        frame.first.ion_stride[k] = ion->stride;
        frame.first.common_erev[k] = cr_opaque_pointer(c->values + ion->data);
    }
#if !CR_LANES
    frame.first.interpolators =
        state->interpolators ? state->interpolators + CR_INTERPOLATORS * type.mechanism : NULL;
#endif
    frame.first.t = c->t;
    frame.first.dt = state->dt;
    frame.first.random_index = CR_REPLICAS ? state->replicas[c->replica].random_index : state->random_index;
    frame.first.is_last_step = c->is_last_step;
    frame.first.context = c;
    frame.v = c->v;
    frame.rhs = c->rhs;
    frame.d = c->d;
    frame.scratch = c->scratch;
    frame.electrode = c->electrode;
    frame.layers = type.electrode && type.has_node ? cr_layer_values(c) : NULL;
    frame.area = CR_REPLICA_SHARED_VALUES(c) + c->tile->area;
    frame.diam = CR_REPLICA_SHARED_VALUES(c) + c->tile->diam;
    frame.nodes = CR_TABLE(c, int32_t, range->nodes);
    frame.node_count = c->tile->node_count;
    return frame;
}

#if CR_REPLICAS
/* Adds the columns that replicas share to a frame. `ions` has a bit for each ion that has such columns. */
CR_FUNCTION void cr_add_replica_shared_columns(cr_frame *frame, uint32_t ions)
{
    const cr_context *c = frame->first.context;
    const int32_t *replica_shared_columns = CR_HEADER(c, int32_t, c->tile->replica_shared_columns);
    frame->first.replica_shared =
        cr_opaque_pointer(CR_DEVICE_STATE(c)->replica_shared + replica_shared_columns[frame->type.mechanism]);
    frame->first.with_replica_shared_ion = ions;
    CR_EACH_ION (k, frame->type) {
        double *ion = CR_DEVICE_STATE(c)->replica_shared + replica_shared_columns[frame->type.ions[k]];
        frame->first.replica_shared_ion[k] =
            cr_opaque_pointer(ion - cr_range_of(c, frame->type.ions[k])->first_node);
        if (ions >> k & 1)
            frame->first.common_erev[k] = cr_opaque_pointer(ion);
    }
}
#endif

/* An electrode lies between the inside and ground: it sees v + vext[0], and its current skips the layers. */
CR_FUNCTION bool cr_is_inside_layers(const cr_frame *frame)
{
    return CR_ELECTRODES && frame->type.electrode && frame->layers;
}

CR_FUNCTION double *cr_layer_column(const cr_frame *frame, int column)
{
    return frame->layers + column * frame->node_count;
}

/* In NET_RECEIVE and WATCH, NEURON gives even an electrode the membrane's voltage. */
CR_FUNCTION void cr_use_membrane_voltage(const cr_frame *frame, cr_instance *self)
{
    if (cr_is_inside_layers(frame))
        self->v = frame->v[self->node];
}

CR_FUNCTION void cr_select(const cr_frame *frame, cr_offset index, cr_offset node, cr_instance *self)
{
    bool has_node = frame->type.has_node;
    self->data = cr_opaque_pointer(frame->first.data + index);
    self->stride = frame->first.stride;
#if CR_LANES
    self->original = self->data;
    self->original_stride = self->stride;
#else
    self->interpolators = frame->first.interpolators;
#endif
    self->constants = frame->first.constants;
    self->tables = frame->first.tables;
    self->shared = frame->first.shared;
    CR_EACH_ION (k, frame->type) {
        self->ion[k] = cr_opaque_pointer(frame->first.ion[k] + node);
        self->ion_stride[k] = frame->first.ion_stride[k];
        self->common_erev[k] = frame->first.common_erev[k];
    }
    self->with_common_erev = frame->type.common;
    self->v = has_node ? frame->v[node] : 0;
    if (cr_is_inside_layers(frame))
        self->v += cr_layer_column(frame, CR_VEXT)[node];
    self->area = has_node ? frame->area[node] : 0;
    self->diam = has_node ? frame->diam[node] : 0;
    self->t = frame->first.t;
    self->dt = frame->first.dt;
    self->random_index = frame->first.random_index;
    self->is_last_step = frame->first.is_last_step;
    self->context = frame->first.context;
    self->mechanism = frame->type.mechanism;
    self->index = (int32_t)index;
    self->node = has_node ? (int32_t)node : -1;
    self->weights = -1;
#if CR_REPLICAS
    self->replica_shared = cr_opaque_pointer(frame->first.replica_shared + index);
    self->with_replica_shared_ion = frame->first.with_replica_shared_ion;
    CR_EACH_ION (k, frame->type)
        self->replica_shared_ion[k] = cr_opaque_pointer(frame->first.replica_shared_ion[k] + node);
#endif
}

CR_FUNCTION int32_t cr_node_of(const cr_frame *frame, cr_offset index)
{
    return frame->type.has_node ? frame->nodes[index] : -1;
}

/* The loops. Each calls `visit(frame, instance, node)`. */

#define CR_OVER_RUNS(c, frame, visit)                                                                        \
    CR_ROLLED                                                                                                \
    for (int32_t r = 0; r < cr_range_of(c, (frame)->type.mechanism)->run_count; r++) {                       \
        const cr_node_run run = CR_HEADER(c, cr_node_run, cr_range_of(c, (frame)->type.mechanism)->runs)[r]; \
        CR_EACH_OWNED (c, k, run.first_node, run.count)                                                      \
            visit(frame, run.first_instance + k, run.first_node + k);                                        \
    }

#define CR_OVER_POINTS(c, frame, visit)                                                                      \
    CR_EACH_OWNED (c, k, 0, (frame)->first.stride)                                                           \
        visit(frame, k, cr_node_of(frame, k));

/* Visits the instances in NEURON's order, without the padding. */
#define CR_OVER_LIST(c, frame, visit, from, step)                                                            \
    for (int32_t k = (from); k < cr_range_of(c, (frame)->type.mechanism)->count; k += (step)) {              \
        const cr_listed entry = CR_TABLE(c, cr_listed, cr_range_of(c, (frame)->type.mechanism)->listed)[k];  \
        visit(frame, entry.instance, entry.node);                                                            \
    }
#define CR_OVER_INSTANCES(c, frame, visit) CR_OVER_LIST(c, frame, visit, CR_LANE(c), CR_LANE_COUNT(c))
#define CR_IN_ORDER(c, frame, visit)                                                                         \
    if (CR_LANE(c) == 0)                                                                                     \
    CR_OVER_LIST(c, frame, visit, 0, 1)

/* Currents. */

CR_FUNCTION bool cr_carries(const cr_frame *frame, int k)
{
    return frame->type.carried >> k & 1;
}

CR_FUNCTION bool cr_sums(const cr_frame *frame, int k)
{
    return cr_carries(frame, k) && ((frame->type.live >> k & 1) || frame->first.is_last_step);
}

CR_FUNCTION void cr_add_to_matrix(const cr_frame *frame, cr_offset node, double i, double didv)
{
    frame->rhs[node] += frame->type.electrode ? i : -i;
    frame->d[node] += frame->type.electrode ? -didv : didv;
    if (CR_I_MEMBRANE && frame->type.electrode) {
        frame->electrode[node] += i;
        frame->electrode[frame->node_count + node] -= didv;
    }
    if (cr_is_inside_layers(frame)) {
        cr_layer_column(frame, CR_INJECTED)[node] += i;
        cr_layer_column(frame, CR_INJECTED_SLOPE)[node] -= didv;
    }
}

/* Adds to a value in global memory, as one lane at a time may. A GPU's reduction serves because the lane does
 * not wait for it. Around an atomicAdd, the compiler would let the lanes of a warp part company for the rest
 * of the step. */
CR_FUNCTION void cr_add_in_memory(double *sum, double term)
{
#if CR_ON_GPU
    asm("red.cta.global.add.f64 [%0], %1;" ::"l"(sum), "d"(term) : "memory");
#else
    *sum += term;
#endif
}

CR_FUNCTION void cr_add_to_ion(const cr_frame *frame, int k, cr_offset node, double i, double didv)
{
    cr_add_in_memory(&frame->first.ion[k][CR_CURRENT * frame->first.ion_stride[k] + node], i);
    if (CR_READS_ION_SLOPES || frame->first.is_last_step)
        cr_add_in_memory(&frame->first.ion[k][CR_DIDV * frame->first.ion_stride[k] + node], didv);
}

/* Adds an instance's currents to its node's matrix row and ions. Only one lane at a time may do so for a
 * node. A point process's nA become mA/cm2, rounded as nocmodl does. */
CR_FUNCTION void cr_add_currents(const cr_frame *frame, cr_offset node, const cr_currents *out)
{
    bool is_point = frame->type.is_point;
    double area = frame->area[node];
    cr_add_to_matrix(frame, node, is_point ? out->i * (1e2 / area) : out->i,
                     is_point ? out->didv * (1e2 / area) : out->didv);
    CR_EACH_ION (k, frame->type) {
        if (cr_sums(frame, k))
            cr_add_to_ion(frame, k, node, is_point ? out->ion_i[k] * 1e2 / area : out->ion_i[k],
                          is_point ? out->ion_didv[k] * 1e2 / area : out->ion_didv[k]);
    }
}

/* Stores a point process's currents in the scratch: two rows for the total and two for each ion. Point
 * processes share nodes, so cr_sum_sites then adds them up site by site, in a fixed order. */
CR_FUNCTION void cr_buffer_currents(const cr_frame *frame, cr_offset index, const cr_currents *out)
{
    cr_offset stride = frame->first.stride;
    frame->scratch[index] = out->i;
    frame->scratch[stride + index] = out->didv;
    CR_EACH_ION (k, frame->type) {
        if (cr_carries(frame, k)) {
            frame->scratch[(2 * k + 2) * stride + index] = out->ion_i[k];
            frame->scratch[(2 * k + 3) * stride + index] = out->ion_didv[k];
        }
    }
}

typedef struct {
    int32_t first, end, node;
    double scale;
} cr_site_span;

/* Loads a site, which a lane does a turn ahead. Beyond the last site it is empty. */
CR_FUNCTION cr_site_span cr_site_at(const cr_context *c, const cr_range *range, int32_t index)
{
    cr_site_span span = {0};
    if (index < range->site_count) {
        const cr_site *site = CR_TABLE(c, cr_site, range->sites) + index;
        span.first = site[0].first;
        span.node = site[0].node;
        span.end = site[1].first;
        span.scale = CR_REPLICA_SHARED_VALUES(c)[range->site_scale + index];
    }
    return span;
}

CR_FUNCTION void cr_sum_rows(const cr_frame *frame, int row, cr_site_span site, double sums[2])
{
    const double *first = frame->scratch + row * frame->first.stride;
    const double *second = first + frame->first.stride;
    double i = 0;
    double didv = 0;
    CR_ROLLED
    for (int32_t k = site.first; k < site.end; k++) {
        i += first[k];
        didv += second[k];
    }
    sums[0] = i * site.scale;
    sums[1] = didv * site.scale;
}

CR_FUNCTION void cr_sum_sites(cr_context *c, const cr_frame *frame)
{
    const cr_range *range = cr_range_of(c, frame->type.mechanism);
    cr_site_span coming = cr_site_at(c, range, CR_LANE(c));
    cr_barrier(c);
    CR_EACH (c, s, range->site_count) {
        const cr_site_span site = coming;
        coming = cr_site_at(c, range, s + CR_LANE_COUNT(c));
        double sums[2];
        cr_sum_rows(frame, 0, site, sums);
        cr_add_to_matrix(frame, site.node, sums[0], sums[1]);
        CR_EACH_ION (k, frame->type) {
            if (cr_sums(frame, k)) {
                cr_sum_rows(frame, 2 * k + 2, site, sums);
                cr_add_to_ion(frame, k, site.node, sums[0], sums[1]);
            }
        }
    }
    cr_barrier(c);
}

/* Until the solve, NEURON sums the electrodes' currents (mA/cm2) in i_membrane_, where a POINTER sees them.
 */
CR_FUNCTION void cr_show_electrodes(cr_context *c)
{
    cr_barrier(c);
    CR_EACH (c, n, c->tile->node_count)
        c->values[c->tile->i_membrane + n] = c->electrode[n];
    cr_barrier(c);
}

/* Events. */

/* Tests one WATCH condition, whose state and flag lie in the given columns. */
CR_FUNCTION void cr_check_watch(cr_instance *self, int condition, double value, int32_t state, int32_t flag)
{
    cr_context *c = self->context;
    if (value > 0 && CR_COLUMN(self, state) == CR_CONDITION_ARMED) {
        int32_t handle = cr_per_window_events(c, 1);
        if (!handle) {
            cr_stall(c, CR_FULL_PER_WINDOW);
            return;
        }
        cr_queued_event event = {0};
        event.time = self->t;
        event.sent = self->t - 0.5; /* before all that other conditions' events send */
        event.flag = CR_COLUMN(self, flag);
        event.instance = self->index;
        event.weights = -1;
        event.order = event.origin = cr_origin_of(self);
        event.place = (uint32_t)condition;
        event.kind = CR_QUEUED_WATCH;
        event.mechanism = (uint16_t)self->mechanism;
        *cr_event_at(CR_DEVICE_STATE(c), handle) = event;
        cr_enqueue(c, cr_queue_of(self), handle);
        CR_COLUMN(self, state) = CR_CONDITION_QUEUED;
    } else if (!(value > 0) && CR_COLUMN(self, state) != CR_CONDITION_ARMED) {
        CR_COLUMN(self, state) = CR_CONDITION_ARMED;
    }
}

/* Whether an event is still to be delivered. NEURON withdraws the event of a condition that a WATCH statement
 * has since replaced. */
CR_FUNCTION bool cr_event_stands(cr_instance *self, const cr_queued_event *event, int32_t first_state)
{
    if (event->kind != CR_QUEUED_WATCH)
        return true;
    int32_t state = first_state + (int32_t)event->place;
    if (CR_COLUMN(self, state) != CR_CONDITION_QUEUED)
        return false;
    CR_COLUMN(self, state) = CR_CONDITION_TRIGGERED;
    return true;
}

CR_FUNCTION double *cr_select_connection(cr_instance *self, int k)
{
    self->weights = self->context->tables[cr_connection_list(self)[0] + k];
    return cr_connection_weights(self, k);
}

CR_FUNCTION double cr_flag_of(const cr_queued_event *event)
{
    return CR_RULES && event->weights == CR_WEIGHT_IN_FLAG ? 0 : event->flag;
}

/* Selects an event's target, and returns the weights that go with it. */
CR_FUNCTION double *cr_select_target(const cr_frame *frame, const cr_queued_event *event, cr_instance *self)
{
    const cr_device_state *state = CR_DEVICE_STATE(frame->first.context);
    cr_select(frame, event->instance, cr_node_of(frame, event->instance), self);
    cr_use_membrane_voltage(frame, self);
    if (!(state->bin_queue && event->kind == CR_QUEUED_CONNECTION))
        self->t = event->time;
    if (CR_RULES && event->weights == CR_WEIGHT_IN_FLAG) {
        self->weights = -1;
        return (double *)&event->flag; /* which this mechanism only reads */
    }
    self->weights = event->weights;
    if (event->flag == 1 && cr_movable_column(self->mechanism) >= 0)
        CR_COLUMN(self, cr_movable_column(self->mechanism)) = 0;
    return event->weights < 0 ? NULL : CR_OWN_WEIGHTS(frame->first.context) + event->weights;
}

#endif
