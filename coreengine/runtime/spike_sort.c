/* Puts spikes in order. That of time is found by radix, since a GPU makes them faster than qsort orders them.
 */
#include "coreengine/runtime/spike_sort.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 4, KEY_BYTES = 12, BYTE_VALUES = 256 };

/* A byte of the spike's key, counted from the least significant: the gid or source, then the time. */
static inline unsigned key_byte(const cr_spike *spike, int index)
{
    uint64_t bits = 0;
    if (index < NAME_BYTES) {
        bits = spike->gid < 0 ? (uint32_t)spike->source : (uint32_t)spike->gid | 1U << 31;
    } else {
        memcpy(&bits, &spike->time, sizeof bits);
        bits ^= bits >> 63 ? UINT64_MAX : (uint64_t)1 << 63;
        index -= NAME_BYTES;
    }
    return bits >> 8 * index & (BYTE_VALUES - 1);
}

typedef struct {
    const cr_logged_spike *logged;
    cr_spike *spike;
} firing;

static double fired_at(const cr_logged_spike *spike)
{
    const cr_sending *sending = cr_logged_sending(spike);
    if (!sending)
        return cr_detected_at(spike->time);
    return cr_follows_watch(&sending->lineage) ? cr_tested_at(sending->sent) : sending->sent;
}

/* Where all else is equal a detector comes first, since no origin is as large as CR_SENDING_FOLLOWS. */
static int by_firing(const void *left, const void *right)
{
    const cr_logged_spike *a = ((const firing *)left)->logged, *b = ((const firing *)right)->logged;
    const cr_sending *of_a = cr_logged_sending(a), *of_b = cr_logged_sending(b);
    double sent_a = fired_at(a), sent_b = fired_at(b);
    if (sent_a != sent_b)
        return sent_a < sent_b ? -1 : 1;
    int order = of_a && of_b ? cr_lineage_compare(&of_a->lineage, &of_b->lineage)
                             : (a->origin > b->origin) - (a->origin < b->origin);
    if (order || a->source != b->source)
        return order ? order : a->source - b->source;
    return (a > b) - (a < b); /* one lane logs all of a source's spikes */
}

bool cr_spikes_from_log(const cr_model *model, const cr_logged_spike *log, size_t length, int64_t *turn,
                        cr_spike *spikes, size_t *count)
{
    cr_spike *next = spikes + *count;
    bool has_sendings = false;
    ++*turn;
    for (const cr_logged_spike *at = log; at < log + length; at += cr_logged_length(at)) {
        if (at->source < 0)
            continue;
        const cr_source *source = &model->sources[at->source % model->source_count];
        spikes[(*count)++] = (cr_spike){at->time, source->gid, at->source, *turn};
        has_sendings |= source->recorded && cr_logged_sending(at);
    }
    if (!has_sendings)
        return true;
    firing *firings = malloc(length * sizeof *firings);
    if (!firings)
        return false;
    size_t fired = 0;
    for (const cr_logged_spike *at = log; at < log + length; at += cr_logged_length(at))
        if (at->source >= 0)
            firings[fired++] = (firing){at, next++};
    qsort(firings, fired, sizeof *firings, by_firing);
    for (size_t k = 0; k < fired; k++)
        firings[k].spike->turn = ++*turn;
    free(firings);
    return true;
}

bool cr_spikes_sort(cr_spike *spikes, size_t count)
{
    if (count < 2)
        return true;
    cr_spike *spare = malloc(count * sizeof *spare);
    if (!spare)
        return false;
    cr_spike *from = spikes;
    for (int index = 0; index < KEY_BYTES; index++) {
        size_t next[BYTE_VALUES + 1] = {0};
        for (size_t k = 0; k < count; k++)
            next[key_byte(from + k, index) + 1]++;
        if (next[key_byte(from, index) + 1] == count)
            continue;
        for (int value = 1; value < BYTE_VALUES; value++)
            next[value] += next[value - 1];
        cr_spike *to = from == spikes ? spare : spikes;
        for (size_t k = 0; k < count; k++)
            to[next[key_byte(from + k, index)]++] = from[k];
        from = to;
    }
    if (from != spikes)
        memcpy(spikes, from, count * sizeof *spikes);
    free(spare);
    return true;
}
