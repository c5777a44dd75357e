/* Finds the costly functions of one argument in the graph forms, and replaces them with the polynomials of
 * mechanisms/interpolation.h. An argument is the voltage, the voltage shifted by a parameter, or a place in a
 * TABLE.
 *
 * What is replaced must not depend on what the model records, or on which fields it has equal in all
 * instances, since results would then differ between ranks. So a function reads no field, and the choice goes
 * only by what the mechanism itself needs. */
#include "nmodl_out/optimise/graph.h"

enum {
    /* In the units of nm_value.cost. */
    LOCATING_COST = 10,
    PAIR_COST = 12,
    COSTLY = 20, /* a function below this is never interpolated */

    MAX_INTERPOLATED = 32, /* a span of each lies on the stack */
    MAX_GUARDS = 96,
    MAX_TABLE_ROWS = 4000
};

typedef struct {
    nm_value *argument; /* that the value is a function of; NULL for a constant or for one of several */
    int cost;           /* of computing it from that argument, up to COSTLY */
    bool is_constant;   /* by the text, for all instances and the whole run */
    bool is_needed;     /* by the form as it is written */
    bool is_wanted;     /* by the cut that is being tried, or by the rewritten form */
    int function;       /* its place among those of the interpolation, from 1; or 0 */
    nm_value *stand_in;
} facts;

typedef struct {
    nm_graph *graph;
    nm_graph_form *form;
    facts *of; /* by id */
    int count;
} planner;

/* One way to interpolate. */
typedef struct {
    nm_value *argument;
    nm_list functions; /* nm_value */
    int saving;
} choice;

/* Whether it calls a function that is smooth wherever its first argument keeps clear of zero. */
static bool has_pole(const nm_value *value)
{
    return nm_calls(value, "log") || nm_calls(value, "log10") || nm_calls(value, "sqrt") ||
           nm_calls(value, "pow") || nm_calls(value, "fabs");
}

/* Whether it calls one that is smooth wherever its argument changes slowly. */
static bool grows(const nm_value *value)
{
    return nm_calls(value, "exp") || nm_calls(value, "expm1") || nm_calls(value, "sinh") ||
           nm_calls(value, "cosh") || nm_calls(value, "tanh");
}

static bool is_table_place(const nm_value *value)
{
    return nm_calls(value, "_table_clamp") && value->in[1]->number <= MAX_TABLE_ROWS;
}

static bool is_sum(const nm_value *value)
{
    return value->kind == ND_ADD || value->kind == ND_SUBTRACT;
}

static bool is_argument(const planner *self, const nm_value *value)
{
    for (int k = 0; is_sum(value) && k < 2; k++)
        if (value->in[k] == self->graph->voltage && value->in[1 - k]->invariant &&
            !self->of[value->in[1 - k]->id].is_constant)
            return true;
    return value == self->graph->voltage || (is_table_place(value) && value->state_dependent);
}

/* Whether the engine can tell where the operation is smooth. A piece lies within one row of its TABLE. */
static bool is_understood(const nm_value *value)
{
    if (value->kind != ND_CALL)
        return value->count && value->kind != ND_NEWTON;
    return has_pole(value) || grows(value) || nm_calls(value, "_exp_inverse") ||
           (nm_calls(value, "_table_row") && is_table_place(value->in[0]));
}

static void classify(planner *self, nm_value *value)
{
    facts *own = &self->of[value->id];
    own->is_constant = value->level <= NM_PER_RUN && !value->reads_field;
    if (is_argument(self, value))
        own->argument = value;
    if (own->argument || own->is_constant || !is_understood(value))
        return;
    nm_value *argument = NULL;
    int cost = nm_own_cost(value);
    for (int k = 0; k < value->count; k++) {
        const facts *in = &self->of[value->in[k]->id];
        if (in->is_constant)
            continue;
        if (!in->argument || (argument && in->argument != argument))
            return;
        argument = in->argument;
        cost += in->cost;
    }
    own->argument = argument;
    own->cost = cost < COSTLY ? cost : COSTLY;
}

