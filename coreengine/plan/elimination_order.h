/* Orders in which to eliminate the nodes of a forest; see kernel/solve.h. Each cell's order depends on that
 * cell alone, so results do not depend on which cells share a tile. */
#pragma once

#include <stdint.h>

/* A node to eliminate, and its neighbours at that time. `child` is the node itself if it has none. */
typedef struct {
    int32_t node, parent, child;
} cr_eliminated_node;

/* The caller provides room: an elimination for every node, `rounds` for two more, and `work` for five ints a
 * node. */
typedef struct {
    cr_eliminated_node *eliminations; /* in order; the roots come last */
    int32_t *rounds;                  /* where each starts, and where the last ends */
    int32_t round_count, root_count;
    int32_t *work;
} cr_elimination_order;

/* `parent` gives an earlier node, or -1 for a root. */

/* NEURON's Hines order: from the last node to the first, as one round. */
void cr_order_for_hines(const int32_t *parent, int32_t count, cr_elimination_order *out);

/* From the leaves to each tree's centre, which becomes the root, a round for each layer. A round's nodes are
 * the parents of the first nodes of the round before, in the same order. */
void cr_order_for_vector(const int32_t *parent, int32_t count, cr_elimination_order *out);

/* Rounds of leaves and chain nodes, no two of which touch the same node. */
void cr_order_for_contraction(const int32_t *parent, int32_t count, cr_elimination_order *out);

/* Reorders each round of a contraction, which changes no result, so that lanes that load together seldom meet
 * in a bank of a GPU's shared memory. `slots` gives each node's place there. */
void cr_spread_over_banks(cr_elimination_order *order, const int32_t *slots);
