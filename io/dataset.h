/* The HDF5 dataset: a directory that holds a whole model and its state. See docs/formats.md.
 * With an exchange these calls are collective and fail on all ranks together; NULL means a single rank. */
#ifndef CR_DATASET_H
#define CR_DATASET_H

#include "coreengine/exchange.h"
#include "coreengine/model.h"

/* Validates each rank's model and writes it as one part, without its samplers and traces. `directory` is
 * made if need be. A dataset already there stays whole until the new one is, and is then replaced. */
cr_status cr_dataset_write(const cr_model *model, const char *directory, const cr_exchange *exchange,
                           cr_error *err);

/* Reads and validates this rank's share, however many ranks wrote the dataset. The caller owns *out. */
cr_status cr_dataset_read(const char *directory, const cr_exchange *exchange, cr_model **out, cr_error *err);

#endif
