/* TABLEs whose filling also sets a GLOBAL that other code reads, such as tadj. In a file that is not thread
 * safe NEURON refills one at the first lookup after a DEPEND has changed, in the middle of a step. The engine
 * would do so before the step, and NEURON would not learn of it. */
#include "io/neuron/snapshot/snapshot_impl.h"

#include <math.h>

typedef enum { CURRENT, STALE, FOLLOWED } freshness; /* the engine follows a DEPEND that changes as it runs */

static freshness freshness_of(const cr_snapshot *snapshot, const cr_neuron_type *type,
                              const cr_neuron_shared *shared)
{
    const cr_neuron_table *filled = shared->address;
    if (shared->scope != NMODL_FILLED_TABLE || !shared->table->sets_global || *filled->scale == 0 ||
        cr_neuron_type_at(type->number)->vectorized)
        return CURRENT;
    if (shared->table->follows_cell)
        return FOLLOWED;
    freshness found = CURRENT;
    for (int k = 0; k < shared->table->depend_count; k++) {
        const double *depend = cr_depend_address(snapshot, type, shared->table->depends[k]);
        if (depend && cr_global_is_played(snapshot, depend))
            return FOLLOWED;
        found = depend && *depend != *filled->depends[k] ? STALE : found;
    }
    return found;
}

bool cr_snapshot_has_stale_table(const cr_snapshot *snapshot, cr_digest *depends)
{
    bool found = false;
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++) {
        const cr_neuron_type *type = snapshot->mechanisms[m].type;
        for (const cr_neuron_shared *one = type->shared; one < type->shared + type->shared_count; one++) {
            if (freshness_of(snapshot, type, one) != STALE)
                continue;
            found = true;
            for (int k = 0; k < one->table->depend_count; k++) {
                const double *depend = cr_depend_address(snapshot, type, one->table->depends[k]);
                cr_digest_add(depends, depend ? depend : &(double){0}, sizeof *depend);
            }
        }
    }
    return found;
}

void cr_write_table_refills(const cr_snapshot *snapshot)
{
    for (int32_t m = 0; m < snapshot->model->mechanism_count; m++) {
        const cr_neuron_type *type = snapshot->mechanisms[m].type;
        for (const cr_neuron_shared *one = type->shared; one < type->shared + type->shared_count; one++)
            if (freshness_of(snapshot, type, one) != CURRENT)
                *((const cr_neuron_table *)one->address)->depends[0] = NAN;
    }
}
