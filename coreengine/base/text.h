/* Reading text that people type or that other programs save: numbers, whole files and lines. */
#pragma once

#include "coreengine/base/arena.h"

#include <stdint.h>

typedef struct {
    int count;
    const char **items;
} cr_words;

/* True if all of `word` is such a number. Neither depends on the locale. */
bool cr_text_to_double(const char *word, double *out);
bool cr_text_to_integer(const char *word, int64_t min, int64_t max, int64_t *out);

/* A string in the arena; NULL if there is no memory. */
char *cr_text_format(cr_arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

char *cr_text_trim(char *text); /* cuts white space from both ends, in place */

/* Cuts the next word off *cursor, in place. Runs of `separators` count as one. NULL at the end. */
char *cr_text_word(char **cursor, const char *separators);

/* Cuts the next field of a CSV row off *cursor, in place, without its quotes and padding. It may be empty,
 * unless the delimiter is a space, which stands for any run of white space. NULL at the end. */
char *cr_text_field(char **cursor, char delimiter);

/* Whether a row that is separated by something else has a field such as 12,5 or "1,250.5". */
bool cr_text_has_decimal_comma(const char *line);

/* The length of a line without the comment that one of `marks` begins. A spreadsheet's #N/A begins none. */
size_t cr_text_before_comment(const char *line, const char *marks);

/* A file's bytes, with a NUL after them. */
cr_status cr_text_read_file(cr_arena *arena, const char *path, char **bytes, size_t *size, cr_error *err);

typedef struct {
    char *next, *end;
    int64_t number; /* of the line last returned, from 1 */
} cr_lines;

/* Takes UTF-8 with or without a byte order mark and UTF-16 with one, and LF, CR LF or CR. */
cr_status cr_lines_open(cr_arena *arena, const char *path, cr_lines *lines, cr_error *err);
char *cr_lines_next(cr_lines *lines); /* trimmed; NULL at the end */
