/* Prints lowered expressions as C, operation for operation, and decides the C name of every symbol. */
#include "nmodl_out/core/program.h"

#include <math.h>
#include <string.h>

enum { CHOICE, EITHER, BOTH, COMPARISON, SUM, PRODUCT, UNARY, PRIMARY };

static const struct {
    const char *spelling;
    int level;
} operators[] = {[ND_ADD] = {"+", SUM},
                 [ND_SUBTRACT] = {"-", SUM},
                 [ND_MULTIPLY] = {"*", PRODUCT},
                 [ND_DIVIDE] = {"/", PRODUCT},
                 [ND_LESS] = {"<", COMPARISON},
                 [ND_LESS_EQUAL] = {"<=", COMPARISON},
                 [ND_GREATER] = {">", COMPARISON},
                 [ND_GREATER_EQUAL] = {">=", COMPARISON},
                 [ND_EQUAL] = {"==", COMPARISON},
                 [ND_NOT_EQUAL] = {"!=", COMPARISON},
                 [ND_AND] = {"&&", BOTH},
                 [ND_OR] = {"||", EITHER}};

const char *nm_spell_operator(nm_node_kind kind)
{
    return operators[kind].spelling;
}

const char *nm_spell_routine(const nm_writer *writer, const nm_function *lowered)
{
    return nm_format(writer->context, "%s%s", writer->prefix, lowered->name);
}

const char *nm_spell_function(nm_writer *writer, const nm_function *function)
{
    return nm_format(writer->context, "%sf_%s", writer->prefix, function->name);
}

const char *nm_ion_column_name(const nm_symbol *symbol)
{
    static const char *const columns[] = {"CR_EREV", "CR_INNER", "CR_OUTER", "CR_CURRENT"};
    return columns[symbol->ion_column];
}

const char *nm_spell_ion(nm_context *context, const nm_symbol *symbol)
{
    return nm_format(context, "CR_ION(self, %d, %s)", symbol->ion, nm_ion_column_name(symbol));
}

/* A variable's name in the frame. The trailing underscore keeps NMODL's names apart from C's keywords and
 * macros. A file-level LOCAL also gets its index, since it may hide another variable. */
const char *nm_spell_member(nm_context *context, const nm_symbol *symbol)
{
    if (symbol->flags & NM_FILE_LOCAL)
        return nm_format(context, "_z%d_%s", symbol->index, symbol->name);
    if (symbol->name[0] == '_')
        return symbol->name;
    return nm_format(context, "%s_", symbol->name);
}

const char *nm_spell_local(nm_context *context, const nm_symbol *symbol)
{
    if (symbol->flags & NM_TEMPORARY)
        return nm_format(context, "%s_%d", symbol->name, symbol->id);
    return nm_format(context, "_l%s", symbol->name);
}

const char *nm_spell_symbol(nm_writer *writer, const nm_symbol *symbol)
{
    nm_context *context = writer->context;
    switch (symbol->kind) {
    case SY_CONSTANT:
        if (symbol->flags & NM_DEFINE && fabs(symbol->value) < 1e9)
            return nm_format(context, "(%d)", (int)symbol->value);
        return nm_format(context, "(%s)", nm_spell_number(context, symbol->value));
    case SY_VARIABLE:
        if (writer->program->variables[symbol->index].in_place)
            return nm_spell_location(writer->program, symbol->index, NULL, false);
        return nm_format(context, "_m->%s", nm_spell_member(context, symbol));
    case SY_COPY:
        return nm_format(context, "_m->%s", nm_spell_member(context, symbol));
    case SY_LOCAL:
        return nm_spell_local(context, symbol);
    case SY_WEIGHT:
        return nm_format(context, "%s[%d]", symbol->flags & NM_CONNECTION ? "_fnargs" : "_args",
                         symbol->index);
    case SY_POINTER:
        return nm_format(context, "(*cr_pointer(self, %d))", symbol->index);
    case SY_ION:
        return nm_spell_ion(context, symbol);
    case SY_INPUT:
        return nm_format(context, "self->%s", symbol->name);
    default:
        return symbol->name;
    }
}

static const char *spell_undeclared(nm_writer *writer, const nm_node *node)
{
    const char *spelling = nm_verbatim_spell_name(writer, node->symbol);
    if (!spelling && node->kind == ND_CALL)
        nm_fail(writer->context, NMODL_UNSUPPORTED, node->at,
                "the function %s is not defined in this file; copy its FUNCTION block here",
                node->symbol->name);
    if (!spelling)
        nm_fail(writer->context, NMODL_INVALID, node->at,
                "%s is not declared; add it to PARAMETER or ASSIGNED", node->symbol->name);
    return spelling;
}

