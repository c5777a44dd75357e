#include "io/neuron/driver/psolve.h"

#include "coreengine/base/warning.h"
#include "io/neuron/abi/library.h"
#include "io/neuron/snapshot/snapshot.h"

/* NEURON chooses its loop, and counts the steps, by its threads' time and not by hoc's t. */
static cr_stop_rule rule_of(double tstop)
{
    return cr_stop_rule_psolve(cr_neuron_thread(0)->_t, tstop, *nrn.dt, *nrn.nrnthread_v_transfer_);
}

static bool is_past(double tstop)
{
    return cr_neuron_thread(0)->_t > tstop * (1 + 1e-11);
}

cr_stop_rule cr_psolve_begin(double tstop)
{
    const NrnThread *thread = cr_neuron_thread(0);
    cr_stop_rule rule = rule_of(tstop);
    if (*nrn.cvode_active_ || *nrn.t == thread->_t)
        return rule;
    if (rule.kind == CR_COUNTED_STEPS) { /* which takes hoc's t only together with a new dt */
        if (thread->_dt == *nrn.dt)
            *nrn.t = thread->_t;
        return rule;
    }
    if (is_past(tstop)) {
        cr_warn("NEURON's psolve would fail, since t has been set back without finitialize; corerun goes on "
                "from the new t");
        return cr_stop_rule_psolve(*nrn.t, tstop, *nrn.dt, *nrn.nrnthread_v_transfer_);
    }
    /* The other loop takes hoc's t in its first step, after it has tested the old time. */
    bool steps = thread->_t <= rule.end;
    return steps && *nrn.t <= rule.end ? rule : (cr_stop_rule){.kind = CR_COUNTED_STEPS, .left = steps};
}

static bool has_too_short_a_delay(void)
{
    if (!nrn.mindelay_ || !nrn.last_maxstep_arg_ || *nrn.mindelay_ - 1e-10 >= *nrn.dt)
        return false;
    if (*nrn.last_maxstep_arg_ == 0)
        cr_warn("NEURON's psolve would fail with \"mindelay is 0\", since the script has not called "
                "set_maxstep; corerun runs without it");
    return *nrn.last_maxstep_arg_ != 0;
}

bool cr_psolve_ends_early(double tstop)
{
    if (*nrn.cvode_active_)
        return false;
    /* A stoprun that is still set ends the loop at its first test: after a step, or an exchange of spikes. */
    bool stopped = (*nrn.stoprun & ~CR_STOP_FOR_EVENT) &&
                   (rule_of(tstop).kind == CR_STEPS_UNTIL || cr_neuron_exchange_is_scheduled());
    return stopped || is_past(tstop) || has_too_short_a_delay();
}
