/* Making a model, finding things in it by name, and adding fields and globals to it. */
#include "coreengine/model/model.h"

#include "coreengine/base/sort.h"

#include <stdlib.h>
#include <string.h>

cr_status cr_model_create(cr_model **out, cr_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for a model");
    (*out)->dt = 0.025;
    return CR_OK;
}

void cr_model_destroy(cr_model *model)
{
    if (model)
        cr_arena_release(&model->arena);
    free(model);
}

int32_t cr_model_find_mechanism(const cr_model *model, const char *name)
{
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (strcmp(model->mechanisms[m].name, name) == 0)
            return m;
    return -1;
}

cr_global *cr_model_find_global(const cr_model *model, const char *name)
{
    for (int32_t g = 0; g < model->global_count; g++)
        if (strcmp(model->globals[g].name, name) == 0)
            return &model->globals[g];
    return NULL;
}

int32_t cr_mechanism_find_column(const cr_mechanism *mechanism, const char *field, int32_t *length)
{
    int32_t column = 0;
    for (int32_t f = 0; f < mechanism->field_count; f++) {
        if (strcmp(mechanism->fields[f].name, field) == 0) {
            if (length)
                *length = mechanism->fields[f].length;
            return column;
        }
        column += mechanism->fields[f].length;
    }
    return -1;
}

cr_status cr_mechanism_add_fields(cr_arena *arena, cr_mechanism *mechanism, const cr_field *fields,
                                  int32_t count, cr_error *err)
{
    cr_mechanism wider = *mechanism;
    wider.fields = CR_NEW(arena, cr_field, wider.field_count += count);
    for (int32_t f = 0; wider.fields && f < mechanism->field_count; f++)
        wider.fields[f] = mechanism->fields[f];
    for (int32_t f = 0; wider.fields && f < count; wider.column_count += fields[f++].length)
        wider.fields[mechanism->field_count + f] =
            (cr_field){cr_arena_string(arena, fields[f].name), fields[f].length};
    wider.data = cr_arena_alloc(arena, (size_t)wider.column_count * (size_t)wider.count, sizeof(double));
    CR_TRY(cr_arena_check(arena, mechanism->name, err));
    if (mechanism->data)
        memcpy(wider.data, mechanism->data,
               (size_t)mechanism->column_count * (size_t)wider.count * sizeof(double));
    *mechanism = wider;
    return CR_OK;
}

cr_status cr_mechanism_resize_opaque(cr_arena *arena, cr_mechanism *mechanism, int32_t ints, int32_t doubles,
                                     cr_error *err)
{
    cr_mechanism resized = *mechanism;
    if (ints > mechanism->opaque_int_count || !mechanism->opaque_ints)
        resized.opaque_ints = CR_NEW(arena, int32_t, ints);
    if (doubles > mechanism->opaque_double_count)
        resized.opaque_doubles = CR_NEW(arena, double, doubles);
    CR_TRY(cr_arena_check(arena, "a mechanism's own state", err));
    resized.opaque_int_count = ints;
    resized.opaque_double_count = doubles;
    *mechanism = resized;
    return CR_OK;
}

void cr_mechanism_own_description(cr_arena *arena, cr_mechanism *mechanism)
{
    mechanism->name = cr_arena_string(arena, mechanism->name);
    mechanism->mod_text = cr_arena_string(arena, mechanism->mod_text);
    mechanism->mod_path = cr_arena_string(arena, mechanism->mod_path);
    mechanism->fields =
        cr_arena_copy(arena, mechanism->fields, (size_t)mechanism->field_count, sizeof(cr_field));
    for (int32_t f = 0; mechanism->fields && f < mechanism->field_count; f++)
        mechanism->fields[f].name = cr_arena_string(arena, mechanism->fields[f].name);
}

cr_status cr_model_set_global(cr_model *model, const char *name, const double *values, int32_t length,
                              cr_error *err)
{
    cr_global *known = cr_model_find_global(model, name);
    if (known && known->length == length) {
        memmove(known->values, values, (size_t)length * sizeof *values);
        return CR_OK;
    }
    cr_arena *arena = &model->arena;
    cr_global global = {cr_arena_string(arena, name), length,
                        cr_arena_copy(arena, values, (size_t)length, sizeof *values)};
    cr_global *list = known ? model->globals : CR_NEW(arena, cr_global, model->global_count + 1);
    CR_TRY(cr_arena_check(arena, "a global variable", err));
    if (known) {
        *known = global;
        return CR_OK;
    }
    for (int32_t g = 0; g < model->global_count; g++)
        list[g] = model->globals[g];
    list[model->global_count++] = global;
    model->globals = list;
    return CR_OK;
}

double *cr_model_locate(const cr_model *model, cr_ref ref)
{
    switch (ref.owner) {
    case CR_REF_VOLTAGE:
        return &model->nodes.v[ref.index];
    case CR_REF_I_MEMBRANE:
        return &model->nodes.i_membrane[ref.index];
    case CR_REF_TIME:
        return (double *)&model->t;
    case CR_REF_SCALAR:
        return &model->scalars[ref.index];
    case CR_REF_WEIGHT:
        return &model->connections.weights[ref.index];
    case CR_REF_NONE:
        return NULL;
    default: {
        const cr_mechanism *mechanism = &model->mechanisms[ref.owner];
        return &mechanism->data[(size_t)ref.column * (size_t)mechanism->count + (size_t)ref.index];
    }
    }
}

int32_t cr_connection_of_weight(const cr_connections *connections, int32_t weight)
{
    if (connections->first_weight[connections->count] == connections->count)
        return weight;
    return cr_last_at_most(connections->first_weight, connections->count, weight);
}
