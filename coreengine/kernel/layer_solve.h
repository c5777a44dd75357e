/* Block elimination along the tree, for cells whose extracellular layers have to be solved for.
 *
 * As in solve.h, the cell is a network of conductances, and the unknowns are the new potentials. A node has m
 * of them: the inner one, and the first m - 1 layers. Each has a shunt and a source; a mesh joins them to
 * each other, and an edge to the parent's:
 *
 *            node              parent
 *   inner      0 ──── edge ──── m
 *              │ mesh           │
 *   vext[0]    1 ───────────── m + 1
 *              │ shunt          │
 *
 * A node's potentials are eliminated one after another by star-mesh transforms. So nothing is subtracted,
 * which matters here: the conductances of one node can span twenty orders of magnitude.
 *
 * One CPU thread eliminates only leaves, so edges stay as they are and join like layers. Lanes contract the
 * tree, which makes edges of m * m conductances. m is a constant in every call. */
#ifndef CR_LAYER_SOLVE_H
#define CR_LAYER_SOLVE_H

#include "coreengine/kernel/layers.h"
#include "coreengine/kernel/solve.h"

#if CR_LAYERS <= 3
#define CR_BLOCK_LOOP CR_UNROLLED
#else
#define CR_BLOCK_LOOP CR_ROLLED
#endif
#define CR_EACH_OF_BLOCK(k, first, end)                                                                      \
    CR_BLOCK_LOOP                                                                                            \
    for (int k = (first); k < (end); k++)

/* A node that is being eliminated, and its neighbours, number their potentials in this order. */
enum { CR_OWN_SIDE, CR_PARENT_SIDE, CR_CHILD_SIDE };
enum { CR_SIDES = CR_CONTRACTION ? 3 : 2, CR_MAX_BLOCK = CR_SIDES * (CR_LAYERS + 1) };

/* The scratch has CR_BLOCK_ROWS rows, with an entry for each node. Once a node is eliminated, a potential is
 * its source plus a share of each later potential. The shares replace the mesh, the edge and, for the
 * child's, the shunts. Substitution replaces the sources with the potentials. */
typedef struct {
    double *rows;
    const double *inner_edges, *layer_edges; /* the conductances to the parent */
    cr_offset count;
} cr_blocks;

/* For lanes a node's entries lie side by side, so that one address serves them all. */
#define CR_BLOCK_STRIDE(m) (CR_LANES ? CR_BLOCK_ROWS(m, CR_CONTRACTION) : 1)
#define CR_BLOCK_ROW(s, m, row, n) ((s).rows[(n)*CR_BLOCK_STRIDE(m) + (row) * (CR_LANES ? 1 : (s).count)])
#define CR_SOURCE(s, m, i, n) CR_BLOCK_ROW(s, m, i, n)
#define CR_MESH(s, m, i, j, n) CR_BLOCK_ROW(s, m, (m) + (j) * ((j)-1) / 2 + (i), n) /* i < j */
#define CR_EDGE(s, m, i, j, n) CR_BLOCK_ROW(s, m, (m) * ((m) + 1) / 2 + (i) * (m) + (j), n)
#define CR_SHUNT(s, m, i, n) CR_EDGE(s, m, m, i, n)
#define CR_CHILD_SHARE(s, m, i, j, n) CR_EDGE(s, m, (m) + (i), j, n)

CR_FUNCTION cr_blocks cr_blocks_of(const cr_context *c)
{
    const cr_blocks s = {c->scratch, cr_opaque_pointer(CR_REPLICA_SHARED_VALUES(c) + c->tile->conductance),
                         cr_opaque_pointer(CR_REPLICA_SHARED_VALUES(c) + cr_layers_of(c)->edges),
                         c->tile->node_count};
    return s;
}

/* The conductance from a node's potential i to its parent's potential j, before any contraction. */
CR_FUNCTION double cr_first_edge(cr_blocks s, int i, int j, cr_offset n)
{
    return i != j ? 0 : i == 0 ? s.inner_edges[n] : s.layer_edges[(i - 1) * s.count + n];
}

/* Sets up a node's block. Element k, the membrane or a layer, joins potential k to the next, or the last
 * potential to e_extracellular. Its outward current is its conductance times the new drop, less its push. */
