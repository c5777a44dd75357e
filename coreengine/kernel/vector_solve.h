/* The solver of one CPU thread; solve.h has the method. A tree falls into chains, each of which rises from a
 * leaf until it meets a longer one or the root. A chain keeps one vector lane, its column, from leaf to end:
 *
 *   height 2   | a2 b2 .  .  .  .  .  .  |                              a chain that ends hands its share to
 *   height 1   | a1 b1 c1 d1 e1 .  .  .  |                              its parent's node; any other, to the
 *   height 0   | a0 b0 c0 d0 e0 f0 g0 h0 | i0 j0 .  .  .  .  .  .  |    next row in its column
 *
 * The columns are sorted by falling length, so the chains that end in a row are its last. */
#ifndef CR_VECTOR_SOLVE_H
#define CR_VECTOR_SOLVE_H

/* The scratch. */
typedef struct {
    double *nodes;          /* each node's shunt and source, side by side */
    double *share, *offset; /* per place in a row: the voltage is offset + share * the parent's */
    double *shunt, *source; /* per column: what the last row hands on; `source` later holds its voltages */
} cr_chains;

CR_FUNCTION cr_vector_pair cr_load_nodes(const double *nodes, const uint32_t *places)
{
#define CR_PLACE(k) places[k]
    const int64_t at[] = {CR_LIST_LANES(CR_PLACE)};
#undef CR_PLACE
    return cr_gather_pairs(nodes, at);
}

/* The voltage of the node whose pair lies at `place`. */
CR_FUNCTION double *cr_voltage_at(double *voltages, uint32_t place)
{
    return (double *)((char *)voltages + sizeof(double) / 2 * place);
}

CR_FUNCTION void cr_store_voltages(double *voltages, const uint32_t *places, cr_vector v)
{
    CR_EACH_LANE (k)
        *cr_voltage_at(voltages, places[k]) = v[k];
}

/* Completes the matrix, as cr_complete_row does, and clears d and rhs while they are in the cache. */
CR_STEP_PART void cr_add_capacitance(cr_context *c)
{
    const double *cm = CR_CAPACITANCES(c);
    const double *scale = CR_REPLICA_SHARED_VALUES(c) + c->tile->scale;
    const cr_matrix m = cr_matrix_of(c);
    CR_EACH_VECTOR (n, m.count) {
        cr_vector slope = cr_vector_fma(m.factor, CR_VECTOR_AT(cm[n]), CR_VECTOR_AT(m.d[n]));
        cr_vector current = CR_VECTOR_AT(m.rhs[n]);
        if (CR_I_MEMBRANE) {
            CR_VECTOR_AT(m.electrode[n]) -= current;
            CR_VECTOR_AT(m.electrode[m.count + n]) = slope - CR_VECTOR_AT(m.electrode[m.count + n]);
        }
        cr_vector shunt = slope * CR_VECTOR_AT(scale[n]);
        cr_vector source = cr_vector_fma(slope, CR_VECTOR_AT(m.v[n]), current) * CR_VECTOR_AT(scale[n]);
#define CR_LOW(k) ((k) / 2 + (k) % 2 * CR_WIDTH)
#define CR_HIGH(k) (CR_LOW(k) + CR_WIDTH / 2)
        CR_VECTOR_AT(m.scratch[2 * n]) = CR_SHUFFLE(shunt, source, CR_LIST_LANES(CR_LOW));
        CR_VECTOR_AT(m.scratch[2 * n + CR_WIDTH]) = CR_SHUFFLE(shunt, source, CR_LIST_LANES(CR_HIGH));
#undef CR_LOW
#undef CR_HIGH
        CR_VECTOR_AT(m.d[n]) = CR_VECTOR_AT(m.rhs[n]) = CR_SPLAT(0.0);
    }
}

/* Eliminates the row at `first` of all places. Returns the parents of the chains that end in later rows. */
CR_FUNCTION const uint32_t *cr_eliminate_row(cr_chains s, const cr_row *row, cr_offset first,
                                             const double *conductances, const uint32_t *parents)
{
    double *shunts = s.shunt + row->column;
    double *sources = s.source + row->column;
    CR_UNROLLED
    for (int lane = 0; lane < CR_VECTOR; lane += CR_WIDTH) {
        cr_vector_pair own = cr_load_nodes(s.nodes, row->places + lane);
        cr_vector shunt = own.first + CR_VECTOR_AT(shunts[lane]);
        cr_vector source = own.second + CR_VECTOR_AT(sources[lane]);
        cr_vector conductance = CR_VECTOR_AT(conductances[first + lane]);
        cr_vector inverse = 1.0 / (shunt + conductance);
        cr_vector share = conductance * inverse;
        CR_VECTOR_AT(shunts[lane]) = share * shunt;
        CR_VECTOR_AT(sources[lane]) = share * source;
        CR_VECTOR_AT(s.share[first + lane]) = share;
        CR_VECTOR_AT(s.offset[first + lane]) = source * inverse;
    }
    CR_NOT_UNROLLED
    for (cr_offset lane = row->first_ending; lane < row->count; lane++)
        *(cr_pair *)(s.nodes + *parents++) += (cr_pair){shunts[lane], sources[lane]};
    return parents;
}

