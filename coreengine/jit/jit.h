/* Run-time compilation, with a cache on disk that concurrent runs share. A source may include any header of
 * mechanisms/ and coreengine/kernel/ by that path, and Random123's: all are embedded in the library. Neither
 * compiler contracts or reorders floating-point operations. */
#pragma once

#include "coreengine/base/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool relaxed_aliasing; /* allow for type punning and signed overflow, at a cost in speed */
    bool fast_compile;     /* for code whose speed matters less than the time to compile it */
    bool starts_quickly;   /* see cr_cpu_module_improve; the code must keep nothing in static variables */
    int parts;             /* the most into which quick code may be cut, by CR_PARTS and CR_PART */
} cr_jit_options;

typedef struct cr_cpu_module cr_cpu_module;

/* Compiles C for this processor, vectorising `omp simd` loops, and loads it. `*compiled` is false if the
 * cache had it. */
cr_status cr_cpu_module_load(const char *source, cr_jit_options options, cr_cpu_module **out, bool *compiled,
                             cr_error *err);

/* A module that `starts_quickly` is first compiled with little optimisation, and gives the same bits. Another
 * compiler tunes it meanwhile, and finishes that even if this process ends. This changes over if it has, and
 * then returns true. Addresses of the earlier symbols stay valid. */
bool cr_cpu_module_improve(cr_cpu_module *module);

/* Fills the cache for machines with a processor that the compiler knows by this name. */
cr_status cr_cpu_compile_for(const char *processor, const char *source, cr_jit_options options,
                             bool *compiled, cr_error *err);

void *cr_cpu_module_symbol(const cr_cpu_module *module, const char *name); /* NULL if there is none */
void cr_cpu_module_unload(cr_cpu_module *module);                          /* accepts NULL */

/* Compiles CUDA for a compute capability such as 90. Needs no GPU, and NVRTC only if the cache lacks the
 * code. The caller frees *image, which cuModuleLoadData takes. */
cr_status cr_cuda_compile(const char *source, int capability, void **image, bool *compiled, cr_error *err);
