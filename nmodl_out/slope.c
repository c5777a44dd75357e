/* Derivatives of values that are linear in one of their loads. */
#include "nmodl_out/graph.h"

#include <stddef.h>

/* Marks, from the load's id on, what `value` is computed from. */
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

/* `slopes` are those of the inputs; NULL for one that does not depend on the load, but not all are. */
static nm_value *chain_rule(nm_graph *graph, const nm_value *value, nm_value *const *slopes)
{
    nm_value *zero = nm_literal(graph, 0.0);
    switch (value->kind) {
    case ND_NEGATE:
        return slopes[0] ? nm_negated(graph, slopes[0]) : NULL;
    case ND_ADD:
    case ND_SUBTRACT:
        return nm_arithmetic(graph, value->kind, slopes[0] ? slopes[0] : zero, slopes[1] ? slopes[1] : zero);
    case ND_MULTIPLY:
    case ND_DIVIDE:
        if (!slopes[1])
            return slopes[0] ? nm_arithmetic(graph, value->kind, slopes[0], value->in[1]) : NULL;
        return slopes[0] || value->kind == ND_DIVIDE ? NULL : nm_arithmetic(graph, ND_MULTIPLY, value->in[0], slopes[1]);
    case ND_SELECT: {
        nm_value *test = value->in[0];
        return nm_choice(graph, nm_comparison(graph, test->kind, test->in[0], test->in[1]),
                         slopes[1] ? slopes[1] : zero, slopes[2] ? slopes[2] : zero);
    }
    default:
        return NULL;
    }
}

nm_value *nm_slope(nm_graph *graph, nm_value *value, const nm_value *load)
{
    if (!nm_depends_on(graph, value, load))
        return nm_literal(graph, 0.0);
    int span = value->id - load->id + 1;
    const bool *needed = inputs_of(graph, value, load);
    nm_value **slopes = NM_NEW(graph->context, nm_value *, span);
    slopes[0] = nm_literal(graph, 1.0);
    for (int k = 1; k < span; k++) {
        const nm_value *next = graph->values.items[load->id + k];
        nm_value *of_inputs[NM_MAX_INPUTS] = {0};
        bool depends = false;
        for (int j = 0; needed[k] && j < next->count; j++) {
            of_inputs[j] = next->in[j]->id >= load->id ? slopes[next->in[j]->id - load->id] : NULL;
            depends |= of_inputs[j] != NULL;
        }
        if (depends && !(slopes[k] = chain_rule(graph, next, of_inputs)))
            return NULL;
    }
    return slopes[span - 1];
}
