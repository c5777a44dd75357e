/* State that a mechanism's VERBATIM code keeps outside its variables. It travels as the model's opaque data.
 *
 * If it consists of Vectors and Randoms, verbatim_objects.c copies them, and the code runs as in NEURON.
 * Otherwise the file's own bbcore_write and bbcore_read do; they are the second choice because many carry
 * only part of the state. */
#include "io/neuron/snapshot/verbatim_objects.h"

#include <signal.h>
#include <string.h>

/* Calls a bbcore_write or bbcore_read for every instance, and counts the doubles and ints that they used. */
static void call_bbcore(const cr_live_mechanism *live, const cr_mechanism *mechanism,
                        bbcore_write_t *function, int *double_count, int *int_count)
{
    int type = live->type->number;
    *double_count = *int_count = 0;
    cr_bbcore_buffers buffers = {mechanism->opaque_doubles, mechanism->opaque_ints, double_count, int_count};
    for (int32_t i = 0; mechanism->kind == CR_ARTIFICIAL && i < mechanism->count; i++)
        cr_neuron_call_bbcore(function, buffers, type, cr_point_at(live, i)->_vnt, (size_t)i, live->pdata[i]);
    for (int k = 0; mechanism->kind != CR_ARTIFICIAL && k < *nrn.nrn_nthread; k++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(k), type);
        for (int i = 0; list && i < list->nodecount; i++)
            cr_neuron_call_bbcore(function, buffers, type, cr_neuron_thread(k), (size_t)i, list->pdata[i]);
    }
}

static void escape_abort(int number)
{
    (void)number;
    siglongjmp(cr_process.before_abort, 1);
}

/* Counts what bbcore_write would write; false if it aborts. Many assert that their instance has been set up
 * for CoreNEURON, in models that NEURON runs well without that. */
static bool try_counting(const cr_live_mechanism *live, const cr_mechanism *mechanism, bbcore_write_t *write,
                         int *double_count, int *int_count)
{
    struct sigaction ours = {.sa_handler = escape_abort}, theirs;
    volatile bool counted = false;
    sigaction(SIGABRT, &ours, &theirs);
    if (sigsetjmp(cr_process.before_abort, 1) == 0) {
        call_bbcore(live, mechanism, write, double_count, int_count);
        counted = true;
    }
    sigaction(SIGABRT, &theirs, NULL);
    return counted;
}

static cr_status serialise(cr_snapshot *snapshot, int32_t m, cr_error *err)
{
    cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    const cr_live_mechanism *live = &snapshot->mechanisms[m];
    bbcore_write_t *write = (*nrn.nrn_bbcore_write_)[live->type->number];
    if (!write)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s: NEURON has no bbcore_write for it",
                            mechanism->name);
    int doubles, ints;
    if (!try_counting(live, mechanism, write, &doubles, &ints))
        return cr_error_set(err, CR_ERR_UNSUPPORTED,
                            "%s: its bbcore_write aborted; set up its instances as CoreNEURON needs them, "
                            "with Random123 streams say",
                            mechanism->name);
    mechanism->opaque_doubles = CR_NEW(&snapshot->model->arena, double, doubles);
    mechanism->opaque_ints = CR_NEW(&snapshot->model->arena, int32_t, ints);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    call_bbcore(live, mechanism, write, &mechanism->opaque_double_count, &mechanism->opaque_int_count);
    return CR_OK;
}

static cr_status read_objects(cr_snapshot *snapshot, int32_t m, cr_error *err)
{
    cr_live_mechanism *live = &snapshot->mechanisms[m];
    const cr_neuron_type *type = live->type;
    if (!type->object_info)
        return serialise(snapshot, m, err);
    cr_status status =
        cr_verbatim_objects_read(snapshot, m, type->object_info, snapshot->verbatim_objects, err);
    if (status != CR_OK && snapshot->verbatim_objects->met_unknown && type->info->serialises)
        return serialise(snapshot, m, err);
    snapshot->model->mechanisms[m].mod_text = type->object_text;
    live->object_info = type->object_info;
    return status;
}

cr_status cr_read_verbatim_state(cr_snapshot *snapshot, cr_error *err)
{
    snapshot->verbatim_objects = CR_NEW(&snapshot->arena, cr_verbatim_objects, 1);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
        cr_live_mechanism *live = &snapshot->mechanisms[m];
        if (!live->type->info || !(live->type->info->object_pointer_count || live->type->info->serialises))
            continue;
        CR_TRY(read_objects(snapshot, m, err));
        live->opaque_double_count = mechanism->opaque_double_count;
        live->opaque_int_count = mechanism->opaque_int_count;
        live->opaque_doubles = cr_arena_copy(&snapshot->arena, mechanism->opaque_doubles,
                                             (size_t)live->opaque_double_count, sizeof(double));
        live->opaque_ints = cr_arena_copy(&snapshot->arena, mechanism->opaque_ints,
                                          (size_t)live->opaque_int_count, sizeof(int32_t));
    }
    return CR_OK;
}

cr_status cr_check_verbatim_state(const cr_snapshot *snapshot, cr_error *err)
{
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
        const cr_live_mechanism *live = &snapshot->mechanisms[m];
        if (live->object_info)
            CR_TRY(
                cr_verbatim_objects_check(snapshot, m, live->object_info, snapshot->verbatim_objects, err));
        else if ((live->opaque_int_count || live->opaque_double_count) && !mechanism->opaque_int_count &&
                 !mechanism->opaque_double_count)
            return cr_error_set(
                err, CR_ERR_UNSUPPORTED,
                "%s: its bbcore_write gives nothing when NRNBBCORE is set, so its state cannot "
                "return to NEURON; make it write in both cases",
                mechanism->name);
    }
    return CR_OK;
}

static bool same_bytes(const void *a, const void *b, int32_t count, size_t size)
{
    return count == 0 || memcmp(a, b, (size_t)count * size) == 0;
}

/* Whether the run changed the opaque data. Many a bbcore_read was written for CoreNEURON alone and aborts in
 * NEURON, so it is called only if needed. */
static bool has_changed(const cr_live_mechanism *live, const cr_mechanism *mechanism)
{
    return live->opaque_int_count != mechanism->opaque_int_count ||
           live->opaque_double_count != mechanism->opaque_double_count ||
           !same_bytes(live->opaque_ints, mechanism->opaque_ints, live->opaque_int_count, sizeof(int32_t)) ||
           !same_bytes(live->opaque_doubles, mechanism->opaque_doubles, live->opaque_double_count,
                       sizeof(double));
}

void cr_write_verbatim_state(const cr_snapshot *snapshot)
{
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
        const cr_live_mechanism *live = &snapshot->mechanisms[m];
        bbcore_write_t *read = (*nrn.nrn_bbcore_read_)[live->type->number];
        int doubles, ints;
        if (live->object_info)
            cr_verbatim_objects_write(snapshot, m, live->object_info, snapshot->verbatim_objects);
        else if (read && has_changed(live, mechanism))
            call_bbcore(live, mechanism, read, &doubles, &ints);
    }
}
