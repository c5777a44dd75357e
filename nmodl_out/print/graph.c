/* Prints graph forms as C without branches, for one instance or for a vector of them. It also chooses the
 * values to hoist out of the step, and prints those in `prepare` and `prepare_instance`. */
#include "nmodl_out/optimise/graph.h"

#include <string.h>

enum { WORTH_A_COLUMN = 8, LONGEST_INLINE = 60 }; /* in nm_value.cost; in characters */

typedef struct {
    nm_writer *writer;
    const nm_graph *graph;
    nm_level level;     /* of the code being printed; a value hoisted to a lower level is loaded */
    bool vector;        /* every value is a cr_vector */
    int *uses;          /* by id */
    const char **texts; /* by id, once printed */
    bool *compound;     /* by id: its text needs brackets as an operand */
    bool has_fitted;    /* the array of a scalar form's interpolated functions is declared */
    const nm_builtin *by_lane;
} printer;

static bool is_loaded(const nm_value *value, nm_level level)
{
    return value->kind == ND_VARIABLE || (value->spelling && value->level < level);
}

/* Which input of a sum is a state-dependent product, to be fused with it; or -1. */
static int fused_input(const nm_value *value)
{
    if (value->kind != ND_ADD && value->kind != ND_SUBTRACT)
        return -1;
    for (int k = 1; k >= 0; k--)
        if (value->in[k]->kind == ND_MULTIPLY && value->in[k]->state_dependent)
            return k;
    return -1;
}

/* Whether a quotient may use cr_divide. That can lose the last bit, so it must be state-dependent. */
static bool divides_quickly(const nm_value *value)
{
    return value->kind == ND_DIVIDE && value->state_dependent;
}

/* Lists the operands of a value's C expression, which for a fused sum are three. Returns how many. */
static int operands_of(const nm_value *value, const nm_value *operands[NM_MAX_INPUTS])
{
    int fused = fused_input(value);
    if (fused < 0) {
        for (int k = 0; k < value->count; k++)
            operands[k] = value->in[k];
        return value->count;
    }
    operands[0] = value->in[fused]->in[0];
    operands[1] = value->in[fused]->in[1];
    operands[2] = value->in[1 - fused];
    return 3;
}

static void count_roots(int *uses, const nm_list *stores)
{
    for (int k = 0; k < stores->count; k++)
        uses[((const nm_store *)stores->items[k])->value->id]++;
}

static void count_operands(int *uses, const nm_value *value)
{
    const nm_value *operands[NM_MAX_INPUTS];
    for (int k = 0, count = operands_of(value, operands); k < count; k++)
        uses[operands[k]->id]++;
}

const char *nm_spell_vector_at(nm_context *context, const char *first)
{
    return nm_format(context, "CR_VECTOR_AT(%s)", first);
}

static void hoist(nm_program *program, nm_value *value)
{
    nm_context *context = program->context;
    nm_store *store = NM_NEW(context, nm_store, 1);
    if (value->level == NM_PER_RUN) {
        store->target = nm_format(context, "constants[%d]", program->code.constant_count++);
        value->spelling = nm_format(context, "self->%s", store->target);
    } else {
        store->target = value->spelling =
            nm_format(context, "CR_COLUMN(self, %d)", program->code.column_count++);
        value->vector_spelling = nm_spell_vector_at(context, value->spelling);
    }
    store->value = value;
    nm_push(context, &program->graph->hoisted[value->level], store);
}

static bool is_worth_hoisting(const nm_program *program, const nm_value *value)
{
    if (!value->count || nm_is_comparison(value))
        return false;
    return value->level == NM_PER_RUN || (value->level == NM_PER_INSTANCE && value->cost >= WORTH_A_COLUMN &&
                                          !program->request->stands_for);
}

/* Chooses the values to hoist. A value that is constant for the run becomes a constant. One that is constant
 * for an instance becomes a column, if computing it costs more than loading it. */
void nm_plan_hoisting(nm_program *program)
{
    nm_graph *graph = program->graph;
    int *uses = NM_NEW(program->context, int, graph->values.count);
    for (int entry = 0; entry < NMODL_ENTRY_COUNT; entry++) {
        const nm_graph_form *graph_form = program->entries[entry].graph_form;
        if (graph_form) {
            count_roots(uses, &graph_form->stores);
            count_roots(uses, &graph_form->last_step);
            count_roots(uses, &graph_form->adjoint_stores);
        }
        if (graph_form && graph_form->interpolation)
            count_roots(uses, &graph_form->interpolation->functions);
    }
    for (int id = graph->values.count - 1; id >= 0; id--) {
        nm_value *value = graph->values.items[id];
        if (uses[id] && is_worth_hoisting(program, value))
            hoist(program, value);
        else if (uses[id])
            count_operands(uses, value);
    }
}

