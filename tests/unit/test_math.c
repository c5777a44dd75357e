/* mechanisms/math.h as kernels get it, from the run-time compiler, against the C library's long double. */
#include "coreengine/jit/jit.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char source[] =
    "#include \"mechanisms/math.h\"\n"
    "#define BOTH(name, arguments) \\\n"
    "    double one_##name(double x, double y) { return cr_##name arguments; } \\\n"
    "    void all_##name(int n, const double *xs, const double *ys, double *out) { \\\n"
    "        CR_EACH_VECTOR (i, n) { \\\n"
    "            cr_vector x = CR_VECTOR_AT(xs[i]), y = CR_VECTOR_AT(ys[i]); \\\n"
    "            CR_VECTOR_AT(out[i]) = cr_vector_##name arguments; } }\n"
    "BOTH(exp, (x))\n BOTH(expm1, (x))\n BOTH(sinh, (x))\n BOTH(cosh, (x))\n"
    "BOTH(tanh, (x))\n BOTH(log, (x))\n BOTH(log10, (x))\n BOTH(pow, (x, y))\n";

typedef double one_value(double x, double y);
typedef void all_values(int count, const double *x, const double *y, double *out);

static long double neuron_exp(long double x)
{
    return x < -700 ? 0 : expl(x > 700 ? 700 : x);
}

static const struct {
    const char *name;
    long double (*truth)(long double); /* NULL for pow */
    double ulps;
} functions[] = {{"exp", neuron_exp, 1.25}, {"expm1", expm1l, 2}, {"sinh", sinhl, 3},   {"cosh", coshl, 2},
                 {"tanh", tanhl, 3},        {"log", logl, 1},     {"log10", log10l, 2}, {"pow", NULL, 1}};

static const double edges[] = {
    0,          DBL_TRUE_MIN, 1e-310,  DBL_MIN,  1e-17,  1e-9,   0.5,    1 - 0x1p-53, 1,   1.5,  2,
    3,          40,           700,     700.01,   709.78, 709.79, 710.47, 710.5,       745, 1074, 0x1p52 + 1,
    0x1p53 + 2, 1e300,        DBL_MAX, INFINITY, NAN};

enum { EDGES = 2 * sizeof edges / sizeof *edges, COUNT = 200000 };
static double xs[COUNT], ys[COUNT], results[COUNT];

static double edge(int i)
{
    return i % 2 ? -edges[i / 2] : edges[i / 2];
}

/* All pairs of edges; then bases of every size, with exponents that spread the power over every size. */
static int fill_arguments(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < COUNT; i++) {
        double u = 2 * erand48(seed) - 1;
        const double kinds[] = {u, 1 + u / 2, 20 * u, 750 * u, exp(745 * u), 1 + u * 1e-6};
        xs[i] = kinds[i % 6];
        ys[i] = (1500 * erand48(seed) - 750) / log(fabs(xs[i]));
        if (xs[i] < 0 && i % 5)
            ys[i] = round(ys[i]);
    }
    for (int i = 0; i < EDGES * EDGES; i++) {
        xs[i] = edge(i / EDGES);
        ys[i] = edge(i % EDGES);
    }
    return 0;
}

static double ulps_off(double value, long double truth)
{
    double nearest = (double)truth;
    if (isnan(nearest) || isnan(value))
        return isnan(nearest) && isnan(value) ? 0 : INFINITY;
    if (!signbit(nearest) != !signbit(value))
        return INFINITY;
    if (isinf(nearest) || truth == 0)
        return value == nearest ? 0 : INFINITY;
    return (double)(fabsl(value - truth) / ldexpl(1, ilogb(fmax(fabs(nearest), DBL_MIN)) - 52));
}

static void *symbol(const cr_cpu_module *module, const char *form, const char *name)
{
    char full[32];
    snprintf(full, sizeof full, "%s_%s", form, name);
    return cr_cpu_module_symbol(module, full);
}

