/* Symbolic differentiation in the graph: a value and a load or unknown in, the value of the derivative
 * out. */
#include "nmodl_out/optimise/graph.h"

#include <string.h>

/* Marks the values that `value` is computed from. The result is indexed by id, less the load's. */
static bool *inputs_of(nm_graph *graph, const nm_value *value, const nm_value *load)
{
    int span = value->id - load->id + 1;
    bool *needed = NM_NEW(graph->context, bool, span);
    nm_spend(graph->context, span / 4, (nm_position){0});
    needed[span - 1] = true;
    for (int k = span - 1; k > 0; k--) {
        const nm_value *next = graph->values.items[load->id + k];
        for (int j = 0; needed[k] && j < next->count; j++)
            if (next->in[j]->id >= load->id)
                needed[next->in[j]->id - load->id] = true;
    }
    return needed;
}

bool nm_depends_on(nm_graph *graph, const nm_value *value, const nm_value *load)
{
    return value->id >= load->id && inputs_of(graph, value, load)[0];
}

static nm_value *times(nm_graph *graph, nm_value *a, nm_value *b)
{
    return nm_is_literal(a, 0.0) ? a : nm_arithmetic(graph, ND_MULTIPLY, a, b);
}

/* The derivative of a call with respect to its first argument; NULL if it is not known. */
nm_value *nm_call_slope(nm_graph *graph, nm_value *call)
{
    const nm_builtin *function = call->detail;
    nm_value *x = call->in[0], *one = nm_literal(graph, 1.0);
    if (strcmp(function->name, "exp") == 0)
        return call;
    if (strcmp(function->name, "_exp_inverse") == 0)
        return nm_negated(graph, times(graph, call, call));
    if (strcmp(function->name, "log") == 0)
        return nm_arithmetic(graph, ND_DIVIDE, one, x);
    if (strcmp(function->name, "sqrt") == 0)
        return nm_arithmetic(graph, ND_DIVIDE, nm_literal(graph, 0.5), call);
    if (strcmp(function->name, "tanh") == 0)
        return nm_arithmetic(graph, ND_SUBTRACT, one, times(graph, call, call));
    if (strcmp(function->name, "fabs") == 0) {
        nm_value *negative = nm_comparison(graph, ND_LESS, x, nm_literal(graph, 0.0));
        return nm_choice(graph, negative, nm_literal(graph, -1.0), one);
    }
    if (strcmp(function->name, "pow") == 0)
        return times(graph, call->in[1], nm_arithmetic(graph, ND_DIVIDE, call, x));
    return NULL;
}

/* The derivative of a value, given the derivatives `of` its inputs; NULL if it is not known. */
static nm_value *chain_rule(nm_graph *graph, nm_value *value, nm_value *const *of)
{
    nm_value *const *in = value->in;
    switch (value->kind) {
    case ND_NEWTON:
        return of[0];
    case ND_NEGATE:
        return nm_negated(graph, of[0]);
    case ND_ADD:
    case ND_SUBTRACT:
        return nm_arithmetic(graph, value->kind, of[0], of[1]);
    case ND_MULTIPLY: {
        nm_value *first = times(graph, of[0], in[1]);
        return nm_arithmetic(graph, ND_ADD, first, times(graph, of[1], in[0]));
    }
    case ND_DIVIDE:
        return nm_arithmetic(graph, ND_DIVIDE,
                             nm_arithmetic(graph, ND_SUBTRACT, of[0], times(graph, of[1], value)), in[1]);
    case ND_SELECT:
        return nm_choice(graph, nm_comparison(graph, in[0]->kind, in[0]->in[0], in[0]->in[1]), of[1], of[2]);
    case ND_CALL: {
        nm_value *outer = value->count == 1 || nm_is_literal(of[1], 0.0) ? nm_call_slope(graph, value) : NULL;
        return outer ? times(graph, of[0], outer) : NULL;
    }
    default:
        return value->kind >= ND_LESS && value->kind <= ND_NOT_EQUAL ? nm_literal(graph, 0.0) : NULL;
    }
}

static bool is_linear(const nm_value *value, const bool *depends)
{
    if (value->kind == ND_MULTIPLY || value->kind == ND_DIVIDE)
        return !depends[1] || (value->kind == ND_MULTIPLY && !depends[0]);
    return value->kind == ND_NEGATE || value->kind == ND_ADD || value->kind == ND_SUBTRACT ||
           value->kind == ND_SELECT;
}

static nm_value *derive(nm_graph *graph, nm_value *value, const nm_value *load, bool only_linear)
{
    nm_value *zero = nm_literal(graph, 0.0);
    if (!nm_depends_on(graph, value, load))
        return zero;
    int span = value->id - load->id + 1;
    const bool *needed = inputs_of(graph, value, load);
    nm_value **derivatives = NM_NEW(graph->context, nm_value *, span); /* NULL if independent of the load */
    derivatives[0] = nm_literal(graph, 1.0);
    for (int k = 1; k < span; k++) {
        nm_value *next = graph->values.items[load->id + k];
        nm_value *of_inputs[NM_MAX_INPUTS] = {zero, zero, zero, zero, zero};
        bool depends[NM_MAX_INPUTS] = {false}, any = false;
        for (int j = 0; needed[k] && j < next->count; j++) {
            nm_value *of_input = next->in[j]->id >= load->id ? derivatives[next->in[j]->id - load->id] : NULL;
            of_inputs[j] = of_input ? of_input : zero;
            any |= depends[j] = of_input != NULL;
        }
        if (!any)
            continue;
        if ((only_linear && !is_linear(next, depends)) ||
            !(derivatives[k] = chain_rule(graph, next, of_inputs)))
            return NULL;
    }
    return derivatives[span - 1];
}

nm_value *nm_differentiate(nm_graph *graph, nm_value *value, const nm_value *load)
{
    return derive(graph, value, load, false);
}

nm_value *nm_differentiate_linear(nm_graph *graph, nm_value *value, const nm_value *load)
{
    return derive(graph, value, load, true);
}
