/* A file in a checkpoint's directory that only grows. A checkpoint names its length and checksum, so what is
 * appended later, or half appended, does not harm it. */
#pragma once

#include "coreengine/base/atomic_file.h"

typedef struct {
    cr_path path;
    FILE *file;
    uint64_t checksum; /* of what has been appended or read */
} cr_journal;

cr_status cr_journal_open(cr_journal *journal, bool create, cr_error *err); /* at `path` */
/* Goes on after the first `count` words, whose checksum is given. Words have four bytes. */
cr_status cr_journal_reopen(cr_journal *journal, int64_t count, uint64_t checksum, cr_error *err);
cr_status cr_journal_append(cr_journal *journal, const void *words, size_t count, cr_error *err);
cr_status cr_journal_read(cr_journal *journal, void *words, size_t count, cr_error *err);
cr_status cr_journal_sync(cr_journal *journal, cr_error *err);
cr_status cr_journal_verify(const cr_journal *journal, uint64_t checksum, cr_error *err); /* after reading */
void cr_journal_close(cr_journal *journal); /* accepts a zeroed one */

/* Goes on from `checksum`, which starts as 0, over `count` words of four bytes. */
uint64_t cr_checksum(uint64_t checksum, const void *words, size_t count);
