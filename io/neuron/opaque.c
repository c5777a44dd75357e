/* State that only a mechanism's VERBATIM code understands, which its bbcore_write and bbcore_read carry. */
#include "io/neuron/snapshot_parts.h"

#include <string.h>

/* Calls `function` for every instance, and gives the room that they took. */
static void visit(const cr_live_mechanism *live, const cr_mechanism *mechanism, nrn_opaque_function *function,
                  int *double_count, int *int_count)
{
    int type = live->type->number;
    *double_count = *int_count = 0;
    if (mechanism->kind == CR_ARTIFICIAL) {
        nrn_instances all = NRN_AT(*nrn.all_instances, nrn_instances, type);
        all.first_row = 0;
        for (int32_t i = 0; i < mechanism->count; i++)
            function(mechanism->opaque_doubles, mechanism->opaque_ints, double_count, int_count, &all,
                     (size_t)i, live->slots[i], NULL, NULL, cr_point_at(live, i)->thread);
        return;
    }
    for (int k = 0; k < *nrn.thread_count; k++) {
        nrn_thread *thread = cr_neuron_thread(k);
        nrn_instances *list = thread->instances ? thread->instances[type] : NULL;
        for (int i = 0; list && i < list->count; i++)
            function(mechanism->opaque_doubles, mechanism->opaque_ints, double_count, int_count, list,
                     (size_t)i, list->slots[i], list->thread_data, NULL, thread);
    }
}

cr_status cr_read_opaque(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        cr_mechanism *mechanism = &model->mechanisms[m];
        cr_live_mechanism *live = &snapshot->mechanisms[m];
        nrn_opaque_function *write = (*nrn.opaque_writers)[live->type->number];
        if (!write)
            continue;
        int doubles, ints;
        visit(live, mechanism, write, &doubles, &ints);
        mechanism->opaque_doubles = CR_NEW(&model->arena, double, doubles);
        mechanism->opaque_ints = CR_NEW(&model->arena, int32_t, ints);
        CR_TRY(cr_snapshot_check_memory(snapshot, err));
        visit(live, mechanism, write, &mechanism->opaque_double_count, &mechanism->opaque_int_count);
        live->opaque_double_count = doubles;
        live->opaque_int_count = ints;
        live->opaque_doubles =
            cr_arena_copy(&snapshot->arena, mechanism->opaque_doubles, (size_t)doubles, sizeof(double));
        live->opaque_ints =
            cr_arena_copy(&snapshot->arena, mechanism->opaque_ints, (size_t)ints, sizeof(int32_t));
    }
    return CR_OK;
}

static bool same_bytes(const void *a, const void *b, int32_t count, size_t size)
{
    return count == 0 || memcmp(a, b, (size_t)count * size) == 0;
}

/* Many a bbcore_read was written for CoreNEURON alone and aborts in NEURON, so it is not called for nothing.
 */
static bool has_changed(const cr_live_mechanism *live, const cr_mechanism *mechanism)
{
    return live->opaque_int_count != mechanism->opaque_int_count ||
           live->opaque_double_count != mechanism->opaque_double_count ||
           !same_bytes(live->opaque_ints, mechanism->opaque_ints, live->opaque_int_count, sizeof(int32_t)) ||
           !same_bytes(live->opaque_doubles, mechanism->opaque_doubles, live->opaque_double_count,
                       sizeof(double));
}

void cr_write_opaque(const cr_snapshot *snapshot)
{
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
        const cr_live_mechanism *live = &snapshot->mechanisms[m];
        nrn_opaque_function *read = (*nrn.opaque_readers)[live->type->number];
        int doubles, ints;
        if (read && (*nrn.opaque_writers)[live->type->number] && has_changed(live, mechanism))
            visit(live, mechanism, read, &doubles, &ints);
    }
}
