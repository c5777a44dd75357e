/* Lowers TABLE and FUNCTION_TABLE to lookups, and builds the code in `prepare` that fills each TABLE.
 *
 * `prepare` copies the TABLE that NEURON has, even if a value outside its DEPENDs has changed since. If there
 * is none, or a DEPEND has changed, it fills one from the first instance, as NEURON does. Its layout in the
 * constants is
 *
 *     smallest argument, 1 / spacing, then for each point and each name: value, next point's value - value
 *
 * so that a lookup reads adjacent memory. Where NEURON would refill the table again and again, because
 * something that it DEPENDs on varies, each lookup computes the two points that it needs. */
#include "nmodl_out/lower/lower.h"

enum { MIN, SCALE, POINTS };

typedef struct {
    const nm_function *function;
    const nm_table *table;
    const nm_function *direct; /* computes the values */
    nm_list values;            /* ND_VARIABLE nodes */
    nm_node *argument;
    int offset;
} lookup;

static nm_node *table_entry(nm_lowering *self, const lookup *of, int column, nm_node *row)
{
    nm_node *node = nm_operation(self, ND_TABLE, row, NULL);
    node->number = of->offset + column;
    node->value = 2 * of->values.count;
    return node;
}

static void compute(nm_lowering *self, const lookup *of, nm_node *argument, nm_node *block)
{
    nm_node *call = nm_call(self, of->direct, argument);
    if (of->direct->result)
        nm_assign(self, block, nm_read(self, of->direct->result), call);
    else
        nm_add(self, block, call);
}

static nm_node *add_loop(nm_lowering *self, nm_node *block, int last)
{
    nm_node *loop =
        nm_add(self, block, nm_operation(self, ND_FROM, nm_number(self, 0), nm_number(self, last)));
    loop->symbol = nm_make_symbol(self, "row", SY_LOCAL);
    loop->symbol->flags |= NM_COUNTER;
    loop->c = nm_number(self, 1);
    loop->d = nm_block(self);
    return loop;
}

static nm_node *spacing(nm_lowering *self, const nm_table *table, nm_node *min, nm_node *block)
{
    nm_node *span = nm_operation(self, ND_SUBTRACT, nm_lower_expression(self, table->to), min);
    return nm_save(self, block, "spacing",
                   nm_operation(self, ND_DIVIDE, span, nm_number(self, table->intervals)));
}

static nm_node *computed_points(nm_lowering *self, const lookup *of)
{
    nm_node *block = nm_block(self);
    if (of->direct->result)
        nm_push(self->context, &block->names, of->direct->result);
    nm_node *x = nm_save(self, block, "x", nm_lower_expression(self, of->table->from));
    nm_node *dx = spacing(self, of->table, x, block);
    nm_assign(self, block, table_entry(self, of, MIN, NULL), x);
    nm_assign(self, block, table_entry(self, of, SCALE, NULL),
              nm_operation(self, ND_DIVIDE, nm_number(self, 1), dx));
    nm_node *points = add_loop(self, block, of->table->intervals);
    compute(self, of, x, points->d);
    for (int k = 0; k < of->values.count; k++)
        nm_assign(self, points->d, table_entry(self, of, POINTS + 2 * k, nm_read(self, points->symbol)),
                  of->values.items[k]);
    nm_update(self, points->d, x, ND_ADD, dx);
    return block;
}

static nm_node *copied_points(nm_lowering *self, const lookup *of)
{
    const nm_table *table = of->table;
    nm_node *block = nm_block(self);
    for (int k = MIN; k <= SCALE; k++)
        nm_assign(self, block, table_entry(self, of, k, NULL), nm_element(self, table->filled, k));
    nm_node *points = add_loop(self, block, table->intervals), *row = nm_read(self, points->symbol);
    for (int k = 0; k < of->values.count; k++) {
        int first = POINTS + table->depends.count + k * (table->intervals + 1);
        nm_node *value = nm_element(self, table->filled, first);
        value->a = nm_operation(self, ND_ADD, value->a, row);
        nm_assign(self, points->d, table_entry(self, of, POINTS + 2 * k, row), value);
    }
    return block;
}

