/* Puts into words what keeps an entry of a step, or a part of it, from being vector code. */
#include "nmodl_out/optimise/graph.h"

#include <stdio.h>

static const char *describe_variable(nm_context *context, const nm_symbol *symbol)
{
    if (symbol->kind == SY_POINTER)
        return nm_format(context, "the POINTER %s", symbol->name);
    if (symbol->length > NM_MAX_TRACKED)
        return nm_format(context, "the array %s, of more than %d elements", symbol->name, NM_MAX_TRACKED);
    if (symbol->length)
        return nm_format(context, "an index of %s that is not a constant within its length", symbol->name);
    return nm_format(context, "the name %s, which only VERBATIM code declares", symbol->name);
}

static const char *describe_call(nm_context *context, const nm_node *call)
{
    if (call->callee)
        return nm_format(context, "the recursive call of %s", call->callee->name);
    if (!call->builtin)
        return nm_format(context, "the call of %s, which VERBATIM code defines", call->symbol->name);
    switch (call->builtin->kind) {
    case BI_FUNCTION_TABLE:
        return "a FUNCTION_TABLE that lacks data or has more than two arguments";
    case BI_SET_VOLTAGE:
        return "an assignment to the node's v";
    default:
        return nm_format(context, "the call of %s", call->builtin->name);
    }
}

static const char *describe(nm_context *context, const nm_node *node)
{
    switch (node->kind) {
    case ND_ASSIGN:
        return describe(context, node->a);
    case ND_VARIABLE:
        return describe_variable(context, node->symbol);
    case ND_CALL:
        return describe_call(context, node);
    case ND_WHILE:
    case ND_FROM:
        return "a loop whose length is not a small constant";
    case ND_NEWTON:
        return "a Newton iteration";
    case ND_SIMEQ:
        return "a linear system that needs pivots";
    case ND_VERBATIM:
        return "a VERBATIM block";
    case ND_RETURN:
        return "an early return";
    default:
        return "a statement that can fail";
    }
}

static const char *obstacle(nm_context *context, const nm_node *node)
{
    if (!node)
        return "too much code";
    const char *what = describe(context, node);
    return node->at.source ? nm_format(context, "%s, at line %d", what, nm_line_number(node->at)) : what;
}

static const char *why_ordered(const nm_program *program, const nm_entry *entry)
{
    const nm_list *variables = &program->module->variables;
    for (int k = 0; k < variables->count; k++)
        if (entry->access[k] & NM_WRITTEN && program->code.locations[k].storage == NMODL_SHARED)
            return nm_format(
                program->context,
                "all instances write the one variable %s; if each needs its own, declare it RANGE",
                ((const nm_symbol *)variables->items[k])->name);
    return entry->writes_ion ? "instances on one node write the same ion"
                             : "instances write through a POINTER";
}

static const char *why_scalar(const nm_program *program, nmodl_entry which, const nm_builtin *by_lane)
{
    nm_context *context = program->context;
    const nm_entry *entry = &program->entries[which];
    if (program->request->exact)
        return "the arithmetic is exact";
    if (!entry->graph_form)
        return nm_format(context, "it has %s", obstacle(context, entry->obstacle));
    if (entry->ordered)
        return why_ordered(program, entry);
    if (which == NMODL_STATES && program->entries[NMODL_STATES_REST].body)
        return nm_format(context, "an instance may be left to scalar code by %s",
                         obstacle(context, entry->obstacle));
    if (by_lane == nm_builtin_named("_surface"))
        return "it reads a FUNCTION_TABLE of two arguments lane by lane";
    return by_lane ? nm_format(context, "it calls %s lane by lane", by_lane->name) : "";
}

void nm_explain_scalar(nm_program *program, nmodl_entry which, const nm_builtin *by_lane)
{
    nmodl_entry_info *info = &program->code.entries[which];
    snprintf(info->why_scalar, sizeof info->why_scalar, "%s", why_scalar(program, which, by_lane));
}
