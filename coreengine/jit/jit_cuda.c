/* Kernels for a GPU: machine code if NVRTC knows the GPU, else PTX for the driver to finish. */
#include "coreengine/jit/jit.h"

#include "coreengine/base/clock.h"
#include "coreengine/base/embedded_files.h"
#include "coreengine/base/parallel.h"
#include "coreengine/jit/cuda_tuner.h"
#include "coreengine/jit/jit_common.h"
#include "coreengine/jit/nvrtc.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum {
    MAX_OPTIONS = 16,
    MAX_PARTS = 12,
    NAME_FORMS = 3 /* Random123/features/sse.h, features/sse.h and sse.h */
};

typedef struct {
    cr_nvrtc nvrtc;
    const char *source;
    bool as_ptx;
    cr_path dump;
    char architecture[48];
    const char *options[MAX_OPTIONS];
    int option_count;
} recipe;

static void add_option(recipe *what, const char *option)
{
    what->options[what->option_count++] = option;
}

/* Random123's headers include each other by relative names, and NVRTC knows its headers only as named. */
static int create_program(const recipe *what, cr_nvrtc_program *program)
{
    static const char library[] = "Random123/";
    size_t max = NAME_FORMS * (size_t)cr_kernel_headers.count;
    const char **texts = (const char **)calloc(2 * max, sizeof *texts);
    if (!texts)
        return 1; /* NVRTC_ERROR_OUT_OF_MEMORY */
    const char **names = texts + max;
    int count = 0;
    for (int i = 0; i < cr_kernel_headers.count; i++) {
        const cr_embedded_file *header = &cr_kernel_headers.files[i];
        const char *name = header->name;
        int forms = strncmp(name, library, strlen(library)) == 0 ? NAME_FORMS : 1;
        for (int form = 0; name && form < forms; form++) {
            texts[count] = header->text;
            names[count++] = name;
            name = strchr(name, '/');
            name = name ? name + 1 : NULL;
        }
    }
    int result = what->nvrtc.CreateProgram(program, what->source, "kernel.cu", count, texts, names);
    free((void *)texts);
    return result;
}

static cr_blob take(cr_nvrtc_program program, int (*get_size)(cr_nvrtc_program, size_t *),
                    int (*get)(cr_nvrtc_program, char *))
{
    cr_blob blob = {0};
    if (get_size(program, &blob.size) == 0)
        blob.bytes = calloc(blob.size + 1, 1);
    if (blob.bytes && get(program, blob.bytes) == 0)
        return blob;
    free(blob.bytes);
    return (cr_blob){0};
}

static void dump(const recipe *what, const char *name, const char *bytes, size_t size)
{
    if (what->dump.text[0] && bytes)
        cr_file_create(what->dump.text, name, bytes, size);
}

static cr_status compile(const recipe *what, cr_nvrtc_program program, cr_blob *out, cr_error *err)
{
    const cr_nvrtc *nvrtc = &what->nvrtc;
    int result = nvrtc->CompileProgram(program, what->option_count, what->options);
    cr_blob log = take(program, nvrtc->GetProgramLogSize, nvrtc->GetProgramLog);
    dump(what, "kernel.log", log.bytes, log.bytes ? strlen(log.bytes) : 0);
    if (result != 0)
        cr_compile_failure("NVRTC", log.bytes && *log.bytes ? log.bytes : nvrtc->GetErrorString(result), err);
    free(log.bytes);
    if (result != 0)
        return CR_ERR_COMPILE;

    *out = what->as_ptx ? take(program, nvrtc->GetPTXSize, nvrtc->GetPTX)
                        : take(program, nvrtc->GetCUBINSize, nvrtc->GetCUBIN);
    dump(what, what->as_ptx ? "kernel.ptx" : "kernel.cubin", out->bytes, out->size);
    return out->bytes ? CR_OK
                      : cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for a compiled kernel");
}

static cr_status build(const void *context, cr_blob *out, cr_error *err)
{
    const recipe *what = context;
    cr_nvrtc_program program;
    int result = create_program(what, &program);
    if (result != 0)
        return cr_error_set(err, CR_ERR_COMPILE, "NVRTC: %s", what->nvrtc.GetErrorString(result));
    cr_status status = compile(what, program, out, err);
    what->nvrtc.DestroyProgram(&program);
    return status;
}

static cr_digest key_of(const recipe *what)
{
    cr_digest key = cr_source_digest(what->source);
    int version[] = {what->nvrtc.major, what->nvrtc.minor};
    cr_digest_add(&key, version, sizeof version);
    for (int i = 0; i < what->option_count; i++)
        cr_digest_add_text(&key, what->options[i]);
    return key;
}

static cr_status make_recipe(const char *source, int capability, recipe *what, cr_error *err)
{
    *what = (recipe){.source = source};
    CR_TRY(cr_nvrtc_open(capability, &what->nvrtc, err));
    what->as_ptx = what->nvrtc.capability != capability;
    snprintf(what->architecture, sizeof what->architecture, "--gpu-architecture=%s_%d",
             what->as_ptx ? "compute" : "sm", what->nvrtc.capability);
    add_option(what, what->architecture);
    add_option(what, "--std=c++17");
    add_option(what, "--fmad=false");
    add_option(what, "-default-device");
    return CR_OK;
}

