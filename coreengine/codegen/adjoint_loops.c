/* Prints the taping of a gradient's run, and the loops that undo it; see kernel/adjoint_loops.h. */
#include "coreengine/codegen/writer.h"

static const nmodl_adjoint_info *adjoint_of(const cr_binding *binding, nmodl_entry entry)
{
    return &binding->code.entries[entry].adjoint;
}

static bool is_event(nmodl_entry entry)
{
    return entry == NMODL_RECEIVE || entry == NMODL_RECEIVE_INITIAL;
}

static bool is_undone(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[m];
    return w->bindings->mode.adjoint && binding->module &&
           (adjoint_of(binding, entry)->present || cr_tape_rows(w->bindings, m, entry));
}

static void write_rows(const cr_writer *w, const char *verb, int32_t m, nmodl_entry entry)
{
    fprintf(w->out, "    frame.tape = cr_%s(c, %d * frame.first.stride);\n", verb,
            cr_tape_rows(w->bindings, m, entry));
}

void cr_write_push(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    if (is_undone(w, m, entry) && !is_event(entry))
        write_rows(w, "push", m, entry);
}

static void write_tape_call(const cr_writer *w, int32_t m, nmodl_entry entry, bool vector, bool restores)
{
    if (adjoint_of(&w->bindings->of[m], entry)->tape_rows)
        fprintf(w->out, "    %sm%d_%s_tape(&self, NULL, cr_tape_at(frame, index, %s, %d));\n",
                restores ? "" : "if (frame->tape)\n        ", m, nmodl_entry_name(entry),
                vector ? "CR_WIDTH" : "1", restores);
}

void cr_write_taping(const cr_writer *w, int32_t m, nmodl_entry entry, bool vector)
{
    if (!is_undone(w, m, entry))
        return;
    if (!is_event(entry)) {
        write_tape_call(w, m, entry, vector, false);
        return;
    }
    fprintf(w->out,
            "        cr_tape tape;\n        if (cr_tape_receiver(&self, %s, %d, &tape))\n"
            "            m%d_%s_tape(&self, weights, tape);\n",
            entry == NMODL_RECEIVE ? "c->serving, CR_QUEUED_SELF, cr_flag_of(event)"
                                   : "cr_queue_of(&self), CR_TAPED_RECEIVE_INITIAL, 0",
            cr_tape_rows(w->bindings, m, entry), m, nmodl_entry_name(entry));
}

void cr_write_taping_after(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[m];
    int row = adjoint_of(binding, entry)->tape_rows;
    if (cr_tapes_currents(w->bindings, m, entry))
        fprintf(w->out,
                "    if (frame->tape)\n        cr_tape_point_currents(frame, index, %d, &out, false);\n",
                row);
    for (int k = 0; is_undone(w, m, entry) && entry == NMODL_INITIAL && k < binding->info->ion_count; k++)
        if (cr_writes_concentration(binding->info, k))
            fprintf(w->out,
                    "    if (frame->tape)\n        cr_use_tape(cr_tape_at(frame, index, 1, false), %d, "
                    "self.ion[%d]);\n",
                    row + k, k);
}

void cr_write_ion_taping(const cr_writer *w, int32_t ion, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[ion];
    if (w->bindings->mode.adjoint && entry == NMODL_CURRENTS)
        fprintf(w->out, "    cr_tape_ion_step(c, %d, %d, %d);\n", ion, binding->live, binding->nernst);
    if (w->bindings->mode.adjoint && entry == NMODL_INITIAL && binding->is_active)
        fprintf(w->out, "    cr_tape_ion(c, %d, CR_EREV, CR_OUTER + 1, false);\n", ion);
}

static void write_reach(const cr_writer *w, const cr_binding *binding, nmodl_entry entry)
{
    const nmodl_adjoint_info *adjoint = adjoint_of(binding, entry);
    fprintf(w->out, "    const cr_reach_of reach = cr_reaching(%#llxULL, %#llxULL, %d, %d, %d);\n",
            (unsigned long long)adjoint->ions_reached, (unsigned long long)adjoint->ions_written,
            adjoint->reaches_voltage, adjoint->reaches_shape, entry == NMODL_CURRENTS);
}

