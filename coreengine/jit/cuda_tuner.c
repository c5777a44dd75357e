/* NVRTC is a library, and a thread that ran it would end with the process. So our own command runs it. */
#include "coreengine/jit/cuda_tuner.h"

#include "coreengine/jit/jit_common.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static bool holds_program(const char *folder, const char *name, cr_path *out)
{
    return cr_path_format(out, "%s/%s", folder, name) && cr_file_is_program(out->text);
}

bool cr_cuda_tuner_find(cr_path *program)
{
    cr_path path;
    const char *folder = cr_own_folder(&path);
    return folder &&
           (holds_program(folder, "corerun", program) || holds_program(folder, "../bin/corerun", program));
}

/* The child has a process group of its own, so that Ctrl-C spares it, and does not hold our output open. */
static pid_t spawn(char *const *arguments, int input)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    pid_t child = 0;
    if (posix_spawn(&child, arguments[0], &files, &attributes, arguments, environ) == 0)
        setpriority(PRIO_PGRP, (id_t)child, CR_TUNING_NICENESS);
    else
        child = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return child;
}

pid_t cr_cuda_tuner_start(const cr_path *program, const cr_nvrtc *nvrtc, const char *source)
{
    Dl_info library;
    char capability[16];
    snprintf(capability, sizeof capability, "%d", nvrtc->capability);
    int input = memfd_create("corerun-source", MFD_CLOEXEC);
    if (input < 0)
        return 0;
    pid_t child = 0;
    if (dladdr((void *)nvrtc->Version, &library) && cr_file_write_all(input, source, strlen(source)))
        child = spawn((char *[]){(char *)program->text, "tune", capability, (char *)library.dli_fname, NULL},
                      input);
    close(input);
    return child;
}
