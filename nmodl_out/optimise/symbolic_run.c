/* Runs the entries of a step on values of the graph instead of numbers. Calls are followed, and both sides of
 * a branch are taken and joined. What has no such form (a printf, a third pass of an iteration) can be
 * deferred in `states`, if only some instances come to it: they are left as they were, for states_rest to run
 * as the text stands. Otherwise the whole entry is written as it stands. */
#include "nmodl_out/optimise/symbolic_run.h"

#include <string.h>

enum { MAX_VALUES = 40000, MAX_STEPS = 400000, MAX_TRIPS = NM_MAX_CELLS };
enum { MAX_VALUES_TWICE = 12000 }; /* beyond this, compiling an entry in two forms takes too long */

static nm_value *give_up(nm_tracer *self)
{
    self->failed = true;
    return nm_literal(self->graph, 0.0);
}

static const char *spell_cell(const nm_tracer *self, int cell)
{
    const nm_symbol *symbol = self->owners[cell];
    nm_context *context = self->program->context;
    int element = cell - self->program->first_cell[symbol->id];
    if (symbol->kind == SY_VARIABLE)
        return nm_spell_place(self->program, symbol->index,
                              element ? nm_format(context, "%d", element) : NULL, false);
    if (symbol->kind == SY_ION)
        return nm_spell_ion(context, symbol);
    return symbol->kind == SY_OUTPUT ? symbol->name : nm_format(context, "self->%s", symbol->name);
}

static nm_value *load_variable(nm_tracer *self, int cell)
{
    const nm_symbol *symbol = self->owners[cell];
    const nm_variable *variable = &self->program->variables[symbol->index];
    nmodl_storage storage = self->program->code.locations[symbol->index].storage;
    if (storage == NMODL_NOWHERE) /* joined into a value that nothing reads */
        return nm_load(self->graph, "0.0", NM_PER_STEP, false, false);
    bool fixed = storage == NMODL_REPLICA_SHARED ||
                 (storage == NMODL_COLUMN && !(variable->access & NM_WRITTEN) && !variable->use.driven);
    nm_rank rank = storage == NMODL_CONSTANT ? NM_PER_RUN : fixed ? NM_PER_INSTANCE : NM_PER_STEP;
    bool smooth = !variable->steady && (symbol->flags & NM_STATE || symbol->ion >= 0);
    return nm_load(self->graph, spell_cell(self, cell), rank, variable->steady, smooth);
}

static nm_value *first_value(nm_tracer *self, int cell)
{
    const nmodl_module *module = self->program->module;
    const nm_symbol *symbol = self->owners[cell], *voltage = self->program->node_voltage;
    if (self->loads[cell])
        return self->loads[cell];
    if (symbol->kind == SY_COPY && symbol == module->v)
        return first_value(self, self->program->first_cell[voltage->id]);
    nm_value *load;
    if (symbol->kind == SY_VARIABLE)
        load = load_variable(self, cell);
    else if (symbol->kind == SY_ION || symbol == voltage || symbol == module->t)
        load = nm_load(self->graph, spell_cell(self, cell), NM_PER_STEP, false, symbol != module->t);
    else if (symbol->kind == SY_INPUT || symbol == module->dt)
        load = nm_load(self->graph, spell_cell(self, cell),
                       symbol == module->dt ? NM_PER_RUN : NM_PER_INSTANCE, true, false);
    else
        return nm_literal(self->graph, 0.0);
    load->name = symbol->name;
    return self->loads[cell] = load;
}

nm_value *nm_cell_value(nm_tracer *self, int cell)
{
    return self->cells[cell] ? self->cells[cell] : first_value(self, cell);
}

int nm_cell_of(nm_tracer *self, const nm_node *variable)
{
    const nm_symbol *symbol = variable->symbol;
    if (variable->kind != ND_VARIABLE || symbol->kind == SY_UNDECLARED || symbol->kind == SY_POINTER ||
        symbol->kind == SY_WEIGHT || symbol->length > NM_MAX_CELLS || (symbol->length && !variable->a))
        return -1;
    const nm_value *index = variable->a ? nm_run(self, variable->a) : NULL;
    if (index && !(index->kind == ND_NUMBER && index->number >= 0 && index->number < symbol->length))
        return -1;
    return self->program->first_cell[symbol->id] + (index ? (int)index->number : 0);
}

void nm_set_cell(nm_tracer *self, int cell, nm_value *value)
{
    if (cell < 0) {
        give_up(self);
        return;
    }
    const nm_symbol *symbol = self->owners[cell];
    if (!value->name && !(symbol->flags & NM_TEMPORARY))
        value->name = symbol->name;
    self->cells[cell] = value;
}

