/* Lists the memory that each entry reads and writes, with the adjoint of each double, and chooses what goes
 * on the tape: whatever an entry overwrites that some adjoint needs. */
#include "nmodl_out/adjoint/adjoint.h"

#include <string.h>

static void add_place(nm_program *program, nm_adjoint *adjoint, nm_place place)
{
    nm_push(program->context, &adjoint->places,
            memcpy(NM_NEW(program->context, nm_place, 1), &place, sizeof place));
}

static void check_length(nm_program *program, const nm_symbol *symbol)
{
    if (symbol->length > NM_MAX_TRACKED)
        nm_fail(program->context, NMODL_UNSUPPORTED, symbol->at,
                "the array %s lies on the path of the gradient, and has more than %d elements", symbol->name,
                NM_MAX_TRACKED);
}

/* Instances would have to share the adjoint of a GLOBAL. */
static void check_active(nm_program *program, const nm_symbol *symbol)
{
    check_length(program, symbol);
    if (nm_is_global(program->module, symbol->index) && !program->variables[symbol->index].use.per_instance)
        nm_fail(program->context, NMODL_UNSUPPORTED, symbol->at,
                "the GLOBAL %s carries the gradient from one block to another; make it RANGE", symbol->name);
}

static void add_variable(nm_program *program, nmodl_entry entry, nm_adjoint *adjoint, const nm_symbol *symbol)
{
    nm_context *context = program->context;
    unsigned access = program->entries[entry].access[symbol->index];
    nmodl_location location = program->code.locations[symbol->index];
    if (!access || location.storage == NMODL_NOWHERE ||
        program->module->info.variables[symbol->index].scope == NMODL_ADDRESS)
        return;
    if (location.active)
        check_active(program, symbol);
    bool defers = entry == NMODL_STATES && program->entries[NMODL_STATES_REST].body;
    bool loaded = access & NM_EXPOSED || !(access & NM_COMPLETE) || defers;
    int length = symbol->length > NM_MAX_TRACKED ? 0 : symbol->length;
    for (int element = 0; element == 0 || element < length; element++) {
        const char *value = nm_spell_location(program, symbol->index,
                                              element ? nm_format(context, "%d", element) : NULL, false);
        add_place(program, adjoint,
                  (nm_place){symbol, element, value, nm_format(context, "CR_ADJOINT_OF(adjoints, %s)", value),
                             .loaded = loaded && length == symbol->length, .input = loaded && location.active,
                             .output = access & NM_WRITTEN && location.active});
    }
}

/* Adds a value that is not the mechanism's own. */
static void add_outside(nm_program *program, nm_adjoint *adjoint, const nm_symbol *symbol)
{
    nm_context *context = program->context;
    const nm_activity *outside = program->activity;
    bool written = adjoint->assigned[symbol->id], active = true;
    nm_place place = {symbol, .loaded = true};
    if (symbol->kind == SY_ION) {
        active = outside->outside.ions[symbol->ion] >> symbol->ion_column & 1;
        place.value = nm_spell_ion(context, symbol);
        place.adjoint = nm_format(context, "adjoints->ions[%d][%s]", symbol->ion, nm_ion_column_name(symbol));
    } else if (symbol->kind == SY_POINTER) {
        place.value = nm_format(context, "*cr_target(self, %d, false)", symbol->index);
        place.adjoint = nm_format(context, "*cr_target(self, %d, true)", symbol->index);
    } else if (symbol->kind == SY_WEIGHT && !(symbol->flags & NM_CONNECTION)) {
        active = outside->outside.weights;
        place.value = nm_format(context, "*cr_weight(self, weights, %d, false)", symbol->index);
        place.adjoint = nm_format(context, "*cr_weight(self, weights, %d, true)", symbol->index);
    } else if (symbol->kind == SY_INPUT) {
        active = symbol == program->node_voltage ? outside->voltage : outside->outside.shape;
        place.value = nm_format(context, "self->%s", symbol->name);
        place.adjoint = nm_format(context, "adjoints->%s", symbol->name);
    } else if (symbol->kind == SY_OUTPUT) { /* a member of `out`, or the flag of an event */
        active = written && (symbol->ion < 0 || outside->outside.ions[symbol->ion] & NMODL_CURRENT);
        place.value = symbol->name;
        place.adjoint =
            written ? nm_format(context, "adjoints->out.%s", strchr(symbol->name, '>') + 1) : NULL;
        place.loaded = !written;
    } else {
        return;
    }
    place.input = active && place.loaded;
    place.output = active && written;
    add_place(program, adjoint, place);
}

