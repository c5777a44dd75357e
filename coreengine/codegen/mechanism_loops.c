/* Prints one mechanism's part of a program: its code, and the functions that run that on a tile. */
#include "coreengine/codegen/held_loops.h"
#include "coreengine/codegen/writer.h"

const nmodl_entry cr_loops[CR_LOOP_COUNT] = {
    NMODL_PREPARE_INSTANCE, NMODL_BEFORE_INITIAL, NMODL_INITIAL,           NMODL_RECEIVE_INITIAL,
    NMODL_AFTER_INITIAL,    NMODL_WATCH,          NMODL_BEFORE_BREAKPOINT, NMODL_CURRENTS,
    NMODL_STATES,           NMODL_STATES_REST,    NMODL_AFTER_SOLVE,       NMODL_BEFORE_STEP};

bool cr_has_entry(const cr_binding *binding, nmodl_entry entry)
{
    return binding->module && binding->code.entries[entry].present;
}

cr_fusion cr_lane_fusion(const cr_writer *w, int32_t m)
{
    return w->shape.lanes ? cr_fusion_of(w->bindings, m) : CR_UNFUSED;
}

bool cr_has_loop(const cr_writer *w, const cr_binding *binding, nmodl_entry entry)
{
    if (entry == NMODL_STATES && cr_lane_fusion(w, (int32_t)(binding - w->bindings->of)))
        return false;
    if (entry == NMODL_WATCH)
        return cr_has_entry(binding, entry) && !w->bindings->mode.initial;
    for (int k = 0; entry == NMODL_INITIAL && w->bindings->mode.initial && binding->module &&
                    k < binding->info->ion_count;
         k++)
        if (cr_writes_concentration(binding->info, k))
            return true;
    return cr_has_entry(binding, entry);
}

static void write_frame(const cr_writer *w, int32_t m)
{
    const cr_binding *binding = &w->bindings->of[m];
    const nmodl_info *info = binding->info;
    unsigned carried = 0;
    unsigned live = 0;
    unsigned common = 0;
    unsigned replica_shared = 0;
    fprintf(w->out, "\nCR_FUNCTION cr_frame run%d_frame(cr_context *c)\n{\n", m);
    fprintf(w->out,
            "    cr_type type = {0};\n    type.mechanism = %d;\n    type.constants = %d;\n    type.is_point "
            "= %d;\n"
            "    type.has_node = %d;\n    type.electrode = %d;\n    type.ion_count = %d;\n",
            m, cr_first_constant(w, m), info->kind == NMODL_POINT, info->kind != NMODL_ARTIFICIAL,
            info->electrode, info->ion_count);
    fprintf(w->out, "    type.tables = %d;\n", binding->constants);
    for (int k = 0; k < info->ion_count; k++) {
        fprintf(w->out, "    type.ions[%d] = %d;\n", k, binding->ions[k]);
        carried |= info->ions[k].writes & NMODL_CURRENT ? 1U << k : 0;
        live |= w->bindings->of[binding->ions[k]].live ? 1U << k : 0;
        common |= w->bindings->of[binding->ions[k]].common_erev ? 1U << k : 0;
        replica_shared |= w->bindings->of[binding->ions[k]].replica_shared ? 1U << k : 0;
    }
    fprintf(w->out, "    type.carried = %u;\n    type.live = %u;\n    type.common = %u;\n", carried, live,
            common);
    if (w->bindings->mode.replicated)
        fprintf(
            w->out,
            "    cr_frame frame = cr_frame_of(c, type);\n    cr_add_replica_shared_columns(&frame, %u);\n    "
            "return frame;\n}\n",
            replica_shared);
    else
        fputs("    return cr_frame_of(c, type);\n}\n", w->out);
}

static bool buffers_currents(const cr_writer *w, const cr_binding *binding)
{
    return binding->info->kind == NMODL_POINT && w->shape.lanes &&
           !cr_binding_is_ordered(binding, NMODL_CURRENTS);
}

