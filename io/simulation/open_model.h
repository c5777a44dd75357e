/* A directory that holds a model, in whichever format. */
#pragma once

#include "io/dataset/dataset.h"
#include "io/settings/settings.h"

/* Collective. Reads this rank's share of an HDF5 dataset or, with --mod and --filesdat, of an nrncore_write
 * directory, for which `facts->part_count` is 0. `facts` says how the run starts, with --voltage taken into
 * account; the other overrides are the caller's to apply. The caller owns *out. */
cr_status cr_model_open(const char *directory, const cr_settings *settings, const cr_exchange *exchange,
                        cr_model **out, cr_dataset_facts *facts, cr_error *err);
