/* The tapes and the adjoints of what ions.h does. `is_active` says that the ion's concentrations and reversal
 * potential have adjoints. */
#ifndef CR_ADJOINT_IONS_H
#define CR_ADJOINT_IONS_H

#include "coreengine/kernel/adjoint_loops.h"

/* Saves or restores the columns from `first` up to `end`. */
CR_FUNCTION void cr_tape_ion(cr_context *c, int32_t mechanism, int first, int end, bool restores)
{
    const cr_range *range = cr_range_of(c, mechanism);
    cr_offset stride = range->stride;
    double *rows = restores ? cr_pop(c, (end - first) * stride) : cr_push(c, (end - first) * stride);
    for (int column = first; rows && column < end; column++)
        cr_tape_array(c, rows + (column - first) * stride, c->values + range->data + column * stride,
                      range->first_node, range->stride, restores);
}

CR_FUNCTION void cr_tape_ion_step(cr_context *c, int32_t mechanism, bool live, bool nernst)
{
    if (live)
        cr_tape_ion(c, mechanism, CR_CURRENT, CR_DIDV + 1, false);
    if (nernst)
        cr_tape_ion(c, mechanism, CR_EREV, CR_EREV + 1, false);
}

CR_FUNCTION void cr_reverse_nernst(const double *ion, double *adjoint, cr_offset stride, double factor,
                                   int style_bit)
{
    double inner = ion[CR_INNER * stride], outer = ion[CR_OUTER * stride];
    bool applies = (int)ion[CR_STYLE * stride] & style_bit, is_smooth = applies & (inner > 0) & (outer > 0);
    double share = factor * adjoint[CR_EREV * stride] / (inner * outer);
    adjoint[CR_INNER * stride] -= is_smooth ? share * outer : 0;
    adjoint[CR_OUTER * stride] += is_smooth ? share * inner : 0;
    adjoint[CR_EREV * stride] = applies ? 0 : adjoint[CR_EREV * stride];
}

CR_FUNCTION void cr_reverse_ion_step(cr_context *c, int32_t mechanism, int32_t constants, bool live,
                                     bool nernst, bool is_active)
{
    const cr_range *range = cr_range_of(c, mechanism);
    const double *ion = c->values + range->data;
    double *adjoint = cr_adjoint_of(c, ion);
    cr_offset stride = range->stride;
    if (nernst && is_active) {
        double factor = CR_CONSTANTS(c)[constants + CR_NERNST_FACTOR];
        CR_EACH_OWNED (c, k, range->first_node, stride)
            cr_reverse_nernst(ion + k, adjoint + k, stride, factor, CR_STYLE_NERNST_ALWAYS);
    }
    if (nernst)
        cr_tape_ion(c, mechanism, CR_EREV, CR_EREV + 1, true);
    if (!live)
        return;
    cr_tape_ion(c, mechanism, CR_CURRENT, CR_DIDV + 1, true);
    CR_EACH_OWNED (c, k, range->first_node, stride)
        adjoint[CR_CURRENT * stride + k] = adjoint[CR_DIDV * stride + k] = 0;
}

/* Adds the adjoint of the change of voltage to rhs. */
CR_FUNCTION void cr_reverse_second_order_cur(cr_context *c, int32_t mechanism, const double *change)
{
    const cr_range *range = cr_range_of(c, mechanism);
    const double *ion = c->values + range->data;
    double *adjoint = cr_adjoint_of(c, ion), *rhs = c->rhs + range->first_node;
    cr_offset stride = range->stride;
    change += range->first_node;
    CR_EACH_OWNED (c, k, range->first_node, stride) {
        rhs[k] += adjoint[CR_CURRENT * stride + k] * ion[CR_DIDV * stride + k];
        adjoint[CR_DIDV * stride + k] += adjoint[CR_CURRENT * stride + k] * change[k];
    }
}

CR_FUNCTION void cr_reverse_ion_start(cr_context *c, int32_t mechanism, int32_t constants)
{
    const cr_range *range = cr_range_of(c, mechanism);
    cr_offset stride = range->stride;
    cr_barrier(c);
    CR_EACH (c, k, stride) {
        const double *ion = c->values + range->data + k;
        double *adjoint = cr_adjoint_of(c, ion);
        cr_reverse_nernst(ion, adjoint, stride, CR_CONSTANTS(c)[constants + CR_NERNST_FACTOR],
                          CR_STYLE_NERNST_AT_START);
        if ((int)ion[CR_STYLE * stride] & CR_STYLE_SET_AT_START)
            adjoint[CR_INNER * stride] = adjoint[CR_OUTER * stride] = 0;
    }
    cr_barrier(c);
    cr_tape_ion(c, mechanism, CR_EREV, CR_OUTER + 1, true);
    cr_barrier(c);
}

/* The adjoint of cr_ion_written, whose reversal potential is taped in `row`. */
CR_FUNCTION void cr_reverse_ion_written(const cr_frame *frame, cr_instance *self, int k, int32_t constants,
                                        int row)
{
    cr_reverse_nernst(self->ion[k], cr_adjoint_of(self->context, self->ion[k]), self->ion_stride[k],
                      CR_CONSTANTS(self->context)[constants + CR_NERNST_FACTOR], CR_STYLE_NERNST_AT_START);
    cr_use_tape(cr_tape_at(frame, self->index, 1, true), row, self->ion[k]);
}

#endif
