/* NVRTC is a library, and a thread that ran it would end with the process. So our own command runs it. */
#include "coreengine/jit/cuda_tuner.h"

#include "coreengine/jit/jit_common.h"
#include "coreengine/jit/process.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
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

pid_t cr_cuda_tuner_start(const cr_path *program, const cr_nvrtc *nvrtc, const char *source)
{
    Dl_info library;
    char capability[16];
    snprintf(capability, sizeof capability, "%d", nvrtc->capability);
    int input = memfd_create("corerun-source", MFD_CLOEXEC);
    if (input < 0)
        return 0;
    pid_t child = 0;
    if (dladdr((void *)nvrtc->Version, &library) && cr_file_write_all(input, source, strlen(source))) {
        char *arguments[] = {(char *)program->text, "tune", capability, (char *)library.dli_fname, NULL};
        child = cr_process_start(arguments, environ, input, "/dev/null", &child) == 0 ? child : 0;
    }
    close(input);
    return child;
}
