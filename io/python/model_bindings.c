/* What python/corerun calls through ctypes to read NEURON's model, and to copy it in networks. This is no
 * public interface. */
#include "coreengine/model/network.h"
#include "coreengine/sweep/effects.h"
#include "io/dataset/dataset.h"
#include "io/neuron/snapshot/initial_state.h"
#include "io/neuron/snapshot/snapshot_impl.h"

/* hoc's corerun_address(&x), since Python cannot see where a _ref_ points. An address fits a double. */
static void return_address(void)
{
    nrn.hoc_retpushx((double)(uintptr_t)cr_neuron_pointer_argument(1));
}

typedef struct {
    int idle_handlers;
    bool as_it_stands;
    cr_snapshot **snapshot;
} reading;

static cr_status read_model(void *context, cr_error *err)
{
    const reading *request = context;
    if (!cr_neuron_look_up("corerun_address"))
        nrn.nrn_register_function(return_address, "corerun_address",
                                  nrn.hoc_table_lookup("fadvance", *nrn.hoc_built_in_symlist)->type);
    return cr_snapshot_read_for_copies(request->as_it_stands, request->idle_handlers, request->snapshot, err);
}

/* Reading may move NEURON's data, so take addresses afterwards. */
cr_status corerun_python_read_model(int idle_handlers, int as_it_stands, cr_snapshot **snapshot,
                                    cr_error *err)
{
    return cr_neuron_guard(read_model, &(reading){idle_handlers, as_it_stands, snapshot}, err);
}

void corerun_python_release_model(cr_snapshot *snapshot)
{
    cr_snapshot_destroy(snapshot);
}

/* Sets all of `out` but its values. A ref with the owner CR_REF_NONE means that the model has no such
 * variable. Returns whether the model holds a second copy of it, for a POINTER. */
bool corerun_python_find_variable(cr_snapshot *snapshot, const double *address, cr_variation *out)
{
    int32_t connection, source;
    bool is_copied = cr_snapshot_find_in_network(snapshot, address, &connection, &source);
    *out = connection >= 0 ? (cr_variation){CR_VARY_DELAY, .index = connection}
           : source >= 0   ? (cr_variation){CR_VARY_THRESHOLD, .index = source}
                           : (cr_variation){.kind = CR_VARY_REF, .ref = cr_snapshot_find(snapshot, address)};
    for (int32_t g = 0; g < snapshot->model->global_count; g++) {
        uintptr_t home = (uintptr_t)CR_ITEM(snapshot->globals, double *, g);
        uintptr_t element = ((uintptr_t)address - home) / sizeof *address;
        if (home && element < (uintptr_t)snapshot->model->globals[g].length)
            *out = (cr_variation){CR_VARY_GLOBAL, .index = g, .element = (int32_t)element};
    }
    return is_copied && !(out->kind == CR_VARY_REF && out->ref.owner == CR_REF_SCALAR);
}

/* The first play after `previous` that plays this Vector, or -1. `first` gets the element with which it
 * begins. */
int32_t corerun_python_find_play(const cr_snapshot *snapshot, const Object *vector, int32_t previous,
                                 int32_t *first)
{
    for (int32_t play = previous + 1; play < snapshot->model->play_count; play++)
        if (cr_played_vector(snapshot, play, first) == vector->this_pointer)
            return play;
    return -1;
}

/* The source of a NetCon, or -1 if it has none that fires in this model. */
int32_t corerun_python_find_source(const cr_snapshot *snapshot, const Object *netcon)
{
    for (int32_t s = 0; s < snapshot->model->source_count; s++)
        if (snapshot->presyns[s] == ((const NetCon *)netcon->this_pointer)->src_)
            return snapshot->model->sources[s].kind == CR_SOURCE_EXTERNAL ? -1 : s;
    return -1;
}

cr_status corerun_python_check_section(const cr_snapshot *snapshot, const cr_section *section, int reshaped,
                                       cr_error *err)
{
    return cr_section_check(section, reshaped, snapshot->model, err);
}

cr_status corerun_python_find_idle(const cr_snapshot *snapshot, const cr_sweep *sweep, const char **reasons,
                                   cr_error *err)
{
    return cr_sweep_find_idle(snapshot->model, sweep, reasons, err);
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