/* Prints the call of an adjoint for the instance `self` at `node`. `arguments` are the weights and the flag.
 */
static void write_call(const cr_writer *w, int32_t m, nmodl_entry entry, const char *arguments)
{
    const cr_binding *binding = &w->bindings->of[m];
    const nmodl_adjoint_info *adjoint = adjoint_of(binding, entry);
    write_reach(w, binding, entry);
    fputs("    cr_adjoints adjoints;\n    cr_take_adjoints(frame, node, reach, &adjoints);\n", w->out);
    if (binding->code.entries[entry].writes_v)
        fputs("    cr_take_voltage_adjoint(&self, &adjoints);\n", w->out);
    if (cr_tapes_currents(w->bindings, m, entry))
        fprintf(w->out, "    cr_reverse_point_area(frame, index, node, %d, &adjoints);\n",
                adjoint->tape_rows);
    if (adjoint->present)
        fprintf(w->out, "    m%d_%s_adjoint(&self, %s, &adjoints);\n", m, nmodl_entry_name(entry), arguments);
    fputs("    cr_give_adjoints(frame, node, reach, &adjoints);\n", w->out);
}

static void write_visit(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[m];
    fputs(")\n{\n    cr_instance self;\n    cr_select(frame, index, node, &self);\n", w->out);
    for (int k = 0; entry == NMODL_INITIAL && k < binding->info->ion_count; k++)
        if (cr_writes_concentration(binding->info, k))
            fprintf(w->out, "    cr_reverse_ion_written(frame, &self, %d, %d, %d);\n", k,
                    cr_first_constant(w, binding->ions[k]), adjoint_of(binding, entry)->tape_rows + k);
    write_tape_call(w, m, entry, false, true);
    write_call(w, m, entry, "NULL, 0");
}

static void write_vector_visit(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[m];
    bool is_point = binding->info->kind == NMODL_POINT;
    fprintf(w->out,
            ", const cr_vector_nodes *nodes%s)\n{\n    cr_instance self;\n    cr_select(frame, index, node, "
            "&self);\n",
            is_point ? ", cr_mask present" : "");
    write_tape_call(w, m, entry, true, true);
    if (!adjoint_of(binding, entry)->present)
        return;
    write_reach(w, binding, entry);
    fprintf(w->out,
            "    const cr_vector_place at = {node, nodes%s};\n    cr_vector_adjoints adjoints;\n"
            "    cr_take_vector_adjoints(frame, at, reach, &adjoints);\n"
            "    m%d_%s_adjoint_vector(&self, nodes, &adjoints);\n"
            "    cr_give_vector_adjoints(frame, at, reach, &adjoints);\n",
            is_point ? ", present" : "", m, nmodl_entry_name(entry));
}

static void write_loop(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[m];
    const nmodl_adjoint_info *adjoint = adjoint_of(binding, entry);
    const char *name = nmodl_entry_name(entry);
    nmodl_kind kind = binding->info->kind;
    bool in_order =
        cr_binding_is_ordered(binding, entry) || adjoint->reaches_targets || kind == NMODL_ARTIFICIAL;
    bool vector = w->shape.solver == CR_SOLVER_VECTOR && !in_order &&
                  !cr_tapes_singly(w->bindings, m, entry) &&
                  (adjoint->pure || (!adjoint->present && binding->code.entries[entry].pure));
    in_order |= !w->shape.lanes && !vector;
    const char *barrier =
        in_order || kind != NMODL_DENSITY || cr_binding_has_pointers(binding) ? "    cr_barrier(c);\n" : "";
    fprintf(w->out, "\nCR_FUNCTION void undo%d_%s_at(const cr_frame *frame, cr_offset index, cr_offset node",
            m, name);
    (vector ? write_vector_visit : write_visit)(w, m, entry);
    fprintf(w->out,
            "}\n\nCR_STEP_PART void undo%d_%s(cr_context *c)\n{\n    if (!cr_range_of(c, %d)->count)\n"
            "        return;\n    cr_frame frame = run%d_frame(c);\n%s",
            m, name, m, m, barrier);
    write_rows(w, "pop", m, entry);
    fprintf(w->out, "    CR_%s%s(c, &frame, undo%d_%s_at)\n%s}\n", vector ? "VECTORS_" : "",
            in_order                ? "IN_REVERSE_ORDER"
            : kind == NMODL_DENSITY ? "OVER_RUNS"
                                    : "BY_SITE",
            m, name, barrier);
}

