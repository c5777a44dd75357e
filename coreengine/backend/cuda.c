/* An NVIDIA GPU: a block per tile. The device's primary context is current only during each call, so that
 * other users of CUDA in the process are left alone. Each engine has a stream of its own, so that one can be
 * loaded while another runs. */
#include "coreengine/backend/backend.h"
#include "coreengine/backend/cuda_driver.h"
#include "coreengine/base/parallel.h"
#include "coreengine/comm/gpu_sharing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* A kernel may take 128 registers a thread: spills cost more than the occupancy that they would buy. Tiles
 * are sized so that shared memory holds as many blocks of two warps as those registers do. */
enum {
    USUAL_LANES = 2 * CR_WARP_LANES,
    SHARED_PER_NODE = 48, /* bytes, with a node's part of the header and the scratch */
    STATIC_SHARED = CR_POWER_COUNT * sizeof(double), /* bytes, for the table of exp */
    PLANNING_THREADS = 8,
    SETUP_LANES = 128,
    ROUTING_LANES = 256,
    ROUTING_BLOCKS_PER_SM = 4,
    PINNED_BYTES = 2 << 20
};

typedef struct {
    cr_cu_function function;
    cr_kernel_needs needs;
    cr_occupancy occupancy;
    int64_t workspace_offset; /* doubles */
    int workspace_bytes;      /* of shared memory */
} tile_launch;

typedef struct {
    cr_backend base;
    cr_cuda_driver driver;
    int device;
    char name[128];
    cr_gpu_limits limits;
    cr_cu_context context;
    cr_cu_stream stream;
    void *pinned; /* PINNED_BYTES of the host's memory, or NULL if the driver gave none */
    cr_cu_module module;
    cr_cuda_tuning tuning; /* while the module is a quick one */
    cr_cu_function tile_setup, serial_setup, routing, listed_values;
    cr_cu_address state, constants;
    size_t constant_bytes;
    cr_tile_groups groups;
    tile_launch launches[CR_MAX_GROUPS];
    cr_buffer workspace;
    int32_t tile_count;
} cuda;

static cr_cu_address address_of(const void *pointer)
{
    return (cr_cu_address)(uintptr_t)pointer;
}

static cuda *enter(cr_backend *self)
{
    cuda *gpu = (cuda *)self;
    gpu->driver.CtxPushCurrent(gpu->context);
    return gpu;
}

static cr_status leave(cuda *gpu, int result, const char *what, cr_error *err)
{
    cr_cu_context context = NULL;
    gpu->driver.CtxPopCurrent(&context);
    return result ? cr_cuda_check(&gpu->driver, result, what, err) : CR_OK;
}

/* Waits for a copy to end. The caller may use its host memory again only when the stream is idle. */
static int wait_after(const cuda *gpu, int result)
{
    return result ? result : gpu->driver.StreamSynchronize(gpu->stream);
}

static cr_status allocate(cr_backend *self, size_t bytes, void **address, cr_error *err)
{
    cuda *gpu = enter(self);
    cr_cu_address start = 0;
    size_t free_bytes = 0;
    size_t total = 0;
    int result = gpu->driver.MemAlloc(&start, bytes);
    if (result == CR_CU_ERROR_OUT_OF_MEMORY)
        gpu->driver.MemGetInfo(&free_bytes, &total);
    *address = (void *)(uintptr_t)start; // NOLINT(performance-no-int-to-ptr): never read on the host
    cr_status status = leave(gpu, result, "allocating", err);
    if (result == CR_CU_ERROR_OUT_OF_MEMORY)
        return cr_error_set(err, CR_ERR_MEMORY,
                            "not enough GPU memory: %.1f MB needed beyond %.1f MB, and %.1f MB are free",
                            (double)bytes / 1e6, (double)self->bytes / 1e6, (double)free_bytes / 1e6);
    return status;
}

