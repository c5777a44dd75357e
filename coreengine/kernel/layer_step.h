/* The solve of a step, in a tile with `extracellular`. Layers that are not solved for stand at
 * e_extracellular; codegen/bindings_layers.c shows where that holds.
 *
 * If that is all of them, the field is imposed, and the plain solver finds the inner potential: it is given
 * v + e in place of v. Otherwise layer_solve.h takes its place. With secondorder, NEURON doubles the change
 * of the inner potential, and not that of the layers. */
#ifndef CR_LAYER_STEP_H
#define CR_LAYER_STEP_H

#include "coreengine/kernel/layer_solve.h"

CR_FUNCTION bool cr_solves_layers(const cr_context *c)
{
    return (CR_SOLVES_FIRST_LAYER || CR_SOLVES_ALL_LAYERS) && cr_layer_values(c) && cr_layers_of(c)->solved;
}

/* Whether this step has to compute the currents through the membrane. */
CR_FUNCTION bool cr_reports_membrane(const cr_context *c)
{
    return CR_LAYERS_OBSERVED || c->is_last_step ||
           ((CR_I_MEMBRANE || CR_READS_I_CAP) && cr_solves_layers(c));
}

/* An electrode's current follows the inner potential, which the field moves along with v + e. */
CR_FUNCTION void cr_impose_field(const cr_context *c, cr_layer_frame f)
{
    double *electrode = c->electrode;
    CR_EACH_OWNED (c, n, 0, f.count) {
        double e = CR_LAYER(f, CR_FIELD, n);
        f.v[n] += e;
        if (CR_ELECTRODES) {
            double lost = CR_LAYER(f, CR_INJECTED_SLOPE, n) * (e - CR_LAYER(f, CR_VEXT, n));
            f.rhs[n] -= lost;
            if (CR_I_MEMBRANE)
                electrode[n] -= lost;
        }
    }
}

/* Comes after the currents have been summed. The old voltage waits in the column of the inner potential. */
CR_STEP_PART void cr_begin_layers(cr_context *c)
{
    const cr_layer_frame f = cr_layer_frame_of(c);
    if (cr_reports_membrane(c)) {
        CR_EACH_OWNED (c, n, 0, f.count) {
            CR_LAYER(f, CR_SAVED_SLOPE, n) = cr_membrane_slope(f, n);
            CR_LAYER(f, CR_SAVED_CURRENT, n) = cr_membrane_current(f, n);
            CR_LAYER(f, CR_INSIDE, n) = f.v[n];
        }
    }
    if (!cr_solves_layers(c))
        cr_impose_field(c, f);
}

/* This and cr_step_blocks update v and vext. They leave in d the change of v by a first-order step, if it is
 * to be reported, and in rhs the change for which the ions' currents have yet to be corrected. */
CR_FUNCTION void cr_remove_field(const cr_context *c, cr_layer_frame f)
{
    bool doubled = CR_DEVICE_STATE(c)->secondorder;
    if (cr_reports_membrane(c)) {
        double share = doubled ? .5 : 1;
        CR_EACH_OWNED (c, n, 0, f.count)
            f.d[n] = share * (f.v[n] - (CR_LAYER(f, CR_INSIDE, n) + CR_LAYER(f, CR_FIELD, n)));
    }
    if (doubled) {
        CR_EACH_OWNED (c, n, 0, f.count) {
            f.rhs[n] = CR_LAYER(f, CR_FIELD, n) - CR_LAYER(f, CR_VEXT, n);
            f.v[n] += f.rhs[n];
        }
    }
    CR_EACH_OWNED (c, n, 0, f.count) {
        double e = CR_LAYER(f, CR_FIELD, n);
        f.v[n] -= e;
        CR_LAYER(f, CR_VEXT, n) = e;
    }
}