static void write_visit_body(const cr_writer *w, int32_t m, nmodl_entry entry, const char *name)
{
    const cr_binding *binding = &w->bindings->of[m];
    const nmodl_info *info = binding->info;
    FILE *out = w->out;
    const char *adds_currents = buffers_currents(w, binding) ? "cr_buffer_currents(frame, index, &out);"
                                                             : "cr_add_currents(frame, node, &out);";
    if (entry != NMODL_RECEIVE_INITIAL)
        cr_write_taping(w, m, entry, false);
    if (w->shape.lanes && cr_can_hold(w->bindings, m, entry)) {
        cr_write_held_visit(out, w->bindings, m, entry, adds_currents);
    } else if (entry == NMODL_CURRENTS) {
        fprintf(out, "    cr_currents out;\n    m%d_currents(&self, &out);\n    %s\n", m, adds_currents);
    } else if (entry == NMODL_WATCH) {
        int state = cr_binding_column(binding, "_watch");
        int flag = cr_binding_column(binding, "_watch_flag");
        fputs("    cr_use_membrane_voltage(frame, &self);\n", out);
        for (int k = 0; k < info->watch_count; k++)
            fprintf(out,
                    "    if (CR_COLUMN(&self, %d) != 0)\n        cr_check_watch(&self, %d, m%d_watch(&self, "
                    "%d), %d, %d);\n",
                    state + k, k, m, k, state + k, flag + k);
    } else if (entry == NMODL_RECEIVE_INITIAL) {
        fputs("    for (int k = 0; k < cr_connection_count(&self); k++) {\n"
              "        double *weights = cr_select_connection(&self, k);\n",
              out);
        cr_write_taping(w, m, entry, false);
        fprintf(out, "        m%d_receive_initial(&self, weights);\n    }\n", m);
    } else if (cr_has_entry(binding, entry)) {
        fprintf(out, "    m%d_%s(&self);\n", m, name);
    }
    cr_write_taping_after(w, m, entry);
    for (int k = 0; entry == NMODL_INITIAL && k < info->ion_count; k++)
        if (cr_writes_concentration(info, k))
            fprintf(out, "    cr_ion_written(&self, %d, %d);\n", k, cr_first_constant(w, binding->ions[k]));
}

static bool in_order(const cr_writer *w, const cr_binding *binding, nmodl_entry entry)
{
    bool tapes_events = w->bindings->mode.adjoint && entry == NMODL_RECEIVE_INITIAL;
    return w->bindings->mode.exact || tapes_events || cr_binding_is_ordered(binding, entry);
}

static bool uses_list(const cr_writer *w, const cr_binding *binding, nmodl_entry entry)
{
    bool vectorises = binding->code.entries[entry].pure && entry != NMODL_WATCH &&
                      !w->bindings->mode.initial &&
                      !cr_tapes_singly(w->bindings, (int32_t)(binding - w->bindings->of), entry);
    return in_order(w, binding, entry) || (!w->shape.lanes && !vectorises);
}

/* Whether other lanes' data is touched, so that the loop needs a barrier on either side. */
static bool is_exposed(const cr_writer *w, const cr_binding *binding, nmodl_entry entry)
{
    const nmodl_info *info = binding->info;
    return uses_list(w, binding, entry) || cr_binding_has_pointers(binding) || w->bindings->mode.initial ||
           binding->code.entries[entry].writes_v || (info->kind == NMODL_POINT && info->ion_count);
}

static void write_vector_loop(const cr_writer *w, int32_t m, nmodl_entry entry, const char *name)
{
    bool is_density = w->bindings->of[m].info->kind == NMODL_DENSITY;
    bool over_sites = entry == NMODL_CURRENTS && !is_density;
    FILE *out = w->out;
    fprintf(out,
            "\nCR_FUNCTION void run%d_%s_at(const cr_frame *frame, cr_offset index, cr_offset node, "
            "const cr_vector_nodes *nodes%s)\n{\n    cr_instance self;\n    cr_select(frame, index, node, "
            "&self);\n",
            m, name, over_sites ? ", cr_vector_currents *out" : "");
    cr_write_taping(w, m, entry, true);
    if (entry == NMODL_CURRENTS && is_density)
        fprintf(out,
                "    cr_vector_currents out;\n    m%d_currents_vector(&self, nodes, &out);\n"
                "    cr_add_vector_currents(frame, node, NULL, &out);\n",
                m);
    else
        fprintf(out, "    m%d_%s_vector(&self, nodes%s);\n", m, name, over_sites ? ", out" : "");
    fprintf(out,
            "}\n\nCR_LOOP void run%d_%s(cr_context *c)\n{\n    if (!cr_range_of(c, %d)->count)\n"
            "        return;\n    cr_frame frame = run%d_frame(c);\n",
            m, name, m, m);
    cr_write_push(w, m, entry);
    nmodl_interpolation of = w->bindings->of[m].code.entries[entry].interpolation;
    if (of.pair_count)
        fprintf(out, "    CR_VECTORS_OVER_SPANS(c, &frame, run%d_%s_at, m%d_%s, %d, %d)\n}\n", m, name, m,
                name, of.pair_count, of.usual_pair_count);
    else
        fprintf(out, "    CR_VECTORS_OVER_%s(c, &frame, run%d_%s_at)\n}\n",
                is_density   ? "RUNS"
                : over_sites ? "SITES"
                             : "POINTS",
                m, name);
}

