/* KINETIC blocks, by nocmodl's method.
 *
 * METHOD sparse is backward Euler, solved by Newton's method with a matrix that differentiates only the mass
 * action of the reactions: neither rates nor fluxes. A CONSERVE statement takes the row of one of its states.
 * A scheme of first order gets a single pass; any other is repeated, with negative states set to zero. */
#include "nmodl_out/lower/lower.h"

static const double CONVERGED = 1e-6; /* the sum of the changes of a pass */
static const double NEGATIVE = -1e-6; /* a steady state below this is tried again */
enum { MAX_PASSES = 20, STEADY_TRIES = 7 };

/* JACOBIAN is the matrix alone, without CONSERVE. */
typedef enum { FLUXES_ONLY, DERIVATIVES, MATRIX, JACOBIAN } product;

typedef struct {
    nm_solver solver;
    const nm_function *block;
    nm_unknowns unknowns;
    nm_list conserved; /* the CONSERVE statements; the last takes row 0 */
    nm_list compartments;
    bool first_order;
    product wanted;
    nm_node *scope; /* declares the matrix */
    nm_node **matrix, **rhs;
    nm_node **before; /* the states at the start of the step */
} scheme;

static nm_symbol *symbol_of(const nm_node *term)
{
    return term->a->symbol;
}

static void add_conserved_state(nm_lowering *self, scheme *of, const nm_node *conserve)
{
    for (int k = 0; k < conserve->a->items.count; k++) {
        nm_symbol *state = symbol_of(conserve->a->items.items[k]);
        if (nm_is_solved_for(of->block, state) && !state->length &&
            nm_find(&of->unknowns.states, state) < 0) {
            nm_add_unknown(self, &of->unknowns, state);
            return;
        }
    }
    nm_fail(self->context, NMODL_INVALID, conserve->at,
            "CONSERVE needs a scalar STATE that no later CONSERVE statement has taken");
}

static bool is_first_order(const scheme *of, const nm_node *side)
{
    for (int k = 0; side && k < side->items.count; k++) {
        const nm_node *term = side->items.items[k];
        if (nm_is_solved_for(of->block, symbol_of(term)) && (side->items.count > 1 || term->number > 1))
            return false;
    }
    return true;
}

static bool accumulates(const nm_node *node)
{
    if (node && node->kind == ND_ASSIGN && node->a->symbol->kind == SY_VARIABLE &&
        nm_mentions(node->b, node->a->symbol))
        return true;
    for (int k = 0; node && k < nm_child_count(node); k++)
        if (accumulates(nm_child(node, k)))
            return true;
    return false;
}

/* NEURON evaluates the rates a few more times in whichever instance first builds the matrix. */
static void refuse_rates_with_effects(nm_lowering *self, const nm_node *reaction)
{
    nm_reach rates = nm_reach_begin(self->module, self->context);
    nm_reach_node(&rates, reaction);
    bool counts = rates.builtins >> BI_RANDOM & 1;
    for (int k = 0; k < self->module->functions.count; k++)
        counts |=
            rates.calls[k] && accumulates(((const nm_function *)self->module->functions.items[k])->body);
    if (counts)
        nm_fail(
            self->context, NMODL_UNSUPPORTED, reaction->at,
            "a rate of this reaction draws a random number or counts its calls, whose number in NEURON is "
            "an accident; compute the rate in a statement of its own");
}

static scheme read_scheme(nm_lowering *self, const nm_function *block)
{
    scheme of = {.block = block, .first_order = true};
    nm_list terms = {0}, states = {0}, reactions = {0};
    self->at = block->at;
    nm_gather(self, block->body, ND_CONSERVE, &of.conserved);
    nm_gather(self, block->body, ND_COMPARTMENT, &of.compartments);
    nm_gather(self, block->body, ND_REACTION, &reactions);
    nm_gather(self, block->body, ND_TERM, &terms);
    for (int k = of.conserved.count - 1; k >= 0; k--)
        add_conserved_state(self, &of, of.conserved.items[k]);
    for (int k = 0; k < terms.count; k++)
        if (nm_is_solved_for(block, symbol_of(terms.items[k])))
            nm_push_once(self->context, &states, symbol_of(terms.items[k]));
    nm_add_sorted_unknowns(self, &of.unknowns, &states);
    if (!states.count)
        nm_fail(self->context, NMODL_INVALID, block->at, "this KINETIC block has no reaction of a STATE");
    for (int k = 0; k < reactions.count; k++) {
        const nm_node *reaction = reactions.items[k];
        refuse_rates_with_effects(self, reaction);
        of.first_order &= is_first_order(&of, reaction->a) && is_first_order(&of, reaction->b);
    }
    return of;
}

