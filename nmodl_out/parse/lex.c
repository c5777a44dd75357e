/* The lexer: bytes in, one token at a time out, following INCLUDEs. It runs on the parser's demand, because
 * only the parser knows whether round brackets hold a unit, which is not split into tokens. */
#include "nmodl_out/parse/parser.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char keywords[] =
    " AFTER ARTIFICIAL_CELL ASSIGNED BBCOREPOINTER BEFORE BREAKPOINT BY CHARGE COMPARTMENT CONDUCTANCE "
    "CONSERVE"
    " CONSTANT CONSTRUCTOR DEFINE DEPEND DERIVATIVE DESTRUCTOR DISCRETE ELECTRODE_CURRENT ELSE EQUATION"
    " EXTERNAL FOR_NETCONS FROM FUNCTION FUNCTION_TABLE GLOBAL IF INCLUDE INDEPENDENT INITIAL INT KINETIC LAG"
    " LINEAR LOCAL LONGITUDINAL_DIFFUSION METHOD MUTEXLOCK MUTEXUNLOCK NET_RECEIVE NEURON NONLINEAR"
    " NONSPECIFIC_CURRENT PARAMETER POINTER POINT_PROCESS PROCEDURE PROTECT RANDOM RANGE READ SOLVE SOLVEFOR"
    " START STATE STEADYSTATE STEP SUFFIX SWEEP TABLE THREADSAFE TO UNITS USEION VALENCE WATCH WHILE WITH"
    " WRITE else if while ";

static const char *const long_punctuation[] = {"<->", "<=", ">=", "==", "!=", "&&", "||", "~+"};

static bool is_keyword(const char *text, size_t length)
{
    char padded[32];
    if (length + 3 > sizeof padded)
        return false;
    (void)snprintf(padded, sizeof padded, " %.*s ", (int)length, text);
    return strstr(keywords, padded) != NULL;
}

/* Drops a byte order mark, ends the text at ^Z or ^D as nocmodl does, and turns all line ends into \n. */
void nm_open_text(nm_parser *parser, const char *text, size_t length, const char *path)
{
    nm_source *source = NM_NEW(parser->context, nm_source, 1);
    char *clean = nm_alloc(parser->context, length + 2);
    size_t used = 0;
    size_t k = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    for (; k < length && text[k] != 26 && text[k] != 4; k++) {
        if (text[k] == '\r' && k + 1 < length && text[k + 1] == '\n')
            continue;
        clean[used++] = (char)(text[k] == '\r' ? '\n' : text[k] ? text[k] : '\x7f');
    }
    if (!used || clean[used - 1] != '\n')
        clean[used] = '\n';
    *source = (nm_source){nm_copy(parser->context, path, strlen(path)), clean};
    parser->cursor = (nm_position){source, 0};
}

