/* A tile's values of `extracellular`; model/extracellular.h draws the circuit. Each column has an entry for
 * every node of the tile. Where a node lacks the mechanism, its layers are tied to 0 mV. */
#ifndef CR_LAYERS_H
#define CR_LAYERS_H

#include "coreengine/kernel/context.h"

/* The sums of the ELECTRODE_CURRENTs (mA/cm2) and of their slopes (S/cm2), which bypass the layers. */
enum { CR_INJECTED = CR_VEXT + CR_LAYERS, CR_INJECTED_SLOPE };

/* The first column, or NULL if no node of the tile has the mechanism. */
CR_FUNCTION double *cr_layer_values(const cr_context *c)
{
    const cr_range *range = cr_range_of(c, CR_LAYER_MECHANISM);
    return CR_LAYERS && range->count ? c->values + range->data : NULL;
}

CR_FUNCTION const cr_layers *cr_layers_of(const cr_context *c)
{
    return CR_HEADER(c, cr_layers, cr_range_of(c, CR_LAYER_MECHANISM)->runs);
}

/* The invariants of a loop over the nodes. */
typedef struct {
    double *values, *v, *rhs, *d;
    const double *cm;
    double factor;
    cr_offset count;
} cr_layer_frame;

CR_FUNCTION cr_layer_frame cr_layer_frame_of(const cr_context *c)
{
    const cr_layer_frame f = {cr_opaque_pointer(c->values + cr_range_of(c, CR_LAYER_MECHANISM)->data),
                              c->v,
                              c->rhs,
                              c->d,
                              cr_opaque_pointer(CR_CAPACITANCES(c)),
                              CR_DEVICE_STATE(c)->capacitive_factor,
                              c->tile->node_count};
    return f;
}

#define CR_LAYER(f, column, n) ((f).values[(column) * (f).count + (n)])
#define CR_ELECTRODE(f, column, n) (CR_ELECTRODES ? CR_LAYER(f, column, n) : 0)

/* The outward current (mA/cm2) through a node's membrane, and its slope (S/cm2) with the capacitance. They
 * hold from the summing of the currents until the solve. */
CR_FUNCTION double cr_membrane_current(cr_layer_frame f, cr_offset n)
{
    return CR_ELECTRODE(f, CR_INJECTED, n) - f.rhs[n];
}

CR_FUNCTION double cr_membrane_slope(cr_layer_frame f, cr_offset n)
{
    return cr_fma(f.factor, f.cm[n], f.d[n] - CR_ELECTRODE(f, CR_INJECTED_SLOPE, n));
}

#endif
