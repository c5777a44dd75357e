/* The -D and -U flags with which a mechanism was built. nrnivmodl keeps no record of them, so they come from
 * CORERUN_MOD_FLAGS, or follow from what the library cannot have compiled. They are added to the MOD text,
 * and so reach datasets too. */
#include "coreengine/base/files.h"
#include "coreengine/base/text.h"
#include "io/neuron/abi/elf_symbols.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <dlfcn.h>
#include <string.h>

static const char name_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/* Whether the library with `function` is seen to have no symbol that contains the name. */
static bool lacks(const void *function, const char *name)
{
    cr_elf_symbols table;
    bool absent = cr_elf_symbols_open(&table, function);
    for (size_t k = 0; absent && k < table.count; k++)
        absent = !strstr(table.names + table.symbols[k].st_name, name);
    cr_elf_symbols_close(&table);
    return absent;
}

/* Whether neither the mechanism's library, nor NEURON, nor anything else in the process has the function. A
 * name with capitals or a leading underscore may be one of NEURON's macros, which leave no symbol. */
static bool exists_nowhere(const cr_neuron_type *type, const char *name)
{
    return name[0] != '_' && !strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") && !dlsym(RTLD_DEFAULT, name) &&
           lacks((void *)cr_neuron_type_at(type->number)->alloc, name) && lacks((void *)nrn.fadvance, name);
}

/* Appends a directive for each flag. */
static cr_status add_flags(cr_arena *arena, const char *flags, const char **directives, cr_error *err)
{
    for (const char *word = flags; *(word += strspn(word, " \t\n"));) {
        int length = (int)strcspn(word, " \t\n");
        bool defines = strncmp(word, "-D", 2) == 0;
        int name = defines || strncmp(word, "-U", 2) == 0 ? (int)strspn(word + 2, name_characters) : 0;
        const char *rest = word + (name ? 2 + name : 0);
        bool has_value = defines && *rest == '=';
        int value = has_value ? (int)strspn(++rest, "0123456789.eE+-") : 0;
        if (!name || rest + value != word + length)
            return cr_error_set(err, CR_ERR_INPUT,
                                "CORERUN_MOD_FLAGS: %.*s is not -DNAME, -DNAME=NUMBER or -UNAME", length,
                                word);
        *directives = cr_text_format(arena, "%s#%s %.*s %.*s\n", *directives, defines ? "define" : "undef",
                                     name, word + 2, has_value ? value : defines, has_value ? rest : "1");
        CR_TRY(cr_arena_check(arena, "a MOD text", err));
        word += length;
    }
    return CR_OK;
}

cr_status cr_settle_build_macro(const cr_neuron_type *type, const nmodl_info *info, cr_arena *arena,
                                const char **directives, cr_error *err)
{
    const char *flags = cr_environment("CORERUN_MOD_FLAGS");
    if (flags) {
        *directives = "#define " NMODL_ALL_BUILD_FLAGS_MACRO "\n";
        return add_flags(arena, flags, directives, err);
    }
    if (!info->build_macro_call || !exists_nowhere(type, info->build_macro_call))
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s: its VERBATIM code depends on the macro %s, which a flag of nrnivmodl may have "
            "defined; set CORERUN_MOD_FLAGS to the -D flags of that build, or to -U%s if it had none",
            type->name, info->build_macro, info->build_macro);
    *directives = cr_text_format(arena, "%s#define %s 1\n", *directives, info->build_macro);
    return cr_arena_check(arena, "a MOD text", err);
}
