/* The parser's top level, and the first pass of nmodl_parse: MOD text in, the module's symbols and blocks
 * out. It reads the declarations and the heads of blocks. */
#include "nmodl_out/parse/parser.h"

#include <string.h>

static nm_symbol *intern(nm_parser *parser, const char *name, nm_position at)
{
    return nm_intern(parser->module, name, strlen(name), at);
}

/* number = '-'? (INTEGER | REAL) */
static double number(nm_parser *parser)
{
    double sign = nm_accept(parser, "-") ? -1.0 : 1.0;
    if (parser->token.kind != TK_INTEGER && parser->token.kind != TK_REAL)
        nm_unexpected(parser, "a number");
    double value = sign * parser->token.value;
    nm_advance(parser);
    return value;
}

/* The order of first declaration is the order of NEURON's fields. */
static void declare(nm_parser *parser, nm_symbol *symbol, unsigned flags, nm_position at)
{
    if (symbol->flags & flags & NM_EXPLICIT)
        nm_fail(parser->context, NMODL_INVALID, at, "%s is declared twice; remove one", symbol->name);
    if (!(symbol->flags & (NM_PARAMETER | NM_ASSIGNED | NM_STATE)))
        nm_push(parser->context, &parser->module->declared, symbol);
    symbol->flags |= flags;
    symbol->at = at;
}

/* declared = NAME ('[' INTEGER ']')? */
static nm_symbol *declared_name(nm_parser *parser, unsigned flags)
{
    nm_position at = parser->token.at;
    if (parser->token.kind != TK_NAME)
        nm_unexpected(parser, "a name or '}'");
    nm_symbol *symbol = nm_expect_name(parser);
    declare(parser, symbol, flags | NM_EXPLICIT, at);
    if (nm_accept(parser, "[")) {
        symbol->length = nm_expect_count(parser);
        nm_expect(parser, "]");
    }
    return symbol;
}

/* limits = '<' number (',' number)? '>' */
static void skip_limits(nm_parser *parser)
{
    if (!nm_accept(parser, "<"))
        return;
    do
        number(parser);
    while (nm_accept(parser, ","));
    nm_expect(parser, ">");
}

/* parameter = declared ('=' number)? unit? limits? */
static void parameter(nm_parser *parser)
{
    nm_symbol *symbol = declared_name(parser, NM_PARAMETER);
    symbol->value = !symbol->length && nm_accept(parser, "=") ? nm_round_as_nocmodl(number(parser)) : 0.0;
    nm_accept_unit(parser);
    skip_limits(parser);
}

/* range = 'FROM' number 'TO' number; nocmodl starts a GLOBAL at the first of them */
static double range_start(nm_parser *parser)
{
    if (!nm_accept(parser, "FROM"))
        return 0.0;
    double from = number(parser);
    nm_expect(parser, "TO");
    number(parser);
    return nm_round_as_nocmodl(from);
}

/* assigned = declared range? unit? limits? */
static void assigned(nm_parser *parser)
{
    nm_symbol *symbol = declared_name(parser, NM_ASSIGNED);
    symbol->value = range_start(parser);
    nm_accept_unit(parser);
    skip_limits(parser);
}

/* state = declared range? ('START' number)? unit? limits?
 * A STATE x brings the PARAMETER x0 and the ASSIGNED Dx with it. */
static void state(nm_parser *parser)
{
    nm_symbol *symbol = declared_name(parser, NM_STATE);
    range_start(parser);
    nm_symbol *start = intern(parser, nm_format(parser->context, "%s0", symbol->name), symbol->at);
    if (!(start->flags & (NM_PARAMETER | NM_ASSIGNED | NM_STATE | NM_CONSTANT)))
        declare(parser, start, NM_PARAMETER, symbol->at);
    if (nm_accept(parser, "START"))
        start->value = nm_round_as_nocmodl(number(parser));

    const char *name = nm_format(parser->context, "D%s", symbol->name);
    nm_symbol *derivative = nm_lookup(parser->module, name, strlen(name));
    if (!derivative || (derivative->state && !(derivative->flags & NM_EXPLICIT))) {
        derivative = intern(parser, name, symbol->at);
        derivative->length = symbol->length;
        declare(parser, derivative, NM_ASSIGNED, symbol->at);
    }
    symbol->derivative = derivative;
    derivative->state = symbol;
    nm_accept_unit(parser);
    skip_limits(parser);
}

