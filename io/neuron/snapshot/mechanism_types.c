/* Matches a mechanism's MOD text with NEURON's fields, dparam entries, hoc symbols and static variables. */
#include "io/neuron/snapshot/mechanism_types.h"

#include "coreengine/base/text.h"
#include "coreengine/model/builtin_mods.h"
#include "io/neuron/abi/elf_symbols.h"
#include "io/neuron/snapshot/channel_builder.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <stdio.h>
#include <string.h>

static cr_arena *const arena = &cr_process.arena;

/* Whether a field is one that nocmodl adds for its own use, and not a variable of the text. */
static bool is_scratch(const cr_neuron_type *type, const char *field)
{
    if (type->kind == CR_EXTRACELLULAR) /* the run reads the couplings that NEURON has made of it */
        return strcmp(field, "xraxial") == 0;
    static const char *const names[] = {"v", "v_unused", "_g", "g_unused", "_tsav", "tsave"};
    for (size_t k = 0; type->info && k < sizeof names / sizeof *names; k++) {
        if (strcmp(field, names[k]) != 0)
            continue;
        for (int v = 0; v < type->info->neuron_field_count; v++)
            if (strcmp(field, type->info->variables[v].name) == 0)
                return false;
        return true;
    }
    return false;
}

static cr_status name_fields(cr_neuron_type *type, cr_error *err)
{
    type->voltage_field = type->conductance_field = -1;
    cr_list declared = {0}, all = {0};
    for (int v = 0; type->info && v < type->info->neuron_field_count; v++)
        CR_APPEND(&declared, arena, cr_neuron_field,
                  {type->info->variables[v].name, type->info->variables[v].length});
    CR_TRY(cr_neuron_fields(type->number, declared, type->info ? type->info->trailing_field_count : 0, arena,
                            &all, err));
    type->field_count = (int)all.count;
    type->fields = CR_NEW(arena, cr_field, type->field_count);
    CR_TRY(cr_arena_check(arena, "NEURON's mechanisms", err));
    for (int f = 0; f < type->field_count; f++) {
        cr_neuron_field field = CR_ITEM(all, cr_neuron_field, f);
        if (strcmp(type->name, "fastpas") == 0 && f < (int)declared.count) /* its C++ adds the suffix */
            field.name = CR_ITEM(declared, cr_neuron_field, f).name;
        type->fields[f] = (cr_field){is_scratch(type, field.name) ? NULL : field.name, field.length};
        if (!type->fields[f].name && strcmp(field.name, "v") == 0)
            type->voltage_field = f;
        if (!type->fields[f].name && strcmp(field.name, "_g") == 0)
            type->conductance_field = f;
    }
    return CR_OK;
}

/* The first dparam index beyond `index` that has either of the semantics, or -1. */
static int next_dparam(int number, int index, int semantics, int other)
{
    const int *all = cr_neuron_type_at(number)->dparam_semantics;
    while (all && ++index < (*nrn.nrn_prop_dparam_size_)[number])
        if (all[index] == semantics || all[index] == other)
            return index;
    return -1;
}

static int first_dparam(int number, int semantics)
{
    return next_dparam(number, -1, semantics, semantics);
}

/* Finds the dparam index of each POINTER and RANDOM variable. They come in the order of the text. */
static cr_status match_dparams(cr_neuron_type *type, cr_error *err)
{
    const nmodl_info *info = type->info;
    type->pointer_dparams = CR_NEW(arena, int, info->pointer_count);
    type->random_dparams = CR_NEW(arena, int, info->variable_count);
    CR_TRY(cr_arena_check(arena, "NEURON's mechanisms", err));
    int pointer = -1, stream = -1;
    bool missing = info->watch_count > 0 && type->watch_dparam < 0;
    for (int k = 0; k < info->slot_count && !missing; k++) {
        nmodl_slot slot = info->slots[k];
        if (slot.kind == NMODL_SLOT_POINTER) {
            pointer = next_dparam(type->number, pointer, NRN_DPARAM_POINTER, NRN_DPARAM_BBCOREPOINTER);
            type->pointer_dparams[slot.index] = pointer;
            missing = pointer < 0;
        } else if (slot.kind == NMODL_SLOT_RANDOM) {
            /* NEURON 8's NetStim has its stream in a BBCOREPOINTER. */
            stream = next_dparam(type->number, stream, NRN_DPARAM_RANDOM,
                                 CR_NEURON_8 ? NRN_DPARAM_BBCOREPOINTER : NRN_DPARAM_RANDOM);
            type->random_dparams[slot.index] = stream;
            missing = stream < 0;
        }
    }
    if (missing)
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "%s: NEURON's POINTERs, RANDOMs or WATCHes are not those of its MOD text",
                            type->name);
    return CR_OK;
}

