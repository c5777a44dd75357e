/* What NEURON looks for in $CORENEURONLIB. */
#include "io/neuron/driver/coreneuron_entry.h"

#include "io/neuron/abi/library.h"
#include "io/neuron/driver/run.h"
#include "io/neuron/driver/run_with_outputs.h"
#include "io/neuron/snapshot/snapshot.h"
#include "io/simulation/standalone.h"

#include <math.h>
#include <signal.h>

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

/* NEURON writes the file; it gets the name that CoreNEURON would give it. */
static cr_status print_cell_state(const cr_flags *flags, const char *moment, cr_error *err)
{
    const PreSyn *source = flags->prcellgid >= 0 ? nrn.nrn_gid2outputpresyn(flags->prcellgid) : NULL;
    if (!source || !NRN_ADDRESS(source->thvar_))
        return CR_OK;
    char suffix[96], written[128], wanted[128];
    snprintf(suffix, sizeof suffix, "%s_%s", flags->gpu ? "acc_gpu" : "cpu", moment);
    snprintf(written, sizeof written, "%d_%s.nrndat", flags->prcellgid, suffix);
    snprintf(wanted, sizeof wanted, "%d_%s.corenrn", flags->prcellgid, suffix);
    FILE *trial = fopen(written, "we"); /* NEURON aborts if it cannot */
    if (trial && fclose(trial) == 0) {
        nrn.nrn_prcellstate(flags->prcellgid, suffix);
        if (rename(written, wanted) == 0)
            return CR_OK;
    }
    return cr_error_set(err, CR_ERR_IO, "cannot write %s: %m", wanted);
}

static bool schedule_steps(cr_run *run)
{
    /* --tstop has six digits, so take psolve's own argument. nrncore_run's is a string. */
    bool is_psolve = nrn.ifarg(1) && nrn.hoc_is_double_arg(1);
    double tstop = run->flags.tstop;
    if (is_psolve && fabs(*nrn.hoc_getarg(1) - tstop) <= 1e-5 * fabs(tstop))
        tstop = *nrn.hoc_getarg(1);
    run->schedule = cr_schedule_psolve(*nrn.t, tstop, isnan(run->flags.dt) ? *nrn.dt : run->flags.dt,
                                       *nrn.nrnthread_v_transfer_);
    return is_psolve;
}

static cr_status run_as_job(cr_run *run, bool file_mode, cr_error *err)
{
    bool is_psolve = schedule_steps(run);
    CR_TRY(cr_lent_job_run(&run->flags, run->exchange, run->schedule, file_mode && is_psolve, err));
    if (is_psolve)
        cr_neuron_cancel_exchange();
    return CR_OK;
}

static cr_status run_live_model(cr_run *run, cr_error *err)
{
    bool is_psolve = schedule_steps(run);
    CR_TRY(cr_exchange_agree(run->exchange, print_cell_state(&run->flags, "init", err), err));
    CR_TRY(cr_run_execute(run, err));
    char moment[64];
    snprintf(moment, sizeof moment, "t%f", *nrn.t);
    CR_TRY(cr_exchange_agree(run->exchange, print_cell_state(&run->flags, moment, err), err));
    if (run->flags.verbose >= 2)
        CR_TRY(cr_summary_print(&cr_session_last_run()->summary, stderr, err));
    if (is_psolve) /* which schedules a new one */
        cr_neuron_cancel_exchange();
    return CR_OK;
}

static cr_status run_files(cr_run *run, cr_error *err)
{
    bool interrupted = false;
    cr_status status = cr_job_run(&run->flags, run->exchange, &interrupted, err);
    if (interrupted)
        raise(SIGINT);
    return status;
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

bool cr_embedded_uses_files(const char *arguments)
{
    cr_flags flags;
    cr_error unused;
    cr_flags_init(&flags);
    bool uses = cr_flags_parse_string(&flags, arguments, &unused) != CR_OK || flags.skip_write_model ||
                flags.prcellgid >= 0 || flags.read_config ||
                cr_flags_check_embedded(&flags, &unused) != CR_OK;
    cr_flags_release(&flags);
    return uses;
}

cr_status cr_embedded_run(const char *arguments, bool file_mode, cr_error *err)
{
    cr_run run = {0};
    cr_flags_init(&run.flags);
    cr_status status = cr_session_parse_flags(&run.flags, arguments, err);
    bool as_job = !run.flags.skip_write_model && cr_lent_job_is_needed(&run.flags);
    bool live = !run.flags.skip_write_model && !as_job;
    release_hand_over();
    if (status == CR_OK)
        status = cr_session_exchange(&run.exchange, err);
    if (status == CR_OK)
        status = live     ? cr_flags_check_embedded(&run.flags, err)
                 : as_job ? run_as_job(&run, file_mode, err)
                          : run_files(&run, err);
    cr_flags numbers = run.flags;
    cr_flags_release(&run.flags);
    run.flags = numbers;
    return status == CR_OK && live ? run_live_model(&run, err) : status;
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
    cr_session_set_last_run(NULL);
    if (cr_embedded_run(arguments, file_mode, &err) != CR_OK)
        cr_session_fail(&err);
    return 0;
}
