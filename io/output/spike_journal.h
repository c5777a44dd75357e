/* The spikes of a checkpoint. The index holds the latest. A run that saves again moves the earlier ones to a
 * journal beside it, so that it writes each spike only a few times. */
#pragma once

#include "io/output/spike_log.h"

typedef struct {
    char file[32];
    int64_t count;
    uint64_t checksum;
    cr_timed_gid last;
} cr_spike_journal;

cr_spike_journal cr_spike_journal_of(cr_h5 *index); /* with a count of 0 if the checkpoint has none */

/* Appends whole batches of the log's spikes that are earlier than `time` (ms). `journal` is that of this
 * run's last checkpoint in `directory`, and `token` is in the names of the run's files. */
cr_status cr_spike_journal_extend(cr_spike_journal *journal, const cr_spike_log *log, double time,
                                  const char *directory, uint64_t token, cr_error *err);

/* Saves the rest of the log in the index, and names the journal there; and reads both back. */
void cr_spike_journal_save(const cr_spike_journal *journal, const cr_spike_log *log, cr_h5 *index);
void cr_spike_journal_load(cr_spike_log *log, cr_h5 *index, const char *directory);
