/* The packing of tiles and the sorting of spikes, against their definitions. */
#include "coreengine/plan/pack_tiles.h"
#include "coreengine/runtime/spike_sort.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { COUNT = 3000, TARGET = 1000 };

static int32_t draw(uint32_t *seed, int32_t bound)
{
    *seed = *seed * 1664525U + 1013904223U;
    return (int32_t)(*seed >> 8) % bound;
}

static void tiles_are_even_and_start_with_the_costliest(void **state)
{
    (void)state;
    for (int32_t largest = 5; largest < TARGET; largest *= 10) {
        cr_arena arena = {0};
        cr_pack_item *groups = CR_NEW(&arena, cr_pack_item, COUNT);
        int32_t tile_of[COUNT];
        int64_t loads[COUNT] = {0};
        uint32_t seed = 1;
        for (int32_t k = 0; k < COUNT; k++)
            groups[k] =
                (cr_pack_item){.cost = k == 7 ? 50 * TARGET : draw(&seed, largest) + k % 2, .index = k};
        int32_t tile_count = cr_pack(&arena, groups, COUNT, TARGET, tile_of);
        for (int32_t k = 0; k < COUNT; k++) {
            assert_in_range(tile_of[groups[k].index], 0, tile_count - 1);
            loads[tile_of[groups[k].index]] += groups[k].cost;
        }
        assert_int_equal(loads[0], 50 * TARGET);
        for (int32_t tile = 1; tile < tile_count; tile++) {
            assert_true(loads[tile] <= loads[tile - 1]);
            assert_in_range(loads[tile], 0.9 * TARGET, 1.1 * TARGET);
        }
        cr_arena_release(&arena);
    }
}

static void spikes_are_sorted_by_time_gid_and_source(void **state)
{
    (void)state;
    static cr_spike spikes[COUNT];
    bool seen[COUNT] = {false};
    uint32_t seed = 1;
    for (int32_t k = 0; k < COUNT; k++)
        spikes[k] =
            (cr_spike){0.025 * (draw(&seed, 60) - 10), k % 3 ? (COUNT - k) * 700001 : -1, k * 7 % COUNT, 0};
    assert_true(cr_spikes_sort(spikes, COUNT));
    for (const cr_spike *b = spikes; b < spikes + COUNT; b++) {
        const cr_spike *a = b == spikes ? b : b - 1;
        assert_false(seen[b->source]);
        seen[b->source] = true;
        assert_true(a->time != b->time ? a->time < b->time
                    : a->gid != b->gid ? a->gid < b->gid
                                       : a->source <= b->source);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(tiles_are_even_and_start_with_the_costliest),
                                       cmocka_unit_test(spikes_are_sorted_by_time_gid_and_source)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
