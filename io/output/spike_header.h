/* What a line above the rows of a spike list says about their columns. */
#pragma once

#include "coreengine/base/error.h"

#include <stdbool.h>

enum { CR_MAX_SPIKE_COLUMNS = 64 };

typedef struct {
    int count;                 /* of columns; 0 if the line is no header */
    int time, gid, population; /* their places; -1 for no population */
    int recognised;            /* how many of the time and the gid the line names */
    char delimiter;            /* a space stands for any white space */
    bool is_guess;             /* the line may be a title */
    bool says_gid;             /* so the ids are unique across populations */
    bool has_unit;
    int exponent; /* the unit of time is 10^exponent ms */
} cr_spike_header;

/* Fails if the line names two columns of one kind, or a unit that is no fixed number of ms. A line that is no
 * header may still give the unit. */
cr_status cr_spike_header_read(const char *line, cr_spike_header *out, cr_error *err);