CR_FUNCTION void cr_fill_block(cr_blocks s, cr_layer_frame f, const double *leaks, double scale, cr_offset n,
                               const int m)
{
    double conductance[CR_LAYERS + 1], push[CR_LAYERS + 1];
    double e = CR_LAYER(f, CR_FIELD, n);
    double clamp = CR_ELECTRODE(f, CR_INJECTED_SLOPE, n);
    double inflow = cr_fma(clamp, f.v[n] + CR_LAYER(f, CR_VEXT, n), CR_ELECTRODE(f, CR_INJECTED, n));
    conductance[0] = cr_membrane_slope(f, n);
    push[0] = cr_fma(conductance[0], f.v[n], -cr_membrane_current(f, n));
    CR_EACH_OF_BLOCK (k, 1, m) {
        double capacitive = f.factor * leaks[(CR_LAYERS + k - 1) * f.count + n];
        double outside = k < CR_LAYERS ? CR_LAYER(f, CR_VEXT + k, n) : e; /* the last xc goes to ground */
        conductance[k] = leaks[(k - 1) * f.count + n] + capacitive;
        push[k] = capacitive * (CR_LAYER(f, CR_VEXT + k - 1, n) - outside);
    }
    CR_EACH_OF_BLOCK (i, 0, m) {
        double source = i ? push[i] - push[i - 1] : push[0] + inflow;
        CR_SOURCE(s, m, i, n) = scale * (i == m - 1 ? cr_fma(conductance[i], e, source) : source);
        CR_SHUNT(s, m, i, n) = i == m - 1 ? scale * conductance[i] : i == 0 ? scale * clamp : 0;
        CR_EACH_OF_BLOCK (j, i + 1, m)
            CR_MESH(s, m, i, j, n) = j == i + 1 ? scale * conductance[i] : 0;
        CR_EACH_OF_BLOCK (j, 0, CR_CONTRACTION ? m : 0)
            CR_EDGE(s, m, i, j, n) = cr_first_edge(s, i, j, n);
    }
}

/* The potentials of a node and its neighbours. Only the upper triangle of the mesh is used. */
typedef struct {
    double mesh[CR_MAX_BLOCK][CR_MAX_BLOCK], shunt[CR_MAX_BLOCK], source[CR_MAX_BLOCK];
} cr_star;

/* A root names itself as its parent, and has an edge of zeros. */
CR_FUNCTION cr_offset cr_node_at_side(cr_elimination entry, int side)
{
#if CR_CONTRACTION
    if (side == CR_CHILD_SIDE)
        return entry.child;
#endif
    return side == CR_OWN_SIDE ? entry.node : entry.parent;
}

/* The end of the potentials to which a node's potential k can be joined when its turn comes. */
CR_FUNCTION int cr_reach(int k, const int m)
{
    return CR_CONTRACTION ? CR_SIDES * m : m + k + 1;
}

CR_FUNCTION void cr_load_star(cr_blocks s, cr_elimination entry, cr_star *star, const int m)
{
    CR_EACH_OF_BLOCK (side, 0, CR_SIDES) {
        cr_offset n = cr_node_at_side(entry, side);
        CR_EACH_OF_BLOCK (i, 0, m) {
            star->shunt[side * m + i] = CR_SHUNT(s, m, i, n);
            star->source[side * m + i] = CR_SOURCE(s, m, i, n);
            CR_EACH_OF_BLOCK (j, i + 1, m)
                star->mesh[side * m + i][side * m + j] = CR_MESH(s, m, i, j, n);
        }
    }
    CR_EACH_OF_BLOCK (i, 0, m) {
        CR_EACH_OF_BLOCK (j, 0, m) {
#if CR_CONTRACTION
            star->mesh[i][m + j] = CR_EDGE(s, m, i, j, entry.node);
            star->mesh[i][2 * m + j] = entry.child != entry.node ? CR_EDGE(s, m, j, i, entry.child) : 0;
            star->mesh[m + i][2 * m + j] = 0;
#else
            star->mesh[i][m + j] = cr_first_edge(s, i, j, entry.node);
#endif
        }
    }
}

/* The node's own side comes last, since it may stand in for a neighbour that it lacks. */
CR_FUNCTION void cr_store_star(cr_blocks s, cr_elimination entry, const cr_star *star, const int m)
{
    CR_EACH_OF_BLOCK (turn, 0, CR_SIDES) {
        const int side = CR_SIDES - 1 - turn;
        cr_offset n = cr_node_at_side(entry, side);
        CR_EACH_OF_BLOCK (i, 0, m) {
            const double *row = star->mesh[side * m + i];
            CR_SOURCE(s, m, i, n) = star->source[side * m + i];
            if (side != CR_OWN_SIDE)
                CR_SHUNT(s, m, i, n) = star->shunt[side * m + i];
            CR_EACH_OF_BLOCK (j, 0, m) {
                if (j > i)
                    CR_MESH(s, m, i, j, n) = row[side * m + j];
                if (side == CR_OWN_SIDE && m + j < cr_reach(i, m))
                    CR_EDGE(s, m, i, j, n) = row[m + j];
#if CR_CONTRACTION
                if (side == CR_OWN_SIDE)
                    CR_CHILD_SHARE(s, m, i, j, n) = row[2 * m + j];
                if (side == CR_CHILD_SIDE)
                    CR_EDGE(s, m, i, j, n) = star->mesh[m + j][2 * m + i];
#endif
            }
        }
    }
}