static void want_stores(planner *self, const nm_list *stores, bool with_shown)
{
    for (int k = 0; k < stores->count; k++) {
        const nm_store *store = stores->items[k];
        self->of[store->value->id].is_wanted |= with_shown || !store->is_only_shown;
    }
}

static void want_nothing(planner *self)
{
    nm_spend(self->graph->context, self->count, (nm_position){0});
    for (int id = 0; id < self->count; id++)
        self->of[id].is_wanted = false;
}

static void want_inputs(planner *self, const nm_value *value)
{
    for (int k = 0; k < value->count; k++)
        self->of[value->in[k]->id].is_wanted = true;
}

static bool is_costly_function(const planner *self, const nm_value *value)
{
    return self->of[value->id].argument && self->of[value->id].cost >= COSTLY && !nm_is_comparison(value);
}

/* Whether it adds a constant. In 1 - exp(-dt / tau) that cancels most digits, which no polynomial could
 * follow. */
static bool is_offset(const planner *self, const nm_value *value)
{
    return is_sum(value) &&
           (self->of[value->in[0]->id].is_constant || self->of[value->in[1]->id].is_constant);
}

/* Follows the stores back to the functions to interpolate. That cut lies as late as it can, or else at the
 * calls: a KINETIC scheme makes many numbers of a few. Returns what a step then spends on the argument. */
static int cut(planner *self, bool at_calls, choice *out)
{
    int cost = LOCATING_COST;
    want_nothing(self);
    want_stores(self, &self->form->stores, false);
    for (int id = self->count - 1; id > out->argument->id; id--) {
        nm_value *value = self->graph->values.items[id];
        bool is_member = self->of[id].argument == out->argument;
        if (!self->of[id].is_wanted)
            continue;
        if (is_member && is_costly_function(self, value) &&
            (at_calls ? has_pole(value) || grows(value) : !is_offset(self, value))) {
            nm_push(self->graph->context, &out->functions, value);
            continue;
        }
        cost += is_member ? nm_own_cost(value) : 0;
        want_inputs(self, value);
    }
    return cost + (out->functions.count + 1) / 2 * PAIR_COST;
}

/* The argument and the cut that save the most. A choice must save a third of what it replaces. */
static choice choose(planner *self)
{
    int *written = NM_NEW(self->graph->context, int, self->count); /* by the id of an argument */
    for (int id = 0; id < self->count; id++)
        if (self->of[id].is_needed && self->of[id].argument && self->of[id].argument->id != id)
            written[self->of[id].argument->id] += nm_own_cost(self->graph->values.items[id]);
    choice best = {0};
    for (int id = 0; id < self->count; id++) {
        for (int at_calls = 0; at_calls < 2 && written[id] > LOCATING_COST + PAIR_COST; at_calls++) {
            choice one = {.argument = self->graph->values.items[id]};
            one.saving = written[id] - cut(self, at_calls, &one);
            if (one.saving > best.saving && 3 * one.saving >= written[id] &&
                one.functions.count <= MAX_INTERPOLATED)
                best = one;
        }
    }
    return best;
}

static nm_value *applied(planner *self, const char *function, nm_value *argument)
{
    return nm_applied(self->graph, nm_builtin_named(function), 1, &argument);
}

/* Lists what shows that a piece is smooth: all that must keep clear of zero, and all that must change slowly.
 * The first includes what only follows the functions, such as 1 - f, whose sign their last bits may decide.
 */
