/* A directory that holds a model, in whichever format. */
#ifndef CR_SIMULATION_OPEN_MODEL_H
#define CR_SIMULATION_OPEN_MODEL_H

#include "io/dataset/dataset.h"
#include "io/settings/flags.h"

/* Collective. Reads this rank's share of an HDF5 dataset or, with the flags' --mod and --filesdat, of an
 * nrncore_write directory, for which `facts->part_count` is 0. The caller owns *out. */
cr_status cr_source_read(const char *directory, const cr_flags *flags, const cr_exchange *exchange,
                         cr_model **out, cr_dataset_facts *facts, cr_error *err);

/* Puts --voltage into `facts`, and warns if the run may not start as its user thinks. Call it before the
 * flags are applied to the model. */
void cr_source_settle_start(const cr_flags *flags, const cr_model *model, const cr_exchange *exchange,
                            cr_dataset_facts *facts);

#endif
