/* What python/corerun calls through ctypes. The two ship together, so this is no public interface. */
#include "coreengine/base/containers.h"
#include "coreengine/base/warning.h"
#include "io/neuron/abi/storage.h"
#include "io/neuron/driver/layer.h"
#include "io/neuron/driver/save.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/driver/tally.h"

static cr_status enable(void *settings, cr_error *err)
{
    return cr_layer_enable(settings, err);
}

cr_status corerun_python_enable(cr_layer_settings *settings, cr_error *err)
{
    return cr_neuron_guard(enable, settings, err);
}

static cr_status disable(void *context, cr_error *err)
{
    (void)context;
    return cr_layer_disable(err);
}

cr_status corerun_python_disable(cr_error *err)
{
    return cr_neuron_guard(disable, NULL, err);
}

void corerun_python_warn_through(void (*handler)(const char *message))
{
    cr_warnings_set_handler(handler);
}

void corerun_python_begin_tally(int descriptor)
{
    cr_tally_begin(descriptor);
}

void corerun_python_join_tally(int descriptor)
{
    cr_tally_join(descriptor);
}

static cr_status write_dataset(void *directory, cr_error *err)
{
    const cr_exchange *exchange;
    CR_TRY(cr_session_exchange(&exchange, err));
    return cr_save_dataset(directory, exchange, err);
}

cr_status corerun_python_write_dataset(char *directory, cr_error *err)
{
    return cr_neuron_guard(write_dataset, directory, err);
}

/* For --verify. `ids` may be NULL. */
typedef void result_visitor(const char *kind, const char *name, const double *values, size_t count,
                            const double *ids);

static void visit_vector(result_visitor *visit, const char *kind, const IvocVect *vector, const IvocVect *ids)
{
    size_t count = NRN_COUNT(vector->vec_, double);
    bool paired = ids && NRN_COUNT(ids->vec_, double) == count;
    visit(kind, nrn.hoc_object_name(vector->obj_), (const double *)vector->vec_.begin, count,
          paired ? (const double *)ids->vec_.begin : NULL);
}

/* Shows the Vectors that record spikes or variables, and the voltages. */
void corerun_python_visit_results(result_visitor *visit)
{
    cr_hold_release();
    cr_arena arena = {0};
    cr_map seen = {0};
    const std_vector *sources = cr_neuron_sources(), *records = cr_neuron_fixed_records();
    for (size_t k = 0; sources && k < NRN_COUNT(*sources, void *); k++) {
        const PreSyn *source = NRN_AT(*sources, PreSyn *, k);
        if (source->tvec_ && !cr_map_find(&seen, (uintptr_t)source->tvec_)) {
            cr_map_put(&seen, &arena, (uintptr_t)source->tvec_, 0);
            visit_vector(visit, "spikes", source->tvec_, source->idvec_);
        }
    }
    for (size_t k = 0; k < NRN_COUNT(*records, void *); k++) {
        const PlayRecord *record = NRN_AT(*records, PlayRecord *, k);
        if (record->vptr == nrn.vtables.YvecRecord || record->vptr == nrn.vtables.TvecRecord ||
            record->vptr == nrn.vtables.VecRecordDt || record->vptr == nrn.vtables.VecRecordDiscrete)
            visit_vector(visit, "record", record->y_, NULL);
    }
    cr_neuron_column live = cr_neuron_lists_are_current()
                                ? cr_storage_of_nodes(&(cr_storage){.arena = &arena}, CR_NODE_V)
                                : (cr_neuron_column){0};
    double *voltages = CR_NEW(&arena, double, live.count);
    for (size_t row = 0; voltages && row < live.count; row++)
        voltages[row] = *cr_column_at(live, row);
    if (voltages && live.count)
        visit("voltages", "the voltage", voltages, live.count, NULL);
    cr_arena_release(&arena);
}

/* Writes the last run's figures as JSON. Returns its cr_device, or -1 if corerun did not take it. */
int corerun_python_last_run(char *text, size_t size)
{
    FILE *out = cr_session.took_run ? fmemopen(text, size, "w") : NULL;
    if (!out)
        return -1;
    cr_summary_write_own(&cr_session.outputs.summary, out);
    fclose(out);
    const cr_summary *summary = &cr_session.outputs.summary;
    return summary->in_place_steps && !summary->loads ? CR_DEVICE_CPU : (int)summary->options.device;
}

/* What last kept steps from the engine. */
const char *corerun_python_reason(void)
{
    return cr_session.fall_back.reason.message;
}
