/* Small dense systems, by the methods and with the tolerances of NEURON's scopmath. Matrices are in rows. */
#ifndef CR_SOLVERS_H
#define CR_SOLVERS_H

#include "mechanisms/instance.h"

#define CR_SINGULAR_PIVOT 1e-20

/* Gaussian elimination with partial pivoting, of n equations with their right-hand sides in column n.
 * `order` is room for n. */
CR_FUNCTION void cr_solve_linear(cr_instance *self, int n, double *matrix, int *order, double *solution)
{
    int width = n + 1;
    for (int i = 0; i < n; i++) {
        order[i] = i;
        solution[i] = 0.0;
    }
    for (int j = 0; j < n; j++) {
        int best = j;
        for (int i = j + 1; i < n; i++)
            if (fabs(matrix[order[best] * width + j]) < fabs(matrix[order[i] * width + j]))
                best = i;
        int chosen = order[best];
        order[best] = order[j];
        order[j] = chosen;
        double *pivot = matrix + chosen * width;
        if (fabs(pivot[j]) < CR_SINGULAR_PIVOT) {
            cr_fail(self, CR_FAULT_SINGULAR);
            return;
        }
        for (int k = j + 1; k <= n; k++)
            pivot[k] /= pivot[j];
        for (int i = j + 1; i < n; i++) {
            double *row = matrix + order[i] * width;
            for (int k = j + 1; k <= n; k++)
                row[k] -= pivot[k] * row[j];
        }
    }
    for (int i = n - 1; i >= 0; i--) {
        const double *row = matrix + order[i] * width;
        solution[i] = row[n];
        for (int j = i + 1; j < n; j++)
            solution[i] -= row[j] * solution[j];
    }
}

/* Row `row` times column `column`, over the first `count` pivots. */
CR_FUNCTION double cr_crout_sum(int n, const double *matrix, const int *order, int row, int column, int count)
{
    double sum = 0.0;
    for (int k = 0; k < count; k++)
        sum += matrix[row * n + k] * matrix[order[k] * n + column];
    return sum;
}

/* Crout's LU decomposition in place, choosing pivots by their share of the row's largest entry. `largest` is
 * room for n. Returns false if the matrix is singular. */
CR_FUNCTION bool cr_crout_decompose(int n, double *matrix, int *order, double *largest)
{
    for (int i = 0; i < n; i++) {
        order[i] = i;
        largest[i] = 0.0;
        for (int j = 0; j < n; j++)
            largest[i] = fabs(matrix[i * n + j]) > largest[i] ? fabs(matrix[i * n + j]) : largest[i];
    }
    for (int r = 0; r < n; r++) {
        int best = r;
        for (int i = r; i < n; i++) {
            matrix[order[i] * n + r] -= cr_crout_sum(n, matrix, order, order[i], r, r);
            if (i > r && fabs(matrix[order[i] * n + r] / largest[order[i]]) >
                             fabs(matrix[order[best] * n + r] / largest[order[best]]))
                best = i;
        }
        int pivot = order[best];
        order[best] = order[r];
        order[r] = pivot;
        if (fabs(matrix[pivot * n + r]) < CR_SINGULAR_PIVOT)
            return false;
        for (int j = r + 1; j < n; j++)
            matrix[pivot * n + j] =
                (matrix[pivot * n + j] - cr_crout_sum(n, matrix, order, pivot, j, r)) / matrix[pivot * n + r];
    }
    return true;
}

/* Solves (decomposed matrix) * change = -residual. */
CR_FUNCTION void cr_crout_solve(int n, const double *matrix, const int *order, const double *residual,
                                double *change)
{
    for (int i = 0; i < n; i++) {
        const double *row = matrix + order[i] * n;
        double sum = 0.0;
        for (int j = 0; j < i; j++)
            sum += row[j] * change[j];
        change[i] = (-residual[order[i]] - sum) / row[i];
    }
    for (int i = n - 1; i >= 0; i--) {
        const double *row = matrix + order[i] * n;
        double sum = 0.0;
        for (int j = i + 1; j < n; j++)
            sum += row[j] * change[j];
        change[i] -= sum;
    }
}

