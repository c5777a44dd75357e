/* Fills a struct of function pointers from a library that was loaded at run time. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    const char *name;
    size_t offset; /* of the pointer in the struct */
} cr_symbol;

#define CR_SYMBOL(type, member, symbol)                                                                      \
    {                                                                                                        \
        symbol, offsetof(type, member)                                                                       \
    }

/* Returns the first name that the library lacks, or NULL. `symbols` ends with a NULL name. */
static inline const char *cr_symbols_bind(void *library, const cr_symbol *symbols, void *table)
{
    for (; symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address)
            return symbols->name;
        memcpy((char *)table + symbols->offset, (const void *)&address, sizeof address);
    }
    return NULL;
}
