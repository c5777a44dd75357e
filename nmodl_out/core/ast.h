/* A parsed file: symbols, blocks and their trees. Nodes do not change once built, so trees may share them. */
#pragma once

#include "nmodl_out/core/base.h"

typedef struct nm_node nm_node;
typedef struct nm_symbol nm_symbol;
typedef struct nm_function nm_function;

typedef enum {
    SY_UNDECLARED, /* not declared in NMODL; VERBATIM code may declare it */
    SY_VARIABLE,   /* info.variables[index] */
    SY_CONSTANT,   /* `value` */
    SY_LOCAL,      /* a block's LOCAL, an argument, a FUNCTION's result, a loop's counter, a temporary */
    SY_WEIGHT,     /* argument `index` of NET_RECEIVE or FOR_NETCONS */
    SY_POINTER,    /* info.pointers[index] */
    SY_ION,        /* the ion's own value: column `ion_column` of USEION statement `ion` */
    SY_COPY,       /* lasts for one entry: a copy of v, t or dt, or a temporary that starts as 0 */
    SY_INPUT,      /* the member `name` of cr_instance */
    SY_OUTPUT      /* `name` is a C lvalue */
} nm_symbol_kind;

/* nm_symbol.flags: how the text declares and uses a name. */
enum {
    NM_PARAMETER = 1 << 0,
    NM_ASSIGNED = 1 << 1,
    NM_STATE = 1 << 2,
    NM_CONSTANT = 1 << 3,
    NM_EXPLICIT = 1 << 4, /* declared by the text, not implied by a STATE */
    NM_RANGE = 1 << 5,
    NM_GLOBAL = 1 << 6,
    NM_EXTERNAL = 1 << 7,
    NM_POINTER = 1 << 8,
    NM_BBCOREPOINTER = 1 << 9,
    NM_RANDOM = 1 << 10,
    NM_ION_READ = 1 << 11,
    NM_ION_WRITE = 1 << 12,
    NM_FILE_LOCAL = 1 << 13,
    NM_DEFINE = 1 << 14,
    NM_COUNTER = 1 << 15, /* of a FROM loop: an int in C */
    NM_TARGET = 1 << 16,  /* some statement assigns it */
    NM_USED = 1 << 17,    /* some statement names it */
    NM_TEMPORARY = 1 << 18,
    NM_PROTECTED = 1 << 20,
    NM_CONNECTION = 1 << 19 /* a weight of FOR_NETCONS */
};

enum { NM_EREV, NM_INNER, NM_OUTER, NM_CURRENT }; /* an ion's columns */

struct nm_symbol {
    const char *name;
    nm_position at; /* its declaration, or else its first mention */
    nm_symbol_kind kind;
    unsigned flags;
    int id;     /* in order of first mention */
    int index;  /* see the kinds */
    int length; /* 0 for a scalar */
    double value;
    int ion, ion_column;   /* SY_ION, and variables named in USEION */
    nm_symbol *ion_value;  /* of a variable named in USEION: the SY_ION symbol, _ion_NAME in VERBATIM */
    nm_symbol *derivative; /* of a STATE */
    nm_symbol *state;      /* of a derivative */
    nm_function *function; /* the block of this name */
    nm_symbol *outer;      /* of a scoped name: the next that is visible from it, innermost first */
    nm_symbol *chain;      /* in the hash table */
};

/* One VERBATIM block. The parser fills the first group, nm_verbatim_analyse the second. */
typedef struct {
    const char *text;
    nm_position at;        /* of the text's first byte */
    nm_function *function; /* NULL at file level */
    nm_symbol *scope;      /* LOCALs, arguments and file-level LOCALs in sight, linked by `outer` */

    nm_list reads, writes; /* nm_symbol; a write may be conditional, or partial */
    nm_list calls;         /* nm_function */
    bool falls_through;    /* never jumps out, and leaves no brace or #if open */
    bool prints;           /* calls printf or the like, so instances must run in order */
    bool empty;            /* has no effect */
    bool sends;            /* calls net_send */
    void *analysis;        /* a vb_code, private to verbatim/ */
} nm_verbatim;

