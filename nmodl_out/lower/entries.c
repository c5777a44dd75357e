/* nm_lower: assembles the module's blocks into entries, with what nocmodl does around them. A mechanism works
 * on its own copies of v and of the ions' variables, which are loaded before a block and stored after it. */
#include "nmodl_out/lower/lower.h"

#include <string.h>

static nm_node *named(nm_lowering *self, const char *spelling)
{
    return nm_read(self, nm_make_symbol(self, spelling, SY_OUTPUT));
}

void nm_load_voltage(nm_lowering *self, nm_node *block)
{
    if (self->module->v->kind == SY_COPY)
        nm_assign(self, block, nm_read(self, self->module->v), nm_read(self, self->program->node_voltage));
}

static nm_node *begin_entry(nm_lowering *self, nmodl_entry entry)
{
    nm_entry *made = &self->program->entries[entry];
    if (!made->body)
        made->body = nm_block(self);
    return made->body;
}

static nm_node *ion_loads(nm_lowering *self)
{
    nm_node *block = nm_block(self);
    for (int k = 0; k < self->module->ions.count; k++) {
        const nm_ion *ion = self->module->ions.items[k];
        for (int j = 0; j < ion->reads.count + ion->writes.count; j++) {
            bool is_read = j < ion->reads.count;
            nm_symbol *symbol = is_read ? ion->reads.items[j] : ion->writes.items[j - ion->reads.count];
            if (is_read || nm_is_concentration(symbol))
                nm_assign(self, block, nm_read(self, symbol), nm_read(self, symbol->ion_value));
        }
    }
    return block;
}

static nm_node *ion_stores(nm_lowering *self, bool adds_currents)
{
    nm_node *block = nm_block(self);
    for (int k = 0; k < self->module->ions.count; k++) {
        const nm_ion *ion = self->module->ions.items[k];
        for (int j = 0; j < ion->writes.count; j++) {
            nm_symbol *symbol = ion->writes.items[j];
            if (symbol->ion_column != NM_CURRENT)
                nm_assign(self, block, nm_read(self, symbol->ion_value), nm_read(self, symbol));
            else if (adds_currents)
                nm_update(self, block, nm_read(self, symbol->ion_value), ND_ADD, nm_read(self, symbol));
        }
    }
    return block;
}

/* Appends a call of every block of this kind, unless `block` is NULL. Returns how many there are. */
static int call_all(nm_lowering *self, nm_function_kind kind, nm_node *block)
{
    int count = 0;
    for (int k = 0; k < self->module->functions.count; k++) {
        const nm_function *function = self->module->functions.items[k];
        if (function->kind != kind)
            continue;
        count++;
        if (block)
            nm_add(self, block, nm_call(self, nm_lower_routine(self, function), NULL));
    }
    return count;
}

static void lower_initial(nm_lowering *self)
{
    const nmodl_module *module = self->module;
    nm_node *block = begin_entry(self, NMODL_INITIAL);
    nm_add(self, block, ion_loads(self));
    for (int k = 0; k < module->declared.count; k++) {
        nm_symbol *state = module->declared.items[k];
        if (!(state->flags & NM_STATE) || nm_is_concentration(state) || state->kind != SY_VARIABLE)
            continue;
        const char *name = nm_format(self->context, "%s0", state->name);
        nm_symbol *start = nm_lookup(module, name, strlen(name));
        for (int element = 0; element == 0 || element < state->length; element++)
            nm_assign(self, block, nm_element(self, state, element), nm_read(self, start));
    }
    for (int k = 0; k < module->watches.count; k++)
        nm_assign(self, block, nm_element(self, module->watch, k), nm_number(self, 0.0));
    call_all(self, FN_INITIAL, block);
    nm_add(self, block, ion_stores(self, false));
}

/* Reads a current. A LOCAL of BREAKPOINT with the same name takes its place. */
static nm_node *current_value(nm_lowering *self, nm_symbol *current, const nm_node *scope)
{
    for (int k = 0; scope && k < scope->names.count; k++)
        if (((const nm_symbol *)scope->names.items[k])->name == current->name)
            return nm_read(self, scope->names.items[k]);
    if (current->kind == SY_UNDECLARED || current->length)
        nm_fail(self->context, NMODL_INVALID, current->at, "the current %s must be a scalar in ASSIGNED",
                current->name);
    return nm_read(self, current);
}

static nm_node *total_current(nm_lowering *self, const nm_node *scope)
{
    nm_node *total = NULL;
    for (int k = 0; k < self->module->currents.count; k++)
        total = nm_sum(self, ND_ADD, total, current_value(self, self->module->currents.items[k], scope));
    return total;
}