/* Newton's method, with a Jacobian from central differences that is kept while the changes are small. The
 * caller owns the loop, so that its equations appear once in the code:
 *
 *     cr_newton state = cr_newton_begin(x);
 *     do { residual = f(x); } while (cr_newton_next(self, &state, n, x, residual, jacobian, order, spare));
 */
typedef enum { CR_NEWTON_ABOVE, CR_NEWTON_BELOW, CR_NEWTON_RESTORED, CR_NEWTON_STEPPED } cr_newton_phase;

typedef struct {
    cr_newton_phase phase; /* where the residual was asked for */
    int column, steps;
    double offset; /* of the difference */
    double change; /* the largest relative one of the last step */
} cr_newton;

CR_FUNCTION void cr_newton_probe(cr_newton *state, double *x, int column)
{
    state->phase = CR_NEWTON_ABOVE;
    state->column = column;
    state->offset = fmax(fabs(0.02 * x[column]), 1e-6);
    x[column] += state->offset;
}

CR_FUNCTION cr_newton cr_newton_begin(double *x)
{
    cr_newton state = {CR_NEWTON_ABOVE, 0, 0, 0.0, 1.0};
    cr_newton_probe(&state, x, 0);
    return state;
}

CR_FUNCTION void cr_newton_difference(cr_newton *state, int n, double *x, const double *residual,
                                      double *jacobian)
{
    bool above = state->phase == CR_NEWTON_ABOVE;
    int column = n == 1 ? 0 : state->column;
    for (int i = 0; i < n; i++) {
        double *entry = &jacobian[i * n + column];
        *entry = above ? residual[i] : (*entry - residual[i]) / (2.0 * state->offset);
    }
    x[column] += above ? -2.0 * state->offset : state->offset;
    state->phase = above ? CR_NEWTON_BELOW : CR_NEWTON_RESTORED;
}

CR_FUNCTION void cr_newton_step(cr_newton *state, int n, double *x, const double *change)
{
    state->phase = CR_NEWTON_STEPPED;
    state->steps++;
    state->change = 0.0;
    for (int i = 0; i < n; i++) {
        if (fabs(x[i]) > 1e-8 && fabs(change[i] / x[i]) > state->change)
            state->change = fabs(change[i] / x[i]);
        x[i] += change[i];
    }
}

CR_FUNCTION bool cr_newton_converged(const cr_newton *state, int n, const double *residual)
{
    for (int i = 0; i < n; i++)
        if (fabs(residual[i]) > 1e-8)
            return false;
    return state->change <= 1e-6;
}

/* Returns whether the residual is wanted again, at the new x. `order` and `spare` are room for n. */
CR_FUNCTION bool cr_newton_next(cr_instance *self, cr_newton *state, int n, double *x, const double *residual,
                                double *jacobian, int *order, double *spare)
{
    enum { MAX_STEPS = 50 };
    if (state->phase == CR_NEWTON_ABOVE || state->phase == CR_NEWTON_BELOW) {
        cr_newton_difference(state, n, x, residual, jacobian);
        return true;
    }
    bool stepped = state->phase == CR_NEWTON_STEPPED;
    if (stepped && cr_newton_converged(state, n, residual))
        return false;
    if (state->steps == MAX_STEPS) {
        cr_fail(self, CR_FAULT_NO_CONVERGENCE);
        return false;
    }
    if (stepped ? state->change > 0.05 : state->column + 1 < n) {
        cr_newton_probe(state, x, stepped || n == 1 ? 0 : state->column + 1);
        return true;
    }
    if (!stepped && !cr_crout_decompose(n, jacobian, order, spare)) {
        cr_fail(self, CR_FAULT_SINGULAR);
        return false;
    }
    if (n == 1)
        spare[0] = -residual[0] / jacobian[0];
    else
        cr_crout_solve(n, jacobian, order, residual, spare);
    cr_newton_step(state, n, x, spare);
    return true;
}

#endif
