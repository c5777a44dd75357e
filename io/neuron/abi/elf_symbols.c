/* Reads the .symtab section of a loaded library's file, since dlsym sees only exported symbols. */
#include "io/neuron/abi/elf_symbols.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Opens the file that is mapped at `address`. Its path comes from /proc, because the loader's may be relative
 * to a directory that the script has since left. */
static int open_mapped_file(const void *address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return -1;
    int descriptor = -1;
    char line[4352];
    while (descriptor < 0 && fgets(line, sizeof line, maps)) {
        unsigned long from, to;
        char *path = strchr(line, '/');
        if (path && sscanf(line, "%lx-%lx", &from, &to) == 2 && from <= (uintptr_t)address &&
            (uintptr_t)address < to) {
            path[strcspn(path, "\n")] = '\0'; /* a replaced file ends in " (deleted)", and is not found */
            descriptor = open(path, O_RDONLY | O_CLOEXEC);
        }
    }
    fclose(maps);
    return descriptor;
}

static bool lies_in_file(const cr_elf_symbols *table, uint64_t offset, uint64_t size)
{
    return offset <= table->file_size && size <= table->file_size - offset;
}

static bool find_table(cr_elf_symbols *table)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)table->file;
    if (!lies_in_file(table, 0, sizeof *header) ||
        !lies_in_file(table, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return false;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(table->file + header->e_shoff);
    for (size_t k = 0; k < header->e_shnum; k++) {
        const Elf64_Shdr *section = &sections[k];
        if (section->sh_type != SHT_SYMTAB || section->sh_link >= header->e_shnum)
            continue;
        const Elf64_Shdr *names = &sections[section->sh_link];
        if (!lies_in_file(table, section->sh_offset, section->sh_size) ||
            !lies_in_file(table, names->sh_offset, names->sh_size))
            return false;
        table->symbols = (const Elf64_Sym *)(table->file + section->sh_offset);
        table->count = section->sh_size / sizeof(Elf64_Sym);
        table->names = table->file + names->sh_offset;
        return true;
    }
    return false;
}

static size_t find_address(const cr_elf_symbols *table, const void *address)
{
    size_t k = 0;
    for (; k < table->count; k++) {
        int kind = ELF64_ST_TYPE(table->symbols[k].st_info);
        if ((kind == STT_FUNC || kind == STT_OBJECT) &&
            table->base + table->symbols[k].st_value == (uintptr_t)address)
            break;
    }
    return k;
}

bool cr_elf_symbols_open(cr_elf_symbols *table, const void *function)
{
    *table = (cr_elf_symbols){0};
    Dl_info info;
    struct link_map *library;
    if (!dladdr1(function, &info, (void **)&library, RTLD_DL_LINKMAP))
        return false;
    int descriptor = open_mapped_file(function);
    if (descriptor < 0)
        return false;
    struct stat status;
    void *file = MAP_FAILED;
    if (fstat(descriptor, &status) == 0)
        file = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (file == MAP_FAILED)
        return false;
    table->file = file;
    table->file_size = (size_t)status.st_size;
    table->base = library->l_addr;
    if (find_table(table) && find_address(table, function) < table->count)
        return true;
    cr_elf_symbols_close(table);
    return false;
}

void cr_elf_symbols_close(cr_elf_symbols *table)
{
    if (table->file)
        munmap(table->file, table->file_size);
    *table = (cr_elf_symbols){0};
}

/* Narrows the table to one source file, whose static symbols follow the entry `first` that names it. */
static bool keep_file(cr_elf_symbols *table, size_t first)
{
    size_t end = first + 1;
    while (end < table->count && ELF64_ST_TYPE(table->symbols[end].st_info) != STT_FILE &&
           ELF64_ST_BIND(table->symbols[end].st_info) == STB_LOCAL)
        end++;
    table->symbols += first;
    table->count = end - first;
    return true;
}

bool cr_elf_symbols_narrow_to_file(cr_elf_symbols *table, const char *name)
{
    for (size_t k = 0; k < table->count; k++)
        if (ELF64_ST_TYPE(table->symbols[k].st_info) == STT_FILE &&
            strcmp(table->names + table->symbols[k].st_name, name) == 0)
            return keep_file(table, k);
    return false;
}

bool cr_elf_symbols_narrow(cr_elf_symbols *table, const void *address)
{
    size_t first = find_address(table, address);
    if (first == table->count || ELF64_ST_BIND(table->symbols[first].st_info) != STB_LOCAL)
        return false;
    while (first > 0 && ELF64_ST_TYPE(table->symbols[first].st_info) != STT_FILE)
        first--;
    return first > 0 && keep_file(table, first);
}

void *cr_elf_symbols_static(const cr_elf_symbols *table, const char *name, size_t *bytes)
{
    char mangled[320];
    size_t length = (size_t)snprintf(mangled, sizeof mangled, "_ZL%zu%s", strlen(name), name), size = 0;
    size_t plain = strlen(name);
    void *address = NULL;
    for (size_t k = 0; k < table->count && !address && length < sizeof mangled; k++) {
        const Elf64_Sym *symbol = &table->symbols[k];
        const char *found = table->names + symbol->st_name;
        bool is_of_c = strncmp(found, name, plain) == 0 && (!found[plain] || found[plain] == '.');
        if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT ||
            (is_of_c ? ELF64_ST_BIND(symbol->st_info) != STB_LOCAL : strncmp(found, mangled, length) != 0))
            continue;
        bool is_whole = !found[is_of_c ? plain : length];
        size = is_whole ? symbol->st_size : SIZE_MAX;
        if (is_whole)
            address = (void *)(table->base + symbol->st_value);
    }
    if (bytes)
        *bytes = size;
    return address;
}

