/* Lets the program of the last load serve other recordings. It goes on storing what it did, and what only a
 * last step stores is had by making every step a last one. */
#include "coreengine/codegen/bindings.h"

/* The last load's binding of a mechanism, if it had the same text. */
static const cr_binding *earlier_of(const cr_bindings *previous, const cr_bindings *all, int32_t m)
{
    const cr_binding *now = &all->of[m], *earlier = m < previous->count ? &previous->of[m] : NULL;
    return earlier && earlier->info == now->info ? earlier : NULL;
}

void cr_keep_stores(const cr_bindings *previous, cr_bindings *all)
{
    all->reads_i_cap |= previous->reads_i_cap;
    all->reads_ion_slopes |= previous->reads_ion_slopes;
    for (int32_t m = 0; m < all->count; m++) {
        const cr_binding *earlier = earlier_of(previous, all, m);
        all->of[m].live |= earlier && earlier->live;
        for (int32_t v = 0; earlier && earlier->info && v < earlier->info->variable_count; v++)
            all->of[m].uses[v].observed |=
                earlier->uses[v].observed && earlier->info->variables[v].scope == NMODL_FIELD;
    }
}

bool cr_needs_last_steps(const cr_model *model, const cr_bindings *previous, const cr_bindings *all,
                         cr_ref_site at)
{
    cr_ref ref = *at.ref;
    if ((at.role != CR_ROLE_RECORDED && at.role != CR_ROLE_WATCHED) || ref.owner < 0)
        return false;
    const cr_binding *binding = &all->of[ref.owner], *earlier = earlier_of(previous, all, ref.owner);
    if (model->mechanisms[ref.owner].kind == CR_CAPACITANCE)
        return ref.column == CR_CAPACITANCE_CURRENT && !all->reads_i_cap;
    if (model->mechanisms[ref.owner].kind == CR_ION)
        return cr_is_ion_current(ref.column) &&
               (!binding->live || (ref.column == CR_ION_DIDV && !all->reads_ion_slopes));
    int32_t v = cr_binding_variable_at(binding, ref.column);
    return v >= 0 && earlier && earlier->code.locations && binding->info->variables[v].scope == NMODL_FIELD &&
           !binding->uses[v].observed && earlier->code.locations[v].storage == NMODL_COLUMN;
}
