/* Data-flow analysis. It follows each lowered entry through its calls, and fills nm_entry.access: which
 * variables the entry reads before writing them, which it writes, and whether all instances write the same
 * value. */
#include "nmodl_out/core/program.h"

#include <string.h>

/* The state of a register: written on every path so far; may differ between instances. */
enum { DEFINED = 1, DIFFERS = 2 };

typedef struct {
    unsigned char *at_jumps; /* the registers, merged over the routine's jumps so far; or NULL */
} routine_state;

typedef struct {
    nm_program *program;
    nm_entry *entry;
    int reg_count;
    unsigned char *regs;
    nm_list spare; /* copies of `regs` that are free again */
    bool *active;  /* by lowered id: the routines being followed */
    bool *uniform; /* per variable: starts equal in all instances, and nothing but the text changes it */
    bool diverges; /* instances may differ in whether they get here */
    bool recurses;
    int depth;
    routine_state *routine;
} flow;

/* Notes the accesses of a node. Returns whether its value may differ between instances. */
static bool follow(flow *self, const nm_node *node);

static unsigned char *copy_regs(flow *self)
{
    nm_context *context = self->program->context;
    nm_spend(context, self->reg_count / 16, (nm_position){0});
    void *copy = self->spare.count ? self->spare.items[--self->spare.count]
                                   : nm_alloc(context, (size_t)self->reg_count);
    return memcpy(copy, self->regs, (size_t)self->reg_count);
}

/* Returns whether `into` changed. */
static bool merge(const flow *self, unsigned char *into, const unsigned char *other)
{
    bool changed = false;
    nm_spend(self->program->context, self->reg_count / 16, (nm_position){0});
    for (int k = 0; k < self->reg_count; k++) {
        unsigned char merged = (into[k] & other[k] & DEFINED) | ((into[k] | other[k]) & DIFFERS);
        changed |= merged != into[k];
        into[k] = merged;
    }
    return changed;
}

static void join(flow *self, unsigned char *other)
{
    merge(self, self->regs, other);
    nm_push(self->program->context, &self->spare, other);
}

/* Finds the registers [first, end) of an element, or of the whole symbol if `element` is -1. Returns whether
 * they hold that element alone. */
static bool regs_of(const flow *self, const nm_symbol *symbol, int element, int *first, int *end)
{
    *first = self->program->first_reg[symbol->id];
    *end = self->program->first_reg[symbol->id + 1];
    if (element < 0 || symbol->length > NM_MAX_TRACKED)
        return false;
    *first += element;
    *end = *first + 1;
    return true;
}

/* Notes a read. Returns whether the value may differ between instances. */
static bool read_regs(flow *self, const nm_symbol *symbol, int element)
{
    if (symbol->kind != SY_VARIABLE && symbol->kind != SY_LOCAL && symbol->kind != SY_COPY)
        return symbol->kind != SY_CONSTANT;
    int first, end;
    regs_of(self, symbol, element, &first, &end);
    bool differs = false;
    for (int k = first; k < end; k++) {
        differs |= (self->regs[k] & DIFFERS) != 0;
        if (self->regs[k] & DEFINED)
            continue;
        if (symbol->kind == SY_VARIABLE) {
            self->entry->access[symbol->index] |= NM_EXPOSED;
            differs |= !self->uniform[symbol->index];
        }
        differs |= symbol == self->program->module->v;
    }
    return differs;
}

static void write_regs(flow *self, const nm_symbol *symbol, int element, bool differs)
{
    int first, end;
    bool exactly = regs_of(self, symbol, element, &first, &end);
    unsigned char bits = differs || self->diverges ? DIFFERS : 0;
    for (int k = first; k < end; k++)
        self->regs[k] = exactly ? DEFINED | bits : self->regs[k] | bits;
    if (symbol->kind == SY_VARIABLE)
        self->entry->access[symbol->index] |= NM_WRITTEN;
    self->entry->ordered |= symbol->kind == SY_POINTER;
    self->entry->writes_ion |= symbol->kind == SY_ION;
}

static int element_of(const nm_node *variable)
{
    return variable->symbol->length && !variable->a ? -1 : nm_known_element(variable);
}

static void assign(flow *self, const nm_node *target, bool differs)
{
    differs |= follow(self, target->a);
    if (target->kind == ND_VARIABLE)
        write_regs(self, target->symbol, element_of(target), differs);
}

/* Notes a point from which control may jump: out of the routine, or to a later VERBATIM block. With `lands`,
 * an earlier jump may also arrive here. */
static void note_jump(flow *self, bool lands)
{
    self->diverges = true;
    if (!self->routine->at_jumps)
        self->routine->at_jumps = copy_regs(self);
    merge(self, self->routine->at_jumps, self->regs);
    if (lands)
        merge(self, self->regs, self->routine->at_jumps);
}

