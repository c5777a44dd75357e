/* Name resolution for VERBATIM code: gives each name token its role and symbol, or a fault that says why it
 * cannot be used outside NEURON. */
#include "nmodl_out/verbatim/verbatim.h"

static bool ends_operand(const vb_token *token)
{
    return token->kind == VB_NUMBER || (token->kind == VB_NAME && !token->word->known) ||
           vb_is_any(token, "]");
}

bool vb_assigns(const vb_tokens *tokens, int k)
{
    enum { HORIZON = 400 }; /* tokens to search; beyond that a write is assumed */
    int before = k - 1, after = k + 1, depth = 0;
    while (vb_is(tokens, before, "(") && k - before < HORIZON)
        before--;
    if (vb_is_any(vb_at(tokens, before), "++ --") ||
        (vb_is(tokens, before, "&") && !ends_operand(vb_at(tokens, before - 1))))
        return true;
    for (; after < tokens->count; after++) {
        const vb_token *token = &tokens->items[after];
        if (after - k > HORIZON)
            return true;
        depth += vb_is_any(token, "[") - (depth > 0 && vb_is_any(token, "]"));
        if (depth == 0 && !vb_is_any(token, "] ) . ->") && !vb_is_any(token - 1, ". ->"))
            break;
    }
    if (vb_is_any(vb_at(tokens, after), "++ --")) /* but not in `if (x) ++y` */
        return vb_at(tokens, after + 1)->kind != VB_NAME;
    return vb_is_any(vb_at(tokens, after), "= += -= *= /= %= &= |= ^= <<= >>=");
}

void vb_note_changes(const vb_tokens *tokens, bool file_level)
{
    int depth = !file_level; /* of braces; outside any, `=` only initialises */
    bool in_static = false;  /* `=` also only initialises in a static declaration */
    for (int k = 0; k < tokens->count; k++) {
        const vb_token *token = &tokens->items[k];
        in_static = vb_is_any(token, "static") || (in_static && !vb_is_any(token, "; ("));
        depth += vb_is_any(token, "{") - (file_level && depth > 0 && vb_is_any(token, "}"));
        if (token->kind != VB_NAME)
            continue;
        if ((depth > 0 && !in_static) || vb_is(tokens, k - 1, "&"))
            token->word->changed |= vb_assigns(tokens, k);
        token->word->escapes |= !vb_is(tokens, k + 1, "[");
    }
}

typedef struct {
    vb_unit *unit;
    vb_code *code;
    const void *scope;
    const nm_verbatim *block; /* NULL at file level */
} resolver;

static void refuse(resolver *self, int k, const char *reason)
{
    vb_token *token = &self->code->tokens.items[k];
    if (!token->fault)
        token->fault =
            nm_format(self->unit->context, "VERBATIM code that runs during a simulation uses %s, %s",
                      token->word->text, reason);
}

vb_object_pointer *vb_object_pointer_of(const vb_unit *unit, const nm_symbol *variable)
{
    for (int k = 0; k < unit->object_pointers.count; k++) {
        vb_object_pointer *pointer = unit->object_pointers.items[k];
        if (pointer->variable == variable)
            return pointer;
    }
    return NULL;
}

/* Whether the address at k is cast to a bare stream, or passed as one. */
static bool treats_as_stream(const vb_tokens *tokens, int k)
{
    do
        k--;
    while (vb_is_any(vb_at(tokens, k), "( ) * &"));
    return strncmp(vb_at(tokens, k)->word->text, "nrnran123_", 10) == 0;
}

static void resolve_address(resolver *self, int k, nm_symbol *variable)
{
    vb_object_pointer *pointer = vb_object_pointer_of(self->unit, variable);
    nm_spend(self->unit->context, self->unit->object_pointers.count, variable->at);
    if (!pointer) {
        pointer = NM_NEW(self->unit->context, vb_object_pointer, 1);
        pointer->variable = variable;
        nm_push(self->unit->context, &self->unit->object_pointers, pointer);
    }
    pointer->may_be_stream |= treats_as_stream(&self->code->tokens, k);
    self->code->tokens.items[k].role = VB_ADDRESS;
    self->code->tokens.items[k].symbol = variable;
}

