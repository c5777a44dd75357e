/* The directives of the C preprocessor: tokens in, the active tokens out, with macros expanded. No header is
 * read: known.c lists what the headers would declare. */
#include "nmodl_out/verbatim/verbatim.h"

#include <stdint.h>
#include <stdlib.h>

typedef struct {
    vb_tokens tokens;
    int next, depth;
    bool failed;
} condition;

static int64_t read_choice(condition *reader);

static bool accept(condition *reader, const char *text)
{
    bool found = vb_is(&reader->tokens, reader->next, text);
    reader->next += found;
    return found;
}

/* unary: ("!" | "-" | "+" | "~") unary | "(" choice ")" | number | name */
static int64_t read_unary(condition *reader)
{
    const vb_token *token = vb_at(&reader->tokens, reader->next++);
    const char *text = token->word->text;
    int64_t value = 0;
    reader->failed |= ++reader->depth > NM_MAX_NESTING || token->fault;
    if (reader->failed)
        return 0;
    if (token->kind == VB_NUMBER) {
        char *end;
        value = strtoll(text, &end, 0);
        reader->failed |= end[strspn(end, "uUlL")] != '\0';
    } else if (token->kind == VB_NAME) {
        value = strcmp(text, "true") == 0;
    } else if (vb_is_any(token, "! - + ~")) {
        value = read_unary(reader);
        value = *text == '!'   ? !value
                : *text == '~' ? ~value
                : *text == '-' ? (int64_t) - (uint64_t)value
                               : value;
    } else if (*text == '(') {
        value = read_choice(reader);
        reader->failed |= !accept(reader, ")");
    } else {
        reader->failed = true;
    }
    reader->depth--;
    return value;
}

static int64_t compare(const char *mark, int64_t a, int64_t b)
{
    if (mark[0] == '=' || mark[0] == '!')
        return (a == b) == (mark[0] == '=');
    return (mark[1] == '=' && a == b) || (mark[0] == '<' ? a < b : a > b);
}

static int64_t apply(const char *mark, int64_t a, int64_t b)
{
    bool doubled = mark[1] == mark[0];
    switch (mark[0]) {
    case '|':
        return doubled ? a || b : a | b;
    case '&':
        return doubled ? a && b : a & b;
    case '^':
        return a ^ b;
    case '+':
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case '-':
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case '*':
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case '/':
        return b == -1 ? (int64_t) - (uint64_t)a : b ? a / b : 0;
    case '%':
        return b == -1 || b == 0 ? 0 : a % b;
    case '<':
        return doubled ? (int64_t)((uint64_t)a << (b & 63)) : compare(mark, a, b);
    case '>':
        return doubled ? a >> (b & 63) : compare(mark, a, b);
    default:
        return compare(mark, a, b);
    }
}

/* binary: operands of the next level, joined by this level's operators */
static int64_t read_binary(condition *reader, size_t level)
{
    static const char *const operators[] = {"||",    "&&",        "|",     "^",   "&",
                                            "== !=", "< > <= >=", "<< >>", "+ -", "* / %"};
    if (level == sizeof operators / sizeof *operators)
        return read_unary(reader);
    int64_t value = read_binary(reader, level + 1);
    while (!reader->failed && vb_is_any(vb_at(&reader->tokens, reader->next), operators[level])) {
        const char *mark = reader->tokens.items[reader->next++].word->text;
        value = apply(mark, value, read_binary(reader, level + 1));
    }
    return value;
}

/* choice: binary ["?" choice ":" choice] */
static int64_t read_choice(condition *reader)
{
    reader->failed |= ++reader->depth > NM_MAX_NESTING;
    int64_t value = read_binary(reader, 0);
    if (!reader->failed && accept(reader, "?")) {
        int64_t first = read_choice(reader);
        reader->failed |= !accept(reader, ":");
        int64_t second = read_choice(reader);
        value = value ? first : second;
    }
    reader->depth--;
    return value;
}

/* The tokens [from, to) that follow a directive's name. */
typedef struct {
    const vb_tokens *tokens;
    int from, to;
    const vb_token *name;
} directive;

