/* The ranks that share a GPU. The first is their leader, and has a channel to each, itself included. */
#pragma once

#include "coreengine/base/channel.h"
#include "coreengine/base/digest.h"
#include "coreengine/comm/exchange.h"

typedef struct {
    int size; /* 0 on all ranks if none shares its GPU, or if one has none */
    cr_channel *to_leader;
    /* Only a leader has these. */
    cr_channel **to_members; /* in the order of their ranks; from malloc */
    cr_exchange *leaders;
} cr_gpu_group;

/* Collective. Ranks with the same `gpu` form a group; it is zero for a rank without one. The caller releases
 * the group, also after a failure. */
cr_status cr_gpu_group_form(const cr_exchange *exchange, cr_digest gpu, cr_gpu_group *group, cr_error *err);

/* Closes whatever the group still has. */
void cr_gpu_group_release(cr_gpu_group *group);
