/* Formats paths, makes and removes folders, and reads and writes whole files. */
#include "coreengine/base/files.h"

#include "coreengine/base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool format_path(cr_path *path, const char *format, va_list args)
{
    if ((size_t)vsnprintf(path->text, sizeof path->text, format, args) < sizeof path->text)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

bool cr_path_format(cr_path *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    bool fits = format_path(path, format, args);
    va_end(args);
    return fits;
}

cr_status cr_path_build(cr_path *path, cr_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    bool fits = format_path(path, format, args);
    va_end(args);
    return fits ? CR_OK : cr_error_set(err, CR_ERR_INPUT, "%.200s...: the path is too long", path->text);
}

const char *cr_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool cr_file_is_program(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

bool cr_file_read(const char *path, cr_blob *out)
{
    CR_SCRATCH(arena);
    cr_error ignored;
    cr_blob file;
    *out = (cr_blob){0};
    if (cr_text_read_file(&arena, path, &file.bytes, &file.size, &ignored) == CR_OK &&
        (out->bytes = malloc(file.size + 1)))
        memcpy(out->bytes, file.bytes, (out->size = file.size) + 1);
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

/* Makes every missing folder of the path up to its last slash. */
static bool make_parents(cr_path path, mode_t mode)
{
    for (char *slash = path.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(path.text, F_OK) != 0 && mkdir(path.text, mode) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

bool cr_file_create(const char *folder, const char *name, const void *bytes, size_t size)
{
    cr_path path;
    if (!cr_path_format(&path, "%s/%s", folder, name) || !make_parents(path, 0700))
        return false;
    int descriptor = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return false;
    bool written = cr_file_write_all(descriptor, bytes, size);
    return close(descriptor) == 0 && written;
}

bool cr_folder_create(const char *path)
{
    cr_path inside;
    return cr_path_format(&inside, "%s/", path) && make_parents(inside, 0700);
}

cr_status cr_make_directory(const char *directory, cr_error *err)
{
    cr_path inside;
    if (!*directory)
        return cr_error_set(err, CR_ERR_INPUT, "a directory's name is empty");
    CR_TRY(cr_path_build(&inside, err, "%s/", directory));
    if (!make_parents(inside, 0777))
        return cr_error_set(err, CR_ERR_IO, "cannot make the directory %s: %s", directory, strerror(errno));
    if (access(inside.text, W_OK | X_OK) != 0)
        return cr_error_set(err, CR_ERR_IO, "cannot write into %s: %s", directory, strerror(errno));
    return CR_OK;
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

/* The loader keeps no name for the program itself. */
const char *cr_own_folder(cr_path *out)
{
    Dl_info info;
    struct link_map *self = NULL;
    if (!dladdr1((void *)remove_entry, &info, (void **)&self, RTLD_DL_LINKMAP) ||
        !realpath(self->l_name[0] ? self->l_name : "/proc/self/exe", out->text))
        return NULL;
    return dirname(out->text);
}
