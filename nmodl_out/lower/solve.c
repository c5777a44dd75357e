/* Lowers SOLVE: picks the method, and writes out the explicit ones, euler and runge. */
#include "nmodl_out/lower/lower.h"

#include <string.h>

static bool uses(const nm_node *solve, const char *method)
{
    return solve->text && strcmp(solve->text, method) == 0;
}

static _Noreturn void refuse_method(nm_lowering *self, const nm_node *solve, const char *choices)
{
    nm_fail(self->context, NMODL_INVALID, solve->at, "%s cannot be solved %s%s; use %s", solve->symbol->name,
            !solve->text    ? "without a method"
            : solve->number ? "by STEADYSTATE "
                            : "by ",
            solve->text ? solve->text : "", choices);
}

nm_list nm_all_solves(nm_lowering *self)
{
    const nmodl_module *module = self->module;
    nm_list solves = {0};
    for (int k = 0; k < module->step_solves.count; k++)
        nm_gather(self, module->step_solves.items[k], ND_SOLVE, &solves);
    for (int k = 0; k < module->functions.count; k++)
        nm_gather(self, ((const nm_function *)module->functions.items[k])->body, ND_SOLVE, &solves);
    return solves;
}

/* Whether secondorder halves dt for all of BREAKPOINT's SOLVEs. nocmodl does so if any SOLVE in the file
 * integrates by a method other than cnexp. */
bool nm_halves_step(nm_lowering *self)
{
    nm_list solves = nm_all_solves(self);
    for (int k = 0; k < solves.count; k++) {
        const nm_node *solve = solves.items[k];
        const nm_function *system = solve->symbol->function;
        if (system &&
            (system->kind == FN_KINETIC ||
             (system->kind == FN_DERIVATIVE && !(uses(solve, "cnexp") && nm_takes_cnexp(self, system)))))
            return true;
    }
    return false;
}

nm_node *nm_derivative_of(nm_lowering *self, const nm_node *state)
{
    nm_symbol *derivative = state->symbol->derivative;
    if (derivative->kind != SY_VARIABLE || derivative->length != state->symbol->length)
        nm_fail(self->context, NMODL_INVALID, derivative->at,
                "%s is the derivative of the STATE %s; rename this", derivative->name, state->symbol->name);
    nm_node *node = nm_operation(self, ND_VARIABLE, state->a, NULL);
    node->symbol = derivative;
    return node;
}

/* The states of a DERIVATIVE block. With `repeats`, a state that has an equation in both branches of an IF is
 * listed twice, as nocmodl lists it, and so advanced twice. */
static nm_unknowns differential_unknowns(nm_lowering *self, const nm_function *system, bool repeats)
{
    nm_list odes = {0};
    nm_unknowns unknowns = {0};
    nm_gather(self, system->body, ND_ODE, &odes);
    for (int k = 0; k < odes.count; k++) {
        const nm_node *ode = odes.items[k];
        nm_symbol *state = ode->a->symbol->state;
        self->at = ode->at;
        if (repeats || nm_find(&unknowns.states, state) < 0)
            nm_add_unknown(self, &unknowns, state);
    }
    if (!odes.count)
        nm_fail(self->context, NMODL_INVALID, system->at,
                "this DERIVATIVE block has no differential equation");
    return unknowns;
}

static nm_node *times(nm_lowering *self, nm_node *factor, const nm_node *state)
{
    return nm_operation(self, ND_MULTIPLY, factor, nm_derivative_of(self, state));
}

static nm_node *over(nm_lowering *self, nm_node *value, double divisor)
{
    return nm_operation(self, ND_DIVIDE, value, nm_number(self, divisor));
}

static void add_euler_step(nm_lowering *self, const nm_unknowns *unknowns, nm_node *block)
{
    for (int k = 0; k < unknowns->elements.count; k++) {
        nm_node *state = unknowns->elements.items[k];
        nm_update(self, block, state, ND_ADD, times(self, nm_read(self, self->module->dt), state));
    }
}

/* The classical method of fourth order, with scopmath's operations. */
static void add_runge_step(nm_lowering *self, const nm_unknowns *unknowns, nm_node *evaluate, nm_node *block)
{
    int n = unknowns->elements.count;
    nm_node *h = nm_read(self, self->module->dt), *t = nm_read(self, self->module->t);
    nm_node **start = NM_NEW(self->context, nm_node *, n), **end = NM_NEW(self->context, nm_node *, n);
    nm_node *change = nm_read(self, nm_temporary(self, block, "change", 0));
    for (int stage = 0; stage < 3; stage++) {
        nm_add(self, block, evaluate);
        for (int k = 0; k < n; k++) {
            nm_node *state = unknowns->elements.items[k];
            if (stage == 0) {
                start[k] = nm_save(self, block, "start", state);
                end[k] = nm_save(self, block, "end", state);
            }
            nm_assign(self, block, change, times(self, stage == 0 ? over(self, h, 2.0) : h, state));
            nm_assign(self, block, state,
                      nm_operation(self, ND_ADD, start[k], stage == 1 ? over(self, change, 2.0) : change));
            nm_update(self, block, end[k], ND_ADD, over(self, change, 3.0));
        }
        if (stage != 1)
            nm_update(self, block, t, ND_ADD, over(self, h, 2.0));
    }
    nm_add(self, block, evaluate);
    for (int k = 0; k < n; k++) {
        nm_node *state = unknowns->elements.items[k];
        nm_assign(self, block, state,
                  nm_operation(self, ND_ADD, end[k], times(self, over(self, h, 6.0), state)));
    }
    nm_update(self, block, t, ND_SUBTRACT, h);
}

