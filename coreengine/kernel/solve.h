/* Three solvers for the Hines matrix: the cable equation on a tree, by backward Euler. On entry rhs holds
 * each node's inward current (mA/cm2) and d its slope (S/cm2).
 *
 * CR_SOLVER_HINES is NEURON's Hines elimination, operation for operation.
 *
 * The other two multiply each row by `scale`, which makes the tree a network of conductances: node i has a
 * shunt d[i] to ground, a source rhs[i], and a conductance to its parent, and the unknown is the new voltage
 * itself. Eliminating a node hands a share of its shunt and source to each neighbour (a star-mesh transform).
 * Nothing is subtracted, so the result is good to a few ulp however stiff the cable, and no axial currents
 * have to be summed beforehand.
 *
 * CR_SOLVER_VECTOR, for one CPU thread, eliminates from the leaves with a chain of nodes in each vector lane;
 * see vector_solve.h.
 *
 * CR_SOLVER_CONTRACTION, for lanes, contracts the tree: a round also eliminates nodes within chains, which
 * joins their two neighbours, and no two nodes of a round have a neighbour in common. A tree then takes a
 * logarithmic number of rounds. */
#ifndef CR_SOLVE_H
#define CR_SOLVE_H

#include "coreengine/kernel/context.h"

#if CR_WIDE
typedef int32_t cr_slot;
#else
typedef uint16_t cr_slot;
#endif

/* One node to eliminate, and its neighbours at that time. A node without a child names itself as one. */
typedef struct CR_ALIGNED(8) {
    cr_slot node, parent;
#if CR_LANES
    cr_slot child, unused;
#endif
} cr_elimination;

/* Whether anything wants the change of voltage, as well as the new one. */
CR_FUNCTION bool cr_needs_change(const cr_context *c)
{
    return CR_HINES || CR_I_MEMBRANE || CR_READS_I_CAP || CR_DEVICE_STATE(c)->secondorder || c->is_last_step;
}

CR_FUNCTION void cr_check_root(cr_context *c, int32_t node, double solution)
{
    if (!(fabs(solution) < CR_NEVER) && !(CR_ADJOINT && c->launch->kind == CR_LAUNCH_REVERSE))
        cr_report(c, CR_FAULT_NAN_VOLTAGE, -1, -1, node, c->t);
}

/* 1 / x, within an ulp for a normal number: the hardware's 23 bits and one step of third order. */
CR_FUNCTION double cr_reciprocal(double x)
{
#if CR_ON_GPU
    double guess;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(x));
    double error = fma(-x, guess, 1.);
    return fma(fma(error, error, error), guess, guess);
#else
    return 1 / x;
#endif
}

typedef struct {
    double *d, *rhs, *scratch, *electrode;
    const double *v;
    double factor;
    cr_offset count;
} cr_matrix;

CR_FUNCTION cr_matrix cr_matrix_of(const cr_context *c)
{
    const cr_matrix m = {c->d,
                         c->rhs,
                         c->scratch,
                         c->electrode,
                         c->v,
                         CR_DEVICE_STATE(c)->capacitive_factor,
                         c->tile->node_count};
    return m;
}

#if CR_HINES || CR_CONTRACTION

CR_FUNCTION void cr_complete_row(cr_matrix m, cr_offset n, double cm, double scale, double conductance)
{
    double slope = CR_HINES ? m.d[n] + m.factor * cm : cr_fma(m.factor, cm, m.d[n]);
    if (CR_I_MEMBRANE) {
        m.electrode[n] -= m.rhs[n];
        m.electrode[m.count + n] = slope - m.electrode[m.count + n];
    }
    double shunt = slope * scale;
    double source = cr_fma(slope, m.v[n], m.rhs[n]) * scale;
    if (CR_HINES) {
        m.d[n] = slope;
    } else {
        m.scratch[n] = conductance;
        m.d[n] = shunt;
        m.rhs[n] = source;
    }
}

