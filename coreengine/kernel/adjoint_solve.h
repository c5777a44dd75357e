/* The adjoint of the solve. The network of conductances is symmetric, so the solver itself finds it, with the
 * adjoints of the new potentials as its sources. It puts the old potentials back, and leaves the adjoint of
 * each sum of currents in that sum's place: in rhs, d, `electrode`, and the adjoints of CR_INJECTED.
 *
 * The derivative by a node's conductance to its parent, per area, gathers in the adjoint of `scale`. */
#ifndef CR_ADJOINT_SOLVE_H
#define CR_ADJOINT_SOLVE_H

#include "coreengine/kernel/layer_step.h"
#include "coreengine/kernel/tape.h"

/* The rows of the spare page. The potentials are the new ones, the inner first. */
enum { CR_SPARE_CHANGE, CR_SPARE_DIRECT, CR_SPARE_POTENTIALS };

/* The invariants of a loop over the nodes. */
typedef struct {
    double *v, *rhs, *d, *electrode, *spare;
    const double *taped, *cm, *scale, *area;
    double *of_v, *of_cm, *of_area, *of_i_cap, *of_i_membrane; /* adjoints */
    double factor, doubling;
    bool corrects_ions;
    cr_offset count;
} cr_reversal;

#define CR_TAPED(r, row, n) ((r).taped[(row) * (r).count + (n)])
#define CR_SPARE(r, row, n) ((r).spare[(row) * (r).count + (n)])

CR_FUNCTION cr_reversal cr_reversal_of(cr_context *c)
{
    const cr_tile *tile = c->tile;
    const cr_device_state *state = CR_DEVICE_STATE(c);
    const cr_reversal r = {c->v,
                           c->rhs,
                           c->d,
                           c->electrode,
                           cr_spare_page(c),
                           cr_pop(c, cr_matrix_rows(c) * tile->node_count),
                           CR_CAPACITANCES(c),
                           CR_REPLICA_SHARED_VALUES(c) + tile->scale,
                           CR_REPLICA_SHARED_VALUES(c) + tile->area,
                           cr_tile_adjoints(c, tile->v),
                           cr_tile_adjoints(c, tile->cm),
                           cr_tile_adjoints(c, tile->area),
                           cr_tile_adjoints(c, tile->i_cap),
                           cr_tile_adjoints(c, tile->i_membrane),
                           state->capacitive_factor,
                           state->secondorder ? 1. : 0.,
                           state->secondorder == 2,
                           tile->node_count};
    return r;
}

/* Finds each node's change of inner potential by a first-order step, and leaves in rhs what the ions'
 * currents add to its adjoint. */
CR_FUNCTION void cr_recover_changes(cr_context *c, cr_reversal r)
{
    const double *layers = cr_layer_values(c);
    double share = 1 / (1 + r.doubling);
    CR_EACH_OWNED (c, n, 0, r.count) {
        double before = CR_TAPED(r, CR_ROW_V, n), change = r.v[n] - before;
        if (CR_LAYERS && layers) {
            before += CR_TAPED(r, CR_ROW_LAYERS + CR_VEXT, n);
            change += layers[CR_VEXT * r.count + n] - CR_TAPED(r, CR_ROW_LAYERS + CR_VEXT, n);
        }
        CR_SPARE(r, CR_SPARE_CHANGE, n) = share * change;
        if (CR_VARIES_CABLE || CR_LAYERS)
            CR_SPARE(r, CR_SPARE_POTENTIALS, n) = before + share * change;
        r.rhs[n] = 0;
    }
    if (r.corrects_ions)
        cr_all_reverse_second_order_cur(c, &CR_SPARE(r, CR_SPARE_CHANGE, 0));
}

CR_FUNCTION void cr_reverse_edges(cr_context *c, cr_reversal r, const double *solution, cr_offset stride)
{
    if (!CR_VARIES_CABLE)
        return;
    const int32_t *parents = CR_TABLE(c, int32_t, c->tile->parents);
    const double *potentials = &CR_SPARE(r, CR_SPARE_POTENTIALS, 0);
    double *of_edges = cr_tile_adjoints(c, c->tile->scale);
    cr_barrier(c);
    CR_EACH_OWNED (c, n, 0, r.count)
        of_edges[n] -= r.scale[n] * (solution[n * stride] - solution[parents[n] * stride]) *
                       (potentials[n] - potentials[parents[n]]);
    cr_barrier(c);
}

/* The adjoint of i_membrane_, as that of a density. */
CR_FUNCTION double cr_membrane_adjoint(cr_reversal r, cr_offset n)
{
    return CR_I_MEMBRANE ? r.of_i_membrane[n] * r.area[n] * 0.01 : 0;
}

CR_FUNCTION double cr_capacitive_adjoint(cr_reversal r, cr_offset n)
{
    return CR_READS_I_CAP ? r.of_i_cap[n] : 0;
}

/* Ends a node's adjoint. `current` is that of the current through its membrane, and `change` the change of
 * the voltage across it. */
