/* Compiles a GPU's tuned kernels into the cache, in a process that may outlast this one. */
#pragma once

#include "coreengine/base/files.h"
#include "coreengine/jit/nvrtc.h"

#include <sys/types.h>

/* Finds the corerun command that was built or installed with this library. */
bool cr_cuda_tuner_find(cr_path *program);

/* Starts `corerun tune`, with this NVRTC. Returns its process, or 0. */
pid_t cr_cuda_tuner_start(const cr_path *program, const cr_nvrtc *nvrtc, const char *source);
