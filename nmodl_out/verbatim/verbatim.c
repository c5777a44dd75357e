/* The analysis of VERBATIM code. It runs the stages of verbatim.h on the module's blocks, and records what
 * each block reads, writes and calls, and which variables point to objects.
 *
 * A file whose bbcore_read does something is preprocessed as for CoreNEURON, and serialises its own objects.
 * Any other is preprocessed as for NEURON, and its Vectors and random streams are encoded as
 * mechanisms/verbatim_encoding.h says. */
#include "nmodl_out/verbatim/verbatim.h"

static vb_code *new_code(vb_unit *unit)
{
    vb_code *code = NM_NEW(unit->context, vb_code, 1);
    code->name_at = -1;
    return code;
}

static bool defines_reader(vb_unit *unit, const vb_tokens *tokens)
{
    for (int k = 0; k < tokens->count; k++) {
        if (!vb_is(tokens, k, "bbcore_read") || !vb_is(tokens, k + 1, "("))
            continue;
        int close = vb_skip_group(unit, tokens, k + 1);
        if (vb_is(tokens, close + 1, "{") && !vb_is(tokens, close + 2, "}"))
            return true;
    }
    return false;
}

static bool has_core_pointer(const nmodl_module *module)
{
    for (int k = 0; k < module->pointers.count; k++)
        if (((const nm_symbol *)module->pointers.items[k])->flags & NM_BBCOREPOINTER)
            return true;
    return false;
}

/* Splits every block into tokens, and decides whether the file serialises its own objects. */
static void scan_blocks(vb_unit *unit)
{
    const nm_list *blocks = &unit->module->verbatims;
    for (int k = 0; k < blocks->count; k++) {
        nm_verbatim *block = blocks->items[k];
        vb_code *code = new_code(unit);
        block->analysis = code;
        code->tokens = vb_scan(unit, block->text, block->at);
        vb_note_changes(&code->tokens, !block->function);
        unit->serialises |= !block->function && defines_reader(unit, &code->tokens);
    }
    unit->serialises &= has_core_pointer(unit->module) && !vb_find(unit, NMODL_VERBATIM_OBJECTS_MACRO);
}

static void predefine(vb_unit *unit, const char *text)
{
    vb_conditions conditions = {0};
    vb_tokens tokens = vb_scan(unit, text, (nm_position){0}), unused = {0};
    vb_preprocess(unit, &conditions, &tokens, &unused);
}

static void read_build_flags(vb_unit *unit)
{
    const nm_list *blocks = &unit->module->verbatims;
    for (int k = 0; k < blocks->count; k++) {
        const nm_verbatim *block = blocks->items[k];
        vb_tokens *tokens = &((vb_code *)block->analysis)->tokens, unused = {0};
        if (block->function || !vb_is(tokens, 2, NMODL_BUILD_FLAGS_MACRO))
            continue;
        vb_preprocess(unit, &(vb_conditions){0}, tokens, &unused);
        tokens->count = 0;
    }
}

/* Preprocesses all file-level C and splits it into definitions. That comes before the routines, because
 * nocmodl puts INITIAL and BREAKPOINT last, where they see all of it. Returns whether an unknown header is
 * included. */
static bool read_file_level(vb_unit *unit)
{
    const nm_list *blocks = &unit->module->verbatims;
    vb_conditions conditions = {0};
    vb_tokens expanded = {0};
    for (int k = 0; k < blocks->count; k++) {
        const nm_verbatim *block = blocks->items[k];
        conditions.among_routines |= block->function != NULL;
        if (!block->function)
            vb_preprocess(unit, &conditions, &((vb_code *)block->analysis)->tokens, &expanded);
    }
    vb_tokens simplified = vb_simplify(unit, &expanded);
    vb_note_changes(&simplified, true);
    vb_split_definitions(unit, &simplified);
    return conditions.foreign_header;
}

static void preprocess_routine(vb_unit *unit, const nm_list *blocks, bool foreign_header)
{
    vb_conditions conditions = {.foreign_header = foreign_header};
    for (int k = 0; k < blocks->count; k++) {
        const nm_verbatim *block = blocks->items[k];
        vb_code *code = block->analysis;
        vb_tokens expanded = {0};
        bool was_active = vb_active(&conditions);
        vb_preprocess(unit, &conditions, &code->tokens, &expanded);
        if (k == blocks->count - 1 && conditions.depth > 0) {
            vb_add_text(unit, &expanded, ";", block->at);
            expanded.items[expanded.count - 1].fault =
                "an #if is still open at the end of this block; close it within the block";
        }
        code->tokens = vb_simplify(unit, &expanded);
        code->resumes = !was_active;
        code->suspends = !vb_active(&conditions);
        vb_note_changes(&code->tokens, false);
    }
}

