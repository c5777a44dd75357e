/* Splits VERBATIM text into the C preprocessor's tokens. */
#include "nmodl_out/verbatim/verbatim.h"

enum { MAX_TOKENS = 3000000 }; /* made for one file, by all passes together */

static vb_word *find_word(const vb_unit *unit, const char *text, size_t length)
{
    vb_word *word = unit->buckets[nm_hash(NM_HASH_SEED, text, length) % VB_BUCKETS];
    while (word && !nm_is_word(text, length, word->text))
        word = word->chain;
    return word;
}

vb_word *vb_find(const vb_unit *unit, const char *text)
{
    return find_word(unit, text, strlen(text));
}

vb_word *vb_intern(vb_unit *unit, const char *text, size_t length)
{
    vb_word *word = find_word(unit, text, length);
    if (word)
        return word;
    vb_word **bucket = &unit->buckets[nm_hash(NM_HASH_SEED, text, length) % VB_BUCKETS];
    word = NM_NEW(unit->context, vb_word, 1);
    word->text = nm_copy(unit->context, text, length);
    word->chain = *bucket;
    *bucket = word;
    return word;
}

void vb_add(vb_unit *unit, vb_tokens *tokens, const vb_token *token)
{
    if (++unit->token_count > MAX_TOKENS)
        nm_fail(unit->context, NMODL_UNSUPPORTED, token->at,
                "the VERBATIM code is too long once its macros are expanded; shorten it");
    if (tokens->count == tokens->capacity) {
        tokens->capacity = tokens->capacity ? 2 * tokens->capacity : 4;
        vb_token *items = NM_NEW(unit->context, vb_token, tokens->capacity);
        if (tokens->count)
            memcpy(items, tokens->items, (size_t)tokens->count * sizeof *items);
        tokens->items = items;
    }
    tokens->items[tokens->count++] = *token;
}

const vb_token *vb_at(const vb_tokens *tokens, int k)
{
    static const vb_word nothing = {.text = ""};
    static const vb_token end = {.kind = VB_END, .word = (vb_word *)&nothing};
    return k >= 0 && k < tokens->count ? &tokens->items[k] : &end;
}

bool vb_is_any(const vb_token *token, const char *words)
{
    const char *text = token->word->text;
    size_t length = strlen(text);
    for (const char *word = words; *word; word += strspn(word, " ")) {
        size_t span = strcspn(word, " ");
        if (span == length && memcmp(word, text, length) == 0)
            return true;
        word += span;
    }
    return false;
}

int vb_closing(const vb_tokens *tokens, int k)
{
    for (int depth = 0; k < tokens->count; k++) {
        const vb_token *token = &tokens->items[k];
        char mark = token->kind == VB_MARK ? token->word->text[0] : ' ';
        depth += (mark == '(' || mark == '[' || mark == '{') - (mark == ')' || mark == ']' || mark == '}');
        if (depth <= 0)
            return k;
    }
    return tokens->count;
}

int vb_skip_group(const vb_unit *unit, const vb_tokens *tokens, int k)
{
    int close = vb_closing(tokens, k);
    nm_spend(unit->context, close - k, vb_at(tokens, k)->at);
    return close;
}

static bool is_name_character(char c)
{
    return nm_is_digit(c) || c == '_' || nm_is_letter(c);
}

static size_t number_length(const char *text)
{
    size_t length = 1;
    while (is_name_character(text[length]) || text[length] == '.' ||
           ((text[length] == '+' || text[length] == '-') && strchr("eEpP", text[length - 1])))
        length++;
    return length;
}

/* The length of a string or character literal; 0 if the line ends first. */
static size_t string_length(const char *text)
{
    for (size_t k = 1; text[k] && text[k] != '\n'; k++) {
        if (text[k] == text[0])
            return k + 1;
        if (text[k] == '\\' && text[k + 1])
            k++;
    }
    return 0;
}

/* The length of a punctuator; 0 if C has none such. */
static size_t mark_length(const char *text)
{
    static const char *const long_marks[] = {"<<=", ">>=", "...", "->", "++", "--", "<<", ">>",
                                             "<=",  ">=",  "==",  "!=", "&&", "||", "+=", "-=",
                                             "*=",  "/=",  "%=",  "&=", "|=", "^=", "##", "::"};
    for (size_t k = 0; k < sizeof long_marks / sizeof *long_marks; k++)
        if (text[0] == long_marks[k][0] && strncmp(text, long_marks[k], strlen(long_marks[k])) == 0)
            return strlen(long_marks[k]);
    return strchr("()[]{};:,.?~!%^&*-+=|<>/#", text[0]) ? 1 : 0;
}

static size_t read_token(const char *text, vb_token *token)
{
    size_t length = 0;
    if (nm_is_digit(text[0]) || (text[0] == '.' && nm_is_digit(text[1]))) {
        token->kind = VB_NUMBER;
        length = number_length(text);
    } else if (is_name_character(text[0])) {
        token->kind = VB_NAME;
        while (is_name_character(text[length]))
            length++;
    } else if (text[0] == '"' || text[0] == '\'') {
        token->kind = VB_STRING;
        length = string_length(text);
    } else {
        token->kind = VB_MARK;
        length = mark_length(text);
    }
    if (length)
        return length;
    token->fault = "this character has no place in C, or opens a string that is not closed";
    return 1;
}

/* Joins lines that end in a backslash. origin[k] is where the kth byte of the result was. */
static char *splice_lines(nm_context *context, const char *text, int **origin)
{
    size_t length = strlen(text), used = 0;
    char *spliced = NM_NEW(context, char, length + 1);
    *origin = NM_NEW(context, int, length + 1);
    for (size_t k = 0; k < length; k++) {
        if (text[k] == '\\' && text[k + 1] == '\n') {
            k++;
            continue;
        }
        (*origin)[used] = (int)k;
        spliced[used++] = text[k];
    }
    return spliced;
}

/* The length of the white space or comment at `text`; 0 if there is none, or the comment is not closed. */
static size_t blank_length(const char *text)
{
    if (text[0] == '/' && text[1] == '/')
        return strcspn(text, "\n");
    if (text[0] == '/' && text[1] == '*') {
        const char *end = strstr(text + 2, "*/");
        return end ? (size_t)(end - text) + 2 : 0;
    }
    return strchr(" \t\n\r\f\v", text[0]) ? 1 : 0;
}

vb_tokens vb_scan(vb_unit *unit, const char *text, nm_position at)
{
    int *origin;
    const char *spliced = splice_lines(unit->context, text, &origin);
    vb_tokens tokens = {0};
    vb_token token = {.starts_line = true};
    for (const char *next = spliced; *next;) {
        size_t length = blank_length(next);
        if (length) {
            token.starts_line |= *next == '\n';
            token.spaced = true;
            next += length;
            continue;
        }
        length = read_token(next, &token);
        token.word = vb_intern(unit, next, length);
        token.at = (nm_position){at.source, at.offset + origin[next - spliced]};
        if (next[0] == '/' && next[1] == '*') {
            token.fault = "this C comment is not closed before ENDVERBATIM; close it";
            length = strlen(next);
        }
        vb_add(unit, &tokens, &token);
        token = (vb_token){0};
        next += length;
    }
    return tokens;
}

void vb_add_text(vb_unit *unit, vb_tokens *tokens, const char *text, nm_position at)
{
    vb_tokens made = vb_scan(unit, text, at);
    for (int k = 0; k < made.count; k++) {
        made.items[k].at = at;
        vb_add(unit, tokens, &made.items[k]);
    }
}
