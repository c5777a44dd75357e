#include "io/settings/flags.h"

#include "coreengine/base/text.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef enum { SWITCH, INTEGER, NUMBER, PATH, LIST } flag_type;

typedef struct {
    const char *name;
    const char *value; /* what help calls it */
    const char *help;  /* NULL: not listed */
    size_t offset;     /* into cr_flags; 0 for a flag that only tuned CoreNEURON */
    double min, max;
    flag_type type;
    char letter;
    bool standalone; /* psolve cannot obey it */
} flag;

#define INTO(member, kind) .offset = offsetof(cr_flags, member), .type = (kind)
#define RANGE(low, high) .min = (low), .max = (high)

static const flag table[] = {
    {"datpath", "DIR", "the HDF5 dataset or nrncore_write directory [.]", INTO(datpath, PATH), .letter = 'd'},
    {"tstop", "MS", "the time to stop at [100]", INTO(tstop, NUMBER), RANGE(0, 1e9), .letter = 'e'},
    {"outpath", "DIR", "where out.h5, out.dat and reports go [.]", INTO(outpath, PATH), .letter = 'o'},
    {"gpu", NULL, "run on the GPU", INTO(gpu, SWITCH)},
    {"threads", "N", "CPU threads [1]", INTO(threads, INTEGER), RANGE(1, 4096)},
    {"threading", NULL, "a thread per core, or $OMP_NUM_THREADS", INTO(threading, SWITCH), .letter = 'c'},
    {"exact", NULL, "keep NEURON's order of operations (CPU)", INTO(exact, SWITCH)},
    {"mod", "DIR", "MOD files for an nrncore_write directory; may be repeated", INTO(mod, LIST)},
    {"allow-verbatim", NULL, "run the C in the model's VERBATIM blocks", INTO(allow_verbatim, SWITCH)},
    {"dt", "MS", "the time step [the model's]", INTO(dt, NUMBER), RANGE(1e-12, 1e9)},
    {"celsius", "DEGC", "the temperature [the model's]", INTO(celsius, NUMBER), RANGE(-273.15, 1000),
     .letter = 'l'},
    {"voltage", "MV", "initialise at this voltage; 1000 for the stored ones", INTO(voltage, NUMBER),
     RANGE(-1e9, 1e9), .letter = 'v'},
    {"seed", "N", "Random123's global index", INTO(seed, INTEGER), RANGE(-1, INT_MAX), .letter = 's'},
    {"forwardskip", "MS", "settle for this long, in ten steps, before time 0", INTO(forward_skip, NUMBER),
     RANGE(0, 1e9), .letter = 'k', .standalone = true},
    {"binqueue", NULL, "deliver events at the start of their step", INTO(bin_queue, SWITCH)},
    {"pattern", "FILE", "input spikes, as lines of time and gid", INTO(pattern, PATH), .letter = 'p',
     .standalone = true},
    {"filesdat", "FILE", "the list of an nrncore_write directory's sets [files.dat]", INTO(filesdat, PATH),
     .letter = 'f', .standalone = true},
    {"report", "SPEC", "record, as in v or m_hh,all,dt=0.5,gids=0-9; may be repeated", INTO(reports, LIST),
     .standalone = true},
    {"report-conf", "FILE", "CoreNEURON's list of reports", INTO(report_conf, PATH), .standalone = true},
    {"prcellgid", "GID", "write this cell's state at the start and the end", INTO(prcellgid, INTEGER),
     RANGE(-1, INT_MAX), .letter = 'g'},
    {"checkpoint", "DIR", "save the state at the end, and on SIGTERM or SIGINT", INTO(checkpoint, PATH),
     .standalone = true},
    {"checkpoint-every", "MS", "also save it at this interval of model time", INTO(checkpoint_every, NUMBER),
     RANGE(1e-12, 1e9), .standalone = true},
    {"restore", "DIR", "go on from a checkpoint", INTO(restore, PATH), .standalone = true},
    {"mpi", NULL, "run as one rank of an MPI job", INTO(mpi, SWITCH)},
    {"mpi-lib", "FILE", "the MPI library to load", INTO(mpi_lib, PATH)},
    {"skip-mpi-finalize", NULL, "do not call MPI_Finalize", INTO(skip_mpi_finalize, SWITCH)},
    {"num-gpus", "N", "the GPUs that a machine's ranks share [all]", INTO(gpu_count, INTEGER), RANGE(0, 4096),
     .letter = 'n'},
    {"read-config", "FILE", "read flags from lines of name=value", INTO(read_config, PATH)},
    {"write-config", "FILE", "save the flags in that form", INTO(write_config, PATH), .standalone = true},
    {"summary", "FILE", "save the closing summary as JSON", INTO(summary, PATH), .standalone = true},
    {"verbose", "0..3", "0, 1: quiet; 2: progress and summary; 3: also the plan [2]", INTO(verbose, INTEGER),
     RANGE(0, 3)},
    {"model-stats", NULL, "print the mechanisms and the plan", INTO(model_stats, SWITCH)},
    {"version", NULL, "print the version", INTO(version, SWITCH)},
    {"help", NULL, "print this", INTO(help, SWITCH), .letter = 'h'},
    {"skip-write-model-to-disk", INTO(skip_write_model, SWITCH)},
    {"emulate-gpu", INTO(emulate_gpu, SWITCH)},
    {"tile-nodes", INTO(tile_nodes, INTEGER), RANGE(0, INT_MAX)},
    {"event-capacity", INTO(event_capacity, INTEGER), RANGE(0, INT_MAX)},
    {"cell-permute", .type = INTEGER, RANGE(0, 2), .letter = 'R'},
    {"nwarp", .type = INTEGER, RANGE(0, INT_MAX), .letter = 'W'},
    {"cuda-interface", .type = SWITCH},
    {"multisend", .type = SWITCH},
    {"ms-phases", .type = INTEGER, RANGE(1, 2)},
    {"ms-subintervals", .type = INTEGER, RANGE(1, 2)},
    {"spkcompress", .type = INTEGER, RANGE(0, INT_MAX)},
    {"spikebuf", .type = INTEGER, RANGE(0, INT_MAX), .letter = 'b'},
    {"mindelay", .type = NUMBER, RANGE(0, 1e9)},
    {"dt_io", .type = NUMBER, RANGE(-1000, 1e9), .letter = 'i'},
    {"report-buffer-size", .type = INTEGER, RANGE(1, INT_MAX)},
    {"show", .type = SWITCH},
};

