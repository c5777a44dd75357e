/* Searches for an NVRTC that suits the GPU and the driver, and loads it. */
#include "coreengine/jit/nvrtc.h"

#include "coreengine/base/dlsym_table.h"
#include "coreengine/base/files.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(name) CR_SYMBOL(cr_nvrtc, name, "nvrtc" #name)

static const cr_symbol calls[] = {CALL(Version),
                                  CALL(GetNumSupportedArchs),
                                  CALL(GetSupportedArchs),
                                  CALL(GetErrorString),
                                  CALL(CreateProgram),
                                  CALL(DestroyProgram),
                                  CALL(CompileProgram),
                                  CALL(GetProgramLogSize),
                                  CALL(GetProgramLog),
                                  CALL(GetCUBINSize),
                                  CALL(GetCUBIN),
                                  CALL(GetPTXSize),
                                  CALL(GetPTX),
                                  {NULL, 0}};

enum { MAX_CAPABILITIES = 128 };

typedef struct {
    int capability;
    int driver_major; /* 0 if no driver is loaded */
    cr_nvrtc *nvrtc;
    char refusal[512]; /* why the last library that was found will not do */
} search;

static int loaded_driver_major(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver)
        return 0;
    int version = 0;
    int (*get_version)(int *) = (int (*)(int *))dlsym(driver, "cuDriverGetVersion");
    if (get_version)
        get_version(&version);
    dlclose(driver);
    return version / 1000;
}

static int nearest_capability(const cr_nvrtc *nvrtc, int wanted)
{
    int known[MAX_CAPABILITIES], count = 0, best = 0;
    if (nvrtc->GetNumSupportedArchs(&count) != 0 || count > MAX_CAPABILITIES ||
        nvrtc->GetSupportedArchs(known) != 0)
        return 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= wanted && known[i] > best)
            best = known[i];
    return best;
}

/* Loads libnvrtc-builtins. NVRTC asks for it by its bare name, which fails in a folder that is not on the
 * library path. */
static void load_builtins(const char *library, const cr_nvrtc *nvrtc)
{
    const char *slash = strrchr(library, '/');
    cr_path path;
    if (slash && cr_path_format(&path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - library), library,
                                nvrtc->major, nvrtc->minor))
        dlopen(path.text, RTLD_LAZY | RTLD_LOCAL);
}

static bool suits(search *state, void *library, const char *path)
{
    cr_nvrtc *nvrtc = state->nvrtc;
    const char *missing = cr_symbols_bind(library, calls, nvrtc);
    if (missing) {
        snprintf(state->refusal, sizeof state->refusal, "%.300s lacks %s", path, missing);
        return false;
    }
    nvrtc->Version(&nvrtc->major, &nvrtc->minor);
    nvrtc->capability = nearest_capability(nvrtc, state->capability);
    if (state->driver_major && nvrtc->major > state->driver_major)
        snprintf(state->refusal, sizeof state->refusal,
                 "%.300s is for CUDA %d, but the driver is for CUDA %d", path, nvrtc->major,
                 state->driver_major);
    else if (!nvrtc->capability)
        snprintf(state->refusal, sizeof state->refusal, "%.300s is too new for compute capability %d.%d",
                 path, state->capability / 10, state->capability % 10);
    else
        return true;
    return false;
}

static bool try_library(search *state, const char *path)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return false;
    if (!suits(state, library, path)) {
        dlclose(library);
        return false;
    }
    load_builtins(path, state->nvrtc);
    return true;
}

static bool try_below(search *state, const char *root, const char *folders, const char *name)
{
    cr_path pattern;
    glob_t found;
    if (!root || !cr_path_format(&pattern, "%s/%s/%s", root, folders, name) ||
        glob(pattern.text, GLOB_BRACE, NULL, &found) != 0)
        return false;
    bool opened = false;
    for (size_t i = 0; i < found.gl_pathc && !opened; i++)
        opened = try_library(state, found.gl_pathv[i]);
    globfree(&found);
    return opened;
}

static bool try_everywhere(search *state, const char *name)
{
    static const char toolkit[] = "{lib64,lib}";
    static const char prefix[] = "{lib,lib/python*/site-packages/nvidia/*/lib}";
    cr_path folder;
    return try_library(state, name) || try_below(state, cr_environment("CUDA_HOME"), toolkit, name) ||
           try_below(state, cr_environment("CUDA_PATH"), toolkit, name) ||
           try_below(state, cr_own_folder(&folder), "{..,../..}/nvidia/*/lib", name) ||
           try_below(state, cr_own_folder(&folder), "{..,../.venv}/lib/python*/site-packages/nvidia/*/lib",
                     name) ||
           try_below(state, cr_environment("VIRTUAL_ENV"), prefix, name) ||
           try_below(state, cr_environment("CONDA_PREFIX"), prefix, name) ||
           try_below(state, "/usr/local", "cuda*/lib64", name);
}

cr_status cr_nvrtc_open(int capability, cr_nvrtc *out, cr_error *err)
{
    search state = {.capability = capability, .driver_major = loaded_driver_major(), .nvrtc = out};
    const char *chosen = cr_environment("CORERUN_NVRTC");
    if (chosen) {
        if (try_library(&state, chosen))
            return CR_OK;
        return cr_error_set(err, CR_ERR_COMPILE, "CORERUN_NVRTC: %s",
                            state.refusal[0] ? state.refusal : dlerror());
    }
    if (try_everywhere(&state, "libnvrtc.so.13") || try_everywhere(&state, "libnvrtc.so.12") ||
        try_everywhere(&state, "libnvrtc.so.11.2"))
        return CR_OK;
    bool needs_12 = state.driver_major == 12 || capability < 75;
    return cr_error_set(err, CR_ERR_COMPILE,
                        "no NVRTC, which compiles mechanisms for the GPU: %s. Install the CUDA toolkit, run "
                        "`pip install nvidia-cuda-nvrtc%s`, or name the library in CORERUN_NVRTC",
                        state.refusal[0] ? state.refusal : "libnvrtc.so was not found",
                        state.driver_major == 11 ? "-cu11"
                        : needs_12               ? "-cu12"
                                                 : "");
}
