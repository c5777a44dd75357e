/* Builds the values of the graph, sharing equal ones and folding constants. A state-dependent value is
 * rearranged to save divisions and to group invariant factors, which can then be hoisted. Sums are never
 * rearranged, since rate functions rely on how they cancel. Any other value keeps the text's operations. */
#include "nmodl_out/optimise/graph.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { DIVISION_COST = 8, CALL_COST = 50, MAX_COST = 1000, MAX_CHOICES = 4, MAX_FACTORS = 8 };

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static nm_value *add_value(nm_graph *graph, const nm_value *like)
{
    nm_value *value = NM_NEW(graph->context, nm_value, 1);
    *value = *like;
    value->id = graph->values.count;
    nm_push(graph->context, &graph->values, value);
    return value;
}

static void inherit(nm_value *value)
{
    value->invariant = true;
    value->level = value->kind == ND_NUMBER ? NM_LITERAL : NM_PER_RUN;
    for (int k = 0; k < value->count; k++) {
        const nm_value *in = value->in[k];
        value->invariant &= in->invariant;
        value->state_dependent |= in->state_dependent;
        value->reads_field |= in->reads_field;
        value->level = in->level > value->level ? in->level : value->level;
        value->cost += in->level > NM_PER_RUN ? in->cost : 0;
    }
    value->cost = value->cost < MAX_COST ? value->cost : MAX_COST;
}

static nm_value **bucket_of(nm_graph *graph, const nm_value *wanted)
{
    uint64_t hash = bits_of(wanted->number) + (uint64_t)wanted->kind;
    for (int k = 0; k < wanted->count; k++)
        hash = hash * 1000003U + (uint64_t)wanted->in[k]->id;
    return &graph->buckets[(hash * 0x9e3779b97f4a7c15U >> 40) % NM_VALUE_BUCKETS];
}

static nm_value *find(nm_graph *graph, const nm_value *wanted)
{
    for (nm_value *value = *bucket_of(graph, wanted); value; value = value->chain) {
        bool same = value->kind == wanted->kind && value->detail == wanted->detail &&
                    bits_of(value->number) == bits_of(wanted->number);
        for (int k = 0; k < NM_MAX_INPUTS; k++)
            same &= value->in[k] == wanted->in[k];
        if (same)
            return value;
    }
    return NULL;
}

static nm_value *intern(nm_graph *graph, nm_value wanted)
{
    nm_value **bucket = bucket_of(graph, &wanted), *known = find(graph, &wanted);
    if (known)
        return known;
    inherit(&wanted);
    wanted.chain = *bucket;
    return *bucket = add_value(graph, &wanted);
}

static nm_value *operation(nm_graph *graph, nm_node_kind kind, nm_value *a, nm_value *b)
{
    int cost = kind == ND_DIVIDE ? DIVISION_COST : 1;
    return intern(graph, (nm_value){.kind = kind, .count = b ? 2 : 1, .in = {a, b}, .cost = cost});
}

nm_value *nm_literal(nm_graph *graph, double number)
{
    return intern(graph, (nm_value){.kind = ND_NUMBER, .number = number});
}

bool nm_is_literal(const nm_value *value, double number)
{
    return value->kind == ND_NUMBER && value->number == number;
}

bool nm_calls(const nm_value *value, const char *function)
{
    return value->kind == ND_CALL && strcmp(((const nm_builtin *)value->detail)->name, function) == 0;
}

bool nm_is_comparison(const nm_value *value)
{
    return value->kind >= ND_LESS && value->kind <= ND_NOT_EQUAL;
}

nm_value *nm_load(nm_graph *graph, const char *spelling, nm_level level, bool invariant, bool state_dependent)
{
    return add_value(graph, &(nm_value){.kind = ND_VARIABLE,
                                        .spelling = spelling,
                                        .level = level,
                                        .invariant = invariant,
                                        .state_dependent = state_dependent});
}

nm_value *nm_unknown(nm_graph *graph, nm_value *guess)
{
    return add_value(
        graph,
        &(nm_value){
            .kind = ND_NEWTON, .count = 1, .in = {guess}, .level = NM_PER_STEP, .state_dependent = true});
}

/* Whether a value is k * x or k / x, with k invariant and x state-dependent. */
static bool is_scaled(const nm_value *value, nm_node_kind kind)
{
    return value->kind == kind && value->state_dependent && value->in[0]->invariant;
}

nm_value *nm_negated(nm_graph *graph, nm_value *a)
{
    if (a->kind == ND_NUMBER)
        return nm_literal(graph, -a->number);
    if (a->kind == ND_NEGATE)
        return a->in[0];
    if (is_scaled(a, ND_MULTIPLY) || is_scaled(a, ND_DIVIDE))
        return operation(graph, a->kind, nm_negated(graph, a->in[0]), a->in[1]);
    return operation(graph, ND_NEGATE, a, NULL);
}

