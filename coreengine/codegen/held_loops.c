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
                fprintf(out, "%scopy->%s[%d] = 0;\n", indent, kinds[kind].member, k);
            else if (way == LOAD)
                fprintf(out, "%scopy->%s[%d] = *%s, %d);\n", indent, kinds[kind].member, k,
                        kinds[kind].address, k);
            else
                fprintf(out, "%s*%s, %d) = copy->%s[%d];\n", indent, kinds[kind].address, k,
                        kinds[kind].member, k);
        }
    }
}

static void write_last_copies(FILE *out, nmodl_accesses accesses, direction way)
{
    if (!accesses.columns && !accesses.replica_shared_columns && !accesses.ions)
        return;
    fputs("        if (self.is_last_step) {\n", out);
    write_copies(out, accesses, way, "            ");
    fputs("        }\n", out);
}

/* Prints one entry's block. `condition` is empty or an `if`. */
static void write_entry(FILE *out, const cr_binding *binding, int32_t m, nmodl_entry entry,
                        const char *condition, const char *time, const char *adds_currents)
{
    nmodl_demands demands = binding->code.entries[entry].demands;
    fprintf(out, "    %s{\n        self.t = %s;\n", condition, time);
    if (entry == NMODL_CURRENTS)
        fprintf(out, "        cr_currents out;\n        m%d_currents(&self, &out);\n", m);
    else
        fprintf(out, "        m%d_%s(&self);\n", m, nmodl_entry_name(entry));
    /* Next to the entry's own test for the last step, so that the compiler merges the two. */
    write_last_copies(out, demands.last_stores, STORE);
    write_copies(out, demands.stores, STORE, "        ");
    if (entry == NMODL_CURRENTS)
        fprintf(out, "        %s\n", adds_currents);
    fputs("    }\n", out);
}

static int length_for(uint64_t bits)
{
    return NMODL_LISTED_COLUMNS - __builtin_clzll(bits | 1);
}

static void write_head(FILE *out, int32_t m, const char *name, const char *function)
{
    fprintf(out,
            "\nCR_FUNCTION void run%d_%s_%s(const cr_frame *frame, cr_offset index, cr_offset node, "
            "run%d_%s_copy "
            "*copy)\n{\n",
            m, name, function, m, name);
}

void cr_write_held_visit(FILE *out, const cr_bindings *bindings, int32_t mechanism, nmodl_entry entry,
                         const char *adds_currents)
{
    const cr_binding *binding = &bindings->of[mechanism];
    const char *name = nmodl_entry_name(entry);
    cr_fusion fusion = entry == NMODL_CURRENTS ? cr_fusion_of(bindings, mechanism) : CR_UNFUSED;
    nmodl_demands own = binding->code.entries[entry].demands;
    nmodl_demands fused = fusion ? binding->code.entries[NMODL_STATES].demands : own;
    nmodl_accesses loads = joined(own.loads, fused.loads),
                   last_loads = joined(own.last_loads, fused.last_loads);
    nmodl_accesses stores =
        joined(joined(own.stores, own.last_stores), joined(fused.stores, fused.last_stores));
    nmodl_accesses all = joined(joined(loads, last_loads), stores);
    fprintf(out,
            "\ntypedef struct {\n    double columns[%d], replica_shared[%d], ions[%d];\n} run%d_%s_copy;\n",
            length_for(all.columns), length_for(all.replica_shared_columns),
            NMODL_ION_COLUMNS * binding->info->ion_count + 1, mechanism, name);

    fprintf(out, "enum { run%d_%s_loads = %d };\n", mechanism, name,
            __builtin_popcountll(loads.columns) + __builtin_popcountll(loads.replica_shared_columns) +
                __builtin_popcountll(loads.ions));

    write_head(out, mechanism, name, "load");
    write_copies(out, loads, LOAD, "    ");
    fputs("}\n", out);

    write_head(out, mechanism, name, "at");
    fputs("    cr_instance self;\n    cr_select(frame, index, node, &self);\n"
          "    cr_hold(frame, &self, copy->columns, copy->replica_shared, copy->ions);\n",
          out);
    /* Else what only a last step sets would keep its old value, and so a register, through all other loops.
     */
    write_copies(out, without(all, loads), CLEAR, "    ");
    write_last_copies(out, without(last_loads, loads), LOAD);
    if (fusion == CR_STATES_LATE)
        write_entry(out, binding, mechanism, NMODL_STATES, "if (self.context->states_due) ",
                    "self.context->states_t", NULL);
    write_entry(out, binding, mechanism, entry,
                fusion == CR_STATES_LATE ? "if (!cr_only_states(self.context)) " : "", "frame->first.t",
                adds_currents);
    if (fusion == CR_STATES_EARLY)
        write_entry(out, binding, mechanism, NMODL_STATES, "", "frame->first.t + .5 * self.dt", NULL);
    fputs("}\n", out);
}
