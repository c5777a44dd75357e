/* What python/corerun calls through ctypes for sweeps and networks. This is no public interface. */
#include "coreengine/base/warning.h"
#include "coreengine/model/network.h"
#include "coreengine/sweep/effects.h"
#include "io/dataset/dataset.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/snapshot/initial_state.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>
#include <stdlib.h>

/* hoc's corerun_address(&x), since Python cannot see where a _ref_ points. An address fits a double. */
static void return_address(void)
{
    nrn.hoc_retpushx((double)(uintptr_t)cr_neuron_pointer_argument(1));
}

typedef struct {
    int idle_handlers;
    cr_snapshot **snapshot;
} reading;

static cr_status read_model(void *context, cr_error *err)
{
    const reading *request = context;
    if (!cr_neuron_look_up("corerun_address"))
        nrn.nrn_register_function(return_address, "corerun_address",
                                  nrn.hoc_table_lookup("fadvance", *nrn.hoc_built_in_symlist)->type);
    return cr_snapshot_read_rewound(request->idle_handlers, request->snapshot, err);
}

/* Reading may move NEURON's data, so take addresses afterwards. */
cr_status corerun_python_read_model(int idle_handlers, cr_snapshot **snapshot, cr_error *err)
{
    return cr_neuron_guard(read_model, &(reading){idle_handlers, snapshot}, err);
}

void corerun_python_release_model(cr_snapshot *snapshot)
{
    cr_snapshot_destroy(snapshot);
}

/* Sets all of `out` but its values. */
void corerun_python_find_variable(cr_snapshot *snapshot, const double *address, cr_variation *out)
{
    *out = (cr_variation){.ref = cr_snapshot_find(snapshot, address), .global = -1};
    for (int32_t g = 0; g < snapshot->model->global_count; g++) {
        uintptr_t home = (uintptr_t)CR_ITEM(snapshot->globals, double *, g);
        uintptr_t element = ((uintptr_t)address - home) / sizeof *address;
        if (home && element < (uintptr_t)snapshot->model->globals[g].length) {
            out->global = g;
            out->element = (int32_t)element;
        }
    }
}

cr_status corerun_python_find_idle(const cr_snapshot *snapshot, const cr_variation *variations, int32_t count,
                                   const char **reasons, cr_error *err)
{
    return cr_variations_find_idle(snapshot->model, variations, count, reasons, err);
}

/* Gives each source's gid, and the id that NetCon.record puts beside its spikes, or else the gid again. */
void corerun_python_label_sources(const cr_snapshot *snapshot, const int32_t *sources, size_t count,
                                  int32_t *gids, int32_t *ids)
{
    for (size_t k = 0; k < count; k++) {
        const PreSyn *presyn = snapshot->presyns[sources[k]];
        gids[k] = snapshot->model->sources[sources[k]].gid;
        ids[k] = presyn->idvec_ ? presyn->rec_id_ : gids[k];
    }
}

void corerun_python_find_point(const cr_snapshot *snapshot, const void *object, cr_ref *out)
{
    *out = cr_snapshot_find_point(snapshot, object);
}

cr_status corerun_python_write_network(const cr_snapshot *snapshot, const cr_network *network,
                                       const char *directory, cr_error *err)
{
    return cr_network_write(network, snapshot->model, directory, err);
}

cr_status corerun_python_check_network(const cr_snapshot *snapshot, const cr_network *network, cr_error *err)
{
    return cr_network_check(network, snapshot->model, err);
}

/* Sets each source's degree, and unless `contacts` is NULL lists the connections source by source. */
cr_status corerun_python_list_contacts(const cr_network *network, int32_t projection_spec, int32_t *degrees,
                                       cr_contact *contacts, cr_error *err)
{
    cr_rule rule;
    CR_TRY(cr_network_rule(network, projection_spec, &rule, degrees, err));
    int32_t sources = network->populations[network->projection_specs[projection_spec].source].count;
    for (int32_t source = 0; contacts && source < sources; source++)
        for (int32_t k = 0; k < degrees[source]; k++)
            *contacts++ = cr_rule_contact(&rule, source, k, degrees[source]);
    return CR_OK;
}

static cr_status prepare(cr_model *model, cr_sweep *sweep, bool gpu, cr_error *err)
{
    cr_neuron_request request = {0};
    const cr_overrides *overrides = &request.settings.overrides;
    cr_status status = cr_request_read(&request, (cr_neuron_caller){CR_WAY_SWEEP, .gpu = gpu}, err);
    if (status == CR_OK)
        status = cr_overrides_apply(overrides, model, err);
    if (status == CR_OK)
        status = cr_session_prepare_sweep_engines(&request.settings.engine, err);
    if (!isnan(overrides->voltage))
        sweep->v = overrides->voltage == CR_STORED_VOLTAGES ? NAN : overrides->voltage;
    cr_settings_release(&request.settings);
    return status;
}

/* Sets sweep->steps. The caller frees the result's traces and spikes, even after a failure. */
cr_status corerun_python_sweep(const cr_snapshot *snapshot, cr_sweep *sweep, double tstop, int gpu,
                               cr_sweep_result *result, cr_error *err)
{
    CR_TRY(prepare(snapshot->model, sweep, gpu, err));
    sweep->steps = cr_steps_until(0, tstop, snapshot->model->dt);
    double samples = (double)sweep->copy_count * sweep->record_count * (double)(sweep->steps + 1);
    result->traces = samples < 0x1p56 ? malloc((size_t)samples * sizeof(double) + 1) : NULL;
    if (!result->traces)
        return cr_error_set(err, CR_ERR_MEMORY, "not enough host memory for the traces: %.3g GB needed",
                            samples * 8e-9);
    cr_status status = cr_sweep_run(&cr_session.sweep_engines, snapshot->model, sweep, result, err);
    if (status != CR_OK || result->batches > 1) /* a large sweep gives its memory back */
        cr_sweep_engines_destroy(&cr_session.sweep_engines);
    if (status == CR_OK && result->coupled[0] && !result->interrupted)
        cr_warn("the copies ran one at a time, since %s", result->coupled);
    return status;
}
