/* Lowering turns the module's blocks into entries of plain assignments, branches, loops and calls, with the
 * solvers and TABLEs written out. This is the state and the functions that its files share. */
#pragma once

#include "nmodl_out/core/program.h"

/* Unknowns in nocmodl's order, arrays element by element. */
typedef struct {
    nm_list states;   /* nm_symbol */
    nm_list elements; /* ND_VARIABLE nodes */
} nm_unknowns;

typedef struct nm_lowering nm_lowering;

/* A callback that lowers the equations or reactions of the block being solved. */
typedef struct nm_solver {
    void (*lower)(nm_lowering *self, struct nm_solver *solver, const nm_node *statement, nm_node *block);
    int equations; /* so far */
} nm_solver;

struct nm_lowering {
    nm_program *program;
    const nmodl_module *module;
    nm_context *context;
    nm_position at;              /* given to the nodes that are built */
    const nm_function *function; /* of the module; NULL in an entry */
    nm_solver *solver;
    nm_node **counters; /* by symbol id: the value of an unrolled loop's counter */
    int copies;         /* how many times unrolling repeats the present statement */
    int depth;
    bool in_connections;
    nm_function **derivative_forms;         /* by id */
    nm_node *table_copying, *table_filling; /* the two halves of `prepare` */
    nm_reach changes;                       /* what all emitted entries reach */
    nm_reach initial_changes;
    nm_symbol *no_discontinuity, *watches_cleared;
};

/* builders.c */
nm_node *nm_number(nm_lowering *self, double value);
nm_node *nm_read(nm_lowering *self, nm_symbol *symbol);
nm_node *nm_element(nm_lowering *self, nm_symbol *symbol, int element); /* a scalar has element 0 */
nm_node *nm_operation(nm_lowering *self, nm_node_kind kind, nm_node *a, nm_node *b);
nm_node *nm_sum(nm_lowering *self, nm_node_kind kind, nm_node *a, nm_node *b); /* + or -; NULL is zero */
nm_node *nm_select(nm_lowering *self, nm_node *condition, nm_node *then, nm_node *otherwise);
nm_node *nm_call_builtin(nm_lowering *self, const char *name, int count, nm_node *const *arguments);
nm_node *nm_call(nm_lowering *self, const nm_function *lowered, nm_node *argument); /* which may be NULL */
nm_node *nm_block(nm_lowering *self);
nm_node *nm_add(nm_lowering *self, nm_node *block, nm_node *statement); /* returns the statement */
void nm_assign(nm_lowering *self, nm_node *block, nm_node *target, nm_node *value);
void nm_update(nm_lowering *self, nm_node *block, nm_node *target, nm_node_kind kind, nm_node *value);
void nm_add_if(nm_lowering *self, nm_node *block, nm_node *condition, nm_node *then, nm_node *otherwise);
void nm_add_check(nm_lowering *self, nm_node *block, nm_node *condition, const char *fault);
nm_symbol *nm_make_symbol(nm_lowering *self, const char *name, nm_symbol_kind kind);
nm_symbol *nm_temporary(nm_lowering *self, nm_node *block, const char *name, int length);
nm_node *nm_save(nm_lowering *self, nm_node *block, const char *name,
                 nm_node *value); /* assigns it to a new temporary */
nm_function *nm_make_routine(nm_lowering *self, const nm_function *like, const char *name);
nm_node *nm_paste_left(nm_lowering *self, nm_node_kind kind, nm_node *left, nm_node *text);
nm_node *nm_paste_factor(nm_lowering *self, nm_node *text, nm_node *factor);
void nm_add_unknown(nm_lowering *self, nm_unknowns *unknowns, nm_symbol *state);
void nm_add_sorted_unknowns(nm_lowering *self, nm_unknowns *unknowns, const nm_list *states);
int nm_first_unknown(const nm_unknowns *unknowns, const nm_symbol *state); /* -1 if it is none */
bool nm_is_solved_for(const nm_function *block, const nm_symbol *symbol);
void nm_gather(nm_lowering *self, const nm_node *node, nm_node_kind kind, nm_list *found);

/* lower.c */
nm_node *nm_lower_expression(nm_lowering *self, const nm_node *node);
nm_node *nm_lower_target(nm_lowering *self, const nm_node *variable);
nm_node *nm_lower_at(nm_lowering *self, const nm_node *statement, int element); /* a COMPARTMENT's volume */
nm_node *nm_lower_body(nm_lowering *self, const nm_function *function, nm_solver *solver);
const nm_function *nm_lower_routine(nm_lowering *self, const nm_function *function);

/* entries.c */
void nm_load_voltage(nm_lowering *self, nm_node *block); /* from the node to the copy of v */

/* call.c */
nm_node *nm_lower_call(nm_lowering *self, const nm_node *call);
void nm_lower_call_statement(nm_lowering *self, const nm_node *call, nm_node *block);

/* table.c: each gives `routine` its body. */
void nm_lower_table(nm_lowering *self, const nm_function *function, nm_function *routine);
void nm_lower_function_table(nm_lowering *self, const nm_function *function, nm_function *routine);

/* solve.c */
nm_list nm_all_solves(nm_lowering *self);
bool nm_halves_step(nm_lowering *self); /* under secondorder */
void nm_lower_solve(nm_lowering *self, const nm_node *solve, nm_node *block);
nm_node *nm_derivative_of(nm_lowering *self, const nm_node *state);

/* cnexp.c */
bool nm_takes_cnexp(nm_lowering *self, const nm_function *block);
nm_node *nm_lower_cnexp(nm_lowering *self, const nm_function *block);
nm_node *nm_lower_diagonal_solve(nm_lowering *self, const nm_function *block); /* see NMODL_ODE_MATSOL */
nm_node *nm_lower_with_slopes(nm_lowering *self, const nm_function *block); /* see nmodl_code.gives_slopes */

/* in_place.c */
bool nm_can_give_slopes(nm_lowering *self, const nm_function *system); /* after nm_check_in_place */
/* Refuses what only NEURON's own function can do. Returns the block that CVode integrates, if that is wanted.
 */
const nm_function *nm_check_in_place(nm_lowering *self);

/* algebra.c */
void nm_lower_linear(nm_lowering *self, const nm_function *system, nm_node *block);
void nm_lower_nonlinear(nm_lowering *self, const nm_function *system, nm_node *block);
void nm_lower_implicit(nm_lowering *self, const nm_function *system, const nm_unknowns *states,
                       nm_node *block);
nm_node *nm_lower_derivatives(nm_lowering *self, const nm_function *system);
const nm_function *nm_derivative_form(nm_lowering *self, const nm_function *system);

/* kinetic.c */
nm_unknowns nm_kinetic_unknowns(nm_lowering *self, const nm_function *scheme);
nm_node *nm_lower_kinetic_derivatives(nm_lowering *self, const nm_function *scheme);
nm_node *nm_lower_kinetic_solve(nm_lowering *self, const nm_function *scheme); /* see NMODL_ODE_MATSOL */
void nm_lower_sparse(nm_lowering *self, const nm_function *scheme, bool steady, nm_node *block);

/* elimination.c. The matrix is n by n in rows, NULL where it is zero; rhs becomes the solution. */
void nm_eliminate(nm_lowering *self, int n, nm_node **matrix, nm_node **rhs, nm_node *block);