/* Adds the Euler half step with which nocmodl completes a halved step under secondorder. */
static void finish_step(nm_lowering *self, const nm_unknowns *unknowns, nm_node *block)
{
    if (self->program->request->second_order)
        add_euler_step(self, unknowns, block);
}

static void lower_explicit(nm_lowering *self, const nm_node *solve, const nm_function *system, nm_node *block)
{
    bool is_kinetic = system->kind == FN_KINETIC;
    if (solve->number)
        refuse_method(self, solve, is_kinetic ? "sparse" : "derivimplicit");
    nm_unknowns unknowns =
        is_kinetic ? nm_kinetic_unknowns(self, system) : differential_unknowns(self, system, true);
    nm_node *evaluate = nm_call(self, nm_derivative_form(self, system), NULL);
    if (uses(solve, "runge")) {
        add_runge_step(self, &unknowns, evaluate, block);
    } else {
        nm_add(self, block, evaluate);
        if (solve->text) /* without a METHOD, nocmodl computes the derivatives and no more */
            add_euler_step(self, &unknowns, block);
    }
    finish_step(self, &unknowns, block);
    if ((is_kinetic || uses(solve, "runge")) && nm_find(&self->module->step_solves, solve) >= 0)
        nm_add(self, block, evaluate);
}

/* An implicit step. STEADYSTATE is one such step of 1e9 ms, or of 1e-9 ms in NEURON's thread-safe
 * derivimplicit. */
static void lower_implicit(nm_lowering *self, const nm_node *solve, const nm_function *system, nm_node *block)
{
    bool is_kinetic = system->kind == FN_KINETIC, steady = solve->number;
    nm_unknowns unknowns =
        is_kinetic ? nm_kinetic_unknowns(self, system) : differential_unknowns(self, system, false);
    nm_node *dt = nm_read(self, self->module->dt);
    nm_node *saved = steady ? nm_save(self, block, "dt", dt) : NULL;
    if (steady)
        nm_assign(self, block, dt, nm_number(self, !is_kinetic && self->module->vectorized ? 1e-9 : 1e9));
    if (is_kinetic)
        nm_lower_sparse(self, system, steady, block);
    else
        nm_lower_implicit(self, system, &unknowns, block);
    if (steady)
        nm_assign(self, block, dt, saved);
    finish_step(self, &unknowns, block);
}

static void lower_differential(nm_lowering *self, const nm_node *solve, const nm_function *system,
                               nm_node *block)
{
    bool is_kinetic = system->kind == FN_KINETIC;
    if (uses(solve, "euler") || uses(solve, "runge") || (!solve->text && !is_kinetic))
        lower_explicit(self, solve, system, block);
    else if (!is_kinetic && uses(solve, "cnexp") && nm_takes_cnexp(self, system))
        nm_add(self, block, nm_call(self, nm_lower_routine(self, system), NULL));
    else if (is_kinetic ? uses(solve, "sparse") : uses(solve, "cnexp") || uses(solve, "derivimplicit"))
        lower_implicit(self, solve, system, block);
    else
        refuse_method(self, solve, is_kinetic ? "sparse" : "cnexp, derivimplicit, euler or runge");
}

void nm_lower_solve(nm_lowering *self, const nm_node *statement, nm_node *outer)
{
    const nm_function *system = statement->symbol->function;
    if (!system || system->kind == FN_FUNCTION || system->kind == FN_FUNCTION_TABLE ||
        system->parameters.count)
        nm_fail(
            self->context, NMODL_INVALID, statement->at,
            "SOLVE needs a DERIVATIVE, KINETIC, LINEAR or NONLINEAR block, or a PROCEDURE without arguments");
    if (system == self->function)
        nm_fail(self->context, NMODL_INVALID, statement->at, "a block cannot SOLVE itself");
    self->at = statement->at;
    nm_node *block = nm_add(self, outer, nm_block(self));
    nm_node unnamed = *statement;
    unnamed.text = NULL;
    bool for_cvode =
        uses(statement, "after_cvode") || uses(statement, "cvode_t") || uses(statement, "cvode_t_v");
    const nm_node *solve = for_cvode ? &unnamed : statement;

    if (system->kind == FN_DERIVATIVE || system->kind == FN_KINETIC)
        lower_differential(self, solve, system, block);
    else if (system->kind == FN_LINEAR && (!solve->text || uses(solve, "simeq")))
        nm_lower_linear(self, system, block);
    else if (system->kind == FN_NONLINEAR && (!solve->text || uses(solve, "newton")))
        nm_lower_nonlinear(self, system, block);
    else if (!solve->text)
        nm_add(self, block, nm_call(self, nm_lower_routine(self, system), NULL));
    else
        refuse_method(self, solve, "no METHOD");
}
