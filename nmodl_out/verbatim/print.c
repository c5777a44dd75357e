/* Prints analysed VERBATIM code as C. The names that it declares gain the prefix PREFIXc_, so they collide
 * with nothing, and every C function gains the parameters `self` and `_m`. */
#include "nmodl_out/core/program.h"
#include "nmodl_out/verbatim/verbatim.h"

typedef struct {
    nm_writer *writer;
    const vb_unit *unit;
    const vb_tokens *tokens;
    const char *leave; /* the statement that returns after a failure */
    nm_text line;
    int brackets;
    bool one_line; /* an expression: nothing is flushed */
} printer;

static void flush(printer *self)
{
    if (self->line.length)
        nm_line(self->writer, "%s", self->line.data);
    self->line.length = 0;
}

static void put(printer *self, const char *text)
{
    char last = self->line.length ? self->line.data[self->line.length - 1] : '(';
    bool close_up = !*text || strchr("([", last) || strchr(")],;[", *text);
    nm_append(self->writer->context, &self->line, "%s%s", close_up ? "" : " ", text);
}

static const char *own_name(const nm_writer *writer, const vb_word *word)
{
    return nm_format(writer->context, "%sc_%s", writer->prefix, word->text);
}

static const char *address_of(nm_writer *writer, const vb_object_pointer *pointer)
{
    return nm_format(writer->context, "CR_C_ADDRESS(%s)", nm_spell_symbol(writer, pointer->address));
}

static void put_range(printer *self, int from, int to);

/* Puts `function(first`, in place of the name at k and its bracket. Returns the next token. */
static int open_call(printer *self, int k, const char *function, const char *first)
{
    bool more = !vb_is(self->tokens, k + 2, ")");
    put(self, nm_format(self->writer->context, "%s(%s%s", function, first, more ? "," : ""));
    self->brackets++;
    return k + 2;
}

/* Puts a call such as assert or hoc_execerror, which does not return in NEURON, so that the caller returns if
 * it fails. */
static int put_leaving_call(printer *self, int k)
{
    int close = vb_closing(self->tokens, k + 1);
    if (self->brackets > 0 || close == self->tokens->count)
        return open_call(self, k, self->tokens->items[k].word->known->spelling, "self");
    put(self, "do { if (");
    put_range(self, open_call(self, k, self->tokens->items[k].word->known->spelling, "self"), close + 1);
    put(self, nm_format(self->writer->context, ") %s } while (0)", self->leave));
    return close + 1;
}

/* Puts `while` or `for` and its brackets, with a guard in the condition. Returns the next token. */
static int put_loop_head(printer *self, int k)
{
    const vb_tokens *tokens = self->tokens;
    int close = vb_closing(tokens, k + 1), from = k + 2, to = close;
    if (vb_is(tokens, k, "for")) {
        while (from < close && !vb_is(tokens, from++, ";"))
            continue;
        for (to = from; to < close && !vb_is(tokens, to, ";");)
            to++;
    }
    put(self, tokens->items[k].word->text);
    put_range(self, k + 1, from);
    if (from < to) {
        put(self, "(");
        put_range(self, from, to);
        put(self, ") &&");
    }
    put(self, NM_LOOP_GUARD);
    return to;
}

static int put_known(printer *self, int k)
{
    if (vb_is_any(&self->tokens->items[k], "while for") && vb_is(self->tokens, k + 1, "("))
        return put_loop_head(self, k);
    if (vb_is(self->tokens, k, "goto"))
        put(self, "if (!" NM_LOOP_GUARD ") {} else");
    const vb_known *known = self->tokens->items[k].word->known;
    self->writer->program->code.needs_optimiser |= vb_is(self->tokens, k, "pow");
    if (known->flags & VB_LEAVES)
        return put_leaving_call(self, k);
    if (known->flags & VB_SELF)
        return open_call(self, k, known->spelling, "self");
    put(self, known->spelling ? known->spelling : known->name);
    return k + 1;
}

static void put_plain(printer *self, int k)
{
    const vb_token *token = &self->tokens->items[k];
    self->brackets += vb_is_any(token, "(") - vb_is_any(token, ")");
    if (!self->one_line && self->brackets == 0 && vb_is_any(token, "}") && self->writer->indent > 0) {
        flush(self);
        self->writer->indent--;
    }
    put(self, token->word->text);
    if (self->one_line || self->brackets > 0 || !vb_is_any(token, "; { }") ||
        (vb_is_any(token, "}") && vb_is_any(vb_at(self->tokens, k + 1), "; , else")))
        return;
    flush(self);
    self->writer->indent += vb_is_any(token, "{");
}

