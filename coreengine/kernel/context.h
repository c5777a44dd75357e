/* The context of a lane while it runs a tile, and the few operations that differ between the three forms of
 * the kernel: a CUDA block, the same lanes emulated on the CPU (both CR_LANES), and one vectorised CPU
 * thread. */
#ifndef CR_CONTEXT_H
#define CR_CONTEXT_H

#include "coreengine/kernel/layout.h"
#include "mechanisms/instance.h"
#include "mechanisms/math.h"

#if !CR_ON_GPU
#include <string.h>
#endif

#define CR_NEVER 1e308
#define CR_USUALLY(condition) __builtin_expect(!!(condition), 1)

enum { CR_STALLED = 1, CR_POSTED = 2 };

typedef struct cr_context {
    const cr_device_state *state;
    const cr_launch *launch;
    cr_lane *fibre;
    const cr_tile *tile; /* the start of the header */
    const int32_t *tables;
    double *values;
    double *workspace;
    double *v, *rhs, *d;
    double *scratch;   /* holds the point processes' currents, and then the solver's numbers */
    double *electrode; /* currents, then conductances, that i_membrane_ leaves out */
    double *due;       /* per queue, the time of its first event */
    double *tape;      /* the top of the present page; see tape.h */
    double t;
    double horizon; /* ms; the present delivery takes the events up to this time */
    int32_t tile_index, lane;
    int32_t replica;
    int32_t serving;    /* the queue that this lane is delivering, or -1 */
    int32_t delivering; /* the handle of the event that it is delivering */
    uint32_t turn;      /* the sends of that delivery so far, or of the INITIAL block of `sender` */
    const double *sender;
    bool resident; /* the workspace is shared memory, and begins with copies of the header and the voltages */
    int is_last_step;
    bool states_due;  /* the late states of the step that ended at `states_t` are still to be integrated */
    bool only_states; /* cr_all_currents does just that, at the end of a launch */
    double states_t;
    int signals; /* CR_STALLED and CR_POSTED, until the lanes next vote */
} cr_context;

#if CR_ON_GPU
extern __shared__ __align__(16) double cr_shared[];
CR_IN_FIRST_PART __constant__ cr_device_state cr_bound_state;
CR_IN_FIRST_PART __constant__ double cr_device_constants[CR_CONSTANT_COUNT];
#define CR_DEVICE_STATE(c) (&cr_bound_state)
#define CR_LANE(c) ((c)->lane)
#define CR_LANE_COUNT(c) ((int32_t)blockDim.x)
#define CR_STEP_PART CR_FUNCTION
#define CR_ADD(target, amount) atomicAdd(target, amount)
#define CR_OR(target, bits) atomicOr(target, bits)
#define CR_EXCHANGE(target, value) atomicExch(target, value)
#define CR_CLAIM(target, value) (atomicCAS(target, 0, value) == 0)
#define CR_PEEK(source) cr_peek_at(source)
#define CR_FENCE() __threadfence()

template <typename T> CR_FUNCTION T cr_peek_at(const T *source)
{
    return *(const volatile T *)source;
}
#else
#define CR_DEVICE_STATE(c) ((c)->state)
#define CR_LANE(c) (CR_LANES ? (c)->lane : 0)
#define CR_LANE_COUNT(c) (CR_LANES ? (c)->fibre->lanes : 1)
#define CR_STEP_PART CR_OUTLINED /* small functions compile faster */
#define CR_ADD(target, amount) __atomic_fetch_add(target, amount, __ATOMIC_RELAXED)
#define CR_OR(target, bits) __atomic_fetch_or(target, bits, __ATOMIC_RELAXED)
#define CR_EXCHANGE(target, value) __atomic_exchange_n(target, value, __ATOMIC_RELAXED)
#define CR_CLAIM(target, value) __sync_bool_compare_and_swap(target, 0, value)
#define CR_PEEK(source) __atomic_load_n(source, __ATOMIC_RELAXED)
#define CR_FENCE() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif

/* A program may be compiled in CR_PARTS parts, of which this is CR_PART. Each mechanism's loops have a place
 * from 0 to 999, and the step has the place 0. A CR_CALLEE is inlined only if the program is whole. */
#ifdef CR_PARTS
#define CR_HOLDS(place) ((place)*CR_PARTS / 1000 == CR_PART)
#if CR_ON_GPU
#define CR_LOOP __device__ __noinline__
#else
#define CR_LOOP __attribute__((visibility("hidden")))
#endif
#define CR_CALLEE CR_LOOP
#else
#define CR_HOLDS(place) 1
#define CR_LOOP CR_STEP_PART
#define CR_CALLEE CR_FUNCTION
#endif

/* The prebuilt step fuses multiplications and additions, so it has the bits only of code that does too. */
#if CR_SUITS_PREBUILT_STEP && defined(CR_FAST_COMPILE) && defined(__AVX2__) && defined(__FMA__)
#define CR_USES_PREBUILT_STEP 1
#else
#define CR_USES_PREBUILT_STEP 0
#endif