CR_FUNCTION void cr_step_blocks(cr_context *c, const int m)
{
    cr_solve_blocks(c, m);
    const cr_layer_frame f = cr_layer_frame_of(c);
    const cr_blocks s = cr_blocks_of(c);
    double doubling = CR_DEVICE_STATE(c)->secondorder != 0;
    CR_EACH_OWNED (c, n, 0, f.count) {
        double v = CR_SOURCE(s, m, 0, n) - CR_SOURCE(s, m, 1, n);
        f.d[n] = v - f.v[n];
        f.rhs[n] = f.d[n] + (CR_SOURCE(s, m, 1, n) - CR_LAYER(f, CR_VEXT, n));
        f.v[n] = cr_fma(doubling, f.rhs[n], v);
        CR_EACH_OF_BLOCK (k, 1, m)
            CR_LAYER(f, CR_VEXT + k - 1, n) = CR_SOURCE(s, m, k, n);
        if (m <= CR_LAYERS)
            CR_LAYER(f, CR_VEXT + m - 1, n) = CR_LAYER(f, CR_FIELD, n);
    }
}

CR_FUNCTION void cr_report_membrane(const cr_context *c, cr_layer_frame f)
{
    CR_EACH_OWNED (c, n, 0, f.count) {
        CR_LAYER(f, CR_MEMBRANE_CURRENT, n) =
            cr_fma(CR_LAYER(f, CR_SAVED_SLOPE, n), f.d[n], CR_LAYER(f, CR_SAVED_CURRENT, n));
        CR_LAYER(f, CR_INSIDE, n) = f.v[n] + CR_LAYER(f, CR_VEXT, n);
    }
    if (!cr_solves_layers(c)) /* the plain update has done the rest */
        return;
    const double *area = CR_REPLICA_SHARED_VALUES(c) + c->tile->area;
    double *i_cap = c->values + c->tile->i_cap;
    double *i_membrane = c->values + c->tile->i_membrane;
    CR_EACH_OWNED (c, n, 0, f.count) {
        i_cap[n] = f.factor * f.cm[n] * f.d[n];
        if (CR_I_MEMBRANE)
            i_membrane[n] = CR_LAYER(f, CR_MEMBRANE_CURRENT, n) * area[n] * 0.01;
    }
}

/* Sets a layer that is not solved for at the nodes where it floats. Their inner potential stays as it is. */
CR_FUNCTION void cr_settle_ends(const cr_context *c, cr_layer_frame f, int32_t layer)
{
    const cr_layers layers = *cr_layers_of(c);
    const cr_site *ends = CR_TABLE(c, cr_site, layers.ends);
    const cr_neighbour *neighbours = CR_TABLE(c, cr_neighbour, layers.neighbours);
    const double *weights = CR_REPLICA_SHARED_VALUES(c) + layers.weights + layer * layers.neighbour_count;
    cr_barrier(c);
    CR_EACH (c, k, layers.end_count) {
        cr_offset n = ends[k].node;
        double mean = 0;
        CR_ROLLED
        for (int32_t j = ends[k].first; j < ends[k + 1].first; j++)
            mean = cr_fma(weights[j], CR_LAYER(f, CR_FIELD, neighbours[j].node), mean);
        if (layer == 0)
            f.v[n] += CR_LAYER(f, CR_FIELD, n) - mean;
        CR_LAYER(f, CR_VEXT + layer, n) = mean;
    }
}

/* The caller then corrects the ions' currents by rhs, and clears the matrix. Nothing reads the outer layers
 * that are not solved for, so they are set in the last step only. */
CR_STEP_PART void cr_finish_layers(cr_context *c)
{
    int32_t solved = cr_layers_of(c)->solved;
#if CR_SOLVES_FIRST_LAYER
    if (solved == 1)
        cr_step_blocks(c, 2);
#endif
#if CR_SOLVES_ALL_LAYERS
    if (solved > 1)
        cr_step_blocks(c, CR_LAYERS + 1);
#endif
    const cr_layer_frame f = cr_layer_frame_of(c);
    if (!solved)
        cr_remove_field(c, f);
    if (cr_reports_membrane(c))
        cr_report_membrane(c, f);
    if (CR_ELECTRODES) {
        CR_EACH_OWNED (c, n, 0, f.count)
            CR_LAYER(f, CR_INJECTED, n) = CR_LAYER(f, CR_INJECTED_SLOPE, n) = 0;
    }
    CR_ROLLED
    for (int32_t layer = solved; layer < (c->is_last_step ? CR_LAYERS : 1); layer++) {
        if (layer > solved) {
            CR_EACH_OWNED (c, n, 0, f.count)
                CR_LAYER(f, CR_VEXT + layer, n) = CR_LAYER(f, CR_FIELD, n);
        }
        cr_settle_ends(c, f, layer);
    }
}

#endif