static void require_scope(const nm_writer *writer, const nm_node *variable)
{
    const nm_symbol *symbol = variable->symbol;
    nm_function_kind kind = writer->function ? writer->function->kind : FN_INITIAL;
    bool has_weights = kind == FN_NET_RECEIVE || kind == FN_RECEIVE_INITIAL;
    if (symbol->kind == SY_LOCAL ? !writer->in_scope[symbol->id] : symbol->kind == SY_WEIGHT && !has_weights)
        nm_fail(writer->context, NMODL_INVALID, variable->at,
                "this is computed outside its block, where %s is not known; declare that in ASSIGNED",
                symbol->name);
    if (symbol->kind == SY_POINTER && writer->module->info.pointers[symbol->index].opaque)
        nm_fail(writer->context, NMODL_UNSUPPORTED, variable->at,
                "the value behind the BBCOREPOINTER %s is not handed over; declare it POINTER", symbol->name);
}

const char *nm_spell_element(nm_writer *writer, const nm_node *variable)
{
    const nm_symbol *symbol = variable->symbol;
    if (symbol->kind == SY_UNDECLARED)
        return spell_undeclared(writer, variable);
    require_scope(writer, variable);
    if (!variable->a)
        return nm_spell_symbol(writer, symbol);
    int element = nm_known_element(variable);
    const char *index = element >= 0 ? nm_format(writer->context, "%d", element)
                                     : nm_format(writer->context, "cr_index(self, %s, %d)",
                                                 nm_spell(writer, variable->a), symbol->length);
    if (symbol->kind == SY_VARIABLE && writer->program->variables[symbol->index].in_place) {
        const nmodl_location *location = &writer->program->code.locations[symbol->index];
        if (location->storage == NMODL_CONSTANT && element < 0)
            return nm_format(writer->context, "self->tables[%d + %s]", location->offset, index);
        return nm_spell_location(writer->program, symbol->index, index, false);
    }
    return nm_format(writer->context, "%s[%s]", nm_spell_symbol(writer, symbol), index);
}

/* A TABLE entry. The column's offset goes on the pointer, so all columns share one index. */
const char *nm_spell_table(const nm_program *program, const nm_node *table, const char *row, bool filling)
{
    if (program->request->stands_for)
        return nm_format(program->context, "self->host_tables[%d][%d + (int)%s]", table->number / 2,
                         table->number % 2, row ? row : "0");
    int first = program->table_base + table->number;
    const char *array = filling ? "constants" : row ? "self->tables" : "self->constants";
    return row ? nm_format(program->context, "(%s + %d)[%d * (int)%s]", array, first, (int)table->value, row)
               : nm_format(program->context, "%s[%d]", array, first);
}

/* The address of an array's first element, and the stride. */
static const char *spell_strided(nm_writer *writer, const nm_symbol *array)
{
    const nm_program *program = writer->program;
    nmodl_location location = program->code.locations[array->index];
    if (!program->variables[array->index].in_place)
        return nm_format(writer->context, "%s, 1", nm_spell_symbol(writer, array));
    if (location.storage == NMODL_CONSTANT)
        return nm_format(writer->context, "self->tables + %d, 1", location.offset);
    return nm_format(writer->context, "&%s, self->stride", nm_spell_symbol(writer, array));
}

static const char *spell_stream(nm_writer *writer, const nm_symbol *stream)
{
    if (stream == writer->module->scop_stream)
        return nm_format(writer->context, "%s, self->random_index", nm_spell_symbol(writer, stream));
    return nm_format(writer->context, "cr_stream_at(%s, %s, self->random_index)",
                     spell_strided(writer, stream),
                     spell_strided(writer, writer->module->variables.items[stream->index + 1]));
}

static const char *spell_pointing(nm_writer *writer, const nm_node *call)
{
    if (writer->module->info.pointers[call->symbol->index].opaque)
        nm_fail(writer->context, NMODL_UNSUPPORTED, call->at,
                "%s holds an address of VERBATIM code; test _p_%s there", call->symbol->name,
                call->symbol->name);
    return nm_format(writer->context, "(double)cr_pointing(self, %d)", call->symbol->index);
}

static void put(nm_writer *writer, nm_text *text, const nm_node *node, int min_level);

static void put_call(nm_writer *writer, nm_text *text, const nm_node *call)
{
    nm_context *context = writer->context;
    const nm_builtin *builtin = call->builtin;
    nm_builtin_kind kind = builtin ? builtin->kind : BI_MATH;
    bool draws = kind == BI_RANDOM || kind == BI_SCOP;
    if (kind == BI_PRINTF || kind == BI_POINTING) {
        nm_append(context, text, "%s",
                  kind == BI_PRINTF ? nm_spell_printf(writer, call) : spell_pointing(writer, call));
        return;
    }
    if (!builtin) {
        bool receives = call->callee &&
                        (call->callee->kind == FN_NET_RECEIVE || call->callee->kind == FN_RECEIVE_INITIAL);
        nm_append(context, text, "%s(self, _m%s",
                  call->callee ? nm_spell_routine(writer, call->callee) : spell_undeclared(writer, call),
                  receives ? ", weights" : "");
    } else {
        const char *first =
            draws ? spell_stream(writer, ((const nm_node *)call->items.items[0])->symbol) : "self";
        const char *name = strcmp(builtin->name, "pow") == 0 ? "cr_single_pow" : builtin->c_name;
        nm_append(context, text, "%s(%s", name, kind == BI_MATH ? "" : first);
    }
    for (int k = draws; k < call->items.count; k++) {
        nm_append(context, text, "%s", k || !builtin || kind != BI_MATH ? ", " : "");
        put(writer, text, call->items.items[k], CHOICE);
    }
    nm_append(context, text, ")");
}