nm_value **nm_copy_cells(nm_tracer *self)
{
    size_t bytes = (size_t)self->cell_count * sizeof(nm_value *);
    self->steps += self->cell_count / 32;
    void *copy =
        self->spare.count ? self->spare.items[--self->spare.count] : nm_alloc(self->program->context, bytes);
    return memcpy(copy, self->cells, bytes);
}

void nm_drop_cells(nm_tracer *self, nm_value **copy)
{
    nm_push(self->program->context, &self->spare, copy);
}

void nm_require(nm_tracer *self, nm_value *condition)
{
    if (condition->kind == ND_NUMBER && condition->number != 0.0)
        return;
    if (self->deferred < 0 || condition->kind == ND_NUMBER) {
        give_up(self);
        return;
    }
    nm_value *so_far = nm_cell_value(self, self->deferred);
    self->cells[self->deferred] = nm_choice(self->graph, condition, so_far, nm_literal(self->graph, 1.0));
}

static bool is_exhausted(const nm_tracer *self)
{
    return self->steps > MAX_STEPS || self->graph->values.count > self->max_values;
}

/* One side of a branch. If it cannot be traced, it changes nothing but defers. */
static nm_value *trace_side(nm_tracer *self, const nm_node *side)
{
    if (self->deferred < 0 || self->failed || !side)
        return nm_run(self, side);
    nm_value **before = nm_copy_cells(self);
    nm_value *value = nm_run(self, side);
    if (!self->failed || is_exhausted(self)) {
        nm_drop_cells(self, before);
        return value;
    }
    nm_drop_cells(self, self->cells);
    self->cells = before;
    self->cells[self->deferred] = nm_literal(self->graph, 1.0);
    self->failed = false;
    return nm_literal(self->graph, 0.0);
}

/* Either side may be NULL; the value of a missing one is 0. */
static nm_value *trace_branches(nm_tracer *self, nm_value *condition, const nm_node *then,
                                const nm_node *otherwise)
{
    if (condition->kind == ND_NUMBER)
        return nm_run(self, condition->number != 0.0 ? then : otherwise);
    nm_value **before = nm_copy_cells(self);
    nm_value *if_so = trace_side(self, then);
    nm_value **after_then = self->cells;
    self->cells = before;
    nm_value *if_not = trace_side(self, otherwise);
    for (int cell = 0; cell < self->cell_count; cell++) {
        if (after_then[cell] == self->cells[cell])
            continue;
        nm_value *first = after_then[cell] ? after_then[cell] : first_value(self, cell);
        nm_set_cell(self, cell, nm_choice(self->graph, condition, first, nm_cell_value(self, cell)));
    }
    nm_drop_cells(self, after_then);
    return nm_choice(self->graph, condition, if_so, if_not);
}

static nm_value *trace_logic(nm_tracer *self, const nm_node *node)
{
    nm_value *one = nm_literal(self->graph, 1.0), *zero = nm_literal(self->graph, 0.0);
    nm_value *first = nm_run(self, node->a);
    if (node->kind == ND_NOT)
        return nm_choice(self->graph, first, zero, one);
    bool both = node->kind == ND_AND;
    nm_value *second = trace_branches(self, first, both ? node->b : NULL, both ? NULL : node->b);
    second = nm_choice(self->graph, second, one, zero);
    return both ? second : nm_choice(self->graph, first, one, second);
}

static nm_value *trace_call(nm_tracer *self, const nm_node *call)
{
    const nm_function *callee = call->callee;
    if (callee ? self->program->recursive[callee->id] : !call->builtin || call->builtin->kind != BI_MATH)
        return give_up(self);
    nm_value **in = NM_NEW(self->program->context, nm_value *, call->items.count);
    for (int k = call->items.count - 1; k >= 0; k--) /* as gcc orders their side effects in NEURON */
        in[k] = nm_run(self, call->items.items[k]);
    if (!callee)
        return nm_applied(self->graph, call->builtin, call->items.count, in);
    const int *first_cell = self->program->first_cell;
    for (int k = 0; k < call->items.count; k++)
        self->cells[first_cell[((const nm_symbol *)callee->parameters.items[k])->id]] = in[k];
    if (callee->result)
        self->cells[first_cell[callee->result->id]] = NULL;
    nm_run(self, callee->body);
    return callee->result ? nm_cell_value(self, first_cell[callee->result->id])
                          : nm_literal(self->graph, 0.0);
}

static void forget_locals(nm_tracer *self, const nm_node *block)
{
    for (int k = 0; k < block->names.count; k++) {
        const int *first = &self->program->first_cell[((const nm_symbol *)block->names.items[k])->id];
        for (int cell = first[0]; cell < first[1]; cell++)
            self->cells[cell] = NULL;
    }
}

