/* Opening and closing HDF5 files, the list of their links, and failures. */
#include "io/hdf5/h5.h"

#include "io/hdf5/loader.h"

#include <errno.h>
#include <hdf5.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

void cr_h5_fail(cr_h5 *h5, const char *name, const char *format, ...)
{
    if (!cr_h5_ok(h5))
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(h5->err->message, sizeof h5->err->message, format, args);
    va_end(args);
    h5->status = h5->err->status = h5->changing ? CR_ERR_IO : CR_ERR_INPUT;
    if (strcmp(name, ".") != 0)
        cr_error_prefix(h5->err, "%.300s", name);
    cr_error_prefix(h5->err, "%s", h5->file.path.text);
}

const char *cr_h5_name(cr_h5 *h5, const char *format, ...)
{
    char name[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    char *copy = cr_h5_alloc(h5, &h5->arena, name, (int64_t)strlen(name) + 1, 1);
    return copy ? memcpy(copy, name, strlen(name) + 1) : "";
}

void *cr_h5_alloc(cr_h5 *h5, cr_arena *arena, const char *name, int64_t count, size_t size)
{
    if (!cr_h5_ok(h5))
        return NULL;
    /* Linux grants more than it has, and kills the process when that is touched. */
    struct sysinfo machine;
    double wanted = (double)count * (double)size, needed = wanted + (double)arena->bytes;
    bool fits = wanted < 1e6 || sysinfo(&machine) != 0 ||
                needed <= ((double)machine.totalram + (double)machine.totalswap) * machine.mem_unit;
    void *room = fits ? cr_arena_alloc(arena, (size_t)count, size) : NULL;
    if (!room) {
        cr_h5_fail(h5, name, "not enough host memory: at least %.1f MB needed", needed / 1e6);
        h5->status = h5->err->status = CR_ERR_MEMORY;
    }
    return room;
}

/* Takes the cause from HDF5's error stack. The innermost entry has it, and within that the operating system's
 * own words are the clearest. */
static herr_t keep_cause(unsigned depth, const H5E_error2_t *entry, void *cause)
{
    static const char mark[] = "error message = '";
    if (depth > 0 || !entry->desc)
        return 0;
    const char *system = strstr(entry->desc, mark);
    const char *text = system ? system + strlen(mark) : entry->desc;
    snprintf(cause, 200, "%.*s", (int)strcspn(text, system ? "'" : "\n"), text);
    return 0;
}

int64_t cr_h5_check(cr_h5 *h5, const char *name, int64_t result)
{
    if (result < 0 && cr_h5_ok(h5)) {
        char cause[200] = "HDF5 failed";
        H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_cause, cause);
        cr_h5_fail(h5, name, h5->changing ? "cannot be written: %s" : "is damaged or not HDF5: %s", cause);
    }
    h5->broken |= result < 0 && h5->changing;
    return result;
}

size_t cr_h5_size(cr_h5_type type)
{
    static const size_t sizes[] = {1, 4, 4, 8, 8, 4, 8};
    return sizes[type];
}

int64_t cr_h5_native(cr_h5_type type)
{
    const hid_t types[] = {H5T_NATIVE_UINT8,  H5T_NATIVE_INT32, H5T_NATIVE_UINT32, H5T_NATIVE_INT64,
                           H5T_NATIVE_UINT64, H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
    return types[type];
}

/* The start of opening or creating a file. Returns its list of access properties, or -1. */
static hid_t begin(cr_h5 *h5, const char *path, bool writing, cr_error *err)
{
    *h5 = (cr_h5){.id = -1, .err = err, .writing = writing, .changing = writing};
    h5->status =
        writing ? cr_atomic_file_begin(&h5->file, path, err) : cr_path_build(&h5->file.path, err, "%s", path);
    if (cr_h5_ok(h5))
        h5->status = cr_hdf5_load(err);
    if (!cr_h5_ok(h5))
        return -1;
    H5dont_atexit(); /* HDF5's exit handler crashes on a file that a full disk kept from closing */
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    hid_t access = cr_h5_check(h5, ".", H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERS_MINOR == 10 && H5_VERS_RELEASE >= 7)
    H5Pset_file_locking(access, false, true); /* Lustre may have no locks */
#endif
    return access;
}

static herr_t note_link(hid_t group, const char *name, const H5L_info_t *about, void *context)
{
    (void)group;
    cr_h5 *h5 = context;
    if (about->type != H5L_TYPE_HARD)
        cr_h5_fail(h5, name, "is a soft or external link, which is refused");
    if (h5->link_count > 1000000 || strlen(name) > 1000)
        cr_h5_fail(h5, ".", "has too many objects, or nests them too deeply");
    size_t count = h5->link_count;
    if ((count & (count - 1)) == 0) {
        cr_h5_link *links = cr_h5_alloc(h5, &h5->arena, name, 2 * (int64_t)count + 1, sizeof *links);
        if (links && count)
            memcpy(links, h5->links, count * sizeof *links);
        h5->links = links;
    }
    const char *copy = cr_h5_name(h5, "%s", name);
    if (!cr_h5_ok(h5) || !h5->links)
        return -1;
    h5->links[h5->link_count++].name = copy;
    return 0;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const cr_h5_link *)left)->name, ((const cr_h5_link *)right)->name);
}