nm_unknowns nm_kinetic_unknowns(nm_lowering *self, const nm_function *block)
{
    return read_scheme(self, block).unknowns;
}

/* The index of a term's unknown; -1 if it is not solved for. */
static int unknown_of(nm_lowering *self, const scheme *of, const nm_node *term)
{
    if (!nm_is_solved_for(of->block, symbol_of(term)))
        return -1;
    int element = nm_known_element(nm_lower_expression(self, term->a));
    if (element < 0)
        nm_fail(
            self->context, NMODL_UNSUPPORTED, term->a->at,
            "the index of a STATE in a reaction must be a constant or a FROM counter, and within the array");
    return nm_first_unknown(&of->unknowns, symbol_of(term)) + element;
}

/* The volume of an unknown, from the last COMPARTMENT statement that names it; NULL if none does. */
static nm_node *volume_of(nm_lowering *self, const scheme *of, int unknown)
{
    const nm_node *state = of->unknowns.elements.items[unknown];
    for (int k = of->compartments.count - 1; k >= 0; k--) {
        const nm_node *compartment = of->compartments.items[k];
        if (nm_find(&compartment->names, state->symbol) >= 0)
            return nm_lower_at(self, compartment, nm_known_element(state));
    }
    return NULL;
}

static nm_node *scaled(nm_lowering *self, nm_node *value, nm_node *factor)
{
    return factor ? nm_operation(self, ND_MULTIPLY, value, factor) : value;
}

static nm_node *count_of(nm_lowering *self, const nm_node *term)
{
    return term->number > 1 ? nm_number(self, term->number) : NULL;
}

static nm_node *matrix_entry(nm_lowering *self, scheme *of, int row, int column)
{
    nm_node **entry = &of->matrix[row * of->unknowns.elements.count + column];
    if (!*entry)
        *entry =
            nm_read(self, nm_temporary(self, of->scope, nm_format(self->context, "a%d_%d", row, column), 0));
    return *entry;
}

/* rate * reactants, with one factor of `omitted` left out. */
static nm_node *mass_action(nm_lowering *self, const nm_node *rate, const nm_node *side,
                            const nm_node *omitted)
{
    if (!rate)
        return nm_number(self, 0.0);
    nm_node *flux = nm_lower_expression(self, rate);
    if (omitted && omitted->number > 1)
        flux = nm_paste_factor(self, flux, count_of(self, omitted));
    for (int k = 0; k < side->items.count; k++) {
        const nm_node *term = side->items.items[k];
        for (int power = term->number - (term == omitted); power > 0; power--)
            flux = nm_paste_factor(self, flux, nm_lower_expression(self, term->a));
    }
    return flux;
}

/* Adds `value` times each term's count to the rows of a side: to `column`, or with -1 to the right-hand side.
 */
static void spread(nm_lowering *self, scheme *of, const nm_node *side, int column, nm_node_kind kind,
                   nm_node *value, nm_node *block)
{
    int first_row = of->wanted == MATRIX ? of->conserved.count : 0;
    for (int k = 0; side && of->wanted != FLUXES_ONLY && k < side->items.count; k++) {
        const nm_node *term = side->items.items[k];
        int row = unknown_of(self, of, term);
        if (row >= first_row)
            nm_update(self, block, column < 0 ? of->rhs[row] : matrix_entry(self, of, row, column), kind,
                      scaled(self, value, count_of(self, term)));
    }
}

