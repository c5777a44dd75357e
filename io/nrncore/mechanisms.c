/* Reads the mechanisms of a cell group from ID_2.dat, and checks that their data fits their MOD texts. */
#include "io/nrncore/cell_group.h"

#include "coreengine/model/mod_queries.h"

#include <stdio.h>
#include <string.h>

enum { STREAM_WORDS = 5 }; /* id1, id2, id3, seq, which */

cr_ref cr_nrncore_ref(cr_cell_group *group, const char *field, int32_t type, int32_t index)
{
    cr_model *model = group->model;
    if (type == CR_REF_I_MEMBRANE && !model->nodes.i_membrane)
        model->nodes.i_membrane =
            cr_dat_alloc(&group->file, &model->arena, model->nodes.count, sizeof(double));
    if ((type == CR_REF_VOLTAGE || type == CR_REF_I_MEMBRANE) && index >= 0 && index < model->nodes.count)
        return (cr_ref){type, 0, index};
    int32_t m = type >= 0 && type < group->table->count ? group->mechanism_of[type] : -1;
    int32_t size = m < 0 ? 0 : group->table->types[type].column_count;
    if (size && index >= 0 && index / size < model->mechanisms[m].count)
        return (cr_ref){m, index % size, index / size};
    cr_dat_fail(&group->file, field, "index %d of type %d is out of range", index, type);
    return (cr_ref){CR_REF_NONE, 0, 0};
}

/* Names the columns: the text's fields in NEURON's order, up to three that nocmodl adds, then the RANDOM
 * variables. */
static void name_fields(cr_cell_group *group, const cr_nrncore_type *type, cr_mechanism *m)
{
    static const char *const of_ion[] = {"erev", "inner", "outer", "current", "didv", "style"};
    static const char *const of_capacitance[] = {"cm", "i_cap"}, *const unnamed[] = {"_0", "_1", "_2"};
    cr_arena *arena = &group->model->arena;
    const nmodl_info *info = type->info;
    int32_t named = info ? info->neuron_field_count : type->is_ion ? CR_ION_COLUMNS : CR_CAPACITANCE_COLUMNS;
    m->fields =
        cr_dat_alloc(&group->file, arena, (info ? info->variable_count : named) + 3, sizeof *m->fields);
    if (!m->fields)
        return;
    for (; m->field_count < named; m->column_count += m->fields[m->field_count++].length) {
        int32_t f = m->field_count;
        m->fields[f] =
            info ? (cr_field){cr_arena_string(arena, info->variables[f].name), info->variables[f].length}
                 : (cr_field){type->is_ion ? of_ion[f] : of_capacitance[f], 1};
    }
    if (!info && (m->column_count != type->column_count + type->is_ion || type->slot_count != type->is_ion))
        cr_dat_fail(&group->file, "the fields", "are not those of NEURON's");
    for (int k = 0; info && k < 3 && m->column_count < type->column_count; k++, m->column_count++)
        m->fields[m->field_count++] = (cr_field){unnamed[k], 1};
    for (int v = named; info && v < info->variable_count; v++)
        if (info->variables[v].scope == NMODL_FIELD && info->variables[v].is_random) {
            m->fields[m->field_count++] = (cr_field){cr_arena_string(arena, info->variables[v].name), 4};
            m->column_count += 4;
        }
}

void cr_nrncore_read_list(cr_cell_group *group, int32_t count)
{
    cr_dat *file = &group->file;
    cr_model *model = group->model;
    model->mechanisms = cr_dat_alloc(file, &model->arena, count, sizeof *model->mechanisms);
    for (int32_t k = 0; model->mechanisms && k < count && cr_dat_ok(file); k++) {
        int32_t number =
            cr_dat_integer(file, NULL, "a mechanism's type", CR_NRNCORE_CAPACITANCE, group->table->count - 1);
        int32_t instances = cr_dat_count(file, "a mechanism's count");
        if (cr_dat_ok(file) && group->mechanism_of[number] >= 0)
            cr_dat_fail(file, "a mechanism's type", "%d is listed twice", number);
        if (!cr_dat_ok(file) ||
            (file->status = cr_nrncore_type_match(group->table, number, file->err)) != CR_OK)
            return;
        const cr_nrncore_type *type = &group->table->types[number];
        group->type_of[k] = number;
        group->mechanism_of[number] = model->mechanism_count++;
        cr_mechanism *m = &model->mechanisms[k];
        *m = (cr_mechanism){
            cr_arena_string(&model->arena, type->name), cr_arena_string(&model->arena, type->text),
            cr_arena_string(&model->arena, type->path), .valence = type->valence, .count = instances};
        m->kind = !type->info           ? (type->is_ion ? CR_ION : CR_CAPACITANCE)
                  : type->is_artificial ? CR_ARTIFICIAL
                  : type->is_point      ? CR_POINT
                                        : CR_DENSITY;
        file->subject = type->name;
        name_fields(group, type, m);
        file->subject = NULL;
    }
}