static int level_of(const nm_node *node)
{
    if (node->kind >= ND_ADD && node->kind <= ND_OR)
        return operators[node->kind].level;
    if (node->kind == ND_NEGATE || node->kind == ND_NOT || (node->kind == ND_NUMBER && signbit(node->value)))
        return UNARY;
    return node->kind == ND_SELECT              ? CHOICE
           : node->kind == ND_SHIFTED           ? SUM
           : node->kind == ND_FINITE_DIFFERENCE ? PRODUCT
                                                : PRIMARY;
}

/* Puts an operand as a double, casting a truth value, which is an int in C. */
static void put_number(nm_writer *writer, nm_text *text, const nm_node *node, int min_level)
{
    if (nm_is_boolean(node))
        nm_append(writer->context, text, "(double)");
    put(writer, text, node, nm_is_boolean(node) ? PRIMARY : min_level);
}

static void put_variable(nm_writer *writer, nm_text *text, const nm_node *node)
{
    const nm_symbol *symbol = node->symbol;
    const char *spelling = nm_spell_element(writer, node);
    if (symbol->kind == SY_WEIGHT && !(symbol->flags & NM_CONNECTION))
        nm_append(writer->context, text, "(_args ? %s : 0.0)", spelling);
    else
        nm_append(writer->context, text, "%s%s", symbol->flags & NM_COUNTER ? "(double)" : "", spelling);
}

static void put_between(nm_writer *writer, nm_text *text, const char *before, const nm_node *node,
                        int min_level, const char *after)
{
    nm_append(writer->context, text, "%s", before);
    put_number(writer, text, node, min_level);
    nm_append(writer->context, text, "%s", after);
}

static void put_binary(nm_writer *writer, nm_text *text, const nm_node *node)
{
    int level = operators[node->kind].level;
    void (*put_operand)(nm_writer *, nm_text *, const nm_node *, int) = level <= BOTH ? put : put_number;
    put_operand(writer, text, node->a, level <= BOTH ? COMPARISON : level);
    nm_append(writer->context, text, " %s ", operators[node->kind].spelling);
    put_operand(writer, text, node->b, level <= BOTH ? COMPARISON : level + 1);
}

static void put_bare(nm_writer *writer, nm_text *text, const nm_node *node)
{
    nm_context *context = writer->context;
    switch (node->kind) {
    case ND_NUMBER:
        nm_append(context, text, "%s", nm_spell_number(context, node->value));
        break;
    case ND_VARIABLE:
        put_variable(writer, text, node);
        break;
    case ND_CALL:
        put_call(writer, text, node);
        break;
    case ND_NEGATE:
    case ND_NOT:
        put_between(writer, text, node->kind == ND_NOT ? "!" : "-", node->a, PRIMARY, "");
        break;
    case ND_TRUNCATE:
        put_between(writer, text, "trunc(", node->a, CHOICE, ")");
        break;
    case ND_SHIFTED:
        put_between(writer, text, "", node->a, SUM, " + 0.001");
        break;
    case ND_FINITE_DIFFERENCE:
        put_between(writer, text, "(", node->a, SUM, " - ");
        put_between(writer, text, "", node->b, PRODUCT, ") / 0.001");
        break;
    case ND_SELECT:
        put(writer, text, node->a, EITHER);
        put_between(writer, text, " ? ", node->b, EITHER, " : ");
        put_number(writer, text, node->c, EITHER);
        break;
    case ND_TABLE:
        nm_append(context, text, "%s", nm_spell_table_entry(writer, node, false));
        break;
    default:
        put_binary(writer, text, node);
    }
}

static void put(nm_writer *writer, nm_text *text, const nm_node *node, int min_level)
{
    nm_spend(writer->context, 1, node->at);
    bool bracketed = level_of(node) < min_level;
    nm_append(writer->context, text, "%s", bracketed ? "(" : "");
    put_bare(writer, text, node);
    nm_append(writer->context, text, "%s", bracketed ? ")" : "");
}

const char *nm_spell_table_entry(nm_writer *writer, const nm_node *table, bool filling)
{
    nm_text row = {0};
    if (table->a)
        put(writer, &row, table->a, PRIMARY);
    return nm_spell_table(writer->program, table, row.data, filling);
}

const char *nm_spell(nm_writer *writer, const nm_node *node)
{
    nm_text text = {0};
    put(writer, &text, node, CHOICE);
    return text.data;
}
