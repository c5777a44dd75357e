/* What kernels that work in place stand on. One copies a group of instances into local columns, runs an entry
 * on those, and copies back what that writes. The compiler keeps the columns in registers. A group fills a
 * vector, or in the exact arithmetic is one instance. */
#ifndef CR_IN_PLACE_H
#define CR_IN_PLACE_H

#include "coreengine/kernel/in_place_call.h"

#if CR_EXACT
#include "mechanisms/support.h"
typedef double cr_lanes;
typedef cr_currents cr_lane_currents;
#define CR_GROUP 1
#define CR_LANES_OF(f) f(0)
#define CR_LANE_OF(x, k) (x)
#else
#include "mechanisms/vector_support.h"
typedef cr_vector cr_lanes;
typedef cr_vector_currents cr_lane_currents;
#define CR_GROUP CR_WIDTH
#define CR_LANES_OF(f) ((cr_vector){CR_LIST_LANES(f)})
#define CR_LANE_OF(x, k) (x)[k]
#endif

#define CR_KERNEL __attribute__((visibility("default"))) void
#define CR_RARE static __attribute__((noinline, unused))

/* `count` instances from `first` on. The last also fills the lanes beyond them. */
typedef struct {
    int64_t first;
    int32_t count; /* so that a group fits two registers */
    bool is_whole;
} cr_group;

/* Tuned code copies whole groups in a branch of their own. Quick code is done sooner without it. */
#ifdef CR_FAST_COMPILE
#define CR_SPECIALISES 0
#else
#define CR_SPECIALISES 1
#endif

CR_FUNCTION cr_group cr_any_group(int64_t first, int64_t count)
{
    bool is_whole = !CR_SPECIALISES && first + CR_GROUP <= count;
    return (cr_group){first, is_whole ? CR_GROUP : count - first, is_whole};
}

#define CR_EACH_IN_GROUP(k, group) _Pragma("GCC unroll 8") for (int k = 0; k < (group).count; k++)
#define CR_CLAMPED(k) ((k) < count ? (k) : count - 1)

/* The host then repeats the instance's work, and reports the fault in its own way. */
CR_FUNCTION void cr_fail(cr_instance *self, cr_fault fault)
{
    self->node = fault;
}

CR_FUNCTION bool cr_has_failed(cr_instance *self)
{
    return self->node > CR_FAULT_NONE;
}

CR_FUNCTION void cr_stand_in(cr_instance *self, const cr_in_place_call *call, const double *constants)
{
    self->stride = CR_GROUP;
    self->constants = self->tables = constants;
    self->host_tables = call->tables;
    self->with_common_erev = 0;
    self->t = call->t;
    self->dt = call->dt;
    self->is_last_step = 1;
    self->node = CR_FAULT_NONE;
}

/* Fields. */

/* Whether a STATE or a derivative lies in CVode's vectors. */
CR_FUNCTION bool cr_is_moved(const cr_trial *trial, int variable)
{
    return trial && trial->places[variable] >= 0;
}

CR_RARE __attribute__((pure)) cr_lanes cr_load_some(const double *first, int64_t length, int64_t count)
{
#define CR_ONE(k) first[CR_CLAMPED(k) * length]
    return CR_LANES_OF(CR_ONE);
#undef CR_ONE
}

CR_FUNCTION cr_lanes cr_load(const double *field, int64_t length, cr_group group)
{
    const double *first = field + group.first * length;
    if (!group.is_whole)
        return cr_load_some(first, length, group.count);
#if !CR_EXACT
    if (length == 1)
        return CR_VECTOR_AT(*first);
#endif
#define CR_ONE(k) first[(k)*length]
    return CR_LANES_OF(CR_ONE);
#undef CR_ONE
}

CR_RARE void cr_store_some(double *first, int64_t length, int64_t count, cr_lanes values)
{
    for (int64_t k = 0; k < count; k++)
        first[k * length] = CR_LANE_OF(values, k);
}

CR_FUNCTION void cr_store(double *field, int64_t length, cr_group group, cr_lanes values)
{
    double *first = field + group.first * length;
    if (!group.is_whole) {
        cr_store_some(first, length, group.count, values);
        return;
    }
#if !CR_EXACT
    if (length == 1) {
        CR_VECTOR_AT(*first) = values;
        return;
    }
#endif
    CR_EACH_IN_GROUP (k, group)
        first[k * length] = CR_LANE_OF(values, k);
}

/* Nodes and slots. Point processes may share theirs, so sums go lane by lane, in NEURON's order. */

CR_FUNCTION cr_lanes cr_load_at_nodes(const double *values, const int *nodes, cr_group group)
{
    const int64_t count = group.count;
#define CR_ONE(k) values[nodes[group.first + CR_CLAMPED(k)]]
    return CR_LANES_OF(CR_ONE);
#undef CR_ONE
}

CR_RARE void cr_add_at_some_nodes(double *values, const int *nodes, int64_t count, cr_lanes amounts)
{
    for (int64_t k = 0; k < count; k++)
        values[nodes[k]] += CR_LANE_OF(amounts, k);
}

CR_FUNCTION void cr_add_at_nodes(double *values, const int *nodes, cr_group group, cr_lanes amounts)
{
    if (!group.is_whole) {
        cr_add_at_some_nodes(values, nodes + group.first, group.count, amounts);
        return;
    }
    CR_EACH_IN_GROUP (k, group)
        values[nodes[group.first + k]] += CR_LANE_OF(amounts, k);
}

CR_FUNCTION cr_lanes cr_load_slot(double *const *addresses, cr_group group)
{
    const int64_t count = group.count;
#define CR_ONE(k) *addresses[group.first + CR_CLAMPED(k)]
    return CR_LANES_OF(CR_ONE);
#undef CR_ONE
}

CR_RARE void cr_store_some_slots(double *const *addresses, int64_t count, cr_lanes values, bool adds)
{
    for (int64_t k = 0; k < count; k++)
        *addresses[k] = adds ? *addresses[k] + CR_LANE_OF(values, k) : CR_LANE_OF(values, k);
}

CR_FUNCTION void cr_store_slot(double *const *addresses, cr_group group, cr_lanes values, bool adds)
{
    addresses += group.first;
    if (!group.is_whole) {
        cr_store_some_slots(addresses, group.count, values, adds);
        return;
    }
    CR_EACH_IN_GROUP (k, group)
        *addresses[k] = adds ? *addresses[k] + CR_LANE_OF(values, k) : CR_LANE_OF(values, k);
}

/* A global that the code writes. Its column starts as a NaN that no arithmetic gives, and the last lane with
 * anything else has the value that NEURON would leave. */

#define CR_UNWRITTEN_BITS 0x7ff8c0de0000c0deU

CR_FUNCTION cr_lanes cr_unwritten(void)
{
    const union {
        uint64_t bits;
        double number;
    } mark = {CR_UNWRITTEN_BITS};
#define CR_ONE(k) mark.number
    return CR_LANES_OF(CR_ONE);
#undef CR_ONE
}

CR_RARE void cr_keep_last(double *global, cr_lanes values)
{
    for (int k = 0; k < CR_GROUP; k++) {
        const union {
            double number;
            uint64_t bits;
        } value = {CR_LANE_OF(values, k)};
        if (value.bits != CR_UNWRITTEN_BITS)
            *global = value.number;
    }
}

CR_RARE void cr_defer_some(const cr_in_place_call *call, cr_group group, cr_lanes deferred)
{
    for (int64_t k = 0; k < group.count; k++)
        if (CR_LANE_OF(deferred, k) != 0)
            call->defer(call, group.first + k);
}

#endif
