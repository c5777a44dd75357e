/* Prints an entry's use of the tape, and its adjoint. */
#include "nmodl_out/adjoint/adjoint.h"

static void print_tape(nm_writer *writer, nmodl_entry which)
{
    const nm_list *places = &writer->program->entries[which].adjoint->places;
    int *rows = &writer->program->code.entries[which].adjoint.tape_rows;
    nm_line(writer, "CR_FUNCTION void %s%s_tape(cr_instance *self, double *weights, cr_tape tape)\n{",
            writer->prefix, nmodl_entry_name(which));
    for (int k = 0; k < places->count; k++) {
        const nm_place *place = places->items[k];
        if (place->taped)
            nm_line(writer, "    cr_use_tape(tape, %d, &%s);", (*rows)++, place->value);
    }
    nm_line(writer, "}\n");
}

/* Clears the adjoints of what was overwritten, and then adds the sums of the dual passes to the inputs'. */
static void print_plain(nm_writer *writer, nmodl_entry entry)
{
    const nm_adjoint *adjoint = writer->program->entries[entry].adjoint;
    if (entry == NMODL_STATES_REST)
        nm_line(writer, "if (%s == 0.0)\n        return;", writer->program->deferred_column);
    if (adjoint->input_count)
        nm_print_dual_passes(writer, entry);
    for (int k = 0; k < adjoint->places.count; k++) {
        const nm_place *place = adjoint->places.items[k];
        if (place->output && place->symbol->kind != SY_OUTPUT)
            nm_line(writer, "%s = 0.0;", place->adjoint);
    }
    for (int k = 0, input = 0; k < adjoint->places.count; k++) {
        const nm_place *place = adjoint->places.items[k];
        if (place->input)
            nm_line(writer, "%s += sums[%d];", place->adjoint, input++);
    }
}

static void print_function(nm_writer *writer, nmodl_entry which, bool vector)
{
    nm_line(writer, "CR_FUNCTION void %s%s_adjoint%s\n{", writer->prefix, nmodl_entry_name(which),
            vector ? "_vector(cr_instance *self, const cr_vector_nodes *nodes, cr_vector_adjoints *adjoints)"
                   : "(cr_instance *self, double *weights, double flag, cr_adjoints *adjoints)");
    writer->indent++;
    if (writer->program->entries[which].adjoint->is_reversed)
        nm_print_adjoint_form(writer, which, vector);
    else
        print_plain(writer, which);
    writer->indent--;
    nm_line(writer, "}\n");
}

static void describe(const nm_program *program, const nm_adjoint *adjoint, nmodl_adjoint_info *info)
{
    for (int k = 0; k < adjoint->places.count; k++) {
        const nm_place *place = adjoint->places.items[k];
        const nm_symbol *symbol = place->symbol;
        bool is_ion = symbol->kind == SY_ION, is_voltage = symbol == program->node_voltage;
        uint64_t bit = is_ion ? (uint64_t)1 << (NMODL_ION_COLUMNS * symbol->ion + symbol->ion_column) : 0;
        info->ions_reached |= place->input || place->output ? bit : 0;
        info->ions_written |= place->output ? bit : 0;
        info->tapes_ions |= is_ion && place->taped;
        info->reaches_voltage |= is_voltage && (place->input || place->output);
        info->reaches_shape |= symbol->kind == SY_INPUT && !is_voltage && place->input;
        info->reaches_targets |= symbol->kind == SY_POINTER && place->input;
    }
}

void nm_print_adjoints(nm_writer *writer)
{
    nm_program *program = writer->program;
    nm_line(writer, "#include \"mechanisms/adjoint.h\"");
    nm_print_dual_routines(writer);
    for (nmodl_entry which = NMODL_PREPARE; which < NMODL_ENTRY_COUNT; which++) {
        const nm_adjoint *adjoint = program->entries[which].adjoint;
        nmodl_entry_info *entry = &program->code.entries[which];
        if (!adjoint)
            continue;
        entry->adjoint.present = adjoint->has_outputs;
        entry->adjoint.pure = entry->pure && adjoint->is_reversed;
        describe(program, adjoint, &entry->adjoint);
        print_tape(writer, which);
        if (adjoint->has_outputs)
            print_function(writer, which, false);
        if (adjoint->has_outputs && entry->adjoint.pure && program->request->vectors)
            print_function(writer, which, true);
    }
}