static double *value_of(const cr_mechanism *m, int32_t column, int32_t instance)
{
    return &m->data[(size_t)column * (size_t)m->count + (size_t)instance];
}

static void set_stream(const cr_mechanism *m, int32_t column, int32_t instance, const uint32_t *words)
{
    for (int32_t k = 0; k < 3; k++)
        *value_of(m, column + k, instance) = words[k];
    *value_of(m, column + 3, instance) = 4.0 * words[3] + (words[4] & 3);
}

/* Reads the RANDOM variables. The file has their number, their dparam slots, and then each one's streams. */
static void read_streams(cr_cell_group *group, const cr_nrncore_type *type, const cr_mechanism *m)
{
    cr_dat *file = &group->file;
    int32_t count = cr_dat_count(file, "nmodlrandom"), variables = (m->column_count - type->column_count) / 4;
    const uint32_t *words = count ? cr_dat_array(file, &file->arena, "random", count, sizeof *words) : NULL;
    if (!cr_dat_ok(file) || (!count && (!variables || !m->count)))
        return;
    if (!words || words[0] != (uint32_t)variables ||
        count != 1 + variables * (1 + STREAM_WORDS * (int64_t)m->count)) {
        file->status = cr_nrncore_misfit(type, file->err, "they differ in their RANDOM variables");
        return;
    }
    words += 1 + variables;
    for (int32_t v = 0; v < variables; v++)
        for (int32_t i = 0; i < m->count; i++, words += STREAM_WORDS)
            set_stream(m, type->column_count + 4 * v, i, words);
}

/* An ion's style notes which of its concentrations some mechanism there writes. */
static bool allows_writes(double style, unsigned writes)
{
    unsigned needed = (writes & NMODL_INNER ? 0x80 : 0) | (writes & NMODL_OUTER ? 0x100 : 0);
    return ((unsigned)(int32_t)style & needed) == needed;
}

/* Checks the text's ions against the data: each ion slot must lead to that ion on the instance's own node. */
static void check_ions(cr_cell_group *group, const cr_nrncore_type *type, const cr_mechanism *m,
                       const int32_t *slots)
{
    const nmodl_info *info = type->info;
    for (int s = 0; s < info->slot_count && m->count && m->node && cr_dat_ok(&group->file); s++) {
        if (info->slots[s].kind != NMODL_SLOT_ION)
            continue;
        char name[300];
        snprintf(name, sizeof name, "%s_ion", info->ions[info->slots[s].index].name);
        int32_t found = cr_model_find_mechanism(group->model, name);
        const cr_mechanism *ion = found < 0 ? NULL : &group->model->mechanisms[found];
        bool fits = ion && ion->kind == CR_ION;
        for (int32_t i = 0; fits && ion->data && !group->table->is_old && i < m->count; i++) {
            int32_t value = slots[(size_t)i * (size_t)type->slot_count + (size_t)s];
            fits = value >= 0 && value / CR_ION_STYLE < ion->count &&
                   ion->node[value / CR_ION_STYLE] == m->node[i] &&
                   allows_writes(*value_of(ion, CR_ION_STYLE, value / CR_ION_STYLE),
                                 info->ions[info->slots[s].index].writes);
        }
        if (!fits)
            group->file.status =
                cr_nrncore_misfit(type, group->file.err, "the data does not use %s there", name);
    }
}

static void read_pointers(cr_cell_group *group, const cr_nrncore_type *type, cr_mechanism *m,
                          const int32_t *slots, const int32_t *targets, int32_t target_count)
{
    const nmodl_info *info = type->info;
    int first_slot = type->slot_count - info->slot_count, plain = 0; /* only ions' slots can be missing */
    for (int s = 0; s < info->slot_count && info->slots[s].kind != NMODL_SLOT_POINTER; s++)
        first_slot++;
    for (int p = 0; p < info->pointer_count; p++)
        plain += !info->pointers[p].opaque;
    if (target_count != plain * (int64_t)m->count || (info->pointer_count && first_slot < 0)) {
        group->file.status = cr_nrncore_misfit(type, group->file.err, "they differ in their POINTERs");
        return;
    }
    m->pointer_count = info->pointer_count;
    m->pointers = cr_dat_alloc(&group->file, &group->model->arena, (int64_t)m->count * m->pointer_count,
                               sizeof(cr_ref));
    for (size_t i = 0; m->pointers && i < (size_t)m->count; i++)
        for (size_t p = 0; p < (size_t)m->pointer_count; p++)
            m->pointers[p * (size_t)m->count + i] =
                info->pointers[p].opaque || !targets
                    ? (cr_ref){CR_REF_NONE, 0, 0}
                    : cr_nrncore_ref(group, "a POINTER", *targets++,
                                     slots[i * (size_t)type->slot_count + (size_t)first_slot + p]);
}

