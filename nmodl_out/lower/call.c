/* Lowers calls: checks their arguments, and gives the built-in functions nocmodl's meaning. */
#include "nmodl_out/lower/lower.h"

#include <string.h>

static void require_count(nm_lowering *self, const nm_node *call, int min, int max)
{
    int count = call->items.count;
    if (count < min || count > max)
        nm_fail(self->context, NMODL_INVALID, call->at, "%s takes %s%d argument%s, not %d",
                call->symbol->name,
                min == max    ? ""
                : count < min ? "at least "
                              : "at most ",
                count < min ? min : max, (count < min ? min : max) == 1 ? "" : "s", count);
}

static nm_node *add_arguments(nm_lowering *self, nm_node *lowered, const nm_node *call, int first)
{
    bool prints = lowered->builtin && lowered->builtin->kind == BI_PRINTF;
    for (int k = first; k < call->items.count; k++) {
        nm_node *argument = call->items.items[k];
        nm_push(self->context, &lowered->items,
                prints && argument->kind == ND_STRING ? argument : nm_lower_expression(self, argument));
    }
    lowered->at = call->at;
    lowered->symbol = call->symbol;
    return nm_measure(self->context, lowered);
}

static nm_node *with_arguments(nm_lowering *self, const char *name, const nm_node *call)
{
    return add_arguments(self, nm_call_builtin(self, name, 0, NULL), call, 0);
}

static void add_argument(nm_lowering *self, nm_node *lowered, nm_node *argument)
{
    nm_push(self->context, &lowered->items, argument);
    nm_measure(self->context, lowered);
}

static nm_symbol *named_argument(nm_lowering *self, const nm_node *call, unsigned flags, const char *what)
{
    const nm_node *first = call->items.items[0];
    if (first->kind != ND_VARIABLE || first->a || !(first->symbol->flags & flags))
        nm_fail(self->context, NMODL_INVALID, first->at, "the first argument of %s must be a %s variable",
                call->symbol->name, what);
    return first->symbol;
}

/* Lowers a call of a random function. The stream becomes the first argument, and the short forms get their
 * defaults. */
static nm_node *lower_draw(nm_lowering *self, const nm_node *call, const nm_builtin *builtin)
{
    bool shared = builtin->kind == BI_SCOP;
    nm_node *stream = nm_operation(self, ND_VARIABLE, NULL, NULL);
    stream->symbol = shared ? self->module->scop_stream : named_argument(self, call, NM_RANDOM, "RANDOM");
    if (!stream->symbol)
        nm_fail(self->context, NMODL_UNSUPPORTED, call->at, "%s cannot be called here", builtin->name);
    nm_node *lowered = nm_call_builtin(self, builtin->name, 1, &stream);
    add_arguments(self, lowered, call, shared && builtin->min ? 0 : 1);
    int count = lowered->items.count;
    bool seeks = strcmp(builtin->name, "random_setseq") == 0;
    if (seeks && count == 3) { /* the block, and the word within it */
        void **given = lowered->items.items;
        nm_node *block = nm_operation(self, ND_TRUNCATE, given[1], NULL);
        lowered->items.items[1] = nm_operation(
            self, ND_ADD, nm_operation(self, ND_MULTIPLY, nm_number(self, 4.0), block), given[2]);
        lowered->items.count--;
    }
    if (shared || seeks || count == builtin->max)
        return lowered;
    if (count != 1)
        require_count(self, call, builtin->max, builtin->max);
    if (builtin->max == 3)
        add_argument(self, lowered, nm_number(self, 0.0));
    add_argument(self, lowered, nm_number(self, 1.0));
    return lowered;
}

static nm_node *lower_pointing(nm_lowering *self, const nm_node *call)
{
    nm_node *lowered = nm_call_builtin(self, "nrn_pointing", 0, NULL);
    lowered->symbol = named_argument(self, call, NM_POINTER | NM_BBCOREPOINTER, "POINTER");
    return lowered;
}

