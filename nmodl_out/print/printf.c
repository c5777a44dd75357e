/* Prints a call of printf. The format is parsed and rebuilt, so that it matches its arguments and cannot
 * become code. */
#include "nmodl_out/core/program.h"

#include <string.h>

enum { MAX_DIGITS = 3 }; /* of a width or a precision */

static void put_escaped(nm_context *context, nm_text *text, char c)
{
    if (c == '\n')
        nm_append(context, text, "\\n");
    else if (c >= ' ' && c <= '~' && !strchr("\"\\?", c))
        nm_append(context, text, "%c", c);
    else
        nm_append(context, text, "\\%03o", (unsigned char)c);
}

/* Copies one character or escape, and returns what follows it. */
static const char *put_character(nm_context *context, nm_text *text, const char *source)
{
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    if (source[0] != '\\' || !source[1] || source[1] == '%') {
        if (source[0] != '\\')
            put_escaped(context, text, source[0]);
        return source + 1;
    }
    const char *letter = strchr(letters, source[1]);
    if (source[1] != '\n')
        put_escaped(context, text, *(letter ? &meanings[letter - letters] : &source[1]));
    return source + 2;
}

static const char *spell_string(nm_context *context, const char *source)
{
    nm_text text = {0};
    nm_append(context, &text, "\"");
    while (*source)
        source = put_character(context, &text, source);
    nm_append(context, &text, "\"");
    return text.data;
}

static const char *skip_digits(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return text + (digits < MAX_DIGITS ? digits : MAX_DIGITS);
}

/* Copies one conversion and its argument. Every NMODL value is a double, for which NEURON prints nonsense
 * with %d; here it is converted. Returns what follows the conversion, or NULL if that does not fit the
 * argument. */
static const char *put_conversion(nm_writer *writer, nm_text *format, nm_text *arguments, const char *source,
                                  const nm_node *argument)
{
    nm_context *context = writer->context;
    const char *end = skip_digits(source + 1 + strspn(source + 1, "-+ #0"));
    if (*end == '.')
        end = skip_digits(end + 1);
    const char *letter = end + strspn(end, "hlL");
    bool is_string = argument->kind == ND_STRING;
    if (!*letter || !strchr(is_string ? "s" : "aAeEfFgGdiuxXoc", *letter))
        return NULL;
    nm_append(context, format, "%.*s%c", (int)(end - source), source, *letter);
    if (is_string)
        nm_append(context, arguments, ", %s", spell_string(context, argument->text));
    else
        nm_append(context, arguments, ", %s(%s)", strchr("diuxXoc", *letter) ? "cr_whole" : "(double)",
                  nm_spell(writer, argument));
    return letter + 1;
}

const char *nm_spell_printf(nm_writer *writer, const nm_node *call)
{
    nm_context *context = writer->context;
    const nm_node *first = call->items.items[0];
    if (first->kind != ND_STRING)
        nm_fail(context, NMODL_INVALID, first->at, "the first argument of printf must be a string");
    nm_text format = {0}, arguments = {0}, unused = {0};
    int next = 1;
    for (const char *source = first->text; *source;) {
        if (*source != '%') {
            source = put_character(context, &format, source);
            continue;
        }
        const char *after = next < call->items.count
                                ? put_conversion(writer, &format, &arguments, source, call->items.items[next])
                                : NULL;
        if (!after)
            nm_append(context, &format, "%%%%");
        next += after != NULL;
        source = after ? after : source + 1 + (source[1] == '%');
    }
    for (; next < call->items.count; next++) /* they may have effects */
        if (((const nm_node *)call->items.items[next])->kind != ND_STRING)
            nm_append(context, &unused, "(void)(%s), ", nm_spell(writer, call->items.items[next]));
    return nm_format(context, "(%s(double)printf(\"%s\"%s))", unused.data ? unused.data : "",
                     format.data ? format.data : "", arguments.data ? arguments.data : "");
}
