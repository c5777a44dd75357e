/* Unlike fork, posix_spawn copies no page tables, which matters with a large model or MPI's pinned memory. */
#include "coreengine/jit/process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <unistd.h>

enum { BACKGROUND_NICENESS = 5, IDLE_NICENESS = 19 };

int cr_process_start(char *const *arguments, char *const *environment, int input, const char *log,
                     pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    if (input >= 0)
        posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    else
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGCHLD); /* a compiler waits for children of its own */
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (input >= 0 ? POSIX_SPAWN_SETPGROUP : 0));

    int result = posix_spawn(child, arguments[0], &files, &attributes, arguments, environment);
    if (result == 0 && input >= 0)
        setpriority(PRIO_PGRP, (id_t)*child, BACKGROUND_NICENESS);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return result;
}

void cr_process_make_idle(pid_t started)
{
    setpriority(PRIO_PGRP, (id_t)started, IDLE_NICENESS);
}
