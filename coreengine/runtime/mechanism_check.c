/* Compiles a mechanism's entries without the engine, which would take ten times as long. */
#include "coreengine/codegen/bindings.h"
#include "coreengine/engine.h"
#include "coreengine/jit/jit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For a GPU that it does not know, NVRTC stops at PTX, in a third of the time. Only VERBATIM code can fail
 * after that stage. */
enum { KNOWN_CAPABILITY = 80, FUTURE_CAPABILITY = 1000 };

/* Writes the entries, and a function that takes their addresses so that the compiler has to make their
 * code. */
static cr_status write_entries(const nmodl_module *module, bool initial, bool on_gpu, FILE *out,
                               cr_error *err)
{
    nmodl_request request = {.prefix = initial ? "m0_" : "m1_",
                             .initial = initial,
                             .defers = true,
                             .vectors = !initial && !on_gpu};
    nmodl_code code;
    nmodl_error cause;
    nmodl_status status = nmodl_emit(module, &request, &code, &cause);
    if (status != NMODL_OK)
        return cr_translation_failure(status, &cause, err);
    fprintf(out, "%sCR_EXPORTED void %slist(void **entries)\n{\n", code.source, request.prefix);
    for (nmodl_entry entry = NMODL_PREPARE; entry < NMODL_ENTRY_COUNT; entry++)
        if (code.entries[entry].present && !(initial && entry >= NMODL_BEFORE_BREAKPOINT))
            fprintf(out, "    *entries++ = (void *)%s%s%s;\n", request.prefix, nmodl_entry_name(entry),
                    request.vectors && code.entries[entry].pure ? "_vector" : "");
    fputs("}\n", out);
    nmodl_code_release(&code);
    return CR_OK;
}

static cr_status write_source(const nmodl_module *module, bool on_gpu, char **source, cr_error *err)
{
    size_t length = 0;
    FILE *out = open_memstream(source, &length);
    if (!out)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the kernels' source");
    fputs("#define CR_INITIAL 1\n#include \"mechanisms/no_engine.h\"\n", out);
    cr_status status = write_entries(module, true, on_gpu, out, err);
    if (status == CR_OK)
        status = write_entries(module, false, on_gpu, out, err);
    bool failed = ferror(out);
    if ((fclose(out) != 0 || failed) && status == CR_OK)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the kernels' source");
    return status;
}

static cr_status compile(const char *source, bool on_gpu, int capability, cr_error *err)
{
    cr_jit_options options = {.relaxed_aliasing = true, .fast_compile = true};
    bool compiled = false;
    void *image = NULL;
    cr_cpu_module *module = NULL;
    cr_status status = on_gpu ? cr_cuda_compile(source, capability, &image, &compiled, err)
                              : cr_cpu_module_load(source, options, &module, &compiled, err);
    cr_cpu_module_unload(module);
    free(image);
    return status;
}

static cr_status parse(const char *mod_text, const char *mod_path, nmodl_module **module, cr_error *err)
{
    nmodl_error cause;
    nmodl_status status = nmodl_parse(mod_text, strlen(mod_text), mod_path, mod_path != NULL, module, &cause);
    return status == NMODL_OK ? CR_OK : cr_translation_failure(status, &cause, err);
}

cr_status cr_mechanism_check(const char *mod_text, const char *mod_path, cr_device device, cr_error *err)
{
    nmodl_module *module = NULL;
    CR_TRY(parse(mod_text, mod_path, &module, err));
    const nmodl_info *info = nmodl_module_info(module);
    bool on_gpu = device == CR_DEVICE_GPU;
    char *source = NULL;
    cr_status status = on_gpu && info->host_only
                           ? cr_error_set(err, CR_ERR_UNSUPPORTED, "%s", info->host_only)
                           : write_source(module, on_gpu, &source, err);
    if (status == CR_OK && info->kind != NMODL_NOTHING)
        status = compile(source, on_gpu, info->runs_verbatim ? KNOWN_CAPABILITY : FUTURE_CAPABILITY, err);
    free(source);
    nmodl_module_destroy(module);
    return status;
}

static cr_status describe_loops(cr_binding *binding, cr_loop_report *out, cr_error *err)
{
    CR_SCRATCH(arena);
    nmodl_use *uses = CR_NEW(&arena, nmodl_use, binding->info->variable_count);
    CR_TRY(cr_arena_check(&arena, "a mechanism", err));
    for (int v = 0; v < binding->info->variable_count; v++) {
        const nmodl_variable *variable = &binding->info->variables[v];
        uses[v].has_data = variable->scope == NMODL_FUNCTION_TABLE;
        if (variable->is_switch)
            uses[v].setting = variable->initial != 0 ? NMODL_NONZERO : NMODL_ZERO;
    }
    nmodl_request request = {.prefix = "m_", .uses = uses, .defers = true, .vectors = true};
    nmodl_error cause;
    nmodl_status status = nmodl_emit(binding->module, &request, &binding->code, &cause);
    if (status != NMODL_OK)
        return cr_translation_failure(status, &cause, err);
    FILE *text = fmemopen(out->text, sizeof out->text - 1, "w");
    if (!text)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the report");
    out->scalar_count = cr_binding_describe_loops(binding, text, &out->count);
    fclose(text);
    return CR_OK;
}

cr_status cr_mechanism_loops(const char *mod_text, const char *mod_path, cr_loop_report *out, cr_error *err)
{
    cr_binding binding = {0};
    *out = (cr_loop_report){0};
    CR_TRY(parse(mod_text, mod_path, &binding.module, err));
    binding.info = nmodl_module_info(binding.module);
    cr_status status = describe_loops(&binding, out, err);
    nmodl_code_release(&binding.code);
    nmodl_module_destroy(binding.module);
    return status;
}
