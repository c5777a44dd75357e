/* The state of a symbolic run, which symbolic_run.c and symbolic_newton.c share. */
#pragma once

#include "nmodl_out/optimise/graph.h"

typedef struct {
    nm_program *program;
    nm_graph *graph;
    int reg_count;
    const nm_symbol **owners; /* by register */
    nm_value **loads;         /* by register: its value when an entry begins; made when first needed */
    nm_value **regs;          /* the present values; NULL where that is still the load */
    nm_list spare;            /* copies of `regs` that are free again */
    long steps;
    int max_values;
    bool failed;
    const nm_node *obstacle; /* the last node that failed the run, or that deferred instances */
    int deferred;            /* the register that is 1 for a deferred instance; -1 if none may be deferred */

    /* `currents` is first run with both of its evaluations at v, which shows the currents that are linear. */
    bool unshifted;
    nm_value *shifted; /* v + 0.001, once the entry has computed it */
    nm_list currents, derivatives;
    int next_derivative;
} nm_symbolic_run;

/* symbolic_run.c */
nm_value *nm_symbolic_eval(nm_symbolic_run *self,
                           const nm_node *node); /* the value of a statement, or of no node, is 0 */
nm_value *nm_reg_value(nm_symbolic_run *self, int reg);
int nm_reg_of(nm_symbolic_run *self, const nm_node *variable); /* -1 if the element is unknown or untracked */
void nm_set_reg(nm_symbolic_run *self, int reg, nm_value *value);
nm_value **nm_copy_regs(nm_symbolic_run *self);
void nm_drop_regs(nm_symbolic_run *self, nm_value **copy);
void nm_require(nm_symbolic_run *self, nm_value *condition); /* defers the instances for which it is 0 */

/* symbolic_newton.c */
void nm_symbolic_newton(nm_symbolic_run *self, const nm_node *newton);
