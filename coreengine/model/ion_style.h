/* What an ion's style makes the engine itself read and set. */
#pragma once

#include "coreengine/model/model.h"

#include <string.h>

enum { CR_SETS_CONCENTRATIONS = 4, CR_SETS_EREV = 32, CR_USES_NERNST = CR_SETS_EREV | 64 };

static inline bool cr_has_style(const cr_mechanism *ion, int32_t instance, unsigned bits)
{
    return (unsigned)ion->data[(size_t)CR_ION_STYLE * (size_t)ion->count + (size_t)instance] & bits;
}

static inline bool cr_ion_has_celsius(const cr_mechanism *ion)
{
    return ion->kind == CR_ION && ion->column_count > CR_ION_CELSIUS;
}

/* Ions of some styles need celsius and the default concentrations. */
static inline bool cr_ion_reads_global(const cr_mechanism *ion, const char *name)
{
    const char *suffix = strstr(name, "0_");
    unsigned bits = ion->kind != CR_ION                   ? 0
                    : strcmp(name, "celsius") == 0        ? CR_USES_NERNST
                    : suffix && strstr(suffix, ion->name) ? CR_SETS_CONCENTRATIONS
                                                          : 0;
    for (int32_t i = 0; bits && i < ion->count; i++)
        if (cr_has_style(ion, i, bits))
            return true;
    return false;
}

static inline bool cr_ions_read_global(const cr_model *model, const char *name)
{
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (cr_ion_reads_global(&model->mechanisms[m], name))
            return true;
    return false;
}
