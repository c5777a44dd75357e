/* One emission. The module is lowered to assignments, branches, loops and calls (lower*.c); their data flow
 * (flow.c) decides where each variable lives (place.c). The entries of a step are then, where possible,
 * traced into a graph of values without branches (graph.h), and everything else is written as it stands. */
#ifndef NMODL_CORE_PROGRAM_H
#define NMODL_CORE_PROGRAM_H

#include "nmodl_out/core/writer.h"

enum { NM_MAX_TRACKED = 128 }; /* a longer array is not followed element by element */

/* What an entry does with a variable. */
enum {
    NM_EXPOSED = 1,  /* may read the value that it had before */
    NM_WRITTEN = 2,  /* may write it */
    NM_COMPLETE = 4, /* writes all of it, always */
    NM_VARYING = 8   /* may leave a value that differs between instances */
};

typedef struct {
    nm_node *body;         /* NULL if the entry is absent */
    unsigned char *access; /* per variable */
    bool ordered;          /* for a reason other than printing */
    bool prints;
    bool sets_voltage, writes_ion;
    bool *calls;                      /* by lowered id */
    struct nm_graph_form *graph_form; /* NULL if it is written as it stands */
} nm_entry;

typedef struct {
    nmodl_use use;
    bool in_verbatim;    /* VERBATIM code names it */
    bool in_place;       /* never copied to the frame */
    bool invariant;      /* no step or event writes it */
    bool last_step_only; /* a step need store it only for the hand-back */
    unsigned access;     /* of all entries but prepare */
} nm_variable;

typedef struct nm_program {
    nm_context *context;
    const nmodl_module *module;
    const nmodl_request *request;
    nm_variable *variables;
    nm_list symbols;         /* the module's, and then those that lowering adds */
    nm_list routines;        /* lowered nm_function; `id` is the place in this list */
    nm_function **lowered;   /* by the id of the module's */
    nm_list verbatims;       /* nm_verbatim in lowered code */
    nm_list copies;          /* the SY_COPY symbols */
    nm_symbol *node_voltage; /* SY_INPUT */
    nm_symbol *deferred;     /* SY_COPY, which only a trace sets */
    const char *deferred_column;
    nm_entry entries[NMODL_ENTRY_COUNT];
    int table_size, table_base; /* in the constants */
    int *first_reg;             /* by symbol id, and one more */
    bool *recursive;            /* by lowered id */
    unsigned builtins;          /* a bit for each nm_builtin_kind that the code calls */
    bool solves_densely;
    struct nm_graph *graph;
    nmodl_code code; /* its arrays are the arena's */
} nm_program;

void nm_lower(nm_program *program);
void nm_analyse_dataflow(nm_program *program);
void nm_assign_storage(nm_program *program);
void nm_symbolic_run_entries(nm_program *program);

/* lower.c */
bool nm_constant_value(const nm_node *node, double *value);
int nm_known_element(const nm_node *variable); /* 0 for a scalar; -1 if not constant or not in range */

/* place.c */
bool nm_is_step(nmodl_entry entry);
bool nm_is_global(const nmodl_module *module, int variable);
const char *nm_spell_location(const nm_program *program, int variable, const char *element, bool preparing);

/* write_expression.c */
const char *nm_spell(nm_writer *writer, const nm_node *node);
const char *nm_spell_element(nm_writer *writer, const nm_node *variable); /* an lvalue */
const char *nm_spell_routine(const nm_writer *writer, const nm_function *lowered);
const char *nm_spell_operator(nm_node_kind kind);
const char *nm_spell_ion(nm_context *context, const nm_symbol *symbol);
const char *nm_spell_member(nm_context *context, const nm_symbol *symbol); /* of the frame */
const char *nm_spell_local(nm_context *context, const nm_symbol *symbol);
const char *nm_spell_table_entry(nm_writer *writer, const nm_node *table, bool filling);
const char *nm_spell_table(const nm_program *program, const nm_node *table, const char *row, bool filling);

/* write_printf.c */
const char *nm_spell_printf(nm_writer *writer, const nm_node *call);

/* write_statement.c */
void nm_print_statements(nm_writer *writer, const nm_node *block);
void nm_print_prototypes(nm_writer *writer, const bool *wanted); /* by lowered id */
void nm_print_routines(nm_writer *writer, const bool *wanted);

/* write_graph.c */
bool nm_hoists(const nm_program *program, nmodl_entry entry);
void nm_print_hoisted(nm_writer *writer, nmodl_entry entry); /* of prepare or prepare_instance */
void nm_print_graph_form(nm_writer *writer, nmodl_entry entry);

#endif