static void resolve_routine(vb_unit *unit, const nm_list *blocks, const nm_function *function)
{
    for (int k = 0; k < blocks->count; k++)
        vb_declare(unit, ((nm_verbatim *)blocks->items[k])->analysis, function);
    for (int k = 0; k < blocks->count; k++) {
        const nm_verbatim *block = blocks->items[k];
        vb_resolve(unit, block->analysis, function, block);
    }
}

static void read_all_code(vb_unit *unit)
{
    const nmodl_module *module = unit->module;
    nm_list *by_routine = NM_NEW(unit->context, nm_list, module->functions.count + 1);
    for (int k = 0; k < module->verbatims.count; k++) {
        const nm_verbatim *block = module->verbatims.items[k];
        if (block->function)
            nm_push(unit->context, &by_routine[block->function->id], block);
    }
    bool foreign_header = read_file_level(unit);
    for (int k = 0; k < module->functions.count; k++)
        preprocess_routine(unit, &by_routine[k], foreign_header);
    for (int k = 0; k < unit->definitions.count; k++) {
        vb_code *definition = unit->definitions.items[k];
        vb_declare(unit, definition, definition);
        vb_resolve(unit, definition, definition, NULL);
    }
    for (int k = 0; k < module->functions.count; k++)
        resolve_routine(unit, &by_routine[k], module->functions.items[k]);
}

static void gather_closure(vb_unit *unit, vb_code *code)
{
    nm_push(unit->context, &code->closure, code);
    for (int k = 0; k < code->closure.count; k++) {
        const vb_code *member = code->closure.items[k];
        nm_spend(unit->context, member->tokens.count, vb_at(&code->tokens, 0)->at);
        for (int j = 0; j < member->needs.count; j++) {
            vb_code *needed = member->needs.items[j];
            if (needed->last_visitor != code)
                nm_push(unit->context, &code->closure, needed);
            needed->last_visitor = code;
        }
    }
}

/* The first token of a closure for which `test` holds. */
static vb_token *find_token(const vb_code *code, bool (*test)(const vb_token *, const void *),
                            const void *with)
{
    for (int k = 0; k < code->closure.count; k++) {
        const vb_tokens *tokens = &((const vb_code *)code->closure.items[k])->tokens;
        for (int j = 0; j < tokens->count; j++)
            if (test(&tokens->items[j], with))
                return &tokens->items[j];
    }
    return NULL;
}

static bool is_faulty(const vb_token *token, const void *unused)
{
    (void)unused;
    return token->fault != NULL;
}

static bool has_flags(const vb_token *token, const void *flags)
{
    return token->role == VB_KNOWN && (vb_flags(token) & *(const unsigned *)flags);
}

/* Whether the token is the address in `variable`, or in any variable if that is NULL. */
static bool is_address(const vb_token *token, const void *variable)
{
    return token->role == VB_ADDRESS && (!variable || token->symbol == variable);
}

static bool names_variable(const vb_token *token, const void *unused)
{
    (void)unused;
    return token->symbol && token->symbol->kind != SY_CONSTANT;
}

/* Finds `long double`, which a GPU would silently treat as double. */
static bool is_long_double(const vb_token *token, const void *unused)
{
    (void)unused;
    return vb_is_any(token, "double") && token->role == VB_KNOWN && token->follows_long;
}

const vb_token *vb_first_fault(const vb_code *code)
{
    return find_token(code, is_faulty, NULL);
}

static const vb_token *uses(const vb_code *code, unsigned flags)
{
    return find_token(code, has_flags, &flags);
}

/* Analyses C text that the translator supplies, as if the file had it. */
static vb_code *make_code(vb_unit *unit, const char *text, nm_position at, const void *scope)
{
    vb_code *code = new_code(unit);
    vb_tokens tokens = {0}, expanded = {0};
    vb_add_text(unit, &tokens, text, at);
    vb_expand(unit, &tokens, 0, tokens.count, &expanded);
    code->tokens = vb_simplify(unit, &expanded);
    vb_resolve(unit, code, scope ? scope : code, NULL);
    gather_closure(unit, code);
    return code;
}