#if CR_ON_GPU && CR_CONSTANT_MEMORY
#define CR_CONSTANTS(c) cr_device_constants
#else
#define CR_CONSTANTS(c) (CR_DEVICE_STATE(c)->constants)
#endif

#define CR_REPLICA(c) (CR_REPLICAS ? (c)->replica : 0)
#define CR_REPLICA_SHARED_VALUES(c)                                                                          \
    (CR_REPLICA_SHARED_CABLE ? CR_DEVICE_STATE(c)->replica_shared : (c)->values)
#define CR_CAPACITANCES(c)                                                                                   \
    ((CR_REPLICA_SHARED_CM ? CR_DEVICE_STATE(c)->replica_shared : (c)->values) + (c)->tile->cm)

/* The present replica's part of an array of cr_device_state. */
#define CR_OWN(c, array, stride)                                                                             \
    (CR_DEVICE_STATE(c)->array + (int64_t)CR_REPLICA(c) * CR_DEVICE_STATE(c)->stride)
#define CR_OWN_VALUES(c) CR_OWN(c, values, value_stride)
#define CR_OWN_WEIGHTS(c) CR_OWN(c, values, weight_stride)
#define CR_OWN_QUEUES(c) CR_OWN(c, queues, queue_count)
#define CR_OWN_PLAY_RECORDS(c) CR_OWN(c, play_records, play_record_count)

/* Shares a range out among the lanes, or among those of the first warp if it is at most CR_WARP_LANES long.
 * The emulated warp is one lane. */
#if CR_ON_GPU
#define CR_ROLLED _Pragma("unroll 1")
#define CR_UNROLLED _Pragma("unroll")
#define CR_WARP CR_WARP_LANES
#define CR_EACH_IN_WARP(c, k, first, end) if (int32_t k = (first) + CR_LANE(c); k < (end))
#define cr_warp_barrier() __syncwarp()
#else
#define CR_ROLLED
#define CR_UNROLLED _Pragma("GCC unroll 16")
#define CR_WARP 1
#define CR_EACH_IN_WARP(c, k, first, end) for (int32_t k = (first); k < (end); k++)
#define cr_warp_barrier() ((void)0)
#endif
#define CR_EACH_FROM(c, k, first, end)                                                                       \
    CR_ROLLED                                                                                                \
    for (int32_t k = (first) + CR_LANE(c), k##_end = (end); k < k##_end; k += CR_LANE_COUNT(c))
#define CR_EACH(c, k, count) CR_EACH_FROM (c, k, 0, count)

/* Visits first + k for k below a padded count, in any order. The lane that gets an index is the same in every
 * such loop, so they need no barrier between them. The number of lanes is a power of two. */
#if CR_LANES
#define CR_EACH_OWNED(c, k, first, count)                                                                    \
    CR_ROLLED                                                                                                \
    for (int32_t k = (CR_LANE(c) - (first)) & (CR_LANE_COUNT(c) - 1); k < (count); k += CR_LANE_COUNT(c))
#else
#define CR_EACH_OWNED(c, k, first, count)                                                                    \
    _Pragma("omp simd") for (int64_t k = 0; k < (int64_t)((uint32_t)(count) / CR_VECTOR) * CR_VECTOR; k++)
#endif

CR_FUNCTION bool cr_only_states(const cr_context *c)
{
    return CR_LATE_STATES && c->only_states;
}

/* Waits for the tile's other lanes. True if any of them voted true. */
CR_FUNCTION int cr_vote(const cr_context *c, int vote)
{
#if CR_ON_GPU
    return __syncthreads_or(vote);
#else
    return CR_LANES ? c->fibre->barrier(c->fibre, vote) : vote;
#endif
}

CR_FUNCTION void cr_barrier(const cr_context *c)
{
#if CR_ON_GPU
    __syncthreads();
#else
    cr_vote(c, 0);
#endif
}

/* Hides how a pointer was computed, so that a GPU's compiler does not sum its parts again, in 64 bits, at
 * every use. */
CR_FUNCTION double *cr_opaque_pointer(double *global)
{
#if CR_ON_GPU
    asm("" : "+l"(global));
    __builtin_assume(__isGlobal(global));
#endif
    return global;
}

/* A value that all lanes share. Passing it through a shuffle tells a GPU's compiler so, which then branches
 * on it without providing for divergence, and does not compute it again at every use. */
CR_FUNCTION int cr_uniform(int value)
{
#if CR_ON_GPU
    return __shfl_sync(~0U, value, 0);
#else
    return value;
#endif
}

/* Derives the rest of the context from the header. A GPU does so again for each phase, which is cheaper than
 * holding it in registers that would be spilled. The workspace is as large as cr_workspace_size says. */
CR_FUNCTION void cr_recompute_pointers(cr_context *c)
{
    const cr_tile *tile = c->tile;
    int32_t node_count = tile->node_count;
#if CR_ON_GPU
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(c->lane));
#else
    c->lane = c->fibre->lane;
#endif
    c->tables = CR_DEVICE_STATE(c)->tables + tile->tables;
    c->values = cr_opaque_pointer(CR_OWN_VALUES(c) + tile->values);
    CR_LAY_OUT_WORKSPACE(c, tile, node_count, CR_I_MEMBRANE, c->values + tile->v);
}

