/* A section's free end is a node without membrane. Unless something acts on it, each first-order step leaves
 * it at its neighbour's voltage, so the plan leaves it out: two of the three nodes of a point cell. */
#include "coreengine/plan/plan.h"

#include "coreengine/model/tables.h"

enum {
    NEEDED = 1,
    WRITTEN = 2
}; /* marks of a node: something uses its voltage, or writes it besides the solver */

/* What is recorded is read after a step, when the neighbour has the same voltage, so it needs no mark. */
static void mark_nodes(const cr_model *model, const cr_bindings *bindings, uint8_t *marks)
{
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        uint8_t bits = mechanism->kind == CR_EXTRACELLULAR ? NEEDED | WRITTEN : NEEDED;
        for (int entry = 0; bindings->of[m].module && entry < NMODL_ENTRY_COUNT; entry++)
            bits |= bindings->of[m].code.entries[entry].writes_v ? WRITTEN : 0;
        for (int32_t i = 0; mechanism->kind != CR_ARTIFICIAL && i < mechanism->count; i++)
            marks[mechanism->node[i]] |= bits;
    }
    CR_EACH_REF (at, model)
        if (at.ref->owner == CR_REF_VOLTAGE && at.role != CR_ROLE_RECORDED)
            marks[at.ref->index] |= at.role == CR_ROLE_WATCHED ? NEEDED : NEEDED | WRITTEN;
}

cr_status cr_plan_drop_ends(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err)
{
    const cr_nodes *nodes = &model->nodes;
    int32_t *stand_in = plan->stand_in = CR_NEW(&plan->arena, int32_t, nodes->count);
    plan->stands_in = CR_NEW(&plan->arena, bool, nodes->count);
    CR_TRY(cr_arena_check(&plan->arena, "the plan", err));
    for (int32_t n = 0; n < nodes->count; n++)
        stand_in[n] = n;
    if (plan->request.solver == CR_SOLVER_HINES || model->secondorder || nodes->i_membrane)
        return CR_OK;

    CR_SCRATCH(scratch);
    uint8_t *marks = CR_NEW(&scratch, uint8_t, nodes->count);
    int32_t *degree = CR_NEW(&scratch, int32_t, nodes->count);
    CR_TRY(cr_arena_check(&scratch, "the plan", err));
    mark_nodes(model, bindings, marks);
    for (int32_t n = 0; n < nodes->count; n++) {
        if (nodes->parent[n] >= 0) {
            degree[n]++;
            degree[nodes->parent[n]]++;
        }
    }
    for (int32_t n = 0; n < nodes->count; n++) {
        int32_t parent = nodes->parent[n];
        if (parent >= 0 && degree[n] == 1 && !marks[n] && marks[parent] == NEEDED)
            stand_in[n] = parent;
        if (parent >= 0 && degree[parent] == 1 && !marks[parent] && marks[n] == NEEDED)
            stand_in[parent] = n;
    }
    for (int32_t n = 0; n < nodes->count; n++)
        plan->stands_in[stand_in[n]] |= stand_in[n] != n;
    return CR_OK;
}