static void differentiate(nm_lowering *self, scheme *of, const nm_node *reaction, bool forward,
                          nm_node *block)
{
    const nm_node *side = forward ? reaction->a : reaction->b;
    for (int k = 0; side && k < side->items.count; k++) {
        const nm_node *term = side->items.items[k];
        int column = unknown_of(self, of, term);
        if (column < 0)
            continue;
        nm_node *derivative =
            nm_save(self, block, "slope", mass_action(self, forward ? reaction->c : reaction->d, side, term));
        spread(self, of, reaction->a, column, forward ? ND_ADD : ND_SUBTRACT, derivative, block);
        spread(self, of, reaction->b, column, forward ? ND_SUBTRACT : ND_ADD, derivative, block);
    }
}

static void lower_conserve(nm_lowering *self, scheme *of, const nm_node *conserve, nm_node *block)
{
    int row = of->conserved.count - 1 - nm_find(&of->conserved, conserve);
    nm_assign(self, block, of->rhs[row], nm_lower_expression(self, conserve->c));
    for (int k = 0; k < conserve->a->items.count; k++) {
        const nm_node *term = conserve->a->items.items[k];
        int column = unknown_of(self, of, term);
        if (column < 0)
            nm_fail(self->context, NMODL_INVALID, term->at,
                    "CONSERVE can only name STATEs that are solved for");
        nm_node *volume = volume_of(self, of, column);
        nm_node *amount =
            scaled(self, scaled(self, of->unknowns.elements.items[column], volume), count_of(self, term));
        nm_assign(self, block, matrix_entry(self, of, row, column),
                  scaled(self, nm_number(self, term->number), volume));
        nm_update(self, block, of->rhs[row], ND_SUBTRACT, amount);
    }
}

static void lower_flux(nm_lowering *self, scheme *of, const nm_node *flux, nm_node *block)
{
    if (of->wanted == JACOBIAN)
        return;
    nm_node *backward = nm_read(self, of->block->b_flux);
    int row = unknown_of(self, of, flux->a->items.items[0]);
    if (row < 0 || (of->wanted == MATRIX && row < of->conserved.count))
        nm_fail(self->context, NMODL_INVALID, flux->at,
                "a flux needs a STATE that is solved for and not conserved");
    nm_assign(self, block, nm_read(self, of->block->f_flux), nm_number(self, 0.0));
    nm_assign(self, block, backward, nm_number(self, 0.0));
    nm_assign(self, block, backward, nm_lower_expression(self, flux->c));
    spread(self, of, flux->a, -1, ND_ADD, backward, block);
}

static void lower_reaction(nm_lowering *self, nm_solver *solver, const nm_node *statement, nm_node *block)
{
    scheme *of = (scheme *)solver;
    if (of->wanted == JACOBIAN && statement->kind == ND_REACTION) {
        differentiate(self, of, statement, true, block);
        differentiate(self, of, statement, false, block);
    } else if (statement->kind == ND_FLUX) {
        lower_flux(self, of, statement, block);
    } else if (statement->kind == ND_REACTION) {
        nm_node *forward = nm_read(self, of->block->f_flux), *backward = nm_read(self, of->block->b_flux);
        nm_assign(self, block, forward, mass_action(self, statement->c, statement->a, NULL));
        nm_assign(self, block, backward, mass_action(self, statement->d, statement->b, NULL));
        nm_node *net = nm_operation(self, ND_SUBTRACT, forward, backward);
        spread(self, of, statement->a, -1, ND_SUBTRACT, net, block);
        spread(self, of, statement->b, -1, ND_ADD, net, block);
        if (of->wanted == MATRIX) {
            differentiate(self, of, statement, true, block);
            differentiate(self, of, statement, false, block);
        }
    } else if (statement->kind != ND_CONSERVE) {
        nm_fail(self->context, NMODL_INVALID, statement->at, "a KINETIC block cannot hold this equation");
    } else if (of->wanted == MATRIX) {
        lower_conserve(self, of, statement, block);
    }
}

