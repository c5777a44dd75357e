/* What every pass uses: limits, an arena, lists, growing text, and error reports that end the translation. */
#pragma once

#include "nmodl_out/nmodl.h"

#include <setjmp.h>
#include <stdarg.h>

/* Limits, all far above what published files need. */
enum {
    NM_MAX_TEXT = 4 << 20, /* bytes of one file, and of all its INCLUDEs together */
    NM_MAX_NAME = 200,     /* characters */
    NM_MAX_NAMES = 20000,
    NM_MAX_INCLUDES = 64,
    NM_MAX_NESTING = 100,        /* of brackets and blocks */
    NM_MAX_DEPTH = 1000,         /* operators or ELSE IFs in a row; also through calls */
    NM_MAX_LENGTH = 1000000,     /* elements of an array, intervals of a TABLE */
    NM_MAX_LOCAL_LENGTH = 20000, /* elements of an array on the stack */
    NM_MAX_VALUES = 20000000,    /* elements of all variables and TABLEs together */
    NM_MAX_UNKNOWNS = 1000,      /* of a KINETIC block */
    NM_MAX_DENSE = 128,          /* unknowns of derivimplicit, LINEAR or NONLINEAR */
    NM_MAX_IONS = 12,            /* as CR_MAX_IONS */
    NM_MAX_WORK = 20000000,      /* steps of one pass, with loops unrolled and calls followed */
    NM_MAX_MEMORY = 512 << 20    /* bytes of one arena */
};

typedef struct {
    const char *path;
    const char *text; /* lines end in \n, and so does the text */
} nm_source;

typedef struct {
    const nm_source *source; /* NULL if there is no position */
    int offset;
} nm_position;

/* Owns all memory of one parse or one emission. nm_fail jumps to `escape`. */
typedef struct {
    struct nm_chunk *chunks;
    size_t bytes;
    long work;
    const char *path;
    jmp_buf escape;
    nmodl_status status;
    nmodl_error error;
} nm_context;

typedef struct {
    void **items;
    int count, capacity;
} nm_list;

typedef struct {
    char *data; /* NULL while empty */
    size_t length, capacity;
} nm_text;

#define NM_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define NM_NEW(context, type, count) ((type *)nm_alloc((context), (size_t)(count) * sizeof(type)))

void *nm_alloc(nm_context *context, size_t bytes); /* zeroed; never NULL */
void nm_release(nm_context *context);
char *nm_copy(nm_context *context, const char *text, size_t length);
char *nm_format(nm_context *context, const char *format, ...) NM_PRINTF(2);

void nm_push(nm_context *context, nm_list *list, const void *item);
int nm_find(const nm_list *list, const void *item); /* -1 if it is not there */
void nm_push_once(nm_context *context, nm_list *list, const void *item);

void nm_append(nm_context *context, nm_text *text, const char *format, ...) NM_PRINTF(3);
void nm_append_list(nm_context *context, nm_text *text, const char *format, va_list arguments);

#define NM_HASH_SEED 2166136261U
unsigned nm_hash(unsigned seed, const char *text, size_t length);   /* FNV-1a */
bool nm_is_word(const char *text, size_t length, const char *word); /* `text` need not end at `length` */
bool nm_is_digit(char c);
bool nm_is_letter(char c); /* of ASCII, in any locale */

/* Ends the translation by a jump to `escape`. The message gains the file, line, column and the line
 * itself. */
_Noreturn void nm_fail(nm_context *context, nmodl_status status, nm_position at, const char *format, ...)
    NM_PRINTF(4);
void nm_spend(nm_context *context, long work, nm_position at); /* counts work; fails past NM_MAX_WORK */
int nm_line_number(nm_position at);

/* Conversions that ignore the process's locale. */
double nm_read_number(const char *text, size_t length);
const char *nm_spell_number(nm_context *context, double value); /* a C expression with the same bits */
double nm_round_as_nocmodl(double value);                       /* to the six digits of %g */
