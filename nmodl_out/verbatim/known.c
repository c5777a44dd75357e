/* What VERBATIM code may use without declaring it. The cr_c_ names are in mechanisms/verbatim.h. */
#include "nmodl_out/verbatim/verbatim.h"

// clang-format off
#define SAME(name) {#name, NULL, 0}
#define TYPE(name) {#name, NULL, VB_TYPE}
#define OURS(name, flags) {#name, "cr_c_" #name, flags}
#define OBJECT(name) OURS(name, VB_SELF | VB_OBJECT)
#define HOST(name) {#name, NULL, VB_HOST}
#define FILES(name) {#name, NULL, VB_HOST | VB_PRINTS}

const vb_known vb_known_names[] = {
    /* The language. */
    SAME(if), SAME(else), SAME(for), SAME(while), SAME(do), SAME(switch), SAME(case), SAME(default),
    SAME(sizeof), SAME(true), SAME(false), SAME(NULL),
    {"return", NULL, VB_JUMPS}, {"break", NULL, VB_JUMPS}, {"continue", NULL, VB_JUMPS},
    {"goto", NULL, VB_JUMPS}, {"nullptr", "NULL", 0}, {"and", "&&", 0}, {"or", "||", 0}, {"not", "!", 0},
    {"const", NULL, VB_QUALIFIER}, {"constexpr", "const", VB_QUALIFIER}, {"volatile", NULL, VB_QUALIFIER},
    {"static", NULL, VB_QUALIFIER}, {"typedef", NULL, VB_QUALIFIER}, {"inline", "", VB_QUALIFIER},
    {"register", "", VB_QUALIFIER}, {"auto", "CR_C_AUTO", VB_TYPE},
    TYPE(void), TYPE(bool), TYPE(char), TYPE(short), TYPE(int), TYPE(long), TYPE(float), TYPE(double),
    TYPE(signed), TYPE(unsigned), TYPE(struct), TYPE(union), TYPE(enum),

    /* The C library. */
    TYPE(size_t), TYPE(uint8_t), TYPE(uint16_t), TYPE(int32_t), TYPE(uint32_t), TYPE(int64_t), TYPE(uint64_t),
    {"int8_t", "signed char", VB_TYPE}, {"int16_t", "short", VB_TYPE}, {"u_int32_t", "uint32_t", VB_TYPE},
    {"intptr_t", "int64_t", VB_TYPE}, {"uintptr_t", "uint64_t", VB_TYPE}, {"ptrdiff_t", "int64_t", VB_TYPE},
    {"M_PI", "3.14159265358979323846", 0}, {"M_E", "2.7182818284590452354", 0},
    {"M_LN2", "0.69314718055994530942", 0}, {"M_LN10", "2.30258509299404568402", 0},
    {"M_SQRT2", "1.41421356237309504880", 0}, {"M_PI_2", "1.57079632679489661923", 0},
    {"DBL_MAX", "1.7976931348623157e308", 0}, {"DBL_MIN", "2.2250738585072014e-308", 0},
    {"DBL_EPSILON", "2.220446049250313e-16", 0}, {"FLT_MAX", "3.40282347e38F", 0},
    {"INT_MAX", "2147483647", 0}, {"INT_MIN", "(-2147483647 - 1)", 0}, {"UINT_MAX", "4294967295U", 0},
    {"UINT32_MAX", "4294967295U", 0}, {"INFINITY", "CR_INFINITY", 0}, {"HUGE_VAL", "CR_INFINITY", 0},
    {"NAN", "(CR_INFINITY - CR_INFINITY)", 0}, {"EXIT_FAILURE", "1", 0},
    {"exp", "cr_exp", 0}, {"hoc_Exp", "cr_exp", 0},
    SAME(log), SAME(log2), SAME(log10), SAME(log1p), SAME(exp2), SAME(expm1), SAME(pow), SAME(sqrt),
    SAME(cbrt), SAME(hypot), SAME(sin), SAME(cos), SAME(tan), SAME(asin), SAME(acos), SAME(atan), SAME(atan2),
    SAME(sinh), SAME(cosh), SAME(tanh), SAME(asinh), SAME(acosh), SAME(atanh), SAME(erf), SAME(erfc),
    SAME(lgamma), SAME(tgamma), SAME(fabs), SAME(floor), SAME(ceil), SAME(round), SAME(lround), SAME(rint),
    SAME(trunc), SAME(fmod), SAME(modf), SAME(frexp), SAME(ldexp), SAME(copysign), SAME(fmin), SAME(fmax),
    SAME(isnan), SAME(isinf), SAME(isfinite), SAME(memcpy), SAME(memset),
    OURS(abs, 0), {"labs", "cr_c_abs", 0}, OURS(min, 0), OURS(max, 0),
    OURS(malloc, VB_SELF | VB_ALLOCATES), OURS(calloc, VB_SELF | VB_ALLOCATES), OURS(free, 0),
    {"emalloc", "cr_c_malloc", VB_SELF | VB_ALLOCATES}, {"ecalloc", "cr_c_calloc", VB_SELF | VB_ALLOCATES},
    {"hoc_Emalloc", "cr_c_malloc", VB_SELF | VB_ALLOCATES}, {"hoc_Ecalloc", "cr_c_calloc", VB_SELF | VB_ALLOCATES},
    {"printf", NULL, VB_PRINTS}, {"Printf", "printf", VB_PRINTS}, OURS(fprintf, VB_PRINTS),
    {"Fprintf", "cr_c_fprintf", VB_PRINTS}, OURS(puts, VB_PRINTS), OURS(fflush, 0), OURS(stdout, 0),
    OURS(stderr, 0), OURS(assert, VB_LEAVES), OURS(abort, VB_LEAVES), OURS(exit, VB_LEAVES),
    {"FILE", NULL, VB_TYPE | VB_HOST}, FILES(fopen), FILES(fclose), FILES(fputs), FILES(fwrite),
    HOST(sprintf), HOST(snprintf), HOST(strlen), HOST(strcmp), HOST(strcpy), HOST(strcat), HOST(memmove),
    HOST(memcmp),

    /* NEURON. There is one thread's worth of state, and a fixed step. */
    {"_nt", "0", 0}, {"nrn_threads", "0", 0}, {"cvode_active_", "0", 0}, {"nil", "0", 0},
    OURS(hoc_execerror, VB_LEAVES), OURS(hoc_warning, VB_PRINTS), OURS(hoc_malchk, 0), {"_ghk", "cr_ghk", 0},
    {"net_send", "cr_net_send", VB_SELF | VB_SENDS}, {"artcell_net_send", "cr_net_send", VB_SELF | VB_SENDS},
    {"IvocVect", "void", VB_TYPE}, {"Rand", "void", VB_TYPE}, {"nrnran123_State", "void", VB_TYPE},
    OBJECT(vector_vec), OBJECT(vector_capacity), OURS(vector_resize, VB_LEAVES | VB_OBJECT), OBJECT(vector_append),
    OBJECT(vector_new1), {"vector_new", "cr_c_vector_new1", VB_SELF | VB_OBJECT},
    {"vector_delete", "cr_c_free", VB_OBJECT},
    OBJECT(nrn_random_pick), OBJECT(nrn_random_reset), OBJECT(nrn_random_isran123),
    OBJECT(nrn_get_random_sequence), OBJECT(nrn_set_random_sequence),
    {"nrn_random123_getseq", "cr_c_nrnran123_getseq", VB_SELF | VB_OBJECT},
    {"nrn_random123_setseq", "cr_c_nrnran123_setseq", VB_SELF | VB_OBJECT},
    OBJECT(nrnran123_newstream), {"nrnran123_newstream3", "cr_c_nrnran123_newstream", VB_SELF | VB_OBJECT},
    {"nrnran123_deletestream", "cr_c_free", VB_OBJECT},
    OBJECT(nrnran123_getids), {"nrnran123_getids3", "cr_c_nrnran123_getids", VB_SELF | VB_OBJECT},
    OBJECT(nrnran123_getseq), OBJECT(nrnran123_setseq), OBJECT(nrnran123_ipick), OBJECT(nrnran123_dblpick),
    OBJECT(nrnran123_uniform), OBJECT(nrnran123_negexp), OBJECT(nrnran123_normal),
    OURS(nrnran123_get_globalindex, VB_SELF), OURS(nrnRan4int, 0), OURS(nrnRan4dbl, 0),
    {NULL, NULL, 0}};
