/* Kernels for a GPU: machine code if NVRTC knows the GPU, else PTX for the driver to finish. */
#include "coreengine/jit/jit.h"

#include "coreengine/base/embedded_files.h"
#include "coreengine/jit/cuda_recipe.h"
#include "coreengine/jit/jit_common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_FORMS = 3 }; /* Random123/features/sse.h, features/sse.h and sse.h */

void cr_cuda_add_option(cr_cuda_recipe *what, const char *option)
{
    what->options[what->option_count++] = option;
}

/* Random123's headers include each other by relative names, and NVRTC knows its headers only as named. */
static int create_program(const cr_cuda_recipe *what, cr_nvrtc_program *program)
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

static void dump(const cr_cuda_recipe *what, const char *name, const char *bytes, size_t size)
{
    if (what->dump.text[0] && bytes)
        cr_file_create(what->dump.text, name, bytes, size);
}

static cr_status compile(const cr_cuda_recipe *what, cr_nvrtc_program program, cr_blob *out, cr_error *err)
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

cr_status cr_cuda_build(const void *context, cr_blob *out, cr_error *err)
{
    const cr_cuda_recipe *what = context;
    cr_nvrtc_program program;
    int result = create_program(what, &program);
    if (result != 0)
        return cr_error_set(err, CR_ERR_COMPILE, "NVRTC: %s", what->nvrtc.GetErrorString(result));
    cr_status status = compile(what, program, out, err);
    what->nvrtc.DestroyProgram(&program);
    return status;
}

cr_digest cr_cuda_key_of(const cr_cuda_recipe *what)
{
    cr_digest key = cr_source_digest(what->source);
    int version[] = {what->nvrtc.major, what->nvrtc.minor};
    cr_digest_add(&key, version, sizeof version);
    for (int i = 0; i < what->option_count; i++)
        cr_digest_add_text(&key, what->options[i]);
    return key;
}

cr_status cr_cuda_recipe_make(const char *source, int capability, cr_cuda_recipe *what, cr_error *err)
{
    *what = (cr_cuda_recipe){.source = source};
    CR_TRY(cr_nvrtc_open(capability, &what->nvrtc, err));
    what->as_ptx = what->nvrtc.capability != capability;
    snprintf(what->architecture, sizeof what->architecture, "--gpu-architecture=%s_%d",
             what->as_ptx ? "compute" : "sm", what->nvrtc.capability);
    cr_cuda_add_option(what, what->architecture);
    cr_cuda_add_option(what, "--std=c++17");
    cr_cuda_add_option(what, "--fmad=false");
    cr_cuda_add_option(what, "-default-device");
    return CR_OK;
}

cr_status cr_cuda_compile(const char *source, int capability, void **image, bool *compiled, cr_error *err)
{
    *image = NULL;
    *compiled = false;
    cr_cuda_recipe what;
    cr_blob code = {0};
    cr_digest for_any_nvrtc = cr_source_digest(source);
    cr_digest_add(&for_any_nvrtc, &capability, sizeof capability);
    if (cr_cuda_recipe_make(source, capability, &what, err) != CR_OK) {
        *image = cr_cache_read(&for_any_nvrtc, &code) ? code.bytes : NULL;
        return *image ? CR_OK : (err->status = CR_ERR_DEVICE);
    }
    cr_digest key = cr_cuda_key_of(&what);
    if (what.nvrtc.major >= 13)
        cr_cuda_add_option(&what, "--split-compile=4"); /* threads, for the kernels side by side */
    CR_TRY(cr_dump_folder(&what.dump, err));
    if (what.dump.text[0]) {
        *compiled = true;
        cr_cuda_add_option(&what, "-lineinfo");
        cr_cuda_add_option(&what, "--ptxas-options=-v");
        CR_TRY(cr_source_write(what.dump.text, "kernel.cu", source, err));
        CR_TRY(cr_cuda_build(&what, &code, err));
    } else {
        CR_TRY(cr_cache_fetch(&key, cr_cuda_build, &what, &code, compiled, err));
        cr_cache_share(&for_any_nvrtc, &code, *compiled);
    }
    *image = code.bytes;
    return CR_OK;
}