/* independent = 'SWEEP'? NAME range 'WITH' INTEGER ('START' number)? unit? */
static void independent(nm_parser *parser)
{
    nm_accept(parser, "SWEEP");
    nm_expect_name(parser);
    range_start(parser);
    nm_expect(parser, "WITH");
    number(parser);
    if (nm_accept(parser, "START"))
        number(parser);
    nm_accept_unit(parser);
}

static nm_symbol *constant_name(nm_parser *parser)
{
    nm_position at = parser->token.at;
    nm_symbol *symbol = nm_expect_name(parser);
    symbol->flags |= NM_CONSTANT;
    symbol->at = at;
    nm_expect(parser, "=");
    return symbol;
}

/* constant = NAME '=' number unit? */
static void constant(nm_parser *parser)
{
    nm_symbol *symbol = constant_name(parser);
    symbol->value = number(parser);
    nm_accept_unit(parser);
}

static const char *unit(nm_parser *parser)
{
    const char *text = nm_accept_unit(parser);
    if (!text)
        nm_unexpected(parser, "a unit in round brackets");
    return text;
}

/* unit-line = unit '=' unit | NAME '=' (number unit | unit '->'? unit) */
static void unit_line(nm_parser *parser)
{
    if (nm_at(parser, "(")) {
        const char *name = unit(parser);
        nm_expect(parser, "=");
        nm_define_unit(parser, name, unit(parser));
        return;
    }
    nm_symbol *symbol = constant_name(parser);
    nm_position at = parser->token.at;
    if (!nm_at(parser, "(")) {
        symbol->value = number(parser);
        unit(parser);
        return;
    }
    double factor = nm_unit_factor(parser, unit(parser), at);
    if (nm_accept(parser, "-"))
        nm_expect(parser, ">");
    at = parser->token.at;
    symbol->value = factor / nm_unit_factor(parser, unit(parser), at);
    if (parser->module->has_legacy_units)
        symbol->value = nm_round_as_nocmodl(symbol->value);
}

/* names = NAME (',' NAME)* */
static void flagged_names(nm_parser *parser, unsigned flags, nm_list *list)
{
    do {
        nm_symbol *symbol = nm_expect_name(parser);
        symbol->flags |= flags;
        if (list)
            nm_push(parser->context, list, symbol);
    } while (nm_accept(parser, ","));
}

static int ion_column(nm_parser *parser, const char *ion, const char *name, nm_position at)
{
    static const char *const affixes[][2] = {{"e", ""}, {"", "i"}, {"", "o"}, {"i", ""}};
    for (int column = NM_CURRENT; column >= NM_EREV; column--) {
        const char *wanted =
            nm_format(parser->context, "%s%s%s", affixes[column][0], ion, affixes[column][1]);
        if (strcmp(name, wanted) == 0)
            return column;
    }
    nm_fail(parser->context, NMODL_INVALID, at, "this is not a variable of the ion; use e%s, %si, %so or i%s",
            ion, ion, ion, ion);
}

static void ion_names(nm_parser *parser, const char *ion, unsigned flag, nm_list *list)
{
    nmodl_module *module = parser->module;
    do {
        nm_position at = parser->token.at;
        nm_symbol *symbol = nm_expect_name(parser);
        symbol->flags |= flag;
        symbol->ion = module->ions.count;
        symbol->ion_column = ion_column(parser, ion, symbol->name, at);
        nm_push(parser->context, list, symbol);
        if (flag == NM_ION_WRITE && symbol->ion_column == NM_CURRENT)
            nm_push(parser->context, &module->currents, symbol);
    } while (nm_accept(parser, ","));
}

