/* Looks up the built-in MOD texts, which the build embeds. */
#include "coreengine/model/builtin_mods.h"

#include "coreengine/base/embedded_files.h"

#include <string.h>

extern const cr_embedded_set cr_builtin_mods;

enum { HH_COLUMNS_WITH_RATES = 25 };

const char *cr_builtin_mod_text(const char *name, int column_count)
{
    if (strcmp(name, "hh") == 0 && column_count == HH_COLUMNS_WITH_RATES)
        name = "hh:range";
    for (int k = 0; k < cr_builtin_mods.count; k++)
        if (strcmp(cr_builtin_mods.files[k].name, name) == 0)
            return cr_builtin_mods.files[k].text;
    return NULL;
}
