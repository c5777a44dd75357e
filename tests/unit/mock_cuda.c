/* Stands in for the driver of a machine with three GPUs of 100 KB of shared memory per SM. It takes compiled
 * kernels and checks their launches, but runs nothing. It prints which GPU a process opens; with
 * MOCK_CUDA_BUSY set, that fails. MOCK_CUDA_BYTES limits its memory, and MOCK_CUDA_PINS_NOTHING refuses
 * pinned memory. */
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "coreengine/backend/cuda_driver.h"

enum { DEVICES = 3, SMS = 4, MAX_THREADS = 512, SHARED_PER_SM = 100 << 10, RESERVED_SHARED = 1 << 10 };
enum { INVALID = 1, UNAVAILABLE = 46, NOT_SUPPORTED = 801 };

static atomic_size_t allocated;

/* A device's addresses are the host's pointers here. */
#pragma GCC visibility push(default)

int cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = DEVICES;
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal < 0 || ordinal >= DEVICES ? INVALID : 0;
}

int cuDeviceGetName(char *name, int size, int device)
{
    return snprintf(name, (size_t)size, "mock %d", device) < 0;
}

int cuDeviceGetUuid_v2(char *uuid, int device)
{
    memset(uuid, device + 1, 16);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    static const int values[] = {
        [CR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CR_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = SMS,
        [CR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 1536,
        [CR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 8,
        [CR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = 6,
        [CR_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = SHARED_PER_SM,
        [CR_CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
        [CR_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = SHARED_PER_SM - RESERVED_SHARED,
        [CR_CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 16,
        [CR_CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK] = RESERVED_SHARED};
    (void)device;
    if ((size_t)attribute >= sizeof values / sizeof *values || !values[attribute])
        return INVALID;
    *value = values[attribute];
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    printf("rank %s opens GPU %d\n", rank ? rank : "0", device);
    fflush(stdout);
    *context = getenv("MOCK_CUDA_BUSY") ? NULL : (void *)context;
    return *context ? 0 : UNAVAILABLE;
}

/* Work in the default stream would wait for other engines, so it is refused here. */
int cuStreamCreate(void **stream, unsigned flags)
{
    *stream = (void *)stream;
    return flags == CR_CU_STREAM_NON_BLOCKING ? 0 : INVALID;
}

int cuMemFree_v2(void *address)
{
    allocated -= malloc_usable_size(address);
    free(address);
    return 0;
}

int cuMemAlloc_v2(void **address, size_t bytes)
{
    const char *limit = getenv("MOCK_CUDA_BYTES");
    *address = calloc(1, bytes);
    allocated += malloc_usable_size(*address);
    if (limit && allocated > strtoull(limit, NULL, 10)) {
        cuMemFree_v2(*address);
        *address = NULL;
    }
    return *address ? 0 : CR_CU_ERROR_OUT_OF_MEMORY;
}

int cuMemAllocHost_v2(void **address, size_t bytes)
{
    *address = getenv("MOCK_CUDA_PINS_NOTHING") ? NULL : malloc(bytes);
    return *address ? 0 : CR_CU_ERROR_OUT_OF_MEMORY;
}

int cuMemFreeHost(void *address)
{
    free(address);
    return 0;
}

int cuLinkCreate_v2(unsigned option_count, void *options, void *values, void **link)
{
    (void)option_count, (void)options, (void)values;
    *link = (void *)link;
    return 0;
}

int cuLinkAddData_v2(void *link, int type, const void *image)
{
    return link && type == CR_CU_JIT_INPUT_CUBIN && memcmp(image, "\177ELF", 4) == 0 ? 0 : INVALID;
}

int cuLinkComplete(void *link, const void **image, size_t *size)
{
    *image = "\177ELF";
    *size = 4;
    return link ? 0 : INVALID;
}

int cuModuleLoadData(void **module, const void *image)
{
    *module = (void *)module;
    return memcmp(image, "\177ELF", 4) == 0 ? 0 : INVALID;
}

int cuModuleGetFunction(void **function)
{
    *function = (void *)function;
    return 0;
}

int cuModuleGetGlobal_v2(void **address, size_t *bytes)
{
    static _Thread_local char constant_memory[64 << 10];
    *address = constant_memory;
    *bytes = sizeof constant_memory;
    return 0;
}

int cuFuncGetAttribute(int *value, int attribute)
{
    *value = attribute == CR_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? MAX_THREADS
             : attribute == CR_CU_FUNC_ATTRIBUTE_NUM_REGS            ? 128
                                                                     : 0;
    return 0;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *function, int threads, size_t shared_bytes)
{
    (void)function;
    int fitting = (int)(SHARED_PER_SM / (shared_bytes + RESERVED_SHARED));
    *blocks = fitting < MAX_THREADS / threads ? fitting : MAX_THREADS / threads;
    return 0;
}

int cuLaunchKernel(void *function, unsigned blocks, unsigned y, unsigned z, unsigned threads,
                   unsigned thread_y, unsigned thread_z, unsigned shared_bytes, void *stream)
{
    bool fits =
        threads * thread_y * thread_z <= MAX_THREADS && shared_bytes <= SHARED_PER_SM - RESERVED_SHARED;
    return function && stream && blocks * y * z * threads > 0 && fits ? 0 : INVALID;
}

#define COPIES(name)                                                                                         \
    int name(void *to, const void *from, size_t bytes, void *stream)                                         \
    {                                                                                                        \
        memmove(to, from, bytes);                                                                            \
        return stream ? 0 : INVALID;                                                                         \
    }

#define RETURNS(result, name)                                                                                \
    int name(void)                                                                                           \
    {                                                                                                        \
        return result;                                                                                       \
    }

/* clang-format off */
COPIES(cuMemcpyHtoDAsync_v2) COPIES(cuMemcpyDtoHAsync_v2) COPIES(cuMemcpyDtoDAsync_v2)
RETURNS(0, cuStreamDestroy_v2) RETURNS(0, cuStreamSynchronize) RETURNS(0, cuLinkDestroy)
RETURNS(0, cuInit) RETURNS(0, cuDevicePrimaryCtxRelease_v2) RETURNS(0, cuCtxPushCurrent_v2)
RETURNS(0, cuCtxPopCurrent_v2) RETURNS(0, cuModuleUnload) RETURNS(0, cuFuncSetAttribute)
RETURNS(NOT_SUPPORTED, cuGetErrorName) RETURNS(NOT_SUPPORTED, cuGetErrorString)
RETURNS(NOT_SUPPORTED, cuMemGetInfo_v2)
RETURNS(NOT_SUPPORTED, cuGetExportTable) /* NVRTC asks for this */
/* clang-format on */

#pragma GCC visibility pop
