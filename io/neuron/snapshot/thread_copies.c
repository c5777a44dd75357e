/* The GLOBALs and file-level LOCALs of which each thread has a copy. With several threads they become the
 * fields _thread and _thread_NAME: see model.h. */
#include "coreengine/base/text.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <malloc.h>
#include <math.h>

double *cr_copy_in_thread(const cr_neuron_type *type, const cr_neuron_shared *shared, int thread)
{
    const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(thread), type->number);
    if (!shared->per_thread || !list || !list->_thread)
        return NULL;
    bool is_local = shared->scope == NMODL_FILE_LOCAL;
    int datum = is_local ? type->locals_datum : NRN_THREAD_GLOBALS(cr_neuron_type_at(type->number));
    double *block = list->_thread[datum].m_container;
    size_t bytes = (size_t)(shared->thread_offset + shared->length) * sizeof *block;
    return block && (!is_local || malloc_usable_size(block) >= bytes) ? block + shared->thread_offset : NULL;
}

static const char *field_of(cr_arena *arena, const cr_neuron_shared *shared)
{
    return cr_text_format(arena, CR_THREAD_FIELD "_%s", shared->name);
}

/* Whether the model's globals hold this thread's copies. */
static bool is_visible(const cr_snapshot *snapshot, const cr_neuron_type *type, int thread)
{
    for (int k = 0; k < type->shared_count; k++) {
        const cr_neuron_shared *shared = &type->shared[k];
        const cr_global *global = cr_model_find_global(snapshot->model, shared->name);
        if (shared->per_thread &&
            (!global || CR_ITEM(snapshot->globals, double *, global - snapshot->model->globals) !=
                            cr_copy_in_thread(type, shared, thread)))
            return false;
    }
    return true;
}

/* A model that is run elsewhere may be merged with those of other ranks, so its threads' numbers differ from
 * theirs. */
static double id_of(const cr_snapshot *snapshot, const cr_neuron_type *type, int thread)
{
    int rank = isfinite(snapshot->until) ? 0 : *nrn.nrnmpi_myid;
    return rank == 0 && is_visible(snapshot, type, thread) ? 0
                                                           : 1.0 + (double)rank * *nrn.nrn_nthread + thread;
}

static void fill(double *first, const Memb_list *list, double value)
{
    for (int i = 0; i < list->nodecount; i++)
        first[i] = value;
}

/* hoc's address of a GLOBAL must be that of some thread's copy, or the blocks are not what we take them for.
 */
static cr_status check_layout(const cr_neuron_type *type, cr_error *err)
{
    for (const cr_neuron_shared *shared = type->shared; shared < type->shared + type->shared_count;
         shared++) {
        bool found = !shared->per_thread || shared->scope != NMODL_GLOBAL;
        for (int thread = 0; !found && thread < *nrn.nrn_nthread; thread++)
            found = cr_copy_in_thread(type, shared, thread) == shared->address;
        if (!found)
            return cr_neuron_mismatch(err, "the GLOBALs of a mechanism's threads");
    }
    return CR_OK;
}

static cr_status read_copies(cr_snapshot *snapshot, const cr_neuron_type *type, cr_mechanism *mechanism,
                             cr_error *err)
{
    cr_arena *arena = &snapshot->model->arena;
    cr_list fields = {0};
    CR_APPEND(&fields, &snapshot->arena, cr_field, {CR_THREAD_FIELD, 1});
    for (int k = 0; k < type->shared_count; k++)
        if (type->shared[k].per_thread)
            CR_APPEND(&fields, &snapshot->arena, cr_field,
                      {field_of(arena, &type->shared[k]), type->shared[k].length});
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    if (fields.count == 1)
        return CR_OK;
    CR_TRY(check_layout(type, err));
    CR_TRY(cr_mechanism_add_fields(arena, mechanism, fields.items, (int32_t)fields.count, err));
    for (int thread = 0; thread < *nrn.nrn_nthread; thread++) {
        const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(thread), type->number);
        if (!list)
            continue;
        double *column = cr_columns_of(mechanism, CR_THREAD_FIELD) +
                         cr_first_instance(cr_neuron_thread(thread), type->number);
        fill(column, list, id_of(snapshot, type, thread));
        for (const cr_neuron_shared *shared = type->shared; shared < type->shared + type->shared_count;
             shared++) {
            const double *copy = cr_copy_in_thread(type, shared, thread);
            if (shared->per_thread && !copy)
                return cr_neuron_mismatch(err, "the variables of a mechanism's threads");
            for (int e = 0; copy && e < shared->length; e++)
                fill(column += mechanism->count, list, copy[e]);
        }
    }
    return CR_OK;
}

cr_status cr_read_thread_copies(cr_snapshot *snapshot, cr_error *err)
{
    cr_model *model = snapshot->model;
    for (int32_t m = 0; *nrn.nrn_nthread > 1 && m < model->mechanism_count; m++)
        if (model->mechanisms[m].node)
            CR_TRY(read_copies(snapshot, snapshot->mechanisms[m].type, &model->mechanisms[m], err));
    return CR_OK;
}

static void write_copies(const cr_neuron_type *type, const cr_mechanism *mechanism, int thread)
{
    const Memb_list *list = cr_neuron_memb_list(cr_neuron_thread(thread), type->number);
    const double *value = list ? cr_columns_of(mechanism, CR_THREAD_FIELD) +
                                     cr_first_instance(cr_neuron_thread(thread), type->number)
                               : NULL;
    if (!value || *value == 0)
        return;
    for (int k = 0; k < type->shared_count; k++) {
        double *copy = cr_copy_in_thread(type, &type->shared[k], thread);
        for (int e = 0; copy && e < type->shared[k].length; e++)
            copy[e] = *(value += mechanism->count);
    }
}

void cr_write_thread_copies(const cr_snapshot *snapshot)
{
    const cr_model *model = snapshot->model;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        if (cr_mechanism_find_column(&model->mechanisms[m], CR_THREAD_FIELD, NULL) >= 0)
            for (int thread = 0; thread < *nrn.nrn_nthread; thread++)
                write_copies(snapshot->mechanisms[m].type, &model->mechanisms[m], thread);
}