/* (T **)&name */
static bool is_taken_for_address(const vb_tokens *tokens, int k)
{
    if (!vb_is(tokens, --k, "&"))
        return false;
    do
        k--;
    while (vb_is(tokens, k, "("));
    return vb_is(tokens, k, ")") && vb_is(tokens, k - 1, "*") && vb_is(tokens, k - 2, "*");
}

/* (T *)(unsigned long)name */
static bool is_converted_to_address(const vb_tokens *tokens, int k)
{
    bool integer = false;
    for (k--; vb_is_any(vb_at(tokens, k), "( )") || (vb_flags(vb_at(tokens, k)) & VB_TYPE); k--)
        integer |= vb_is_any(vb_at(tokens, k), "long size_t uintptr_t intptr_t uint64_t int64_t");
    return integer && vb_is(tokens, k, "*") && vb_is(tokens, k + 1, ")");
}

/* Moves `before` and `after`, the tokens around an operand, out past its brackets and its pointer casts. */
static void widen(const vb_tokens *tokens, int *before, int *after)
{
    for (;; --*before) {
        if (vb_is(tokens, *before, "(") && vb_is(tokens, *after, ")"))
            ++*after;
        else if (vb_is(tokens, *before, ")") && vb_is(tokens, *before - 1, "*"))
            do
                --*before;
            while (*before > 0 && !vb_is_any(vb_at(tokens, *before), "( )"));
        else
            return;
    }
}

/* Whether code may reach other doubles from the address of the scalar at k. What lies beside a POINTER's
 * target, as in a Vector, stays in NEURON, so that address may only be followed or tested. */
static bool is_taken_for_array(const vb_tokens *tokens, int k, const nm_symbol *symbol)
{
    int before = k - 1, after = k + 1;
    widen(tokens, &before, &after);
    if (symbol->length || !vb_is(tokens, before, "&") || ends_operand(vb_at(tokens, before - 1)))
        return false;
    before--;
    widen(tokens, &before, &after);
    if (vb_is(tokens, after, "[") || (vb_is(tokens, before, "(") && vb_is_any(vb_at(tokens, after), "+ -")))
        return true;
    return symbol->kind == SY_POINTER && !vb_is_any(vb_at(tokens, before), "* ! if") &&
           !vb_is_any(vb_at(tokens, after), "== != && || ?");
}

static nmodl_variable *description_of(const nmodl_module *module, const nm_symbol *variable)
{
    return module->variable_info.items[variable->index];
}

static void resolve_variable(resolver *self, int k, nm_symbol *symbol)
{
    vb_tokens *tokens = &self->code->tokens;
    tokens->items[k].role = VB_SYMBOL;
    tokens->items[k].symbol = symbol;
    if (is_taken_for_address(tokens, k)) {
        bool is_field = symbol->kind == SY_VARIABLE && symbol->length == 0 &&
                        description_of(self->unit->module, symbol)->scope == NMODL_FIELD;
        if (is_field)
            resolve_address(self, k, symbol);
        else
            refuse(self, k, "which holds an address in NEURON's memory; keep that in a POINTER");
    } else if (is_converted_to_address(tokens, k)) {
        refuse(self, k, "which holds an address in NEURON's memory; use a BBCOREPOINTER with bbcore_read");
    } else if (is_taken_for_array(tokens, k, symbol)) {
        refuse(self, k, "whose address it takes, as if for an array; pass a Vector and use vector_vec");
    } else if (symbol->flags & NM_RANDOM) {
        refuse(self, k, "which is RANDOM; draw from it in NMODL, with the random_ functions");
    }
}

static nm_symbol *lookup(const resolver *self, const char *name, size_t length)
{
    nmodl_module *module = self->unit->module;
    nm_symbol *symbol = nm_lookup(module, name, length);
    if (!symbol && strcmp(name, "celsius") == 0) { /* C code sees it undeclared */
        if (!module->celsius) {
            module->celsius = nm_add_variable(module, "celsius", NMODL_GLOBAL, 0);
            description_of(module, module->celsius)->initial = 6.3;
        }
        return module->celsius;
    }
    return symbol && (symbol->function || symbol->kind != SY_UNDECLARED) ? symbol : NULL;
}

