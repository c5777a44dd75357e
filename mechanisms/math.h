/* The functions that MOD text can call, as cr_<name>.
 *
 * With CR_EXACT they are the C library's. Otherwise those that models call in every step are our own, and on
 * the CPU they are vector code, cr_vector_<name>. An instance gets the same bits in whichever lane it falls,
 * or in none, which a vector library would not promise. exp, log and pow are good to about 1 ulp, the others
 * to 3. */
#ifndef CR_MATH_H
#define CR_MATH_H

#include "mechanisms/portable.h"

#ifndef CR_EXACT
#define CR_EXACT 0
#endif

#if CR_ON_GPU || defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMA)
#define CR_HAS_FMA 1
#else
#define CR_HAS_FMA 0
#endif

/* a * b + c, rounded once if the hardware can and twice with CR_EXACT, as in NEURON. */
CR_FUNCTION double cr_fma(double a, double b, double c)
{
#if CR_HAS_FMA && !CR_EXACT
    return fma(a, b, c);
#else
    return a * b + c;
#endif
}

CR_FUNCTION double cr_pick(bool condition, double a, double b)
{
    return condition ? a : b;
}

/* a / b. The GPU's own division takes three times the instructions and a branch. This one refines an
 * approximate reciprocal by a step of third order, and is good to 1.5 ulp. */
CR_FUNCTION double cr_divide(double a, double b)
{
#if CR_ON_GPU
    double guess;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(b));
    double error = fma(-b, guess, 1.);
    /* With an infinity or a zero the error is NaN, and the guess is right. fminf makes the error finite. */
    error = __hiloint2double(__float_as_int(fminf(__int_as_float(__double2hiint(error)), 1.F)),
                             __double2loint(error));
    return a * fma(fma(error, error, error), guess, guess);
#else
    return a / b;
#endif
}

#define cr_fabs fabs
#define cr_sqrt sqrt
#define cr_floor floor
#define cr_ceil ceil

/* Vector code calls these lane by lane. */
#define cr_fmod fmod
#define cr_sin sin
#define cr_cos cos
#define cr_tan tan
#define cr_asin asin
#define cr_acos acos
#define cr_atan atan
#define cr_atan2 atan2
#define cr_erf erf

/* The exp of NEURON's mechanisms is 0 below -700 and stops rising at 700, so that a rate such as
 * exp(x) / (1 + exp(x)) stays finite. cr_exp does the same in both arithmetics. */
#define CR_EXP_LIMIT 700.0

#if CR_EXACT
CR_FUNCTION double cr_exp(double x)
{
    return x < -CR_EXP_LIMIT ? 0.0 : exp(x > CR_EXP_LIMIT ? CR_EXP_LIMIT : x);
}
#else
#include "mechanisms/math_exp.h"
#endif

#if CR_EXACT || CR_ON_GPU
#define cr_expm1 expm1
#define cr_sinh sinh
#define cr_cosh cosh
#define cr_tanh tanh
#define cr_log log
#define cr_log10 log10
#define cr_pow pow
#define cr_single_pow pow
#else
#include "mechanisms/math_log.h"

/* Scalar code takes a lane of the vector functions. All but exp are outlined, which compiles faster. */
#define CR_FROM_VECTOR(name)                                                                                 \
    CR_OUTLINED __attribute__((const)) double cr_##name(double x)                                            \
    {                                                                                                        \
        return cr_vector_##name(CR_SPLAT(x))[0];                                                             \
    }
CR_FROM_VECTOR(expm1)
CR_FROM_VECTOR(sinh)
CR_FROM_VECTOR(cosh)
CR_FROM_VECTOR(tanh)
CR_FROM_VECTOR(log)
CR_FROM_VECTOR(log10)

CR_OUTLINED __attribute__((const)) double cr_pow(double x, double y)
{
    return cr_vector_pow(CR_SPLAT(x), CR_SPLAT(y))[0];
}

/* For code that has no vector form to agree with. The C library's is five times as fast on one number. The
 * compiler must not see the arguments, or what it folds would depend on its level of optimisation. */
CR_OUTLINED __attribute__((const)) double cr_single_pow(double x, double y)
{
    volatile double base = x, exponent = y;
    return y == 2.0 ? x * x : pow(base, exponent);
}

CR_FUNCTION double cr_exp(double x)
{
    return cr_vector_exp(CR_SPLAT(x))[0];
}
#endif

#endif
