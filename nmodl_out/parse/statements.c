/* The parser of statements: tokens in, a tree for each block out. Statements that only declare something,
 * such as TABLE and CONDUCTANCE, are recorded in the block or the module instead. */
#include "nmodl_out/parse/parser.h"

#include <string.h>

static nm_node *new_node(nm_parser *parser, nm_node_kind kind, nm_position at)
{
    return nm_new_node(parser->context, kind, at, NULL, NULL);
}

static void require_block(nm_parser *parser, nm_function_kind kind, nm_position at, const char *name)
{
    if (parser->function->kind != kind)
        nm_fail(parser->context, NMODL_INVALID, at, "this statement belongs in a %s block", name);
}

nm_function *nm_new_function(nm_parser *parser, nm_function_kind kind, const char *name, nm_position at)
{
    nm_list *functions = &parser->module->functions;
    if (functions->count == NM_MAX_NAMES)
        nm_fail(parser->context, NMODL_UNSUPPORTED, at, "more than %d blocks; split the file", NM_MAX_NAMES);
    nm_function *function = NM_NEW(parser->context, nm_function, 1);
    *function = (nm_function){.kind = kind, .name = name, .at = at, .id = functions->count};
    nm_push(parser->context, functions, function);
    return function;
}

/* `name` is an interned symbol's own string, since scopes compare addresses. */
nm_symbol *nm_declare_local(nm_parser *parser, const char *name, nm_symbol_kind kind, nm_position at)
{
    nm_symbol *local = nm_new_symbol(parser->module, name, kind, at);
    local->outer = parser->scope;
    parser->scope = local;
    return local;
}

static nm_symbol *local_name(nm_parser *parser, nm_symbol_kind kind)
{
    nm_position at = parser->token.at;
    return nm_declare_local(parser, nm_expect_name(parser)->name, kind, at);
}

/* locals = NAME ('[' INTEGER ']')? (',' ...)* */
void nm_parse_locals(nm_parser *parser, nm_list *names)
{
    do {
        nm_symbol *local = local_name(parser, SY_LOCAL);
        if (nm_accept(parser, "[")) {
            local->length = nm_expect_count(parser);
            nm_expect(parser, "]");
        }
        nm_push(parser->context, names, local);
    } while (nm_accept(parser, ","));
}

/* arguments = '(' (NAME unit? (',' NAME unit?)*)? ')' */
void nm_parse_arguments(nm_parser *parser, nm_symbol_kind kind, nm_list *names)
{
    nm_expect(parser, "(");
    if (nm_accept(parser, ")"))
        return;
    do {
        nm_symbol *argument = local_name(parser, kind);
        argument->index = names->count;
        nm_push(parser->context, names, argument);
        nm_accept_unit(parser);
    } while (nm_accept(parser, ","));
    nm_expect(parser, ")");
}

static const char *skip_c_blanks(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\n");
        const char *end = strncmp(text, "/*", 2) == 0 ? strstr(text + 2, "*/") : NULL;
        if (end)
            text = end + 2;
        else if (strncmp(text, "//", 2) == 0)
            text += strcspn(text, "\n");
        else
            return text;
    }
}

static bool only_returns(const char *text)
{
    text = skip_c_blanks(text);
    if (strncmp(text, "return", 6) != 0 || text[6] == '0')
        return false;
    text = skip_c_blanks(text + 6);
    text = skip_c_blanks(text + (*text == '0'));
    return *text == ';' && !*skip_c_blanks(text + 1);
}

nm_verbatim *nm_parse_verbatim(nm_parser *parser)
{
    nm_verbatim *block = NM_NEW(parser->context, nm_verbatim, 1);
    block->text = nm_copy(parser->context, parser->token.text, parser->token.length);
    block->at =
        (nm_position){parser->token.at.source, (int)(parser->token.text - parser->token.at.source->text)};
    block->scope = parser->scope;
    block->function = parser->function;
    if (!parser->module->declared_threadsafe)
        parser->module->vectorized = false;
    nm_advance(parser);
    if (parser->function && only_returns(block->text))
        return NULL;
    nm_push(parser->context, &parser->module->verbatims, block);
    return block;
}

static nm_node *condition(nm_parser *parser)
{
    nm_expect(parser, "(");
    nm_node *node = nm_parse_expression(parser);
    nm_expect(parser, ")");
    return node;
}

