/* Finds what an entry asks of a device: its operations, and what it loads and stores. It reads the lvalues
 * that will be printed, so that the two cannot disagree. */
#include "nmodl_out/optimise/graph.h"

#include <stdlib.h>
#include <string.h>

enum { ACCESS_COST = 4, DIVISION_COST = 8, PLAIN_COST = 200 /* a guess for code with branches and loops */ };

static const char *after(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

/* Adds a column whose index is a sum of numbers. False if it is not, or has no bit. */
static bool add_column(uint64_t *columns, const char *index)
{
    char *end = NULL;
    long column = strtol(index, &end, 10);
    if (after(end, " + "))
        column += strtol(after(end, " + "), &end, 10);
    if (strcmp(end, ")") != 0 || column >= NMODL_LISTED_COLUMNS)
        return false;
    *columns |= (uint64_t)1 << column;
    return true;
}

static bool add_ion(nmodl_accesses *accesses, const char *arguments)
{
    static const char *const columns[NMODL_ION_COLUMNS] = {", CR_EREV)", ", CR_INNER)", ", CR_OUTER)",
                                                           ", CR_CURRENT)"};
    char *end = NULL;
    long ion = strtol(arguments, &end, 10);
    for (int k = 0; k < NMODL_ION_COLUMNS; k++) {
        if (strcmp(end, columns[k]) == 0) {
            accesses->ions |= (uint64_t)1 << (NMODL_ION_COLUMNS * ion + k);
            return true;
        }
    }
    return false;
}

/* False if the access is of a kind that nmodl_accesses cannot list. */
static bool add_access(nmodl_accesses *accesses, const char *lvalue)
{
    const char *rest = NULL;
    accesses->voltage |= strcmp(lvalue, "self->v") == 0;
    accesses->area |= strcmp(lvalue, "self->area") == 0;
    if ((rest = after(lvalue, "CR_COLUMN(self, ")) != NULL ||
        (rest = after(lvalue, "CR_LAST_COLUMN(self, ")) != NULL)
        return add_column(&accesses->columns, rest);
    if ((rest = after(lvalue, "CR_REPLICA_SHARED(self, ")) != NULL)
        return add_column(&accesses->replica_shared_columns, rest);
    if ((rest = after(lvalue, "CR_ION(self, ")) != NULL)
        return add_ion(accesses, rest);
    return after(lvalue, "self->") || after(lvalue, "out->") || strcmp(lvalue, "0.0") == 0;
}

int nm_own_cost(const nm_value *value)
{
    if (value->level <= NM_PER_RUN)
        return 0;
    if (value->spelling || value->kind == ND_TABLE)
        return ACCESS_COST;
    if (value->kind == ND_CALL)
        return ((const nm_builtin *)value->detail)->cost + 1;
    return value->kind == ND_DIVIDE || value->kind == ND_INTERPOLATED ? DIVISION_COST : 1;
}

/* Lists a form's stores and the loads that they need, and returns their cost. */
static int follow(nm_program *program, const nm_list *stores, nmodl_accesses *loaded, nmodl_accesses *stored,
                  bool *listed)
{
    const nm_list *values = &program->graph->values;
    int cost = ACCESS_COST * stores->count;
    bool *used = NM_NEW(program->context, bool, values->count);
    for (int k = 0; k < stores->count; k++) {
        const nm_store *store = stores->items[k];
        used[store->value->id] = true;
        *listed &= add_access(stored, store->target);
    }
    for (int id = values->count - 1; id >= 0; id--) {
        const nm_value *value = values->items[id];
        if (!used[id])
            continue;
        cost += nm_own_cost(value);
        if (value->spelling)
            *listed &= add_access(loaded, value->spelling);
        for (int k = 0; !value->spelling && k < value->count; k++)
            used[value->in[k]->id] = true;
    }
    return cost;
}

nmodl_demands nm_demands_of(nm_program *program, nmodl_entry which)
{
    const nm_graph_form *form = program->entries[which].graph_form;
    if (!form)
        return (nmodl_demands){.cost = PLAIN_COST};
    nmodl_demands all = {.listed = true};
    all.cost = follow(program, &form->stores, &all.loads, &all.stores, &all.listed);
    follow(program, &form->last_step, &all.last_loads, &all.last_stores, &all.listed);
    return all;
}
