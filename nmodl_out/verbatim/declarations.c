/* Finds the names that VERBATIM code declares, and splits file-level C into definitions. Scopes within one
 * function are not told apart: every name is renamed in the same way, so the C compiler still does that. */
#include "nmodl_out/verbatim/verbatim.h"

typedef struct {
    vb_unit *unit;
    vb_code *code;
    const void *scope; /* of inner names; NULL while those of the file level are gathered */
    int depth;         /* of brackets */
} finder;

static bool is_specifier(const vb_token *token)
{
    return (vb_flags(token) & (VB_TYPE | VB_QUALIFIER)) || token->word->is_type;
}

static void declare(finder *self, int k, bool is_type)
{
    vb_word *word = self->code->tokens.items[k].word;
    bool outermost = self->depth == 0 && self->code->kind != VB_STATEMENTS;
    word->is_type |= is_type;
    if (outermost && !self->scope && !word->definition)
        word->definition = self->code;
    else if (!outermost && self->scope)
        word->scope = self->scope;
}

/* After struct, union or enum: [tag] ["{" ... "}"] */
static int read_tagged_type(finder *self, int k)
{
    const vb_tokens *tokens = &self->code->tokens;
    bool is_enum = vb_is(tokens, k - 1, "enum");
    if (vb_at(tokens, k)->kind == VB_NAME) {
        if (vb_is(tokens, k + 1, "{"))
            declare(self, k, true);
        k++;
    }
    if (!vb_is(tokens, k, "{"))
        return k;
    int end = vb_skip_group(self->unit, tokens, k) + 1;
    for (int member = k + 1; is_enum && member < end; member++)
        if (vb_at(tokens, member)->kind == VB_NAME && vb_is_any(vb_at(tokens, member - 1), "{ ,"))
            declare(self, member, false);
    return end;
}

/* {"*" | "const" | "(" "*"} name */
static int read_declarator(finder *self, int k, bool is_typedef)
{
    vb_tokens *tokens = &self->code->tokens;
    int first = k;
    while (vb_is_any(vb_at(tokens, k), "* const") || (vb_is(tokens, k, "(") && vb_is(tokens, k + 1, "*")))
        k++;
    if (vb_is(tokens, k, "&"))
        tokens->items[k].fault = "C++ references are not supported in VERBATIM code; use a pointer";
    bool is_function = vb_is(tokens, k + 1, "(") && !is_typedef;
    if (vb_at(tokens, k)->kind == VB_NAME && (!is_function || k == self->code->name_at))
        declare(self, k, is_typedef);
    return first;
}

/* specifiers declarator {"," declarator}; `single` for a parameter or a cast. */
static void read_declaration(finder *self, int k, bool single)
{
    const vb_tokens *tokens = &self->code->tokens;
    bool is_typedef = false, has_type = false;
    while (is_specifier(vb_at(tokens, k)) && !(has_type && !vb_at(tokens, k)->word->known)) {
        const vb_token *token = &tokens->items[k++];
        is_typedef |= vb_is_any(token, "typedef");
        has_type |= !(vb_flags(token) & VB_QUALIFIER);
        if (vb_is_any(token, "struct union enum"))
            k = read_tagged_type(self, k);
    }
    if (!has_type) /* its type is unknown, and will be reported */
        return;
    k = read_declarator(self, k, is_typedef);
    while (!single && k < tokens->count && !vb_is_any(&tokens->items[k], "; ) }")) {
        nm_spend(self->unit->context, 1, tokens->items[k].at);
        if (vb_is_any(&tokens->items[k], "( [ {"))
            k = vb_skip_group(self->unit, tokens, k) + 1;
        else if (vb_is(tokens, k++, ","))
            k = read_declarator(self, k, is_typedef);
    }
}

static void find_declarations(finder *self)
{
    const vb_tokens *tokens = &self->code->tokens;
    for (int k = 0; k < tokens->count; k++) {
        const vb_token *token = &tokens->items[k], *before = vb_at(tokens, k - 1);
        bool begins_statement = before->kind == VB_END || vb_is_any(before, "; { } :");
        bool in_list = vb_is_any(before, "( ,");
        if (is_specifier(token) && (begins_statement || in_list))
            read_declaration(self, k, in_list && !vb_is(tokens, k - 2, "for"));
        else if (token->kind == VB_NAME && !token->word->known && vb_is(tokens, k - 1, "goto"))
            declare(self, k, false);
        self->depth += vb_is_any(token, "( [ {") - vb_is_any(token, ") ] }");
    }
}

void vb_declare(vb_unit *unit, vb_code *code, const void *scope)
{
    find_declarations(&(finder){unit, code, scope, 0});
}

/* Takes the definition that begins at k. Returns the token after it. */
static int take_definition(vb_unit *unit, const vb_tokens *tokens, int k, vb_code *code)
{
    int from = k;
    bool initialised = false;
    code->kind = VB_DATA;
    for (; k < tokens->count && !vb_is(tokens, k, ";"); k++) {
        initialised |= vb_is(tokens, k, "=");
        if (!vb_is_any(&tokens->items[k], "( [ {"))
            continue;
        int open = k;
        k = vb_closing(tokens, open);
        if (!initialised && open > from && vb_is(tokens, open, "(") && vb_is(tokens, k + 1, "{")) {
            code->kind = VB_FUNCTION;
            code->name_at = open - 1 - from;
            k = vb_closing(tokens, k + 1);
            break;
        }
    }
    for (int copied = from; copied <= k && copied < tokens->count; copied++)
        vb_add(unit, &code->tokens, &tokens->items[copied]);
    bool only_tags = vb_is_any(&tokens->items[from], "struct union enum") && vb_is(tokens, k - 1, "}");
    if (code->kind == VB_DATA && !initialised && (only_tags || vb_is(tokens, from, "typedef")))
        code->kind = VB_TYPES;
    return k + 1;
}

void vb_split_definitions(vb_unit *unit, const vb_tokens *tokens)
{
    for (int k = 0; k < tokens->count;) {
        vb_code *code = NM_NEW(unit->context, vb_code, 1);
        code->name_at = -1;
        k = take_definition(unit, tokens, k, code);
        nm_push(unit->context, &unit->definitions, code);
        vb_declare(unit, code, NULL);
        if (code->kind == VB_FUNCTION && !code->tokens.items[code->name_at].word->definition)
            code->tokens.items[code->name_at].word->definition = code;
    }
}
