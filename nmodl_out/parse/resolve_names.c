/* Name resolution. From the parser's flags it decides the kind of each symbol, by nocmodl's rules, and lists
 * the variables in NEURON's order. */
#include "nmodl_out/core/ast.h"

#include <string.h>

enum { DECLARED = NM_PARAMETER | NM_ASSIGNED | NM_STATE, ANY_POINTER = NM_POINTER | NM_BBCOREPOINTER };

static nm_symbol *find(const nmodl_module *module, const char *name)
{
    return nm_lookup(module, name, strlen(name));
}

static nm_symbol *intern(nmodl_module *module, const char *name)
{
    return nm_intern(module, name, strlen(name), (nm_position){0});
}

static nmodl_variable *add_variable(nmodl_module *module, nm_symbol *symbol, nmodl_scope scope,
                                    const char *name)
{
    nmodl_variable *variable = NM_NEW(&module->context, nmodl_variable, 1);
    *variable = (nmodl_variable){.name = name, .scope = scope, .length = symbol->length ? symbol->length : 1};
    variable->is_state = symbol->flags & NM_STATE;
    variable->is_derivative = symbol->state != NULL;
    if (!symbol->length && (scope != NMODL_FIELD || symbol->flags & NM_PARAMETER))
        variable->initial = symbol->value;
    symbol->kind = SY_VARIABLE;
    symbol->index = module->variables.count;
    nm_push(&module->context, &module->variables, symbol);
    nm_push(&module->context, &module->variable_info, variable);
    return variable;
}

nm_symbol *nm_add_variable(nmodl_module *module, const char *name, nmodl_scope scope, int length)
{
    nm_symbol *symbol = nm_new_symbol(module, name, SY_VARIABLE, (nm_position){0});
    symbol->length = length;
    add_variable(module, symbol, scope, name);
    return symbol;
}

static bool is_ion_level(const nm_symbol *symbol)
{
    return symbol->ion >= 0 && symbol->ion_column != NM_CURRENT;
}

static bool is_named(const nm_symbol *symbol, const char *name)
{
    return strcmp(symbol->name, name) == 0;
}

/* Whether the name is one of NEURON's own variables, whatever the text declares. */
static bool is_special(const nm_symbol *symbol)
{
    return is_named(symbol, "v") || is_named(symbol, "t") || is_named(symbol, "dt") ||
           is_named(symbol, "celsius") || is_named(symbol, "diam") || is_named(symbol, "area");
}

static bool lives_elsewhere(const nm_symbol *symbol)
{
    return is_special(symbol) || symbol->flags & (NM_GLOBAL | NM_EXTERNAL | ANY_POINTER | NM_RANDOM);
}

/* A name that is both RANGE and GLOBAL, or RANGE and POINTER, has a field that the code does not use. */
static void add_field(nmodl_module *module, nm_symbol *symbol)
{
    if (lives_elsewhere(symbol) && !is_named(symbol, "dt"))
        nm_add_variable(module, symbol->name, NMODL_FIELD, symbol->length);
    else
        add_variable(module, symbol, NMODL_FIELD, symbol->name);
}

static unsigned range_group(const nm_symbol *symbol)
{
    if (is_ion_level(symbol) || is_named(symbol, "v"))
        return 0;
    if (symbol->flags & NM_STATE)
        return NM_STATE;
    if (!(symbol->flags & NM_RANGE))
        return 0;
    return symbol->flags & NM_PARAMETER ? NM_PARAMETER : NM_ASSIGNED;
}

static void add_neuron_fields(nmodl_module *module)
{
    static const unsigned groups[] = {NM_PARAMETER, NM_ASSIGNED, NM_STATE};
    const nm_list *declared = &module->declared;
    for (int group = 0; group < 3; group++)
        for (int k = 0; k < declared->count; k++)
            if (range_group(declared->items[k]) == groups[group])
                add_field(module, declared->items[k]);
    for (int k = 0; k < declared->count; k++) {
        nm_symbol *symbol = declared->items[k];
        bool per_instance = !(symbol->flags & NM_PARAMETER) || symbol->ion >= 0;
        if (!range_group(symbol) && !lives_elsewhere(symbol) && per_instance)
            add_field(module, symbol);
    }
    module->info.neuron_field_count = module->variables.count;
}

static void add_global(nmodl_module *module, nm_symbol *symbol)
{
    if (symbol->flags & NM_STATE)
        nm_fail(&module->context, NMODL_INVALID, symbol->at, "the STATE %s cannot be GLOBAL", symbol->name);
    const char *name = module->info.kind == NMODL_NOTHING
                           ? symbol->name
                           : nm_format(&module->context, "%s_%s", symbol->name, module->info.name);
    nmodl_variable *variable = add_variable(module, symbol, NMODL_GLOBAL, name);
    variable->is_switch = symbol == module->usetable;
    variable->per_thread = (symbol->flags & (NM_TARGET | NM_PROTECTED)) == NM_TARGET;
}