static void write_loop(const cr_writer *w, int32_t m, int index)
{
    const cr_binding *binding = &w->bindings->of[m];
    nmodl_entry entry = cr_loops[index];
    const char *name = nmodl_entry_name(cr_loops[index]);
    FILE *out = w->out;
    if (!w->shape.lanes && !uses_list(w, binding, entry)) {
        write_vector_loop(w, m, entry, name);
        return;
    }
    fprintf(out,
            "\nCR_FUNCTION void run%d_%s_at(const cr_frame *frame, cr_offset index, cr_offset node)\n{\n"
            "    cr_instance self;\n    cr_select(frame, index, node, &self);\n",
            m, name);
    write_visit_body(w, m, entry, name);
    const char *over = in_order(w, binding, entry)            ? "CR_IN_ORDER"
                       : uses_list(w, binding, entry)         ? "CR_OVER_INSTANCES"
                       : binding->info->kind == NMODL_DENSITY ? "CR_OVER_RUNS"
                                                              : "CR_OVER_POINTS";
    const char *barrier = is_exposed(w, binding, entry) ? "    cr_barrier(c);\n" : "";
    fprintf(out,
            "}\n\nCR_LOOP void run%d_%s(cr_context *c)\n{\n    if (!cr_range_of(c, %d)->count)\n        "
            "return;\n"
            "    cr_frame frame = run%d_frame(c);\n%s",
            m, name, m, m, barrier);
    cr_write_push(w, m, entry);
    fprintf(out, "    %s(c, &frame, run%d_%s_at)\n", over, m, name);
    fputs(entry == NMODL_CURRENTS && buffers_currents(w, binding) ? "    cr_sum_sites(c, &frame);\n"
                                                                  : barrier,
          out);
    fputs("}\n", out);
}

static void write_diffusion(const cr_writer *w, int32_t m)
{
    const cr_binding *binding = &w->bindings->of[m];
    const nmodl_info *info = binding->info;
    FILE *out = w->out;
    fprintf(
        out,
        "\nCR_OUTLINED void run%d_coefficients(cr_context *c, int which)\n{\n"
        "    const cr_frame frame = run%d_frame(c);\n    const cr_range *range = cr_range_of(c, %d);\n"
        "    for (int32_t k = 0; k < range->count; k++) {\n"
        "        const cr_listed entry = CR_TABLE(c, cr_listed, range->listed)[k];\n"
        "        cr_instance self;\n        double out[%d];\n"
        "        cr_select(&frame, entry.instance, entry.node, &self);\n        m%d_diffusion(&self, out);\n"
        "        cr_diffusion_row(c, range, CR_TRANSPORT)[k] = out[2 * which];\n"
        "        cr_diffusion_row(c, range, CR_VOLUME)[k] = out[2 * which + 1];\n    }\n}\n",
        m, m, m, 2 * info->diffusing_count, m);
    fprintf(out,
            "\nCR_LOOP void run%d_diffuse(cr_context *c)\n{\n    const cr_frame frame = run%d_frame(c);\n"
            "    const cr_range *range = cr_range_of(c, %d);\n    cr_barrier(c);\n"
            "    if (range->count && CR_LANE(c) == 0) {\n",
            m, m, m);
    for (int k = 0; k < info->diffusing_count; k++) {
        nmodl_diffusing what = info->diffusing[k];
        fprintf(out,
                "        run%d_coefficients(c, %d);\n"
                "        cr_diffuse(c->scratch, range, c->tables, &CR_COLUMN(&frame.first, %d), ",
                m, k, binding->geometry);
        if (what.ion >= 0)
            fprintf(out, "&CR_ION(&frame.first, %d, %d), true", what.ion, what.ion_column);
        else
            fprintf(out, "&CR_COLUMN(&frame.first, %d), false",
                    binding->code.locations[what.variable].offset + what.element);
        fputs(", frame.first.dt);\n", out);
    }
    fputs("    }\n    cr_barrier(c);\n}\n", out);
}