CR_STEP_PART void cr_add_capacitance(cr_context *c)
{
    const cr_tile *tile = c->tile;
    const double *cm = cr_opaque_pointer(CR_CAPACITANCES(c));
    const double *scale = cr_opaque_pointer(CR_REPLICA_SHARED_VALUES(c) + tile->scale);
    const cr_matrix m = cr_matrix_of(c);
#if CR_LANES
    enum { AT_ONCE = 4 }; /* nodes whose loads a lane has under way */
    const double *conductance = cr_opaque_pointer(CR_REPLICA_SHARED_VALUES(c) + tile->conductance);
    CR_ROLLED
    for (cr_offset first = CR_LANE(c); first < m.count; first += AT_ONCE * CR_LANE_COUNT(c)) {
        double loaded[AT_ONCE][3];
        CR_UNROLLED
        for (int k = 0; k < AT_ONCE; k++) {
            cr_offset n = first + k * CR_LANE_COUNT(c);
            n = n < m.count ? n : first;
            loaded[k][0] = cm[n];
            loaded[k][1] = scale[n];
            loaded[k][2] = conductance[n];
        }
        CR_UNROLLED
        for (int k = 0; k < AT_ONCE; k++) {
            cr_offset n = first + k * CR_LANE_COUNT(c);
            if (n < m.count)
                cr_complete_row(m, n, loaded[k][0], loaded[k][1], loaded[k][2]);
        }
    }
#else
    CR_EACH_OWNED (c, n, 0, m.count)
        cr_complete_row(m, n, cm[n], scale[n], 0);
#endif
    cr_barrier(c);
}

#endif

#if CR_HINES

/* Adds the axial currents and conductances, as NEURON's nrn_rhs and nrn_lhs do. The eliminations are in
 * descending order of NEURON's nodes. */
CR_STEP_PART void cr_add_axial_terms(cr_context *c)
{
    const cr_elimination *list = CR_HEADER(c, cr_elimination, c->tile->eliminations);
    const double *a = CR_REPLICA_SHARED_VALUES(c) + c->tile->scale;
    const double *b = CR_REPLICA_SHARED_VALUES(c) + c->tile->conductance;
    int32_t count = CR_HEADER(c, int32_t, c->tile->rounds)[c->tile->round_count];
    for (int32_t k = count - 1; k >= 0 && CR_LANE(c) == 0; k--) {
        int32_t i = list[k].node;
        int32_t parent = list[k].parent;
        double difference = c->v[parent] - c->v[i];
        c->rhs[i] -= b[i] * difference;
        c->rhs[parent] += a[i] * difference;
        c->d[i] -= b[i];
        c->d[parent] -= a[i];
    }
    cr_barrier(c);
}

/* Hines: triangularises from the leaves to the roots, then substitutes back. Leaves the change of voltage in
 * rhs. */
CR_STEP_PART void cr_solve(cr_context *c)
{
    const cr_elimination *list = CR_HEADER(c, cr_elimination, c->tile->eliminations);
    const double *a = CR_REPLICA_SHARED_VALUES(c) + c->tile->scale;
    const double *b = CR_REPLICA_SHARED_VALUES(c) + c->tile->conductance;
    double *d = c->d;
    double *rhs = c->rhs;
    int32_t count = CR_HEADER(c, int32_t, c->tile->rounds)[c->tile->round_count];
    cr_add_axial_terms(c);
    for (int32_t k = 0; k < count; k++) {
        int32_t i = list[k].node;
        double factor = a[i] / d[i];
        d[list[k].parent] -= factor * b[i];
        rhs[list[k].parent] -= factor * rhs[i];
    }
    for (int32_t k = count; k < count + c->tile->root_count; k++) {
        rhs[list[k].node] /= d[list[k].node];
        cr_check_root(c, list[k].node, rhs[list[k].node]);
    }
    for (int32_t k = count - 1; k >= 0; k--) {
        int32_t i = list[k].node;
        rhs[i] = (rhs[i] - b[i] * rhs[list[k].parent]) / d[i];
    }
}

#elif CR_CONTRACTION

