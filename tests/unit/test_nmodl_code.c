/* What translated code computes, against solutions worked out by hand, and where it keeps its variables. */
#include "tests/unit/nmodl_rig.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const double DT = 0.025;

/* The root of k x^2 dt + x = before: a backward Euler step of x' = -k x^2. */
static double implicit_square_decay(double before, double k)
{
    return 2.0 * before / (1.0 + sqrt(1.0 + 4.0 * k * DT * before));
}

static void each_method_takes_its_own_step(void **state)
{
    (void)state;
    const double z = 8.0 * DT;
    for (unsigned options = 0; options <= RIG_EXACT; options++) {
        rig *it = rig_open("STATE { c e r i n } PARAMETER { k = 8 }\n"
                           "BREAKPOINT { SOLVE sc METHOD cnexp SOLVE se METHOD euler SOLVE sr METHOD runge\n"
                           "  SOLVE si METHOD derivimplicit SOLVE sn METHOD cnexp }\n"
                           "DERIVATIVE sc { c' = k * (1 - c) } DERIVATIVE se { e' = k * (1 - e) }\n"
                           "DERIVATIVE sr { r' = k * (1 - r) } DERIVATIVE si { i' = k * (1 - i) }\n"
                           "DERIVATIVE sn { n' = -k * square(n) } FUNCTION square(x) { square = x * x }",
                           options);
        *rig_value(it, "n") = 0.1;
        rig_advance(it);
        assert_near(*rig_value(it, "c"), 1.0 - exp(-z), 1e-15);
        assert_near(*rig_value(it, "e"), z, 1e-15);
        assert_near(*rig_value(it, "r"), z - z * z / 2 + z * z * z / 6 - z * z * z * z / 24, 1e-15);
        assert_near(*rig_value(it, "i"), z / (1.0 + z), 1e-12);
        assert_near(*rig_value(it, "n"), implicit_square_decay(0.1, 8.0), 1e-10);
        rig_close(it);
    }
}

static void secondorder_makes_an_implicit_step_trapezoidal(void **state)
{
    (void)state;
    rig *it = rig_open("STATE { x } BREAKPOINT { SOLVE s METHOD derivimplicit } DERIVATIVE s { x' = -8 * x }",
                       RIG_SECOND_ORDER);
    *rig_value(it, "x") = 1.0;
    rig_advance(it);
    assert_near(*rig_value(it, "x"), (1.0 - 4.0 * DT) / (1.0 + 4.0 * DT), 1e-15);
    rig_close(it);
}

static void a_linear_scheme_conserves_and_finds_its_steady_state(void **state)
{
    (void)state;
    for (unsigned options = 0; options <= RIG_EXACT; options++) {
        rig *it = rig_open("STATE { a b } PARAMETER { up = 3 } INITIAL { SOLVE k STEADYSTATE sparse }\n"
                           "BREAKPOINT { SOLVE k METHOD sparse }\n"
                           "KINETIC k { ~ a <-> b (up, 1) CONSERVE a + b = 2 }",
                           options | RIG_INITIAL);
        rig_run(it, NMODL_INITIAL);
        assert_near(*rig_value(it, "b"), 1.5, 1e-8);
        *rig_value(it, "a") = 2.0;
        *rig_value(it, "b") = 0.0;
        rig_advance(it);
        assert_near(*rig_value(it, "b"), 6.0 * DT / (1.0 + 4.0 * DT), 1e-15);
        assert_near(*rig_value(it, "a") + *rig_value(it, "b"), 2.0, 1e-15);
        assert_int_equal(it->code.entries[NMODL_STATES].pure, !options);
        assert_false(it->code.entries[NMODL_STATES_REST].present);
        rig_close(it);
    }
}