static nm_value *sum(nm_graph *graph, nm_node_kind kind, nm_value *a, nm_value *b)
{
    if (nm_is_literal(b, 0.0))
        return a;
    if (nm_is_literal(a, 0.0))
        return kind == ND_ADD ? b : nm_negated(graph, b);
    if (b->kind == ND_NEGATE)
        return operation(graph, kind == ND_ADD ? ND_SUBTRACT : ND_ADD, a, b->in[0]);
    return operation(graph, kind, a, b);
}

static nm_value *product(nm_graph *graph, nm_value *a, nm_value *b)
{
    if (b->kind == ND_NUMBER || (b->invariant && !a->invariant)) {
        nm_value *first = b;
        b = a;
        a = first;
    }
    if (nm_is_literal(a, 1.0) || nm_is_literal(a, -1.0))
        return a->number > 0.0 ? b : nm_negated(graph, b);
    if (!a->invariant || !b->state_dependent)
        return operation(graph, ND_MULTIPLY, a, b);
    if (b->kind == ND_NEGATE)
        return product(graph, nm_negated(graph, a), b->in[0]);
    if (is_scaled(b, ND_MULTIPLY) || is_scaled(b, ND_DIVIDE))
        return nm_arithmetic(graph, b->kind, nm_arithmetic(graph, ND_MULTIPLY, a, b->in[0]), b->in[1]);
    return operation(graph, ND_MULTIPLY, a, b);
}

static nm_value *quotient(nm_graph *graph, nm_value *a, nm_value *b)
{
    if (nm_is_literal(b, 1.0) || nm_is_literal(b, -1.0))
        return product(graph, a, b);
    if (a->state_dependent && b->invariant)
        return product(graph, nm_arithmetic(graph, ND_DIVIDE, nm_literal(graph, 1.0), b), a);
    if (a->invariant && is_scaled(b, ND_MULTIPLY) && b->in[1]->kind == ND_DIVIDE)
        return quotient(graph, nm_arithmetic(graph, ND_DIVIDE, a, b->in[0]), b->in[1]);
    if (is_scaled(b, ND_DIVIDE))
        return product(graph, nm_arithmetic(graph, ND_DIVIDE, a, b->in[0]), b->in[1]);
    if (a->invariant && b->state_dependent &&
        b->kind == ND_DIVIDE) /* the inner quotient is then often unused */
        return operation(graph, ND_DIVIDE, product(graph, a, b->in[1]), b->in[0]);
    return operation(graph, ND_DIVIDE, a, b);
}

nm_value *nm_arithmetic(nm_graph *graph, nm_node_kind kind, nm_value *a, nm_value *b)
{
    if (a->kind == ND_NUMBER && b->kind == ND_NUMBER) {
        double x = a->number, y = b->number;
        return nm_literal(graph, kind == ND_ADD        ? x + y
                                 : kind == ND_SUBTRACT ? x - y
                                 : kind == ND_MULTIPLY ? x * y
                                                       : x / y);
    }
    if (kind == ND_MULTIPLY)
        return product(graph, a, b);
    return kind == ND_DIVIDE ? quotient(graph, a, b) : sum(graph, kind, a, b);
}

static bool compares(nm_node_kind kind, double x, double y)
{
    switch (kind) {
    case ND_LESS:
        return x < y;
    case ND_LESS_EQUAL:
        return x <= y;
    case ND_GREATER:
        return x > y;
    case ND_GREATER_EQUAL:
        return x >= y;
    case ND_EQUAL:
        return x == y;
    default:
        return x != y;
    }
}

static bool is_truth(const nm_value *value)
{
    return value->choices || nm_is_literal(value, 0.0) || nm_is_literal(value, 1.0);
}

static nm_value *selection(nm_graph *graph, nm_value *test, nm_value *then, nm_value *otherwise)
{
    if (then->kind == ND_SELECT && then->in[0] == test)
        then = then->in[1];
    if (otherwise->kind == ND_SELECT && otherwise->in[0] == test)
        otherwise = otherwise->in[2];
    if (then == otherwise)
        return then;
    int choices = is_truth(then) && is_truth(otherwise) ? 1 + then->choices + otherwise->choices : 0;
    return intern(graph, (nm_value){.kind = ND_SELECT,
                                    .count = 3,
                                    .in = {test, then, otherwise},
                                    .cost = 1,
                                    .choices = choices <= MAX_CHOICES ? choices : 0});
}