/* use-ion = 'USEION' NAME ('READ' names)? ('WRITE' names)? ('VALENCE' number)? */
static void use_ion(nm_parser *parser)
{
    nm_list *ions = &parser->module->ions;
    nm_position at = parser->token.at;
    nm_ion *ion = NM_NEW(parser->context, nm_ion, 1);
    ion->name = nm_expect_name(parser)->name;
    for (int k = 0; k < ions->count; k++)
        if (((const nm_ion *)ions->items[k])->name == ion->name)
            nm_fail(parser->context, NMODL_INVALID, at, "%s has two USEION statements; merge them",
                    ion->name);
    if (ions->count == NM_MAX_IONS)
        nm_fail(parser->context, NMODL_UNSUPPORTED, at, "more than %d ions; split the mechanism",
                NM_MAX_IONS);
    if (nm_accept(parser, "READ"))
        ion_names(parser, ion->name, NM_ION_READ, &ion->reads);
    if (nm_accept(parser, "WRITE"))
        ion_names(parser, ion->name, NM_ION_WRITE, &ion->writes);
    if (nm_accept(parser, "VALENCE") || nm_accept(parser, "CHARGE"))
        number(parser);
    nm_push(parser->context, ions, ion);
}

static void mechanism_name(nm_parser *parser, nmodl_kind kind)
{
    nmodl_info *info = &parser->module->info;
    info->name = nm_expect_name(parser)->name;
    if (kind > info->kind)
        info->kind = kind;
}

static void shared_names(nm_parser *parser, unsigned flags, nm_list *list)
{
    if (!parser->module->declared_threadsafe)
        parser->module->vectorized = false;
    flagged_names(parser, flags, list);
}

static void neuron_line(nm_parser *parser)
{
    nmodl_module *module = parser->module;
    module->info.electrode |= nm_at(parser, "ELECTRODE_CURRENT");
    if (nm_accept(parser, "SUFFIX"))
        mechanism_name(parser, NMODL_DENSITY);
    else if (nm_accept(parser, "POINT_PROCESS"))
        mechanism_name(parser, NMODL_POINT);
    else if (nm_accept(parser, "ARTIFICIAL_CELL"))
        mechanism_name(parser, NMODL_ARTIFICIAL);
    else if (nm_accept(parser, "USEION"))
        use_ion(parser);
    else if (nm_accept(parser, "NONSPECIFIC_CURRENT") || nm_accept(parser, "ELECTRODE_CURRENT"))
        flagged_names(parser, NM_RANGE, &module->currents);
    else if (nm_accept(parser, "RANGE"))
        flagged_names(parser, NM_RANGE, NULL);
    else if (nm_accept(parser, "GLOBAL"))
        flagged_names(parser, NM_GLOBAL, NULL);
    else if (nm_accept(parser, "RANDOM"))
        flagged_names(parser, NM_RANDOM, &module->randoms);
    else if (nm_accept(parser, "EXTERNAL"))
        shared_names(parser, NM_EXTERNAL, NULL);
    else if (nm_accept(parser, "POINTER"))
        shared_names(parser, NM_POINTER, &module->pointers);
    else if (nm_accept(parser, "BBCOREPOINTER"))
        shared_names(parser, NM_BBCOREPOINTER, &module->pointers);
    else if (nm_accept(parser, "THREADSAFE"))
        module->declared_threadsafe = true;
    else
        nm_unexpected(parser, "a statement of the NEURON block, such as RANGE, or '}'");
}

