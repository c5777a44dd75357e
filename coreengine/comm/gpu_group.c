#include "coreengine/comm/gpu_group.h"

#include "coreengine/base/atomic_file.h"
#include "coreengine/comm/collective.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    cr_digest gpu;
    uint64_t name; /* that the rank listens under, should it be a leader */
} card;

static bool same_gpu(const card *a, const card *b)
{
    return memcmp(&a->gpu, &b->gpu, sizeof a->gpu) == 0;
}

static int by_gpu(const void *left, const void *right)
{
    return memcmp(&((const card *)left)->gpu, &((const card *)right)->gpu, sizeof(cr_digest));
}

/* Sorts the cards. */
static bool are_groups_needed(card *cards, size_t count)
{
    qsort(cards, count, sizeof *cards, by_gpu);
    bool any_share = false;
    for (size_t k = 1; k < count; k++)
        any_share |= same_gpu(&cards[k - 1], &cards[k]);
    return any_share && !same_gpu(cards, &(card){0});
}

static cr_status unreachable(cr_error *err)
{
    return cr_error_set(err, CR_ERR_IO, "the ranks cannot reach each other by a local socket: %m");
}

static cr_status join(uint64_t name, int place, cr_gpu_group *group, cr_error *err)
{
    if (!(group->to_leader = cr_channel_connect(name)))
        return unreachable(err);
    CR_SEND(group->to_leader, place);
    cr_channel_flush(group->to_leader);
    return cr_channel_check(group->to_leader, err);
}

static cr_status admit(int listener, cr_gpu_group *group, cr_error *err)
{
    if (!(group->to_members = calloc((size_t)group->size, sizeof(cr_channel *))))
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the ranks that share the GPU");
    for (int admitted = 0, place; admitted < group->size; admitted++) {
        cr_channel *channel = cr_channel_accept(listener);
        if (!channel)
            return unreachable(err);
        CR_RECEIVE(channel, place);
        if (cr_channel_is_broken(channel) || place < 0 || place >= group->size || group->to_members[place]) {
            cr_channel_close(channel);
            return cr_error_set(err, CR_ERR_IO, "a process that is not a rank has connected to their socket");
        }
        group->to_members[place] = channel;
    }
    return CR_OK;
}

static cr_status connect_all(const cr_exchange *exchange, uint64_t name, int place, int listener,
                             cr_gpu_group *group, cr_error *err)
{
    bool leads = place == 0;
    CR_TRY(cr_exchange_agree(exchange, leads && listener < 0 ? unreachable(err) : CR_OK, err));
    CR_TRY(cr_exchange_agree(exchange, join(name, place, group, err), err));
    CR_TRY(cr_exchange_agree(exchange, leads ? admit(listener, group, err) : CR_OK, err));
    return cr_exchange_agree(exchange, exchange->split(exchange->context, leads, &group->leaders, err), err);
}

cr_status cr_gpu_group_form(const cr_exchange *exchange, cr_digest gpu, cr_gpu_group *group, cr_error *err)
{
    *group = (cr_gpu_group){0};
    CR_SCRATCH(scratch);
    const card own = {gpu, cr_unique_number()};
    void *gathered = NULL;
    size_t count = 0;
    CR_TRY(cr_gather(exchange, &scratch, &own, 1, sizeof own, &gathered, &count, err));
    card *cards = gathered;
    uint64_t name = 0;
    int size = 0, place = 0;
    for (int rank = 0; rank < exchange->size; rank++) {
        if (!same_gpu(&cards[rank], &own))
            continue;
        name = size ? name : cards[rank].name;
        place += rank < exchange->rank;
        size++;
    }
    if (!are_groups_needed(cards, count))
        return CR_OK;
    group->size = size;
    int listener = place == 0 ? cr_channel_listen(name) : -1;
    cr_status status = connect_all(exchange, name, place, listener, group, err);
    if (listener >= 0)
        close(listener);
    return status;
}

void cr_gpu_group_release(cr_gpu_group *group)
{
    cr_channel_close(group->to_leader);
    for (int k = 0; group->to_members && k < group->size; k++)
        cr_channel_close(group->to_members[k]);
    free((void *)group->to_members);
    if (group->leaders)
        group->leaders->close(group->leaders);
    *group = (cr_gpu_group){0};
}
