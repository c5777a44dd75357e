#include "io/progress.h"

#include "io/collective.h"
#include "io/staged.h"

#include <math.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

double cr_wall_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

cr_progress cr_progress_begin(double from, double to, bool enabled)
{
    double now = cr_wall_seconds();
    return (cr_progress){from, to, now, now, enabled, isatty(STDERR_FILENO), false};
}

static void print_duration(double seconds)
{
    long long s = llround(fmin(seconds, 1e12));
    if (s >= 86400)
        fprintf(stderr, "%lldd %02lldh", s / 86400, s / 3600 % 24);
    else if (s >= 3600)
        fprintf(stderr, "%lldh %02lldm", s / 3600, s / 60 % 60);
    else
        fprintf(stderr, "%lldm %02llds", s / 60, s % 60);
}

void cr_progress_update(cr_progress *progress, double t)
{
    enum { WIDTH = 30 };
    double now = cr_wall_seconds();
    double pause = progress->terminal ? (progress->drawn ? 0.2 : 0.5) : 60;
    if (!progress->enabled || now - progress->printed < pause || !(t > progress->from))
        return;
    double done = fmin((t - progress->from) / (progress->to - progress->from), 1);
    if (progress->terminal) {
        fputs("\r[", stderr);
        for (int k = 0; k < WIDTH; k++)
            fputc(k < done * WIDTH ? '#' : '.', stderr);
        fputs("] ", stderr);
    }
    fprintf(stderr, "%3.0f%%  t = %.6g of %.6g ms, ", floor(100 * done), t, progress->to);
    print_duration((now - progress->began) * (1 - done) / done);
    fputs(progress->terminal ? " left\033[K" : " left\n", stderr);
    progress->printed = now;
    progress->drawn = progress->terminal;
}

void cr_progress_end(cr_progress *progress)
{
    if (progress->drawn)
        fputs("\r\033[K", stderr);
    progress->drawn = false;
}

/* Up to STEPS the ranks' figures are added, and from there on the largest counts. */
enum {
    CELLS,
    SEGMENTS,
    TILES,
    SPIKES,
    EVENTS,
    COMPILATIONS,
    PEAK,
    HOST,
    DEVICE,
    STEPS,
    TIME,
    WINDOW,
    KERNELS,
    READ,
    PLAN,
    COMPILE,
    UPLOAD,
    RUN,
    EXCHANGE,
    COLLECT,
    WRITE,
    FIGURE_COUNT
};

static const char *const figure_names[FIGURE_COUNT] = {"cells",
                                                       "segments",
                                                       "tiles",
                                                       "spikes",
                                                       "events",
                                                       "compilations",
                                                       "peak_bytes",
                                                       "host_bytes",
                                                       "device_bytes",
                                                       "steps",
                                                       "t",
                                                       "window",
                                                       "kernels",
                                                       "read_seconds",
                                                       "plan_seconds",
                                                       "compile_seconds",
                                                       "upload_seconds",
                                                       "run_seconds",
                                                       "exchange_seconds",
                                                       "collect_seconds",
                                                       "write_seconds"};

static cr_status add_up(const cr_summary *summary, double *figures, cr_error *err)
{
    const cr_engine_stats *e = &summary->engine;
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    const double mine[FIGURE_COUNT] = {(double)e->cells,
                                       (double)e->segments,
                                       (double)e->tiles,
                                       (double)e->spikes,
                                       (double)e->events,
                                       e->compilations,
                                       1024 * (double)usage.ru_maxrss,
                                       (double)e->host_bytes,
                                       (double)e->device_bytes,
                                       (double)e->steps,
                                       e->t,
                                       e->window,
                                       e->kernels,
                                       summary->read_seconds,
                                       e->plan_seconds,
                                       e->compile_seconds,
                                       e->upload_seconds,
                                       e->run_seconds,
                                       e->exchange_seconds,
                                       e->collect_seconds,
                                       summary->write_seconds};
    cr_arena arena = {0};
    void *all = NULL;
    size_t count = 0;
    cr_status status =
        cr_gather(summary->options.exchange, &arena, mine, FIGURE_COUNT, sizeof *mine, &all, &count, err);
    for (size_t k = 0; status == CR_OK && k < count; k++) {
        double *figure = &figures[k % FIGURE_COUNT], value = ((const double *)all)[k];
        *figure = k < FIGURE_COUNT           ? value
                  : k % FIGURE_COUNT < STEPS ? *figure + value
                                             : fmax(*figure, value);
    }
    cr_arena_release(&arena);
    return status;
}

static void print_figures(const cr_summary *summary, const double *f, FILE *out)
{
    static const char *const devices[] = {"CPU", "GPU", "emulated GPU"};
    const cr_engine_options *options = &summary->options;
    fprintf(out, "corerun: %.6g ms of %.0f cells (%.0f segments) on the %s", summary->simulated, f[CELLS],
            f[SEGMENTS], devices[options->device]);
    if (options->device == CR_DEVICE_CPU && options->threads > 1)
        fprintf(out, ", %d threads", options->threads);
    if (cr_rank_count(options->exchange) > 1)
        fprintf(out, ", %d ranks", cr_rank_count(options->exchange));
    fprintf(out, "\n  spikes  %.0f", f[SPIKES]);
    if (f[CELLS] > 0 && summary->simulated > 0)
        fprintf(out, " (%.3g Hz a cell)", 1e3 * f[SPIKES] / f[CELLS] / summary->simulated);
    fprintf(out, "\n  time    read %.3f s, plan %.3f s, compile %.3f s, run %.3f s", f[READ],
            f[PLAN] + f[UPLOAD], f[COMPILE], f[RUN]);
    if (options->exchange)
        fprintf(out, ", exchange %.3f s", f[EXCHANGE]);
    fprintf(out, ", write %.3f s\n  memory  host %.0f MB", f[COLLECT] + f[WRITE], f[PEAK] / 1e6);
    if (options->device == CR_DEVICE_GPU)
        fprintf(out, ", GPU %.0f MB", f[DEVICE] / 1e6);
    fputc('\n', out);
}

cr_status cr_summary_print(const cr_summary *summary, FILE *out, cr_error *err)
{
    double figures[FIGURE_COUNT] = {0};
    CR_TRY(add_up(summary, figures, err));
    if (out && cr_rank(summary->options.exchange) == 0)
        print_figures(summary, figures, out);
    return CR_OK;
}

static cr_status save_figures(const double *figures, const char *path, cr_error *err)
{
    cr_staged file;
    CR_TRY(cr_staged_open(&file, path, err));
    for (int k = 0; k < FIGURE_COUNT; k++)
        fprintf(file.stream, "%s\"%s\": %.17g", k ? ",\n " : "{", figure_names[k], figures[k]);
    fputs("}\n", file.stream);
    return cr_staged_end(&file, CR_OK, err);
}

cr_status cr_summary_save(const cr_summary *summary, const char *path, cr_error *err)
{
    const cr_exchange *exchange = summary->options.exchange;
    double figures[FIGURE_COUNT] = {0};
    CR_TRY(add_up(summary, figures, err));
    return cr_exchange_agree(exchange, cr_rank(exchange) == 0 ? save_figures(figures, path, err) : CR_OK,
                             err);
}
