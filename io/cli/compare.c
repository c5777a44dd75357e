#include "io/cli/commands.h"

#include "coreengine/base/text.h"
#include "io/hdf5/h5.h"
#include "io/output/spike_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    cr_path path;
    cr_spike_list spikes;
    bool is_text;
} raster;

/* Directories stand for their spike file. */
static cr_status locate(const char *given, raster *r, cr_error *err)
{
    struct stat about;
    char signature[4] = {0};
    bool exists = stat(given, &about) == 0, is_directory = exists && S_ISDIR(about.st_mode);
    CR_TRY(cr_path_build(&r->path, err, is_directory ? "%s/out.h5" : "%s", given));
    if (is_directory && access(r->path.text, F_OK) != 0)
        CR_TRY(cr_path_build(&r->path, err, "%s/out.dat", given));
    FILE *file = is_directory || (exists && S_ISREG(about.st_mode)) ? fopen(r->path.text, "rbe") : NULL;
    const char *extension = strrchr(r->path.text, '.');
    r->is_text = !file || fread(signature, 1, 4, file) != 4 || memcmp(signature, "\x89HDF", 4) != 0;
    r->is_text &= !extension || strcmp(extension, ".h5") != 0;
    if (file)
        fclose(file);
    return CR_OK;
}

static void add_population(cr_h5 *h5, const char *group, cr_arena *arena, cr_spike_list *list)
{
    int32_t count = 0, id_count = 0;
    const double *times =
        cr_h5_get_all(h5, &h5->arena, cr_h5_name(h5, "%s/timestamps", group), CR_H5_F64, &count);
    const int32_t *ids =
        cr_h5_get_all(h5, &h5->arena, cr_h5_name(h5, "%s/node_ids", group), CR_H5_I32, &id_count);
    if (count != id_count)
        cr_h5_fail(h5, group, "has %d timestamps and %d node_ids", count, id_count);
    bool shifted = cr_h5_has_attribute(h5, group, "gid_offset");
    int64_t offset = shifted ? cr_h5_integer(h5, group, "gid_offset", 0, INT32_MAX) : 0;
    cr_timed_gid *all = cr_h5_alloc(h5, arena, group, (int64_t)list->count + count, sizeof *all);
    if (!all || !times || !ids)
        return;
    if (list->count)
        memcpy(all, list->items, list->count * sizeof *all);
    list->items = all;
    for (int32_t k = 0; k < count; k++) {
        if (!isfinite(times[k]))
            cr_h5_fail(h5, group, "timestamp %d is %g", k, times[k]);
        all[list->count++] = (cr_timed_gid){times[k], ids[k] + offset};
    }
}

static cr_status read_raster(cr_arena *arena, const char *given, raster *r, cr_error *err)
{
    CR_TRY(locate(given, r, err));
    if (r->is_text)
        return cr_pattern_read(arena, r->path.text, &r->spikes, err);
    cr_h5 h5;
    cr_h5_open(&h5, r->path.text, err);
    size_t first = 0, count = cr_h5_contents(&h5, "spikes", &first);
    if (!count)
        cr_h5_fail(&h5, "spikes", "is missing: this is not a SONATA spike file");
    for (size_t k = first; k < first + count; k++)
        if (!strchr(h5.links[k].name + strlen("spikes/"), '/'))
            add_population(&h5, h5.links[k].name, arena, &r->spikes);
    return cr_h5_close(&h5);
}

/* out.dat has eight digits, so against it a SONATA file is rounded likewise. */
static void order(raster *r, bool rounded)
{
    for (size_t k = 0; rounded && k < r->spikes.count; k++) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.8g", r->spikes.items[k].time);
        cr_text_to_double(digits, &r->spikes.items[k].time);
    }
    if (r->spikes.count)
        qsort(r->spikes.items, r->spikes.count, sizeof *r->spikes.items, cr_spike_order);
}

static void show(const raster *r, size_t at, int digits)
{
    printf("  %s (%zu spikes): ", r->path.text, r->spikes.count);
    if (at < r->spikes.count)
        printf("gid %lld at %.*g ms\n", (long long)r->spikes.items[at].gid, digits, r->spikes.items[at].time);
    else
        printf("no more spikes\n");
}

static bool compare(raster *a, raster *b)
{
    bool mixed = a->is_text != b->is_text;
    order(a, mixed);
    order(b, mixed);
    size_t at = 0;
    while (at < a->spikes.count && at < b->spikes.count &&
           cr_spike_order(&a->spikes.items[at], &b->spikes.items[at]) == 0)
        at++;
    if (at == a->spikes.count && at == b->spikes.count) {
        printf("equal: %zu spikes%s\n", at, mixed ? ", to the eight digits of out.dat" : "");
        return true;
    }
    printf("different, first at spike %zu:\n", at + 1);
    show(a, at, a->is_text || b->is_text ? 15 : 17);
    show(b, at, a->is_text || b->is_text ? 15 : 17);
    return false;
}

cr_status cr_command_compare(const cr_settings *settings, bool *passed, cr_error *err)
{
    if (settings->arguments.count != 2)
        return cr_error_set(err, CR_ERR_INPUT, "usage: corerun compare A B");
    CR_SCRATCH(arena);
    raster a = {0}, b = {0};
    CR_TRY(read_raster(&arena, settings->arguments.items[0], &a, err));
    CR_TRY(read_raster(&arena, settings->arguments.items[1], &b, err));
    *passed = compare(&a, &b);
    return CR_OK;
}
