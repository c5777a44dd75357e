/* LONGITUDINAL_DIFFUSION: one implicit step along the tree of a mechanism's instances, in NEURON's order of
 * operations. One lane does it. */
#ifndef CR_DIFFUSION_H
#define CR_DIFFUSION_H

#include "coreengine/kernel/loops.h"

/* Rows of the scratch, each with an entry per listed instance. */
enum { CR_TRANSPORT, CR_VOLUME, CR_ABOVE, CR_BELOW, CR_DIAGONAL, CR_AMOUNT };

CR_FUNCTION double *cr_diffusion_row(const cr_context *c, const cr_range *range, int row)
{
    return c->scratch + (int64_t)row * range->count;
}

/* Advances one diffusing quantity by dt. The caller has filled the rows CR_TRANSPORT and CR_VOLUME. The
 * concentration is state[instance], or state[node] if it is an ion's. `geometry` is the first of the two
 * columns of geometric factors. */
CR_OUTLINED void cr_diffuse(double *scratch, const cr_range *range, const int32_t *tables,
                            const double *geometry, double *state, bool by_node, double dt)
{
    const cr_listed *list = (const cr_listed *)(tables + range->listed);
    const int32_t *parents = tables + range->diffusion;
    int64_t count = range->count;
    const double *transport = scratch + CR_TRANSPORT * count;
    const double *volume = scratch + CR_VOLUME * count;
    double *a = scratch + CR_ABOVE * count;
    double *b = scratch + CR_BELOW * count;
    double *d = scratch + CR_DIAGONAL * count;
    double *rhs = scratch + CR_AMOUNT * count;
    for (int64_t i = 0; i < count; i++) {
        int32_t parent = parents[i];
        d[i] = 1. / dt;
        rhs[i] = state[by_node ? list[i].node : list[i].instance] / dt;
        if (parent < 0)
            continue;
        double between = (transport[i] + transport[parent]) / 2.;
        a[i] = -geometry[list[i].instance] * between / volume[parent];
        b[i] = -geometry[range->stride + list[i].instance] * between / volume[i];
        d[i] -= b[i];
        d[parent] -= a[i];
    }
    for (int64_t i = count - 1; i > 0; i--) {
        if (parents[i] < 0)
            continue;
        double factor = a[i] / d[i];
        d[parents[i]] -= factor * b[i];
        rhs[parents[i]] -= factor * rhs[i];
    }
    for (int64_t i = 0; i < count; i++) {
        if (parents[i] >= 0)
            rhs[i] -= b[i] * rhs[parents[i]];
        rhs[i] /= d[i];
        state[by_node ? list[i].node : list[i].instance] = rhs[i];
    }
}

#endif
