/* A section's free end is a node without membrane. Unless something acts on it, each first-order step leaves
 * it at its neighbour's voltage, so the plan leaves it out: two of the three nodes of a point cell. */
#include "coreengine/plan/plan.h"

enum { NEEDED = 1, WRITTEN = 2 }; /* its voltage, by something other than the solver */

static void mark(uint8_t *marks, cr_ref ref, uint8_t bits)
{
    if (ref.owner == CR_REF_VOLTAGE)
        marks[ref.index] |= bits;
}

static void mark_mechanism(const cr_mechanism *mechanism, const cr_binding *binding, uint8_t *marks)
{
    uint8_t bits = NEEDED;
    for (int entry = 0; binding->module && entry < NMODL_ENTRY_COUNT; entry++)
        bits |= binding->code.entries[entry].writes_v ? WRITTEN : 0;
    for (int32_t i = 0; mechanism->kind != CR_ARTIFICIAL && i < mechanism->count; i++)
        marks[mechanism->node[i]] |= bits;
    for (int64_t k = 0; k < (int64_t)mechanism->pointer_count * mechanism->count; k++)
        mark(marks, mechanism->pointers[k], NEEDED | WRITTEN);
}

/* Traces and the sources of transfers are read after a step, so the neighbour serves them. */
static void mark_nodes(const cr_model *model, const cr_bindings *bindings, uint8_t *marks)
{
    for (int32_t m = 0; m < model->mechanism_count; m++)
        mark_mechanism(&model->mechanisms[m], &bindings->of[m], marks);
    for (int32_t s = 0; s < model->source_count; s++)
        if (model->sources[s].kind == CR_SOURCE_DETECTOR)
            mark(marks, model->sources[s].ref, NEEDED);
    for (int32_t line = 0; line < cr_play_record_count(model); line++)
        mark(marks, cr_play_record_ref(model, line), line < model->play_count ? NEEDED | WRITTEN : NEEDED);
    for (int32_t k = 0; k < model->transfer_target_count; k++)
        mark(marks, model->transfer_targets[k].ref, NEEDED | WRITTEN);
}

cr_status cr_plan_drop_ends(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err)
{
    const cr_nodes *nodes = &model->nodes;
    int32_t *stand_in = plan->stand_in = CR_NEW(&plan->arena, int32_t, nodes->count);
    CR_TRY(cr_arena_check(&plan->arena, "the plan", err));
    for (int32_t n = 0; n < nodes->count; n++)
        stand_in[n] = n;
    if (plan->request.solver == CR_SOLVER_HINES || model->secondorder || nodes->i_membrane)
        return CR_OK;

    cr_arena scratch = {0};
    uint8_t *marks = CR_NEW(&scratch, uint8_t, nodes->count);
    int32_t *degree = CR_NEW(&scratch, int32_t, nodes->count);
    cr_status status = cr_arena_check(&scratch, "the plan", err);
    if (status == CR_OK)
        mark_nodes(model, bindings, marks);
    for (int32_t n = 0; status == CR_OK && n < nodes->count; n++) {
        if (nodes->parent[n] >= 0) {
            degree[n]++;
            degree[nodes->parent[n]]++;
        }
    }
    for (int32_t n = 0; status == CR_OK && n < nodes->count; n++) {
        int32_t parent = nodes->parent[n];
        if (parent >= 0 && degree[n] == 1 && !marks[n] && marks[parent] == NEEDED)
            stand_in[n] = parent;
        if (parent >= 0 && degree[parent] == 1 && !marks[parent] && marks[n] == NEEDED)
            stand_in[parent] = n;
    }
    cr_arena_release(&scratch);
    return status;
}
