/* Lets the program of the last load serve other recordings. It goes on storing what it did, and what only a
 * last step stores is had by making every step a last one. If that does not do, the source differs, and is
 * compiled after all. */
#include "coreengine/codegen/bindings.h"

/* `is_stored` asks for something to be stored in every step, and becomes whether the program does so. */
static void keep(bool *is_stored, bool was_stored, cr_bindings *all)
{
    all->all_steps_are_last |= *is_stored && !was_stored;
    *is_stored = was_stored;
}

static void keep_fields(const cr_binding *earlier, cr_binding *binding, cr_bindings *all)
{
    for (int32_t v = 0; v < binding->info->variable_count; v++) {
        nmodl_use *use = &binding->uses[v];
        bool was_stored = earlier->uses[v].observed && !earlier->uses[v].after_last_steps;
        if (binding->info->variables[v].scope != NMODL_FIELD)
            continue;
        use->after_last_steps = use->observed && !was_stored;
        use->observed |= was_stored;
        all->all_steps_are_last |= use->after_last_steps;
    }
}

void cr_keep_stores(const cr_bindings *previous, cr_bindings *all)
{
    if (previous->count != all->count)
        return;
    keep(&all->reads_i_cap, previous->reads_i_cap, all);
    keep(&all->reads_ion_slopes, previous->reads_ion_slopes, all);
    for (int32_t m = 0; m < all->count; m++) {
        keep(&all->of[m].live, previous->of[m].live, all);
        if (all->of[m].module && all->of[m].info == previous->of[m].info)
            keep_fields(&previous->of[m], &all->of[m], all);
    }
}
