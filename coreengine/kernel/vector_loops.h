/* The CPU's loops over the vector form of an entry (see mechanisms/vector_support.h). Each calls
 * `visit(frame, first instance, first node, nodes)`. */
#ifndef CR_VECTOR_LOOPS_H
#define CR_VECTOR_LOOPS_H

#include "coreengine/kernel/loops.h"
#include "mechanisms/vector_support.h"

CR_FUNCTION cr_vector_nodes cr_consecutive_nodes(const cr_frame *frame, cr_offset first)
{
    cr_vector v = CR_VECTOR_AT(frame->v[first]);
    if (cr_is_inside_layers(frame))
        v += CR_VECTOR_AT(cr_layer_column(frame, CR_VEXT)[first]);
    return (cr_vector_nodes){
        .v = v, .area = CR_VECTOR_AT(frame->area[first]), .diam = CR_VECTOR_AT(frame->diam[first])};
}

/* The nodes in `slots`, for a cr_instance at node 0. */
CR_FUNCTION cr_vector_nodes cr_scattered_nodes(const cr_frame *frame, const int32_t *slots)
{
    if (!frame->type.has_node)
        return (cr_vector_nodes){0};
    cr_vector v = cr_vector_gather(frame->v, slots);
    if (cr_is_inside_layers(frame))
        v += cr_vector_gather(cr_layer_column(frame, CR_VEXT), slots);
    return (cr_vector_nodes){v, cr_vector_gather(frame->area, slots), cr_vector_gather(frame->diam, slots),
                             true, slots};
}

#define CR_VECTORS_OVER_RUNS(c, frame, visit)                                                                \
    for (int32_t r = 0; r < cr_range_of(c, (frame)->type.mechanism)->run_count; r++) {                       \
        const cr_node_run run = CR_HEADER(c, cr_node_run, cr_range_of(c, (frame)->type.mechanism)->runs)[r]; \
        CR_EACH_VECTOR (k, run.count) {                                                                      \
            const cr_vector_nodes nodes = cr_consecutive_nodes(frame, run.first_node + k);                   \
            visit(frame, run.first_instance + k, run.first_node + k, &nodes);                                \
        }                                                                                                    \
    }

/* For an entry that interpolates; see nmodl_interpolation. The translator's names for it begin with `entry`.
 */
#define CR_VECTORS_OVER_SPANS(c, frame, visit, entry, pairs, usual_pairs)                                    \
    for (int32_t r = 0; r < cr_range_of(c, (frame)->type.mechanism)->run_count; r++) {                       \
        const cr_node_run run = CR_HEADER(c, cr_node_run, cr_range_of(c, (frame)->type.mechanism)->runs)[r]; \
        for (cr_offset first = 0; first < run.count; first += CR_SPAN) {                                     \
            const cr_offset index = run.first_instance + first, node = run.first_node + first;               \
            const int count = run.count - first < CR_SPAN ? (int)(run.count - first) : CR_SPAN;              \
            _Alignas(cr_vector) double arguments[CR_SPAN], fitted[2 * (pairs)][CR_SPAN];                     \
            CR_EACH_VECTOR (k, count) {                                                                      \
                const cr_vector_nodes nodes = cr_consecutive_nodes(frame, node + k);                         \
                cr_instance self;                                                                            \
                cr_select(frame, index + k, node + k, &self);                                                \
                entry##_argument(&self, &nodes, arguments + k);                                              \
            }                                                                                                \
            const cr_interpolator *interpolator = entry##_interpolator(&(frame)->first);                     \
            interpolator->evaluate(interpolator, &entry##_functions,                                         \
                                   (c)->is_last_step ? (pairs) : (usual_pairs), arguments, count, fitted);   \
            CR_EACH_VECTOR (k, count) {                                                                      \
                cr_vector_nodes nodes = cr_consecutive_nodes(frame, node + k);                               \
                nodes.fitted = fitted[0] + k;                                                                \
                visit(frame, index + k, node + k, &nodes);                                                   \
            }                                                                                                \
        }                                                                                                    \
    }

#define CR_VECTORS_OVER_POINTS(c, frame, visit)                                                              \
    CR_EACH_VECTOR (k, (frame)->first.stride) {                                                              \
        const cr_vector_nodes nodes = cr_scattered_nodes(frame, (frame)->nodes + k);                         \
        visit(frame, k, 0, &nodes);                                                                          \
    }

/* Currents. */

/* Adds to an array over the nodes: from `first` on, or at `slots`, which may repeat, if that is not NULL. */
CR_FUNCTION void cr_add_at_nodes(double *array, cr_offset first, const int32_t *slots, cr_vector amount)
{
    if (!slots) {
        CR_VECTOR_AT(array[first]) += amount;
        return;
    }
    CR_EACH_LANE (k)
        array[slots[k]] += amount[k];
}

