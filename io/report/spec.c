#include "io/report/spec.h"

#include "coreengine/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool cr_report_wants(const cr_report_spec *report, int32_t gid)
{
    size_t low = 0;
    for (size_t high = report->range_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (report->gids[middle].last < gid)
            low = middle + 1;
        else
            high = middle;
    }
    return !report->gids || (low < report->range_count && report->gids[low].first <= gid);
}

static int by_first(const void *left, const void *right)
{
    int32_t a = ((const cr_gid_range *)left)->first, b = ((const cr_gid_range *)right)->first;
    return (a > b) - (a < b);
}

static void merge_ranges(cr_report_spec *report)
{
    size_t count = 0;
    qsort(report->gids, report->range_count, sizeof *report->gids, by_first);
    for (size_t k = 0; k < report->range_count; k++) {
        cr_gid_range range = report->gids[k];
        if (!count || range.first > report->gids[count - 1].last)
            report->gids[count++] = range;
        else if (range.last > report->gids[count - 1].last)
            report->gids[count - 1].last = range.last;
    }
    report->range_count = count;
}

static bool parse_lists(const char *word, unsigned *lists)
{
    for (int k = 0; k < CR_SECTION_LIST_COUNT; k++)
        if (strcasecmp(word, cr_section_lists[k]) == 0) {
            *lists |= 1U << k;
            return true;
        }
    return strcasecmp(word, "all") == 0;
}

/* Names become those of files and of HDF5 groups. */
static cr_status check_name(const char *name, cr_error *err)
{
    if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > 200)
        return cr_error_set(err, CR_ERR_INPUT, "'%.200s' cannot be the name of a file", name);
    return CR_OK;
}

static cr_status parse_time(const char *key, const char *word, double *out, cr_error *err)
{
    if (cr_text_to_double(word, out) && isfinite(*out) && (*out > 0 || (*out == 0 && strcmp(key, "dt") != 0)))
        return CR_OK;
    return cr_error_set(err, CR_ERR_INPUT, "%s must be a time in ms, not '%s'", key, word);
}

/* "0-9+20+31-35" */
static cr_status parse_gids(cr_arena *arena, char *text, cr_report_spec *report, cr_error *err)
{
    report->gids = CR_NEW(arena, cr_gid_range, strlen(text));
    report->range_count = 0;
    CR_TRY(cr_arena_check(arena, "a report", err));
    for (char *word; (word = cr_text_word(&text, "+"));) {
        char *dash = strchr(word + 1, '-');
        int64_t first = 0, last = 0;
        if (dash)
            *dash = '\0';
        if (!cr_text_to_integer(word, 0, INT32_MAX, &first) ||
            !cr_text_to_integer(dash ? dash + 1 : word, first, INT32_MAX, &last))
            return cr_error_set(err, CR_ERR_INPUT, "gids are written as in gids=0-9+20");
        report->gids[report->range_count++] = (cr_gid_range){(int32_t)first, (int32_t)last};
    }
    merge_ranges(report);
    return CR_OK;
}

static cr_status parse_setting(cr_arena *arena, char *word, cr_report_spec *report, cr_error *err)
{
    char *value = strchr(word, '=');
    if (!value && parse_lists(word, &report->lists)) {
        report->placed = true;
        return CR_OK;
    }
    if (value)
        *value++ = '\0';
    const char *const times[] = {"dt", "start", "stop"}, *const texts[] = {"name", "units", "weights"};
    double *const time_places[] = {&report->dt, &report->start, &report->stop};
    const char **const text_places[] = {&report->name, &report->units, &report->weights};
    for (int k = 0; value && k < 3; k++) {
        if (strcmp(word, times[k]) == 0)
            return parse_time(word, value, time_places[k], err);
        if (strcmp(word, texts[k]) == 0) {
            *text_places[k] = value;
            return CR_OK;
        }
    }
    if (value && strcmp(word, "gids") == 0)
        return parse_gids(arena, value, report, err);
    return cr_error_set(err, CR_ERR_INPUT,
                        "'%s' is not soma, all, dt=, start=, stop=, gids=, name=, units= or weights=", word);
}