/* In C the name is the variable's, a dot and a number, so it tells only if no other function has such a one.
 */
static void *static_in_c(const cr_elf_symbols *table, const char *name)
{
    size_t length = strlen(name), count = 0;
    void *address = NULL;
    for (size_t k = 0; k < table->count; k++) {
        const char *found = table->names + table->symbols[k].st_name;
        if (strncmp(found, name, length) == 0 && found[length] == '.') {
            address = (void *)(table->base + table->symbols[k].st_value);
            count++;
        }
    }
    return count == 1 ? address : NULL;
}

/* The mangled name is _ZZ, the function's name and parameters, E, and the variable's name. */
void *cr_elf_symbols_static_in(const cr_elf_symbols *table, const char *function, const char *name)
{
    char head[320], tail[320];
    size_t head_length = (size_t)snprintf(head, sizeof head, "_ZZL%zu%s", strlen(function), function);
    size_t tail_length = (size_t)snprintf(tail, sizeof tail, "E%zu%s", strlen(name), name);
    for (size_t k = 0; k < table->count && head_length < sizeof head && tail_length < sizeof tail; k++) {
        const char *found = table->names + table->symbols[k].st_name;
        size_t length = strlen(found);
        if (length > head_length + tail_length && strncmp(found, head, head_length) == 0 &&
            strcmp(found + length - tail_length, tail) == 0)
            return (void *)(table->base + table->symbols[k].st_value);
    }
    return static_in_c(table, name);
}

static bool holds(const struct dl_phdr_info *library, const void *function)
{
    uintptr_t address = (uintptr_t)function - library->dlpi_addr;
    for (const Elf64_Phdr *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

static int holds_both(struct dl_phdr_info *library, size_t size, void *pair)
{
    (void)size;
    const void *const *functions = pair;
    return holds(library, functions[0]) && holds(library, functions[1]);
}

bool cr_share_library(const void *function, const void *other)
{
    const void *pair[] = {function, other};
    return dl_iterate_phdr(holds_both, (void *)pair);
}