/* Eliminates one node. Afterwards its voltage is rhs + d * the parent's + g * the child's. */
CR_FUNCTION void cr_eliminate(cr_elimination entry, double *d, double *rhs, double *g)
{
    bool has_child = entry.child != entry.node;
    double shunt = d[entry.node];
    double source = rhs[entry.node];
    double up = g[entry.node];
    double down = has_child ? g[entry.child] : 0;
    double parent_shunt = d[entry.parent];
    double parent_source = rhs[entry.parent];
    double child_shunt = d[entry.child];
    double child_source = rhs[entry.child];
    double inverse = cr_reciprocal(shunt + (up + down));
    double to_parent = up * inverse;
    double to_child = down * inverse;
    d[entry.parent] = cr_fma(to_parent, shunt, parent_shunt);
    rhs[entry.parent] = cr_fma(to_parent, source, parent_source);
    if (has_child) {
        d[entry.child] = cr_fma(to_child, shunt, child_shunt);
        rhs[entry.child] = cr_fma(to_child, source, child_source);
        g[entry.child] = to_child * up;
    }
    d[entry.node] = to_parent;
    g[entry.node] = to_child;
    rhs[entry.node] = source * inverse;
}

CR_FUNCTION void cr_substitute(cr_elimination entry, const double *d, double *rhs, const double *g)
{
    int32_t i = entry.node;
    rhs[i] = cr_fma(d[i], rhs[entry.parent], cr_fma(g[i], rhs[entry.child], rhs[i]));
}

/* Solves the last rounds, from `first` on, which have at most an entry per lane of a warp. One warp does
 * them, the roots and their back-substitution, with no barrier for the block. */
CR_FUNCTION void cr_solve_centres(cr_context *c, const cr_elimination *list, const int32_t *first,
                                  const int32_t *end)
{
    const int32_t *round = first;
    CR_ROLLED
    for (; round < end; round++) {
        CR_EACH_IN_WARP (c, k, round[0], round[1])
            cr_eliminate(list[k], c->d, c->rhs, c->scratch);
        cr_warp_barrier();
    }
    CR_ROLLED
    for (int32_t k = CR_LANE(c); k < c->tile->root_count; k += CR_WARP) {
        int32_t root = list[*end + k].node;
        c->rhs[root] = cr_divide(c->rhs[root], c->d[root]);
        cr_check_root(c, root, c->rhs[root]);
    }
    CR_ROLLED
    for (; round > first; round--) {
        cr_warp_barrier();
        CR_EACH_IN_WARP (c, k, round[-1], round[0])
            cr_substitute(list[k], c->d, c->rhs, c->scratch);
    }
}

/* Contraction: eliminates round by round, then substitutes back. Leaves the new voltage in rhs. */
CR_STEP_PART void cr_solve(cr_context *c)
{
    const cr_elimination *list = CR_HEADER(c, cr_elimination, c->tile->eliminations);
    const int32_t *rounds = CR_HEADER(c, int32_t, c->tile->rounds);
    const int32_t *narrow = rounds + c->tile->wide_rounds;
    CR_ROLLED
    for (const int32_t *round = rounds; round < narrow; round++) {
        CR_EACH_FROM (c, k, round[0], round[1])
            cr_eliminate(list[k], c->d, c->rhs, c->scratch);
        cr_barrier(c);
    }
    if (c->tile->root_count > CR_WARP && !c->tile->round_count) { /* point cells */
        CR_EACH (c, n, c->tile->root_count) {
            c->rhs[n] = cr_divide(c->rhs[n], c->d[n]);
            cr_check_root(c, n, c->rhs[n]);
        }
    } else if (CR_LANE(c) < CR_WARP) {
        cr_solve_centres(c, list, narrow, rounds + c->tile->round_count);
    }
    cr_barrier(c);
    CR_ROLLED
    for (const int32_t *round = narrow; round > rounds; round--) {
        CR_EACH_FROM (c, k, round[-1], round[0])
            cr_substitute(list[k], c->d, c->rhs, c->scratch);
        cr_barrier(c);
    }
}

#else

#include "coreengine/kernel/vector_solve.h"

#endif

#endif
