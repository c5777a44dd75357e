#include "io/output/spike_header.h"

#include "coreengine/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

typedef enum { OTHER, TIME, GID, POPULATION, ROLE_COUNT } role;

/* What the words of a column's name add up to. */
typedef struct {
    role role;
    int strength; /* among columns of one role, the strongest counts */
    bool says_gid, has_unit, has_bad_unit, says_unit;
    bool has_own_word; /* one that is neither a unit nor a filler */
    int exponent;
} meaning;

static bool is_among(const char *word, const char *list)
{
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static bool read_unit(const char *word, meaning *name)
{
    static const char *const units[] = {
        "ns nsec nanosecond nanoseconds", "us \u00b5s \u03bcs usec \u00b5sec microsecond microseconds",
        "ms msec msecs millis millisec millisecond milliseconds", "s sec secs second seconds"};
    for (int k = 0; k < 4; k++)
        if (is_among(word, units[k])) {
            name->has_bad_unit |= name->has_unit && name->exponent != 3 * k - 6;
            name->has_unit = true;
            name->exponent = 3 * k - 6;
            return true;
        }
    return false;
}

static void claim(meaning *name, role kind, int strength)
{
    if (strength > name->strength) {
        name->role = kind;
        name->strength = strength;
    }
}

/* "Cell time" is a time, and "population id" a population, so those words are the stronger. */
static void read_word(const char *word, bool in_brackets, meaning *name)
{
    if (read_unit(word, name) || is_among(word, "spike spikes event of in are the number no nr"))
        return;
    name->has_own_word = true;
    name->says_gid |= is_among(word, "gid gids");
    name->says_unit |= is_among(word, "unit units");
    name->has_bad_unit |= in_brackets || is_among(word, "min minute minutes h hour hours milli micro sample "
                                                        "samples step steps timestep timesteps tick ticks "
                                                        "frame frames bin bins index idx dt");
    size_t length = strlen(word);
    if (is_among(word, "population populations pop"))
        claim(name, POPULATION, 5);
    else if (strstr(word, "time") || is_among(word, "t ts tspike tspk spkt spkts tvec"))
        claim(name, TIME, 4);
    else if (is_among(word, "gid gids"))
        claim(name, GID, 3);
    else if (strstr(word, "cell") || strstr(word, "neuron") || strstr(word, "node") ||
             is_among(word, "sender senders unit units cluster clusters source src spkid"))
        claim(name, GID, 2);
    else if (is_among(word, "ids i index idx indices idvec channel") ||
             strcmp(word + length - (length > 1 ? 2 : 1), "id") == 0)
        claim(name, GID, 1);
}

static bool is_letter(char c)
{
    return isalpha((unsigned char)c) || (unsigned char)c >= 0x80;
}

/* Words end at anything but a letter, and before the capital of spikeTime, but not of mSec. */
static meaning meaning_of(const char *text)
{
    meaning name = {0};
    bool in_brackets = false;
    for (const char *at = text; *at;) {
        char word[32];
        size_t length = 0;
        while (is_letter(*at) && length < sizeof word - 1 &&
               !(length > 1 && isupper((unsigned char)*at) && islower((unsigned char)at[-1])))
            word[length++] = (char)tolower((unsigned char)*at++);
        word[length] = '\0';
        if (length)
            read_word(word, in_brackets, &name);
        else if (strchr("([)]", *at++))
            in_brackets = strchr("([", at[-1]);
    }
    name.has_bad_unit |= name.has_unit && strpbrk(text, "0123456789"); /* such as 0.1 ms */
    return name;
}

static char delimiter_of(const char *line)
{
    for (const char *each = "\t;,|"; *each; each++)
        if (strchr(line, *each))
            return *each;
    return ' ';
}

typedef struct {
    meaning of[CR_MAX_SPIKE_COLUMNS];
    int count;
    bool joined; /* some of the words between spaces were taken as one name */
} column_names;

/* Between spaces, "cell id" and "spike time (ms)" are one name each. */
static void split(char *line, char delimiter, column_names *names)
{
    char last[256] = "";
    int named = 0;
    for (const char *field;
         names->count < CR_MAX_SPIKE_COLUMNS && (field = cr_text_field(&line, delimiter));) {
        meaning name = meaning_of(field), *before = names->count ? &names->of[names->count - 1] : NULL;
        bool goes_on =
            delimiter == ' ' && before &&
            (strchr("([", *field) || (!name.has_own_word && !before->has_unit && before->role) ||
             (!before->has_own_word && !before->has_unit) ||
             (name.role == GID && before->role == GID && name.strength == 1 && !strchr(field, '_')));
        size_t length = goes_on ? strlen(last) : 0;
        snprintf(last + length, sizeof last - length, " %s", field);
        names->count += !goes_on;
        names->of[names->count - 1] = meaning_of(last);
        names->joined |= goes_on && !name.has_unit;
        named = *field ? names->count : named;
    }
    names->count = named;
}

/* The place of the strongest column of a role; -1 if there is none, and -2 if two are as strong. */
static int find(const column_names *names, role wanted)
{
    int place = -1, strength = 0;
    for (int k = 0; k < names->count; k++)
        if (names->of[k].role == wanted && names->of[k].strength >= strength) {
            place = names->of[k].strength == strength ? -2 : k;
            strength = names->of[k].strength;
        }
    return place;
}

static cr_status take_unit(meaning name, bool is_sure, cr_spike_header *out, cr_error *err)
{
    if (name.has_bad_unit && is_sure)
        return cr_error_set(err, CR_ERR_INPUT, "the unit of time is not one of s, ms, us and ns");
    out->has_unit = name.has_unit && !name.has_bad_unit;
    out->exponent = out->has_unit ? name.exponent : 0;
    return CR_OK;
}

cr_status cr_spike_header_read(const char *line, cr_spike_header *out, cr_error *err)
{
    char copy[2048];
    column_names names = {0};
    snprintf(copy, sizeof copy, "%s", line);
    *out = (cr_spike_header){.delimiter = delimiter_of(line)};
    split(copy, out->delimiter, &names);
    for (int k = 0; k < names.count; k++) /* a unit can stand for the time, and "sample" for a bad one */
        if (!names.of[k].role && (names.of[k].has_unit || names.of[k].has_bad_unit) &&
            find(&names, TIME) == -1)
            claim(&names.of[k], TIME, 1);
    int time = find(&names, TIME), gid = find(&names, GID);
    out->recognised = (time >= 0) + (gid >= 0);
    if (time != -1 && gid != -1 && out->recognised < 2 && out->delimiter != ' ')
        return cr_error_set(err, CR_ERR_INPUT, "two columns may hold the %s; keep one",
                            time < 0 ? "time" : "gid");
    meaning whole = meaning_of(line);
    if (out->recognised < 2 && (names.count != 2 || (whole.has_unit && !whole.has_own_word))) {
        bool is_about_units = whole.role == TIME || whole.says_unit || !whole.has_own_word;
        return is_about_units ? take_unit(whole, false, out, err) : CR_OK; /* as in "times in seconds" */
    }
    out->count = names.count;
    out->time = time >= 0 ? time : gid == 0;
    out->gid = gid >= 0 ? gid : !out->time;
    out->population = find(&names, POPULATION);
    out->says_gid = names.of[out->gid].says_gid;
    out->is_guess = out->recognised < 2 || names.joined || strpbrk(line, "0123456789:=");
    const meaning *unit = &names.of[out->time];
    bool is_table = out->delimiter != ' ' || names.count == 2 || out->population >= 0;
    if (!unit->has_unit && !is_table && whole.role == TIME)
        return take_unit(whole, false, out, err);
    return take_unit(*unit, is_table && !strpbrk(line, ":=") && out->recognised == 2, out, err);
}
