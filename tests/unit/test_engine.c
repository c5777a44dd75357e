/* The engine on models built by hand, against mathematics. */
#include "coreengine/engine.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { CELLS = 5, CELL_NODES = 40, NODES = CELLS * CELL_NODES };

static double draw(uint32_t *seed)
{
    *seed = *seed * 1664525U + 1013904223U;
    return (*seed >> 8) / 16777216.;
}

/* Random trees of bare capacitance, their nodes interleaved, with conductances over six decades. */
static cr_model *make_forest(void)
{
    static const cr_field fields[] = {{"cm", 1}, {"i_cap", 1}};
    cr_error err;
    cr_model *model = NULL;
    assert_int_equal(cr_model_create(&model, &err), CR_OK);
    cr_arena *arena = &model->arena;
    cr_nodes *nodes = &model->nodes;
    *nodes = (cr_nodes){.count = NODES,
                        .parent = CR_NEW(arena, int32_t, NODES),
                        .a = CR_NEW(arena, double, NODES),
                        .b = CR_NEW(arena, double, NODES),
                        .area = CR_NEW(arena, double, NODES),
                        .v = CR_NEW(arena, double, NODES)};
    model->mechanism_count = 1;
    model->mechanisms = CR_NEW(arena, cr_mechanism, 1);
    cr_mechanism *capacitance = model->mechanisms;
    *capacitance = (cr_mechanism){.name = "capacitance",
                                  .kind = CR_CAPACITANCE,
                                  .count = NODES,
                                  .node = CR_NEW(arena, int32_t, NODES),
                                  .field_count = 2,
                                  .fields = cr_arena_copy(arena, fields, 2, sizeof *fields),
                                  .column_count = 2,
                                  .data = CR_NEW(arena, double, 2 * NODES)};
    uint32_t seed = 1;
    for (int32_t n = 0; n < NODES; n++) {
        int32_t depth = n / CELLS;
        int32_t back = draw(&seed) < 0.7 ? 1 : 1 + (int32_t)(draw(&seed) * depth);
        nodes->parent[n] = depth ? n - CELLS * back : -1;
        nodes->area[n] = 10 + 300 * draw(&seed);
        nodes->v[n] = -80 + 100 * draw(&seed);
        double conductance = pow(10, -3 + 6 * draw(&seed)); /* uS */
        nodes->b[n] = -100 * conductance / nodes->area[n];
        nodes->a[n] = depth ? -100 * conductance / nodes->area[nodes->parent[n]] : 0;
        capacitance->node[n] = n;
        capacitance->data[n] = 0.5 + draw(&seed);
    }
    return model;
}

static void advance(cr_model *model, cr_engine_options options, int64_t steps)
{
    cr_error err = {0};
    cr_engine *engine = NULL;
    assert_int_equal(cr_engine_create(&options, &engine, &err), CR_OK);
    cr_engine_load(engine, model, &err);
    assert_string_equal(err.message, "");
    assert_int_equal(cr_engine_advance(engine, steps, NULL, &err), CR_OK);
    assert_int_equal(cr_engine_collect(engine, model, &err), CR_OK);
    cr_engine_destroy(engine);
}

/* One backward Euler step, by Gaussian elimination on the dense matrix in extended precision. */
static void dense_step(const cr_model *model, long double v[NODES])
{
    static long double matrix[NODES][NODES];
    const cr_nodes *nodes = &model->nodes;
    memset(matrix, 0, sizeof matrix);
    for (int n = 0; n < NODES; n++) {
        long double capacity = 0.001L * model->mechanisms[0].data[n] / model->dt;
        v[n] = capacity * nodes->v[n];
        matrix[n][n] += capacity;
        int parent = nodes->parent[n];
        if (parent < 0)
            continue;
        matrix[n][n] -= matrix[n][parent] = nodes->b[n];
        matrix[parent][parent] -= matrix[parent][n] = nodes->a[n];
    }
    for (int pivot = 0; pivot < NODES; pivot++) {
        for (int row = 0; row < NODES; row++) {
            long double factor = row == pivot ? 0 : matrix[row][pivot] / matrix[pivot][pivot];
            for (int column = pivot; column < NODES && factor != 0; column++)
                matrix[row][column] -= factor * matrix[pivot][column];
            v[row] -= factor * v[pivot];
        }
    }
    for (int n = 0; n < NODES; n++)
        v[n] /= matrix[n][n];
}