/* define = 'DEFINE' NAME '-'? INTEGER */
static void define(nm_parser *parser)
{
    nm_symbol *symbol = nm_expect_name(parser);
    double sign = nm_accept(parser, "-") ? -1.0 : 1.0;
    if (parser->token.kind != TK_INTEGER)
        nm_unexpected(parser, "a whole number");
    if (symbol->flags & (NM_PARAMETER | NM_ASSIGNED | NM_STATE | NM_CONSTANT))
        nm_fail(parser->context, NMODL_INVALID, parser->token.at, "%s is already a variable", symbol->name);
    symbol->flags |= NM_DEFINE;
    symbol->value = sign * parser->token.value;
    nm_advance(parser);
}

static void file_locals(nm_parser *parser)
{
    nm_list *locals = &parser->module->file_locals;
    int first = locals->count;
    nm_parse_locals(parser, locals);
    for (int k = first; k < locals->count; k++)
        ((nm_symbol *)locals->items[k])->flags |= NM_FILE_LOCAL;
}

static void name_function(nm_parser *parser, nm_function *function)
{
    nm_position at = parser->token.at;
    nm_symbol *symbol = nm_expect_name(parser);
    if (symbol->function)
        nm_fail(parser->context, NMODL_INVALID, at, "two blocks are called %s; rename one", symbol->name);
    symbol->function = function;
    function->name = symbol->name;
}

static nm_symbol *implied_local(nm_parser *parser, const char *name)
{
    nm_position at = parser->function->at;
    return nm_declare_local(parser, intern(parser, name, at)->name, SY_LOCAL, at);
}

/* routine-head = NAME arguments unit? */
static void routine_head(nm_parser *parser, nm_function *function)
{
    name_function(parser, function);
    nm_parse_arguments(parser, SY_LOCAL, &function->parameters);
    nm_accept_unit(parser);
    if (function->kind == FN_FUNCTION)
        function->result = implied_local(parser, function->name);
}

/* system-head = NAME ('SOLVEFOR' names)? */
static void system_head(nm_parser *parser, nm_function *function)
{
    name_function(parser, function);
    if (nm_accept(parser, "SOLVEFOR"))
        flagged_names(parser, 0, &function->solve_for);
    if (function->kind == FN_KINETIC) {
        function->f_flux = implied_local(parser, "f_flux");
        function->b_flux = implied_local(parser, "b_flux");
    }
}

static void receive_head(nm_parser *parser, nm_function *function)
{
    nm_list weights = {0};
    nm_parse_arguments(parser, SY_WEIGHT, &weights);
    if (!weights.count || parser->module->receive)
        nm_fail(parser->context, NMODL_INVALID, function->at,
                "there can be one NET_RECEIVE block, and it needs at least one argument");
    nm_push(parser->context, &function->parameters, implied_local(parser, "flag"));
    parser->module->receive = function;
    parser->module->info.weight_count = weights.count;
}

static void before_head(nm_parser *parser, nm_function *function)
{
    if (nm_accept(parser, "INITIAL"))
        function->entry = NMODL_BEFORE_INITIAL;
    else if (nm_accept(parser, "BREAKPOINT"))
        function->entry = NMODL_BEFORE_BREAKPOINT;
    else if (nm_accept(parser, "STEP"))
        function->entry = NMODL_BEFORE_STEP;
    else
        nm_unexpected(parser, "INITIAL, BREAKPOINT or STEP");
}

static void after_head(nm_parser *parser, nm_function *function)
{
    if (nm_accept(parser, "INITIAL"))
        function->entry = NMODL_AFTER_INITIAL;
    else if (nm_accept(parser, "SOLVE"))
        function->entry = NMODL_AFTER_SOLVE;
    else
        nm_unexpected(parser, "INITIAL or SOLVE");
}

typedef struct {
    const char *keyword;
    nm_function_kind kind;
    void (*head)(nm_parser *parser, nm_function *function);
} code_block;

