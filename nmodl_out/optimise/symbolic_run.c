/* The symbolic run: lowered entries of a step in, their graph forms out. It executes an entry on values of
 * the graph instead of numbers. Calls are inlined, and both sides of a branch are evaluated and joined by
 * selections.
 *
 * Some code has no graph form: a printf, or a third pass of an iteration. If only some instances reach it in
 * `states`, those are deferred: they stay unchanged, and states_rest runs the plain statements for them.
 * Otherwise the whole entry is printed as plain statements. */
#include "nmodl_out/optimise/symbolic_run.h"

#include <math.h>
#include <string.h>

enum { MAX_VALUES = 40000, MAX_STEPS = 400000, MAX_TRIPS = NM_MAX_TRACKED };
enum { MAX_VALUES_TWICE = 12000 }; /* beyond this, compiling an entry in two forms takes too long */

static nm_value *give_up(nm_symbolic_run *self)
{
    self->failed = true;
    return nm_literal(self->graph, 0.0);
}

static const char *spell_reg(const nm_symbolic_run *self, int reg)
{
    const nm_symbol *symbol = self->owners[reg];
    nm_context *context = self->program->context;
    int element = reg - self->program->first_reg[symbol->id];
    if (symbol->kind == SY_VARIABLE)
        return nm_spell_location(self->program, symbol->index,
                                 element ? nm_format(context, "%d", element) : NULL, false);
    if (symbol->kind == SY_ION)
        return nm_spell_ion(context, symbol);
    return symbol->kind == SY_OUTPUT ? symbol->name : nm_format(context, "self->%s", symbol->name);
}

/* How a vector form loads a register; NULL if all instances have one value. */
static const char *spell_vector_reg(const nm_symbolic_run *self, int reg)
{
    const nm_symbol *symbol = self->owners[reg];
    nm_context *context = self->program->context;
    if (symbol->kind == SY_ION)
        return nm_format(context, "cr_vector_ion(self, nodes, %d, %s)", symbol->ion,
                         nm_ion_column_name(symbol));
    if (symbol->kind == SY_INPUT)
        return nm_format(context, "nodes->%s", symbol->name);
    nmodl_storage storage =
        symbol->kind == SY_VARIABLE ? self->program->code.locations[symbol->index].storage : NMODL_NOWHERE;
    bool is_column = storage == NMODL_COLUMN || storage == NMODL_REPLICA_SHARED;
    return is_column ? nm_spell_vector_at(context, spell_reg(self, reg)) : NULL;
}

static nm_value *load_variable(nm_symbolic_run *self, int reg)
{
    const nm_symbol *symbol = self->owners[reg];
    const nm_variable *variable = &self->program->variables[symbol->index];
    nmodl_storage storage = self->program->code.locations[symbol->index].storage;
    if (storage == NMODL_NOWHERE) /* feeds only a value that nothing reads */
        return nm_load(self->graph, "0.0", NM_PER_STEP, false, false);
    bool fixed =
        storage == NMODL_REPLICA_SHARED || (storage == NMODL_COLUMN && !(variable->access & NM_WRITTEN) &&
                                            !variable->use.driven && !variable->use.varied);
    nm_level level = storage == NMODL_CONSTANT ? NM_PER_RUN : fixed ? NM_PER_INSTANCE : NM_PER_STEP;
    bool state_dependent = !variable->invariant && (symbol->flags & NM_STATE || symbol->ion >= 0);
    nm_value *load = nm_load(self->graph, spell_reg(self, reg), level, variable->invariant, state_dependent);
    load->reads_field = !nm_is_global(self->program->module, symbol->index);
    return load;
}