CR_FUNCTION void cr_refresh(cr_context *c)
{
    if (CR_ON_GPU)
        cr_recompute_pointers(c);
}

/* Rare work goes into outlined functions, whose code and registers stay out of the step's way. On a GPU such
 * a function gets no pointer to the context, which would force the context into memory. It takes CR_CALLER,
 * rebuilds a context with CR_RESUME, and returns its signals. */
#if CR_ON_GPU
#define CR_CALLER const cr_launch *launch, const cr_tile *tile, double *workspace, double t
#define CR_CALL(c) (c)->launch, (c)->tile, (c)->workspace, (c)->t
#define CR_RESUME(c)                                                                                         \
    cr_context own = cr_resumed(launch, tile, workspace, t);                                                 \
    cr_context *c = &own

CR_FUNCTION cr_context cr_resumed(CR_CALLER)
{
    cr_context c = {};
    c.launch = launch;
    c.tile = tile;
    c.workspace = workspace;
    c.resident = !CR_LARGE_TILES || (const void *)tile == workspace;
    c.t = t;
    c.tile_index = launch->first_tile + (int32_t)blockIdx.x;
    c.replica = CR_REPLICAS ? c.tile_index % CR_DEVICE_STATE(&c)->replica_count : 0;
    c.serving = -1;
    c.is_last_step = 1;
    if (!CR_LARGE_TILES) {
        c.workspace = cr_in_shared(cr_shared);
        c.tile = (const cr_tile *)c.workspace;
    }
    cr_recompute_pointers(&c);
    return c;
}
#else
#define CR_CALLER cr_context *c
#define CR_CALL(c) (c)
#define CR_RESUME(c) ((void)0)
#endif

#define CR_TABLE(c, type, offset) ((const type *)((c)->tables + (offset)))
#define CR_HEADER(c, type, offset) ((const type *)((const int32_t *)(c)->tile + (offset)))

CR_FUNCTION const cr_range *cr_range_of(const cr_context *c, int32_t mechanism)
{
    return (const cr_range *)(c->tile + 1) + mechanism;
}

CR_FUNCTION double *cr_address(const cr_context *c, cr_value_offset value_offset)
{
    return value_offset < 0 ? c->v + (-1 - value_offset) : CR_OWN_VALUES(c) + value_offset;
}

CR_FUNCTION double cr_read(const cr_context *c, cr_value_offset value_offset)
{
    return value_offset == CR_OFFSET_TIME ? c->t : *cr_address(c, value_offset);
}

/* Stops the run: later launches do nothing until the host has dealt with `reasons`. */
CR_FUNCTION void cr_stop(const cr_device_state *state, const cr_launch *launch, uint32_t reasons)
{
    CR_OR(&state->status->stop_reasons, reasons);
    CR_EXCHANGE(&state->status->stopped_launch, launch->serial);
}

CR_FUNCTION bool cr_is_stopped(const cr_device_state *state, const cr_launch *launch)
{
    uint32_t stopped = CR_PEEK(&state->status->stopped_launch);
    return stopped != 0 && stopped < launch->serial;
}

/* Leaves the present phase unfinished, to be run again once a buffer has grown. */
CR_FUNCTION void cr_stall(cr_context *c, uint32_t reasons)
{
    cr_stop(CR_DEVICE_STATE(c), c->launch, reasons);
    c->signals |= CR_STALLED;
}

/* Whether this launch is to pass over a tile, since its replica has ended. */
CR_FUNCTION bool cr_is_retired(const cr_device_state *state, const cr_launch *launch, int32_t tile)
{
    return CR_REPLICAS && launch->until > state->replicas[tile % state->replica_count].last_until;
}

/* Records a fault, unless an earlier one has been recorded, and stops the run or else an isolated replica.
 * The replica's other tiles finish this launch, so that its results are whole up to the fault. */
CR_FUNCTION void cr_report(cr_context *c, cr_fault fault, int32_t mechanism, int32_t instance, int32_t node,
                           double t)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    bool isolated = CR_REPLICAS && state->isolates_replicas && !c->launch->instance_count;
    cr_fault_record *record = isolated ? &state->replicas[c->replica].fault : &state->status->fault;
    if (CR_CLAIM(&record->kind, (int32_t)fault)) {
        record->tile = c->tile_index;
        record->mechanism = mechanism;
        record->instance = instance;
        record->node = node;
        record->time = t;
        if (isolated)
            state->replicas[c->replica].last_until = c->launch->until;
    }
    if (isolated)
        c->signals |= CR_STALLED;
    else
        cr_stall(c, 0);
}

#endif
