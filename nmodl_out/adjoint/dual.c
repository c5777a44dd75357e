/* Prints plain statements on dual numbers (mechanisms/dual.h). That follows any loop, index or solver, at the
 * cost of a pass for each input. A pass works on a frame of its own, and changes nothing else. */
#include "nmodl_out/adjoint/adjoint.h"

#include <string.h>

typedef struct {
    nm_writer *writer;
    nm_context *context;
    int held; /* operands that the present function keeps in _held */
} printer;

bool nm_uses_duals(const nm_entry *entry)
{
    return entry->adjoint && entry->adjoint->input_count && !entry->adjoint->is_reversed;
}

static const char *member_name(nm_context *context, const nm_symbol *symbol)
{
    if (symbol->kind == SY_VARIABLE || symbol->kind == SY_COPY)
        return nm_spell_member(context, symbol);
    return nm_format(context, "_%d_%s", symbol->id, symbol->kind == SY_OUTPUT ? "out" : symbol->name);
}

static const char *spell_symbol(const printer *self, const nm_symbol *symbol)
{
    return symbol->kind == SY_LOCAL ? nm_spell_local(self->context, symbol)
                                    : nm_format(self->context, "_m->%s", member_name(self->context, symbol));
}

/* A stream and its stale block stay doubles. */
static bool is_stream(const nmodl_module *module, const nm_symbol *symbol)
{
    return symbol->kind == SY_VARIABLE && (symbol->flags & NM_RANDOM || symbol == module->scop_stream ||
                                           module->info.variables[symbol->index].is_block);
}

/* An array that is too long for the frame is constant, and read where it lies. */
static bool is_in_frame(const nm_symbol *symbol)
{
    return symbol->kind != SY_VARIABLE || symbol->length <= NM_MAX_TRACKED;
}

static const char *spell(printer *self, const nm_node *node);

static const char *spell_value(printer *self, const nm_node *node)
{
    return nm_format(self->context, "%s.value", spell(self, node));
}

static const char *spell_constant(const printer *self, const char *value)
{
    return nm_format(self->context, "cr_dual_of(%s)", value);
}

/* An lvalue, if the variable can be assigned. */
static const char *spell_variable(printer *self, const nm_node *node)
{
    const nm_symbol *symbol = node->symbol;
    if (symbol->flags & NM_COUNTER)
        return spell_constant(self, spell_symbol(self, symbol));
    if (!node->a)
        return spell_symbol(self, symbol);
    int element = nm_known_element(node);
    const char *index = element >= 0 ? nm_format(self->context, "%d", element)
                                     : nm_format(self->context, "cr_index(self, %s, %d)",
                                                 spell_value(self, node->a), symbol->length);
    if (!is_in_frame(symbol))
        return spell_constant(self, nm_spell_location(self->writer->program, symbol->index, index, false));
    return nm_format(self->context, "%s[%s]", spell_symbol(self, symbol), index);
}

static const char *spell_condition(printer *self, const nm_node *node)
{
    if (!nm_is_boolean(node))
        return nm_format(self->context, "(%s != 0.0)", spell_value(self, node));
    if (node->kind == ND_NOT)
        return nm_format(self->context, "(!%s)", spell_condition(self, node->a));
    const char *(*operand)(printer *, const nm_node *) = node->kind >= ND_AND ? spell_condition : spell_value;
    return nm_format(self->context, "(%s %s %s)", operand(self, node->a), nm_spell_operator(node->kind),
                     operand(self, node->b));
}

/* The call, from its opening text on, with the arguments from `first` on. */
static const char *spell_arguments(printer *self, const char *opening, const nm_node *call, int first,
                                   bool as_values)
{
    nm_text text = {0};
    nm_append(self->context, &text, "%s", opening);
    for (int k = first; k < call->items.count; k++)
        nm_append(self->context, &text, "%s%s", text.data[text.length - 1] == '(' ? "" : ", ",
                  (as_values ? spell_value : spell)(self, call->items.items[k]));
    nm_append(self->context, &text, ")");
    return text.data;
}

static const char *spell_stream(const printer *self, const nm_symbol *stream)
{
    const nmodl_module *module = self->writer->module;
    if (stream == module->scop_stream)
        return nm_format(self->context, "%s, self->random_index", spell_symbol(self, stream));
    return nm_format(self->context, "cr_stream_at(%s, 1, %s, 1, self->random_index)",
                     spell_symbol(self, stream),
                     spell_symbol(self, module->variables.items[stream->index + 1]));
}

