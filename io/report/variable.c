#include "io/report/variable.h"

#include "coreengine/base/text.h"

#include <stdio.h>
#include <string.h>

/* The column that `name` stands for in an ion or in capacitance, or -1. */
static int32_t built_in_column(const cr_mechanism *m, const char *name)
{
    static const char *const before[] = {"e", "", "", "i", "di"}, *const after[] = {"", "i", "o", "", "_dv_"};
    if (m->kind == CR_CAPACITANCE)
        return strcmp(name, "cm") == 0      ? CR_CAPACITANCE_CM
               : strcmp(name, "i_cap") == 0 ? CR_CAPACITANCE_CURRENT
                                            : -1;
    for (int32_t column = 0; m->kind == CR_ION && column < CR_ION_STYLE; column++) {
        char own[300];
        snprintf(own, sizeof own, "%s%.*s%s", before[column], (int)strlen(m->name) - (int)strlen("_ion"),
                 m->name, after[column]);
        if (strcmp(own, name) == 0)
            return column;
    }
    return -1;
}

/* The field of `m` that `name` would mean, or NULL. It is written to `field`, which is as large as `name`. */
static const char *field_meant(const cr_mechanism *m, const char *name, char *field)
{
    size_t length = strlen(name), own = strlen(m->name);
    if (strncmp(name, m->name, own) == 0 && (name[own] == '.' || !name[own]))
        return name[own] ? name + own + 1 : "i";
    if (length <= own + 1 || name[length - own - 1] != '_' || strcmp(name + length - own, m->name) != 0)
        return NULL;
    memcpy(field, name, length - own - 1);
    field[length - own - 1] = '\0';
    return field;
}

static cr_status cut_index(char *name, int64_t *index, cr_error *err)
{
    char *open = strchr(name, '['), *close = name + strlen(name) - 1;
    if (!open)
        return CR_OK;
    bool closed = *close == ']';
    *open = *close = '\0';
    if (!closed || open == close || !cr_text_to_integer(open + 1, 0, INT32_MAX, index))
        return cr_error_set(err, CR_ERR_INPUT, "an element is written as in %s[0]", name);
    return CR_OK;
}

cr_status cr_variable_find(const cr_model *model, const char *name, cr_ref *out, cr_error *err)
{
    char plain[256], room[sizeof plain];
    int64_t index = -1;
    snprintf(plain, sizeof plain, "%s", name);
    CR_TRY(cut_index(plain, &index, err));
    bool is_current = strcmp(name, "i_membrane") == 0 || strcmp(name, "i_membrane_") == 0;
    *out = (cr_ref){strcmp(name, "v") == 0 ? CR_REF_VOLTAGE
                    : is_current           ? CR_REF_I_MEMBRANE
                                           : CR_REF_NONE,
                    0, 0};
    const cr_mechanism *lacking = NULL;
    for (int32_t k = 0; k < model->mechanism_count && out->owner == CR_REF_NONE; k++) {
        const cr_mechanism *m = &model->mechanisms[k];
        bool is_layers = m->kind == CR_EXTRACELLULAR && cr_mechanism_find_column(m, plain, NULL) >= 0;
        const char *field = is_layers ? plain : field_meant(m, plain, room);
        int32_t length = 1, column = built_in_column(m, field ? field : plain);
        if (column < 0 && field && (column = cr_mechanism_find_column(m, field, &length)) < 0)
            lacking = m;
        if (column < 0)
            continue;
        if (index >= length || (index < 0 && length > 1))
            return cr_error_set(err, CR_ERR_INPUT, "%s has %d elements; name one, as in %s[0]", plain, length,
                                plain);
        *out = (cr_ref){k, column + (index < 0 ? 0 : (int32_t)index), 0};
    }
    if (out->owner == CR_REF_NONE && lacking)
        return cr_error_set(err, CR_ERR_INPUT, "mechanism %s has no range variable for %s", lacking->name,
                            name);
    return CR_OK;
}
