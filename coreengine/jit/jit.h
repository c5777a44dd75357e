/* Run-time compilation, with a cache on disk that concurrent runs share. A source may include any header of
 * mechanisms/ and coreengine/kernel/ by that path, and Random123's: all are embedded in the library. Neither
 * compiler contracts or reorders floating-point operations. */
#pragma once

#include "coreengine/base/digest.h"
#include "coreengine/base/error.h"
#include "coreengine/base/files.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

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

/* A module that `starts_quickly` is first compiled with little optimisation, and gives the same bits. The
 * first call starts another compiler, which tunes it and finishes even if this process ends. A later call
 * changes over if it has, and then returns true. Addresses of the earlier symbols stay valid. */
bool cr_cpu_module_improve(cr_cpu_module *module);

/* Fills the cache for machines with a processor that the compiler knows by this name. */
cr_status cr_cpu_compile_for(const char *processor, const char *source, cr_jit_options options,
                             bool *compiled, cr_error *err);

void *cr_cpu_module_symbol(const cr_cpu_module *module, const char *name); /* NULL if there is none */
void cr_cpu_module_unload(cr_cpu_module *module);                          /* accepts NULL */

enum { CR_GPU_REGISTERS = 128 }; /* of a thread, as the launch bounds in kernel/entry.h give them */

/* Compiles CUDA for a compute capability such as 90. Needs no GPU, and NVRTC only if the cache lacks the
 * code. The caller frees *image, which cuModuleLoadData takes. */
cr_status cr_cuda_compile(const char *source, int capability, void **image, bool *compiled, cr_error *err);

/* Makes one image of relocatable ones. The caller frees out->bytes. */
typedef struct {
    void *context;
    bool (*link)(void *context, const cr_blob *parts, int count, cr_blob *out);
} cr_cuda_linker;

/* Tuned kernels that another process is compiling. */
typedef struct {
    char *source; /* NULL if none are awaited */
    int capability;
    cr_digest key;
    pid_t tuner;                /* if this process started it */
    double next_look, deadline; /* by cr_now */
} cr_cuda_tuning;

/* Like cr_cuda_compile. But a source that `starts_quickly` and is new to the cache is compiled in parts, side
 * by side. That code is slower and gives the same bits; `tuning` then awaits the tuned code. */
cr_status cr_cuda_compile_quickly(const char *source, int capability, cr_jit_options options,
                                  cr_cuda_linker linker, cr_cuda_tuning *tuning, void **image, bool *compiled,
                                  cr_error *err);

/* The tuned image, once, when it is ready; else NULL. The caller frees it. */
void *cr_cuda_take_tuned(cr_cuda_tuning *tuning);
void cr_cuda_stop_awaiting(cr_cuda_tuning *tuning);
