/* CVode's operations on vectors, as vector code, and the count of its steps. Each element is rounded as
 * SUNDIALS rounds it. Only the norm sums in another order, and so stays NEURON's in the exact arithmetic. */
#include "io/neuron/in_place/in_place.h"

#include "io/neuron/abi/library.h"
#include "io/neuron/abi/redirect.h"
#include "io/neuron/in_place/equations.h"

#include <math.h>
#include <stdatomic.h>

/* The library is built for any processor of its kind, and these for the one that it runs on. */
#ifdef __x86_64__
#define FOR_EACH_PROCESSOR __attribute__((target_clones("avx2", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif

enum { LANES = 4, SUMS = 4 };
typedef double lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

/* Sets z[k] to an expression of `x` and `y`, which is written once for vectors and for the remainder. */
#define ELEMENTWISE(xs, ys, zs, expression)                                                                  \
    do {                                                                                                     \
        const double *from_x = (xs)->content->data, *from_y = (ys)->content->data;                           \
        double *to = (zs)->content->data;                                                                    \
        long k = 0, length = (zs)->content->length;                                                          \
        for (; k + LANES <= length; k += LANES) {                                                            \
            const lanes x = *(const lanes *)(from_x + k), y = *(const lanes *)(from_y + k);                  \
            (void)y, *(lanes *)(to + k) = (expression);                                                      \
        }                                                                                                    \
        for (; k < length; k++) {                                                                            \
            const double x = from_x[k], y = from_y[k];                                                       \
            (void)y, to[k] = (expression);                                                                   \
        }                                                                                                    \
    } while (0)

/* SUNDIALS has further cases for factors of 1 and -1, which round the same. */
FOR_EACH_PROCESSOR static void linear_sum(double a, N_Vector xs, double b, N_Vector ys, N_Vector zs)
{
    if (a == b)
        ELEMENTWISE(xs, ys, zs, a * (x + y));
    else if (a == -b && b != 1)
        ELEMENTWISE(xs, ys, zs, a * (x - y));
    else
        ELEMENTWISE(xs, ys, zs, a * x + b * y);
}

FOR_EACH_PROCESSOR static void scale(double c, N_Vector xs, N_Vector zs)
{
    ELEMENTWISE(xs, xs, zs, c * x);
}

FOR_EACH_PROCESSOR static void invert(N_Vector xs, N_Vector zs)
{
    ELEMENTWISE(xs, xs, zs, 1 / x);
}

FOR_EACH_PROCESSOR static void fill(double c, N_Vector zs)
{
    double *to = zs->content->data;
    long length = zs->content->length;
#pragma omp simd
    for (long k = 0; k < length; k++)
        to[k] = c;
}

FOR_EACH_PROCESSOR static void absolute(N_Vector xs, N_Vector zs)
{
    const double *from = xs->content->data;
    double *to = zs->content->data;
    long length = zs->content->length;
#pragma omp simd
    for (long k = 0; k < length; k++)
        to[k] = fabs(from[k]);
}

FOR_EACH_PROCESSOR static double least(N_Vector xs)
{
    typedef int64_t bits __attribute__((vector_size(sizeof(lanes))));
    const double *x = xs->content->data;
    long k = 0, length = xs->content->length;
    double result = length ? x[0] : 0;
    lanes found[SUMS];
    for (int j = 0; j < SUMS; j++)
        found[j] = result - (lanes){0};
    for (; k + (long)SUMS * LANES <= length; k += (long)SUMS * LANES)
#pragma GCC unroll 4
        for (long j = 0; j < SUMS; j++) {
            lanes next = *(const lanes *)(x + k + j * LANES);
            bits lower = next < found[j];
            found[j] = (lanes)(((bits)next & lower) | ((bits)found[j] & ~lower));
        }
    for (int j = 0; k && j < SUMS * LANES; j++)
        result = found[j / LANES][j % LANES] < result ? found[j / LANES][j % LANES] : result;
    for (; k < length; k++)
        result = x[k] < result ? x[k] : result;
    return result;
}

FOR_EACH_PROCESSOR static double weighted_norm(N_Vector xs, N_Vector weights)
{
    const double *x = xs->content->data, *w = weights->content->data;
    long k = 0, length = xs->content->length;
    lanes sums[SUMS] = {0};
    for (; k + (long)SUMS * LANES <= length; k += (long)SUMS * LANES)
#pragma GCC unroll 4
        for (long j = 0; j < SUMS; j++) {
            lanes product = *(const lanes *)(x + k + j * LANES) * *(const lanes *)(w + k + j * LANES);
            sums[j] += product * product;
        }
    lanes all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    double sum = (all[0] + all[1]) + (all[2] + all[3]);
    for (; k < length; k++)
        sum += (x[k] * w[k]) * (x[k] * w[k]);
    sum /= (double)length;
    return sum <= 0 ? 0 : sqrt(sum);
}

