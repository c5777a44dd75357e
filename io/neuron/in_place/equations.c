/* Stands in for Cvode::fun_thread and Cvode::solvex_thread. Nothing but CVode sees the trials within a step,
 * so their kernels work on its vectors and leave NEURON's fields alone. They also keep each equation's df/dx,
 * for which NEURON would compute all rates again. A step ends with an evaluation that has no output. That one
 * stays NEURON's, and brings its variables up to date. */
#include "io/neuron/in_place/equations.h"

#include "coreengine/base/containers.h"
#include "coreengine/base/dlsym_table.h"
#include "io/neuron/abi/redirect.h"
#include "io/neuron/in_place/in_place.h"
#include "io/neuron/snapshot/snapshot.h"

#include <string.h>

enum { MAX_THREADS = 256, MIN_STATES = 16 /* fewer do not repay the bookkeeping */ };

typedef struct {
    cr_ode_block of;
    cr_trial_kind kind;
} block;

/* What a trial leaves for the solve that follows it, in one of NEURON's threads. */
typedef struct {
    _Alignas(64) const Cvode *stepping;
    const Cvode *tried; /* NULL if the last evaluation was NEURON's */
    const double *y;
    cr_arena arena;
    cr_list blocks;
    double *slopes;
    size_t slope_capacity;
    int64_t count;
} trial_state;

static trial_state trials[MAX_THREADS];

static struct {
    double (*h)(Cvode *), (*gam)(Cvode *);
    void (*play_continuous_thread)(Cvode *, double, NrnThread *);
    void (*nocap_v)(Cvode *, const void *, NrnThread *);
    void (*rhs_memb)(Cvode *, const void *, CvMembList *, NrnThread *);
    void (*lhs_memb)(Cvode *, const void *, CvMembList *, NrnThread *);
    void (*long_difus_solve)(const void *, int, NrnThread *);
    double *(*node_d_storage)(NrnThread *);
} own;

enum { RIGHT_HAND_SIDE, SOLVE };
static cr_redirection equations[2];

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare their variable */
#define EACH_LIST(list, of)                                                                                  \
    for (Memb_list *list = (Memb_list *)(of)->ml.begin; list < (Memb_list *)(of)->ml.end; list++)
#define EACH_BLOCK(one, state)                                                                               \
    for (const block *one = (state)->blocks.items;                                                           \
         one < (block *)(state)->blocks.items + (state)->blocks.count; one++)
/* NOLINTEND(bugprone-macro-parentheses) */

static const CvodeThreadData *data_of(const Cvode *cvode, const NrnThread *thread)
{
    return cvode->ctd_ + (cvode->nctd_ > 1 ? thread->id : 0);
}

/* Whether all that runs within an evaluation is known, and this build of NEURON has the layout that we know.
 */
static bool is_plain(const Cvode *cvode, const NrnThread *thread)
{
    if (cvode->ncv_ != *nrn.net_cvode_instance || cvode->ncv_->stiff_ != 2 || *nrn.nrnthread_v_transfer_ ||
        *nrn.nrn_multisplit_setup_ || *nrn.nrn_nonvint_block || cr_neuron_step_hooks().calls_back)
        return false;
    const CvodeThreadData *data = data_of(cvode, thread);
    return data->nvsize_ >= MIN_STATES && NRN_COUNT(data->pv_, double *) == (size_t)data->nvsize_ &&
           NRN_COUNT(data->pvdot_, double *) == (size_t)data->nvsize_ && data->cmlcap_ &&
           !data->before_breakpoint_ && !data->after_solve_;
}

/* Whether NEURON takes the currents of some instances from their fields, to find the voltage at a section's
 * end. */
static bool is_at_an_end(const CvodeThreadData *data, int number)
{
    const CvMembList *type = data->no_cap_memb_;
    while (type && type->index != number)
        type = type->next;
    return type != NULL;
}

