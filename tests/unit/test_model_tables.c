/* A model with rows in every table goes through each operation, which must carry a table or refuse it by
 * name. */
#include "coreengine/base/atomic_file.h"
#include "coreengine/model/projection.h"
#include "coreengine/model/replicate.h"
#include "coreengine/model/transport.h"
#include "coreengine/plan/cache_key.h"
#include "io/dataset/dataset.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define ARRAY(type, ...)                                                                                     \
    ((type *)cr_arena_copy(&m->arena, (type[]){__VA_ARGS__}, 1, sizeof((type[]){__VA_ARGS__})))

enum { REF_COUNT = 11, CORE = CR_TABLE_TRANSFER_TARGETS };

static cr_error err;

/* Two cells of one node, and all tables through `last`. Every variable has a value of its own, from `base`
 * on. */
static cr_model *make_model(int32_t last, int32_t base)
{
    cr_model *m;
    assert_int_equal(cr_model_create(&m, &err), CR_OK);
    m->nodes = (cr_nodes){2,
                          ARRAY(int32_t, -1, -1),
                          ARRAY(double, 0, 0),
                          ARRAY(double, 0, 0),
                          ARRAY(double, 1, 1),
                          .v = ARRAY(double, base + 1, base + 2)};
    m->mechanisms =
        ARRAY(cr_mechanism, {"P", "NEURON { POINT_PROCESS P RANGE x POINTER p, q } ASSIGNED { x p q }",
                             .kind = CR_POINT, .count = 2, .node = ARRAY(int32_t, 1, 0), .field_count = 1,
                             .fields = ARRAY(cr_field, {"x", 1}), .column_count = 1,
                             .data = ARRAY(double, base + 3, base + 4), .pointer_count = 2,
                             .pointers = ARRAY(cr_ref, {CR_REF_VOLTAGE, 0, 1}, {CR_REF_WEIGHT, 0, 2},
                                               {CR_REF_SCALAR, 0, 1}, {0, 0, 1})});
    m->globals = ARRAY(cr_global, {"celsius", 1, ARRAY(double, 6.3)});
    m->sources = ARRAY(cr_source, {CR_SOURCE_DETECTOR, base, .ref = {CR_REF_VOLTAGE, 0, 0}},
                       {CR_SOURCE_PROCESS, base + 1, .ref = {0, 0, 0}});
    m->connections = (cr_connections){2,
                                      ARRAY(int32_t, 0, 1),
                                      ARRAY(int32_t, 0, 0),
                                      ARRAY(int32_t, 0, 1),
                                      ARRAY(double, 1, 1),
                                      ARRAY(int32_t, 0, 2, 3),
                                      ARRAY(double, base + 5, base + 6, base + 7),
                                      NULL};
    m->events = ARRAY(cr_event, {CR_EVENT_SPIKE, 0, .time = 1});
    m->scalars = ARRAY(double, base + 8, base + 9);
    m->plays = ARRAY(
        cr_play, {{CR_REF_SCALAR, 0, 0}, .count = 1, .times = ARRAY(double, 1), .values = ARRAY(double, 2)});
    m->transfer_sources = ARRAY(cr_transfer, {base, {CR_REF_VOLTAGE, 0, 1}});
    m->transfer_targets = ARRAY(cr_transfer, {base, {0, 0, 1}});
    m->mechanism_count = m->global_count = m->event_count = m->play_count = 1;
    m->transfer_source_count = m->transfer_target_count = 1;
    m->source_count = m->scalar_count = 2;
    m->samplers = ARRAY(cr_sampler, {.ref = {CR_REF_WEIGHT, 0, 0}});
    m->traces = ARRAY(cr_trace, {1, 1, .refs = ARRAY(cr_ref, {0, 0, 0})});
    cr_rule rule = cr_rule_make(1, 0, 1, false, 1);
    rule.delay = 1;
    m->projections =
        ARRAY(cr_projection, {rule, 1, 0, 1, ARRAY(int32_t, 0), ARRAY(int32_t, 1), ARRAY(int32_t, 0),
                              ARRAY(int32_t, 1), .instances = ARRAY(int32_t, 0)});
    m->pending_rule_spikes = ARRAY(cr_pending_rule_spike, {.time = 0});
    m->sampler_count = last >= CR_TABLE_SAMPLERS;
    m->trace_count = last >= CR_TABLE_TRACES;
    m->projection_count = last >= CR_TABLE_PROJECTIONS;
    m->pending_rule_spike_count = last >= CR_TABLE_PENDING_RULE_SPIKES;
    assert_int_equal(cr_model_validate(m, &err), CR_OK);
    return m;
}

