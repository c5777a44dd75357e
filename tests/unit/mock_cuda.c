/* Stands in for the driver of a machine with three GPUs. It prints which of them a process opens, and then
 * fails, so that no more of it is needed. */
#include <stdio.h>
#include <stdlib.h>

enum { DEVICES = 3, UNAVAILABLE = 46 };

#pragma GCC visibility push(default)

int cuInit(unsigned flags)
{
    return flags != 0;
}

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
    return ordinal < 0 || ordinal >= DEVICES;
}

int cuDeviceGetName(char *name, int size, int device)
{
    return snprintf(name, (size_t)size, "mock %d", device) < 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    *context = NULL;
    printf("rank %s opens GPU %d\n", rank ? rank : "0", device);
    fflush(stdout);
    return UNAVAILABLE;
}

#define FAILING(name)                                                                                        \
    int name(void)                                                                                           \
    {                                                                                                        \
        return UNAVAILABLE;                                                                                  \
    }

/* clang-format off */
FAILING(cuGetErrorName) FAILING(cuGetErrorString) FAILING(cuDeviceGetAttribute)
FAILING(cuDevicePrimaryCtxRelease_v2) FAILING(cuCtxPushCurrent_v2) FAILING(cuCtxPopCurrent_v2)
FAILING(cuMemGetInfo_v2) FAILING(cuMemAlloc_v2) FAILING(cuMemFree_v2)
FAILING(cuMemcpyHtoD_v2) FAILING(cuMemcpyDtoH_v2) FAILING(cuMemcpyDtoD_v2)
FAILING(cuModuleLoadData) FAILING(cuModuleUnload) FAILING(cuModuleGetFunction) FAILING(cuModuleGetGlobal_v2)
FAILING(cuFuncGetAttribute) FAILING(cuFuncSetAttribute)
FAILING(cuOccupancyMaxActiveBlocksPerMultiprocessor) FAILING(cuLaunchKernel)
/* clang-format on */

#pragma GCC visibility pop
