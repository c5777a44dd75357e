#include "io/report/report.h"

#include "coreengine/comm/collective.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

cr_status cr_report_plan(cr_report *r, const cr_report_spec *spec, cr_model *model, cr_error *err)
{
    cr_trace trace;
    cr_label *labels;
    if (cr_report_columns(model, spec, &trace, &labels, err) != CR_OK)
        return cr_error_prefix(err, "report %s", spec->name);
    if (!r->spec)
        r->own_labels = cr_arena_copy(&r->arena, labels, (size_t)trace.width, sizeof *labels);
    else if (trace.width != r->trace.width ||
             memcmp(labels, r->own_labels, (size_t)trace.width * sizeof *labels) != 0)
        return cr_error_set(err, CR_ERR_INPUT, "report %s: its cells have changed since it began",
                            spec->name);
    trace.every = r->trace.every;
    r->trace = trace;
    r->spec = spec;
    return cr_arena_check(&r->arena, "a report", err);
}

static int64_t step_at(cr_clock clock, double time)
{
    return clock.step + (int64_t)fmax(fmin(ceil((time - clock.t) / clock.dt - 1e-3), 1e18), -1e18);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

static cr_status find_frames(cr_report *r, int64_t step, cr_error *err)
{
    const cr_report_spec *spec = r->spec;
    double steps = isnan(spec->dt) ? 1 : fmax(spec->dt / r->clock.dt, 1);
    if (spec->from_conf && fabs(steps - round(steps)) > 1e-6 * steps) {
        steps = floor(steps);
        cr_warn_on_first_rank(r->exchange, "report %s: its dt, %g, is rounded down to whole time steps: %g",
                              spec->name, spec->dt, steps * r->clock.dt);
    }
    if (fabs(steps - round(steps)) > 1e-6 * steps || steps > INT32_MAX)
        return cr_error_set(err, CR_ERR_INPUT,
                            "report %s: its dt, %g, is not a multiple of the time step, %g", spec->name,
                            spec->dt, r->clock.dt);
    r->every = llround(steps);
    r->first_step = isnan(spec->start) ? r->clock.step : step_at(r->clock, spec->start);
    if (r->first_step < step)
        r->first_step += (step - r->first_step + r->every - 1) / r->every * r->every;
    r->stop_step = isnan(spec->stop) ? INT64_MAX : step_at(r->clock, spec->stop);
    r->trace.every = (int32_t)common_divisor(r->every, r->first_step % r->every);
    return CR_OK;
}

typedef struct {
    cr_label label;
    int64_t position;
} placed_label;

static int by_gid(const void *left, const void *right)
{
    const placed_label *a = left, *b = right;
    if (a->label.gid != b->label.gid)
        return a->label.gid < b->label.gid ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static cr_status sort_columns(cr_report *r, cr_error *err)
{
    CR_SCRATCH(scratch);
    placed_label *sorted = CR_NEW(&scratch, placed_label, r->width);
    r->column = CR_NEW(&r->arena, int64_t, r->width);
    cr_status status = cr_arena_check(sorted ? &r->arena : &scratch, "a report", err);
    if (sorted && r->column) {
        for (int64_t k = 0; k < r->width; k++)
            sorted[k] = (placed_label){r->labels[k], k};
        qsort(sorted, (size_t)r->width, sizeof *sorted, by_gid);
        for (int64_t k = 0; k < r->width; k++) {
            r->labels[k] = sorted[k].label;
            r->column[sorted[k].position] = k;
        }
    }
    return status;
}

cr_status cr_report_arrange(cr_report *r, cr_clock clock, int64_t step, const cr_exchange *exchange,
                            cr_error *err)
{
    void *all = NULL;
    size_t count = 0;
    r->clock = clock;
    r->exchange = exchange;
    CR_TRY(find_frames(r, step, err));
    CR_TRY(cr_gather(exchange, &r->arena, &r->trace.width, 1, sizeof r->trace.width, &all, &count, err));
    r->widths = all;
    CR_TRY(cr_gather(exchange, &r->arena, r->own_labels, (size_t)r->trace.width, sizeof(cr_label), &all,
                     &count, err));
    r->labels = all;
    r->width = (int64_t)count;
    const cr_report_spec *spec = r->spec;
    if (!count) {
        cr_error_format(err, CR_ERR_INPUT, "report %s: none of the chosen cells has %s in the chosen place",
                        spec->name,
                        spec->kind == CR_REPORT_LFP ? "weights"
                        : spec->variables.count     ? spec->variables.items[0]
                                                    : "a current");
        if (!spec->from_conf)
            return CR_ERR_INPUT;
        cr_warn_on_first_rank(exchange, "%s, so it is not written", err->message);
        r->stop_step = r->first_step;
    }
    return cr_exchange_agree(exchange, sort_columns(r, err), err);
}

cr_status cr_report_open(cr_report *r, const char *outpath, const cr_output_spec *outputs,
                         const char *journal, cr_error *err)
{
    cr_path path;
    CR_TRY(cr_path_build(&path, err, "%s/%s.h5", outpath, r->spec->name));
    r->frames = r->finished_frames;
    r->writing = true;
    CR_TRY(cr_report_file_open(&r->file, path.text, r->spec, outputs, r->labels, r->width, r->frames, err));
    if (!journal)
        return CR_OK;
    CR_TRY(cr_path_build(&r->journal.path, err, "%s", journal));
    return cr_journal_open(&r->journal, true, err);
}

static cr_status append(cr_report *r, const float *frames, int64_t count, cr_error *err)
{
    CR_TRY(cr_report_file_append(&r->file, frames, count, err));
    return r->journal.file ? cr_journal_append(&r->journal, frames, (size_t)(count * r->width), err) : CR_OK;
}

/* How many frames lie before `step`. */
static int64_t frames_before(const cr_report *r, int64_t step)
{
    int64_t end = step < r->stop_step ? step : r->stop_step;
    return end > r->first_step ? (end - r->first_step + r->every - 1) / r->every : 0;
}

/* Equal for reports whose frames can follow each other. */
static int64_t signature(const cr_report *r)
{
    const cr_report_spec *spec = r->spec;
    const double settings[] = {(double)r->every, r->clock.dt, spec->kind, spec->by_area};
    uint64_t sum = 0;
    for (int64_t k = 0; k < r->width; k++)
        sum = cr_checksum(sum, (int32_t[]){r->labels[k].gid, r->labels[k].element}, 2);
    sum = cr_checksum(sum, settings, sizeof settings / 4);
    for (size_t k = 0; k < spec->member_count; k++)
        sum = cr_checksum(sum, &spec->members[k].segment, 1);
    for (int k = 0; k < spec->variables.count; k++)
        for (const char *c = spec->variables.items[k]; *c; c++)
            sum = cr_checksum(sum, &(uint32_t){(unsigned char)*c}, 1);
    return (int64_t)sum;
}

void cr_report_save(cr_report *r, cr_h5 *index)
{
    const char *group = cr_h5_name(index, "results/reports/%s", r->spec->name);
    if (cr_h5_ok(index))
        index->status = cr_journal_sync(&r->journal, index->err);
    r->journal_needed = true;
    cr_h5_group(index, group);
    cr_h5_set_string(index, group, "file", strrchr(r->journal.path.text, '/') + 1);
    cr_h5_set_integer(index, group, "signature", signature(r));
    cr_h5_set_integer(index, group, "first_step", r->first_step);
    cr_h5_set_integer(index, group, "frames", r->frames);
    cr_h5_set_integer(index, group, "checksum", (int64_t)r->journal.checksum);
}

static cr_status copy_frames(cr_report *r, cr_journal *from, int64_t frames, float *buffer, int64_t room,
                             cr_error *err)
{
    CR_TRY(cr_journal_open(from, false, err));
    for (int64_t done = 0; done < frames; done += room) {
        int64_t count = frames - done < room ? frames - done : room;
        CR_TRY(cr_journal_read(from, buffer, (size_t)(count * r->width), err));
        CR_TRY(append(r, buffer, count, err));
    }
    return CR_OK;
}

void cr_report_resume(cr_report *r, cr_h5 *index, const char *directory, int64_t step, bool *resumed)
{
    const char *group = cr_h5_name(index, "results/reports/%s", r->spec->name);
    if (!cr_h5_has(index, group) ||
        cr_h5_integer(index, group, "signature", INT64_MIN, INT64_MAX) != signature(r))
        return;
    cr_report earlier = {.every = r->every, .stop_step = r->stop_step};
    earlier.first_step = cr_h5_integer(index, group, "first_step", 0, INT64_MAX / 2);
    int64_t frames = cr_h5_integer(index, group, "frames", 0, INT64_MAX), room = 1 + (1 << 20) / r->width;
    if (!frames || (r->first_step - earlier.first_step) % r->every ||
        frames != frames_before(&earlier, step + 1))
        return;
    const char *file = cr_h5_string(index, &index->arena, group, "file");
    uint64_t checksum = (uint64_t)cr_h5_integer(index, group, "checksum", INT64_MIN, INT64_MAX);
    if (strchr(file, '/'))
        cr_h5_fail(index, group, "attribute file must name a file in the checkpoint's own directory");
    float *buffer = cr_h5_alloc(index, &index->arena, group, room * r->width, sizeof *buffer);
    cr_journal from = {0};
    if (buffer && (index->status = cr_path_build(&from.path, index->err, "%s/%s", directory, file)) == CR_OK)
        index->status = copy_frames(r, &from, frames, buffer, room, index->err);
    cr_journal_close(&from);
    if (cr_h5_ok(index))
        index->status = cr_journal_verify(&from, checksum, index->err);
    r->first_step = earlier.first_step;
    r->frames = frames;
    *resumed = true;
}

cr_status cr_report_reserve(cr_report *r, int64_t steps, cr_error *err)
{
    r->room = steps / r->every + 2;
    r->recent = CR_NEW(&r->arena, float, r->room * r->trace.width);
    return cr_arena_check(&r->arena, "a report", err);
}

/* Where the frame of `step` goes; NULL if it has none. */
static float *frame_at(cr_report *r, int64_t step)
{
    if (step < r->first_step || step >= r->stop_step || (step - r->first_step) % r->every ||
        (step - r->first_step) / r->every != r->frames + r->recent_frames || r->recent_frames == r->room)
        return NULL;
    return r->recent + r->recent_frames++ * r->trace.width;
}

void cr_report_rewind(cr_report *r, int64_t step)
{
    r->next_sample = (step / r->trace.every + 1) * r->trace.every;
    r->recent_frames = 0;
}

void cr_report_take_rows(cr_report *r, const double *values, size_t rows)
{
    for (size_t row = 0; row < rows; row++, values += r->trace.width, r->next_sample += r->trace.every) {
        float *frame = frame_at(r, r->next_sample);
        for (int32_t k = 0; frame && k < r->trace.width; k++)
            frame[k] = (float)values[k];
    }
}

void cr_report_take_state(cr_report *r, const cr_model *model)
{
    const cr_trace *trace = &r->trace;
    float *frame = frame_at(r, model->step);
    for (int32_t k = 0; frame && k < trace->width; k++) {
        double sum = trace->first_term ? 0 : *cr_model_locate(model, trace->refs[k]);
        for (int32_t j = trace->first_term ? trace->first_term[k] : 0;
             trace->first_term && j < trace->first_term[k + 1]; j++)
            sum += trace->weights[j] * *cr_model_locate(model, trace->refs[j]);
        frame[k] = (float)sum;
    }
}

/* `values` has each rank's frames in turn. */
static cr_status write_frames(cr_report *r, const float *values, size_t total, int64_t count,
                              cr_arena *scratch, cr_error *err)
{
    if ((int64_t)total != count * r->width)
        return cr_error_set(err, CR_ERR_SIMULATION, "report %s: the engine gave %zu values, not %lld",
                            r->spec->name, total, (long long)count * r->width);
    float *frames = CR_NEW(scratch, float, total);
    CR_TRY(cr_arena_check(scratch, "a report", err));
    const int64_t *column = r->column;
    for (int rank = 0; rank < cr_rank_count(r->exchange); column += r->widths[rank++])
        for (int64_t f = 0; f < count; f++)
            for (int32_t k = 0; k < r->widths[rank]; k++)
                frames[f * r->width + column[k]] = *values++;
    return append(r, frames, count, err);
}

cr_status cr_report_flush(cr_report *r, int64_t step, cr_error *err)
{
    int64_t count = frames_before(r, step + 1) - r->frames;
    if (count <= 0)
        return CR_OK;
    CR_SCRATCH(scratch);
    void *all = NULL;
    size_t total = 0;
    cr_status status =
        cr_gather(r->exchange, &scratch, r->recent, (size_t)(r->recent_frames * r->trace.width),
                  sizeof(float), &all, &total, err);
    if (status == CR_OK)
        status = cr_exchange_agree(
            r->exchange, r->writing ? write_frames(r, all, total, count, &scratch, err) : CR_OK, err);
    r->frames += count;
    r->recent_frames = 0;
    return status;
}

cr_status cr_report_seal(cr_report *r, int64_t step, cr_error *err)
{
    cr_h5 *h5 = &r->file.h5;
    h5->err = err;
    r->finished_frames = frames_before(r, step);
    cr_report_file_set_times(&r->file, r->finished_frames, cr_clock_time(r->clock, r->first_step),
                             (double)r->every * r->clock.dt);
    if (r->journal.file)
        cr_h5_set_integer(h5, ".", "frames_checksum", (int64_t)r->journal.checksum);
    return cr_h5_seal(h5);
}

cr_status cr_report_close(cr_report *r, cr_status status)
{
    r->writing = false;
    r->file.h5.status = status;
    return cr_h5_close(&r->file.h5);
}

bool cr_report_file_matches(const char *path, int64_t checksum)
{
    cr_h5 h5;
    cr_error ignored;
    cr_h5_open(&h5, path, &ignored);
    bool matches = cr_h5_integer(&h5, ".", "frames_checksum", INT64_MIN, INT64_MAX) == checksum;
    return cr_h5_close(&h5) == CR_OK && matches;
}

void cr_report_release(cr_report *r)
{
    if (r->writing)
        cr_report_close(r, CR_ERR_IO);
    if (r->journal.file && !r->journal_needed)
        unlink(r->journal.path.text);
    cr_journal_close(&r->journal);
    cr_arena_release(&r->arena);
}