/* if = 'IF' condition block ('ELSE' 'IF' condition block)* ('ELSE' block)? */
static nm_node *if_statement(nm_parser *parser, nm_position at)
{
    nm_list branches = {0};
    nm_node *rest = NULL;
    for (;;) {
        nm_node *branch = new_node(parser, ND_IF, at);
        branch->a = condition(parser);
        branch->b = nm_parse_block(parser);
        nm_push(parser->context, &branches, branch);
        at = parser->token.at;
        if (!nm_accept(parser, "else") && !nm_accept(parser, "ELSE"))
            break;
        if (!nm_accept(parser, "if") && !nm_accept(parser, "IF")) {
            rest = nm_parse_block(parser);
            break;
        }
    }
    while (branches.count) {
        nm_node *branch = branches.items[--branches.count];
        branch->c = rest;
        rest = nm_measure(parser->context, branch);
    }
    return rest;
}

/* while = 'WHILE' condition block */
static nm_node *while_statement(nm_parser *parser, nm_position at)
{
    nm_node *test = condition(parser);
    return nm_new_node(parser->context, ND_WHILE, at, test, nm_parse_block(parser));
}

/* from = 'FROM' NAME '=' index 'TO' index ('BY' index)? block */
static nm_node *from_statement(nm_parser *parser, nm_position at)
{
    nm_symbol *scope = parser->scope;
    nm_node *node = new_node(parser, ND_FROM, at);
    node->symbol = local_name(parser, SY_LOCAL);
    node->symbol->flags |= NM_COUNTER;
    nm_expect(parser, "=");
    node->a = nm_parse_index(parser);
    nm_expect(parser, "TO");
    node->b = nm_parse_index(parser);
    if (nm_accept(parser, "BY"))
        node->c = nm_parse_index(parser);
    node->d = nm_parse_block(parser);
    parser->scope = scope;
    return nm_measure(parser->context, node);
}

/* solve = 'SOLVE' NAME (('METHOD' | 'STEADYSTATE') NAME)?
 * As in nocmodl, a SOLVE in BREAKPOINT moves to the `states` entry, whatever IF surrounds it. */
static nm_node *solve_statement(nm_parser *parser, nm_position at)
{
    nm_node *node = new_node(parser, ND_SOLVE, at);
    node->symbol = nm_expect_name(parser);
    node->number = nm_accept(parser, "STEADYSTATE");
    if (node->number || nm_accept(parser, "METHOD"))
        node->text = nm_expect_name(parser)->name;
    if (parser->function->kind != FN_BREAKPOINT)
        return node;
    nm_push(parser->context, &parser->module->step_solves, node);
    return NULL;
}

static void table_names(nm_parser *parser, nm_list *names)
{
    do {
        nm_symbol *symbol = nm_find_in_scope(parser, nm_expect_name(parser));
        symbol->flags |= NM_USED;
        nm_push(parser->context, names, symbol);
    } while (nm_accept(parser, ","));
}

/* table = 'TABLE' names? ('DEPEND' names)? 'FROM' expression 'TO' expression 'WITH' INTEGER */
static nm_node *table_statement(nm_parser *parser, nm_position at)
{
    nm_function *function = parser->function;
    bool is_function = function->kind == FN_FUNCTION;
    if ((!is_function && function->kind != FN_PROCEDURE) || function->parameters.count != 1 ||
        function->table)
        nm_fail(parser->context, NMODL_INVALID, at,
                "a TABLE belongs in a FUNCTION or PROCEDURE with exactly one argument, and only once");
    nm_table *table = NM_NEW(parser->context, nm_table, 1);
    table->at = at;
    if (parser->token.kind == TK_NAME)
        table_names(parser, &table->names);
    if (is_function != (table->names.count == 0))
        nm_fail(parser->context, NMODL_INVALID, at,
                "a TABLE lists names in a PROCEDURE, and none in a FUNCTION");
    if (nm_accept(parser, "DEPEND"))
        table_names(parser, &table->depends);
    nm_expect(parser, "FROM");
    table->from = nm_parse_expression(parser);
    nm_expect(parser, "TO");
    table->to = nm_parse_expression(parser);
    nm_expect(parser, "WITH");
    table->intervals = nm_expect_count(parser);
    function->table = table;
    return NULL;
}

