/* The last pass of nmodl_parse. From the resolved module it fills nmodl_info: variables, ions, pointers,
 * NEURON's dparam slots, and what the mechanism does with events. */
#include "nmodl_out/core/writer.h"

#include <string.h>

enum { UNBOUNDED = 1 << 20 };

static unsigned ion_bits(const nm_list *names)
{
    unsigned bits = 0;
    for (int k = 0; k < names->count; k++)
        bits |= 1U << ((const nm_symbol *)names->items[k])->ion_column;
    return bits;
}

static void describe_ions(nmodl_module *module)
{
    if (module->ions.count && module->info.kind == NMODL_ARTIFICIAL)
        nm_fail(&module->context, NMODL_INVALID, (nm_position){0},
                "an ARTIFICIAL_CELL has no ions; make it a POINT_PROCESS");
    nmodl_ion *ions = NM_NEW(&module->context, nmodl_ion, module->ions.count);
    for (int k = 0; k < module->ions.count; k++) {
        const nm_ion *ion = module->ions.items[k];
        ions[k] = (nmodl_ion){ion->name, ion_bits(&ion->reads), ion_bits(&ion->writes)};
    }
    module->info.ions = ions;
    module->info.ion_count = module->ions.count;
}

static void describe_variables(nmodl_module *module)
{
    int count = module->variables.count;
    nmodl_variable *variables = NM_NEW(&module->context, nmodl_variable, count);
    long values = 0;
    for (int k = 0; k < count; k++) {
        variables[k] = *(const nmodl_variable *)module->variable_info.items[k];
        values += variables[k].length;
        if (values > NM_MAX_VALUES)
            nm_fail(&module->context, NMODL_UNSUPPORTED, ((const nm_symbol *)module->variables.items[k])->at,
                    "the arrays have more than %d elements together; shorten them", NM_MAX_VALUES);
    }
    module->info.variables = variables;
    module->info.variable_count = count;
}

static void describe_pointers(nmodl_module *module, const nm_reach *reach)
{
    nmodl_pointer *pointers = module->pointer_info;
    for (int k = 0; k < module->pointers.count; k++) {
        const nm_symbol *symbol = module->pointers.items[k];
        bool used = reach->reads[symbol->id] || reach->writes[symbol->id];
        pointers[k] =
            (nmodl_pointer){.name = symbol->name,
                            .opaque = pointers[k].opaque || (symbol->flags & NM_BBCOREPOINTER && !used),
                            .read = reach->reads[symbol->id],
                            .written = reach->writes[symbol->id]};
    }
    module->info.pointers = pointers;
    module->info.pointer_count = module->pointers.count;
}

static const nm_node *compartment_before(const nmodl_module *module, int end, const nm_symbol *state)
{
    for (int k = 0; k < end; k++) {
        const nm_node *node = module->kinetic_extras.items[k];
        if (node->kind == ND_COMPARTMENT && nm_find(&node->names, state) >= 0)
            return node;
    }
    return NULL;
}

/* Lists each element of a diffusing STATE as a node: `a` is the LONGITUDINAL_DIFFUSION statement, `b` its
 * COMPARTMENT and `number` the element. */
static void add_diffusing(nmodl_module *module, int statement, nm_symbol *state)
{
    nm_node *diffusion = module->kinetic_extras.items[statement];
    nm_node *compartment = (nm_node *)compartment_before(module, statement, state);
    if (!(state->flags & NM_STATE) || state->kind != SY_VARIABLE || !compartment)
        nm_fail(&module->context, NMODL_INVALID, diffusion->at,
                "%s must be a STATE that an earlier COMPARTMENT statement names", state->name);
    for (int element = 0; element == 0 || element < state->length; element++) {
        if (module->diffusions.count == NM_MAX_UNKNOWNS)
            nm_fail(&module->context, NMODL_UNSUPPORTED, diffusion->at, "more than %d states diffuse",
                    NM_MAX_UNKNOWNS);
        nm_node *node = nm_new_node(&module->context, ND_DIFFUSION, diffusion->at, diffusion, compartment);
        node->symbol = state;
        node->number = element;
        nm_push(&module->context, &module->diffusions, node);
    }
}

