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

static const struct {
    const char *variable, *below;
} places[] = {{"CORERUN_CACHE", ""},
              {"XDG_CACHE_HOME", "/corerun"},
              {"HOME", "/.cache/corerun"},
              {"TMPDIR", ""},
              {NULL, ""}};

enum { PLACE_COUNT = sizeof places / sizeof *places };

/* Entries are executed, so nobody else may be able to write them. */
static bool use_folder(int place, bool for_writing, cr_path *out)
{
    struct stat info;
    const char *base = places[place].variable ? cr_environment(places[place].variable) : "/tmp",
               *below = places[place].below;
    if (!base || !cr_path_format(out, "%s%s/corerun-kernels-%u", base, below, (unsigned)geteuid()))
        return false;
    if (lstat(out->text, &info) != 0 &&
        !(for_writing && cr_folder_create(out->text) && lstat(out->text, &info) == 0))
        return false;
    return S_ISDIR(info.st_mode) && info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH)) &&
           (!for_writing || access(out->text, W_OK | X_OK) == 0);
}

bool cr_cache_folder(cr_path *out)
{
    for (int place = 0; place < PLACE_COUNT; place++)
        if (use_folder(place, true, out))
            return true;
    return false;
}

static bool name_entry(const cr_path *folder, const cr_digest *key, const char *suffix, cr_path *out)
{
    return cr_path_format(out, "%s/" ENTRY_PREFIX "%016" PRIx64 "%016" PRIx64 "%s", folder->text,
                          key->words[0], key->words[1], suffix);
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
        cr_path path;
        if (strncmp(entry->d_name, ENTRY_PREFIX, strlen(ENTRY_PREFIX)) == 0 &&
            fstatat(descriptor, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 && info.st_atime < limit &&
            info.st_mtime < limit)
            if (cr_path_format(&path, "%s/%s", folder, entry->d_name))
                cr_folder_remove(path.text);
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

bool cr_cache_read(const cr_digest *key, cr_blob *out)
{
    cr_path folder, entry;
    *out = (cr_blob){0};
    for (int place = 0; place < PLACE_COUNT; place++) {
        if (use_folder(place, false, &folder) && name_entry(&folder, key, "", &entry) &&
            read_entry(entry.text, key, out))
            return true;
        if (use_folder(place, true, &folder))
            break;
    }
    return false;
}

void cr_cache_write(const cr_digest *key, const cr_blob *code)
{
    cr_path folder, entry;
    if (cr_cache_folder(&folder) && name_entry(&folder, key, "", &entry))
        write_entry(entry.text, key, code);
}

void cr_cache_share(const cr_digest *key, const cr_blob *code, bool is_new)
{
    cr_blob kept = {0};
    if (is_new || !cr_cache_read(key, &kept))
        cr_cache_write(key, code);
    free(kept.bytes);
}

int cr_cache_claim_workshop(const cr_digest *key, cr_path *folder)
{
    cr_path cache;
    if (!cr_cache_folder(&cache) || !name_entry(&cache, key, ".work", folder) ||
        !cr_folder_create(folder->text))
        return -1;
    int descriptor = open(folder->text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

cr_status cr_cache_fetch(const cr_digest *key, cr_cache_builder build, const void *context, cr_blob *out,
                         bool *built, cr_error *err)
{
    cr_path folder, entry, lock;
    *built = false;
    if (cr_cache_read(key, out))
        return CR_OK;
    if (!cr_cache_folder(&folder) || !name_entry(&folder, key, "", &entry) ||
        !name_entry(&folder, key, ".lock", &lock)) {
        *built = true;
        return build(context, out, err);
    }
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
