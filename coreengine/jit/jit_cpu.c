/* Kernels for this processor. A module is loaded from a copy in memory of the bytes that were checked, so it
 * survives a cache that is cleared meanwhile, lies on NFS or is mounted noexec. */
#include "coreengine/jit/jit.h"

#include "coreengine/jit/jit_common.h"
#include "coreengine/jit/system_cc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct cr_cpu_module {
    void *library;
    int descriptor; /* stays open, since its number is in the library's name; or -1 */
};

typedef struct {
    cr_system_cc compiler;
    const char *source;
} recipe;

static cr_status make_scratch(cr_path *out, cr_error *err)
{
    const char *chosen = cr_environment("TMPDIR");
    cr_path cache;
    if ((chosen && cr_folder_create_unique(chosen, out)) || cr_folder_create_unique("/tmp", out) ||
        (cr_cache_folder(&cache) && cr_folder_create_unique(cache.text, out)))
        return CR_OK;
    return cr_error_set(err, CR_ERR_IO, "no folder to compile in: %s. Set TMPDIR", strerror(errno));
}

static cr_status build_in(const char *folder, const recipe *what, bool report, cr_blob *out, cr_error *err)
{
    CR_TRY(cr_source_write(folder, "kernel.c", what->source, err));
    return cr_system_cc_run(&what->compiler, folder, report, out, err);
}

static cr_status build(const void *context, cr_blob *out, cr_error *err)
{
    cr_path folder;
    CR_TRY(make_scratch(&folder, err));
    cr_status status = build_in(folder.text, context, false, out, err);
    cr_folder_remove(folder.text);
    return status;
}

static cr_status open_in_folder(const char *folder, cr_cpu_module *module, cr_error *err)
{
    cr_path path;
    if (!cr_path_format(&path, "%s/kernel.so", folder))
        return cr_error_set(err, CR_ERR_IO, "%s: %s", folder, strerror(errno));
    module->library = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    return module->library ? CR_OK : cr_error_set(err, CR_ERR_COMPILE, "cannot load a kernel: %s", dlerror());
}

/* dlopen goes by name, and would hand back a library that outlived a descriptor of the same number. The
 * process is named by number because a debugger would take /proc/self for its own. */
static bool choose_name(cr_cpu_module *module, cr_path *name)
{
    char process[32] = {0};
    if (readlink("/proc/self", process, sizeof process - 1) < 0)
        return false;
    while (module->descriptor >= 0 && cr_path_format(name, "/proc/%s/fd/%d", process, module->descriptor)) {
        void *namesake = dlopen(name->text, RTLD_LAZY | RTLD_NOLOAD);
        if (!namesake)
            return true;
        dlclose(namesake);
        int taken = module->descriptor;
        module->descriptor = fcntl(taken, F_DUPFD_CLOEXEC, taken + 1);
        close(taken);
    }
    return false;
}

static bool open_in_memory(const cr_blob *code, cr_cpu_module *module)
{
    cr_path name;
    module->descriptor = memfd_create("corerun-kernel", MFD_CLOEXEC);
    if (module->descriptor >= 0 && cr_file_write_all(module->descriptor, code->bytes, code->size) &&
        choose_name(module, &name))
        module->library = dlopen(name.text, RTLD_NOW | RTLD_LOCAL);
    return module->library != NULL;
}

/* For systems that forbid executable memory files, or have no /proc. */
static cr_status open_on_disk(const cr_blob *code, cr_cpu_module *module, cr_error *err)
{
    cr_path folder;
    CR_TRY(make_scratch(&folder, err));
    cr_status status =
        cr_file_create(folder.text, "kernel.so", code->bytes, code->size)
            ? open_in_folder(folder.text, module, err)
            : cr_error_set(err, CR_ERR_IO, "cannot write in %s: %s", folder.text, strerror(errno));
    cr_folder_remove(folder.text);
    return status;
}

static cr_status load(const char *source, cr_jit_options options, cr_cpu_module *module, bool *compiled,
                      cr_error *err)
{
    recipe what = {.compiler.jit = options, .source = source};
    cr_path dump;
    CR_TRY(cr_system_cc_find(&what.compiler, err));
    CR_TRY(cr_dump_folder(&dump, err));
    cr_blob code;
    if (dump.text[0]) { /* loaded from there, where a profiler finds its symbols */
        *compiled = true;
        CR_TRY(build_in(dump.text, &what, true, &code, err));
        free(code.bytes);
        return open_in_folder(dump.text, module, err);
    }
    cr_digest key = cr_source_digest(source);
    cr_system_cc_identify(&what.compiler, &key);
    CR_TRY(cr_cache_fetch(&key, build, &what, &code, compiled, err));
    cr_status status = open_in_memory(&code, module) ? CR_OK : open_on_disk(&code, module, err);
    free(code.bytes);
    return status;
}

cr_status cr_cpu_module_load(const char *source, cr_jit_options options, cr_cpu_module **out, bool *compiled,
                             cr_error *err)
{
    *out = NULL;
    *compiled = false;
    cr_cpu_module *module = malloc(sizeof *module);
    if (!module)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for a kernel");
    *module = (cr_cpu_module){.descriptor = -1};
    cr_status status = load(source, options, module, compiled, err);
    if (status == CR_OK)
        *out = module;
    else
        cr_cpu_module_unload(module);
    return status;
}

void *cr_cpu_module_symbol(const cr_cpu_module *module, const char *name)
{
    return dlsym(module->library, name);
}

void cr_cpu_module_unload(cr_cpu_module *module)
{
    if (!module)
        return;
    if (module->library)
        dlclose(module->library);
    if (module->descriptor >= 0)
        close(module->descriptor);
    free(module);
}
