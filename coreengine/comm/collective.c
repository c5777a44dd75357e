/* Gathers items from all ranks into one array. */
#include "coreengine/comm/collective.h"

#include <string.h>

cr_status cr_gather(const cr_exchange *exchange, cr_arena *arena, const void *mine, size_t count, size_t size,
                    void **all, size_t *total, cr_error *err)
{
    int ranks = cr_rank_count(exchange);
    const void *messages[ranks];
    size_t bytes[ranks];
    messages[0] = mine;
    bytes[0] = count * size;
    if (exchange) {
        CR_TRY(exchange->gather_begin(exchange->context, mine, count * size, err));
        CR_TRY(exchange->gather_end(exchange->context, messages, bytes, err));
    }
    size_t sum = 0;
    for (int r = 0; r < ranks; r++)
        sum += bytes[r];
    char *joined = CR_NEW(arena, char, sum);
    *all = joined;
    *total = sum / size;
    for (int r = 0; joined && r < ranks; joined += bytes[r++])
        if (bytes[r])
            memcpy(joined, messages[r], bytes[r]);
    return cr_exchange_agree(exchange, cr_arena_check(arena, "data from other ranks", err), err);
}

cr_status cr_allreduce_min(const cr_exchange *exchange, int64_t *values, size_t count, cr_error *err)
{
    if (!exchange)
        return CR_OK;
    CR_SCRATCH(arena);
    void *all = NULL;
    size_t total = 0;
    CR_TRY(cr_gather(exchange, &arena, values, count, sizeof *values, &all, &total, err));
    for (size_t k = 0; k < total; k++)
        if (((int64_t *)all)[k] < values[k % count])
            values[k % count] = ((int64_t *)all)[k];
    return CR_OK;
}