static int put_token(printer *self, int k)
{
    const vb_token *token = &self->tokens->items[k];
    nm_writer *writer = self->writer;
    switch (token->role) {
    case VB_KNOWN:
        return put_known(self, k);
    case VB_OWN_CALL:
        return open_call(self, k, own_name(writer, token->word), "self, _m");
    case VB_ROUTINE:
        return open_call(self, k, nm_spell_function(writer, token->symbol->function), "self, _m");
    case VB_OWN:
        put(self, own_name(writer, token->word));
        break;
    case VB_SYMBOL:
        put(self, nm_spell_symbol(writer, token->symbol));
        break;
    case VB_ADDRESS:
        put(self, address_of(writer, vb_object_pointer_of(self->unit, token->symbol)));
        break;
    case VB_AS_WRITTEN:
        put_plain(self, k);
        break;
    }
    return k + 1;
}

static void put_range(printer *self, int from, int to)
{
    while (from < to)
        from = put_token(self, from);
}

static printer new_printer(nm_writer *writer, const vb_code *code, const char *leave)
{
    return (printer){writer, writer->module->verbatim_analysis, &code->tokens, leave, {0}, 0, false};
}

static void refuse_faults(nm_writer *writer, const vb_code *code)
{
    const vb_token *token = vb_first_fault(code);
    if (token)
        nm_fail(writer->context, NMODL_UNSUPPORTED, token->at, "%s", token->fault);
}

static void put_without_storage(printer *self, int from, int to)
{
    while (from < to)
        from = vb_is_any(&self->tokens->items[from], "static") ? from + 1 : put_token(self, from);
}

static bool calls_itself(nm_writer *writer, const vb_code *function)
{
    nm_list reached = {0};
    nm_push(writer->context, &reached, function);
    for (int k = 0; k < reached.count; k++) {
        const vb_tokens *tokens = &((const vb_code *)reached.items[k])->tokens;
        int name = ((const vb_code *)reached.items[k])->name_at;
        for (int j = name + 1; j < tokens->count; j++) {
            nm_spend(writer->context, 1 + (tokens->items[j].role == VB_OWN_CALL) * reached.count,
                     tokens->items[j].at);
            if (tokens->items[j].role != VB_OWN_CALL)
                continue;
            if (tokens->items[j].word->definition == function)
                return true;
            nm_push_once(writer->context, &reached, tokens->items[j].word->definition);
        }
    }
    return false;
}

/* Puts the guard at the start of a recursive function. It returns zeros of the function's type. */
static void put_recursion_guard(printer *self, int name)
{
    put(self, NM_RECURSION_GUARD);
    if (vb_is(self->tokens, name - 1, "void")) {
        put(self, "return;");
        return;
    }
    put(self, "{");
    for (int k = 0; k < name;)
        k = vb_is_any(&self->tokens->items[k], "static constexpr") ? k + 1 : put_token(self, k);
    put(self, "_zero = CR_C_ZERO; return _zero; }");
}

static void print_function(nm_writer *writer, const vb_code *code, bool with_body)
{
    const vb_tokens *tokens = &code->tokens;
    int name = code->name_at, close = vb_closing(tokens, name + 1);
    printer self = new_printer(writer, code, vb_is(tokens, name - 1, "void") ? "return;" : "return 0;");
    int first = name + 2 + (vb_is(tokens, name + 2, "void") && close == name + 3);
    put(&self, "CR_C_FUNCTION");
    put_without_storage(&self, 0, name);
    put(&self,
        nm_format(writer->context, "%s(cr_instance *self, %sframe *_m%s",
                  own_name(writer, tokens->items[name].word), writer->prefix, first < close ? "," : ""));
    self.brackets++;
    if (with_body && vb_is(tokens, close + 1, "{") && calls_itself(writer, code)) {
        put_range(&self, first, close + 2);
        put_recursion_guard(&self, name);
        first = close + 2;
    }
    put_range(&self, first, with_body ? tokens->count : close + 1);
    if (!with_body)
        put(&self, ";");
    flush(&self);
}

static void print_declaration(nm_writer *writer, const vb_code *code)
{
    const vb_tokens *tokens = &code->tokens;
    printer self = new_printer(writer, code, "");
    for (int k = 0; k < tokens->count; k++) /* C++ names a structure by its tag alone */
        if (vb_is_any(&tokens->items[k], "struct union") && vb_is(tokens, k + 2, "{") &&
            tokens->items[k + 1].word->definition == code) {
            const char *tag = own_name(writer, tokens->items[k + 1].word);
            nm_line(writer, "typedef %s %s %s;", tokens->items[k].word->text, tag, tag);
        }
    if (code->kind == VB_DATA)
        put(&self, "CR_C_DATA");
    put_without_storage(&self, 0, tokens->count);
    flush(&self);
}

static void add_closure(nm_writer *writer, const vb_code *code, nm_list *needed)
{
    refuse_faults(writer, code);
    for (int k = 1; k < code->closure.count; k++) {
        nm_spend(writer->context, needed->count, vb_at(&code->tokens, 0)->at);
        nm_push_once(writer->context, needed, code->closure.items[k]);
    }
}