/* Begins a block that declares the scheme's LOCALs. They come first because volumes may name them. */
static nm_node *open_scheme(nm_lowering *self, scheme *of, product wanted)
{
    const nm_list *locals = &of->block->body->names;
    nm_node *block = nm_block(self);
    nm_push(self->context, &block->names, of->block->f_flux);
    nm_push(self->context, &block->names, of->block->b_flux);
    for (int k = 0; k < locals->count; k++)
        nm_push(self->context, &block->names, locals->items[k]);
    of->wanted = wanted;
    of->solver = (nm_solver){lower_reaction, 0};
    of->rhs = NM_NEW(self->context, nm_node *, of->unknowns.elements.count);
    return block;
}

static void add_reactions(nm_lowering *self, scheme *of, nm_node *block)
{
    nm_node *body = nm_add(self, block, nm_lower_body(self, of->block, &of->solver));
    int hoisted = of->block->body->names.count;
    if (hoisted)
        body->names =
            (nm_list){body->names.items + hoisted, body->names.count - hoisted, body->names.count - hoisted};
}

nm_node *nm_lower_kinetic_derivatives(nm_lowering *self, const nm_function *kinetic)
{
    scheme of = read_scheme(self, kinetic);
    nm_node *block = open_scheme(self, &of, DERIVATIVES);
    for (int k = 0; k < of.unknowns.elements.count; k++) {
        of.rhs[k] = nm_derivative_of(self, of.unknowns.elements.items[k]);
        nm_assign(self, block, of.rhs[k], nm_number(self, 0.0));
    }
    add_reactions(self, &of, block);
    for (int k = 0; k < of.unknowns.elements.count; k++) {
        nm_node *volume = volume_of(self, &of, k);
        if (volume)
            nm_update(self, block, of.rhs[k], ND_DIVIDE, volume);
    }
    return block;
}

/* One step of Newton's method, `alone` if it is the only one. The changes are left in of->rhs. */
static nm_node *newton_pass(nm_lowering *self, scheme *of, bool alone)
{
    int n = of->unknowns.elements.count;
    nm_node *block = of->scope = open_scheme(self, of, MATRIX);
    of->matrix = NM_NEW(self->context, nm_node *, n * n);
    nm_node *rate =
        nm_save(self, block, "rate",
                nm_operation(self, ND_DIVIDE, nm_number(self, 1.0), nm_read(self, self->module->dt)));
    for (int k = 0; k < n; k++) {
        of->rhs[k] = nm_read(self, nm_temporary(self, block, nm_format(self->context, "b%d", k), 0));
        nm_node *diagonal = matrix_entry(self, of, k, k);
        if (k < of->conserved.count)
            continue;
        nm_node *volume = volume_of(self, of, k);
        nm_node *lag = nm_operation(self, ND_SUBTRACT, of->before[k], of->unknowns.elements.items[k]);
        nm_assign(self, block, of->rhs[k],
                  alone ? nm_number(self, 0.0) : scaled(self, scaled(self, rate, lag), volume));
        nm_assign(self, block, diagonal, scaled(self, rate, volume));
    }
    add_reactions(self, of, block);
    nm_eliminate(self, n, of->matrix, of->rhs, block);
    for (int k = 0; k < n; k++)
        nm_update(self, block, of->unknowns.elements.items[k], ND_ADD, of->rhs[k]);
    return block;
}

nm_node *nm_lower_kinetic_solve(nm_lowering *self, const nm_function *kinetic)
{
    scheme of = read_scheme(self, kinetic);
    int n = of.unknowns.elements.count;
    nm_node *block = of.scope = open_scheme(self, &of, JACOBIAN);
    of.matrix = NM_NEW(self->context, nm_node *, n * n);
    nm_node *rate =
        nm_save(self, block, "rate",
                nm_operation(self, ND_DIVIDE, nm_number(self, 1.0), nm_read(self, self->module->dt)));
    for (int k = 0; k < n; k++) {
        nm_node *diagonal = matrix_entry(self, &of, k, k);
        of.rhs[k] = nm_derivative_of(self, of.unknowns.elements.items[k]);
        nm_assign(self, block, diagonal, scaled(self, rate, volume_of(self, &of, k)));
        nm_update(self, block, of.rhs[k], ND_MULTIPLY, diagonal);
    }
    add_reactions(self, &of, block);
    nm_eliminate(self, n, of.matrix, of.rhs, block);
    return block;
}