static void require_not(nm_tracer *self, const nm_node *condition)
{
    nm_value *holds = nm_run(self, condition), *zero = nm_literal(self->graph, 0.0);
    nm_require(self, nm_choice(self->graph, holds, zero, nm_literal(self->graph, 1.0)));
}

static void trace_loop(nm_tracer *self, const nm_node *loop)
{
    bool counts = loop->kind == ND_FROM;
    int counter = counts ? self->program->first_cell[loop->symbol->id] : -1;
    if (counts)
        self->cells[counter] = nm_run(self, loop->a);
    for (int trip = 0; trip <= MAX_TRIPS && !self->failed; trip++) {
        nm_value *goes_on = nm_run(self, counts ? loop->b : loop->a);
        if (counts)
            goes_on = nm_comparison(self->graph, ND_LESS_EQUAL, self->cells[counter], goes_on);
        if (goes_on->kind != ND_NUMBER && !counts && self->deferred >= 0) { /* one trip more, if need be */
            trace_branches(self, goes_on, loop->b, NULL);
            require_not(self, loop->a);
            return;
        }
        if (goes_on->kind != ND_NUMBER)
            break;
        if (goes_on->number == 0.0)
            return;
        nm_run(self, counts ? loop->d : loop->b);
        if (counts)
            self->cells[counter] =
                nm_arithmetic(self->graph, ND_ADD, self->cells[counter], nm_run(self, loop->c));
    }
    give_up(self);
}

/* The difference quotient is replaced by the derivative only if the current is linear in v, and the second
 * evaluation owes nothing to the first. */
static nm_value *trace_slope(nm_tracer *self, const nm_node *node)
{
    nm_graph *graph = self->graph;
    nm_value *above = nm_run(self, node->a), *at_v = nm_run(self, node->b);
    if (self->unshifted) {
        nm_value *v = first_value(self, self->program->first_cell[self->program->node_voltage->id]);
        nm_push(graph->context, &self->currents, at_v);
        nm_push(graph->context, &self->slopes, above == at_v ? nm_slope(graph, at_v, v) : NULL);
        return at_v;
    }
    int k = self->next_slope++;
    if (k < self->slopes.count && self->slopes.items[k] && self->currents.items[k] == at_v)
        return self->slopes.items[k];
    return nm_arithmetic(graph, ND_DIVIDE, nm_arithmetic(graph, ND_SUBTRACT, above, at_v),
                         nm_literal(graph, 0.001));
}

static void trace_statement(nm_tracer *self, const nm_node *node)
{
    switch (node->kind) {
    case ND_BLOCK:
        for (int k = 0; k < node->items.count; k++)
            nm_run(self, node->items.items[k]);
        forget_locals(self, node);
        break;
    case ND_ASSIGN: {
        nm_value *value = nm_run(self, node->b);
        nm_set_cell(self, nm_cell_of(self, node->a), value);
        break;
    }
    case ND_IF:
        trace_branches(self, nm_run(self, node->a), node->b, node->c);
        break;
    case ND_WHILE:
    case ND_FROM:
        trace_loop(self, node);
        break;
    case ND_NEWTON:
        nm_run_newton(self, node);
        break;
    case ND_CHECK:
        if (!node->number)
            require_not(self, node->a);
        break;
    default:
        give_up(self);
    }
}

static nm_value *trace_operation(nm_tracer *self, const nm_node *node)
{
    nm_graph *graph = self->graph;
    nm_value *a = nm_run(self, node->a);
    if (node->kind == ND_NEGATE)
        return nm_negated(graph, a);
    if (node->kind == ND_TRUNCATE)
        return nm_applied(graph, nm_builtin_named("trunc"), 1, &a);
    if (node->kind == ND_SHIFTED)
        return self->unshifted ? a : nm_arithmetic(graph, ND_ADD, a, nm_literal(graph, 0.001));
    if (node->kind == ND_TABLE)
        return nm_looked_up(graph, node, node->a ? a : NULL);
    nm_value *b = nm_run(self, node->b);
    if (node->kind == ND_SELECT)
        return nm_choice(graph, a, b, nm_run(self, node->c));
    return node->kind <= ND_DIVIDE ? nm_arithmetic(graph, node->kind, a, b)
                                   : nm_comparison(graph, node->kind, a, b);
}