static const char *spell_builtin(printer *self, const nm_node *call)
{
    const nm_builtin *builtin = call->builtin;
    if (builtin->kind == BI_POINTING)
        return nm_format(self->context, "cr_dual_of(cr_pointing(self, %d))", call->symbol->index);
    bool draws = builtin->kind == BI_RANDOM || builtin->kind == BI_SCOP;
    bool is_constant = nm_is_stepwise(builtin) || (draws && call->items.count == 1);
    const char *name = builtin->c_name + (strncmp(builtin->c_name, "cr_", 3) == 0 ? 3 : 0);
    const char *first = draws ? spell_stream(self, ((const nm_node *)call->items.items[0])->symbol)
                        : builtin->kind == BI_FUNCTION_TABLE ? "self"
                                                             : "";
    const char *opening = is_constant ? nm_format(self->context, "%s(%s", builtin->c_name, first)
                                      : nm_format(self->context, "cr_dual_%s(%s", name, first);
    const char *text = spell_arguments(self, opening, call, draws, is_constant);
    bool is_void = strncmp(builtin->name, "random_set", 10) == 0;
    return is_constant && !is_void ? spell_constant(self, text) : text;
}

static const char *spell_routine(const printer *self, const nm_function *routine)
{
    return nm_format(self->context, "%sdual_%s", self->writer->prefix, routine->name);
}

static bool has_effects(const nm_node *node)
{
    bool has = node && node->kind == ND_CALL && (node->callee || node->builtin->kind != BI_MATH);
    for (int k = 0; node && !has && k < nm_child_count(node); k++)
        has = has_effects(nm_child(node, k));
    return has;
}

/* C computes an operator's left operand first, in practice, and a function's last argument. */
static const char *spell_binary(printer *self, const char *operation, const nm_node *node)
{
    const char *a = spell(self, node->a), *b = spell(self, node->b);
    if (!has_effects(node->a))
        return nm_format(self->context, "cr_dual_%s(%s, %s)", operation, a, b);
    int k = self->held++;
    return nm_format(self->context, "(_held[%d] = %s, cr_dual_%s(_held[%d], %s))", k, a, operation, k, b);
}

static const char *spell(printer *self, const nm_node *node)
{
    static const char *const operations[] = {[ND_ADD] = "add",
                                             [ND_SUBTRACT] = "subtract",
                                             [ND_MULTIPLY] = "multiply",
                                             [ND_DIVIDE] = "divide",
                                             [ND_FINITE_DIFFERENCE] = "finite_difference"};
    nm_context *context = self->context;
    if (nm_is_boolean(node))
        return spell_constant(self, spell_condition(self, node));
    switch (node->kind) {
    case ND_NUMBER:
        return spell_constant(self, nm_spell_number(context, node->value));
    case ND_VARIABLE:
        return spell_variable(self, node);
    case ND_CALL:
        if (!node->callee)
            return spell_builtin(self, node);
        return spell_arguments(self, nm_format(context, "%s(self, _m", spell_routine(self, node->callee)),
                               node, 0, false);
    case ND_NEGATE:
        return nm_format(context, "cr_dual_negate(%s)", spell(self, node->a));
    case ND_TRUNCATE:
        return nm_format(context, "cr_dual_of(trunc(%s))", spell_value(self, node->a));
    case ND_SHIFTED:
        return nm_format(context, "cr_dual_add(%s, cr_dual_of(0.001))", spell(self, node->a));
    case ND_SELECT:
        return nm_format(context, "(%s ? %s : %s)", spell_condition(self, node->a), spell(self, node->b),
                         spell(self, node->c));
    case ND_TABLE:
        return spell_constant(self, nm_spell_table(self->writer->program, node,
                                                   node->a ? spell_value(self, node->a) : NULL, false));
    default:
        return spell_binary(self, operations[node->kind], node);
    }
}

static void print_statement(printer *self, const nm_node *node);

static void print_braced(printer *self, const char *head, const nm_node *body)
{
    nm_line(self->writer, "%s{", head);
    self->writer->indent++;
    for (int k = 0; body->kind == ND_BLOCK && k < body->names.count; k++) {
        const nm_symbol *local = body->names.items[k];
        if (!nm_is_redeclared(&body->names, k))
            nm_line(self->writer, "cr_dual %s%s = {0};", spell_symbol(self, local),
                    local->length ? nm_format(self->context, "[%d]", local->length) : "");
    }
    for (int k = 0; k < (body->kind == ND_BLOCK ? body->items.count : 1); k++)
        print_statement(self, body->kind == ND_BLOCK ? body->items.items[k] : body);
    self->writer->indent--;
    nm_line(self->writer, "}");
}

static void print_unknowns(printer *self, const nm_node *system, const char *format)
{
    for (int k = 0; k < system->items.count; k++)
        nm_line(self->writer, format, spell(self, system->items.items[k]), k);
}