static cr_status parse_flag(cr_arena *arena, const char *flag, cr_report_spec *report, cr_error *err)
{
    char *text = cr_arena_string(arena, flag);
    const char **variable = CR_NEW(arena, const char *, 1);
    CR_TRY(cr_arena_check(arena, "a report", err));
    if (!(*variable = cr_text_word(&text, ", ")))
        return cr_error_set(err, CR_ERR_INPUT, "a variable must be named");
    bool is_current = strncmp(*variable, "i_membrane", strlen("i_membrane")) == 0;
    *report = (cr_report_spec){*variable, .variables = {1, variable}, .dt = NAN, .start = NAN, .stop = NAN};
    report->kind = strcmp(*variable, "lfp") == 0 ? CR_REPORT_LFP : CR_REPORT_VALUES;
    report->units = strcmp(*variable, "v") == 0 || report->kind == CR_REPORT_LFP ? "mV"
                    : is_current                                                 ? "nA"
                                                                                 : "";
    for (char *word; (word = cr_text_word(&text, ","));)
        CR_TRY(parse_setting(arena, cr_text_trim(word), report, err));
    if (report->weights && report->kind != CR_REPORT_LFP)
        return cr_error_set(err, CR_ERR_INPUT, "only lfp takes weights");
    if (!report->placed && report->kind != CR_REPORT_LFP)
        report->lists = CR_SOMA;
    report->centres = report->lists == CR_SOMA;
    return CR_OK;
}

/* report.conf is words, with each report's gids as raw int32 after its line. */
typedef struct {
    cr_arena *arena;
    char *at, *end;
} conf;

static char *conf_line(conf *c)
{
    char *line = c->at, *end = memchr(line, '\n', (size_t)(c->end - line));
    c->at = end ? end + 1 : c->end;
    if (end)
        *end = '\0';
    return line;
}

static bool is_set(const char *type)
{
    return strcasecmp(type, "compartment_set") == 0;
}

static cr_status conf_type(char *const *word, cr_report_spec *report, cr_error *err)
{
    static const char *const types[] = {"compartment", "synapse", "summation", "lfp"};
    if (is_set(word[2])) /* its members say where */
        return CR_OK;
    while (report->kind < CR_REPORT_LFP && strcasecmp(word[2], types[report->kind]) != 0)
        report->kind++;
    if (strcasecmp(word[2], types[report->kind]) != 0)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "reports of type %s are not supported", word[2]);
    if (report->kind == CR_REPORT_SYNAPSES || report->kind == CR_REPORT_LFP) /* they cover the whole cell */
        return CR_OK;
    if (strcasecmp(word[6], "cell") == 0)
        report->lists = CR_SOMA;
    else if (!parse_lists(word[6], &report->lists))
        return cr_error_set(err, CR_ERR_INPUT, "'%s' is not a kind of section", word[6]);
    report->centres = strcasecmp(word[7], "center") == 0;
    report->by_area = strcasecmp(word[13], "area") == 0;
    if (!report->centres && strcasecmp(word[7], "all") != 0)
        return cr_error_set(err, CR_ERR_INPUT, "compartments must be All or Center, not '%s'", word[7]);
    if (!report->by_area && strcasecmp(word[13], "none") != 0)
        return cr_error_set(err, CR_ERR_INPUT, "scaling must be None or Area, not '%s'", word[13]);
    report->centres &= report->lists || report->kind == CR_REPORT_VALUES;
    return CR_OK;
}

/* A line of raw integers. */
static cr_status conf_integers(conf *c, const char *word, const char *what, int32_t **items, size_t *count,
                               cr_error *err)
{
    int64_t wanted = 0;
    if (!cr_text_to_integer(word, 0, (c->end - c->at) / 4, &wanted))
        return cr_error_set(err, CR_ERR_INPUT, "the file does not hold '%s' %s", word, what);
    *count = (size_t)wanted;
    *items = cr_arena_copy(c->arena, c->at, *count, sizeof **items);
    c->at += *count * sizeof **items;
    if (wanted)
        conf_line(c);
    return cr_arena_check(c->arena, "a report", err);
}

static int by_gid_and_position(const void *left, const void *right)
{
    const cr_set_member *a = left, *b = right;
    return a->gid != b->gid ? (a->gid > b->gid) - (a->gid < b->gid) : a->position - b->position;
}

