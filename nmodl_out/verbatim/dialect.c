/* Rewrites the C++ that files for NEURON 9 commonly use as C, and drops declarations of outside names. */
#include "nmodl_out/verbatim/verbatim.h"

typedef struct {
    vb_unit *unit;
    const vb_tokens *in;
    vb_tokens out;
    const char **suffixes; /* per token of `in`: text to add after it */
    bool *dropped;
} rewriter;

static void add_text(rewriter *self, const char *text, int k)
{
    vb_add_text(self->unit, &self->out, text, self->in->items[k].at);
}

static void add_suffix(rewriter *self, int k, const char *text)
{
    const char *later = self->suffixes[k];
    self->suffixes[k] = later ? nm_format(self->unit->context, "%s%s", text, later) : text;
}

static int closing(rewriter *self, int k)
{
    return vb_skip_group(self->unit, self->in, k);
}

/* The first token from k on that is one of `words`, or the count. */
static int seek(rewriter *self, int k, const char *words)
{
    int from = k;
    while (k < self->in->count && !vb_is_any(&self->in->items[k], words))
        k++;
    nm_spend(self->unit->context, k - from, vb_at(self->in, from)->at);
    return k;
}

/* Each rule below looks at token k. If it applies, it appends its output and returns the next token;
 * otherwise it returns k. */

/* extern ...; and extern "C" { ... } */
static int drop_extern(rewriter *self, int k)
{
    const vb_tokens *in = self->in;
    if (!vb_is(in, k, "extern"))
        return k;
    int next = k + 1 + (vb_at(in, k + 1)->kind == VB_STRING);
    if (vb_is(in, next, "{") && closing(self, next) < in->count) {
        self->dropped[closing(self, next)] = true;
        return next + 1;
    }
    int end = seek(self, next, "; {");
    return vb_is(in, end, ";") ? end + 1 : next;
}

/* TYPE name(...); */
static int drop_prototype(rewriter *self, int k)
{
    const vb_tokens *in = self->in;
    if ((k > 0 && !vb_is_any(&in->items[k - 1], "; { }")) || in->items[k].kind != VB_NAME ||
        vb_is_any(&in->items[k], "return else do case goto typedef new delete throw"))
        return k;
    int open = k;
    while (vb_at(in, open)->kind == VB_NAME || vb_is(in, open, "*"))
        open++;
    if (open < k + 2 || !vb_is(in, open, "(") || vb_at(in, open - 1)->kind != VB_NAME ||
        (vb_flags(vb_at(in, open - 1)) & VB_TYPE))
        return k;
    int close = closing(self, open);
    return vb_is(in, close + 1, ";") ? close + 2 : k;
}

/* static_cast<T>(x) becomes ((T)(x)). */
static int rewrite_cast(rewriter *self, int k)
{
    const vb_tokens *in = self->in;
    if (!vb_is_any(&in->items[k], "static_cast reinterpret_cast const_cast") || !vb_is(in, k + 1, "<"))
        return k;
    int end = seek(self, k, ">");
    if (!vb_is(in, end + 1, "(") || closing(self, end + 1) == in->count)
        return k;
    add_text(self, "((", k);
    self->dropped[end] = true;
    add_suffix(self, end, ")");
    add_suffix(self, closing(self, end + 1), ")");
    return k + 2;
}

/* int(x) becomes ((int)(x)). */
static int rewrite_conversion(rewriter *self, int k)
{
    const vb_tokens *in = self->in;
    const vb_token *before = vb_at(&self->out, self->out.count - 1);
    bool in_expression =
        vb_is_any(before, "return") || (before->kind == VB_MARK && !vb_is_any(before, "; { }"));
    if (!(vb_flags(&in->items[k]) & VB_TYPE) || !vb_is(in, k + 1, "(") || !in_expression)
        return k;
    int close = closing(self, k + 1);
    if (close == in->count || vb_is(in, close + 1, "(") || vb_is(in, close + 1, "["))
        return k;
    add_text(self, nm_format(self->unit->context, "((%s)", in->items[k].word->text), k);
    add_suffix(self, close, ")");
    return k + 1;
}

