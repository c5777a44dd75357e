/* Flags into settings, from words, a text or a configuration file. */
#include "io/settings/table.h"

#include "coreengine/base/spelling.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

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

static cr_status parse_switch(const cr_flag *f, const char *value, bool *out, cr_error *err)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t k = 0; k < sizeof words / sizeof *words; k++)
        if (strcasecmp(value, words[k]) == 0) {
            *out = k % 2;
            return CR_OK;
        }
    return cr_error_set(err, CR_ERR_INPUT, "--%s is true or false, not '%s'", f->name, value);
}

static cr_status parse_number(const cr_flag *f, const char *value, double *out, cr_error *err)
{
    bool valid = cr_text_to_double(value, out);
    /* CoreNEURON's own configuration files write -1000 for "as in the dataset". */
    if (valid && *out == -1000 &&
        (f->offset == offsetof(cr_settings, overrides.dt) ||
         f->offset == offsetof(cr_settings, overrides.celsius))) {
        *out = NAN;
        return CR_OK;
    }
    if (valid && *out >= f->min && *out <= f->max && (f->type == CR_FLAG_NUMBER || *out == floor(*out)))
        return CR_OK;
    return cr_error_set(err, CR_ERR_INPUT, "--%s takes a %s from %.10g to %.10g, not '%s'", f->name,
                        f->type == CR_FLAG_NUMBER ? "number" : "whole number", f->min, f->max, value);
}

static cr_status store(cr_settings *settings, const cr_flag *f, const char *value, cr_error *err)
{
    double number = 0;
    union {
        double number;
        cr_words words;
    } ignored = {.words = {0}};
    void *place = f->offset ? (char *)settings + f->offset : (void *)&ignored;
    switch (f->type) {
    case CR_FLAG_SWITCH:
        return parse_switch(f, value, place, err);
    case CR_FLAG_NUMBER:
        return parse_number(f, value, place, err);
    case CR_FLAG_INTEGER:
        CR_TRY(parse_number(f, value, &number, err));
        *(int *)place = (int)number;
        return CR_OK;
    default:
        if (!*value)
            return cr_error_set(err, CR_ERR_INPUT, "--%s needs a value", f->name);
        if (f->type == CR_FLAG_LIST)
            return append(&settings->arena, place, value, err);
        *(const char **)place = cr_arena_string(&settings->arena, value);
        return cr_arena_check(&settings->arena, "the flags", err);
    }
}

/* The flag whose name is near these `length` characters, or NULL. */
static const char *near_flag(const char *name, size_t length)
{
    char typed[64];
    snprintf(typed, sizeof typed, "%.*s", (int)length, name);
    cr_spelling spelling = {.typed = typed};
    for (const cr_flag *f = cr_flags; f->name; f++)
        cr_spelling_consider(&spelling, f->name);
    return spelling.best;
}

