/* Lowers expressions, statements and routines: parsed trees in, plain statements out. Constants become
 * numbers, short loops are unrolled, and equations go to the solver of their block. */
#include "nmodl_out/lower/lower.h"

#include <math.h>

enum { MAX_TRIPS = 32, MAX_COPIES = 256 }; /* of a loop that need not be unrolled */

static const double WATCH_TOLERANCE = 1e-11; /* hoc_epsilon */
enum { WATCH_OFF, WATCH_ARMED, WATCH_TRIGGERED };

static void lower_statement(nm_lowering *self, const nm_node *node, nm_node *block);

bool nm_constant_value(const nm_node *node, double *value)
{
    double a = 0.0, b = 0.0;
    bool is_arithmetic = node->kind == ND_NEGATE || (node->kind >= ND_TRUNCATE && node->kind <= ND_DIVIDE);
    if (node->kind == ND_NUMBER)
        a = node->value;
    else if (!is_arithmetic || !nm_constant_value(node->a, &a) ||
             (node->b && !nm_constant_value(node->b, &b)))
        return false;
    *value = node->kind == ND_NEGATE     ? -a
             : node->kind == ND_TRUNCATE ? trunc(a)
             : node->kind == ND_ADD      ? a + b
             : node->kind == ND_SUBTRACT ? a - b
             : node->kind == ND_MULTIPLY ? a * b
             : node->kind == ND_DIVIDE   ? a / b
                                         : a;
    return true;
}

int nm_known_element(const nm_node *variable)
{
    double index;
    if (!variable->a)
        return 0;
    return nm_constant_value(variable->a, &index) && index >= 0 && index < variable->symbol->length
               ? (int)index
               : -1;
}

static void descend(nm_lowering *self, nm_position at)
{
    if (++self->depth > 2 * NM_MAX_DEPTH)
        nm_fail(self->context, NMODL_UNSUPPORTED, at, "calls and expressions are nested more than %d deep",
                2 * NM_MAX_DEPTH);
    self->at = at;
}

static nm_node *lower_variable(nm_lowering *self, const nm_node *node)
{
    nm_symbol *symbol = node->symbol;
    if (symbol->flags & NM_RANDOM)
        nm_fail(self->context, NMODL_INVALID, node->at,
                "%s is RANDOM, so it can only be the first argument of a random_ function", symbol->name);
    if (symbol->kind != SY_UNDECLARED && (symbol->length > 0) != (node->a != NULL))
        nm_fail(self->context, NMODL_INVALID, node->at,
                node->a ? "%s is not an array" : "%s is an array and needs an index", symbol->name);
    if (symbol->kind != SY_UNDECLARED && symbol->kind != SY_LOCAL && symbol->kind != SY_WEIGHT &&
        !(symbol->flags & NM_FILE_LOCAL))
        nm_verbatim_refuse_macro(self->context, self->module, symbol->name, node->at);
    if (self->counters[symbol->id])
        return nm_number(self, self->counters[symbol->id]->value);
    if (!node->a)
        return nm_read(self, symbol);
    if (symbol->kind == SY_POINTER || symbol->kind == SY_UNDECLARED || symbol->kind == SY_CONSTANT)
        nm_fail(self->context, NMODL_UNSUPPORTED, node->at, "%s must be a declared array, and not a POINTER",
                symbol->name);
    nm_node *element = nm_operation(self, ND_VARIABLE, nm_lower_expression(self, node->a), NULL);
    element->symbol = symbol;
    element->at = node->at;
    return element;
}

nm_node *nm_lower_target(nm_lowering *self, const nm_node *variable)
{
    if (variable->kind != ND_VARIABLE || variable->symbol->flags & NM_COUNTER)
        nm_fail(self->context, NMODL_INVALID, variable->at, "this cannot be assigned");
    return nm_lower_expression(self, variable);
}

/* Whether nocmodl's C for the expression has type int. It writes all numbers as doubles, but comparisons are
 * ints, so their quotient is truncated. */
static bool is_int(const nm_node *node)
{
    if (node->kind == ND_NEGATE || (node->kind >= ND_ADD && node->kind <= ND_DIVIDE))
        return (!node->b || is_int(node->b)) && is_int(node->a);
    return nm_is_boolean(node);
}

