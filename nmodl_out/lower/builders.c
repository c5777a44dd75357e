/* Helpers that build the nodes, temporaries and lists of unknowns of lowered code. */
#include "nmodl_out/lower/lower.h"

nm_node *nm_operation(nm_lowering *self, nm_node_kind kind, nm_node *a, nm_node *b)
{
    nm_spend(self->context, 8, self->at);
    return nm_new_node(self->context, kind, self->at, a, b);
}

nm_node *nm_number(nm_lowering *self, double value)
{
    nm_node *node = nm_operation(self, ND_NUMBER, NULL, NULL);
    node->value = value;
    return node;
}

nm_node *nm_read(nm_lowering *self, nm_symbol *symbol)
{
    return nm_element(self, symbol, 0);
}

nm_node *nm_element(nm_lowering *self, nm_symbol *symbol, int element)
{
    if (symbol->kind == SY_CONSTANT)
        return nm_number(self, symbol->value);
    nm_node *node = nm_operation(self, ND_VARIABLE, symbol->length ? nm_number(self, element) : NULL, NULL);
    node->symbol = symbol;
    return node;
}

nm_node *nm_sum(nm_lowering *self, nm_node_kind kind, nm_node *a, nm_node *b)
{
    if (a && b)
        return nm_operation(self, kind, a, b);
    return !b ? a : kind == ND_ADD ? b : nm_operation(self, ND_NEGATE, b, NULL);
}

nm_node *nm_select(nm_lowering *self, nm_node *condition, nm_node *then, nm_node *otherwise)
{
    nm_node *node = nm_operation(self, ND_SELECT, condition, then);
    node->c = otherwise;
    return nm_measure(self->context, node);
}

nm_node *nm_call_builtin(nm_lowering *self, const char *name, int count, nm_node *const *arguments)
{
    nm_node *node = nm_operation(self, ND_CALL, NULL, NULL);
    nm_verbatim_refuse_macro(self->context, self->module, name, self->at);
    node->builtin = nm_builtin_named(name);
    for (int k = 0; k < count; k++)
        nm_push(self->context, &node->items, arguments[k]);
    return nm_measure(self->context, node);
}

nm_node *nm_call(nm_lowering *self, const nm_function *lowered, nm_node *argument)
{
    nm_node *node = nm_operation(self, ND_CALL, NULL, NULL);
    node->callee = lowered;
    if (argument)
        nm_push(self->context, &node->items, argument);
    return nm_measure(self->context, node);
}

nm_node *nm_block(nm_lowering *self)
{
    return nm_operation(self, ND_BLOCK, NULL, NULL);
}

nm_node *nm_add(nm_lowering *self, nm_node *block, nm_node *statement)
{
    nm_push(self->context, &block->items, statement);
    return statement;
}

void nm_assign(nm_lowering *self, nm_node *block, nm_node *target, nm_node *value)
{
    if (target->kind == ND_NUMBER)
        nm_fail(self->context, NMODL_INVALID, self->at,
                "this would assign a constant; declare it in ASSIGNED");
    nm_add(self, block, nm_operation(self, ND_ASSIGN, target, value));
}

void nm_update(nm_lowering *self, nm_node *block, nm_node *target, nm_node_kind kind, nm_node *value)
{
    nm_assign(self, block, target, nm_operation(self, kind, target, value));
}

void nm_add_if(nm_lowering *self, nm_node *block, nm_node *condition, nm_node *then, nm_node *otherwise)
{
    nm_add(self, block, nm_operation(self, ND_IF, condition, then))->c = otherwise;
}

void nm_add_check(nm_lowering *self, nm_node *block, nm_node *condition, const char *fault)
{
    nm_add(self, block, nm_operation(self, ND_CHECK, condition, NULL))->text = fault;
}

nm_symbol *nm_make_symbol(nm_lowering *self, const char *name, nm_symbol_kind kind)
{
    nm_symbol *symbol = NM_NEW(self->context, nm_symbol, 1);
    *symbol = (nm_symbol){.name = name, .at = self->at, .kind = kind, .flags = NM_TEMPORARY, .ion = -1};
    symbol->id = self->program->symbols.count;
    nm_push(self->context, &self->program->symbols, symbol);
    return symbol;
}

nm_symbol *nm_temporary(nm_lowering *self, nm_node *block, const char *name, int length)
{
    nm_symbol *symbol = nm_make_symbol(self, name, SY_LOCAL);
    symbol->length = length;
    nm_push(self->context, &block->names, symbol);
    return symbol;
}

