#include "io/neuron/driver/overrides.h"

#include "io/neuron/abi/storage.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/snapshot/snapshot.h"

#include <math.h>

/* Puts `value` in the variable, or for NaN the script's own. True if that has changed the variable. */
static bool impose(cr_imposed_value *state, double *variable, double value)
{
    double before = *variable;
    double own = state->active && before == state->imposed ? state->own : before;
    *state = (cr_imposed_value){!isnan(value), own, value};
    *variable = state->active ? value : own;
    return state->active && *variable != before;
}

/* The name of a flag that has changed what an initialisation depends on, or NULL. */
static const char *impose_values(double dt, double celsius, int seed)
{
    cr_override_state *state = &cr_session.overrides;
    impose(&state->dt, nrn.dt, dt);
    bool new_celsius = impose(&state->celsius, nrn.celsius, celsius);
    double index = nrn.nrnran123_get_globalindex();
    bool new_seed = impose(&state->seed, &index, seed < 0 ? NAN : (double)seed);
    nrn.nrnran123_set_globalindex((uint32_t)index);
    cr_snapshot_set_script_index(state->seed.active, (uint32_t)state->seed.own);
    return new_celsius ? "celsius" : new_seed ? "seed" : NULL;
}

static bool has_voltage(void)
{
    double voltage = cr_session.request.settings.overrides.voltage;
    return !isnan(voltage) && voltage != CR_STORED_VOLTAGES;
}

void cr_impose_overrides(bool initialising)
{
    const cr_overrides *overrides = &cr_session.request.settings.overrides;
    const char *changed = impose_values(overrides->dt, overrides->celsius, overrides->seed);
    if (changed && !initialising && *nrn.nrnmpi_myid == 0)
        cr_overrides_warn_of_stale_state(changed, "set the value in the script to initialise with it");
    if (initialising && (cr_session.overrides.voltage_imposed = has_voltage() && nrn.ifarg(1)))
        *nrn.hoc_getarg(1) = overrides->voltage;
    if (!overrides->bin_queue || *nrn.nrn_use_bin_queue_)
        return;
    *nrn.nrn_use_bin_queue_ = true;
    for (int k = 0; !initialising && k < *nrn.nrn_nthread; k++)
        nrn.net_cvode_instance_event_queue(cr_neuron_thread(k))->binq_->tt_ = *nrn.t - 0.5 * *nrn.dt;
}

void cr_lift_overrides(void)
{
    impose_values(NAN, NAN, -1);
}

static cr_status check_voltage(double voltage, cr_error *err)
{
    CR_SCRATCH(scratch);
    cr_neuron_column live = cr_storage_of_nodes(&(cr_storage){.arena = &scratch}, CR_NODE_V);
    for (size_t row = 0; row < live.count; row++) {
        double v = *cr_column_at(live, row);
        if (v != voltage)
            return cr_error_set(err, CR_ERR_INPUT,
                                "--voltage is %g mV, but the script has initialised the model at %g mV; "
                                "give the voltage to finitialize",
                                voltage, v);
    }
    return CR_OK;
}

cr_status cr_overrides_begin_run(cr_error *err)
{
    const cr_overrides *overrides = &cr_session.request.settings.overrides;
    cr_override_state *state = &cr_session.overrides;
    if (*nrn.t == 0 && has_voltage() && !state->voltage_imposed)
        CR_TRY(check_voltage(overrides->voltage, err));
    int64_t before = state->pattern_checksum;
    cr_arena_release(&state->arena);
    state->pattern = (cr_spike_list){0};
    state->pattern_checksum = 0;
    if (!overrides->pattern)
        return CR_OK;
    CR_TRY(cr_pattern_read(&state->arena, overrides->pattern, &state->pattern, err));
    state->pattern_checksum = cr_pattern_checksum(state->pattern);
    bool goes_on = state->pattern_checksum == before && *nrn.t == state->run_ended_at;
    double given = goes_on ? state->pattern_given_until : *nrn.t;
    state->pattern_given_until = -INFINITY;
    if (*nrn.t > 0)
        cr_take_pattern(given);
    return CR_OK;
}

cr_spike_list cr_take_pattern(double until)
{
    cr_override_state *state = &cr_session.overrides;
    cr_spike_list part = {state->pattern.items, 0};
    for (; state->pattern.count && state->pattern.items->time <= until; state->pattern.count--, part.count++)
        state->pattern.items++;
    state->pattern_given_until = fmax(state->pattern_given_until, until);
    return part;
}

void cr_send_pattern(double until)
{
    cr_spike_list part = cr_take_pattern(until);
    for (size_t k = 0; k < part.count; k++)
        nrn.nrn_fake_fire((int)part.items[k].gid, part.items[k].time, 0);
}
