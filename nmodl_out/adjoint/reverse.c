/* Reverse-mode differentiation of a graph form. The adjoints are more values of the same graph, so they share
 * what the entry itself computes, and are hoisted and printed like any others. */
#include "nmodl_out/adjoint/adjoint.h"

#include <string.h>

typedef struct {
    nm_graph *graph;
    const nm_adjoint *adjoint;
    int count;           /* of the graph's values before the adjoints */
    nm_value **adjoints; /* by id; NULL for zero */
    bool *active;        /* by id */
    bool *certain;       /* by id: an output uses it, whichever way the selections go */
} sweep;

static nm_value *times(nm_graph *graph, nm_value *a, nm_value *b)
{
    return nm_arithmetic(graph, ND_MULTIPLY, a, b);
}

static nm_value *over(nm_graph *graph, nm_value *a, nm_value *b)
{
    return nm_arithmetic(graph, ND_DIVIDE, a, b);
}

static nm_value *applied(nm_graph *graph, const char *function, nm_value *argument)
{
    return nm_applied(graph, nm_builtin_named(function), 1, &argument);
}

/* Of a power, by its base or by its exponent. Both have limits at a base of 0. */
static nm_value *power_slope(nm_graph *graph, nm_value *power, int k)
{
    nm_value *base = power->in[0], *zero = nm_literal(graph, 0.0);
    nm_value *at_zero = k ? zero : nm_comparison(graph, ND_EQUAL, power->in[1], nm_literal(graph, 1.0));
    nm_value *elsewhere = k ? times(graph, power, applied(graph, "log", base)) : nm_call_slope(graph, power);
    return nm_choice(graph, nm_comparison(graph, ND_EQUAL, base, zero), at_zero, elsewhere);
}

/* The derivative of a call by its argument k; NULL if it is not known. */
static nm_value *slope(nm_graph *graph, nm_value *call, int k)
{
    nm_value *x = call->in[0];
    if (nm_calls(call, "pow"))
        return power_slope(graph, call, k);
    if (k)
        return NULL;
    if (nm_calls(call, "_table_clamp"))
        return nm_comparison(graph, ND_EQUAL, call, x);
    if (nm_calls(call, "expm1"))
        return nm_arithmetic(graph, ND_ADD, call, nm_literal(graph, 1.0));
    if (nm_calls(call, "log10"))
        return over(graph, nm_literal(graph, 0.4342944819032518), x);
    if (nm_calls(call, "sin"))
        return applied(graph, "cos", x);
    if (nm_calls(call, "cos"))
        return nm_negated(graph, applied(graph, "sin", x));
    if (nm_calls(call, "sinh") || nm_calls(call, "cosh"))
        return applied(graph, nm_calls(call, "sinh") ? "cosh" : "sinh", x);
    return nm_call_slope(graph, call);
}

static bool passes_on(const nm_value *value, int k)
{
    if (value->kind == ND_CALL)
        return !nm_is_stepwise(value->detail);
    return value->kind != ND_TABLE && !(value->kind == ND_SELECT && k == 0);
}

static void add_to(sweep *self, const nm_value *value, nm_value *share)
{
    nm_value **sum = &self->adjoints[value->id];
    *sum = *sum ? nm_arithmetic(self->graph, ND_ADD, *sum, share) : share;
}

/* What the adjoint of a product, a quotient or a call gives to input k; NULL if it is not known. */
static nm_value *nonlinear_share(nm_graph *graph, nm_value *value, int k, nm_value *adjoint)
{
    if (value->kind == ND_MULTIPLY)
        return times(graph, adjoint, value->in[1 - k]);
    if (value->kind == ND_DIVIDE) {
        bool is_reciprocal = nm_is_literal(value->in[0], 1.0);
        nm_value *share = is_reciprocal ? times(graph, adjoint, value) : over(graph, adjoint, value->in[1]);
        return k ? nm_negated(graph, times(graph, share, value)) : share;
    }
    nm_value *factor = nm_calls(value, "_exp_inverse") ? nm_negated(graph, value) : slope(graph, value, k);
    return factor ? times(graph, adjoint, factor) : NULL;
}

static nm_value *share_of(sweep *self, nm_value *value, int k)
{
    nm_graph *graph = self->graph;
    nm_value *adjoint = self->adjoints[value->id], *zero = nm_literal(graph, 0.0);
    if (value->kind == ND_SELECT) {
        const nm_value *test = value->in[0];
        nm_value *holds = nm_comparison(graph, test->kind, test->in[0], test->in[1]);
        return nm_choice(graph, holds, k == 1 ? adjoint : zero, k == 1 ? zero : adjoint);
    }
    if (value->kind == ND_NEGATE || (value->kind == ND_SUBTRACT && k == 1))
        return nm_negated(graph, adjoint);
    if (value->kind == ND_ADD || value->kind == ND_SUBTRACT || value->kind == ND_NEWTON)
        return adjoint;
    nm_value *share = nonlinear_share(graph, value, k, adjoint);
    /* A side that is not selected has the adjoint 0, and may well be NaN: a rate at its singularity. */
    bool is_finite = self->certain[value->id] && !nm_calls(value, "sqrt") && !nm_calls(value, "pow");
    return !share || is_finite ? share : nm_choice(graph, adjoint, share, zero);
}

