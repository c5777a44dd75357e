/* Loads libcuda, and reads the limits of a GPU and the needs of a kernel. */
#include "coreengine/backend/cuda_driver.h"

#include "coreengine/base/dlsym_table.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* cuda.h maps the calls whose meaning changed to names that end in _v2. The plain names are the old 32-bit
 * calls. */
#define CALL(name) CR_SYMBOL(cr_cuda_driver, name, "cu" #name)
#define CALL_V2(name) CR_SYMBOL(cr_cuda_driver, name, "cu" #name "_v2")

static const cr_symbol calls[] = {CALL(Init),
                                  CALL(DriverGetVersion),
                                  CALL(GetErrorName),
                                  CALL(GetErrorString),
                                  CALL(DeviceGetCount),
                                  CALL(DeviceGet),
                                  CALL(DeviceGetName),
                                  CALL(DeviceGetAttribute),
                                  CALL(DevicePrimaryCtxRetain),
                                  CALL_V2(DevicePrimaryCtxRelease),
                                  CALL_V2(CtxPushCurrent),
                                  CALL_V2(CtxPopCurrent),
                                  CALL(StreamCreate),
                                  CALL_V2(StreamDestroy),
                                  CALL(StreamSynchronize),
                                  CALL_V2(MemGetInfo),
                                  CALL_V2(MemAlloc),
                                  CALL_V2(MemFree),
                                  CALL_V2(MemcpyHtoDAsync),
                                  CALL_V2(MemcpyDtoHAsync),
                                  CALL_V2(MemcpyDtoDAsync),
                                  CALL(ModuleLoadData),
                                  CALL(ModuleUnload),
                                  CALL(ModuleGetFunction),
                                  CALL_V2(ModuleGetGlobal),
                                  CALL(FuncGetAttribute),
                                  CALL(FuncSetAttribute),
                                  CALL(OccupancyMaxActiveBlocksPerMultiprocessor),
                                  CALL(LaunchKernel),
                                  {NULL, 0}};

static const cr_symbol linker_calls[] = {
    CALL_V2(LinkAddData), CALL(LinkComplete), CALL(LinkDestroy), CALL_V2(LinkCreate), {NULL, 0}};

cr_status cr_cuda_check(const cr_cuda_driver *driver, int result, const char *what, cr_error *err)
{
    if (result == 0)
        return CR_OK;
    const char *name = NULL, *text = NULL;
    driver->GetErrorName(result, &name);
    driver->GetErrorString(result, &text);
    cr_status status = result == CR_CU_ERROR_OUT_OF_MEMORY ? CR_ERR_MEMORY : CR_ERR_DEVICE;
    return cr_error_set(err, status, "the GPU failed while %s: %s (%s, %d)", what,
                        text ? text : "unknown error", name ? name : "CUDA", result);
}

static cr_status no_device(cr_error *err)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible)
        return cr_error_set(err, CR_ERR_DEVICE,
                            "no GPU: the NVIDIA driver finds none with CUDA_VISIBLE_DEVICES='%s'", visible);
    return cr_error_set(err, CR_ERR_DEVICE, "no GPU: the NVIDIA driver is installed but finds no device");
}

cr_status cr_cuda_driver_find(cr_cuda_driver *driver, cr_error *err)
{
    *driver = (cr_cuda_driver){0};
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return cr_error_set(err, CR_ERR_DEVICE, "no GPU: the NVIDIA driver is not installed (%s)", dlerror());
    const char *missing = cr_symbols_bind(library, calls, driver);
    if (missing)
        return cr_error_set(err, CR_ERR_DEVICE,
                            "no GPU: the NVIDIA driver lacks %s; corerun needs one for CUDA 11.4 or later",
                            missing);

    cr_symbols_bind(library, (const cr_symbol[]){CALL(CtxSetLimit), {NULL, 0}}, driver);
    cr_symbols_bind(library, (const cr_symbol[]){CALL(MemFreeHost), CALL_V2(MemAllocHost), {NULL, 0}},
                    driver);
    cr_symbols_bind(library, (const cr_symbol[]){CALL_V2(DeviceGetUuid), {NULL, 0}}, driver);
    cr_symbols_bind(library, linker_calls, driver);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && (!*visible || *visible == '-') ? no_device(err) : CR_OK;
}