static cr_status no_such_flag(const char *dashes, const char *name, size_t length, cr_error *err)
{
    const char *near = near_flag(name, length);
    if (near)
        return cr_error_set(err, CR_ERR_INPUT, "there is no flag %s%.*s; did you mean --%s?", dashes,
                            (int)length, name, near);
    return cr_error_set(err, CR_ERR_INPUT, "there is no flag %s%.*s; see corerun --help", dashes, (int)length,
                        name);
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

static cr_status read_config_line(cr_settings *settings, char *line, cr_error *err)
{
    if (!*line || strchr("#;[", *line))
        return CR_OK;
    char *equals = strchr(line, '=');
    if (equals)
        *equals = '\0';
    const char *value = equals ? config_value(equals + 1) : "true";
    const char *name = cr_text_trim(line + strspn(line, "-"));
    const cr_flag *f = cr_flag_find(name, strlen(name));
    size_t first_word = strcspn(name, " \t:,;");
    if (!f && cr_flag_find(name, first_word))
        return cr_error_set(err, CR_ERR_INPUT, "expected %.*s=VALUE", (int)first_word, name);
    if (!f)
        return no_such_flag("--", name, strlen(name), err);
    if (!equals && f->type != CR_FLAG_SWITCH)
        return cr_error_set(err, CR_ERR_INPUT, "--%s needs a value", f->name);
    if (!*value || (settings->given & cr_flag_bit(f)))
        return CR_OK;
    return store(settings, f, value, err);
}

static cr_status read_config(cr_settings *settings, cr_error *err)
{
    const char *path = settings->read_config;
    cr_lines lines;
    CR_TRY(cr_lines_open(&settings->arena, path, &lines, err));
    for (char *line; (line = cr_lines_next(&lines));)
        if (read_config_line(settings, line, err) != CR_OK)
            return cr_error_prefix(err, "%s, line %lld", path, (long long)lines.number);
    return CR_OK;
}

static const cr_flag *find_letter(char letter)
{
    for (const cr_flag *f = cr_flags; f->name; f++)
        if (f->letter == letter)
            return f;
    return NULL;
}

/* Whether a word such as -celcius is a misspelt long flag, rather than a letter with its value attached. */
static bool is_misspelt(const cr_flag *letter, const char *word, const char *next)
{
    const char *value = word + 2;
    if (!*value || *value == '=')
        return false;
    if (letter->type == CR_FLAG_SWITCH)
        return parse_switch(letter, value, &(bool){0}, &(cr_error){0}) != CR_OK;
    if (letter->type != CR_FLAG_PATH)
        return isalpha((unsigned char)*value);
    return near_flag(word + 1, strcspn(word + 1, "=")) && (strchr(word, '=') || (next && *next != '-'));
}

/* In --gpu false, the second word would be an argument. To take it would turn --gpu 0 into the CPU. */
static cr_status check_word_after_switch(const cr_flag *f, const char *next, cr_error *err)
{
    if (!next || parse_switch(f, next, &(bool){0}, &(cr_error){0}) != CR_OK || access(next, F_OK) == 0)
        return CR_OK;
    return cr_error_set(err, CR_ERR_INPUT, "'%s' cannot follow --%s; write --%s alone, or --%s=false", next,
                        f->name, f->name, f->name);
}

/* Takes the flag at words[*at], and its value if that is the next word. A long flag may have one dash. */
static cr_status parse_flag(cr_settings *settings, int count, const char *const *words, int *at,
                            cr_error *err)
{
    const char *word = words[*at], *next = *at + 1 < count ? words[*at + 1] : NULL;
    size_t dashes = word[1] == '-' ? 2 : 1, length = strcspn(word, "=");
    const cr_flag *f = cr_flag_find(word + dashes, length - dashes);
    const cr_flag *letter = f || dashes == 2 ? NULL : find_letter(word[1]);
    if (letter && !is_misspelt(letter, word, next)) {
        f = letter;
        length = 2;
    }
    if (!f)
        return no_such_flag(dashes == 2 ? "--" : "-", word + dashes, length - dashes, err);
    const char *value = word[length] ? word + length + (word[length] == '=') : NULL;
    if (!value && f->type == CR_FLAG_SWITCH) {
        CR_TRY(check_word_after_switch(f, next, err));
        value = "true";
    }
    if (!value && next && strncmp(next, "--", 2) != 0)
        value = words[++*at];
    if (!value)
        return cr_error_set(err, CR_ERR_INPUT, "--%s needs a value", f->name);
    if (f->type == CR_FLAG_LIST && !(settings->given & cr_flag_bit(f)))
        ((cr_words *)((char *)settings + f->offset))->count = 0;
    settings->given |= cr_flag_bit(f);
    CR_TRY(store(settings, f, value, err));
    return f->offset == offsetof(cr_settings, read_config) ? read_config(settings, err) : CR_OK;
}

cr_status cr_settings_parse(cr_settings *settings, int count, const char *const *words, cr_error *err)
{
    bool only_arguments = false;
    for (int at = 0; at < count; at++) {
        const char *word = words[at];
        if (only_arguments || word[0] != '-' || !word[1])
            CR_TRY(append(&settings->arena, &settings->arguments, word, err));
        else if (strcmp(word, "--") == 0)
            only_arguments = true;
        else
            CR_TRY(parse_flag(settings, count, words, &at, err));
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

cr_status cr_settings_parse_text(cr_settings *settings, const char *text, cr_error *err)
{
    cr_words words = {0};
    int known = settings->arguments.count;
    CR_TRY(split(&settings->arena, text ? text : "", &words, err));
    CR_TRY(cr_settings_parse(settings, words.count, words.items, err));
    if (settings->arguments.count > known)
        return cr_error_set(err, CR_ERR_INPUT, "'%s' is not a flag", settings->arguments.items[known]);
    return CR_OK;
}

cr_status cr_settings_parse_coreneuron(cr_settings *settings, const char *text, cr_error *err)
{
    char *next = strstr(text, "--") ? cr_arena_string(&settings->arena, strstr(text, "--")) : NULL;
    CR_TRY(cr_arena_check(&settings->arena, "the flags", err));
    for (char *flag = next; flag; flag = next) {
        if ((next = strstr(flag, " --")))
            *next++ = '\0';
        char *value = strchr(flag, ' ');
        if (value && !strchr("\"'", value[1])) {
            *value = '=';
            CR_TRY(cr_settings_parse(settings, 1, (const char *const *)&flag, err));
        } else {
            CR_TRY(cr_settings_parse_text(settings, flag, err));
        }
    }
    return CR_OK;
}