static nm_value *first_value(nm_symbolic_run *self, int reg)
{
    const nmodl_module *module = self->program->module;
    const nm_symbol *symbol = self->owners[reg], *voltage = self->program->node_voltage;
    if (self->loads[reg])
        return self->loads[reg];
    if (symbol->kind == SY_COPY && symbol == module->v)
        return first_value(self, self->program->first_reg[voltage->id]);
    nm_value *load;
    if (symbol->kind == SY_VARIABLE)
        load = load_variable(self, reg);
    else if (symbol->kind == SY_ION || symbol == voltage || symbol == module->t)
        load = nm_load(self->graph, spell_reg(self, reg), NM_PER_STEP, false, symbol != module->t);
    else if (symbol->kind == SY_INPUT || symbol == module->dt)
        load = nm_load(self->graph, spell_reg(self, reg), symbol == module->dt ? NM_PER_RUN : NM_PER_INSTANCE,
                       true, false);
    else
        return nm_literal(self->graph, 0.0);
    if (symbol == voltage)
        self->graph->voltage = load;
    load->name = symbol->name;
    load->vector_spelling = spell_vector_reg(self, reg);
    return self->loads[reg] = load;
}

nm_value *nm_reg_value(nm_symbolic_run *self, int reg)
{
    return self->regs[reg] ? self->regs[reg] : first_value(self, reg);
}

int nm_reg_of(nm_symbolic_run *self, const nm_node *variable)
{
    const nm_symbol *symbol = variable->symbol;
    if (variable->kind != ND_VARIABLE || symbol->kind == SY_UNDECLARED || symbol->kind == SY_POINTER ||
        symbol->kind == SY_WEIGHT || symbol->length > NM_MAX_TRACKED || (symbol->length && !variable->a))
        return -1;
    const nm_value *index = variable->a ? nm_symbolic_eval(self, variable->a) : NULL;
    if (index && !(index->kind == ND_NUMBER && index->number >= 0 && index->number < symbol->length))
        return -1;
    return self->program->first_reg[symbol->id] + (index ? (int)index->number : 0);
}

void nm_set_reg(nm_symbolic_run *self, int reg, nm_value *value)
{
    if (reg < 0) {
        give_up(self);
        return;
    }
    const nm_symbol *symbol = self->owners[reg];
    if (!value->name && !(symbol->flags & NM_TEMPORARY))
        value->name = symbol->name;
    self->regs[reg] = value;
}

nm_value **nm_copy_regs(nm_symbolic_run *self)
{
    size_t bytes = (size_t)self->reg_count * sizeof(nm_value *);
    self->steps += self->reg_count / 32;
    void *copy =
        self->spare.count ? self->spare.items[--self->spare.count] : nm_alloc(self->program->context, bytes);
    return memcpy(copy, self->regs, bytes);
}

void nm_drop_regs(nm_symbolic_run *self, nm_value **copy)
{
    nm_push(self->program->context, &self->spare, copy);
}

void nm_require(nm_symbolic_run *self, nm_value *condition)
{
    if (condition->kind == ND_NUMBER && condition->number != 0.0)
        return;
    if (self->deferred < 0 || condition->kind == ND_NUMBER) {
        give_up(self);
        return;
    }
    nm_value *so_far = nm_reg_value(self, self->deferred);
    self->regs[self->deferred] = nm_choice(self->graph, condition, so_far, nm_literal(self->graph, 1.0));
}

static bool is_exhausted(const nm_symbolic_run *self)
{
    return self->steps > MAX_STEPS || self->graph->values.count > self->max_values;
}

/* Evaluates one side of a branch. If it has no graph form, its effects are undone and the instances that take
 * it are deferred. */
static nm_value *eval_side(nm_symbolic_run *self, const nm_node *side)
{
    if (self->deferred < 0 || self->failed || !side)
        return nm_symbolic_eval(self, side);
    nm_value **before = nm_copy_regs(self);
    nm_value *value = nm_symbolic_eval(self, side);
    if (!self->failed || is_exhausted(self)) {
        nm_drop_regs(self, before);
        return value;
    }
    nm_drop_regs(self, self->regs);
    self->regs = before;
    self->regs[self->deferred] = nm_literal(self->graph, 1.0);
    self->failed = false;
    return nm_literal(self->graph, 0.0);
}

