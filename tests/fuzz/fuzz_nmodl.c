/* A libFuzzer target for the parser and every pass; docs/nmodl.md says how to run it. Any text must give code
 * or a message, and the same code each time. */
#include "nmodl_out/nmodl.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* Any mix of uses is valid, so the text's own bytes choose them. */
static nmodl_use *choose_uses(const nmodl_info *info, const uint8_t *data, size_t size)
{
    nmodl_use *uses = calloc((size_t)info->variable_count + 1, sizeof *uses);
    for (int k = 0; uses && size > 0 && k < info->variable_count; k++) {
        unsigned bits = data[(size_t)k * 7 % size];
        uses[k] = (nmodl_use){.uniform = bits & 1, .observed = (bits & 6) == 6, .driven = (bits & 28) == 28};
    }
    return uses;
}

static void emit_twice(const nmodl_module *module, const nmodl_request *request)
{
    nmodl_code first = {0}, second = {0};
    nmodl_error err = {{0}};
    if (nmodl_emit(module, request, &first, &err) == NMODL_OK) {
        require(nmodl_emit(module, request, &second, &err) == NMODL_OK);
        require(strcmp(first.source, second.source) == 0);
    } else {
        require(err.message[0] != '\0');
    }
    nmodl_code_release(&first);
    nmodl_code_release(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    nmodl_module *module;
    nmodl_error err = {{0}};
    if (nmodl_parse((const char *)data, size, "fuzz.mod", false, &module, &err) != NMODL_OK) {
        require(module == NULL && strstr(err.message, "fuzz.mod") != NULL);
        return 0;
    }
    nmodl_use *uses = choose_uses(nmodl_module_info(module), data, size);
    emit_twice(module,
               &(nmodl_request){.prefix = "m_", .uses = uses, .exact = size & 1, .initial = size & 2});
    free(uses);
    nmodl_module_destroy(module);
    return 0;
}
