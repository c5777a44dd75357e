/* Runs the entries of a step on values of the graph instead of numbers. Calls are followed, both sides of a
 * branch are taken and joined, and loops must end by constants. An entry that does anything else, or has an
 * effect beyond its variables, is left to be written as it stands. */
#include "nmodl_out/graph.h"

#include <string.h>

enum { MOST_VALUES = 40000, MOST_STEPS = 400000, MOST_TRIPS = NM_MAX_CELLS, MOST_UNKNOWNS = 16 };

typedef struct {
    nm_program *program;
    nm_graph *graph;
    int cell_count;
    const nm_symbol **owners; /* by cell */
    nm_value **loads;         /* by cell: what it holds when an entry begins; made when first needed */
    nm_value **cells;         /* NULL where it still holds that */
    nm_list spare;            /* copies of `cells` that are free again */
    long steps;
    bool failed;

    /* `currents` is first traced with both of its evaluations at v, which shows where they are linear. */
    bool unshifted;
    nm_list currents, slopes;
    int next_slope;
} tracer;

static nm_value *trace(tracer *self, const nm_node *node);

static nm_value *give_up(tracer *self)
{
    self->failed = true;
    return nm_literal(self->graph, 0.0);
}

static const char *spell_cell(const tracer *self, int cell)
{
    const nm_symbol *symbol = self->owners[cell];
    nm_context *context = self->program->context;
    int element = cell - self->program->first_cell[symbol->id];
    if (symbol->kind == SY_VARIABLE)
        return nm_spell_place(self->program, symbol->index, element ? nm_format(context, "%d", element) : NULL, false);
    if (symbol->kind == SY_ION)
        return nm_spell_ion(context, symbol);
    return symbol->kind == SY_OUTPUT ? symbol->name : nm_format(context, "self->%s", symbol->name);
}

static nm_value *load_variable(tracer *self, int cell)
{
    const nm_symbol *symbol = self->owners[cell];
    const nm_variable *variable = &self->program->variables[symbol->index];
    nmodl_storage storage = self->program->code.places[symbol->index].storage;
    if (storage == NMODL_NOWHERE) /* joined into a value that nothing reads */
        return nm_load(self->graph, "0.0", NM_PER_STEP, false, false);
    bool fixed = storage == NMODL_COLUMN && !(variable->access & NM_WRITTEN) && !variable->use.driven;
    nm_rank rank = storage == NMODL_CONSTANT ? NM_PER_RUN : fixed ? NM_PER_INSTANCE : NM_PER_STEP;
    bool smooth = !variable->steady && (symbol->flags & NM_STATE || symbol->ion >= 0);
    return nm_load(self->graph, spell_cell(self, cell), rank, variable->steady, smooth);
}

static nm_value *first_value(tracer *self, int cell)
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
        load = nm_load(self->graph, spell_cell(self, cell), symbol == module->dt ? NM_PER_RUN : NM_PER_INSTANCE, true, false);
    else
        return nm_literal(self->graph, 0.0);
    load->name = symbol->name;
    return self->loads[cell] = load;
}

static nm_value *value_in(tracer *self, nm_value *const *cells, int cell)
{
    return cells[cell] ? cells[cell] : first_value(self, cell);
}

/* -1 if the tracer cannot tell, or the variable is not one that it follows. */
static int cell_of(tracer *self, const nm_node *variable)
{
    const nm_symbol *symbol = variable->symbol;
    if (variable->kind != ND_VARIABLE || symbol->kind == SY_UNDECLARED || symbol->kind == SY_POINTER ||
        symbol->kind == SY_WEIGHT || symbol->length > NM_MAX_CELLS || (symbol->length && !variable->a))
        return -1;
    const nm_value *index = variable->a ? trace(self, variable->a) : NULL;
    if (index && !(index->kind == ND_NUMBER && index->number >= 0 && index->number < symbol->length))
        return -1;
    return self->program->first_cell[symbol->id] + (index ? (int)index->number : 0);
}

static void set_cell(tracer *self, int cell, nm_value *value)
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

static nm_value **snapshot(tracer *self)
{
    size_t bytes = (size_t)self->cell_count * sizeof(nm_value *);
    self->steps += self->cell_count / 32;
    void *copy = self->spare.count ? self->spare.items[--self->spare.count] : nm_alloc(self->program->context, bytes);
    return memcpy(copy, self->cells, bytes);
}

static void restore(tracer *self, nm_value **cells)
{
    nm_push(self->program->context, &self->spare, self->cells);
    self->cells = cells;
}

