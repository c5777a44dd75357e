#include "io/cli/commands.h"

#include "coreengine/base/text.h"
#include "coreengine/base/warning.h"
#include "io/hdf5/h5.h"
#include "io/output/spike_header.h"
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
    /* SONATA populations that have spikes and no gid_offset. A gid has its place here above GID_BITS. */
    const char **populations;
    int population_count;
} raster;

enum { GID_BITS = 40 };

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

static void check_unit(cr_h5 *h5, const char *timestamps)
{
    if (!cr_h5_ok(h5) || !cr_h5_has_attribute(h5, timestamps, "units"))
        return;
    const char *unit = cr_h5_string(h5, &h5->arena, timestamps, "units");
    cr_spike_header header;
    if (cr_spike_header_read(unit, &header, &(cr_error){0}) != CR_OK || header.exponent)
        cr_h5_fail(h5, timestamps, "is in %.40s, but SONATA's times are in ms", unit);
}

static void add_population(cr_h5 *h5, const char *group, cr_arena *arena, raster *r)
{
    cr_spike_list *list = &r->spikes;
    int32_t count = 0, id_count = 0;
    const double *times =
        cr_h5_get_all(h5, &h5->arena, cr_h5_name(h5, "%s/timestamps", group), CR_H5_F64, &count);
    const int32_t *ids =
        cr_h5_get_all(h5, &h5->arena, cr_h5_name(h5, "%s/node_ids", group), CR_H5_I32, &id_count);
    if (count != id_count)
        cr_h5_fail(h5, group, "has %d timestamps and %d node_ids", count, id_count);
    check_unit(h5, cr_h5_name(h5, "%s/timestamps", group));
    bool shifted = cr_h5_has_attribute(h5, group, "gid_offset");
    int64_t offset = shifted ? cr_h5_integer(h5, group, "gid_offset", 0, INT32_MAX) : 0;
    cr_timed_gid *all = cr_h5_alloc(h5, arena, group, (int64_t)list->count + count, sizeof *all);
    const char *name = cr_arena_string(arena, group + strlen("spikes/"));
    if (!all || !times || !ids || !name)
        return;
    if (!shifted && count) {
        offset = (int64_t)r->population_count << GID_BITS;
        r->populations[r->population_count++] = name;
    }
    if (list->count)
        memcpy(all, list->items, list->count * sizeof *all);
    list->items = all;
    for (int32_t k = 0; k < count; k++) {
        if (ids[k] < 0)
            cr_h5_fail(h5, group, "node id %d is %d", k, ids[k]);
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
    r->populations = (const char **)cr_h5_alloc(&h5, arena, "spikes", (int64_t)count, sizeof *r->populations);
    for (size_t k = first; r->populations && k < first + count; k++)
        if (!strchr(h5.links[k].name + strlen("spikes/"), '/'))
            add_population(&h5, h5.links[k].name, arena, r);
    return cr_h5_close(&h5);
}

static bool have_same_populations(const raster *a, const raster *b)
{
    bool same = a->population_count == b->population_count;
    for (int k = 0; same && k < a->population_count; k++)
        same = strcmp(a->populations[k], b->populations[k]) == 0;
    return same;
}

static void forget_populations(raster *r)
{
    if (r->population_count > 1)
        cr_warn(
            "%s has %d populations, which the other file does not have, so their node ids are taken as gids",
            r->path.text, r->population_count);
    for (size_t k = 0; k < r->spikes.count; k++)
        r->spikes.items[k].gid &= (1LL << GID_BITS) - 1;
    r->population_count = 0;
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
    if (at >= r->spikes.count) {
        printf("no more spikes\n");
        return;
    }
    cr_timed_gid spike = r->spikes.items[at];
    printf("gid %lld", (long long)spike.gid & ((1LL << GID_BITS) - 1));
    if (r->population_count > 1)
        printf(" of %s", r->populations[spike.gid >> GID_BITS]);
    printf(" at %.*g ms\n", digits, spike.time);
}

static bool compare(raster *a, raster *b)
{
    bool mixed = a->is_text != b->is_text;
    if (!have_same_populations(a, b)) {
        forget_populations(a);
        forget_populations(b);
    }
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
