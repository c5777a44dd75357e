/* The tables of the CPU's solver; see kernel/vector_solve.h. */
#include "coreengine/plan/builder.h"

static int32_t whole_vectors(int32_t count)
{
    return (count + CR_VECTOR - 1) / CR_VECTOR;
}

static int32_t round_size(const cr_elimination_order *order, int32_t round)
{
    return round < order->round_count ? order->rounds[round + 1] - order->rounds[round] : 0;
}

static uint32_t place_of(const cr_builder *b, int32_t node)
{
    return 2 * (uint32_t)b->plan->node_slot[node];
}

/* `nodes` gives the model's number for each node that the order names. */
static void fill_rows(cr_builder *b, const int32_t *nodes, cr_row *rows, uint32_t *parents)
{
    const cr_elimination_order *order = &b->order;
    int32_t place = 0;
    for (int32_t round = 0; round < order->round_count; round++) {
        int32_t size = round_size(order, round);
        for (int32_t column = 0; column < CR_VECTOR * whole_vectors(size); column++, place++) {
            cr_row *row = &rows[place / CR_VECTOR];
            int32_t lane = column % CR_VECTOR;
            row->column = column - lane;
            row->places[lane] = 2 * (uint32_t)(b->tile.node_count - 1); /* a padding node */
            if (column >= size)
                continue;
            cr_eliminated_node step = order->eliminations[order->rounds[round] + column];
            row->places[lane] = place_of(b, nodes[step.node]);
            row->count++;
            if (column < round_size(order, round + 1))
                row->first_ending++;
            else
                *parents++ = place_of(b, nodes[step.parent]);
            b->plan->edge_slot[nodes[b->parents[step.parent] == step.node ? step.parent : step.node]] = place;
        }
    }
}

int32_t cr_build_solver_rows(cr_builder *b, const int32_t *nodes)
{
    const cr_elimination_order *order = &b->order;
    cr_rows table = {.column_count = CR_VECTOR * whole_vectors(round_size(order, 0))};
    for (int32_t round = 0; round < order->round_count; round++)
        table.row_count += whole_vectors(round_size(order, round));
    int32_t padded_roots = CR_VECTOR * whole_vectors(order->root_count);
    cr_builder_table(b, &table.rows, (size_t)table.row_count, sizeof(cr_row));
    cr_builder_table(b, &table.parents, (size_t)table.column_count, sizeof(uint32_t));
    cr_builder_table(b, &table.roots, (size_t)padded_roots, sizeof(uint32_t));
    cr_rows *stored = cr_builder_table(b, &b->tile.eliminations, 1, sizeof table);
    if (!stored)
        return 0;
    *stored = table;
    fill_rows(b, nodes, cr_builder_table_at(b, table.rows), cr_builder_table_at(b, table.parents));
    uint32_t *roots = cr_builder_table_at(b, table.roots);
    const cr_eliminated_node *first_root = order->eliminations + order->rounds[order->round_count];
    for (int32_t k = 0; k < padded_roots; k++)
        roots[k] = place_of(b, nodes[first_root[k < order->root_count ? k : 0].node]);
    b->tile.scratch_size = 2 * (b->tile.node_count + CR_VECTOR * table.row_count + table.column_count);
    return CR_VECTOR * table.row_count;
}
