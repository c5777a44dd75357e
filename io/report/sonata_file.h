/* The HDF5 file of a report: a group for each population that has columns. */
#pragma once

#include "io/hdf5/h5.h"
#include "io/report/columns.h"

#include <sys/types.h>

typedef struct {
    const char *name;
    int64_t offset;       /* of its gids */
    int64_t first, width; /* its columns */
    cr_h5_stream data;
} cr_report_group;

typedef struct {
    cr_h5 h5;
    cr_report_group *groups; /* in the file's arena */
    int group_count;
    int64_t width;
    ino_t inode; /* of the file as it was created */
    bool extends;
} cr_report_file;

/* Begins a file with the columns `labels`, which are in order of gid. If `frames` is not 0, it opens the one
 * that it wrote before with that many. Close `h5` even after a failure. */
cr_status cr_report_file_open(cr_report_file *file, const char *path, const cr_report_spec *spec,
                              const cr_output_spec *outputs, const cr_label *labels, int64_t width,
                              int64_t frames, cr_error *err);

cr_status cr_report_file_append(cr_report_file *file, const float *frames, int64_t count, cr_error *err);

/* Keeps the first `frames`, which begin at `start` and are `dt` apart (ms). */
void cr_report_file_set_times(cr_report_file *file, int64_t frames, double start, double dt);
