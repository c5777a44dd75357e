#include "coreengine/base/folder_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The last holder may have removed the file after it was opened. */
static bool is_still_there(const cr_folder_lock *lock)
{
    struct stat opened, named;
    return fstat(lock->descriptor, &opened) == 0 && lstat(lock->path.text, &named) == 0 &&
           opened.st_ino == named.st_ino;
}

cr_status cr_folder_lock_take(cr_folder_lock *lock, const char *directory, const char *name, bool waits,
                              cr_error *err)
{
    CR_TRY(cr_path_build(&lock->path, err, "%s/%s", directory, name));
    for (;;) {
        lock->descriptor = open(lock->path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (lock->descriptor < 0)
            return cr_error_set(err, CR_ERR_IO, "cannot write %s: %s", lock->path.text, strerror(errno));
        int failure = flock(lock->descriptor, LOCK_EX | (waits ? 0 : LOCK_NB)) == 0 ? 0 : errno;
        /* Any other failure is that of a file system without locks, which is no reason to refuse a run. */
        if (failure ? failure != EWOULDBLOCK && failure != EINTR : is_still_there(lock)) {
            lock->holder = getpid();
            return CR_OK;
        }
        close(lock->descriptor);
        if (failure == EWOULDBLOCK)
            return cr_error_set(err, CR_ERR_IO,
                                "%s is in use by another job; wait for its end, or choose another directory",
                                directory);
    }
}

void cr_folder_lock_release(cr_folder_lock *lock)
{
    if (lock->holder == getpid()) { /* and not a forked child */
        unlink(lock->path.text);
        flock(lock->descriptor, LOCK_UN);
    }
    if (lock->holder)
        close(lock->descriptor);
    lock->holder = 0;
}
