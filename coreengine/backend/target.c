/* A device that is not here: it plans as that device would, and compiles into the cache. */
#include "coreengine/backend/backend.h"
#include "coreengine/backend/occupancy.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    int capability, sm_count, shared_kb, reserved_kb;
} gpus[] = {{"v100", 70, 80, 96, 0},    {"t4", 75, 40, 64, 0},        {"a100", 80, 108, 164, 1},
            {"a30", 80, 56, 164, 1},    {"a40", 86, 84, 100, 1},      {"a10", 86, 72, 100, 1},
            {"l40", 89, 142, 100, 1},   {"l40s", 89, 142, 100, 1},    {"l4", 89, 58, 100, 1},
            {"h100", 90, 132, 228, 1},  {"h200", 90, 132, 228, 1},    {"gh200", 90, 132, 228, 1},
            {"b200", 100, 148, 228, 1}, {"rtx5090", 120, 170, 100, 1}};

/* A compute capability, as in sm_90, stands for the first GPU that has it. */
static bool find_gpu(const char *name, cr_gpu_limits *out)
{
    for (size_t k = 0; k < sizeof gpus / sizeof *gpus; k++) {
        char by_capability[16];
        snprintf(by_capability, sizeof by_capability, "sm_%d", gpus[k].capability);
        if (strcasecmp(name, gpus[k].name) != 0 && strcasecmp(name, by_capability) != 0)
            continue;
        *out = (cr_gpu_limits){.capability = gpus[k].capability,
                               .sm_count = gpus[k].sm_count,
                               .registers_per_sm = 1 << 16,
                               .shared_per_sm = 1024 * gpus[k].shared_kb,
                               .shared_per_block = 1024 * (gpus[k].shared_kb - gpus[k].reserved_kb),
                               .reserved_shared = 1024 * gpus[k].reserved_kb};
        return true;
    }
    return false;
}

bool cr_target_is_gpu(const char *target)
{
    return find_gpu(target, &(cr_gpu_limits){0});
}

typedef struct {
    cr_backend base;
    int capability;
    char name[];
} target;

static cr_status load(cr_backend *self, const char *source, cr_jit_options options,
                      const cr_tile_groups *groups, bool *compiled, cr_error *err)
{
    (void)groups;
    const target *device = (const target *)self;
    void *image = NULL;
    cr_status status = !source        ? CR_OK
                       : self->is_gpu ? cr_cuda_compile(source, device->capability, &image, compiled, err)
                                      : cr_cpu_compile_for(device->name, source, options, compiled, err);
    free(image);
    return status;
}

static void destroy(cr_backend *self)
{
    free(self);
}

cr_status cr_target_backend_create(const cr_engine_options *options, cr_backend **out, cr_error *err)
{
    size_t length = strlen(options->target) + 1;
    target *device = calloc(1, sizeof *device + length);
    if (!device)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the engine");
    memcpy(device->name, options->target, length);
    device->base = (cr_backend){.load = load, .destroy = destroy};
    cr_gpu_limits limits;
    if (find_gpu(device->name, &limits)) {
        device->capability = limits.capability;
        cr_cuda_backend_shape(&limits, options, &device->base);
    } else {
        cr_cpu_backend_shape(options, &device->base);
    }
    device->base.shares_memory = true; /* so that the plan is copied nowhere */
    *out = &device->base;
    return CR_OK;
}
