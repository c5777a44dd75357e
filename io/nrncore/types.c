/* Reads bbcore_mech.dat and globals.dat, and matches each mechanism type with a MOD text that fits it. */
#include "io/nrncore/types.h"

#include "coreengine/base/text.h"
#include "coreengine/model/builtin_mods.h"
#include "coreengine/model/mod_queries.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TYPES = 1000, MAX_COLUMNS = 1 << 24 }; /* sources are coded as -(type + 1000 * instance) */

static void read_type(cr_dat *file, cr_nrncore_table *table, int32_t number)
{
    cr_nrncore_type *type = &table->types[number];
    file->subject = NULL;
    char *line = cr_dat_line(file, "a mechanism");
    const char *name = cr_dat_ok(file) ? cr_text_word(&line, " \t") : NULL;
    file->subject = type->name = cr_arena_string(&table->arena, name ? name : "");
    cr_dat_integer(file, &line, "the type", number, number);
    type->is_point = cr_dat_integer(file, &line, "the point type", 0, INT32_MAX);
    type->is_artificial = cr_dat_integer(file, &line, "artificial", 0, 1);
    type->is_ion = cr_dat_integer(file, &line, "is ion", 0, 1);
    type->column_count = cr_dat_integer(file, &line, "param_size", 0, MAX_COLUMNS);
    type->slot_count = cr_dat_integer(file, &line, "the slot count", 0, MAX_COLUMNS);
    type->field_count =
        file->is_old ? 0
                     : cr_dat_integer(file, &line, "the field count", 0, (int32_t)strnlen(line, MAX_COLUMNS));
    type->lengths = cr_dat_alloc(file, &table->arena, type->field_count, sizeof(int32_t));
    for (int32_t f = 0; type->lengths && f < type->field_count; f++)
        type->lengths[f] = cr_dat_integer(file, &line, "a field's length", 0, MAX_COLUMNS);
    if (type->is_ion)
        type->valence = cr_dat_real(file, NULL, "the valence");
}

static cr_status read_types(cr_nrncore_table *table, cr_error *err)
{
    cr_dat file;
    cr_dat_open(&file, table->directory, "bbcore_mech.dat", err);
    table->is_old = file.is_old;
    int32_t count = cr_dat_integer(&file, NULL, "the number of types", 2, MAX_TYPES);
    table->types = cr_dat_alloc(&file, &table->arena, count, sizeof *table->types);
    table->count = table->types ? count : 0;
    for (int32_t number = 2; number < table->count && cr_dat_ok(&file); number++)
        read_type(&file, table, number);
    return cr_dat_close(&file);
}

/* False at the line that ends the list. */
static bool read_global(cr_dat *file, cr_model *settings)
{
    char *line = cr_dat_line(file, "a global");
    char *name = cr_dat_ok(file) ? cr_text_word(&line, " \t") : NULL;
    if (!name)
        cr_dat_fail(file, "a global", "has no name");
    if (!name || strcmp(name, "0") == 0)
        return false;
    char *length_text = strchr(name, '[');
    int32_t length = 1;
    if (length_text) {
        *length_text++ = '\0';
        length_text[strcspn(length_text, "]")] = '\0';
        int64_t max = (file->end - file->at) / 2;
        length = cr_dat_integer(file, &length_text, name, 1, max < INT32_MAX ? (int32_t)max : INT32_MAX);
    }
    double *values = cr_dat_alloc(file, &file->arena, length, sizeof *values);
    for (int32_t k = 0; values && k < length; k++)
        values[k] = cr_dat_real(file, length_text ? NULL : &line, name);
    if (!values || !cr_dat_ok(file))
        return false;
    if (strcmp(name, "dt") == 0)
        settings->dt = values[0];
    else if (strcmp(name, "t") != 0)
        file->status = cr_model_set_global(settings, name, values, length, file->err);
    return cr_dat_ok(file);
}

static void read_setting(cr_dat *file, cr_model *settings)
{
    char *line = cr_dat_line(file, "a setting");
    const char *name = cr_dat_ok(file) ? cr_text_word(&line, " \t") : NULL;
    if (!name)
        return;
    if (strcmp(name, "secondorder") == 0)
        settings->secondorder = cr_dat_integer(file, &line, name, 0, 2);
    else if (strcmp(name, "Random123_globalindex") == 0)
        settings->random_index = (uint32_t)cr_dat_integer(file, &line, name, INT32_MIN, INT32_MAX);
    else if (strcmp(name, "_nrnunit_use_legacy_") != 0)
        cr_dat_fail(file, name, "is not a setting of this format");
    else if (cr_dat_integer(file, &line, name, 0, 1))
        cr_dat_fail(file, name, "the legacy values of FARADAY and R are not supported");
}

static cr_status read_globals(cr_nrncore_table *table, cr_error *err)
{
    const double celsius = 34; /* CoreNEURON's, for a file that has none */
    CR_TRY(cr_model_create(&table->settings, err));
    CR_TRY(cr_model_set_global(table->settings, "celsius", &celsius, 1, err));
    cr_dat file;
    cr_dat_open(&file, table->directory, "globals.dat", err);
    while (read_global(&file, table->settings))
        continue;
    for (int count = 0; (count < 2 || file.at < file.end) && cr_dat_ok(&file); count++)
        read_setting(&file, table->settings);
    if (!(table->settings->dt > 0))
        cr_dat_fail(&file, "dt", "is %g, but must be positive", table->settings->dt);
    return cr_dat_close(&file);
}