static void repeat_passes(nm_lowering *self, scheme *of, nm_node *block)
{
    nm_node *zero = nm_number(self, 0.0), *max = nm_number(self, MAX_PASSES + 1);
    nm_node *error = nm_save(self, block, "error", nm_number(self, 1.0));
    nm_node *passes = nm_save(self, block, "passes", zero);
    nm_node *pass = newton_pass(self, of, false);
    nm_assign(self, pass, error, zero);
    for (int k = 0; k < of->unknowns.elements.count; k++) {
        nm_node *state = of->unknowns.elements.items[k];
        nm_assign(self, pass, state, nm_select(self, nm_operation(self, ND_LESS, state, zero), zero, state));
        nm_update(self, pass, error, ND_ADD, nm_call_builtin(self, "fabs", 1, &of->rhs[k]));
    }
    nm_update(self, pass, passes, ND_ADD, nm_number(self, 1.0));
    nm_node *goes_on =
        nm_operation(self, ND_AND, nm_operation(self, ND_GREATER, error, nm_number(self, CONVERGED)),
                     nm_operation(self, ND_LESS_EQUAL, passes, max));
    nm_add(self, block, nm_operation(self, ND_WHILE, goes_on, pass))->number = 1;
    nm_add_check(self, block, nm_operation(self, ND_GREATER, passes, max), "CR_FAULT_NO_CONVERGENCE");
}

/* One backward Euler step. Like scopmath, it ends by running the block once more, so that what the block
 * assigns belongs to the new states. */
static nm_node *implicit_step(nm_lowering *self, scheme *of, bool single)
{
    int n = of->unknowns.elements.count;
    nm_node *block = nm_block(self);
    of->before = NM_NEW(self->context, nm_node *, n);
    for (int k = 0; k < n; k++) {
        nm_node *state = of->unknowns.elements.items[k];
        of->before[k] = nm_derivative_of(self, state);
        nm_assign(self, block, of->before[k], state);
    }
    if (single)
        nm_add(self, block, newton_pass(self, of, true));
    else
        repeat_passes(self, of, block);
    add_reactions(self, of, nm_add(self, block, open_scheme(self, of, FLUXES_ONLY)));
    for (int k = 0; k < n; k++) {
        nm_node *change = nm_operation(self, ND_SUBTRACT, of->unknowns.elements.items[k], of->before[k]);
        nm_assign(self, block, of->before[k],
                  nm_operation(self, ND_DIVIDE, change, nm_read(self, self->module->dt)));
    }
    return block;
}

/* Repeats single Newton passes until no state is below NEGATIVE. */
static void approach_steady_state(nm_lowering *self, scheme *of, nm_node *block)
{
    nm_node *zero = nm_number(self, 0.0), *one = nm_number(self, 1.0);
    nm_node *negative = nm_save(self, block, "negative", one), *tries = nm_save(self, block, "tries", zero);
    nm_node *attempt = implicit_step(self, of, true);
    nm_assign(self, attempt, negative, zero);
    for (int k = 0; k < of->unknowns.elements.count; k++) {
        nm_node *state = of->unknowns.elements.items[k], *reset = nm_block(self);
        nm_assign(self, reset, state, zero);
        nm_assign(self, reset, negative, one);
        nm_add_if(self, attempt, nm_operation(self, ND_LESS, state, nm_number(self, NEGATIVE)), reset, NULL);
    }
    nm_update(self, attempt, tries, ND_ADD, one);
    nm_node *goes_on = nm_operation(self, ND_AND, negative,
                                    nm_operation(self, ND_LESS, tries, nm_number(self, STEADY_TRIES)));
    nm_add(self, block, nm_operation(self, ND_WHILE, goes_on, attempt))->number = 1;
    nm_add_check(self, block, negative, "CR_FAULT_NO_CONVERGENCE");
}

void nm_lower_sparse(nm_lowering *self, const nm_function *kinetic, bool steady, nm_node *block)
{
    scheme of = read_scheme(self, kinetic);
    if (steady && !of.first_order)
        approach_steady_state(self, &of, block);
    nm_add(self, block, implicit_step(self, &of, of.first_order && !steady));
}
