/* Warns of the accidents of NEURON's that change its results, and that the engine does not copy. */
#include "coreengine/base/warning.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>

/* NEURON computes the matrix's factor cj anew only when it initialises, or finds dt or t changed. A stale one
 * makes the voltages move at the wrong speed. */
static void check_matrix_factor(void)
{
    const NrnThread *thread = cr_neuron_thread(0);
    if (thread->_dt > 0 && thread->cj == (*nrn.secondorder ? 1.0 : 2.0) / thread->_dt)
        cr_warn("secondorder has changed since finitialize. NEURON would go on with the old method's matrix, "
                "and get the voltages wrong; corerun changes the method whole. Set it before finitialize");
    else if (thread->_dt > 0 && fabs(thread->cj * thread->_dt - (*nrn.secondorder ? 2 : 1)) > 1e-9)
        cr_warn("the fixed step follows CVode with the dt of its last step. NEURON would go on with CVode's "
                "matrix, and get the voltages wrong; corerun makes the matrix for dt. Set dt after switching "
                "CVode off");
}

static cr_status check_for_netcons(cr_snapshot *snapshot, int32_t m, int dparam, cr_error *err)
{
    const cr_connections *connections = &snapshot->model->connections;
    const cr_mechanism *mechanism = &snapshot->model->mechanisms[m];
    Datum **pdata = snapshot->mechanisms[m].pdata;
    int32_t *seen = CR_NEW(&snapshot->arena, int32_t, mechanism->count);
    CR_TRY(cr_snapshot_check_memory(snapshot, err));
    bool same = true;
    double **listed = NULL;
    for (int32_t c = 0; same && c < connections->count; c++) {
        if (connections->mechanism[c] != m)
            continue;
        void *list = pdata[connections->instance[c]][dparam].m_container;
        int32_t k = seen[connections->instance[c]]++;
        same = list && k < nrn._nrn_netcon_args(list, &listed) && listed[k] == snapshot->weight_addresses[c];
    }
    for (int32_t i = 0; same && i < mechanism->count; i++)
        same = !pdata[i][dparam].m_container ||
               seen[i] == nrn._nrn_netcon_args(pdata[i][dparam].m_container, &listed);
    if (!same)
        cr_warn(
            "the NetCons of a %s have changed since NEURON listed them for FOR_NETCONS, which it does only "
            "when the cells change. NEURON would visit the old ones; corerun visits the present ones",
            mechanism->name);
    return CR_OK;
}

cr_status cr_warn_of_accidents(cr_snapshot *snapshot, cr_error *err)
{
    if (snapshot->ignores_queue) /* the model will be initialised anew */
        return CR_OK;
    check_matrix_factor();
    if (*nrn.nrn_use_compress_ && *nrn.nrnmpi_myid == 0)
        cr_warn(
            "with spike_compress NEURON rounds the times of spikes between ranks to the step. corerun keeps "
            "them whole, and gives NEURON's results without spike_compress");
    if (snapshot->played_globals.count && *nrn.nrn_nthread > 1)
        cr_warn(
            "a GLOBAL is played, and NEURON has several threads. All but the play's own would see its values "
            "late; corerun gives NEURON's results with one thread");
    for (int k = 0; k < *nrn.nrn_fornetcon_cnt_; k++) {
        int32_t m = snapshot->mechanism_of_type[(*nrn.nrn_fornetcon_type_)[k]];
        if (m >= 0)
            CR_TRY(check_for_netcons(snapshot, m, (*nrn.nrn_fornetcon_index_)[k], err));
    }
    return CR_OK;
}
