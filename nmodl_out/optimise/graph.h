/* The expression graph: the entries of a step as values, each computed once and without branches.
 *
 * How a value is rounded depends on the text alone (`invariant`, `state_dependent`), so that results do not
 * change with which parameters the model happens to have equal. That decides only how far a value is hoisted
 * (`level`). */
#pragma once

#include "nmodl_out/core/program.h"

enum { NM_MAX_INPUTS = 5 };

/* How often a value must be computed. */
typedef enum { NM_LITERAL, NM_PER_RUN, NM_PER_INSTANCE, NM_PER_STEP } nm_level;

typedef struct nm_value nm_value;

struct nm_value {
    nm_node_kind kind; /* ND_VARIABLE for what is loaded. A comparison is only ever an ND_SELECT's input 0. */
    int id;            /* greater than its inputs' */
    int count;
    nm_value *in[NM_MAX_INPUTS];
    double number;
    const void *detail;   /* the nm_builtin of a call, the nm_node of a table entry, an nm_interpolation */
    const char *spelling; /* of a load, and of a value once it is hoisted */
    const char *vector_spelling; /* the same in a vector form; NULL if all instances have one value */
    const char *name;            /* of the first variable that held it */
    nm_level level;
    bool reads_field; /* even one that is equal in all instances */
    bool invariant;   /* no step or event changes it */
    /* It depends on v, a STATE or an ion, so its rounding may change. Any other value may be the time of an
     * event, and keeps every bit. */
    bool state_dependent;
    int cost;    /* of computing it from what is loaded or hoisted for the run */
    int choices; /* of a truth value: the selections that it is made of; otherwise 0 */
    nm_value *chain;
};

enum { NM_VALUE_BUCKETS = 4096 };

typedef struct nm_graph {
    nm_context *context;
    nm_list values;
    int first_of_entry; /* the first id of the entry being built */
    nm_value *buckets[NM_VALUE_BUCKETS];
    nm_list hoisted[NM_PER_STEP]; /* nm_store, by level */
    nm_value *voltage;            /* the load of the node's, or NULL */
} nm_graph;

typedef struct {
    const char *target, *vector_target; /* C lvalues */
    nm_value *value;
    bool is_only_shown; /* to a recording or a POINTER, or handed back: the mechanism never reads it */
} nm_store;

/* An entry's functions of one argument; see cr_functions in mechanisms/interpolation.h. */
typedef struct {
    nmodl_entry entry;
    nm_store argument;
    int table_rows;    /* as in nmodl_interpolation */
    nm_list functions; /* nm_store */
    int count, divisor_count, exponent_count;
    int usual_count; /* the leading ones, beyond which only a last step reads */
} nm_interpolation;

/* An entry without branches: the values that it stores. */
typedef struct nm_graph_form {
    nm_list stores, last_step; /* nm_store: in every step, and only in the last of an advance */
    nm_list adjoint_stores;
    nm_interpolation *interpolation; /* or NULL */
} nm_graph_form;

/* graph.c */
nm_value *nm_literal(nm_graph *graph, double number);
nm_value *nm_load(nm_graph *graph, const char *spelling, nm_level level, bool invariant,
                  bool state_dependent);                /* never shared */
nm_value *nm_unknown(nm_graph *graph, nm_value *guess); /* equals `guess`; a variable to differentiate by */
nm_value *nm_negated(nm_graph *graph, nm_value *a);
nm_value *nm_arithmetic(nm_graph *graph, nm_node_kind kind, nm_value *a, nm_value *b);
nm_value *nm_comparison(nm_graph *graph, nm_node_kind kind, nm_value *a, nm_value *b); /* 1 or 0 */
nm_value *nm_choice(nm_graph *graph, nm_value *condition, nm_value *then, nm_value *otherwise);
nm_value *nm_applied(nm_graph *graph, const nm_builtin *function, int count, nm_value *const *in);
nm_value *nm_looked_up(nm_graph *graph, const nm_node *table, nm_value *row); /* which may be NULL */
nm_value *nm_interpolated(nm_graph *graph, const nm_interpolation *of, int function, const char *name);
nm_value *nm_with_inputs(nm_graph *graph, nm_value *value,
                         nm_value *const *in); /* not rearranged or shared */
bool nm_is_literal(const nm_value *value, double number);
bool nm_calls(const nm_value *value, const char *function);
bool nm_is_comparison(const nm_value *value);

/* demands.c */
int nm_own_cost(const nm_value *value); /* in a step, without its inputs */

/* differentiate.c. A derivative is NULL if it is not known; the linear one also unless linearity is
 * proved. */
nm_value *nm_call_slope(nm_graph *graph, nm_value *call); /* by its first argument */
bool nm_depends_on(nm_graph *graph, const nm_value *value, const nm_value *load);
nm_value *nm_differentiate(nm_graph *graph, nm_value *value, const nm_value *load);
nm_value *nm_differentiate_linear(nm_graph *graph, nm_value *value, const nm_value *load);

/* print/graph.c */
const char *nm_spell_vector_at(nm_context *context, const char *first); /* from the first instance's lvalue */