static void release(cr_backend *self, void *address)
{
    cuda *gpu = enter(self);
    gpu->driver.StreamSynchronize(gpu->stream);
    gpu->driver.MemFree(address_of(address));
    leave(gpu, 0, NULL, NULL);
}

/* The driver copies ordinary memory for one engine at a time, so what fits passes through pinned memory. */
static bool fits_pinned(const cuda *gpu, size_t bytes)
{
    return gpu->pinned && bytes <= PINNED_BYTES;
}

static cr_status write_bytes(cr_backend *self, void *to, const void *from, size_t bytes, cr_error *err)
{
    cuda *gpu = enter(self);
    if (fits_pinned(gpu, bytes))
        from = memcpy(gpu->pinned, from, bytes);
    int result = gpu->driver.MemcpyHtoDAsync(address_of(to), from, bytes, gpu->stream);
    return leave(gpu, wait_after(gpu, result), "copying to the GPU", err);
}

static cr_status read_bytes(cr_backend *self, void *to, const void *from, size_t bytes, cr_error *err)
{
    cuda *gpu = enter(self);
    /* The copy would wait too, but would hold up the copies of all other streams meanwhile. */
    int result = gpu->driver.StreamSynchronize(gpu->stream);
    void *first = fits_pinned(gpu, bytes) ? gpu->pinned : to;
    result = result ? result : gpu->driver.MemcpyDtoHAsync(first, address_of(from), bytes, gpu->stream);
    CR_TRY(leave(gpu, wait_after(gpu, result), "running the kernels", err));
    if (first != to)
        memcpy(to, first, bytes);
    return CR_OK;
}

static cr_status copy_bytes(cr_backend *self, void *to, const void *from, size_t bytes, cr_error *err)
{
    cuda *gpu = enter(self);
    int result = gpu->driver.MemcpyDtoDAsync(address_of(to), address_of(from), bytes, gpu->stream);
    return leave(gpu, result, "copying on the GPU", err);
}

static int find_kernels(cuda *gpu)
{
    const cr_cuda_driver *driver = &gpu->driver;
    size_t bytes = 0;
    int result = driver->ModuleGetFunction(&gpu->tile_setup, gpu->module, "cr_tile_setup");
    result = result ? result : driver->ModuleGetFunction(&gpu->serial_setup, gpu->module, "cr_serial_setup");
    result = result ? result : driver->ModuleGetFunction(&gpu->routing, gpu->module, "cr_routing");
    result =
        result ? result : driver->ModuleGetFunction(&gpu->listed_values, gpu->module, "cr_listed_values");
    result = result ? result : driver->ModuleGetGlobal(&gpu->state, &bytes, gpu->module, "cr_bound_state");
    return result ? result
                  : driver->ModuleGetGlobal(&gpu->constants, &gpu->constant_bytes, gpu->module,
                                            "cr_device_constants");
}

static void unload_module(cuda *gpu)
{
    if (!gpu->module)
        return;
    gpu->driver.StreamSynchronize(gpu->stream);
    gpu->driver.ModuleUnload(gpu->module);
    gpu->module = NULL;
}

/* The driver sizes a thread's stack for the kernels' own frames. A recursion may take CR_MAX_GPU_STACK more,
 * and then needs room for the call that notices and for what that calls. */
static int reserve_stack(const cuda *gpu)
{
    static const char *const kernels[] = {"cr_resident_tiles", "cr_large_tiles", "cr_tile_setup",
                                          "cr_serial_setup"};
    int most = 0;
    for (size_t k = 0; k < sizeof kernels / sizeof *kernels; k++) {
        cr_cu_function function;
        int bytes = 0;
        if (gpu->driver.ModuleGetFunction(&function, gpu->module, kernels[k]) == 0)
            gpu->driver.FuncGetAttribute(&bytes, CR_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function);
        most = bytes > most ? bytes : most;
    }
    return gpu->driver.CtxSetLimit(CR_CU_LIMIT_STACK_SIZE, (size_t)most + 2 * (size_t)CR_MAX_GPU_STACK);
}