static void check_function(const cr_cpu_module *module, size_t f)
{
    const char *name = functions[f].name;
    one_value *one = (one_value *)symbol(module, "one", name);
    ((all_values *)symbol(module, "all", name))(COUNT, xs, ys, results);
    for (int i = 0; i < COUNT; i++) {
        long double truth = functions[f].truth ? functions[f].truth(xs[i]) : powl(xs[i], ys[i]);
        double off = ulps_off(results[i], truth);
        if (off > functions[f].ulps)
            fail_msg("%s(%a, %a) is %a, %g ulps from %La", name, xs[i], ys[i], results[i], off, truth);
        if (ulps_off(one(xs[i], ys[i]), results[i]) != 0)
            fail_msg("%s(%a, %a) differs in a vector", name, xs[i], ys[i]);
    }
}

/* Models round these. */
static void check_whole_numbers(const cr_cpu_module *module)
{
    one_value *power = (one_value *)symbol(module, "one", "pow");
    one_value *logarithm = (one_value *)symbol(module, "one", "log10");
    for (int base = -40; base <= 40; base++) {
        double product = 1;
        for (int n = 0; n < 53 && fabs(product) < 0x1p53; n++) {
            assert_true(power(base, n) == product);
            assert_true(base != 10 || logarithm(product, 0) == n);
            product *= base;
        }
    }
    assert_true(((one_value *)symbol(module, "one", "exp"))(0, 0) == 1);
}

static cr_cpu_module *load_with(const char *compiler)
{
    cr_cpu_module *module;
    cr_error err;
    bool compiled;
    setenv("CORERUN_CC", compiler, 1);
    if (cr_cpu_module_load(source, (cr_jit_options){0}, &module, &compiled, &err) != CR_OK)
        fail_msg("%s", err.message);
    return module;
}

static void check_with(const char *compiler)
{
    cr_cpu_module *module = load_with(compiler);
    for (size_t f = 0; f < sizeof functions / sizeof *functions; f++)
        check_function(module, f);
    check_whole_numbers(module);
    cr_cpu_module_unload(module);
}

static void on_this_processor(void **state)
{
    (void)state;
    check_with("cc");
}

static void on_older_processors(void **state)
{
    (void)state;
#ifdef __x86_64__
    check_with("cc -mno-avx -mno-fma");
    check_with("cc -mno-avx512f");
#else
    skip();
#endif
}

/* Hashes the bits of every result. All NaNs count as one. */
static uint64_t fingerprint(const char *compiler)
{
    cr_cpu_module *module = load_with(compiler);
    uint64_t hash = 0;
    for (size_t f = 0; f < sizeof functions / sizeof *functions; f++) {
        ((all_values *)symbol(module, "all", functions[f].name))(COUNT, xs, ys, results);
        for (int i = 0; i < COUNT; i++) {
            uint64_t bits = 1;
            if (!isnan(results[i]))
                memcpy(&bits, &results[i], sizeof bits);
            hash = (hash ^ bits ^ hash >> 32) * 0x9e3779b97f4a7c15U;
        }
    }
    cr_cpu_module_unload(module);
    return hash;
}

static void width_and_optimisation_change_no_bit(void **state)
{
    (void)state;
    uint64_t tuned = fingerprint("cc");
    assert_int_equal(fingerprint("cc -Og -DCR_FAST_COMPILE"), tuned);
#ifdef __x86_64__
    assert_int_equal(fingerprint("cc -mno-avx512f"), tuned);
#endif
}

static void the_exact_arithmetic_has_neurons_exp_and_no_fma(void **state)
{
    (void)state;
    cr_cpu_module *module;
    cr_error err;
    bool compiled;
    unsetenv("CORERUN_CC");
    assert_int_equal(cr_cpu_module_load("#define CR_EXACT 1\n#include \"mechanisms/math.h\"\n"
                                        "double f(double x, double y) { return cr_fma(cr_exp(x), y, -1); }",
                                        (cr_jit_options){0}, &module, &compiled, &err),
                     CR_OK);
    one_value *f = (one_value *)cr_cpu_module_symbol(module, "f");
    for (int x = -710; x <= 710; x++)
        assert_true(f(x, 0.7) == (x < -700 ? 0 : exp(fmin(x, 700))) * 0.7 - 1);
    cr_cpu_module_unload(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_this_processor),
                                       cmocka_unit_test(on_older_processors),
                                       cmocka_unit_test(width_and_optimisation_change_no_bit),
                                       cmocka_unit_test(the_exact_arithmetic_has_neurons_exp_and_no_fma)};
    return cmocka_run_group_tests(tests, fill_arguments, NULL);
}