static nm_node *filled_table_is_valid(nm_lowering *self, const nm_table *table)
{
    nm_node *valid =
        nm_operation(self, ND_NOT_EQUAL, nm_element(self, table->filled, SCALE), nm_number(self, 0));
    for (int k = 0; k < table->depends.count; k++) {
        nm_symbol *depend = table->depends.items[k];
        if (depend->kind != SY_UNDECLARED && !depend->length)
            valid = nm_operation(self, ND_AND, valid,
                                 nm_operation(self, ND_EQUAL, nm_element(self, table->filled, POINTS + k),
                                              nm_read(self, depend)));
    }
    return valid;
}

static nm_node *with_differences(nm_lowering *self, const lookup *of, nm_node *block)
{
    nm_node *differences = add_loop(self, block, of->table->intervals - 1);
    nm_node *row = nm_read(self, differences->symbol),
            *next = nm_operation(self, ND_ADD, row, nm_number(self, 1));
    for (int column = POINTS; column < POINTS + 2 * of->values.count; column += 2)
        nm_assign(self, differences->d, table_entry(self, of, column + 1, row),
                  nm_operation(self, ND_SUBTRACT, table_entry(self, of, column, next),
                               table_entry(self, of, column, row)));
    return block;
}

/* Adds the copying and filling of a TABLE to `prepare`. NEURON fills the TABLEs of a thread-safe file in the
 * text's order, so a TABLE that calls a later one sees its old contents, perhaps all zeros. In other files a
 * TABLE is brought up to date when it is called. */
static void fill(nm_lowering *self, const lookup *of)
{
    nm_add(self, self->table_copying, with_differences(self, of, copied_points(self, of)));
    nm_node *stale = nm_operation(self, ND_NOT, filled_table_is_valid(self, of->table), NULL);
    nm_node *refill = nm_operation(self, ND_IF, stale, with_differences(self, of, computed_points(self, of)));
    refill->number = of->function->id;
    nm_list *refills = &self->table_filling->items;
    nm_push(self->context, refills, refill);
    for (int k = refills->count - 1; self->module->vectorized && k > 0 &&
                                     ((const nm_node *)refills->items[k - 1])->number > refill->number;
         k--) {
        refills->items[k] = refills->items[k - 1];
        refills->items[k - 1] = refill;
    }
}

/* Finds the argument in the table. Returns its row, and in *fraction how far it lies towards the next. */
static nm_node *locate(nm_lowering *self, const lookup *of, nm_node *min, nm_node *scale, nm_node **fraction,
                       nm_node *block)
{
    nm_node *position =
        nm_operation(self, ND_MULTIPLY, scale, nm_operation(self, ND_SUBTRACT, of->argument, min));
    nm_node *bounds[] = {position, nm_number(self, of->table->intervals)};
    position = nm_save(self, block, "place", nm_call_builtin(self, "_table_clamp", 2, bounds));
    nm_node *row = nm_save(self, block, "row", nm_call_builtin(self, "_table_row", 1, &position));
    *fraction = nm_save(self, block, "fraction", nm_operation(self, ND_SUBTRACT, position, row));
    return row;
}

static nm_node *interpolate(nm_lowering *self, nm_node *value, nm_node *fraction, nm_node *difference)
{
    return nm_operation(self, ND_ADD, value, nm_operation(self, ND_MULTIPLY, fraction, difference));
}

static void look_up(nm_lowering *self, lookup *of, nm_node *block)
{
    long size = POINTS + 2L * of->values.count * (of->table->intervals + 1);
    if (size > NM_MAX_VALUES - self->program->table_size)
        nm_fail(self->context, NMODL_UNSUPPORTED, of->table->at,
                "the TABLEs have more than %d entries together", NM_MAX_VALUES);
    of->offset = self->program->table_size;
    self->program->table_size += (int)size;
    self->program->last_table_points = of->offset + POINTS;
    fill(self, of);

    nm_node *fraction;
    nm_node *row = locate(self, of, table_entry(self, of, MIN, NULL), table_entry(self, of, SCALE, NULL),
                          &fraction, block);
    for (int k = 0; k < of->values.count; k++)
        nm_assign(self, block, of->values.items[k],
                  interpolate(self, table_entry(self, of, POINTS + 2 * k, row), fraction,
                              table_entry(self, of, POINTS + 2 * k + 1, row)));
}