CR_FUNCTION void cr_eliminate_block(cr_blocks s, cr_elimination entry, const int m)
{
    cr_star star;
    cr_load_star(s, entry, &star, m);
    CR_EACH_OF_BLOCK (k, 0, m) {
        const int end = cr_reach(k, m);
        double *row = star.mesh[k];
        double total = row[end - 1];
        CR_EACH_OF_BLOCK (j, k + 1, end - 1)
            total += row[j];
        double inverse = cr_reciprocal(total + star.shunt[k]);
        CR_EACH_OF_BLOCK (i, k + 1, end) {
            row[i] *= inverse;
            star.shunt[i] = cr_fma(row[i], star.shunt[k], star.shunt[i]);
            star.source[i] = cr_fma(row[i], star.source[k], star.source[i]);
            CR_EACH_OF_BLOCK (j, i + 1, end)
                star.mesh[i][j] = cr_fma(row[i], row[j], star.mesh[i][j]);
        }
        star.source[k] *= inverse;
    }
    cr_store_star(s, entry, &star, m);
}

CR_FUNCTION void cr_substitute_block(cr_blocks s, cr_elimination entry, const int m)
{
    double potentials[CR_MAX_BLOCK];
    CR_EACH_OF_BLOCK (j, 0, CR_SIDES * m)
        potentials[j] = CR_SOURCE(s, m, j % m, cr_node_at_side(entry, j / m));
    CR_EACH_OF_BLOCK (turn, 0, m) {
        const int k = m - 1 - turn;
        CR_EACH_OF_BLOCK (j, m, cr_reach(k, m)) /* a child's shares follow a parent's by m rows of edges */
            potentials[k] =
                cr_fma(CR_EDGE(s, m, j - j % m - m + k, j % m, entry.node), potentials[j], potentials[k]);
        CR_EACH_OF_BLOCK (j, k + 1, m)
            potentials[k] = cr_fma(CR_MESH(s, m, k, j, entry.node), potentials[j], potentials[k]);
        CR_SOURCE(s, m, k, entry.node) = potentials[k];
    }
}

CR_FUNCTION void cr_round_barrier(const cr_context *c, bool within_warp)
{
    if (CR_ON_GPU && within_warp)
        cr_warp_barrier();
    else
        cr_barrier(c);
}

CR_FUNCTION const double *cr_leaks_of(const cr_context *c)
{
    return cr_opaque_pointer((CR_REPLICA_SHARED_LEAKS ? CR_REPLICA_SHARED_VALUES(c) : c->values) +
                             cr_layers_of(c)->leaks);
}

/* Leaves the new potentials in the rows of sources. The roots are a last round. */
CR_FUNCTION void cr_solve_filled_blocks(cr_context *c, const int m)
{
    const cr_tile *tile = c->tile;
    const cr_blocks s = cr_blocks_of(c);
    cr_barrier(c);

    const cr_elimination *list = CR_HEADER(c, cr_elimination, tile->eliminations);
    const int32_t *rounds = CR_HEADER(c, int32_t, tile->rounds);
    const int32_t last = tile->round_count, end = rounds[last] + tile->root_count;
    const int32_t narrow = tile->root_count > CR_WARP ? last + 1 : tile->wide_rounds;
    /* Only the first warp works in the narrow rounds. The others wait at the barrier that ends them. */
    const bool sits_out = CR_ON_GPU && CR_LANE(c) >= CR_WARP && narrow <= last;
    CR_ROLLED
    for (int32_t round = 0; round < (sits_out ? narrow : last + 1); round++) {
        CR_EACH_FROM (c, k, rounds[round], round < last ? rounds[round + 1] : end)
            cr_eliminate_block(s, list[k], m);
        cr_round_barrier(c, round >= narrow);
    }
    CR_ROLLED
    for (int32_t round = sits_out ? narrow : last; round >= 0; round--) {
        const int32_t first = rounds[round], stop = round < last ? rounds[round + 1] : end;
        CR_EACH_FROM (c, k, first, stop) /* the Hines order is one round, with children before parents */
            cr_substitute_block(s, list[CR_HINES ? first + stop - 1 - k : k], m);
        cr_round_barrier(c, round > narrow);
    }
    CR_EACH_FROM (c, k, rounds[last], end)
        cr_check_root(c, list[k].node, CR_SOURCE(s, m, 0, list[k].node));
}

CR_FUNCTION void cr_solve_blocks(cr_context *c, const int m)
{
    const cr_layer_frame f = cr_layer_frame_of(c);
    const cr_blocks s = cr_blocks_of(c);
    const double *scale = cr_opaque_pointer(CR_REPLICA_SHARED_VALUES(c) + c->tile->scale);
    const double *leaks = cr_leaks_of(c);
    CR_EACH_OWNED (c, n, 0, f.count)
        cr_fill_block(s, f, leaks, scale[n], n, m);
    cr_solve_filled_blocks(c, m);
}

#endif
