/* Gaussian elimination of a sparse matrix, written out entry by entry.
 *
 * There is no pivoting by size, so the order matters to the result. It is scopmath's: next comes the row with
 * the fewest entries left, and among equals the one whose count changed last. */
#include "nmodl_out/lower/lower.h"

static const double SINGULAR = 1e-20;

typedef struct {
    nm_lowering *lowering;
    int n;
    nm_node **matrix;
    int *entries; /* per row, in columns not yet eliminated */
    long *stamp;  /* when that count last changed */
    long clock;
    bool *done;
    int *order;
} elimination;

static nm_node **entry(const elimination *work, int row, int column)
{
    return &work->matrix[row * work->n + column];
}

static int next_pivot(const elimination *work)
{
    int best = -1;
    for (int row = 0; row < work->n; row++)
        if (!work->done[row] &&
            (best < 0 || work->entries[row] < work->entries[best] ||
             (work->entries[row] == work->entries[best] && work->stamp[row] > work->stamp[best])))
            best = row;
    return best;
}

/* Chooses the order of the pivots, and declares a temporary for each entry that elimination fills in. */
static void choose_order(elimination *work, nm_node *block)
{
    nm_lowering *self = work->lowering;
    int n = work->n;
    for (int row = 0; row < n; row++) {
        for (int column = 0; column < n; column++)
            work->entries[row] += *entry(work, row, column) != NULL;
        work->stamp[row] = work->clock++;
    }
    for (int k = 0; k < n; k++) {
        int pivot = work->order[k] = next_pivot(work);
        work->done[pivot] = true;
        for (int row = 0; row < n; row++) {
            if (work->done[row] || !*entry(work, row, pivot))
                continue;
            nm_spend(self->context, n, self->at);
            for (int column = 0; column < n; column++) {
                if (work->done[column] || !*entry(work, pivot, column) || *entry(work, row, column))
                    continue;
                const char *name = nm_format(self->context, "a%d_%d", row, column);
                *entry(work, row, column) = nm_read(self, nm_temporary(self, block, name, 0));
                work->entries[row]++;
            }
            work->entries[row]--;
            work->stamp[row] = work->clock++;
        }
    }
}

/* value / pivot. In the default arithmetic the diagonal already holds the reciprocal. */
static nm_node *divided(const elimination *work, nm_node *value, int pivot)
{
    nm_lowering *self = work->lowering;
    return nm_operation(self, self->program->request->exact ? ND_DIVIDE : ND_MULTIPLY, value,
                        *entry(work, pivot, pivot));
}

static void clear_column(const elimination *work, int k, nm_node **rhs, nm_node *block)
{
    nm_lowering *self = work->lowering;
    int pivot = work->order[k];
    nm_node *diagonal = *entry(work, pivot, pivot), *size = nm_call_builtin(self, "fabs", 1, &diagonal);
    nm_add_check(self, block, nm_operation(self, ND_LESS_EQUAL, size, nm_number(self, SINGULAR)),
                 "CR_FAULT_SINGULAR");
    ((nm_node *)block->items.items[block->items.count - 1])->number = 1;
    if (!self->program->request->exact)
        nm_assign(self, block, diagonal, nm_operation(self, ND_DIVIDE, nm_number(self, 1.0), diagonal));
    for (int below = k + 1; below < work->n; below++) {
        int row = work->order[below];
        nm_node *ratio = *entry(work, row, pivot);
        if (!ratio)
            continue;
        nm_assign(self, block, ratio, divided(work, ratio, pivot));
        nm_update(self, block, rhs[row], ND_SUBTRACT, nm_operation(self, ND_MULTIPLY, rhs[pivot], ratio));
        for (int right = k + 1; right < work->n; right++) {
            nm_node *above = *entry(work, pivot, work->order[right]);
            if (above)
                nm_update(self, block, *entry(work, row, work->order[right]), ND_SUBTRACT,
                          nm_operation(self, ND_MULTIPLY, above, ratio));
        }
    }
}

void nm_eliminate(nm_lowering *self, int n, nm_node **matrix, nm_node **rhs, nm_node *block)
{
    elimination work = {.lowering = self,
                        .n = n,
                        .matrix = matrix,
                        .entries = NM_NEW(self->context, int, n),
                        .stamp = NM_NEW(self->context, long, n),
                        .done = NM_NEW(self->context, bool, n),
                        .order = NM_NEW(self->context, int, n)};
    nm_spend(self->context, (long)n * n, self->at);
    choose_order(&work, block);
    for (int k = 0; k < n; k++)
        clear_column(&work, k, rhs, block);
    for (int k = n - 1; k >= 0; k--) {
        int row = work.order[k];
        for (int right = k + 1; right < n; right++) {
            int column = work.order[right];
            if (*entry(&work, row, column))
                nm_update(self, block, rhs[row], ND_SUBTRACT,
                          nm_operation(self, ND_MULTIPLY, *entry(&work, row, column), rhs[column]));
        }
        nm_assign(self, block, rhs[row], divided(&work, rhs[row], row));
    }
}
