/* The state of running an entry on values of the graph. */
#ifndef NMODL_OPTIMISE_SYMBOLIC_RUN_H
#define NMODL_OPTIMISE_SYMBOLIC_RUN_H

#include "nmodl_out/optimise/graph.h"

typedef struct {
    nm_program *program;
    nm_graph *graph;
    int reg_count;
    const nm_symbol **owners; /* by cell */
    nm_value **loads;         /* by cell: what it holds when an entry begins; made when first needed */
    nm_value **regs;          /* NULL where it still holds that */
    nm_list spare;            /* copies of `cells` that are free again */
    long steps;
    int max_values;
    bool failed;
    int deferred; /* the cell that is 1 where the instance is left to states_rest; -1 if none can be */

    /* `currents` is first traced with both of its evaluations at v, which shows where they are linear. */
    bool unshifted;
    nm_list currents, derivatives;
    int next_derivative;
} nm_symbolic_run;

/* trace.c */
nm_value *nm_symbolic_eval(nm_symbolic_run *self,
                           const nm_node *node); /* the value of a statement, or of no node, is 0 */
nm_value *nm_reg_value(nm_symbolic_run *self, int reg);
int nm_reg_of(nm_symbolic_run *self, const nm_node *variable); /* -1 if it is not known, or not followed */
void nm_set_reg(nm_symbolic_run *self, int reg, nm_value *value);
nm_value **nm_copy_regs(nm_symbolic_run *self);
void nm_drop_regs(nm_symbolic_run *self, nm_value **copy);
void nm_require(nm_symbolic_run *self, nm_value *condition); /* defers the instances for which it is 0 */

/* trace_newton.c */
void nm_symbolic_newton(nm_symbolic_run *self, const nm_node *newton);

#endif
