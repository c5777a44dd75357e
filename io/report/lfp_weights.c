#include "io/report/lfp_weights.h"

#include "coreengine/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char separators[] = " \t,;\"";

static int by_compartment(const void *left, const void *right)
{
    const cr_lfp_row *a = left, *b = right;
    if (a->gid != b->gid)
        return a->gid < b->gid ? -1 : 1;
    return (a->compartment > b->compartment) - (a->compartment < b->compartment);
}

static bool is_index(double value)
{
    return value >= 0 && value <= INT32_MAX && value == floor(value);
}

/* A header must not put the gid or the compartment elsewhere, as a column of row numbers would. */
static cr_status check_header(const char *header, cr_error *err)
{
    const char *gid = strcasestr(header, "gid"), *compartment = strcasestr(header, "comp");
    bool is_table = strpbrk(header, ",;\t") || !strpbrk(header, ":=");
    if (gid && compartment && is_table &&
        (compartment < gid || strcspn(header, ",;\t") < (size_t)(gid - header)))
        return cr_error_set(err, CR_ERR_INPUT,
                            "the first column must be the gid, and the second the compartment");
    return CR_OK;
}

/* A line of words before the first row. One that goes on with two numbers is a damaged row. */
static cr_status read_heading(char *line, cr_error *err)
{
    CR_TRY(check_header(line, err));
    const char *first = cr_text_word(&line, separators);
    int words = 0, numbers = 0;
    for (const char *word; (word = cr_text_word(&line, separators)); words++)
        numbers += cr_text_to_double(word, &(double){0});
    return numbers < 2 || numbers < words ? CR_OK
                                          : cr_error_set(err, CR_ERR_INPUT, "'%.40s' is not a number", first);
}

/* The line's numbers go to *numbers, which moves past them. */
static cr_status read_line(char *line, double **numbers, cr_lfp_weights *matrix, cr_error *err)
{
    double *row = *numbers;
    int32_t count = 0;
    line[cr_text_before_comment(line, "#")] = '\0';
    char first = line[strspn(line, separators)];
    if (first && !matrix->count && !strchr("0123456789+-.", first))
        return read_heading(line, err);
    if (cr_text_has_decimal_comma(line))
        return cr_error_set(err, CR_ERR_INPUT, "there is a comma in a number; write 0.5, not 0,5");
    for (char *word; (word = cr_text_word(&line, separators)); count++)
        if (!cr_text_to_double(word, &row[count])) {
            return cr_error_set(err, CR_ERR_INPUT, "'%.40s' is not a number", word);
        } else if (!isfinite(row[count])) {
            return cr_error_set(err, CR_ERR_INPUT, "a number is %g", row[count]);
        }
    if (!count)
        return CR_OK;
    if (count < 3 || !is_index(row[0]) || !is_index(row[1]))
        return cr_error_set(err, CR_ERR_INPUT, "expected a gid, a compartment and a weight per electrode");
    if (matrix->count && count - 2 != matrix->electrodes)
        return cr_error_set(err, CR_ERR_INPUT, "has %d weights, and the lines before it %d", count - 2,
                            matrix->electrodes);
    matrix->electrodes = count - 2;
    matrix->rows[matrix->count++] = (cr_lfp_row){(int32_t)row[0], (int32_t)row[1], row + 2};
    *numbers += count;
    return CR_OK;
}

cr_status cr_lfp_weights_read(cr_arena *arena, const char *path, cr_lfp_weights *matrix, cr_error *err)
{
    cr_lines lines;
    CR_TRY(cr_lines_open(arena, path, &lines, err));
    size_t rows = 1, words = 1;
    for (const char *at = lines.next; at < lines.end; at++) {
        rows += *at == '\n' || *at == '\r';
        words += strchr(separators, *at) || *at == '\n' || *at == '\r';
    }
    double *numbers = CR_NEW(arena, double, words);
    *matrix = (cr_lfp_weights){.rows = CR_NEW(arena, cr_lfp_row, rows)};
    CR_TRY(cr_arena_check(arena, path, err));
    for (char *line; (line = cr_lines_next(&lines));)
        if (read_line(line, &numbers, matrix, err) != CR_OK)
            return cr_error_prefix(err, "%s, line %lld", path, (long long)lines.number);
    qsort(matrix->rows, matrix->count, sizeof *matrix->rows, by_compartment);
    for (size_t k = 1; k < matrix->count; k++)
        if (by_compartment(&matrix->rows[k - 1], &matrix->rows[k]) == 0)
            return cr_error_set(err, CR_ERR_INPUT, "%s: compartment %d of gid %d is there twice", path,
                                matrix->rows[k].compartment, matrix->rows[k].gid);
    return CR_OK;
}

cr_lfp_weights cr_lfp_weights_of(const cr_lfp_weights *matrix, int32_t gid)
{
    size_t low = 0, count = 0;
    for (size_t high = matrix->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (matrix->rows[middle].gid < gid)
            low = middle + 1;
        else
            high = middle;
    }
    while (low + count < matrix->count && matrix->rows[low + count].gid == gid)
        count++;
    return (cr_lfp_weights){matrix->rows + low, count, matrix->electrodes};
}