/* Evaluates both sides and selects between their results. Either may be NULL, with the value 0. */
static nm_value *eval_branches(nm_symbolic_run *self, nm_value *condition, const nm_node *then,
                               const nm_node *otherwise)
{
    if (condition->kind == ND_NUMBER)
        return nm_symbolic_eval(self, condition->number != 0.0 ? then : otherwise);
    nm_value **before = nm_copy_regs(self);
    nm_value *if_so = eval_side(self, then);
    nm_value **after_then = self->regs;
    self->regs = before;
    nm_value *if_not = eval_side(self, otherwise);
    for (int reg = 0; reg < self->reg_count; reg++) {
        if (after_then[reg] == self->regs[reg])
            continue;
        nm_value *first = after_then[reg] ? after_then[reg] : first_value(self, reg);
        nm_set_reg(self, reg, nm_choice(self->graph, condition, first, nm_reg_value(self, reg)));
    }
    nm_drop_regs(self, after_then);
    return nm_choice(self->graph, condition, if_so, if_not);
}

static nm_value *eval_logic(nm_symbolic_run *self, const nm_node *node)
{
    nm_value *one = nm_literal(self->graph, 1.0), *zero = nm_literal(self->graph, 0.0);
    nm_value *first = nm_symbolic_eval(self, node->a);
    if (node->kind == ND_NOT)
        return nm_choice(self->graph, first, zero, one);
    bool both = node->kind == ND_AND;
    nm_value *second = eval_branches(self, first, both ? node->b : NULL, both ? NULL : node->b);
    second = nm_choice(self->graph, second, one, zero);
    return both ? second : nm_choice(self->graph, first, one, second);
}

/* A value with v in place of `shifted`, as far as a few sums, products and quotients lead to that. */
static nm_value *without_shift(nm_graph *graph, nm_value *value, const nm_value *shifted, int depth)
{
    if (value == shifted)
        return shifted->in[0];
    if (!depth || (value->kind != ND_NEGATE && (value->kind < ND_ADD || value->kind > ND_DIVIDE)))
        return value;
    nm_value *a = without_shift(graph, value->in[0], shifted, depth - 1);
    if (value->kind == ND_NEGATE)
        return a == value->in[0] ? value : nm_negated(graph, a);
    nm_value *b = without_shift(graph, value->in[1], shifted, depth - 1);
    return a == value->in[0] && b == value->in[1] ? value : nm_arithmetic(graph, value->kind, a, b);
}

/* The current at v + 0.001 takes an exponential of k v + c from the one at v, times e^(0.001 k). The slope k
 * must be a small number of the text: a parameter could make a step of it, where the limits of exp decide. */
static nm_value *eval_exp(nm_symbolic_run *self, const nm_builtin *exp, nm_value *x)
{
    enum { DEPTH = 5, STEEPEST = 1 /* 1/mV */ };
    nm_graph *graph = self->graph;
    nm_value *at_v =
        self->shifted && self->shifted->kind == ND_ADD ? without_shift(graph, x, self->shifted, DEPTH) : x;
    nm_value *slope = at_v == x || nm_depends_on(graph, at_v, self->shifted)
                          ? NULL
                          : nm_differentiate_linear(graph, x, self->shifted);
    if (!slope || slope->kind != ND_NUMBER || !(fabs(slope->number) <= STEEPEST))
        return nm_applied(graph, exp, 1, &x);
    nm_value *step = nm_literal(graph, 0.001 * slope->number);
    return nm_arithmetic(graph, ND_MULTIPLY, nm_applied(graph, exp, 1, &step),
                         nm_applied(graph, exp, 1, &at_v));
}

static nm_value *eval_call(nm_symbolic_run *self, const nm_node *call)
{
    const nm_function *callee = call->callee;
    if (callee ? self->program->recursive[callee->id] : !call->builtin || call->builtin->kind != BI_MATH)
        return give_up(self);
    nm_value **in = NM_NEW(self->program->context, nm_value *, call->items.count);
    for (int k = call->items.count - 1; k >= 0; k--) /* as gcc orders their side effects in NEURON */
        in[k] = nm_symbolic_eval(self, call->items.items[k]);
    if (!callee && strcmp(call->builtin->name, "exp") == 0)
        return eval_exp(self, call->builtin, in[0]);
    if (!callee)
        return nm_applied(self->graph, call->builtin, call->items.count, in);
    const int *first_reg = self->program->first_reg;
    for (int k = 0; k < call->items.count; k++)
        self->regs[first_reg[((const nm_symbol *)callee->parameters.items[k])->id]] = in[k];
    if (callee->result)
        self->regs[first_reg[callee->result->id]] = NULL;
    nm_symbolic_eval(self, callee->body);
    return callee->result ? nm_reg_value(self, first_reg[callee->result->id]) : nm_literal(self->graph, 0.0);
}