/* terms = INTEGER? variable ('+' INTEGER? variable)*, kept last first, as nocmodl goes through them */
static nm_node *terms(nm_parser *parser)
{
    nm_node *side = new_node(parser, ND_BLOCK, parser->token.at);
    nm_list written = {0};
    do {
        nm_node *term = new_node(parser, ND_TERM, parser->token.at);
        term->number = parser->token.kind == TK_INTEGER ? nm_expect_count(parser) : 1;
        term->a = nm_parse_variable(parser);
        nm_push(parser->context, &written, nm_measure(parser->context, term));
    } while (nm_accept(parser, "+"));
    while (written.count)
        nm_push(parser->context, &side->items, written.items[--written.count]);
    return nm_measure(parser->context, side);
}

/* reaction = '~' terms ('<->' terms '(' expression ',' expression ')' | ('<<' | '->') '(' expression ')') */
static nm_node *reaction(nm_parser *parser, nm_position at)
{
    nm_node *node = nm_new_node(parser->context, ND_REACTION, at, terms(parser), NULL);
    if (nm_accept(parser, "<->")) {
        node->b = terms(parser);
        nm_expect(parser, "(");
        node->c = nm_parse_expression(parser);
        nm_expect(parser, ",");
        node->d = nm_parse_expression(parser);
        nm_expect(parser, ")");
        return nm_measure(parser->context, node);
    }
    if (nm_accept(parser, "-")) {
        nm_expect(parser, ">");
    } else if (nm_accept(parser, "<")) {
        nm_expect(parser, "<");
        const nm_node *term = node->a->items.items[0];
        if (node->a->items.count > 1 || term->number != 1)
            nm_fail(parser->context, NMODL_INVALID, at, "a flux goes into exactly one STATE");
        node->kind = ND_FLUX;
    } else {
        nm_unexpected(parser, "'<->', '<<' or '->'");
    }
    node->c = condition(parser);
    node->c->bracketed = true;
    return nm_measure(parser->context, node);
}

/* equation = ('~' | '~+') expression '=' expression */
static nm_node *equation(nm_parser *parser, nm_position at)
{
    nm_function_kind kind = parser->function->kind;
    if (kind != FN_LINEAR && kind != FN_NONLINEAR && kind != FN_DERIVATIVE)
        nm_fail(parser->context, NMODL_INVALID, at, "'~' belongs in a KINETIC, LINEAR or NONLINEAR block");
    nm_node *left = nm_parse_expression(parser);
    nm_expect(parser, "=");
    return nm_new_node(parser->context, ND_EQUATION, at, left, nm_parse_expression(parser));
}

static nm_node *tilde_statement(nm_parser *parser, nm_position at)
{
    return parser->function->kind == FN_KINETIC ? reaction(parser, at) : equation(parser, at);
}

static nm_node *continued_equation(nm_parser *parser, nm_position at)
{
    nm_node *node = equation(parser, at);
    node->number = 1;
    return node;
}

/* conserve = 'CONSERVE' terms '=' expression */
static nm_node *conserve_statement(nm_parser *parser, nm_position at)
{
    require_block(parser, FN_KINETIC, at, "KINETIC");
    nm_node *node = nm_new_node(parser->context, ND_CONSERVE, at, terms(parser), NULL);
    nm_expect(parser, "=");
    node->c = nm_parse_expression(parser);
    return nm_measure(parser->context, node);
}

/* compartment = (NAME ',')? expression '{' NAME+ '}' */
static nm_node *per_state_statement(nm_parser *parser, nm_node_kind kind, nm_position at)
{
    require_block(parser, FN_KINETIC, at, "KINETIC");
    nm_symbol *scope = parser->scope;
    nm_node *node = new_node(parser, kind, at);
    nm_parser ahead = *parser;
    if (parser->token.kind == TK_NAME && (nm_advance(&ahead), nm_at(&ahead, ","))) {
        node->symbol = local_name(parser, SY_LOCAL);
        node->symbol->flags |= NM_COUNTER;
        nm_expect(parser, ",");
    }
    node->a = nm_parse_expression(parser);
    node->a->bracketed = true;
    parser->scope = scope;
    nm_expect(parser, "{");
    do
        nm_push(parser->context, &node->names, nm_expect_name(parser));
    while (!nm_accept(parser, "}"));
    nm_push(parser->context, &parser->module->kinetic_extras, node);
    return nm_measure(parser->context, node);
}

