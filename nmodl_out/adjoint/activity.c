/* Activity analysis: a value is active if it depends smoothly on a parameter. A comparison, an index or the
 * time of an event passes no activity on. Within an entry the order of the statements is ignored. */
#include "nmodl_out/adjoint/adjoint.h"

#include <string.h>

typedef struct {
    nm_program *program;
    nm_adjoint *adjoint;
    bool changed;
} tracer;

bool nm_is_kept(const nm_program *program, int variable)
{
    return program->variables[variable].access & NM_EXPOSED || program->variables[variable].use.observed;
}

bool nm_is_stepwise(const nm_builtin *function)
{
    static const char *const names[] = {"floor",      "ceil",      "round",        "rint",
                                        "trunc",      "_at_time",  "poisrand",     "random_setseq",
                                        "_table_row", "factorial", "random_setids"};
    for (size_t k = 0; k < sizeof names / sizeof *names; k++)
        if (strcmp(names[k], function->name) == 0)
            return true;
    return function->kind == BI_PRINTF || (function->kind >= BI_NET_SEND && function->kind <= BI_NET_EVENT);
}

_Noreturn void nm_refuse_obstacle(nm_program *program, const nm_node *obstacle)
{
    const char *what =
        obstacle->kind == ND_VERBATIM ? "this VERBATIM block"
        : obstacle->kind == ND_FOR_NETCONS
            ? "FOR_NETCONS"
            : nm_format(program->context, "%s, which VERBATIM code declares,", obstacle->symbol->name);
    nm_fail(program->context, NMODL_UNSUPPORTED, obstacle->at,
            "%s lies on the path of the gradient, and cannot be differentiated", what);
}

static void assign(tracer *self, const nm_symbol *symbol, bool active)
{
    self->changed |= active && !self->adjoint->active[symbol->id];
    self->adjoint->active[symbol->id] |= active;
    self->adjoint->assigned[symbol->id] = self->adjoint->named[symbol->id] = true;
}

/* Notes code that we cannot see into. It must not be given an active value. */
static void note_obstacle(tracer *self, const nm_node *node, bool active)
{
    if (active)
        nm_refuse_obstacle(self->program, node);
    self->adjoint->obstacle = node;
}

/* A block that only prints, or only touches its own objects, can be left out of an adjoint. */
static void trace_verbatim(tracer *self, const nm_node *node)
{
    const nm_verbatim *code = node->verbatim;
    bool active = false, idle = code->falls_through && !code->calls.count;
    for (int k = 0; k < code->reads.count; k++)
        active |= self->adjoint->active[((const nm_symbol *)code->reads.items[k])->id];
    for (int k = 0; k < code->calls.count; k++) {
        const nm_symbol *result = ((const nm_function *)code->calls.items[k])->result;
        active |= result && self->adjoint->active[result->id];
    }
    for (int k = 0; k < code->writes.count; k++) {
        const nm_symbol *symbol = code->writes.items[k];
        idle &= symbol->kind == SY_VARIABLE &&
                self->program->module->info.variables[symbol->index].scope == NMODL_ADDRESS;
        assign(self, symbol, false);
    }
    if (!idle || (active && (!code->prints || code->writes.count)))
        note_obstacle(self, node, active);
}

/* Returns whether the node's value is active. */
static bool trace(tracer *self, const nm_node *node);

static const nm_symbol *stale_block_of(const tracer *self, const nm_node *draw)
{
    return self->program->module->variables.items[((const nm_node *)draw->items.items[0])->symbol->index + 1];
}

static bool trace_call(tracer *self, const nm_node *call)
{
    bool any = false;
    for (int k = 0; k < call->items.count; k++) {
        bool active = trace(self, call->items.items[k]);
        if (call->callee)
            assign(self, call->callee->parameters.items[k], active);
        any |= active;
    }
    if (call->callee)
        return call->callee->result && self->adjoint->active[call->callee->result->id];
    if (!call->builtin)
        note_obstacle(self, call, any);
    else if (call->builtin->kind == BI_RANDOM)
        self->adjoint->named[stale_block_of(self, call)->id] = true;
    else if (call->builtin->kind == BI_SET_VOLTAGE)
        assign(self, self->program->node_voltage, any);
    return any && call->builtin && !nm_is_stepwise(call->builtin);
}

static bool trace_variable(tracer *self, const nm_node *node)
{
    const nm_symbol *symbol = node->symbol;
    trace(self, node->a);
    self->adjoint->named[symbol->id] = true;
    if (symbol->kind == SY_UNDECLARED)
        note_obstacle(self, node, self->adjoint->active[symbol->id]);
    return self->adjoint->active[symbol->id];
}

/* Whether the loop's body names a connection's weight that is active. */
static bool has_active_connection(const tracer *self)
{
    for (int k = 0; k < self->program->symbols.count; k++) {
        const nm_symbol *symbol = self->program->symbols.items[k];
        if (symbol->flags & NM_CONNECTION && self->adjoint->named[k] && self->adjoint->active[k])
            return true;
    }
    return false;
}

