/* Prints a model's program: the switches for kernel/, the mechanisms, and the cr_all_ functions that call
 * them in NEURON's order. */
#include "coreengine/codegen/program.h"

#include "coreengine/codegen/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The bytes of mechanisms' source that take as long to compile as a program's first part: the CPU's step, a
 * GPU's, or what the prebuilt step calls. */
enum { WEIGHT_OF_STEP = 70000, WEIGHT_OF_GPU_STEP = 15000, WEIGHT_OF_LISTS = 12000 };

enum { UNBOUNDED_SENDS = 256, MAX_DEVICE_CONSTANTS = 7000 /* that fit 64 KB of constant memory */ };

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
        late_states |= cr_lane_fusion(w, m) == CR_STATES_LATE;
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

/* Where a mechanism lies among the parts, from 0 to 999. */
static int place_of(const cr_writer *w, int32_t m)
{
    return (int)(500 * (weight_before(w, m) + weight_before(w, m + 1)) /
                 weight_before(w, w->bindings->count));
}

/* The columns that a mechanism's loop reads, if they are known. */
static uint64_t columns_read(const cr_writer *w, int32_t m, nmodl_entry entry)
{
    const cr_binding *binding = &w->bindings->of[m];
    if (entry == NMODL_CURRENTS && w->model->mechanisms[m].kind == CR_ION && binding->nernst)
        return 1U << CR_INNER | 1U << CR_OUTER | 1U << CR_STYLE;
    if (!cr_has_loop(w, binding, entry) || !cr_can_hold(w->bindings, m, entry))
        return 0;
    uint64_t columns = binding->code.entries[entry].demands.loads.columns;
    if (entry == NMODL_CURRENTS && cr_lane_fusion(w, m))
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
    for (int k = 0; k < CR_LOOP_COUNT; k++) {
        if (cr_loops[k] == NMODL_STATES_REST) /* which follows each mechanism's states */
            continue;
        fprintf(out, "\nCR_FUNCTION void cr_all_%s(cr_context *c)\n{\n", nmodl_entry_name(cr_loops[k]));
        if (all->points_to_i_membrane && cr_loops[k] == NMODL_BEFORE_BREAKPOINT)
            fputs("    cr_show_electrodes(c);\n", out);
        for (int32_t m = 0; m < all->count; m++) {
            write_prefetch(w, m, cr_loops[k]);
            const cr_binding *binding = &all->of[m];
            bool is_ion = w->model->mechanisms[m].kind == CR_ION;
            if (is_ion)
                cr_write_ion_taping(w, m, cr_loops[k]);
            if (cr_loops[k] == NMODL_CURRENTS && w->shape.lanes && cr_lane_fusion(w, m) != CR_STATES_LATE &&
                (is_ion || cr_has_entry(binding, NMODL_CURRENTS)))
                fputs("    if (!cr_only_states(c))\n    ", out);
            if (is_ion && cr_loops[k] == NMODL_CURRENTS)
                fprintf(out, "    cr_ion_begin_step(c, %d, %d, %d, %d);\n", m, cr_first_constant(w, m),
                        binding->live, binding->nernst);
            if (is_ion && cr_loops[k] == NMODL_INITIAL)
                fprintf(out, "    cr_ion_start(c, %d, %d);\n", m, cr_first_constant(w, m));
            if (cr_has_loop(w, binding, cr_loops[k]))
                fprintf(out, "    run%d_%s(c);\n", m, nmodl_entry_name(cr_loops[k]));
            if (all->points_to_i_membrane && cr_loops[k] == NMODL_CURRENTS && binding->module &&
                binding->info->electrode)
                fputs("    if (!cr_only_states(c))\n        cr_show_electrodes(c);\n", out);
            if (cr_loops[k] == NMODL_STATES && cr_has_entry(binding, NMODL_STATES_REST))
                fprintf(out, "    run%d_states_rest(c);\n", m);
        }
        if (w->shape.prefetches && cr_loops[k] == NMODL_CURRENTS)
            fputs("    cr_prefetch_cable(c);\n", out);
        fputs("}\n", out);
    }
    fputs("\nCR_FUNCTION void cr_all_second_order_cur(cr_context *c)\n{\n", out);
    for (int32_t m = 0; m < all->count && all->mode.second_order; m++)
        if (w->model->mechanisms[m].kind == CR_ION)
            fprintf(out, "    cr_ion_second_order_cur(c, %d, %d, c->rhs);\n", m, all->of[m].live);
    fputs("}\n\nCR_FUNCTION void cr_all_diffuse(cr_context *c)\n{\n", out);
    for (int32_t m = 0; m < all->count; m++)
        if (cr_has_entry(&all->of[m], NMODL_DIFFUSION))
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
        if (cr_has_entry(&all->of[m], NMODL_RECEIVE))
            fprintf(out, "    if (event->mechanism == %d)\n        run%d_receive(c, event);\n", m, m);
    fputs("}\n\nCR_FUNCTION void cr_visit_one(cr_context *c, int32_t index, int32_t node, int *at)\n{\n",
          out);
    for (int32_t m = 0; m < all->count; m++)
        if (cr_has_setup(&all->of[m]))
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
            cr_write_mechanism(&w, m, place_of(&w, m));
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