CR_FUNCTION void cr_reverse_membrane(const cr_context *c, cr_reversal r, cr_offset n, double current,
                                     double change)
{
    r.rhs[n] = -current;
    r.d[n] = current * change;
    r.v[n] = CR_TAPED(r, CR_ROW_V, n);
    if (!CR_REPLICA_SHARED_CM)
        r.of_cm[n] += r.factor * change * (current + cr_capacitive_adjoint(r, n));
    if (CR_READS_I_CAP) {
        r.of_i_cap[n] = 0;
        c->values[c->tile->i_cap + n] = CR_TAPED(r, CR_ROW_I_CAP, n);
    }
    if (CR_I_MEMBRANE)
        r.of_i_membrane[n] = 0;
}

CR_FUNCTION double cr_taped_slope(cr_reversal r, cr_offset n)
{
    return cr_fma(r.factor, r.cm[n], CR_TAPED(r, CR_ROW_D, n));
}

CR_FUNCTION void cr_reverse_area(cr_reversal r, cr_offset n, double weight, double change)
{
    double outward = cr_taped_slope(r, n) * change - CR_TAPED(r, CR_ROW_RHS, n), sum = -weight * outward;
    if (CR_I_MEMBRANE)
        sum += cr_membrane_adjoint(r, n) *
               (outward + CR_TAPED(r, CR_ROW_ELECTRODE, n) - CR_TAPED(r, CR_ROW_ELECTRODE + 1, n) * change);
    r.of_area[n] += sum / r.area[n];
}

CR_STEP_PART void cr_reverse_cable(cr_context *c, const cr_reversal r)
{
    CR_EACH_OWNED (c, n, 0, r.count) {
        double of_change = (1 + r.doubling) * r.of_v[n] + r.rhs[n];
        if (CR_READS_I_CAP)
            of_change += r.factor * r.cm[n] * r.of_i_cap[n];
        if (CR_I_MEMBRANE)
            of_change +=
                (cr_taped_slope(r, n) - CR_TAPED(r, CR_ROW_ELECTRODE + 1, n)) * cr_membrane_adjoint(r, n);
        r.of_v[n] -= of_change;
        r.rhs[n] = cr_divide(of_change, r.scale[n]);
        r.d[n] = CR_TAPED(r, CR_ROW_D, n);
        r.v[n] = 0;
    }
    cr_add_capacitance(c);
    cr_solve(c);
    cr_reverse_edges(c, r, r.rhs, 1);
    CR_EACH_OWNED (c, n, 0, r.count) {
        double weight = r.rhs[n] * r.scale[n], change = CR_SPARE(r, CR_SPARE_CHANGE, n);
        double direct = cr_membrane_adjoint(r, n);
        r.of_v[n] += weight * cr_taped_slope(r, n);
        if (CR_VARIES_SHAPE)
            cr_reverse_area(r, n, weight, change);
        if (CR_I_MEMBRANE) {
            r.electrode[n] = direct;
            r.electrode[r.count + n] = -direct * change;
        }
        cr_reverse_membrane(c, r, n, direct - weight, change);
    }
}

#if CR_LAYERS

/* Puts a node's old values back, and sets up its block with the adjoints of its potentials as sources. */
CR_FUNCTION void cr_fill_adjoint_block(cr_reversal r, cr_blocks s, cr_layer_frame f, cr_layer_frame of,
                                       const double *leaks, cr_offset n, const int m)
{
    double of_v = r.of_v[n] + CR_LAYER(of, CR_INSIDE, n);
    double of_inner = r.doubling * of_v + r.rhs[n];
    double direct = CR_SPARE(r, CR_SPARE_DIRECT, n) =
        CR_LAYER(of, CR_MEMBRANE_CURRENT, n) + cr_membrane_adjoint(r, n);
    CR_EACH_OF_BLOCK (k, 1, m)
        CR_SPARE(r, CR_SPARE_POTENTIALS + k, n) = CR_LAYER(f, CR_VEXT + k - 1, n);
    CR_EACH_OF_BLOCK (k, 0, CR_LAYER_COLUMNS(CR_LAYERS))
        CR_LAYER(f, k, n) = CR_TAPED(r, CR_ROW_LAYERS + k, n);
    r.v[n] = CR_TAPED(r, CR_ROW_V, n);
    r.d[n] = CR_TAPED(r, CR_ROW_D, n);
    double of_change =
        of_v + cr_membrane_slope(f, n) * direct + r.factor * r.cm[n] * cr_capacitive_adjoint(r, n);
    cr_fill_block(s, f, leaks, r.scale[n], n, m);
    CR_EACH_OF_BLOCK (k, 1, m)
        CR_SOURCE(s, m, k, n) = CR_LAYER(of, CR_VEXT + k - 1, n);
    CR_SOURCE(s, m, 0, n) = of_change + of_inner;
    CR_SOURCE(s, m, 1, n) += CR_LAYER(of, CR_INSIDE, n) - of_change;
    if (m <= CR_LAYERS)
        CR_LAYER(of, CR_FIELD, n) += CR_LAYER(of, CR_VEXT + m - 1, n);
    CR_EACH_OF_BLOCK (k, CR_MEMBRANE_CURRENT, CR_INJECTED)
        CR_LAYER(of, k, n) = 0;
    CR_LAYER(of, CR_VEXT, n) = -of_inner;
    r.of_v[n] = of_v - of_change - of_inner;
}