nm_node *nm_lower_expression(nm_lowering *self, const nm_node *node)
{
    nm_node *result;
    descend(self, node->at);
    if (node->kind == ND_STRING) {
        nm_fail(self->context, NMODL_INVALID, node->at, "only printf takes a string");
    } else if (node->kind == ND_NUMBER) {
        result = nm_number(self, node->value);
    } else if (node->kind == ND_VARIABLE) {
        result = lower_variable(self, node);
    } else if (node->kind == ND_CALL) {
        result = nm_lower_call(self, node);
    } else {
        nm_node *a = nm_lower_expression(self, node->a);
        nm_node *b = node->b ? nm_lower_expression(self, node->b) : NULL;
        result = node->kind == ND_POWER ? nm_call_builtin(self, "pow", 2, (nm_node *[]){a, b})
                                        : nm_operation(self, node->kind, a, b);
        if (node->kind == ND_DIVIDE && is_int(node))
            result = nm_operation(self, ND_TRUNCATE, result, NULL);
        result->bracketed = node->bracketed;
    }
    self->depth--;
    return result;
}

nm_node *nm_lower_at(nm_lowering *self, const nm_node *statement, int element)
{
    if (statement->symbol)
        self->counters[statement->symbol->id] = nm_number(self, element);
    return nm_lower_expression(self, statement->a);
}

static nm_node *lower_block(nm_lowering *self, const nm_node *node)
{
    nm_node *block = nm_block(self);
    if (node->kind != ND_BLOCK) {
        lower_statement(self, node, block);
        return block->items.count == 1 ? block->items.items[0] : block;
    }
    for (int k = 0; k < node->names.count; k++)
        nm_push(self->context, &block->names, node->names.items[k]);
    for (int k = 0; k < node->items.count; k++)
        lower_statement(self, node->items.items[k], block);
    return block;
}

static bool has_equations(const nm_node *node)
{
    return nm_contains(node, ND_EQUATION) || nm_contains(node, ND_TERM);
}

static void lower_if(nm_lowering *self, const nm_node *node, nm_node *block)
{
    nm_node *condition = nm_lower_expression(self, node->a);
    int before = self->solver ? self->solver->equations : 0;
    nm_node *then = lower_block(self, node->b);
    int after = self->solver ? self->solver->equations : 0;
    if (self->solver)
        self->solver->equations = before;
    nm_add_if(self, block, condition, then, node->c ? lower_block(self, node->c) : NULL);
    if (self->solver && self->solver->equations != after)
        nm_fail(self->context, NMODL_UNSUPPORTED, node->at, "each branch must hold as many equations");
}

static _Noreturn void refuse_loop(nm_lowering *self, const nm_node *loop)
{
    nm_fail(self->context, NMODL_UNSUPPORTED, loop->at,
            "a loop over reactions or equations must be FROM one constant TO another, unless it takes the "
            "reactions of an array one by one; use DEFINE or CONSTANT");
}

/* Whether the reactions in a loop's body stay within their arrays, with the counters as they are now. */
static bool indices_fit(nm_lowering *self, const nm_list *terms)
{
    for (int k = 0; k < terms->count; k++) {
        const nm_node *state = nm_lower_expression(self, ((const nm_node *)terms->items[k])->a);
        double index;
        if (state->a && nm_constant_value(state->a, &index) && nm_known_element(state) < 0)
            return false;
    }
    return true;
}

/* Unrolls a loop over reactions whose bounds only a run knows. Each value of the counter that keeps them
 * within their arrays gets a copy of the body, under the condition that the loop takes that value. */
