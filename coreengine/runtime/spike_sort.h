/* Sorts spikes into the order in which they are reported. */
#pragma once

#include "coreengine/engine.h"
#include "coreengine/kernel/layout.h"

/* The sending that follows an entry of the log, or NULL. */
static inline const cr_sending *cr_logged_sending(const cr_logged_spike *spike)
{
    return spike->origin == CR_SENDING_FOLLOWS ? (const cr_sending *)(spike + 1) : NULL;
}

/* The entries of the log that a spike takes. */
static inline size_t cr_logged_length(const cr_logged_spike *spike)
{
    return cr_logged_sending(spike) ? 1 + CR_SENDING_ENTRIES : 1;
}

/* Appends the spikes in `length` entries of the log to the *count `spikes`, with turns after *turn. False if
 * there is no memory. */
bool cr_spikes_from_log(const cr_model *model, const cr_logged_spike *log, size_t length, int64_t *turn,
                        cr_spike *spikes, size_t *count);

/* Sorts by time, then gid; spikes without a gid come first, by source. False if there is no memory. */
bool cr_spikes_sort(cr_spike *spikes, size_t count);
