/* Computes a kernel's occupancy from the GPU's limits on threads, registers, shared memory and blocks. */
#include "coreengine/backend/occupancy.h"

#include <limits.h>

enum { WARP = 32, REGISTER_UNIT = 256 /* a warp gets its registers in multiples of this */ };

static int round_up(int value, int unit)
{
    return (value + unit - 1) / unit * unit;
}

static int shared_unit(const cr_gpu_limits *gpu)
{
    return gpu->capability >= 80 ? 128 : 256;
}

/* Each of an SM's schedulers has its own share of the registers, and a warp cannot straddle two. */
static int warps_by_registers(const cr_gpu_limits *gpu, int registers)
{
    int schedulers = gpu->capability == 60 ? 2 : 4;
    if (registers <= 0)
        return INT_MAX;
    return gpu->registers_per_sm / schedulers / round_up(registers * WARP, REGISTER_UNIT) * schedulers;
}

static int blocks_by_shared_memory(const cr_gpu_limits *gpu, int bytes)
{
    if (bytes > gpu->shared_per_block)
        return 0;
    int taken = round_up(bytes + gpu->reserved_shared, shared_unit(gpu));
    return taken > 0 ? gpu->shared_per_sm / taken : INT_MAX;
}

static int max_threads(const cr_gpu_limits *gpu, const cr_kernel_needs *kernel)
{
    int bound = kernel->max_threads;
    return bound > 0 && bound < gpu->threads_per_block ? bound : gpu->threads_per_block;
}

cr_occupancy cr_occupancy_at(const cr_gpu_limits *gpu, const cr_kernel_needs *kernel, int threads)
{
    cr_occupancy result = {.threads = threads, .limit = CR_LIMIT_THREADS};
    if (threads < 1 || threads > max_threads(gpu, kernel))
        return result;
    int warps = round_up(threads, WARP) / WARP;
    const int blocks[] = {
        [CR_LIMIT_THREADS] = gpu->threads_per_sm / WARP / warps,
        [CR_LIMIT_REGISTERS] = warps_by_registers(gpu, kernel->registers) / warps,
        [CR_LIMIT_SHARED_MEMORY] = blocks_by_shared_memory(gpu, kernel->shared_bytes),
        [CR_LIMIT_BLOCKS] = gpu->blocks_per_sm,
    };
    int tightest = CR_LIMIT_THREADS;
    for (int limit = CR_LIMIT_REGISTERS; limit <= CR_LIMIT_BLOCKS; limit++)
        if (blocks[limit] < blocks[tightest])
            tightest = limit;
    result.blocks_per_sm = blocks[tightest];
    result.blocks_to_fill = result.blocks_per_sm * gpu->sm_count;
    result.fraction = (double)(result.blocks_per_sm * warps * WARP) / gpu->threads_per_sm;
    /* If two limits tie below full occupancy, name the one that the kernel's own needs cause. */
    if (tightest == CR_LIMIT_THREADS && result.fraction < 1.0) {
        if (blocks[CR_LIMIT_REGISTERS] == result.blocks_per_sm)
            tightest = CR_LIMIT_REGISTERS;
        else if (blocks[CR_LIMIT_SHARED_MEMORY] == result.blocks_per_sm)
            tightest = CR_LIMIT_SHARED_MEMORY;
    }
    result.limit = (cr_occupancy_limit)tightest;
    return result;
}

int cr_occupancy_shared_budget(const cr_gpu_limits *gpu, int blocks)
{
    int unit = shared_unit(gpu);
    int bytes = gpu->shared_per_sm / blocks / unit * unit - gpu->reserved_shared;
    if (bytes < 0)
        return 0;
    return bytes < gpu->shared_per_block ? bytes : gpu->shared_per_block;
}

const char *cr_occupancy_limit_name(cr_occupancy_limit limit)
{
    static const char *const names[] = {"threads", "registers", "shared memory", "blocks"};
    return names[limit];
}
