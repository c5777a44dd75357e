/* The spikes of a run, in order of time and gid. Rank 0 keeps them in a file that has no name, so that memory
 * does not grow with the length of the run. */
#pragma once

#include "coreengine/engine.h"
#include "io/hdf5/h5.h"
#include "io/output/replacement.h"
#include "io/output/spike_text.h"
#include "io/report/spec.h"

typedef struct {
    FILE *file;
    int64_t count;        /* in the file */
    cr_spike_list recent; /* this rank's, since the last flush */
    size_t capacity;
} cr_spike_log;

/* On rank 0. The file goes into `directory`, or among the system's temporary files if that is NULL. */
cr_status cr_spike_log_open(cr_spike_log *log, const char *directory, cr_error *err);
void cr_spike_log_close(cr_spike_log *log); /* accepts a zeroed one */

cr_status cr_spike_log_add(cr_spike_log *log, const cr_spike *spikes, size_t count, cr_error *err);
cr_status cr_spike_log_flush(cr_spike_log *log, const cr_exchange *exchange, cr_error *err); /* collective */

/* The rest are for rank 0. */
cr_status cr_spike_log_read(const cr_spike_log *log, int64_t first, size_t count, cr_timed_gid *out,
                            cr_error *err);

/* Adds spikes in any order, and leaves them sorted. */
cr_status cr_spike_log_append(cr_spike_log *log, cr_timed_gid *spikes, size_t count, cr_error *err);

/* As a SONATA population's group: from spike number `first` on, those with gids from `offset` up to `end`.
 * And back. */
void cr_spike_log_save(const cr_spike_log *log, int64_t first, cr_h5 *h5, const char *group, int64_t offset,
                       int64_t end);
void cr_spike_log_load(cr_spike_log *log, cr_h5 *h5, const char *group);

/* Writes the SONATA file and out.dat, with `mark` before their extensions. */
cr_status cr_spike_log_write(const cr_spike_log *log, const cr_output_spec *spec, const char *mark,
                             cr_replacement *replacement, cr_error *err);

/* Whether DIRECTORY/out.dat begins with these spikes. */
bool cr_spike_log_is_in(const cr_spike_log *log, const char *directory);
