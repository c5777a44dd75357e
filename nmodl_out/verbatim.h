/* The C inside VERBATIM blocks: preprocessed, searched for what it touches, and rewritten so that it stands on
 * mechanisms/verbatim.h. This part knows nothing of the syntax tree; it asks about names through callbacks.
 *
 *     verbatim_analyse -> verbatim_reach, per block that an entry reaches -> verbatim_write_...
 */
#ifndef NMODL_VERBATIM_H
#define NMODL_VERBATIM_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    VERBATIM_FILE_SCOPE, /* a block outside any other */
    VERBATIM_STATEMENT,
    VERBATIM_NAME, /* `text` is a name that NMODL code uses and no NMODL declares; written as an expression */
    VERBATIM_CALL  /* the same for a function; written as `function(self`, and the caller goes on */
} verbatim_role;

typedef struct {
    verbatim_role role;
    const char *text; /* without the two keywords; borrowed during verbatim_analyse */
    size_t length;
    int line;    /* of the text's first character */
    int routine; /* any number that tells the enclosing top-level blocks apart; unused at file scope */
} verbatim_source;

typedef enum {
    VERBATIM_UNKNOWN,
    VERBATIM_VARIABLE, /* a field, global, file-level LOCAL, CONSTANT, unit factor, DEFINE, v, t, dt, ... */
    VERBATIM_POINTER,  /* the value behind a POINTER or BBCOREPOINTER */
    VERBATIM_ROUTINE,  /* a FUNCTION or PROCEDURE */
    VERBATIM_LOCAL,    /* _lNAME: a LOCAL, argument, loop index, weight, flag or the FUNCTION's result */
    VERBATIM_ION       /* _ion_NAME: the ion's own value, not the mechanism's copy */
} verbatim_kind;

typedef struct {
    void *context;
    const char *suffix;
    /* VERBATIM_VARIABLE, _POINTER, _ROUTINE or _UNKNOWN for a name at the file's level. */
    verbatim_kind (*classify)(void *context, const char *name);
} verbatim_names;

typedef struct {
    verbatim_kind kind;
    const char *name; /* as NMODL spells it: no _l, _ion_ or suffix */
    bool written;     /* may be; anything named may be read */
} verbatim_use;

typedef enum {
    VERBATIM_NOTHING, /* comments, includes, prototypes, or lines that a conditional leaves out */
    VERBATIM_RETURN,  /* just `return;` or `return 0;` */
    VERBATIM_CODE
} verbatim_content;

/* What a source does, with the C functions that it calls. Braces and conditionals may open in one block and
 * close in a later one, so the statements of a routine that has VERBATIM_CODE must keep their order. */
typedef struct {
    verbatim_content content;
    const verbatim_use *uses;
    int use_count;
    bool returns;          /* has a return statement */
    bool prints;           /* so instances run in order */
    bool sends;            /* calls net_send from C, any number of times */
    const char *host_only; /* why it cannot run on a GPU, or NULL */
    const char *refusal;   /* why it cannot run at all, or NULL; it matters only if the block is reached */
    int refusal_line;
} verbatim_block;

/* A variable in which reached code keeps an address: a POINTER used as _p_NAME, or an ASSIGNED whose bits are
 * taken for one. The address is kept in a column of its own, and the variable is left alone. */
typedef struct {
    const char *name;
    bool is_pointer;
    bool may_be_stream; /* the code may keep a bare Random123 stream there, and not only a hoc object */
} verbatim_holder;

typedef struct {
    const verbatim_holder *holders;
    int holder_count;
    /* The opaque data is what the file's bbcore_write gives. Otherwise it describes the holders' objects, as
     * mechanisms/verbatim_held.h says. */
    bool serialises;
    const verbatim_block *opaque; /* what the two opaque entries do; NULL if there are none */
} verbatim_summary;

typedef struct verbatim_unit verbatim_unit;

/* `sources` are in the file's order. NULL if there is no memory. */
verbatim_unit *verbatim_analyse(const verbatim_source *sources, int count, const verbatim_names *names);
void verbatim_destroy(verbatim_unit *unit); /* accepts NULL */
const verbatim_block *verbatim_block_at(const verbatim_unit *unit, int source);

/* Notes that an entry reaches a source; `initial` if that entry is one of initialisation. */
void verbatim_reach(verbatim_unit *unit, int source, bool initial);
const verbatim_summary *verbatim_summarise(const verbatim_unit *unit); /* of all that has been reached */

/* Written code expects `cr_instance *self` in scope. */
typedef struct {
    void *context;
    const char *prefix;
    int first_holder_column; /* of holder_count columns that start as zero and are not handed back */
    void (*put)(void *context, const char *text);
    /* Puts an lvalue, or for an array something that takes [index]; for a routine, `function(self`. All but
     * VERBATIM_LOCAL may be asked for inside the file's own C functions, where there is only `self`. */
    void (*put_name)(void *context, verbatim_kind kind, const char *name);
    /* For statements: `return x;` becomes value_open x value_close, and `return;` becomes bare_return. */
    const char *value_open, *value_close, *bare_return;
} verbatim_writer;

void verbatim_write_block(const verbatim_unit *unit, int source, const verbatim_writer *writer);

/* The include, then the types, constants and C functions that reached code needs, then the two opaque entries
 * if there are any. It goes after the routines' prototypes and before their bodies. */
void verbatim_write_file_scope(const verbatim_unit *unit, bool initial, const verbatim_writer *writer);

#endif