/* Hands the adjoint of each element's current to what that current depends on; see cr_fill_block. */
CR_FUNCTION void cr_reverse_block(const cr_context *c, cr_reversal r, cr_blocks s, cr_layer_frame f,
                                  cr_layer_frame of, const double *leaks, cr_offset n, const int m)
{
    double e = CR_LAYER(f, CR_FIELD, n), *of_leaks = cr_adjoint_of(c, leaks);
    CR_EACH_OF_BLOCK (k, 1, m) {
        double of_current =
            r.scale[n] * ((k + 1 < m ? CR_SOURCE(s, m, k + 1, n) : 0) - CR_SOURCE(s, m, k, n));
        double capacitive = r.factor * leaks[(CR_LAYERS + k - 1) * r.count + n];
        const int outside = k < CR_LAYERS ? CR_VEXT + k : CR_FIELD;
        CR_LAYER(of, CR_VEXT + k - 1, n) -= of_current * capacitive;
        CR_LAYER(of, outside, n) += of_current * capacitive;
        if (k == m - 1)
            CR_LAYER(of, CR_FIELD, n) -= of_current * (leaks[(k - 1) * r.count + n] + capacitive);
        if (CR_REPLICA_SHARED_LEAKS)
            continue;
        double drop = CR_SPARE(r, CR_SPARE_POTENTIALS + k, n) -
                      (k + 1 < m ? CR_SPARE(r, CR_SPARE_POTENTIALS + k + 1, n) : e);
        of_leaks[(k - 1) * r.count + n] += of_current * drop;
        of_leaks[(CR_LAYERS + k - 1) * r.count + n] +=
            of_current * r.factor * (drop - (CR_LAYER(f, CR_VEXT + k - 1, n) - CR_LAYER(f, outside, n)));
    }
    double inner = CR_SPARE(r, CR_SPARE_CHANGE, n), weight = r.scale[n] * CR_SOURCE(s, m, 0, n);
    double change = inner - (CR_SPARE(r, CR_SPARE_POTENTIALS + 1, n) - CR_LAYER(f, CR_VEXT, n));
    double of_current = r.scale[n] * CR_SOURCE(s, m, 1, n) - weight;
    double total = of_current + CR_SPARE(r, CR_SPARE_DIRECT, n);
    double clamped = weight * CR_ELECTRODE(f, CR_INJECTED_SLOPE, n);
    r.of_v[n] += clamped - of_current * cr_membrane_slope(f, n);
    CR_LAYER(of, CR_VEXT, n) += clamped;
    CR_LAYER(of, CR_INJECTED, n) = total + weight;
    CR_LAYER(of, CR_INJECTED_SLOPE, n) = -total * change - weight * inner;
    if (CR_I_MEMBRANE)
        r.electrode[n] = r.electrode[r.count + n] = 0;
    cr_reverse_membrane(c, r, n, total, change);
}

CR_FUNCTION void cr_reverse_blocks(cr_context *c, cr_reversal r, const int m)
{
    const cr_layer_frame f = cr_layer_frame_of(c);
    const cr_blocks s = cr_blocks_of(c);
    const double *leaks = cr_leaks_of(c);
    cr_layer_frame of = f;
    of.values = cr_adjoint_of(c, f.values);
    CR_EACH_OWNED (c, n, 0, r.count)
        cr_fill_adjoint_block(r, s, f, of, leaks, n, m);
    cr_solve_filled_blocks(c, m);
    cr_barrier(c);
    cr_reverse_edges(c, r, &CR_SOURCE(s, m, 0, 0), CR_BLOCK_STRIDE(m));
    CR_EACH_OWNED (c, n, 0, r.count)
        cr_reverse_block(c, r, s, f, of, leaks, n, m);
}

#endif

/* For a gradient, every tile with `extracellular` solves for a layer. */
CR_STEP_PART void cr_reverse_solve(cr_context *c)
{
    const cr_reversal r = cr_reversal_of(c);
    cr_recover_changes(c, r);
#if CR_SOLVES_FIRST_LAYER
    if (cr_solves_layers(c) && cr_layers_of(c)->solved == 1)
        cr_reverse_blocks(c, r, 2);
#endif
#if CR_SOLVES_ALL_LAYERS
    if (cr_solves_layers(c) && cr_layers_of(c)->solved > 1)
        cr_reverse_blocks(c, r, CR_LAYERS + 1);
#endif
    if (!cr_solves_layers(c))
        cr_reverse_cable(c, r);
    cr_barrier(c);
}

#endif
