#include "io/output/progress.h"

#include "coreengine/base/clock.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

cr_progress cr_progress_begin(double from, double to, bool enabled)
{
    double now = cr_now();
    return (cr_progress){from, to, now, now, enabled, isatty(STDERR_FILENO), false, false};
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
    double now = cr_now();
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
    if (progress->counts_copies)
        fprintf(stderr, "%3.0f%%  of %.0f copies, ", floor(100 * done), progress->to);
    else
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