static bool trace(tracer *self, const nm_node *node)
{
    if (!node)
        return false;
    nm_spend(self->program->context, 1, node->at);
    if (node->kind == ND_VARIABLE)
        return trace_variable(self, node);
    if (node->kind == ND_CALL)
        return trace_call(self, node);
    if (node->kind == ND_ASSIGN) {
        assign(self, node->a->symbol, trace(self, node->b));
        trace(self, node->a->a);
        if (node->a->symbol->kind == SY_UNDECLARED)
            note_obstacle(self, node->a, self->adjoint->active[node->a->symbol->id]);
        return false;
    }
    bool any = false;
    for (int k = 0; k < nm_child_count(node); k++)
        any |= trace(self, nm_child(node, k)) && !(node->kind == ND_SELECT && k == 0);
    for (int k = 0; (node->kind == ND_NEWTON || node->kind == ND_SIMEQ) && k < node->items.count; k++)
        assign(self, ((const nm_node *)node->items.items[k])->symbol,
               self->adjoint->active[node->symbol->id]);
    if (node->kind == ND_VERBATIM)
        trace_verbatim(self, node);
    if (node->kind == ND_FOR_NETCONS)
        note_obstacle(self, node, has_active_connection(self));
    bool is_step_function = node->kind == ND_TRUNCATE || node->kind == ND_TABLE || nm_is_boolean(node);
    return any && !is_step_function;
}

/* Whether a symbol holds an active value when the entry begins. */
static bool starts_active(const nm_program *program, nmodl_entry entry, const nm_activity *before,
                          const nm_symbol *symbol)
{
    switch (symbol->kind) {
    case SY_VARIABLE: {
        unsigned access = program->entries[entry].access[symbol->index];
        return before->variables[symbol->index] && access && (access & NM_EXPOSED || !(access & NM_COMPLETE));
    }
    case SY_ION:
        return before->outside.ions[symbol->ion] >> symbol->ion_column & 1;
    case SY_POINTER:
        return before->pointers;
    case SY_WEIGHT:
        return before->outside.weights;
    case SY_INPUT:
        return symbol == program->node_voltage ? before->voltage : before->outside.shape;
    default:
        return symbol->kind == SY_COPY && symbol == program->module->v && before->voltage;
    }
}

nm_adjoint *nm_trace_activity(nm_program *program, nmodl_entry which, const nm_activity *before)
{
    const nm_entry *entry = &program->entries[which];
    int count = program->symbols.count;
    nm_adjoint *adjoint = NM_NEW(program->context, nm_adjoint, 1);
    *adjoint = (nm_adjoint){.active = NM_NEW(program->context, bool, count),
                            .named = NM_NEW(program->context, bool, count),
                            .assigned = NM_NEW(program->context, bool, count)};
    for (int k = 0; k < count; k++)
        adjoint->active[k] = starts_active(program, which, before, program->symbols.items[k]);
    for (tracer self = {program, adjoint, true}; self.changed;) {
        self.changed = false;
        trace(&self, entry->body);
        for (int k = 0; k < program->routines.count; k++)
            if (entry->calls[k])
                trace(&self, ((const nm_function *)program->routines.items[k])->body);
    }
    const nm_symbol *v = program->module->v;
    adjoint->named[program->node_voltage->id] |= v->kind == SY_COPY && adjoint->named[v->id];
    return adjoint;
}

/* Notes that an active value is assigned to a symbol. Returns whether something has become active. */
static bool reach(nm_program *program, const nm_symbol *symbol, nm_activity *activity, bool *leaves)
{
    *leaves |= symbol == program->node_voltage || symbol->kind == SY_POINTER || symbol->kind == SY_OUTPUT ||
               symbol->kind == SY_ION;
    bool *active = symbol->kind == SY_WEIGHT ? &activity->outside.weights
                   : symbol->kind == SY_VARIABLE && nm_is_kept(program, symbol->index)
                       ? &activity->variables[symbol->index]
                       : NULL;
    return active && !*active && (*active = true);
}

/* Adds all that depends on what is active. Returns whether anything outside the mechanism does. */
static bool spread(nm_program *program, nm_activity *activity)
{
    bool leaves = false;
    for (bool grew = true; grew;) {
        grew = false;
        for (nmodl_entry entry = NMODL_BEFORE_INITIAL; entry <= NMODL_RECEIVE; entry++) {
            const nm_adjoint *traced =
                program->entries[entry].body ? nm_trace_activity(program, entry, activity) : NULL;
            for (int k = 0; traced && k < program->symbols.count; k++)
                if (traced->assigned[k] && traced->active[k])
                    grew |= reach(program, program->symbols.items[k], activity, &leaves);
        }
    }
    for (int k = 0; k < program->module->variables.count; k++)
        leaves |= activity->variables[k] && program->variables[k].use.observed;
    return leaves;
}

/* Whether anything outside depends smoothly on one variable or, with -1, on the weights. */
static bool is_smooth(nm_program *program, int variable)
{
    nm_activity alone = {NM_NEW(program->context, bool, program->module->variables.count),
                         .outside.weights = variable < 0};
    if (variable >= 0)
        alone.variables[variable] = nm_is_kept(program, variable);
    return spread(program, &alone);
}

void nm_find_activity(nm_program *program)
{
    int count = program->module->variables.count;
    nm_activity *activity = program->activity = NM_NEW(program->context, nm_activity, 1);
    *activity = (nm_activity){NM_NEW(program->context, bool, count), *program->request->activity,
                              .voltage = program->module->info.kind != NMODL_ARTIFICIAL, .pointers = true};
    for (int k = 0; k < count; k++) {
        const nmodl_use *use = &program->variables[k].use;
        activity->variables[k] =
            (use->varied || (use->driven && !nm_is_global(program->module, k))) && nm_is_kept(program, k);
        program->code.locations[k].is_smooth = activity->variables[k] && is_smooth(program, k);
    }
    program->code.weights_are_smooth = activity->outside.weights && is_smooth(program, -1);
    spread(program, activity);
    for (int k = 0; k < count; k++)
        program->code.locations[k].active = activity->variables[k];
    program->code.weights_are_active = activity->outside.weights;
}