/* Lets NMODL statements use the macros, constants and functions that only VERBATIM code declares. */
static void import_names(vb_unit *unit)
{
    const nm_list *symbols = &unit->module->symbols;
    for (int k = 0; k < symbols->count; k++) {
        const nm_symbol *symbol = symbols->items[k];
        bool undeclared = symbol->kind == SY_UNDECLARED && !symbol->function;
        vb_word *word = undeclared ? vb_find(unit, symbol->name) : NULL;
        if (!word || word->known || !(word->macro || word->definition || word->scope))
            continue;
        if (word->definition && (symbol->flags & NM_TARGET) && !word->scope)
            continue;
        bool is_call = word->definition && word->definition->kind == VB_FUNCTION;
        const char *text = nm_format(unit->context, "%s%s", word->text, is_call ? "()" : "");
        vb_code *code = make_code(unit, text, symbol->at, word->definition ? NULL : word->scope);
        if (vb_first_fault(code) || find_token(code, names_variable, NULL) || uses(code, VB_HOST | VB_SENDS))
            continue;
        vb_import *imported = NM_NEW(unit->context, vb_import, 1);
        *imported = (vb_import){symbol, code};
        nm_push(unit->context, &unit->imported, imported);
    }
}

static void find_serialisers(vb_unit *unit)
{
    nm_position at = ((const nm_verbatim *)unit->module->verbatims.items[0])->at;
    const vb_code *reader = make_code(unit, "bbcore_read();", at, NULL);
    unit->opaque = make_code(unit, "bbcore_read(); bbcore_write();", at, NULL);
    for (int k = 0; k < unit->object_pointers.count; k++) {
        vb_object_pointer *pointer = unit->object_pointers.items[k];
        pointer->serialised = find_token(reader, is_address, pointer->variable) != NULL;
    }
}

static bool is_read_through(const vb_object_pointer *pointer)
{
    return pointer->variable->kind == SY_POINTER && (pointer->variable->flags & (NM_USED | NM_TARGET));
}

/* Why the object behind a pointer cannot be carried into a run, or NULL if it can. */
static const char *object_pointer_fault(const vb_unit *unit, const vb_object_pointer *pointer, bool allocates)
{
    if (is_read_through(pointer))
        return "which is also used as an ordinary POINTER; use only its value, and nrn_pointing";
    if (unit->serialises)
        return pointer->serialised ? NULL
                                   : "which bbcore_read does not set; carry it there and in bbcore_write";
    if (!unit->uses_objects || allocates)
        return "which is neither a Vector nor a random stream; declare it BBCOREPOINTER and give the file "
               "bbcore_read and bbcore_write";
    return NULL;
}

static void add_once(vb_unit *unit, nm_list *list, const void *item, const vb_token *token)
{
    nm_spend(unit->context, list->count, token->at);
    nm_push_once(unit->context, list, item);
}

static void note_token(vb_unit *unit, nm_verbatim *block, vb_tokens *tokens, int k, bool allocates)
{
    vb_token *token = &tokens->items[k];
    if (token->role == VB_ROUTINE) {
        add_once(unit, &block->calls, token->symbol->function, token);
    } else if (token->role == VB_SYMBOL && token->symbol->kind != SY_CONSTANT) {
        add_once(unit, &block->reads, token->symbol, token);
        if (vb_assigns(tokens, k) || (token->symbol->length > 0 && !vb_is(tokens, k + 1, "[")))
            add_once(unit, &block->writes, token->symbol, token);
    } else if (token->role == VB_ADDRESS) {
        const vb_object_pointer *pointer = vb_object_pointer_of(unit, token->symbol);
        const char *fault = object_pointer_fault(unit, pointer, allocates);
        if (fault && !token->fault)
            token->fault = nm_format(unit->context, "VERBATIM code keeps an address in %s, %s",
                                     token->symbol->name, fault);
        add_once(unit, &block->reads, pointer->address, token);
        add_once(unit, &block->writes, pointer->address, token);
    }
}

/* Whether the code is whole statements. */
static bool is_complete(const vb_code *code)
{
    const vb_tokens *tokens = &code->tokens;
    int depth = 0;
    for (int k = 0; k < tokens->count && depth >= 0; k++)
        depth += vb_is(tokens, k, "{") - vb_is(tokens, k, "}");
    return depth == 0 && !code->resumes && !code->suspends && !vb_is(tokens, 0, "else") &&
           (tokens->count == 0 || vb_is_any(&tokens->items[tokens->count - 1], "; }"));
}

static bool falls_through(const vb_code *code)
{
    for (int k = 0; k < code->tokens.count; k++)
        if (has_flags(&code->tokens.items[k], &(unsigned){VB_JUMPS | VB_LEAVES}))
            return false;
    return is_complete(code);
}

/* Replaces an unsupported block that prints under an IF with a run-time error. Files often log when a switch
 * is set, and only a run that gets there has to fail. */
