/* The parser of expressions: tokens in, trees out, with nocmodl's precedence. */
#include "nmodl_out/parse/parser.h"

#include <string.h>

typedef struct {
    const char *spelling;
    nm_node_kind kind;
    int level;
} binary_operator;

enum { LOOSEST = 0, SUM = 4, TIGHTEST = 5 };

/* nocmodl's grammar has all comparisons on one level, but it is the C compiler that groups its output. */
static const binary_operator operators[] = {{"||", ND_OR, LOOSEST},
                                            {"&&", ND_AND, 1},
                                            {"==", ND_EQUAL, 2},
                                            {"!=", ND_NOT_EQUAL, 2},
                                            {"<", ND_LESS, 3},
                                            {"<=", ND_LESS_EQUAL, 3},
                                            {">", ND_GREATER, 3},
                                            {">=", ND_GREATER_EQUAL, 3},
                                            {"+", ND_ADD, SUM},
                                            {"-", ND_SUBTRACT, SUM},
                                            {"*", ND_MULTIPLY, TIGHTEST},
                                            {"/", ND_DIVIDE, TIGHTEST}};

static nm_node *unary(nm_parser *parser);

void nm_enter(nm_parser *parser)
{
    if (++parser->nesting > NM_MAX_NESTING)
        nm_fail(parser->context, NMODL_UNSUPPORTED, parser->token.at,
                "nested more than %d deep; move the inner part to a FUNCTION or PROCEDURE", NM_MAX_NESTING);
}

nm_symbol *nm_find_in_scope(const nm_parser *parser, nm_symbol *name)
{
    for (nm_symbol *local = parser->scope; local; local = local->outer) {
        nm_spend(parser->context, 1, parser->token.at);
        if (local->name == name->name)
            return local;
    }
    return name;
}

static nm_node *number(nm_parser *parser)
{
    nm_node *node = nm_new_node(parser->context, ND_NUMBER, parser->token.at, NULL, NULL);
    node->value = parser->token.value;
    nm_advance(parser);
    return node;
}

/* argument = STRING | expression */
static nm_node *argument(nm_parser *parser)
{
    if (parser->token.kind != TK_STRING)
        return nm_parse_expression(parser);
    nm_node *node = nm_new_node(parser->context, ND_STRING, parser->token.at, NULL, NULL);
    node->text = nm_copy(parser->context, parser->token.text, parser->token.length);
    nm_advance(parser);
    return node;
}

/* call = NAME '(' (argument (',' argument)*)? ')' */
static nm_node *call(nm_parser *parser, const nm_token *name)
{
    nm_node *node = nm_new_node(parser->context, ND_CALL, name->at, NULL, NULL);
    node->symbol = name->symbol;
    if (!nm_at(parser, ")")) {
        do
            nm_push(parser->context, &node->items, argument(parser));
        while (nm_accept(parser, ","));
    }
    nm_expect(parser, ")");
    return nm_measure(parser->context, node);
}

static nm_symbol *derivative_of(nm_parser *parser, const nm_token *name)
{
    if (name->primes > 1)
        nm_fail(parser->context, NMODL_UNSUPPORTED, name->at,
                "derivatives of higher order are not supported; add a STATE for the first derivative");
    const char *spelling = nm_format(parser->context, "D%s", name->symbol->name);
    nm_symbol *derivative = nm_intern(parser->module, spelling, strlen(spelling), name->at);
    derivative->state = name->symbol;
    return derivative;
}

/* variable = (NAME | PRIME) ('[' index ']')? */
static nm_node *variable(nm_parser *parser, const nm_token *name)
{
    nm_symbol *symbol = name->primes ? derivative_of(parser, name) : nm_find_in_scope(parser, name->symbol);
    symbol->flags |= NM_USED;
    if (nm_at(parser, "@"))
        nm_fail(parser->context, NMODL_UNSUPPORTED, name->at,
                "DISCRETE variables are not supported; keep the earlier values in ASSIGNED variables");
    nm_node *index = NULL;
    if (nm_accept(parser, "[")) {
        index = nm_parse_index(parser);
        nm_expect(parser, "]");
    }
    nm_node *node = nm_new_node(parser->context, ND_VARIABLE, name->at, index, NULL);
    node->symbol = symbol;
    node->number = name->primes;
    return node;
}