static cr_status conf_members(conf *c, const char *word, const int32_t *gids, cr_report_spec *report,
                              cr_error *err)
{
    int32_t *sections = NULL, *segments = NULL;
    CR_TRY(conf_integers(c, word, "sections", &sections, &report->member_count, err));
    CR_TRY(conf_integers(c, word, "compartments", &segments, &report->member_count, err));
    report->members = CR_NEW(c->arena, cr_set_member, report->member_count);
    CR_TRY(cr_arena_check(c->arena, "a report", err));
    for (size_t k = 0; k < report->member_count; k++)
        report->members[k] = (cr_set_member){gids[k], sections[k], segments[k], (int32_t)k};
    qsort(report->members, report->member_count, sizeof *report->members, by_gid_and_position);
    return CR_OK;
}

static cr_status conf_targets(conf *c, const char *word, bool of_set, cr_report_spec *report, cr_error *err)
{
    int32_t *gids = NULL;
    CR_TRY(conf_integers(c, word, "gids", &gids, &report->range_count, err));
    report->gids = CR_NEW(c->arena, cr_gid_range, report->range_count);
    CR_TRY(cr_arena_check(c->arena, "a report", err));
    for (size_t k = 0; k < report->range_count; k++)
        report->gids[k] = (cr_gid_range){gids[k], gids[k]};
    merge_ranges(report);
    return of_set ? conf_members(c, word, gids, report, err) : CR_OK;
}

/* Before 9.0, a number stood for the sections and the compartments, and the scaling could be left out. */
static cr_status modernise(char **word, int count, cr_error *err)
{
    static char *const sections[] = {"all",  "cell", "soma", "axon", "dend",
                                     "apic", "soma", "axon", "dend", "apic"};
    int64_t target = 0;
    if (!cr_text_to_integer(word[6], 0, 9, &target))
        return cr_error_set(err, CR_ERR_INPUT, "has %d words, but with named sections it must have 14",
                            count);
    word[13] = count == 13 ? word[12] : "area";
    for (int k = 12; k > 7; k--)
        word[k] = word[k - 1];
    word[6] = sections[target];
    word[7] = target >= 1 && target <= 5 ? "center" : "all";
    return CR_OK;
}

/* name target type variables unit format sections compartments dt start stop gids buffer scaling */
static cr_status conf_report(conf *c, cr_report_spec *report, cr_error *err)
{
    char *word[15], *line = conf_line(c);
    while (!*cr_text_trim(line) && c->at < c->end)
        line = conf_line(c);
    int count = 0;
    while (count < 15 && (word[count] = cr_text_word(&line, " \t\r")))
        count++;
    if (count < 12 || count > 14)
        return cr_error_set(err, CR_ERR_INPUT, "has %d words, but CoreNEURON's reports have 12 to 14", count);
    if (count < 14)
        CR_TRY(modernise(word, count, err));
    *report = (cr_report_spec){word[0], word[4], .placed = true, .from_conf = true};
    if (strcasecmp(word[5], "SONATA") != 0)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "the format %s is not supported, only SONATA", word[5]);
    CR_TRY(conf_type(word, report, err));
    report->variables.items = CR_NEW(c->arena, const char *, strlen(word[3]));
    CR_TRY(cr_arena_check(c->arena, "a report", err));
    for (char *variable; (variable = cr_text_word(&word[3], ","));)
        report->variables.items[report->variables.count++] = variable;
    if (report->variables.count != 1 && report->kind < CR_REPORT_SUM)
        return cr_error_set(err, CR_ERR_INPUT, "must name one variable");
    CR_TRY(parse_time("dt", word[8], &report->dt, err));
    CR_TRY(parse_time("start", word[9], &report->start, err));
    CR_TRY(parse_time("stop", word[10], &report->stop, err));
    return conf_targets(c, word[11], is_set(word[2]), report, err);
}

static int by_offset(const void *left, const void *right)
{
    int64_t a = ((const cr_sonata_population *)left)->offset,
            b = ((const cr_sonata_population *)right)->offset;
    return (a > b) - (a < b);
}