static const code_block code_blocks[] = {{"FUNCTION", FN_FUNCTION, routine_head},
                                         {"PROCEDURE", FN_PROCEDURE, routine_head},
                                         {"FUNCTION_TABLE", FN_FUNCTION_TABLE, routine_head},
                                         {"DERIVATIVE", FN_DERIVATIVE, system_head},
                                         {"KINETIC", FN_KINETIC, system_head},
                                         {"LINEAR", FN_LINEAR, system_head},
                                         {"NONLINEAR", FN_NONLINEAR, system_head},
                                         {"DISCRETE", FN_DISCRETE, system_head},
                                         {"NET_RECEIVE", FN_NET_RECEIVE, receive_head},
                                         {"BEFORE", FN_BEFORE_AFTER, before_head},
                                         {"AFTER", FN_BEFORE_AFTER, after_head},
                                         {"INITIAL", FN_INITIAL, NULL},
                                         {"BREAKPOINT", FN_BREAKPOINT, NULL},
                                         {"CONSTRUCTOR", FN_CONSTRUCTOR, NULL},
                                         {"DESTRUCTOR", FN_DESTRUCTOR, NULL}};

static const struct {
    const char *keyword;
    void (*line)(nm_parser *parser);
} declaration_blocks[] = {
    {"NEURON", neuron_line}, {"PARAMETER", parameter}, {"ASSIGNED", assigned},      {"STATE", state},
    {"CONSTANT", constant},  {"UNITS", unit_line},     {"INDEPENDENT", independent}};

static void code(nm_parser *parser, const code_block *block)
{
    nm_symbol *scope = parser->scope;
    nm_function *function = nm_new_function(parser, block->kind, block->keyword, parser->token.at);
    parser->function = function;
    nm_advance(parser);
    if (block->head)
        block->head(parser, function);
    if (block->kind != FN_FUNCTION_TABLE)
        function->body = nm_parse_block(parser);
    parser->function = NULL;
    parser->scope = scope;
}

static void top_level(nm_parser *parser)
{
    for (size_t k = 0; k < sizeof code_blocks / sizeof *code_blocks; k++) {
        if (nm_at(parser, code_blocks[k].keyword)) {
            code(parser, &code_blocks[k]);
            return;
        }
    }
    for (size_t k = 0; k < sizeof declaration_blocks / sizeof *declaration_blocks; k++) {
        if (nm_accept(parser, declaration_blocks[k].keyword)) {
            nm_expect(parser, "{");
            while (!nm_accept(parser, "}"))
                declaration_blocks[k].line(parser);
            return;
        }
    }
    if (parser->token.kind == TK_VERBATIM)
        nm_parse_verbatim(parser);
    else if (nm_accept(parser, "LOCAL"))
        file_locals(parser);
    else if (nm_accept(parser, "DEFINE"))
        define(parser);
    else if (!nm_accept(parser, "INCLUDE"))
        nm_unexpected(parser, "a block such as NEURON, PARAMETER or BREAKPOINT");
    else if (parser->token.kind == TK_STRING)
        nm_open_include(parser);
    else
        nm_unexpected(parser, "a file's name in double quotes");
}

static bool accept_name(nm_parser *parser, const char *name)
{
    bool found = parser->token.kind == TK_NAME && nm_is_word(parser->token.text, parser->token.length, name);
    if (found)
        nm_advance(parser);
    return found;
}

void nm_parse_file(nmodl_module *module, const char *text, size_t length, bool read_includes)
{
    nm_parser parser = {.module = module, .context = &module->context, .read_includes = read_includes};
    if (length > NM_MAX_TEXT)
        nm_fail(parser.context, NMODL_UNSUPPORTED, parser.cursor, "larger than %d MB; is it a MOD file?",
                NM_MAX_TEXT >> 20);
    module->vectorized = true;
    nm_open_text(&parser, text, length, module->context.path);
    nm_advance(&parser);
    module->is_of_neuron_8 = accept_name(&parser, NMODL_NEURON_8_WORD);
    module->has_legacy_units = accept_name(&parser, NMODL_LEGACY_UNITS_WORD);
    while (parser.token.kind != TK_END)
        top_level(&parser);
}