static const char *operand(const printer *self, const nm_value *value)
{
    const char *text = self->texts[value->id];
    return self->compound[value->id] ? nm_format(self->writer->context, "(%s)", text) : text;
}

static const char *function_prefix(const printer *self)
{
    return self->vector ? "cr_vector_" : "cr_";
}

static const char *spell_uniform(const printer *self, const char *text)
{
    return self->vector ? nm_format(self->writer->context, "CR_SPLAT(%s)", text) : text;
}

static const char *spell_fused(const printer *self, const nm_value *value)
{
    const nm_value *in[NM_MAX_INPUTS];
    operands_of(value, in);
    bool subtracts = value->kind == ND_SUBTRACT, product_is_second = fused_input(value) == 1;
    bool negates_product = subtracts && product_is_second, negates_term = subtracts && !product_is_second;
    return nm_format(self->writer->context, "%sfma(%s%s, %s, %s%s)", function_prefix(self),
                     negates_product ? "-" : "",
                     negates_product ? operand(self, in[0]) : self->texts[in[0]->id], self->texts[in[1]->id],
                     negates_term ? "-" : "", negates_term ? operand(self, in[2]) : self->texts[in[2]->id]);
}

/* The vector form of a function, or NULL if it has none. */
static const char *vector_name(const printer *self, const nm_builtin *function)
{
    static const char *const names[] = {"exp",         "expm1", "log",         "log10",     "pow",
                                        "sqrt",        "fabs",  "floor",       "ceil",      "trunc",
                                        "rint",        "sinh",  "cosh",        "tanh",      "at_time",
                                        "exp_inverse", "ghk",   "table_clamp", "table_row", "curve"};
    const char *name = function->c_name + (strncmp(function->c_name, "cr_", 3) == 0 ? 3 : 0);
    for (size_t k = 0; k < sizeof names / sizeof *names; k++)
        if (strcmp(names[k], name) == 0)
            return nm_format(self->writer->context, "cr_vector_%s", name);
    return NULL;
}

static bool is_called_by_lane(const printer *self, const nm_value *value)
{
    return self->vector && value->kind == ND_CALL && !is_loaded(value, self->level) &&
           !vector_name(self, value->detail);
}

static const char *spell_call(const printer *self, const nm_value *call)
{
    const nm_builtin *function = call->detail;
    bool by_lane = is_called_by_lane(self, call);
    nm_text text = {0};
    if (call->state_dependent && strcmp(function->name, "pow") == 0)
        nm_append(self->writer->context, &text, "%squick_pow(", function_prefix(self));
    else
        nm_append(self->writer->context, &text, "%s(",
                  self->vector && !by_lane ? vector_name(self, function) : function->c_name);
    for (int k = 0; k < call->count; k++)
        nm_append(self->writer->context, &text, by_lane ? "(%s)[k]%s" : "%s%s", self->texts[call->in[k]->id],
                  k + 1 < call->count ? ", " : ")");
    return text.data;
}

/* A TABLE's values lie at even places, each followed by its difference, and a vector form loads such pairs.
 */
static const char *spell_table(const printer *self, const nm_value *value)
{
    const nm_program *program = self->writer->program;
    const nm_node *table = value->detail;
    if (!value->count)
        return spell_uniform(self, nm_spell_table(program, table, NULL, false));
    bool in_place = program->request->stands_for;
    if (!self->vector && in_place)
        return nm_spell_table(program, table, operand(self, value->in[0]), false);
    nm_context *context = self->writer->context;
    const char *pairs = in_place ? nm_format(context, "self->host_tables[%d], 1", table->number / 2)
                                 : nm_format(context, "self->tables + %d, %d",
                                             program->table_base + table->number / 2 * 2, (int)table->value);
    static const char *const members[2][2] = {{"[0]", "[1]"}, {".first", ".second"}};
    return nm_format(context, "%slook_up(%s, %s)%s", function_prefix(self), pairs,
                     self->texts[value->in[0]->id], members[self->vector][table->number % 2]);
}

static const char *name_of(const nm_writer *writer, const nm_interpolation *interpolation)
{
    return nm_format(writer->context, "%s%s", writer->prefix, nmodl_entry_name(interpolation->entry));
}