static void read_slots(cr_cell_group *group, const cr_nrncore_type *type, cr_mechanism *m, cr_arena *scratch)
{
    cr_dat *file = &group->file;
    const int32_t *slots =
        cr_dat_array(file, scratch, "pdata", (int64_t)m->count * type->slot_count, sizeof *slots);
    int32_t count = cr_dat_count(file, "npointer");
    const int32_t *targets =
        count ? cr_dat_array(file, scratch, "pointer2type", count, sizeof *targets) : NULL;
    if (!file->is_old)
        read_streams(group, type, m);
    if (!cr_dat_ok(file) || !slots)
        return;
    for (int32_t i = 0; type->is_ion && i < m->count; i++)
        *value_of(m, CR_ION_STYLE, i) = slots[i];
    if (type->info)
        check_ions(group, type, m, slots);
    if (type->info && cr_dat_ok(file))
        read_pointers(group, type, m, slots, targets, count);
}

void cr_nrncore_read_instances(cr_cell_group *group, int32_t mechanism)
{
    cr_dat *file = &group->file;
    cr_mechanism *m = &group->model->mechanisms[mechanism];
    const cr_nrncore_type *type = &group->table->types[group->type_of[mechanism]];
    CR_SCRATCH(scratch);
    file->subject = type->name;
    if (m->kind != CR_ARTIFICIAL)
        m->node = cr_dat_array(file, &group->model->arena, "nodeindices", m->count, sizeof *m->node);
    const double *rows =
        cr_dat_array(file, &scratch, "data", (int64_t)m->count * type->column_count, sizeof *rows);
    m->data = cr_dat_alloc(file, &group->model->arena, (int64_t)m->count * m->column_count, sizeof *m->data);
    /* No code reads the fields that nocmodl adds at the end, so their pages are left untouched. */
    int32_t named = type->column_count - (type->info ? type->info->trailing_field_count : 0);
    for (int32_t i = 0; rows && m->data && i < m->count; i++)
        for (int32_t c = 0; c < named; c++)
            *value_of(m, c, i) = rows[(size_t)i * (size_t)type->column_count + (size_t)c];
    if (type->slot_count && m->data)
        read_slots(group, type, m, &scratch);
    if (cr_dat_ok(file))
        file->status = cr_mechanism_complete(&group->model->arena, m, file->err);
    file->subject = NULL;
}

/* NEURON 8.2's NetStim saves a stream for each instance that has noise, where later ones have a RANDOM. */
static void unpack_old_streams(cr_cell_group *group, const cr_nrncore_type *type, cr_mechanism *m)
{
    int32_t noise = cr_mechanism_find_column(m, "noise", NULL), used = 0;
    for (int32_t i = 0; i < m->count && noise >= 0; i++)
        if (*value_of(m, noise, i) != 0 && (used += STREAM_WORDS) <= m->opaque_int_count)
            set_stream(m, type->column_count, i, (const uint32_t *)m->opaque_ints + used - STREAM_WORDS);
    if (used != m->opaque_int_count)
        cr_dat_fail(&group->file, "the random streams", "take %d integers, not %d", m->opaque_int_count,
                    used);
    m->opaque_int_count = 0;
}

void cr_nrncore_read_opaque(cr_cell_group *group)
{
    cr_dat *file = &group->file;
    cr_arena *arena = &group->model->arena;
    for (int32_t left = cr_dat_count(file, "bbcorepointer"); left > 0 && cr_dat_ok(file); left--) {
        int32_t number = cr_dat_integer(file, NULL, "a BBCOREPOINTER's type", 2, group->table->count - 1);
        if (cr_dat_ok(file) && (group->mechanism_of[number] < 0 || !group->table->types[number].info))
            cr_dat_fail(file, "a BBCOREPOINTER's type", "%d is not in the list of mechanisms", number);
        if (!cr_dat_ok(file))
            return;
        const cr_nrncore_type *type = &group->table->types[number];
        cr_mechanism *m = &group->model->mechanisms[group->mechanism_of[number]];
        file->subject = type->name;
        m->opaque_int_count = cr_dat_count(file, "icnt");
        m->opaque_double_count = cr_dat_count(file, "dcnt");
        if (m->opaque_int_count)
            m->opaque_ints = cr_dat_array(file, arena, "iArray", m->opaque_int_count, sizeof(int32_t));
        if (m->opaque_double_count)
            m->opaque_doubles = cr_dat_array(file, arena, "dArray", m->opaque_double_count, sizeof(double));
        if (cr_dat_ok(file) && file->is_old && !type->path && strcmp(type->name, "NetStim") == 0)
            unpack_old_streams(group, type, m);
        else if (cr_dat_ok(file) && !type->info->pointer_count)
            file->status = cr_nrncore_misfit(type, file->err, "only the data has a BBCOREPOINTER");
        file->subject = NULL;
    }
}
