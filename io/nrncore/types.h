/* The mechanisms of an nrncore_write directory: its table, and the MOD texts that give the table's numbers
 * their names. */
#pragma once

#include "io/nrncore/dat_file.h"
#include "io/nrncore/mod_files.h"
#include "nmodl_out/nmodl.h"

typedef struct {
    const char *name;
    bool is_point, is_artificial, is_ion;
    int32_t column_count, slot_count;
    int32_t field_count, *lengths; /* format 1.5 has none */
    double valence;
    /* Once it has been matched with a text. */
    const char *text, *path; /* `path` is NULL for a built-in */
    nmodl_module *module;
    const nmodl_info *info;
} cr_nrncore_type;

typedef struct {
    cr_arena arena;
    const char *directory;
    bool is_old;
    int32_t count;
    cr_nrncore_type *types; /* by NEURON's number */
    cr_mod_files mods;
    cr_model *settings; /* has the globals */
} cr_nrncore_table;

enum { CR_NRNCORE_CAPACITANCE = 3 };

/* Reads bbcore_mech.dat, globals.dat and the MOD files. Release the table even after a failure. */
cr_status cr_nrncore_table_read(cr_nrncore_table *table, const char *directory, cr_words mods, cr_error *err);
void cr_nrncore_table_release(cr_nrncore_table *table);

/* Finds a type's text, unless that has been done or it needs none, and refuses one that does not fit. */
cr_status cr_nrncore_type_match(cr_nrncore_table *table, int32_t number, cr_error *err);

cr_status cr_nrncore_misfit(const cr_nrncore_type *type, cr_error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
