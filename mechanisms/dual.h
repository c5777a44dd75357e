/* Dual numbers: a value with its derivative by one input. The adjoint of an entry that has no graph form runs
 * the entry on them. Each function of a MOD text that has a derivative is here as cr_dual_<name>. */
#ifndef CR_DUAL_H
#define CR_DUAL_H

#include "mechanisms/random.h"
#include "mechanisms/solvers.h"
#include "mechanisms/support.h"

#if CR_ON_GPU
#define CR_EACH_PASS(pass, count) _Pragma("unroll 1") for (int pass = 0; pass < (count); pass++)
#else
#define CR_EACH_PASS(pass, count) _Pragma("GCC unroll 1") for (int pass = 0; pass < (count); pass++)
#endif

typedef struct {
    double value, tangent;
} cr_dual;

CR_FUNCTION cr_dual cr_dual_make(double value, double tangent)
{
    cr_dual x = {value, tangent};
    return x;
}

CR_FUNCTION cr_dual cr_dual_of(double value)
{
    return cr_dual_make(value, 0.0);
}

/* x's tangent times a factor, and 0 without one even if the factor is infinite, as sqrt's is at 0. */
CR_FUNCTION double cr_dual_times(cr_dual x, double factor)
{
    return x.tangent == 0.0 ? 0.0 : x.tangent * factor;
}

/* What an output adds to the adjoint of the pass's input. */
CR_FUNCTION double cr_dual_share(cr_dual output, double adjoint)
{
    return adjoint == 0.0 ? 0.0 : cr_dual_times(output, adjoint);
}

CR_FUNCTION cr_dual cr_dual_negate(cr_dual x)
{
    return cr_dual_make(-x.value, -x.tangent);
}

/* These define cr_dual_NAME by its value f, and its derivatives by x and by y. */
#define CR_DUAL_UNARY(name, of_x, by_x)                                                                      \
    CR_FUNCTION cr_dual cr_dual_##name(cr_dual a)                                                            \
    {                                                                                                        \
        const double x = a.value, f = (of_x);                                                                \
        return cr_dual_make(f, cr_dual_times(a, by_x));                                                      \
    }
#define CR_DUAL_BINARY(name, of_x_and_y, by_x, by_y)                                                         \
    CR_FUNCTION cr_dual cr_dual_##name(cr_dual a, cr_dual b)                                                 \
    {                                                                                                        \
        const double x = a.value, y = b.value, f = (of_x_and_y);                                             \
        return cr_dual_make(f, cr_dual_times(a, by_x) + cr_dual_times(b, by_y));                             \
    }

#define CR_LN_2 0.6931471805599453
#define CR_LN_10 2.302585092994046
#define CR_TWO_OVER_ROOT_PI 1.1283791670955126

CR_FUNCTION cr_dual cr_dual_add(cr_dual a, cr_dual b)
{
    return cr_dual_make(a.value + b.value, a.tangent + b.tangent);
}

CR_FUNCTION cr_dual cr_dual_subtract(cr_dual a, cr_dual b)
{
    return cr_dual_make(a.value - b.value, a.tangent - b.tangent);
}

CR_FUNCTION cr_dual cr_dual_multiply(cr_dual a, cr_dual b)
{
    return cr_dual_make(a.value * b.value, a.tangent * b.value + b.tangent * a.value);
}

/* The derivative of the logarithm of the gamma function, by its recurrence and Stirling's series. */
CR_FUNCTION double cr_digamma(double x)
{
    double sum = 0.0;
    for (int k = 0; x < 20.0 && k < 1000; k++)
        sum -= 1.0 / x++;
    double w = 1.0 / (x * x);
    return sum + log(x) - 0.5 / x - w * (1.0 / 12 - w * (1.0 / 120 - w * (1.0 / 252 - w / 240)));
}

