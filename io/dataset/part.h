/* One file of a dataset: its tables, mechanisms and globals. */
#pragma once

#include "coreengine/model/model.h"
#include "io/hdf5/h5.h"

int cr_part_version(const cr_model *model); /* the earliest of the format that suits it */

/* Writes a valid model, and returns its cost. */
double cr_part_write(cr_h5 *h5, const cr_model *model);

/* The cost of each block; a file without blocks is one. They lie in the file's arena. */
const double *cr_part_costs(cr_h5 *h5, int32_t *block_count);

/* Reads the blocks from `first` up to `end` into an empty model. Indices are checked, and values are not. */
void cr_part_read(cr_h5 *h5, int32_t block_count, int32_t first, int32_t end, cr_model *model);

/* The rest is for part_write.c and part_read.c: the tables whose rows are structs in memory. */

typedef struct {
    const char *name; /* NULL ends a list */
    cr_h5_type type;
    int width;
    size_t offset;
    double fallback; /* NaN if the column is required */
    int since;       /* the version of the format that brought it */
} cr_column;

typedef struct {
    double time;
    int32_t gid, source;
} cr_input;

extern const cr_column cr_source_columns[], cr_event_columns[], cr_sending_columns[], cr_input_columns[],
    cr_play_columns[], cr_transfer_columns[];
extern const char *const cr_mechanism_kinds[CR_EXTRACELLULAR + 1];