/* Their number, a name and an offset for each, and the name of the spikes' file; or one name alone. */
static cr_status conf_populations(conf *c, cr_output_spec *spec, cr_error *err)
{
    static const char space[] = " \t\r\n";
    int64_t count = 1;
    char *word = cr_text_word(&c->at, space);
    if (!word)
        return CR_OK;
    if (cr_text_to_integer(word, 1, 10000, &count))
        word = cr_text_word(&c->at, space);
    cr_sonata_population *populations = CR_NEW(c->arena, cr_sonata_population, count);
    CR_TRY(cr_arena_check(c->arena, "the populations", err));
    for (int64_t p = 0; p < count; p++) {
        CR_TRY(check_name(populations[p].name = word ? word : "", err));
        if ((word = cr_text_word(&c->at, space)) &&
            !cr_text_to_integer(word, 0, INT32_MAX, &populations[p].offset))
            return cr_error_set(err, CR_ERR_INPUT, "'%s' is not a population's offset", word);
        word = cr_text_word(&c->at, space);
    }
    qsort(populations, (size_t)count, sizeof *populations, by_offset);
    spec->populations = populations;
    spec->population_count = (int)count;
    spec->spike_name = word ? word : spec->spike_name;
    return check_name(spec->spike_name, err);
}

static cr_status read_conf(conf *c, int room, cr_output_spec *spec, cr_error *err)
{
    int64_t count = 0;
    if (!cr_text_to_integer(cr_text_trim(conf_line(c)), 0, 10000, &count))
        return cr_error_set(err, CR_ERR_INPUT, "the first line must be the number of reports");
    spec->reports = CR_NEW(c->arena, cr_report_spec, count + room);
    CR_TRY(cr_arena_check(c->arena, "the reports", err));
    for (int lfps = 0; spec->report_count < count; spec->report_count++) {
        cr_report_spec *report = &spec->reports[spec->report_count];
        if (conf_report(c, report, err) != CR_OK)
            return cr_error_prefix(err, "report %d", spec->report_count + 1);
        report->lfp_number = report->kind == CR_REPORT_LFP ? lfps++ : 0;
    }
    return conf_populations(c, spec, err);
}

/* The name without ".h5", which some lists of reports add. */
static const char *stem(cr_arena *arena, const char *name)
{
    size_t length = strlen(name);
    return length > 3 && strcmp(name + length - 3, ".h5") == 0
               ? cr_text_format(arena, "%.*s", (int)length - 3, name)
               : name;
}

static cr_status settle_names(cr_arena *arena, cr_output_spec *spec, cr_error *err)
{
    spec->spike_name = stem(arena, spec->spike_name);
    for (int r = 0; r < spec->report_count; r++) {
        const char *name = spec->reports[r].name = stem(arena, spec->reports[r].name);
        CR_TRY(cr_arena_check(arena, "the reports", err));
        CR_TRY(check_name(name, err));
        bool taken = strcmp(name, spec->spike_name) == 0 || strcmp(name, "model") == 0;
        for (int other = 0; other < r; other++)
            taken |= strcmp(name, spec->reports[other].name) == 0;
        if (taken)
            return cr_error_set(err, CR_ERR_INPUT,
                                "the name %s.h5 is taken; give the report another with name=", name);
    }
    return cr_arena_check(arena, "the reports", err);
}

cr_status cr_output_spec_read(cr_arena *arena, const cr_output_settings *settings, cr_output_spec *spec,
                              cr_error *err)
{
    static const cr_sonata_population everyone = {"All", 0};
    *spec = (cr_output_spec){CR_NEW(arena, cr_report_spec, settings->reports.count), 0, &everyone, 1, "out"};
    CR_TRY(cr_arena_check(arena, "the reports", err));
    if (settings->report_conf) {
        char *bytes = NULL;
        size_t size = 0;
        CR_TRY(cr_text_read_file(arena, settings->report_conf, &bytes, &size, err));
        if (read_conf(&(conf){arena, bytes, bytes + size}, settings->reports.count, spec, err) != CR_OK)
            return cr_error_prefix(err, "%s", settings->report_conf);
    }
    for (int k = 0; k < settings->reports.count; k++)
        if (parse_flag(arena, settings->reports.items[k], &spec->reports[spec->report_count++], err) != CR_OK)
            return cr_error_prefix(err, "--report %s", settings->reports.items[k]);
    return settle_names(arena, spec, err);
}
