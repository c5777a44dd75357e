/* Parts of NEURON that take part in a step and that the engine does not have. */
#include "io/neuron/snapshot_parts.h"

#include <dlfcn.h>
#include <string.h>

static bool uses_extracellular(void)
{
    for (int k = 0; k < *nrn.thread_count; k++)
        if (cr_neuron_thread(k)->extracellular)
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
    const nrn_array *list = nrn.extra_equation_list;
    for (size_t k = 0; list && k < NRN_COUNT(*list, void *); k++)
        if (!is_rxd(NRN_AT(*list, void *, k)))
            return true;
    return false;
}

/* Importing neuron.rxd is enough to install its hook, so ask it how many states it has. */
static bool uses_rxd(void)
{
    enum { COUNT_STATES = 5 };
    return *nrn.extra_equations && (*nrn.extra_equations)(COUNT_STATES, 0, NULL, NULL, 0) > 0;
}

/* A Random that plays is observed by its player. */
static bool plays_random(void)
{
    nrn_item *list = cr_neuron_template("Random")->objects;
    for (nrn_item *item = list->next; item != list; item = item->next) {
        const nrn_observable *observable = ((nrn_object *)item->element)->observable;
        for (size_t k = 0; observable && k < NRN_COUNT(observable->observers, void *); k++)
            if (*NRN_AT(observable->observers, nrn_class *, k) == nrn.classes.random_play)
                return true;
    }
    return false;
}

static bool calls_back_every_step(void)
{
    const nrn_array *scatter = nrn.step_callbacks ? nrn.step_callbacks[0] : NULL;
    return scatter && NRN_COUNT(*scatter, void *) > 0;
}

static const char *unsupported_feature(void)
{
    if (*nrn.uses_cvode)
        return "CVode's variable step";
    if (uses_extracellular())
        return "the extracellular mechanism";
    if (!nrn.has_no_linear_mechanism())
        return "LinearMechanism";
    if (uses_foreign_equations())
        return "equations added through nonvint_block_supervisor";
    if (uses_rxd())
        return "RxD";
    if (*nrn.multisplit)
        return "multisplit";
    if (*nrn.splitcell)
        return "splitcell";
    if (plays_random())
        return "Random.play";
    if (calls_back_every_step())
        return "a callback at every step (CVode.extra_scatter_gather)";
    if (cr_neuron_template("StateTransitionEvent")->count > 0)
        return "StateTransitionEvent";
    if (*nrn.uses_self_queue)
        return "the self queue (the second argument of CVode.queue_mode)";
    if (*nrn.adjusts_states)
        return "nrn_netrec_state_adjust";
    return NULL;
}

cr_status cr_check_features(cr_error *err)
{
    const char *feature = unsupported_feature();
    if (feature)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "the model uses %s, which corerun cannot run", feature);
    if (!(*nrn.dt > 0))
        return cr_error_set(err, CR_ERR_INPUT, "dt is %g; it must be above 0", *nrn.dt);
    return CR_OK;
}
