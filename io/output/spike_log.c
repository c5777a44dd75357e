#include "io/output/spike_log.h"

#include "coreengine/comm/collective.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BATCH = 4096 };

static cr_status failed(cr_error *err)
{
    return cr_error_set(err, CR_ERR_IO, "cannot keep the spikes in a temporary file: %s", strerror(errno));
}

cr_status cr_spike_log_open(cr_spike_log *log, const char *directory, cr_error *err)
{
    cr_path path;
    CR_TRY(cr_path_build(&path, err, "%s/spikes.XXXXXX", directory ? directory : ""));
    int descriptor = directory ? mkostemp(path.text, O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        unlink(path.text);
        if (!(log->file = fdopen(descriptor, "w+b")))
            close(descriptor);
    } else if (!directory) {
        log->file = tmpfile();
    }
    return log->file ? CR_OK : failed(err);
}

void cr_spike_log_close(cr_spike_log *log)
{
    if (log->file)
        fclose(log->file);
    free(log->recent.items);
    *log = (cr_spike_log){0};
}

cr_status cr_spike_log_add(cr_spike_log *log, const cr_spike *spikes, size_t count, cr_error *err)
{
    if (log->recent.count + count > log->capacity) {
        size_t capacity = 2 * (log->recent.count + count);
        cr_timed_gid *items = realloc(log->recent.items, capacity * sizeof *items);
        if (!items)
            return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for spikes: %.1f MB needed",
                                (double)(capacity * sizeof *items) / 1e6);
        log->recent.items = items;
        log->capacity = capacity;
    }
    for (size_t k = 0; k < count; k++)
        if (spikes[k].gid >= 0)
            log->recent.items[log->recent.count++] = (cr_timed_gid){spikes[k].time, spikes[k].gid};
    return CR_OK;
}

cr_status cr_spike_log_read(const cr_spike_log *log, int64_t first, size_t count, cr_timed_gid *out,
                            cr_error *err)
{
    bool done = fseeko(log->file, first * (off_t)sizeof *out, SEEK_SET) == 0 &&
                fread(out, sizeof *out, count, log->file) == count;
    return done ? CR_OK : failed(err);
}

/* A net_event may be stamped ahead of its time, so the end of the file may have to be sorted in. */
cr_status cr_spike_log_append(cr_spike_log *log, cr_timed_gid *spikes, size_t count, cr_error *err)
{
    CR_SCRATCH(scratch);
    if (!count)
        return CR_OK;
    qsort(spikes, count, sizeof *spikes, cr_spike_order);
    int64_t kept = log->count;
    for (cr_timed_gid last; kept > 0; kept--) {
        CR_TRY(cr_spike_log_read(log, kept - 1, 1, &last, err));
        if (cr_spike_order(&last, spikes) <= 0)
            break;
    }
    if (kept < log->count) {
        size_t tail = (size_t)(log->count - kept);
        cr_timed_gid *merged = CR_NEW(&scratch, cr_timed_gid, tail + count);
        CR_TRY(cr_arena_check(&scratch, "spikes", err));
        CR_TRY(cr_spike_log_read(log, kept, tail, merged, err));
        memcpy(merged + tail, spikes, count * sizeof *spikes);
        spikes = merged;
        count += tail;
        qsort(spikes, count, sizeof *spikes, cr_spike_order);
    }
    if (fseeko(log->file, kept * (off_t)sizeof *spikes, SEEK_SET) != 0 ||
        fwrite(spikes, sizeof *spikes, count, log->file) != count || fflush(log->file) != 0)
        return failed(err);
    log->count = kept + (int64_t)count;
    return CR_OK;
}

cr_status cr_spike_log_flush(cr_spike_log *log, const cr_exchange *exchange, cr_error *err)
{
    CR_SCRATCH(scratch);
    void *all = NULL;
    size_t count = 0;
    CR_TRY(cr_gather(exchange, &scratch, log->recent.items, log->recent.count, sizeof(cr_timed_gid), &all,
                     &count, err));
    log->recent.count = 0;
    return cr_exchange_agree(exchange, log->file ? cr_spike_log_append(log, all, count, err) : CR_OK, err);
}

static size_t batch_at(int64_t first, int64_t total)
{
    return total - first < BATCH ? (size_t)(total - first) : BATCH;
}

void cr_spike_log_save(const cr_spike_log *log, int64_t first, cr_h5 *h5, const char *group, int64_t offset,
                       int64_t end)
{
    cr_h5_group(h5, group);
    cr_h5_stream times =
        cr_h5_stream_begin(h5, cr_h5_name(h5, "%s/timestamps", group), CR_H5_F64, 0, log->count - first);
    cr_h5_stream ids =
        cr_h5_stream_begin(h5, cr_h5_name(h5, "%s/node_ids", group), CR_H5_U64, 0, log->count - first);
    for (; first < log->count && cr_h5_ok(h5); first += BATCH) {
        cr_timed_gid spikes[BATCH];
        double time[BATCH];
        int64_t id[BATCH], kept = 0;
        size_t count = batch_at(first, log->count);
        h5->status = cr_spike_log_read(log, first, count, spikes, h5->err);
        for (size_t k = 0; cr_h5_ok(h5) && k < count; k++)
            if (spikes[k].gid >= offset && spikes[k].gid < end) {
                time[kept] = spikes[k].time;
                id[kept++] = spikes[k].gid - offset;
            }
        cr_h5_append(h5, &times, time, kept);
        cr_h5_append(h5, &ids, id, kept);
    }
}

