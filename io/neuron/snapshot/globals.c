/* What a mechanism's instances share: GLOBALs, file-level LOCALs, TABLEs and the data of FUNCTION_TABLEs. */
#include "coreengine/base/text.h"
#include "io/neuron/snapshot/channel_builder.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <string.h>

typedef struct {
    cr_snapshot *snapshot;
    cr_list globals;
    cr_map seen; /* addresses; several mechanisms may name one GLOBAL */
} reader;

/* Adds a global and returns the model's copy. `address` is where it is written back to, or NULL. */
static double *add(reader *self, const char *name, const double *values, size_t length, double *address)
{
    cr_arena *arena = &self->snapshot->model->arena;
    double *copy =
        values ? cr_arena_copy(arena, values, length, sizeof *values) : CR_NEW(arena, double, length);
    CR_APPEND(&self->globals, arena, cr_global, {name, (int32_t)length, copy});
    CR_APPEND(&self->snapshot->globals, &self->snapshot->arena, double *, address);
    if (address)
        cr_list_append(&self->snapshot->globals_as_read, &self->snapshot->arena, address, length,
                       sizeof *address);
    return copy;
}

/* A file-level LOCAL in the first thread that has it. */
static double *find_thread_local(const cr_neuron_type *type, const cr_neuron_shared *local)
{
    double *copy = NULL;
    for (int k = 0; !copy && k < *nrn.nrn_nthread; k++)
        copy = cr_copy_in_thread(type, local, k);
    return copy;
}

/* Encodes a FUNCTION_TABLE: the number of axes, each axis's length and points, and then the values. */
static void add_function_table(reader *self, const cr_neuron_shared *shared)
{
    const FuncTable *table = *(FuncTable **)shared->address;
    if (!table)
        return;
    cr_arena *arena = &self->snapshot->arena;
    cr_list data = {0};
    bool constant = table->targs[0].nsize == 1 && table->table == &table->value;
    int axis_count = constant ? 0 : shared->argument_count;
    size_t size = 1;
    CR_APPEND(&data, arena, double, axis_count);
    for (int a = 0; a < axis_count; a++) {
        const TableArg *axis = &table->targs[a];
        double spacing = axis->nsize > 1 ? (axis->max - axis->min) / (axis->nsize - 1) : 0;
        CR_APPEND(&data, arena, double, axis->nsize);
        for (int k = 0; k < axis->nsize; k++)
            CR_APPEND(&data, arena, double, axis->argvec ? axis->argvec[k] : axis->min + k * spacing);
        if (axis->argvec)
            cr_note_table(self->snapshot, axis->argvec, (size_t)axis->nsize);
        size *= (size_t)axis->nsize;
    }
    cr_note_table(self->snapshot, table->table, size);
    cr_list_append(&data, arena, table->table, size, sizeof(double));
    add(self, shared->name, data.items, data.count, NULL);
}

const double *cr_depend_address(const cr_snapshot *snapshot, const cr_neuron_type *type, const char *name)
{
    if (strcmp(name, "celsius") == 0)
        return nrn.celsius;
    if (strcmp(name, "dt") == 0)
        return &snapshot->model->dt;
    const cr_mechanism *mechanism = &snapshot->model->mechanisms[snapshot->mechanism_of_type[type->number]];
    if (cr_mechanism_find_column(mechanism, name, NULL) >= 0)
        return cr_columns_of(mechanism, name);
    char hoc_name[512];
    snprintf(hoc_name, sizeof hoc_name, "%s_%s", name, type->name);
    for (int k = 0; k < type->shared_count; k++)
        if (type->shared[k].scope == NMODL_GLOBAL && strcmp(type->shared[k].name, hoc_name) == 0)
            return type->shared[k].address;
    return NULL;
}

/* Encodes a TABLE: its minimum and scale, the DEPENDs for which it was filled, and its columns. A resumed
 * psolve does not refill a thread-safe file's table, so then the DEPENDs get their present values. */
