/* A libFuzzer target for the parser and every pass; docs/nmodl.md says how to run it. Any text must give code
 * or a message, and the same code each time. */
#include "nmodl_out/nmodl.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max);

typedef struct {
    size_t from, to;
} span;

static bool ends_word(uint8_t byte)
{
    return !isalnum(byte) && byte != '_';
}

static bool ends_line(uint8_t byte)
{
    return byte == '\n' || byte == '{' || byte == '}';
}

static span choose_span(const uint8_t *data, size_t size, unsigned *seed, bool (*ends)(uint8_t))
{
    span found = {(size_t)rand_r(seed) % size, 0};
    while (found.from < size && ends(data[found.from]))
        found.from++;
    while (found.from > 0 && found.from < size && !ends(data[found.from - 1]))
        found.from--;
    for (found.to = found.from; found.to < size && !ends(data[found.to]);)
        found.to++;
    return found;
}

/* Changed bytes seldom get past the parser, so mostly a word or a line takes the place of another. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max, unsigned seed)
{
    int choice = rand_r(&seed) % 4;
    if (size == 0 || choice == 0)
        return LLVMFuzzerMutate(data, size, max);
    bool (*ends)(uint8_t) = choice == 1 ? ends_line : ends_word;
    span old = choose_span(data, size, &seed, ends), chosen = choose_span(data, size, &seed, ends);
    uint8_t piece[256];
    size_t length = chosen.to - chosen.from, grown = size - (old.to - old.from) + length;
    if (length > sizeof piece || grown > max)
        return LLVMFuzzerMutate(data, size, max);
    memcpy(piece, data + chosen.from, length);
    memmove(data + old.from + length, data + old.to, size - old.to);
    memcpy(data + old.from, piece, length);
    return grown;
}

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
        uses[k] = (nmodl_use){.uniform = bits & 1,
                              .observed = (bits & 6) == 6,
                              .driven = (bits & 28) == 28,
                              .per_instance = info->variables[k].scope == NMODL_GLOBAL && bits % 11 == 0,
                              .setting = (nmodl_setting)(bits % 3)};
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
    emit_twice(module, &(nmodl_request){.prefix = "m_",
                                        .uses = uses,
                                        .exact = size % 3 == 0,
                                        .initial = size & 1,
                                        .second_order = size % 5 == 0,
                                        .defers = true});
    free(uses);
    nmodl_module_destroy(module);
    return 0;
}