/* Saves the fields that a TABLE's block sets besides its values, and returns the statements that put them
 * back. NEURON sets them only in an instance that fills the TABLE. */
static nm_node *spare_unlisted(nm_lowering *self, const nm_table *table, const nm_reach *inside,
                               nm_node *block)
{
    nm_node *restoring = nm_block(self);
    for (int k = 0; k < self->module->variables.count; k++) {
        nm_symbol *symbol = self->module->variables.items[k];
        if (!inside->writes[symbol->id] || nm_is_global(self->module, k) ||
            nm_find(&table->names, symbol) >= 0)
            continue;
        for (int element = 0; element == 0 || element < symbol->length; element++)
            nm_assign(self, restoring, nm_element(self, symbol, element),
                      nm_save(self, block, "unlisted", nm_element(self, symbol, element)));
    }
    return restoring;
}

/* With `ends_at_last`, what the TABLE does not list is left as a filling leaves it: from the last point. */
static void compute_per_lookup(nm_lowering *self, const lookup *of, bool ends_at_last, nm_node *block)
{
    nm_node *min = nm_save(self, block, "least", nm_lower_expression(self, of->table->from));
    nm_node *dx = spacing(self, of->table, min, block), *fraction;
    nm_node *row =
        locate(self, of, min, nm_operation(self, ND_DIVIDE, nm_number(self, 1), dx), &fraction, block);
    nm_node *x =
        nm_save(self, block, "x", nm_call_builtin(self, "_table_point", 3, (nm_node *[]){min, dx, row}));
    nm_list below = {0};
    compute(self, of, x, block);
    for (int k = 0; k < of->values.count; k++)
        nm_push(self->context, &below, nm_save(self, block, "below", of->values.items[k]));
    nm_node *inside = nm_operation(self, ND_LESS, row, nm_number(self, of->table->intervals));
    compute(self, of, nm_select(self, inside, nm_operation(self, ND_ADD, x, dx), x), block);
    nm_list above = {0};
    for (int k = 0; k < of->values.count; k++)
        nm_push(self->context, &above, nm_save(self, block, "above", of->values.items[k]));
    nm_node *last[] = {min, dx, nm_number(self, of->table->intervals)};
    if (ends_at_last)
        compute(self, of, nm_call_builtin(self, "_table_point", 3, last), block);
    for (int k = 0; k < of->values.count; k++)
        nm_assign(self, block, of->values.items[k],
                  interpolate(self, below.items[k], fraction,
                              nm_operation(self, ND_SUBTRACT, above.items[k], below.items[k])));
}

/* Whether NEURON may find a DEPEND changed during the run. It checks those of a thread-safe file before a
 * step, on its first instance, and those of any other file at every call. */
static bool varies(nm_lowering *self, const nm_symbol *symbol, const nm_reach *inside)
{
    const nmodl_module *module = self->module;
    if (symbol->kind == SY_CONSTANT || symbol->kind == SY_UNDECLARED)
        return false;
    if (symbol == module->dt)
        return self->program->request->second_order && !module->vectorized && nm_halves_step(self);
    if (symbol->kind != SY_VARIABLE || symbol->ion >= 0 || symbol->flags & NM_STATE)
        return true;
    const nmodl_use *use = &self->program->variables[symbol->index].use;
    bool differs = module->info.variables[symbol->index].scope == NMODL_FIELD && !use->uniform;
    return use->driven || (differs && !module->vectorized) ||
           (self->changes.writes[symbol->id] && !inside->writes[symbol->id]);
}

static nm_node *host_entry(nm_lowering *self, int address, nm_node *row, int beyond)
{
    nm_node *node = nm_operation(self, ND_TABLE, row, NULL);
    node->number = 2 * address + beyond;
    return node;
}

