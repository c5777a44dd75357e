/* The entries of a step as one graph of values, each computed once and without branches.
 *
 * How a value is rounded depends on the text alone (`steady`, `smooth`), so that results do not change with
 * what the model happens to have equal. That only decides where the value is computed (`rank`). */
#ifndef NMODL_OPTIMISE_GRAPH_H
#define NMODL_OPTIMISE_GRAPH_H

#include "nmodl_out/core/program.h"

enum { NM_MAX_INPUTS = 5 };

typedef enum { NM_LITERAL, NM_PER_RUN, NM_PER_INSTANCE, NM_PER_STEP } nm_level;

typedef struct nm_value nm_value;

struct nm_value {
    nm_node_kind kind; /* ND_VARIABLE for what is loaded. A comparison is only ever an ND_SELECT's input 0. */
    int id;            /* greater than its inputs' */
    int count;
    nm_value *in[NM_MAX_INPUTS];
    double number;
    const void *detail;   /* the nm_builtin of a call, the nm_node of a table entry */
    const char *spelling; /* of a load, and of a value once it is hoisted */
    const char *name;     /* of the first variable that held it */
    nm_level level;
    bool invariant;       /* no step or event changes it */
    bool state_dependent; /* follows v, a STATE or an ion, so its last bit means nothing. Others may set a
                             time. */
    int cost;             /* of computing it from what is loaded or hoisted for the run */
    int choices;          /* of a truth value: the selections that it is made of; otherwise 0 */
    nm_value *chain;
};

enum { NM_VALUE_BUCKETS = 4096 };

typedef struct nm_graph {
    nm_context *context;
    nm_list values;
    int first_of_entry; /* the id at which the entry being traced began */
    nm_value *buckets[NM_VALUE_BUCKETS];
    nm_list hoisted[NM_PER_STEP]; /* nm_store, by rank */
} nm_graph;

typedef struct {
    const char *target; /* a C lvalue */
    nm_value *value;
} nm_store;

typedef struct nm_graph_form {
    nm_list stores, last_step; /* nm_store: always, and for the hand-back */
} nm_graph_form;

/* graph.c */
nm_value *nm_literal(nm_graph *graph, double number);
nm_value *nm_load(nm_graph *graph, const char *spelling, nm_level level, bool invariant,
                  bool state_dependent);                /* a new one */
nm_value *nm_unknown(nm_graph *graph, nm_value *guess); /* the same number, as a new value to derive by */
nm_value *nm_negated(nm_graph *graph, nm_value *a);
nm_value *nm_arithmetic(nm_graph *graph, nm_node_kind kind, nm_value *a, nm_value *b);
nm_value *nm_comparison(nm_graph *graph, nm_node_kind kind, nm_value *a, nm_value *b); /* 1 or 0 */
nm_value *nm_choice(nm_graph *graph, nm_value *condition, nm_value *then, nm_value *otherwise);
nm_value *nm_applied(nm_graph *graph, const nm_builtin *function, int count, nm_value *const *in);
nm_value *nm_looked_up(nm_graph *graph, const nm_node *table, nm_value *row); /* which may be NULL */
bool nm_is_literal(const nm_value *value, double number);

/* slope.c */
bool nm_depends_on(nm_graph *graph, const nm_value *value, const nm_value *load);
nm_value *nm_differentiate(nm_graph *graph, nm_value *value,
                           const nm_value *load); /* NULL if it is not known */
nm_value *nm_differentiate_linear(nm_graph *graph, nm_value *value,
                                  const nm_value *load); /* NULL unless provably linear */

/* write_graph.c */
void nm_plan_hoisting(nm_program *program);

#endif
