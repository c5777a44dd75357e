/* The description of a run. Every way in fills one from its flags: the command line, CORERUN_ARGS, NEURON's
 * `coreneuron` settings, or the arguments of a C or Python call. A later flag replaces an earlier one, and
 * any flag replaces what --read-config's file says.
 *
 * A new setting is a member here and a row in table.c. */
#pragma once

#include "coreengine/base/text.h"
#include "coreengine/engine.h"

/* The ways in, in the order of the columns of table.c. */
typedef enum {
    CR_WAY_RUN,    /* the command, also when NEURON has it run files */
    CR_WAY_PSOLVE, /* in place of CoreNEURON */
    CR_WAY_LAYER,
    CR_WAY_SWEEP,
    CR_WAY_C_API,
    CR_WAY_CONVERT,
    CR_WAY_INFO,
    CR_WAY_CHECK,
    CR_WAY_COMPARE,
    CR_WAY_COUNT
} cr_way;

enum { CR_STORED_VOLTAGES = 1000 }; /* as a value of --voltage */

/* In all of these, a number that was not given is NaN or -1, and a path NULL, unless a default is shown. */

/* Where a model that is not NEURON's comes from. */
typedef struct {
    const char *datpath; /* ["."] */
    const char *filesdat, *restore;
    cr_words mod; /* files and directories */
    /* Within NEURON: the MOD text of a mechanism that it has loaded from a user's file, or NULL. */
    const char *(*loaded_text)(const char *name);
} cr_input_settings;

/* What replaces the model's own values, or is added to it. */
typedef struct {
    double dt, celsius, voltage; /* ms, degC, mV */
    double forward_skip;         /* ms [0] */
    int seed;
    bool bin_queue;
    const char *pattern;
} cr_overrides;

typedef struct {
    const char *outpath; /* ["."] */
    const char *report_conf, *checkpoint, *write_config, *summary;
    cr_words reports;
    double checkpoint_every; /* ms */
    int prcellgid;
    int verbose; /* [2] 0 and 1: errors only; 2: progress and summary; 3: also the plan */
    bool model_stats, overwrite;
} cr_output_settings;

typedef struct {
    cr_arena arena;     /* owns the strings */
    uint64_t given;     /* a bit per flag that was set outside --read-config's file */
    cr_words arguments; /* the words that are not flags */
    const char *read_config;

    double tstop; /* ms [100] */
    cr_input_settings input;
    cr_overrides overrides;
    cr_output_settings outputs;
    cr_engine_options engine;         /* its device and threads are final after cr_settings_finish */
    bool gpu, emulate_gpu, threading; /* what those are made from */

    bool mpi, skip_mpi_finalize, skip_write_model;
    const char *mpi_lib;
    bool version, help;
} cr_settings;

void cr_settings_init(cr_settings *settings);
void cr_settings_release(cr_settings *settings); /* leaves the defaults; accepts a zeroed one */

/* These add to what `settings` holds, and refuse an unknown flag or a bad value by name. `words` is without
 * the program's name. A text may be NULL, and holds flags only; it is split at white space outside quotes. */
cr_status cr_settings_parse(cr_settings *settings, int count, const char *const *words, cr_error *err);
cr_status cr_settings_parse_text(cr_settings *settings, const char *text, cr_error *err);

/* The same for the text that NEURON makes of `coreneuron`'s settings. It does not quote paths, so a value
 * runs up to the next " --". */
cr_status cr_settings_parse_coreneuron(cr_settings *settings, const char *text, cr_error *err);

void cr_settings_forget(cr_settings *settings, const char *name); /* as if the flag had not been given */

/* Call this after the last parse. It refuses what `way` cannot obey, and warns of what has no bearing on it,
 * both by name. */
cr_status cr_settings_finish(cr_settings *settings, cr_way way, cr_error *err);

/* The name of a flag that is set and that NEURON cannot obey in a run of its own, or NULL. */
const char *cr_settings_need_engine(const cr_settings *settings);

/* Applies --dt, --celsius, --seed and --binqueue to a model. */
cr_status cr_overrides_apply(const cr_overrides *overrides, cr_model *model, cr_error *err);

/* Warns that `flag` has changed a value after the model was initialised. */
void cr_overrides_warn_of_stale_state(const char *flag, const char *remedy);

/* --forwardskip, for an initialised model. Collective; the engine has to be loaded again afterwards. */
cr_status cr_overrides_skip_forward(const cr_overrides *overrides, cr_engine *engine, cr_model *model,
                                    const cr_exchange *exchange, cr_error *err);

void cr_settings_print_help(FILE *out);
void cr_settings_print_ways(FILE *out); /* where each flag applies, as a Markdown table */

/* Obeys --write-config. Collective. */
cr_status cr_settings_write_config(const cr_settings *settings, const cr_exchange *exchange, cr_error *err);