static void forget_locals(nm_symbolic_run *self, const nm_node *block)
{
    for (int k = 0; k < block->names.count; k++) {
        const int *first = &self->program->first_reg[((const nm_symbol *)block->names.items[k])->id];
        for (int reg = first[0]; reg < first[1]; reg++)
            self->regs[reg] = NULL;
    }
}

static void require_not(nm_symbolic_run *self, const nm_node *condition)
{
    nm_value *holds = nm_symbolic_eval(self, condition), *zero = nm_literal(self->graph, 0.0);
    nm_require(self, nm_choice(self->graph, holds, zero, nm_literal(self->graph, 1.0)));
}

static void eval_loop(nm_symbolic_run *self, const nm_node *loop)
{
    bool counts = loop->kind == ND_FROM;
    int counter = counts ? self->program->first_reg[loop->symbol->id] : -1;
    if (counts)
        self->regs[counter] = nm_symbolic_eval(self, loop->a);
    for (int trip = 0; trip <= MAX_TRIPS && !self->failed; trip++) {
        nm_value *goes_on = nm_symbolic_eval(self, counts ? loop->b : loop->a);
        if (counts)
            goes_on = nm_comparison(self->graph, ND_LESS_EQUAL, self->regs[counter], goes_on);
        if (goes_on->kind != ND_NUMBER && !counts && self->deferred >= 0) { /* one trip more, if need be */
            eval_branches(self, goes_on, loop->b, NULL);
            require_not(self, loop->a);
            return;
        }
        if (goes_on->kind != ND_NUMBER)
            break;
        if (goes_on->number == 0.0)
            return;
        nm_symbolic_eval(self, counts ? loop->d : loop->b);
        if (counts)
            self->regs[counter] =
                nm_arithmetic(self->graph, ND_ADD, self->regs[counter], nm_symbolic_eval(self, loop->c));
    }
    give_up(self);
}

/* Evaluates a conductance. The derivative replaces the finite difference only if the current is linear in v,
 * and its second evaluation does not depend on the first. */
static nm_value *eval_finite_difference(nm_symbolic_run *self, const nm_node *node)
{
    nm_graph *graph = self->graph;
    nm_value *above = nm_symbolic_eval(self, node->a), *at_v = nm_symbolic_eval(self, node->b);
    if (self->unshifted) {
        nm_value *v = first_value(self, self->program->first_reg[self->program->node_voltage->id]);
        nm_push(graph->context, &self->currents, at_v);
        nm_push(graph->context, &self->derivatives,
                above == at_v ? nm_differentiate_linear(graph, at_v, v) : NULL);
        return at_v;
    }
    int k = self->next_derivative++;
    if (k < self->derivatives.count && self->derivatives.items[k] && self->currents.items[k] == at_v)
        return self->derivatives.items[k];
    return nm_arithmetic(graph, ND_DIVIDE, nm_arithmetic(graph, ND_SUBTRACT, above, at_v),
                         nm_literal(graph, 0.001));
}

static void eval_statement(nm_symbolic_run *self, const nm_node *node)
{
    switch (node->kind) {
    case ND_BLOCK:
        for (int k = 0; k < node->items.count; k++)
            nm_symbolic_eval(self, node->items.items[k]);
        forget_locals(self, node);
        break;
    case ND_ASSIGN: {
        nm_value *value = nm_symbolic_eval(self, node->b);
        nm_set_reg(self, nm_reg_of(self, node->a), value);
        break;
    }
    case ND_IF:
        eval_branches(self, nm_symbolic_eval(self, node->a), node->b, node->c);
        break;
    case ND_WHILE:
    case ND_FROM:
        eval_loop(self, node);
        break;
    case ND_NEWTON:
        nm_symbolic_newton(self, node);
        break;
    case ND_CHECK:
        if (!node->number)
            require_not(self, node->a);
        break;
    default:
        give_up(self);
    }
}