typedef enum {
    /* Expressions. */
    ND_NUMBER,   /* value */
    ND_STRING,   /* text, escapes not yet decoded */
    ND_VARIABLE, /* symbol, or symbol[a] */
    ND_CALL,     /* symbol(items); also a statement */
    ND_NEGATE,
    ND_NOT,
    ND_TRUNCATE, /* (int)a */
    ND_ADD,
    ND_SUBTRACT,
    ND_MULTIPLY,
    ND_DIVIDE,
    ND_POWER,
    ND_LESS,
    ND_LESS_EQUAL,
    ND_GREATER,
    ND_GREATER_EQUAL,
    ND_EQUAL,
    ND_NOT_EQUAL,
    ND_AND,
    ND_OR,

    /* Statements. */
    ND_BLOCK,       /* items, with the LOCALs `names` */
    ND_ASSIGN,      /* a = b */
    ND_IF,          /* if (a) b else c */
    ND_WHILE,       /* while (a) b; `number` is 1 if a is known to hold at first */
    ND_FROM,        /* FROM symbol = a TO b BY c, the body d; c may be NULL */
    ND_VERBATIM,    /* verbatim */
    ND_RETURN,      /* a VERBATIM block that only says `return;` or `return 0;` */
    ND_FOR_NETCONS, /* the weights `names`, the body a */
    ND_UNSUPPORTED, /* text names the construct; refused if it is reached */

    /* Statements that lowering replaces. */
    ND_SOLVE,       /* symbol, the method `text` or NULL; `number` is 1 for STEADYSTATE */
    ND_ODE,         /* a' = b, where a names the derivative */
    ND_EQUATION,    /* ~ a = b; `number` is 1 for ~+ */
    ND_REACTION,    /* ~ a <-> b (c, d), a and b being ND_BLOCKs of ND_TERMs; b and d are NULL for -> */
    ND_TERM,        /* `number` times the variable a */
    ND_FLUX,        /* ~ a << (c) */
    ND_CONSERVE,    /* CONSERVE a = c, where a is an ND_BLOCK of ND_TERMs */
    ND_COMPARTMENT, /* COMPARTMENT symbol, a {names}; symbol may be NULL */
    ND_DIFFUSION,   /* LONGITUDINAL_DIFFUSION, likewise */
    ND_WATCH,       /* condition `number`, which holds when a is positive, sends the flag `value` */

    /* What lowering adds. */
    ND_SELECT,            /* a ? b : c, without side effects */
    ND_SHIFTED,           /* a + 0.001, the voltage of the first of the two evaluations of a current */
    ND_FINITE_DIFFERENCE, /* (a - b) / 0.001 */
    ND_TABLE,  /* the table entry at `number` + a * `value`; a is whole, or NULL. `prepare` assigns them.
                  In place, it is entry a + `number` % 2 of host_tables[`number` / 2]. */
    ND_CHECK,  /* if (a) the fault `text`; `number` is 1 if the fault would also show as NaN */
    ND_NEWTON, /* changes the variables `items` until the statement a leaves zeros in the array `symbol`;
                  `number` is 1 if the Jacobian's diagonal is safe to divide by */
    ND_SIMEQ,  /* solves for the variables `items`, with the augmented matrix in the array `symbol` */

    ND_INTERPOLATED /* in the graph only: the function `number` of an nm_interpolation */
} nm_node_kind;

struct nm_node {
    nm_node_kind kind;
    nm_position at;
    nm_node *a, *b, *c, *d;
    nm_list items; /* nm_node */
    nm_list names; /* nm_symbol */
    nm_symbol *symbol;
    nm_verbatim *verbatim;
    const nm_function *callee;        /* of a lowered call */
    const struct nm_builtin *builtin; /* likewise */
    const char *text;
    double value;
    int number;
    int depth;
    bool bracketed; /* nocmodl pastes text together, so brackets matter beyond the tree's shape */
};

