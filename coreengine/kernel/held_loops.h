/* A GPU's loops over a mechanism's instances. A load from the device's memory takes as long as hundreds of
 * instructions, and the compiler moves no load above a store that may alias it. So a lane works on a copy of
 * one instance in its registers. If that copy is small, the loads of the next are under way meanwhile. */
#ifndef CR_HELD_LOOPS_H
#define CR_HELD_LOOPS_H

#include "coreengine/kernel/loops.h"
#include "coreengine/kernel/prefetch.h"

enum { CR_HELD_ION_COLUMNS = CR_CURRENT + 1 };
enum { CR_MAX_LOADS_AHEAD = 3 }; /* a second copy of more costs more, in moves and registers, than it hides */

CR_FUNCTION double *cr_column_at(const cr_frame *frame, cr_offset index, int column)
{
    return frame->first.data + (uint32_t)(column * frame->first.stride + index);
}

#if CR_REPLICAS
CR_FUNCTION double *cr_replica_shared_at(const cr_frame *frame, cr_offset index, int column)
{
    return frame->first.replica_shared + (uint32_t)(column * frame->first.stride + index);
}
#endif

/* `value` numbers the columns of all the mechanism's ions, one ion after another. */
CR_FUNCTION double *cr_ion_at(const cr_frame *frame, cr_offset node, int value)
{
    int ion = value / CR_HELD_ION_COLUMNS, column = value % CR_HELD_ION_COLUMNS;
    if (column == CR_EREV && frame->type.common >> ion & 1)
        return frame->first.common_erev[ion];
    return CR_ION_COLUMNS_OF(&frame->first, ion, column) +
           (uint32_t)(column * frame->first.ion_stride[ion] + node);
}

/* Makes an instance's columns and ions those of a copy. */
CR_FUNCTION void cr_hold(const cr_frame *frame, cr_instance *self, double *columns, double *replica_shared,
                         double *ions)
{
    self->data = columns;
    self->stride = 1;
    self->with_common_erev = 0;
    CR_EACH_ION (k, frame->type) {
        self->ion[k] = ions + k * CR_HELD_ION_COLUMNS;
        self->ion_stride[k] = 1;
    }
#if CR_REPLICAS
    self->replica_shared = replica_shared;
    self->with_replica_shared_ion = 0;
#endif
}

/* A lane's place among a mechanism's instances. */
typedef struct {
    int32_t index, node;
    int32_t run, end; /* of the run's nodes */
} cr_cursor;

/* Moves on to the next instance at a node that the lane owns, as in CR_EACH_OWNED. False if there is none. */
CR_FUNCTION bool cr_next_in_runs(const cr_context *c, const cr_frame *frame, cr_cursor *at)
{
    const cr_range *range = cr_range_of(c, frame->type.mechanism);
    at->index += CR_LANE_COUNT(c);
    at->node += CR_LANE_COUNT(c);
    CR_ROLLED
    while (at->node >= at->end) {
        if (at->run == range->run_count)
            return false;
        const cr_node_run run = CR_HEADER(c, cr_node_run, range->runs)[at->run++];
        int32_t k = (CR_LANE(c) - run.first_node) & (CR_LANE_COUNT(c) - 1);
        at->index = run.first_instance + k;
        at->node = run.first_node + k;
        at->end = run.first_node + run.count;
    }
    return true;
}

CR_FUNCTION bool cr_next_in_points(const cr_context *c, const cr_frame *frame, cr_cursor *at)
{
    at->index = at->run++ * CR_LANE_COUNT(c) + CR_LANE(c);
    if (at->index >= frame->first.stride)
        return false;
    at->node = cr_node_of(frame, at->index);
    return true;
}

/* Calls `name##_load` and then, or an instance later, `name##_at`. The last turn loads its own instance
 * again, since keeping older values would cost instructions in every turn. */
#define CR_OVER_HELD(c, frame, next, name)                                                                   \
    cr_cursor ahead = {0};                                                                                   \
    if (name##_loads > CR_MAX_LOADS_AHEAD) {                                                                 \
        CR_ROLLED                                                                                            \
        while (next(c, frame, &ahead)) {                                                                     \
            name##_copy copy;                                                                                \
            name##_load(frame, ahead.index, ahead.node, &copy);                                              \
            name##_at(frame, ahead.index, ahead.node, &copy);                                                \
        }                                                                                                    \
    } else if (next(c, frame, &ahead)) {                                                                     \
        name##_copy copy;                                                                                    \
        name##_load(frame, ahead.index, ahead.node, &copy);                                                  \
        CR_ROLLED                                                                                            \
        for (bool more = true; more;) {                                                                      \
            const cr_cursor at = ahead;                                                                      \
            name##_copy coming;                                                                              \
            more = next(c, frame, &ahead);                                                                   \
            name##_load(frame, more ? ahead.index : at.index, more ? ahead.node : at.node, &coming);         \
            name##_at(frame, at.index, at.node, &copy);                                                      \
            copy = coming;                                                                                   \
        }                                                                                                    \
    }

#endif