static void defer_faulty_logging(vb_unit *unit, const nm_node *node, bool conditional)
{
    if (!node)
        return;
    nm_verbatim *block = node->kind == ND_VERBATIM ? node->verbatim : NULL;
    const vb_code *code = block ? block->analysis : NULL;
    if (code && conditional && is_complete(code) && uses(code, VB_PRINTS) && vb_first_fault(code)) {
        const char *text = nm_format(
            unit->context, "hoc_execerror(\"the VERBATIM block at line %d runs only in NEURON\", 0);",
            nm_line_number(block->at));
        block->analysis = make_code(unit, text, block->at, NULL);
    }
    for (int k = 0; k < nm_child_count(node); k++)
        defer_faulty_logging(unit, nm_child(node, k), conditional || node->kind == ND_IF);
}

static bool does_nothing(const vb_code *code)
{
    for (int k = 0; k < code->tokens.count; k++)
        if (!vb_is_any(&code->tokens.items[k], "; { }") || code->tokens.items[k].fault)
            return false;
    return falls_through(code);
}

static void describe_block(vb_unit *unit, nm_verbatim *block, const vb_code *code)
{
    bool allocates = uses(code, VB_ALLOCATES) != NULL;
    for (int k = 0; k < code->closure.count; k++) {
        vb_code *member = code->closure.items[k];
        for (int j = 0; j < member->tokens.count; j++)
            note_token(unit, block, &member->tokens, j, allocates);
    }
    block->falls_through = falls_through(code);
    block->empty = does_nothing(code);
    block->prints = uses(code, VB_PRINTS) != NULL;
    block->sends = uses(code, VB_SENDS) != NULL;
}

static void add_address_columns(vb_unit *unit)
{
    for (int k = 0; k < unit->object_pointers.count; k++) {
        vb_object_pointer *pointer = unit->object_pointers.items[k];
        const char *name = nm_format(unit->context, "_p_%s", pointer->variable->name);
        pointer->address = nm_add_variable(unit->module, name, NMODL_ADDRESS, 0);
        if (pointer->variable->kind == SY_POINTER && !is_read_through(pointer))
            unit->module->pointer_info[pointer->variable->index].opaque = true;
    }
}

static void describe_blocks(vb_unit *unit)
{
    const nmodl_module *module = unit->module;
    for (int k = 0; k < module->verbatims.count; k++) {
        const nm_verbatim *block = module->verbatims.items[k];
        if (block->function)
            gather_closure(unit, block->analysis);
    }
    for (int k = 0; k < module->functions.count; k++)
        defer_faulty_logging(unit, ((const nm_function *)module->functions.items[k])->body, false);
    for (int k = 0; k < module->verbatims.count; k++) {
        nm_verbatim *block = module->verbatims.items[k];
        if (block->function)
            describe_block(unit, block, block->analysis);
    }
}

void nm_verbatim_analyse(nmodl_module *module)
{
    if (module->verbatims.count == 0)
        return;
    vb_unit *unit = NM_NEW(&module->context, vb_unit, 1);
    unit->module = module;
    unit->context = &module->context;
    module->verbatim_analysis = unit;
    for (const vb_known *known = vb_known_names; known->name; known++)
        vb_intern(unit, known->name, strlen(known->name))->known = known;
    scan_blocks(unit);
    predefine(unit, module->is_of_neuron_8 ? vb_predefined_by_8 : vb_predefined_by_9);
    predefine(unit, vb_predefined);
    if (unit->serialises)
        predefine(unit, vb_predefined_by_core);
    read_build_flags(unit);
    read_all_code(unit);
    import_names(unit);
    if (unit->serialises)
        find_serialisers(unit);
    add_address_columns(unit);
    describe_blocks(unit);
    if (unit->serialises)
        describe_block(unit, &module->opaque_io, unit->opaque);
}

/* Whether the tokens may store through a pointer. A `*` that follows a type declares one. */
static bool writes_memory(const vb_tokens *tokens)
{
    for (int k = 0; k < tokens->count; k++) {
        const vb_token *token = &tokens->items[k], *before = vb_at(tokens, k - 1);
        bool assigns = vb_is_any(token, "= += -= *= /= %= &= |= ^= <<= >>= ++ --");
        bool is_indirect =
            vb_is(tokens, k + 1, "[") || vb_is(tokens, k + 1, "->") ||
            (vb_is_any(before, "*") && !vb_is_any(vb_at(tokens, k - 2), "double int void char IvocVect"));
        if ((assigns && vb_is_any(before, "] )")) ||
            (token->kind == VB_NAME && is_indirect && vb_assigns(tokens, k)) ||
            vb_is_any(token, "vector_resize vector_append vector_delete memcpy memmove memset qsort"))
            return true;
    }
    return false;
}

