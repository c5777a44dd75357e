/* Says which of a mechanism's loops the CPU does not run as vector code, and why. */
#include "coreengine/codegen/bindings.h"

static const struct {
    nmodl_entry entry;
    const char *name;
} loops[] = {{NMODL_BEFORE_BREAKPOINT, "BEFORE BREAKPOINT"},
             {NMODL_CURRENTS, "currents"},
             {NMODL_STATES, "states"},
             {NMODL_AFTER_SOLVE, "AFTER SOLVE"},
             {NMODL_BEFORE_STEP, "BEFORE STEP"}};

int cr_binding_describe_loops(const cr_binding *binding, FILE *out, int *count)
{
    const char *name = binding->info->name;
    int scalar = 0;
    for (size_t k = 0; k < sizeof loops / sizeof *loops; k++) {
        const nmodl_entry_info *entry = &binding->code.entries[loops[k].entry];
        if (!entry->present)
            continue;
        const char *why = entry->pure ? cr_binding_collision(binding, loops[k].entry) : entry->why_scalar;
        ++*count;
        scalar += why != NULL;
        if (why)
            fprintf(out, "  %s: the loop for %s stays scalar: %s\n", name, loops[k].name, why);
        else if (entry->why_scalar[0])
            fprintf(out, "  %s: the loop for %s is vector code, but %s\n", name, loops[k].name,
                    entry->why_scalar);
    }
    if (binding->info->watch_count)
        fprintf(out, "  %s: WATCH conditions are tested in scalar code\n", name);
    if (binding->info->diffusing_count)
        fprintf(out, "  %s: LONGITUDINAL_DIFFUSION is solved in scalar code\n", name);
    return scalar;
}