static nm_node *ion_output(nm_lowering *self, const char *member, const nm_symbol *current)
{
    nm_node *output = named(self, nm_format(self->context, "out->%s[%d]", member, current->ion));
    output->symbol->ion = current->ion;
    return output;
}

/* The sum of the CONDUCTANCE statements of one ion, or of all if `ion` is -1. */
static nm_node *stated_conductance(nm_lowering *self, int ion)
{
    nm_node *total = NULL;
    for (int k = 0; k < self->module->conductances.count; k++) {
        const nm_conductance *hint = self->module->conductances.items[k];
        if (ion < 0 || hint->ion == ion)
            total = nm_sum(self, ND_ADD, total, nm_read(self, hint->conductance));
    }
    return total ? total : nm_number(self, 0.0);
}

static void currents_with_conductances(nm_lowering *self, nm_node *block)
{
    const nmodl_module *module = self->module;
    nm_node *body = block;
    for (int k = 0; k < module->functions.count; k++)
        if (((const nm_function *)module->functions.items[k])->kind == FN_BREAKPOINT)
            body = nm_add(self, block, nm_lower_body(self, module->functions.items[k], NULL));
    nm_assign(self, body, named(self, "out->i"), total_current(self, body));
    nm_assign(self, body, named(self, "out->didv"), stated_conductance(self, -1));
    for (int k = 0; k < module->currents.count; k++) {
        nm_symbol *current = module->currents.items[k];
        if (!(current->flags & NM_ION_WRITE))
            continue;
        nm_assign(self, body, ion_output(self, "ion_i", current), current_value(self, current, body));
        nm_assign(self, body, ion_output(self, "ion_didv", current), stated_conductance(self, current->ion));
    }
}

/* The currents, and their conductances as a finite difference: BREAKPOINT runs at v + 0.001 mV and then at
 * v. */
static void currents_by_difference(nm_lowering *self, nm_node *block)
{
    const nm_list *currents = &self->module->currents;
    nm_node *shifted = nm_operation(self, ND_SHIFTED, nm_read(self, self->program->node_voltage), NULL);
    if (self->module->v->kind == SY_COPY)
        nm_assign(self, block, nm_read(self, self->module->v), shifted);
    call_all(self, FN_BREAKPOINT, block);
    nm_node *total_above = nm_save(self, block, "above", total_current(self, NULL));
    nm_node **above = NM_NEW(self->context, nm_node *, currents->count);
    for (int k = 0; k < currents->count; k++)
        if (((const nm_symbol *)currents->items[k])->flags & NM_ION_WRITE)
            above[k] = nm_save(self, block, "above", nm_read(self, currents->items[k]));

    nm_load_voltage(self, block);
    nm_assign(self, block, nm_read(self, self->no_discontinuity), nm_number(self, 1.0));
    call_all(self, FN_BREAKPOINT, block);
    nm_node *total = nm_save(self, block, "total", total_current(self, NULL));
    nm_assign(self, block, named(self, "out->i"), total);
    nm_assign(self, block, named(self, "out->didv"),
              nm_operation(self, ND_FINITE_DIFFERENCE, total_above, total));
    for (int k = 0; k < currents->count; k++) {
        nm_symbol *current = currents->items[k];
        if (!above[k])
            continue;
        nm_assign(self, block, ion_output(self, "ion_i", current), nm_read(self, current));
        nm_assign(self, block, ion_output(self, "ion_didv", current),
                  nm_operation(self, ND_FINITE_DIFFERENCE, above[k], nm_read(self, current)));
    }
}

/* `system`, if not NULL, is a block whose derivatives come first. */
static void lower_currents(nm_lowering *self, const nm_function *system)
{
    nm_node *block = begin_entry(self, NMODL_CURRENTS);
    nm_add(self, block, ion_loads(self));
    if (system)
        nm_add(self, block, nm_call(self, nm_derivative_form(self, system), NULL));
    if (self->module->conductances.count && self->module->vectorized)
        currents_with_conductances(self, block);
    else
        currents_by_difference(self, block);
    nm_add(self, block, ion_stores(self, false));
}

/* The `states` entry: the SOLVEs of BREAKPOINT and, in a mechanism without currents, the rest of
 * BREAKPOINT. */
static void lower_states(nm_lowering *self)
{
    const nmodl_module *module = self->module;
    nm_node *block = begin_entry(self, NMODL_STATES);
    nm_node *start = nm_add(self, block, ion_loads(self));
    for (int k = 0; k < module->step_solves.count; k++)
        nm_lower_solve(self, module->step_solves.items[k], block);
    if (!module->currents.count)
        call_all(self, FN_BREAKPOINT, block);
    nm_add(self, block, ion_stores(self, false));
    if (self->program->request->second_order && module->step_solves.count && nm_halves_step(self))
        nm_update(self, start, nm_read(self, module->dt), ND_MULTIPLY, nm_number(self, 0.5));
}