static void print_system(printer *self, const nm_node *system)
{
    nm_writer *writer = self->writer;
    int n = system->items.count;
    const char *array = spell_symbol(self, system->symbol);
    nm_line(writer, "CR_DUAL_SYSTEM(_system, %d);", n);
    if (system->kind == ND_SIMEQ) {
        nm_line(writer, "cr_dual_solve_linear(self, &_system, %s);", array);
        print_unknowns(self, system, "%s = cr_dual_unknown(&_system, %d);");
        return;
    }
    print_unknowns(self, system, "cr_dual_guess(&_system, %s, %d);");
    nm_line(writer, "cr_dual_newton_begin(&_system);");
    nm_line(writer, "do {");
    writer->indent++;
    print_unknowns(self, system, "%s = cr_dual_unknown(&_system, %d);");
    print_statement(self, system->a);
    print_unknowns(self, system, "cr_dual_guess(&_system, %s, %d);");
    writer->indent--;
    nm_line(writer, "} while (cr_dual_newton_next(self, &_system, %s));", array);
}

/* Of a call that prints or sends an event, only the effects of its arguments are left. */
static void print_call(printer *self, const nm_node *call)
{
    nm_builtin_kind kind = call->builtin ? call->builtin->kind : BI_MATH;
    if (kind == BI_SET_VOLTAGE) {
        nm_line(self->writer, "%s = %s;", spell_symbol(self, self->writer->program->node_voltage),
                spell(self, call->items.items[0]));
    } else if (kind >= BI_PRINTF && kind <= BI_NET_EVENT) {
        for (int k = call->items.count - 1; k >= 0; k--)
            if (has_effects(call->items.items[k]))
                nm_line(self->writer, "(void)%s;", spell(self, call->items.items[k]));
    } else {
        nm_line(self->writer, "(void)%s;", spell(self, call));
    }
}

static const char *spell_from(printer *self, const nm_node *loop)
{
    const char *counter = spell_symbol(self, loop->symbol);
    return nm_format(self->context, "for (int %s = cr_whole(%s); %s <= cr_whole(%s); %s += cr_whole(%s)) ",
                     counter, spell_value(self, loop->a), counter, spell_value(self, loop->b), counter,
                     spell_value(self, loop->c));
}

static void print_statement(printer *self, const nm_node *node)
{
    switch (node->kind) {
    case ND_BLOCK:
        for (int k = 0; !node->names.count && k < node->items.count; k++)
            print_statement(self, node->items.items[k]);
        if (node->names.count)
            print_braced(self, "", node);
        break;
    case ND_ASSIGN:
        nm_line(self->writer, "%s = %s;", spell(self, node->a), spell(self, node->b));
        break;
    case ND_IF:
    case ND_WHILE:
        print_braced(self,
                     nm_format(self->context, "%s %s ", node->kind == ND_IF ? "if" : "while",
                               spell_condition(self, node->a)),
                     node->b);
        if (node->c)
            print_braced(self, "else ", node->c);
        break;
    case ND_FROM:
        print_braced(self, spell_from(self, node), node->d);
        break;
    case ND_NEWTON:
    case ND_SIMEQ:
        print_system(self, node);
        break;
    case ND_RETURN:
        nm_line(self->writer, "return cr_dual_of(0.0);");
        break;
    case ND_CALL:
        print_call(self, node);
        break;
    default: /* a check that has passed already, or VERBATIM code that has no effect here */
        break;
    }
}

/* Prints statements after the declaration of the operands that they hold, whose number shows only then. */
static void print_body(nm_writer *writer, const nm_node *body)
{
    printer self = {writer, writer->context, 0};
    nm_text before = writer->text;
    writer->text = (nm_text){0};
    print_statement(&self, body);
    const char *statements = writer->text.data;
    writer->text = before;
    if (self.held)
        nm_line(writer, "cr_dual _held[%d];", self.held);
    nm_append(writer->context, &writer->text, "%s", statements ? statements : "");
}

static void print_routine(nm_writer *writer, const nm_function *routine, bool with_body)
{
    const printer self = {writer, writer->context, 0};
    nm_text head = {0};
    nm_append(self.context, &head, "CR_OUTLINED cr_dual %s(cr_instance *self, %sdual_frame *_m",
              spell_routine(&self, routine), writer->prefix);
    for (int k = 0; k < routine->parameters.count; k++)
        nm_append(self.context, &head, ", cr_dual %s", spell_symbol(&self, routine->parameters.items[k]));
    nm_line(writer, "%s)%s", head.data, with_body ? "\n{" : ";");
    if (!with_body)
        return;
    const char *result = routine->result ? spell_symbol(&self, routine->result) : NULL;
    writer->indent++;
    if (result)
        nm_line(writer, "cr_dual %s = {0};", result);
    print_body(writer, routine->body);
    nm_line(writer, "return %s;", result ? result : "cr_dual_of(0.0)");
    writer->indent--;
    nm_line(writer, "}\n");
}