static nm_value *trace_node(nm_tracer *self, const nm_node *node)
{
    if (node->kind == ND_NUMBER)
        return nm_literal(self->graph, node->value);
    if (node->kind == ND_VARIABLE) {
        int cell = nm_cell_of(self, node);
        return cell < 0 ? give_up(self) : nm_cell_value(self, cell);
    }
    if (node->kind == ND_CALL)
        return trace_call(self, node);
    if (node->kind == ND_NOT || node->kind == ND_AND || node->kind == ND_OR)
        return trace_logic(self, node);
    if (node->kind == ND_SLOPE)
        return trace_slope(self, node);
    if (node->kind < ND_BLOCK || node->kind == ND_SELECT || node->kind == ND_SHIFTED ||
        node->kind == ND_TABLE)
        return trace_operation(self, node);
    trace_statement(self, node);
    return nm_literal(self->graph, 0.0);
}

nm_value *nm_run(nm_tracer *self, const nm_node *node)
{
    self->steps++;
    self->failed |= is_exhausted(self);
    if (!node || self->failed)
        return nm_literal(self->graph, 0.0);
    return trace_node(self, node);
}

static void add_store(nm_tracer *self, nm_list *stores, const char *target, nm_value *value)
{
    nm_store *store = NM_NEW(self->program->context, nm_store, 1);
    *store = (nm_store){target, value};
    nm_push(self->program->context, stores, store);
}

static void note_store(nm_tracer *self, nm_trace *result, int cell, nm_value *deferred)
{
    const nm_program *program = self->program;
    const nm_symbol *symbol = self->owners[cell];
    bool is_variable = symbol->kind == SY_VARIABLE;
    bool has_place = is_variable ? program->code.locations[symbol->index].storage != NMODL_NOWHERE
                                 : symbol->kind == SY_ION || symbol->kind == SY_OUTPUT;
    nm_value *value = self->cells[cell];
    if (!has_place || !value || value == self->loads[cell])
        return;
    if (deferred)
        value = nm_choice(self->graph, deferred, first_value(self, cell), value);
    bool kept = is_variable && program->variables[symbol->index].kept_only;
    add_store(self, kept ? &result->kept : &result->stores, spell_cell(self, cell), value);
}

static void run_entry(nm_tracer *self, const nm_node *body, bool unshifted)
{
    memset(self->cells, 0, (size_t)self->cell_count * sizeof(nm_value *));
    self->steps = 0;
    self->max_values = self->graph->values.count + MAX_VALUES;
    self->failed = false;
    self->unshifted = unshifted;
    nm_run(self, body);
}

/* Returns the value that tells which instances are deferred; NULL if none is, or the trace has failed. */
static nm_value *run_deferring(nm_tracer *self, const nm_entry *entry)
{
    int first_value_id = self->graph->values.count;
    self->deferred = self->program->first_cell[self->program->deferred->id];
    run_entry(self, entry->body, false);
    nm_value *deferred = nm_cell_value(self, self->deferred);
    self->deferred = -1;
    if (nm_is_literal(deferred, 0.0))
        return NULL;
    self->failed |=
        deferred->kind == ND_NUMBER || self->graph->values.count - first_value_id > MAX_VALUES_TWICE;
    return self->failed ? NULL : deferred;
}

static void trace_entry(nm_tracer *self, nmodl_entry which)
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
    if (self->failed)
        return;
    nm_trace *result = NM_NEW(program->context, nm_trace, 1);
    for (int cell = 0; cell < self->cell_count; cell++)
        note_store(self, result, cell, deferred);
    if (deferred) {
        program->entries[NMODL_STATES_REST] = *entry;
        program->deferred_place =
            nm_format(program->context, "CR_COLUMN(self, %d)", program->code.column_count++);
        add_store(self, &result->stores, program->deferred_place, deferred);
    }
    entry->trace = result;
    entry->prints = false;
}

void nm_trace_entries(nm_program *program)
{
    nm_context *context = program->context;
    int cell_count = program->first_cell[program->symbols.count];
    program->graph = NM_NEW(context, nm_graph, 1);
    program->graph->context = context;
    nm_tracer self = {.program = program,
                      .graph = program->graph,
                      .deferred = -1,
                      .cell_count = cell_count,
                      .owners = NM_NEW(context, const nm_symbol *, cell_count),
                      .loads = NM_NEW(context, nm_value *, cell_count),
                      .cells = NM_NEW(context, nm_value *, cell_count)};
    for (int k = 0; k < program->symbols.count; k++)
        for (int cell = program->first_cell[k]; cell < program->first_cell[k + 1]; cell++)
            self.owners[cell] = program->symbols.items[k];
    for (nmodl_entry entry = NMODL_PREPARE; entry < NMODL_ENTRY_COUNT; entry++)
        if (nm_is_step(entry) && program->entries[entry].body)
            trace_entry(&self, entry);
    nm_plan_hoisting(program);
}