/* Either side may be NULL; the value of a missing one is 0. */
static nm_value *trace_branches(tracer *self, nm_value *condition, const nm_node *then, const nm_node *otherwise)
{
    if (condition->kind == ND_NUMBER)
        return trace(self, condition->number != 0.0 ? then : otherwise);
    nm_value **before = snapshot(self);
    nm_value *if_so = trace(self, then);
    nm_value **after_then = self->cells;
    self->cells = before;
    nm_value *if_not = trace(self, otherwise);
    nm_value **other = self->cells;
    for (int cell = 0; cell < self->cell_count; cell++) {
        if (after_then[cell] == other[cell])
            continue;
        nm_value *first = value_in(self, after_then, cell);
        set_cell(self, cell, nm_choice(self->graph, condition, first, value_in(self, other, cell)));
    }
    nm_push(self->program->context, &self->spare, after_then);
    return nm_choice(self->graph, condition, if_so, if_not);
}

static nm_value *trace_logic(tracer *self, const nm_node *node)
{
    nm_value *one = nm_literal(self->graph, 1.0), *zero = nm_literal(self->graph, 0.0);
    nm_value *first = trace(self, node->a);
    if (node->kind == ND_NOT)
        return nm_choice(self->graph, first, zero, one);
    bool both = node->kind == ND_AND;
    nm_value *second = trace_branches(self, first, both ? node->b : NULL, both ? NULL : node->b);
    second = nm_choice(self->graph, second, one, zero);
    return both ? second : nm_choice(self->graph, first, one, second);
}

static nm_value *trace_call(tracer *self, const nm_node *call)
{
    const nm_function *callee = call->callee;
    if (callee ? self->program->recursive[callee->id] : !call->builtin || call->builtin->kind != BI_MATH)
        return give_up(self);
    nm_value **in = NM_NEW(self->program->context, nm_value *, call->items.count);
    for (int k = 0; k < call->items.count; k++)
        in[k] = trace(self, call->items.items[k]);
    if (!callee)
        return nm_applied(self->graph, call->builtin, call->items.count, in);
    const int *first_cell = self->program->first_cell;
    for (int k = 0; k < call->items.count; k++)
        self->cells[first_cell[((const nm_symbol *)callee->parameters.items[k])->id]] = in[k];
    if (callee->result)
        self->cells[first_cell[callee->result->id]] = NULL;
    trace(self, callee->body);
    return callee->result ? value_in(self, self->cells, first_cell[callee->result->id]) : nm_literal(self->graph, 0.0);
}

static void forget_locals(tracer *self, const nm_node *block)
{
    for (int k = 0; k < block->names.count; k++) {
        const int *first = &self->program->first_cell[((const nm_symbol *)block->names.items[k])->id];
        for (int cell = first[0]; cell < first[1]; cell++)
            self->cells[cell] = NULL;
    }
}

static void trace_loop(tracer *self, const nm_node *loop)
{
    bool counts = loop->kind == ND_FROM;
    int counter = counts ? self->program->first_cell[loop->symbol->id] : -1;
    if (counts)
        self->cells[counter] = trace(self, loop->a);
    for (int trip = 0; trip <= MOST_TRIPS && !self->failed; trip++) {
        nm_value *goes_on = trace(self, counts ? loop->b : loop->a);
        if (counts)
            goes_on = nm_comparison(self->graph, ND_LESS_EQUAL, self->cells[counter], goes_on);
        if (goes_on->kind != ND_NUMBER)
            break;
        if (goes_on->number == 0.0)
            return;
        trace(self, counts ? loop->d : loop->b);
        if (counts)
            self->cells[counter] = nm_arithmetic(self->graph, ND_ADD, self->cells[counter], trace(self, loop->c));
    }
    give_up(self);
}

/* The difference quotient is replaced by the derivative only if the current is linear in v, and the second
 * evaluation owes nothing to the first. */
static nm_value *trace_slope(tracer *self, const nm_node *node)
{
    nm_graph *graph = self->graph;
    nm_value *above = trace(self, node->a), *at_v = trace(self, node->b);
    if (self->unshifted) {
        nm_value *v = first_value(self, self->program->first_cell[self->program->node_voltage->id]);
        nm_push(graph->context, &self->currents, at_v);
        nm_push(graph->context, &self->slopes, above == at_v ? nm_slope(graph, at_v, v) : NULL);
        return at_v;
    }
    int k = self->next_slope++;
    if (k < self->slopes.count && self->slopes.items[k] && self->currents.items[k] == at_v)
        return self->slopes.items[k];
    return nm_arithmetic(graph, ND_DIVIDE, nm_arithmetic(graph, ND_SUBTRACT, above, at_v), nm_literal(graph, 0.001));
}