/* A vector form is given the functions. A scalar form asks for them at their first use. */
static const char *spell_interpolated(printer *self, const nm_value *value)
{
    nm_writer *writer = self->writer;
    const nm_interpolation *of = value->detail;
    if (self->vector)
        return nm_format(writer->context, "CR_VECTOR_AT(nodes->fitted[%d * CR_SPAN])", (int)value->number);
    if (!self->has_fitted) {
        nm_line(writer, "double fitted[%d][CR_SPAN];", of->count + of->count % 2);
        nm_line(writer, "cr_evaluate_one(%s_interpolator(self), &%s_functions, %s, fitted);",
                name_of(writer, of), name_of(writer, of), self->texts[value->in[0]->id]);
    }
    self->has_fitted = true;
    return nm_format(writer->context, "fitted[%d][0]", (int)value->number);
}

static const char *spell_value(printer *self, const nm_value *value)
{
    nm_context *context = self->writer->context;
    nm_value *const *in = value->in;
    if (is_loaded(value, self->level))
        return self->vector && value->vector_spelling ? value->vector_spelling
                                                      : spell_uniform(self, value->spelling);
    if (fused_input(value) >= 0)
        return spell_fused(self, value);
    if (divides_quickly(value))
        return nm_format(context, "%sdivide(%s, %s)", function_prefix(self), self->texts[in[0]->id],
                         self->texts[in[1]->id]);
    switch (value->kind) {
    case ND_NUMBER:
        return spell_uniform(self, nm_spell_number(context, value->number));
    case ND_NEWTON:
        return self->texts[in[0]->id];
    case ND_CALL:
        return spell_call(self, value);
    case ND_TABLE:
        return spell_table(self, value);
    case ND_INTERPOLATED:
        return spell_interpolated(self, value);
    case ND_NEGATE:
        return nm_format(context, "-%s", operand(self, in[0]));
    case ND_SELECT:
        return nm_format(context, "%spick(%s, %s, %s)", function_prefix(self), self->texts[in[0]->id],
                         self->texts[in[1]->id], self->texts[in[2]->id]);
    default:
        return nm_format(context, "%s %s %s", operand(self, in[0]), nm_spell_operator(value->kind),
                         operand(self, in[1]));
    }
}

/* Prints a value as a constant. Short arithmetic that is used once and has no NMODL name is inlined
 * instead. */
static void print_value(printer *self, const nm_value *value)
{
    const char *text = spell_value(self, value);
    bool is_arithmetic =
        !is_loaded(value, self->level) && value->kind >= ND_NEGATE && value->kind <= ND_DIVIDE;
    bool is_short =
        is_arithmetic && !value->name && self->uses[value->id] == 1 && strlen(text) <= LONGEST_INLINE;
    if (is_short || value->kind == ND_NUMBER || nm_is_comparison(value)) {
        self->texts[value->id] = text;
        self->compound[value->id] =
            value->kind == ND_NUMBER ? text[0] == '-' : fused_input(value) < 0 && !divides_quickly(value);
        return;
    }
    self->texts[value->id] =
        nm_format(self->writer->context, "%s_%d", value->name ? value->name : "", value->id);
    const char *name = self->texts[value->id];
    self->by_lane = is_called_by_lane(self, value) ? value->detail : self->by_lane;
    if (is_called_by_lane(self, value))
        nm_line(self->writer, "cr_vector %s = {0};\n    CR_EACH_LANE (k)\n        %s[k] = %s;", name, name,
                text);
    else
        nm_line(self->writer, "const %s %s = %s;", self->vector ? "cr_vector" : "double", name, text);
}

static int *count_uses(const printer *self, const nm_list *stores, const nm_list *more)
{
    int *uses = NM_NEW(self->writer->context, int, self->graph->values.count);
    count_roots(uses, stores);
    if (more)
        count_roots(uses, more);
    for (int id = self->graph->values.count - 1; id >= 0; id--)
        if (uses[id] && !is_loaded(self->graph->values.items[id], self->level))
            count_operands(uses, self->graph->values.items[id]);
    return uses;
}

static void print_values(printer *self, const int *wanted, bool only_loads)
{
    for (int id = 0; id < self->graph->values.count; id++) {
        const nm_value *value = self->graph->values.items[id];
        if (wanted[id] && !self->texts[id] && (!only_loads || is_loaded(value, self->level)))
            print_value(self, value);
    }
}