static void add_global(cr_neuron_type *type, const char *name, bool per_thread)
{
    Symbol *symbol = nrn.hoc_table_lookup(name, *nrn.hoc_built_in_symlist);
    if (!symbol)
        symbol = cr_neuron_look_up(name);
    if (symbol && symbol->subtype == NRN_USERDOUBLE)
        type->shared[type->shared_count++] = (cr_neuron_shared){
            .name = symbol->name,
            .scope = NMODL_GLOBAL,
            .length = symbol->arayinfo ? symbol->arayinfo->sub : 1,
            .address = symbol->pval,
            .per_thread = per_thread,
        };
}

/* nocmodl makes a LOCAL the static _zNAME or, in a thread-safe file, part of a block that each thread has. A
 * static that the compiler has dropped was never read, or never written. */
static void add_local(cr_neuron_type *type, const nmodl_variable *variable, const cr_elf_symbols *statics,
                      int *thread_offset)
{
    char name[256];
    size_t bytes;
    snprintf(name, sizeof name, "_z%.*s", (int)strcspn(variable->name, ":"), variable->name);
    cr_neuron_shared local = {.name = variable->name, .scope = NMODL_FILE_LOCAL, .length = variable->length};
    local.address = cr_elf_symbols_static(statics, name, &bytes);
    if (bytes == 0) /* a CONSTANT that the text assigns to keeps its own name */
        local.address = cr_elf_symbols_static(statics, name + strlen("_z"), &bytes);
    if (bytes != 0 && bytes != (size_t)variable->length * sizeof(double))
        return;
    local.per_thread = !local.address && type->locals_datum >= 0;
    local.thread_offset = *thread_offset;
    if (local.per_thread)
        *thread_offset += variable->length;
    type->shared[type->shared_count++] = local;
}

static cr_status add_function_table(cr_neuron_type *type, const nmodl_variable *variable,
                                    const cr_elf_symbols *statics, cr_error *err)
{
    char name[256];
    int length = (int)(strlen(variable->name) - strlen("table_") - strlen(type->name)) - 1;
    snprintf(name, sizeof name, "_ptable_%.*s", length, variable->name + strlen("table_"));
    void *address = cr_elf_symbols_static(statics, name, NULL);
    if (!address)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "%s: the data of its FUNCTION_TABLE %s cannot be found, since its library has been "
            "stripped or rebuilt",
            type->name, name + strlen("_ptable_"));
    type->shared[type->shared_count++] = (cr_neuron_shared){.name = variable->name,
                                                            .scope = NMODL_FUNCTION_TABLE,
                                                            .address = address,
                                                            .argument_count = variable->argument_count};
    return CR_OK;
}

static void *find_prefixed(const cr_elf_symbols *statics, const char *prefix, const char *name)
{
    char full_name[256];
    snprintf(full_name, sizeof full_name, "%s%s", prefix, name);
    return cr_elf_symbols_static(statics, full_name, NULL);
}

/* NEURON refills a TABLE only when a DEPEND changes, so its values may no longer follow from the text, and
 * must be copied. If its static variables cannot be found, the engine fills a fresh table. */
