/* nmodl_emit: runs the passes that turn a module into C source (see core/program.h), and prints the entries.
 *
 * An entry without a graph form is "plain": it is printed statement by statement, and works on a frame. The
 * frame is a struct that the entry loads with what it may read, and from which it stores what it may have
 * written. The compiler keeps the frame in registers. */
#include "nmodl_out/core/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *parameters;
} signatures[NMODL_ENTRY_COUNT] = {
    [NMODL_PREPARE] = {"prepare", ", double *constants"},
    [NMODL_PREPARE_INSTANCE] = {"prepare_instance", ""},
    [NMODL_BEFORE_INITIAL] = {"before_initial", ""},
    [NMODL_INITIAL] = {"initial", ""},
    [NMODL_RECEIVE_INITIAL] = {"receive_initial", ", double *weights"},
    [NMODL_AFTER_INITIAL] = {"after_initial", ""},
    [NMODL_BEFORE_BREAKPOINT] = {"before_breakpoint", ""},
    [NMODL_CURRENTS] = {"currents", ", cr_currents *out"},
    [NMODL_STATES] = {"states", ""},
    [NMODL_AFTER_SOLVE] = {"after_solve", ""},
    [NMODL_BEFORE_STEP] = {"before_step", ""},
    [NMODL_RECEIVE] = {"receive", ", double *weights, double flag"},
    [NMODL_WATCH] = {"watch", ", int condition"},
    [NMODL_OPAQUE_READ] = {"opaque_read", ", double *doubles, int *ints, int *double_at, int *int_at"},
    [NMODL_OPAQUE_WRITE] = {"opaque_write", ", double *doubles, int *ints, int *double_at, int *int_at"},
    [NMODL_STATES_REST] = {"states_rest", ""},
    [NMODL_DIFFUSION] = {"diffusion", ", double *out"}};

const char *nmodl_entry_name(nmodl_entry entry)
{
    return signatures[entry].name;
}

static bool is_plain(const nm_entry *entry)
{
    return entry->body && !entry->graph_form;
}

static bool is_in_frame(const nm_program *program, int variable)
{
    bool touched = program->variables[variable].in_verbatim;
    for (int k = 0; k < NMODL_ENTRY_COUNT; k++)
        touched |= is_plain(&program->entries[k]) && program->entries[k].access[variable];
    return touched && !program->variables[variable].in_place;
}

static void print_frame_type(nm_writer *writer)
{
    const nm_program *program = writer->program;
    const nm_list *variables = &writer->module->variables;
    long size = 0;
    nm_line(writer, "typedef struct {");
    nm_line(writer, "    cr_guard guard;");
    for (int k = 0; k < program->copies.count; k++)
        nm_line(writer, "    double %s;", nm_spell_member(writer->context, program->copies.items[k]));
    for (int k = 0; k < variables->count; k++) {
        const nm_symbol *symbol = variables->items[k];
        if (!is_in_frame(program, k))
            continue;
        if ((size += symbol->length) > NM_MAX_LOCAL_LENGTH)
            nm_fail(writer->context, NMODL_UNSUPPORTED, symbol->at,
                    "the short arrays, and those that VERBATIM code names, can have %d elements together",
                    NM_MAX_LOCAL_LENGTH);
        const char *length = symbol->length ? nm_format(writer->context, "[%d]", symbol->length) : "";
        nm_line(writer, "    double %s%s;", nm_spell_member(writer->context, symbol), length);
    }
    nm_line(writer, "} %sframe;\n", writer->prefix);
}

static void print_copy(nm_writer *writer, int variable, bool loads, bool preparing)
{
    const nm_symbol *symbol = writer->module->variables.items[variable];
    const char *location =
        nm_spell_location(writer->program, variable, symbol->length ? "k" : NULL, preparing);
    const char *member =
        nm_format(writer->context, "%s%s", nm_spell_symbol(writer, symbol), symbol->length ? "[k]" : "");
    if (symbol->length)
        nm_line(writer, "for (int k = 0; k < %d; k++)", symbol->length);
    nm_line(writer, "%s%s = %s;", symbol->length ? "    " : "", loads ? member : location,
            loads ? location : member);
}

/* Whether an entry stores a variable from its frame. Filling a TABLE in `prepare` assigns many; of those,
 * only the globals that no other entry writes are stored. */
static bool is_stored(const nm_program *program, nmodl_entry entry, int variable)
{
    nmodl_storage storage = program->code.locations[variable].storage;
    if (!(program->entries[entry].access[variable] & NM_WRITTEN) || program->variables[variable].in_place)
        return false;
    if (entry == NMODL_PREPARE)
        return storage == NMODL_CONSTANT && nm_is_global(program->module, variable);
    return storage != NMODL_NOWHERE;
}