static nm_list needed_definitions(nm_writer *writer, const vb_unit *unit, const nm_list *blocks)
{
    nm_list needed = {0}, in_order = {0};
    for (int k = 0; k < blocks->count; k++) {
        const nm_verbatim *block = blocks->items[k];
        if (block->analysis)
            add_closure(writer, block->analysis, &needed);
    }
    for (int k = 0; k < unit->imported.count; k++)
        add_closure(writer, ((const vb_import *)unit->imported.items[k])->code, &needed);
    if (writer->module->has_opaque_io && unit->serialises)
        add_closure(writer, unit->opaque, &needed);
    for (int k = 0; k < unit->definitions.count; k++) {
        nm_spend(writer->context, needed.count, (nm_position){0});
        if (nm_find(&needed, unit->definitions.items[k]) >= 0)
            nm_push(writer->context, &in_order, unit->definitions.items[k]);
    }
    return in_order;
}

void nm_verbatim_print_prelude(nm_writer *writer, const nm_list *blocks)
{
    const vb_unit *unit = writer->module->verbatim_analysis;
    if (!unit || (blocks->count == 0 && unit->imported.count == 0 && !writer->module->has_opaque_io))
        return;
    writer->program->code.has_verbatim = true;
    nm_list definitions = needed_definitions(writer, unit, blocks);
    int indent = writer->indent;
    nm_line(writer, "#include \"mechanisms/verbatim.h\"");
    if (unit->uses_objects)
        nm_line(writer, "#include \"mechanisms/verbatim_objects.h\"");
    for (int k = 0; k < definitions.count; k++)
        if (((const vb_code *)definitions.items[k])->kind != VB_FUNCTION)
            print_declaration(writer, definitions.items[k]);
    for (int with_body = 0; with_body < 2; with_body++)
        for (int k = 0; k < definitions.count; k++)
            if (((const vb_code *)definitions.items[k])->kind == VB_FUNCTION)
                print_function(writer, definitions.items[k], with_body);
    writer->indent = indent;
}

void nm_verbatim_print_block(nm_writer *writer, const nm_verbatim *block)
{
    const vb_code *code = block->analysis;
    printer self = new_printer(writer, code, nm_returns_void(block->function) ? "return;" : "return 0;");
    int indent = writer->indent;
    refuse_faults(writer, code);
    if (code->resumes)
        nm_line(writer, "#endif");
    put_range(&self, 0, code->tokens.count);
    flush(&self);
    if (code->suspends)
        nm_line(writer, "#if 0");
    writer->indent = indent;
}

const char *nm_verbatim_spell_name(nm_writer *writer, const nm_symbol *symbol)
{
    const vb_unit *unit = writer->module->verbatim_analysis;
    for (int k = 0; unit && k < unit->imported.count; k++) {
        const vb_import *imported = unit->imported.items[k];
        const vb_tokens *tokens = &imported->code->tokens;
        if (imported->symbol != symbol || tokens->count == 0)
            continue;
        if (tokens->items[0].role == VB_OWN_CALL)
            return own_name(writer, tokens->items[0].word);
        printer self = new_printer(writer, imported->code, "");
        self.one_line = true;
        put_range(&self, 0, tokens->count); /* unbracketed, as the preprocessor leaves a macro */
        return self.line.data;
    }
    return NULL;
}

/* Prints the call of bbcore_read or bbcore_write. Addresses are restored after bbcore_write: in CoreNEURON it
 * is the last call of a run, and some files clear their pointers there. */
static void print_serialiser_call(nm_writer *writer, const vb_unit *unit, bool reading)
{
    const nm_list *object_pointers = &unit->object_pointers;
    for (int k = 0; k < object_pointers->count && !reading; k++)
        if (((const vb_object_pointer *)object_pointers->items[k])->reached)
            nm_line(writer, "void *kept%d = %s;", k, address_of(writer, object_pointers->items[k]));
    nm_line(writer, "%sc_bbcore_%s(self, _m, doubles, ints, double_at, int_at);", writer->prefix,
            reading ? "read" : "write");
    for (int k = 0; k < object_pointers->count && !reading; k++)
        if (((const vb_object_pointer *)object_pointers->items[k])->reached)
            nm_line(writer, "%s = kept%d;", address_of(writer, object_pointers->items[k]), k);
}

void nm_verbatim_print_opaque(nm_writer *writer, nmodl_entry entry)
{
    const vb_unit *unit = writer->module->verbatim_analysis;
    if (unit->serialises) {
        print_serialiser_call(writer, unit, entry == NMODL_OPAQUE_READ);
        return;
    }
    for (int k = 0; k < unit->object_pointers.count; k++) {
        const vb_object_pointer *pointer = unit->object_pointers.items[k];
        if (pointer->reached && entry == NMODL_OPAQUE_READ)
            nm_line(writer, "%s = cr_object_read(self, doubles, ints, double_at, int_at);",
                    address_of(writer, pointer));
        else if (pointer->reached)
            nm_line(writer, "cr_object_write(%s, doubles, ints, double_at, int_at);",
                    address_of(writer, pointer));
    }
}