/* The core tables and one other. */
static cr_model *make_model_with(int32_t table)
{
    cr_model *model = make_model(table, 0);
    for (int32_t other = CORE + 1; other < table; other++)
        cr_table_allocate(model, other, 0);
    return model;
}

static void assert_refused(cr_status status, int32_t table)
{
    assert_int_equal(status, CR_ERR_UNSUPPORTED);
    assert_non_null(strstr(err.message, cr_tables[table].name));
}

/* `result` has `times` the rows of make_model(CORE, 0), and each of that one's refs has `copies` counterparts
 * that lead to the same value. */
static void assert_carried(const cr_model *result, int times, int copies)
{
    cr_model *original = make_model(CORE, 0);
    assert_int_equal(cr_model_validate(result, &err), CR_OK);
    for (int32_t table = 0; table < cr_table_count(original); table++) {
        bool once = table == CR_TABLE_MECHANISMS || table == CR_TABLE_GLOBALS;
        assert_int_equal(cr_table_length(result, table),
                         cr_table_length(original, table) * (once ? 1 : times));
    }
    CR_EACH_REF (old, original) {
        int found = 0;
        const double *previous = NULL;
        CR_EACH_REF (at, result) {
            const double *value = cr_model_locate(result, *at.ref);
            if (at.table == old.table && at.element == old.element &&
                *value == *cr_model_locate(original, *old.ref)) {
                found += value != previous; /* each copy must have a variable of its own */
                previous = value;
            }
        }
        assert_int_equal(found, copies);
    }
    cr_model_destroy(original);
}

static void every_table_is_filled_and_every_ref_visited(void **state)
{
    (void)state;
    cr_model *model = make_model(CR_TABLE_INSTANCES, 0);
    for (int32_t table = 0; table < CR_TABLE_INSTANCES; table++)
        assert_true(cr_tables[table].name && cr_table_length(model, table) > 0);
    int count = 0;
    CR_EACH_REF (at, model)
        count++;
    assert_int_equal(count, REF_COUNT);
    cr_model_destroy(model);
}

static cr_digest digest_of(const cr_model *model)
{
    return cr_structure_of(model, &(cr_bindings){.of = &(cr_binding){0}}, &(cr_transfer_map){0});
}

static void each_ref_is_validated_and_digested(void **state)
{
    (void)state;
    cr_model *model = make_model(CR_TABLE_INSTANCES, 0);
    const cr_digest before = digest_of(model);
    CR_EACH_REF (at, model) {
        const cr_ref good = *at.ref;
        const cr_ref bad[] = {{good.owner, 0, cr_table_length(model, cr_ref_table(good))},
                              {good.owner, 0, -1},
                              {INT32_MAX, 0, 0},
                              {CR_REF_NONE - 1, 0, 0},
                              {CR_REF_I_MEMBRANE, 0, 0}};
        for (size_t k = 0; k < sizeof bad / sizeof *bad; k++) {
            *at.ref = bad[k];
            assert_int_equal(cr_model_validate(model, &err), CR_ERR_INPUT);
            assert_non_null(
                strstr(err.message, at.role == CR_ROLE_POINTER ? "mechanism P" : cr_tables[at.table].name));
        }
        *at.ref = (cr_ref){good.owner, 0, !good.index};
        assert_int_equal(cr_model_validate(model, &err), CR_OK);
        assert_memory_not_equal(digest_of(model).words, before.words, sizeof before);
        *at.ref = good;
    }
    model->nodes.v[0]++;
    model->event_count = model->pending_rule_spike_count = 0;
    assert_memory_equal(digest_of(model).words, before.words, sizeof before);
    cr_model_destroy(model);
}

static void merging_carries_or_refuses(void **state)
{
    (void)state;
    cr_model *whole;
    for (int32_t table = CORE + 1; table < CR_TABLE_INSTANCES; table++) {
        cr_status status =
            cr_model_merge((cr_model *[]){make_model(CORE, 100), make_model_with(table)}, 2, &whole, &err);
        if (table > CR_TABLE_TRACES) {
            assert_refused(status, table);
            continue;
        }
        assert_int_equal(status, CR_OK);
        assert_int_equal(cr_table_length(whole, table), 1);
        cr_ref ref = table == CR_TABLE_TRACES ? whole->traces->refs[0] : whole->samplers->ref;
        assert_true(*cr_model_locate(whole, ref) == (table == CR_TABLE_TRACES ? 3 : 5));
        cr_model_destroy(whole);
    }
    assert_int_equal(
        cr_model_merge((cr_model *[]){make_model(CORE, 100), make_model(CORE, 0)}, 2, &whole, &err), CR_OK);
    assert_carried(whole, 2, 1);
    cr_model_destroy(whole);
}