/* A BEFORE or AFTER block. As in nocmodl's code, the ions' loads or stores are left out if they come to a
 * single line, and written currents are added to the ion's. */
static void lower_before_after(nm_lowering *self, const nm_function *function)
{
    nm_node *block = begin_entry(self, function->entry);
    nm_node *loads = ion_loads(self), *stores = ion_stores(self, true);
    nm_load_voltage(self, block);
    if (loads->items.count > 1)
        nm_add(self, block, loads);
    nm_add(self, block, nm_call(self, nm_lower_routine(self, function), NULL));
    bool several = stores->items.count > 1;
    for (int k = 0; k < stores->items.count; k++) {
        nm_node *store = stores->items.items[k];
        if (store->a->symbol->ion_column != NM_CURRENT)
            continue;
        several = true;
        if (self->module->info.kind == NMODL_POINT) {
            nm_node *scaled = nm_operation(self, ND_MULTIPLY, store->b->b, nm_number(self, 100.0));
            store->b->b =
                nm_operation(self, ND_DIVIDE, scaled, nm_read(self, nm_make_symbol(self, "area", SY_INPUT)));
        }
    }
    if (several)
        nm_add(self, block, stores);
}

static bool receive_mentions(const nmodl_module *module, const nm_symbol *symbol)
{
    return nm_mentions(module->receive->body, symbol) ||
           (module->receive_initial && nm_mentions(module->receive_initial->body, symbol));
}

/* The `receive` entry. It loads only the concentrations that NET_RECEIVE itself names, and stores only v and
 * those of them that are STATEs. */
static void lower_receive(nm_lowering *self)
{
    const nmodl_module *module = self->module;
    bool has_node = module->info.kind == NMODL_POINT;
    nm_node *block = begin_entry(self, NMODL_RECEIVE), *stores = nm_block(self);
    for (int k = 0; has_node && k < module->variables.count; k++) {
        nm_symbol *symbol = module->variables.items[k];
        if (!nm_is_concentration(symbol) || !receive_mentions(module, symbol))
            continue;
        nm_assign(self, block, nm_read(self, symbol), nm_read(self, symbol->ion_value));
        if (symbol->flags & NM_STATE)
            nm_assign(self, stores, nm_read(self, symbol->ion_value), nm_read(self, symbol));
    }
    nm_add(self, block, nm_call(self, nm_lower_routine(self, module->receive), named(self, "flag")));
    nm_add(self, block, stores);
    nm_reach reach = nm_reach_begin(module, self->context);
    nm_reach_function(&reach, module->receive);
    nm_node *v = nm_read(self, module->v);
    if (has_node && reach.writes[module->v->id] && receive_mentions(module, module->v))
        nm_add(self, block, nm_call_builtin(self, "_set_voltage", 1, &v));
}

static void lower_watches(nm_lowering *self)
{
    nm_node *block = begin_entry(self, NMODL_WATCH);
    for (int k = 0; k < self->module->watches.count; k++) {
        const nm_node *watch = self->module->watches.items[k];
        nm_node *test = nm_block(self);
        nm_assign(self, test, named(self, "excess"), nm_lower_expression(self, watch->a));
        nm_add_if(self, block, nm_operation(self, ND_EQUAL, named(self, "condition"), nm_number(self, k)),
                  test, NULL);
    }
}

static void lower_diffusion(nm_lowering *self)
{
    nm_node *block = begin_entry(self, NMODL_DIFFUSION);
    for (int k = 0; k < self->module->diffusions.count; k++) {
        const nm_node *node = self->module->diffusions.items[k];
        nm_assign(self, block, named(self, nm_format(self->context, "out[%d]", 2 * k)),
                  nm_lower_at(self, node->a, node->number));
        nm_assign(self, block, named(self, nm_format(self->context, "out[%d]", 2 * k + 1)),
                  nm_lower_at(self, node->b, node->number));
    }
}

static void lower_opaque(nm_lowering *self, nmodl_entry entry)
{
    const nm_verbatim *code = &self->module->opaque_io;
    nm_node *node = nm_add(self, begin_entry(self, entry), nm_operation(self, ND_VERBATIM, NULL, NULL));
    node->verbatim = (nm_verbatim *)code;
    node->number = (int)entry;
    nm_push_once(self->context, &self->program->verbatims, code);
    for (int k = 0; k < code->calls.count; k++)
        nm_lower_routine(self, code->calls.items[k]);
}