static nm_value *eval_operation(nm_symbolic_run *self, const nm_node *node)
{
    nm_graph *graph = self->graph;
    nm_value *a = nm_symbolic_eval(self, node->a);
    if (node->kind == ND_NEGATE)
        return nm_negated(graph, a);
    if (node->kind == ND_TRUNCATE)
        return nm_applied(graph, nm_builtin_named("trunc"), 1, &a);
    if (node->kind == ND_SHIFTED)
        return self->unshifted ? a
                               : (self->shifted = nm_arithmetic(graph, ND_ADD, a, nm_literal(graph, 0.001)));
    if (node->kind == ND_TABLE)
        return nm_looked_up(graph, node, node->a ? a : NULL);
    nm_value *b = nm_symbolic_eval(self, node->b);
    if (node->kind == ND_SELECT)
        return nm_choice(graph, a, b, nm_symbolic_eval(self, node->c));
    return node->kind <= ND_DIVIDE ? nm_arithmetic(graph, node->kind, a, b)
                                   : nm_comparison(graph, node->kind, a, b);
}

static nm_value *eval_node(nm_symbolic_run *self, const nm_node *node)
{
    if (node->kind == ND_NUMBER)
        return nm_literal(self->graph, node->value);
    if (node->kind == ND_VARIABLE) {
        int reg = nm_reg_of(self, node);
        return reg < 0 ? give_up(self) : nm_reg_value(self, reg);
    }
    if (node->kind == ND_CALL)
        return eval_call(self, node);
    if (node->kind == ND_NOT || node->kind == ND_AND || node->kind == ND_OR)
        return eval_logic(self, node);
    if (node->kind == ND_FINITE_DIFFERENCE)
        return eval_finite_difference(self, node);
    if (node->kind < ND_BLOCK || node->kind == ND_SELECT || node->kind == ND_SHIFTED ||
        node->kind == ND_TABLE)
        return eval_operation(self, node);
    eval_statement(self, node);
    return nm_literal(self->graph, 0.0);
}

nm_value *nm_symbolic_eval(nm_symbolic_run *self, const nm_node *node)
{
    self->steps++;
    self->failed |= is_exhausted(self);
    if (!node || self->failed)
        return nm_literal(self->graph, 0.0);
    const nm_node *obstacle = self->obstacle;
    const nm_value *deferred = self->deferred < 0 ? NULL : self->regs[self->deferred];
    nm_value *value = eval_node(self, node);
    bool defers = self->deferred >= 0 && self->regs[self->deferred] != deferred;
    if ((self->failed || defers) && self->obstacle == obstacle) /* and no part of it did */
        self->obstacle = node;
    return value;
}

static nm_store *add_store(nm_symbolic_run *self, nm_list *stores, const char *target, bool is_output,
                           nm_value *value)
{
    nm_context *context = self->program->context;
    nm_store *store = NM_NEW(context, nm_store, 1);
    *store = (nm_store){target, is_output ? target : nm_spell_vector_at(context, target), value, false};
    nm_push(context, stores, store);
    return store;
}

static void note_store(nm_symbolic_run *self, nm_graph_form *result, int reg, nm_value *deferred)
{
    const nm_program *program = self->program;
    const nm_symbol *symbol = self->owners[reg];
    bool is_variable = symbol->kind == SY_VARIABLE;
    bool has_storage = is_variable ? program->code.locations[symbol->index].storage != NMODL_NOWHERE
                                   : symbol->kind == SY_ION || symbol->kind == SY_OUTPUT;
    nm_value *value = self->regs[reg];
    if (!has_storage || !value || value == self->loads[reg])
        return;
    if (deferred)
        value = nm_choice(self->graph, deferred, first_value(self, reg), value);
    bool last_step = is_variable && program->variables[symbol->index].last_step_only;
    const char *target = spell_reg(self, reg);
    if (last_step && program->code.locations[symbol->index].storage == NMODL_COLUMN)
        target =
            nm_format(program->context, "CR_LAST_COLUMN(self, %d)",
                      program->code.locations[symbol->index].offset + reg - program->first_reg[symbol->id]);
    nm_store *store = add_store(self, last_step ? &result->last_step : &result->stores, target,
                                symbol->kind == SY_OUTPUT, value);
    store->is_only_shown = is_variable && !(program->variables[symbol->index].access & NM_EXPOSED);
}