static bool is_file(char *path, size_t size, const char *folder, int length, const char *step,
                    const char *name)
{
    struct stat facts;
    return (size_t)snprintf(path, size, "%.*s%s%s", length, folder, step, name) < size &&
           stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

bool nmodl_find_include(const char *from, const char *name, char *path, size_t size)
{
    int length = strrchr(from, '/') ? (int)(strrchr(from, '/') - from) + 1 : 0;
    if (name[0] == '/')
        return is_file(path, size, "", 0, "", name);
    if (is_file(path, size, from, length, "", name) || is_file(path, size, from, length, "../", name))
        return true;
    for (const char *folders = getenv("MODL_INCLUDE"); folders && *folders; folders += *folders == ':') {
        length = (int)strcspn(folders, ":");
        if (length && is_file(path, size, folders, length, "/", name))
            return true;
        folders += length;
    }
    return false;
}

void nm_open_include(nm_parser *parser)
{
    nm_context *context = parser->context;
    nm_position at = parser->token.at;
    if (!parser->read_includes)
        nm_fail(context, NMODL_UNSUPPORTED, at, "INCLUDE cannot be followed here; paste the file's text in");
    if (++parser->include_count > NM_MAX_INCLUDES)
        nm_fail(context, NMODL_UNSUPPORTED, at, "more than %d INCLUDEs; does a file include itself?",
                NM_MAX_INCLUDES);
    struct stat facts;
    const char *name = nm_copy(context, parser->token.text, parser->token.length);
    char *path = nm_alloc(context, PATH_MAX);
    if (!nmodl_find_include(at.source->path, name, path, PATH_MAX) || stat(path, &facts) != 0)
        nm_fail(context, NMODL_INVALID, at, "%s was not found; put it beside the file that includes it",
                name);
    parser->included_bytes += (size_t)facts.st_size;
    if (parser->included_bytes > NM_MAX_TEXT)
        nm_fail(context, NMODL_UNSUPPORTED, at, "the included files exceed %d MB", NM_MAX_TEXT >> 20);

    char *text = nm_alloc(context, (size_t)facts.st_size + 1);
    FILE *file = fopen(path, "rb");
    size_t length = file ? fread(text, 1, (size_t)facts.st_size, file) : 0;
    if (!file || fclose(file) != 0 || length != (size_t)facts.st_size)
        nm_fail(context, NMODL_INVALID, at, "%s cannot be read; check its permissions", path);
    parser->resumes[parser->include_depth++] = parser->cursor;
    nm_open_text(parser, text, length, path);
    nm_advance(parser);
}

static const char *here(const nm_parser *parser)
{
    return parser->cursor.source->text + parser->cursor.offset;
}

static void move_to(nm_parser *parser, const char *position)
{
    parser->cursor.offset = (int)(position - parser->cursor.source->text);
}

static const char *next_line(const char *text)
{
    text += strcspn(text, "\n");
    return *text ? text + 1 : text;
}

static void skip_blanks(nm_parser *parser)
{
    for (;;) {
        const char *text = here(parser);
        if (*text == ':' || *text == '?')
            move_to(parser, next_line(text));
        else if (*text && strchr(" \t\n\f\v", *text))
            parser->cursor.offset++;
        else if (!*text && parser->include_depth)
            parser->cursor = parser->resumes[--parser->include_depth];
        else
            return;
    }
}

/* Moves past the line whose first word is `closer`, and returns where that line begins. */
static const char *skip_until(nm_parser *parser, const char *closer)
{
    size_t length = strlen(closer);
    for (const char *line = here(parser); *line; line = next_line(line)) {
        const char *word = line + strspn(line, " \t");
        if (strncmp(word, closer, length) == 0 && !nm_is_letter(word[length])) {
            move_to(parser, next_line(word));
            return line;
        }
    }
    nm_fail(parser->context, NMODL_INVALID, parser->token.at, "this block has no end; begin a line with %s",
            closer);
}

static void lex_number(nm_parser *parser)
{
    nm_token *token = &parser->token;
    const char *end = token->text + strspn(token->text, "0123456789");
    token->kind = TK_INTEGER;
    if (*end == '.') {
        end += 1 + strspn(end + 1, "0123456789");
        token->kind = TK_REAL;
    }
    if (*end == 'e' || *end == 'E') {
        const char *digits = end + 1 + (end[1] == '+' || end[1] == '-');
        if (nm_is_digit(*digits)) {
            end = digits + strspn(digits, "0123456789");
            token->kind = TK_REAL;
        }
    }
    token->length = (size_t)(end - token->text);
    if (token->length > NM_MAX_NAME)
        nm_fail(parser->context, NMODL_UNSUPPORTED, token->at, "a number of more than %d digits",
                NM_MAX_NAME);
    token->value = nm_read_number(token->text, token->length);
    move_to(parser, end);
}

static void lex_name(nm_parser *parser)
{
    nm_token *token = &parser->token;
    token->symbol = nm_intern(parser->module, token->text, token->length, token->at);
    token->primes = (int)strspn(here(parser), "'");
    token->kind = token->primes ? TK_PRIME : TK_NAME;
    parser->cursor.offset += token->primes;
    if (token->symbol->flags & NM_DEFINE) {
        token->kind = TK_INTEGER;
        token->value = token->symbol->value;
    }
}

/* Returns false if the word only begins something to be skipped. */
static bool lex_word(nm_parser *parser)
{
    nm_token *token = &parser->token;
    const char *text = token->text;
    size_t length = 1;
    while (nm_is_letter(text[length]) || nm_is_digit(text[length]) || text[length] == '_')
        length++;
    if (length > NM_MAX_NAME)
        nm_fail(parser->context, NMODL_UNSUPPORTED, token->at, "a name of more than %d letters", NM_MAX_NAME);
    token->length = length;
    move_to(parser, text + length);

    if (nm_is_word(text, length, "COMMENT")) {
        skip_until(parser, "ENDCOMMENT");
    } else if (nm_is_word(text, length, "TITLE")) {
        move_to(parser, next_line(text));
    } else if (nm_is_word(text, length, "REPRESENTS")) {
        const char *id = here(parser) + strspn(here(parser), " \t");
        move_to(parser, id + strcspn(id, " \t\n}"));
    } else if (nm_is_word(text, length, "VERBATIM")) {
        token->kind = TK_VERBATIM;
        token->text = here(parser);
        token->length = (size_t)(skip_until(parser, "ENDVERBATIM") - token->text);
    } else if (is_keyword(text, length)) {
        token->kind = TK_KEYWORD;
    } else if (!nm_is_word(text, length, "UNITSON") && !nm_is_word(text, length, "UNITSOFF")) {
        lex_name(parser);
    }
    return token->kind != TK_END;
}

static void lex_string(nm_parser *parser)
{
    nm_token *token = &parser->token;
    const char *end = strchr(++token->text, '"');
    if (!end)
        nm_fail(parser->context, NMODL_INVALID, token->at, "this string has no closing quote");
    token->kind = TK_STRING;
    token->length = (size_t)(end - token->text);
    move_to(parser, end + 1);
}

static void lex_punctuation(nm_parser *parser)
{
    nm_token *token = &parser->token;
    if (*token->text < '!' || *token->text > '~')
        nm_fail(parser->context, NMODL_INVALID, token->at,
                "the byte 0x%02x may appear only in comments; save the file as ASCII or UTF-8 and retype it",
                (unsigned char)*token->text);
    token->kind = TK_PUNCTUATION;
    token->length = 1;
    for (size_t k = 0; k < sizeof long_punctuation / sizeof *long_punctuation; k++)
        if (strncmp(token->text, long_punctuation[k], strlen(long_punctuation[k])) == 0)
            token->length = strlen(long_punctuation[k]);
    move_to(parser, token->text + token->length);
}

void nm_advance(nm_parser *parser)
{
    const char *text;
    do {
        skip_blanks(parser);
        text = here(parser);
        parser->token = (nm_token){.kind = TK_END, .at = parser->cursor, .text = text};
    } while (nm_is_letter(*text) && !lex_word(parser));

    if (!*text)
        parser->token.at.offset--;
    else if (nm_is_digit(*text) || (*text == '.' && nm_is_digit(text[1])))
        lex_number(parser);
    else if (*text == '"')
        lex_string(parser);
    else if (!nm_is_letter(*text))
        lex_punctuation(parser);
}

bool nm_at(const nm_parser *parser, const char *word)
{
    const nm_token *token = &parser->token;
    return (token->kind == TK_KEYWORD || token->kind == TK_PUNCTUATION) &&
           nm_is_word(token->text, token->length, word);
}

bool nm_accept(nm_parser *parser, const char *word)
{
    bool found = nm_at(parser, word);
    if (found)
        nm_advance(parser);
    return found;
}

_Noreturn void nm_unexpected(nm_parser *parser, const char *wanted)
{
    const nm_token *token = &parser->token;
    const char *found = token->kind == TK_END        ? "the end of the file"
                        : token->kind == TK_VERBATIM ? "VERBATIM"
                        : token->kind == TK_STRING
                            ? "a string"
                            : nm_format(parser->context, "'%.*s'", (int)token->length, token->text);
    nm_fail(parser->context, NMODL_INVALID, token->at, "expected %s, found %s", wanted, found);
}

void nm_expect(nm_parser *parser, const char *word)
{
    if (!nm_accept(parser, word))
        nm_unexpected(parser, nm_format(parser->context, "'%s'", word));
}

nm_symbol *nm_expect_name(nm_parser *parser)
{
    if (parser->token.kind != TK_NAME)
        nm_unexpected(parser, "a name");
    nm_symbol *symbol = parser->token.symbol;
    nm_advance(parser);
    return symbol;
}

int nm_expect_count(nm_parser *parser)
{
    double count = parser->token.value;
    if (parser->token.kind != TK_INTEGER)
        nm_unexpected(parser, "a whole number");
    if (count < 1 || count > NM_MAX_LENGTH)
        nm_fail(parser->context, count < 1 ? NMODL_INVALID : NMODL_UNSUPPORTED, parser->token.at,
                "this must be from 1 to %d", NM_MAX_LENGTH);
    nm_advance(parser);
    return (int)count;
}

const char *nm_accept_unit(nm_parser *parser)
{
    if (!nm_at(parser, "("))
        return NULL;
    const char *text = here(parser);
    size_t length = strcspn(text, ")\n");
    if (text[length] != ')')
        nm_fail(parser->context, NMODL_INVALID, parser->token.at, "this unit needs a ')' on the same line");
    move_to(parser, text + length + 1);
    nm_advance(parser);
    return nm_copy(parser->context, text, length);
}
