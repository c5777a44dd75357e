#include "io/output/spike_journal.h"

#include "io/report/journal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { BATCH = 4096, WORDS = sizeof(cr_timed_gid) / 4 };

static const char group[] = "results/earlier_spikes";

cr_spike_journal cr_spike_journal_of(cr_h5 *index)
{
    cr_spike_journal journal = {0};
    if (!cr_h5_has(index, group))
        return journal;
    const char *file = cr_h5_string(index, &index->arena, group, "file");
    if (strchr(file, '/') || strlen(file) >= sizeof journal.file)
        cr_h5_fail(index, group, "attribute file must name a file in the checkpoint's own directory");
    snprintf(journal.file, sizeof journal.file, "%s", file);
    journal.count = cr_h5_integer(index, group, "count", 1, INT64_MAX / 32);
    journal.checksum = (uint64_t)cr_h5_integer(index, group, "checksum", INT64_MIN, INT64_MAX);
    journal.last = (cr_timed_gid){cr_h5_real(index, group, "last_time"),
                                  cr_h5_integer(index, group, "last_gid", 0, INT32_MAX)};
    return journal;
}

static cr_status append_batches(cr_spike_journal *journal, cr_journal *file, const cr_spike_log *log,
                                double time, cr_error *err)
{
    for (; log->count - journal->count >= BATCH; journal->count += BATCH) {
        cr_timed_gid spikes[BATCH];
        CR_TRY(cr_spike_log_read(log, journal->count, BATCH, spikes, err));
        if (spikes[BATCH - 1].time >= time)
            break;
        if (!file->file)
            CR_TRY(cr_journal_reopen(file, WORDS * journal->count, journal->checksum, err));
        CR_TRY(cr_journal_append(file, spikes, (size_t)WORDS * BATCH, err));
        journal->checksum = file->checksum;
        journal->last = spikes[BATCH - 1];
    }
    return file->file ? cr_journal_sync(file, err) : CR_OK;
}

cr_status cr_spike_journal_extend(cr_spike_journal *journal, const cr_spike_log *log, double time,
                                  const char *directory, uint64_t token, cr_error *err)
{
    cr_timed_gid last = journal->last;
    if (journal->count)
        CR_TRY(cr_spike_log_read(log, journal->count - 1, 1, &last, err));
    if (cr_spike_order(&last, &journal->last) != 0) { /* a new spike has been sorted in among them */
        *journal = (cr_spike_journal){0};
        return CR_OK;
    }
    cr_journal file = {0};
    snprintf(journal->file, sizeof journal->file, "spikes-%016" PRIx64, token);
    CR_TRY(cr_path_build(&file.path, err, "%s/%s", directory, journal->file));
    cr_status status = append_batches(journal, &file, log, time, err);
    cr_journal_close(&file);
    return status;
}

void cr_spike_journal_save(const cr_spike_journal *journal, const cr_spike_log *log, cr_h5 *index)
{
    cr_spike_log_save(log, journal->count, index, "results/spikes", 0, INT64_MAX);
    if (!journal->count)
        return;
    cr_h5_group(index, group);
    cr_h5_set_string(index, group, "file", journal->file);
    cr_h5_set_integer(index, group, "count", journal->count);
    cr_h5_set_integer(index, group, "checksum", (int64_t)journal->checksum);
    cr_h5_set_real(index, group, "last_time", journal->last.time);
    cr_h5_set_integer(index, group, "last_gid", journal->last.gid);
}

static cr_status read_batches(const cr_spike_journal *journal, cr_journal *file, cr_spike_log *log,
                              cr_error *err)
{
    CR_TRY(cr_journal_open(file, false, err));
    for (int64_t left = journal->count; left > 0; left -= BATCH) {
        cr_timed_gid spikes[BATCH];
        size_t count = left < BATCH ? (size_t)left : BATCH;
        CR_TRY(cr_journal_read(file, spikes, WORDS * count, err));
        for (size_t k = 0; k < count; k++)
            if (!isfinite(spikes[k].time) || spikes[k].gid < 0 || spikes[k].gid > INT32_MAX)
                return cr_error_set(err, CR_ERR_INPUT, "%s: is damaged: it holds what is no spike",
                                    file->path.text);
        CR_TRY(cr_spike_log_append(log, spikes, count, err));
    }
    return cr_journal_verify(file, journal->checksum, err);
}

void cr_spike_journal_load(cr_spike_log *log, cr_h5 *index, const char *directory)
{
    cr_spike_journal journal = cr_spike_journal_of(index);
    cr_journal file = {0};
    if (journal.count && cr_h5_ok(index) &&
        (index->status = cr_path_build(&file.path, index->err, "%s/%s", directory, journal.file)) == CR_OK)
        index->status = read_batches(&journal, &file, log, index->err);
    cr_journal_close(&file);
    cr_spike_log_load(log, index, "results/spikes");
}
