#include "io/report/sonata_file.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

static void find_groups(cr_report_file *file, const cr_output_spec *outputs, const cr_label *labels)
{
    cr_h5 *h5 = &file->h5;
    const cr_sonata_population *populations = outputs->populations;
    file->groups = cr_h5_alloc(h5, &h5->arena, "report", outputs->population_count, sizeof *file->groups);
    file->group_count = 0;
    if (labels[0].gid < populations[0].offset)
        cr_h5_fail(h5, "report", "gid %d is in no population", labels[0].gid);
    int64_t column = 0;
    for (int p = 0; p < outputs->population_count && cr_h5_ok(h5); p++) {
        int64_t first = column,
                end = p + 1 < outputs->population_count ? populations[p + 1].offset : INT64_MAX;
        while (column < file->width && labels[column].gid < end)
            column++;
        if (column > first)
            file->groups[file->group_count++] =
                (cr_report_group){cr_h5_name(h5, "report/%s", populations[p].name), populations[p].offset,
                                  first, .width = column - first};
    }
}

static const char *in_mapping(cr_h5 *h5, const cr_report_group *group, const char *name)
{
    return cr_h5_name(h5, "%s/mapping/%s", group->name, name);
}

static void write_mapping(cr_h5 *h5, const cr_report_group *group, const cr_label *labels)
{
    CR_SCRATCH(scratch);
    int64_t width = group->width, count = 0;
    int64_t *nodes = cr_h5_alloc(h5, &scratch, "mapping", width, sizeof *nodes);
    int64_t *pointers = cr_h5_alloc(h5, &scratch, "mapping", width + 1, sizeof *pointers);
    int32_t *elements = cr_h5_alloc(h5, &scratch, "mapping", width, sizeof *elements);
    float *positions = cr_h5_alloc(h5, &scratch, "mapping", width, sizeof *positions);
    for (int64_t k = 0; nodes && pointers && elements && positions && k < width; k++) {
        if (!k || labels[k].gid != labels[k - 1].gid)
            nodes[count++] = labels[k].gid - group->offset;
        pointers[count] = k + 1;
        elements[k] = labels[k].element;
        positions[k] = labels[k].position;
    }
    const char *node_ids = in_mapping(h5, group, "node_ids"),
               *index = in_mapping(h5, group, "index_pointers");
    cr_h5_put(h5, node_ids, CR_H5_U64, (cr_h5_shape){1, {count}}, nodes);
    cr_h5_set_integer(h5, node_ids, "sorted", 1);
    cr_h5_put(h5, index, CR_H5_U64, (cr_h5_shape){1, {count + 1}}, pointers);
    cr_h5_link_to(h5, in_mapping(h5, group, "index_pointer"), index); /* BMTK's name for it */
    cr_h5_put(h5, in_mapping(h5, group, "element_ids"), CR_H5_U32, (cr_h5_shape){1, {width}}, elements);
    cr_h5_put(h5, in_mapping(h5, group, "element_pos"), CR_H5_F32, (cr_h5_shape){1, {width}}, positions);
}

static ino_t inode_of(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 ? about.st_ino : 0;
}

cr_status cr_report_file_open(cr_report_file *file, const char *path, const cr_report_spec *spec,
                              const cr_output_spec *outputs, const cr_label *labels, int64_t width,
                              int64_t frames, cr_error *err)
{
    cr_h5 *h5 = &file->h5;
    file->width = width;
    file->extends = frames > 0;
    if (file->extends && inode_of(path) != file->inode) {
        *h5 = (cr_h5){.id = -1, .status = CR_ERR_IO};
        return cr_error_set(err, CR_ERR_IO, "%s has been moved or replaced, so its report cannot go on",
                            path);
    }
    (file->extends ? cr_h5_reopen : cr_h5_create_extensible)(h5, path, err);
    if (!file->extends) {
        file->inode = inode_of(h5->file.temporary.text);
        cr_h5_mark_as_sonata(h5);
    }
    find_groups(file, outputs, labels);
    for (int g = 0; g < file->group_count; g++) {
        cr_report_group *group = &file->groups[g];
        const char *data = cr_h5_name(h5, "%s/data", group->name);
        if (file->extends) {
            group->data = cr_h5_stream_reopen(h5, data, CR_H5_F32, group->width, frames);
            continue;
        }
        write_mapping(h5, group, labels + group->first);
        group->data = cr_h5_stream_begin(h5, data, CR_H5_F32, group->width, 1024);
        cr_h5_set_text(h5, data, "units", spec->units);
        if (spec->variables.count == 1)
            cr_h5_set_text(h5, data, "variable", spec->variables.items[0]);
    }
    return h5->status;
}

cr_status cr_report_file_append(cr_report_file *file, const float *frames, int64_t count, cr_error *err)
{
    cr_h5 *h5 = &file->h5;
    h5->err = err;
    for (int g = 0; g < file->group_count; g++) {
        cr_report_group *group = &file->groups[g];
        CR_SCRATCH(scratch);
        float *own = group->width == file->width
                         ? NULL
                         : cr_h5_alloc(h5, &scratch, group->name, count * group->width, sizeof *own);
        for (int64_t f = 0; own && f < count; f++)
            memcpy(own + f * group->width, frames + f * file->width + group->first,
                   (size_t)group->width * sizeof *own);
        cr_h5_append(h5, &group->data, own ? own : frames, count);
    }
    return h5->status;
}

void cr_report_file_set_times(cr_report_file *file, int64_t frames, double start, double dt)
{
    cr_h5 *h5 = &file->h5;
    double stop = start + (double)frames * dt;
    while (stop > start &&
           (stop - start) / dt < (double)frames) /* BMTK rounds this down to count the frames */
        stop += fmax(fabs(start), fabs(stop)) * 0x1p-52;
    const double time[] = {start, stop, dt};
    for (int g = 0; g < file->group_count; g++) {
        const char *name = in_mapping(h5, &file->groups[g], "time");
        cr_h5_resize(h5, &file->groups[g].data, frames);
        if (file->extends)
            cr_h5_remove(h5, name);
        cr_h5_put(h5, name, CR_H5_F64, (cr_h5_shape){1, {3}}, time);
        cr_h5_set_text(h5, name, "units", "ms");
    }
}
