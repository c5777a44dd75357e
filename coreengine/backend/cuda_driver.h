/* The CUDA driver API, loaded at run time, so that building needs no toolkit and one build serves machines
 * with and without a GPU. Each member is cuda.h's call of that name without its "cu", and returns 0 for
 * success. Needs a driver for CUDA 11.4 or later. */
#pragma once

#include "coreengine/backend/occupancy.h"
#include "coreengine/base/error.h"
#include "coreengine/base/files.h"

#include <stddef.h>

typedef unsigned long long cr_cu_address;
typedef struct CUctx_st *cr_cu_context;
typedef struct CUmod_st *cr_cu_module;
typedef struct CUfunc_st *cr_cu_function;
typedef struct CUstream_st *cr_cu_stream;
typedef struct CUlinkState_st *cr_cu_link;

/* Each constant is cuda.h's, without the CR_ (and with CUDA_ for CU_ in results). */
enum { CR_CU_ERROR_OUT_OF_MEMORY = 2, CR_CU_ERROR_STUB_LIBRARY = 34, CR_CU_ERROR_NO_DEVICE = 100 };

enum { CR_CU_STREAM_NON_BLOCKING = 1 };
enum { CR_CU_LIMIT_STACK_SIZE = 0 };
enum { CR_CU_JIT_INPUT_CUBIN = 0 };

enum {
    CR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CR_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
    CR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CR_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
    CR_CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR = 82,
    CR_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    CR_CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR = 106,
    CR_CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK = 111
};

enum {
    CR_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CR_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CR_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
    CR_CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
    CR_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
};

typedef struct {
    int version;      /* the newest CUDA that the driver serves: 13000 for 13.0 */
    int device_count; /* at least 1 */

    int (*Init)(unsigned flags);
    int (*DriverGetVersion)(int *version);
    int (*GetErrorName)(int result, const char **name);
    int (*GetErrorString)(int result, const char **text);

    int (*DeviceGetCount)(int *count);
    int (*DeviceGet)(int *device, int ordinal);
    int (*DeviceGetName)(char *name, int size, int device);
    int (*DeviceGetUuid)(char uuid[16], int device); /* may be NULL; only ranks that share a GPU need it */
    int (*DeviceGetAttribute)(int *value, int attribute, int device);
    int (*DevicePrimaryCtxRetain)(cr_cu_context *context, int device);
    int (*DevicePrimaryCtxRelease)(int device);
    int (*CtxPushCurrent)(cr_cu_context context);
    int (*CtxPopCurrent)(cr_cu_context *context);
    int (*CtxSetLimit)(int limit, size_t value); /* may be NULL; only recursive mechanisms need it */

    int (*StreamCreate)(cr_cu_stream *stream, unsigned flags);
    int (*StreamDestroy)(cr_cu_stream stream);
    int (*StreamSynchronize)(cr_cu_stream stream);

    int (*MemGetInfo)(size_t *free_bytes, size_t *total_bytes);
    int (*MemAlloc)(cr_cu_address *address, size_t bytes);
    int (*MemFree)(cr_cu_address address);
    int (*MemAllocHost)(void **address, size_t bytes); /* may be NULL; pinned memory only saves time */
    int (*MemFreeHost)(void *address);
    int (*MemcpyHtoDAsync)(cr_cu_address to, const void *from, size_t bytes, cr_cu_stream stream);
    int (*MemcpyDtoHAsync)(void *to, cr_cu_address from, size_t bytes, cr_cu_stream stream);
    int (*MemcpyDtoDAsync)(cr_cu_address to, cr_cu_address from, size_t bytes, cr_cu_stream stream);

    /* LinkCreate is NULL if any of these is missing. */
    int (*LinkCreate)(unsigned option_count, int *options, void **values, cr_cu_link *link);
    int (*LinkAddData)(cr_cu_link link, int type, void *data, size_t size, const char *name,
                       unsigned option_count, int *options, void **values);
    int (*LinkComplete)(cr_cu_link link, void **image, size_t *size);
    int (*LinkDestroy)(cr_cu_link link);

    int (*ModuleLoadData)(cr_cu_module *module, const void *image);
    int (*ModuleUnload)(cr_cu_module module);
    int (*ModuleGetFunction)(cr_cu_function *function, cr_cu_module module, const char *name);
    int (*ModuleGetGlobal)(cr_cu_address *address, size_t *bytes, cr_cu_module module, const char *name);
    int (*FuncGetAttribute)(int *value, int attribute, cr_cu_function function);
    int (*FuncSetAttribute)(cr_cu_function function, int attribute, int value);
    int (*OccupancyMaxActiveBlocksPerMultiprocessor)(int *blocks, cr_cu_function function, int threads,
                                                     size_t shared_bytes);
    int (*LaunchKernel)(cr_cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        cr_cu_stream stream, void **arguments, void **extra);
} cr_cuda_driver;

/* Loads and initialises the driver, which then stays for the life of the process. Fails with CR_ERR_DEVICE,
 * saying what is missing, unless there is a GPU to use. */
cr_status cr_cuda_driver_open(cr_cuda_driver *driver, cr_error *err);

/* As much of that as can be done without starting CUDA, which a forked child could then not use. */
cr_status cr_cuda_driver_find(cr_cuda_driver *driver, cr_error *err);

/* CR_OK for a result of 0; else CR_ERR_MEMORY or CR_ERR_DEVICE. `what` reads like "launching a kernel". */
cr_status cr_cuda_check(const cr_cuda_driver *driver, int result, const char *what, cr_error *err);

cr_status cr_cuda_device_limits(const cr_cuda_driver *driver, int device, cr_gpu_limits *out, cr_error *err);

/* Reads the resources that a compiled kernel uses, counting its static shared memory only. */
cr_status cr_cuda_kernel_needs(const cr_cuda_driver *driver, cr_cu_function function, cr_kernel_needs *out,
                               cr_error *err);

/* Links relocatable code for the current context's GPU. The caller frees out->bytes. */
bool cr_cuda_link(const cr_cuda_driver *driver, const cr_blob *parts, int count, cr_blob *out);
