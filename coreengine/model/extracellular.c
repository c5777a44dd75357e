#include "coreengine/model/extracellular.h"

#include <math.h>
#include <string.h>

enum { PLAIN_FIELDS = 5, LAYERED_FIELDS = CR_LAYER_FIELD_COUNT - PLAIN_FIELDS };

cr_layer_columns cr_layer_columns_of(const cr_mechanism *extracellular)
{
    int32_t n = (extracellular->column_count - PLAIN_FIELDS) / LAYERED_FIELDS, e = 2 * n;
    return (cr_layer_columns){n, 0, n, e, e + 1, e + 2, e + 3, e + 4, e + 5, e + 5 + n};
}

void cr_layer_fields(int32_t layer_count, cr_field *fields)
{
    const cr_field all[CR_LAYER_FIELD_COUNT] = {
        {"xg", layer_count}, {"xc", layer_count}, {"e_extracellular", 1}, {"i_membrane", 1}, {"sav_g", 1},
        {"sav_rhs", 1},      {"inner", 1},        {"vext", layer_count},  {"b", layer_count}};
    memcpy(fields, all, sizeof all);
}

int32_t cr_find_extracellular(const cr_model *model)
{
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (model->mechanisms[m].kind == CR_EXTRACELLULAR && model->mechanisms[m].count)
            return m;
    return -1;
}

static cr_status check_values(const cr_mechanism *extracellular, const cr_field *field, int32_t first,
                              cr_error *err)
{
    bool is_coupling = strcmp(field->name, "b") == 0;
    for (int32_t column = first; column < first + field->length; column++)
        for (int32_t i = 0; i < extracellular->count; i++) {
            double value = *cr_layer_value(extracellular, column, i);
            if (!isfinite(value) || (is_coupling && value > 0))
                return cr_error_set(err, CR_ERR_INPUT, "%s of instance %d is %g", field->name, i, value);
        }
    return CR_OK;
}

cr_status cr_extracellular_validate(const cr_mechanism *extracellular, cr_error *err)
{
    cr_layer_columns columns = cr_layer_columns_of(extracellular);
    cr_field wanted[CR_LAYER_FIELD_COUNT];
    cr_layer_fields(columns.layer_count, wanted);
    if (strcmp(extracellular->name, "extracellular") != 0 || extracellular->pointer_count)
        return cr_error_set(err, CR_ERR_INPUT,
                            "one of its kind is called extracellular, and has no POINTERs");
    for (int32_t f = 0; f < CR_LAYER_FIELD_COUNT; f++) {
        const cr_field *field = &wanted[f];
        if (extracellular->field_count != CR_LAYER_FIELD_COUNT ||
            extracellular->fields[f].length != field->length ||
            strcmp(extracellular->fields[f].name, field->name) != 0)
            return cr_error_set(err, CR_ERR_INPUT,
                                "its fields must be xg[], xc[], e_extracellular, i_membrane, sav_g, sav_rhs, "
                                "inner, vext[] and b[], with an element of each array for each layer");
    }
    for (int32_t f = 0, first = 0; f < CR_LAYER_FIELD_COUNT; first += wanted[f++].length)
        if (first <= columns.e || first >= columns.vext) /* the rest is output */
            CR_TRY(check_values(extracellular, &wanted[f], first, err));
    return CR_OK;
}

void cr_extracellular_rewind(cr_model *model)
{
    int32_t m = cr_find_extracellular(model);
    if (m < 0)
        return;
    const cr_mechanism *extracellular = &model->mechanisms[m];
    cr_layer_columns columns = cr_layer_columns_of(extracellular);
    for (int32_t i = 0; i < extracellular->count; i++) {
        *cr_layer_value(extracellular, columns.i_membrane, i) = 0;
        *cr_layer_value(extracellular, columns.inner, i) = model->nodes.v[extracellular->node[i]];
        for (int32_t k = 0; k < columns.layer_count; k++)
            *cr_layer_value(extracellular, columns.vext + k, i) = 0;
    }
}