static void add_filled_table(reader *self, const cr_neuron_type *type, const cr_neuron_shared *shared)
{
    const cr_neuron_table *filled = shared->address;
    const nmodl_table *table = shared->table;
    if (*filled->scale == 0)
        return;
    double *next = add(self, shared->name, NULL, (size_t)shared->length, NULL);
    if (!next)
        return;
    *next++ = *filled->min;
    *next++ = *filled->scale;
    bool frozen = self->snapshot->resumes && cr_neuron_type_at(type->number)->vectorized;
    for (int k = 0; k < table->depend_count; k++) {
        const double *present = frozen ? cr_depend_address(self->snapshot, type, table->depends[k]) : NULL;
        *next++ = present ? *present : *filled->depends[k];
    }
    size_t points = (size_t)table->intervals + 1;
    for (int k = 0; k < table->name_count; k++)
        for (int element = 0; element == 0 || element < table->lengths[k]; element++, next += points)
            memcpy(next, filled->columns[k][element], points * sizeof *next);
}

static void add_shared(reader *self, const cr_neuron_type *type, const cr_neuron_shared *shared)
{
    if (shared->scope == NMODL_FUNCTION_TABLE) {
        add_function_table(self, shared);
        return;
    }
    if (shared->scope == NMODL_FILLED_TABLE) {
        add_filled_table(self, type, shared);
        return;
    }
    double *address = shared->address;
    if (!address && shared->per_thread && !(address = find_thread_local(type, shared)))
        return;
    if (address && cr_map_find(&self->seen, (uintptr_t)address))
        return;
    if (address)
        cr_map_put(&self->seen, &self->snapshot->arena, (uintptr_t)address, 0);
    add(self, shared->name, address, (size_t)shared->length, address);
}

/* The channel builder keeps the Vectors that the script has given it. */
static cr_status note_rate_vectors(cr_snapshot *snapshot, int type, cr_error *err)
{
    cr_built_channel built;
    CR_TRY(cr_built_channel_describe(type, &snapshot->arena, &built, err));
    for (size_t k = 0; k < built.vectors.count; k++) {
        const IvocVect *vector = CR_ITEM(built.vectors, const IvocVect *, k);
        cr_note_held_vector(snapshot, vector); /* which also notices that it has moved */
        cr_note_table(snapshot, NRN_VECTOR_DATA(vector), NRN_VECTOR_SIZE(vector));
    }
    return CR_OK;
}

cr_status cr_read_globals(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    reader self = {.snapshot = snapshot};
    add(&self, "celsius", nrn.celsius, 1, nrn.celsius);
    cr_map_put(&self.seen, &snapshot->arena, (uintptr_t)nrn.celsius, 0);
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_neuron_type *type = snapshot->mechanisms[m].type;
        for (int k = 0; k < type->shared_count; k++)
            add_shared(&self, type, &type->shared[k]);
        if (cr_is_built_channel(type->number))
            CR_TRY(note_rate_vectors(snapshot, type->number, err));
        if (type->kind == CR_ION && cr_neuron_has_legacy_units())
            add(&self, cr_text_format(&model->arena, CR_LEGACY_UNITS_GLOBAL, type->name), &(double){1}, 1,
                NULL);
    }
    model->globals = self.globals.items;
    model->global_count = (int32_t)self.globals.count;
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    return cr_read_thread_copies(snapshot, err);
}

/* hoc's `for` keeps the address of its counter, so it changes a GLOBAL without being seen. */
static bool script_has_changed(double now, double as_read)
{
    return now != as_read && !(isnan(now) && isnan(as_read));
}

bool cr_globals_are_unchanged(const cr_snapshot *snapshot)
{
    const double *as_read = snapshot->globals_as_read.items;
    for (size_t g = 0; g < snapshot->globals.count; g++) {
        const double *address = CR_ITEM(snapshot->globals, double *, g);
        for (int32_t k = 0; address && k < snapshot->model->globals[g].length; k++)
            if (script_has_changed(address[k], *as_read++))
                return false;
    }
    return true;
}

void cr_write_globals(const cr_snapshot *snapshot)
{
    const double *as_read = snapshot->globals_as_read.items;
    for (size_t g = 0; g < snapshot->globals.count; g++) {
        const cr_global *global = &snapshot->model->globals[g];
        double *address = CR_ITEM(snapshot->globals, double *, g);
        for (int32_t k = 0; address && k < global->length; k++)
            if (!script_has_changed(address[k], *as_read++) &&
                address != nrn.celsius) /* --celsius is for the run alone */
                address[k] = global->values[k];
    }
    cr_write_thread_copies(snapshot);
}