static nm_node *compartment_statement(nm_parser *parser, nm_position at)
{
    return per_state_statement(parser, ND_COMPARTMENT, at);
}

static nm_node *diffusion_statement(nm_parser *parser, nm_position at)
{
    return per_state_statement(parser, ND_DIFFUSION, at);
}

/* watched = '(' sum ('>' | '<') sum ')' NUMBER */
static nm_node *watched(nm_parser *parser)
{
    nm_position at = parser->token.at;
    nm_expect(parser, "(");
    nm_node *left = nm_parse_sum(parser);
    bool falls = nm_accept(parser, "<");
    if (!falls && !nm_accept(parser, ">"))
        nm_unexpected(parser, "'>' or '<'");
    nm_node *excess = nm_new_node(parser->context, ND_SUBTRACT, at, left, nm_parse_sum(parser));
    if (falls)
        excess = nm_new_node(parser->context, ND_NEGATE, at, excess, NULL);
    nm_expect(parser, ")");
    if (parser->token.kind != TK_INTEGER && parser->token.kind != TK_REAL)
        nm_unexpected(parser, "the flag to send, a number");
    nm_node *node = nm_new_node(parser->context, ND_WATCH, at, excess, NULL);
    node->value = parser->token.value;
    node->number = parser->module->watches.count;
    nm_push(parser->context, &parser->module->watches, node);
    nm_advance(parser);
    return node;
}

/* watch = 'WATCH' watched (',' watched)* */
static nm_node *watch_statement(nm_parser *parser, nm_position at)
{
    require_block(parser, FN_NET_RECEIVE, at, "NET_RECEIVE");
    nm_node *block = new_node(parser, ND_BLOCK, at);
    do
        nm_push(parser->context, &block->items, watched(parser));
    while (nm_accept(parser, ","));
    return nm_measure(parser->context, block);
}

/* for-netcons = 'FOR_NETCONS' arguments block */
static nm_node *for_netcons_statement(nm_parser *parser, nm_position at)
{
    if (parser->function->kind != FN_RECEIVE_INITIAL)
        require_block(parser, FN_NET_RECEIVE, at, "NET_RECEIVE");
    nm_symbol *scope = parser->scope;
    nm_node *node = new_node(parser, ND_FOR_NETCONS, at);
    nm_parse_arguments(parser, SY_WEIGHT, &node->names);
    if (node->names.count != parser->module->info.weight_count)
        nm_fail(parser->context, NMODL_INVALID, at, "FOR_NETCONS needs as many arguments as NET_RECEIVE");
    for (int k = 0; k < node->names.count; k++)
        ((nm_symbol *)node->names.items[k])->flags |= NM_CONNECTION;
    node->a = nm_parse_block(parser);
    parser->scope = scope;
    parser->module->info.visits_connections = true;
    return nm_measure(parser->context, node);
}

/* initial = 'INITIAL' block, inside NET_RECEIVE */
static nm_node *initial_statement(nm_parser *parser, nm_position at)
{
    require_block(parser, FN_NET_RECEIVE, at, "NET_RECEIVE");
    if (parser->module->receive_initial)
        nm_fail(parser->context, NMODL_INVALID, at, "NET_RECEIVE can have only one INITIAL block");
    nm_function *receive = parser->function;
    nm_function *initial = nm_new_function(parser, FN_RECEIVE_INITIAL, "NET_RECEIVE_INITIAL", at);
    initial->parameters = receive->parameters;
    parser->function = parser->module->receive_initial = initial;
    initial->body = nm_parse_block(parser);
    parser->function = receive;
    return NULL;
}

/* conductance = 'CONDUCTANCE' NAME ('USEION' NAME)? */
static nm_node *conductance_statement(nm_parser *parser, nm_position at)
{
    require_block(parser, FN_BREAKPOINT, at, "BREAKPOINT");
    nm_conductance *hint = NM_NEW(parser->context, nm_conductance, 1);
    *hint = (nm_conductance){nm_find_in_scope(parser, nm_expect_name(parser)), -1};
    hint->conductance->flags |= NM_USED;
    if (nm_accept(parser, "USEION")) {
        const nm_list *ions = &parser->module->ions;
        const char *name = nm_expect_name(parser)->name;
        for (int k = 0; k < ions->count; k++)
            if (((const nm_ion *)ions->items[k])->name == name)
                hint->ion = k;
        if (hint->ion < 0)
            nm_fail(parser->context, NMODL_INVALID, at, "the NEURON block has no USEION %s", name);
    }
    nm_push(parser->context, &parser->module->conductances, hint);
    return NULL;
}