typedef struct {
    int n;
    int cells[MOST_UNKNOWNS];
    nm_value *rows[MOST_UNKNOWNS][MOST_UNKNOWNS + 1]; /* the Jacobian, and then the residual */
} linear_system;

static void trace_residuals(tracer *self, const nm_node *newton, nm_value **residuals)
{
    trace(self, newton->a);
    for (int i = 0; i < newton->items.count; i++)
        residuals[i] = value_in(self, self->cells, self->program->first_cell[newton->symbol->id] + i);
}

/* Fails unless the equations are linear, leave the unknowns alone and give the same when run again. */
static void trace_jacobian(tracer *self, const nm_node *newton, linear_system *system)
{
    nm_value *unknowns[MOST_UNKNOWNS], *residuals[MOST_UNKNOWNS] = {0}, *again[MOST_UNKNOWNS] = {0};
    nm_value **before = snapshot(self);
    for (int j = 0; j < system->n; j++)
        unknowns[j] = self->cells[system->cells[j]] = nm_load(self->graph, "0.0", NM_PER_STEP, false, true);
    trace_residuals(self, newton, residuals);
    trace_residuals(self, newton, again);
    for (int i = 0; i < system->n && !self->failed; i++) {
        self->failed |= residuals[i] != again[i] || self->cells[system->cells[i]] != unknowns[i];
        for (int j = 0; j < system->n && !self->failed; j++) {
            nm_value *slope = system->rows[i][j] = nm_slope(self->graph, residuals[i], unknowns[j]);
            for (int k = 0; k < system->n && !self->failed; k++)
                self->failed |= !slope || nm_depends_on(self->graph, slope, unknowns[k]);
        }
    }
    restore(self, before);
}

/* row -= factor * other, from `first` on */
static void subtract_row(nm_graph *graph, linear_system *system, int row, nm_value *factor, int other, int first)
{
    for (int j = first; j <= system->n; j++)
        if (!nm_is_literal(system->rows[other][j], 0.0))
            system->rows[row][j] = nm_arithmetic(graph, ND_SUBTRACT, system->rows[row][j],
                                                 nm_arithmetic(graph, ND_MULTIPLY, factor, system->rows[other][j]));
}

/* One step of Newton's method solves a linear system, here by Gauss-Jordan elimination. */
static void trace_newton(tracer *self, const nm_node *newton)
{
    nm_graph *graph = self->graph;
    linear_system system = {.n = newton->items.count};
    int n = system.n;
    self->failed |= !newton->number || n > MOST_UNKNOWNS;
    for (int j = 0; j < n && !self->failed; j++)
        self->failed |= (system.cells[j] = cell_of(self, newton->items.items[j])) < 0;
    if (!self->failed)
        trace_jacobian(self, newton, &system);
    if (self->failed)
        return;
    nm_value *residuals[MOST_UNKNOWNS] = {0};
    trace_residuals(self, newton, residuals);
    for (int i = 0; i < n; i++)
        system.rows[i][n] = residuals[i];
    for (int pivot = 0; pivot < n; pivot++)
        for (int row = 0; row < n; row++)
            if (row != pivot && !nm_is_literal(system.rows[row][pivot], 0.0))
                subtract_row(graph, &system, row,
                             nm_arithmetic(graph, ND_DIVIDE, system.rows[row][pivot], system.rows[pivot][pivot]), pivot,
                             pivot + 1);
    for (int j = 0; j < n; j++) {
        nm_value *excess = nm_arithmetic(graph, ND_DIVIDE, system.rows[j][n], system.rows[j][j]);
        set_cell(self, system.cells[j], nm_arithmetic(graph, ND_SUBTRACT, value_in(self, self->cells, system.cells[j]), excess));
    }
    trace(self, newton->a);
}

static void trace_statement(tracer *self, const nm_node *node)
{
    switch (node->kind) {
    case ND_BLOCK:
        for (int k = 0; k < node->items.count; k++)
            trace(self, node->items.items[k]);
        forget_locals(self, node);
        break;
    case ND_ASSIGN: {
        nm_value *value = trace(self, node->b);
        set_cell(self, cell_of(self, node->a), value);
        break;
    }
    case ND_IF:
        trace_branches(self, trace(self, node->a), node->b, node->c);
        break;
    case ND_WHILE:
    case ND_FROM:
        trace_loop(self, node);
        break;
    case ND_NEWTON:
        trace_newton(self, node);
        break;
    case ND_CHECK:
        self->failed |= !node->number;
        break;
    default:
        give_up(self);
    }
}