static void check_solver(cr_engine_options options, double tolerance)
{
    long double expected[NODES];
    cr_model *model = make_forest();
    dense_step(model, expected);
    advance(model, options, 1);
    for (int n = 0; n < NODES; n++)
        assert_true(fabsl(model->nodes.v[n] - expected[n]) < tolerance);
    cr_model_destroy(model);
}

static void elimination_from_the_leaves_solves_the_tree(void **state)
{
    (void)state;
    check_solver((cr_engine_options){0}, 1e-12);
}

static void contraction_solves_the_tree(void **state)
{
    (void)state;
    check_solver((cr_engine_options){.device = CR_DEVICE_EMULATED_GPU}, 1e-12);
}

/* It subtracts, and so loses as many digits as the conductances span. */
static void neurons_elimination_solves_the_tree(void **state)
{
    (void)state;
    check_solver((cr_engine_options){.exact = true}, 1e-7);
}

static void tiles_and_threads_do_not_change_a_bit(void **state)
{
    (void)state;
    const cr_device devices[] = {CR_DEVICE_CPU, CR_DEVICE_EMULATED_GPU};
    for (int d = 0; d < 2; d++) {
        cr_model *together = make_forest();
        cr_model *apart = make_forest();
        advance(together, (cr_engine_options){.device = devices[d]}, 100);
        advance(apart, (cr_engine_options){.device = devices[d], .tile_nodes = 1, .threads = 2}, 30);
        advance(apart, (cr_engine_options){.device = devices[d], .tile_nodes = 2 * CELL_NODES}, 70);
        assert_memory_equal(together->nodes.v, apart->nodes.v, NODES * sizeof(double));
        assert_memory_equal(&together->t, &apart->t, sizeof(double));
        cr_model_destroy(together);
        cr_model_destroy(apart);
    }
}

static void the_plan_is_reused_until_the_structure_changes(void **state)
{
    (void)state;
    cr_error err;
    cr_engine *engine = NULL;
    cr_model *model = make_forest();
    assert_int_equal(cr_engine_create(&(cr_engine_options){0}, &engine, &err), CR_OK);
    assert_int_equal(cr_engine_load(engine, model, &err), CR_OK);
    assert_false(cr_engine_statistics(engine).plan_reused);
    model->nodes.b[NODES - 1] *= 2;
    assert_int_equal(cr_engine_load(engine, model, &err), CR_OK);
    assert_true(cr_engine_statistics(engine).plan_reused);
    model->nodes.parent[NODES - 1] = -1;
    assert_int_equal(cr_engine_load(engine, model, &err), CR_OK);
    assert_false(cr_engine_statistics(engine).plan_reused);
    cr_engine_destroy(engine);
    cr_model_destroy(model);
}

typedef struct {
    cr_model *model;
    bool varies_cm;
} variants;

static cr_status select_variant(void *context, int32_t replica, cr_error *err)
{
    (void)err;
    const variants *all = context;
    for (int32_t n = 0; n < NODES; n++)
        all->model->nodes.v[n] = -80 + (n * (replica + 3)) % 100;
    all->model->mechanisms[0].data[CELLS] = all->varies_cm ? 1 + replica : 1;
    return CR_OK;
}

static void each_replica_solves_its_own_tree(void **state)
{
    (void)state;
    enum { REPLICAS = 3 };
    for (int k = 0; k < 4; k++) {
        cr_error err;
        cr_engine *engine = NULL;
        cr_collector *collector = NULL;
        variants all = {make_forest(), .varies_cm = k % 2};
        cr_engine_options options = {k / 2 ? CR_DEVICE_EMULATED_GPU : CR_DEVICE_CPU,
                                     .tile_nodes = 2 * CELL_NODES};
        assert_int_equal(cr_engine_create(&options, &engine, &err), CR_OK);
        assert_int_equal(cr_engine_load_replicas(
                             engine, all.model,
                             &(cr_replicas){REPLICAS, 1, &all, select_variant, .isolated = false}, &err),
                         CR_OK);
        assert_int_equal(cr_engine_advance(engine, 1, NULL, &err), CR_OK);
        assert_int_equal(cr_collector_open(engine, &collector, &err), CR_OK);
        for (int32_t replica = 0; replica < REPLICAS; replica++) {
            long double expected[NODES];
            select_variant(&all, replica, &err);
            dense_step(all.model, expected);
            assert_int_equal(cr_collector_take(collector, replica, all.model, &err), CR_OK);
            for (int n = 0; n < NODES; n++)
                assert_true(fabsl(all.model->nodes.v[n] - expected[n]) < 1e-12);
        }
        cr_collector_close(collector);
        cr_engine_destroy(engine);
        cr_model_destroy(all.model);
    }
}

