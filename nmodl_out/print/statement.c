/* Prints lowered statements and routines as nested C. */
#include "nmodl_out/core/program.h"

void nm_line(nm_writer *writer, const char *format, ...)
{
    enum { DEEPEST = 24 };
    va_list arguments;
    if (*format)
        nm_append(writer->context, &writer->text, "%*s",
                  4 * (writer->indent < DEEPEST ? writer->indent : DEEPEST), "");
    va_start(arguments, format);
    nm_append_list(writer->context, &writer->text, format, arguments);
    va_end(arguments);
    nm_append(writer->context, &writer->text, "\n");
}

static void print_statement(nm_writer *writer, const nm_node *node);

/* The statements one level deeper, between lines that the caller writes. */
static void print_inside(nm_writer *writer, const nm_node *node)
{
    writer->indent++;
    if (node->kind == ND_BLOCK)
        nm_print_statements(writer, node);
    else
        print_statement(writer, node);
    writer->indent--;
}

static void print_if(nm_writer *writer, const nm_node *node)
{
    nm_line(writer, "if (%s) {", nm_spell(writer, node->a));
    print_inside(writer, node->b);
    for (node = node->c; node && node->kind == ND_IF; node = node->c) {
        nm_line(writer, "} else if (%s) {", nm_spell(writer, node->a));
        print_inside(writer, node->b);
    }
    if (node) {
        nm_line(writer, "} else {");
        print_inside(writer, node);
    }
    nm_line(writer, "}");
}

static const char *spell_whole(nm_writer *writer, const nm_node *node)
{
    double value;
    if (nm_constant_value(node, &value) && value > -1e9 && value < 1e9)
        return nm_format(writer->context, "%d", (int)value);
    return nm_format(writer->context, "cr_whole(%s)", nm_spell(writer, node));
}

static void print_from(nm_writer *writer, const nm_node *node)
{
    const char *counter = nm_spell_local(writer->context, node->symbol),
               *first = spell_whole(writer, node->a);
    writer->in_scope[node->symbol->id] = true;
    double value;
    bool ends = nm_constant_value(node->b, &value) && nm_constant_value(node->c, &value) && value >= 1;
    nm_line(writer, "for (int %s = %s; %s <= %s%s; %s += %s) {", counter, first, counter,
            spell_whole(writer, node->b), ends ? "" : " && " NM_LOOP_GUARD, counter,
            spell_whole(writer, node->c));
    print_inside(writer, node->d);
    nm_line(writer, "}");
    writer->in_scope[node->symbol->id] = false;
}

static void print_assignment(nm_writer *writer, const nm_node *node)
{
    const char *value = nm_spell(writer, node->b);
    if (node->a->kind == ND_TABLE) {
        nm_line(writer, "%s = %s;", nm_spell_table_entry(writer, node->a, true), value);
        return;
    }
    const nm_symbol *symbol = node->a->symbol;
    const char *target = nm_spell_element(writer, node->a);
    if (symbol->kind == SY_WEIGHT && !(symbol->flags & NM_CONNECTION))
        nm_line(writer, "cr_set_weight(_args, %d, %s);", symbol->index, value);
    else
        nm_line(writer, "%s = %s;", target, value);
}

static void copy_unknowns(nm_writer *writer, const nm_node *system, bool to_array)
{
    for (int k = 0; k < system->items.count; k++) {
        const char *unknown = nm_spell_element(writer, system->items.items[k]);
        if (to_array)
            nm_line(writer, "_x[%d] = %s;", k, unknown);
        else
            nm_line(writer, "%s = _x[%d];", unknown, k);
    }
}

static void print_system(nm_writer *writer, const nm_node *system)
{
    int n = system->items.count;
    const char *array = nm_spell_local(writer->context, system->symbol);
    nm_line(writer, "double _x[%d];", n);
    nm_line(writer, "int _order[%d];", n);
    if (system->kind == ND_SIMEQ) {
        nm_line(writer, "cr_solve_linear(self, %d, %s, _order, _x);", n, array);
        copy_unknowns(writer, system, false);
        return;
    }
    nm_line(writer, "double _jacobian[%d] = {0.0}, _spare[%d];", n * n, n);
    copy_unknowns(writer, system, true);
    nm_line(writer, "cr_newton _newton = cr_newton_begin(_x);");
    nm_line(writer, "do {");
    writer->indent++;
    copy_unknowns(writer, system, false);
    print_statement(writer, system->a);
    copy_unknowns(writer, system, true);
    writer->indent--;
    nm_line(writer, "} while (cr_newton_next(self, &_newton, %d, _x, %s, _jacobian, _order, _spare));", n,
            array);
}

static void print_connections(nm_writer *writer, const nm_node *node)
{
    nm_line(writer, "for (int _k = 0, _count = cr_connection_count(self); _k < _count; _k++) {");
    nm_line(writer, "    double *_fnargs = cr_connection_weights(self, _k);");
    print_inside(writer, node->a);
    nm_line(writer, "}");
}

/* A block that only wraps others needs no braces of its own. */
static void print_nested(nm_writer *writer, const nm_node *block)
{
    if (!block->names.count && !nm_contains(block, ND_VERBATIM)) {
        nm_print_statements(writer, block);
        return;
    }
    nm_line(writer, "{");
    print_inside(writer, block);
    nm_line(writer, "}");
}