/* Reads NEURON's own TABLE. In a file that is not thread safe a lookup may refill it, so there the caller
 * checks the DEPENDs beforehand, which must not change during the call. */
static void look_up_in_place(nm_lowering *self, const lookup *of, const nm_reach *inside, nm_node *block)
{
    const nmodl_module *module = self->module;
    for (int k = 0; !module->vectorized && k < of->table->depends.count; k++) {
        const nm_symbol *depend = of->table->depends.items[k];
        bool is_parameter = depend->kind == SY_VARIABLE && depend->ion < 0 && !(depend->flags & NM_STATE);
        if (is_parameter ? self->changes.writes[depend->id] : varies(self, depend, inside))
            nm_fail(self->context, NMODL_UNSUPPORTED, of->table->at, "this TABLE follows %s", depend->name);
    }
    int address = 0;
    for (int k = 0; k < of->table->filled->index; k++)
        if (module->info.variables[k].table)
            address += nmodl_table_addresses(module->info.variables[k].table);
    self->program->variables[of->table->filled->index].looked_up = true;

    nm_node *end = nm_number(self, of->table->intervals);
    nm_node *offset = nm_operation(self, ND_SUBTRACT, of->argument, host_entry(self, address + MIN, NULL, 0));
    nm_node *bounds[] = {nm_operation(self, ND_MULTIPLY, host_entry(self, address + SCALE, NULL, 0), offset),
                         end};
    nm_node *place = bounds[0] =
        nm_save(self, block, "place", nm_call_builtin(self, "_table_clamp", 2, bounds));
    bounds[1] = nm_number(self, of->table->intervals - 1);
    nm_node *row = nm_call_builtin(self, "_table_clamp", 2, bounds);
    row = nm_save(self, block, "row", nm_call_builtin(self, "_table_row", 1, &row));
    for (int k = 0; k < of->values.count; k++) {
        nm_node *below = host_entry(self, address + POINTS + k, row, 0);
        nm_node *above = host_entry(self, address + POINTS + k, row, 1);
        nm_node *value = interpolate(self, below, nm_operation(self, ND_SUBTRACT, place, row),
                                     nm_operation(self, ND_SUBTRACT, above, below));
        if (self->program->request->exact)
            value = nm_select(self, nm_operation(self, ND_EQUAL, place, end), above, value);
        nm_assign(self, block, of->values.items[k], value);
    }
}

/* Refuses a TABLE that is computed per lookup and calls a later TABLE: NEURON would use the later one's old
 * contents, which we do not have. */
static void refuse_later_tables(nm_lowering *self, const nm_function *function, const nm_reach *inside)
{
    const nm_list *functions = &self->module->functions;
    for (int k = function->id + 1; self->module->vectorized && k < functions->count; k++) {
        const nm_function *later = functions->items[k];
        if (later->table && inside->calls[k])
            nm_fail(self->context, NMODL_UNSUPPORTED, function->table->at,
                    "NEURON fills this TABLE before the one of %s, which it needs; move %s above %s",
                    later->name, later->name, function->name);
    }
}

/* Refuses a DEPEND that changes from step to step in a thread-safe file. NEURON would give all instances the
 * TABLE that suited the first, one step earlier. */
static void refuse_moving_depends(nm_lowering *self, const nm_table *table, const nm_reach *inside)
{
    nm_reach steps = nm_reach_begin(self->module, self->context);
    nm_reach_steps(&steps);
    for (int k = 0; self->module->vectorized && k < table->depends.count; k++) {
        const nm_symbol *depend = table->depends.items[k];
        bool of_ion =
            depend->ion >= 0 && (depend->ion_column == NM_INNER || depend->ion_column == NM_CURRENT);
        if (of_ion || depend == self->module->v || depend->flags & NM_STATE ||
            (steps.writes[depend->id] && !inside->writes[depend->id]))
            nm_fail(
                self->context, NMODL_UNSUPPORTED, table->at,
                "this TABLE DEPENDs on %s, which NEURON takes from the first instance and the step before; "
                "set usetable to 0, or remove the TABLE",
                depend->name);
    }
}