enum { FLAG_COUNT = sizeof table / sizeof *table };
_Static_assert(FLAG_COUNT <= 64, "cr_flags.given has a bit per flag");

static const cr_flags defaults = {.tstop = 100,
                                  .dt = NAN,
                                  .celsius = NAN,
                                  .voltage = NAN,
                                  .forward_skip = NAN,
                                  .checkpoint_every = NAN,
                                  .seed = -1,
                                  .prcellgid = -1,
                                  .verbose = 2,
                                  .datpath = ".",
                                  .outpath = "."};

void cr_flags_init(cr_flags *flags)
{
    *flags = defaults;
}

void cr_flags_release(cr_flags *flags)
{
    cr_arena_release(&flags->arena);
    *flags = defaults;
}

static uint64_t bit_of(const flag *f)
{
    return UINT64_C(1) << (f - table);
}

static const flag *find_flag(const char *name, size_t length, char letter)
{
    for (const flag *f = table; f < table + FLAG_COUNT; f++)
        if (name ? strlen(f->name) == length && strncmp(f->name, name, length) == 0 : f->letter == letter)
            return f;
    return NULL;
}

static cr_status append(cr_arena *arena, cr_words *list, const char *word, cr_error *err)
{
    bool full = (list->count & (list->count - 1)) == 0;
    const char **items = full ? CR_NEW(arena, const char *, 2 * list->count + 1) : list->items;
    const char *copy = cr_arena_string(arena, word);
    CR_TRY(cr_arena_check(arena, "the flags", err));
    for (int k = 0; k < list->count; k++)
        items[k] = list->items[k];
    items[list->count++] = copy;
    list->items = items;
    return CR_OK;
}