cr_status cr_cuda_compile(const char *source, int capability, void **image, bool *compiled, cr_error *err)
{
    *image = NULL;
    *compiled = false;
    recipe what;
    cr_blob code = {0};
    cr_digest for_any_nvrtc = cr_source_digest(source);
    cr_digest_add(&for_any_nvrtc, &capability, sizeof capability);
    if (make_recipe(source, capability, &what, err) != CR_OK) {
        *image = cr_cache_read(&for_any_nvrtc, &code) ? code.bytes : NULL;
        return *image ? CR_OK : (err->status = CR_ERR_DEVICE);
    }
    cr_digest key = key_of(&what);
    if (what.nvrtc.major >= 13)
        add_option(&what, "--split-compile=4"); /* threads, for the kernels side by side */
    CR_TRY(cr_dump_folder(&what.dump, err));
    if (what.dump.text[0]) {
        *compiled = true;
        add_option(&what, "-lineinfo");
        add_option(&what, "--ptxas-options=-v");
        CR_TRY(cr_source_write(what.dump.text, "kernel.cu", source, err));
        CR_TRY(build(&what, &code, err));
    } else {
        CR_TRY(cr_cache_fetch(&key, build, &what, &code, compiled, err));
        cr_cache_share(&for_any_nvrtc, &code, *compiled);
    }
    *image = code.bytes;
    return CR_OK;
}

typedef struct {
    const recipe *whole;
    cr_cuda_linker linker;
    int count;
    cr_blob *parts;
} recipe_in_parts;

static void build_part(void *context, int32_t part, int thread)
{
    (void)thread;
    const recipe_in_parts *all = context;
    recipe what = *all->whole;
    char number[32], count[32];
    snprintf(number, sizeof number, "-DCR_PART=%d", part);
    snprintf(count, sizeof count, "-DCR_PARTS=%d", all->count);
    add_option(&what, number);
    add_option(&what, count);
    add_option(&what, "--relocatable-device-code=true");
    add_option(&what, "--maxrregcount=128"); /* which the launch bounds give a whole program */
    build(&what, &all->parts[part], &(cr_error){0});
}

static cr_status build_in_parts(const void *context, cr_blob *out, cr_error *err)
{
    cr_blob parts[MAX_PARTS] = {0};
    recipe_in_parts all = *(const recipe_in_parts *)context;
    all.parts = parts;
    cr_parallel_for(cr_core_count() < all.count ? cr_core_count() : all.count, all.count, build_part, &all);
    bool is_built = true;
    for (int k = 0; k < all.count; k++)
        is_built &= parts[k].bytes != NULL;
    is_built = is_built && all.linker.link(all.linker.context, parts, all.count, out);
    for (int k = 0; k < all.count; k++)
        free(parts[k].bytes);
    return is_built ? CR_OK : cr_error_set(err, CR_ERR_COMPILE, "the kernels' parts could not be built");
}

static bool is_cached(const cr_digest *key)
{
    cr_blob code;
    bool is_found = cr_cache_read(key, &code);
    free(code.bytes);
    return is_found;
}

/* Only the first run of a source starts quickly. A later one waits for the tuner, or does the work of one
 * that was killed with its job, so the tuned code is sure to reach the cache. */
static void *start_quickly(const recipe *what, recipe_in_parts all, cr_cuda_tuning *tuning, bool *compiled)
{
    static const double patience = 120; /* s */
    cr_digest key = key_of(what), quick_key = key;
    cr_digest_add_text(&quick_key, "in parts");
    cr_path cache, tuner;
    cr_blob code;
    if (what->as_ptx || is_cached(&key) || is_cached(&quick_key) || !cr_cache_folder(&cache) ||
        !cr_cuda_tuner_find(&tuner) ||
        cr_cache_fetch(&quick_key, build_in_parts, &all, &code, compiled, &(cr_error){0}) != CR_OK)
        return NULL;
    *tuning =
        (cr_cuda_tuning){strdup(what->source), what->nvrtc.capability, key, .deadline = cr_now() + patience};
    if (*compiled && !(tuning->tuner = cr_cuda_tuner_start(&tuner, &what->nvrtc, what->source)))
        tuning->deadline = 0;
    return code.bytes;
}

cr_status cr_cuda_compile_quickly(const char *source, int capability, cr_jit_options options,
                                  cr_cuda_linker linker, cr_cuda_tuning *tuning, void **image, bool *compiled,
                                  cr_error *err)
{
    recipe what;
    recipe_in_parts all = {&what, linker, .count = options.parts < MAX_PARTS ? options.parts : MAX_PARTS};
    cr_cuda_stop_awaiting(tuning);
    bool may = options.starts_quickly && all.count > 2 && cr_core_count() > 1 &&
               !cr_environment("CORERUN_WAIT") && !cr_environment("CORERUN_DUMP");
    *image = may && make_recipe(source, capability, &what, err) == CR_OK
                 ? start_quickly(&what, all, tuning, compiled)
                 : NULL;
    return *image ? CR_OK : cr_cuda_compile(source, capability, image, compiled, err);
}

void *cr_cuda_take_tuned(cr_cuda_tuning *tuning)
{
    static const double between_looks = 0.05; /* s */
    if (!tuning->source || cr_now() < tuning->next_look)
        return NULL;
    int saved = errno; /* NEURON would report it */
    bool is_over = (tuning->tuner && waitpid(tuning->tuner, NULL, WNOHANG) != 0) ||
                   (!tuning->tuner && is_cached(&tuning->key)) || cr_now() > tuning->deadline;
    void *image = NULL;
    if (is_over) { /* this compiles if the tuner has failed */
        cr_cuda_compile(tuning->source, tuning->capability, &image, &(bool){false}, &(cr_error){0});
        cr_cuda_stop_awaiting(tuning);
    }
    tuning->next_look = cr_now() + between_looks;
    errno = saved;
    return image;
}

void cr_cuda_stop_awaiting(cr_cuda_tuning *tuning)
{
    free(tuning->source);
    *tuning = (cr_cuda_tuning){0};
}