FOR_EACH_PROCESSOR static void divide_by_diagonal(double *x, const double *slopes, double gamma, int count)
{
#pragma omp simd
    for (int k = 0; k < count; k++)
        x[k] /= 1 - gamma * slopes[k];
}

void cr_divide_by_diagonal(double *x, const double *slopes, double gamma, int count)
{
    divide_by_diagonal(x, slopes, gamma, count);
}

/* CVode calls an operation through a vector's table. A vector for NEURON's threads then calls the serial
 * operation on each thread's part. */
enum { LINEAR_SUM, SCALE, INVERT, FILL, ABSOLUTE, LEAST, NORM, OPERATIONS };

static cr_redirection generic[OPERATIONS];
static const void *serial_linear_sum;

#define DISPATCH(operation, function, vector, ...)                                                           \
    ((vector)->ops->nvlinearsum == serial_linear_sum                                                         \
         ? function(__VA_ARGS__)                                                                             \
         : ((__typeof__(function) *)generic[operation].own)(__VA_ARGS__))

static void any_linear_sum(double a, N_Vector x, double b, N_Vector y, N_Vector z)
{
    DISPATCH(LINEAR_SUM, linear_sum, z, a, x, b, y, z);
}

static void any_scale(double c, N_Vector x, N_Vector z)
{
    DISPATCH(SCALE, scale, z, c, x, z);
}

static void any_invert(N_Vector x, N_Vector z)
{
    DISPATCH(INVERT, invert, z, x, z);
}

static void any_fill(double c, N_Vector z)
{
    DISPATCH(FILL, fill, z, c, z);
}

static void any_absolute(N_Vector x, N_Vector z)
{
    DISPATCH(ABSOLUTE, absolute, z, x, z);
}

static double any_least(N_Vector x)
{
    return DISPATCH(LEAST, least, x, x);
}

static double any_norm(N_Vector x, N_Vector weights)
{
    return DISPATCH(NORM, weighted_norm, x, x, weights);
}

static cr_redirection generic[OPERATIONS] = {[LINEAR_SUM] = {"N_VLinearSum", .ours = (void *)any_linear_sum},
                                             [SCALE] = {"N_VScale", .ours = (void *)any_scale},
                                             [INVERT] = {"N_VInv", .ours = (void *)any_invert},
                                             [FILL] = {"N_VConst", .ours = (void *)any_fill},
                                             [ABSOLUTE] = {"N_VAbs", .ours = (void *)any_absolute},
                                             [LEAST] = {"N_VMin", .ours = (void *)any_least},
                                             [NORM] = {"N_VWrmsNorm", .ours = (void *)any_norm}};

void cr_in_place_replace_vectors(bool on, bool exact)
{
    static cr_redirection serial[] = {{"N_VLinearSum_Serial", .ours = (void *)linear_sum},
                                      {"N_VScale_Serial", .ours = (void *)scale},
                                      {"N_VInv_Serial", .ours = (void *)invert},
                                      {"N_VConst_Serial", .ours = (void *)fill},
                                      {"N_VAbs_Serial", .ours = (void *)absolute}};
    serial_linear_sum = cr_neuron_symbol("N_VLinearSum_Serial");
    for (int k = 0; serial_linear_sum && k < OPERATIONS; k++)
        cr_redirect(nrn.library, &generic[k], on && !(exact && k == NORM));
    for (size_t k = 0; k < sizeof serial / sizeof *serial; k++)
        cr_redirect(nrn.library, &serial[k], on);
}

/* With the local step each of NEURON's threads advances integrators of its own. */
static _Atomic int64_t steps;

enum { BY_CVODE, BY_IDA };
static cr_redirection advances[2];

static int count_cvode_step(Cvode *cvode, const void *token)
{
    steps++;
    return cr_cvode_step(cvode, token, (int (*)(Cvode *, const void *))advances[BY_CVODE].own);
}

static int count_ida_step(void *cvode)
{
    steps++;
    return ((int (*)(void *))advances[BY_IDA].own)(cvode);
}

static cr_redirection advances[2] = {
    [BY_CVODE] = {"_ZN5Cvode16cvode_advance_tnERKN6neuron18model_sorted_tokenE",
                  .ours = (void *)count_cvode_step},
    [BY_IDA] = {"_ZN5Cvode16daspk_advance_tnEv", .ours = (void *)count_ida_step}};

void cr_cvode_count_steps(bool on)
{
    cr_redirect(nrn.library, &advances[BY_CVODE], on);
    cr_redirect(nrn.library, &advances[BY_IDA], on);
}

int64_t cr_cvode_take_steps(void)
{
    return steps ? atomic_exchange(&steps, 0) : 0;
}
