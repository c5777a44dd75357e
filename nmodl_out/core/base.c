/* The arena, lists, text, error messages and number conversions of base.h. */
#include "nmodl_out/core/base.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_COLUMNS = 160, NUMBER_BYTES = 512 };

/* AddressSanitizer sees an overrun only if each piece is an allocation of its own. */
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
enum { CHUNK_BYTES = 1 };
#else
enum { CHUNK_BYTES = 64 << 10 };
#endif

struct nm_chunk {
    struct nm_chunk *next;
    size_t used, size;
    max_align_t items[];
};

void *nm_alloc(nm_context *context, size_t bytes)
{
    const nm_position nowhere = {0};
    if (bytes > NM_MAX_MEMORY - context->bytes)
        nm_fail(context, NMODL_UNSUPPORTED, nowhere,
                "translating it takes more than %d MB; split the mechanism or shorten its arrays",
                NM_MAX_MEMORY >> 20);
    bytes = (bytes + sizeof(max_align_t) - 1) / sizeof(max_align_t) * sizeof(max_align_t);
    struct nm_chunk *chunk = context->chunks;
    if (!chunk || bytes > chunk->size - chunk->used) {
        size_t size = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
        chunk = malloc(sizeof *chunk + size); /* clearing it all would fault in pages that stay unused */
        if (!chunk)
            nm_fail(context, NMODL_NO_MEMORY, nowhere, "not enough memory to translate it");
        *chunk = (struct nm_chunk){.next = context->chunks, .size = size};
        context->chunks = chunk;
    }
    void *memory = (char *)chunk->items + chunk->used;
    chunk->used += bytes;
    context->bytes += bytes;
    return memset(memory, 0, bytes);
}

void nm_release(nm_context *context)
{
    while (context->chunks) {
        struct nm_chunk *next = context->chunks->next;
        free(context->chunks);
        context->chunks = next;
    }
}

char *nm_copy(nm_context *context, const char *text, size_t length)
{
    return memcpy(nm_alloc(context, length + 1), text, length);
}

char *nm_format(nm_context *context, const char *format, ...)
{
    nm_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    nm_append_list(context, &text, format, arguments);
    va_end(arguments);
    return text.data;
}

