/* What the ranks of a job tell each other: spikes, the values at gap junctions, and failures.
 *
 * Every message starts with the sender's status, so a rank that fails need not know which message the others
 * expect next: it sends that status instead, and all stop. */
#pragma once

#include "coreengine/base/containers.h"
#include "coreengine/engine.h"
#include "coreengine/plan/plan.h"

typedef struct {
    const cr_exchange *exchange; /* NULL for a single rank */
    cr_arena arena;
    const void **messages;
    size_t *sizes;
    cr_map externals; /* from a gid elsewhere to its source here */
    cr_transfer_map transfers;
    double *transfer_values; /* per slot of `transfers` */
    int32_t interval;        /* steps between two exchanges of spikes */
    bool overlaps;           /* an exchange may take the whole of the next interval */
    bool under_way;
    bool broken; /* a failure has been sent or seen, so no more messages follow */
    bool others_failed, disagree;
} cr_spike_exchange;

/* Collective: matches gap junctions, reads their sources' present values, and settles the interval, which
 * will be at most `longest`. `so_far` is this rank's status; if it is a failure `model` is not read. */
cr_status cr_spike_exchange_connect(cr_spike_exchange *ranks, const cr_exchange *exchange,
                                    const cr_model *model, int32_t longest, cr_status so_far, cr_error *err);
void cr_spike_exchange_release(cr_spike_exchange *ranks);

/* Starts an exchange of spikes. Sends the logged spikes that have a gid, and whether it asks all ranks to
 * stop. */
cr_status cr_spike_exchange_send(cr_spike_exchange *ranks, const cr_model *model, const cr_logged_spike *log,
                                 size_t length, bool stop, cr_error *err);

/* Ends the exchange of spikes. Returns, in `arena`, the other ranks' spikes that have targets here, and sets
 * *stop if any rank asked to stop. */
cr_status cr_spike_exchange_receive(cr_spike_exchange *ranks, const cr_plan *plan, cr_arena *arena,
                                    cr_pending_spike **pending_spikes, size_t *count, bool *stop,
                                    cr_error *err);

/* Exchanges the values at gap junctions. Sends this rank's `own_count` slots of transfer_values, and fills in
 * all the others. */
cr_status cr_spike_exchange_swap_transfers(cr_spike_exchange *ranks, int32_t own_count, cr_error *err);

/* Collective: ends a series of messages with the same kind of result on all ranks. `expected` says whether
 * the others would still be waiting for a message. */
cr_status cr_spike_exchange_conclude(cr_spike_exchange *ranks, cr_status status, bool expected,
                                     cr_error *err);