static void add_filled_table(cr_neuron_type *type, const nmodl_variable *variable,
                             const cr_elf_symbols *statics)
{
    const nmodl_table *table = variable->table;
    cr_neuron_table found = {
        find_prefixed(statics, "_tmin_", table->function), find_prefixed(statics, "_mfac_", table->function),
        CR_NEW(arena, double *, table->depend_count), CR_NEW(arena, double *const *, table->name_count)};
    bool complete = found.min && found.scale && !arena->refused;
    for (int k = 0; complete && k < table->depend_count; k++) {
        char function[256], name[256];
        snprintf(function, sizeof function, "_check_%s", table->function);
        snprintf(name, sizeof name, "_sav_%s", table->depends[k]);
        found.depends[k] = cr_elf_symbols_static_in(statics, function, name);
        complete = found.depends[k];
    }
    for (int k = 0; complete && k < table->name_count; k++) {
        found.columns[k] = (double *const *)find_prefixed(statics, "_t_", table->names[k]);
        complete = found.columns[k];
    }
    if (complete)
        type->shared[type->shared_count++] =
            (cr_neuron_shared){.name = variable->name,
                               .scope = NMODL_FILLED_TABLE,
                               .length = variable->length,
                               .address = cr_arena_copy(arena, &found, 1, sizeof found),
                               .table = table};
}

static cr_status find_statics(cr_neuron_type *type, cr_error *err)
{
    const Memb_func *registered = cr_neuron_type_at(type->number);
    cr_elf_symbols statics;
    if (cr_elf_symbols_open(&statics, (void *)registered->alloc) &&
        !cr_elf_symbols_narrow(&statics, (void *)registered->alloc))
        cr_elf_symbols_close(&statics);
    type->locals_datum = NRN_THREAD_LOCALS(registered, cr_elf_symbols_static(&statics, "_thread1data", NULL));
    cr_status status = CR_OK;
    int thread_offset = 0;
    for (int v = 0; v < type->info->variable_count && status == CR_OK; v++) {
        const nmodl_variable *variable = &type->info->variables[v];
        if (variable->scope == NMODL_FILE_LOCAL && statics.count)
            add_local(type, variable, &statics, &thread_offset);
        else if (variable->scope == NMODL_FUNCTION_TABLE)
            status = add_function_table(type, variable, &statics, err);
        else if (variable->scope == NMODL_FILLED_TABLE)
            add_filled_table(type, variable, &statics);
    }
    cr_elf_symbols_close(&statics);
    return status;
}

/* The GLOBALs that threads copy lie in one block, and hoc sees those of one thread. */
static void place_thread_globals(cr_neuron_type *type)
{
    uintptr_t block = UINTPTR_MAX;
    for (int k = 0; k < type->shared_count; k++)
        if (type->shared[k].per_thread && (uintptr_t)type->shared[k].address < block)
            block = (uintptr_t)type->shared[k].address;
    for (int k = 0; k < type->shared_count; k++)
        if (type->shared[k].per_thread)
            type->shared[k].thread_offset =
                (int)(((uintptr_t)type->shared[k].address - block) / sizeof(double));
}

static cr_status find_shared(cr_neuron_type *type, cr_error *err)
{
    const nmodl_info *info = type->info;
    type->shared = CR_NEW(arena, cr_neuron_shared, info ? info->variable_count : 2);
    CR_TRY(cr_arena_check(arena, "NEURON's mechanisms", err));
    for (const char *side = "io"; type->kind == CR_ION && *side; side++) {
        char name[256];
        snprintf(name, sizeof name, "%.*s%c0_%s", (int)(strlen(type->name) - strlen("_ion")), type->name,
                 *side, type->name);
        add_global(type, name, false);
    }
    const Memb_func *registered = cr_neuron_type_at(type->number);
    bool has_statics = false, has_threads = registered->vectorized && registered->thread_size_ > 0;
    for (int v = 0; info && v < info->variable_count; v++) {
        nmodl_scope scope = info->variables[v].scope;
        if (scope == NMODL_GLOBAL)
            add_global(type, info->variables[v].name, has_threads && info->variables[v].per_thread);
        has_statics |=
            scope == NMODL_FILE_LOCAL || scope == NMODL_FUNCTION_TABLE || scope == NMODL_FILLED_TABLE;
    }
    place_thread_globals(type);
    return has_statics ? find_statics(type, err) : CR_OK;
}

