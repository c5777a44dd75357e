/* The processor that kernels are compiled for: this one, or for other machines a level of x86-64. */
#pragma once

#include "coreengine/base/digest.h"

typedef enum { CR_THIS_PROCESSOR, CR_LEVEL_SSE, CR_LEVEL_AVX2, CR_LEVEL_AVX512, CR_LEVEL_END } cr_level;

/* C that defines the constant `cr_level` for the processor that it is compiled for. */
extern const char cr_level_probe[];

cr_level cr_level_here(void); /* CR_THIS_PROCESSOR if it has no levels */
const char *cr_level_name(cr_level level);
const char *cr_level_options(cr_level level); /* for GCC and Clang */

/* For a cache's key, since machines of several kinds often share a home folder. */
void cr_level_identify(cr_level level, cr_digest *digest);