/* Looks up a name, also in its hoc form NAME_SUFFIX, which globals and routines have too. */
static nm_symbol *lookup_with_suffix(const resolver *self, const char *name)
{
    const char *suffix = self->unit->module->info.name;
    size_t length = strlen(name), extra = suffix ? strlen(suffix) + 1 : length;
    nm_symbol *symbol = lookup(self, name, length);
    if (!symbol && length > extra && name[length - extra] == '_' &&
        strcmp(name + length - extra + 1, suffix) == 0)
        symbol = lookup(self, name, length - extra);
    return symbol;
}

/* _lNAME, or _zNAME for a LOCAL of the file. */
static nm_symbol *lookup_local(const resolver *self, const char *name)
{
    if (name[0] != '_' || (name[1] != 'l' && name[1] != 'z'))
        return NULL;
    const nm_list *file_locals = &self->unit->module->file_locals;
    for (int k = 0; name[1] == 'z' && k < file_locals->count; k++)
        if (strcmp(((nm_symbol *)file_locals->items[k])->name, name + 2) == 0)
            return file_locals->items[k];
    for (nm_symbol *local = self->block ? self->block->scope : NULL; local; local = local->outer)
        if (!(local->flags & NM_FILE_LOCAL) && name[1] == 'l' && strcmp(local->name, name + 2) == 0)
            return local;
    return NULL;
}

static void resolve_routine(resolver *self, int k, nm_symbol *symbol)
{
    vb_tokens *tokens = &self->code->tokens;
    nm_function_kind kind = symbol->function->kind;
    tokens->items[k].role = VB_ROUTINE;
    tokens->items[k].symbol = symbol;
    if (!vb_is(tokens, k + 1, "(") || (kind != FN_FUNCTION && kind != FN_PROCEDURE))
        refuse(self, k, "which C code may only call, and only if it is a FUNCTION or PROCEDURE");
}

/* Resolves a name that nocmodl's output defines: a variable, a routine, _lNAME, _p_NAME or _ion_NAME. Returns
 * whether it is one. */
static bool resolve_nmodl_name(resolver *self, int k)
{
    const char *name = self->code->tokens.items[k].word->text;
    nm_symbol *pointer = strncmp(name, "_p_", 3) == 0 ? lookup(self, name + 3, strlen(name + 3)) : NULL;
    nm_symbol *copy = strncmp(name, "_ion_", 5) == 0 ? lookup(self, name + 5, strlen(name + 5)) : NULL;
    nm_symbol *symbol = copy ? copy->ion_value : lookup_local(self, name);
    if (!symbol)
        symbol = lookup_with_suffix(self, name);
    if (pointer && pointer->kind == SY_POINTER)
        resolve_address(self, k, pointer);
    else if (symbol && symbol->function && symbol->kind != SY_LOCAL)
        resolve_routine(self, k, symbol);
    else if (symbol)
        resolve_variable(self, k, symbol);
    else
        return false;
    return true;
}

/* Whether the interpreter, or another instance, may have changed a static variable, which is declared
 * from token k on. */
static bool is_mutable(const vb_tokens *tokens, int k, const vb_word *word)
{
    bool constant = false;
    for (; k < tokens->count && tokens->items[k].word != word; k++)
        constant = vb_is_any(&tokens->items[k], "const constexpr") || (constant && !vb_is(tokens, k, "*"));
    return !constant && (word->changed || (vb_is(tokens, k + 1, "[") && word->escapes));
}

/* Whether the declaration that begins at `first` declares a variable that is_mutable. */
static bool declares_mutable(resolver *self, int first)
{
    const vb_tokens *tokens = &self->code->tokens;
    for (int k = first; k < tokens->count && !vb_is(tokens, k, ";"); k++) {
        const vb_token *token = &tokens->items[k];
        nm_spend(self->unit->context, 1 + (token->kind == VB_NAME) * (k - first), token->at);
        if (token->word->scope == self->scope && is_mutable(tokens, first, token->word))
            return true;
    }
    return false;
}

