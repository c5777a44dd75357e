/* The HDF5 dataset: a directory that holds a whole model and its state. See docs/formats.md.
 * With an exchange these calls are collective and fail on all ranks together; NULL means a single rank. */
#pragma once

#include "coreengine/base/folder_lock.h"
#include "coreengine/comm/exchange.h"
#include "coreengine/model/network.h"
#include "io/hdf5/h5.h"

/* Validates each rank's model and writes it as one part, without its samplers and traces. `directory` is
 * made if need be. A dataset already there stays whole until the new one is, and is then replaced; a
 * checkpoint is set aside. */
cr_status cr_dataset_write(const cr_model *model, const char *directory, const cr_exchange *exchange,
                           cr_error *err);

/* Reads and validates this rank's blocks, however many ranks wrote the dataset. The caller owns *out. */
cr_status cr_dataset_read(const char *directory, const cr_exchange *exchange, cr_model **out, cr_error *err);

#define CR_DEFAULT_V_INIT (-65.0) /* mV, as in CoreNEURON */

/* What a dataset holds besides the model. */
typedef struct {
    bool initialised;
    void (*write_results)(cr_h5 *index, void *context); /* of a checkpoint, on rank 0; may be NULL */
    void *context;
    bool is_checkpoint;   /* then the caller has made way for it */
    int version;          /* of the format, if the results need a later one than the model */
    const double *v_init; /* as in cr_dataset_facts; NULL for the default */
} cr_dataset_extras;

cr_status cr_dataset_write_with(const cr_model *model, const cr_dataset_extras *extras, const char *directory,
                                const cr_exchange *exchange, cr_error *err);

typedef struct {
    bool initialised, is_checkpoint;
    int32_t part_count;
    double v_init; /* mV, for a model that is not initialised; NaN for the stored voltages */
} cr_dataset_facts;

/* The rest are not collective. */
bool cr_dataset_exists(const char *directory);
cr_status cr_dataset_inspect(const char *directory, cr_dataset_facts *facts, cr_error *err);

/* Opens model.h5 and checks its version. Close it even after a failure. */
cr_status cr_dataset_open(cr_h5 *index, const char *directory, cr_error *err);

/* Keeps other writers of checkpoints and datasets out of the directory, or fails if one is at work there. */
cr_status cr_dataset_lock(cr_folder_lock *lock, const char *directory, cr_error *err);

/* Keeps a checkpoint that is about to be replaced in a new folder, *aside. The journals of the run `token`
 * are no part of it. */
cr_status cr_dataset_set_aside(const char *directory, uint64_t token, cr_path *aside, cr_error *err);
void cr_dataset_remove_journals(const char *directory, uint64_t token); /* but those of that run */

/* Writes a dataset that holds the templates and the rules. */
cr_status cr_network_write(const cr_network *network, const cr_model *templates, const char *directory,
                           cr_error *err);

/* For the dataset's reader. The rules lie in the file's arena; a file without any has no populations. */
cr_network cr_network_read(cr_h5 *index);