static void sending_carries_or_refuses(void **state)
{
    (void)state;
    uint64_t name = cr_unique_number();
    int listener = cr_channel_listen(name);
    cr_channel *sender = cr_channel_connect(name), *receiver = cr_channel_accept(listener);
    assert_true(sender && receiver);
    for (int32_t table = CR_TABLE_TRACES + 1; table < CR_TABLE_INSTANCES; table++) {
        cr_model *model = make_model_with(table);
        assert_refused(cr_model_send(sender, model, &err), table);
        cr_model_destroy(model);
    }
    cr_model *model = make_model(CR_TABLE_TRACES, 0), *received;
    assert_int_equal(cr_model_send(sender, model, &err), CR_OK);
    cr_channel_flush(sender);
    cr_model_destroy(model);
    assert_int_equal(cr_model_receive(receiver, &received, &err), CR_OK);
    assert_true(received->trace_count == 1 && *cr_model_locate(received, received->traces->refs[0]) == 3);
    assert_true(received->sampler_count == 1 && *cr_model_locate(received, received->samplers->ref) == 5);
    received->sampler_count = received->trace_count = 0;
    assert_carried(received, 1, 1);
    cr_model_destroy(received);

    pid_t child = fork(); /* whose copy of the socket must not hide that the sender has left */
    assert_true(child >= 0);
    if (!child)
        _exit(pause());
    cr_channel_close(sender);
    assert_int_equal(cr_model_receive(receiver, &received, &err), CR_ERR_EXCHANGE);
    kill(child, SIGKILL);
    cr_model_destroy(received);
    cr_channel_close(receiver);
    close(listener);
}

/* Samplers and traces are left out of copies and partitions, as their headers say. */
static void copying_and_partitioning_carry_or_refuse(void **state)
{
    (void)state;
    for (int32_t table = CORE; table < CR_TABLE_INSTANCES; table++) {
        cr_model *model = make_model_with(table);
        cr_copies copies;
        cr_partition blocks;
        if (table > CR_TABLE_TRACES) {
            assert_refused(cr_replicate_model(model, 3, &copies, &err), table);
            assert_refused(cr_partition_for_ranks(model, &model->arena, &blocks, &err), table);
        } else {
            assert_int_equal(cr_replicate_model(model, 3, &copies, &err), CR_OK);
            assert_carried(copies.model, 3, 3);
            assert_int_equal(cr_partition_for_ranks(model, &model->arena, &blocks, &err), CR_OK);
            assert_true(blocks.count > 1);
            assert_int_equal(blocks.tables[CR_TABLE_WEIGHTS].row[2], 0); /* that of the first cell */
        }
        cr_copies_release(&copies);
        cr_model_destroy(model);
    }
}

static void a_dataset_carries_all_but_recordings(void **state)
{
    (void)state;
    char directory[] = "tables-XXXXXX";
    assert_non_null(mkdtemp(directory));
    const int32_t lasts[] = {CR_TABLE_TRACES, CR_TABLE_INSTANCES};
    for (int k = 0; k < 2; k++) {
        cr_model *model = make_model(lasts[k], 0), *read;
        assert_int_equal(cr_dataset_write(model, directory, NULL, &err), CR_OK);
        assert_int_equal(cr_dataset_read(directory, NULL, &read, &err), CR_OK);
        if (!model->projection_count)
            assert_carried(read, 1, 1);
        assert_int_equal(read->connections.count, model->connections.count + model->projection_count);
        assert_int_equal(read->event_count, model->event_count + model->pending_rule_spike_count);
        cr_model_destroy(model);
        cr_model_destroy(read);
    }
    cr_folder_remove(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_table_is_filled_and_every_ref_visited),
        cmocka_unit_test(each_ref_is_validated_and_digested),
        cmocka_unit_test(merging_carries_or_refuses),
        cmocka_unit_test(sending_carries_or_refuses),
        cmocka_unit_test(copying_and_partitioning_carry_or_refuse),
        cmocka_unit_test(a_dataset_carries_all_but_recordings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