cr_status cr_h5_open(cr_h5 *h5, const char *path, cr_error *err)
{
    hid_t access = begin(h5, path, false, err);
    struct stat about = {0};
    if (cr_h5_ok(h5) && stat(path, &about) != 0)
        h5->status = cr_error_set(err, CR_ERR_IO, "%s: %s", path, strerror(errno));
    if (!S_ISREG(about.st_mode))
        cr_h5_fail(h5, ".", "is not a plain file");
    h5->bytes = about.st_size;
    if (cr_h5_ok(h5))
        h5->id = cr_h5_check(h5, ".", H5Fopen(path, H5F_ACC_RDONLY, access));
    if (access >= 0)
        H5Pclose(access);
    if (cr_h5_ok(h5))
        cr_h5_check(h5, ".", H5Lvisit(h5->id, H5_INDEX_NAME, H5_ITER_NATIVE, note_link, h5));
    if (!cr_h5_ok(h5))
        h5->link_count = 0;
    if (h5->link_count)
        qsort(h5->links, h5->link_count, sizeof *h5->links, by_name);
    return h5->status;
}

static cr_status create(cr_h5 *h5, const char *path, H5F_libver_t layout, cr_error *err)
{
    hid_t access = begin(h5, path, true, err);
    if (access < 0)
        return h5->status;
    cr_h5_check(h5, ".", H5Pset_libver_bounds(access, layout, layout));
    h5->id = cr_h5_check(h5, ".", H5Fcreate(h5->file.temporary.text, H5F_ACC_EXCL, H5P_DEFAULT, access));
    H5Pclose(access);
    return h5->status;
}

/* The first layout that has checksums on all metadata. */
cr_status cr_h5_create(cr_h5 *h5, const char *path, cr_error *err)
{
    return create(h5, path, H5F_LIBVER_V110, err);
}

/* Later layouts mark a file as open for writing, and readers refuse one whose writer has died. */
cr_status cr_h5_create_extensible(cr_h5 *h5, const char *path, cr_error *err)
{
    return create(h5, path, H5F_LIBVER_V18, err);
}

cr_status cr_h5_reopen(cr_h5 *h5, const char *path, cr_error *err)
{
    hid_t access = begin(h5, path, false, err);
    if (access < 0)
        return h5->status;
    h5->changing = true;
    h5->id = cr_h5_check(h5, ".", H5Fopen(path, H5F_ACC_RDWR, access));
    H5Pclose(access);
    return h5->status;
}

/* A close that cannot write leaves dangling objects in HDF5, on which the next close crashes. So a file that
 * cannot be flushed is never closed, and a new one only gives back its room on the disk. */
cr_status cr_h5_seal(cr_h5 *h5)
{
    if (h5->id >= 0 && h5->changing && !h5->broken)
        cr_h5_check(h5, ".", H5Fflush(h5->id, H5F_SCOPE_LOCAL));
    if (h5->id >= 0 && !h5->broken)
        cr_h5_check(h5, ".", H5Fclose(h5->id));
    else if (h5->id >= 0 && h5->writing)
        (void)!truncate(h5->file.temporary.text, 0);
    h5->id = -1;
    return h5->status;
}

cr_status cr_h5_close(cr_h5 *h5)
{
    cr_h5_seal(h5);
    if (h5->writing)
        h5->status = cr_atomic_file_end(&h5->file, h5->status, h5->err);
    cr_arena_release(&h5->arena);
    h5->writing = h5->changing = false;
    h5->link_count = 0;
    return h5->status;
}

/* The first link whose name is not before `name`. */
static size_t lower_bound(const cr_h5 *h5, const char *name)
{
    size_t low = 0;
    for (size_t high = h5->link_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(h5->links[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool cr_h5_has(cr_h5 *h5, const char *name)
{
    size_t at = lower_bound(h5, name);
    if (!cr_h5_ok(h5) || at == h5->link_count || strcmp(h5->links[at].name, name) != 0)
        return false;
    h5->links[at].known = true;
    return true;
}

size_t cr_h5_contents(cr_h5 *h5, const char *group, size_t *first)
{
    const char *prefix = cr_h5_name(h5, "%s/", group);
    size_t at = *first = lower_bound(h5, prefix);
    if (!cr_h5_has(h5, group))
        return 0;
    for (; at < h5->link_count && strncmp(h5->links[at].name, prefix, strlen(prefix)) == 0; at++)
        h5->links[at].known = true;
    return at - *first;
}

void cr_h5_refuse_unknown(cr_h5 *h5)
{
    for (size_t k = 0; k < h5->link_count; k++)
        if (!h5->links[k].known)
            cr_h5_fail(h5, h5->links[k].name, "is not a name of the format, or is not used here");
}
