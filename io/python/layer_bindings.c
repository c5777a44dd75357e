/* What python/corerun calls through ctypes. The two ship together, so this is no public interface. */
#include "coreengine/base/containers.h"
#include "coreengine/base/warning.h"
#include "io/dataset/dataset.h"
#include "io/neuron/abi/library.h"
#include "io/neuron/driver/layer.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/snapshot/snapshot.h"

#include <math.h>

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
    (void)context, (void)err;
    cr_layer_disable();
    return CR_OK;
}

cr_status corerun_python_disable(cr_error *err)
{
    return cr_neuron_guard(disable, NULL, err);
}

void corerun_python_warn_through(void (*handler)(const char *message))
{
    cr_warnings_set_handler(handler);
}

static cr_status read_for_dataset(cr_snapshot **snapshot, cr_error *err)
{
    if (*nrn.tree_changed || *nrn.v_structure_change)
        return cr_error_set(err, CR_ERR_INPUT,
                            "the model has changed since it was initialised; call finitialize first");
    CR_TRY(cr_snapshot_read(INFINITY, snapshot, err));
    cr_left_events left = cr_snapshot_left_events(*snapshot);
    if (isfinite(left.within_step))
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "a dataset cannot hold %s", left.what);
    const cr_model *model = cr_snapshot_model(*snapshot);
    bool calls_back = isfinite(left.after_step);
    for (int32_t s = 0; s < model->source_count; s++)
        calls_back = calls_back || cr_snapshot_calls_back(*snapshot, s);
    if (calls_back)
        cr_warn("the dataset is without the callbacks of CVode.event and NetCon.record");
    return CR_OK;
}

static cr_status write_dataset(void *directory, cr_error *err)
{
    const cr_exchange *exchange;
    CR_TRY(cr_session_exchange(&exchange, err));
    if (exchange)
        cr_neuron_flush_exchange();
    cr_snapshot *snapshot = NULL;
    cr_status status = cr_exchange_agree(exchange, read_for_dataset(&snapshot, err), err);
    if (status == CR_OK)
        status = cr_dataset_write(cr_snapshot_model(snapshot), directory, exchange, err);
    cr_snapshot_destroy(snapshot);
    return status;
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
    cr_arena arena = {0};
    cr_map seen = {0};
    const std_vector *sources = nrn.net_cvode_instance_psl(),
                     *records = (*nrn.net_cvode_instance)->fixed_record_;
    for (size_t k = 0; sources && k < NRN_COUNT(*sources, void *); k++) {
        const PreSyn *source = NRN_AT(*sources, PreSyn *, k);
        if (source->tvec_ && !cr_map_find(&seen, (uintptr_t)source->tvec_)) {
            cr_map_put(&seen, &arena, (uintptr_t)source->tvec_, 0);
            visit_vector(visit, "spikes", source->tvec_, source->idvec_);
        }
    }
    cr_arena_release(&arena);
    for (size_t k = 0; k < NRN_COUNT(*records, void *); k++) {
        const PlayRecord *tape = NRN_AT(*records, PlayRecord *, k);
        if (tape->vptr == nrn.vtables.YvecRecord || tape->vptr == nrn.vtables.TvecRecord ||
            tape->vptr == nrn.vtables.VecRecordDt || tape->vptr == nrn.vtables.VecRecordDiscrete)
            visit_vector(visit, "record", tape->y_, NULL);
    }
    const NrnThread *last = cr_neuron_thread(*nrn.nrn_nthread - 1);
    size_t node_count = last->_node_data_offset + (size_t)last->end;
    if (node_count && !*nrn.tree_changed && !*nrn.v_structure_change)
        visit("voltages", "the voltage", nrn.node_voltage_storage(cr_neuron_thread(0)), node_count, NULL);
}

/* JSON, valid until the next call. */
const char *corerun_python_last_run(void)
{
    const cr_run_account *run = cr_session_last_run();
    if (!run)
        return "null";
    const cr_summary *summary = &run->summary;
    const cr_engine_stats *engine = &summary->engine;
    const struct {
        const char *name;
        double value;
    } figures[] = {{"steps", (double)engine->steps},
                   {"neuron_steps", (double)run->neuron_steps},
                   {"hand_overs", (double)run->loads},
                   {"plans", (double)run->plans},
                   {"compilations", engine->compilations},
                   {"threads", summary->options.threads},
                   {"cells", (double)engine->cells},
                   {"segments", (double)engine->segments},
                   {"spikes", (double)engine->spikes},
                   {"events", (double)engine->events},
                   {"tiles", (double)engine->tiles},
                   {"window", engine->window},
                   {"kernels", engine->kernels},
                   {"host_bytes", (double)engine->host_bytes},
                   {"device_bytes", (double)engine->device_bytes},
                   {"read_seconds", summary->read_seconds},
                   {"plan_seconds", engine->plan_seconds},
                   {"compile_seconds", engine->compile_seconds},
                   {"upload_seconds", engine->upload_seconds},
                   {"run_seconds", engine->run_seconds},
                   {"exchange_seconds", engine->exchange_seconds},
                   {"collect_seconds", engine->collect_seconds},
                   {"write_seconds", summary->write_seconds},
                   {"total_seconds", run->seconds}};
    static char text[2048];
    int length =
        snprintf(text, sizeof text, "{\"device\": \"%s\", \"plan_reused\": %s",
                 summary->options.device == CR_DEVICE_GPU ? "gpu" : "cpu", run->plans ? "false" : "true");
    for (size_t k = 0; k < sizeof figures / sizeof *figures; k++)
        length += snprintf(text + length, sizeof text - (size_t)length, ", \"%s\": %.15g", figures[k].name,
                           figures[k].value);
    snprintf(text + length, sizeof text - (size_t)length, "}");
    return text;
}
