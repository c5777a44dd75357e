#include "io/output/summary.h"

#include "coreengine/base/atomic_file.h"
#include "coreengine/comm/collective.h"

#include <math.h>
#include <string.h>
#include <sys/resource.h>

void cr_summary_count_load(cr_summary *summary, bool plan_reused)
{
    summary->loads++;
    summary->plans += !plan_reused;
}

void cr_summary_add_work(cr_summary *summary, const cr_engine_stats *now, const cr_engine_stats *counted,
                         int64_t steps)
{
    const cr_engine_stats before = summary->engine;
    summary->engine = *now;
    summary->engine.steps = before.steps + steps;
#define ADD(figure) (summary->engine.figure += before.figure - counted->figure)
    ADD(spikes);
    ADD(events);
    ADD(compilations);
    ADD(plan_seconds);
    ADD(compile_seconds);
    ADD(upload_seconds);
    ADD(run_seconds);
    ADD(exchange_seconds);
    ADD(collect_seconds);
#undef ADD
}

enum { FIGURE_COUNT = 30 };

typedef struct {
    const char *name;
    double value;
    bool added; /* over the ranks; otherwise the largest counts */
} figure;

typedef struct {
    figure items[FIGURE_COUNT];
} figures;

static figures figures_of(const cr_summary *summary)
{
    const cr_engine_stats *e = &summary->engine;
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (figures){{
        {"cells", (double)e->cells, true},
        {"gids", (double)e->gids, true},
        {"segments", (double)e->segments, true},
        {"tiles", (double)e->tiles, true},
        {"spikes", (double)e->spikes, true},
        {"events", (double)e->events, true},
        {"compilations", e->compilations, true},
        {"peak_bytes", 1024 * (double)usage.ru_maxrss, true},
        {"host_bytes", (double)e->host_bytes, true},
        {"device_bytes", (double)e->device_bytes, true},
        {"steps", (double)e->steps, false},
        {"neuron_steps", (double)summary->neuron_steps, false},
        {"in_place_steps", (double)summary->in_place_steps, false},
        {"trials", (double)summary->trials, false},
        {"hand_overs", (double)summary->loads, false},
        {"plans", (double)summary->plans, false},
        {"threads", summary->options.threads ? summary->options.threads : 1, false},
        {"t", e->t, false},
        {"window", e->window, false},
        {"kernels", e->kernels, false},
        {"read_seconds", summary->read_seconds, false},
        {"initialise_seconds", summary->initialise_seconds, false},
        {"plan_seconds", e->plan_seconds, false},
        {"compile_seconds", e->compile_seconds, false},
        {"upload_seconds", e->upload_seconds, false},
        {"run_seconds", e->run_seconds, false},
        {"exchange_seconds", e->exchange_seconds, false},
        {"collect_seconds", e->collect_seconds, false},
        {"write_seconds", summary->write_seconds, false},
        {"total_seconds", summary->total_seconds, false},
    }};
}

static cr_status add_up(const cr_summary *summary, figures *total, cr_error *err)
{
    double mine[FIGURE_COUNT];
    *total = figures_of(summary);
    for (int k = 0; k < FIGURE_COUNT; k++)
        mine[k] = total->items[k].value;
    CR_SCRATCH(arena);
    void *all = NULL;
    size_t count = 0;
    CR_TRY(cr_gather(summary->options.exchange, &arena, mine, FIGURE_COUNT, sizeof *mine, &all, &count, err));
    for (size_t k = 0; k < count; k++) {
        figure *f = &total->items[k % FIGURE_COUNT];
        double value = ((const double *)all)[k];
        f->value = k < FIGURE_COUNT ? value : f->added ? f->value + value : fmax(f->value, value);
    }
    return CR_OK;
}

static double get(const figures *all, const char *name)
{
    for (int k = 0; k < FIGURE_COUNT; k++)
        if (strcmp(all->items[k].name, name) == 0)
            return all->items[k].value;
    return NAN;
}

static void print_times(const figures *f, bool has_ranks, FILE *out)
{
    fprintf(out, "  time    read %.3f s", get(f, "read_seconds"));
    if (get(f, "initialise_seconds") > 0)
        fprintf(out, ", initialise %.3f s", get(f, "initialise_seconds"));
    fprintf(out, ", plan %.3f s, compile %.3f s, run %.3f s",
            get(f, "plan_seconds") + get(f, "upload_seconds"), get(f, "compile_seconds"),
            get(f, "run_seconds"));
    if (has_ranks)
        fprintf(out, ", exchange %.3f s", get(f, "exchange_seconds"));
    fprintf(out, ", write %.3f s\n", get(f, "collect_seconds") + get(f, "write_seconds"));
}

static void print_figures(const cr_summary *summary, const figures *f, FILE *out)
{
    static const char *const devices[] = {"CPU", "GPU", "emulated GPU"};
    const cr_engine_options *options = &summary->options;
    fprintf(out, "corerun: %.6g ms of %.0f segments on the %s", summary->simulated, get(f, "segments"),
            devices[options->device]);
    if (options->device == CR_DEVICE_CPU && options->threads > 1)
        fprintf(out, ", %d threads", options->threads);
    if (cr_rank_count(options->exchange) > 1)
        fprintf(out, ", %d ranks", cr_rank_count(options->exchange));
    fprintf(out, "\n  spikes  %.0f", get(f, "spikes"));
    if (get(f, "gids") > 0 && summary->simulated > 0)
        fprintf(out, " (%.3g Hz from each of %.0f gids)",
                1e3 * get(f, "spikes") / get(f, "gids") / summary->simulated, get(f, "gids"));
    fputc('\n', out);
    print_times(f, options->exchange, out);
    fprintf(out, "  memory  host %.0f MB", get(f, "peak_bytes") / 1e6);
    if (options->device == CR_DEVICE_GPU)
        fprintf(out, ", GPU %.0f MB", get(f, "device_bytes") / 1e6);
    fputc('\n', out);
}

static void write_json(const figures *all, FILE *out)
{
    for (int k = 0; k < FIGURE_COUNT; k++)
        fprintf(out, "%s\"%s\": %.17g", k ? ",\n " : "{", all->items[k].name, all->items[k].value);
    fputs("}\n", out);
}

void cr_summary_write_own(const cr_summary *summary, FILE *out)
{
    figures own = figures_of(summary);
    write_json(&own, out);
}

cr_status cr_summary_publish(const cr_summary *summary, bool print, const char *path, cr_error *err)
{
    const cr_exchange *exchange = summary->options.exchange;
    figures total;
    CR_TRY(add_up(summary, &total, err));
    cr_atomic_file file;
    cr_status status = CR_OK;
    if (print && cr_rank(exchange) == 0)
        print_figures(summary, &total, stderr);
    if (path && cr_rank(exchange) == 0 && (status = cr_atomic_file_open(&file, path, err)) == CR_OK) {
        write_json(&total, file.stream);
        status = cr_atomic_file_end(&file, CR_OK, err);
    }
    return cr_exchange_agree(exchange, status, err);
}
