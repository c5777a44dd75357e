/* The state of one nmodl_emit, and its passes in order:
 *
 *   nm_lower                 blocks -> entries of plain assignments, branches, loops and calls
 *   nm_analyse_dataflow      entries -> how each accesses each variable
 *   nm_assign_storage        accesses and uses -> the location of each variable
 *   nm_find_activity         for a gradient: which variables depend on its parameters
 *   nm_symbolic_run_entries  entries of a step -> graph forms without branches, where possible (not if exact)
 *   nm_plan_adjoints         for a gradient: entries -> what each tapes, and its adjoint
 *   nm_plan_interpolation    graph forms -> the functions of one argument that polynomials replace
 *   nm_plan_hoisting         graph forms -> the values that are computed once
 *   print/                   all of it -> C source
 *
 * The passes track values in virtual registers ("regs"): one for a scalar, one for each element of a short
 * array, and one for the whole of a long array. */
#pragma once

#include "nmodl_out/core/writer.h"

enum { NM_MAX_TRACKED = 128 }; /* a longer array has one register for all its elements */

/* What an entry does with a variable. */
enum {
    NM_EXPOSED = 1,  /* upward exposed: may read it before writing it */
    NM_WRITTEN = 2,  /* may write it */
    NM_COMPLETE = 4, /* writes all of it, always */
    NM_VARYING = 8   /* may leave a value that differs between instances */
};

typedef struct {
    nm_node *body;         /* NULL if the entry is absent */
    unsigned char *access; /* per variable */
    bool ordered;          /* instances must run in order, for a reason other than printing */
    bool prints;
    bool sets_voltage, writes_ion;
    bool *calls;                      /* by lowered id */
    struct nm_graph_form *graph_form; /* NULL if it is printed statement by statement */
    const nm_node *obstacle; /* what has no graph form, or defers instances; NULL if the entry is too large */
    struct nm_adjoint *adjoint; /* NULL if it has none */
} nm_entry;

typedef struct {
    nmodl_use use;
    bool in_verbatim;    /* VERBATIM code names it */
    bool in_place;       /* accessed at its location, never copied to the frame */
    bool invariant;      /* no step or event writes it */
    bool last_step_only; /* only the last step of an advance need store it */
    bool looked_up;      /* a TABLE of NEURON's that the code reads in place */
    unsigned access;     /* of all entries but prepare */
} nm_variable;

typedef struct nm_program {
    nm_context *context;
    const nmodl_module *module;
    const nmodl_request *request;
    nm_variable *variables;
    nm_list symbols;             /* the module's, and then those that lowering adds */
    nm_list routines;            /* lowered nm_function; `id` is the index in this list */
    nm_function **lowered;       /* by the id of the module's */
    nm_list verbatims;           /* nm_verbatim in lowered code */
    nm_list copies;              /* the SY_COPY symbols */
    nm_symbol *node_voltage;     /* SY_INPUT */
    nm_symbol *deferred;         /* SY_COPY: 1 if the instance is left to states_rest */
    const char *deferred_column; /* the C lvalue that stores it */
    nm_entry entries[NMODL_ENTRY_COUNT];
    int table_size, table_base; /* in the constants */
    int last_table_points;      /* where the last TABLE's points start, from table_base */
    int *first_reg;             /* by symbol id; a last element holds the count */
    bool *recursive;            /* by lowered id */
    unsigned builtins;          /* a bit for each nm_builtin_kind that the code calls */
    bool solves_densely;
    struct nm_graph *graph;
    struct nm_activity *activity;
    nmodl_code code; /* the result, with its arrays in the arena */
} nm_program;

void nm_lower(nm_program *program);
void nm_analyse_dataflow(nm_program *program);
void nm_assign_storage(nm_program *program);
void nm_find_activity(nm_program *program);
void nm_symbolic_run_entries(nm_program *program);
void nm_plan_adjoints(nm_program *program);
void nm_plan_interpolation(nm_program *program);
void nm_plan_hoisting(nm_program *program);

/* adjoint/print.c */
void nm_print_adjoints(nm_writer *writer);

/* lower/lower.c */
bool nm_constant_value(const nm_node *node, double *value);
int nm_known_element(const nm_node *variable); /* 0 for a scalar; -1 if not constant or not in range */

/* optimise/demands.c */
nmodl_demands nm_demands_of(nm_program *program, nmodl_entry which);

/* optimise/storage.c */
bool nm_is_step(nmodl_entry entry);
bool nm_is_global(const nmodl_module *module, int variable);
const char *nm_spell_location(const nm_program *program, int variable, const char *element, bool preparing);

/* print/expression.c. The nm_spell functions return C text in the arena. */
const char *nm_spell(nm_writer *writer, const nm_node *node);
const char *nm_spell_element(nm_writer *writer, const nm_node *variable); /* an lvalue */
const char *nm_spell_routine(const nm_writer *writer, const nm_function *lowered);
const char *nm_spell_operator(nm_node_kind kind);
const char *nm_ion_column_name(const nm_symbol *symbol);
const char *nm_spell_ion(nm_context *context, const nm_symbol *symbol);
const char *nm_spell_member(nm_context *context, const nm_symbol *symbol); /* of the frame */
const char *nm_spell_local(nm_context *context, const nm_symbol *symbol);
const char *nm_spell_table_entry(nm_writer *writer, const nm_node *table, bool filling);
const char *nm_spell_table(const nm_program *program, const nm_node *table, const char *row, bool filling);

/* print/printf.c */
const char *nm_spell_printf(nm_writer *writer, const nm_node *call);

/* print/statement.c */
bool nm_is_redeclared(const nm_list *names, int k);
void nm_print_statements(nm_writer *writer, const nm_node *block);
void nm_print_prototypes(nm_writer *writer, const bool *wanted); /* by lowered id */
void nm_print_routines(nm_writer *writer, const bool *wanted);

/* print/graph.c */
bool nm_hoists(const nm_program *program, nmodl_entry entry);
void nm_print_hoisted(nm_writer *writer, nmodl_entry entry); /* of prepare or prepare_instance */
nmodl_interpolation nm_print_interpolation(nm_writer *writer, nmodl_entry entry); /* if it has one */
void nm_print_adjoint_form(nm_writer *writer, nmodl_entry entry, bool vector);
void nm_print_graph_form(nm_writer *writer, nmodl_entry entry);
const nm_builtin *nm_print_vector_form(nm_writer *writer,
                                       nmodl_entry entry); /* one that it calls lane by lane */

/* print/why_scalar.c */
void nm_explain_scalar(nm_program *program, nmodl_entry entry, const nm_builtin *by_lane);
