/* METHOD cnexp: x' = a x + b becomes x = x + (1 - exp(a dt)) (-b / a - x), one equation after the other.
 *
 * The terms a and b are built by nocmodl's rules, which simplify nothing but zeros, so that the exact
 * arithmetic gives its bits. */
#include "nmodl_out/lower/lower.h"

#include <string.h>

/* An expression split as a x + b, where x is the state. NULL stands for zero. */
typedef struct {
    nm_node *derivative; /* the derivative by the state */
    nm_node *a, *b;      /* meaningless if `nonlinear` */
} parts;

typedef struct {
    nm_lowering *lowering;
    const nm_symbol *state;
    bool unsolvable; /* the state is in a denominator or an argument */
    bool nonlinear;  /* the state is in both factors of a product */
} splitter;

static nm_node *product(nm_lowering *self, nm_node_kind kind, nm_node *a, nm_node *b)
{
    return a && b ? nm_operation(self, kind, a, b) : NULL;
}

static parts split(splitter *by, nm_node *node)
{
    nm_lowering *self = by->lowering;
    if (node->kind == ND_VARIABLE && node->symbol == by->state)
        return (parts){nm_number(self, 1.0), nm_number(self, 1.0), NULL};
    if (node->kind != ND_NEGATE && (node->kind < ND_ADD || node->kind > ND_DIVIDE)) {
        by->unsolvable |= nm_mentions(node, by->state);
        return (parts){NULL, NULL, node->kind == ND_NUMBER && node->value == 0.0 ? NULL : node};
    }
    bool negates = node->kind == ND_NEGATE;
    parts x = negates ? (parts){0} : split(by, node->a), y = split(by, negates ? node->a : node->b);
    if (node->kind == ND_DIVIDE) {
        by->unsolvable |= y.derivative != NULL;
        return (parts){product(self, ND_DIVIDE, x.derivative, node->b),
                       product(self, ND_DIVIDE, x.a, node->b), product(self, ND_DIVIDE, x.b, node->b)};
    }
    if (node->kind == ND_MULTIPLY) {
        by->nonlinear |= x.a && y.a;
        return (parts){nm_sum(self, ND_ADD, product(self, ND_MULTIPLY, x.derivative, node->b),
                              product(self, ND_MULTIPLY, node->a, y.derivative)),
                       x.a ? product(self, ND_MULTIPLY, x.a, y.b) : product(self, ND_MULTIPLY, x.b, y.a),
                       product(self, ND_MULTIPLY, x.b, y.b)};
    }
    nm_node_kind kind = negates ? ND_SUBTRACT : node->kind;
    return (parts){nm_sum(self, kind, x.derivative, y.derivative), nm_sum(self, kind, x.a, y.a),
                   nm_sum(self, kind, x.b, y.b)};
}

/* Strips the factors that do not contain the state, since they cancel in -b / a. */
static nm_node *without_factors(nm_node *node, const nm_symbol *state)
{
    for (;;) {
        if (node->kind == ND_NEGATE || node->kind == ND_DIVIDE ||
            (node->kind == ND_MULTIPLY && !nm_mentions(node->b, state)))
            node = node->a;
        else if (node->kind == ND_MULTIPLY && !nm_mentions(node->a, state))
            node = node->b;
        else
            return node;
    }
}

static nm_node *or_zero(nm_lowering *self, nm_node *node)
{
    return node ? node : nm_number(self, 0.0);
}

/* With `exact`, the formula has all of nocmodl's terms, and so makes the same calls. */
static nm_node *advanced(nm_lowering *self, nm_node *state, nm_node *rate, bool exact)
{
    splitter by = {self, state->symbol, false, false};
    parts whole = split(&by, rate);
    nm_node *dt = nm_read(self, self->module->dt);
    if (!whole.derivative)
        return nm_operation(self, ND_ADD, state, nm_operation(self, ND_MULTIPLY, dt, or_zero(self, whole.b)));
    nm_node *exponent = nm_operation(self, ND_MULTIPLY, dt, whole.derivative);
    nm_node *decay = nm_call_builtin(self, "exp", 1, &exponent);
    if (!exact && (by.nonlinear || !whole.b))
        return nm_operation(self, ND_MULTIPLY, decay, state);

    nm_node *gap = nm_operation(self, ND_NEGATE, state, NULL); /* nocmodl drops b if nonlinear */
    if (!by.nonlinear) {
        parts core = exact ? whole : split(&by, without_factors(rate, state->symbol));
        nm_node *negated = nm_operation(self, ND_NEGATE, or_zero(self, core.b), NULL);
        gap = nm_operation(self, ND_SUBTRACT, nm_operation(self, ND_DIVIDE, negated, or_zero(self, core.a)),
                           state);
    }
    nm_node *share = nm_operation(self, ND_SUBTRACT, nm_number(self, 1.0), decay);
    return nm_operation(self, ND_ADD, state, nm_operation(self, ND_MULTIPLY, share, gap));
}