/* The vectors have the voltages of the nodes with capacitance, and then the blocks in NEURON's order. */
static bool list_blocks(const CvodeThreadData *data, const NrnThread *thread, trial_state *state)
{
    int first = data->neq_v_;
    state->blocks.count = 0;
    for (const CvMembList *type = data->cv_memb_list_; type; type = type->next) {
        const Memb_func *functions = cr_neuron_type_at(type->index);
        int width = functions->ode_count ? functions->ode_count(type->index) : 0;
        if (cr_in_place_may_see_others(type->index))
            return false;
        EACH_LIST(list, type)
        {
            if (list->nodecount < 0 || (int64_t)width * list->nodecount > data->nvsize_ - first)
                return false;
            block next = {{list, type->index, first, width, &NRN_AT(data->pv_, double *, first),
                           &NRN_AT(data->pvdot_, double *, first)},
                          CR_NO_TRIAL};
            next.kind = list->nodecount && !is_at_an_end(data, type->index)
                            ? cr_in_place_trial_kind(thread, &next.of)
                            : CR_NO_TRIAL;
            CR_APPEND(&state->blocks, &state->arena, block, next);
            first += width * list->nodecount;
        }
    }
    state->slopes =
        cr_arena_reserve(&state->arena, state->slopes, &state->slope_capacity, (size_t)first, sizeof(double));
    return first == data->nvsize_ && !state->arena.refused;
}

static int size_of(const block *one)
{
    return one->of.width * one->of.list->nodecount;
}

static void scatter(double *const *places, const double *vector, const block *one)
{
    for (int k = 0, size = size_of(one); k < size; k++)
        *places[k] = vector[one->of.first + k];
}

static void gather_derivatives(double *vector, const trial_state *state)
{
    EACH_BLOCK(one, state)
    for (int k = 0, size = one->kind ? 0 : size_of(one); k < size; k++)
        vector[one->of.first + k] = *one->of.derivatives[k];
}

static void run(nmodl_function function, const void *token, NrnThread *thread, const trial_state *state,
                double *ydot)
{
    EACH_BLOCK(one, state)
    {
        const Memb_func *functions = cr_neuron_type_at(one->of.number);
        nrn_mechanism_function *registered = function == NMODL_CURRENT_FUNCTION ? functions->current
                                             : function == NMODL_ODE_SPEC       ? functions->ode_spec
                                                                                : functions->ode_matsol;
        int first = one->of.first;
        if (!registered || (function == NMODL_ODE_MATSOL && one->kind == CR_TRIAL_WITH_SLOPES))
            continue;
        if (one->kind)
            cr_in_place_run_trial(
                function, token, thread, &one->of,
                (cr_trial){state->y + first, ydot + first, .slopes = state->slopes + first});
        else
            registered(token, thread, one->of.list, one->of.number);
    }
}

static void clear_nodes(const CvodeThreadData *data, double *values)
{
    memset(values + data->rootnode_begin_index_, 0,
           (size_t)(data->rootnode_end_index_ - data->rootnode_begin_index_) * sizeof *values);
    memset(values + data->vnode_begin_index_, 0,
           (size_t)(data->vnode_end_index_ - data->vnode_begin_index_) * sizeof *values);
}

/* uF/cm2 */
static const double *capacitances(const Memb_list *list)
{
    return nrn.get_data_ptrs(NRN_CAP)[CR_CAPACITANCE_CM] + list->m_storage_offset;
}

static void scatter_states(const CvodeThreadData *data, const void *token, NrnThread *thread,
                           const trial_state *state)
{
    for (int k = 0; k < data->neq_v_; k++)
        *NRN_AT(data->pv_, double *, k) = state->y[k];
    EACH_BLOCK(one, state)
    if (!one->kind)
        scatter(one->of.states, state->y, one);
    EACH_BLOCK(one, state)
    if (cr_neuron_type_at(one->of.number)->ode_synonym)
        cr_neuron_type_at(one->of.number)->ode_synonym(token, thread, one->of.list, one->of.number);
}

