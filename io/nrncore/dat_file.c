/* Reads lines, numbers and raw arrays from a .dat file, which is held in memory whole. */
#include "io/nrncore/dat_file.h"

#include "coreengine/base/text.h"
#include "coreengine/model/trim.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

void cr_dat_fail(cr_dat *file, const char *field, const char *format, ...)
{
    if (!cr_dat_ok(file))
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(file->err->message, sizeof file->err->message, format, args);
    va_end(args);
    file->status = file->err->status = CR_ERR_INPUT;
    cr_error_prefix(file->err, "%s: %.200s%s%.200s", file->path, field, file->subject ? " of " : "",
                    file->subject ? file->subject : "");
}

cr_status cr_dat_open(cr_dat *file, const char *directory, const char *name, cr_error *err)
{
    size_t size = 0;
    struct stat about;
    *file = (cr_dat){.err = err};
    file->path = directory ? cr_text_format(&file->arena, "%s/%s", directory, name) : name;
    file->status = cr_arena_check(&file->arena, name, err);
    if (cr_dat_ok(file) && stat(file->path, &about) == 0 && !S_ISREG(about.st_mode))
        file->status = cr_error_set(err, CR_ERR_INPUT, "%s: is not a plain file", file->path);
    if (cr_dat_ok(file))
        file->status = cr_text_read_file(&file->arena, file->path, &file->at, &size, err);
    if (!cr_dat_ok(file))
        return file->status;
    file->end = file->at + size;
    const char *version = cr_dat_line(file, "version");
    file->is_old = strcmp(version, "1.5") == 0;
    if (!file->is_old && strcmp(version, "1.8") != 0)
        cr_dat_fail(file, "version", "is '%.20s', but only 1.8 (NEURON 9.0) and 1.5 (NEURON 8.2) are read",
                    version);
    return file->status;
}

cr_status cr_dat_close(cr_dat *file)
{
    cr_arena_release(&file->arena);
    file->at = file->end = NULL;
    return file->status;
}

void *cr_dat_alloc(cr_dat *file, cr_arena *arena, int64_t count, size_t size)
{
    void *room = cr_dat_ok(file) ? cr_arena_alloc(arena, (size_t)count, size) : NULL;
    if (cr_dat_ok(file))
        file->status = cr_arena_check(arena, file->path, file->err);
    return cr_dat_ok(file) ? room : NULL;
}

char *cr_dat_line(cr_dat *file, const char *field)
{
    static char nothing[1];
    char *line = file->at, *end = cr_dat_ok(file) ? memchr(line, '\n', (size_t)(file->end - line)) : NULL;
    if (!end) {
        cr_dat_fail(file, field, "is missing: the file is truncated");
        return nothing;
    }
    *end = '\0';
    file->at = end + 1;
    return cr_text_trim(line);
}

static const char *next_word(cr_dat *file, char **line, const char *field)
{
    char *own = line ? NULL : cr_dat_line(file, field);
    const char *word = cr_dat_ok(file) ? cr_text_word(line ? line : &own, " \t") : NULL;
    return word ? word : "";
}

int32_t cr_dat_integer(cr_dat *file, char **line, const char *field, int32_t min, int32_t max)
{
    const char *word = next_word(file, line, field);
    int64_t value = 0;
    if (!cr_text_to_integer(word, min, max, &value))
        cr_dat_fail(file, field, "is '%.20s', but must be a whole number from %d to %d", word, min, max);
    return cr_dat_ok(file) ? (int32_t)value : min > 0 ? min : 0;
}

double cr_dat_real(cr_dat *file, char **line, const char *field)
{
    const char *word = next_word(file, line, field);
    double value = 0;
    if (!cr_text_to_double(word, &value))
        cr_dat_fail(file, field, "is '%.30s', not a number", word);
    return value;
}

int32_t cr_dat_count(cr_dat *file, const char *field)
{
    return cr_dat_integer(file, NULL, field, 0, INT32_MAX - 1);
}

void *cr_dat_array(cr_dat *file, cr_arena *arena, const char *field, int64_t count, size_t size)
{
    if (strncmp(cr_dat_line(file, field), "chkpnt ", strlen("chkpnt ")) != 0)
        cr_dat_fail(file, field, "does not begin where the counts before it say: the file is damaged");
    if (cr_dat_ok(file) && count > (file->end - file->at) / (int64_t)size)
        cr_dat_fail(file, field, "should have %lld values, but the file is truncated, or the count is wrong",
                    (long long)count);
    void *values = cr_dat_alloc(file, arena, count, size);
    if (!values)
        return NULL;
    cr_trim_move(values, file->at, (size_t)count * size);
    file->at += (size_t)count * size;
    return values;
}

void cr_dat_expect_end(cr_dat *file)
{
    if (file->at != file->end)
        cr_dat_fail(file, "end", "there are %lld bytes too many", (long long)(file->end - file->at));
}