static void add_file_local(nmodl_module *module, nm_symbol *symbol)
{
    add_variable(module, symbol, NMODL_FILE_LOCAL,
                 nm_format(&module->context, "%s:%s", symbol->name, module->info.name));
}

static void resolve_special(nmodl_module *module, nm_symbol *symbol)
{
    if (is_named(symbol, "celsius")) {
        symbol->value = 6.3;
        add_variable(module, symbol, NMODL_GLOBAL, "celsius");
    } else if (is_named(symbol, "v") && module->info.kind == NMODL_ARTIFICIAL && symbol->flags & NM_USED) {
        symbol->value = 0.0;
        add_variable(module, symbol, NMODL_FIELD, "v");
    } else {
        symbol->kind = is_named(symbol, "diam") || is_named(symbol, "area") ? SY_INPUT : SY_COPY;
    }
    if (symbol->flags & NM_TARGET && !is_named(symbol, "v"))
        nm_fail(&module->context, NMODL_INVALID, symbol->at, "%s is NEURON's own and cannot be assigned",
                symbol->name);
    if (symbol->length)
        nm_fail(&module->context, NMODL_INVALID, symbol->at, "%s cannot be an array", symbol->name);
}

static void resolve_symbol(nmodl_module *module, nm_symbol *symbol)
{
    unsigned flags = symbol->flags;
    if (flags & ANY_POINTER) {
        symbol->kind = SY_POINTER;
        symbol->index = nm_find(&module->pointers, symbol);
    } else if (is_special(symbol) && !(flags & NM_GLOBAL && flags & DECLARED && !is_named(symbol, "v"))) {
        resolve_special(module, symbol);
    } else if (flags & NM_EXTERNAL) {
        add_variable(module, symbol, NMODL_GLOBAL, symbol->name)->is_external = true;
    } else if (flags & NM_GLOBAL || (flags & NM_PARAMETER && flags & NM_EXPLICIT)) {
        add_global(module, symbol);
    } else if (flags & (NM_PARAMETER | NM_CONSTANT | NM_DEFINE)) {
        symbol->kind = SY_CONSTANT;
        if (flags & NM_TARGET) /* a static double in nocmodl's code */
            add_file_local(module, symbol);
    } else if (symbol->ion >= 0) {
        add_variable(module, symbol, NMODL_FIELD, symbol->name);
    }
}

static void add_ion_values(nmodl_module *module, const nm_list *names)
{
    for (int k = 0; k < names->count; k++) {
        nm_symbol *symbol = names->items[k];
        if (symbol->flags & (NM_CONSTANT | NM_DEFINE | NM_RANDOM) || symbol->length)
            nm_fail(&module->context, NMODL_INVALID, symbol->at,
                    "%s belongs to an ion; declare it as a scalar in ASSIGNED", symbol->name);
        if (symbol->ion_value)
            continue;
        symbol->ion_value = nm_new_symbol(module, symbol->name, SY_ION, symbol->at);
        symbol->ion_value->ion = symbol->ion;
        symbol->ion_value->ion_column = symbol->ion_column;
    }
}

bool nm_calls_builtin(const nm_node *node, nm_builtin_kind kind)
{
    if (!node)
        return false;
    for (int k = 0; k < nm_child_count(node); k++)
        if (nm_calls_builtin(nm_child(node, k), kind))
            return true;
    const nm_builtin *builtin = node->kind == ND_CALL ? nm_builtin_of(node) : NULL;
    return builtin && builtin->kind == kind;
}

bool nm_file_calls(const nmodl_module *module, nm_builtin_kind kind)
{
    for (int k = 0; k < module->functions.count; k++)
        if (nm_calls_builtin(((const nm_function *)module->functions.items[k])->body, kind))
            return true;
    return false;
}

static void name_mechanism(nmodl_module *module)
{
    nmodl_info *info = &module->info;
    if (info->name && strcmp(info->name, "nothing") == 0)
        info->kind = NMODL_NOTHING;
    if (info->name && info->kind != NMODL_NOTHING)
        return;
    const char *path = module->context.path, *slash = strrchr(path, '/');
    const char *base = slash ? slash + 1 : path, *dot = strrchr(base, '.');
    info->name = nm_copy(&module->context, base, dot ? (size_t)(dot - base) : strlen(base));
}

