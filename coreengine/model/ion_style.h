/* What an ion's style makes the engine itself read and set. */
#pragma once

#include "coreengine/model/model.h"

#include <string.h>

enum { CR_SETS_CONCENTRATIONS = 4, CR_SETS_EREV = 32, CR_USES_NERNST = CR_SETS_EREV | 64 };

static inline bool cr_has_style(const cr_mechanism *ion, int32_t instance, unsigned bits)
{
    return (unsigned)ion->data[(size_t)CR_ION_STYLE * (size_t)ion->count + (size_t)instance] & bits;
}

/* Ions of some styles need celsius and the default concentrations. */
static inline bool cr_ions_read_global(const cr_model *model, const char *name)
{
    const char *suffix = strstr(name, "0_");
    for (const cr_mechanism *ion = model->mechanisms; ion < model->mechanisms + model->mechanism_count;
         ion++) {
        unsigned bits = ion->kind != CR_ION                   ? 0
                        : strcmp(name, "celsius") == 0        ? CR_USES_NERNST
                        : suffix && strstr(suffix, ion->name) ? CR_SETS_CONCENTRATIONS
                                                              : 0;
        for (int32_t i = 0; bits && i < ion->count; i++)
            if (cr_has_style(ion, i, bits))
                return true;
    }
    return false;
}
