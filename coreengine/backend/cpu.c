/* The CPU: a thread takes one tile at a time, as vector code or, for tests, as the lanes of a GPU block. */
#include "coreengine/backend/backend.h"
#include "coreengine/backend/gpu_emulator.h"
#include "coreengine/base/parallel.h"
#include "coreengine/base/warning.h"
#include "coreengine/prebuilt/step.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __SSE2__
#include <xmmintrin.h>
#endif

enum {
    TILE_NODES = 1200, /* enough cells to overlap their eliminations, few enough for the inner caches */
    EMULATED_TILE_NODES = 600,
    EMULATED_SHARED_BYTES = 48 * 1024,
    EMULATED_TILES_AT_ONCE = 64, /* which is untrue, so that tests see the tiles give up waiting */
    TILES_PER_THREAD = 4,
    MAX_THREADS = 1024,
    CACHE_LINE = 64,
    HUGE_PAGE = 2 << 20,
    WORTH_THREADS = 4096 /* pending spikes or events in a window, below which one thread routes them */
};

typedef struct {
    double *workspace;
    cr_emulator *emulator;
} worker;

typedef struct {
    cr_backend base;
    int threads;
    bool exact, quiet;
    cr_cpu_module *module;
    cr_cpu_function *kernel;
    const struct cr_hooks *hooks; /* if the kernel is the prebuilt step */
    cr_device_state state;
    cr_tile_groups groups;
    worker workers[];
} cpu_backend;

