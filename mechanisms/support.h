/* Helpers that translated code calls: array indices, at_time, GHK, SCoP's functions, TABLE and
 * FUNCTION_TABLE. */
#ifndef CR_SUPPORT_H
#define CR_SUPPORT_H

#include "mechanisms/instance.h"
#include "mechanisms/math.h"

#if CR_ON_GPU
#define CR_INFINITY __longlong_as_double(0x7ff0000000000000LL)
#define CR_NAN __longlong_as_double(0x7ff8000000000000LL)
#else
#define CR_INFINITY ((double)INFINITY)
#define CR_NAN ((double)NAN)
#endif

/* (int)x, defined for every x. */
CR_FUNCTION int cr_whole(double x)
{
    return x > -1e9 ? (x < 1e9 ? (int)x : 1000000000) : -1000000000;
}

CR_FUNCTION int cr_index(cr_instance *self, double index, int length)
{
    if (index >= 0.0 && index < length)
        return (int)index;
    cr_fail(self, CR_FAULT_INDEX);
    return 0;
}

enum { CR_TRIPS_PER_CHECK = 4096 };

/* Counts the trips of one entry's open-ended loops, and its recursive calls. */
typedef struct {
    uint32_t trips;
    uint64_t stack; /* the highest address in a recursive call; 0 before the first */
} cr_guard;

/* Whether a loop may take another trip. Once it may not, no other in the entry may. After any fault, the
 * loops of other instances end early too. */
CR_FUNCTION bool cr_may_loop(cr_instance *self, cr_guard *guard)
{
    if (++guard->trips % CR_TRIPS_PER_CHECK || (guard->trips < CR_MAX_TRIPS && !cr_has_failed(self)))
        return true;
    cr_fail(self, CR_FAULT_ENDLESS_LOOP);
    guard->trips--;
    return false;
}

/* Whether a recursive function may run. `mark` is one of its locals. The call counts as a trip too, since a
 * compiler may turn it into a loop. */
CR_FUNCTION bool cr_may_recurse(cr_instance *self, cr_guard *guard, const volatile char *mark)
{
    uint64_t here = (uint64_t)mark;
    guard->stack = here > guard->stack ? here : guard->stack;
    if (guard->stack - here <= (CR_ON_GPU ? CR_MAX_GPU_STACK : CR_MAX_STACK))
        return cr_may_loop(self, guard);
    cr_fail(self, CR_FAULT_DEEP_RECURSION);
    guard->trips = CR_TRIPS_PER_CHECK - 1;
    return false;
}

/* Writes a weight, unless the event has none because INITIAL sent it. */
CR_FUNCTION void cr_set_weight(double *weights, int k, double value)
{
    if (weights)
        weights[k] = value;
}

/* Whether `when` fell within the last step. */
CR_FUNCTION double cr_at_time(double when, double t, double dt)
{
    double x = when - 1e-11;
    return cr_pick(x <= t, cr_pick(x > t - dt, 1.0, 0.0), 0.0);
}

#define CR_LEAST_EXP 0x1.14f2b0fb9307fp-1010 /* e^-700 */

/* e^-x from cr_exp(x), which is 0 below e^-700. */
CR_FUNCTION double cr_exp_inverse(double power)
{
    return cr_divide(1.0, power + CR_LEAST_EXP);
}

/* Powers up to this are products, for a text whose exponent is a parameter. */
#define CR_MAX_FACTORS 7.0

/* x^y as a product or else as e^(y ln x), which takes half the work of pow. That loses y ln x ulp, and has
 * the limits of cr_exp. */
CR_FUNCTION double cr_quick_pow(double x, double y)
{
    if (y >= 0.0 && y <= CR_MAX_FACTORS && rint(y) == y) {
        double square = x * x;
        return ((int)y & 1 ? x : 1.0) * ((int)y & 2 ? square : 1.0) * ((int)y & 4 ? square * square : 1.0);
    }
    double size = cr_exp(cr_pick(x == 1.0, 0.0, y * cr_log(fabs(x))));
    double sign = cr_pick(rint(y) == y, cr_pick(rint(0.5 * y) == 0.5 * y, 1.0, -1.0), CR_NAN);
    return cr_pick(x < 0.0, sign * size, size);
}

/* x / (e^x - 1) */
CR_FUNCTION double cr_ghk_factor(double x)
{
    return cr_pick(fabs(x) < 1e-4, 1.0 - x / 2.0, x / (cr_exp(x) - 1.0));
}

#define CR_FARADAY (1.602176634e-19 * 6.02214076e23)   /* C/mol */
#define CR_GAS_CONSTANT (1.380649e-23 * 6.02214076e23) /* J/(mol K) */
#define CR_GHK_EXPONENT(v, valence, celsius)                                                                 \
    ((valence) * (v) / (1000.0 * CR_GAS_CONSTANT * ((celsius) + 273.15) / CR_FARADAY))

