/* Parses numbers and words, and reads files as lines of text. */
#include "coreengine/base/text.h"

#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool cr_text_to_double(const char *word, double *out)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end = NULL;
    *out = strtod_l(word, &end, plain);
    freelocale(plain);
    return end != word && *end == '\0';
}

bool cr_text_to_integer(const char *word, int64_t min, int64_t max, int64_t *out)
{
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(word, &end, 10);
    bool valid = end != word && *end == '\0' && errno == 0 && value >= min && value <= max;
    if (valid)
        *out = value;
    return valid;
}

char *cr_text_format(cr_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = CR_NEW(arena, char, size);
    if (text) {
        va_start(args, format);
        vsnprintf(text, size, format, args);
        va_end(args);
    }
    return text;
}

char *cr_text_trim(char *text)
{
    static const char space[] = " \t\r\n\f\v";
    text += strspn(text, space);
    size_t length = strlen(text);
    while (length && strchr(space, text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *cr_text_word(char **cursor, const char *separators)
{
    char *word = *cursor + strspn(*cursor, separators);
    char *end = word + strcspn(word, separators);
    *cursor = *end ? end + 1 : end;
    *end = '\0';
    return *word ? word : NULL;
}

char *cr_text_field(char **cursor, char delimiter)
{
    char *field = *cursor + (delimiter == ' ' ? strspn(*cursor, " \t") : 0), *at = field, *kept = field;
    if (!*at)
        return NULL;
    for (bool quoted = false; *at && (quoted || !(*at == delimiter || (delimiter == ' ' && *at == '\t')));
         at++)
        if (*at == '"')
            quoted = !quoted;
        else
            *kept++ = *at;
    *cursor = *at ? at + 1 : at;
    *kept = '\0';
    return cr_text_trim(field);
}

bool cr_text_has_decimal_comma(const char *line)
{
    static const char separators[] = " \t;\"";
    int fields = 0;
    bool found = false;
    while (*(line += strspn(line, separators))) {
        int length = (int)strcspn(line, separators), whole = (int)strspn(line, "+-0123456789");
        int fraction = whole && line[whole] == ',' ? (int)strspn(line + whole + 1, "0123456789eE+-") : 0;
        found |= fraction && (whole + 1 + fraction == length || line[length] == '"');
        fields++;
        line += length;
    }
    return found && fields > 1;
}

size_t cr_text_before_comment(const char *line, const char *marks)
{
    static const char *const errors[] = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"};
    size_t length = strcspn(line, marks);
    for (size_t k = 0; line[length] && k < sizeof errors / sizeof *errors; k++)
        if (strncmp(line + length, errors[k], strlen(errors[k])) == 0)
            return strlen(line);
    return length;
}

/* Reads to the end, since a pipe has no size. */
static cr_status read_stream(cr_arena *arena, FILE *file, char **bytes, size_t *size, cr_error *err)
{
    struct stat about;
    size_t room = fstat(fileno(file), &about) == 0 && about.st_size > 0 ? (size_t)about.st_size + 2 : 4096;
    for (*size = 0, *bytes = NULL;; room *= 2) {
        char *larger = CR_NEW(arena, char, room);
        if (!larger)
            return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory: %.1f MB needed", room / 1e6);
        if (*size)
            memcpy(larger, *bytes, *size);
        *bytes = larger;
        *size += fread(larger + *size, 1, room - 1 - *size, file);
        if (ferror(file))
            return cr_error_set(err, CR_ERR_IO, "%s", strerror(errno));
        if (feof(file))
            return CR_OK;
    }
}

cr_status cr_text_read_file(cr_arena *arena, const char *path, char **bytes, size_t *size, cr_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return cr_error_set(err, CR_ERR_IO, "%s: %s", path, strerror(errno));
    cr_status status = read_stream(arena, file, bytes, size, err);
    fclose(file);
    if (status != CR_OK)
        cr_error_prefix(err, "%s", path);
    return status;
}

/* Keeps ASCII, which is all that numbers and flags need, and marks the rest. */
static size_t narrow_utf16(char *bytes, size_t size)
{
    size_t low = bytes[0] == '\xFF' ? 0 : 1;
    size_t length = 0;
    for (size_t at = 2; at + 1 < size; at += 2) {
        bool ascii = bytes[at + 1 - low] == 0 && (unsigned char)bytes[at + low] < 0x80;
        bytes[length++] = (char)(ascii ? bytes[at + low] : '?');
    }
    bytes[length] = '\0';
    return length;
}

cr_status cr_lines_open(cr_arena *arena, const char *path, cr_lines *lines, cr_error *err)
{
    char *bytes = NULL;
    size_t size = 0;
    CR_TRY(cr_text_read_file(arena, path, &bytes, &size, err));
    if (strncmp(bytes, "\xFF\xFE", 2) == 0 || strncmp(bytes, "\xFE\xFF", 2) == 0)
        size = narrow_utf16(bytes, size);
    if (strlen(bytes) != size)
        return cr_error_set(err, CR_ERR_INPUT, "%s: not a text file (byte %zu is zero)", path, strlen(bytes));
    *lines =
        (cr_lines){.next = bytes + (strncmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0), .end = bytes + size};
    return CR_OK;
}

char *cr_lines_next(cr_lines *lines)
{
    if (lines->next >= lines->end)
        return NULL;
    char *line = lines->next;
    char *end = line + strcspn(line, "\r\n");
    lines->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
    *end = '\0';
    lines->number++;
    return cr_text_trim(line);
}