static void unroll_reactions(nm_lowering *self, const nm_node *loop, nm_node *from, nm_node *to,
                             nm_node *block)
{
    nm_list terms = {0};
    nm_gather(self, loop->d, ND_TERM, &terms);
    int longest = 0;
    for (int k = 0; k < terms.count; k++) {
        const nm_node *state = ((const nm_node *)terms.items[k])->a;
        if (nm_mentions(state, loop->symbol) && state->symbol->length > longest)
            longest = state->symbol->length;
    }
    if (!longest || longest > NM_MAX_UNKNOWNS)
        refuse_loop(self, loop);
    nm_node *first = nm_save(self, block, "first", from),
            *trips = nm_save(self, block, "trips", nm_number(self, 0));
    for (int value = -longest; value <= 2 * longest; value++) {
        nm_node *counter = self->counters[loop->symbol->id] = nm_number(self, value);
        if (!indices_fit(self, &terms))
            continue;
        nm_node *is_next = nm_operation(self, ND_EQUAL, nm_operation(self, ND_ADD, first, trips), counter);
        nm_node *body = nm_block(self);
        nm_add(self, body, lower_block(self, loop->d));
        nm_update(self, body, trips, ND_ADD, nm_number(self, 1));
        nm_add_if(self, block,
                  nm_operation(self, ND_AND, is_next, nm_operation(self, ND_LESS_EQUAL, counter, to)), body,
                  NULL);
    }
    nm_add_check(self, block, nm_operation(self, ND_LESS_EQUAL, nm_operation(self, ND_ADD, first, trips), to),
                 "CR_FAULT_INDEX");
}

static void lower_from(nm_lowering *self, const nm_node *node, nm_node *block)
{
    nm_node **counter = &self->counters[node->symbol->id];
    *counter = NULL;
    nm_node *from = nm_lower_expression(self, node->a), *to = nm_lower_expression(self, node->b);
    nm_node *by = node->c ? nm_lower_expression(self, node->c) : nm_number(self, 1.0);
    double first = 0.0, last = 0.0, step = 1.0;
    bool known = nm_constant_value(from, &first) && nm_constant_value(to, &last) &&
                 nm_constant_value(by, &step) && step >= 1.0;
    double trips = known ? fmax(floor((last - first) / step) + 1.0, 0.0) : INFINITY;
    bool needed = has_equations(node->d);
    if (needed && !known && !nm_contains(node->d, ND_EQUATION) && nm_constant_value(by, &step) &&
        step == 1.0) {
        unroll_reactions(self, node, from, to, block);
        return;
    }
    if (needed && !(trips <= NM_MAX_UNKNOWNS))
        refuse_loop(self, node);
    bool wanted =
        trips <= MAX_TRIPS && trips * self->copies <= MAX_COPIES && !nm_contains(node->d, ND_VERBATIM);
    if (!needed && !wanted) {
        nm_node *loop = nm_add(self, block, nm_operation(self, ND_FROM, from, to));
        loop->symbol = node->symbol;
        loop->c = by;
        loop->d = lower_block(self, node->d);
        return;
    }
    int copies = self->copies;
    self->copies = (int)fmin(trips * copies, MAX_COPIES + 1);
    for (int trip = 0; trip < (int)trips; trip++) {
        *counter = nm_number(self, first + trip * step);
        nm_add(self, block, lower_block(self, node->d));
    }
    self->copies = copies;
}

/* Arms a WATCH. The first WATCH statement that an event runs switches all others off. A condition that is
 * already true must become false before it can fire. As in nocmodl's code, the test reloads v. */
static void lower_watch(nm_lowering *self, const nm_node *node, nm_node *block)
{
    const nmodl_module *module = self->module;
    nm_node *clear = nm_block(self), *cleared = nm_read(self, self->watches_cleared);
    for (int k = 0; k < module->watches.count; k++)
        nm_assign(self, clear, nm_element(self, module->watch, k), nm_number(self, WATCH_OFF));
    nm_assign(self, clear, cleared, nm_number(self, 1.0));
    nm_add_if(self, block, nm_operation(self, ND_NOT, cleared, NULL), clear, NULL);
    nm_load_voltage(self, block);
    nm_node *holds = nm_operation(self, ND_GREATER_EQUAL, nm_lower_expression(self, node->a),
                                  nm_number(self, -WATCH_TOLERANCE));
    nm_assign(self, block, nm_element(self, module->watch, node->number),
              nm_select(self, holds, nm_number(self, WATCH_TRIGGERED), nm_number(self, WATCH_ARMED)));
    nm_assign(self, block, nm_element(self, module->watch_flag, node->number), nm_number(self, node->value));
}

static void lower_for_netcons(nm_lowering *self, const nm_node *node, nm_node *block)
{
    if (self->in_connections)
        nm_fail(self->context, NMODL_UNSUPPORTED, node->at,
                "one FOR_NETCONS inside another is not supported");
    self->in_connections = true;
    nm_add(self, block, nm_operation(self, ND_FOR_NETCONS, lower_block(self, node->a), NULL));
    self->in_connections = false;
}