/* The Goldman-Hodgkin-Katz current in mA/cm2 per cm/s, from mV and mM. */
CR_FUNCTION double cr_ghk(double v, double inner, double outer, double valence, double celsius)
{
    double x = CR_GHK_EXPONENT(v, valence, celsius);
    return 0.001 * valence * CR_FARADAY * (inner * cr_ghk_factor(-x) - outer * cr_ghk_factor(x));
}

#define CR_SCOP_TWO_PI 6.2831853 /* as SCoP has it */

/* SCoP turns to Stirling's formula at 20. */
CR_FUNCTION double cr_factorial(double n)
{
    double whole = cr_whole(n + 0.1), product = 1.0;
    if (whole < 0.0)
        return CR_NAN;
    if (whole >= 20.0)
        return exp(-whole) * pow(whole, whole) * sqrt(CR_SCOP_TWO_PI * whole);
    for (int k = (int)n; k > 1; k--)
        product *= k;
    return product;
}

CR_FUNCTION double cr_gauss(double x, double mean, double deviation)
{
    double z = (x - mean) / deviation;
    return exp(-0.5 * (z * z)) / (sqrt(CR_SCOP_TWO_PI) * deviation);
}

CR_FUNCTION double cr_poisson(double count, double mean)
{
    return pow(mean, count) * exp(-mean) / cr_factorial(count);
}

/* Clamps a position in a TABLE, counted in intervals from its start. NaN stays NaN, and its row is 0. */
CR_FUNCTION double cr_table_clamp(double position, double intervals)
{
    return cr_pick(position < 0.0, 0.0, cr_pick(position > intervals, intervals, position));
}

CR_FUNCTION double cr_table_row(double position)
{
    return (double)(int)cr_pick(position > 0.0, position, 0.0);
}

/* A value and its difference. They are aligned, so that a GPU loads both with one instruction. */
CR_FUNCTION const double *cr_look_up(const double *table, int length, double row)
{
    const double *pair = table + length * (int)row;
#if CR_ON_GPU
    pair = (const double *)__builtin_assume_aligned(pair, 2 * sizeof(double));
#endif
    return pair;
}

/* The argument of a row. NEURON reaches it by a running sum, which needs no loop if it is never rounded. */
CR_FUNCTION double cr_table_point(double min, double spacing, double row)
{
    if (rint(min * 1024) == min * 1024 && rint(spacing * 1024) == spacing * 1024 &&
        fabs(min) + fabs(spacing) < 1e6)
        return min + row * spacing;
    for (int k = 0; k < (int)row; k++)
        min += spacing;
    return min;
}

/* Finds the last of `count` ascending points that is not above x, and in *fraction how far x lies towards the
 * next. */
CR_FUNCTION int cr_bracket(const double *points, int count, double x, double *fraction)
{
    int low = 0, high = count - 1;
    *fraction = 0.0;
    if (count < 2 || x <= points[low])
        return low;
    if (x >= points[high])
        return high;
    double share = (x - points[low]) / (points[high] - points[low]); /* most tables are evenly spaced */
    int guess = share >= 0.0 && share < 1.0 ? (int)(share * high) : 0;
    if (guess < high && points[guess] <= x && x < points[guess + 1]) {
        low = guess;
        high = guess + 1;
    }
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (points[middle] <= x)
            low = middle;
        else
            high = middle;
    }
    *fraction = (x - points[low]) / (points[high] - points[low]);
    return low;
}

CR_FUNCTION double cr_between(const double *values, double fraction)
{
    return fraction > 0.0 ? (1.0 - fraction) * values[0] + fraction * values[1] : values[0];
}

/* The data of a FUNCTION_TABLE are laid out as nmodl_out/nmodl.h says. As in NEURON, one with more than two
 * arguments is not interpolated. */
CR_FUNCTION double cr_interpolate_table(const double *data, const double *arguments)
{
    int axes = (int)*data++, points = 0;
    int64_t at = 0;
    double across = 0.0, along = 0.0;
    for (int axis = 0; axis < axes; axis++) {
        points = (int)*data++;
        across = along;
        at = at * points + cr_bracket(data, points, arguments[axis], &along);
        data += points;
    }
    if (axes > 2)
        return data[at];
    double near = cr_between(data + at, along);
    return across > 0.0 ? (1.0 - across) * near + across * cr_between(data + at + points, along) : near;
}

CR_FUNCTION double cr_function_table(cr_instance *self, double offset, double count, const double *arguments)
{
    const double *data = offset >= 0.0 ? self->shared + (int64_t)offset : NULL;
    if (data && (data[0] == 0.0 || data[0] == count))
        return cr_interpolate_table(data, arguments);
    cr_fail(self, CR_FAULT_NO_TABLE);
    return 0.0;
}

CR_OUTLINED double cr_table_at(const double *data, double x, double y)
{
    const double arguments[] = {x, y};
    return cr_interpolate_table(data, arguments);
}

/* A FUNCTION_TABLE of one or of two arguments that is known to have data. Generated code has a `self`. */
#define cr_curve(offset, x) cr_surface(offset, x, 0.0)
#define cr_surface(offset, x, y) cr_table_at(self->shared + (int64_t)(offset), x, y)

#endif