/* If an entry only overwrites active values with inactive ones, it has no inputs. */
static void count_inputs(nm_program *program, nm_adjoint *adjoint)
{
    bool passes_on = false;
    for (int k = 0; k < adjoint->places.count; k++) {
        nm_place *place = adjoint->places.items[k];
        bool active = adjoint->active[place->symbol->id];
        place->output &= active || place->symbol->kind != SY_OUTPUT;
        adjoint->has_outputs |= place->output;
        passes_on |= place->output && active;
    }
    for (int k = 0; k < adjoint->places.count; k++) {
        nm_place *place = adjoint->places.items[k];
        place->input &= passes_on;
        adjoint->input_count += place->input;
    }
    if (adjoint->input_count && adjoint->obstacle)
        nm_refuse_obstacle(program, adjoint->obstacle);
}

static nm_adjoint *list_places(nm_program *program, nmodl_entry entry)
{
    nm_adjoint *adjoint = nm_trace_activity(program, entry, program->activity);
    for (int k = 0; k < program->symbols.count; k++) {
        const nm_symbol *symbol = program->symbols.items[k];
        if (symbol->kind == SY_VARIABLE)
            add_variable(program, entry, adjoint, symbol);
        else if (adjoint->named[k])
            add_outside(program, adjoint, symbol);
    }
    count_inputs(program, adjoint);
    return adjoint;
}

/* Whether an adjoint may read a variable: one of this mechanism's, or another's through a POINTER. */
static bool is_needed(const nm_program *program, int variable)
{
    bool needed = program->variables[variable].use.observed;
    for (const nm_entry *entry = program->entries; entry < program->entries + NMODL_ENTRY_COUNT; entry++)
        needed |= entry->adjoint && entry->adjoint->has_outputs && entry->access[variable] & NM_EXPOSED;
    return needed;
}

/* An ion's current is a sum that later mechanisms add to, so one that `currents` reads is taped as well. The
 * engine tapes the voltage, and the tape of `states` serves states_rest too. */
static bool is_taped(const nm_program *program, nmodl_entry which, const nm_symbol *symbol)
{
    const nm_entry *entry = &program->entries[which];
    if (which == NMODL_STATES_REST || symbol->kind == SY_OUTPUT || symbol->kind == SY_INPUT)
        return false;
    if (symbol->kind == SY_VARIABLE)
        return entry->access[symbol->index] & NM_WRITTEN && is_needed(program, symbol->index);
    return entry->adjoint->assigned[symbol->id] ||
           (symbol->kind == SY_ION && symbol->ion_column == NM_CURRENT && which == NMODL_CURRENTS);
}

static void choose_taped(nm_program *program, nmodl_entry which)
{
    const nm_list *places = &program->entries[which].adjoint->places;
    for (int k = 0; k < places->count; k++) {
        nm_place *place = places->items[k];
        place->taped = is_taped(program, which, place->symbol);
        if (place->taped)
            check_length(program, place->symbol);
    }
}

static void check_tables(nm_program *program)
{
    for (int k = 0; k < program->module->variables.count; k++) {
        const nm_symbol *symbol = program->module->variables.items[k];
        if (program->code.locations[k].fills_table && program->code.locations[k].active &&
            program->variables[k].invariant)
            nm_fail(program->context, NMODL_UNSUPPORTED, symbol->at,
                    "one TABLE is filled for all instances from %s, which lies on the path of the gradient; "
                    "set usetable to 0",
                    symbol->name);
    }
}

/* Whether the requested kind of run has an entry, and changes the state by it. Dual numbers run all of
 * `states`, and then nothing is left for the adjoint of states_rest. */
static bool takes_part(const nm_program *program, nmodl_entry entry)
{
    const nm_adjoint *of_states = program->entries[NMODL_STATES].adjoint;
    if (!program->entries[entry].body || entry < NMODL_BEFORE_INITIAL)
        return false;
    if (entry == NMODL_STATES_REST)
        return of_states && of_states->is_reversed;
    return entry <= NMODL_RECEIVE &&
           !(program->request->initial && (entry == NMODL_STATES || entry == NMODL_AFTER_SOLVE));
}

void nm_plan_adjoints(nm_program *program)
{
    nm_entry *entries = program->entries;
    check_tables(program);
    for (nmodl_entry entry = NMODL_PREPARE; entry < NMODL_ENTRY_COUNT; entry++) {
        if (!takes_part(program, entry))
            continue;
        entries[entry].adjoint = list_places(program, entry);
        entries[entry].adjoint->is_reversed = entries[entry].graph_form && nm_reverse_graph(program, entry);
    }
    for (nmodl_entry entry = NMODL_PREPARE; entry < NMODL_ENTRY_COUNT; entry++)
        if (entries[entry].adjoint)
            choose_taped(program, entry);
}