static void print_statement(nm_writer *writer, const nm_node *node)
{
    switch (node->kind) {
    case ND_BLOCK:
        print_nested(writer, node);
        break;
    case ND_ASSIGN:
        print_assignment(writer, node);
        break;
    case ND_IF:
        print_if(writer, node);
        break;
    case ND_WHILE:
        nm_line(writer, node->number ? "while (%s) {" : "while ((%s) && " NM_LOOP_GUARD ") {",
                nm_spell(writer, node->a));
        print_inside(writer, node->b);
        nm_line(writer, "}");
        break;
    case ND_FROM:
        print_from(writer, node);
        break;
    case ND_FOR_NETCONS:
        print_connections(writer, node);
        break;
    case ND_CHECK:
        nm_line(writer, "if (%s)", nm_spell(writer, node->a));
        nm_line(writer, "    cr_fail(self, %s);", node->text);
        break;
    case ND_NEWTON:
    case ND_SIMEQ:
        print_system(writer, node);
        break;
    case ND_VERBATIM:
        if (node->verbatim == &writer->module->opaque_io)
            nm_verbatim_print_opaque(writer, (nmodl_entry)node->number);
        else
            nm_verbatim_print_block(writer, node->verbatim);
        break;
    case ND_RETURN:
        if (!writer->function)
            nm_fail(writer->context, NMODL_UNSUPPORTED, node->at,
                    "a return from within this block is not supported");
        nm_line(writer, "%s", nm_returns_void(writer->function) ? "return;" : "return 0;");
        break;
    default:
        nm_line(writer, "%s%s;", node->builtin && node->builtin->kind <= BI_PRINTF ? "(void)" : "",
                nm_spell(writer, node));
    }
}

/* A name that is declared twice in one block is one C variable. */
bool nm_is_redeclared(const nm_list *names, int k)
{
    const nm_symbol *local = names->items[k];
    for (int later = k + 1; later < names->count && !(local->flags & NM_TEMPORARY); later++) {
        const nm_symbol *other = names->items[later];
        if (other->name == local->name && !(other->flags & NM_TEMPORARY))
            return true;
    }
    return false;
}

void nm_print_statements(nm_writer *writer, const nm_node *block)
{
    const nm_list *names = &block->names;
    for (int k = 0; k < names->count; k++) {
        const nm_symbol *local = names->items[k];
        const char *name = nm_spell_local(writer->context, local);
        nm_spend(writer->context, local->flags & NM_TEMPORARY ? 1 : names->count / 8, local->at);
        writer->in_scope[local->id] = true;
        if (local->length > NM_MAX_LOCAL_LENGTH)
            nm_fail(writer->context, NMODL_UNSUPPORTED, local->at,
                    "a LOCAL array can have %d elements; declare %s in ASSIGNED", NM_MAX_LOCAL_LENGTH,
                    local->name);
        if (nm_is_redeclared(names, k))
            continue;
        if (local->length)
            nm_line(writer, "double %s[%d] = {0.0};", name, local->length);
        else
            nm_line(writer, "double %s = 0.0;", name);
    }
    for (int k = 0; k < block->items.count; k++)
        print_statement(writer, block->items.items[k]);
    for (int k = 0; k < names->count; k++)
        writer->in_scope[((const nm_symbol *)names->items[k])->id] = false;
}

static const char *spell_head(nm_writer *writer, const nm_function *routine)
{
    nm_context *context = writer->context;
    nm_text head = {0};
    nm_append(context, &head, "%s %s %s(cr_instance *self, %sframe *_m",
              writer->program->recursive[routine->id] ? "CR_OUTLINED" : "CR_FUNCTION",
              routine->result            ? "double"
              : nm_returns_void(routine) ? "void"
                                         : "int",
              nm_spell_routine(writer, routine), writer->prefix);
    if (routine->kind == FN_NET_RECEIVE || routine->kind == FN_RECEIVE_INITIAL)
        nm_append(context, &head, ", double *_args");
    for (int k = 0; k < routine->parameters.count; k++) {
        const nm_symbol *parameter = routine->parameters.items[k];
        if (nm_is_redeclared(&routine->parameters, k) ||
            (routine->result && routine->result->name == parameter->name))
            nm_fail(context, NMODL_INVALID, parameter->at, "the name %s is used twice here", parameter->name);
        nm_append(context, &head, ", double %s", nm_spell_local(context, parameter));
    }
    nm_append(context, &head, ")");
    return head.data;
}

static void set_scope(nm_writer *writer, const nm_function *routine, bool inside)
{
    for (int k = 0; k < routine->parameters.count; k++)
        writer->in_scope[((const nm_symbol *)routine->parameters.items[k])->id] = inside;
    if (routine->result)
        writer->in_scope[routine->result->id] = inside;
    writer->function = inside ? routine : NULL;
}

/* A LOCAL may have the name of an argument, so the body has braces of its own if it declares any. */
static void print_routine(nm_writer *writer, const nm_function *routine)
{
    const char *result = routine->result ? nm_spell_local(writer->context, routine->result) : NULL;
    nm_line(writer, "%s", spell_head(writer, routine));
    nm_line(writer, "{");
    set_scope(writer, routine, true);
    writer->indent++;
    if (result)
        nm_line(writer, "double %s = 0.0;", result);
    if (writer->program->recursive[routine->id])
        nm_line(writer, NM_RECURSION_GUARD " return%s;", nm_returns_void(routine) ? "" : " 0");
    print_nested(writer, routine->body);
    if (!nm_returns_void(routine))
        nm_line(writer, "return %s;", result ? result : "0");
    writer->indent--;
    set_scope(writer, routine, false);
    nm_line(writer, "}\n");
}

void nm_print_prototypes(nm_writer *writer, const bool *wanted)
{
    for (int k = 0; k < writer->program->routines.count; k++)
        if (wanted[k])
            nm_line(writer, "%s;", spell_head(writer, writer->program->routines.items[k]));
}

void nm_print_routines(nm_writer *writer, const bool *wanted)
{
    for (int k = 0; k < writer->program->routines.count; k++)
        if (wanted[k])
            print_routine(writer, writer->program->routines.items[k]);
}