static void list_guards(planner *self, const nm_value *argument, nm_list *divisors, nm_list *exponents)
{
    for (int id = argument->id + 1; id < self->count && divisors->count + exponents->count <= MAX_GUARDS;
         id++) {
        nm_value *value = self->graph->values.items[id];
        const facts *own = &self->of[id];
        if (!own->is_needed)
            continue;
        nm_value *pole = value->kind == ND_DIVIDE ? value->in[1] : has_pole(value) ? value->in[0] : NULL;
        if (pole && self->of[pole->id].argument == argument)
            nm_push_once(self->graph->context, divisors, pole);
        if (own->argument != argument)
            continue;
        if (nm_is_comparison(value))
            nm_push_once(self->graph->context, divisors,
                         nm_arithmetic(self->graph, ND_SUBTRACT, value->in[0], value->in[1]));
        if (own->is_wanted && is_costly_function(self, value) && is_offset(self, value))
            nm_push_once(self->graph->context, divisors, value);
        if (grows(value))
            nm_push_once(self->graph->context, exponents, value->in[0]);
        if (nm_calls(value, "pow"))
            nm_push_once(self->graph->context, exponents,
                         nm_arithmetic(self->graph, ND_MULTIPLY, value->in[1],
                                       applied(self, "log", applied(self, "fabs", value->in[0]))));
    }
}

/* Follows stores back to the chosen functions, if there are any. With `with_shown`, those also take in the
 * costly ones that are only recorded or handed back: a script that takes its own steps has them stored at
 * each. */
static void want_form(planner *self, choice *chosen, bool with_shown)
{
    bool *was_wanted = NM_NEW(self->graph->context, bool, self->count);
    for (int id = 0; id < self->count; id++)
        was_wanted[id] = self->of[id].is_wanted;
    want_stores(self, &self->form->stores, with_shown);
    want_stores(self, &self->form->last_step, with_shown);
    for (int id = self->count - 1; id >= 0; id--) {
        nm_value *value = self->graph->values.items[id];
        facts *own = &self->of[id];
        if (!own->is_wanted || was_wanted[id])
            continue;
        if (chosen && with_shown && !own->function && own->argument == chosen->argument &&
            is_costly_function(self, value) && !is_offset(self, value) &&
            chosen->functions.count < MAX_INTERPOLATED) {
            nm_push(self->graph->context, &chosen->functions, value);
            own->function = chosen->functions.count;
        }
        if (chosen && own->function)
            self->of[chosen->argument->id].is_wanted = true;
        else
            want_inputs(self, value);
    }
}

static void find_needed(planner *self, bool with_shown)
{
    want_nothing(self);
    want_form(self, NULL, with_shown);
    for (int id = 0; id < self->count; id++)
        self->of[id].is_needed = self->of[id].is_wanted;
}

/* How many of the functions it takes to reach all that every step reads. */
static int count_usual(planner *self)
{
    int count = 0;
    want_nothing(self);
    want_stores(self, &self->form->stores, true);
    for (int id = self->count - 1; id >= 0; id--) {
        const facts *own = &self->of[id];
        if (own->is_wanted && !own->function)
            want_inputs(self, self->graph->values.items[id]);
        count = own->is_wanted && own->function > count ? own->function : count;
    }
    return count;
}

static nm_value *rebuilt(planner *self, nm_value *value);

/* A guard may be newer than the facts. */
static nm_value *stand_in_for(planner *self, nm_value *value)
{
    if (value->id >= self->count)
        return rebuilt(self, value);
    return self->of[value->id].stand_in ? self->of[value->id].stand_in : value;
}

static nm_value *rebuilt(planner *self, nm_value *value)
{
    nm_value *in[NM_MAX_INPUTS] = {0};
    for (int k = 0; k < value->count; k++)
        in[k] = stand_in_for(self, value->in[k]);
    return nm_with_inputs(self->graph, value, in);
}

