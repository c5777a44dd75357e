/* Kernels for this processor. A module is loaded from a copy in memory of the bytes that were checked, so it
 * survives a cache that is cleared meanwhile, lies on NFS or is mounted noexec. */
#include "coreengine/jit/jit.h"

#include "coreengine/base/clock.h"
#include "coreengine/base/parallel.h"
#include "coreengine/jit/jit_common.h"
#include "coreengine/jit/process.h"
#include "coreengine/jit/system_cc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    void *handle;
    int descriptor; /* stays open, since its number is in the library's name; or -1 */
} library;

typedef struct {
    cr_system_cc compiler;
    const char *source;
    bool in_parts;
} recipe;

struct cr_cpu_module {
    library first, tuned;

    /* While the first is a quick one. */
    recipe wanted; /* owns its texts */
    pid_t tuner;
    int starts;
    double next_look; /* by cr_now */
};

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
    if (what->in_parts && cr_system_cc_run_parts(&what->compiler, folder, out))
        return CR_OK;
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

static cr_status open_in_folder(const char *folder, library *module, cr_error *err)
{
    cr_path path;
    if (!cr_path_format(&path, "%s/kernel.so", folder))
        return cr_error_set(err, CR_ERR_IO, "%s: %s", folder, strerror(errno));
    module->handle = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    return module->handle ? CR_OK : cr_error_set(err, CR_ERR_COMPILE, "cannot load a kernel: %s", dlerror());
}

/* dlopen goes by name, and would hand back a library that outlived a descriptor of the same number. The
 * process is named by number because a debugger would take /proc/self for its own. */
static bool choose_name(library *module, cr_path *name)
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

static bool open_in_memory(const cr_blob *code, library *module)
{
    cr_path name;
    module->descriptor = memfd_create("corerun-kernel", MFD_CLOEXEC);
    if (module->descriptor >= 0 && cr_file_write_all(module->descriptor, code->bytes, code->size) &&
        choose_name(module, &name))
        module->handle = dlopen(name.text, RTLD_NOW | RTLD_LOCAL);
    return module->handle != NULL;
}

/* For systems that forbid executable memory files, or have no /proc. */
static cr_status open_on_disk(const cr_blob *code, library *module, cr_error *err)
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

static cr_status open_code(cr_blob code, library *out, cr_error *err)
{
    cr_status status = open_in_memory(&code, out) ? CR_OK : open_on_disk(&code, out, err);
    free(code.bytes);
    return status;
}

static void close_library(const library *loaded)
{
    if (loaded->handle)
        dlclose(loaded->handle);
    if (loaded->descriptor >= 0)
        close(loaded->descriptor);
}

/* Code is kept twice: under its compiler's key, and under one that a machine without a compiler can find. */
static cr_digest key_for_any_compiler(const recipe *what)
{
    cr_digest key = cr_source_digest(what->source);
    cr_system_cc_identify_target(&what->compiler, &key);
    return key;
}

static cr_digest key_of(const recipe *what)
{
    cr_digest key = key_for_any_compiler(what);
    cr_system_cc_identify(&what->compiler, &key);
    return key;
}

static cr_status fetch(const recipe *what, cr_blob *code, bool *compiled, cr_error *err)
{
    cr_digest key = key_of(what), shared = key_for_any_compiler(what);
    CR_TRY(cr_cache_fetch(&key, build, what, code, compiled, err));
    cr_cache_share(&shared, code, *compiled);
    return CR_OK;
}

/* Finds code that was compiled ahead, for the highest level that this processor has. */
static bool read_for_level(recipe what, cr_blob *code)
{
    for (what.compiler.level = cr_level_here(); what.compiler.level > CR_THIS_PROCESSOR;
         what.compiler.level--) {
        cr_digest key = key_for_any_compiler(&what);
        if (cr_cache_read(&key, code))
            return true;
    }
    return false;
}

/* The modules of this process that wait for a compiler of theirs. */
static atomic_int tuners;

static void forget_tuner(cr_cpu_module *module)
{
    tuners -= module->tuner != 0;
    module->tuner = 0;
}

/* Takes the tuned code from the cache or from a compiler that has finished. If none is at work, it may start
 * one. Those beyond the spare cores get only the time that nothing else wants. */
static bool seek_tuned(cr_cpu_module *module, bool may_start, cr_blob *code)
{
    enum { MAX_STARTS = 2 };
    const recipe *what = &module->wanted;
    cr_digest key = key_of(what), shared = key_for_any_compiler(what);
    cr_path folder;
    if (cr_cache_read(&key, code))
        return true;
    int lock = cr_cache_claim_workshop(&key, &folder);
    if (lock < 0)
        return false;
    if (module->tuner)
        waitpid(module->tuner, NULL, 0);
    forget_tuner(module);
    bool is_done = cr_system_cc_collect(folder.text, code);
    if (is_done) {
        cr_cache_write(&key, code);
        cr_cache_write(&shared, code);
    } else if (may_start && module->starts++ < MAX_STARTS &&
               cr_source_write(folder.text, "kernel.c", what->source, &(cr_error){0}) == CR_OK) {
        module->tuner = cr_system_cc_start(&what->compiler, folder.text, lock);
        if (module->tuner && tuners > 0 && tuners + 1 >= cr_core_count())
            cr_process_make_idle(module->tuner);
        tuners += module->tuner != 0;
    }
    if (is_done)
        cr_folder_remove(folder.text);
    close(lock);
    return is_done;
}

static void stop_seeking(cr_cpu_module *module)
{
    forget_tuner(module);
    free((void *)module->wanted.source);
    free((void *)module->wanted.compiler.options);
    module->wanted = (recipe){0};
}

