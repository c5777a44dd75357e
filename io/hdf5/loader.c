/* Loads the HDF5 library with dlopen, once, and finds its symbols. */
#include "io/hdf5/loader.h"

#include "coreengine/base/files.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

/* Set once for the process, as the dynamic linker would have done. */
static pthread_once_t once = PTHREAD_ONCE_INIT;
static void *library;
static cr_error failure;

static void open_library(void)
{
    cr_path own, path;
    bool is_systems = sizeof CR_HDF5_DIRECTORY > 1;
    const char *directory = is_systems ? CR_HDF5_DIRECTORY : cr_own_folder(&own);
    if (directory && cr_path_format(&path, "%s/" CR_HDF5_SONAME, directory))
        library = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    if (!library && is_systems)
        library = dlopen(CR_HDF5_SONAME, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        cr_error_format(&failure, CR_ERR_IO, "the HDF5 library is needed and cannot be loaded: %s",
                        dlerror());
}

cr_status cr_hdf5_load(cr_error *err)
{
    pthread_once(&once, open_library);
    return library ? CR_OK : cr_error_set(err, CR_ERR_IO, "%s", failure.message);
}

static void *find(const char *name, void *otherwise)
{
    pthread_once(&once, open_library);
    void *symbol = library ? dlsym(library, name) : NULL;
    return symbol ? symbol : otherwise;
}

static int64_t failing_call(void)
{
    return -1;
}

void *cr_hdf5_function(const char *name)
{
    return find(name, (void *)failing_call);
}

void *cr_hdf5_variable(const char *name)
{
    static const int64_t invalid_id = -1;
    return find(name, (void *)&invalid_id);
}
