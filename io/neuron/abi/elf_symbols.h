/* The static variables of a loaded library, from the symbol table in its file. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *file;
    size_t file_size;
    uintptr_t base; /* where the library is loaded */
    const Elf64_Sym *symbols;
    size_t count;
    const char *names;
} cr_elf_symbols;

/* Whether two functions belong to one library. dladdr would search all its symbols for each. */
bool cr_share_library(const void *function, const void *other);

/* Opens the library that holds `function`. False if the file is gone, stripped, or no longer the one that was
 * loaded. */
bool cr_elf_symbols_open(cr_elf_symbols *table, const void *function);
void cr_elf_symbols_close(cr_elf_symbols *table);

/* Keeps only the source file that has a static function or variable at `address`. False if none has. */
bool cr_elf_symbols_narrow(cr_elf_symbols *table, const void *address);
bool cr_elf_symbols_narrow_to_file(cr_elf_symbols *table, const char *name); /* likewise, by its name */

/* The address of a file's static variable, or NULL. `bytes`, if not NULL, gets its size: SIZE_MAX if the
 * compiler has split the variable up, and 0 if there is none. */
void *cr_elf_symbols_static(const cr_elf_symbols *table, const char *name, size_t *bytes);

/* The address of a static variable inside a static function, or NULL. */
void *cr_elf_symbols_static_in(const cr_elf_symbols *table, const char *function, const char *name);