/* A compiler's options may set the optimisation, and then there is only one way to compile. */
static cr_status obtain(recipe what, cr_cpu_module *module, cr_blob *code, bool *compiled, cr_error *err)
{
    cr_digest key = key_of(&what);
    cr_path cache;
    if (cr_cache_read(&key, code)) {
        cr_digest shared = key_for_any_compiler(&what);
        cr_cache_share(&shared, code, false);
        return CR_OK;
    }
    if (!*what.compiler.options && read_for_level(what, code))
        return CR_OK;
    if (!what.compiler.jit.starts_quickly || what.compiler.jit.fast_compile ||
        strstr(what.compiler.options, " -O") || cr_environment("CORERUN_WAIT") || !cr_cache_folder(&cache))
        return fetch(&what, code, compiled, err);
    module->wanted = (recipe){.compiler = what.compiler, .source = strdup(what.source)};
    module->wanted.compiler.options = strdup(what.compiler.options);
    if (!module->wanted.source || !module->wanted.compiler.options)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for a kernel");
    if (seek_tuned(module, false, code)) {
        stop_seeking(module);
        return CR_OK;
    }
    what.compiler.jit.fast_compile = true;
    what.in_parts = true;
    return fetch(&what, code, compiled, err); /* the tuner starts when all quick code has had the cores */
}

static cr_status load(const char *source, cr_jit_options options, cr_cpu_module *module, bool *compiled,
                      cr_error *err)
{
    recipe what = {.compiler.jit = options, .source = source};
    cr_path dump;
    cr_blob code;
    if (cr_system_cc_find(&what.compiler, err) != CR_OK) {
        cr_digest key = key_for_any_compiler(&what);
        return cr_cache_read(&key, &code) || read_for_level(what, &code)
                   ? open_code(code, &module->first, err)
                   : err->status;
    }
    CR_TRY(cr_dump_folder(&dump, err));
    if (dump.text[0]) { /* loaded from there, where a profiler finds its symbols */
        *compiled = true;
        CR_TRY(build_in(dump.text, &what, true, &code, err));
        free(code.bytes);
        return open_in_folder(dump.text, &module->first, err);
    }
    CR_TRY(obtain(what, module, &code, compiled, err));
    return open_code(code, &module->first, err);
}

cr_status cr_cpu_module_load(const char *source, cr_jit_options options, cr_cpu_module **out, bool *compiled,
                             cr_error *err)
{
    *out = NULL;
    *compiled = false;
    cr_cpu_module *module = malloc(sizeof *module);
    if (!module)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for a kernel");
    *module = (cr_cpu_module){.first.descriptor = -1, .tuned.descriptor = -1};
    cr_status status = load(source, options, module, compiled, err);
    if (status == CR_OK)
        *out = module;
    else
        cr_cpu_module_unload(module);
    return status;
}

bool cr_cpu_module_improve(cr_cpu_module *module)
{
    cr_blob code;
    if (!module->wanted.source || cr_now() < module->next_look)
        return false;
    int saved = errno; /* NEURON would report it */
    bool is_found = seek_tuned(module, true, &code);
    bool is_open = is_found && open_code(code, &module->tuned, &(cr_error){0}) == CR_OK;
    if (is_found || (module->starts && !module->tuner))
        stop_seeking(module);
    module->next_look = cr_now() + CR_BETWEEN_LOOKS;
    errno = saved;
    return is_open;
}

/* The compiler says which level the processor has. The probe has no code to run. */
static cr_status find_level(recipe *what, const char *processor, cr_error *err)
{
    if (processor[strspn(processor, "abcdefghijklmnopqrstuvwxyz0123456789-_.+")])
        return cr_error_set(err, CR_ERR_INPUT, "'%s' is not the name of a processor", processor);
    recipe probe = {.compiler = what->compiler, .source = cr_level_probe};
    probe.compiler.processor = processor;
    cr_blob code;
    library loaded = {.descriptor = -1};
    if (build(&probe, &code, err) != CR_OK)
        return cr_error_prefix(err, "'%s' names neither a GPU nor a processor that the compiler knows",
                               processor);
    cr_status status = open_code(code, &loaded, err);
    const int *level = status == CR_OK ? dlsym(loaded.handle, "cr_level") : NULL;
    what->compiler.level = level ? (cr_level)*level : CR_THIS_PROCESSOR;
    close_library(&loaded);
    if (status == CR_OK && what->compiler.level == CR_THIS_PROCESSOR)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "only processors of x86-64 can be named; compile on one of the job's");
    return status;
}

cr_status cr_cpu_compile_for(const char *processor, const char *source, cr_jit_options options,
                             bool *compiled, cr_error *err)
{
    recipe what = {.compiler.jit = options, .source = source};
    cr_blob code;
    CR_TRY(cr_system_cc_find(&what.compiler, err));
    CR_TRY(find_level(&what, processor, err));
    CR_TRY(fetch(&what, &code, compiled, err));
    free(code.bytes);
    return CR_OK;
}

void *cr_cpu_module_symbol(const cr_cpu_module *module, const char *name)
{
    return dlsym(module->tuned.handle ? module->tuned.handle : module->first.handle, name);
}

void cr_cpu_module_unload(cr_cpu_module *module)
{
    if (!module)
        return;
    if (module->tuner) /* only a later run wants its work now */
        cr_process_make_idle(module->tuner);
    stop_seeking(module);
    close_library(&module->first);
    close_library(&module->tuned);
    free(module);
}