/* The last token of `{...} [else {...}]` at k, or -1. */
static int end_of_branches(rewriter *self, int k)
{
    if (!vb_is(self->in, k, "{"))
        return -1;
    int end = closing(self, k);
    if (vb_is(self->in, end + 1, "else"))
        end = vb_is(self->in, end + 2, "{") ? closing(self, end + 2) : -1;
    return end < self->in->count ? end : -1;
}

/* if (T x = y) {...} becomes { T x = y; if (x) {...} }. */
static int rewrite_declaring_if(rewriter *self, int k)
{
    const vb_tokens *in = self->in;
    if (!vb_is(in, k, "if") || !vb_is(in, k + 1, "(") ||
        !(vb_flags(vb_at(in, k + 2)) & (VB_TYPE | VB_QUALIFIER)) || vb_is(in, k + 3, "("))
        return k;
    int close = closing(self, k + 1), equals = seek(self, k, "="), end = end_of_branches(self, close + 1);
    if (equals > close || end < 0 || in->items[equals - 1].kind != VB_NAME)
        return k;
    add_text(self, "{", k);
    self->dropped[close] = true;
    add_suffix(self, close, nm_format(self->unit->context, "; if (%s)", in->items[equals - 1].word->text));
    add_suffix(self, end, "}");
    return k + 2;
}

/* T x{y}; becomes T x = {y}; and T x{}; becomes T x = {0}; */
static int rewrite_initialiser(rewriter *self, int k)
{
    const vb_tokens *in = self->in;
    const vb_token *type = vb_at(in, k - 2);
    if (!vb_is(in, k, "{") || vb_at(in, k - 1)->kind != VB_NAME || vb_at(in, k - 1)->word->known ||
        !((vb_flags(type) & VB_TYPE) || vb_is_any(type, "* const")) || vb_is_any(type, "struct union enum"))
        return k;
    add_text(self, vb_is(in, k + 1, "}") ? "= {0" : "= {", k);
    return k + 1;
}

static int rewrite_word(rewriter *self, int k)
{
    const vb_tokens *in = self->in;
    if (vb_is(in, k, "std") && vb_is(in, k + 1, "::"))
        return k + 2;
    if (vb_is(in, k, "_nt") && vb_is(in, k + 1, "->") && vb_is_any(vb_at(in, k + 2), "_t _dt")) {
        add_text(self, in->items[k + 2].word->text + 1, k);
        return k + 3;
    }
    if (vb_is(in, k, "auto") && vb_is(in, k + 1, "*")) { /* C deduces only whole types */
        add_text(self, "auto", k);
        return k + 2;
    }
    /* Drops the comma that an empty _threadargs_ leaves at the end of a list. */
    return vb_is(in, k, ",") && vb_is(in, k + 1, ")") ? k + 1 : k;
}

static int rewrite(rewriter *self, int k)
{
    static int (*const rules[])(rewriter *, int) = {
        drop_extern,          drop_prototype,      rewrite_cast, rewrite_conversion,
        rewrite_declaring_if, rewrite_initialiser, rewrite_word};
    if (self->dropped[k])
        return k + 1;
    for (size_t rule = 0; rule < sizeof rules / sizeof *rules && !self->in->items[k].fault; rule++) {
        int next = rules[rule](self, k);
        if (next != k)
            return next;
    }
    vb_add(self->unit, &self->out, &self->in->items[k]);
    return k + 1;
}

vb_tokens vb_simplify(vb_unit *unit, const vb_tokens *in)
{
    rewriter self = {.unit = unit, .in = in};
    self.suffixes = NM_NEW(unit->context, const char *, in->count + 1);
    self.dropped = NM_NEW(unit->context, bool, in->count + 1);
    for (int k = 0, next; k < in->count; k = next) {
        next = rewrite(&self, k);
        if (self.suffixes[k])
            add_text(&self, self.suffixes[k], k);
    }
    return self.out;
}