typedef enum {
    FN_FUNCTION,
    FN_PROCEDURE,
    FN_FUNCTION_TABLE,
    FN_DERIVATIVE,
    FN_KINETIC,
    FN_LINEAR,
    FN_NONLINEAR,
    FN_DISCRETE,
    FN_INITIAL,
    FN_BREAKPOINT,
    FN_NET_RECEIVE,
    FN_RECEIVE_INITIAL,
    FN_BEFORE_AFTER,
    FN_CONSTRUCTOR,
    FN_DESTRUCTOR
} nm_function_kind;

typedef struct {
    nm_position at;
    nm_list names, depends; /* nm_symbol */
    nm_node *from, *to;
    int intervals;
    nm_symbol *filled; /* NMODL_FILLED_TABLE */
} nm_table;

/* Any block of statements. */
struct nm_function {
    nm_function_kind kind;
    const char *name;
    nm_position at;
    int id;             /* its index in module->functions */
    nm_list parameters; /* nm_symbol; NET_RECEIVE has only `flag` here */
    nm_symbol *result;  /* a FUNCTION's local of its own name; a FUNCTION_TABLE's variable */
    nm_symbol *f_flux, *b_flux;
    nm_node *body;
    nm_table *table;
    nm_list solve_for; /* nm_symbol; empty for all */
    nmodl_entry entry; /* FN_BEFORE_AFTER */
    bool reached;      /* by a step, an event or initialisation */
};

typedef struct {
    const char *name;
    nm_list reads, writes; /* nm_symbol */
} nm_ion;

typedef struct {
    nm_symbol *conductance;
    int ion; /* -1 for none */
} nm_conductance;

enum { NM_BUCKETS = 1024, NM_STREAM_LENGTH = 4 };

struct nmodl_module {
    nm_context context;
    nmodl_info info;
    nmodl_pointer *pointer_info; /* info.pointers */
    nm_symbol *buckets[NM_BUCKETS];
    nm_list symbols;       /* all of them, by id */
    nm_list declared;      /* in order of declaration */
    nm_list variables;     /* the symbol of each of info.variables */
    nm_list variable_info; /* nmodl_variable */
    nm_list pointers, randoms, file_locals;
    nm_list currents;       /* nm_symbol, in the order in which they are summed */
    nm_list ions;           /* nm_ion */
    nm_list conductances;   /* nm_conductance */
    nm_list functions;      /* nm_function, in the text's order */
    nm_list verbatims;      /* nm_verbatim, in the text's order, file-level ones too */
    nm_list watches;        /* ND_WATCH nodes */
    nm_list step_solves;    /* the ND_SOLVE nodes of BREAKPOINT */
    nm_list kinetic_extras; /* ND_COMPARTMENT and ND_DIFFUSION nodes */
    nm_list diffusions;     /* for each of info.diffusing, a node with the two statements as a and b */
    nm_function *receive, *receive_initial;
    nm_symbol *v, *t, *dt;
    nm_symbol *usetable, *celsius, *scop_stream, *watch, *watch_flag; /* NULL unless needed */
    unsigned text_hash;
    bool declared_threadsafe;
    bool is_of_neuron_8, has_legacy_units;
    bool vectorized;    /* nocmodl's word for code that it finds thread safe; a few meanings depend on it */
    bool has_opaque_io; /* a run reaches VERBATIM objects, so the opaque entries are needed */
    nm_verbatim opaque_io;   /* what opaque_read and opaque_write touch */
    void *verbatim_analysis; /* a vb_unit, private to verbatim/ */
};