static nm_node *lower_builtin(nm_lowering *self, const nm_node *call, const nm_builtin *builtin)
{
    const nmodl_module *module = self->module;
    nm_node *lowered;
    switch (builtin->kind) {
    case BI_MATH:
    case BI_PRINTF:
        return with_arguments(self, builtin->name, call);
    case BI_AT_TIME:
        lowered = with_arguments(self, "_at_time", call);
        add_argument(self, lowered, nm_read(self, module->t));
        add_argument(self, lowered, nm_read(self, module->dt));
        return lowered;
    case BI_GHK:
        lowered = with_arguments(self, "_ghk", call);
        add_argument(self, lowered, nm_read(self, module->celsius));
        return lowered;
    case BI_POINTING:
        return lower_pointing(self, call);
    case BI_RANDOM:
    case BI_SCOP:
        if (strncmp(builtin->name, "random_set", 10) == 0)
            break;
        return lower_draw(self, call, builtin);
    case BI_REFUSED:
        nm_fail(self->context, NMODL_UNSUPPORTED, call->at,
                "SCoP's function %s is not supported; write it as a FUNCTION of another name",
                call->symbol->name);
    default:
        break;
    }
    nm_fail(self->context, NMODL_INVALID, call->at, "%s has no value; call it as a statement", builtin->name);
}

nm_node *nm_lower_call(nm_lowering *self, const nm_node *call)
{
    const nm_builtin *builtin = nm_builtin_of(call);
    const nm_function *function = call->symbol->function;
    if (builtin) {
        require_count(self, call, builtin->min, builtin->max);
        return lower_builtin(self, call, builtin);
    }
    if (function)
        require_count(self, call, function->parameters.count, function->parameters.count);
    return add_arguments(self, nm_call(self, function ? nm_lower_routine(self, function) : NULL, NULL), call,
                         0);
}

static void lower_send(nm_lowering *self, const nm_node *call, const nm_builtin *builtin, nm_node *block)
{
    nm_function_kind kind = self->function ? self->function->kind : FN_BREAKPOINT;
    bool sends_self = builtin->kind == BI_NET_SEND;
    if (kind != FN_NET_RECEIVE && kind != FN_RECEIVE_INITIAL && !(sends_self && kind == FN_INITIAL))
        nm_fail(self->context, NMODL_INVALID, call->at, "%s belongs in the NET_RECEIVE%s block itself",
                builtin->name, sends_self ? " or INITIAL" : "");
    nm_node *lowered = nm_add(self, block, with_arguments(self, builtin->name, call));
    if (sends_self)
        lowered->items.items[0] =
            nm_paste_left(self, ND_ADD, nm_read(self, self->module->t), lowered->items.items[0]);
}

/* Lowers state_discontinuity. Outside NET_RECEIVE it acts only in the first of the two evaluations of the
 * current. */
static void lower_discontinuity(nm_lowering *self, const nm_node *call, nm_node *block)
{
    nm_node *jump = nm_block(self);
    nm_assign(self, jump, nm_lower_target(self, call->items.items[0]),
              nm_lower_expression(self, call->items.items[1]));
    if (self->function == self->module->receive)
        nm_add(self, block, jump);
    else
        nm_add_if(self, block, nm_operation(self, ND_NOT, nm_read(self, self->no_discontinuity), NULL), jump,
                  NULL);
}

void nm_lower_call_statement(nm_lowering *self, const nm_node *call, nm_node *block)
{
    const nm_builtin *builtin = nm_builtin_of(call);
    if (builtin)
        require_count(self, call, builtin->min, builtin->max);
    if (builtin && builtin->kind >= BI_NET_SEND && builtin->kind <= BI_NET_EVENT)
        lower_send(self, call, builtin, block);
    else if (builtin && builtin->kind == BI_DISCONTINUITY)
        lower_discontinuity(self, call, block);
    else if (builtin && builtin->kind == BI_RANDOM)
        nm_add(self, block, lower_draw(self, call, builtin));
    else if (!builtin || builtin->kind != BI_IGNORED)
        nm_add(self, block, nm_lower_call(self, call));
}