static void lower_ode(nm_lowering *self, nm_solver *solver, const nm_node *ode, nm_node *block)
{
    (void)solver;
    nm_node target = *ode->a;
    target.symbol = ode->a->symbol->state;
    if (!(target.symbol->flags & NM_STATE))
        nm_fail(self->context, NMODL_INVALID, ode->at, "%s has a derivative; declare it in STATE",
                target.symbol->name);
    nm_node *state = nm_lower_target(self, &target);
    nm_reach calls = nm_reach_begin(self->module, self->context);
    nm_reach_node(&calls, ode->b);
    bool exact = self->program->request->exact || nm_has_effects(&calls) || nm_writes_variables(&calls);
    nm_assign(self, block, state, advanced(self, state, nm_lower_expression(self, ode->b), exact));
}

static nm_node *with_shifted_state(nm_lowering *self, nm_node *node, const nm_symbol *state)
{
    if (!node || !nm_mentions(node, state))
        return node;
    if (node->kind == ND_VARIABLE && node->symbol == state)
        return nm_operation(self, ND_ADD, node, nm_number(self, 0.001));
    nm_node *copy = NM_NEW(self->context, nm_node, 1);
    *copy = *node;
    copy->a = with_shifted_state(self, node->a, state);
    copy->b = with_shifted_state(self, node->b, state);
    copy->c = with_shifted_state(self, node->c, state);
    copy->items = (nm_list){0};
    for (int k = 0; k < node->items.count; k++)
        nm_push(self->context, &copy->items, with_shifted_state(self, node->items.items[k], state));
    return nm_measure(self->context, copy);
}

/* df/dx of an equation with the given right-hand side. Where nocmodl's rules give none, it is a difference
 * over 0.001. */
static nm_node *slope_of(nm_lowering *self, const nm_node *ode, nm_node *rate)
{
    if (ode->kind != ND_ODE || ode->a->a)
        nm_fail(self->context, NMODL_UNSUPPORTED, ode->at, "this is no differential equation of a scalar");
    splitter by = {self, ode->a->symbol->state, false, false};
    nm_node *slope = or_zero(self, split(&by, rate).derivative);
    if (!by.unsolvable)
        return slope;
    return nm_operation(self, ND_DIVIDE,
                        nm_operation(self, ND_SUBTRACT, with_shifted_state(self, rate, by.state), rate),
                        nm_number(self, 0.001));
}

/* Divides a derivative by 1 - dt df/dx. */
static void lower_diagonal(nm_lowering *self, nm_solver *solver, const nm_node *ode, nm_node *block)
{
    (void)solver;
    nm_node *slope = slope_of(self, ode, nm_lower_expression(self, ode->b));
    nm_node *change = nm_operation(self, ND_MULTIPLY, nm_read(self, self->module->dt), slope);
    nm_update(self, block, nm_lower_target(self, ode->a), ND_DIVIDE,
              nm_operation(self, ND_SUBTRACT, nm_number(self, 1.0), change));
}

typedef struct {
    nm_solver solver;
    nm_node *before, *after; /* the statements around the block's own */
    nm_symbol **slopes;      /* by the id of a STATE */
} sloped_system;

static void lower_with_slope(nm_lowering *self, nm_solver *solver, const nm_node *ode, nm_node *block)
{
    sloped_system *system = (sloped_system *)solver;
    nm_symbol *state = ode->a->symbol->state, **slope = &system->slopes[state->id];
    if (!*slope) {
        *slope = nm_temporary(self, system->before, "slope", 0);
        nm_assign(self, system->before, nm_read(self, *slope), nm_number(self, 0.0));
        nm_assign(self, system->after, nm_read(self, state), nm_read(self, *slope));
    }
    nm_node *rate = nm_lower_expression(self, ode->b);
    nm_assign(self, block, nm_read(self, *slope), slope_of(self, ode, rate));
    nm_assign(self, block, nm_lower_target(self, ode->a), rate);
}

nm_node *nm_lower_with_slopes(nm_lowering *self, const nm_function *block)
{
    sloped_system system = {{lower_with_slope, 0},
                            nm_block(self),
                            nm_block(self),
                            NM_NEW(self->context, nm_symbol *, self->module->symbols.count)};
    nm_node *own = nm_lower_body(self, block, &system.solver);
    nm_add(self, system.before, own);
    nm_add(self, system.before, system.after);
    return system.before;
}

nm_node *nm_lower_diagonal_solve(nm_lowering *self, const nm_function *block)
{
    nm_solver solver = {lower_diagonal, 0};
    return nm_lower_body(self, block, &solver);
}

static bool asks_for_cnexp(const nm_list *solves, const nm_function *block)
{
    for (int k = 0; k < solves->count; k++) {
        const nm_node *solve = solves->items[k];
        if (solve->symbol->function == block && solve->text && strcmp(solve->text, "cnexp") == 0)
            return true;
    }
    return false;
}

bool nm_takes_cnexp(nm_lowering *self, const nm_function *block)
{
    nm_list odes = {0}, solves = nm_all_solves(self);
    if (!asks_for_cnexp(&solves, block))
        return false;
    nm_gather(self, block->body, ND_ODE, &odes);
    for (int k = 0; k < odes.count; k++) {
        const nm_node *ode = odes.items[k];
        splitter by = {self, ode->a->symbol->state, false, false};
        split(&by, ode->b);
        if (by.unsolvable)
            return false;
    }
    return !nm_contains(block->body, ND_EQUATION);
}

nm_node *nm_lower_cnexp(nm_lowering *self, const nm_function *block)
{
    nm_solver solver = {lower_ode, 0};
    return nm_lower_body(self, block, &solver);
}