/* Whether the steps read a variable only by way of TABLEs that DEPEND on it. */
static bool is_only_tabled(nm_lowering *self, const nm_symbol *symbol)
{
    const nm_list *functions = &self->module->functions;
    nm_reach outside = nm_reach_begin(self->module, self->context);
    for (int k = 0; k < functions->count; k++) {
        const nm_function *function = functions->items[k];
        outside.calls[function->id] = function->table && nm_find(&function->table->depends, symbol) >= 0;
    }
    nm_reach_steps(&outside);
    return !outside.reads[symbol->id];
}

/* A TABLE follows only a played GLOBAL that it DEPENDs on: in a thread-safe file at the next step, and in any
 * other at once. */
static void refuse_played_globals(nm_lowering *self, const nm_table *table, const nm_reach *inside)
{
    const nmodl_module *module = self->module;
    for (int k = 0; k < module->variables.count; k++) {
        nm_symbol *symbol = module->variables.items[k];
        const nmodl_use *use = &self->program->variables[k].use;
        bool depends = nm_find(&table->depends, symbol) >= 0;
        bool follows = !module->vectorized ? !use->lags : use->lags && is_only_tabled(self, symbol);
        if (use->per_instance && use->driven && (depends ? !follows : inside->reads[symbol->id]))
            nm_fail(self->context, NMODL_UNSUPPORTED, table->at,
                    "this TABLE lags behind %s, which is played; set usetable to 0", symbol->name);
    }
}

/* Looks at what a TABLE's block does besides computing its values, which NEURON does only when it fills the
 * TABLE. Refuses what would then depend on which instance came to fill it. Returns whether other code reads a
 * global that the block sets. */
static bool check_side_effects(nm_lowering *self, const nm_function *function, const nm_reach *inside)
{
    const nmodl_module *module = self->module;
    if (inside->builtins & (1U << BI_RANDOM | 1U << BI_SCOP))
        nm_fail(self->context, NMODL_UNSUPPORTED, function->table->at,
                "this TABLE draws random numbers, and is filled again during a run; set usetable to 0, or "
                "remove the TABLE");
    nm_reach outside = nm_reach_begin(module, self->context);
    outside.calls[function->id] = true;
    nm_reach_steps(&outside);
    bool sets_global = false;
    for (int k = 0; k < module->variables.count; k++) {
        const nm_symbol *symbol = module->variables.items[k];
        if (!inside->writes[symbol->id] || nm_find(&function->table->names, symbol) >= 0 ||
            !(outside.reads[symbol->id] || self->program->variables[k].use.observed))
            continue;
        if (!nm_is_global(module, k))
            nm_fail(
                self->context, NMODL_UNSUPPORTED, function->table->at,
                "this TABLE does not list %s, which NEURON therefore sets only in an instance that fills it "
                "again; list it, or set usetable to 0",
                symbol->name);
        sets_global = true;
    }
    return sets_global;
}

/* Whether one filling serves all instances for the whole run. A file that is not thread safe first fills its
 * TABLEs during INITIAL, so they may see what INITIAL writes; any other fills them before. */
static bool can_be_filled_once(nm_lowering *self, const nm_function *function, const nm_reach *inside)
{
    const nmodl_module *module = self->module;
    nm_spend(self->context, module->symbols.count, function->at);
    for (int k = 0; k < function->table->depends.count; k++)
        if (varies(self, function->table->depends.items[k], inside))
            return false;
    for (int k = 0; k < module->variables.count; k++) {
        int id = ((const nm_symbol *)module->variables.items[k])->id;
        bool comes_later = !module->vectorized && self->initial_changes.writes[id] && !inside->writes[id];
        if (inside->reads[id] && (comes_later || self->program->variables[k].use.per_instance))
            return false;
    }
    return true;
}

