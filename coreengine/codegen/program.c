/* Prints a model's program: the switches for kernel/, each mechanism's code and loops, and the cr_all_
 * functions that call them in NEURON's order. */
#include "coreengine/codegen/program.h"

#include "coreengine/codegen/held_loops.h"
#include "coreengine/codegen/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The bytes of mechanisms' source that take as long to compile as a program's first part: the CPU's step, a
 * GPU's, or what the prebuilt step calls. */
enum { WEIGHT_OF_STEP = 70000, WEIGHT_OF_GPU_STEP = 15000, WEIGHT_OF_LISTS = 12000 };

enum { UNBOUNDED_SENDS = 256, MAX_DEVICE_CONSTANTS = 7000 /* that fit 64 KB of constant memory */ };

/* The entries that are run over all of a tile's instances. */
static const struct {
    const char *name;
    nmodl_entry entry;
} loops[] = {{"prepare_instance", NMODL_PREPARE_INSTANCE},
             {"before_initial", NMODL_BEFORE_INITIAL},
             {"initial", NMODL_INITIAL},
             {"receive_initial", NMODL_RECEIVE_INITIAL},
             {"after_initial", NMODL_AFTER_INITIAL},
             {"watch", NMODL_WATCH},
             {"before_breakpoint", NMODL_BEFORE_BREAKPOINT},
             {"currents", NMODL_CURRENTS},
             {"states", NMODL_STATES},
             {"states_rest", NMODL_STATES_REST},
             {"after_solve", NMODL_AFTER_SOLVE},
             {"before_step", NMODL_BEFORE_STEP}};

enum { LOOP_COUNT = sizeof loops / sizeof *loops };

int32_t cr_sends_to_reserve(const nmodl_info *info)
{
    return info->max_sends < 0 ? UNBOUNDED_SENDS : info->max_sends;
}

static int32_t scalar_constants_before(const cr_bindings *bindings, int32_t end)
{
    int32_t count = 0;
    for (int32_t m = 0; m < end; m++)
        count += bindings->of[m].scalar_constant_count;
    return count;
}

int32_t cr_constant_memory_count(const cr_bindings *bindings)
{
    int32_t count = scalar_constants_before(bindings, bindings->count);
    return bindings->mode.on_gpu && count <= MAX_DEVICE_CONSTANTS ? count : 0;
}

int32_t cr_first_constant(const cr_writer *w, int32_t m)
{
    return cr_constant_memory_count(w->bindings) ? scalar_constants_before(w->bindings, m)
                                                 : w->bindings->of[m].constants;
}

static bool has_entry(const cr_binding *binding, nmodl_entry entry)
{
    return binding->module && binding->code.entries[entry].present;
}

static cr_fusion fusion_of(const cr_writer *w, int32_t m)
{
    return w->shape.lanes ? cr_fusion_of(w->bindings, m) : CR_UNFUSED;
}

static bool has_loop(const cr_writer *w, const cr_binding *binding, nmodl_entry entry)
{
    if (entry == NMODL_STATES && fusion_of(w, (int32_t)(binding - w->bindings->of)))
        return false;
    if (entry == NMODL_WATCH)
        return has_entry(binding, entry) && !w->bindings->mode.initial;
    for (int k = 0; entry == NMODL_INITIAL && w->bindings->mode.initial && binding->module &&
                    k < binding->info->ion_count;
         k++)
        if (cr_writes_concentration(binding->info, k))
            return true;
    return has_entry(binding, entry);
}

/* Whether the model needs nothing that prebuilt/step.c leaves out. */
static bool suits_prebuilt_step(const cr_model *model, const cr_bindings *all, cr_program_shape shape)
{
    return shape.solver == CR_SOLVER_VECTOR && !shape.wide && !shape.i_membrane && !all->mode.replicated &&
           !all->has_lagging_plays && !all->points_to_time && !all->layers.count && !model->projection_count;
}

