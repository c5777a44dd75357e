/* The macros of the C preprocessor: records each #define, and expands a list of tokens. */
#include "nmodl_out/verbatim/verbatim.h"

/* The tokens [from, to) of a list. */
typedef struct {
    const vb_tokens *tokens;
    int from, to;
} span;

static void expand(vb_unit *unit, span in, vb_tokens *out, int depth);

void vb_define(vb_unit *unit, const vb_tokens *line, int from, int to)
{
    if (from >= to || line->items[from].kind != VB_NAME)
        return;
    vb_macro *macro = NM_NEW(unit->context, vb_macro, 1);
    int k = from + 1;
    macro->takes_arguments = k < to && vb_is(line, k, "(") && !line->items[k].spaced;
    if (macro->takes_arguments) {
        for (k++; k < to && !vb_is(line, k, ")"); k++) {
            if (vb_is(line, k, "...")) {
                macro->variadic = true;
                if (line->items[k - 1].kind != VB_NAME)
                    nm_push(unit->context, &macro->parameters, vb_intern(unit, "__VA_ARGS__", 11));
            } else if (line->items[k].kind == VB_NAME) {
                nm_push(unit->context, &macro->parameters, line->items[k].word);
            }
        }
        k++;
    }
    for (; k < to; k++)
        vb_add(unit, &macro->body, &line->items[k]);
    line->items[from].word->macro = macro;
}

/* Splits what lies between the brackets at `open` and `close`. NULL if the number of arguments is wrong. */
static span *split_arguments(vb_unit *unit, const vb_macro *macro, const vb_tokens *in, int open, int close)
{
    int wanted = macro->parameters.count, found = 0, depth = 0;
    span *arguments = NM_NEW(unit->context, span, wanted + 1);
    arguments[0] = (span){in, open + 1, close};
    for (int k = open + 1; k < close; k++) {
        depth += vb_is(in, k, "(") - vb_is(in, k, ")");
        if (depth != 0 || !vb_is(in, k, ",") || (macro->variadic && found == wanted - 1))
            continue;
        if (found + 1 >= wanted)
            return NULL;
        arguments[found++].to = k;
        arguments[found] = (span){in, k + 1, close};
    }
    if (wanted == 0)
        return close == open + 1 ? arguments : NULL;
    return found + 1 + macro->variadic >= wanted ? arguments : NULL;
}

static void add_span(vb_unit *unit, span in, vb_tokens *out)
{
    for (int k = in.from; k < in.to; k++)
        vb_add(unit, out, &in.tokens->items[k]);
}

static void add_quoted(vb_unit *unit, span in, vb_tokens *out, nm_position at)
{
    nm_text text = {0};
    nm_append(unit->context, &text, "\"");
    for (int k = in.from; k < in.to; k++) {
        const vb_token *token = &in.tokens->items[k];
        if (k > in.from && token->spaced)
            nm_append(unit->context, &text, " ");
        for (const char *c = token->word->text; *c; c++)
            nm_append(unit->context, &text, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        nm_spend(unit->context, (long)strlen(token->word->text), at);
    }
    nm_append(unit->context, &text, "\"");
    vb_add_text(unit, out, text.data, at);
}

/* Appends `right`, its first token joined to the last of `out`. */
static void paste(vb_unit *unit, span right, vb_tokens *out)
{
    vb_token left = out->items[--out->count];
    const char *text =
        nm_format(unit->context, "%s%s", left.word->text, right.tokens->items[right.from++].word->text);
    nm_spend(unit->context, (long)strlen(text), left.at);
    vb_add_text(unit, out, text, left.at);
    add_span(unit, right, out);
}

/* The macro's body with its parameters replaced. */
static vb_tokens substitute(vb_unit *unit, const vb_macro *macro, const span *arguments, nm_position at,
                            int depth)
{
    const vb_tokens *body = &macro->body;
    vb_tokens out = {0};
    int operand_at = 0; /* where the left side of a ## would begin in `out` */
    for (int k = 0; k < body->count; k++) {
        int quoted = vb_is(body, k, "#") ? nm_find(&macro->parameters, vb_at(body, k + 1)->word) : -1;
        int parameter = nm_find(&macro->parameters, body->items[k].word);
        span operand = parameter >= 0 ? arguments[parameter] : (span){body, k, k + 1};
        bool pasted = vb_is(body, k - 1, "##"), after_comma = vb_is(body, k - 2, ",");
        nm_spend(unit->context, 1 + macro->parameters.count, at);
        if (vb_is(body, k, "##"))
            continue;
        if (!pasted)
            operand_at = out.count;
        if (quoted >= 0) {
            add_quoted(unit, arguments[quoted], &out, at);
            k++;
        } else if (pasted && !after_comma && out.count > operand_at && operand.from < operand.to) {
            paste(unit, operand, &out);
        } else if (parameter >= 0 && !pasted && !vb_is(body, k + 1, "##")) {
            expand(unit, operand, &out, depth + 1);
        } else {
            add_span(unit, operand, &out);
        }
    }
    for (int k = 0; k < out.count; k++)
        out.items[k].at = at;
    return out;
}

static void add_faulty(vb_unit *unit, vb_token token, const char *reason, vb_tokens *out)
{
    token.fault = nm_format(unit->context, "the macro %s %s", token.word->text, reason);
    token.painted = true;
    vb_add(unit, out, &token);
}

/* Expands the macro that token k names. Returns the last token that it takes. */
static int expand_macro(vb_unit *unit, span in, int k, vb_tokens *out, int depth)
{
    const vb_token *name = &in.tokens->items[k];
    vb_macro *macro = name->word->macro;
    int last = macro->takes_arguments ? vb_closing(in.tokens, k + 1) : k;
    nm_spend(unit->context, 1 + last - k, name->at);
    const span *arguments = &in;
    if (macro->takes_arguments)
        arguments = last < in.to ? split_arguments(unit, macro, in.tokens, k + 1, last) : NULL;
    if (!arguments) {
        add_faulty(unit, *name, "is given the wrong number of arguments", out);
        return k;
    }
    if (depth > NM_MAX_NESTING)
        nm_fail(unit->context, NMODL_UNSUPPORTED, name->at, "macros are nested more than %d deep",
                NM_MAX_NESTING);
    if (name->word->redefined)
        add_faulty(unit, *name, "has several definitions in this file; give each a name of its own", out);
    vb_tokens body = substitute(unit, macro, arguments, name->at, depth);
    macro->expanding = true;
    expand(unit, (span){&body, 0, body.count}, out, depth + 1);
    macro->expanding = false;
    return last;
}

static void expand(vb_unit *unit, span in, vb_tokens *out, int depth)
{
    for (int k = in.from; k < in.to; k++) {
        vb_token token = in.tokens->items[k];
        const vb_macro *macro = token.word->macro;
        token.painted |= macro && macro->expanding;
        if (macro && !token.painted &&
            (!macro->takes_arguments || (k + 1 < in.to && vb_is(in.tokens, k + 1, "("))))
            k = expand_macro(unit, in, k, out, depth);
        else
            vb_add(unit, out, &token);
    }
}

void vb_expand(vb_unit *unit, const vb_tokens *in, int from, int to, vb_tokens *out)
{
    expand(unit, (span){in, from, to}, out, 0);
}
