/* NVRTC 11.2 to 13, loaded at run time. The calls are those of nvrtc.h, and return 0 for success. */
#pragma once

#include "coreengine/base/error.h"

#include <stddef.h>

typedef struct cr_nvrtc_program *cr_nvrtc_program;

typedef struct {
    int major, minor;
    int capability; /* the one asked for or, if this NVRTC is older than that GPU, the newest that it knows */

    int (*Version)(int *major, int *minor);
    int (*GetNumSupportedArchs)(int *count);
    int (*GetSupportedArchs)(int *capabilities);
    const char *(*GetErrorString)(int result);
    int (*CreateProgram)(cr_nvrtc_program *program, const char *source, const char *name, int header_count,
                         const char *const *headers, const char *const *header_names);
    int (*DestroyProgram)(cr_nvrtc_program *program);
    int (*CompileProgram)(cr_nvrtc_program program, int option_count, const char *const *options);
    int (*GetProgramLogSize)(cr_nvrtc_program program, size_t *size);
    int (*GetProgramLog)(cr_nvrtc_program program, char *log);
    int (*GetCUBINSize)(cr_nvrtc_program program, size_t *size);
    int (*GetCUBIN)(cr_nvrtc_program program, char *cubin);
    int (*GetPTXSize)(cr_nvrtc_program program, size_t *size);
    int (*GetPTX)(cr_nvrtc_program program, char *ptx);
} cr_nvrtc;

/* Takes $CORERUN_NVRTC, or else the newest NVRTC that suits both the GPU and the driver, if one is loaded.
 * The library stays for the life of the process. */
cr_status cr_nvrtc_open(int capability, cr_nvrtc *out, cr_error *err);