/* A small state settles within the passes of the vector code, and a large one does not. */
static void an_unfinished_iteration_is_deferred_whole(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "STATE { x y } BREAKPOINT { SOLVE s METHOD sparse } KINETIC s { ~ 2 x <-> y (4, 0) }",
        "STATE { x } BREAKPOINT { SOLVE s METHOD derivimplicit } DERIVATIVE s { x' = -8 * x * x }"};
    for (int k = 0; k < 2; k++) {
        rig *it = rig_open(texts[k], 0);
        double *x = rig_value(it, "x");
        assert_true(it->code.entries[NMODL_STATES].pure);
        *x = 100.0;
        rig_run(it, NMODL_STATES);
        assert_near(*x, 100.0, 0.0);
        rig_run(it, NMODL_STATES_REST);
        assert_near(*x, implicit_square_decay(100.0, 8.0), 1e-6);
        *x = 0.01;
        rig_run(it, NMODL_STATES);
        assert_near(*x, implicit_square_decay(0.01, 8.0), 1e-12);
        rig_run(it, NMODL_STATES_REST);
        assert_near(*x, implicit_square_decay(0.01, 8.0), 1e-12);
        assert_near(it->log.fault, CR_FAULT_NONE, 0.0);
        rig_close(it);
    }
}

static void algebraic_systems_are_solved_or_fail(void **state)
{
    (void)state;
    rig *it = rig_open("STATE { a b x y } ASSIGNED { pivot square }\n"
                       "INITIAL { x = 1 y = 1 SOLVE straight SOLVE curved }\n"
                       "LINEAR straight { ~ pivot * b = 6 ~ a + b / 3 - 1 = 2 * a }\n"
                       "NONLINEAR curved { ~ y = 2 * x ~ x * y = square }",
                       RIG_INITIAL);
    *rig_value(it, "pivot") = 0.5;
    *rig_value(it, "square") = 18.0;
    rig_run(it, NMODL_INITIAL);
    assert_near(*rig_value(it, "a"), 3.0, 1e-14);
    assert_near(*rig_value(it, "b"), 12.0, 1e-14);
    assert_near(*rig_value(it, "x"), 3.0, 1e-8);
    assert_near(it->log.fault, CR_FAULT_NONE, 0.0);
    *rig_value(it, "pivot") = 0.0;
    rig_run(it, NMODL_INITIAL);
    assert_near(it->log.fault, CR_FAULT_SINGULAR, 0.0);
    *rig_value(it, "pivot") = 0.5;
    *rig_value(it, "square") = -3.0;
    rig_run(it, NMODL_INITIAL);
    assert_near(it->log.fault, CR_FAULT_NO_CONVERGENCE, 0.0);
    rig_close(it);
}

static void a_table_interpolates_and_clamps(void **state)
{
    (void)state;
    static const double cases[][2] = {{-5.0, 0.0}, {0.5, 0.5}, {1.5, 2.5}, {2.0, 4.0}, {INFINITY, 4.0}};
    for (unsigned options = 0; options <= (RIG_EXACT | RIG_UNIFORM); options++) {
        /* The VERBATIM block makes NEURON test `scale` at every call, so it may differ between instances. */
        rig *it =
            rig_open("NEURON { RANGE scale } PARAMETER { scale = 1 } ASSIGNED { y } BREAKPOINT { y = f(v) }\n"
                     "FUNCTION f(x) { TABLE DEPEND scale FROM 0 TO 2 WITH 2 f = scale * x * x }\n"
                     "VERBATIM\nENDVERBATIM",
                     options);
        for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
            it->self.v = cases[k][0];
            rig_advance(it);
            assert_near(*rig_value(it, "y"), cases[k][1], 0.0);
        }
        it->self.v = NAN;
        rig_advance(it);
        assert_true(isnan(*rig_value(it, "y")));
        if (!(options & RIG_UNIFORM)) {
            *rig_value(it, "scale") = 3.0;
            it->self.v = 1.5;
            rig_advance(it);
            assert_near(*rig_value(it, "y"), 7.5, 0.0);
        }
        rig_close(it);
    }
}

