/* The translator of the C inside VERBATIM blocks. Its stages, in order:
 *
 *   tokens.c                text -> tokens
 *   preprocess.c, macros.c  follow directives and expand macros
 *   build_flags.c           find what depends on macros that the file leaves open
 *   dialect.c               NEURON 9's C++ -> the C that cc and NVRTC share
 *   declarations.c          find the names that the code declares
 *   names.c, known.c        resolve every name
 *   verbatim.c              find what each block reads, writes and calls
 *   print.c                 print it with every name replaced, for mechanisms/verbatim.h
 *
 * Nothing is refused until reached code is printed: a token that cannot be supported carries its `fault`. */
#pragma once

#include "nmodl_out/core/writer.h"

#include <string.h>

typedef struct vb_word vb_word;
typedef struct vb_code vb_code;

enum {
    VB_TYPE = 1 << 0,      /* names a type */
    VB_QUALIFIER = 1 << 1, /* may stand among a declaration's specifiers */
    VB_SELF = 1 << 2,      /* a function that takes the instance first */
    VB_LEAVES = 1 << 3,    /* as VB_SELF; if it yields true, the run has failed and the caller returns */
    VB_PRINTS = 1 << 4,
    VB_HOST = 1 << 5,   /* not on a GPU */
    VB_SENDS = 1 << 6,  /* net_send */
    VB_OBJECT = 1 << 7, /* acts on a Vector or a random stream */
    VB_ALLOCATES = 1 << 8,
    VB_JUMPS = 1 << 9
};

/* A keyword, or a name that NEURON or the C library gives to VERBATIM code. */
typedef struct {
    const char *name;
    const char *spelling; /* NULL to keep the name */
    unsigned flags;
} vb_known;

typedef enum { VB_END, VB_NAME, VB_NUMBER, VB_STRING, VB_MARK } vb_token_kind;

typedef enum {
    VB_AS_WRITTEN,
    VB_KNOWN,    /* word->known */
    VB_OWN,      /* declared by the C code */
    VB_OWN_CALL, /* a function of the C code */
    VB_SYMBOL,   /* a variable of the mechanism: `symbol` */
    VB_ROUTINE,  /* a FUNCTION or PROCEDURE: symbol->function */
    VB_ADDRESS   /* the address kept in the object pointer `symbol` */
} vb_role;

typedef struct {
    vb_token_kind kind;
    vb_word *word;
    nm_position at;
    bool starts_line, spaced;
    bool follows_long;
    bool painted; /* named a macro while that macro was being expanded */
    vb_role role;
    nm_symbol *symbol;
    const char *fault;
} vb_token;

typedef struct {
    vb_token *items;
    int count, capacity;
} vb_tokens;

typedef struct {
    bool takes_arguments, variadic;
    bool expanding;
    nm_list parameters; /* vb_word */
    vb_tokens body;
} vb_macro;

/* An interned token text, with all that is known about that name. */
struct vb_word {
    const char *text;
    vb_word *chain;
    const vb_known *known;
    vb_macro *macro;
    vb_code *definition; /* at file level */
    const void *scope;   /* the last function or block found to declare it */
    bool is_type;
    bool changed;               /* some code, reached or not, may assign a variable of this name */
    bool escapes;               /* some code names it without an index */
    bool undefined;             /* by #undef */
    const vb_macro *own_macro;  /* the file's last definition of it, even if that was undone */
    const vb_word *build_macro; /* a macro of the build on which this macro's definition depends */
    bool redefined;             /* a macro with more than one meaning in the file */
};

typedef enum { VB_STATEMENTS, VB_FUNCTION, VB_DATA, VB_TYPES } vb_code_kind;

/* A block inside a routine, or one definition at file level. */
struct vb_code {
    vb_code_kind kind;
    vb_tokens tokens;
    int name_at;                 /* VB_FUNCTION: the token that names it */
    bool resumes, suspends;      /* NMODL statements before or after it are left out by a conditional */
    nm_list needs;               /* vb_code: the definitions that it names */
    nm_list closure;             /* vb_code: itself and all that it needs in turn; VB_STATEMENTS only */
    const vb_code *last_visitor; /* while closures are gathered */
};

/* A variable in which C code keeps an address. */
typedef struct {
    nm_symbol *variable;
    nm_symbol *address; /* the column that stores the address */
    bool may_be_stream;
    bool serialised; /* bbcore_read sets it */
    bool reached;
} vb_object_pointer;

/* A name that NMODL statements use and only C code declares. */
typedef struct {
    const nm_symbol *symbol;
    vb_code *code;
} vb_import;

enum { VB_BUCKETS = 4096 };

