/* The kernel cache. An entry is one file: the code, then the digest of its key and that code. It appears by a
 * rename, so a reader sees all of it or nothing, and the digest catches what a crash or a full disk leaves
 * behind. */
#include "coreengine/jit/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ENTRY_PREFIX "kernel-"

enum {
    UNUSED_SECONDS = 30 * 24 * 3600, /* an entry that nobody has read for so long is removed */
    LOCK_POLL_MS = 20,
    LOCK_PATIENCE_MS = 120 * 1000 /* the holder may have been suspended */
};

/* Entries are executed, so nobody else may be able to write them. */
static bool use_folder(const char *base, const char *below, cr_path *out)
{
    struct stat info;
    if (!base || !cr_path_format(out, "%s%s/corerun-kernels-%u", base, below, (unsigned)geteuid()))
        return false;
    if (lstat(out->text, &info) != 0 && !(cr_folder_create(out->text) && lstat(out->text, &info) == 0))
        return false;
    return S_ISDIR(info.st_mode) && info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH)) &&
           access(out->text, W_OK | X_OK) == 0;
}

bool cr_cache_folder(cr_path *out)
{
    return use_folder(cr_environment("CORERUN_CACHE"), "", out) ||
           use_folder(cr_environment("XDG_CACHE_HOME"), "/corerun", out) ||
           use_folder(cr_environment("HOME"), "/.cache/corerun", out) ||
           use_folder(cr_environment("TMPDIR"), "", out) || use_folder("/tmp", "", out);
}

static cr_digest seal_of(const cr_digest *key, const char *bytes, size_t size)
{
    cr_digest seal = *key;
    cr_digest_add(&seal, bytes, size);
    return seal;
}

static bool read_entry(const char *path, const cr_digest *key, cr_blob *out)
{
    if (!cr_file_read(path, out))
        return false;
    if (out->size > sizeof(cr_digest)) {
        out->size -= sizeof(cr_digest);
        cr_digest seal = seal_of(key, out->bytes, out->size);
        if (memcmp(&seal, out->bytes + out->size, sizeof seal) == 0)
            return true;
    }
    free(out->bytes);
    *out = (cr_blob){0};
    return false;
}

static void write_entry(const char *path, const cr_digest *key, const cr_blob *code)
{
    cr_path draft;
    int descriptor = cr_path_format(&draft, "%s.XXXXXX", path) ? mkostemp(draft.text, O_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    cr_digest seal = seal_of(key, code->bytes, code->size);
    bool written = cr_file_write_all(descriptor, code->bytes, code->size) &&
                   cr_file_write_all(descriptor, &seal, sizeof seal);
    if (close(descriptor) != 0 || !written || rename(draft.text, path) != 0)
        unlink(draft.text);
}

static void remove_unused(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    int descriptor = dirfd(listing);
    time_t limit = time(NULL) - UNUSED_SECONDS;
    for (const struct dirent *entry; descriptor >= 0 && (entry = readdir(listing));) {
        struct stat info;
        if (strncmp(entry->d_name, ENTRY_PREFIX, strlen(ENTRY_PREFIX)) == 0 &&
            fstatat(descriptor, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 && info.st_atime < limit &&
            info.st_mtime < limit)
            unlinkat(descriptor, entry->d_name, 0);
    }
    closedir(listing);
}

/* Keeps a job's ranks from all compiling the same kernel. Nothing else depends on getting the lock. */
static int take_lock(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (int waited = 0; descriptor >= 0 && waited < LOCK_PATIENCE_MS; waited += LOCK_POLL_MS) {
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        nanosleep(&(struct timespec){.tv_nsec = LOCK_POLL_MS * 1000000L}, NULL);
    }
    return descriptor;
}

static void release_lock(const char *path, int descriptor)
{
    if (descriptor < 0)
        return;
    unlink(path);
    flock(descriptor, LOCK_UN); /* a forked child may share the descriptor */
    close(descriptor);
}

cr_status cr_cache_fetch(const cr_digest *key, cr_cache_builder build, const void *context, cr_blob *out,
                         bool *built, cr_error *err)
{
    cr_path folder, entry, lock;
    *out = (cr_blob){0};
    *built = false;
    if (!cr_cache_folder(&folder) ||
        !cr_path_format(&entry, "%s/" ENTRY_PREFIX "%016" PRIx64 "%016" PRIx64, folder.text, key->words[0],
                        key->words[1]) ||
        !cr_path_format(&lock, "%s.lock", entry.text)) {
        *built = true;
        return build(context, out, err);
    }
    if (read_entry(entry.text, key, out))
        return CR_OK;

    int descriptor = take_lock(lock.text);
    *built = !read_entry(entry.text, key, out);
    cr_status status = *built ? build(context, out, err) : CR_OK;
    if (*built && status == CR_OK) {
        write_entry(entry.text, key, out);
        remove_unused(folder.text);
    }
    release_lock(lock.text, descriptor);
    return status;
}