typedef enum {
    BI_MATH, /* a pure function, `c_name` in C */
    BI_AT_TIME,
    BI_GHK,
    BI_PRINTF,
    BI_NET_SEND,
    BI_NET_MOVE,
    BI_NET_EVENT,
    BI_DISCONTINUITY,
    BI_POINTING,
    BI_RANDOM, /* c_name(self, stream, ...), where the stream is the first argument */
    BI_SCOP,   /* like BI_RANDOM, on module->scop_stream */
    BI_FUNCTION_TABLE,
    BI_SET_VOLTAGE,
    BI_IGNORED,
    BI_REFUSED /* nocmodl accepts it, and corerun does not */
} nm_builtin_kind;

typedef struct nm_builtin {
    const char *name;
    nm_builtin_kind kind;
    int min, max; /* arguments */
    const char *c_name;
    int cost; /* roughly, in additions; 0 if it does not run in vector lanes */
} nm_builtin;

/* builtins.c */
const nm_builtin *nm_builtin_named(const char *name);
const nm_builtin *nm_builtin_of(const nm_node *call); /* NULL if the text defines it, or nobody does */

/* ast.c */
nm_symbol *nm_lookup(const nmodl_module *module, const char *name,
                     size_t length); /* at file scope; or NULL */
nm_symbol *nm_intern(nmodl_module *module, const char *name, size_t length, nm_position at);
nm_symbol *nm_new_symbol(nmodl_module *module, const char *name, nm_symbol_kind kind, nm_position at);
nm_node *nm_new_node(nm_context *context, nm_node_kind kind, nm_position at, nm_node *a, nm_node *b);
nm_node *nm_measure(nm_context *context, nm_node *node); /* sets `depth`; call it after adding children */
int nm_child_count(const nm_node *node);
nm_node *nm_child(const nm_node *node, int k); /* a to d, which may be NULL, and then the items */
bool nm_contains(const nm_node *node, nm_node_kind kind);
bool nm_mentions(const nm_node *node, const nm_symbol *symbol);
bool nm_is_boolean(const nm_node *node); /* a comparison or a logical operator: an int in C */
bool nm_is_concentration(const nm_symbol *symbol);
bool nm_returns_void(const nm_function *function); /* in C; see writer.h */

/* What some statements can reach, through calls and SOLVEs too. Arrays are by symbol or function id. */
typedef struct {
    const nmodl_module *module;
    nm_context *context;
    bool *reads, *writes, *calls;
    nm_list verbatims; /* nm_verbatim */
    nm_list pending;   /* nm_function */
    bool undeclared;   /* an SY_UNDECLARED name is reached */
    unsigned builtins; /* a bit for each nm_builtin_kind */
} nm_reach;

/* reach.c */
nm_reach nm_reach_begin(const nmodl_module *module, nm_context *context);
void nm_reach_function(nm_reach *reach, const nm_function *function);
void nm_reach_node(nm_reach *reach, const nm_node *node);
void nm_reach_verbatim(nm_reach *reach, const nm_verbatim *block);
void nm_reach_steps(nm_reach *reach);            /* from all that runs in steps and events */
void nm_reach_initialisation(nm_reach *reach);   /* from all that runs in initialisation */
bool nm_has_effects(const nm_reach *reach);      /* draws, prints or runs VERBATIM code */
bool nm_writes_variables(const nm_reach *reach); /* other than LOCALs of a block */

/* parse/resolve_names.c */
bool nm_calls_builtin(const nm_node *node, nm_builtin_kind kind);
bool nm_file_calls(const nmodl_module *module, nm_builtin_kind kind); /* anywhere, reached or not */
nm_symbol *nm_add_variable(nmodl_module *module, const char *name, nmodl_scope scope, int length);

/* The passes of nmodl_parse, in order. */
void nm_parse_file(nmodl_module *module, const char *text, size_t length, bool read_includes);
void nm_resolve_names(nmodl_module *module); /* gives every symbol its kind, and fills module->variables */
void nm_describe(nmodl_module *module);      /* fills module->info */