static bool evaluate(vb_unit *unit, const directive *line, bool *failed)
{
    const vb_tokens *in = line->tokens;
    if (vb_is_any(line->name, "ifdef ifndef"))
        return (vb_at(in, line->from)->word->macro != NULL) == vb_is_any(line->name, "ifdef");
    vb_tokens tested = {0};
    for (int k = line->from; k < line->to; k++) {
        if (vb_is(in, k, "defined")) {
            int bracket = vb_is(in, k + 1, "(");
            vb_add_text(unit, &tested, vb_at(in, k + 1 + bracket)->word->macro ? "1" : "0", line->name->at);
            k += 1 + 2 * bracket;
        } else {
            vb_add(unit, &tested, &in->items[k]);
        }
    }
    condition reader = {0};
    vb_expand(unit, &tested, 0, tested.count, &reader.tokens);
    int64_t value = read_choice(&reader);
    *failed |= reader.failed || reader.next != reader.tokens.count;
    return value != 0;
}

/* Whether a condition names a macro that neither we nor NEURON's own headers decide. */
static bool tests_unknown_macro(const directive *line)
{
    for (int k = line->from; k < line->to; k++) {
        const vb_token *token = &line->tokens->items[k];
        if (token->kind == VB_NAME && !token->word->macro &&
            !vb_is_any(token, "defined NRNBBCORE CORENEURON_BUILD"))
            return true;
    }
    return false;
}

bool vb_active(const vb_conditions *conditions)
{
    return conditions->depth == 0 || conditions->branches[conditions->depth - 1].active;
}

static const vb_word *build_macro_around(const vb_conditions *conditions)
{
    return conditions->depth ? conditions->branches[conditions->depth - 1].build_macro : NULL;
}

static void add_fault(vb_unit *unit, const directive *line, const char *fault, vb_tokens *out)
{
    vb_add_text(unit, out, ";", line->name->at);
    out->items[out->count - 1].fault = fault;
}

static void enter_branch(vb_unit *unit, vb_conditions *conditions, const directive *line, vb_tokens *out)
{
    vb_branch *branch = &conditions->branches[conditions->depth - 1];
    branch->active = branch->outer_active && !branch->taken;
    if (branch->active && !vb_is_any(line->name, "else")) {
        if (!branch->build_macro)
            branch->build_macro = vb_build_macro_in(unit, line->tokens, line->from, line->to);
        branch->uncertain |= conditions->foreign_header && tests_unknown_macro(line);
        branch->active = evaluate(unit, line, &branch->uncertain);
        if (branch->uncertain)
            add_fault(unit, line,
                      "this condition cannot be evaluated, since the headers that VERBATIM code includes are "
                      "not read; define its macros in the MOD file",
                      out);
    }
    branch->taken |= branch->active;
}

static void follow_conditional(vb_unit *unit, vb_conditions *conditions, const directive *line,
                               vb_tokens *out)
{
    if (vb_is_any(line->name, "if ifdef ifndef")) {
        if (conditions->depth == NM_MAX_NESTING)
            nm_fail(unit->context, NMODL_UNSUPPORTED, line->name->at,
                    "conditionals are nested more than %d deep", NM_MAX_NESTING);
        vb_branch branch = {.outer_active = vb_active(conditions),
                            .build_macro = build_macro_around(conditions)};
        conditions->branches[conditions->depth++] = branch;
    } else if (conditions->depth == 0) {
        add_fault(unit, line, "no #if is open in this block; keep a conditional within one block", out);
        return;
    }
    if (!vb_is_any(line->name, "endif")) {
        enter_branch(unit, conditions, line, out);
        return;
    }
    /* Files often leave out the draw from a hoc Random under CoreNEURON, and would silently go on with 0.
     * Fail there instead. */
    const vb_branch *branch = &conditions->branches[--conditions->depth];
    if (unit->serialises && branch->outer_active && !branch->taken && branch->skipped_draws)
        vb_add_text(unit, out, "hoc_execerror(\"this file's bbcore_write cannot carry a hoc Random\", 0);",
                    line->name->at);
}