cr_status cr_nrncore_table_read(cr_nrncore_table *table, const char *directory, cr_words mods, cr_error *err)
{
    *table = (cr_nrncore_table){.directory = directory};
    CR_TRY(read_types(table, err));
    CR_TRY(read_globals(table, err));
    return cr_mod_files_read(&table->arena, mods, &table->mods, err);
}

void cr_nrncore_table_release(cr_nrncore_table *table)
{
    for (int32_t number = 0; number < table->count; number++)
        nmodl_module_destroy(table->types[number].module);
    cr_model_destroy(table->settings);
    cr_arena_release(&table->arena);
}

cr_status cr_nrncore_misfit(const cr_nrncore_type *type, cr_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = CR_ERR_INPUT;
    if (type->path)
        return cr_error_prefix(err, "%s does not fit the data of mechanism %s", type->path, type->name);
    return cr_error_prefix(err, "the built-in %s does not fit the data; give its MOD file with --mod",
                           type->name);
}

static cr_status check_fields(const cr_nrncore_type *type, cr_error *err)
{
    const nmodl_info *info = type->info;
    int64_t columns = 0;
    for (int f = 0; f < info->neuron_field_count; f++) {
        columns += info->variables[f].length;
        if (f < type->field_count && type->lengths[f] != info->variables[f].length)
            return cr_nrncore_misfit(type, err, "%s has %d elements, and its field in the data %d",
                                     info->variables[f].name, info->variables[f].length, type->lengths[f]);
    }
    columns += info->trailing_field_count;
    if (columns != type->column_count)
        return cr_nrncore_misfit(type, err, "it has %lld values an instance, and the data %d",
                                 (long long)columns, type->column_count);
    return CR_OK;
}

static cr_status check_slots(const cr_nrncore_table *table, const cr_nrncore_type *type, cr_error *err)
{
    const nmodl_info *info = type->info;
    /* Format 1.5 has no slots for the reversal potential and the concentration that an ion's use implies. */
    int fewest = info->slot_count - (table->is_old ? 2 * info->ion_count : 0);
    if (type->slot_count < fewest || type->slot_count > info->slot_count)
        return cr_nrncore_misfit(type, err, "its ions, POINTERs and events take %d slots, and the data's %d",
                                 info->slot_count, type->slot_count);
    nmodl_kind kind = type->is_artificial ? NMODL_ARTIFICIAL : type->is_point ? NMODL_POINT : NMODL_DENSITY;
    if (info->kind != kind)
        return cr_nrncore_misfit(type, err, "they differ in SUFFIX, POINT_PROCESS or ARTIFICIAL_CELL");
    return CR_OK;
}

/* NEURON lists every GLOBAL and PARAMETER of the text that it was built with. */
static cr_status check_globals(cr_nrncore_table *table, const cr_nrncore_type *type, cr_error *err)
{
    const nmodl_info *info = type->info;
    for (const nmodl_variable *v = info->variables; v < info->variables + info->variable_count; v++) {
        const cr_global *global =
            v->scope == NMODL_GLOBAL ? cr_model_find_global(table->settings, v->name) : NULL;
        if (global && global->length != v->length)
            return cr_nrncore_misfit(type, err, "%s has %d elements, and %d in globals.dat", v->name,
                                     v->length, global->length);
        const char *suffix =
            strlen(v->name) > strlen(type->name) ? v->name + strlen(v->name) - strlen(type->name) : NULL;
        if (!global && type->path && v->scope == NMODL_GLOBAL && suffix && suffix[-1] == '_' &&
            strcmp(suffix, type->name) == 0)
            return cr_nrncore_misfit(type, err, "globals.dat has no %s", v->name);
        /* NEURON 8.2 takes the TABLE out of hh when it is built with CoreNEURON. */
        if (!global && !type->path && v->scope == NMODL_GLOBAL && strncmp(v->name, "usetable_", 9) == 0)
            CR_TRY(cr_model_set_global(table->settings, v->name, &(double){0}, 1, err));
    }
    return CR_OK;
}

cr_status cr_nrncore_type_match(cr_nrncore_table *table, int32_t number, cr_error *err)
{
    cr_nrncore_type *type = &table->types[number];
    if (type->module || type->is_ion || number == CR_NRNCORE_CAPACITANCE)
        return CR_OK;
    const cr_mod_file *file = NULL;
    CR_TRY(cr_mod_files_find(&table->mods, type->name, &file, err));
    type->path = file ? file->path : NULL;
    type->text = file ? file->text : cr_builtin_mod_text(type->name, type->column_count);
    const char *loaded = !type->text && table->mods.loaded_text ? table->mods.loaded_text(type->name) : NULL;
    if (loaded) {
        type->text = loaded;
        type->path = type->name;
    }
    if (!type->text)
        return cr_error_set(
            err, CR_ERR_INPUT, "%s: mechanism %s needs its MOD file; name its directory with --mod%s%s",
            table->directory, type->name, table->mods.complaint ? "\nOne file could not be read: " : "",
            table->mods.complaint ? table->mods.complaint : "");
    const cr_mechanism mechanism = {.name = type->name, .mod_text = type->text, .mod_path = type->path};
    CR_TRY(cr_mod_parse(&mechanism, &type->module, err));
    type->info = nmodl_module_info(type->module);
    CR_TRY(check_fields(type, err));
    CR_TRY(check_slots(table, type, err));
    return check_globals(table, type, err);
}
