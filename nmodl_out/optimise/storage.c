/* Storage assignment: from the entries' accesses and the request's uses, it gives each variable a location.
 *
 * A field that nothing writes is a constant if all instances agree on it. A global that the code writes is
 *   scratch  if no entry reads it before writing it: it is stored only in the last step, to be copied out;
 *   uniform  if all instances write the same, and none reads what another has just written: each instance
 *            gets a copy, so that tiles need not keep pace with each other;
 *   carried  otherwise: there is one, and instances run in NEURON's order. */
#include "nmodl_out/core/program.h"

bool nm_is_step(nmodl_entry entry)
{
    return entry >= NMODL_BEFORE_BREAKPOINT && entry <= NMODL_BEFORE_STEP;
}

bool nm_is_global(const nmodl_module *module, int variable)
{
    nmodl_scope scope = module->info.variables[variable].scope;
    return scope != NMODL_FIELD && scope != NMODL_ADDRESS && scope != NMODL_SCOP_STREAM;
}

static bool is_initialising(nmodl_entry entry)
{
    return entry >= NMODL_BEFORE_INITIAL && entry <= NMODL_AFTER_INITIAL;
}

static bool runs_for_all(nmodl_entry entry)
{
    return nm_is_step(entry) || (is_initialising(entry) && entry != NMODL_RECEIVE_INITIAL);
}

static void summarise(nm_program *program, int index)
{
    nm_variable *variable = &program->variables[index];
    bool always_rewritten = false;
    variable->invariant = true;
    for (nmodl_entry entry = NMODL_PREPARE_INSTANCE; entry < NMODL_ENTRY_COUNT; entry++) {
        unsigned access = program->entries[entry].access[index];
        variable->access |= access;
        variable->invariant &= !(access & NM_WRITTEN) || is_initialising(entry);
        always_rewritten |= nm_is_step(entry) && access & NM_COMPLETE;
    }
    variable->last_step_only = always_rewritten && !(variable->access & NM_EXPOSED) &&
                               (!variable->use.observed || variable->use.after_last_steps) &&
                               !variable->use.driven;
}

static bool is_carried(const nm_program *program, int index)
{
    const nm_variable *variable = &program->variables[index];
    if (!nm_is_global(program->module, index) || !(variable->access & NM_WRITTEN))
        return false;
    bool from_outside = variable->use.observed || variable->use.driven;
    if ((from_outside && !variable->use.per_instance) || program->module->info.variables[index].is_external)
        return true;
    if (!(variable->access & NM_EXPOSED))
        return false;
    for (nmodl_entry entry = NMODL_PREPARE_INSTANCE; entry < NMODL_ENTRY_COUNT; entry++) {
        unsigned access = program->entries[entry].access[index];

        if (access & NM_WRITTEN && (access & (NM_EXPOSED | NM_VARYING) || !runs_for_all(entry)))
            return true;
    }
    return false;
}

static void mark_in_verbatim(nm_program *program, const nm_list *symbols)
{
    for (int k = 0; k < symbols->count; k++) {
        const nm_symbol *symbol = symbols->items[k];
        if (symbol->kind == SY_VARIABLE)
            program->variables[symbol->index].in_verbatim = true;
    }
}

/* Whether a variable is accessed at its location instead of in the frame. An array that VERBATIM code names
 * cannot be, since a column is not contiguous. A variable that a POINTER may alias must be. */
static bool stays_in_place(const nm_program *program, int index)
{
    const nmodl_module *module = program->module;
    const nm_symbol *symbol = module->variables.items[index];
    const nm_variable *variable = &program->variables[index];
    if (module->info.variables[index].scope == NMODL_ADDRESS || module->info.variables[index].table)
        return true;
    if (variable->in_verbatim && symbol->length)
        return false;
    bool aliased = module->pointers.count && (variable->use.observed || variable->use.driven);
    return aliased || symbol->length > NM_MAX_TRACKED ||
           (symbol->flags & NM_RANDOM && symbol != module->scop_stream);
}

/* Whether a scratch variable is copied out: hoc can see it, and the last step of a run gives it a value. */
static bool is_handed_back(const nm_program *program, int index)
{
    return program->variables[index].last_step_only &&
           program->module->info.variables[index].scope == NMODL_GLOBAL;
}