static bool link_parts(void *context, const cr_blob *parts, int count, cr_blob *out)
{
    cuda *gpu = enter(context);
    bool is_linked = cr_cuda_link(&gpu->driver, parts, count, out);
    leave(gpu, 0, NULL, NULL);
    return is_linked;
}

static cr_status load_module(cuda *gpu, const char *source, cr_jit_options options, bool *compiled,
                             cr_error *err)
{
    void *image = NULL;
    bool recurses = strstr(source, "cr_may_recurse(") != NULL;
    options.starts_quickly &= gpu->driver.LinkCreate && !recurses; /* whose depth would depend on the code */
    CR_TRY(cr_cuda_compile_quickly(source, gpu->limits.capability, options, (cr_cuda_linker){gpu, link_parts},
                                   &gpu->tuning, &image, compiled, err));
    enter(&gpu->base);
    unload_module(gpu);
    int result = gpu->driver.ModuleLoadData(&gpu->module, image);
    free(image);
    if (!result && gpu->driver.CtxSetLimit && recurses)
        result = reserve_stack(gpu);
    return leave(gpu, result ? result : find_kernels(gpu), "loading the kernels", err);
}

/* Chooses the narrowest block that keeps the most lanes at work on an SM. */
static int choose_lanes(const cuda *gpu, const cr_tile_group *group, tile_launch *launch)
{
    int wanted = (group->tile_count + gpu->limits.sm_count - 1) / gpu->limits.sm_count;
    int best = -1;
    int result = 0;
    for (int lanes = CR_WARP_LANES; lanes <= launch->needs.max_threads && !result; lanes *= 2) {
        int blocks = 0;
        result = gpu->driver.OccupancyMaxActiveBlocksPerMultiprocessor(&blocks, launch->function, lanes,
                                                                       (size_t)launch->workspace_bytes);
        int at_work = (blocks < wanted ? blocks : wanted) * lanes;
        if (at_work > best)
            launch->occupancy = cr_occupancy_at(&gpu->limits, &launch->needs, lanes);
        best = at_work > best ? at_work : best;
        if (2 * lanes > group->max_items)
            break;
    }
    return result;
}

static cr_status shape_launch(cuda *gpu, const cr_tile_group *group, tile_launch *launch, cr_error *err)
{
    const cr_cuda_driver *driver = &gpu->driver;
    enter(&gpu->base);
    int result = driver->ModuleGetFunction(&launch->function, gpu->module,
                                           group->resident ? "cr_resident_tiles" : "cr_large_tiles");
    if (!result && group->resident)
        result =
            driver->FuncSetAttribute(launch->function, CR_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                     (int)gpu->base.shared_per_block);
    cr_status status = result ? CR_OK : cr_cuda_kernel_needs(driver, launch->function, &launch->needs, err);
    launch->workspace_bytes = group->resident ? (int)(group->workspace * (int64_t)sizeof(double)) : 0;
    launch->needs.shared_bytes += launch->workspace_bytes;
    if (!result && status == CR_OK)
        result = choose_lanes(gpu, group, launch);
    CR_TRY(leave(gpu, result, "shaping a launch", err));
    return status;
}

static cr_status load(cr_backend *self, const char *source, cr_jit_options options,
                      const cr_tile_groups *groups, bool *compiled, cr_error *err)
{
    cuda *gpu = (cuda *)self;
    if (source)
        CR_TRY(load_module(gpu, source, options, compiled, err));
    gpu->groups = *groups;
    gpu->tile_count = 0;
    int64_t workspace = 0;
    for (int g = 0; g < groups->count; g++) {
        const cr_tile_group *group = &groups->of[g];
        gpu->launches[g] = (tile_launch){.workspace_offset = workspace};
        CR_TRY(shape_launch(gpu, group, &gpu->launches[g], err));
        workspace += group->resident ? 0 : group->workspace * group->tile_count;
        gpu->tile_count += group->tile_count;
    }
    self->tiles_at_once = groups->count == 1 ? gpu->launches[0].occupancy.blocks_to_fill : 0;
    return cr_buffer_reserve(self, &gpu->workspace, (size_t)workspace * sizeof(double), 0, err);
}