static nm_value *trace_operation(tracer *self, const nm_node *node)
{
    nm_graph *graph = self->graph;
    nm_value *a = trace(self, node->a);
    if (node->kind == ND_NEGATE)
        return nm_negated(graph, a);
    if (node->kind == ND_TRUNCATE)
        return nm_applied(graph, nm_builtin_named("trunc"), 1, &a);
    if (node->kind == ND_SHIFTED)
        return self->unshifted ? a : nm_arithmetic(graph, ND_ADD, a, nm_literal(graph, 0.001));
    if (node->kind == ND_TABLE)
        return nm_looked_up(graph, node, node->a ? a : NULL);
    nm_value *b = trace(self, node->b);
    if (node->kind == ND_SELECT)
        return nm_choice(graph, a, b, trace(self, node->c));
    return node->kind <= ND_DIVIDE ? nm_arithmetic(graph, node->kind, a, b) : nm_comparison(graph, node->kind, a, b);
}

static nm_value *trace_node(tracer *self, const nm_node *node)
{
    if (node->kind == ND_NUMBER)
        return nm_literal(self->graph, node->value);
    if (node->kind == ND_VARIABLE) {
        int cell = cell_of(self, node);
        return cell < 0 ? give_up(self) : value_in(self, self->cells, cell);
    }
    if (node->kind == ND_CALL)
        return trace_call(self, node);
    if (node->kind == ND_NOT || node->kind == ND_AND || node->kind == ND_OR)
        return trace_logic(self, node);
    if (node->kind == ND_SLOPE)
        return trace_slope(self, node);
    if (node->kind < ND_BLOCK || node->kind == ND_SELECT || node->kind == ND_SHIFTED || node->kind == ND_TABLE)
        return trace_operation(self, node);
    trace_statement(self, node);
    return nm_literal(self->graph, 0.0);
}

/* The value of a statement, or of no node, is 0. */
static nm_value *trace(tracer *self, const nm_node *node)
{
    self->failed |= ++self->steps > MOST_STEPS || self->graph->values.count > MOST_VALUES;
    if (!node || self->failed)
        return nm_literal(self->graph, 0.0);
    return trace_node(self, node);
}

static void note_store(tracer *self, nm_trace *result, int cell)
{
    const nm_program *program = self->program;
    const nm_symbol *symbol = self->owners[cell];
    bool is_variable = symbol->kind == SY_VARIABLE;
    bool has_place = is_variable ? program->code.places[symbol->index].storage != NMODL_NOWHERE
                                 : symbol->kind == SY_ION || symbol->kind == SY_OUTPUT;
    if (!has_place || !self->cells[cell] || self->cells[cell] == self->loads[cell])
        return;
    nm_store *store = NM_NEW(program->context, nm_store, 1);
    *store = (nm_store){spell_cell(self, cell), self->cells[cell]};
    nm_push(program->context, is_variable && program->variables[symbol->index].kept_only ? &result->kept : &result->stores, store);
}

static void run(tracer *self, const nm_node *body, bool unshifted)
{
    memset(self->cells, 0, (size_t)self->cell_count * sizeof(nm_value *));
    self->steps = 0;
    self->failed = false;
    self->unshifted = unshifted;
    trace(self, body);
}

static nm_trace *trace_entry(tracer *self, nmodl_entry entry)
{
    const nm_node *body = self->program->entries[entry].body;
    if (entry == NMODL_CURRENTS)
        run(self, body, true);
    run(self, body, false);
    if (self->failed)
        return NULL;
    nm_trace *result = NM_NEW(self->program->context, nm_trace, 1);
    for (int cell = 0; cell < self->cell_count; cell++)
        note_store(self, result, cell);
    return result;
}

void nm_trace_entries(nm_program *program)
{
    nm_context *context = program->context;
    int cell_count = program->first_cell[program->symbols.count];
    program->graph = NM_NEW(context, nm_graph, 1);
    program->graph->context = context;
    tracer self = {.program = program,
                   .graph = program->graph,
                   .cell_count = cell_count,
                   .owners = NM_NEW(context, const nm_symbol *, cell_count),
                   .loads = NM_NEW(context, nm_value *, cell_count),
                   .cells = NM_NEW(context, nm_value *, cell_count)};
    for (int k = 0; k < program->symbols.count; k++)
        for (int cell = program->first_cell[k]; cell < program->first_cell[k + 1]; cell++)
            self.owners[cell] = program->symbols.items[k];
    for (nmodl_entry entry = NMODL_PREPARE; entry < NMODL_ENTRY_COUNT; entry++)
        if (nm_is_step(entry) && program->entries[entry].body)
            program->entries[entry].trace = trace_entry(&self, entry);
    nm_plan_hoisting(program);
}