/* Adds the axial currents to those in rhs, and divides by the capacitance. */
static void derive_voltages(const CvodeThreadData *data, NrnThread *thread, double *ydot)
{
    const double *a = nrn.node_a_storage(thread), *b = nrn.node_b_storage(thread),
                 *v = nrn.node_voltage_storage(thread);
    const int *parents = thread->_v_parent_index;
    double *rhs = nrn.node_rhs_storage(thread);
    for (int n = data->vnode_begin_index_; n < data->vnode_end_index_; n++) {
        double drop = v[parents[n]] - v[n];
        rhs[n] -= b[n] * drop;
        rhs[parents[n]] += a[n] * drop;
    }
    EACH_LIST(list, data->cmlcap_)
    {
        const double *cm = capacitances(list);
#pragma omp simd
        for (int k = 0; k < list->nodecount; k++)
            ydot[k] = rhs[list->nodeindices[k]] / (1e-3 * cm[k]);
        ydot += list->nodecount;
    }
}

static bool begin_trial(Cvode *cvode, double t, NrnThread *thread, trial_state *state)
{
    if (state->stepping != cvode || !is_plain(cvode, thread))
        return false;
    double h = own.h(cvode);
    thread->_t = t;
    thread->_dt = h != 0 ? h : 1e-8;
    own.play_continuous_thread(cvode, t, thread);
    return !*nrn.diam_changed && list_blocks(data_of(cvode, thread), thread, state);
}

static void right_hand_side(Cvode *cvode, const void *token, double t, double *y, double *ydot,
                            NrnThread *thread)
{
    trial_state *state = thread->id < MAX_THREADS ? &trials[thread->id] : NULL;
    if (state)
        state->tried = ydot && begin_trial(cvode, t, thread, state) ? cvode : NULL;
    if (!state || !state->tried) {
        ((__typeof__(right_hand_side) *)equations[RIGHT_HAND_SIDE].own)(cvode, token, t, y, ydot, thread);
        return;
    }
    const CvodeThreadData *data = data_of(cvode, thread);
    state->y = y;
    state->count++;
    scatter_states(data, token, thread, state);
    own.nocap_v(cvode, token, thread);
    clear_nodes(data, nrn.node_rhs_storage(thread));
    run(NMODL_CURRENT_FUNCTION, token, thread, state, ydot);
    own.rhs_memb(cvode, token, NULL, thread); /* fstim, fsyn and fclamp */
    derive_voltages(data, thread, ydot);
    run(NMODL_ODE_SPEC, token, thread, state, ydot);
    own.long_difus_solve(token, 1, thread);
    gather_derivatives(ydot, state);
}

/* Hines's elimination, with one division a node. On entry d has the membrane's conductances. */
static void solve_voltages(const CvodeThreadData *data, NrnThread *thread, double *x)
{
    const double *a = nrn.node_a_storage(thread), *b = nrn.node_b_storage(thread);
    const int *parents = thread->_v_parent_index;
    double *d = own.node_d_storage(thread), *rhs = nrn.node_rhs_storage(thread), factor = 1e-3 * thread->cj;
    const double *given = x;
    clear_nodes(data, rhs);
    EACH_LIST(list, data->cmlcap_)
    {
        const double *cm = capacitances(list);
        for (int k = 0; k < list->nodecount; k++) {
            d[list->nodeindices[k]] += factor * cm[k];
            rhs[list->nodeindices[k]] = *given++ * (factor * cm[k]);
        }
    }
    for (int n = data->vnode_end_index_ - 1; n >= data->vnode_begin_index_; n--) {
        double inverse = 1 / (d[n] - b[n]), share = a[n] * inverse;
        d[parents[n]] -= share * d[n];
        rhs[parents[n]] -= share * rhs[n];
        rhs[n] *= inverse;
        d[n] = b[n] * inverse;
    }
    for (int n = data->rootnode_begin_index_; n < data->rootnode_end_index_; n++)
        rhs[n] /= d[n];
    for (int n = data->vnode_begin_index_; n < data->vnode_end_index_; n++)
        rhs[n] -= d[n] * rhs[parents[n]];
    for (int k = 0; k < data->neq_v_; k++)
        x[k] = *NRN_AT(data->pvdot_, double *, k);
}