static cr_status allocate(cr_backend *self, size_t bytes, void **address, cr_error *err)
{
    *address = aligned_alloc(CACHE_LINE, (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
    if (!*address)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory: %.1f MB needed beyond %.1f MB",
                            (double)bytes / 1e6, (double)self->bytes / 1e6);
#ifdef MADV_HUGEPAGE
    size_t skipped = -(uintptr_t)*address % HUGE_PAGE;
    if (bytes > skipped + HUGE_PAGE) /* fewer page faults, and fewer TLB misses for events */
        madvise((char *)*address + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return CR_OK;
}

static void release(cr_backend *self, void *address)
{
    (void)self;
    free(address);
}

static cr_status copy(cr_backend *self, void *to, const void *from, size_t bytes, cr_error *err)
{
    (void)self;
    (void)err;
    if (to != from)
        memcpy(to, from, bytes);
    return CR_OK;
}

static bool find_kernel(cpu_backend *cpu)
{
    void *symbol = cr_cpu_module_symbol(cpu->module, "cr_cpu_kernel");
    cpu->hooks = cr_cpu_module_symbol(cpu->module, "cr_cpu_hooks");
    cpu->kernel = cr_prebuilt_step;
    if (symbol)
        memcpy(&cpu->kernel, &symbol, sizeof symbol);
    return symbol || cpu->hooks;
}

static cr_status load(cr_backend *self, const char *source, cr_jit_options options,
                      const cr_tile_groups *groups, bool *compiled, cr_error *err)
{
    cpu_backend *cpu = (cpu_backend *)self;
    if (source) {
        cr_cpu_module_unload(cpu->module);
        cpu->module = NULL;
        CR_TRY(cr_cpu_module_load(source, options, &cpu->module, compiled, err));
        if (!find_kernel(cpu))
            return cr_error_set(err, CR_ERR_COMPILE, "the compiled kernels lack their entry point");
    }
    cpu->groups = *groups;
    int64_t size = 1;
    for (int g = 0; g < groups->count; g++)
        size = groups->of[g].workspace > size ? groups->of[g].workspace : size;
    for (int k = 0; k < cpu->threads; k++) {
        worker *each = &cpu->workers[k];
        void *workspace = NULL;
        free(each->workspace);
        cr_status status = allocate(self, (size_t)size * sizeof(double), &workspace, err);
        each->workspace = workspace;
        CR_TRY(status);
        if (self->request.lanes && !each->emulator && !(each->emulator = cr_emulator_create()))
            return cr_error_set(err, CR_ERR_MEMORY, "no memory for the emulated GPU");
    }
    return CR_OK;
}

static cr_status bind(cr_backend *self, const cr_device_state *state, const cr_bindings *bindings,
                      cr_error *err)
{
    (void)bindings;
    (void)err;
    ((cpu_backend *)self)->state = *state;
    return CR_OK;
}

/* Sets the processor to flush subnormal numbers to zero, and returns its earlier mode. A conductance that has
 * decayed below 1e-308 would make every operation on it a hundred times slower. */
static unsigned flush_subnormals(bool flush)
{
#ifdef __SSE2__
    enum { FLUSH_TO_ZERO = 0x8000, SUBNORMALS_ARE_ZERO = 0x40 };
    unsigned before = _mm_getcsr();
    _mm_setcsr(flush ? before | FLUSH_TO_ZERO | SUBNORMALS_ARE_ZERO : before);
    return before;
#else
    return flush;
#endif
}

static void restore_rounding(unsigned before)
{
#ifdef __SSE2__
    _mm_setcsr(before);
#else
    (void)before;
#endif
}

static bool run_block(cpu_backend *cpu, worker *own, const cr_launch *launch, int32_t block)
{
    cr_lane lane = {.block = block, .lanes = 1, .workspace = own->workspace, .hooks = cpu->hooks};
    unsigned before = flush_subnormals(!cpu->exact);
    bool in_step = true;
    if (own->emulator)
        in_step = cr_emulator_run(own->emulator, cpu->kernel, &cpu->state, launch, block, own->workspace);
    else
        cpu->kernel(&cpu->state, launch, &lane);
    restore_rounding(before);
    return in_step;
}

typedef struct {
    cpu_backend *cpu;
    const cr_launch *launch;
    int32_t first_tile; /* of a group */
    int shares;         /* of the routing */
    atomic_bool out_of_step;
} launch_loop;

static void run_loop(launch_loop *loop, int32_t count, cr_loop_body *body)
{
    cpu_backend *cpu = loop->cpu;
    int threads = cr_parallel_for(cpu->threads, count, body, loop);
    if (threads < cpu->threads && !cpu->quiet) {
        cr_warn("only %d of the %d threads could be started: memory or the number of processes is limited",
                threads, cpu->threads);
        cpu->quiet = true;
    }
}

static void run_tile(void *context, int32_t index, int thread)
{
    launch_loop *loop = context;
    if (!run_block(loop->cpu, &loop->cpu->workers[thread], loop->launch, loop->first_tile + index))
        loop->out_of_step = true;
}

static bool run_group(cpu_backend *cpu, const cr_tile_group *group, cr_launch launch)
{
    launch.workspace_size = group->resident ? 0 : group->workspace;
    launch_loop loop = {cpu, &launch, .first_tile = group->first_tile};
    run_loop(&loop, group->tile_count, run_tile);
    return !loop.out_of_step;
}

static void route_share(void *context, int32_t share, int thread)
{
    (void)thread;
    const launch_loop *loop = context;
    cr_lane lane = {.lane = share, .lanes = loop->shares};
    loop->cpu->kernel(&loop->cpu->state, loop->launch, &lane);
}

static void route(cpu_backend *cpu, const cr_launch *launch)
{
    const cr_device_status *status = cpu->state.status;
    uint64_t work = launch->kind == CR_LAUNCH_SCAN ? status->window[1 - launch->parity].pending_spike_count
                                                   : status->window[launch->parity].per_window_count;
    launch_loop loop = {cpu, launch, .shares = work < WORTH_THREADS ? 1 : cpu->threads};
    run_loop(&loop, loop.shares, route_share);
}

static cr_status run_launch(cr_backend *self, const cr_launch *launch, cr_error *err)
{
    cpu_backend *cpu = (cpu_backend *)self;
    uint32_t stopped = cpu->state.status->stopped_launch;
    bool in_step = true;
    if (stopped && stopped < launch->serial)
        return CR_OK;
    if (launch->kind == CR_LAUNCH_SCAN && cr_cpu_module_improve(cpu->module))
        find_kernel(cpu);
    if (launch->kind == CR_LAUNCH_SCAN || launch->kind == CR_LAUNCH_EXPAND) {
        route(cpu, launch);
    } else if (cr_launch_is_serial(launch) || launch->kind == CR_LAUNCH_GATHER ||
               launch->kind == CR_LAUNCH_SCATTER) {
        cr_lane lane = {.lanes = 1, .hooks = cpu->hooks};
        cpu->kernel(&cpu->state, launch, &lane);
    } else {
        for (int g = cpu->groups.count - 1; g >= 0; g--)
            in_step &= run_group(cpu, &cpu->groups.of[g], *launch);
    }
    return in_step ? CR_OK : cr_error_set(err, CR_ERR_DEVICE, "the lanes of a tile disagree about a barrier");
}

static void describe(const cr_backend *self, FILE *out)
{
    const cpu_backend *cpu = (const cpu_backend *)self;
    fprintf(out, "device: %s, %d thread%s, %s arithmetic\n", self->request.lanes ? "emulated GPU" : "CPU",
            cpu->threads, cpu->threads == 1 ? "" : "s", cpu->exact ? "exact" : "default");
}

static void destroy(cr_backend *self)
{
    cpu_backend *cpu = (cpu_backend *)self;
    for (int k = 0; k < cpu->threads; k++) {
        free(cpu->workers[k].workspace);
        cr_emulator_destroy(cpu->workers[k].emulator);
    }
    cr_cpu_module_unload(cpu->module);
    free(cpu);
}

void cr_cpu_backend_shape(const cr_engine_options *options, cr_backend *backend)
{
    int threads = options->threads > 0 ? options->threads : 1;
    bool lanes = options->device == CR_DEVICE_EMULATED_GPU;
    backend->request = (cr_plan_request){.lanes = lanes,
                                         .tile_cost = lanes ? EMULATED_TILE_NODES : TILE_NODES,
                                         .min_tiles = threads > 1 ? threads * TILES_PER_THREAD : 1,
                                         .threads = threads};
    backend->wide_request = backend->request;
    backend->wide_request.wide_tile_bytes = lanes ? EMULATED_SHARED_BYTES : 0;
    backend->shares_memory = !lanes;
    backend->shared_per_block = lanes ? EMULATED_SHARED_BYTES : 0;
    backend->tiles_at_once = lanes ? EMULATED_TILES_AT_ONCE : 0;
    backend->shared_in_all = EMULATED_SHARED_BYTES;
}

cr_status cr_cpu_backend_create(const cr_engine_options *options, cr_backend **out, cr_error *err)
{
    int threads = options->threads > 0 ? options->threads : 1;
    if (threads > MAX_THREADS)
        return cr_error_set(err, CR_ERR_INPUT, "%d threads are too many; the limit is %d", threads,
                            MAX_THREADS);
    cpu_backend *cpu = calloc(1, sizeof *cpu + (size_t)threads * sizeof(worker));
    if (!cpu)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the engine");
    cpu->threads = threads;
    cpu->exact = options->exact;
    cpu->quiet = options->quiet;
    cpu->base = (cr_backend){.allocate = allocate,
                             .release = release,
                             .write = copy,
                             .read = copy,
                             .copy = copy,
                             .load = load,
                             .bind = bind,
                             .launch = run_launch,
                             .describe = describe,
                             .destroy = destroy};
    cr_cpu_backend_shape(options, &cpu->base);
    *out = &cpu->base;
    return CR_OK;
}