/* The reverse, with `parents` after those of this row. */
CR_FUNCTION const uint32_t *cr_substitute_row(cr_chains s, const cr_row *row, cr_offset first,
                                              double *voltages, const uint32_t *parents)
{
#define CR_SAME(k) k
    const cr_mask lanes = {CR_LIST_LANES(CR_SAME)};
#undef CR_SAME
    double *column = s.source + row->column;
    cr_vector above[CR_VECTOR / CR_WIDTH];
    CR_UNROLLED
    for (int lane = 0; lane < CR_VECTOR; lane += CR_WIDTH)
        above[lane / CR_WIDTH] = CR_VECTOR_AT(column[lane]);
    CR_NOT_UNROLLED
    for (cr_offset ending = row->count - 1; ending >= row->first_ending; ending--) {
        double parent = *cr_voltage_at(voltages, *--parents); /* a store to `column` would stall its load */
        CR_UNROLLED
        for (int lane = 0; lane < CR_VECTOR; lane += CR_WIDTH)
            above[lane / CR_WIDTH] = cr_vector_pick(lanes + lane == ending, parent, above[lane / CR_WIDTH]);
    }
    CR_UNROLLED
    for (int lane = 0; lane < CR_VECTOR; lane += CR_WIDTH) {
        cr_vector v = cr_vector_fma(CR_VECTOR_AT(s.share[first + lane]), above[lane / CR_WIDTH],
                                    CR_VECTOR_AT(s.offset[first + lane]));
        CR_VECTOR_AT(column[lane]) = v;
        cr_store_voltages(voltages, row->places + lane, v);
    }
    return parents;
}

CR_FUNCTION void cr_solve_roots(cr_context *c, const double *nodes, const uint32_t *places, double *voltages)
{
    cr_mask finite = ~(cr_mask){0};
    CR_EACH_VECTOR (k, c->tile->root_count) {
        cr_vector_pair root = cr_load_nodes(nodes, places + k);
        cr_vector v = root.second / root.first;
        finite &= cr_vector_fabs(v) < CR_NEVER;
        cr_store_voltages(voltages, places + k, v);
    }
    for (int32_t k = 0; !cr_all_lanes(finite) && k < c->tile->root_count; k++)
        cr_check_root(c, (int32_t)(places[k] / 2), *cr_voltage_at(voltages, places[k]));
}

/* Eliminates row by row, then substitutes back. Leaves the new voltage in v, or in rhs if the old one is
 * still needed. */
CR_STEP_PART void cr_solve(cr_context *c)
{
    const cr_rows table = *CR_HEADER(c, cr_rows, c->tile->eliminations);
    const cr_row *rows = CR_HEADER(c, cr_row, table.rows);
    const uint32_t *parents = CR_HEADER(c, uint32_t, table.parents);
    const double *conductances = CR_REPLICA_SHARED_VALUES(c) + c->tile->conductance;
    double *voltages = cr_needs_change(c) ? c->rhs : c->v;
    cr_chains s = {.nodes = c->scratch};
    s.share = s.nodes + 2 * (cr_offset)c->tile->node_count;
    s.offset = s.share + CR_VECTOR * (cr_offset)table.row_count;
    s.shunt = s.offset + CR_VECTOR * (cr_offset)table.row_count;
    s.source = s.shunt + table.column_count;
    CR_EACH_VECTOR (k, table.column_count)
        CR_VECTOR_AT(s.shunt[k]) = CR_VECTOR_AT(s.source[k]) = CR_SPLAT(0.0);
    for (cr_offset r = 0; r < table.row_count; r++)
        parents = cr_eliminate_row(s, rows + r, CR_VECTOR * r, conductances, parents);
    cr_solve_roots(c, s.nodes, CR_HEADER(c, uint32_t, table.roots), voltages);
    for (cr_offset r = table.row_count - 1; r >= 0; r--)
        parents = cr_substitute_row(s, rows + r, CR_VECTOR * r, voltages, parents);
}

#endif