/* The forest with a leak whose conductance and reversal potential differ from node to node. */
static cr_model *make_leaky_forest(void)
{
    static cr_field fields[] = {{"g", 1}, {"e", 1}};
    cr_model *model = make_forest();
    cr_mechanism *both = CR_NEW(&model->arena, cr_mechanism, 2);
    both[0] = model->mechanisms[0];
    both[1] =
        (cr_mechanism){.name = "leak",
                       .mod_text = "NEURON { SUFFIX leak NONSPECIFIC_CURRENT i RANGE g, e }\n"
                                   "PARAMETER { g e }\nASSIGNED { v i }\nBREAKPOINT { i = g * (v - e) }\n",
                       .kind = CR_DENSITY,
                       .count = NODES,
                       .node = both[0].node,
                       .field_count = 2,
                       .fields = fields,
                       .column_count = 2,
                       .data = CR_NEW(&model->arena, double, 2 * NODES)};
    for (int32_t n = 0; n < 2 * NODES; n++)
        both[1].data[n] = n < NODES ? 1e-6 * (n + 1) : -0.2 * n;
    model->mechanisms = both;
    model->mechanism_count = 2;
    return model;
}

static cr_status select_leak(void *context, int32_t replica, cr_error *err)
{
    (void)err;
    ((cr_model *)context)->mechanisms[1].data[0] = 1e-4 * (replica + 1);
    return CR_OK;
}

/* A node's own numbers are v, i_cap, the leak's current and its varied g. The rest of the range is for
 * padding. */
static void replicas_share_the_tree_and_unvaried_parameters(void **state)
{
    (void)state;
    enum { FEW = 2, MANY = 1002, OWN_NUMBERS = 4 };
    for (int lanes = 0; lanes < 2; lanes++) {
        size_t bytes[2];
        for (int k = 0; k < 2; k++) {
            cr_error err;
            cr_engine *engine = NULL;
            cr_model *model = make_leaky_forest();
            cr_engine_options options = {.device = lanes ? CR_DEVICE_EMULATED_GPU : CR_DEVICE_CPU};
            assert_int_equal(cr_engine_create(&options, &engine, &err), CR_OK);
            assert_int_equal(cr_engine_load_replicas(
                                 engine, model,
                                 &(cr_replicas){k ? MANY : FEW, 1, model, select_leak, .isolated = false},
                                 &err),
                             CR_OK);
            bytes[k] = cr_engine_statistics(engine).host_bytes;
            cr_engine_destroy(engine);
            cr_model_destroy(model);
        }
        double numbers = (double)(bytes[1] - bytes[0]) / ((MANY - FEW) * NODES * sizeof(double));
        assert_true(numbers > OWN_NUMBERS - 0.5 && numbers < OWN_NUMBERS + 0.25);
    }
}

static void assert_refused(cr_model *model, const char *cause)
{
    cr_error err;
    assert_int_equal(cr_model_validate(model, &err), CR_ERR_INPUT);
    assert_non_null(strstr(err.message, cause));
    cr_model_destroy(model);
}

static void the_validator_names_what_is_wrong(void **state)
{
    (void)state;
    cr_model *model = make_forest();
    model->nodes.parent[7] = 7;
    assert_refused(model, "parent of node 7");
    model = make_forest();
    model->nodes.v[3] = NAN;
    assert_refused(model, "v of node 3");
    model = make_forest();
    model->mechanisms[0].node[9] = 8;
    assert_refused(model, "mechanism capacitance: node 8 has it twice");
    model = make_forest();
    model->dt = 0;
    assert_refused(model, "dt is 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elimination_from_the_leaves_solves_the_tree),
        cmocka_unit_test(contraction_solves_the_tree),
        cmocka_unit_test(neurons_elimination_solves_the_tree),
        cmocka_unit_test(tiles_and_threads_do_not_change_a_bit),
        cmocka_unit_test(the_plan_is_reused_until_the_structure_changes),
        cmocka_unit_test(each_replica_solves_its_own_tree),
        cmocka_unit_test(replicas_share_the_tree_and_unvaried_parameters),
        cmocka_unit_test(the_validator_names_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