static void neurons_table_holds_until_a_depend_changes(void **state)
{
    (void)state;
    rig *it = rig_open(
        "NEURON { SUFFIX a } PARAMETER { scale = 1 shift = 0 } ASSIGNED { y } BREAKPOINT { y = f(v) }\n"
        "FUNCTION f(x) { TABLE DEPEND scale FROM 0 TO 2 WITH 2 f = scale * x + shift }",
        0);
    const nmodl_variable *filled = &it->info->variables[it->info->variable_count - 1];
    const double by_neuron[] = {0.0, 0.5, 1.0, 10.0, 20.0, 40.0};
    assert_int_equal(filled->scope, NMODL_FILLED_TABLE);
    assert_int_equal(filled->length, 6);
    memcpy(rig_value(it, filled->name), by_neuron, sizeof by_neuron);
    *rig_value(it, "shift_a") = 100.0;
    it->self.v = 3.0;
    rig_prepare(it);
    rig_advance(it);
    assert_near(*rig_value(it, "y"), 30.0, 0.0);
    *rig_value(it, "scale_a") = 2.0;
    rig_prepare(it);
    rig_advance(it);
    assert_near(*rig_value(it, "y"), 104.0, 0.0);
    rig_close(it);
}

static void an_index_cannot_leave_its_array(void **state)
{
    (void)state;
    rig *it =
        rig_open("ASSIGNED { before x[3] after k } BREAKPOINT { x[k] = 7 before = before after = after }", 0);
    *rig_value(it, "k") = 2.9;
    rig_advance(it);
    assert_near(rig_value(it, "x")[2], 7.0, 0.0);
    assert_near(it->log.fault, CR_FAULT_NONE, 0.0);
    static const double outside[] = {3.0, -1.0, 1e300, NAN};
    for (int k = 0; k < 4; k++) {
        it->log.fault = CR_FAULT_NONE;
        *rig_value(it, "k") = outside[k];
        rig_advance(it);
        assert_near(it->log.fault, CR_FAULT_INDEX, 0.0);
        assert_near(*rig_value(it, "before") + *rig_value(it, "after"), 0.0, 0.0);
    }
    rig_close(it);
}

/* The hexadecimal values are those in nocmodl's output. */
static void units_and_awkward_names_translate(void **state)
{
    (void)state;
    rig *it = rig_open("UNITS { F = (faraday) (kilocoulombs) R = (k-mole) (joule/degC) P = (pi) (1) }\n"
                       "ASSIGNED { int class self NULL } LOCAL int\n"
                       "BREAKPOINT { LOCAL double, R double = F R = 2 int = P class = double self = R * int\n"
                       "  NULL = template(0) } FUNCTION template(x) { template = R + x - 2^-1^2 * -4 - 2 }",
                       RIG_EXACT);
    rig_advance(it);
    assert_near(*rig_value(it, "class"), 0x1.81f0fae775425p+6, 0.0);
    assert_near(*rig_value(it, "self"), 2 * 0x1.921fb54442d18p+1, 0.0);
    assert_near(*rig_value(it, "NULL"), 0x1.0a1013e8990bep+3, 0.0);
    rig_close(it);
}

/* The values are NEURON's, with its mechanisms compiled by gcc. */
static void expressions_mean_what_they_do_in_c(void **state)
{
    (void)state;
    rig *it = rig_open("ASSIGNED { half n order } FUNCTION next() { n = n + 1 next = n } FUNCTION less(a, b) "
                       "{ less = a - b }\n"
                       "BREAKPOINT { half = (v < 1) / ((v < 2) + (v < 3)) order = less(next(), next()) }",
                       0);
    rig_advance(it);
    assert_near(*rig_value(it, "half"), 0.0, 0.0);
    assert_near(*rig_value(it, "order"), 1.0, 0.0);
    rig_close(it);
}