static cr_status parse_switch(const flag *f, const char *value, bool *out, cr_error *err)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t k = 0; k < sizeof words / sizeof *words; k++)
        if (strcasecmp(value, words[k]) == 0) {
            *out = k % 2;
            return CR_OK;
        }
    return cr_error_set(err, CR_ERR_INPUT, "--%s is true or false, not '%s'", f->name, value);
}

static cr_status parse_number(const flag *f, const char *value, double *out, cr_error *err)
{
    bool valid = cr_text_to_double(value, out);
    /* CoreNEURON's own configuration files write -1000 for "as in the dataset". */
    if (valid && *out == -1000 &&
        (f->offset == offsetof(cr_flags, dt) || f->offset == offsetof(cr_flags, celsius))) {
        *out = NAN;
        return CR_OK;
    }
    if (valid && *out >= f->min && *out <= f->max && (f->type == NUMBER || *out == floor(*out)))
        return CR_OK;
    return cr_error_set(err, CR_ERR_INPUT, "--%s takes a %s from %.10g to %.10g, not '%s'", f->name,
                        f->type == NUMBER ? "number" : "whole number", f->min, f->max, value);
}

static cr_status store(cr_flags *flags, const flag *f, const char *value, cr_error *err)
{
    double number = 0;
    union {
        double number;
        cr_words words;
    } ignored = {.words = {0}};
    void *place = f->offset ? (char *)flags + f->offset : (void *)&ignored;
    switch (f->type) {
    case SWITCH:
        return parse_switch(f, value, place, err);
    case NUMBER:
        return parse_number(f, value, place, err);
    case INTEGER:
        CR_TRY(parse_number(f, value, &number, err));
        *(int *)place = (int)number;
        return CR_OK;
    default:
        if (!*value)
            return cr_error_set(err, CR_ERR_INPUT, "--%s needs a value", f->name);
        if (f->type == LIST)
            return append(&flags->arena, place, value, err);
        *(const char **)place = cr_arena_string(&flags->arena, value);
        return cr_arena_check(&flags->arena, "the flags", err);
    }
}

/* Takes off a pair of quotes, and a comment after the value. */
static char *config_value(char *text)
{
    text = cr_text_trim(text);
    char *close = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    if (close) {
        *close = '\0';
        return text + 1;
    }
    for (char *at = text; *at; at++)
        if ((*at == '#' || *at == ';') && (at == text || at[-1] == ' ' || at[-1] == '\t')) {
            *at = '\0';
            break;
        }
    return cr_text_trim(text);
}

static cr_status read_config_line(cr_flags *flags, char *line, cr_error *err)
{
    if (!*line || strchr("#;[", *line))
        return CR_OK;
    char *equals = strchr(line, '=');
    if (equals)
        *equals = '\0';
    const char *value = equals ? config_value(equals + 1) : "true";
    const char *name = cr_text_trim(line + strspn(line, "-"));
    const flag *f = find_flag(name, strlen(name), 0);
    if (!f)
        return cr_error_set(err, CR_ERR_INPUT, "there is no flag --%s", name);
    if (!equals && f->type != SWITCH)
        return cr_error_set(err, CR_ERR_INPUT, "--%s needs a value", f->name);
    if (!*value || (flags->given & bit_of(f)))
        return CR_OK;
    return store(flags, f, value, err);
}

static cr_status read_config(cr_flags *flags, cr_error *err)
{
    const char *path = flags->read_config;
    cr_lines lines;
    CR_TRY(cr_lines_open(&flags->arena, path, &lines, err));
    for (char *line; (line = cr_lines_next(&lines));)
        if (read_config_line(flags, line, err) != CR_OK)
            return cr_error_prefix(err, "%s, line %lld", path, (long long)lines.number);
    return CR_OK;
}