static void print_stores(const printer *self, const nm_list *stores)
{
    for (int k = 0; k < stores->count; k++) {
        const nm_store *store = stores->items[k];
        nm_line(self->writer, "%s = %s;", self->vector ? store->vector_target : store->target,
                self->texts[store->value->id]);
    }
}

/* Prints the values that the stores need, and the stores. All loads come before any store. Returns a
 * function that every step calls lane by lane, or NULL. */
static const nm_builtin *print_code(nm_writer *writer, nm_level level, bool vector, const nm_list *stores,
                                    const nm_list *last_step)
{
    const nm_graph *graph = writer->program->graph;
    printer self = {.writer = writer,
                    .graph = graph,
                    .level = level,
                    .vector = vector,
                    .texts = NM_NEW(writer->context, const char *, graph->values.count),
                    .compound = NM_NEW(writer->context, bool, graph->values.count)};
    self.uses = count_uses(&self, stores, last_step);
    print_values(&self, self.uses, true);
    print_values(&self, count_uses(&self, stores, NULL), false);
    print_stores(&self, stores);
    const nm_builtin *by_lane = self.by_lane;
    if (!last_step || !last_step->count)
        return by_lane;
    nm_line(writer, "if (self->is_last_step) {");
    writer->indent++;
    print_values(&self, self.uses, false);
    print_stores(&self, last_step);
    writer->indent--;
    nm_line(writer, "}");
    return by_lane;
}

static nm_level level_of(nmodl_entry entry)
{
    return entry == NMODL_PREPARE            ? NM_PER_RUN
           : entry == NMODL_PREPARE_INSTANCE ? NM_PER_INSTANCE
                                             : NM_LITERAL;
}

bool nm_hoists(const nm_program *program, nmodl_entry entry)
{
    return program->graph && program->graph->hoisted[level_of(entry)].count;
}

void nm_print_hoisted(nm_writer *writer, nmodl_entry entry)
{
    print_code(writer, level_of(entry), false, &writer->program->graph->hoisted[level_of(entry)], NULL);
}

static void print_vector_body(nm_writer *writer, const nm_list *stores)
{
    nm_line(writer, "{");
    writer->indent++;
    print_code(writer, NM_PER_STEP, true, stores, NULL);
    writer->indent--;
    nm_line(writer, "}\n");
}

nmodl_interpolation nm_print_interpolation(nm_writer *writer, nmodl_entry entry)
{
    const nm_graph_form *form = writer->program->entries[entry].graph_form;
    if (!form || !form->interpolation)
        return (nmodl_interpolation){0};
    nm_interpolation *of = form->interpolation;
    const char *name = name_of(writer, of);
    nm_line(writer,
            "CR_FUNCTION const cr_interpolator *%s_interpolator(const cr_instance *self)\n{\n    return "
            "self->interpolators[%s];\n}\n",
            name, entry == NMODL_STATES ? "CR_OF_STATES" : "CR_OF_CURRENTS");
    nm_line(writer,
            "CR_FUNCTION void %s_argument(cr_instance *self, const cr_vector_nodes *nodes, double *out)",
            name);
    print_vector_body(writer, &(nm_list){(void *[]){&of->argument}, 1, 1});
    nm_line(writer,
            "static void %s_compute(const cr_interpolator *self, const double *arguments, double *out)",
            name);
    print_vector_body(writer, &of->functions);
    nm_line(writer, "static const cr_functions %s_functions = {%s_compute, CR_WIDTH, %d, %d, %d};\n", name,
            name, of->count, of->divisor_count, of->exponent_count);
    return (nmodl_interpolation){(of->count + 1) / 2, (of->usual_count + 1) / 2, of->table_rows};
}

void nm_print_graph_form(nm_writer *writer, nmodl_entry entry)
{
    const nm_graph_form *form = writer->program->entries[entry].graph_form;
    print_code(writer, NM_PER_STEP, false, &form->stores, &form->last_step);
}

void nm_print_adjoint_form(nm_writer *writer, nmodl_entry entry, bool vector)
{
    print_code(writer, NM_PER_STEP, vector, &writer->program->entries[entry].graph_form->adjoint_stores,
               NULL);
}

const nm_builtin *nm_print_vector_form(nm_writer *writer, nmodl_entry entry)
{
    const nm_graph_form *form = writer->program->entries[entry].graph_form;
    return print_code(writer, NM_PER_STEP, true, &form->stores, &form->last_step);
}
