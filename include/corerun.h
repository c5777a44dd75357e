/* corerun's C API: open a model, run it, read its spikes. See docs/c-api.md.
 *
 * A call that can fail returns a status and, unless that is CR_OK, writes a message into `err`, which may be
 * NULL. No call ends the process. Strings are borrowed for the length of the call. Times are in ms. */
#ifndef CORERUN_H
#define CORERUN_H

#include "corerun_error.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cr_simulation cr_simulation;

const char *cr_version(void); /* such as "0.1.0" */

/* Reads, compiles and, if need be, initialises the model in `directory`: an HDF5 dataset, an nrncore_write
 * directory, or a checkpoint, whose spikes are taken over. `flags` may be NULL, or hold the command's flags
 * for the device and the model, such as "--gpu" or "--threads 4 --mod mod". The caller owns *out; on failure
 * it is NULL. */
cr_status cr_simulation_open(const char *directory, const char *flags, cr_simulation **out, cr_error *err);
void cr_simulation_destroy(cr_simulation *simulation); /* accepts NULL */

/* Goes on to `tstop`. If the model fails on the way, the spikes up to shortly before can still be read. */
cr_status cr_simulation_run(cr_simulation *simulation, double tstop, cr_error *err);
double cr_simulation_time(const cr_simulation *simulation);

/* The spikes so far, in order of time and gid. `times` and `gids` are the caller's, with room for `count`, or
 * NULL. */
int64_t cr_simulation_spike_count(const cr_simulation *simulation);
cr_status cr_simulation_read_spikes(const cr_simulation *simulation, int64_t first, size_t count,
                                    double *times, int32_t *gids, cr_error *err);

/* Write out.h5 and out.dat, and a checkpoint. `directory` is made if need be. */
cr_status cr_simulation_save_spikes(const cr_simulation *simulation, const char *directory, cr_error *err);
cr_status cr_simulation_save_checkpoint(cr_simulation *simulation, const char *directory, cr_error *err);

#ifdef __cplusplus
}
#endif

#endif
