/* The functions that the host launches. It is the last part of a generated program. */
#ifndef CR_ENTRY_H
#define CR_ENTRY_H

#include "coreengine/kernel/step.h"
#if CR_ADJOINT
#include "coreengine/kernel/adjoint_step.h"
#endif

/* Sets up the context for a tile. The workspace may be NULL for launches that need none. */
CR_FUNCTION void cr_enter(cr_context *c, int32_t tile, double *workspace)
{
    const cr_device_state *state = CR_DEVICE_STATE(c);
    c->tile_index = tile;
    c->replica = CR_REPLICAS ? tile % state->replica_count : 0;
    c->tile = (const cr_tile *)(state->tables +
                                state->tile_tables[CR_REPLICAS ? tile / state->replica_count : tile]);
    c->workspace = workspace;
    c->resident = false;
    cr_recompute_pointers(c);
    c->t = state->clocks[tile].t;
    c->horizon = -CR_NEVER;
    c->serving = -1;
    c->sender = NULL;
    c->is_last_step = 1;
    c->signals = 0;
    c->states_due = c->only_states = false;
}

CR_FUNCTION void cr_run_tile(cr_context *c, int32_t tile, double *workspace, bool resident)
{
    if (cr_is_stopped(CR_DEVICE_STATE(c), c->launch) || cr_is_retired(CR_DEVICE_STATE(c), c->launch, tile))
        return;
    cr_enter(c, tile, workspace);
    if (resident) {
        int32_t header_size = c->tile->header_words / 2;
        CR_EACH (c, k, header_size)
            memcpy(workspace + k, __builtin_assume_aligned(c->tables + 2 * k, sizeof(double)),
                   sizeof(double));
        CR_EACH (c, n, c->tile->node_count)
            workspace[header_size + n] = c->v[n];
        c->tile = (const cr_tile *)workspace;
        c->resident = true;
        cr_barrier(c);
        cr_recompute_pointers(c);
    }
    if (c->launch->kind == CR_LAUNCH_ADVANCE)
        cr_advance(c);
#if CR_ADJOINT
    else if (c->launch->kind == CR_LAUNCH_REVERSE)
        cr_reverse(c);
#endif
#if CR_INITIAL
    else if (c->launch->kind == CR_LAUNCH_START)
        cr_start(c);
    else
        cr_settle(c);
#endif
    if (resident) {
        cr_barrier(c);
        cr_recompute_pointers(c);
        CR_EACH (c, n, c->tile->node_count)
            c->values[c->tile->v + n] = c->v[n];
    }
}

CR_FUNCTION void cr_copy_listed_value(const cr_device_state *state, const cr_launch *launch, int64_t k)
{
    if (launch->kind == CR_LAUNCH_GATHER)
        launch->doubles[k] = state->values[launch->offsets[k]];
    else
        state->values[launch->offsets[k]] = launch->doubles[k];
}

CR_FUNCTION void cr_visit_tile(cr_context *c, int32_t tile)
{
    if (cr_is_stopped(CR_DEVICE_STATE(c), c->launch))
        return;
    cr_enter(c, tile, NULL);
    if (c->launch->kind == CR_LAUNCH_PEEK)
        cr_peek(c);
    else
        cr_all_prepare_instance(c);
}

CR_FUNCTION void cr_visit_instances(cr_context *c)
{
    const cr_launch *launch = c->launch;
    int at[2] = {0, 0}; /* doubles, ints */
    for (int32_t k = 0; k < launch->instance_count; k++) {
        cr_located located = launch->instances[k];
        cr_enter(c, located.tile, NULL);
        cr_visit_one(c, located.instance, located.node, at);
        for (int kind = 0; CR_REPLICAS && kind < 2; kind++)
            CR_DEVICE_STATE(c)->opaque_ends[2 * c->replica + kind] = at[kind];
    }
    CR_DEVICE_STATE(c)->status->opaque_doubles = at[0];
    CR_DEVICE_STATE(c)->status->opaque_ints = at[1];
}

#if CR_ON_GPU

#define CR_MAX_LANES 512
#define CR_KERNEL extern "C" __global__ void

