/* What a GPU's loops over a mechanism's instances stand on. A load from the device's memory takes as long as
 * hundreds of instructions, and the compiler moves no load above a store that may alias it. So a lane works
 * on a copy of one instance in its registers. */
#ifndef CR_HELD_LOOPS_H
#define CR_HELD_LOOPS_H

#include "coreengine/kernel/loops.h"
#include "coreengine/kernel/prefetch.h"

enum { CR_HELD_ION_COLUMNS = CR_CURRENT + 1 };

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

#endif