static void list_values(nm_lowering *self, const nm_function *function, lookup *of)
{
    if (function->result)
        nm_push(self->context, &of->values, nm_read(self, function->result));
    for (int k = 0; k < of->table->names.count; k++) {
        nm_symbol *symbol = of->table->names.items[k];
        if (symbol->kind != SY_VARIABLE || symbol->flags & NM_RANDOM)
            nm_fail(self->context, NMODL_INVALID, of->table->at, "%s is in a TABLE; declare it in ASSIGNED",
                    symbol->name);
        for (int element = 0; element == 0 || element < symbol->length; element++)
            nm_push(self->context, &of->values, nm_element(self, symbol, element));
    }
}

void nm_lower_table(nm_lowering *self, const nm_function *function, nm_function *routine)
{
    nm_symbol *usetable = self->module->usetable;
    if (usetable->kind != SY_VARIABLE || usetable->length)
        nm_fail(self->context, NMODL_INVALID, usetable->at,
                "usetable is the switch of the TABLEs; rename this");
    const nmodl_use *use = &self->program->variables[usetable->index].use;
    nmodl_setting setting = use->driven || self->changes.writes[usetable->id] ? NMODL_UNKNOWN : use->setting;
    if (setting == NMODL_ZERO) {
        routine->body = nm_lower_body(self, function, NULL);
        return;
    }
    nm_function *direct =
        nm_make_routine(self, function, nm_format(self->context, "direct_%s", function->name));
    direct->body = nm_lower_body(self, function, NULL);
    self->at = function->table->at;
    lookup of = {.function = function, .table = function->table, .direct = direct};
    of.argument = nm_read(self, function->parameters.items[0]);
    list_values(self, function, &of);

    nm_node *tabled = nm_block(self), *computed = nm_block(self);
    nm_reach inside = nm_reach_begin(self->module, self->context);
    nm_reach_function(&inside, function);
    if (self->program->request->stands_for) {
        look_up_in_place(self, &of, &inside, tabled);
    } else if (can_be_filled_once(self, function, &inside)) {
        look_up(self, &of, tabled);
    } else {
        refuse_later_tables(self, function, &inside);
        refuse_moving_depends(self, function->table, &inside);
        refuse_played_globals(self, function->table, &inside);
        nm_node *restoring = spare_unlisted(self, function->table, &inside, tabled);
        compute_per_lookup(self, &of, check_side_effects(self, function, &inside), tabled);
        nm_add(self, tabled, restoring);
    }
    routine->body = tabled;
    if (setting == NMODL_UNKNOWN) {
        compute(self, &of, of.argument, computed);
        routine->body = nm_block(self);
        nm_add_if(self, routine->body, nm_read(self, usetable), tabled, computed);
    }
}

void nm_lower_function_table(nm_lowering *self, const nm_function *function, nm_function *routine)
{
    const nm_list *parameters = &function->parameters;
    if (!parameters->count)
        nm_fail(self->context, NMODL_INVALID, function->at, "a FUNCTION_TABLE needs at least one argument");
    routine->kind = FN_FUNCTION;
    routine->result = nm_make_symbol(self, "value", SY_LOCAL);
    routine->body = nm_block(self);
    if (self->program->variables[function->result->index].use.has_data && parameters->count <= 2 &&
        !self->program->request->activity) { /* a pure call, which vector code can make */
        nm_node *given[3] = {nm_read(self, function->result)};
        for (int k = 0; k < parameters->count; k++)
            given[1 + k] = nm_read(self, parameters->items[k]);
        const char *name = parameters->count == 1 ? "_curve" : "_surface";
        nm_assign(self, routine->body, nm_read(self, routine->result),
                  nm_call_builtin(self, name, 1 + parameters->count, given));
        return;
    }
    nm_node *arguments = nm_operation(self, ND_VARIABLE, NULL, NULL);
    arguments->symbol = nm_temporary(self, routine->body, "arguments", parameters->count);
    for (int k = 0; k < parameters->count; k++)
        nm_assign(self, routine->body, nm_element(self, arguments->symbol, k),
                  nm_read(self, parameters->items[k]));
    nm_node *given[] = {nm_read(self, function->result), nm_number(self, parameters->count), arguments};
    nm_assign(self, routine->body, nm_read(self, routine->result),
              nm_call_builtin(self, "_function_table", 3, given));
}
