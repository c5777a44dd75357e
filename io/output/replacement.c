#include "io/output/replacement.h"

#include "coreengine/base/warning.h"
#include "io/hdf5/h5.h"

#include <string.h>
#include <sys/stat.h>

static bool text_begins_with(const char *path, const char *earlier_path)
{
    FILE *file = fopen(path, "rbe"), *earlier = fopen(earlier_path, "rbe");
    bool same = file && earlier;
    while (same && !feof(earlier)) {
        char found[8192], wanted[sizeof found];
        size_t size = fread(wanted, 1, sizeof wanted, earlier);
        same = !ferror(earlier) && fread(found, 1, size, file) == size && memcmp(found, wanted, size) == 0;
    }
    if (file)
        fclose(file);
    if (earlier)
        fclose(earlier);
    return same;
}

/* Of a report's `time`, the stop may differ. */
static bool array_begins_with(cr_h5 *file, cr_h5 *earlier, const char *name, bool is_time)
{
    enum { BATCH = 1 << 18 };
    cr_h5_shape shape = cr_h5_measure(file, name), before = cr_h5_measure(earlier, name);
    int64_t width = shape.rank == 2 ? shape.dims[1] : 1, rows = before.dims[0];
    if (shape.rank != before.rank || shape.rank < 1 || shape.rank > 2 || shape.dims[0] < rows || width < 1 ||
        (shape.rank == 2 && before.dims[1] != width))
        return false;
    CR_SCRATCH(scratch);
    int64_t room = rows < 1 + BATCH / width ? rows : 1 + BATCH / width;
    double *found = CR_NEW(&scratch, double, room *width), *wanted = CR_NEW(&scratch, double, room *width);
    bool same = found && wanted;
    for (int64_t first = 0; same && first < rows; first += room) {
        int64_t count = rows - first < room ? rows - first : room;
        cr_h5_get(file, name, CR_H5_F64, first, count, found);
        cr_h5_get(earlier, name, CR_H5_F64, first, count, wanted);
        if (is_time && count == 3)
            found[1] = wanted[1];
        same = memcmp(found, wanted, (size_t)(count * width) * sizeof *found) == 0;
    }
    return same;
}

static bool object_begins_with(cr_h5 *file, cr_h5 *earlier, const char *name)
{
    static const char *const arrays[] = {"time",     "timestamps",  "data",
                                         "node_ids", "element_ids", "index_pointers"};
    const char *group_end = strchr(name, '/'), *last = strrchr(name, '/');
    if (!cr_h5_has(file, name))
        return false;
    for (size_t k = 0; last != group_end && k < sizeof arrays / sizeof *arrays; k++)
        if (strcmp(last + 1, arrays[k]) == 0)
            return array_begins_with(file, earlier, name, k == 0);
    return true;
}

static bool sonata_begins_with(const char *path, const char *earlier_path)
{
    cr_h5 file, earlier;
    cr_error ignored;
    cr_h5_open(&file, path, &ignored);
    cr_h5_open(&earlier, earlier_path, &ignored);
    bool same = true;
    for (size_t k = 0; same && k < earlier.link_count; k++)
        same = object_begins_with(&file, &earlier, earlier.links[k].name);
    same &= cr_h5_close(&file) == CR_OK;
    return cr_h5_close(&earlier) == CR_OK && same;
}

cr_status cr_replacement_begin(cr_replacement *replacement, const char *directory, bool overwrites,
                               cr_error *err)
{
    *replacement = (cr_replacement){directory, .overwrites = overwrites};
    CR_TRY(cr_make_directory(directory, err));
    return cr_folder_lock_take(&replacement->lock, directory, ".outputs.lock", true, err);
}

cr_status cr_replacement_make_way(cr_replacement *replacement, const cr_atomic_file *file, cr_error *err)
{
    const char *path = file->path.text;
    struct stat about;
    if (replacement->overwrites || lstat(path, &about) != 0 || !S_ISREG(about.st_mode) || !about.st_size)
        return CR_OK;
    bool is_sonata = strcmp(strrchr(path, '.'), ".h5") == 0;
    if ((is_sonata ? sonata_begins_with : text_begins_with)(file->temporary.text, path))
        return CR_OK;
    return cr_file_set_aside(replacement->directory, strrchr(path, '/') + 1, &replacement->aside, err);
}

void cr_replacement_end(cr_replacement *replacement)
{
    cr_folder_lock_release(&replacement->lock);
    if (replacement->aside.text[0])
        cr_warn("%s held other results, which are now in %s; --overwrite would discard them",
                replacement->directory, replacement->aside.text);
}
