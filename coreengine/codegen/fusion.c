/* States may move within a step if nothing reads them, and nothing changes their inputs, on the way. */
#include "coreengine/codegen/fusion.h"

bool cr_can_hold(const cr_bindings *bindings, int32_t mechanism, nmodl_entry entry)
{
    const cr_binding *binding = &bindings->of[mechanism];
    const nmodl_entry_info *info = &binding->code.entries[entry];
    return binding->module && info->pure && info->demands.listed && !info->writes_v &&
           !bindings->mode.initial && !bindings->mode.adjoint && !cr_binding_is_ordered(binding, entry) &&
           !cr_binding_has_pointers(binding);
}

/* Whether only its own currents, states and events touch the mechanism's variables during a run. */
static bool is_private(const cr_binding *binding)
{
    static const nmodl_entry others[] = {NMODL_BEFORE_BREAKPOINT, NMODL_AFTER_SOLVE, NMODL_BEFORE_STEP,
                                         NMODL_DIFFUSION, NMODL_STATES_REST};
    for (size_t k = 0; k < sizeof others / sizeof *others; k++)
        if (binding->code.entries[others[k]].present)
            return false;
    for (int v = 0; v < binding->info->variable_count; v++)
        if (binding->uses[v].driven || (binding->uses[v].observed && binding->code.locations[v].written))
            return false;
    return true;
}

static bool only_the_solver_sets_voltages(const cr_bindings *all)
{
    for (const cr_binding *binding = all->of; binding < all->of + all->count; binding++)
        for (int entry = NMODL_BEFORE_BREAKPOINT; binding->module && entry < NMODL_ENTRY_COUNT; entry++)
            if (binding->code.entries[entry].writes_v)
                return false;
    return !all->voltage_driven;
}

/* Whether a mechanism writes an ion's concentrations or reversal potential at no other time than in its
 * states. */
static bool writes_ions_in_states_only(const cr_binding *binding)
{
    for (int entry = NMODL_BEFORE_BREAKPOINT; entry < NMODL_ENTRY_COUNT; entry++)
        if (binding->code.entries[entry].writes_ion && entry != NMODL_STATES && entry != NMODL_STATES_REST)
            return false;
    return !binding->info->diffusing_count;
}

/* Whether an ion's concentrations stay as they are from the reader's states until its next currents. */
static bool is_settled(const cr_bindings *all, int32_t ion, int32_t reader)
{
    for (int32_t m = 0; m < all->count; m++) {
        const cr_binding *binding = &all->of[m];
        for (int k = 0; binding->module && k < binding->info->ion_count; k++) {
            bool writes = binding->info->ions[k].writes & ~(unsigned)NMODL_CURRENT;
            if (binding->ions[k] == ion &&
                (binding->info->runs_verbatim ||
                 (writes && (m >= reader || !writes_ions_in_states_only(binding)))))
                return false;
        }
    }
    return !all->of[ion].driven;
}

/* The next step begins by clearing the ions' currents and by Nernst's equation. The last step's states are
 * integrated before that. */
static bool may_be_late(const cr_bindings *all, int32_t m)
{
    const cr_binding *binding = &all->of[m];
    nmodl_demands states = binding->code.entries[NMODL_STATES].demands;
    for (int k = 0; k < binding->info->ion_count; k++) {
        unsigned always = nmodl_ion_accesses(states.loads, k);
        if (always & NMODL_CURRENT || (always & NMODL_EREV && all->of[binding->ions[k]].nernst))
            return false;
        if ((always || nmodl_ion_accesses(states.last_loads, k)) && !is_settled(all, binding->ions[k], m))
            return false;
    }
    return binding->info->kind == NMODL_DENSITY && only_the_solver_sets_voltages(all);
}

cr_fusion cr_fusion_of(const cr_bindings *bindings, int32_t mechanism)
{
    const cr_binding *binding = &bindings->of[mechanism];
    if (bindings->mode.pauses || !cr_can_hold(bindings, mechanism, NMODL_CURRENTS) ||
        !cr_can_hold(bindings, mechanism, NMODL_STATES) || !is_private(binding) ||
        binding->code.entries[NMODL_STATES].writes_ion)
        return CR_UNFUSED;
    nmodl_demands states = binding->code.entries[NMODL_STATES].demands;
    if (!states.loads.voltage && !states.last_loads.voltage && !states.loads.ions && !states.last_loads.ions)
        return CR_STATES_EARLY;
    return may_be_late(bindings, mechanism) ? CR_STATES_LATE : CR_UNFUSED;
}
