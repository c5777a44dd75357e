/* Every flag, CoreNEURON's and ours: where its value goes, and which ways in obey it. */
#include "io/settings/table.h"

#include "coreengine/base/parallel.h"
#include "coreengine/base/warning.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define INTO(member, kind) .offset = offsetof(cr_settings, member), .type = CR_FLAG_##kind
#define RANGE(low, high) .min = (low), .max = (high)
#define IGNORED(kind) .type = CR_FLAG_##kind

/* The second column has a letter for each way in:
 *
 *     run, psolve, layer, sweep, C API, convert, info, check, compare
 *
 * y obeys the flag. x refuses it, since to go on would give other results than were asked for. - goes on with
 * a warning, since the flag has no bearing on that way, and one configuration file may serve several. */
/* clang-format off */
const cr_flag cr_flags[] = {
    {"datpath",           "yxxxx-y--", "DIR", "the HDF5 dataset or nrncore_write directory [.]", INTO(input.datpath, PATH), .letter = 'd'},
    {"tstop",             "yyxxx----", "MS", "the time to stop at [100]", INTO(tstop, NUMBER), RANGE(0, 1e9), .letter = 'e'},
    {"outpath",           "yyy-x----", "DIR", "where out.h5, out.dat and reports go [.]", INTO(outputs.outpath, PATH), .letter = 'o'},
    {"gpu",               "yyyyy-y--", NULL, "run on the GPU", INTO(gpu, SWITCH)},
    {"threads",           "yyyyy-yy-", "N", "CPU threads [1]", INTO(engine.threads, INTEGER), RANGE(1, 4096)},
    {"threading",         "yyyyy-yy-", NULL, "a thread per core, or $OMP_NUM_THREADS", INTO(threading, SWITCH), .letter = 'c'},
    {"exact",             "yyyyy-y--", NULL, "keep NEURON's order of operations (CPU)", INTO(engine.exact, SWITCH)},
    {"mod",               "y---yyy--", "DIR", "MOD files for an nrncore_write directory; may be repeated", INTO(input.mod, LIST)},
    {"allow-verbatim",    "yyyyy-y--", NULL, "run the C in the model's VERBATIM blocks", INTO(engine.allow_verbatim, SWITCH)},
    {"dt",                "yyyyyyy--", "MS", "the time step [the model's]", INTO(overrides.dt, NUMBER), RANGE(1e-12, 1e9)},
    {"celsius",           "yyyyyyy--", "DEGC", "the temperature [the model's]", INTO(overrides.celsius, NUMBER), RANGE(-273.15, 1000), .letter = 'l'},
    {"voltage",           "yyyyyyy--", "MV", "initialise at this voltage; 1000 for the stored ones", INTO(overrides.voltage, NUMBER), RANGE(-1e9, 1e9), .letter = 'v'},
    {"seed",              "yyyyyy---", "N", "Random123's global index", INTO(overrides.seed, INTEGER), RANGE(-1, INT_MAX), .letter = 's'},
    {"forwardskip",       "yyyxyx---", "MS", "settle for this long, in ten steps, before time 0", INTO(overrides.forward_skip, NUMBER), RANGE(0, 1e9), .letter = 'k', .needs_engine = true},
    {"binqueue",          "yyyyyy---", NULL, "deliver events at the start of their step", INTO(overrides.bin_queue, SWITCH)},
    {"pattern",           "yyyxyx---", "FILE", "input spikes, as lines of time and gid", INTO(overrides.pattern, PATH), .letter = 'p', .needs_engine = true},
    {"filesdat",          "yxxxyyy--", "FILE", "the list of an nrncore_write directory's sets [files.dat]", INTO(input.filesdat, PATH), .letter = 'f'},
    {"report",            "yyyxx----", "SPEC", "record, as in v or m_hh,all,dt=0.5,gids=0-9; may be repeated", INTO(outputs.reports, LIST), .needs_engine = true},
    {"report-conf",       "yyyxx----", "FILE", "CoreNEURON's list of reports", INTO(outputs.report_conf, PATH), .needs_engine = true},
    {"prcellgid",         "yyy-x----", "GID", "write this cell's state at the start and the end", INTO(outputs.prcellgid, INTEGER), RANGE(-1, INT_MAX), .letter = 'g', .needs_engine = true},
    {"checkpoint",        "yyyxx----", "DIR", "save the state at the end, and on SIGTERM or SIGINT", INTO(outputs.checkpoint, PATH), .needs_engine = true},
    {"checkpoint-every",  "yyyxx----", "MS", "also save it at this interval of model time", INTO(outputs.checkpoint_every, NUMBER), RANGE(1e-12, 1e9)},
    {"overwrite",         "yyy-y----", NULL, "discard other runs' results and checkpoints, rather than set them aside", INTO(outputs.overwrite, SWITCH)},
    {"restore",           "yxxxxxx--", "DIR", "go on from a checkpoint", INTO(input.restore, PATH)},
    {"mpi",               "yy--xy---", NULL, "run as one rank of an MPI job", INTO(mpi, SWITCH)},
    {"mpi-lib",           "y----y---", "FILE", "the MPI library to load", INTO(mpi_lib, PATH)},
    {"skip-mpi-finalize", "yyyyyyyyy", NULL, "do not call MPI_Finalize", INTO(skip_mpi_finalize, SWITCH)},
    {"num-gpus",          "yyyyy-y--", "N", "the GPUs that a machine's ranks share [all]", INTO(engine.gpu_count, INTEGER), RANGE(0, 4096), .letter = 'n'},
    {"separate-ranks",    "yyyyy----", NULL, "ranks that share a GPU take turns on it, and do not run as one model", INTO(engine.separate_ranks, SWITCH)},
    {"target",            "yyyyy----", "NAME", "also compile for this GPU or processor, as h100 or znver3", INTO(engine.target, PATH)},
    {"read-config",       "yyyyyyyyy", "FILE", "read flags from lines of name=value", INTO(read_config, PATH)},
    {"write-config",      "yyyxx----", "FILE", "save the flags in that form", INTO(outputs.write_config, PATH), .needs_engine = true},
    {"summary",           "yyyxx----", "FILE", "save the closing summary as JSON", INTO(outputs.summary, PATH), .needs_engine = true},
    {"verbose",           "yyyyyyyyy", "0..3", "0, 1: quiet; 2: progress and summary; 3: also the plan [2]", INTO(outputs.verbose, INTEGER), RANGE(0, 3)},
    {"model-stats",       "yyy-x-y--", NULL, "print the mechanisms and the plan", INTO(outputs.model_stats, SWITCH)},
    {"version",           "y----yyyy", NULL, "print the version", INTO(version, SWITCH)},
    {"help",              "y----yyyy", NULL, "print this", INTO(help, SWITCH), .letter = 'h'},
    {"skip-write-model-to-disk", "yyxxy----", INTO(skip_write_model, SWITCH)},
    {"emulate-gpu",       "yyyyy-y--", INTO(emulate_gpu, SWITCH)},
    {"tile-nodes",        "yyyyy-y--", INTO(engine.tile_nodes, INTEGER), RANGE(0, INT_MAX)},
    {"event-capacity",    "yyyyy-y--", INTO(engine.event_capacity, INTEGER), RANGE(0, INT_MAX)},
    {"cell-permute",       IGNORED(INTEGER), RANGE(0, 2), .letter = 'R'},
    {"nwarp",              IGNORED(INTEGER), RANGE(0, INT_MAX), .letter = 'W'},
    {"cuda-interface",     IGNORED(SWITCH)},
    {"multisend",          IGNORED(SWITCH)},
    {"ms-phases",          IGNORED(INTEGER), RANGE(1, 2)},
    {"ms-subintervals",    IGNORED(INTEGER), RANGE(1, 2)},
    {"spkcompress",        IGNORED(INTEGER), RANGE(0, INT_MAX)},
    {"spikebuf",           IGNORED(INTEGER), RANGE(0, INT_MAX), .letter = 'b'},
    {"mindelay",           IGNORED(NUMBER), RANGE(0, 1e9)},
    {"dt_io",              IGNORED(NUMBER), RANGE(-1000, 1e9), .letter = 'i'},
    {"report-buffer-size", IGNORED(INTEGER), RANGE(1, INT_MAX)},
    {"show",               IGNORED(SWITCH)},
    {0},
};
/* clang-format on */