// clang-format on

const char vb_predefined_by_9[] = "#define __cplusplus 201703L\n"
                                  "#define NRN_VERSION_MAJOR 9\n"
                                  "#define NRN_VERSION_MINOR 0\n"
                                  "#define NRN_VERSION_PATCH 2\n"
                                  "#define NRN_VERSION 90002\n"
                                  "#define NRN_MECHANISM_DATA_IS_SOA\n";

/* C's abs takes an int. */
const char vb_predefined_by_8[] = "#define NRN_VERSION_MAJOR 8\n"
                                  "#define NRN_VERSION_MINOR 2\n"
                                  "#define NRN_VERSION_PATCH 7\n"
                                  "#define NRN_VERSION 80207\n"
                                  "#define abs(x) labs((int)(x))\n";

const char vb_predefined[] =
    "#define NRN_VERSION_INT(a, b, c) ((a) * 10000 + (b) * 100 + (c))\n"
    "#define NRN_VERSION_EQ(a, b, c) (NRN_VERSION == NRN_VERSION_INT(a, b, c))\n"
    "#define NRN_VERSION_NE(a, b, c) (NRN_VERSION != NRN_VERSION_INT(a, b, c))\n"
    "#define NRN_VERSION_LT(a, b, c) (NRN_VERSION < NRN_VERSION_INT(a, b, c))\n"
    "#define NRN_VERSION_GT(a, b, c) (NRN_VERSION > NRN_VERSION_INT(a, b, c))\n"
    "#define NRN_VERSION_LTEQ(a, b, c) (NRN_VERSION <= NRN_VERSION_INT(a, b, c))\n"
    "#define NRN_VERSION_GTEQ(a, b, c) (NRN_VERSION >= NRN_VERSION_INT(a, b, c))\n"
    "#define NRN_VERSION_GTEQ_8_2_0\n"
    "#define _threadargs_\n"
    "#define _threadargscomma_\n"
    "#define _threadargsproto_\n"
    "#define _threadargsprotocomma_\n"
    "#define _internalthreadargsproto_\n"
    "#define _internalthreadargsprotocomma_\n"
    "#define nrn_assert(condition) assert(condition)\n"
    "#define nrn_ghk(v, inner, outer, charge) _ghk(v, inner, outer, charge, celsius)\n";

const char vb_predefined_by_core[] = "#define NRNBBCORE 1\n"
                                     "#define CORENEURON_BUILD 1\n";