static void run_entry(nm_symbolic_run *self, const nm_node *body, bool unshifted)
{
    memset(self->regs, 0, (size_t)self->reg_count * sizeof(nm_value *));
    self->steps = 0;
    self->max_values = self->graph->values.count + MAX_VALUES;
    self->failed = false;
    self->obstacle = NULL;
    self->unshifted = unshifted;
    self->shifted = NULL;
    nm_symbolic_eval(self, body);
}

/* Runs an entry that may defer instances. Returns the value that is 1 for those; NULL if there are none, or
 * the run has failed. */
static nm_value *run_deferring(nm_symbolic_run *self, const nm_entry *entry)
{
    int first_value_id = self->graph->values.count;
    self->deferred = self->program->first_reg[self->program->deferred->id];
    run_entry(self, entry->body, false);
    nm_value *deferred = nm_reg_value(self, self->deferred);
    self->deferred = -1;
    if (nm_is_literal(deferred, 0.0))
        return NULL;
    bool too_large = self->graph->values.count - first_value_id > MAX_VALUES_TWICE;
    if (too_large && !self->failed && deferred->kind != ND_NUMBER)
        self->obstacle = NULL;
    self->failed |= deferred->kind == ND_NUMBER || too_large;
    return self->failed ? NULL : deferred;
}

static void build_graph_form(nm_symbolic_run *self, nmodl_entry which)
{
    nm_program *program = self->program;
    nm_entry *entry = &program->entries[which];
    nm_value *deferred = NULL;
    self->graph->first_of_entry = self->graph->values.count;
    if (which == NMODL_CURRENTS)
        run_entry(self, entry->body, true);
    if (which == NMODL_STATES && program->request->defers && !entry->ordered)
        deferred = run_deferring(self, entry);
    else
        run_entry(self, entry->body, false);
    entry->obstacle = is_exhausted(self) ? NULL : self->obstacle;
    if (self->failed)
        return;
    nm_graph_form *result = NM_NEW(program->context, nm_graph_form, 1);
    for (int reg = 0; reg < self->reg_count; reg++)
        note_store(self, result, reg, deferred);
    if (deferred) {
        if (!program->request->stands_for) /* or else NEURON's own function takes them */
            program->entries[NMODL_STATES_REST] = *entry;
        program->code.deferred_column = program->code.column_count;
        program->deferred_column =
            nm_format(program->context, "CR_COLUMN(self, %d)", program->code.column_count++);
        add_store(self, &result->stores, program->deferred_column, false, deferred);
    }
    entry->graph_form = result;
    entry->prints = false;
}

void nm_symbolic_run_entries(nm_program *program)
{
    nm_context *context = program->context;
    int reg_count = program->first_reg[program->symbols.count];
    program->graph = NM_NEW(context, nm_graph, 1);
    program->graph->context = context;
    nm_symbolic_run self = {.program = program,
                            .graph = program->graph,
                            .deferred = -1,
                            .reg_count = reg_count,
                            .owners = NM_NEW(context, const nm_symbol *, reg_count),
                            .loads = NM_NEW(context, nm_value *, reg_count),
                            .regs = NM_NEW(context, nm_value *, reg_count)};
    for (int k = 0; k < program->symbols.count; k++)
        for (int reg = program->first_reg[k]; reg < program->first_reg[k + 1]; reg++)
            self.owners[reg] = program->symbols.items[k];
    for (nmodl_entry entry = NMODL_PREPARE; entry < NMODL_ENTRY_COUNT; entry++)
        if (nm_is_step(entry) && program->entries[entry].body)
            build_graph_form(&self, entry);
}
