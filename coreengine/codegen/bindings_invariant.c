/* Which values of ions, capacitance and connections stay as they are during a run, so that nodes or replicas
 * can share them. */
#include "coreengine/codegen/bindings.h"
#include "coreengine/model/ion_style.h"

unsigned cr_writes_to_ion(const cr_bindings *all, int32_t ion)
{
    unsigned writes = 0;
    for (const cr_binding *binding = all->of; binding < all->of + all->count; binding++)
        for (int k = 0; binding->module && k < binding->info->ion_count; k++)
            if (binding->ions[k] == ion)
                writes |= binding->info->runs_verbatim ? ~0U : binding->info->ions[k].writes;
    return writes;
}

static void bind_ion(const cr_model *model, const bool *differing, int32_t m, cr_bindings *all)
{
    const cr_mechanism *ion = &model->mechanisms[m];
    cr_binding *binding = &all->of[m];
    binding->column_count = ion->column_count;
    all->ions_have_celsius |= cr_ion_has_celsius(ion);
    binding->nernst = cr_any_differ(differing, CR_ION_STYLE, 1);
    bool one_erev = !cr_any_differ(differing, CR_ION_EREV, 1);
    for (int32_t i = 0; i < ion->count; i++) {
        const double *erev = ion->data + (size_t)CR_ION_EREV * (size_t)ion->count;
        binding->nernst |= ((int)ion->data[(size_t)CR_ION_STYLE * (size_t)ion->count + (size_t)i] &
                            CR_STYLE_NERNST_ALWAYS) != 0;
        one_erev &= i == 0 || erev[i] == erev[0];
    }
    unsigned writes = cr_writes_to_ion(all, m);
    bool invariant =
        !binding->nernst && !all->mode.initial && !(writes & NMODL_EREV) && !cr_ion_has_celsius(ion);
    binding->common_erev = invariant && one_erev && !binding->erev_reached;
    binding->replica_shared &=
        invariant && !(writes & (NMODL_INNER | NMODL_OUTER)) && !cr_any_differ(differing, 0, CR_ION_CURRENT);
}

static bool may_write_weights(const cr_binding *binding)
{
    const nmodl_info *info = binding->info;
    return info->keeps_weights || info->runs_verbatim || binding->code.entries[NMODL_RECEIVE_INITIAL].present;
}

void cr_bind_invariants(const cr_model *model, const cr_differences *differences, cr_bindings *all)
{
    all->replica_shared_weights &= !differences->weights;
    all->replica_shared_cable = all->mode.replicated && !differences->cable;
    for (int32_t m = 0; m < all->count; m++) {
        const bool *differing = cr_differing_columns(differences, m);
        if (model->mechanisms[m].kind == CR_ION)
            bind_ion(model, differing, m, all);
        if (model->mechanisms[m].kind == CR_CAPACITANCE)
            all->replica_shared_cm &= !cr_any_differ(differing, CR_CAPACITANCE_CM, 1) && !differences->cable;
    }
    for (int32_t c = 0; all->replica_shared_weights && c < model->connections.count; c++)
        if (model->connections.mechanism[c] >= 0)
            all->replica_shared_weights = !may_write_weights(&all->of[model->connections.mechanism[c]]);
}
