/* Gap junctions. A tile exports its sources after a step's voltages, and imports its targets before the
 * states. If all coupled tiles run at once, they wait for each other in between, within the launch. Otherwise
 * the host ends a launch there. */
#ifndef CR_TRANSFERS_H
#define CR_TRANSFERS_H

#include "coreengine/kernel/context.h"

/* How often a tile looks for its peers before it gives up: some 50 ms on a GPU, where another program may
 * keep them from running. The CPU runs one tile after another. */
enum { CR_MAX_POLLS = CR_ON_GPU ? 1 << 16 : 1 };

/* The buffer for a step. Steps use its two halves in turn, since a tile may export before another has
 * imported. */
CR_FUNCTION double *cr_transfers(const cr_context *c, int64_t step)
{
    return CR_DEVICE_STATE(c)->transfers +
           (2 * CR_REPLICA(c) + (step & 1)) * CR_DEVICE_STATE(c)->transfer_count;
}

CR_FUNCTION bool cr_waits_for_peers(const cr_context *c)
{
    return CR_TRANSFERS && CR_DEVICE_STATE(c)->waiting_tiles && cr_is_coupled(c->tile);
}

CR_FUNCTION void cr_export(cr_context *c, int64_t step)
{
    if (CR_TRANSFERS && c->tile->export_count) {
        const cr_link *links = CR_TABLE(c, cr_link, c->tile->exports);
        CR_EACH (c, k, c->tile->export_count)
            cr_transfers(c, step)[links[k].slot] = *cr_address(c, links[k].value_offset);
        cr_barrier(c);
    }
    if (cr_waits_for_peers(c) && CR_LANE(c) == 0) {
        CR_FENCE();
        CR_ADD(&CR_DEVICE_STATE(c)->status->exports, (uint64_t)1);
    }
}

/* Waits until all coupled tiles have exported a step. False if the launch has to stop first. */
CR_FUNCTION bool cr_await_peers(cr_context *c, int64_t step)
{
    if (!cr_waits_for_peers(c))
        return true;
    const cr_device_state *state = CR_DEVICE_STATE(c);
    uint64_t wanted = (uint64_t)state->waiting_tiles * (uint64_t)(step + 1);
    bool missing = CR_LANE(c) == 0;
    CR_ROLLED
    for (int32_t polls = 1; missing && (missing = CR_PEEK(&state->status->exports) < wanted); polls++) {
        if (CR_PEEK(&state->status->stopped_launch))
            break;
        if (polls == CR_MAX_POLLS)
            cr_stop(state, c->launch, CR_PEERS_ABSENT);
    }
    if (CR_LANE(c) == 0)
        CR_FENCE();
    return !cr_vote(c, missing);
}

CR_FUNCTION void cr_import(cr_context *c, int64_t step)
{
    if (CR_TRANSFERS && c->tile->import_count) {
        const cr_link *links = CR_TABLE(c, cr_link, c->tile->imports);
        const volatile double *exported = cr_transfers(c, step);
        CR_EACH (c, k, c->tile->import_count)
            *cr_address(c, links[k].value_offset) = exported[links[k].slot];
        cr_barrier(c);
    }
}

#endif