static void describe_diffusion(nmodl_module *module)
{
    for (int k = 0; k < module->kinetic_extras.count; k++) {
        const nm_node *node = module->kinetic_extras.items[k];
        for (int name = 0; node->kind == ND_DIFFUSION && name < node->names.count; name++)
            add_diffusing(module, k, node->names.items[name]);
    }
    nmodl_diffusing *diffusing = NM_NEW(&module->context, nmodl_diffusing, module->diffusions.count);
    for (int k = 0; k < module->diffusions.count; k++) {
        const nm_node *node = module->diffusions.items[k];
        const nm_symbol *state = node->symbol;
        diffusing[k] = (nmodl_diffusing){state->index, node->number,
                                         nm_is_concentration(state) ? state->ion : -1, state->ion_column};
    }
    module->info.diffusing = diffusing;
    module->info.diffusing_count = module->diffusions.count;
}

/* Appends `times` equal slots and returns the new count. With `slots` NULL it only counts. */
static int add_slots(nmodl_slot *slots, int count, nmodl_slot_kind kind, int index, int times)
{
    for (int k = 0; slots && k < times; k++)
        slots[count + k] = (nmodl_slot){kind, index};
    return count + times;
}

static int add_ion_slots(const nmodl_module *module, nmodl_slot *slots, int count, int k)
{
    const nm_ion *ion = module->ions.items[k];
    const nmodl_ion *bits = &module->info.ions[k];
    const unsigned both = NMODL_INNER | NMODL_OUTER;
    unsigned concentrations = (bits->reads | bits->writes) & both;
    int values =
        ion->reads.count + (concentrations && concentrations != both); /* nocmodl adds the other side */
    for (int w = 0; w < ion->writes.count; w++)
        values += nm_find(&ion->reads, ion->writes.items[w]) < 0;
    bool writes_current = bits->writes & NMODL_CURRENT, writes_concentration = bits->writes & both;
    count = add_slots(slots, count, NMODL_SLOT_ION, k, values + writes_current + writes_concentration);
    count = add_slots(slots, count, NMODL_SLOT_ION_STYLE, k, writes_concentration);
    return add_slots(slots, count, NMODL_SLOT_ION, k, !writes_current && module->diffusions.count);
}

static int list_slots(const nmodl_module *module, nmodl_slot *slots)
{
    const nmodl_info *info = &module->info;
    bool is_point = info->kind == NMODL_POINT || info->kind == NMODL_ARTIFICIAL;
    int count = add_slots(slots, 0, NMODL_SLOT_AREA, 0, is_point);
    count = add_slots(slots, count, NMODL_SLOT_SELF, 0, is_point);
    for (int k = 0; k < info->ion_count; k++)
        count = add_ion_slots(module, slots, count, k);
    for (int k = 0; k < info->pointer_count; k++)
        count = add_slots(slots, count, NMODL_SLOT_POINTER, k, 1);
    for (int k = 0; k < module->randoms.count; k++)
        count = add_slots(slots, count, NMODL_SLOT_RANDOM, ((nm_symbol *)module->randoms.items[k])->index, 1);
    count = add_slots(slots, count, NMODL_SLOT_DIAM, 0, nm_lookup(module, "diam", 4) != NULL);
    count = add_slots(slots, count, NMODL_SLOT_AREA, 0, nm_lookup(module, "area", 4) != NULL);
    count = add_slots(slots, count, NMODL_SLOT_NET_SEND, 0, nm_file_calls(module, BI_NET_SEND));
    for (int k = -1; info->watch_count && k < info->watch_count; k++)
        count = add_slots(slots, count, NMODL_SLOT_WATCH, k, 1);
    return add_slots(slots, count, NMODL_SLOT_FOR_NETCONS, 0, info->visits_connections);
}

/* The most events that a statement can send. Calls are not followed, because lowering refuses sends outside
 * INITIAL and NET_RECEIVE. */
static int max_sends(const nm_node *node)
{
    if (!node)
        return 0;
    if (node->kind == ND_IF) {
        int then = max_sends(node->b), otherwise = max_sends(node->c);
        return then > otherwise ? then : otherwise;
    }
    const nm_builtin *builtin = node->kind == ND_CALL ? nm_builtin_of(node) : NULL;
    int sends = builtin && builtin->kind >= BI_NET_SEND && builtin->kind <= BI_NET_EVENT;
    for (int k = 0; k < nm_child_count(node) && sends < UNBOUNDED; k++)
        sends += max_sends(nm_child(node, k));
    bool repeats = node->kind == ND_WHILE || node->kind == ND_FROM || node->kind == ND_FOR_NETCONS;
    return sends && repeats ? UNBOUNDED : sends;
}

static bool names_weight(const nm_list *symbols)
{
    for (int k = 0; k < symbols->count; k++)
        if (((const nm_symbol *)symbols->items[k])->kind == SY_WEIGHT)
            return true;
    return false;
}