/* Takes the flag at words[*at], and its value if that is the next word. */
static cr_status parse_flag(cr_flags *flags, int count, const char *const *words, int *at, cr_error *err)
{
    const char *word = words[*at];
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    const flag *f = find_flag(is_long ? word + 2 : NULL, length - 2, word[1]);
    if (!f)
        return cr_error_set(err, CR_ERR_INPUT, "there is no flag %.*s; see corerun --help",
                            (int)strcspn(word, "="), word);
    const char *value = word[length] ? word + length + (word[length] == '=') : NULL;
    if (!value && f->type == SWITCH)
        value = "true";
    if (!value && *at + 1 < count && strncmp(words[*at + 1], "--", 2) != 0)
        value = words[++*at];
    if (!value)
        return cr_error_set(err, CR_ERR_INPUT, "--%s needs a value", f->name);
    if (f->type == LIST && !(flags->given & bit_of(f)))
        ((cr_words *)((char *)flags + f->offset))->count = 0;
    flags->given |= bit_of(f);
    CR_TRY(store(flags, f, value, err));
    return f->offset == offsetof(cr_flags, read_config) ? read_config(flags, err) : CR_OK;
}

cr_status cr_flags_parse(cr_flags *flags, int count, const char *const *words, cr_error *err)
{
    bool only_arguments = false;
    for (int at = 0; at < count; at++) {
        const char *word = words[at];
        if (only_arguments || word[0] != '-' || !word[1])
            CR_TRY(append(&flags->arena, &flags->arguments, word, err));
        else if (strcmp(word, "--") == 0)
            only_arguments = true;
        else
            CR_TRY(parse_flag(flags, count, words, &at, err));
    }
    return CR_OK;
}

/* A quote counts only at the start of a word or a value, since NEURON passes paths as they are. */
static cr_status split(cr_arena *arena, const char *text, cr_words *words, cr_error *err)
{
    static const char space[] = " \t\r\n";
    char *word = cr_arena_string(arena, text);
    CR_TRY(cr_arena_check(arena, "the flags", err));
    while (*(text += strspn(text, space))) {
        size_t length = 0;
        while (*text && !strchr(space, *text)) {
            if ((*text != '"' && *text != '\'') || (length && word[length - 1] != '=')) {
                word[length++] = *text++;
                continue;
            }
            const char *close = strchr(text + 1, *text);
            if (!close)
                return cr_error_set(err, CR_ERR_INPUT, "a quote is not closed in %s", text);
            while (++text < close)
                word[length++] = *text;
            text++;
        }
        word[length] = '\0';
        CR_TRY(append(arena, words, word, err));
    }
    return CR_OK;
}

cr_status cr_flags_parse_string(cr_flags *flags, const char *text, cr_error *err)
{
    cr_words words = {0};
    int known = flags->arguments.count;
    CR_TRY(split(&flags->arena, text ? text : "", &words, err));
    CR_TRY(cr_flags_parse(flags, words.count, words.items, err));
    if (flags->arguments.count > known)
        return cr_error_set(err, CR_ERR_INPUT, "'%s' is not a flag", flags->arguments.items[known]);
    return CR_OK;
}

