/* The text being generated, and the interface between verbatim/ and the rest of the translator.
 *
 * Each block becomes a C function whose first parameters are `cr_instance *self, PREFIXframe *_m`. It returns
 * double for a FUNCTION, nothing for INITIAL, NET_RECEIVE and BEFORE or AFTER, and otherwise int. LOCALs and
 * arguments are `_lNAME`; NET_RECEIVE has `double *_args` and `_lflag`. */
#pragma once

#include "nmodl_out/core/ast.h"

typedef struct {
    nm_context *context; /* of this emission; the module's own is not to be used */
    const nmodl_module *module;
    const char *prefix;
    nm_text text;
    int indent;
    struct nm_program *program;
    bool *in_scope;              /* by symbol id: the LOCALs that the C code has declared */
    const nm_function *function; /* being written; NULL in an entry */
} nm_writer;

/* C that ends an endless loop, as part of its condition; and an endless recursion, before a return. */
#define NM_LOOP_GUARD "cr_may_loop(self, &_m->guard)"
#define NM_RECURSION_GUARD "volatile char _mark = 0; if (!cr_may_recurse(self, &_m->guard, &_mark))"

void nm_line(nm_writer *writer, const char *format, ...) NM_PRINTF(2); /* indented, with a newline */

/* A C lvalue for a scalar, a `double *` for an array or a RANDOM variable, a literal for a constant. */
const char *nm_spell_symbol(nm_writer *writer, const nm_symbol *symbol);
const char *nm_spell_function(nm_writer *writer, const nm_function *function);

/* verbatim/ defines the functions below. */

/* Analyses all VERBATIM code, after nm_resolve_names. Fills the second group of every nm_verbatim, opaque_io
 * and pointer_info[].opaque, and adds the variables that C code needs. Refuses no construct. */
void nm_verbatim_analyse(nmodl_module *module);

/* Describes the reached VERBATIM code, once nm_function.reached is set. Fills has_opaque_io and, of the info,
 * host_only, serialises and object_pointers. */
void nm_verbatim_describe(nmodl_module *module);

/* Refuses a name in NMODL code that VERBATIM code has made a macro, since NEURON's compiler would replace it.
 */
void nm_verbatim_refuse_macro(nm_context *context, const nmodl_module *module, const char *name,
                              nm_position at);

/* Prints the file-level C that the nm_verbatim `blocks` need. It goes after the frame type and the
 * prototypes. */
void nm_verbatim_print_prelude(nm_writer *writer, const nm_list *blocks);
void nm_verbatim_print_block(nm_writer *writer, const nm_verbatim *block); /* may nm_fail */

/* Prints the body of opaque_read or opaque_write, which sees self, _m and the entry's parameters. */
void nm_verbatim_print_opaque(nm_writer *writer, nmodl_entry entry);

/* C for a name that only VERBATIM code declares, or NULL. A function takes `self, _m` first. */
const char *nm_verbatim_spell_name(nm_writer *writer, const nm_symbol *symbol);