static bool follow_routine(flow *self, const nm_function *routine)
{
    if (self->active[routine->id]) { /* recursion adds no access to those of the outer call */
        self->program->recursive[routine->id] = self->recurses = true;
        return true;
    }
    self->entry->calls[routine->id] = true;
    routine_state state = {0}, *outer = self->routine;
    bool diverges = self->diverges;
    self->routine = &state;
    self->active[routine->id] = true;
    if (routine->result)
        write_regs(self, routine->result, 0, false);
    follow(self, routine->body);
    if (state.at_jumps)
        join(self, state.at_jumps);
    self->active[routine->id] = false;
    self->routine = outer;
    self->diverges = diverges;
    return state.at_jumps || (routine->result && read_regs(self, routine->result, 0));
}

/* A call on a RANDOM variable may read its stale block, and random_setids may write it. */
static void follow_block(flow *self, const nm_node *call)
{
    const nm_node *stream = call->items.items[0];
    const nm_symbol *block = self->program->module->variables.items[stream->symbol->index + 1];
    read_regs(self, block, -1);
    if (strcmp(call->builtin->name, "random_setids") == 0)
        write_regs(self, block, -1, true);
}

static bool follow_call(flow *self, const nm_node *call)
{
    bool differs = false;
    for (int k = call->items.count - 1; k >= 0; k--)
        differs |= follow(self, call->items.items[k]);
    if (call->callee) {
        for (int k = 0; k < call->callee->parameters.count; k++)
            write_regs(self, call->callee->parameters.items[k], 0, differs);
        return follow_routine(self, call->callee);
    }
    if (!call->builtin)
        return true;
    nm_builtin_kind kind = call->builtin->kind;
    self->program->builtins |= 1U << kind;
    if (kind == BI_RANDOM || kind == BI_SCOP)
        assign(self, call->items.items[0], true);
    if (kind == BI_RANDOM)
        follow_block(self, call);
    self->entry->prints |= kind == BI_PRINTF;
    self->entry->sets_voltage |= kind == BI_SET_VOLTAGE;
    return differs || (kind != BI_MATH && kind != BI_FUNCTION_TABLE);
}

static void follow_verbatim(flow *self, const nm_verbatim *code)
{
    if (!code->falls_through)
        note_jump(self, true);
    for (int k = 0; k < code->reads.count; k++)
        read_regs(self, code->reads.items[k], -1);
    for (int k = 0; k < code->writes.count; k++)
        write_regs(self, code->writes.items[k], -1, true);
    for (int k = 0; k < code->calls.count; k++) {
        const nm_function *callee = self->program->lowered[((const nm_function *)code->calls.items[k])->id];
        unsigned char *before = copy_regs(self);
        bool diverges = self->diverges;
        self->diverges = true;
        follow_routine(self, callee);
        self->diverges = diverges;
        join(self, before);
    }
    if (!code->falls_through)
        note_jump(self, true);
    self->entry->prints |= code->prints;
}

static bool follow_branches(flow *self, const nm_node *condition, const nm_node *then,
                            const nm_node *otherwise)
{
    bool outer = self->diverges, differs = follow(self, condition);
    unsigned char *other = copy_regs(self);
    self->diverges |= differs;
    differs |= follow(self, then);
    unsigned char *after_then = self->regs;
    self->regs = other;
    differs |= follow(self, otherwise);
    join(self, after_then);
    self->diverges = outer || self->routine->at_jumps;
    return differs;
}

/* Follows a loop until the registers reach a fixed point. */
static void follow_loop(flow *self, const nm_node *condition, const nm_node *body, bool differs,
                        bool at_least_once)
{
    bool outer = self->diverges;
    self->diverges |= differs;
    if (at_least_once)
        follow(self, body);
    for (bool changed = true; changed;) {
        bool diverged = self->diverges;
        bool condition_differs = follow(self, condition);
        self->diverges |= condition_differs;
        unsigned char *before = copy_regs(self);
        follow(self, body);
        changed = merge(self, before, self->regs) || diverged != self->diverges;
        join(self, before);
    }
    self->diverges = outer || self->routine->at_jumps;
}

static void follow_system(flow *self, const nm_node *system)
{
    self->program->solves_densely = true;
    for (int k = 0; k < system->items.count; k++) {
        if (system->kind == ND_NEWTON)
            follow(self, system->items.items[k]);
        assign(self, system->items.items[k], true);
    }
    if (system->kind == ND_NEWTON)
        follow_loop(self, NULL, system->a, true, true);
}

