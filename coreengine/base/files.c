#include "coreengine/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool cr_path_format(cr_path *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path->text, sizeof path->text, format, args);
    va_end(args);
    if (length >= 0 && (size_t)length < sizeof path->text)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

const char *cr_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool read_all(int descriptor, char *bytes, size_t size)
{
    while (size) {
        ssize_t count = read(descriptor, bytes, size);
        if (count < 0 && errno == EINTR)
            continue;
        if (count == 0)
            errno = EIO;
        if (count <= 0)
            return false;
        bytes += count;
        size -= (size_t)count;
    }
    return true;
}

bool cr_file_read(const char *path, cr_blob *out)
{
    *out = (cr_blob){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct stat info;
    char *bytes = fstat(descriptor, &info) == 0 ? malloc((size_t)info.st_size + 1) : NULL;
    if (bytes && read_all(descriptor, bytes, (size_t)info.st_size)) {
        bytes[info.st_size] = '\0';
        *out = (cr_blob){bytes, (size_t)info.st_size};
    } else {
        free(bytes);
    }
    close(descriptor);
    return out->bytes != NULL;
}

bool cr_file_write_all(int descriptor, const void *bytes, size_t size)
{
    for (const char *next = bytes; size;) {
        ssize_t count = write(descriptor, next, size);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return false;
        next += count;
        size -= (size_t)count;
    }
    return true;
}

static bool create_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    cr_path parent;
    return slash && slash != path && cr_path_format(&parent, "%.*s", (int)(slash - path), path) &&
           cr_folder_create(parent.text);
}

bool cr_file_create(const char *folder, const char *name, const void *bytes, size_t size)
{
    cr_path path;
    if (!cr_path_format(&path, "%s/%s", folder, name) || !create_parent(path.text))
        return false;
    int descriptor = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return false;
    bool written = cr_file_write_all(descriptor, bytes, size);
    return close(descriptor) == 0 && written;
}

bool cr_folder_create(const char *path)
{
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    return errno == ENOENT && create_parent(path) && (mkdir(path, 0700) == 0 || errno == EEXIST);
}

bool cr_folder_create_unique(const char *parent, cr_path *out)
{
    return cr_path_format(out, "%s/corerun-XXXXXX", parent) && mkdtemp(out->text);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    (void)remove(path);
    return 0;
}

void cr_folder_remove(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