/* Lets a kernel point to its argument without making a copy of it. */
#if __CUDA_ARCH__ >= 700 && __CUDACC_VER_MAJOR__ >= 12
#define CR_ARGUMENT const __grid_constant__
#else
#define CR_ARGUMENT const
#endif

#if CR_RESIDENT_TILES
CR_KERNEL __launch_bounds__(CR_MAX_LANES, 1) cr_resident_tiles(CR_ARGUMENT cr_launch launch)
{
    cr_context c;
    c.launch = &launch;
    cr_share_powers();
    cr_run_tile(&c, launch.first_tile + blockIdx.x, cr_in_shared(cr_shared), true);
}
#endif

#if CR_LARGE_TILES
CR_KERNEL __launch_bounds__(CR_MAX_LANES, 1) cr_large_tiles(CR_ARGUMENT cr_launch launch)
{
    cr_context c;
    c.launch = &launch;
    cr_share_powers();
    cr_run_tile(&c, launch.first_tile + blockIdx.x, launch.workspace + blockIdx.x * launch.workspace_size,
                false);
}
#endif

CR_KERNEL cr_tile_setup(CR_ARGUMENT cr_launch launch)
{
    cr_context c;
    c.launch = &launch;
    cr_share_powers();
    cr_visit_tile(&c, blockIdx.x);
}

CR_KERNEL cr_serial_setup(CR_ARGUMENT cr_launch launch)
{
    cr_context c;
    c.launch = &launch;
    cr_share_powers();
    cr_visit_instances(&c);
}

CR_KERNEL cr_listed_values(CR_ARGUMENT cr_launch launch)
{
    int64_t k = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (k < launch.until)
        cr_copy_listed_value(&cr_bound_state, &launch, k);
}

CR_KERNEL cr_routing(CR_ARGUMENT cr_launch launch)
{
    uint32_t first = blockIdx.x * blockDim.x + threadIdx.x;
    if (cr_is_stopped(&cr_bound_state, &launch))
        return;
    if (launch.kind == CR_LAUNCH_SCAN)
        cr_scan_pending_spikes(&cr_bound_state, &launch, first, gridDim.x * blockDim.x);
    else
        cr_expand_delivery_ranges(&cr_bound_state, &launch, first, 0xffffffffU, gridDim.x * blockDim.x);
}

#else

#define CR_KERNEL __attribute__((visibility("default"))) void

/* The CPU's one entry point. For routing, `lane` is one of the threads, which take consecutive shares of the
 * events. */
CR_KERNEL cr_cpu_kernel(const cr_device_state *state, const cr_launch *launch, cr_lane *lane)
{
    cr_context c = {.state = state, .launch = launch, .fibre = lane};
    uint32_t share = (uint32_t)lane->lane;
    uint32_t shares = (uint32_t)lane->lanes;
    switch (launch->kind) {
    case CR_LAUNCH_SCAN:
        cr_scan_pending_spikes(state, launch, share, shares);
        break;
    case CR_LAUNCH_EXPAND: {
        uint32_t size = (uint32_t)(state->status->window[launch->parity].per_window_count / shares + 1);
        if (CR_LANES)
            cr_expand_delivery_ranges(state, launch, share, 0xffffffffU, shares);
        else
            cr_expand_delivery_ranges(state, launch, share * size, (share + 1) * size, 1);
        break;
    }
    case CR_LAUNCH_GATHER:
    case CR_LAUNCH_SCATTER:
        for (int64_t k = 0; k < launch->until; k++)
            cr_copy_listed_value(state, launch, k);
        break;
    case CR_LAUNCH_PEEK:
    case CR_LAUNCH_PREPARE_INSTANCES:
        cr_visit_tile(&c, lane->block);
        break;
    case CR_LAUNCH_PREPARE_MECHANISM:
    case CR_LAUNCH_OPAQUE_READ:
    case CR_LAUNCH_OPAQUE_WRITE:
        cr_visit_instances(&c);
        break;
    default:
        cr_run_tile(&c, lane->block, lane->workspace, CR_LANES && !launch->workspace_size);
    }
}

#endif

#endif
