/* The functions that NMODL text can call without defining them. */
#include "nmodl_out/core/ast.h"

#include <string.h>

enum { ANY = 1000 };

static const nm_builtin builtins[] = {
    {"exp", BI_MATH, 1, 1, "cr_exp", 20},
    {"log", BI_MATH, 1, 1, "cr_log", 30},
    {"log10", BI_MATH, 1, 1, "cr_log10", 50},
    {"pow", BI_MATH, 2, 2, "cr_pow", 80},
    {"sqrt", BI_MATH, 1, 1, "cr_sqrt", 10},
    {"fabs", BI_MATH, 1, 1, "cr_fabs", 1},
    {"floor", BI_MATH, 1, 1, "cr_floor", 1},
    {"ceil", BI_MATH, 1, 1, "cr_ceil", 1},
    {"sinh", BI_MATH, 1, 1, "cr_sinh", 30},
    {"cosh", BI_MATH, 1, 1, "cr_cosh", 30},
    {"tanh", BI_MATH, 1, 1, "cr_tanh", 30},
    {"sin", BI_MATH, 1, 1, "cr_sin", 0},
    {"cos", BI_MATH, 1, 1, "cr_cos", 0},
    {"tan", BI_MATH, 1, 1, "cr_tan", 0},
    {"asin", BI_MATH, 1, 1, "cr_asin", 0},
    {"acos", BI_MATH, 1, 1, "cr_acos", 0},
    {"atan", BI_MATH, 1, 1, "cr_atan", 0},
    {"atan2", BI_MATH, 2, 2, "cr_atan2", 0},
    {"fmod", BI_MATH, 2, 2, "cr_fmod", 0},
    {"erf", BI_MATH, 1, 1, "cr_erf", 0},

    /* nocmodl does not know these, but its output compiles if the file is not thread safe. */
    {"abs", BI_MATH, 1, 1, "cr_fabs", 1},
    {"expm1", BI_MATH, 1, 1, "cr_expm1", 25},
    {"fmin", BI_MATH, 2, 2, "fmin", 0},
    {"fmax", BI_MATH, 2, 2, "fmax", 0},
    {"log1p", BI_MATH, 1, 1, "log1p", 0},
    {"log2", BI_MATH, 1, 1, "log2", 0},
    {"exp2", BI_MATH, 1, 1, "exp2", 0},
    {"cbrt", BI_MATH, 1, 1, "cbrt", 0},
    {"hypot", BI_MATH, 2, 2, "hypot", 0},
    {"erfc", BI_MATH, 1, 1, "erfc", 0},
    {"asinh", BI_MATH, 1, 1, "asinh", 0},
    {"acosh", BI_MATH, 1, 1, "acosh", 0},
    {"atanh", BI_MATH, 1, 1, "atanh", 0},
    {"round", BI_MATH, 1, 1, "round", 0},
    {"rint", BI_MATH, 1, 1, "rint", 0},
    {"trunc", BI_MATH, 1, 1, "trunc", 0},
    {"tgamma", BI_MATH, 1, 1, "tgamma", 0},

    {"factorial", BI_MATH, 1, 1, "cr_factorial", 0},
    {"gauss", BI_MATH, 3, 3, "cr_gauss", 0},
    {"poisson", BI_MATH, 2, 2, "cr_poisson", 0},

    {"at_time", BI_AT_TIME, 1, 1, NULL, 0},
    {"nrn_ghk", BI_GHK, 4, 4, NULL, 0},
    {"printf", BI_PRINTF, 1, ANY, NULL, 0},
    {"net_send", BI_NET_SEND, 2, 2, "cr_net_send", 0},
    {"net_move", BI_NET_MOVE, 1, 1, "cr_net_move", 0},
    {"net_event", BI_NET_EVENT, 1, 1, "cr_net_event", 0},
    {"state_discontinuity", BI_DISCONTINUITY, 2, 2, NULL, 0},
    {"nrn_pointing", BI_POINTING, 1, 1, NULL, 0},

    {"random_setseq", BI_RANDOM, 2, 3, "cr_random_setseq", 0},
    {"random_setids", BI_RANDOM, 4, 4, "cr_random_setids", 0},
    {"random_uniform", BI_RANDOM, 1, 3, "cr_random_uniform", 0},
    {"random_negexp", BI_RANDOM, 1, 2, "cr_random_negexp", 0},
    {"random_normal", BI_RANDOM, 1, 3, "cr_random_normal", 0},
    {"random_ipick", BI_RANDOM, 1, 1, "cr_random_ipick", 0},
    {"random_dpick", BI_RANDOM, 1, 1, "cr_random_dpick", 0},

    {"scop_random", BI_SCOP, 0, 1, "cr_scop_random", 0},
    {"exprand", BI_SCOP, 1, 1, "cr_scop_exprand", 0},
    {"normrand", BI_SCOP, 2, 2, "cr_scop_normrand", 0},
    {"poisrand", BI_SCOP, 1, 1, "cr_scop_poisrand", 0},

    /* Internal functions that lowering inserts. No NMODL name begins with an underscore. */
    {"_at_time", BI_MATH, 3, 3, "cr_at_time", 3},
    {"_exp_inverse", BI_MATH, 1, 1, "cr_exp_inverse", 9},
    {"_ghk", BI_MATH, 5, 5, "cr_ghk", 60},
    {"_table_clamp", BI_MATH, 2, 2, "cr_table_clamp", 2},
    {"_table_row", BI_MATH, 1, 1, "cr_table_row", 2},
    {"_table_point", BI_MATH, 3, 3, "cr_table_point", 0},
    {"_function_table", BI_FUNCTION_TABLE, 2, ANY, "cr_function_table", 0},
    {"_curve", BI_MATH, 2, 2, "cr_curve", 20},
    {"_surface", BI_MATH, 3, 3, "cr_surface", 0},
    {"_set_voltage", BI_SET_VOLTAGE, 1, 1, "cr_set_voltage", 0},

    /* Ignored: they seed NEURON's one shared stream, and here every instance has its own. */
    {"set_seed", BI_IGNORED, 1, 1, NULL, 0},
    {"setseed", BI_IGNORED, 1, 1, NULL, 0},
};

/* SCoP's forcing functions and quadratures. */
static const char *const refused[] = {
    "threshold",   "force",    "deflate",    "expfit",     "derivs",   "spline",         "hyperbol",
    "revhyperbol", "sigmoid",  "harmonic",   "squarewave", "sawtooth", "revsawtooth",    "ramp",
    "pulse",       "perpulse", "step",       "perstep",    "boundary", "romberg",        "legendre",
    "stepforce",   "schedule", "revsigmoid", "invert",     "prterr",   "nrn_random_play"};

static const nm_builtin refusal = {"", BI_REFUSED, 0, ANY, NULL, 0};

const nm_builtin *nm_builtin_named(const char *name)
{
    for (size_t k = 0; k < sizeof builtins / sizeof *builtins; k++)
        if (strcmp(builtins[k].name, name) == 0)
            return &builtins[k];
    for (size_t k = 0; k < sizeof refused / sizeof *refused; k++)
        if (strcmp(refused[k], name) == 0)
            return &refusal;
    return NULL;
}

const nm_builtin *nm_builtin_of(const nm_node *call)
{
    return call->symbol->function ? NULL : nm_builtin_named(call->symbol->name);
}
