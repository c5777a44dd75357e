/* Lowers LINEAR, NONLINEAR and derivimplicit blocks to small dense systems (ND_SIMEQ and ND_NEWTON), which
 * mechanisms/solvers.h solves. */
#include "nmodl_out/lower/lower.h"

typedef struct {
    nm_solver solver;
    const nm_function *system;
    nm_unknowns unknowns;
    nm_symbol *array; /* the residuals, or the augmented matrix; NULL if only derivatives are wanted */
} equations;

static bool is_unknown(const equations *set, const nm_node *node)
{
    return node->kind == ND_VARIABLE && nm_is_solved_for(set->system, node->symbol);
}

static nm_list unknowns_in(nm_lowering *self, const equations *set, const nm_node *node)
{
    nm_list variables = {0}, found = {0};
    nm_gather(self, node, ND_VARIABLE, &variables);
    for (int k = 0; k < variables.count; k++)
        if (is_unknown(set, variables.items[k]))
            nm_push(self->context, &found, variables.items[k]);
    return found;
}

/* The STATEs in the block's `~` equations, in order of first appearance. */
static nm_list states_of_equations(nm_lowering *self, const equations *set)
{
    nm_list written = {0}, states = {0};
    nm_gather(self, set->system->body, ND_EQUATION, &written);
    for (int k = 0; k < written.count; k++) {
        nm_list found = unknowns_in(self, set, written.items[k]);
        for (int j = 0; j < found.count; j++)
            nm_push_once(self->context, &states, ((const nm_node *)found.items[j])->symbol);
    }
    return states;
}

static int size_of(nm_lowering *self, const equations *set)
{
    int n = set->unknowns.elements.count;
    if (!n || n > NM_MAX_DENSE)
        nm_fail(self->context, n ? NMODL_UNSUPPORTED : NMODL_INVALID, set->system->at,
                "this block must have from 1 to %d unknown STATEs", NM_MAX_DENSE);
    return n;
}

static _Noreturn void refuse_count(nm_lowering *self, const equations *set)
{
    nm_fail(self->context, NMODL_INVALID, set->system->at,
            "this block has %d unknown STATEs, and needs as many equations", set->unknowns.elements.count);
}

/* The row of an equation: a new one, except that ~+ continues the last. */
static int row_of(nm_lowering *self, equations *set, const nm_node *equation)
{
    set->solver.equations += !equation->number;
    if (!set->solver.equations || set->solver.equations > set->unknowns.elements.count)
        refuse_count(self, set);
    return set->solver.equations - 1;
}

static void lower_residual(nm_lowering *self, nm_solver *solver, const nm_node *statement, nm_node *block)
{
    equations *set = (equations *)solver;
    if (statement->kind == ND_ODE) {
        nm_assign(self, block, nm_lower_target(self, statement->a), nm_lower_expression(self, statement->b));
        return;
    }
    if (!set->array)
        nm_fail(self->context, NMODL_UNSUPPORTED, statement->at,
                "a DERIVATIVE block with '~' equations needs METHOD derivimplicit");
    nm_node *residual = nm_element(self, set->array, row_of(self, set, statement));
    nm_node *left = nm_operation(self, ND_NEGATE, nm_lower_expression(self, statement->a), NULL);
    nm_node *value = nm_paste_left(self, ND_ADD, left, nm_lower_expression(self, statement->b));
    nm_assign(self, block, residual, statement->number ? nm_operation(self, ND_ADD, residual, value) : value);
}

nm_node *nm_lower_derivatives(nm_lowering *self, const nm_function *system)
{
    equations set = {.solver = {lower_residual, 0}, .system = system};
    return system->kind == FN_KINETIC ? nm_lower_kinetic_derivatives(self, system)
                                      : nm_lower_body(self, system, &set.solver);
}

const nm_function *nm_derivative_form(nm_lowering *self, const nm_function *system)
{
    nm_function **form = &self->derivative_forms[system->id];
    if (!*form) {
        *form = nm_make_routine(self, system, nm_format(self->context, "derive_%s", system->name));
        (*form)->body = nm_lower_derivatives(self, system);
    }
    return *form;
}

static nm_node *add_system(nm_lowering *self, nm_node_kind kind, const equations *set, nm_node *body,
                           nm_node *block)
{
    if (set->solver.equations != set->unknowns.elements.count)
        refuse_count(self, set);
    nm_node *node = nm_add(self, block, nm_operation(self, kind, body, NULL));
    node->items = set->unknowns.elements;
    node->symbol = set->array;
    return node;
}

void nm_lower_nonlinear(nm_lowering *self, const nm_function *system, nm_node *block)
{
    equations set = {.solver = {lower_residual, 0}, .system = system};
    nm_list states = states_of_equations(self, &set);
    nm_add_sorted_unknowns(self, &set.unknowns, &states);
    set.array = nm_temporary(self, block, "residual", size_of(self, &set));
    add_system(self, ND_NEWTON, &set, nm_lower_body(self, system, &set.solver), block);
}

