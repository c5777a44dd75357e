/* The adjoint of an entry: it takes the derivatives of a loss by what the entry wrote, and turns them into
 * those by what it read.
 *
 *   activity.c  which values depend on a parameter
 *   places.c    the memory that an entry touches, and what of it goes on the tape
 *   reverse.c   the adjoint of a graph form, by one sweep backwards through the graph
 *   dual.c      the adjoint of plain statements, which run on dual numbers once for each input
 *   print.c     the functions around those
 *
 * Before an entry runs, what it will overwrite is copied to the tape. That is put back before its adjoint,
 * which so finds the memory as the entry did. */
#pragma once

#include "nmodl_out/optimise/graph.h"

/* What is active between two entries. */
typedef struct nm_activity {
    bool *variables;
    nmodl_activity outside;
    bool voltage, pointers;
} nm_activity;

/* One double in memory. */
typedef struct {
    const nm_symbol *symbol;
    int element;
    const char *value, *adjoint; /* C lvalues */
    bool loaded;                 /* the entry may read the value that it finds, or leave it there */
    bool input, output;          /* active, and loaded or written */
    bool taped;
} nm_place;

typedef struct nm_adjoint {
    bool *active, *named, *assigned; /* by symbol id, at any point of the entry */
    const nm_node *obstacle;         /* code that cannot run on dual numbers; or NULL */
    nm_list places;                  /* nm_place */
    int input_count;
    bool has_outputs;
    bool is_reversed; /* it is the graph form's `adjoint_stores` */
} nm_adjoint;

/* activity.c */
bool nm_is_kept(const nm_program *program, int variable); /* what is written to it can matter */
bool nm_is_stepwise(const nm_builtin *function);          /* its derivative is 0 where it has one */
nm_adjoint *nm_trace_activity(nm_program *program, nmodl_entry entry, const nm_activity *before);
_Noreturn void nm_refuse_obstacle(nm_program *program, const nm_node *obstacle);

/* reverse.c. False if the graph has a function without a rule. */
bool nm_reverse_graph(nm_program *program, nmodl_entry entry);

/* dual.c */
bool nm_uses_duals(const nm_entry *entry);
void nm_print_dual_routines(nm_writer *writer); /* and their frame */
void nm_print_dual_passes(nm_writer *writer, nmodl_entry entry);