/* Fills the constant memory, with one copy for each stretch of scalar constants between TABLEs. */
static int copy_constants(const cuda *gpu, const double *constants, const cr_bindings *bindings)
{
    int result = 0;
    size_t done = 0, count = 0;
    for (int32_t m = 0; m < bindings->count && !result; m++) {
        const cr_binding *binding = &bindings->of[m];
        const double *end = constants + binding->constants + binding->scalar_constant_count;
        count += (size_t)binding->scalar_constant_count;
        if (!count || (m + 1 < bindings->count && end == constants + binding[1].constants))
            continue;
        result = gpu->driver.MemcpyDtoDAsync(gpu->constants + done * sizeof(double), address_of(end - count),
                                             count * sizeof(double), gpu->stream);
        done += count;
        count = 0;
    }
    return result;
}

static cr_status bind(cr_backend *self, const cr_device_state *state, const cr_bindings *bindings,
                      cr_error *err)
{
    cuda *gpu = enter(self);
    int result = gpu->driver.MemcpyHtoDAsync(gpu->state, state, sizeof *state, gpu->stream);
    if (!result && cr_constant_memory_count(bindings))
        result = copy_constants(gpu, state->constants, bindings);
    return leave(gpu, wait_after(gpu, result), "copying to the GPU", err);
}

static int start(const cuda *gpu, cr_cu_function function, int32_t blocks, int lanes, int shared_bytes,
                 cr_launch launch)
{
    void *arguments[] = {&launch};
    return gpu->driver.LaunchKernel(function, (unsigned)blocks, 1, 1, (unsigned)lanes, 1, 1,
                                    (unsigned)shared_bytes, gpu->stream, arguments, NULL);
}

static int start_tiles(const cuda *gpu, cr_launch launch)
{
    int result = 0;
    for (int g = gpu->groups.count - 1; g >= 0 && !result; g--) {
        const cr_tile_group *group = &gpu->groups.of[g];
        const tile_launch *shape = &gpu->launches[g];
        launch.first_tile = group->first_tile;
        launch.workspace = (double *)gpu->workspace.address + shape->workspace_offset;
        launch.workspace_size = group->workspace;
        result = start(gpu, shape->function, group->tile_count, shape->occupancy.threads,
                       shape->workspace_bytes, launch);
    }
    return result;
}

/* Goes over to the tuned kernels if they are ready. Their constant memory becomes a copy of the old. */
static cr_status improve(cuda *gpu, cr_error *err)
{
    void *image = cr_cuda_take_tuned(&gpu->tuning);
    if (!image)
        return CR_OK;
    const cr_cuda_driver *driver = &enter(&gpu->base)->driver;
    cr_cu_module quick = gpu->module, tuned = NULL;
    cr_cu_address state = gpu->state, constants = gpu->constants;
    int result = driver->ModuleLoadData(&tuned, image);
    free(image);
    if (result) /* the quick ones will do */
        return leave(gpu, 0, NULL, NULL);
    gpu->module = tuned;
    result = find_kernels(gpu);
    result =
        result ? result : driver->MemcpyDtoDAsync(gpu->state, state, sizeof(cr_device_state), gpu->stream);
    result = result ? result
                    : driver->MemcpyDtoDAsync(gpu->constants, constants, gpu->constant_bytes, gpu->stream);
    result = wait_after(gpu, result);
    driver->ModuleUnload(quick);
    CR_TRY(leave(gpu, result, "loading the tuned kernels", err));
    for (int g = 0; g < gpu->groups.count; g++)
        CR_TRY(shape_launch(gpu, &gpu->groups.of[g], &gpu->launches[g], err));
    return CR_OK;
}