static bool requires_zero(const nm_node *condition, const nm_symbol *flag)
{
    if (condition->kind == ND_AND)
        return requires_zero(condition->a, flag);
    return condition->kind == ND_EQUAL && condition->a->kind == ND_VARIABLE && condition->a->symbol == flag &&
           condition->b->kind == ND_NUMBER && condition->b->value == 0.0;
}

/* Whether a statement may read a weight when `flag` is not 0, which is in a self event. With `flag` NULL,
 * whether it may read one at all. */
static bool reads_weight_if_flagged(const nm_node *node, const nm_symbol *flag)
{
    if (!node)
        return false;
    if (node->kind == ND_IF && flag && requires_zero(node->a, flag))
        return reads_weight_if_flagged(node->c, flag);
    for (int k = 0; k < nm_child_count(node); k++)
        if (reads_weight_if_flagged(nm_child(node, k), flag))
            return true;
    return node->verbatim ? names_weight(&node->verbatim->reads)
                          : node->kind == ND_VARIABLE && node->symbol->kind == SY_WEIGHT;
}

static bool sends_only_flagged(const nm_node *node)
{
    if (!node)
        return true;
    for (int k = 0; k < nm_child_count(node); k++)
        if (!sends_only_flagged(nm_child(node, k)))
            return false;
    const nm_builtin *builtin = node->kind == ND_CALL ? nm_builtin_of(node) : NULL;
    if (!builtin || builtin->kind != BI_NET_SEND || node->items.count != 2)
        return !node->verbatim || !node->verbatim->sends;
    const nm_node *flag = node->items.items[1];
    return flag->kind == ND_NUMBER && flag->value != 0.0;
}

static bool keeps_weights(const nmodl_module *module, const nm_reach *reach)
{
    for (int k = 0; k < module->symbols.count; k++)
        if (((const nm_symbol *)module->symbols.items[k])->kind == SY_WEIGHT && reach->writes[k])
            return true;
    if (module->info.visits_connections || !module->info.sends_self)
        return module->info.visits_connections;
    const nm_symbol *flag = module->receive->parameters.items[0];
    bool flag_tells = !reach->writes[flag->id] && sends_only_flagged(module->receive->body);
    return reads_weight_if_flagged(module->receive->body, flag_tells ? flag : NULL);
}

static void describe_events(nmodl_module *module, const nm_reach *reach)
{
    nmodl_info *info = &module->info;
    info->watch_count = module->watches.count;
    info->sends_self |= (reach->builtins >> BI_NET_SEND & 1) != 0;
    info->moves_self = reach->builtins >> BI_NET_MOVE & 1;
    info->fires = reach->builtins >> BI_NET_EVENT & 1;
    int sends = 0;
    for (int k = 0; k < module->functions.count && sends < UNBOUNDED; k++)
        sends += max_sends(((const nm_function *)module->functions.items[k])->body);
    if (info->max_sends == 0)
        info->max_sends = sends < UNBOUNDED ? sends : -1;
    if (module->receive && (info->kind == NMODL_DENSITY || info->kind == NMODL_NOTHING))
        nm_fail(&module->context, NMODL_INVALID, module->receive->at,
                "only a POINT_PROCESS or an ARTIFICIAL_CELL can have a NET_RECEIVE block");
    if (info->sends_self && !module->receive)
        nm_fail(&module->context, NMODL_INVALID, (nm_position){0}, "net_send needs a NET_RECEIVE block");
    info->keeps_weights = keeps_weights(module, reach);
}

static bool solves_without_threads(const nmodl_module *module, const nm_node *node)
{
    if (!node)
        return false;
    for (int k = 0; k < nm_child_count(node); k++)
        if (solves_without_threads(module, nm_child(node, k)))
            return true;
    const nm_function *block = node->kind == ND_SOLVE ? node->symbol->function : NULL;
    if (!block)
        return false;
    bool explicit_step =
        node->text && nm_find(&module->step_solves, node) >= 0 &&
        (strcmp(node->text, "runge") == 0 || (strcmp(node->text, "euler") == 0 && block->kind == FN_KINETIC));
    return explicit_step || block->kind == FN_LINEAR || block->kind == FN_NONLINEAR;
}

/* Whether nocmodl finds the file thread safe. The parser has already cleared module->vectorized for VERBATIM,
 * POINTER and EXTERNAL. */