/* Sets object_text and object_info. A text that has bbcore_read gets a macro that makes the translator leave
 * that out, and must then still translate for any device. */
static void choose_object_text(cr_neuron_type *type)
{
    type->object_text = type->text;
    type->object_info = type->info;
    if (!type->info->serialises)
        return;
    const char *text = type->object_text = cr_text_format(
        arena, "%s\nVERBATIM\n#define " NMODL_VERBATIM_OBJECTS_MACRO "\nENDVERBATIM\n", type->text);
    nmodl_module *module = NULL;
    nmodl_code code = {0};
    nmodl_error unused;
    bool runs =
        text && nmodl_parse(text, strlen(text), type->name, false, &module, &unused) == NMODL_OK &&
        nmodl_emit(module, &(nmodl_request){.prefix = "m_", .initial = true}, &code, &unused) == NMODL_OK &&
        !nmodl_module_info(module)->host_only;
    type->object_info = runs ? nmodl_module_info(module) : NULL;
    if (!runs)
        nmodl_module_destroy(module);
    nmodl_code_release(&code);
}

/* Parses the text, after adding to it the macros of the build on which it depends. */
static cr_status parse_as_built(cr_neuron_type *type, nmodl_module **module, cr_error *err)
{
    enum { MAX_MACROS = 32 };
    const char *path = (*nrn.nrn_nmodl_filename_)[type->number], *plain = type->text, *directives = "";
    for (int macros = 0; macros < MAX_MACROS; macros++) {
        nmodl_error error;
        nmodl_status parsed =
            nmodl_parse(type->text, strlen(type->text), path ? path : type->name, false, module, &error);
        if (parsed != NMODL_OK)
            return cr_error_set(err, parsed == NMODL_NO_MEMORY ? CR_ERR_MEMORY : CR_ERR_UNSUPPORTED, "%s: %s",
                                type->name, error.message);
        if (!nmodl_module_info(*module)->build_macro)
            return CR_OK;
        cr_status status = cr_settle_build_macro(type, nmodl_module_info(*module), arena, &directives, err);
        nmodl_module_destroy(*module);
        CR_TRY(status);
        type->text = cr_text_format(
            arena, "%s\nVERBATIM\n#define " NMODL_BUILD_FLAGS_MACRO "\n%sENDVERBATIM\n", plain, directives);
        CR_TRY(cr_arena_check(arena, "a MOD text", err));
    }
    return cr_error_set(
        err, CR_ERR_UNSUPPORTED,
        "%s: its VERBATIM code depends on the flags of nrnivmodl; set CORERUN_MOD_FLAGS to them", type->name);
}

/* Puts before a text the words that say how NEURON 8 has read it, where that can matter. */
static const char *in_dialect(const char *text)
{
    if (!CR_NEURON_8 || !text)
        return text;
    return cr_text_format(arena, "%s%s%s", strstr(text, "VERBATIM") ? NMODL_NEURON_8_WORD " " : "",
                          cr_neuron_has_legacy_units() ? NMODL_LEGACY_UNITS_WORD " " : "", text);
}

static cr_status parse_text(cr_neuron_type *type, cr_error *err)
{
    /* These use corerun's own texts: NEURON's have VERBATIM code, or do not exist. play_record.c fills an
     * APCount's Vector. */
    bool is_plain = strcmp(type->name, "APCount") == 0 || strcmp(type->name, "VClamp") == 0 ||
                    (strcmp(type->name, "fastpas") == 0 && !CR_NEURON_8);
    const char *ours = is_plain ? type->name : cr_neuron_own_text(type->name);
    if (!type->text)
        type->text = ours ? cr_builtin_mod_text(ours, 0) : in_dialect((*nrn.nrn_nmodl_text_)[type->number]);
    if (!type->text)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "the mechanism %s has no MOD text: it comes from hoc, from NEURON 8's channel builder, or "
            "from `nrnivmodl -nmodl`",
            type->name);
    if (cr_neuron_has_legacy_units() && strstr(type->text, "nrn_ghk"))
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "%s calls nrn_ghk, which corerun does not have in legacy units", type->name);
    nmodl_module *module;
    CR_TRY(parse_as_built(type, &module, err));
    type->module = module;
    type->info = nmodl_module_info(module);
    choose_object_text(type);
    return match_dparams(type, err);
}

