/* The state of running an entry on values of the graph. */
#ifndef NMODL_OPTIMISE_SYMBOLIC_RUN_H
#define NMODL_OPTIMISE_SYMBOLIC_RUN_H

#include "nmodl_out/optimise/graph.h"

typedef struct {
    nm_program *program;
    nm_graph *graph;
    int cell_count;
    const nm_symbol **owners; /* by cell */
    nm_value **loads;         /* by cell: what it holds when an entry begins; made when first needed */
    nm_value **cells;         /* NULL where it still holds that */
    nm_list spare;            /* copies of `cells` that are free again */
    long steps;
    int max_values;
    bool failed;
    int deferred; /* the cell that is 1 where the instance is left to states_rest; -1 if none can be */

    /* `currents` is first traced with both of its evaluations at v, which shows where they are linear. */
    bool unshifted;
    nm_list currents, slopes;
    int next_slope;
} nm_tracer;

/* trace.c */
nm_value *nm_run(nm_tracer *self, const nm_node *node); /* the value of a statement, or of no node, is 0 */
nm_value *nm_cell_value(nm_tracer *self, int cell);
int nm_cell_of(nm_tracer *self, const nm_node *variable); /* -1 if it is not known, or not followed */
void nm_set_cell(nm_tracer *self, int cell, nm_value *value);
nm_value **nm_copy_cells(nm_tracer *self);
void nm_drop_cells(nm_tracer *self, nm_value **copy);
void nm_require(nm_tracer *self, nm_value *condition); /* defers the instances for which it is 0 */

/* trace_newton.c */
void nm_run_newton(nm_tracer *self, const nm_node *newton);

#endif