/* NEURON's and the C library's headers define nothing that we do not know of. */
static bool is_foreign_header(const directive *line)
{
    const vb_token *header = vb_at(line->tokens, line->from);
    return header->kind == VB_STRING &&
           !vb_is_any(header, "\"nrnran123.h\" \"nrnrandom.h\" \"mcran4.h\" \"hocdec.h\" \"ivocvect.h\" "
                              "\"math.h\" \"stdio.h\" \"stdlib.h\" \"string.h\"");
}

/* Notes that a #define or #undef, active or not, depends on a macro of the build. A definition that only
 * supplies a missing function-like macro, or guards against a second inclusion, does not. */
static void note_definition(const vb_conditions *conditions, const directive *line)
{
    const vb_tokens *tokens = line->tokens;
    vb_word *subject = tokens->items[line->from].word;
    const vb_word *macro = build_macro_around(conditions);
    bool has_value = line->from + 1 < line->to &&
                     (tokens->items[line->from + 1].spaced || !vb_is(tokens, line->from + 1, "("));
    if (macro == subject && !has_value)
        macro = NULL;
    for (int k = line->from + 1; !macro && vb_active(conditions) && k < line->to; k++)
        macro = tokens->items[k].word->build_macro;
    if (macro)
        subject->build_macro = macro;
}

static void follow(vb_unit *unit, vb_conditions *conditions, const directive *line, vb_tokens *out)
{
    const vb_token *subject = vb_at(line->tokens, line->from < line->to ? line->from : -1);
    if (vb_is_any(line->name, "define undef") && subject->kind == VB_NAME)
        note_definition(conditions, line);
    if (vb_is_any(line->name, "if ifdef ifndef elif else endif")) {
        follow_conditional(unit, conditions, line, out);
    } else if (!vb_active(conditions)) {
        return;
    } else if (vb_is_any(line->name, "define undef") && subject->kind == VB_NAME) {
        /* The file level is preprocessed before all routines, so a macro that changes between two routines
         * has no single meaning. */
        bool unsure = conditions->depth > 0 && conditions->branches[conditions->depth - 1].uncertain;
        subject->word->redefined |= unsure || (conditions->among_routines && subject->word->macro);
        if (vb_is_any(line->name, "define"))
            vb_define(unit, line->tokens, line->from, line->to);
        else
            subject->word->macro = NULL;
        subject->word->undefined |= !subject->word->macro;
        if (subject->word->macro && subject->at.source)
            subject->word->own_macro = subject->word->macro;
    } else if (vb_is_any(line->name, "include")) {
        conditions->foreign_header |= is_foreign_header(line);
    } else if (!vb_is_any(line->name, "pragma line warning")) {
        add_fault(unit, line, nm_format(unit->context, "the code reaches #%s", line->name->word->text), out);
    }
}

static bool begins_directive(const vb_tokens *tokens, int k)
{
    return tokens->items[k].starts_line && vb_is(tokens, k, "#");
}

void vb_preprocess(vb_unit *unit, vb_conditions *conditions, const vb_tokens *in, vb_tokens *out)
{
    for (int from = 0, to; from < in->count; from = to) {
        bool is_directive = begins_directive(in, from);
        for (to = from + 1; to < in->count; to++)
            if (is_directive ? in->items[to].starts_line : begins_directive(in, to))
                break;
        if (!is_directive)
            vb_note_code(unit, build_macro_around(conditions), in, from, to);
        if (is_directive) {
            if (to > from + 1)
                follow(unit, conditions, &(directive){in, from + 2, to, &in->items[from + 1]}, out);
        } else if (vb_active(conditions)) {
            vb_expand(unit, in, from, to, out);
        } else {
            for (int k = from; k < to; k++)
                conditions->branches[conditions->depth - 1].skipped_draws |= vb_is(in, k, "nrn_random_pick");
        }
    }
    if (in->count && build_macro_around(conditions)) /* the conditional goes on over NMODL statements */
        vb_note_build_macro(unit, in->items[in->count - 1].at, in->items[in->count - 1].at,
                            build_macro_around(conditions));
}