/* Backward Euler: x' - (x - x_before) / dt = 0. */
void nm_lower_implicit(nm_lowering *self, const nm_function *system, const nm_unknowns *states,
                       nm_node *block)
{
    equations set = {.solver = {lower_residual, 0}, .system = system};
    nm_list all = states_of_equations(self, &set);
    bool is_mixed = nm_contains(system->body, ND_EQUATION);
    for (int k = 0; k < states->states.count; k++)
        nm_push(self->context, &all, states->states.items[k]);
    nm_add_sorted_unknowns(self, &set.unknowns, &all);
    set.array = nm_temporary(self, block, "residual", size_of(self, &set));

    nm_node *body = nm_block(self);
    nm_add(self, body,
           is_mixed ? nm_lower_body(self, system, &set.solver)
                    : nm_call(self, nm_derivative_form(self, system), NULL));
    for (int k = 0; k < states->elements.count; k++) {
        nm_node *state = states->elements.items[k];
        nm_node *change = nm_operation(self, ND_SUBTRACT, state, nm_save(self, block, "before", state));
        nm_node *rate = nm_operation(self, ND_DIVIDE, change, nm_read(self, self->module->dt));
        int row = row_of(self, &set, body);
        if (!is_mixed && !self->program->request->exact) /* each state's equation in its own row */
            row = nm_first_unknown(&set.unknowns, state->symbol) + nm_known_element(state);
        nm_assign(self, body, nm_element(self, set.array, row),
                  nm_operation(self, ND_SUBTRACT, nm_derivative_of(self, state), rate));
    }
    add_system(self, ND_NEWTON, &set, body, block)->number = !is_mixed;
}

/* The coefficient of `unknown` in a term: the term with 1 in its place. */
static nm_node *coefficient(nm_lowering *self, nm_node *term, const nm_node *unknown)
{
    if (term == unknown)
        return nm_number(self, 1.0);
    if (!nm_mentions(term, unknown->symbol))
        return term;
    bool is_factor = term->kind == ND_NEGATE || term->kind == ND_MULTIPLY ||
                     (term->kind == ND_DIVIDE && !nm_mentions(term->b, unknown->symbol));
    if (!is_factor)
        nm_fail(self->context, NMODL_INVALID, unknown->at,
                "in a LINEAR block a STATE can only be a factor of a term");
    return nm_operation(self, term->kind, coefficient(self, term->a, unknown),
                        term->b ? coefficient(self, term->b, unknown) : NULL);
}

static void add_terms(nm_lowering *self, equations *set, int row, nm_node *side, bool adds, nm_node *block)
{
    if (!side->bracketed && (side->kind == ND_ADD || side->kind == ND_SUBTRACT)) {
        add_terms(self, set, row, side->a, adds, block);
        add_terms(self, set, row, side->b, adds == (side->kind == ND_ADD), block);
        return;
    }
    int n = set->unknowns.elements.count, column = n;
    nm_list found = unknowns_in(self, set, side);
    if (found.count) {
        const nm_node *unknown = found.items[0];
        if (found.count > 1 || nm_known_element(unknown) < 0)
            nm_fail(self->context, NMODL_INVALID, unknown->at,
                    "a term of a LINEAR block can have one STATE, and its index must be a constant in range");
        column = nm_first_unknown(&set->unknowns, unknown->symbol) + nm_known_element(unknown);
        side = coefficient(self, side, unknown);
    }
    nm_update(self, block, nm_element(self, set->array, row * (n + 1) + column),
              adds == (column < n) ? ND_ADD : ND_SUBTRACT, side);
}

static void lower_linear_equation(nm_lowering *self, nm_solver *solver, const nm_node *equation,
                                  nm_node *block)
{
    equations *set = (equations *)solver;
    int row = row_of(self, set, equation);
    add_terms(self, set, row, nm_lower_expression(self, equation->a), false, block);
    add_terms(self, set, row, nm_lower_expression(self, equation->b), true, block);
}

void nm_lower_linear(nm_lowering *self, const nm_function *system, nm_node *block)
{
    equations set = {.solver = {lower_linear_equation, 0}, .system = system};
    nm_list states = states_of_equations(self, &set);
    for (int k = 0; k < states.count; k++)
        nm_add_unknown(self, &set.unknowns, states.items[k]);
    int n = size_of(self, &set);
    set.array = nm_temporary(self, block, "matrix", n * (n + 1));
    nm_add(self, block, nm_lower_body(self, system, &set.solver));
    add_system(self, ND_SIMEQ, &set, NULL, block);
}