static void resolve_definition(resolver *self, int k)
{
    vb_tokens *tokens = &self->code->tokens;
    vb_word *word = tokens->items[k].word;
    vb_code *definition = word->definition;
    tokens->items[k].role = definition->kind == VB_FUNCTION ? VB_OWN_CALL : VB_OWN;
    nm_spend(self->unit->context, self->code->needs.count, tokens->items[k].at);
    nm_push_once(self->unit->context, &self->code->needs, definition);
    if (definition->kind == VB_FUNCTION && !vb_is(tokens, k + 1, "("))
        refuse(self, k, "a C function, without calling it; pointers to functions are not supported");
    if (definition->kind == VB_DATA && definition != self->code && !word->is_type &&
        is_mutable(&definition->tokens, 0, word))
        refuse(self, k,
               "a C variable whose value NEURON does not hand over; make it a GLOBAL or a RANGE variable");
}

static void resolve_known(resolver *self, int k)
{
    vb_tokens *tokens = &self->code->tokens;
    vb_token *token = &tokens->items[k];
    bool at_file_level = self->code->kind == VB_FUNCTION ? k < self->code->name_at : !self->block;
    token->role = VB_KNOWN;
    token->follows_long = vb_is(tokens, k - 1, "long");
    self->unit->uses_objects |= (vb_flags(token) & VB_OBJECT) != 0;
    if (vb_is_any(token, "static") && !at_file_level && declares_mutable(self, k))
        refuse(self, k,
               "and NEURON does not hand over such a variable; make it a GLOBAL or a RANGE variable");
    if (vb_is_any(token, "_nt nrn_threads") && vb_is_any(vb_at(tokens, k + 1), "-> ["))
        refuse(self, k, "whose members exist only in NEURON");
    if ((vb_flags(token) & (VB_SELF | VB_LEAVES)) && !vb_is(tokens, k + 1, "("))
        refuse(self, k, "a C function, without calling it; pointers to functions are not supported");
}

static void resolve_name(resolver *self, int k)
{
    vb_tokens *tokens = &self->code->tokens;
    vb_word *word = tokens->items[k].word;
    if (word->scope == self->scope || vb_is_any(vb_at(tokens, k - 1), ". ->"))
        tokens->items[k].role = VB_OWN;
    else if (word->definition)
        resolve_definition(self, k);
    else if (resolve_nmodl_name(self, k))
        return;
    else if (word->known)
        resolve_known(self, k);
    else if (vb_is_any(&tokens->items[k], "new delete class template namespace using try throw"))
        refuse(self, k, "which is C++; write it in C");
    else
        refuse(self, k,
               "which exists only inside NEURON or in a header; write that part in NMODL or plain C");
}

/* Removes the first three arguments of net_send, which name NEURON's own objects. */
static void drop_send_arguments(resolver *self, int open)
{
    vb_tokens *tokens = &self->code->tokens;
    int close = vb_closing(tokens, open), k = open + 1;
    nm_spend(self->unit->context, tokens->count - open, tokens->items[open].at);
    for (int commas = 0; k < close && commas < 3; k++) {
        commas += vb_is(tokens, k, ",");
        if (vb_is_any(&tokens->items[k], "( ["))
            k = vb_closing(tokens, k);
    }
    if (k >= close)
        return;
    memmove(&tokens->items[open + 1], &tokens->items[k], (size_t)(tokens->count - k) * sizeof *tokens->items);
    tokens->count -= k - open - 1;
}

void vb_resolve(vb_unit *unit, vb_code *code, const void *scope, const nm_verbatim *block)
{
    resolver self = {unit, code, scope, block};
    for (int k = 0; k < code->tokens.count; k++) {
        const vb_token *token = &code->tokens.items[k];
        if (token->kind == VB_NAME)
            resolve_name(&self, k);
        else if (vb_is_any(token, ":: # ##"))
            refuse(&self, k, "which is not C");
        if (token->role == VB_KNOWN && (vb_flags(token) & VB_SENDS) && vb_is(&code->tokens, k + 1, "("))
            drop_send_arguments(&self, k + 1);
    }
}