/* lag = 'LAG' NAME 'BY' NAME */
static nm_node *lag_statement(nm_parser *parser, nm_position at)
{
    nm_expect_name(parser);
    nm_expect(parser, "BY");
    nm_expect_name(parser);
    nm_node *node = new_node(parser, ND_UNSUPPORTED, at);
    node->text = "LAG is not supported; delay the value with net_send";
    return node;
}

/* MUTEXLOCK and MUTEXUNLOCK are dropped: instances that share a variable run in order anyway. */
static nm_node *lock_statement(nm_parser *parser, nm_position at)
{
    (void)parser;
    (void)at;
    return NULL;
}

/* simple = call | variable '=' expression */
static nm_node *simple_statement(nm_parser *parser)
{
    if (parser->token.kind != TK_NAME && parser->token.kind != TK_PRIME)
        nm_unexpected(parser, "a statement or '}'");
    nm_node *target = nm_parse_reference(parser);
    if (target->kind == ND_CALL)
        return target;
    nm_expect(parser, "=");
    target->symbol->flags |= NM_TARGET;
    bool is_ode = target->number && parser->function->kind == FN_DERIVATIVE;
    return nm_new_node(parser->context, is_ode ? ND_ODE : ND_ASSIGN, target->at, target,
                       nm_parse_expression(parser));
}

/* protected = 'PROTECT' simple */
static nm_node *protected_statement(nm_parser *parser, nm_position at)
{
    (void)at;
    nm_node *node = simple_statement(parser);
    if (node->a)
        node->a->symbol->flags |= NM_PROTECTED;
    return node;
}

static const struct {
    const char *opener;
    nm_node *(*parse)(nm_parser *parser, nm_position at);
} statements[] = {{"if", if_statement},
                  {"IF", if_statement},
                  {"while", while_statement},
                  {"WHILE", while_statement},
                  {"FROM", from_statement},
                  {"SOLVE", solve_statement},
                  {"TABLE", table_statement},
                  {"~", tilde_statement},
                  {"~+", continued_equation},
                  {"CONSERVE", conserve_statement},
                  {"COMPARTMENT", compartment_statement},
                  {"LONGITUDINAL_DIFFUSION", diffusion_statement},
                  {"WATCH", watch_statement},
                  {"FOR_NETCONS", for_netcons_statement},
                  {"INITIAL", initial_statement},
                  {"CONDUCTANCE", conductance_statement},
                  {"LAG", lag_statement},
                  {"PROTECT", protected_statement},
                  {"MUTEXLOCK", lock_statement},
                  {"MUTEXUNLOCK", lock_statement}};

/* NULL for a statement that only declares something. */
static nm_node *statement(nm_parser *parser)
{
    nm_position at = parser->token.at;
    if (nm_at(parser, "{"))
        return nm_parse_block(parser);
    if (parser->token.kind == TK_VERBATIM) {
        nm_verbatim *block = nm_parse_verbatim(parser);
        nm_node *node = new_node(parser, block ? ND_VERBATIM : ND_RETURN, at);
        node->verbatim = block;
        return node;
    }
    for (size_t k = 0; k < sizeof statements / sizeof *statements; k++)
        if (nm_accept(parser, statements[k].opener))
            return statements[k].parse(parser, at);
    return simple_statement(parser);
}

/* block = '{' ('LOCAL' locals)? statement* '}' */
nm_node *nm_parse_block(nm_parser *parser)
{
    nm_symbol *scope = parser->scope;
    nm_node *block = new_node(parser, ND_BLOCK, parser->token.at);
    nm_enter(parser);
    nm_expect(parser, "{");
    while (nm_accept(parser, "LOCAL"))
        nm_parse_locals(parser, &block->names);
    while (!nm_at(parser, "}")) {
        nm_node *node = statement(parser);
        if (node)
            nm_push(parser->context, &block->items, node);
    }
    parser->scope = scope;
    parser->nesting--;
    nm_advance(parser);
    return nm_measure(parser->context, block);
}
