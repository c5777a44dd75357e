/* nmodl_parse: runs the passes that turn MOD text into a described module. They parse the text, resolve its
 * names, analyse its VERBATIM code and fill nmodl_info. */
#include "nmodl_out/core/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void read_module(nmodl_module *module, const char *text, size_t length, bool read_includes)
{
    nm_context *context = &module->context;
    if (setjmp(context->escape))
        return;
    context->path = nm_copy(context, context->path, strlen(context->path));
    /* Datasets store this hash in the names of TABLEs, so neither it nor its seed may change. */
    module->text_hash = nm_hash(0, text, length < NM_MAX_TEXT ? length : NM_MAX_TEXT);
    nm_parse_file(module, text, length, read_includes);
    nm_resolve_names(module);
    nm_verbatim_analyse(module);
    nm_describe(module);
}

nmodl_status nmodl_parse(const char *text, size_t length, const char *path, bool read_includes,
                         nmodl_module **out, nmodl_error *err)
{
    *out = NULL;
    path = path ? path : "MOD text";
    nmodl_module *module = calloc(1, sizeof *module);
    if (!module) {
        (void)snprintf(err->message, sizeof err->message, "%.300s: not enough memory to read it", path);
        return NMODL_NO_MEMORY;
    }
    module->context.path = path;
    read_module(module, text, length, read_includes);
    nmodl_status status = module->context.status;
    if (status == NMODL_OK) {
        *out = module;
    } else {
        *err = module->context.error;
        nmodl_module_destroy(module);
    }
    return status;
}

void nmodl_module_destroy(nmodl_module *module)
{
    if (!module)
        return;
    nm_release(&module->context);
    free(module);
}

const nmodl_info *nmodl_module_info(const nmodl_module *module)
{
    return &module->info;
}