static cr_status run_launch(cr_backend *self, const cr_launch *launch, cr_error *err)
{
    if (launch->kind == CR_LAUNCH_SCAN)
        CR_TRY(improve((cuda *)self, err));
    cuda *gpu = enter(self);
    int result = 0;
    if (launch->kind == CR_LAUNCH_SCAN || launch->kind == CR_LAUNCH_EXPAND)
        result = start(gpu, gpu->routing,
                       gpu->limits.sm_count * (launch->kind == CR_LAUNCH_SCAN ? 1 : ROUTING_BLOCKS_PER_SM),
                       ROUTING_LANES, 0, *launch);
    else if (launch->kind == CR_LAUNCH_PEEK || launch->kind == CR_LAUNCH_PREPARE_INSTANCES)
        result = start(gpu, gpu->tile_setup, gpu->tile_count, SETUP_LANES, 0, *launch);
    else if (launch->kind == CR_LAUNCH_GATHER || launch->kind == CR_LAUNCH_SCATTER)
        result = start(gpu, gpu->listed_values, (int)((launch->until + ROUTING_LANES - 1) / ROUTING_LANES),
                       ROUTING_LANES, 0, *launch);
    else if (cr_launch_is_serial(launch))
        result = start(gpu, gpu->serial_setup, 1, 1, 0, *launch);
    else
        result = start_tiles(gpu, *launch);
    return leave(gpu, result, "launching a kernel", err);
}

static void describe(const cr_backend *self, FILE *out)
{
    const cuda *gpu = (const cuda *)self;
    fprintf(out, "device: %s, %d SMs%s\n", gpu->name, gpu->limits.sm_count,
            gpu->tuning.source ? ", on quickly compiled kernels" : "");
    for (int g = gpu->groups.count - 1; g >= 0; g--) {
        const cr_tile_group *group = &gpu->groups.of[g];
        const tile_launch *launch = &gpu->launches[g];
        fprintf(out,
                "kernel %s: %d blocks of %d threads, %d registers a thread, %d bytes of shared memory, "
                "%d bytes of spills and stack\n",
                group->resident ? "cr_resident_tiles" : "cr_large_tiles", group->tile_count,
                launch->occupancy.threads, launch->needs.registers, launch->needs.shared_bytes,
                launch->needs.local_bytes);
        fprintf(out,
                "  theoretical occupancy %.0f%% per SM (%d blocks), limited by %s\n"
                "  %d blocks fill the device; %d are launched\n",
                100 * launch->occupancy.fraction, launch->occupancy.blocks_per_sm,
                cr_occupancy_limit_name(launch->occupancy.limit), launch->occupancy.blocks_to_fill,
                group->tile_count);
    }
}

static void destroy(cr_backend *self)
{
    cuda *gpu = (cuda *)self;
    if (gpu->context) {
        cr_buffer_release(self, &gpu->workspace);
        enter(self);
        unload_module(gpu);
        if (gpu->stream)
            gpu->driver.StreamDestroy(gpu->stream);
        if (gpu->pinned)
            gpu->driver.MemFreeHost(gpu->pinned);
        leave(gpu, 0, NULL, NULL);
        gpu->driver.DevicePrimaryCtxRelease(gpu->device);
    }
    cr_cuda_stop_awaiting(&gpu->tuning);
    free(gpu);
}

static int ordinal_among(int count, const cr_engine_options *options)
{
    return (options->first_gpu + cr_gpu_turn(options->exchange)) % count;
}

static cr_status choose_device(cr_cuda_driver *driver, const cr_engine_options *options, int *device,
                               cr_error *err)
{
    CR_TRY(cr_cuda_driver_open(driver, err));
    if (options->gpu_count > driver->device_count)
        return cr_error_set(err, CR_ERR_DEVICE, "%d GPUs were asked for, and this machine has %d",
                            options->gpu_count, driver->device_count);
    int count = options->gpu_count > 0 ? options->gpu_count : driver->device_count;
    return cr_cuda_check(driver, driver->DeviceGet(device, ordinal_among(count, options)), "opening the GPU",
                         err);
}

