/* A visit loads what its entries read, runs them on the copy, and stores what they write. */
#include "coreengine/codegen/held_loops.h"

static nmodl_accesses joined(nmodl_accesses a, nmodl_accesses b)
{
    return (nmodl_accesses){.columns = a.columns | b.columns,
                            .replica_shared_columns = a.replica_shared_columns | b.replica_shared_columns,
                            .ions = a.ions | b.ions};
}

static nmodl_accesses without(nmodl_accesses a, nmodl_accesses b)
{
    return (nmodl_accesses){.columns = a.columns & ~b.columns,
                            .replica_shared_columns = a.replica_shared_columns & ~b.replica_shared_columns,
                            .ions = a.ions & ~b.ions};
}

typedef enum { LOAD, STORE, CLEAR } direction;

static void write_copies(FILE *out, nmodl_accesses accesses, direction way, const char *indent)
{
    const struct {
        const char *member, *address;
        uint64_t bits;
    } kinds[] = {{"columns", "cr_column_at(frame, index", accesses.columns},
                 {"replica_shared", "cr_replica_shared_at(frame, index", accesses.replica_shared_columns},
                 {"ions", "cr_ion_at(frame, node", accesses.ions}};
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
        for (int k = 0; k < NMODL_LISTED_COLUMNS; k++) {
            if (!(kinds[kind].bits >> k & 1))
                continue;
            if (way == CLEAR)
                fprintf(out, "%s%s[%d] = 0;\n", indent, kinds[kind].member, k);
            else if (way == LOAD)
                fprintf(out, "%s%s[%d] = *%s, %d);\n", indent, kinds[kind].member, k, kinds[kind].address, k);
            else
                fprintf(out, "%s*%s, %d) = %s[%d];\n", indent, kinds[kind].address, k, kinds[kind].member, k);
        }
    }
}

/* The values are cleared first, or each would keep its old value, and so a register, through all other loops.
 */
static void write_last_loads(FILE *out, nmodl_accesses accesses)
{
    if (!accesses.columns && !accesses.replica_shared_columns && !accesses.ions)
        return;
    write_copies(out, accesses, CLEAR, "        ");
    fputs("        if (self.is_last_step) {\n", out);
    write_copies(out, accesses, LOAD, "            ");
    fputs("        }\n", out);
}

typedef struct {
    FILE *out;
    const cr_binding *binding;
    int32_t mechanism;
    nmodl_accesses loads; /* of all its entries, in every step */
    const char *adds_currents;
} visit;

/* Prints one entry's block. `condition` is empty or an `if`. */
static void write_entry(const visit *self, nmodl_entry entry, const char *condition, const char *time)
{
    FILE *out = self->out;
    nmodl_demands demands = self->binding->code.entries[entry].demands;
    fprintf(out, "    %s{\n        self.t = %s;\n", condition, time);
    write_last_loads(out, without(demands.last_loads, self->loads));
    if (entry == NMODL_CURRENTS)
        fprintf(out, "        cr_currents out;\n        m%d_currents(&self, &out);\n", self->mechanism);
    else
        fprintf(out, "        m%d_%s(&self);\n", self->mechanism, nmodl_entry_name(entry));
    write_copies(out, demands.stores, STORE, "        ");
    if (entry == NMODL_CURRENTS)
        fprintf(out, "        %s\n", self->adds_currents);
    fputs("    }\n", out);
}

static int length_for(uint64_t bits)
{
    return NMODL_LISTED_COLUMNS - __builtin_clzll(bits | 1);
}

void cr_write_held_visit(FILE *out, const cr_bindings *bindings, int32_t mechanism, nmodl_entry entry,
                         const char *adds_currents)
{
    const cr_binding *binding = &bindings->of[mechanism];
    cr_fusion fusion = entry == NMODL_CURRENTS ? cr_fusion_of(bindings, mechanism) : CR_UNFUSED;
    nmodl_demands own = binding->code.entries[entry].demands;
    nmodl_demands fused = fusion ? binding->code.entries[NMODL_STATES].demands : own;
    const visit self = {out, binding, mechanism, joined(own.loads, fused.loads), adds_currents};
    nmodl_accesses all = joined(joined(self.loads, joined(own.last_loads, fused.last_loads)),
                                joined(own.stores, fused.stores));
    fprintf(out, "    double columns[%d], replica_shared[%d], ions[%d];\n", length_for(all.columns),
            length_for(all.replica_shared_columns), NMODL_ION_COLUMNS * binding->info->ion_count + 1);
    write_copies(out, self.loads, LOAD, "    ");
    fputs("    cr_hold(frame, &self, columns, replica_shared, ions);\n", out);
    if (fusion == CR_STATES_LATE)
        write_entry(&self, NMODL_STATES, "if (self.context->states_due) ", "self.context->states_t");
    write_entry(&self, entry, fusion == CR_STATES_LATE ? "if (!cr_only_states(self.context)) " : "",
                "frame->first.t");
    if (fusion == CR_STATES_EARLY)
        write_entry(&self, NMODL_STATES, "", "frame->first.t + .5 * self.dt");
}
