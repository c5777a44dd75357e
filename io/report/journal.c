#include "io/report/journal.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

uint64_t cr_checksum(uint64_t checksum, const void *words, size_t count)
{
    for (size_t k = 0; k < count; k++) {
        uint32_t word = 0;
        memcpy(&word, (const char *)words + 4 * k, 4);
        checksum = (checksum + word + 1) * UINT64_C(0x9E3779B97F4A7C15);
        checksum ^= checksum >> 32;
    }
    return checksum;
}

static cr_status failed(const cr_journal *journal, cr_error *err)
{
    return cr_error_set(err, CR_ERR_IO, "%s: %s", journal->path.text, strerror(errno));
}

cr_status cr_journal_open(cr_journal *journal, bool create, cr_error *err)
{
    struct stat about;
    if (!create && stat(journal->path.text, &about) == 0 && !S_ISREG(about.st_mode))
        return cr_error_set(err, CR_ERR_INPUT, "%s: is not a plain file", journal->path.text);
    journal->checksum = 0;
    journal->file = fopen(journal->path.text, create ? "wbxe" : "rbe");
    return journal->file ? CR_OK : failed(journal, err);
}

cr_status cr_journal_reopen(cr_journal *journal, int64_t count, uint64_t checksum, cr_error *err)
{
    journal->checksum = checksum;
    journal->file = fopen(journal->path.text, count ? "r+be" : "wbe");
    return journal->file && fseeko(journal->file, 4 * count, SEEK_SET) == 0 ? CR_OK : failed(journal, err);
}

cr_status cr_journal_append(cr_journal *journal, const void *words, size_t count, cr_error *err)
{
    journal->checksum = cr_checksum(journal->checksum, words, count);
    return fwrite(words, 4, count, journal->file) == count ? CR_OK : failed(journal, err);
}

cr_status cr_journal_read(cr_journal *journal, void *words, size_t count, cr_error *err)
{
    if (fread(words, 4, count, journal->file) != count)
        return ferror(journal->file)
                   ? failed(journal, err)
                   : cr_error_set(err, CR_ERR_INPUT, "%s: is truncated", journal->path.text);
    journal->checksum = cr_checksum(journal->checksum, words, count);
    return CR_OK;
}

cr_status cr_journal_sync(cr_journal *journal, cr_error *err)
{
    bool done = fflush(journal->file) == 0 && (fsync(fileno(journal->file)) == 0 || errno == EINVAL);
    return done ? CR_OK : failed(journal, err);
}

cr_status cr_journal_verify(const cr_journal *journal, uint64_t checksum, cr_error *err)
{
    return journal->checksum == checksum
               ? CR_OK
               : cr_error_set(err, CR_ERR_INPUT, "%s: is damaged: its checksum is wrong", journal->path.text);
}

void cr_journal_close(cr_journal *journal)
{
    if (journal->file)
        fclose(journal->file);
    journal->file = NULL;
}