cr_status cr_cuda_driver_open(cr_cuda_driver *driver, cr_error *err)
{
    static pid_t starter;
    CR_TRY(cr_cuda_driver_find(driver, err));
    int result = driver->Init(0);
    if (starter && starter != getpid())
        return cr_error_set(
            err, CR_ERR_DEVICE,
            "no GPU: CUDA does not survive a fork, and the parent had run on the GPU before it "
            "forked. Fork first, or start workers by spawn");
    starter = result == 0 ? getpid() : 0;
    if (result == CR_CU_ERROR_STUB_LIBRARY)
        return cr_error_set(err, CR_ERR_DEVICE,
                            "no GPU: libcuda.so.1 is the CUDA toolkit's stub and not the NVIDIA driver");
    if (result == CR_CU_ERROR_NO_DEVICE)
        return no_device(err);
    if (result == 0)
        result = driver->DriverGetVersion(&driver->version);
    if (result == 0)
        result = driver->DeviceGetCount(&driver->device_count);
    CR_TRY(cr_cuda_check(driver, result, "starting the NVIDIA driver", err));
    return driver->device_count > 0 ? CR_OK : no_device(err);
}

typedef struct {
    int attribute;
    int *value;
} query;

cr_status cr_cuda_device_limits(const cr_cuda_driver *driver, int device, cr_gpu_limits *out, cr_error *err)
{
    int major = 0, minor = 0;
    const query queries[] = {
        {CR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CR_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &out->sm_count},
        {CR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &out->threads_per_sm},
        {CR_CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, &out->blocks_per_sm},
        {CR_CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, &out->registers_per_sm},
        {CR_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &out->shared_per_sm},
        {CR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &out->threads_per_block},
        {CR_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &out->shared_per_block},
        {CR_CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, &out->reserved_shared},
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < sizeof queries / sizeof *queries; i++)
        result = driver->DeviceGetAttribute(queries[i].value, queries[i].attribute, device);
    out->capability = 10 * major + minor;
    return cr_cuda_check(driver, result, "reading its limits", err);
}

cr_status cr_cuda_kernel_needs(const cr_cuda_driver *driver, cr_cu_function function, cr_kernel_needs *out,
                               cr_error *err)
{
    const query queries[] = {
        {CR_CU_FUNC_ATTRIBUTE_NUM_REGS, &out->registers},
        {CR_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &out->shared_bytes},
        {CR_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &out->local_bytes},
        {CR_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &out->max_threads},
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < sizeof queries / sizeof *queries; i++)
        result = driver->FuncGetAttribute(queries[i].value, queries[i].attribute, function);
    return cr_cuda_check(driver, result, "reading a kernel's use of resources", err);
}

bool cr_cuda_link(const cr_cuda_driver *driver, const cr_blob *parts, int count, cr_blob *out)
{
    cr_cu_link link;
    void *image = NULL;
    int result = 0;
    *out = (cr_blob){0};
    if (driver->LinkCreate(0, NULL, NULL, &link) != 0)
        return false;
    for (const cr_blob *part = parts; part < parts + count && !result; part++)
        result =
            driver->LinkAddData(link, CR_CU_JIT_INPUT_CUBIN, part->bytes, part->size, "part", 0, NULL, NULL);
    if (!result && driver->LinkComplete(link, &image, &out->size) == 0 && (out->bytes = malloc(out->size)))
        memcpy(out->bytes, image, out->size);
    driver->LinkDestroy(link);
    return out->bytes != NULL;
}
