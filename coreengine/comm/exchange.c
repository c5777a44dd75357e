/* Lets the ranks agree on success or failure. */
#include "coreengine/comm/exchange.h"

#include <string.h>

/* Gathers every rank's status: a rank that succeeded sends nothing, and one that failed sends its message. */
cr_status cr_exchange_agree(const cr_exchange *exchange, cr_status status, cr_error *err)
{
    if (!exchange)
        return status;
    /* On the stack, since a rank that has run out of memory must still take part. */
    const void *messages[exchange->size];
    size_t bytes[exchange->size];
    cr_error trouble;
    size_t length = status == CR_OK ? 0 : strlen(err->message) + 1;
    if (exchange->gather_begin(exchange->context, err->message, length, &trouble) != CR_OK ||
        exchange->gather_end(exchange->context, messages, bytes, &trouble) != CR_OK)
        return status != CR_OK ? status : cr_error_set(err, trouble.status, "%s", trouble.message);
    for (int rank = 0; rank < exchange->size; rank++) {
        if (!bytes[rank])
            continue;
        if (rank == exchange->rank)
            return status;
        return cr_error_set(err, CR_ERR_EXCHANGE, "rank %d: %.*s", rank, (int)bytes[rank],
                            (const char *)messages[rank]);
    }
    return CR_OK;
}
