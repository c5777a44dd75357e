/* derivimplicit in a symbolic run: an ND_NEWTON node in, Newton steps in the graph out, with a symbolic
 * Jacobian. Linear equations take one step. Others take three, and an instance that then fails scopmath's
 * stopping test is deferred. */
#include "nmodl_out/optimise/symbolic_run.h"

enum { MAX_UNKNOWNS = 16, STEPS = 3 };

static const double CONVERGED = 1e-6;  /* the relative change of an unknown */
static const double NEGLIGIBLE = 1e-8; /* an unknown, or a residual */

typedef struct {
    int n;
    int regs[MAX_UNKNOWNS], first_residual;
    nm_value *unknowns[MAX_UNKNOWNS];
    nm_value *rows[MAX_UNKNOWNS][MAX_UNKNOWNS + 1]; /* the Jacobian, and then the residual */
    nm_value *changes[MAX_UNKNOWNS];
    bool linear;
} newton_step;

/* Evaluates the residuals at new unknowns. scopmath runs the block many times, so the symbolic run fails
 * unless the block leaves the unknowns alone and gives the same result twice. */
static void evaluate(nm_symbolic_run *self, const nm_node *newton, newton_step *step)
{
    for (int j = 0; j < step->n; j++)
        self->regs[step->regs[j]] = step->unknowns[j] =
            nm_unknown(self->graph, nm_reg_value(self, step->regs[j]));
    nm_symbolic_eval(self, newton->a);
    nm_value **once = nm_copy_regs(self);
    nm_symbolic_eval(self, newton->a);
    for (int reg = 0; reg < self->reg_count; reg++)
        self->failed |=
            self->owners[reg]->kind != SY_LOCAL && reg != self->deferred && once[reg] != self->regs[reg];
    nm_drop_regs(self, once);
    for (int i = 0; i < step->n; i++) {
        self->failed |= self->regs[step->regs[i]] != step->unknowns[i];
        step->rows[i][step->n] = nm_reg_value(self, step->first_residual + i);
    }
}

static void differentiate(nm_symbolic_run *self, newton_step *step)
{
    step->linear = true;
    for (int i = 0; i < step->n; i++) {
        for (int j = 0; j < step->n && !self->failed; j++) {
            nm_value *residual = step->rows[i][step->n];
            nm_value *derivative = nm_differentiate_linear(self->graph, residual, step->unknowns[j]);
            for (int k = 0; k < step->n && step->linear; k++)
                step->linear = derivative && !nm_depends_on(self->graph, derivative, step->unknowns[k]);
            step->rows[i][j] =
                derivative ? derivative : nm_differentiate(self->graph, residual, step->unknowns[j]);
            self->failed |= !step->rows[i][j];
        }
    }
}

/* Clears the pivot's column in another row. */
static void eliminate(nm_graph *graph, newton_step *step, int pivot, int row)
{
    nm_value *factor = nm_arithmetic(graph, ND_DIVIDE, step->rows[row][pivot], step->rows[pivot][pivot]);
    for (int j = pivot + 1; j <= step->n; j++)
        if (!nm_is_literal(step->rows[pivot][j], 0.0))
            step->rows[row][j] =
                nm_arithmetic(graph, ND_SUBTRACT, step->rows[row][j],
                              nm_arithmetic(graph, ND_MULTIPLY, factor, step->rows[pivot][j]));
}

/* Gauss-Jordan elimination. The diagonal holds 1 / dt, so there is no need to choose pivots. */
static void take_step(nm_symbolic_run *self, newton_step *step)
{
    nm_graph *graph = self->graph;
    for (int pivot = 0; pivot < step->n; pivot++)
        for (int row = 0; row < step->n; row++)
            if (row != pivot && !nm_is_literal(step->rows[row][pivot], 0.0))
                eliminate(graph, step, pivot, row);
    for (int j = 0; j < step->n; j++) {
        step->changes[j] = nm_arithmetic(graph, ND_DIVIDE, step->rows[j][step->n], step->rows[j][j]);
        nm_set_reg(self, step->regs[j],
                   nm_arithmetic(graph, ND_SUBTRACT, step->unknowns[j], step->changes[j]));
    }
}

static nm_value *is_within(nm_graph *graph, nm_value *value, nm_value *bound)
{
    return nm_comparison(graph, ND_LESS_EQUAL, nm_applied(graph, nm_builtin_named("fabs"), 1, &value), bound);
}

static void require_convergence(nm_symbolic_run *self, newton_step *step)
{
    nm_graph *graph = self->graph;
    nm_value *negligible = nm_literal(graph, NEGLIGIBLE), *one = nm_literal(graph, 1.0);
    for (int j = 0; j < step->n; j++) {
        nm_value *size = nm_applied(graph, nm_builtin_named("fabs"), 1, &step->unknowns[j]);
        nm_value *allowed = nm_arithmetic(graph, ND_MULTIPLY, nm_literal(graph, CONVERGED), size);
        nm_value *settled = is_within(graph, step->changes[j], allowed);
        nm_require(self, nm_choice(graph, is_within(graph, step->unknowns[j], negligible), one, settled));
        nm_require(self, is_within(graph, nm_reg_value(self, step->first_residual + j), negligible));
    }
}

void nm_symbolic_newton(nm_symbolic_run *self, const nm_node *newton)
{
    newton_step step = {.n = newton->items.count,
                        .first_residual = self->program->first_reg[newton->symbol->id]};
    self->failed |= !newton->number || step.n > MAX_UNKNOWNS;
    for (int j = 0; j < step.n && !self->failed; j++)
        self->failed |= (step.regs[j] = nm_reg_of(self, newton->items.items[j])) < 0;
    for (int taken = 0; taken < STEPS && !step.linear && !self->failed; taken++) {
        evaluate(self, newton, &step);
        differentiate(self, &step);
        self->failed |= !step.linear && self->deferred < 0;
        if (!self->failed)
            take_step(self, &step);
    }
    nm_symbolic_eval(self, newton->a);
    if (!self->failed && !step.linear)
        require_convergence(self, &step);
}