cr_status cr_gpu_identify(const cr_engine_options *options, cr_digest *gpu, bool *is_known, cr_error *err)
{
    struct utsname machine;
    char name[16] = {0};
    *is_known = options->device == CR_DEVICE_EMULATED_GPU && options->gpu_count > 0;
    if (*is_known)
        snprintf(name, sizeof name, "%d", ordinal_among(options->gpu_count, options));
    if (options->device == CR_DEVICE_GPU) {
        cr_cuda_driver driver;
        int device = 0;
        CR_TRY(choose_device(&driver, options, &device, err));
        *is_known = driver.DeviceGetUuid && driver.DeviceGetUuid(name, device) == 0;
    }
    *is_known = *is_known && uname(&machine) == 0;
    if (*is_known) {
        cr_digest_add_text(gpu, machine.nodename);
        cr_digest_add(gpu, name, sizeof name);
    }
    return CR_OK;
}

static cr_status open_device(cuda *gpu, const cr_engine_options *options, cr_error *err)
{
    const cr_cuda_driver *driver = &gpu->driver;
    CR_TRY(choose_device(&gpu->driver, options, &gpu->device, err));
    int result = driver->DeviceGetName(gpu->name, sizeof gpu->name, gpu->device);
    result = result ? result : driver->DevicePrimaryCtxRetain(&gpu->context, gpu->device);
    CR_TRY(cr_cuda_check(driver, result, "opening the GPU", err));
    enter(&gpu->base);
    result = driver->StreamCreate(&gpu->stream, CR_CU_STREAM_NON_BLOCKING);
    if (!result && driver->MemAllocHost && driver->MemAllocHost(&gpu->pinned, PINNED_BYTES))
        gpu->pinned = NULL;
    CR_TRY(leave(gpu, result, "opening the GPU", err));
    return cr_cuda_device_limits(driver, gpu->device, &gpu->limits, err);
}

void cr_cuda_backend_shape(const cr_gpu_limits *limits, const cr_engine_options *options, cr_backend *backend)
{
    int cores = cr_core_count();
    if (options->exchange && options->threads < cores) /* the other ranks need theirs */
        cores = options->threads > 1 ? options->threads : 1;
    int blocks = limits->registers_per_sm / (CR_GPU_REGISTERS * USUAL_LANES);
    backend->request = (cr_plan_request){
        .lanes = true,
        .tile_cost = (cr_occupancy_shared_budget(limits, blocks) - STATIC_SHARED) / SHARED_PER_NODE,
        .min_tiles = limits->sm_count * blocks,
        .threads = cores < PLANNING_THREADS ? cores : PLANNING_THREADS};
    backend->wide_request = backend->request;
    backend->wide_request.wide_tile_bytes = cr_occupancy_shared_budget(limits, 1) - STATIC_SHARED;
    backend->wide_request.tile_cost = (int32_t)(backend->wide_request.wide_tile_bytes / SHARED_PER_NODE);
    backend->wide_request.min_tiles = limits->sm_count;
    backend->is_gpu = true;
    backend->shared_per_block = limits->shared_per_block - STATIC_SHARED;
    backend->shared_in_all = (int64_t)limits->shared_per_sm * limits->sm_count;
}

cr_status cr_cuda_backend_create(const cr_engine_options *options, cr_backend **out, cr_error *err)
{
    cuda *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the engine");
    gpu->base = (cr_backend){.allocate = allocate,
                             .release = release,
                             .write = write_bytes,
                             .read = read_bytes,
                             .copy = copy_bytes,
                             .load = load,
                             .bind = bind,
                             .launch = run_launch,
                             .describe = describe,
                             .destroy = destroy};
    cr_status status = open_device(gpu, options, err);
    if (status != CR_OK) {
        destroy(&gpu->base);
        return status;
    }
    cr_cuda_backend_shape(&gpu->limits, options, &gpu->base);
    *out = &gpu->base;
    return CR_OK;
}