/* Adds the names that a text may use without declaring them. */
static void imply_names(nmodl_module *module)
{
    module->v = intern(module, "v");
    module->t = intern(module, "t");
    module->dt = intern(module, "dt");
    module->celsius = nm_file_calls(module, BI_GHK) ? intern(module, "celsius") : find(module, "celsius");
    for (int k = 0; k < module->functions.count && !module->usetable; k++) {
        if (!((const nm_function *)module->functions.items[k])->table)
            continue;
        module->usetable = intern(module, "usetable");
        if (!(module->usetable->flags & DECLARED))
            module->usetable->value = 1.0;
        module->usetable->flags |= NM_GLOBAL | NM_PARAMETER;
    }
    nm_symbol *pi = find(module, "M_PI");
    if (pi && !(pi->flags & ~NM_USED)) {
        pi->flags |= NM_CONSTANT;
        pi->value = 3.14159265358979323846;
    }
}

static const char *const *names_of(nm_context *context, const nm_list *symbols)
{
    const char **names = NM_NEW(context, const char *, symbols->count);
    for (int k = 0; k < symbols->count; k++)
        names[k] = ((const nm_symbol *)symbols->items[k])->name;
    return names;
}

static void add_filled_table(nmodl_module *module, const nm_function *function)
{
    nm_context *context = &module->context;
    nm_table *table = function->table;
    nm_list values = table->names;
    if (function->result)
        nm_push(context, &values, function->result);
    int *lengths = NM_NEW(context, int, values.count);
    long size = 2 + table->depends.count;
    for (int k = 0; k < values.count; k++) {
        lengths[k] = ((const nm_symbol *)values.items[k])->length;
        size += (lengths[k] ? lengths[k] : 1) * (table->intervals + 1L);
    }
    if (size > NM_MAX_VALUES)
        nm_fail(context, NMODL_UNSUPPORTED, table->at, "this TABLE has more than %d entries", NM_MAX_VALUES);
    nmodl_table *described = NM_NEW(context, nmodl_table, 1);
    *described = (nmodl_table){.function = function->name,
                               .depends = names_of(context, &table->depends),
                               .names = names_of(context, &values),
                               .lengths = lengths,
                               .intervals = table->intervals,
                               .depend_count = table->depends.count,
                               .name_count = values.count};
    table->filled = nm_new_symbol(module, function->name, SY_VARIABLE, table->at);
    table->filled->length = (int)size;
    const char *name =
        nm_format(context, "TABLE_%s_%08x:%s", function->name, module->text_hash, module->info.name);
    add_variable(module, table->filled, NMODL_FILLED_TABLE, name)->table = described;
}

static void add_hidden_variables(nmodl_module *module)
{
    if (module->watches.count) {
        module->watch = nm_add_variable(module, "_watch", NMODL_FIELD, module->watches.count);
        module->watch_flag = nm_add_variable(module, "_watch_flag", NMODL_FIELD, module->watches.count);
    }
    for (int k = 0; k < module->functions.count; k++) {
        nm_function *function = module->functions.items[k];
        if (function->table)
            add_filled_table(module, function);
        if (function->kind != FN_FUNCTION_TABLE)
            continue;
        const char *name = nm_format(&module->context, "table_%s_%s", function->name, module->info.name);
        function->result = nm_new_symbol(module, function->name, SY_VARIABLE, function->at);
        function->result->value = -1.0;
        add_variable(module, function->result, NMODL_FUNCTION_TABLE, name)->argument_count =
            function->parameters.count;
    }
}

void nm_resolve_names(nmodl_module *module)
{
    name_mechanism(module);
    imply_names(module);
    for (int k = 0; k < module->ions.count; k++) {
        const nm_ion *ion = module->ions.items[k];
        add_ion_values(module, &ion->reads);
        add_ion_values(module, &ion->writes);
    }
    add_neuron_fields(module);
    for (int k = 0; k < module->randoms.count; k++) {
        nm_symbol *symbol = module->randoms.items[k];
        if (symbol->kind != SY_UNDECLARED || symbol->flags & ~(NM_RANDOM | NM_USED) || is_special(symbol))
            nm_fail(&module->context, NMODL_INVALID, symbol->at,
                    "the RANDOM variable %s can be neither declared again nor assigned", symbol->name);
        symbol->length = NM_STREAM_LENGTH;
        add_variable(module, symbol, NMODL_FIELD, symbol->name)->is_random = true;
        nm_symbol *block = nm_new_symbol(module, nm_format(&module->context, "_block_%s", symbol->name),
                                         SY_VARIABLE, symbol->at);
        block->length = NM_STREAM_LENGTH;
        block->flags = NM_RANDOM;
        add_variable(module, block, NMODL_FIELD, block->name)->is_block = true;
    }
    for (int k = 0; k < module->symbols.count; k++) {
        nm_symbol *symbol = module->symbols.items[k];
        if (symbol->flags & NM_FILE_LOCAL)
            add_file_local(module, symbol);
        else if (symbol->kind == SY_UNDECLARED)
            resolve_symbol(module, symbol);
    }
    add_hidden_variables(module);
    module->pointer_info = NM_NEW(&module->context, nmodl_pointer, module->pointers.count);
}