static void print_frame_type(nm_writer *writer, const bool *wanted)
{
    const nm_program *program = writer->program;
    nm_line(writer, "typedef struct {");
    for (int k = 0; k < program->symbols.count; k++) {
        const nm_symbol *symbol = program->symbols.items[k];
        if ((wanted[k] || symbol == program->node_voltage) && symbol->kind != SY_LOCAL && is_in_frame(symbol))
            nm_line(writer, "    %s %s%s;", is_stream(writer->module, symbol) ? "double" : "cr_dual",
                    member_name(writer->context, symbol),
                    symbol->length ? nm_format(writer->context, "[%d]", symbol->length) : "");
    }
    nm_line(writer, "} %sdual_frame;\n", writer->prefix);
}

void nm_print_dual_routines(nm_writer *writer)
{
    const nm_program *program = writer->program;
    bool *symbols = NM_NEW(writer->context, bool, program->symbols.count), any = false;
    bool *routines = NM_NEW(writer->context, bool, program->routines.count);
    for (const nm_entry *entry = program->entries; entry < program->entries + NMODL_ENTRY_COUNT; entry++) {
        if (!nm_uses_duals(entry))
            continue;
        any = true;
        for (int k = 0; k < program->symbols.count; k++)
            symbols[k] |= entry->adjoint->named[k];
        for (int k = 0; k < entry->adjoint->places.count; k++)
            symbols[((const nm_place *)entry->adjoint->places.items[k])->symbol->id] = true;
        for (int k = 0; k < program->routines.count; k++)
            routines[k] |= entry->calls[k];
    }
    if (!any)
        return;
    nm_line(writer, "#include \"mechanisms/dual.h\"\n");
    print_frame_type(writer, symbols);
    for (int with_body = 0; with_body < 2; with_body++)
        for (int k = 0; k < program->routines.count; k++)
            if (routines[k])
                print_routine(writer, program->routines.items[k], with_body);
}

static const char *spell_place(const printer *self, const nm_place *place)
{
    const char *name = spell_symbol(self, place->symbol);
    return place->symbol->length ? nm_format(self->context, "%s[%d]", name, place->element) : name;
}

/* Fills the frame. In pass k, the kth input has the tangent 1. */
static void print_loads(const printer *self, const nm_adjoint *adjoint)
{
    nm_writer *writer = self->writer;
    const nm_program *program = writer->program;
    nm_line(writer, "%sdual_frame frame = {0}, *_m = &frame;", writer->prefix);
    for (int k = 0, input = 0; k < adjoint->places.count; k++) {
        const nm_place *place = adjoint->places.items[k];
        if (place->input)
            nm_line(writer, "%s = cr_dual_make(%s, pass == %d);", spell_place(self, place), place->value,
                    input++);
        else if (place->loaded)
            nm_line(writer, "%s%s = %s;", spell_place(self, place),
                    is_stream(writer->module, place->symbol) ? "" : ".value", place->value);
    }
    for (int k = 0; k < program->copies.count; k++) {
        const nm_symbol *copy = program->copies.items[k];
        if (!adjoint->named[copy->id] || copy->flags & NM_TEMPORARY)
            continue;
        nm_line(writer, "%s = %s;", spell_symbol(self, copy),
                copy == writer->module->v ? spell_symbol(self, program->node_voltage)
                                          : nm_format(self->context, "cr_dual_of(self->%s)", copy->name));
    }
}

void nm_print_dual_passes(nm_writer *writer, nmodl_entry entry)
{
    const printer self = {writer, writer->context, 0};
    const nm_adjoint *adjoint = writer->program->entries[entry].adjoint;
    nm_line(writer, "double sums[%d] = {0.0};", adjoint->input_count);
    nm_line(writer, "CR_EACH_PASS (pass, %d) {", adjoint->input_count);
    writer->indent++;
    print_loads(&self, adjoint);
    print_body(writer, writer->program->entries[entry].body);
    for (int k = 0; k < adjoint->places.count; k++) {
        const nm_place *place = adjoint->places.items[k];
        if (place->output)
            nm_line(writer, "sums[pass] += cr_dual_share(%s, %s);", spell_place(&self, place),
                    place->adjoint);
    }
    writer->indent--;
    nm_line(writer, "}");
}
