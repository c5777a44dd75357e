/* Seeded random expressions and programs: derivatives against finite differences, and the graph form against
 * the plain statements. */
#include "tests/unit/nmodl_rig.h"

#include "nmodl_out/optimise/graph.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t seed;

static int below(int limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((seed >> 33) % (uint64_t)limit);
}

static double between(double low, double high)
{
    return low + (high - low) * below(1 << 20) / (1 << 20);
}

/* Positive and of moderate size, so that differences are well conditioned. */
static nm_value *random_value(nm_graph *graph, nm_value *const leaves[3], int depth)
{
    if (!depth)
        return below(4) ? leaves[below(3)] : nm_literal(graph, between(0.5, 2.0));
    nm_value *a = random_value(graph, leaves, depth - 1), *b = random_value(graph, leaves, below(depth));
    nm_value *three = nm_literal(graph, 3.0), *negated = nm_negated(graph, a);
    nm_value *bounded = nm_applied(graph, nm_builtin_named("tanh"), 1, &negated);
    switch (below(11)) {
    case 0:
        return nm_arithmetic(graph, ND_ADD, a, b);
    case 1:
        return nm_arithmetic(graph, ND_MULTIPLY, a, b);
    case 2:
        return nm_arithmetic(graph, ND_DIVIDE, a, b);
    case 3:
        return nm_arithmetic(graph, ND_SUBTRACT, b, negated);
    case 4:
        return nm_applied(graph, nm_builtin_named("exp"), 1, &bounded);
    case 5:
        return nm_applied(graph, nm_builtin_named("sqrt"), 1, &a);
    case 6:
        return nm_applied(graph, nm_builtin_named("fabs"), 1, &negated);
    case 7:
        a = nm_arithmetic(graph, ND_ADD, a, three);
        return nm_applied(graph, nm_builtin_named("log"), 1, &a);
    case 8:
        return nm_applied(graph, nm_builtin_named("pow"), 2,
                          (nm_value *[]){a, nm_literal(graph, below(2) ? -2.0 : 1.3)});
    case 9: /* the second becomes the inverse of the first */
        b = nm_applied(graph, nm_builtin_named("exp"), 1, &bounded);
        negated = nm_negated(graph, bounded);
        return nm_arithmetic(graph, ND_ADD, b, nm_applied(graph, nm_builtin_named("exp"), 1, &negated));
    default:
        return nm_choice(graph, nm_comparison(graph, ND_LESS, leaves[below(3)], nm_literal(graph, 1.0)), a,
                         b);
    }
}

static double apply(const char *name, double x, double y)
{
    static const struct {
        const char *name;
        double (*function)(double);
    } unary[] = {{"exp", exp}, {"log", log}, {"sqrt", sqrt}, {"tanh", tanh}, {"fabs", fabs}};
    for (size_t k = 0; k < sizeof unary / sizeof *unary; k++)
        if (strcmp(unary[k].name, name) == 0)
            return unary[k].function(x);
    return strcmp(name, "_exp_inverse") == 0 ? 1.0 / x : pow(x, y);
}

/* The loads are the graph's first three values. */
static double evaluate(const nm_value *value, const double loads[3])
{
    double in[NM_MAX_INPUTS] = {0.0};
    for (int k = 0; k < value->count; k++)
        in[k] = evaluate(value->in[k], loads);
    switch (value->kind) {
    case ND_NUMBER:
        return value->number;
    case ND_VARIABLE:
        return loads[value->id];
    case ND_NEGATE:
        return -in[0];
    case ND_ADD:
        return in[0] + in[1];
    case ND_SUBTRACT:
        return in[0] - in[1];
    case ND_MULTIPLY:
        return in[0] * in[1];
    case ND_DIVIDE:
        return in[0] / in[1];
    case ND_LESS:
        return in[0] < in[1];
    case ND_SELECT:
        return in[0] != 0.0 ? in[1] : in[2];
    default:
        return apply(((const nm_builtin *)value->detail)->name, in[0], in[1]);
    }
}

static double difference(const nm_value *value, const double loads[3], double step)
{
    double above[] = {loads[0] + step, loads[1], loads[2]}, under[] = {loads[0] - step, loads[1], loads[2]};
    return (evaluate(value, above) - evaluate(value, under)) / (2.0 * step);
}

/* Returns whether the value was found to be linear. */
static bool check_derivative(nm_context *context)
{
    nm_graph *graph = NM_NEW(context, nm_graph, 1);
    graph->context = context;
    nm_value *leaves[3];
    for (int k = 0; k < 3; k++)
        leaves[k] = nm_load(graph, "x", k == 2 ? NM_PER_RUN : NM_PER_STEP, k == 2, k != 2);
    nm_value *value = random_value(graph, leaves, 1 + below(4));
    const double loads[] = {below(2) ? between(0.5, 0.9) : between(1.1, 2.0), between(0.5, 2.0),
                            between(0.5, 2.0)};
    const nm_value *derivative = nm_differentiate(graph, value, leaves[0]),
                   *linear = nm_differentiate_linear(graph, value, leaves[0]);
    assert_non_null(derivative);
    double expected = difference(value, loads, 1e-6), scale = fabs(evaluate(value, loads)) + fabs(expected);
    assert_near(evaluate(derivative, loads), expected, 1e-7 * scale);
    if (linear) /* a difference over any step then gives it */
        assert_near(evaluate(linear, loads), difference(value, loads, 7.0), 1e-11 * scale);
    return linear != NULL;
}

static void derivatives_agree_with_differences(void **state)
{
    (void)state;
    enum { TRIALS = 3000 };
    int linear = 0;
    seed = 1;
    for (int trial = 0; trial < TRIALS; trial++) {
        nm_context context = {.path = "graph"};
        linear += check_derivative(&context);
        nm_release(&context);
    }
    assert_in_range(linear, TRIALS / 10, TRIALS * 9 / 10);
}

