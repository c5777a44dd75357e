/* The state and functions that the lexer and the parser's files share. There is one token of lookahead. */
#pragma once

#include "nmodl_out/core/ast.h"

typedef enum {
    TK_END,
    TK_NAME,
    TK_KEYWORD,
    TK_PRIME, /* a name and its quotes */
    TK_INTEGER,
    TK_REAL,
    TK_STRING,   /* without its quotes */
    TK_VERBATIM, /* without its keywords */
    TK_PUNCTUATION
} nm_token_kind;

typedef struct {
    nm_token_kind kind;
    nm_position at;
    const char *text;
    size_t length;
    double value;
    nm_symbol *symbol; /* of a name, at file scope */
    int primes;
} nm_token;

typedef struct {
    nmodl_module *module;
    nm_context *context;
    nm_token token;
    nm_position cursor;                   /* just after the token */
    nm_position resumes[NM_MAX_INCLUDES]; /* where each including file continues */
    int include_depth, include_count;
    size_t included_bytes;
    bool read_includes;
    nm_list units; /* the units that the text defines */
    nm_symbol *scope;
    nm_function *function;
    int nesting;
} nm_parser;

/* lex.c */
void nm_open_text(nm_parser *parser, const char *text, size_t length, const char *path);
void nm_open_include(nm_parser *parser); /* the token is the file's name */
void nm_advance(nm_parser *parser);
bool nm_at(const nm_parser *parser, const char *word); /* a keyword or punctuation */
bool nm_accept(nm_parser *parser, const char *word);
void nm_expect(nm_parser *parser, const char *word);
_Noreturn void nm_unexpected(nm_parser *parser, const char *wanted);
nm_symbol *nm_expect_name(nm_parser *parser);
int nm_expect_count(nm_parser *parser);        /* a length: from 1 to NM_MAX_LENGTH */
const char *nm_accept_unit(nm_parser *parser); /* the text between round brackets, or NULL */

/* statements.c */
nm_node *nm_parse_block(nm_parser *parser);
nm_symbol *nm_declare_local(nm_parser *parser, const char *name, nm_symbol_kind kind, nm_position at);
void nm_parse_locals(nm_parser *parser, nm_list *names);
void nm_parse_arguments(nm_parser *parser, nm_symbol_kind kind, nm_list *names);
nm_verbatim *nm_parse_verbatim(nm_parser *parser); /* NULL if it only returns */
nm_function *nm_new_function(nm_parser *parser, nm_function_kind kind, const char *name, nm_position at);

/* expressions.c */
nm_node *nm_parse_expression(nm_parser *parser);
nm_node *nm_parse_sum(nm_parser *parser);
nm_node *nm_parse_index(nm_parser *parser);
nm_node *nm_parse_reference(nm_parser *parser); /* a variable or a call */
nm_node *nm_parse_variable(nm_parser *parser);
nm_symbol *nm_find_in_scope(const nm_parser *parser, nm_symbol *name);
void nm_enter(nm_parser *parser); /* one level of nesting; the caller leaves it */

/* units.c */
void nm_define_unit(nm_parser *parser, const char *name, const char *meaning);
double nm_unit_factor(nm_parser *parser, const char *unit, nm_position at);