static void write_ion(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *ion = &w->bindings->of[m];
    if (entry == NMODL_CURRENTS)
        fprintf(w->out, "    cr_reverse_ion_step(c, %d, %d, %d, %d, %d);\n", m, cr_first_constant(w, m),
                ion->live, ion->nernst, ion->is_active);
    if (entry == NMODL_INITIAL && ion->is_active)
        fprintf(w->out, "    cr_reverse_ion_start(c, %d, %d);\n", m, cr_first_constant(w, m));
}

static void write_list(const cr_writer *w, nmodl_entry entry)
{
    const char *name = nmodl_entry_name(entry);
    for (int32_t m = 0; m < w->bindings->count; m++) {
        if (is_undone(w, m, entry))
            write_loop(w, m, entry);
        if (entry == NMODL_STATES && is_undone(w, m, NMODL_STATES_REST))
            write_loop(w, m, NMODL_STATES_REST);
    }
    fprintf(w->out, "\nCR_FUNCTION void cr_all_reverse_%s(cr_context *c)\n{\n", name);
    for (int32_t m = w->bindings->count - 1; m >= 0; m--) {
        if (w->model->mechanisms[m].kind == CR_ION)
            write_ion(w, m, entry);
        if (is_undone(w, m, entry))
            fprintf(w->out, "    undo%d_%s(c);\n", m, name);
        if (entry == NMODL_STATES && is_undone(w, m, NMODL_STATES_REST))
            fprintf(w->out, "    undo%d_states_rest(c);\n", m);
    }
    fputs("}\n", w->out);
}

/* Returns whether the adjoint changes what the instances at a node share. */
static bool write_receiver(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[m];
    const nmodl_adjoint_info *adjoint = adjoint_of(binding, entry);
    fprintf(w->out,
            "    if (event->mechanism == %d && event->kind %s CR_TAPED_RECEIVE_INITIAL) {\n"
            "    cr_frame own = run%d_frame(c), *frame = &own;\n    cr_instance self;\n"
            "    double *weights = cr_reselect_target(frame, event, room, %d, &self);\n"
            "    const cr_tape tape = {room + 1, 1, 1, true};\n    const cr_offset node = self.node;\n"
            "    m%d_%s_tape(&self, weights, tape);\n",
            m, entry == NMODL_RECEIVE ? "!=" : "==", m, binding->code.entries[entry].writes_v, m,
            nmodl_entry_name(entry));
    write_call(w, m, entry, "weights, event->flag");
    fputs("    }\n", w->out);
    return adjoint->ions_reached || adjoint->reaches_voltage || adjoint->reaches_shape ||
           adjoint->reaches_targets;
}

void cr_write_adjoint_loops(const cr_writer *w)
{
    const cr_bindings *all = w->bindings;
    if (!all->mode.adjoint)
        return;
    for (nmodl_entry entry = NMODL_BEFORE_INITIAL; entry <= NMODL_BEFORE_STEP; entry++)
        if (!is_event(entry) && (all->mode.initial || entry > NMODL_AFTER_INITIAL))
            write_list(w, entry);
    fputs("\nCR_FUNCTION void cr_all_reverse_second_order_cur(cr_context *c, const double *change)\n{\n",
          w->out);
    for (int32_t m = 0; m < all->count && all->mode.second_order; m++)
        if (all->of[m].live)
            fprintf(w->out, "    cr_reverse_second_order_cur(c, %d, change);\n", m);
    fputs("}\n\nCR_FUNCTION void cr_reverse_receive(cr_context *c, const cr_taped_event *event, double "
          "*room)\n{\n",
          w->out);
    bool reach_nodes = false;
    for (int32_t m = 0; m < all->count; m++)
        for (nmodl_entry entry = NMODL_RECEIVE_INITIAL; entry <= NMODL_RECEIVE; entry++)
            if (is_event(entry) && is_undone(w, m, entry))
                reach_nodes |= write_receiver(w, m, entry);
    fprintf(w->out, "}\n\n#define CR_EVENTS_REACH_NODES %d\n", reach_nodes);
}
