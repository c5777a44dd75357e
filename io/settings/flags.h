/* The flags of a run: CoreNEURON's and ours, from a command line, a string or an ini file. A later flag
 * replaces an earlier one, and any flag replaces what --read-config's file says. */
#ifndef CR_FLAGS_H
#define CR_FLAGS_H

#include "coreengine/base/text.h"
#include "coreengine/engine.h"

enum { CR_STORED_VOLTAGES = 1000 }; /* as a value of --voltage */

/* A number that was not given is NaN or -1, and a path NULL, unless a default is shown. */
typedef struct {
    cr_arena arena;     /* owns the strings */
    uint64_t given;     /* a bit per flag that was set outside the ini file */
    cr_words arguments; /* the words that are not flags */

    double tstop; /* ms [100] */
    double dt, celsius, voltage, forward_skip;
    int seed;
    bool bin_queue;

    const char *datpath; /* ["."] */
    const char *filesdat, *pattern, *restore, *report_conf, *read_config;
    cr_words mod; /* files and directories */

    const char *outpath; /* ["."] */
    const char *checkpoint, *write_config, *summary;
    double checkpoint_every; /* ms */
    cr_words reports;
    int prcellgid;
    int verbose; /* [2] 0 and 1: errors only; 2: progress and summary; 3: also the plan */
    bool model_stats, version, help;

    bool gpu, emulate_gpu, exact, threading, allow_verbatim;
    int threads, gpu_count, tile_nodes, event_capacity;

    bool mpi, skip_mpi_finalize, skip_write_model;
    const char *mpi_lib;
} cr_flags;

void cr_flags_init(cr_flags *flags);
void cr_flags_release(cr_flags *flags);

/* Both add to what `flags` holds, and refuse an unknown flag or a bad value by name. `words` is without the
 * program's name. `text`, which may be NULL, is split at white space outside ' and " quotes, and may hold
 * flags only. */
cr_status cr_flags_parse(cr_flags *flags, int count, const char *const *words, cr_error *err);
cr_status cr_flags_parse_string(cr_flags *flags, const char *text, cr_error *err);

bool cr_flags_is_set(const cr_flags *flags, const char *name); /* given, or changed by the ini file */

/* The device and its settings. The caller adds `exchange` and `warn`. */
cr_engine_options cr_flags_engine_options(const cr_flags *flags);

/* Applies --dt, --celsius, --seed and --binqueue, if they were given. */
cr_status cr_flags_apply(const cr_flags *flags, cr_model *model, cr_error *err);

/* Refuses, by name, any flag that was given and that only a standalone run obeys, such as --checkpoint. */
cr_status cr_flags_check_embedded(const cr_flags *flags, cr_error *err);

void cr_flags_print_help(FILE *out);
void cr_flags_print_config(const cr_flags *flags, FILE *out); /* as --read-config reads it */

#endif
