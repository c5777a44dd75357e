#include "io/output/spike_text.h"

#include "coreengine/base/text.h"
#include "coreengine/base/warning.h"
#include "io/output/spike_header.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cr_spike_order(const void *left, const void *right)
{
    const cr_timed_gid *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->gid > b->gid) - (a->gid < b->gid);
}

typedef struct {
    const char *path;
    cr_lines lines;
    cr_spike_list *list;
    cr_spike_header header;
    bool in_table;   /* below a header that is neither a comment nor a title */
    bool has_words;  /* outside comments */
    int exponent;    /* the unit of time is 10^exponent ms */
    double promised; /* the count on a line of its own, or -1 */
    char population[128];
} parser;

typedef struct {
    char text[2048];
    const char *fields[CR_MAX_SPIKE_COLUMNS];
    int count;
} row;

/* With delimiter 0, any run of white space, commas, semicolons and quotes separates. Empty fields at the end
 * do not count. */
static void split(const char *line, char delimiter, row *out)
{
    char *cursor = out->text;
    size_t length = strnlen(line, sizeof out->text - 1);
    memcpy(cursor, line, length);
    cursor[length] = '\0';
    out->count = 0;
    for (int k = 0; k < CR_MAX_SPIKE_COLUMNS; k++) {
        out->fields[k] = delimiter ? cr_text_field(&cursor, delimiter) : cr_text_word(&cursor, " \t,;|\"'");
        if (!out->fields[k])
            return;
        out->count = *out->fields[k] ? k + 1 : out->count;
    }
}

static bool is_number(const char *word)
{
    return cr_text_to_double(word, &(double){0});
}

static bool is_gid(double value)
{
    return value >= 0 && value <= INT32_MAX && value == floor(value);
}

static bool has_fraction(const char *word)
{
    double number = 0;
    return cr_text_to_double(word, &number) && number != floor(number);
}

/* Splits a line as the header says or, failing that, as a pair. The first row may show that what seemed a
 * header is a title. */
static bool find_spike(parser *p, const char *line, row *words, const char **time, const char **gid)
{
    cr_spike_header *header = &p->header;
    if (header->count > 2) {
        split(line, header->delimiter, words);
        bool fits = words->count <= header->count && words->count > header->time &&
                    words->count > header->gid && (words->count == header->count || header->delimiter != ' ');
        *time = fits ? words->fields[header->time] : "";
        *gid = fits ? words->fields[header->gid] : "";
        if (is_number(*time) && is_number(*gid))
            return true;
        if (p->list->count || fits)
            return false;
    }
    split(line, 0, words);
    if (words->count != 2 || !is_number(words->fields[0]) || !is_number(words->fields[1]))
        return false;
    bool gid_first = header->gid < header->time;
    if (!p->list->count && header->count) {
        bool is_guess = header->is_guess || header->count > 2;
        gid_first &= !is_guess || !has_fraction(words->fields[0]);
        *header = (cr_spike_header){2, gid_first, !gid_first, -1, header->recognised, .is_guess = is_guess};
    }
    *time = words->fields[gid_first];
    *gid = words->fields[!gid_first];
    return true;
}

/* Moves the decimal point, so that 0.0123 s is the same double as 12.3 ms. */
static double milliseconds(const char *word, int exponent)
{
    char shifted[128];
    double time = NAN;
    if (exponent) {
        int digits = (int)strcspn(word, "eE");
        int64_t own = 0;
        if (word[digits] && !cr_text_to_integer(word + digits + 1, -9999, 9999, &own))
            return NAN;
        snprintf(shifted, sizeof shifted, "%.*se%d", digits, word, (int)own + exponent);
    }
    return cr_text_to_double(exponent ? shifted : word, &time) ? time : NAN;
}

/* SONATA numbers the nodes of each population from 0. */
static cr_status check_population(parser *p, const row *words, cr_error *err)
{
    int place = p->header.population;
    if (p->header.count <= 2 || place < 0 || p->header.says_gid)
        return CR_OK;
    const char *name = place < words->count ? words->fields[place] : "";
    if (!p->list->count)
        snprintf(p->population, sizeof p->population, "%s", name);
    if (strncmp(name, p->population, sizeof p->population - 1) == 0)
        return CR_OK;
    return cr_error_set(
        err, CR_ERR_INPUT,
        "the populations '%s' and '%.100s' each have ids of their own; keep one population, or "
        "give gids in a column named gid",
        p->population, name);
}

static cr_status add_spike(parser *p, const char *time, const char *gid, const char *line, cr_error *err)
{
    double when = milliseconds(time, p->exponent), who = NAN;
    cr_text_to_double(gid, &who);
    if (!isfinite(when))
        return cr_error_set(err, CR_ERR_INPUT, "the time is %.40s", time);
    if (!is_gid(who))
        return cr_error_set(err, CR_ERR_INPUT, "%.40s is not a gid; the %s comes first in '%.60s'", gid,
                            p->header.gid < p->header.time ? "gid" : "time", line);
    p->list->items[p->list->count++] = (cr_timed_gid){when, (int64_t)who};
    return CR_OK;
}