static nmodl_storage global_storage(const nm_program *program, int index, unsigned prepared)
{
    const nm_variable *variable = &program->variables[index];
    bool from_outside = variable->use.observed || variable->use.driven;
    if (program->module->info.variables[index].table) /* a GPU has little room for constants */
        return prepared ? NMODL_SHARED : NMODL_NOWHERE;
    if (variable->use.per_instance && from_outside && !is_carried(program, index))
        return NMODL_COLUMN;
    if (!(variable->access & NM_WRITTEN)) {
        if (variable->use.driven || (variable->in_place && prepared & NM_WRITTEN))
            return NMODL_SHARED;
        if (!variable->access && !(prepared & NM_EXPOSED) && !from_outside)
            return NMODL_NOWHERE;
        return variable->use.per_instance || variable->use.copies_differ ? NMODL_COLUMN : NMODL_CONSTANT;
    }
    if (!(variable->access & NM_EXPOSED) && !variable->in_place && !is_carried(program, index))
        return prepared & NM_EXPOSED || is_handed_back(program, index) ? NMODL_COLUMN : NMODL_NOWHERE;
    return program->code.carries_globals ? NMODL_SHARED : NMODL_COLUMN;
}

static nmodl_storage field_storage(const nm_program *program, int index, unsigned prepared)
{
    const nm_variable *variable = &program->variables[index];
    bool is_address = program->module->info.variables[index].scope == NMODL_ADDRESS;
    if (variable->access & NM_WRITTEN || variable->use.observed || variable->use.driven ||
        (variable->in_place && (prepared & NM_WRITTEN || (is_address && variable->in_verbatim))))
        return NMODL_COLUMN;
    if (!variable->access && !(prepared & NM_EXPOSED))
        return NMODL_NOWHERE;
    return variable->use.uniform          ? NMODL_CONSTANT
           : variable->use.replica_shared ? NMODL_REPLICA_SHARED
                                          : NMODL_COLUMN;
}

static bool is_always_rewritten(const nm_program *program, int index)
{
    bool in_steps = false;
    for (nmodl_entry entry = NMODL_PREPARE_INSTANCE; entry < NMODL_ENTRY_COUNT; entry++) {
        unsigned access = program->entries[entry].access[index];
        bool is_whole = access & NM_COMPLETE && runs_for_all(entry);
        if (access & NM_EXPOSED || (access & NM_WRITTEN && !is_whole && entry != NMODL_STATES_REST))
            return false;
        in_steps |= is_whole && nm_is_step(entry);
    }
    return in_steps;
}

static void assign_location(nm_program *program, int index)
{
    nmodl_code *code = &program->code;
    nm_variable *variable = &program->variables[index];
    unsigned prepared = program->entries[NMODL_PREPARE].access[index];
    bool is_global = nm_is_global(program->module, index);
    variable->in_place = stays_in_place(program, index);
    nmodl_storage storage =
        is_global ? global_storage(program, index, prepared) : field_storage(program, index, prepared);
    if (storage == NMODL_NOWHERE) {
        variable->in_place = false;
        return;
    }
    const nm_symbol *symbol = program->module->variables.items[index];
    variable->in_place |= /* a copy would cost more than the few elements that are read */
        storage == NMODL_CONSTANT && symbol->length && !variable->in_verbatim && !(prepared & NM_WRITTEN);
    int *count = storage == NMODL_COLUMN           ? &code->column_count
                 : storage == NMODL_REPLICA_SHARED ? &code->replica_shared_count
                 : storage == NMODL_CONSTANT       ? &code->constant_count
                                                   : &code->shared_count;
    bool written = variable->access & NM_WRITTEN || variable->use.driven ||
                   (is_global && storage == NMODL_CONSTANT && prepared & NM_WRITTEN);
    bool is_address = program->module->info.variables[index].scope == NMODL_ADDRESS;
    bool is_scratch = is_global && variable->access & NM_WRITTEN && !variable->in_place &&
                      !variable->use.observed && !((variable->access | prepared) & NM_EXPOSED) &&
                      !is_carried(program, index);
    code->locations[index] = (nmodl_location){storage,
                                              *count,
                                              !is_address && !is_scratch,
                                              written && !is_address,
                                              .complete = is_always_rewritten(program, index),
                                              .fills_table = (prepared & NM_EXPOSED) != 0};
    int copies = storage == NMODL_SHARED && variable->use.copies > 1 ? variable->use.copies : 1;
    if (copies > 1 && (long)copies * program->module->info.variables[index].length > NM_MAX_VALUES - *count)
        nm_fail(program->context, NMODL_UNSUPPORTED, symbol->at, "the threads' copies of %s are too large",
                symbol->name);
    *count += copies * program->module->info.variables[index].length;
    if (copies > 1 && code->thread_column < 0)
        code->thread_column = code->column_count++;
    if (storage == NMODL_SHARED)
        for (nmodl_entry entry = NMODL_PREPARE_INSTANCE; entry < NMODL_ENTRY_COUNT; entry++)
            program->entries[entry].ordered |= (program->entries[entry].access[index] & NM_WRITTEN) != 0;
}

