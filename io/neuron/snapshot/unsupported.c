/* Detects, and refuses by name, the parts of NEURON that act during a step and that the engine lacks. */
#include "coreengine/base/warning.h"
#include "io/neuron/snapshot/snapshot_impl.h"

#include <dlfcn.h>
#include <string.h>

static bool uses_extracellular(void)
{
    for (int k = 0; k < *nrn.nrn_nthread; k++)
        if (cr_neuron_thread(k)->_ecell_memb_list)
            return true;
    return false;
}

static bool is_rxd(const void *function)
{
    Dl_info info;
    return dladdr(function, &info) && info.dli_sname && strcmp(info.dli_sname, "rxd_nonvint_block") == 0;
}

static bool uses_foreign_equations(void)
{
    const std_vector *list = nrn.nonvint_block_list;
    for (size_t k = 0; list && k < NRN_COUNT(*list, void *); k++)
        if (NRN_AT(*list, void *, k) && !is_rxd(NRN_AT(*list, void *, k)))
            return true;
    return false;
}

/* Importing neuron.rxd is enough to install its hook, so ask it how many states it has. */
static bool uses_rxd(void)
{
    return *nrn.nrn_nonvint_block && (*nrn.nrn_nonvint_block)(NRN_NONVINT_ODE_COUNT, 0, NULL, NULL, 0) > 0;
}

/* `list` is the address of a pointer to a std::vector. Either may be NULL. */
static bool has_items(std_vector *const *list)
{
    return list && *list && NRN_COUNT(**list, void *) > 0;
}

static const char *find_unsupported(void)
{
    if (*nrn.cvode_active_)
        return "CVode's variable step";
    if (*nrn.nrn_nthread > 1 && uses_extracellular()) /* nor can NEURON */
        return "the extracellular mechanism with several of NEURON's threads";
    if (!nrn.nrndae_list_is_empty())
        return "LinearMechanism";
    if (uses_foreign_equations())
        return "equations added through nonvint_block_supervisor";
    if (uses_rxd())
        return "RxD";
    if (*nrn.nrnmpi_splitcell_compute_)
        return "splitcell";
    if (cr_neuron_template("StateTransitionEvent")->count > 0)
        return "StateTransitionEvent";
    if (*nrn.nrn_use_selfqueue_)
        return "the self queue (the second argument of CVode.queue_mode)";
    if ((*nrn.net_cvode_instance)->vec_event_store_)
        return "CVode.store_events";
    if (*nrn.nrn_netrec_state_adjust)
        return "nrn_netrec_state_adjust";
    return NULL;
}

static cr_status refuse(const char *feature, cr_error *err)
{
    return cr_error_set(err, CR_ERR_UNSUPPORTED, "the model uses %s, which the engine cannot run", feature);
}

cr_step_hooks cr_neuron_step_hooks(void)
{
    return (cr_step_hooks){has_items(nrn.random_play_list_), has_items(nrn.extra_scatterlist)};
}

cr_status cr_refuse_pauses(cr_error *err)
{
    cr_step_hooks hooks = cr_neuron_step_hooks();
    if (hooks.calls_back)
        return refuse("a callback at every step (CVode.extra_scatter_gather)", err);
    return hooks.plays_random ? refuse("Random.play", err) : CR_OK;
}

cr_status cr_check_features(cr_error *err)
{
    if ((*nrn.net_cvode_instance)->psl_ != nrn.net_cvode_instance_psl())
        return cr_neuron_mismatch(err, "CVode");
    const char *unsupported = find_unsupported();
    if (unsupported)
        return refuse(unsupported, err);
    if (!nrn.random_play_list_ || !nrn.extra_scatterlist || !nrn.knows_old_stimuli)
        cr_warn("libnrniv.so has been stripped, so corerun cannot notice Random.play, fstim, fsyn, fclamp or "
                "CVode.extra_scatter_gather, and would ignore them");
    if (!(*nrn.dt > 0))
        return cr_error_set(err, CR_ERR_INPUT, "dt is %g; it must be above 0", *nrn.dt);
    return CR_OK;
}