static void events_keep_nocmodls_sums_and_watch_rules(void **state)
{
    (void)state;
    rig *it = rig_open("NEURON { POINT_PROCESS P } PARAMETER { big = 1e16 } ASSIGNED { v }\n"
                       "NET_RECEIVE (w) { if (flag == 1) { WATCH (v > 0) 5, (v < 0) 6 }\n"
                       "  else if (flag == 2) { WATCH (v > 9) 7 } else { net_send(big - big, 3) v = w } }",
                       0);
    it->self.t = 0.5;
    it->self.v = it->weights[0] = -3.0;
    rig_run(it, NMODL_RECEIVE);
    assert_near(it->log.send_time, 0.0, 0.0); /* (t + big) - big */
    assert_near(it->log.voltage, -3.0, 0.0);
    const double *watch = rig_value(it, "_watch");
    it->flag = 1.0;
    rig_run(it, NMODL_RECEIVE);
    assert_memory_equal(watch, ((double[]){1.0, 2.0, 0.0}), 3 * sizeof(double));
    it->flag = 2.0;
    rig_run(it, NMODL_RECEIVE);
    assert_memory_equal(watch, ((double[]){0.0, 0.0, 1.0}), 3 * sizeof(double));
    assert_near(rig_value(it, "_watch_flag")[2], 7.0, 0.0);
    rig_close(it);
}

static void written_globals_are_told_apart(void **state)
{
    (void)state;
    static const struct {
        const char *solved, *current;
        nmodl_storage storage;
    } cases[] = {{"g = v x = g", "i = x", NMODL_NOWHERE},
                 {"if (v > 0) { g = 1 } else { g = 2 } x = g", "i = x", NMODL_NOWHERE},
                 {"x = g", "i = g", NMODL_CONSTANT},
                 {"g = celsius * t", "i = g", NMODL_COLUMN},
                 {"g = v", "i = g", NMODL_SHARED},
                 {"set(v)", "i = g", NMODL_SHARED},
                 {"if (v > 0) { g = 1 }", "i = g", NMODL_SHARED},
                 {"g = 0 while (g < v) { g = g + 1 }", "i = g", NMODL_SHARED},
                 {"g = g + 1", "i = 0", NMODL_SHARED}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        char text[512];
        (void)snprintf(text, sizeof text,
                       "NEURON { SUFFIX a NONSPECIFIC_CURRENT i } ASSIGNED { i x } LOCAL g\n"
                       "BREAKPOINT { SOLVE p %s } PROCEDURE p() { %s } PROCEDURE set(u) { g = u }",
                       cases[k].current, cases[k].solved);
        rig *it = rig_translate(text, 0);
        if (rig_location(it, "g:a")->storage != cases[k].storage)
            fail_msg("%s: g has the storage %d", cases[k].solved, rig_location(it, "g:a")->storage);
        assert_int_equal(it->code.carries_globals, cases[k].storage == NMODL_SHARED);
        assert_int_equal(it->code.entries[NMODL_STATES].ordered, cases[k].storage == NMODL_SHARED);
        rig_close(it);
    }
}

static void a_step_does_only_what_it_must(void **state)
{
    (void)state;
    static const char text[] =
        "NEURON { NONSPECIFIC_CURRENT i RANGE tau } PARAMETER { tau = 2 } ASSIGNED { i }\n"
        "STATE { g } BREAKPOINT { SOLVE s METHOD cnexp i = g * (v - 5) }\n"
        "DERIVATIVE s { g' = -g * 3^(celsius / 10) / tau }";
    for (unsigned options = 0; options <= RIG_UNIFORM; options += RIG_UNIFORM) {
        rig *it = rig_open(text, options);
        const char *steps = strstr(it->code.source, "m_currents");
        assert_true(!strstr(steps, "cr_exp") && !strstr(steps, "cr_pow") && !strstr(steps, " / "));
        assert_int_equal(rig_location(it, "tau")->storage, options ? NMODL_CONSTANT : NMODL_COLUMN);
        *rig_value(it, "g") = 0.3;
        for (it->self.is_last_step = 0; it->self.is_last_step <= 1; it->self.is_last_step++) {
            rig_run(it, NMODL_CURRENTS);
            assert_near(it->currents.didv, 0.3, 0.0);
            assert_near(*rig_value(it, "i"), it->self.is_last_step ? -1.5 : 0.0, 0.0);
        }
        rig_close(it);
    }
}