_Static_assert(sizeof cr_flags / sizeof *cr_flags <= 65, "cr_settings.given has a bit per flag");

static const cr_settings defaults = {
    .tstop = 100,
    .input.datpath = ".",
    .overrides = {.dt = NAN, .celsius = NAN, .voltage = NAN, .seed = -1},
    .outputs = {.outpath = ".", .checkpoint_every = NAN, .prcellgid = -1, .verbose = 2}};

static const char *const way_names[CR_WAY_COUNT] = {"a run",   "psolve", "the layer", "a sweep", "the C API",
                                                    "convert", "info",   "check",     "compare"};

/* Of what tells a value from its default; for a list that is the count. */
static const size_t value_sizes[] = {sizeof(bool), sizeof(int), sizeof(double), sizeof(char *), sizeof(int)};

void cr_settings_init(cr_settings *settings)
{
    *settings = defaults;
}

void cr_settings_release(cr_settings *settings)
{
    cr_arena_release(&settings->arena);
    *settings = defaults;
}

const cr_flag *cr_flag_find(const char *name, size_t length)
{
    for (const cr_flag *f = cr_flags; f->name; f++)
        if (strlen(f->name) == length && strncmp(f->name, name, length) == 0)
            return f;
    return NULL;
}

bool cr_flag_is_default(const cr_settings *settings, const cr_flag *f)
{
    bool asked = f->offset == offsetof(cr_settings, tstop) && (settings->given & cr_flag_bit(f));
    return !f->ways || (!asked && memcmp((const char *)settings + f->offset,
                                         (const char *)&defaults + f->offset, value_sizes[f->type]) == 0);
}