static cr_mechanism_kind kind_of(int number)
{
    if (number == NRN_CAP)
        return CR_CAPACITANCE;
    if (number == NRN_EXTRACELL)
        return CR_EXTRACELLULAR;
    if (nrn.nrn_is_ion(number))
        return CR_ION;
    if ((*nrn.nrn_is_artificial_)[number])
        return CR_ARTIFICIAL;
    return cr_neuron_type_at(number)->is_point ? CR_POINT : CR_DENSITY;
}

/* Gives a built channel's fields the names of its text, and adds the array of its numbers. */
static void adapt_to_builder(cr_neuron_type *type, const cr_built_channel *built)
{
    for (int k = 0; built->first_state + k < type->field_count; k++)
        type->fields[built->first_state + k].name =
            k < built->state_count ? cr_text_format(arena, CR_BUILT_STATE, k) : NULL;
    type->shared[type->shared_count++] =
        (cr_neuron_shared){.name = cr_arena_string(arena, built->numbers.name),
                           .scope = NMODL_GLOBAL,
                           .length = built->numbers.length,
                           .address = CR_NEW(arena, double, built->numbers.length)};
}

/* `built` is NULL unless the type is the channel builder's. */
static cr_status describe_type(int number, const cr_built_channel *built, const cr_neuron_type **out,
                               cr_error *err)
{
    cr_neuron_type type = {.number = number,
                           .edition = cr_neuron_type_edition(number),
                           .name = cr_arena_string(arena, cr_neuron_type_at(number)->sym->name),
                           .text = built ? cr_arena_string(arena, built->text) : NULL,
                           .kind = kind_of(number),
                           .pntproc_dparam = first_dparam(number, NRN_DPARAM_PNTPROC),
                           .netsend_dparam = first_dparam(number, NRN_DPARAM_NETSEND),
                           .watch_dparam = first_dparam(number, NRN_DPARAM_WATCH),
                           .diam_dparam = first_dparam(number, NRN_DPARAM_DIAM)};
    CR_TRY(cr_arena_check(arena, "NEURON's mechanisms", err));
    if (cr_kind_has_text(type.kind))
        CR_TRY(parse_text(&type, err));
    CR_TRY(name_fields(&type, err));
    CR_TRY(find_shared(&type, err));
    if (built)
        adapt_to_builder(&type, built);
    while (cr_process.types.count <= (size_t)number && !arena->refused)
        CR_APPEND(&cr_process.types, arena, cr_neuron_type *, NULL);
    cr_neuron_type *kept = cr_arena_copy(arena, &type, 1, sizeof type);
    CR_TRY(cr_arena_check(arena, "NEURON's mechanisms", err));
    *out = CR_ITEM(cr_process.types, cr_neuron_type *, number) = kept;
    return CR_OK;
}

/* A script can change a built channel at any time, so it is described afresh. */
static cr_status update_built(int number, cr_arena *scratch, const cr_neuron_type **type, cr_error *err)
{
    cr_built_channel built;
    CR_TRY(cr_built_channel_describe(number, scratch, &built, err));
    if (!*type || strcmp((*type)->text, built.text) != 0)
        CR_TRY(describe_type(number, &built, type, err));
    memcpy((*type)->shared[(*type)->shared_count - 1].address, built.numbers.values,
           (size_t)built.numbers.length * sizeof(double));
    return CR_OK;
}

cr_status cr_neuron_type_get(int number, const cr_neuron_type **out, cr_error *err)
{
    *out =
        (size_t)number < cr_process.types.count ? CR_ITEM(cr_process.types, cr_neuron_type *, number) : NULL;
    if (*out && (*out)->edition != cr_neuron_type_edition(number))
        *out = NULL;
    if (!cr_is_built_channel(number))
        return *out ? CR_OK : describe_type(number, NULL, out, err);
    CR_SCRATCH(scratch);
    return update_built(number, &scratch, out, err);
}
