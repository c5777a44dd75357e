/* What the engine needs of a device: memory, and a way to run the kernels. */
#pragma once

#include "coreengine/backend/occupancy.h"
#include "coreengine/base/digest.h"
#include "coreengine/codegen/program.h"
#include "coreengine/jit/jit.h"
#include "coreengine/options.h"
#include "coreengine/plan/plan.h"

#include <stdio.h>

/* Consecutive tiles that one launch runs. */
typedef struct {
    int32_t first_tile, tile_count;
    int32_t max_items; /* that a tile works on at once */
    int64_t workspace; /* doubles per tile */
    bool resident;     /* in shared memory */
} cr_tile_group;

enum { CR_MAX_GROUPS = 16 };

typedef struct {
    int count;
    cr_tile_group of[CR_MAX_GROUPS];
} cr_tile_groups;

/* Whether one lane runs the launch, over a list of instances. */
static inline bool cr_launch_is_serial(const cr_launch *launch)
{
    return launch->kind == CR_LAUNCH_PREPARE_MECHANISM || launch->kind == CR_LAUNCH_OPAQUE_READ ||
           launch->kind == CR_LAUNCH_OPAQUE_WRITE;
}

typedef struct cr_backend cr_backend;

/* A device. Launches are queued in order, and a read waits for them. */
struct cr_backend {
    cr_plan_request request;
    cr_plan_request wide_request; /* for a model of many mechanisms, if it has lanes */
    bool is_gpu;
    bool shares_memory;       /* with the host */
    int64_t shared_per_block; /* bytes; 0 if no tile can be resident */
    int64_t shared_in_all;    /* bytes */
    int32_t tiles_at_once;    /* of the loaded program, that can wait for each other */
    size_t bytes;             /* allocated now */

    cr_status (*allocate)(cr_backend *self, size_t bytes, void **address, cr_error *err);
    void (*release)(cr_backend *self, void *address);
    cr_status (*write)(cr_backend *self, void *to, const void *from, size_t bytes, cr_error *err);
    cr_status (*read)(cr_backend *self, void *to, const void *from, size_t bytes, cr_error *err);
    cr_status (*copy)(cr_backend *self, void *to, const void *from, size_t bytes, cr_error *err);
    /* Compiles and loads a program, and shapes its launches. With `source` NULL it keeps the program that it
     * has. */
    cr_status (*load)(cr_backend *self, const char *source, cr_jit_options options,
                      const cr_tile_groups *groups, bool *compiled, cr_error *err);
    /* Makes later launches see `state`, and the present values of its constants. */
    cr_status (*bind)(cr_backend *self, const cr_device_state *state, const cr_bindings *bindings,
                      cr_error *err);
    cr_status (*launch)(cr_backend *self, const cr_launch *launch, cr_error *err);
    void (*describe)(const cr_backend *self, FILE *out);
    void (*destroy)(cr_backend *self);
};

cr_status cr_cpu_backend_create(const cr_engine_options *options, cr_backend **out, cr_error *err);
cr_status cr_cuda_backend_create(const cr_engine_options *options, cr_backend **out, cr_error *err);

/* Names the GPU that this process would open, without opening it. An emulated one is known only if
 * options->gpu_count says how many the machine has. */
cr_status cr_gpu_identify(const cr_engine_options *options, cr_digest *gpu, bool *is_known, cr_error *err);

/* For options->target. It can only load. */
cr_status cr_target_backend_create(const cr_engine_options *options, cr_backend **out, cr_error *err);
bool cr_target_is_gpu(const char *target);

/* These set what a plan depends on. */
void cr_cpu_backend_shape(const cr_engine_options *options, cr_backend *backend);
void cr_cuda_backend_shape(const cr_gpu_limits *limits, const cr_engine_options *options,
                           cr_backend *backend);

cr_tile_groups cr_group_tiles(const cr_backend *backend, const cr_model *model, const cr_bindings *bindings,
                              const cr_plan *plan, int32_t replicas);

/* Memory on the device. A zeroed one is empty. */
typedef struct {
    void *address;
    size_t bytes;
    bool borrowed;
} cr_buffer;

/* Makes the buffer at least `bytes` long, keeping the first `keep` bytes. */
cr_status cr_buffer_reserve(cr_backend *backend, cr_buffer *buffer, size_t bytes, size_t keep, cr_error *err);

/* Replaces the contents with a copy of `items`. */
cr_status cr_buffer_fill(cr_backend *backend, cr_buffer *buffer, const void *items, size_t bytes,
                         cr_error *err);

/* As cr_buffer_fill, for constant items that outlive the buffer: the CPU uses them in place. */
cr_status cr_buffer_mirror(cr_backend *backend, cr_buffer *buffer, const void *items, size_t bytes,
                           cr_error *err);

/* Lets the host read the first `bytes`: *view is a copy in `arena`, or on the CPU the buffer itself. */
cr_status cr_buffer_view(cr_backend *backend, const cr_buffer *buffer, size_t bytes, cr_arena *arena,
                         void **view, cr_error *err);

void cr_buffer_release(cr_backend *backend, cr_buffer *buffer);