static void print_loads(nm_writer *writer, nmodl_entry entry)
{
    const nm_program *program = writer->program;
    for (int k = 0; k < program->copies.count; k++) {
        const nm_symbol *copy = program->copies.items[k];
        bool is_own = copy->flags & NM_TEMPORARY;
        nm_line(writer, "%s = %s%s;", nm_spell_symbol(writer, copy), is_own ? "0.0" : "self->",
                is_own ? "" : copy->name);
    }
    for (int k = 0; k < writer->module->variables.count; k++) {
        unsigned access = program->entries[entry].access[k];
        bool may_keep_old = is_stored(program, entry, k) && !(access & NM_COMPLETE);
        if (!program->variables[k].in_place && (access & NM_EXPOSED || may_keep_old))
            print_copy(writer, k, true, false);
    }
}

static void print_stores(nm_writer *writer, nmodl_entry entry, bool last_step)
{
    const nm_program *program = writer->program;
    int indent = writer->indent;
    bool is_step = nm_is_step(entry) || entry == NMODL_STATES_REST;
    for (int k = 0; k < writer->module->variables.count; k++) {
        if (!is_stored(program, entry, k) || last_step != (is_step && program->variables[k].last_step_only))
            continue;
        if (last_step && writer->indent == indent) {
            nm_line(writer, "if (self->is_last_step) {");
            writer->indent++;
        }
        print_copy(writer, k, false, entry == NMODL_PREPARE);
    }
    if (writer->indent > indent) {
        writer->indent--;
        nm_line(writer, "}");
    }
}

static void print_plain(nm_writer *writer, nmodl_entry entry)
{
    if (entry == NMODL_STATES_REST)
        nm_line(writer, "if (%s == 0.0)\n        return;", writer->program->deferred_column);
    nm_line(writer, "%sframe frame, *_m = &frame;", writer->prefix);
    if (entry == NMODL_WATCH)
        nm_line(writer, "double excess = 0.0;");
    nm_line(writer, "_m->guard.trips = 0;");
    nm_line(writer, "_m->guard.stack = 0;");
    print_loads(writer, entry);
    nm_print_statements(writer, writer->program->entries[entry].body);
    print_stores(writer, entry, false);
    print_stores(writer, entry, true);
    if (entry == NMODL_WATCH)
        nm_line(writer, "return excess;");
}

static const nm_builtin *print_vector_form(nm_writer *writer, nmodl_entry which)
{
    nm_line(writer, "CR_FUNCTION void %s%s_vector(cr_instance *self, const cr_vector_nodes *nodes%s)",
            writer->prefix, signatures[which].name,
            which == NMODL_CURRENTS ? ", cr_vector_currents *out" : "");
    nm_line(writer, "{");
    writer->indent++;
    const nm_builtin *by_lane = nm_print_vector_form(writer, which);
    writer->indent--;
    nm_line(writer, "}\n");
    return by_lane;
}

static void print_entry(nm_writer *writer, nmodl_entry which)
{
    nm_program *program = writer->program;
    const nm_entry *entry = &program->entries[which];
    bool hoists = nm_hoists(program, which);
    if (!entry->body && !hoists)
        return;
    nmodl_interpolation interpolation = nm_print_interpolation(writer, which);
    nm_line(writer, "CR_FUNCTION %s %s%s(cr_instance *self%s)", which == NMODL_WATCH ? "double" : "void",
            writer->prefix, signatures[which].name, signatures[which].parameters);
    nm_line(writer, "{");
    writer->indent++;
    if (entry->graph_form)
        nm_print_graph_form(writer, which);
    else if (entry->body)
        print_plain(writer, which);
    if (hoists)
        nm_print_hoisted(writer, which);
    writer->indent--;
    nm_line(writer, "}\n");
    program->code.entries[which] =
        (nmodl_entry_info){.demands = nm_demands_of(program, which),
                           .interpolation = interpolation,
                           .present = true,
                           .pure = entry->graph_form && !entry->ordered,
                           .ordered = (entry->ordered || entry->prints) && which != NMODL_PREPARE,
                           .writes_v = entry->sets_voltage,
                           .writes_ion = entry->writes_ion};
    bool has_vector_form = program->request->vectors && program->code.entries[which].pure;
    if (nm_is_step(which))
        nm_explain_scalar(program, which, has_vector_form ? print_vector_form(writer, which) : NULL);
}

