/* What the engine needs from the other ranks of a job. Every rank makes the same calls in the same order. */
#pragma once

#include "coreengine/base/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct cr_exchange {
    void *context;
    int rank, size;
    int node_rank; /* among the ranks of this machine, which share out its GPUs */
    /* Starts to send `bytes` of `mine`, which is copied, to every rank, and may return before they arrive.
     * One gather is under way at a time. */
    cr_status (*gather_begin)(void *context, const void *mine, size_t bytes, cr_error *err);
    /* Waits for it. Rank r's message is `bytes[r]` long at `messages[r]`, aligned to 8 and valid until the
     * next gather_begin. The caller's arrays have `size` entries. */
    cr_status (*gather_end)(void *context, const void **messages, size_t *bytes, cr_error *err);
    /* Collective: an exchange among the ranks that join, and NULL for the others. It is ended by its `close`,
     * and cannot be split again. Both may be NULL. */
    cr_status (*split)(void *context, bool joins, struct cr_exchange **out, cr_error *err);
    void (*close)(struct cr_exchange *self);
} cr_exchange;

/* Collective. If any rank passes a failure, all return one: the lowest failing rank keeps its own, and the
 * others get CR_ERR_EXCHANGE with its message. With `exchange` NULL it returns `status`. */
cr_status cr_exchange_agree(const cr_exchange *exchange, cr_status status, cr_error *err);
