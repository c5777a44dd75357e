/* Reachability: from a block or a statement, finds all variables that may be read or written and all blocks
 * that may be called, whatever the order and the conditions. */
#include "nmodl_out/core/ast.h"

nm_reach nm_reach_begin(const nmodl_module *module, nm_context *context)
{
    size_t symbols = (size_t)module->symbols.count + 1; /* the scop stream is added later */
    return (nm_reach){.module = module,
                      .context = context,
                      .reads = NM_NEW(context, bool, symbols),
                      .writes = NM_NEW(context, bool, symbols),
                      .calls = NM_NEW(context, bool, module->functions.count)};
}

static void mark(bool *marks, const nm_list *symbols)
{
    for (int k = 0; k < symbols->count; k++)
        marks[((const nm_symbol *)symbols->items[k])->id] = true;
}

static void note_call(nm_reach *reach, const nm_function *function)
{
    if (!function || reach->calls[function->id])
        return;
    reach->calls[function->id] = true;
    nm_push(reach->context, &reach->pending, function);
}

static void note_verbatim(nm_reach *reach, const nm_verbatim *block)
{
    if (!block->empty)
        nm_push(reach->context, &reach->verbatims, block);
    mark(reach->reads, &block->reads);
    mark(reach->writes, &block->writes);
    for (int k = 0; k < block->calls.count; k++)
        note_call(reach, block->calls.items[k]);
}

static void note_builtin(nm_reach *reach, const nm_node *call)
{
    const nm_builtin *builtin = nm_builtin_of(call);
    reach->undeclared |= !builtin && !call->symbol->function;
    if (!builtin)
        return;
    reach->builtins |= 1U << builtin->kind;
    const nm_node *first = call->items.count ? call->items.items[0] : NULL;
    if ((builtin->kind == BI_DISCONTINUITY || builtin->kind == BI_RANDOM) && first &&
        first->kind == ND_VARIABLE)
        reach->writes[first->symbol->id] = true;
    if (builtin->kind == BI_AT_TIME)
        reach->reads[reach->module->t->id] = true;
}

static void visit(nm_reach *reach, const nm_node *node)
{
    if (!node)
        return;
    nm_spend(reach->context, 1, node->at);
    if (node->verbatim)
        note_verbatim(reach, node->verbatim);
    if (node->kind == ND_ASSIGN || node->kind == ND_ODE) {
        reach->writes[node->a->symbol->id] = true;
        visit(reach, node->a->a);
        visit(reach, node->b);
        return;
    }
    if (node->kind == ND_VARIABLE) {
        reach->reads[node->symbol->id] = true;
        reach->undeclared |= node->symbol->kind == SY_UNDECLARED;
    }
    if (node->kind == ND_CALL)
        note_builtin(reach, node);
    if (node->kind == ND_CALL || node->kind == ND_SOLVE)
        note_call(reach, node->symbol->function);
    for (int k = 0; k < nm_child_count(node); k++)
        visit(reach, nm_child(node, k));
}

static void visit_pending(nm_reach *reach)
{
    while (reach->pending.count) {
        const nm_function *function = reach->pending.items[--reach->pending.count];
        visit(reach, function->body);
        if (function->table) {
            visit(reach, function->table->from);
            visit(reach, function->table->to);
            mark(reach->reads, &function->table->depends);
            mark(reach->writes, &function->table->names);
        }
    }
}

void nm_reach_function(nm_reach *reach, const nm_function *function)
{
    note_call(reach, function);
    visit_pending(reach);
}

void nm_reach_node(nm_reach *reach, const nm_node *node)
{
    visit(reach, node);
    visit_pending(reach);
}

void nm_reach_verbatim(nm_reach *reach, const nm_verbatim *block)
{
    note_verbatim(reach, block);
    visit_pending(reach);
}

static bool is_initialising(const nm_function *function)
{
    if (function->kind == FN_BEFORE_AFTER)
        return function->entry == NMODL_BEFORE_INITIAL || function->entry == NMODL_AFTER_INITIAL;
    return function->kind == FN_INITIAL || function->kind == FN_RECEIVE_INITIAL;
}

/* NEURON neither integrates an artificial cell nor asks for its current. */
void nm_reach_steps(nm_reach *reach)
{
    const nmodl_module *module = reach->module;
    nm_reach_function(reach, module->receive);
    if (module->info.kind == NMODL_ARTIFICIAL)
        return;
    for (int k = 0; k < module->functions.count; k++) {
        const nm_function *function = module->functions.items[k];
        if (function->kind == FN_BREAKPOINT ||
            (function->kind == FN_BEFORE_AFTER && !is_initialising(function)))
            nm_reach_function(reach, function);
    }
    for (int k = 0; k < module->step_solves.count; k++)
        nm_reach_node(reach, module->step_solves.items[k]);
}

void nm_reach_initialisation(nm_reach *reach)
{
    const nm_list *functions = &reach->module->functions;
    for (int k = 0; k < functions->count; k++)
        if (is_initialising(functions->items[k]))
            nm_reach_function(reach, functions->items[k]);
}

bool nm_has_effects(const nm_reach *reach)
{
    return reach->verbatims.count || reach->undeclared ||
           reach->builtins & (1U << BI_RANDOM | 1U << BI_SCOP | 1U << BI_PRINTF);
}

bool nm_writes_variables(const nm_reach *reach)
{
    const nm_list *symbols = &reach->module->symbols;
    nm_spend(reach->context, symbols->count / 8, (nm_position){0});
    for (int k = 0; k < symbols->count; k++)
        if (reach->writes[k] && ((const nm_symbol *)symbols->items[k])->kind != SY_LOCAL)
            return true;
    return false;
}