static void lower_node_entries(nm_lowering *self)
{
    const nmodl_module *module = self->module;
    bool has_breakpoint = call_all(self, FN_BREAKPOINT, NULL) > 0;
    if (has_breakpoint && module->currents.count)
        lower_currents(self, NULL);
    if (has_breakpoint && (module->step_solves.count || !module->currents.count))
        lower_states(self);
    for (int k = 0; k < module->functions.count; k++) {
        const nm_function *function = module->functions.items[k];
        if (function->kind == FN_BEFORE_AFTER &&
            (nm_is_step(function->entry) || self->program->request->initial))
            lower_before_after(self, function);
    }
    if (module->diffusions.count)
        lower_diffusion(self);
}

static void lower_entries(nm_lowering *self)
{
    const nmodl_module *module = self->module;
    bool initial = self->program->request->initial;
    if (initial)
        lower_initial(self);
    if (initial && module->receive_initial)
        nm_add(self, begin_entry(self, NMODL_RECEIVE_INITIAL),
               nm_call(self, nm_lower_routine(self, module->receive_initial), nm_number(self, 0.0)));
    if (module->info.kind != NMODL_ARTIFICIAL)
        lower_node_entries(self);
    if (module->receive)
        lower_receive(self);
    if (module->watches.count)
        lower_watches(self);
    if (module->has_opaque_io) {
        lower_opaque(self, NMODL_OPAQUE_READ);
        lower_opaque(self, NMODL_OPAQUE_WRITE);
    }
}

static void lower_in_place(nm_lowering *self)
{
    const nm_function *system = nm_check_in_place(self);
    nmodl_function function = self->program->request->stands_for;
    if (function < NMODL_ODE_SPEC) {
        if (function == NMODL_CURRENT_FUNCTION)
            lower_currents(self, system);
        else if (self->module->step_solves.count ||
                 !self->module->currents.count) /* else NEURON's is empty */
            lower_states(self);
        return;
    }
    nm_node *block = begin_entry(self, NMODL_STATES);
    nm_add(self, block, ion_loads(self));
    bool derives = function == NMODL_ODE_SPEC;
    self->program->code.gives_slopes = derives && nm_can_give_slopes(self, system);
    nm_function *routine = nm_make_routine(self, system, derives ? "derive" : "matsol");
    routine->body = (self->program->code.gives_slopes ? nm_lower_with_slopes
                     : derives                        ? nm_lower_derivatives
                     : system->kind == FN_KINETIC     ? nm_lower_kinetic_solve
                                                      : nm_lower_diagonal_solve)(self, system);
    nm_add(self, block, nm_call(self, routine, NULL));
    if (derives)
        nm_add(self, block, ion_stores(self, false));
}

static void prepare_tables(nm_lowering *self)
{
    if (!self->table_copying->items.count)
        return;
    nm_add(self, self->table_copying, self->table_filling);
    nm_symbol *usetable = self->module->usetable;
    nm_node *block = begin_entry(self, NMODL_PREPARE);
    if (self->program->variables[usetable->index].use.driven || self->changes.writes[usetable->id])
        nm_add(self, block, self->table_copying);
    else
        nm_add_if(self, block, nm_read(self, usetable), self->table_copying, NULL);
}

static nm_symbol *add_copy(nm_lowering *self, nm_symbol *symbol)
{
    if (symbol->kind == SY_COPY)
        nm_push(self->context, &self->program->copies, symbol);
    return symbol;
}

void nm_lower(nm_program *program)
{
    const nmodl_module *module = program->module;
    nm_context *context = program->context;
    nm_lowering self = {.program = program,
                        .module = module,
                        .context = context,
                        .copies = 1,
                        .counters = NM_NEW(context, nm_node *, module->symbols.count),
                        .derivative_forms = NM_NEW(context, nm_function *, module->functions.count),
                        .changes = nm_reach_begin(module, context),
                        .initial_changes = nm_reach_begin(module, context)};
    program->lowered = NM_NEW(context, nm_function *, module->functions.count);
    for (int k = 0; k < module->symbols.count; k++)
        nm_push(context, &program->symbols, module->symbols.items[k]);
    nm_reach_steps(&self.changes);
    if (program->request->initial) {
        nm_reach_initialisation(&self.changes);
        nm_reach_initialisation(&self.initial_changes);
    }
    program->node_voltage = nm_make_symbol(&self, "v", SY_INPUT);
    program->deferred = nm_make_symbol(&self, "deferred", SY_COPY);
    add_copy(&self, module->v);
    add_copy(&self, module->t);
    add_copy(&self, module->dt);
    self.no_discontinuity = add_copy(&self, nm_make_symbol(&self, "_no_discontinuity", SY_COPY));
    self.watches_cleared = add_copy(&self, nm_make_symbol(&self, "_watches_cleared", SY_COPY));
    self.table_copying = nm_block(&self);
    self.table_filling = nm_block(&self);
    if (program->request->stands_for)
        lower_in_place(&self);
    else if (module->info.kind != NMODL_NOTHING)
        lower_entries(&self);
    prepare_tables(&self);
}
