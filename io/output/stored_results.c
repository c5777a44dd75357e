#include "io/output/stored_results.h"

#include "io/dataset/dataset.h"
#include "io/report/report.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char reports[] = "results/reports";

cr_status cr_stored_results_open(cr_stored_results *stored, const char *directory, cr_error *err)
{
    *stored = (cr_stored_results){.directory = directory};
    cr_h5 *index = &stored->index;
    cr_dataset_open(index, directory, err);
    stored->t = cr_h5_real(index, ".", "t");
    if (cr_h5_has_attribute(index, "results", "run"))
        stored->token = (uint64_t)cr_h5_integer(index, "results", "run", INT64_MIN, INT64_MAX);
    stored->finished = cr_h5_has_attribute(index, "results", "delivered_to");
    stored->state_only = cr_h5_has_attribute(index, "results", "state_only");
    const char *way = stored->finished ? "delivered_to" : "outputs";
    if (cr_h5_has_attribute(index, "results", way))
        cr_path_format(&stored->outputs, "%s/%s", directory,
                       cr_h5_string(index, &index->arena, "results", way));
    size_t first = 0, count = cr_h5_contents(index, reports, &first);
    for (size_t k = first; k < first + count; k++)
        stored->reports += cr_h5_integer(index, index->links[k].name, "frames", 0, INT64_MAX) > 0;
    return index->status;
}

/* The way from one directory to another, which holds when both are moved together; NULL if there is none. */
static const char *way_between(cr_h5 *index, const char *from, const char *to)
{
    cr_path start, end;
    if (!realpath(from, start.text) || !realpath(to, end.text) || strlen(end.text) > 500)
        return NULL;
    const char *way = "";
    size_t length = strlen(start.text);
    while (length > 1 &&
           (strncmp(start.text, end.text, length) != 0 || (end.text[length] && end.text[length] != '/'))) {
        while (start.text[--length] != '/')
            continue;
        way = cr_h5_name(index, "../%s", way);
    }
    return cr_h5_name(index, "%s.%s", way, end.text + (length > 1 || start.text[1] ? length : 0));
}

void cr_stored_results_note_outputs(cr_h5 *index, const char *directory, const char *outpath, bool finished)
{
    const char *way = way_between(index, directory, outpath);
    if (way)
        cr_h5_set_string(index, "results", finished ? "delivered_to" : "outputs", way);
}

bool cr_stored_reports_are_in(cr_stored_results *stored, const char *outpath)
{
    cr_h5 *index = &stored->index;
    size_t first = 0, count = cr_h5_contents(index, reports, &first);
    for (size_t k = first; k < first + count; k++) {
        const char *group = index->links[k].name;
        cr_path path;
        if (cr_h5_integer(index, group, "frames", 0, INT64_MAX) > 0 &&
            !(cr_path_format(&path, "%s/%s.h5", outpath, group + sizeof reports) &&
              cr_report_file_matches(path.text,
                                     cr_h5_integer(index, group, "checksum", INT64_MIN, INT64_MAX))))
            return false;
    }
    return cr_h5_ok(index);
}

bool cr_stored_results_have_copy(cr_stored_results *stored, const cr_spike_log *spikes, const char *scratch)
{
    cr_h5 *index = &stored->index;
    cr_spike_log loaded = {0};
    if (!spikes && cr_h5_ok(index)) {
        index->status = cr_spike_log_open(&loaded, scratch, index->err);
        cr_spike_journal_load(&loaded, index, stored->directory);
        spikes = &loaded;
    }
    const char *outputs = stored->outputs.text;
    bool has_copy = spikes && cr_h5_ok(index) &&
                    (*outputs ? cr_stored_reports_are_in(stored, outputs) : !stored->reports) &&
                    (!spikes->count || (*outputs && cr_spike_log_is_in(spikes, outputs)));
    cr_spike_log_close(&loaded);
    return has_copy;
}

bool cr_is_same_directory(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