static void write_switches(const cr_writer *w)
{
    bool moves = false;
    bool fires = false;
    bool watches = false;
    bool electrodes = false;
    bool late_states = false;
    int ions = 0;
    for (int32_t m = 0; m < w->bindings->count; m++) {
        const nmodl_info *info = w->bindings->of[m].info;
        late_states |= fusion_of(w, m) == CR_STATES_LATE;
        moves |= info && info->moves_self;
        fires |= info && info->fires;
        electrodes |= info && info->electrode;
        watches |= info && info->watch_count;
        ions = info && info->ion_count > ions ? info->ion_count : ions;
    }
    const cr_layer_binding *layers = &w->bindings->layers;
    bool first_layer = layers->form_mask >> CR_FIRST_LAYER & 1;
    bool all_layers = layers->form_mask >> CR_ALL_LAYERS & 1;
    cr_binding_mode mode = w->bindings->mode;
    int constants = cr_constant_memory_count(w->bindings);
    const struct {
        const char *name;
        int value;
    } switches[] = {{"EXACT", mode.exact},
                    {"INITIAL", mode.initial},
                    {"ADJOINT", mode.adjoint},
                    {"VARIES_CABLE", w->bindings->varies_cable},
                    {"VARIES_SHAPE", w->bindings->varies_shape},
                    {"HINES", w->shape.solver == CR_SOLVER_HINES},
                    {"CONTRACTION", w->shape.solver == CR_SOLVER_CONTRACTION},
                    {"LANES", w->shape.lanes},
                    {"WIDE", w->shape.wide},
                    {"I_MEMBRANE", w->shape.i_membrane},
                    {"READS_I_CAP", w->bindings->reads_i_cap},
                    {"READS_ION_SLOPES", w->bindings->reads_ion_slopes || mode.second_order || mode.adjoint},
                    {"PLAY_RECORDS", w->shape.play_records},
                    {"LAGGING_PLAYS", w->bindings->has_lagging_plays},
                    {"IONS_HAVE_CELSIUS", w->bindings->ions_have_celsius},
                    {"POINTS_TO_TIME", w->bindings->points_to_time},
                    {"TRANSFERS", w->shape.transfers},
                    {"MOVES_EVENTS", moves},
                    {"FIRES", fires},
                    {"WATCHES", watches},
                    {"LATE_STATES", late_states},
                    {"RULES", w->model->projection_count > 0},
                    {"REPLICAS", mode.replicated},
                    {"REPLICA_SHARED_CABLE", w->bindings->replica_shared_cable},
                    {"REPLICA_SHARED_CM", w->bindings->replica_shared_cm},
                    {"LAYERS", layers->count},
                    {"LAYER_MECHANISM", layers->mechanism},
                    {"SOLVES_FIRST_LAYER", first_layer || (all_layers && layers->count == 1)},
                    {"SOLVES_ALL_LAYERS", all_layers && layers->count > 1},
                    {"LAYERS_OBSERVED", layers->observed},
                    {"REPLICA_SHARED_LEAKS", layers->replica_shared},
                    {"ELECTRODES", layers->count && electrodes},
                    {"IONS_USED", ions},
                    {"SUITS_PREBUILT_STEP", suits_prebuilt_step(w->model, w->bindings, w->shape)},
                    {"RESIDENT_TILES", w->shape.resident_tiles},
                    {"LARGE_TILES", w->shape.large_tiles},
                    {"CONSTANT_MEMORY", constants > 0},
                    {"CONSTANT_COUNT", constants + 1}};
    for (size_t k = 0; k < sizeof switches / sizeof *switches; k++)
        fprintf(w->out, "#define CR_%s %d\n", switches[k].name, switches[k].value);
    fputs("#include \"coreengine/kernel/diffusion.h\"\n#include \"coreengine/kernel/ions.h\"\n"
          "#include \"coreengine/kernel/loops.h\"\n",
          w->out);
    if (w->shape.solver == CR_SOLVER_VECTOR)
        fputs("#include \"coreengine/kernel/vector_loops.h\"\n", w->out);
    if (w->shape.lanes)
        fputs("#include \"coreengine/kernel/held_loops.h\"\n", w->out);
    if (mode.adjoint)
        fputs("#include \"coreengine/kernel/adjoint_ions.h\"\n", w->out);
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
    if (entry != NMODL_RECEIVE_INITIAL)
        cr_write_taping(w, m, entry, false);
    if (entry == NMODL_CURRENTS) {
        fprintf(out, "    cr_currents out;\n    m%d_currents(&self, &out);\n    %s, &out);\n", m,
                buffers_currents(w, binding) ? "cr_buffer_currents(frame, index"
                                             : "cr_add_currents(frame, node");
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
    } else if (has_entry(binding, entry)) {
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
    fprintf(out, "    CR_VECTORS_OVER_%s(c, &frame, run%d_%s_at)\n}\n",
            is_density   ? "RUNS"
            : over_sites ? "SITES"
                         : "POINTS",
            m, name);
}

static void write_held_loop(const cr_writer *w, int32_t m, nmodl_entry entry, const char *name)
{
    const cr_binding *binding = &w->bindings->of[m];
    bool buffers = entry == NMODL_CURRENTS && buffers_currents(w, binding);
    const char *barrier = is_exposed(w, binding, entry) ? "    cr_barrier(c);\n" : "";
    cr_write_held_visit(w->out, w->bindings, m, entry,
                        buffers ? "cr_buffer_currents(frame, index, &out);"
                                : "cr_add_currents(frame, node, &out);");
    fprintf(
        w->out,
        "\nCR_LOOP void run%d_%s(cr_context *c)\n{\n    if (!cr_range_of(c, %d)->count)\n        "
        "return;\n"
        "    cr_frame frame = run%d_frame(c);\n%s    CR_OVER_HELD(c, &frame, cr_next_in_%s, run%d_%s)\n%s}\n",
        m, name, m, m, barrier, binding->info->kind == NMODL_DENSITY ? "runs" : "points", m, name,
        buffers ? "    cr_sum_sites(c, &frame);\n" : barrier);
}

static void write_loop(const cr_writer *w, int32_t m, int index)
{
    const cr_binding *binding = &w->bindings->of[m];
    nmodl_entry entry = loops[index].entry;
    const char *name = loops[index].name;
    FILE *out = w->out;
    if (!w->shape.lanes && !uses_list(w, binding, entry)) {
        write_vector_loop(w, m, entry, name);
        return;
    }
    if (w->shape.lanes && cr_can_hold(w->bindings, m, entry)) {
        write_held_loop(w, m, entry, name);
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

static size_t weight_before(const cr_writer *w, int32_t end)
{
    size_t weight = w->bindings->mode.on_gpu                               ? WEIGHT_OF_GPU_STEP
                    : suits_prebuilt_step(w->model, w->bindings, w->shape) ? WEIGHT_OF_LISTS
                                                                           : WEIGHT_OF_STEP;
    for (int32_t m = 0; m < end; m++)
        weight += w->bindings->of[m].module ? strlen(w->bindings->of[m].code.source) : 0;
    return weight;
}

int cr_program_parts(const cr_model *model, const cr_bindings *bindings, cr_program_shape shape)
{
    const cr_writer w = {NULL, model, bindings, shape};
    if (bindings->mode.adjoint) /* whose loops are not dealt out */
        return 1;
    return 1 + (int)(weight_before(&w, bindings->count) / weight_before(&w, 0));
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

static bool has_setup(const cr_binding *binding)
{
    return has_entry(binding, NMODL_PREPARE) || has_entry(binding, NMODL_OPAQUE_READ) ||
           has_entry(binding, NMODL_OPAQUE_WRITE);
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
    if (has_entry(binding, NMODL_PREPARE))
        fprintf(out,
                "    if (launch->kind == CR_LAUNCH_PREPARE_MECHANISM) {\n"
                "        self.constants = CR_DEVICE_STATE(c)->constants + %d;\n"
                "        m%d_prepare(&self, CR_DEVICE_STATE(c)->constants + %d);\n    }\n",
                binding->constants, m, binding->constants);
    for (int writes = 0; writes < 2; writes++)
        if (has_entry(binding, writes ? NMODL_OPAQUE_WRITE : NMODL_OPAQUE_READ))
            fprintf(out,
                    "    if (launch->kind == CR_LAUNCH_OPAQUE_%s)\n"
                    "        m%d_opaque_%s(&self, launch->doubles, launch->ints, at, at + 1);\n",
                    writes ? "WRITE" : "READ", m, writes ? "write" : "read");
    fputs("}\n", out);
}

/* Every part of a program declares a mechanism's functions, and the part that holds it defines them. */
static void write_mechanism(const cr_writer *w, int32_t m)
{
    const cr_bindings *all = w->bindings;
    const cr_binding *binding = &all->of[m];
    size_t place = 500 * (weight_before(w, m) + weight_before(w, m + 1)) / weight_before(w, all->count);
    fputc('\n', w->out);
    for (int k = 0; k < LOOP_COUNT; k++)
        if (has_loop(w, binding, loops[k].entry))
            fprintf(w->out, "CR_LOOP void run%d_%s(cr_context *c);\n", m, loops[k].name);
    if (has_entry(binding, NMODL_DIFFUSION))
        fprintf(w->out, "CR_LOOP void run%d_diffuse(cr_context *c);\n", m);
    if (has_entry(binding, NMODL_RECEIVE))
        fprintf(w->out, "CR_CALLEE void run%d_receive(cr_context *c, const cr_queued_event *event);\n", m);
    if (has_setup(binding))
        fprintf(w->out, "CR_LOOP void run%d_set_up(cr_context *c, int32_t index, int32_t node, int *at);\n",
                m);
    fprintf(w->out, "#if CR_HOLDS(%zu)\n%s", place, binding->code.source);
    write_frame(w, m);
    for (int k = 0; k < LOOP_COUNT; k++)
        if (has_loop(w, binding, loops[k].entry))
            write_loop(w, m, k);
    if (has_entry(binding, NMODL_DIFFUSION))
        write_diffusion(w, m);
    if (has_entry(binding, NMODL_RECEIVE))
        write_receiver(w, m);
    if (has_setup(binding))
        write_setup(w, m);
    fputs("#endif\n", w->out);
}

/* The columns that a mechanism's loop reads, if they are known. */
static uint64_t columns_read(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[m];
    if (entry == NMODL_CURRENTS && w->model->mechanisms[m].kind == CR_ION && binding->nernst)
        return 1U << CR_INNER | 1U << CR_OUTER | 1U << CR_STYLE;
    if (!has_loop(w, binding, entry) || !cr_can_hold(w->bindings, m, entry))
        return 0;
    uint64_t columns = binding->code.entries[entry].demands.loads.columns;
    if (entry == NMODL_CURRENTS && fusion_of(w, m))
        columns |= binding->code.entries[NMODL_STATES].demands.loads.columns;
    return columns;
}

static void write_prefetch(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    bool is_stepped = entry == NMODL_CURRENTS || entry == NMODL_STATES;
    uint64_t columns = w->shape.prefetches && is_stepped ? columns_read(w, m, entry) : 0;
    if (!columns)
        return;
    fprintf(w->out, "    if (cr_prefetches(c, %d)) {\n", m);
    for (int first = 0, end = 0; first < NMODL_LISTED_COLUMNS; first = ++end) { /* neighbours go together */
        while (end < NMODL_LISTED_COLUMNS && columns >> end & 1)
            end++;
        if (end > first)
            fprintf(w->out, "        cr_prefetch_columns(c, %d, %d, %d);\n", m, first, end - first);
    }
    if (entry == NMODL_CURRENTS && w->model->mechanisms[m].kind == CR_POINT)
        fprintf(w->out, "        cr_prefetch_sites(c, %d);\n", m);
    fputs("    }\n", w->out);
}

static void write_lists(const cr_writer *w)
{
    const cr_bindings *all = w->bindings;
    FILE *out = w->out;
    for (int k = 0; k < LOOP_COUNT; k++) {
        if (loops[k].entry == NMODL_STATES_REST) /* which follows each mechanism's states */
            continue;
        fprintf(out, "\nCR_FUNCTION void cr_all_%s(cr_context *c)\n{\n", loops[k].name);
        if (all->points_to_i_membrane && loops[k].entry == NMODL_BEFORE_BREAKPOINT)
            fputs("    cr_show_electrodes(c);\n", out);
        for (int32_t m = 0; m < all->count; m++) {
            write_prefetch(w, m, loops[k].entry);
            const cr_binding *binding = &all->of[m];
            bool is_ion = w->model->mechanisms[m].kind == CR_ION;
            if (is_ion)
                cr_write_ion_taping(w, m, loops[k].entry);
            if (loops[k].entry == NMODL_CURRENTS && w->shape.lanes && fusion_of(w, m) != CR_STATES_LATE &&
                (is_ion || has_entry(binding, NMODL_CURRENTS)))
                fputs("    if (!cr_only_states(c))\n    ", out);
            if (is_ion && loops[k].entry == NMODL_CURRENTS)
                fprintf(out, "    cr_ion_begin_step(c, %d, %d, %d, %d);\n", m, cr_first_constant(w, m),
                        binding->live, binding->nernst);
            if (is_ion && loops[k].entry == NMODL_INITIAL)
                fprintf(out, "    cr_ion_start(c, %d, %d);\n", m, cr_first_constant(w, m));
            if (has_loop(w, binding, loops[k].entry))
                fprintf(out, "    run%d_%s(c);\n", m, loops[k].name);
            if (all->points_to_i_membrane && loops[k].entry == NMODL_CURRENTS && binding->module &&
                binding->info->electrode)
                fputs("    if (!cr_only_states(c))\n        cr_show_electrodes(c);\n", out);
            if (loops[k].entry == NMODL_STATES && has_entry(binding, NMODL_STATES_REST))
                fprintf(out, "    run%d_states_rest(c);\n", m);
        }
        if (w->shape.prefetches && loops[k].entry == NMODL_CURRENTS)
            fputs("    cr_prefetch_cable(c);\n", out);
        fputs("}\n", out);
    }
    fputs("\nCR_FUNCTION void cr_all_second_order_cur(cr_context *c)\n{\n", out);
    for (int32_t m = 0; m < all->count && all->mode.second_order; m++)
        if (w->model->mechanisms[m].kind == CR_ION)
            fprintf(out, "    cr_ion_second_order_cur(c, %d, %d, c->rhs);\n", m, all->of[m].live);
    fputs("}\n\nCR_FUNCTION void cr_all_diffuse(cr_context *c)\n{\n", out);
    for (int32_t m = 0; m < all->count; m++)
        if (has_entry(&all->of[m], NMODL_DIFFUSION))
            fprintf(out, "    run%d_diffuse(c);\n", m);
    fputs("}\n", out);
}

static void write_event_facts(const cr_writer *w)
{
    const cr_bindings *all = w->bindings;
    FILE *out = w->out;
    fputs("\nCR_FUNCTION int32_t cr_movable_column(int32_t mechanism)\n{\n    return ", out);
    for (int32_t m = 0; m < all->count; m++)
        if (all->of[m].module && all->of[m].movable >= 0)
            fprintf(out, "mechanism == %d ? %d : ", m, all->of[m].movable);
    fputs("-1;\n}\n\nCR_FUNCTION int32_t cr_max_sends(int32_t mechanism)\n{\n    return ", out);
    for (int32_t m = 0; m < all->count; m++)
        if (all->of[m].module && all->of[m].info->max_sends)
            fprintf(out, "mechanism == %d ? %d : ", m, cr_sends_to_reserve(all->of[m].info));
    fputs("0;\n}\n", out);
}

/* The calls that pick a mechanism by its number. */
static void write_dispatch(const cr_writer *w)
{
    const cr_bindings *all = w->bindings;
    FILE *out = w->out;
    fputs("\nCR_FUNCTION void cr_receive(cr_context *c, const cr_queued_event *event)\n{\n", out);
    for (int32_t m = 0; m < all->count; m++)
        if (has_entry(&all->of[m], NMODL_RECEIVE))
            fprintf(out, "    if (event->mechanism == %d)\n        run%d_receive(c, event);\n", m, m);
    fputs("}\n\nCR_FUNCTION void cr_visit_one(cr_context *c, int32_t index, int32_t node, int *at)\n{\n",
          out);
    for (int32_t m = 0; m < all->count; m++)
        if (has_setup(&all->of[m]))
            fprintf(out, "    if (c->launch->mechanism == %d)\n        run%d_set_up(c, index, node, at);\n",
                    m, m);
    fputs("}\n", out);
}

cr_status cr_program_write(const cr_model *model, const cr_bindings *bindings, cr_program_shape shape,
                           char **source, cr_error *err)
{
    size_t length = 0;
    *source = NULL;
    cr_writer w = {open_memstream(source, &length), model, bindings, shape};
    if (!w.out)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the kernels' source");
    write_switches(&w);
    write_event_facts(&w);
    for (int32_t m = 0; m < bindings->count; m++)
        if (bindings->of[m].module)
            write_mechanism(&w, m);
    fputs("\n#if CR_HOLDS(0)\n", w.out);
    write_lists(&w);
    write_dispatch(&w);
    cr_write_adjoint_loops(&w);
    fputs("\n#if CR_USES_PREBUILT_STEP\n#include \"coreengine/kernel/prebuilt_entry.h\"\n#else\n"
          "#include \"coreengine/kernel/entry.h\"\n#endif\n#endif\n",
          w.out);
    bool failed = ferror(w.out);
    if (fclose(w.out) == 0 && !failed)
        return CR_OK;
    free(*source);
    *source = NULL;
    return cr_error_set(err, CR_ERR_MEMORY, "no memory for the kernels' source");
}
