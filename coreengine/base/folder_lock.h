/* A lock between processes that write into one folder. The system releases it when its holder dies. */
#pragma once

#include "coreengine/base/files.h"

#include <sys/types.h>

typedef struct {
    cr_path path;
    int descriptor;
    pid_t holder; /* 0 if it is not held */
} cr_folder_lock;

/* Locks the file `name`, which is made in `directory`. If another job has it, this waits or fails. */
cr_status cr_folder_lock_take(cr_folder_lock *lock, const char *directory, const char *name, bool waits,
                              cr_error *err);
void cr_folder_lock_release(cr_folder_lock *lock); /* removes the file; accepts a zeroed one */