void cr_settings_forget(cr_settings *settings, const char *name)
{
    const cr_flag *f = cr_flag_find(name, strlen(name));
    memcpy((char *)settings + f->offset, (const char *)&defaults + f->offset, value_sizes[f->type]);
    settings->given &= ~cr_flag_bit(f);
}

cr_status cr_settings_finish(cr_settings *settings, cr_way way, cr_error *err)
{
    for (const cr_flag *f = cr_flags; f->ways; f++) {
        if (cr_flag_is_default(settings, f))
            continue;
        if (f->ways[way] == CR_REFUSED)
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "--%s does not apply to %s; give it to a run of the corerun command", f->name,
                                way_names[way]);
        if (f->ways[way] == CR_NO_BEARING)
            cr_warn("--%s has no effect on %s", f->name, way_names[way]);
    }
    settings->engine.device = settings->emulate_gpu ? CR_DEVICE_EMULATED_GPU
                              : settings->gpu       ? CR_DEVICE_GPU
                                                    : CR_DEVICE_CPU;
    if (settings->threading && !settings->engine.threads)
        settings->engine.threads = cr_default_thread_count();
    return CR_OK;
}

const char *cr_settings_need_engine(const cr_settings *settings)
{
    for (const cr_flag *f = cr_flags; f->ways; f++)
        if (f->needs_engine && !cr_flag_is_default(settings, f))
            return f->name;
    return NULL;
}

void cr_settings_print_ways(FILE *out)
{
    fputs("| Flag |", out);
    for (int way = 0; way < CR_WAY_COUNT; way++)
        fprintf(out, " %s |", way_names[way]);
    fputs("\n|---|---|---|---|---|---|---|---|---|---|\n", out);
    for (const cr_flag *f = cr_flags; f->ways; f++) {
        fprintf(out, "| `--%s` |", f->name);
        for (const char *cell = f->ways; *cell; cell++)
            fprintf(out, " %s |", *cell == CR_OBEYED ? "yes" : *cell == CR_REFUSED ? "error" : "warning");
        fputc('\n', out);
    }
}