/* clang-format off */
CR_DUAL_BINARY(divide, x / y, 1.0 / y, -f / y)
CR_DUAL_BINARY(finite_difference, (x - y) / 0.001, 1000.0, -1000.0)
CR_DUAL_BINARY(pow, cr_pow(x, y), x == 0.0 ? y == 1.0 : y * f / x, x == 0.0 ? 0.0 : f * log(x))
CR_DUAL_BINARY(atan2, atan2(x, y), y / (x * x + y * y), -x / (x * x + y * y))
CR_DUAL_BINARY(fmod, fmod(x, y), 1.0, (f - x) / y)
CR_DUAL_BINARY(fmin, fmin(x, y), f == x, f != x)
CR_DUAL_BINARY(fmax, fmax(x, y), f == x, f != x)
CR_DUAL_BINARY(hypot, hypot(x, y), x / f, y / f)
CR_DUAL_BINARY(poisson, cr_poisson(x, y), f * log(y), f * (x / y - 1.0))
CR_DUAL_BINARY(table_clamp, cr_table_clamp(x, y), f == x, 0.0)
CR_DUAL_UNARY(exp, cr_exp(x), f)
CR_DUAL_UNARY(exp2, exp2(x), f * CR_LN_2)
CR_DUAL_UNARY(expm1, cr_expm1(x), f + 1.0)
CR_DUAL_UNARY(log, cr_log(x), 1.0 / x)
CR_DUAL_UNARY(log2, log2(x), 1.0 / (x * CR_LN_2))
CR_DUAL_UNARY(log10, cr_log10(x), 1.0 / (x * CR_LN_10))
CR_DUAL_UNARY(log1p, log1p(x), 1.0 / (1.0 + x))
CR_DUAL_UNARY(sqrt, sqrt(x), 0.5 / f)
CR_DUAL_UNARY(cbrt, cbrt(x), f / (3.0 * x))
CR_DUAL_UNARY(fabs, fabs(x), x < 0.0 ? -1.0 : 1.0)
CR_DUAL_UNARY(sin, sin(x), cos(x))
CR_DUAL_UNARY(cos, cos(x), -sin(x))
CR_DUAL_UNARY(tan, tan(x), 1.0 + f * f)
CR_DUAL_UNARY(asin, asin(x), 1.0 / sqrt(1.0 - x * x))
CR_DUAL_UNARY(acos, acos(x), -1.0 / sqrt(1.0 - x * x))
CR_DUAL_UNARY(atan, atan(x), 1.0 / (1.0 + x * x))
CR_DUAL_UNARY(sinh, cr_sinh(x), cr_cosh(x))
CR_DUAL_UNARY(cosh, cr_cosh(x), cr_sinh(x))
CR_DUAL_UNARY(tanh, cr_tanh(x), 1.0 - f * f)
CR_DUAL_UNARY(asinh, asinh(x), 1.0 / sqrt(x * x + 1.0))
CR_DUAL_UNARY(acosh, acosh(x), 1.0 / sqrt(x * x - 1.0))
CR_DUAL_UNARY(atanh, atanh(x), 1.0 / (1.0 - x * x))
CR_DUAL_UNARY(erf, erf(x), CR_TWO_OVER_ROOT_PI * exp(-x * x))
CR_DUAL_UNARY(erfc, erfc(x), -CR_TWO_OVER_ROOT_PI * exp(-x * x))
CR_DUAL_UNARY(tgamma, tgamma(x), f * cr_digamma(x))
CR_DUAL_UNARY(ghk_factor, cr_ghk_factor(x), fabs(x) < 1e-4 ? -0.5 : f * (1.0 - f - x) / x)
/* clang-format on */

CR_FUNCTION cr_dual cr_dual_gauss(cr_dual x, cr_dual mean, cr_dual deviation)
{
    double z = (x.value - mean.value) / deviation.value, f = cr_gauss(x.value, mean.value, deviation.value);
    return cr_dual_make(f, f / deviation.value *
                               (z * (mean.tangent - x.tangent) + (z * z - 1.0) * deviation.tangent));
}

CR_FUNCTION cr_dual cr_dual_ghk(cr_dual v, cr_dual inner, cr_dual outer, cr_dual valence, cr_dual celsius)
{
    double per_millivolt = CR_GHK_EXPONENT(1.0, 1.0, celsius.value);
    cr_dual x = cr_dual_multiply(
        cr_dual_multiply(valence, v),
        cr_dual_make(per_millivolt, -per_millivolt / (celsius.value + 273.15) * celsius.tangent));
    cr_dual flux = cr_dual_subtract(cr_dual_multiply(inner, cr_dual_ghk_factor(cr_dual_negate(x))),
                                    cr_dual_multiply(outer, cr_dual_ghk_factor(x)));
    return cr_dual_multiply(cr_dual_multiply(cr_dual_of(0.001 * CR_FARADAY), valence), flux);
}

CR_FUNCTION cr_dual cr_dual_table_point(cr_dual min, cr_dual spacing, cr_dual row)
{
    return cr_dual_make(cr_table_point(min.value, spacing.value, row.value),
                        min.tangent + row.value * spacing.tangent);
}

/* Along each axis the function is linear from the point below the argument to the one above. */
CR_FUNCTION cr_dual cr_dual_function_table(cr_instance *self, cr_dual offset, cr_dual count,
                                           const cr_dual *arguments)
{
    enum { MAX_AXES = 8, MAX_INTERPOLATED = 2 };
    double at[MAX_AXES] = {0.0};
    for (int axis = 0; axis < count.value && axis < MAX_AXES; axis++)
        at[axis] = arguments[axis].value;
    cr_dual f = cr_dual_of(cr_function_table(self, offset.value, count.value, at));
    const double *data = self->shared + (int64_t)offset.value;
    int axes = (int)*data++;
    for (int axis = 0; axes <= MAX_INTERPOLATED && axis < axes; axis++) {
        int points = (int)*data++;
        double fraction, x = at[axis];
        int below = cr_bracket(data, points, x, &fraction);
        if (below + 1 < points && x >= data[0]) {
            at[axis] = data[below + 1];
            double above = cr_function_table(self, offset.value, count.value, at);
            at[axis] = data[below];
            double rise = above - cr_function_table(self, offset.value, count.value, at);
            f.tangent += cr_dual_times(arguments[axis], rise / (data[below + 1] - data[below]));
            at[axis] = x;
        }
        data += points;
    }
    return f;
}

