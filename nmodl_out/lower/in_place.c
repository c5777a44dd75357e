/* What code that stands in for one of NEURON's functions cannot do. It has no events, streams, POINTERs or C,
 * since those lie in NEURON's own structures. */
#include "nmodl_out/lower/lower.h"

#include <string.h>

static _Noreturn void refuse(nm_lowering *self, const char *why)
{
    nm_fail(self->context, NMODL_UNSUPPORTED, self->at, "%s", why);
}

static bool is_integrated(const nm_function *block)
{
    return block && (block->kind == FN_DERIVATIVE || block->kind == FN_KINETIC);
}

static bool has_method(const nm_node *solve, const char *method)
{
    return solve->text && strcmp(solve->text, method) == 0;
}

static const nm_function *integrated_block(nm_lowering *self)
{
    const nm_list *solves = &self->module->step_solves;
    const nm_node *solve = solves->count == 1 ? solves->items[0] : NULL;
    if (!solve || solve->kind != ND_SOLVE || !is_integrated(solve->symbol->function) ||
        nm_contains(solve->symbol->function->body, ND_EQUATION))
        refuse(self, "BREAKPOINT does not SOLVE just one block of differential equations");
    return solve->symbol->function;
}

/* The exact arithmetic has NEURON's bits for the explicit methods only. */
static void check_exactness(nm_lowering *self, const nm_function *system)
{
    nmodl_function function = self->program->request->stands_for;
    nm_list solves = nm_all_solves(self);
    for (int k = 0; k < solves.count; k++) {
        const nm_node *solve = solves.items[k];
        const nm_function *block = solve->symbol->function;
        if (block && block->kind != FN_PROCEDURE && self->changes.calls[block->id] && block != system &&
            !(block->kind == FN_DERIVATIVE && nm_takes_cnexp(self, block)))
            refuse(self, "its solver rounds differently");
    }
    if (function == NMODL_ODE_MATSOL && system->kind == FN_KINETIC)
        refuse(self, "its solver rounds differently");
}

/* In a file that is not thread safe, v is one variable, which keeps the voltage of the last instance. */
static bool receive_reads_stale_voltage(nm_lowering *self)
{
    const nmodl_module *module = self->module;
    if (module->vectorized || !module->receive)
        return false;
    nm_reach reach = nm_reach_begin(module, self->context);
    nm_reach_function(&reach, module->receive);
    return reach.reads[module->v->id] && !nm_mentions(module->receive->body, module->v);
}

static void reach_function(nm_lowering *self, nm_reach *reach)
{
    const nmodl_module *module = self->module;
    bool currents = self->program->request->stands_for == NMODL_CURRENT_FUNCTION;
    if (currents && !module->currents.count)
        refuse(self, "it has no current");
    for (int k = 0; k < module->step_solves.count; k++) {
        const nm_node *solve = module->step_solves.items[k];
        if (currents && (has_method(solve, "cvode_t") || has_method(solve, "cvode_t_v")))
            refuse(self, "METHOD cvode_t runs with the current");
        if (!currents)
            nm_reach_node(reach, solve);
    }
    for (int k = 0; k < module->functions.count; k++) {
        const nm_function *function = module->functions.items[k];
        if (function->kind == FN_BREAKPOINT && (currents || !module->currents.count))
            nm_reach_function(reach, function);
    }
}

/* Under CVode, a mechanism that reads a current which it also writes gets its derivatives before its current,
 * since a pump's scheme may compute that. */
static bool derives_with_current(const nm_lowering *self)
{
    const nmodl_info *info = &self->module->info;
    bool reads_own = false;
    for (int k = 0; k < info->ion_count; k++)
        reads_own |= info->ions[k].reads & info->ions[k].writes & NMODL_CURRENT;
    return reads_own && self->program->request->variable_step && self->module->step_solves.count;
}

/* NEURON takes them in a second run of the block, with another dt. */
bool nm_can_give_slopes(nm_lowering *self, const nm_function *system)
{
    const nmodl_module *module = self->module;
    const nm_reach *reach = &self->changes;
    nm_list odes = {0};
    nm_gather(self, system->body, ND_ODE, &odes);
    bool can = !self->program->request->exact && system->kind == FN_DERIVATIVE &&
               !reach->reads[module->dt->id] && !nm_contains(system->body, ND_VERBATIM);
    for (int k = 0; k < odes.count; k++) {
        const nm_node *ode = odes.items[k];
        nm_reach calls = nm_reach_begin(module, self->context);
        nm_reach_node(&calls, ode->b);
        can &= !ode->a->a && !nm_is_concentration(ode->a->symbol->state) && !nm_writes_variables(&calls);
    }
    for (int k = 0; k < module->variables.count; k++) {
        const nm_symbol *symbol = module->variables.items[k];
        can &= !(symbol->flags & NM_STATE && reach->writes[symbol->id]);
    }
    return can;
}

const nm_function *nm_check_in_place(nm_lowering *self)
{
    const nmodl_module *module = self->module;
    bool is_ode = self->program->request->stands_for >= NMODL_ODE_SPEC;
    const nm_function *system = is_ode || derives_with_current(self) ? integrated_block(self) : NULL;
    nm_reach *reach = &self->changes;
    *reach = nm_reach_begin(module, self->context);
    if (system)
        nm_reach_function(reach, system);
    if (derives_with_current(self) && reach->reads[module->v->id])
        refuse(self, "its current gets derivatives at the v that the last function left behind");
    if (!is_ode)
        reach_function(self, reach);
    if (reach->builtins & ~(1U << BI_MATH | 1U << BI_GHK | 1U << BI_IGNORED))
        refuse(self, "it calls a function that is more than arithmetic");
    for (int k = 0; k < reach->verbatims.count; k++)
        if (!((const nm_verbatim *)reach->verbatims.items[k])->empty)
            refuse(self, "it has VERBATIM code");
    if (reach->undeclared)
        refuse(self, "it uses a name of VERBATIM code");
    for (int k = 0; k < module->pointers.count; k++) {
        int id = ((const nm_symbol *)module->pointers.items[k])->id;
        if (reach->reads[id] || reach->writes[id])
            refuse(self, "it uses a POINTER");
    }
    if (reach->writes[module->t->id] || reach->writes[module->dt->id])
        refuse(self, "it assigns to t or dt");
    if (receive_reads_stale_voltage(self))
        refuse(self, "NET_RECEIVE reads the v that it leaves behind");
    if (self->program->request->exact)
        check_exactness(self, system);
    return system;
}