static int threads_of_machine(void)
{
    const char *asked = getenv("OMP_NUM_THREADS");
    int64_t count = 0;
    if (asked && cr_text_to_integer(asked, 1, 4096, &count))
        return (int)count;
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

cr_engine_options cr_flags_engine_options(const cr_flags *flags)
{
    cr_engine_options options = {.device = flags->gpu ? CR_DEVICE_GPU : CR_DEVICE_CPU,
                                 .threads = flags->threads,
                                 .gpu_count = flags->gpu_count,
                                 .exact = flags->exact,
                                 .allow_verbatim = flags->allow_verbatim,
                                 .tile_nodes = flags->tile_nodes,
                                 .event_capacity = flags->event_capacity};
    if (flags->emulate_gpu)
        options.device = CR_DEVICE_EMULATED_GPU;
    if (flags->threading && !flags->threads)
        options.threads = threads_of_machine();
    return options;
}

cr_status cr_flags_apply(const cr_flags *flags, cr_model *model, cr_error *err)
{
    if (!isnan(flags->dt))
        model->dt = flags->dt;
    if (flags->seed >= 0)
        model->random_index = (uint32_t)flags->seed;
    model->bin_queue |= flags->bin_queue;
    CR_TRY(cr_projections_store(model, false, err)); /* a delay may now be too short */
    return isnan(flags->celsius) ? CR_OK : cr_model_set_global(model, "celsius", &flags->celsius, 1, err);
}

static bool is_default(const cr_flags *flags, const flag *f)
{
    static const size_t sizes[] = {[SWITCH] = sizeof(bool),
                                   [INTEGER] = sizeof(int),
                                   [NUMBER] = sizeof(double),
                                   [PATH] = sizeof(char *),
                                   [LIST] = sizeof(int)};
    return !f->offset ||
           memcmp((const char *)flags + f->offset, (const char *)&defaults + f->offset, sizes[f->type]) == 0;
}

bool cr_flags_is_set(const cr_flags *flags, const char *name)
{
    const flag *f = find_flag(name, strlen(name), 0);
    return f && ((flags->given & bit_of(f)) || !is_default(flags, f));
}

cr_status cr_flags_check_embedded(const cr_flags *flags, cr_error *err)
{
    for (const flag *f = table; f < table + FLAG_COUNT; f++)
        if (f->standalone && !is_default(flags, f) &&
            (f->offset != offsetof(cr_flags, forward_skip) || flags->forward_skip > 0))
            return cr_error_set(err, CR_ERR_UNSUPPORTED,
                                "--%s does not apply to psolve; save the model with corerun.write_dataset "
                                "and give the flag to the corerun command",
                                f->name);
    return CR_OK;
}

void cr_flags_print_help(FILE *out)
{
    for (const flag *f = table; f->help; f++) {
        int width = f->letter ? fprintf(out, "  -%c, ", f->letter) : fprintf(out, "      ");
        width += fprintf(out, "--%s %s", f->name, f->value ? f->value : "");
        fprintf(out, "%*s%s\n", 30 - width, "", f->help);
    }
    fprintf(out, "\nAccepted, with no effect, since they only tuned CoreNEURON:\n ");
    for (int k = 0, width = 1; k < FLAG_COUNT; k++) {
        if (table[k].offset)
            continue;
        if (width > 64)
            width = fprintf(out, "\n ");
        width += fprintf(out, " --%s", table[k].name);
    }
    fprintf(out, "\n");
}

static void print_quoted(const flag *f, const char *value, FILE *out)
{
    char quote = strchr(value, '"') ? '\'' : '"';
    fprintf(out, "%s=%c%s%c\n", f->name, quote, value, quote);
}

static void print_number(const flag *f, double value, FILE *out)
{
    char text[32];
    double again = 0;
    snprintf(text, sizeof text, "%.15g", value);
    if (!cr_text_to_double(text, &again) || again != value)
        snprintf(text, sizeof text, "%.17g", value);
    fprintf(out, "%s=%s\n", f->name, text);
}

void cr_flags_print_config(const cr_flags *flags, FILE *out)
{
    for (const flag *f = table; f < table + FLAG_COUNT; f++) {
        const void *place = (const char *)flags + f->offset;
        if (is_default(flags, f) || place == &flags->read_config || place == &flags->write_config)
            continue;
        if (f->type == SWITCH)
            fprintf(out, "%s=true\n", f->name);
        else if (f->type == INTEGER)
            fprintf(out, "%s=%d\n", f->name, *(const int *)place);
        else if (f->type == NUMBER)
            print_number(f, *(const double *)place, out);
        else if (f->type == PATH)
            print_quoted(f, *(const char *const *)place, out);
        else
            for (int k = 0; k < ((const cr_words *)place)->count; k++)
                print_quoted(f, ((const cr_words *)place)->items[k], out);
    }
}