/* Writes the functions anew in terms of a given argument, as the stores of `compute`. */
static void write_compute(planner *self, const choice *chosen, nm_list *stores)
{
    nm_context *context = self->graph->context;
    nm_value *given = self->of[chosen->argument->id].stand_in =
        nm_load(self->graph, "arguments[0]", NM_PER_STEP, false, true);
    given->vector_spelling = nm_spell_vector_at(context, given->spelling);
    given->name = chosen->argument->name;
    for (int id = chosen->argument->id + 1; id < self->count; id++)
        if (self->of[id].argument == chosen->argument)
            self->of[id].stand_in = rebuilt(self, self->graph->values.items[id]);
    for (int k = 0; k < chosen->functions.count; k++) {
        nm_store *store = NM_NEW(context, nm_store, 1);
        store->vector_target = nm_format(context, "CR_VECTOR_AT(out[%d * CR_WIDTH])", k);
        store->value = stand_in_for(self, chosen->functions.items[k]);
        nm_push(context, stores, store);
    }
}

/* The stores are copied, since an adjoint may share one. */
static void rewrite_stores(planner *self, nm_list *stores)
{
    for (int k = 0; k < stores->count; k++) {
        nm_store *store = NM_NEW(self->graph->context, nm_store, 1);
        *store = *(const nm_store *)stores->items[k];
        store->value = self->of[store->value->id].stand_in;
        stores->items[k] = store;
    }
}

static void build_stand_ins(planner *self)
{
    const nm_interpolation *interpolation = self->form->interpolation;
    for (int id = 0; id < self->count; id++) {
        nm_value *value = self->graph->values.items[id];
        facts *own = &self->of[id];
        own->stand_in = !own->is_wanted ? NULL
                        : own->function
                            ? nm_interpolated(self->graph, interpolation, own->function - 1, value->name)
                            : rebuilt(self, value);
    }
}

static void plan_form(planner *self, nmodl_entry entry)
{
    nm_context *context = self->graph->context;
    for (int id = 0; id < self->count; id++)
        classify(self, self->graph->values.items[id]);
    find_needed(self, false);
    choice chosen = choose(self);
    if (!chosen.argument)
        return;
    find_needed(self, true);
    for (int k = 0; k < chosen.functions.count; k++)
        self->of[((const nm_value *)chosen.functions.items[k])->id].function = k + 1;
    want_nothing(self);
    want_form(self, &chosen, false);
    want_form(self, &chosen, true);
    nm_list divisors = {0}, exponents = {0};
    list_guards(self, chosen.argument, &divisors, &exponents);
    if (divisors.count + exponents.count > MAX_GUARDS)
        return;

    nm_interpolation *out = self->form->interpolation = NM_NEW(context, nm_interpolation, 1);
    *out = (nm_interpolation){.entry = entry,
                              .argument = {.vector_target = "CR_VECTOR_AT(*out)", .value = chosen.argument},
                              .table_rows =
                                  is_table_place(chosen.argument) ? (int)chosen.argument->in[1]->number : 0,
                              .count = chosen.functions.count,
                              .divisor_count = divisors.count,
                              .exponent_count = exponents.count};
    for (int k = 0; k < divisors.count + exponents.count; k++)
        nm_push(context, &chosen.functions,
                k < divisors.count ? divisors.items[k] : exponents.items[k - divisors.count]);
    write_compute(self, &chosen, &out->functions);
    build_stand_ins(self);
    out->usual_count = count_usual(self);
    rewrite_stores(self, &self->form->stores);
    rewrite_stores(self, &self->form->last_step);
}

/* A point process gains nothing, since gathering and summing its nodes takes longer than its functions. */
void nm_plan_interpolation(nm_program *program)
{
    static const nmodl_entry entries[] = {NMODL_CURRENTS, NMODL_STATES};
    int count = program->graph->values.count;
    for (int k = 0; k < 2 && program->module->info.kind == NMODL_DENSITY; k++) {
        nm_graph_form *form = program->entries[entries[k]].graph_form;
        if (form)
            plan_form(&(planner){program->graph, form, NM_NEW(program->context, facts, count), count},
                      entries[k]);
    }
}