static bool is_vectorized(const nmodl_module *module)
{
    bool safe = module->vectorized;
    for (int k = 0; k < module->step_solves.count; k++)
        safe &= !solves_without_threads(module, module->step_solves.items[k]);
    for (int k = 0; k < module->functions.count; k++)
        safe &= !solves_without_threads(module, ((const nm_function *)module->functions.items[k])->body);
    bool assigns_global = false;
    for (int k = 0; k < module->variables.count; k++)
        assigns_global |= (((const nm_symbol *)module->variables.items[k])->flags &
                           (NM_GLOBAL | NM_TARGET | NM_PROTECTED)) == (NM_GLOBAL | NM_TARGET);
    if (module->info.kind == NMODL_NOTHING ||
        (module->info.kind == NMODL_ARTIFICIAL && module->file_locals.count))
        return false;
    for (int k = 0; k < module->functions.count; k++) {
        const nm_function *function = module->functions.items[k];
        safe &= function == module->receive || !nm_calls_builtin(function->body, BI_DISCONTINUITY);
    }
    return safe && (module->declared_threadsafe || (!assigns_global && !nm_file_calls(module, BI_SCOP) &&
                                                    !nm_file_calls(module, BI_IGNORED)));
}

static bool has_block(const nmodl_module *module, nm_function_kind kind)
{
    for (int k = 0; k < module->functions.count; k++)
        if (((const nm_function *)module->functions.items[k])->kind == kind)
            return true;
    return false;
}

static void describe_verbatim(nmodl_module *module, nm_reach *reach)
{
    for (int k = 0; k < module->functions.count; k++)
        ((nm_function *)module->functions.items[k])->reached = reach->calls[k];
    nm_verbatim_describe(module);
    if (module->has_opaque_io)
        nm_reach_verbatim(reach, &module->opaque_io);
    module->info.runs_verbatim = reach->verbatims.count > 0 || (reach->undeclared && module->verbatims.count);
    for (int k = 0; k < reach->verbatims.count; k++) {
        if (((const nm_verbatim *)reach->verbatims.items[k])->sends) {
            module->info.sends_self = true;
            module->info.max_sends = -1;
        }
    }
}

static bool sets_global(nmodl_module *module, const nm_function *tabled)
{
    nm_reach inside = nm_reach_begin(module, &module->context),
             outside = nm_reach_begin(module, &module->context);
    nm_reach_function(&inside, tabled);
    outside.calls[tabled->id] = true;
    nm_reach_steps(&outside);
    nm_reach_initialisation(&outside);
    for (int k = 0; k < module->variables.count; k++) {
        const nm_symbol *symbol = module->variables.items[k];
        if (inside.writes[symbol->id] && outside.reads[symbol->id] &&
            nm_find(&tabled->table->names, symbol) < 0 && module->info.variables[k].scope != NMODL_FIELD)
            return true;
    }
    return false;
}

static void describe_tables(nmodl_module *module)
{
    for (int k = 0; k < module->functions.count; k++) {
        const nm_function *function = module->functions.items[k];
        if (!function->table || !function->table->filled)
            continue;
        nmodl_table *table = (nmodl_table *)module->info.variables[function->table->filled->index].table;
        table->sets_global = sets_global(module, function);
        for (int d = 0; d < function->table->depends.count; d++) {
            const nm_symbol *depend = function->table->depends.items[d];
            table->follows_cell |= depend == module->v || depend->ion >= 0 || depend->kind == SY_INPUT;
        }
    }
}

void nm_describe(nmodl_module *module)
{
    nmodl_info *info = &module->info;
    nm_reach reach = nm_reach_begin(module, &module->context);
    nm_reach_steps(&reach);
    nm_reach_initialisation(&reach);
    describe_verbatim(module, &reach);
    if (reach.builtins >> BI_SCOP & 1) {
        module->scop_stream = nm_add_variable(module, "_scop_stream", NMODL_SCOP_STREAM, NM_STREAM_LENGTH);
        module->scop_stream->flags |= NM_RANDOM;
    }

    describe_variables(module);
    describe_tables(module);
    describe_ions(module);
    describe_pointers(module, &reach);
    describe_diffusion(module);
    describe_events(module, &reach);
    const nm_symbol *diam = nm_lookup(module, "diam", 4);
    info->uses_diam = diam && reach.reads[diam->id];
    nmodl_slot *slots = NM_NEW(&module->context, nmodl_slot, list_slots(module, NULL));
    info->slot_count = list_slots(module, slots);
    info->slots = slots;
    module->vectorized = is_vectorized(module);
    info->trailing_field_count =
        module->vectorized + has_block(module, FN_BREAKPOINT) + (module->receive != NULL);
}