static void print_includes(nm_writer *writer)
{
    const nm_program *program = writer->program;
    bool has_streams = writer->module->randoms.count || program->builtins >> BI_SCOP & 1;
    nm_line(writer, "#include \"mechanisms/support.h\"");
    if (program->request->vectors && !program->request->exact)
        nm_line(writer, "#include \"mechanisms/vector_support.h\"");
    if (program->request->interpolates)
        nm_line(writer, "#include \"mechanisms/interpolation.h\"");
    if (has_streams)
        nm_line(writer, "#include \"mechanisms/random.h\"");
    if (program->solves_densely)
        nm_line(writer, "#include \"mechanisms/solvers.h\"");
    if (program->builtins >> BI_PRINTF & 1)
        nm_line(writer, "#if !CR_ON_GPU\n#include <stdio.h>\n#endif");
    nm_line(writer, "%s", "");
}

static const char *print_program(nm_program *program)
{
    nm_writer writer = {.context = program->context,
                        .module = program->module,
                        .prefix = program->request->prefix,
                        .program = program,
                        .in_scope = NM_NEW(program->context, bool, program->symbols.count)};
    bool *wanted = NM_NEW(program->context, bool, program->routines.count), any_plain = false;
    for (int entry = 0; entry < NMODL_ENTRY_COUNT; entry++) {
        any_plain |= is_plain(&program->entries[entry]);
        for (int k = 0; is_plain(&program->entries[entry]) && k < program->routines.count; k++)
            wanted[k] |= program->entries[entry].calls[k];
    }
    print_includes(&writer);
    if (any_plain) {
        print_frame_type(&writer);
        nm_print_prototypes(&writer, wanted);
        nm_verbatim_print_prelude(&writer, &program->verbatims);
        nm_line(&writer, "%s", "");
        nm_print_routines(&writer, wanted);
    }
    for (nmodl_entry entry = NMODL_PREPARE; entry < NMODL_ENTRY_COUNT; entry++)
        print_entry(&writer, entry);
    if (program->request->activity)
        nm_print_adjoints(&writer);
    return writer.text.data;
}

/* Copies the request's uses. A diffusing STATE is observed and driven, because the engine changes it between
 * steps. */
static void read_uses(nm_program *program)
{
    const nmodl_info *info = &program->module->info;
    program->variables = NM_NEW(program->context, nm_variable, info->variable_count);
    for (int k = 0; program->request->uses && k < info->variable_count; k++)
        program->variables[k].use = program->request->uses[k];
    for (int k = 0; k < info->diffusing_count; k++) {
        nmodl_use *use = &program->variables[info->diffusing[k].variable].use;
        use->observed = use->driven = true;
    }
}

static void translate(nm_program *program, nmodl_code *out)
{
    if (setjmp(program->context->escape))
        return;
    read_uses(program);
    nm_lower(program);
    nm_analyse_dataflow(program);
    nm_assign_storage(program);
    if (program->request->activity)
        nm_find_activity(program);
    if (!program->request->exact)
        nm_symbolic_run_entries(program);
    if (program->request->activity)
        nm_plan_adjoints(program);
    if (program->graph && program->request->interpolates)
        nm_plan_interpolation(program);
    if (program->graph)
        nm_plan_hoisting(program);
    program->code.constant_count += program->table_size ? program->code.constant_count % 2 : 0;
    program->table_base = program->code.constant_count;
    program->code.scalar_constant_count = program->table_base + program->last_table_points;
    program->code.constant_count += program->table_size;
    const char *source = print_program(program);

    size_t bytes = (size_t)program->module->info.variable_count * sizeof(nmodl_location);
    *out = program->code;
    out->source = strdup(source);
    out->locations = malloc(bytes + sizeof(nmodl_location));
    if (!out->source || !out->locations)
        nm_fail(program->context, NMODL_NO_MEMORY, (nm_position){0}, "not enough memory to translate it");
    memcpy(out->locations, program->code.locations, bytes);
}

nmodl_status nmodl_emit(const nmodl_module *module, const nmodl_request *request, nmodl_code *out,
                        nmodl_error *err)
{
    nm_context context = {.path = module->context.path};
    nm_program program = {.context = &context, .module = module, .request = request};
    *out = (nmodl_code){0};
    translate(&program, out);
    if (context.status != NMODL_OK) {
        *err = context.error;
        nmodl_code_release(out);
    }
    nm_release(&context);
    return context.status;
}

void nmodl_code_release(nmodl_code *code)
{
    free(code->source);
    free(code->locations);
    *code = (nmodl_code){0};
}