nm_node *nm_save(nm_lowering *self, nm_node *block, const char *name, nm_node *value)
{
    nm_node *temporary = nm_read(self, nm_temporary(self, block, name, 0));
    nm_assign(self, block, temporary, value);
    return temporary;
}

nm_function *nm_make_routine(nm_lowering *self, const nm_function *like, const char *name)
{
    nm_function *routine = NM_NEW(self->context, nm_function, 1);
    *routine = (nm_function){.kind = like->kind,
                             .name = name,
                             .at = like->at,
                             .id = self->program->routines.count,
                             .parameters = like->parameters,
                             .result = like->kind == FN_FUNCTION ? like->result : NULL};
    nm_push(self->context, &self->program->routines, routine);
    return routine;
}

/* Whether C would split the node's text at an operator that binds no more tightly than a sum. */
static bool is_open_sum(const nm_node *node)
{
    bool is_loose = node->kind >= ND_LESS && node->kind <= ND_OR;
    return !node->bracketed && (node->kind == ND_ADD || node->kind == ND_SUBTRACT || is_loose);
}

/* nocmodl writes `left + text` without brackets, so `left` joins the first term of the text. */
nm_node *nm_paste_left(nm_lowering *self, nm_node_kind kind, nm_node *left, nm_node *text)
{
    if (!is_open_sum(text))
        return nm_operation(self, kind, left, text);
    return nm_operation(self, text->kind, nm_paste_left(self, kind, left, text->a), text->b);
}

/* nocmodl writes `text * factor` without brackets too, so only the last term of a reaction's rate is
 * multiplied. */
nm_node *nm_paste_factor(nm_lowering *self, nm_node *text, nm_node *factor)
{
    if (!is_open_sum(text))
        return nm_operation(self, ND_MULTIPLY, text, factor);
    return nm_operation(self, text->kind, text->a, nm_paste_factor(self, text->b, factor));
}

void nm_add_unknown(nm_lowering *self, nm_unknowns *unknowns, nm_symbol *state)
{
    if (state->kind != SY_VARIABLE || !(state->flags & NM_STATE))
        nm_fail(self->context, NMODL_INVALID, self->at, "%s is solved for; declare it in STATE", state->name);
    if (unknowns->elements.count + state->length >= NM_MAX_UNKNOWNS)
        nm_fail(self->context, NMODL_UNSUPPORTED, self->at, "more than %d unknowns; split the block",
                NM_MAX_UNKNOWNS);
    nm_push(self->context, &unknowns->states, state);
    for (int k = 0; k == 0 || k < state->length; k++)
        nm_push(self->context, &unknowns->elements, nm_element(self, state, k));
}

/* The order of nocmodl's symbol table: by first letter, and then from the last mentioned to the first. */
static bool precedes(const nm_symbol *a, const nm_symbol *b)
{
    return a->name[0] != b->name[0] ? a->name[0] < b->name[0] : a->id > b->id;
}

void nm_add_sorted_unknowns(nm_lowering *self, nm_unknowns *unknowns, const nm_list *states)
{
    for (const nm_symbol *last = NULL;;) {
        nm_symbol *next = NULL;
        nm_spend(self->context, states->count, self->at);
        for (int k = 0; k < states->count; k++) {
            nm_symbol *state = states->items[k];
            if ((!last || precedes(last, state)) && (!next || precedes(state, next)))
                next = state;
        }
        if (!next)
            return;
        if (nm_find(&unknowns->states, next) < 0)
            nm_add_unknown(self, unknowns, next);
        last = next;
    }
}

int nm_first_unknown(const nm_unknowns *unknowns, const nm_symbol *state)
{
    for (int k = 0; k < unknowns->elements.count; k++)
        if (((const nm_node *)unknowns->elements.items[k])->symbol == state)
            return k;
    return -1;
}

bool nm_is_solved_for(const nm_function *block, const nm_symbol *symbol)
{
    return symbol->flags & NM_STATE && (!block->solve_for.count || nm_find(&block->solve_for, symbol) >= 0);
}

void nm_gather(nm_lowering *self, const nm_node *node, nm_node_kind kind, nm_list *found)
{
    if (!node)
        return;
    nm_spend(self->context, 1, node->at);
    if (node->kind == kind)
        nm_push(self->context, found, node);
    for (int k = 0; k < nm_child_count(node); k++)
        nm_gather(self, nm_child(node, k), kind, found);
}
