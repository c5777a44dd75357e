/* Ions: their currents, and reversal potentials by each node's own ion_style. */
#ifndef CR_IONS_H
#define CR_IONS_H

#include "coreengine/kernel/context.h"

CR_FUNCTION bool cr_has_own_celsius(const double *constants)
{
    return CR_IONS_HAVE_CELSIUS && constants[CR_NERNST_VALENCE] != 0;
}

/* RT / zF at one node (mV). */
CR_FUNCTION double cr_nernst_factor(const double *constants, const double *ion, cr_offset stride)
{
    if (!cr_has_own_celsius(constants))
        return constants[CR_NERNST_FACTOR];
    double kelvin = ion[CR_CELSIUS * stride] + 273.15;
    return constants[CR_NERNST_GAS] * kelvin / constants[CR_NERNST_FARADAY] / constants[CR_NERNST_VALENCE];
}

typedef struct {
    double inner, outer, style;
} cr_nernst_inputs;

CR_FUNCTION cr_nernst_inputs cr_nernst_inputs_of(const double *ion, cr_offset stride)
{
    const cr_nernst_inputs in = {ion[CR_INNER * stride], ion[CR_OUTER * stride], ion[CR_STYLE * stride]};
    return in;
}

CR_FUNCTION void cr_store_nernst(double *ion, cr_offset stride, cr_nernst_inputs in, double factor,
                                 int style_bit)
{
    double erev = factor * cr_log(cr_divide(in.outer, in.inner));
    erev = in.outer <= 0 ? -1e6 : erev;
    erev = in.inner <= 0 ? 1e6 : erev;
    erev = factor == 0 ? 0 : erev;
    if ((int)in.style & style_bit)
        ion[CR_EREV * stride] = erev;
}

CR_FUNCTION void cr_apply_nernst(double *ion, cr_offset stride, double factor, int style_bit)
{
    cr_store_nernst(ion, stride, cr_nernst_inputs_of(ion, stride), factor, style_bit);
}

#if !CR_LANES && !CR_HINES
/* The same for CR_WIDTH nodes. */
CR_FUNCTION void cr_apply_nernst_to_vector(double *ion, cr_offset stride, double factor, int style_bit)
{
    cr_vector_bits style = (cr_vector_bits)(CR_VECTOR_AT(ion[CR_STYLE * stride]) + 0x1p52); /* its low bits */
    cr_mask applies = (cr_mask)(0 - (style >> __builtin_ctz(style_bit) & 1));
    if (cr_all_lanes(~applies)) /* the ion's range may span many nodes that lack it */
        return;
    cr_vector inner = CR_VECTOR_AT(ion[CR_INNER * stride]);
    cr_vector outer = CR_VECTOR_AT(ion[CR_OUTER * stride]);
    cr_vector erev = factor * cr_vector_log(outer / inner);
    erev = cr_vector_pick(outer <= 0.0, -1e6, erev);
    erev = cr_vector_pick(inner <= 0.0, 1e6, erev);
    if (factor == 0)
        erev = CR_SPLAT(0.0);
    CR_VECTOR_AT(ion[CR_EREV * stride]) = cr_blend(applies, erev, CR_VECTOR_AT(ion[CR_EREV * stride]));
}
#endif

CR_FUNCTION void cr_ion_begin_step(cr_context *c, int32_t mechanism, int32_t constants, bool live,
                                   bool nernst)
{
    const cr_range *range = cr_range_of(c, mechanism);
    double *ion = cr_opaque_pointer(c->values + range->data);
    cr_offset stride = range->stride;
    if (!stride)
        return;
    if ((live && CR_READS_ION_SLOPES) || c->is_last_step) {
        CR_EACH_OWNED (c, k, range->first_node, stride)
            ion[CR_CURRENT * stride + k] = ion[CR_DIDV * stride + k] = 0;
    } else if (live) {
        CR_EACH_OWNED (c, k, range->first_node, stride)
            ion[CR_CURRENT * stride + k] = 0;
    }
    if (nernst && cr_has_own_celsius(CR_CONSTANTS(c) + constants)) {
        CR_EACH_OWNED (c, k, range->first_node, stride)
            cr_apply_nernst(ion + k, stride, cr_nernst_factor(CR_CONSTANTS(c) + constants, ion + k, stride),
                            CR_STYLE_NERNST_ALWAYS);
    } else if (nernst) {
        double factor = CR_CONSTANTS(c)[constants + CR_NERNST_FACTOR];
#if !CR_LANES && !CR_HINES
        CR_EACH_VECTOR (k, stride)
            cr_apply_nernst_to_vector(ion + k, stride, factor, CR_STYLE_NERNST_ALWAYS);
#elif CR_LANES
        cr_offset k = (CR_LANE(c) - range->first_node) & (CR_LANE_COUNT(c) - 1); /* as in CR_EACH_OWNED */
        cr_nernst_inputs in = cr_nernst_inputs_of(ion + (k < stride ? k : 0), stride);
        CR_ROLLED
        for (cr_offset next; k < stride; k = next) { /* the next node's loads are under way meanwhile */
            next = k + CR_LANE_COUNT(c);
            cr_nernst_inputs coming = cr_nernst_inputs_of(ion + (next < stride ? next : k), stride);
            cr_store_nernst(ion + k, stride, in, factor, CR_STYLE_NERNST_ALWAYS);
            in = coming;
        }
#else
        CR_EACH_OWNED (c, k, range->first_node, stride)
            cr_apply_nernst(ion + k, stride, factor, CR_STYLE_NERNST_ALWAYS);
#endif
    }
}

/* NEURON's second_order_cur: with secondorder 2, brings the currents to the middle of the step. `change` is
 * the step's change of voltage (mV). */
CR_FUNCTION void cr_ion_second_order_cur(cr_context *c, int32_t mechanism, bool live, const double *change)
{
    if (!live && !c->is_last_step)
        return;
    const cr_range *range = cr_range_of(c, mechanism);
    double *ion = c->values + range->data;
    cr_offset stride = range->stride;
    change += range->first_node;
    CR_EACH_OWNED (c, k, range->first_node, stride)
        ion[CR_CURRENT * stride + k] += ion[CR_DIDV * stride + k] * change[k];
}

CR_FUNCTION void cr_ion_start(cr_context *c, int32_t mechanism, int32_t constants)
{
    const cr_range *range = cr_range_of(c, mechanism);
    const double *given = CR_CONSTANTS(c) + constants;
    cr_offset stride = range->stride;
    cr_barrier(c);
    CR_EACH (c, k, stride) {
        double *ion = c->values + range->data + k;
        if ((int)ion[CR_STYLE * stride] & CR_STYLE_SET_AT_START) {
            ion[CR_INNER * stride] = given[CR_FIRST_INNER];
            ion[CR_OUTER * stride] = given[CR_FIRST_OUTER];
        }
        cr_apply_nernst(ion, stride, cr_nernst_factor(given, ion, stride), CR_STYLE_NERNST_AT_START);
    }
    cr_barrier(c);
}

/* Recomputes the reversal potential of the mechanism's ion `k`, after an INITIAL block that writes one of its
 * concentrations. */
CR_FUNCTION void cr_ion_written(cr_instance *self, int k, int32_t constants)
{
    double factor =
        cr_nernst_factor(CR_CONSTANTS(self->context) + constants, self->ion[k], self->ion_stride[k]);
    cr_apply_nernst(self->ion[k], self->ion_stride[k], factor, CR_STYLE_NERNST_AT_START);
}

#endif
