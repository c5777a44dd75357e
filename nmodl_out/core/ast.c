/* The symbol table, and the building and searching of syntax trees. */
#include "nmodl_out/core/ast.h"

nm_symbol *nm_lookup(const nmodl_module *module, const char *name, size_t length)
{
    nm_symbol *symbol = module->buckets[nm_hash(NM_HASH_SEED, name, length) % NM_BUCKETS];
    while (symbol && !nm_is_word(name, length, symbol->name))
        symbol = symbol->chain;
    return symbol;
}

nm_symbol *nm_new_symbol(nmodl_module *module, const char *name, nm_symbol_kind kind, nm_position at)
{
    if (module->symbols.count == NM_MAX_NAMES)
        nm_fail(&module->context, NMODL_UNSUPPORTED, at, "more than %d names; split the file", NM_MAX_NAMES);
    nm_symbol *symbol = NM_NEW(&module->context, nm_symbol, 1);
    *symbol = (nm_symbol){.name = name, .at = at, .kind = kind, .id = module->symbols.count, .ion = -1};
    nm_push(&module->context, &module->symbols, symbol);
    return symbol;
}

nm_symbol *nm_intern(nmodl_module *module, const char *name, size_t length, nm_position at)
{
    nm_symbol *symbol = nm_lookup(module, name, length);
    if (symbol)
        return symbol;
    symbol = nm_new_symbol(module, nm_copy(&module->context, name, length), SY_UNDECLARED, at);
    nm_symbol **bucket = &module->buckets[nm_hash(NM_HASH_SEED, name, length) % NM_BUCKETS];
    symbol->chain = *bucket;
    *bucket = symbol;
    return symbol;
}

nm_node *nm_new_node(nm_context *context, nm_node_kind kind, nm_position at, nm_node *a, nm_node *b)
{
    nm_node *node = NM_NEW(context, nm_node, 1);
    *node = (nm_node){.kind = kind, .at = at, .a = a, .b = b};
    return nm_measure(context, node);
}

int nm_child_count(const nm_node *node)
{
    return 4 + node->items.count;
}

nm_node *nm_child(const nm_node *node, int k)
{
    nm_node *const named[] = {node->a, node->b, node->c, node->d};
    return k < 4 ? named[k] : node->items.items[k - 4];
}

nm_node *nm_measure(nm_context *context, nm_node *node)
{
    node->depth = 1;
    for (int k = 0; k < nm_child_count(node); k++) {
        const nm_node *child = nm_child(node, k);
        if (child && child->depth >= node->depth)
            node->depth = child->depth + 1;
    }
    if (node->depth > NM_MAX_DEPTH)
        nm_fail(context, NMODL_UNSUPPORTED, node->at,
                "more than %d operators or branches in a row; split it into several statements",
                NM_MAX_DEPTH);
    return node;
}

bool nm_contains(const nm_node *node, nm_node_kind kind)
{
    if (!node)
        return false;
    for (int k = 0; k < nm_child_count(node); k++)
        if (nm_contains(nm_child(node, k), kind))
            return true;
    return node->kind == kind;
}

bool nm_mentions(const nm_node *node, const nm_symbol *symbol)
{
    if (!node)
        return false;
    for (int k = 0; k < nm_child_count(node); k++)
        if (nm_mentions(nm_child(node, k), symbol))
            return true;
    return node->kind == ND_VARIABLE && node->symbol == symbol;
}

bool nm_is_boolean(const nm_node *node)
{
    return node->kind == ND_NOT || (node->kind >= ND_LESS && node->kind <= ND_OR);
}

bool nm_is_concentration(const nm_symbol *symbol)
{
    return symbol->ion >= 0 && (symbol->ion_column == NM_INNER || symbol->ion_column == NM_OUTER);
}

bool nm_returns_void(const nm_function *function)
{
    return function->kind == FN_INITIAL || function->kind == FN_NET_RECEIVE ||
           function->kind == FN_RECEIVE_INITIAL || function->kind == FN_BEFORE_AFTER;
}
