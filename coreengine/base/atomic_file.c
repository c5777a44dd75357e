/* Writes a file under a temporary name, syncs it and renames it. */
#include "coreengine/base/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

uint64_t cr_unique_number(void)
{
    struct timespec now;
    uint64_t number = 0;
    if (getrandom(&number, sizeof number, GRND_NONBLOCK) == sizeof number)
        return number;
    clock_gettime(CLOCK_REALTIME, &now);
    return ((uint64_t)getpid() << 42) ^ ((uint64_t)now.tv_sec << 30) ^ (uint64_t)now.tv_nsec;
}

cr_status cr_atomic_file_begin(cr_atomic_file *file, const char *path, cr_error *err)
{
    file->stream = NULL;
    file->temporary.text[0] = '\0';
    CR_TRY(cr_path_build(&file->path, err, "%s", path));
    return cr_path_build(&file->temporary, err, "%s.%016" PRIx64 ".partial", path, cr_unique_number());
}

cr_status cr_atomic_file_open(cr_atomic_file *file, const char *path, cr_error *err)
{
    CR_TRY(cr_atomic_file_begin(file, path, err));
    file->stream = fopen(file->temporary.text, "wxe");
    return file->stream ? CR_OK : cr_error_set(err, CR_ERR_IO, "cannot write %s: %s", path, strerror(errno));
}

/* Syncs a file or folder, and returns 0 or an errno. Some file systems cannot sync, which is no reason to
 * lose the file. */
static int sync_path(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    int failure = fsync(descriptor) == 0 || errno == EINVAL || errno == ENOTSUP ? 0 : errno;
    close(descriptor);
    return failure;
}

static cr_status make_aside(const char *directory, cr_path *aside, cr_error *err)
{
    char when[32];
    struct tm local;
    strftime(when, sizeof when, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &local));
    for (int number = 1;; number++) {
        CR_TRY(cr_path_build(aside, err, "%s/replaced-%s-%d", directory, when, number));
        if (mkdir(aside->text, 0777) == 0)
            return CR_OK;
        if (errno != EEXIST)
            return cr_error_set(err, CR_ERR_IO, "cannot make %s: %s", aside->text, strerror(errno));
    }
}

/* A second link leaves the file in place until its successor is. Not every file system has links. */
cr_status cr_file_set_aside(const char *directory, const char *name, cr_path *aside, cr_error *err)
{
    cr_path from, to;
    if (!aside->text[0])
        CR_TRY(make_aside(directory, aside, err));
    CR_TRY(cr_path_build(&from, err, "%s/%s", directory, name));
    CR_TRY(cr_path_build(&to, err, "%s/%s", aside->text, name));
    if (link(from.text, to.text) != 0 && rename(from.text, to.text) != 0)
        return cr_error_set(err, CR_ERR_IO, "cannot keep %s in %s: %s", from.text, aside->text,
                            strerror(errno));
    sync_path(aside->text);
    return CR_OK;
}

static int close_stream(FILE *stream)
{
    int failure = fflush(stream) != 0 || ferror(stream) ? (errno ? errno : EIO) : 0;
    return fclose(stream) != 0 && !failure ? errno : failure;
}

cr_status cr_atomic_file_end(cr_atomic_file *file, cr_status status, cr_error *err)
{
    int failure = file->stream ? close_stream(file->stream) : 0;
    file->stream = NULL;
    if (status == CR_OK && !failure)
        failure = sync_path(file->temporary.text);
    if (status == CR_OK && !failure && rename(file->temporary.text, file->path.text) != 0)
        failure = errno;
    if (status == CR_OK && failure)
        status = cr_error_set(err, CR_ERR_IO, "cannot write %s: %s", file->path.text, strerror(failure));
    if (status != CR_OK) {
        unlink(file->temporary.text);
        return status;
    }
    cr_path directory = file->path;
    sync_path(dirname(directory.text));
    return CR_OK;
}