static void lower_verbatim(nm_lowering *self, const nm_node *node, nm_node *block)
{
    const nm_verbatim *code = node->verbatim;
    if (code->empty)
        return;
    nm_push_once(self->context, &self->program->verbatims, code);
    nm_add(self, block, (nm_node *)node);
    for (int k = 0; k < code->calls.count; k++)
        nm_lower_routine(self, code->calls.items[k]);
}

static void lower_statement(nm_lowering *self, const nm_node *node, nm_node *block)
{
    descend(self, node->at);
    switch (node->kind) {
    case ND_BLOCK:
        nm_add(self, block, lower_block(self, node));
        break;
    case ND_ASSIGN:
        nm_assign(self, block, nm_lower_target(self, node->a), nm_lower_expression(self, node->b));
        break;
    case ND_CALL:
        nm_lower_call_statement(self, node, block);
        break;
    case ND_IF:
        lower_if(self, node, block);
        break;
    case ND_WHILE:
        if (has_equations(node->b))
            refuse_loop(self, node);
        nm_add(self, block, nm_operation(self, ND_WHILE, nm_lower_expression(self, node->a), NULL))->b =
            lower_block(self, node->b);
        break;
    case ND_FROM:
        lower_from(self, node, block);
        break;
    case ND_VERBATIM:
        lower_verbatim(self, node, block);
        break;
    case ND_RETURN:
        nm_add(self, block, (nm_node *)node);
        break;
    case ND_FOR_NETCONS:
        lower_for_netcons(self, node, block);
        break;
    case ND_WATCH:
        lower_watch(self, node, block);
        break;
    case ND_SOLVE:
        nm_lower_solve(self, node, block);
        break;
    case ND_COMPARTMENT:
    case ND_DIFFUSION:
        break;
    case ND_UNSUPPORTED:
        nm_fail(self->context, NMODL_UNSUPPORTED, node->at, "%s", node->text);
    default:
        if (!self->solver)
            nm_fail(self->context, NMODL_INVALID, node->at,
                    "this block can only be run by a SOLVE statement");
        self->solver->lower(self, self->solver, node, block);
    }
    self->depth--;
}

nm_node *nm_lower_body(nm_lowering *self, const nm_function *function, nm_solver *solver)
{
    const nm_function *outer_function = self->function;
    nm_solver *outer_solver = self->solver;
    int outer_copies = self->copies;
    self->function = function;
    self->solver = solver;
    self->copies = 1;
    nm_node *body = lower_block(self, function->body);
    self->function = outer_function;
    self->solver = outer_solver;
    self->copies = outer_copies;

    nm_list *items = &body->items;
    const nm_node *last = items->count ? items->items[items->count - 1] : NULL;
    if (last && last->kind == ND_RETURN && function->kind != FN_FUNCTION && !nm_contains(body, ND_VERBATIM))
        items->count--;
    return body;
}

const nm_function *nm_lower_routine(nm_lowering *self, const nm_function *function)
{
    nm_function **lowered = &self->program->lowered[function->id];
    if (*lowered)
        return *lowered;
    bool is_named = function->kind <= FN_DISCRETE;
    if (is_named)
        nm_verbatim_refuse_macro(self->context, self->module, function->name, function->at);
    const char *name = is_named ? nm_format(self->context, "f_%s", function->name)
                                : nm_format(self->context, "%s_%d", function->name, function->id);
    nm_function *routine = *lowered = nm_make_routine(self, function, name);
    descend(self, function->at);
    if (function->kind == FN_DISCRETE)
        nm_fail(self->context, NMODL_UNSUPPORTED, function->at,
                "DISCRETE is not supported; SOLVE a PROCEDURE");
    else if (function->kind == FN_FUNCTION_TABLE)
        nm_lower_function_table(self, function, routine);
    else if (function->table)
        nm_lower_table(self, function, routine);
    else if (function->kind == FN_DERIVATIVE && nm_takes_cnexp(self, function))
        routine->body = nm_lower_cnexp(self, function);
    else if (function->kind == FN_DERIVATIVE || function->kind == FN_KINETIC)
        routine->body = nm_lower_derivatives(self, function);
    else
        routine->body = nm_lower_body(self, function, NULL);
    self->depth--;
    return routine;
}
