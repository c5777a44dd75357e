/* The table of flags, for the files of this folder. */
#pragma once

#include "io/settings/settings.h"

typedef enum { CR_FLAG_SWITCH, CR_FLAG_INTEGER, CR_FLAG_NUMBER, CR_FLAG_PATH, CR_FLAG_LIST } cr_flag_type;

/* The letters of cr_flag.ways. */
enum { CR_OBEYED = 'y', CR_NO_BEARING = '-', CR_REFUSED = 'x' };

typedef struct {
    const char *name;
    const char *ways;  /* a letter per cr_way; NULL for a flag that only tuned CoreNEURON */
    const char *value; /* what help calls it */
    const char *help;  /* NULL: not listed */
    size_t offset;     /* into cr_settings */
    double min, max;
    cr_flag_type type;
    char letter;
    bool needs_engine; /* NEURON cannot obey it when it keeps a run */
} cr_flag;

extern const cr_flag cr_flags[]; /* ends with a row that has no name */

const cr_flag *cr_flag_find(const char *name, size_t length); /* NULL if there is none */
bool cr_flag_is_default(const cr_settings *settings, const cr_flag *flag);

static inline uint64_t cr_flag_bit(const cr_flag *flag)
{
    return UINT64_C(1) << (flag - cr_flags);
}
