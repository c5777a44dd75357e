/* The runtime of VERBATIM code, in place of NEURON and the C library. nmodl_out/verbatim/known.c maps the
 * names that files use onto these. */
#ifndef CR_VERBATIM_H
#define CR_VERBATIM_H

#include "mechanisms/instance.h"
#include "mechanisms/support.h"

#if CR_ON_GPU
#define CR_C_FUNCTION static __device__ inline
#define CR_C_DATA static __device__
#define CR_C_AUTO auto
#define CR_C_ZERO                                                                                            \
    {                                                                                                        \
    }
#define cr_c_stdout 0
#define cr_c_stderr 0
#define cr_c_fprintf(file, ...) printf(__VA_ARGS__)
#define cr_c_fflush(file) ((void)0)
#define cr_c_abs abs
#define cr_c_min min
#define cr_c_max max
#else
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define CR_C_FUNCTION static inline __attribute__((unused))
#define CR_C_DATA static __attribute__((unused))
#define CR_C_AUTO __auto_type
#define CR_C_ZERO                                                                                            \
    {                                                                                                        \
        0                                                                                                    \
    }
#define cr_c_stdout stdout
#define cr_c_stderr stderr
#define cr_c_fprintf fprintf
#define cr_c_fflush fflush
/* NEURON compiles VERBATIM code as C++, where abs keeps a fraction. */
#define cr_c_abs(x)                                                                                          \
    _Generic((x), float : fabsf, double : fabs, long : labs, long long : llabs, default : abs)(x)
#define CR_C_CHOOSE(a, b, test)                                                                              \
    __extension__({                                                                                          \
        __auto_type cr_first = (a);                                                                          \
        __auto_type cr_second = (b);                                                                         \
        cr_second test cr_first ? cr_second : cr_first;                                                      \
    })
#define cr_c_min(a, b) CR_C_CHOOSE(a, b, <)
#define cr_c_max(a, b) CR_C_CHOOSE(a, b, >)
#endif

/* The address whose bits a column holds. NEURON's types of object are all void here. */
#define CR_C_ADDRESS(column) (*(void **)&(column))

/* Stand-ins for overloads: the arguments that were given, and then the defaults. */
#define CR_C_TWO(a, b, ...) a, b
#define CR_C_THREE(a, b, c, ...) a, b, c
#define CR_C_FOURTH(a, b, c, d, ...) d

/* Memory lasts until the next load. */
#define cr_c_malloc(self, bytes) cr_allocate(self, bytes)
#define cr_c_calloc(self, count, size) cr_allocate(self, (uint64_t)(count) * (uint64_t)(size))
#define cr_c_free(address) ((void)(address))
#define cr_c_hoc_malchk() ((void)0)

#define cr_c_puts(text) printf("%s\n", text)

CR_FUNCTION void cr_c_hoc_warning(const char *first, const char *second)
{
    cr_c_fprintf(cr_c_stderr, "%s %s\n", first ? first : "", second ? second : "");
}

/* Calls that do not return in NEURON. They yield true if the run has failed, and the caller then returns. */

CR_FUNCTION bool cr_c_abort(cr_instance *self)
{
    cr_fail(self, CR_FAULT_EXECERROR);
    return true;
}

CR_FUNCTION bool cr_c_hoc_execerror(cr_instance *self, const char *first, const char *second)
{
    cr_c_hoc_warning(first, second);
    return cr_c_abort(self);
}

#define cr_c_assert(self, condition) (!(condition) && cr_c_abort(self))
#define cr_c_exit(self, status) cr_c_abort(self)

/* MCellRan4: two rounds of a Feistel hash of the high index, which then advances, and the low one. */
CR_FUNCTION uint32_t cr_c_mcell_round(uint32_t x, uint32_t key, uint32_t mask)
{
    uint32_t high = (x ^ key) >> 16, low = (x ^ key) & 0xffff;
    uint32_t mixed = ~(high * high - low * low);
    return (((mixed << 16) | (mixed >> 16)) ^ mask) + high * low;
}

CR_FUNCTION uint32_t cr_c_nrnRan4int(uint32_t *high, uint32_t low)
{
    uint32_t index = (*high)++;
    uint32_t middle = low ^ cr_c_mcell_round(index, 0xbaa96887, 0x4b0f3b58);
    return index ^ cr_c_mcell_round(middle, 0x1e17d32c, 0xe874f0c3);
}

CR_FUNCTION double cr_c_nrnRan4dbl(uint32_t *high, uint32_t low)
{
    return (double)cr_c_nrnRan4int(high, low) * 0x1p-32;
}

#define cr_c_nrnran123_get_globalindex(self) ((self)->random_index)

#endif
