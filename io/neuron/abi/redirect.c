#include "io/neuron/abi/redirect.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(performance-no-int-to-ptr): the dynamic section holds addresses as integers */
static uintptr_t dynamic_entry(const struct link_map *map, int64_t tag)
{
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

/* A function of the library's own is known by its address, which spares reading thousands of names. */
static void **find_slot(void *library, const char *name, const void *address)
{
    const struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) != 0)
        return NULL;
    const Elf64_Rela *calls = (const Elf64_Rela *)dynamic_entry(map, DT_JMPREL);
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_entry(map, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(map, DT_STRTAB);
    for (size_t k = 0; calls && symbols && names && k < dynamic_entry(map, DT_PLTRELSZ) / sizeof *calls;
         k++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(calls[k].r_info)];
        bool may_be = symbol->st_shndx == SHN_UNDEF || map->l_addr + symbol->st_value == (uintptr_t)address;
        if (may_be && strcmp(names + symbol->st_name, name) == 0)
            return (void **)(map->l_addr + calls[k].r_offset);
    }
    return NULL;
}

static bool make_writable(void **slot)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    return mprotect((void *)((uintptr_t)slot / page * page), page, PROT_READ | PROT_WRITE) == 0;
}
/* NOLINTEND(performance-no-int-to-ptr) */

bool cr_redirect(void *library, cr_redirection *call, bool on)
{
    if (!call->slot && on) {
        call->own = dlsym(library, call->name);
        void **slot = find_slot(library, call->name, call->own);
        call->slot = slot && call->own && make_writable(slot) ? slot : NULL;
    }
    if (call->slot)
        *call->slot = on ? call->ours : call->own;
    return call->slot;
}