static void write_receiver(const cr_writer *w, int32_t m)
{
    const cr_binding *binding = &w->bindings->of[m];
    fprintf(w->out,
            "\nCR_CALLEE void run%d_receive(cr_context *c, const cr_queued_event *event)\n{\n"
            "    const cr_frame frame = run%d_frame(c);\n    cr_instance self;\n"
            "    double *weights = cr_select_target(&frame, event, &self);\n",
            m, m);
    if (binding->info->watch_count)
        fprintf(w->out, "    if (!cr_event_stands(&self, event, %d))\n        return;\n",
                cr_binding_column(binding, "_watch"));
    cr_write_taping(w, m, NMODL_RECEIVE, false);
    fprintf(w->out, "    m%d_receive(&self, weights, cr_flag_of(event));\n}\n", m);
}

bool cr_has_setup(const cr_binding *binding)
{
    return cr_has_entry(binding, NMODL_PREPARE) || cr_has_entry(binding, NMODL_OPAQUE_READ) ||
           cr_has_entry(binding, NMODL_OPAQUE_WRITE);
}

/* What a serial launch does with one instance. */
static void write_setup(const cr_writer *w, int32_t m)
{
    const cr_binding *binding = &w->bindings->of[m];
    FILE *out = w->out;
    fprintf(out,
            "\nCR_LOOP void run%d_set_up(cr_context *c, int32_t index, int32_t node, int *at)\n{\n"
            "    const cr_launch *launch = c->launch;\n    const cr_frame frame = run%d_frame(c);\n"
            "    cr_instance self;\n    cr_select(&frame, index, node, &self);\n",
            m, m);
    if (cr_has_entry(binding, NMODL_PREPARE))
        fprintf(out,
                "    if (launch->kind == CR_LAUNCH_PREPARE_MECHANISM) {\n"
                "        self.constants = CR_DEVICE_STATE(c)->constants + %d;\n"
                "        m%d_prepare(&self, CR_DEVICE_STATE(c)->constants + %d);\n    }\n",
                binding->constants, m, binding->constants);
    for (int writes = 0; writes < 2; writes++)
        if (cr_has_entry(binding, writes ? NMODL_OPAQUE_WRITE : NMODL_OPAQUE_READ))
            fprintf(out,
                    "    if (launch->kind == CR_LAUNCH_OPAQUE_%s)\n"
                    "        m%d_opaque_%s(&self, launch->doubles, launch->ints, at, at + 1);\n",
                    writes ? "WRITE" : "READ", m, writes ? "write" : "read");
    fputs("}\n", out);
}

/* Every part of a program declares a mechanism's functions, and the part that holds it defines them. */
void cr_write_mechanism(const cr_writer *w, int32_t m, int place)
{
    const cr_binding *binding = &w->bindings->of[m];
    fputc('\n', w->out);
    for (int k = 0; k < CR_LOOP_COUNT; k++)
        if (cr_has_loop(w, binding, cr_loops[k]))
            fprintf(w->out, "CR_LOOP void run%d_%s(cr_context *c);\n", m, nmodl_entry_name(cr_loops[k]));
    if (cr_has_entry(binding, NMODL_DIFFUSION))
        fprintf(w->out, "CR_LOOP void run%d_diffuse(cr_context *c);\n", m);
    if (cr_has_entry(binding, NMODL_RECEIVE))
        fprintf(w->out, "CR_CALLEE void run%d_receive(cr_context *c, const cr_queued_event *event);\n", m);
    if (cr_has_setup(binding))
        fprintf(w->out, "CR_LOOP void run%d_set_up(cr_context *c, int32_t index, int32_t node, int *at);\n",
                m);
    fprintf(w->out, "#if CR_HOLDS(%d)\n%s", place, binding->code.source);
    write_frame(w, m);
    for (int k = 0; k < CR_LOOP_COUNT; k++)
        if (cr_has_loop(w, binding, cr_loops[k]))
            write_loop(w, m, k);
    if (cr_has_entry(binding, NMODL_DIFFUSION))
        write_diffusion(w, m);
    if (cr_has_entry(binding, NMODL_RECEIVE))
        write_receiver(w, m);
    if (cr_has_setup(binding))
        write_setup(w, m);
    fputs("#endif\n", w->out);
}
