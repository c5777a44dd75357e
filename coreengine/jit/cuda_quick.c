/* A GPU's quick start. NVRTC's time grows faster than the size of the function that it inlines all mechanisms
 * into, so at first they are compiled apart and called. */
#include "coreengine/base/clock.h"
#include "coreengine/base/parallel.h"
#include "coreengine/jit/cuda_recipe.h"
#include "coreengine/jit/cuda_tuner.h"
#include "coreengine/jit/jit.h"
#include "coreengine/jit/jit_common.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum {
    MIN_PARTS = 3, /* a smaller program is tuned nearly as soon */
    MAX_PARTS = 12
};

typedef struct {
    const cr_cuda_recipe *whole;
    cr_cuda_linker linker;
    int count;
    cr_blob *parts;
} recipe_in_parts;

static void build_part(void *context, int32_t part, int thread)
{
    (void)thread;
    const recipe_in_parts *all = context;
    cr_cuda_recipe what = *all->whole;
    char number[32], count[32], registers[32];
    snprintf(number, sizeof number, "-DCR_PART=%d", part);
    snprintf(count, sizeof count, "-DCR_PARTS=%d", all->count);
    snprintf(registers, sizeof registers, "--maxrregcount=%d", CR_GPU_REGISTERS);
    cr_cuda_add_option(&what, number);
    cr_cuda_add_option(&what, count);
    cr_cuda_add_option(&what, "--relocatable-device-code=true");
    cr_cuda_add_option(&what, registers);
    cr_cuda_build(&what, &all->parts[part], &(cr_error){0});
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
static void *start_quickly(const cr_cuda_recipe *what, recipe_in_parts all, cr_cuda_tuning *tuning,
                           bool *compiled)
{
    static const double patience = 120; /* s */
    cr_digest key = cr_cuda_key_of(what), quick_key = key;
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
    cr_cuda_recipe what;
    recipe_in_parts all = {&what, linker, .count = options.parts < MAX_PARTS ? options.parts : MAX_PARTS};
    cr_cuda_stop_awaiting(tuning);
    bool may = options.starts_quickly && all.count >= MIN_PARTS && cr_core_count() > 1 &&
               !cr_environment("CORERUN_WAIT") && !cr_environment("CORERUN_DUMP");
    *image = may && cr_cuda_recipe_make(source, capability, &what, err) == CR_OK
                 ? start_quickly(&what, all, tuning, compiled)
                 : NULL;
    return *image ? CR_OK : cr_cuda_compile(source, capability, image, compiled, err);
}

void *cr_cuda_take_tuned(cr_cuda_tuning *tuning)
{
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
    tuning->next_look = cr_now() + CR_BETWEEN_LOOKS;
    errno = saved;
    return image;
}

void cr_cuda_stop_awaiting(cr_cuda_tuning *tuning)
{
    free(tuning->source);
    *tuning = (cr_cuda_tuning){0};
}