void nm_push(nm_context *context, nm_list *list, const void *item)
{
    if (list->count == list->capacity) {
        int capacity = list->capacity ? 2 * list->capacity : 4;
        void **items = NM_NEW(context, void *, capacity);
        for (int k = 0; k < list->count; k++)
            items[k] = list->items[k];
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = (void *)item;
}

int nm_find(const nm_list *list, const void *item)
{
    for (int k = 0; k < list->count; k++)
        if (list->items[k] == item)
            return k;
    return -1;
}

void nm_push_once(nm_context *context, nm_list *list, const void *item)
{
    nm_spend(context, list->count / 16, (nm_position){0});
    if (nm_find(list, item) < 0)
        nm_push(context, list, item);
}

void nm_append_list(nm_context *context, nm_text *text, const char *format, va_list arguments)
{
    char line[256]; /* most pieces fit, and are then formatted once */
    va_list again;
    va_copy(again, arguments);
    size_t length = (size_t)vsnprintf(line, sizeof line, format, again);
    va_end(again);
    if (!text->data || text->length + length >= text->capacity) {
        size_t capacity = 2 * text->length + length + 1;
        char *data = nm_alloc(context, capacity);
        if (text->data)
            memcpy(data, text->data, text->length);
        text->data = data;
        text->capacity = capacity;
    }
    if (length < sizeof line)
        memcpy(text->data + text->length, line, length + 1);
    else
        (void)vsnprintf(text->data + text->length, length + 1, format, arguments);
    text->length += length;
}

void nm_append(nm_context *context, nm_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    nm_append_list(context, text, format, arguments);
    va_end(arguments);
}

unsigned nm_hash(unsigned seed, const char *text, size_t length)
{
    for (size_t k = 0; k < length; k++)
        seed = (seed ^ (unsigned char)text[k]) * 16777619U;
    return seed;
}

bool nm_is_word(const char *text, size_t length, const char *word)
{
    return strncmp(word, text, length) == 0 && !word[length];
}

bool nm_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool nm_is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

int nm_line_number(nm_position at)
{
    const char *cursor = at.source->text, *end = cursor + at.offset;
    int line = 1;
    for (; (cursor = memchr(cursor, '\n', (size_t)(end - cursor))); cursor++)
        line++;
    return line;
}

/* Copies the part of the line around `at`, printable only, and returns the column of `at` in the line. */
static int excerpt(nm_position at, char shown[SHOWN_COLUMNS + 1], int *caret)
{
    const char *text = at.source->text;
    int start = at.offset;
    while (start > 0 && text[start - 1] != '\n')
        start--;
    int column = at.offset - start;
    *caret = column < SHOWN_COLUMNS - 20 ? column : SHOWN_COLUMNS / 2;
    const char *from = text + at.offset - *caret;
    int length = 0;
    for (; length < SHOWN_COLUMNS && from[length] && from[length] != '\n'; length++) {
        unsigned char c = (unsigned char)from[length];
        shown[length] = (char)(c < ' ' ? ' ' : c > '~' ? '?' : c);
    }
    shown[length] = '\0';
    return column + 1;
}

_Noreturn void nm_fail(nm_context *context, nmodl_status status, nm_position at, const char *format, ...)
{
    char cause[360], shown[SHOWN_COLUMNS + 1];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    char *message = context->error.message;
    size_t size = sizeof context->error.message;
    if (at.source) {
        int caret, column = excerpt(at, shown, &caret);
        (void)snprintf(message, size, "%.300s:%d:%d: %s\n    %s\n    %*s^", at.source->path,
                       nm_line_number(at), column, cause, shown, caret, "");
    } else {
        (void)snprintf(message, size, "%.300s: %s", context->path, cause);
    }
    context->status = status;
    longjmp(context->escape, 1);
}

void nm_spend(nm_context *context, long work, nm_position at)
{
    context->work += work;
    if (context->work > NM_MAX_WORK)
        nm_fail(context, NMODL_UNSUPPORTED, at,
                "the code is too large once loops are unrolled and calls followed; split the mechanism");
}

double nm_read_number(const char *text, size_t length)
{
    const char *point = localeconv()->decimal_point;
    char local[2 * NUMBER_BYTES];
    size_t used = 0;
    for (size_t k = 0; k < length && used < NUMBER_BYTES; k++) {
        if (text[k] == '.')
            used += (size_t)snprintf(local + used, NUMBER_BYTES, "%.8s", point);
        else
            local[used++] = text[k];
    }
    local[used] = '\0';
    return strtod(local, NULL);
}

static double print_and_read(char digits[NUMBER_BYTES], int precision, double value)
{
    (void)snprintf(digits, NUMBER_BYTES, "%.*g", precision, value);
    return strtod(digits, NULL);
}

const char *nm_spell_number(nm_context *context, double value)
{
    if (isnan(value))
        return "CR_NAN";
    if (isinf(value))
        return value > 0 ? "CR_INFINITY" : "-CR_INFINITY";
    char digits[NUMBER_BYTES];
    int precision = 15;
    while (print_and_read(digits, precision, value) != value && precision < 17)
        precision++;
    const char *point = localeconv()->decimal_point;
    const char *found = strstr(digits, point);
    if (found)
        return nm_format(context, "%.*s.%s", (int)(found - digits), digits, found + strlen(point));
    return nm_format(context, "%s%s", digits, strchr(digits, 'e') ? "" : ".0");
}

double nm_round_as_nocmodl(double value)
{
    char digits[NUMBER_BYTES];
    return print_and_read(digits, 6, value);
}