static bool sweep_back(sweep *self)
{
    for (int id = self->count - 1; id >= 0; id--) {
        nm_value *value = self->graph->values.items[id];
        for (int k = 0; self->adjoints[id] && k < value->count; k++) {
            /* e^-x is computed from e^x, but its share goes straight to x, since the square can overflow. */
            const nm_value *input = nm_calls(value, "_exp_inverse") ? value->in[0]->in[0] : value->in[k];
            if (!self->active[input->id] || !passes_on(value, k))
                continue;
            nm_value *share = share_of(self, value, k);
            if (!share)
                return false;
            add_to(self, input, share);
            self->certain[input->id] |= self->certain[id] && value->kind != ND_SELECT;
        }
    }
    return true;
}

static bool loads(const nm_value *value, const nm_place *place)
{
    return value->kind == ND_VARIABLE && strcmp(value->spelling, place->value) == 0;
}

static void mark_active(sweep *self)
{
    for (int id = 0; id < self->count; id++) {
        const nm_value *value = self->graph->values.items[id];
        for (int k = 0; value->kind == ND_VARIABLE && k < self->adjoint->places.count; k++) {
            const nm_place *place = self->adjoint->places.items[k];
            self->active[id] |= place->input && loads(value, place);
        }
        for (int k = 0; k < value->count; k++)
            self->active[id] |= self->active[value->in[k]->id] && passes_on(value, k);
    }
}

static nm_value *stored_value(const nm_graph_form *form, const nm_place *place)
{
    for (int k = 0; place->output && k < form->stores.count; k++) {
        const nm_store *store = form->stores.items[k];
        if (strcmp(store->target, place->value) == 0)
            return store->value;
    }
    return NULL;
}

static const char *spell_vector_adjoint(nm_graph *graph, const nm_place *place)
{
    return place->symbol->kind == SY_VARIABLE ? nm_spell_vector_at(graph->context, place->adjoint)
                                              : place->adjoint;
}

static nm_value *load_adjoint(nm_graph *graph, const nm_place *place)
{
    nm_value *load = nm_load(graph, place->adjoint, NM_PER_STEP, false, true);
    load->vector_spelling = spell_vector_adjoint(graph, place);
    return load;
}

/* Stores the new adjoint of a place: what its loads have got, and its old one unless it was overwritten. */
static void store_adjoint(sweep *self, nm_graph_form *form, const nm_place *place)
{
    nm_graph *graph = self->graph;
    bool overwritten = stored_value(form, place) != NULL;
    nm_value *sum = nm_literal(graph, 0.0);
    for (int id = 0; place->input && id < self->count; id++) {
        if (self->adjoints[id] && loads(graph->values.items[id], place)) {
            sum = nm_arithmetic(graph, ND_ADD, sum, self->adjoints[id]);
            self->adjoints[id] = NULL; /* two places may be one */
        }
    }
    if (place->symbol->kind == SY_OUTPUT || (!overwritten && nm_is_literal(sum, 0.0)))
        return;
    nm_store *store = NM_NEW(graph->context, nm_store, 1);
    *store =
        (nm_store){place->adjoint, spell_vector_adjoint(graph, place),
                   overwritten ? sum : nm_arithmetic(graph, ND_ADD, load_adjoint(graph, place), sum), false};
    nm_push(graph->context, &form->adjoint_stores, store);
}

bool nm_reverse_graph(nm_program *program, nmodl_entry entry)
{
    nm_graph_form *form = program->entries[entry].graph_form;
    const nm_list *places = &program->entries[entry].adjoint->places;
    int count = program->graph->values.count;
    sweep self = {program->graph,
                  program->entries[entry].adjoint,
                  count,
                  NM_NEW(program->context, nm_value *, count),
                  NM_NEW(program->context, bool, count),
                  NM_NEW(program->context, bool, count)};
    mark_active(&self);
    for (int k = 0; k < places->count; k++) {
        const nm_value *value = stored_value(form, places->items[k]);
        if (value && self.active[value->id]) {
            add_to(&self, value, load_adjoint(self.graph, places->items[k]));
            self.certain[value->id] = true;
        }
    }
    if (!sweep_back(&self))
        return false;
    for (int k = 0; k < places->count; k++)
        store_adjoint(&self, form, places->items[k]);
    if (entry == NMODL_STATES && program->entries[NMODL_STATES_REST].body) /* whose adjoint needs the flag */
        nm_push(program->context, &form->adjoint_stores, form->stores.items[form->stores.count - 1]);
    return true;
}