/* reference = call | variable */
nm_node *nm_parse_reference(nm_parser *parser)
{
    nm_token name = parser->token;
    if (name.kind != TK_NAME && name.kind != TK_PRIME)
        nm_unexpected(parser, "a name, a number or '('");
    nm_advance(parser);
    return name.kind == TK_NAME && nm_accept(parser, "(") ? call(parser, &name) : variable(parser, &name);
}

nm_node *nm_parse_variable(nm_parser *parser)
{
    nm_token name = parser->token;
    nm_expect_name(parser);
    return variable(parser, &name);
}

/* primary = NUMBER unit? | '(' expression ')' | reference */
static nm_node *primary(nm_parser *parser)
{
    if (parser->token.kind == TK_INTEGER || parser->token.kind == TK_REAL) {
        nm_node *node = number(parser);
        nm_accept_unit(parser);
        return node;
    }
    if (!nm_accept(parser, "("))
        return nm_parse_reference(parser);
    nm_node *node = nm_parse_expression(parser);
    nm_expect(parser, ")");
    node->bracketed = true;
    return node;
}

/* unary = ('-' | '!') unary | primary ('^' unary)? */
static nm_node *unary(nm_parser *parser)
{
    nm_position at = parser->token.at;
    nm_node *node;
    nm_enter(parser);
    if (nm_accept(parser, "-")) {
        node = nm_new_node(parser->context, ND_NEGATE, at, unary(parser), NULL);
    } else if (nm_accept(parser, "!")) {
        node = nm_new_node(parser->context, ND_NOT, at, unary(parser), NULL);
    } else {
        node = primary(parser);
        if (nm_accept(parser, "^"))
            node = nm_new_node(parser->context, ND_POWER, at, node, unary(parser));
    }
    parser->nesting--;
    return node;
}

static const binary_operator *operator_at(const nm_parser *parser, int min_level)
{
    for (size_t k = 0; k < sizeof operators / sizeof *operators; k++)
        if (operators[k].level >= min_level && nm_at(parser, operators[k].spelling))
            return &operators[k];
    return NULL;
}

/* expression = unary (operator unary)* */
static nm_node *binary(nm_parser *parser, int min_level)
{
    nm_node *node = unary(parser);
    for (const binary_operator *found; (found = operator_at(parser, min_level));) {
        nm_position at = parser->token.at;
        nm_advance(parser);
        node = nm_new_node(parser->context, found->kind, at, node, binary(parser, found->level + 1));
    }
    return node;
}

nm_node *nm_parse_expression(nm_parser *parser)
{
    return binary(parser, LOOSEST);
}

nm_node *nm_parse_sum(nm_parser *parser)
{
    return binary(parser, SUM);
}

static nm_node *truncated(nm_parser *parser, nm_node *node)
{
    return nm_new_node(parser->context, ND_TRUNCATE, node->at, node, NULL);
}

/* index-factor = INTEGER | NAME | '(' index ')' | 'INT' '(' expression ')' */
static nm_node *index_factor(nm_parser *parser)
{
    if (parser->token.kind == TK_INTEGER)
        return number(parser);
    if (parser->token.kind == TK_NAME) {
        nm_node *node = nm_parse_variable(parser);
        return node->symbol->flags & NM_COUNTER ? node : truncated(parser, node);
    }
    bool converts = nm_accept(parser, "INT");
    if (!nm_accept(parser, "("))
        nm_unexpected(parser, "a whole number, a name or '('");
    nm_node *node = converts ? truncated(parser, nm_parse_expression(parser)) : nm_parse_index(parser);
    nm_expect(parser, ")");
    return node;
}

static nm_node *index_terms(nm_parser *parser, int level)
{
    if (level > TIGHTEST)
        return index_factor(parser);
    nm_node *node = index_terms(parser, level + 1);
    for (const binary_operator *found; (found = operator_at(parser, level));) {
        nm_advance(parser);
        node = nm_new_node(parser->context, found->kind, node->at, node, index_terms(parser, level + 1));
        if (found->kind == ND_DIVIDE)
            node = truncated(parser, node);
    }
    return node;
}

/* index = index-factor (('+' | '-' | '*' | '/') index-factor)*, in the arithmetic of whole numbers */
nm_node *nm_parse_index(nm_parser *parser)
{
    nm_enter(parser);
    nm_node *node = index_terms(parser, SUM);
    parser->nesting--;
    return node;
}
