/* One use of NVRTC. jit_cuda.c defines these. */
#pragma once

#include "coreengine/jit/cache.h"
#include "coreengine/jit/nvrtc.h"

enum { CR_MAX_CUDA_OPTIONS = 16 };

typedef struct {
    cr_nvrtc nvrtc;
    const char *source;
    bool as_ptx;
    cr_path dump;
    char architecture[48];
    const char *options[CR_MAX_CUDA_OPTIONS];
    int option_count;
} cr_cuda_recipe;

/* Opens NVRTC, and sets the options that all code has. */
cr_status cr_cuda_recipe_make(const char *source, int capability, cr_cuda_recipe *what, cr_error *err);
void cr_cuda_add_option(cr_cuda_recipe *what, const char *option);
cr_digest cr_cuda_key_of(const cr_cuda_recipe *what);
cr_status cr_cuda_build(const void *context, cr_blob *out,
                        cr_error *err); /* a cr_cache_builder, of a recipe */