/* As cr_add_currents, for currents in mA/cm2. */
CR_FUNCTION void cr_add_vector_currents(const cr_frame *frame, cr_offset first, const int32_t *slots,
                                        const cr_vector_currents *out)
{
    cr_add_at_nodes(frame->rhs, first, slots, frame->type.electrode ? out->i : -out->i);
    cr_add_at_nodes(frame->d, first, slots, frame->type.electrode ? -out->didv : out->didv);
    if (CR_I_MEMBRANE && frame->type.electrode) {
        cr_add_at_nodes(frame->electrode, first, slots, out->i);
        cr_add_at_nodes(frame->electrode + frame->node_count, first, slots, -out->didv);
    }
    if (cr_is_inside_layers(frame)) {
        cr_add_at_nodes(cr_layer_column(frame, CR_INJECTED), first, slots, out->i);
        cr_add_at_nodes(cr_layer_column(frame, CR_INJECTED_SLOPE), first, slots, -out->didv);
    }
    CR_EACH_ION (k, frame->type) {
        if (!cr_sums(frame, k))
            continue;
        double *ion = frame->first.ion[k];
        cr_add_at_nodes(ion + CR_CURRENT * frame->first.ion_stride[k], first, slots, out->ion_i[k]);
        if (CR_READS_ION_SLOPES || frame->first.is_last_step)
            cr_add_at_nodes(ion + CR_DIDV * frame->first.ion_stride[k], first, slots, out->ion_didv[k]);
    }
}

CR_FUNCTION void cr_clear_sums(const cr_frame *frame, cr_vector_currents *sums)
{
    sums->i = sums->didv = CR_SPLAT(0.0);
    CR_EACH_ION (k, frame->type)
        sums->ion_i[k] = sums->ion_didv[k] = CR_SPLAT(0.0);
}

/* The lanes that are not `present` are padding, whose currents may be NaN. */
CR_FUNCTION void cr_add_to_sums(const cr_frame *frame, cr_vector_currents *sums,
                                const cr_vector_currents *out, cr_mask present)
{
    sums->i += cr_vector_pick(present, out->i, 0.0);
    sums->didv += cr_vector_pick(present, out->didv, 0.0);
    CR_EACH_ION (k, frame->type) {
        if (cr_carries(frame, k)) {
            sums->ion_i[k] += cr_vector_pick(present, out->ion_i[k], 0.0);
            sums->ion_didv[k] += cr_vector_pick(present, out->ion_didv[k], 0.0);
        }
    }
}

CR_FUNCTION void cr_scale_sums(const cr_frame *frame, cr_vector_currents *sums, cr_vector scale)
{
    sums->i *= scale;
    sums->didv *= scale;
    CR_EACH_ION (k, frame->type) {
        sums->ion_i[k] *= scale;
        sums->ion_didv[k] *= scale;
    }
}

/* The currents of a point process, which `visit` leaves in a fifth argument. A lane sums those of one site,
 * so that the site's voltage is fetched once and its row of the matrix is changed once. */
#define CR_VECTORS_OVER_SITES(c, frame, visit)                                                               \
    const cr_range range = *cr_range_of(c, (frame)->type.mechanism);                                         \
    const cr_site_group *groups = CR_TABLE(c, cr_site_group, range.runs);                                    \
    const double *scale = CR_REPLICA_SHARED_VALUES(c) + range.site_scale;                                    \
    CR_EACH_VECTOR (site, range.site_count) {                                                                \
        const cr_site_group *group = groups + (uint64_t)site / CR_VECTOR;                                    \
        const cr_offset lane = (uint64_t)site % CR_VECTOR * (CR_WIDTH < CR_VECTOR);                          \
        const int32_t *slots = group->nodes + lane;                                                          \
        const cr_vector_nodes nodes = cr_scattered_nodes(frame, slots);                                      \
        cr_vector left =                                                                                     \
            __builtin_convertvector(*(const cr_vector_index *)(group->sizes + lane), cr_vector);             \
        cr_vector_currents sums, out;                                                                        \
        cr_clear_sums(frame, &sums);                                                                         \
        cr_offset k = group->first + lane;                                                                   \
        const cr_offset end = k + CR_VECTOR * (cr_offset)group->sizes[0];                                    \
        do {                                                                                                 \
            visit(frame, k, 0, &nodes, &out);                                                                \
            cr_add_to_sums(frame, &sums, &out, left > 0.0);                                                  \
            left -= 1.0;                                                                                     \
        } while ((k += CR_VECTOR) < end);                                                                    \
        cr_scale_sums(frame, &sums, CR_VECTOR_AT(scale[site]));                                              \
        if (group->consecutive)                                                                              \
            cr_add_vector_currents(frame, slots[0], NULL, &sums);                                            \
        else                                                                                                 \
            cr_add_vector_currents(frame, 0, slots, &sums);                                                  \
    }

#endif