static bool follow_node(flow *self, const nm_node *node)
{
    bool differs = false;
    switch (node->kind) {
    case ND_VARIABLE:
        differs = follow(self, node->a);
        return read_regs(self, node->symbol, element_of(node)) || differs;
    case ND_CALL:
        return follow_call(self, node);
    case ND_AND:
    case ND_OR:
        if (!nm_contains(node->b, ND_CALL))
            break;
        return follow_branches(self, node->a, node->b, NULL);
    case ND_IF:
        return follow_branches(self, node->a, node->b, node->c);
    case ND_ASSIGN:
        assign(self, node->a, follow(self, node->b));
        return false;
    case ND_WHILE:
        follow_loop(self, node->a, node->b, false, node->number);
        return false;
    case ND_FROM: {
        double first, last;
        differs = follow(self, node->a);
        differs |= follow(self, node->c);
        write_regs(self, node->symbol, 0, differs);
        bool runs = nm_constant_value(node->a, &first) && nm_constant_value(node->b, &last) && first <= last;
        follow_loop(self, node->b, node->d, differs, runs);
        return false;
    }
    case ND_FOR_NETCONS:
        follow_loop(self, NULL, node->a, true, false);
        return false;
    case ND_NEWTON:
    case ND_SIMEQ:
        follow_system(self, node);
        return false;
    case ND_VERBATIM:
        follow_verbatim(self, node->verbatim);
        return false;
    case ND_RETURN:
        note_jump(self, false);
        return false;
    default:
        break;
    }
    for (int k = 0; k < nm_child_count(node); k++)
        differs |= follow(self, nm_child(node, k));
    return differs;
}

static bool follow(flow *self, const nm_node *node)
{
    if (!node)
        return false;
    nm_spend(self->program->context, 1, node->at);
    if (++self->depth > 2 * NM_MAX_DEPTH)
        nm_fail(self->program->context, NMODL_UNSUPPORTED, node->at,
                "calls and expressions are nested more than %d deep", 2 * NM_MAX_DEPTH);
    bool differs = follow_node(self, node);
    self->depth--;
    return differs;
}

static void follow_entry(flow *self, nm_entry *entry)
{
    const nm_list *variables = &self->program->module->variables;
    routine_state state = {0};
    self->entry = entry;
    self->routine = &state;
    self->diverges = self->recurses = false;
    memset(self->regs, 0, (size_t)self->reg_count);
    follow(self, entry->body);
    self->routine = NULL;
    for (int k = 0; k < variables->count; k++) {
        int first, end;
        regs_of(self, variables->items[k], -1, &first, &end);
        unsigned all = DEFINED, any = self->recurses ? DIFFERS : 0;
        for (int reg = first; reg < end; reg++) {
            all &= self->regs[reg];
            any |= self->regs[reg];
        }
        if (entry->access[k] & NM_WRITTEN)
            entry->access[k] |= (all ? NM_COMPLETE : 0) | (any & DIFFERS ? NM_VARYING : 0);
    }
}

static bool *uniform_variables(const nm_program *program)
{
    const nmodl_module *module = program->module;
    bool *uniform = NM_NEW(program->context, bool, module->variables.count);
    nm_reach reach = nm_reach_begin(module, program->context);
    nm_reach_steps(&reach);
    if (program->request->initial)
        nm_reach_initialisation(&reach);
    for (int k = 0; k < module->variables.count; k++) {
        const nm_symbol *symbol = module->variables.items[k];
        const nmodl_use *use = &program->variables[k].use;
        bool changes = reach.writes[symbol->id] || symbol->flags & (NM_STATE | NM_RANDOM) || symbol->state ||
                       symbol->ion >= 0 || use->driven;
        /* What is derived from a lagging global changes before the step in NEURON, but here at a lookup. */
        bool is_common = !use->per_instance || (use->in_unison && !use->lags);
        uniform[k] = nm_is_global(module, k) ? is_common && !use->copies_differ : use->uniform && !changes;
    }
    return uniform;
}

void nm_analyse_dataflow(nm_program *program)
{
    nm_context *context = program->context;
    flow self = {.program = program, .uniform = uniform_variables(program)};
    program->first_reg = NM_NEW(context, int, program->symbols.count + 1);
    for (int k = 0; k < program->symbols.count; k++) {
        int length = ((const nm_symbol *)program->symbols.items[k])->length;
        self.reg_count += length && length <= NM_MAX_TRACKED ? length : 1;
        program->first_reg[k + 1] = self.reg_count;
    }
    self.regs = nm_alloc(context, (size_t)self.reg_count);
    self.active = NM_NEW(context, bool, program->routines.count);
    program->recursive = NM_NEW(context, bool, program->routines.count);
    for (int k = 0; k < NMODL_ENTRY_COUNT; k++) {
        program->entries[k].access = nm_alloc(context, (size_t)program->module->variables.count);
        program->entries[k].calls = NM_NEW(context, bool, program->routines.count);
        if (program->entries[k].body)
            follow_entry(&self, &program->entries[k]);
    }
}