/* A draw is a fixed number that its arguments shift and scale. */
CR_FUNCTION cr_dual cr_dual_draw(double standard, cr_dual shift, cr_dual scale)
{
    return cr_dual_add(shift, cr_dual_multiply(cr_dual_of(standard), scale));
}

#define cr_dual_random_negexp(stream, mean) cr_dual_draw(cr_random_negexp(stream, 1.0), cr_dual_of(0.0), mean)
#define cr_dual_random_normal(stream, mean, deviation)                                                       \
    cr_dual_draw(cr_random_normal(stream, 0.0, 1.0), mean, deviation)
#define cr_dual_scop_exprand(state, index, mean)                                                             \
    cr_dual_draw(cr_scop_exprand(state, index, 1.0), cr_dual_of(0.0), mean)
#define cr_dual_scop_normrand(state, index, mean, deviation)                                                 \
    cr_dual_draw(cr_scop_normrand(state, index, 0.0, 1.0), mean, deviation)

CR_FUNCTION cr_dual cr_dual_random_uniform(cr_stream stream, cr_dual low, cr_dual high)
{
    return cr_dual_draw(cr_random_dpick(stream), low, cr_dual_subtract(high, low));
}

/* A system of n equations, which solvers.h solves for the values. The tangents then follow from one linear
 * system, by the implicit function theorem. */
typedef struct {
    int n;
    double *matrix, *x, *tangents, *residual, *spare;
    int *order;
    cr_newton newton;
    int probes; /* evaluations since Newton's method has converged */
} cr_dual_system;

#define CR_DUAL_SYSTEM(name, n)                                                                              \
    double name##_matrix[(n) * ((n) + 1)] = {0.0}, name##_vectors[4][n] = {{0.0}};                           \
    int name##_order[n];                                                                                     \
    cr_dual_system name = {n,                                                                                \
                           name##_matrix,                                                                    \
                           name##_vectors[0],                                                                \
                           name##_vectors[1],                                                                \
                           name##_vectors[2],                                                                \
                           name##_vectors[3],                                                                \
                           name##_order}

CR_FUNCTION cr_dual cr_dual_unknown(const cr_dual_system *system, int k)
{
    return cr_dual_make(system->x[k], system->tangents[k]);
}

CR_FUNCTION void cr_dual_guess(cr_dual_system *system, cr_dual guess, int k)
{
    system->x[k] = guess.value;
}

/* A x = b gives A x' = b' - A' x. */
CR_OUTLINED void cr_dual_solve_linear(cr_instance *self, cr_dual_system *system, const cr_dual *augmented)
{
    int n = system->n, width = n + 1;
    for (int of_tangents = 0; of_tangents < 2; of_tangents++) {
        for (int k = 0; k < n * width; k++)
            system->matrix[k] = of_tangents && k % width == n ? augmented[k].tangent : augmented[k].value;
        for (int k = 0; of_tangents && k < n * n; k++)
            system->matrix[k / n * width + n] -= augmented[k / n * width + k % n].tangent * system->x[k % n];
        cr_solve_linear(self, n, system->matrix, system->order, of_tangents ? system->tangents : system->x);
    }
}

CR_FUNCTION void cr_dual_newton_begin(cr_dual_system *system)
{
    system->newton = cr_newton_begin(system->x);
}

/* As cr_newton_next. At the solution it asks for the residuals again with the tangent 1 on each unknown in
 * turn, which gives the Jacobian exactly, and a last time with the tangents that it has found. */
CR_OUTLINED bool cr_dual_newton_next(cr_instance *self, cr_dual_system *system, const cr_dual *residual)
{
    int n = system->n, width = n + 1;
    double *matrix = system->matrix;
    for (int i = 0; i < n; i++)
        system->residual[i] = residual[i].value;
    if (!system->probes && cr_newton_next(self, &system->newton, n, system->x, system->residual, matrix,
                                          system->order, system->spare))
        return true;
    int probe = system->probes++;
    for (int i = 0; probe <= n && i < n; i++) {
        if (probe)
            matrix[i * width + probe - 1] = residual[i].tangent + matrix[i * width + n];
        else
            matrix[i * width + n] = -residual[i].tangent;
        system->tangents[i] = i == probe;
    }
    if (probe == n)
        cr_solve_linear(self, n, matrix, system->order, system->tangents);
    return probe <= n;
}

#endif
