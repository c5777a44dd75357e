/* What NEURON looks for in $CORENEURONLIB. */
#include "io/neuron/driver/psolve.h"
#include "io/neuron/driver/run.h"
#include "io/neuron/snapshot/snapshot.h"

#include <math.h>

/* NEURON insists on filling in all of these. They go unused, because several abort on models that NEURON
 * runs, and others drop part of the model without a word; see snapshot.h. */
void *nrn2core_group_ids_, *nrn2core_mkmech_info_, *nrn2core_get_global_dbl_item_,
    *nrn2core_get_global_int_item_, *nrn2core_get_partrans_setup_info_, *nrn2core_get_dat1_,
    *nrn2core_get_dat2_1_, *nrn2core_get_dat2_2_, *nrn2core_get_dat2_mech_, *nrn2core_get_dat2_3_,
    *nrn2core_get_dat2_corepointer_, *nrn2core_get_dat2_corepointer_mech_, *nrn2core_get_dat2_vecplay_,
    *nrn2core_get_dat2_vecplay_inst_, *nrn2core_part2_clean_, *nrn2core_get_dat3_cell_count_,
    *nrn2core_get_dat3_cellmapping_, *nrn2core_get_dat3_secmapping_, *nrn2core_get_trajectory_requests_,
    *nrn2core_trajectory_values_, *nrn2core_trajectory_return_, *nrn2core_all_spike_vectors_return_,
    *nrn2core_all_weights_return_, *nrn2core_type_return_, *nrn2core_transfer_tqueue_,
    *nrn2core_transfer_watch_, *nrn2core_transfer_PreSyn_flag_, *nrn2core_patternstim_,
    *nrn2core_subworld_info_, *core2nrn_watch_clear_, *core2nrn_watch_activate_, *core2nrn_vecplay_,
    *core2nrn_vecplay_events_, *core2nrn_clear_queues_, *core2nrn_corepointer_mech_, *core2nrn_nmodlrandom_,
    *core2nrn_NetCon_event_, *core2nrn_SelfEvent_event_, *core2nrn_SelfEvent_event_noweight_,
    *core2nrn_PreSyn_flag_;

const char *corenrn_version(void)
{
    return "1.8";
}

/* Frees the lists that NEURON has made for its callbacks. In direct mode it would keep some, and leak them.
 */
static void release_hand_over(void)
{
    *nrn.corenrn_direct = false;
    if (*nrn.cellgroups_)
        nrn.part2_clean();
    *nrn.corenrn_direct = true;
}

static void lift_overrides(const bool *imposed)
{
    (void)imposed;
    cr_lift_overrides();
}

/* Nothing here sees the script between two calls, so the overrides last for one, however it ends. */
static cr_status run_live_model(bool is_psolve, cr_error *err)
{
    __attribute__((cleanup(lift_overrides), unused)) const bool imposed = true;
    cr_impose_overrides(false);
    double tstop = cr_session.request.settings.tstop;
    if (is_psolve && fabs(*nrn.hoc_getarg(1) - tstop) <= 1e-5 * fabs(tstop))
        tstop = *nrn.hoc_getarg(1); /* NEURON's --tstop has only six digits */
    cr_run run = {.stop_rule = cr_psolve_begin(tstop)};
    CR_TRY(cr_session_exchange(&run.exchange, err));
    CR_TRY(cr_run_begin(&run, err));
    CR_TRY(cr_run_execute(&run, err));
    if (is_psolve) /* which schedules a new one */
        cr_neuron_cancel_exchange();
    return CR_OK;
}

static cr_status run_request(const char *arguments, bool file_mode, cr_error *err)
{
    bool is_psolve = nrn.ifarg(1) && nrn.hoc_is_double_arg(1); /* nrncore_run's argument is a string */
    cr_session.took_run = false;
    release_hand_over();
    if (cr_session.running)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "a callback has started a run within the run");
    cr_neuron_caller caller = {CR_WAY_PSOLVE, false, arguments, is_psolve, file_mode && is_psolve};
    CR_TRY(cr_request_read(&cr_session.request, caller, err));
    return cr_session.request.way == CR_WAY_RUN ? cr_run_files(err) : run_live_model(is_psolve, err);
}

/* psolve ignores the result, so a failure has to be raised. Without NEURON's functions it cannot be. */
static void fail_unbound(const cr_error *err)
{
    void (*fail)(const char *, const char *) =
        (void (*)(const char *, const char *))cr_neuron_symbol("_Z13hoc_execerrorPKcS0_");
    if (fail)
        fail("corerun:", err->message);
    fprintf(stderr, "corerun: %s\n", err->message);
}

int corenrn_embedded_run(int thread_count, int has_gaps, int uses_mpi, int uses_i_membrane,
                         const char *mpi_library, const char *arguments, int file_mode)
{
    (void)thread_count, (void)has_gaps, (void)uses_mpi, (void)uses_i_membrane, (void)mpi_library;
    cr_error err = {0};
    if (cr_neuron_bind(&err) != CR_OK) {
        fail_unbound(&err);
        return 1;
    }
    if (run_request(arguments, file_mode, &err) != CR_OK)
        cr_session_fail(&err);
    return 0;
}