static void reach(vb_unit *unit, const vb_code *code)
{
    nmodl_info *info = &unit->module->info;
    info->writes_memory |= code != unit->opaque && writes_memory(&code->tokens);
    for (int k = 0; code != unit->opaque && k < code->closure.count; k++) {
        const vb_code *needed = code->closure.items[k];
        info->writes_memory |= needed->kind == VB_FUNCTION && writes_memory(&needed->tokens);
    }
    const vb_token *host = uses(code, VB_HOST);
    if (!host)
        host = find_token(code, is_long_double, NULL);
    if (host && !info->host_only)
        info->host_only =
            nm_format(unit->context, "its VERBATIM code uses %s%s (line %d), which a GPU lacks",
                      host->follows_long ? "long " : "", host->word->text, nm_line_number(host->at));
    for (int k = 0; k < unit->object_pointers.count; k++) {
        vb_object_pointer *pointer = unit->object_pointers.items[k];
        nm_spend(unit->context, code->tokens.count, pointer->variable->at);
        pointer->reached |= find_token(code, is_address, pointer->variable) != NULL;
    }
}

static void list_object_pointers(vb_unit *unit)
{
    nmodl_module *module = unit->module;
    nmodl_object_pointer *listed =
        NM_NEW(unit->context, nmodl_object_pointer, unit->object_pointers.count + 1);
    for (int k = 0; k < unit->object_pointers.count; k++) {
        const vb_object_pointer *pointer = unit->object_pointers.items[k];
        if (!pointer->reached)
            continue;
        listed[module->info.object_pointer_count++] = (nmodl_object_pointer){
            pointer->variable->name, pointer->variable->kind == SY_POINTER, pointer->may_be_stream};
        nm_push_once(unit->context, &module->opaque_io.reads, pointer->address);
        nm_push_once(unit->context, &module->opaque_io.writes, pointer->address);
    }
    module->info.object_pointers = listed;
}

/* NMODL statements may depend on the build too, through the names that they share with C code. */
static void describe_imported_macros(vb_unit *unit)
{
    nmodl_module *module = unit->module;
    for (int k = 0; k < unit->imported.count; k++)
        vb_describe_build_macros(unit, ((const vb_import *)unit->imported.items[k])->code, NULL);
    for (int k = 0; k < module->symbols.count && !module->info.build_macro; k++) {
        const nm_symbol *symbol = module->symbols.items[k];
        const vb_word *word = symbol->kind == SY_LOCAL ? NULL : vb_find(unit, symbol->name);
        if (word && word->build_macro)
            module->info.build_macro = word->build_macro->text;
    }
}

/* Whether a macro only says what NEURON's headers say too: that exp is hoc_Exp, or the value of M_PI. */
static bool repeats_header(const vb_word *word)
{
    const vb_macro *macro = word->own_macro;
    int length = macro->takes_arguments ? 4 : 1;
    return strcmp(word->text, "M_PI") == 0 ||
           (strcmp(word->text, "exp") == 0 && macro->body.count == length &&
            vb_is(&macro->body, 0, "hoc_Exp"));
}

void nm_verbatim_refuse_macro(nm_context *context, const nmodl_module *module, const char *name,
                              nm_position at)
{
    const vb_word *word = module->verbatim_analysis ? vb_find(module->verbatim_analysis, name) : NULL;
    if (word && word->own_macro && !repeats_header(word))
        nm_fail(
            context, NMODL_UNSUPPORTED, at,
            "VERBATIM code defines %s as a macro, which changes this NMODL code too; give the macro another "
            "name, or write it as a FUNCTION",
            name);
}

void nm_verbatim_describe(nmodl_module *module)
{
    vb_unit *unit = module->verbatim_analysis;
    if (!unit)
        return;
    for (int k = 0; k < module->verbatims.count; k++) {
        const nm_verbatim *block = module->verbatims.items[k];
        if (block->function && block->function->reached) {
            reach(unit, block->analysis);
            vb_describe_build_macros(unit, block->analysis, block);
        }
    }
    describe_imported_macros(unit);
    for (int k = 0; k < unit->object_pointers.count; k++)
        module->has_opaque_io |= ((const vb_object_pointer *)unit->object_pointers.items[k])->reached;
    module->info.serialises = unit->serialises;
    if (module->has_opaque_io && unit->serialises) {
        reach(unit, unit->opaque);
        vb_describe_build_macros(unit, unit->opaque, NULL);
    }
    list_object_pointers(unit);
}