void cr_spike_log_load(cr_spike_log *log, cr_h5 *h5, const char *group)
{
    const char *times = cr_h5_name(h5, "%s/timestamps", group), *ids = cr_h5_name(h5, "%s/node_ids", group);
    cr_h5_shape shape = cr_h5_measure(h5, times), other = cr_h5_measure(h5, ids);
    if (shape.rank != 1 || other.rank != 1 || shape.dims[0] != other.dims[0])
        cr_h5_fail(h5, group, "timestamps and node_ids must be vectors of one length");
    enum { LARGE_BATCH = 1 << 20 };
    int64_t room = shape.dims[0] < LARGE_BATCH ? shape.dims[0] : LARGE_BATCH;
    double *time = cr_h5_alloc(h5, &h5->arena, group, room, sizeof *time);
    int32_t *gid = cr_h5_alloc(h5, &h5->arena, group, room, sizeof *gid);
    cr_timed_gid *spikes = cr_h5_alloc(h5, &h5->arena, group, room, sizeof *spikes);
    for (int64_t first = 0; time && gid && spikes && first < shape.dims[0] && cr_h5_ok(h5); first += room) {
        int64_t count = shape.dims[0] - first < room ? shape.dims[0] - first : room;
        cr_h5_get(h5, times, CR_H5_F64, first, count, time);
        cr_h5_get(h5, ids, CR_H5_I32, first, count, gid);
        for (int64_t k = 0; k < count; k++) {
            spikes[k] = (cr_timed_gid){time[k], gid[k]};
            if (!isfinite(time[k]) || gid[k] < 0)
                cr_h5_fail(h5, group, "spike %lld has time %g and gid %d", (long long)first + k, time[k],
                           gid[k]);
        }
        if (cr_h5_ok(h5))
            h5->status = cr_spike_log_append(log, spikes, (size_t)count, h5->err);
    }
}

static void write_populations(const cr_spike_log *log, cr_h5 *h5, const cr_sonata_population *populations,
                              int count)
{
    static const char *const sortings[] = {"none", "by_id", "by_time"};
    cr_h5_mark_as_sonata(h5);
    for (int p = 0; p < count; p++) {
        const char *group = cr_h5_name(h5, "spikes/%s", populations[p].name);
        cr_spike_log_save(log, 0, h5, group, populations[p].offset,
                          p + 1 < count ? populations[p + 1].offset : INT64_MAX);
        cr_h5_set_enum(h5, group, "sorting", sortings, 3, 2);
        cr_h5_set_integer(h5, group, "gid_offset", populations[p].offset);
        cr_h5_set_text(h5, cr_h5_name(h5, "%s/timestamps", group), "units", "ms");
    }
}

static cr_status print_spikes(const cr_spike_log *log, FILE *out, cr_error *err)
{
    for (int64_t first = 0; first < log->count && !ferror(out); first += BATCH) {
        cr_timed_gid spikes[BATCH];
        size_t count = batch_at(first, log->count);
        CR_TRY(cr_spike_log_read(log, first, count, spikes, err));
        for (size_t k = 0; k < count; k++)
            fprintf(out, "%.8g\t%d\n", spikes[k].time, (int)spikes[k].gid);
    }
    return CR_OK;
}

static cr_status write_text(const cr_spike_log *log, FILE *out, cr_error *err)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    cr_status status = print_spikes(log, out, err);
    if (status == CR_OK && (ferror(out) || fflush(out) != 0))
        status = cr_error_set(err, CR_ERR_IO, "cannot write the spikes as text: %s", strerror(errno));
    uselocale(before);
    if (plain)
        freelocale(plain);
    return status;
}

/* Neither file replaces an earlier one until both are written. */
cr_status cr_spike_log_write(const cr_spike_log *log, const cr_output_spec *spec, const char *mark,
                             cr_replacement *replacement, cr_error *err)
{
    cr_path sonata_path, text_path;
    CR_TRY(cr_path_build(&sonata_path, err, "%s/%s%s.h5", replacement->directory, spec->spike_name, mark));
    CR_TRY(cr_path_build(&text_path, err, "%s/out%s.dat", replacement->directory, mark));
    cr_atomic_file text;
    cr_status status = cr_atomic_file_open(&text, text_path.text, err);
    if (status == CR_OK && (status = write_text(log, text.stream, err)) != CR_OK)
        cr_error_prefix(err, "%s", text_path.text);
    if (status == CR_OK) {
        cr_h5 h5;
        cr_h5_create(&h5, sonata_path.text, err);
        write_populations(log, &h5, spec->populations, spec->population_count);
        if (cr_h5_seal(&h5) == CR_OK)
            h5.status = cr_replacement_make_way(replacement, &text, err);
        if (cr_h5_ok(&h5))
            h5.status = cr_replacement_make_way(replacement, &h5.file, err);
        status = cr_h5_close(&h5);
    }
    return cr_atomic_file_end(&text, status, err);
}

/* The writer of a stream that fails where it differs from a file. */
static ssize_t expect(void *file, const char *bytes, size_t size)
{
    for (size_t k = 0; k < size; k++)
        if (getc_unlocked(file) != (unsigned char)bytes[k])
            return 0;
    return (ssize_t)size;
}

bool cr_spike_log_is_in(const cr_spike_log *log, const char *directory)
{
    cr_path path;
    struct stat about;
    bool is_plain = cr_path_format(&path, "%s/out.dat", directory) && stat(path.text, &about) == 0 &&
                    S_ISREG(about.st_mode);
    FILE *file = is_plain ? fopen(path.text, "rbe") : NULL;
    FILE *comparison = file ? fopencookie(file, "w", (cookie_io_functions_t){.write = expect}) : NULL;
    bool same = comparison && write_text(log, comparison, &(cr_error){0}) == CR_OK;
    if (comparison)
        fclose(comparison);
    if (file)
        fclose(file);
    return same;
}