enum { VARIABLES = 6, INPUTS = 3 };

/* Conditions are on the inputs only, since rounding could tip others. Results stay bounded. */
static void write_condition(FILE *out, int depth)
{
    static const char *const comparisons[] = {"<", ">", "<=", ">=", "==", "!="};
    if (depth && below(2)) {
        fputs(below(3) ? "(" : "!(", out);
        write_condition(out, depth - 1);
        fputs(below(2) ? " && " : " || ", out);
        write_condition(out, depth - 1);
        fputs(")", out);
    } else if (below(8)) {
        fprintf(out, "p%d %s %d", below(INPUTS), comparisons[below(6)], below(3));
    } else {
        fputs(below(2) ? "tally(p0)" : "v > 1", out);
    }
}

static void write_expression(FILE *out, int depth)
{
    static const char *const forms[][3] = {{"(", " + ", ")"},
                                           {"(", " - ", ")"},
                                           {"", " * ", ""},
                                           {"", " / (2 + (", ")^2)"},
                                           {"-", " * 2^tanh(", ")"},
                                           {"limit(", ", ", ")"},
                                           {"", " / (3 / (2 + tanh(", ")))"}};
    if (depth) {
        const char *const *form = forms[below(sizeof forms / sizeof *forms)];
        fputs(form[0], out);
        write_expression(out, depth - 1);
        fputs(form[1], out);
        write_expression(out, below(depth));
        fputs(form[2], out);
        return;
    }
    static const char *const leaves[] = {"v", "own", "t", "0.75", "p0", "p1", "p2"};
    if (below(2))
        fprintf(out, "x[%d]", below(VARIABLES));
    else
        fputs(leaves[below(sizeof leaves / sizeof *leaves)], out);
}

static void write_statements(FILE *out, int depth)
{
    fputs("{\n", out);
    for (int count = 1 + below(3); count > 0; count--) {
        if (!depth || below(3) == 0) {
            if (below(4))
                fprintf(out, "x[%d] = tanh(", below(VARIABLES));
            else
                fputs("own = tanh(", out);
            write_expression(out, 2);
            fputs(")\n", out);
        } else if (below(6) == 0) {
            fputs(below(2) ? "FROM k = 1 TO 2 " : "if (p1 == 2) { FROM k = 1 TO p0 { x[k] = own } } ", out);
            write_statements(out, depth - 1);
        } else {
            for (int branches = 1 + below(3); branches > 0; branches--) {
                fputs("if (", out);
                write_condition(out, 2);
                fputs(") ", out);
                write_statements(out, depth - 1);
                fputs(branches > 1 ? "else " : below(2) ? "else { own = x[0] }\n" : "", out);
            }
        }
    }
    fputs("}\n", out);
}

static char *random_mechanism(void)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    assert_non_null(out);
    fprintf(out,
            "NEURON { RANGE p0, p1, p2 } PARAMETER { p0 p1 p2 } STATE { x[%d] } ASSIGNED { v calls }\n"
            "FUNCTION limit(a, b) { limit = a if (p2 > 0) { limit = b } else if (p1) { a = 0 } }\n"
            "FUNCTION tally(a) { calls = calls + 1 tally = a }\n"
            "BREAKPOINT { LOCAL own own = v\n",
            VARIABLES);
    write_statements(out, 2);
    write_statements(out, 2);
    fputs("x[0] = x[0] + own + p0 * p1 * p2 calls = calls + 1 }", out);
    assert_int_equal(fclose(out), 0);
    return text;
}

static void run_on(rig *it, const double *inputs)
{
    static const char *const names[INPUTS] = {"p0", "p1", "p2"};
    for (int k = 0; k < INPUTS; k++)
        *rig_value(it, names[k]) = inputs[k];
    it->self.v = inputs[INPUTS];
    it->self.t = 0.5;
    *rig_value(it, "calls") = 0.0;
    memcpy(rig_value(it, "x"), inputs + INPUTS + 1, VARIABLES * sizeof(double));
    rig_prepare(it);
    rig_advance(it);
}

/* Folding the parameters must not change a single bit. */
static void graph_form_agrees_with_the_text(void **state)
{
    (void)state;
    int deferring = 0;
    for (uint64_t mechanism = 1; mechanism <= 5; mechanism++) {
        seed = mechanism;
        char *text = random_mechanism();
        rig *exact = rig_open(text, RIG_EXACT), *fast = rig_open(text, 0),
            *folded = rig_open(text, RIG_UNIFORM);
        assert_true(fast->code.entries[NMODL_STATES].pure);
        deferring += fast->code.entries[NMODL_STATES_REST].present;
        for (int trial = 0; trial < 300; trial++) {
            double inputs[INPUTS + 1 + VARIABLES];
            for (int k = 0; k < INPUTS + 1 + VARIABLES; k++)
                inputs[k] = k < INPUTS ? below(3) : between(-2.0, 2.0);
            run_on(exact, inputs);
            run_on(fast, inputs);
            run_on(folded, inputs);
            for (int k = 0; k < VARIABLES; k++)
                assert_near(rig_value(fast, "x")[k], rig_value(exact, "x")[k], 1e-11);
            assert_near(*rig_value(fast, "calls"), *rig_value(exact, "calls"), 0.0);
            assert_memory_equal(rig_value(folded, "x"), rig_value(fast, "x"), VARIABLES * sizeof(double));
        }
        rig_close(exact);
        rig_close(fast);
        rig_close(folded);
        free(text);
    }
    assert_true(deferring > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(derivatives_agree_with_differences),
                                       cmocka_unit_test(graph_form_agrees_with_the_text)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