/* Replaces b with the x of (I - gamma J) x = b, where J is that of the last trial. */
static int solve(Cvode *cvode, const void *token, double *b, double *y, NrnThread *thread)
{
    trial_state *state = thread->id < MAX_THREADS ? &trials[thread->id] : NULL;
    if (!state || state->tried != cvode)
        return ((__typeof__(solve) *)equations[SOLVE].own)(cvode, token, b, y, thread);
    const CvodeThreadData *data = data_of(cvode, thread);
    double gamma = own.gam(cvode);
    thread->cj = 1 / gamma;
    thread->_dt = gamma;
    clear_nodes(data, own.node_d_storage(thread));
    own.lhs_memb(cvode, token, data->cv_memb_list_, thread);
    solve_voltages(data, thread, b);
    EACH_BLOCK(one, state)
    {
        if (one->kind == CR_TRIAL_WITH_SLOPES)
            cr_divide_by_diagonal(b + one->of.first, state->slopes + one->of.first, gamma, size_of(one));
        else if (!one->kind)
            scatter(one->of.derivatives, b, one);
    }
    run(NMODL_ODE_MATSOL, token, thread, state, b);
    own.long_difus_solve(token, 2, thread);
    gather_derivatives(b, state);
    return 0;
}

static cr_redirection equations[2] = {
    [RIGHT_HAND_SIDE] = {"_ZN5Cvode10fun_threadERKN6neuron18model_sorted_tokenEdPdS4_P9NrnThread",
                         .ours = (void *)right_hand_side},
    [SOLVE] = {"_ZN5Cvode13solvex_threadERKN6neuron18model_sorted_tokenEPdS4_P9NrnThread",
               .ours = (void *)solve}};

static bool is_replaced;

void cr_in_place_replace_equations(bool on)
{
#define METHOD(member, name) CR_SYMBOL(__typeof__(own), member, name)
    static const cr_symbol methods[] = {
        METHOD(h, "_ZN5Cvode1hEv"),
        METHOD(gam, "_ZN5Cvode3gamEv"),
        METHOD(play_continuous_thread, "_ZN5Cvode22play_continuous_threadEdP9NrnThread"),
        METHOD(nocap_v, "_ZN5Cvode7nocap_vERKN6neuron18model_sorted_tokenEP9NrnThread"),
        METHOD(rhs_memb, "_ZN5Cvode8rhs_membERKN6neuron18model_sorted_tokenEP10CvMembListP9NrnThread"),
        METHOD(lhs_memb, "_ZN5Cvode8lhs_membERKN6neuron18model_sorted_tokenEP10CvMembListP9NrnThread"),
        METHOD(long_difus_solve, "_Z16long_difus_solveRKN6neuron18model_sorted_tokenEiR9NrnThread"),
        METHOD(node_d_storage, "_ZN9NrnThread14node_d_storageEv"),
        {NULL, 0}};
    is_replaced = on && nrn.extra_scatterlist && !cr_symbols_bind(nrn.library, methods, &own) &&
                  cr_redirect(nrn.library, &equations[SOLVE], true) &&
                  cr_redirect(nrn.library, &equations[RIGHT_HAND_SIDE], true);
    if (is_replaced)
        return;
    cr_redirect(nrn.library, &equations[RIGHT_HAND_SIDE], false);
    cr_redirect(nrn.library, &equations[SOLVE], false);
}

int64_t cr_cvode_take_trials(void)
{
    int64_t count = 0;
    for (int k = 0; k < *nrn.nrn_nthread && k < MAX_THREADS; k++) {
        count += trials[k].count;
        trials[k].count = 0;
    }
    return count;
}

/* The threads of an integrator: one with the local step, and otherwise all. */
typedef struct {
    int first, end;
} thread_span;

static void mark_stepping(thread_span threads, const Cvode *cvode)
{
    for (int k = threads.first; k < threads.end && k < MAX_THREADS; k++)
        trials[k].stepping = cvode;
}

static void end_step(const thread_span *threads)
{
    mark_stepping(*threads, NULL);
}

int cr_cvode_step(Cvode *cvode, const void *token, int (*advance)(Cvode *, const void *))
{
    if (!is_replaced || cvode->ncv_ != *nrn.net_cvode_instance)
        return advance(cvode, token);
    __attribute__((cleanup(end_step))) const thread_span threads = {
        cvode->nth_ ? cvode->nth_->id : 0, cvode->nth_ ? cvode->nth_->id + 1 : *nrn.nrn_nthread};
    mark_stepping(threads, cvode);
    return advance(cvode, token);
}