nm_value *nm_comparison(nm_graph *graph, nm_node_kind kind, nm_value *a, nm_value *b)
{
    if (a->kind == ND_NUMBER && b->kind == ND_NUMBER)
        return nm_literal(graph, compares(kind, a->number, b->number));
    nm_value *test = operation(graph, kind, a, b), *one = nm_literal(graph, 1.0);
    return selection(graph, test, one, nm_literal(graph, 0.0));
}

/* A condition made of a few comparisons becomes nested selections, which compilers vectorise best. */
nm_value *nm_choice(nm_graph *graph, nm_value *condition, nm_value *then, nm_value *otherwise)
{
    if (condition->kind == ND_NUMBER)
        return condition->number != 0.0 ? then : otherwise;
    if (!condition->choices)
        return selection(graph, operation(graph, ND_NOT_EQUAL, condition, nm_literal(graph, 0.0)), then,
                         otherwise);
    nm_value *if_so = nm_choice(graph, condition->in[1], then, otherwise);
    return selection(graph, condition->in[0], if_so, nm_choice(graph, condition->in[2], then, otherwise));
}

static nm_value *whole_power(nm_graph *graph, nm_value *base, int exponent)
{
    if (exponent < 0)
        return quotient(graph, nm_literal(graph, 1.0), whole_power(graph, base, -exponent));
    if (exponent < 2)
        return exponent ? base : nm_literal(graph, 1.0);
    nm_value *root = whole_power(graph, base, exponent / 2),
             *square = nm_arithmetic(graph, ND_MULTIPLY, root, root);
    return exponent % 2 ? nm_arithmetic(graph, ND_MULTIPLY, square, base) : square;
}

/* A power by multiplications, sqrt or exp; NULL if it needs pow. */
static nm_value *cheaper_power(nm_graph *graph, nm_value *base, nm_value *exponent)
{
    double n = exponent->kind == ND_NUMBER ? exponent->number : NAN;
    if (n == 1.0 || n == 2.0 || (base->state_dependent && fabs(n) <= MAX_FACTORS && n == trunc(n)))
        return whole_power(graph, base, (int)n);
    if (base->state_dependent && n == 0.5)
        return nm_applied(graph, nm_builtin_named("sqrt"), 1, &base);
    if (!exponent->state_dependent || base->kind != ND_NUMBER || !(base->number > 0.0))
        return NULL;
    nm_value *scaled = product(graph, nm_applied(graph, nm_builtin_named("log"), 1, &base), exponent);
    return nm_applied(graph, nm_builtin_named("exp"), 1, &scaled);
}

nm_value *nm_applied(nm_graph *graph, const nm_builtin *function, int count, nm_value *const *in)
{
    nm_value *cheaper = strcmp(function->name, "pow") == 0 ? cheaper_power(graph, in[0], in[1]) : NULL;
    if (cheaper)
        return cheaper;
    if (strcmp(function->name, "trunc") == 0 && in[0]->kind == ND_NUMBER)
        return nm_literal(graph, trunc(in[0]->number));
    nm_value call = {.kind = ND_CALL,
                     .count = count,
                     .detail = function,
                     .cost = function->cost ? function->cost : CALL_COST};
    for (int k = 0; k < count; k++)
        call.in[k] = in[k];
    if (strcmp(function->name, "exp") == 0 && in[0]->state_dependent && !find(graph, &call)) {
        nm_value mirrored = call; /* rates often come as e^x and e^-x, and a division is cheaper */
        mirrored.in[0] = nm_negated(graph, in[0]);
        nm_value *inverse = find(graph, &mirrored);
        if (inverse && inverse->id >= graph->first_of_entry)
            return nm_applied(graph, nm_builtin_named("_exp_inverse"), 1, &inverse);
    }
    return intern(graph, call);
}

nm_value *nm_looked_up(nm_graph *graph, const nm_node *table, nm_value *row)
{
    return intern(
        graph,
        (nm_value){
            .kind = ND_TABLE, .count = row != NULL, .in = {row}, .detail = table, .cost = DIVISION_COST});
}

nm_value *nm_interpolated(nm_graph *graph, const nm_interpolation *of, int function, const char *name)
{
    nm_value value = {.kind = ND_INTERPOLATED,
                      .count = 1,
                      .in = {of->argument.value},
                      .number = function,
                      .detail = of,
                      .name = name};
    inherit(&value);
    return add_value(graph, &value);
}

nm_value *nm_with_inputs(nm_graph *graph, nm_value *value, nm_value *const *in)
{
    nm_value copy = *value;
    bool differs = false;
    for (int k = 0; k < value->count; k++) {
        differs |= in[k] != value->in[k];
        copy.in[k] = in[k];
    }
    return differs ? add_value(graph, &copy) : value;
}