/* In place the caller copies each variable to its location and back. A global that the code writes gets a
 * column, of which the last value written stands. */
static void assign_copied_location(nm_program *program, int index)
{
    nm_variable *variable = &program->variables[index];
    const nm_symbol *symbol = program->module->variables.items[index];
    nmodl_location *location = &program->code.locations[index];
    bool is_global = nm_is_global(program->module, index), written = variable->access & NM_WRITTEN;
    location->read = variable->looked_up;
    if (!variable->access)
        return;
    if (symbol->length > NM_MAX_TRACKED)
        nm_fail(program->context, NMODL_UNSUPPORTED, symbol->at, "%s has more than %d elements", symbol->name,
                NM_MAX_TRACKED);
    if (is_global && written && variable->access & NM_EXPOSED)
        nm_fail(program->context, NMODL_UNSUPPORTED, symbol->at, "%s carries values between instances",
                symbol->name);
    bool is_constant = is_global && !written;
    int *count = is_constant ? &program->code.constant_count : &program->code.column_count;
    *location = (nmodl_location){is_constant ? NMODL_CONSTANT : NMODL_COLUMN, *count,
                                 .read = (variable->access & NM_EXPOSED) != 0, .written = written,
                                 .complete = (variable->access & NM_COMPLETE) != 0};
    *count += program->module->info.variables[index].length;
    variable->in_place = is_constant && symbol->length;
}

void nm_assign_storage(nm_program *program)
{
    const nmodl_info *info = &program->module->info;
    program->code.locations = NM_NEW(program->context, nmodl_location, info->variable_count);
    program->code.thread_column = program->code.deferred_column = -1;
    for (int k = 0; k < program->verbatims.count; k++) {
        const nm_verbatim *code = program->verbatims.items[k];
        mark_in_verbatim(program, &code->reads);
        mark_in_verbatim(program, &code->writes);
    }
    for (int k = 0; k < info->variable_count; k++) {
        summarise(program, k);
        program->code.carries_globals |= is_carried(program, k);
    }
    for (int k = 0; k < info->variable_count; k++)
        (program->request->stands_for ? assign_copied_location : assign_location)(program, k);
    for (nmodl_entry entry = NMODL_PREPARE; entry < NMODL_ENTRY_COUNT;
         entry++) /* instances may share a node */
        program->entries[entry].ordered |= program->entries[entry].writes_ion && info->kind == NMODL_POINT;
}

const char *nm_spell_location(const nm_program *program, int variable, const char *element, bool preparing)
{
    const nmodl_location *location = &program->code.locations[variable];
    const char *index =
        nm_format(program->context, "%d%s%s", location->offset, element ? " + " : "", element ? element : "");
    if (location->storage == NMODL_COLUMN)
        return nm_format(program->context, "CR_COLUMN(self, %s)", index);
    if (location->storage == NMODL_REPLICA_SHARED)
        return nm_format(program->context, "CR_REPLICA_SHARED(self, %s)", index);
    if (location->storage == NMODL_SHARED && program->variables[variable].use.copies > 1)
        index = nm_format(program->context, "%s + %d * (int)CR_COLUMN(self, %d)", index,
                          program->module->info.variables[variable].length, program->code.thread_column);
    const char *array = location->storage == NMODL_SHARED ? "self->shared"
                        : preparing                       ? "constants"
                                                          : "self->constants";
    return nm_format(program->context, "%s[%s]", array, index);
}