static void a_conductance_is_analytic_only_if_the_difference_would_agree(void **state)
{
    (void)state;
    static const struct {
        const char *body;
        double didv;
    } cases[] = {{"i = v * v", 4.001},
                 {"n = n + 1 i = n * v", (2.001 - 4.0) / 0.001},
                 {"i = n n = v", -2.001 / 0.001},
                 {"if (v > 2) { i = 3 * v } else { i = v }", (6.003 - 2.0) / 0.001}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        char text[256];
        (void)snprintf(text, sizeof text,
                       "NEURON { NONSPECIFIC_CURRENT i } ASSIGNED { i n } BREAKPOINT { %s }", cases[k].body);
        rig *it = rig_open(text, 0);
        it->self.v = 2.0;
        rig_run(it, NMODL_CURRENTS);
        assert_near(it->currents.didv, cases[k].didv, 1e-9);
        rig_close(it);
    }
}

static void opposite_exponentials_share_one_and_keep_neurons_limits(void **state)
{
    (void)state;
    rig *it =
        rig_open("ASSIGNED { up down } BREAKPOINT { up = exp((v + 1) / 2) down = exp(-(v + 1) / 2) }", 0);
    assert_null(strstr(strstr(it->code.source, "cr_exp(") + 1, "cr_exp("));
    static const double exponents[] = {0.0, 1e-9, -3.7, 600.0, -600.0, 5000.0, -5000.0};
    for (size_t k = 0; k < sizeof exponents / sizeof *exponents; k++) {
        it->self.v = 2.0 * exponents[k] - 1.0;
        rig_advance(it);
        double expected = exp(fmin(-(it->self.v + 1.0) / 2.0, 700.0));
        assert_near(*rig_value(it, "down"), expected, 5e-16 * expected + 1e-300);
    }
    rig_close(it);
}

/* 0.3 / 0.1 is just below 3, and 0.3 * (1 / 0.1) is not. */
static void times_keep_the_texts_rounding(void **state)
{
    (void)state;
    rig *it = rig_open("PARAMETER { period = 0.1 } ASSIGNED { n } BREAKPOINT { n = floor(t / period) }", 0);
    it->self.t = 0.3;
    rig_advance(it);
    assert_near(*rig_value(it, "n"), 2.0, 0.0);
    rig_close(it);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_method_takes_its_own_step),
        cmocka_unit_test(secondorder_makes_an_implicit_step_trapezoidal),
        cmocka_unit_test(a_linear_scheme_conserves_and_finds_its_steady_state),
        cmocka_unit_test(an_unfinished_iteration_is_deferred_whole),
        cmocka_unit_test(algebraic_systems_are_solved_or_fail),
        cmocka_unit_test(a_table_interpolates_and_clamps),
        cmocka_unit_test(neurons_table_holds_until_a_depend_changes),
        cmocka_unit_test(an_index_cannot_leave_its_array),
        cmocka_unit_test(units_and_awkward_names_translate),
        cmocka_unit_test(expressions_mean_what_they_do_in_c),
        cmocka_unit_test(events_keep_nocmodls_sums_and_watch_rules),
        cmocka_unit_test(written_globals_are_told_apart),
        cmocka_unit_test(a_step_does_only_what_it_must),
        cmocka_unit_test(a_conductance_is_analytic_only_if_the_difference_would_agree),
        cmocka_unit_test(opposite_exponentials_share_one_and_keep_neurons_limits),
        cmocka_unit_test(times_keep_the_texts_rounding)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