typedef struct {
    nmodl_module *module;
    nm_context *context;
    vb_word *buckets[VB_BUCKETS];
    long token_count;
    nm_list definitions;     /* vb_code, in the text's order */
    nm_list object_pointers; /* vb_object_pointer */
    nm_list imported;        /* vb_import */
    bool serialises;         /* the code is read as CoreNEURON reads it, and its own bbcore_read is used */
    bool uses_objects;
    nm_list build_stretches; /* private to build_flags.c */
    vb_code *opaque;         /* calls of bbcore_read and bbcore_write, whose closure is printed */
} vb_unit;

/* verbatim.c */
const vb_token *vb_first_fault(const vb_code *code); /* in its closure; NULL if there is none */

/* tokens.c */
vb_word *vb_intern(vb_unit *unit, const char *text, size_t length);
vb_word *vb_find(const vb_unit *unit, const char *text); /* NULL if no code has it */
vb_tokens vb_scan(vb_unit *unit, const char *text, nm_position at);
void vb_add(vb_unit *unit, vb_tokens *tokens, const vb_token *token);
void vb_add_text(vb_unit *unit, vb_tokens *tokens, const char *text, nm_position at); /* all placed at `at` */
const vb_token *vb_at(const vb_tokens *tokens, int k);    /* of kind VB_END outside the list */
bool vb_is_any(const vb_token *token, const char *words); /* `words` are separated by spaces */
int vb_closing(const vb_tokens *tokens, int k); /* of the bracket at k; the count if it stays open */
int vb_skip_group(const vb_unit *unit, const vb_tokens *tokens, int k); /* the same, counted as work */

static inline bool vb_is(const vb_tokens *tokens, int k, const char *text)
{
    return strcmp(vb_at(tokens, k)->word->text, text) == 0;
}

static inline unsigned vb_flags(const vb_token *token)
{
    return token->word->known ? token->word->known->flags : 0;
}

/* known.c */
extern const vb_known vb_known_names[]; /* ends with a NULL name */
extern const char vb_predefined[], vb_predefined_by_8[], vb_predefined_by_9[], vb_predefined_by_core[];

/* macros.c. vb_define reads a #define; vb_expand appends tokens [from, to), expanded. */
void vb_define(vb_unit *unit, const vb_tokens *line, int from, int to);
void vb_expand(vb_unit *unit, const vb_tokens *in, int from, int to, vb_tokens *out);

/* preprocess.c */
typedef struct {
    bool outer_active, active, taken;
    bool uncertain;             /* may depend on a header that we do not have */
    bool skipped_draws;         /* leaves out nrn_random_pick */
    const vb_word *build_macro; /* of the build, on which this conditional or an outer one depends */
} vb_branch;

/* The open conditionals of one routine, or of the file level. */
typedef struct {
    vb_branch branches[NM_MAX_NESTING];
    int depth;
    bool foreign_header; /* a header that we do not know has been included */
    bool among_routines; /* the file level, after a routine that has VERBATIM code */
} vb_conditions;

bool vb_active(const vb_conditions *conditions);
void vb_preprocess(vb_unit *unit, vb_conditions *conditions, const vb_tokens *in, vb_tokens *out);

/* build_flags.c */

/* The first macro in the tokens [from, to) of a condition that only the build can define, or NULL. */
const vb_word *vb_build_macro_in(const vb_unit *unit, const vb_tokens *tokens, int from, int to);
void vb_note_build_macro(vb_unit *unit, nm_position from, nm_position to, const vb_word *macro);
/* Notes code, active or not. `macro` is that of the conditionals around it, or NULL. */
void vb_note_code(vb_unit *unit, const vb_word *macro, const vb_tokens *tokens, int from, int to);
/* Fills nmodl_info.build_macro from reached code. `block` is NULL if the translator supplied the code. */
void vb_describe_build_macros(vb_unit *unit, const vb_code *code, const nm_verbatim *block);

/* dialect.c */
vb_tokens vb_simplify(vb_unit *unit, const vb_tokens *in);

/* declarations.c */
void vb_split_definitions(vb_unit *unit, const vb_tokens *tokens);
void vb_declare(vb_unit *unit, vb_code *code, const void *scope);

/* names.c */
bool vb_assigns(const vb_tokens *tokens, int k); /* whether the name at k may be written there */
void vb_note_changes(const vb_tokens *tokens, bool file_level);
void vb_resolve(vb_unit *unit, vb_code *code, const void *scope, const nm_verbatim *block);
vb_object_pointer *vb_object_pointer_of(const vb_unit *unit,
                                        const nm_symbol *variable); /* NULL if it is none */