static cr_status refuse(const parser *p, const char *line, cr_error *err)
{
    if (p->header.delimiter != ',' && cr_text_has_decimal_comma(line))
        return cr_error_set(err, CR_ERR_INPUT, "'%.60s' has a comma in a number; write 12.5, not 12,5", line);
    if (p->header.count > 2 && p->in_table)
        return cr_error_set(
            err, CR_ERR_INPUT,
            "expected %d columns, with a time in column %d and a gid in column %d, not '%.60s'",
            p->header.count, p->header.time + 1, p->header.gid + 1, line);
    return cr_error_set(err, CR_ERR_INPUT, "expected a time and a gid, such as '12.5 3', not '%.60s'", line);
}

/* A title, a comment, a header or a row of units. `code` is the line without its comment. */
static cr_status read_heading(parser *p, const char *line, const char *code, cr_error *err)
{
    cr_spike_header found;
    CR_TRY(cr_spike_header_read(code, &found, err));
    bool is_comment = !*code;
    if (found.recognised < 2 && cr_spike_header_read(line + strspn(line, "#%/ "), &found, err) != CR_OK &&
        !is_comment)
        return err->status;
    if (p->in_table && !is_comment &&
        (strpbrk(code, "0123456789") || (found.recognised < 2 && !found.has_unit)))
        return refuse(p, line, err);
    if (found.has_unit)
        p->exponent = found.exponent;
    bool says_less =
        found.recognised < p->header.recognised || (found.is_guess && p->header.count && !p->header.is_guess);
    if (found.count && !says_less && !(is_comment && (p->in_table || !found.recognised))) {
        p->header = found;
        p->in_table = !is_comment && found.recognised == 2 && (!found.is_guess || found.count == 2) &&
                      !strpbrk(code, "0123456789") &&
                      (found.delimiter != ' ' || found.count == 2 || found.population >= 0);
    }
    return CR_OK;
}

/* A line before the first spike. CoreNEURON skips the first whatever it says. Later, half a spike must not
 * pass for a title. */
static cr_status read_preamble(parser *p, const char *line, const char *code, cr_error *err)
{
    row words;
    split(code, 0, &words);
    double number = 0;
    if (words.count == 1 && !strchr(",;", *code) && p->promised < 0 &&
        cr_text_to_double(words.fields[0], &number) && is_gid(number)) {
        p->promised = number;
        return CR_OK;
    }
    bool ends_in_number = words.count && is_number(words.fields[words.count - 1]);
    if (words.count && (strchr("0123456789+.", *words.fields[0]) || is_number(words.fields[0]) ||
                        (ends_in_number && words.count == 2 && p->lines.number > 1)))
        return refuse(p, line, err);
    p->has_words |= words.count > 0;
    CR_TRY(read_heading(p, line, words.count ? code : "", err));
    if (ends_in_number && words.count <= 3 && words.count > 1 &&
        strpbrk(words.fields[words.count - 2], "0123456789"))
        cr_warn("%s, line %lld: '%.60s' is taken for a title, not a spike", p->path,
                (long long)p->lines.number, line);
    return CR_OK;
}

static cr_status read_line(parser *p, const char *line, cr_error *err)
{
    char code[sizeof(row){0}.text];
    size_t length = cr_text_before_comment(line, "#%");
    const char *slashes = strstr(line, "//"), *time, *gid;
    if (slashes && slashes < line + length)
        length = (size_t)(slashes - line);
    if (length >= sizeof code)
        return cr_error_set(err, CR_ERR_INPUT, "the line is too long for one spike");
    memcpy(code, line, length);
    code[length] = '\0';
    row words;
    if (find_spike(p, code, &words, &time, &gid)) {
        CR_TRY(check_population(p, &words, err));
        return add_spike(p, time, gid, line, err);
    }
    if (!p->list->count)
        return read_preamble(p, line, code, err);
    return code[strspn(code, " \t,;|\"'")] ? refuse(p, line, err) : CR_OK;
}

static void warn_of_doubts(const parser *p)
{
    const cr_spike_list *list = p->list;
    bool gid_first = p->header.gid < p->header.time;
    bool in_doubt = list->count && p->header.is_guess && (gid_first || !p->header.recognised);
    for (size_t k = 0; in_doubt && k < list->count; k++)
        in_doubt = is_gid(list->items[k].time);
    if (in_doubt)
        cr_warn("%s: the header is unclear, and the %s is taken to come first; write time,gid or gid,time",
                p->path, gid_first ? "gid" : "time");
    if (p->promised >= 0 && p->promised != (double)list->count)
        cr_warn("%s announces %.0f spikes, but has %zu", p->path, p->promised, list->count);
}

cr_status cr_pattern_read(cr_arena *arena, const char *path, cr_spike_list *list, cr_error *err)
{
    parser p = {.path = path, .list = list, .promised = -1};
    CR_TRY(cr_lines_open(arena, path, &p.lines, err));
    size_t max = 1;
    for (const char *at = p.lines.next; at < p.lines.end; at++)
        max += *at == '\n' || *at == '\r';
    *list = (cr_spike_list){CR_NEW(arena, cr_timed_gid, max), 0};
    CR_TRY(cr_arena_check(arena, path, err));
    for (const char *line; (line = cr_lines_next(&p.lines));)
        if (read_line(&p, line, err) != CR_OK)
            return cr_error_prefix(err, "%s, line %lld", path, (long long)p.lines.number);
    if (!list->count && p.promised < 0 && !p.header.recognised && p.has_words)
        return cr_error_set(err, CR_ERR_INPUT, "%s: no line has a time and a gid", path);
    warn_of_doubts(&p);
    qsort(list->items, list->count, sizeof *list->items, cr_spike_order);
    return CR_OK;
}
