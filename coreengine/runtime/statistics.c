/* What an engine tells of itself: its counts and times, and the text of --model-stats. */
#include "coreengine/runtime/group.h"

cr_engine_stats cr_engine_count(const cr_model *model)
{
    cr_engine_stats stats = {0};
    for (int32_t n = 0; n < model->nodes.count; n++)
        stats.cells += model->nodes.parent[n] < 0;
    for (const cr_mechanism *m = model->mechanisms; m < model->mechanisms + model->mechanism_count; m++) {
        stats.cells += m->kind == CR_ARTIFICIAL ? m->count : 0;
        stats.segments += m->kind == CR_CAPACITANCE ? m->count : 0;
    }
    for (int32_t s = 0; s < model->source_count; s++)
        stats.gids += model->sources[s].gid >= 0 && model->sources[s].kind != CR_SOURCE_EXTERNAL;
    return stats;
}

cr_engine_stats cr_engine_statistics(const cr_engine *engine)
{
    cr_engine_stats stats = engine->stats;
    bool on_gpu = engine->options.device == CR_DEVICE_GPU;
    stats.t = engine->t;
    if (engine->is_merged || !engine->backend)
        return stats;
    stats.events = (int64_t)engine->device_status.routed;
    stats.device_bytes = on_gpu ? engine->backend->bytes : 0;
    stats.host_bytes = engine->plan.arena.bytes + engine->plan.table_words * sizeof(int32_t) +
                       engine->loaded.bytes + (on_gpu ? 0 : engine->backend->bytes);
    return stats;
}

static void describe_loops(const cr_bindings *bindings, FILE *out)
{
    int count = 0;
    int scalar_count = 0;
    for (int32_t m = 0; m < bindings->count; m++)
        if (bindings->of[m].module)
            scalar_count += cr_binding_describe_loops(&bindings->of[m], out, &count);
    fprintf(out, "vector code: %d of the mechanisms' %d loops\n", count - scalar_count, count);
}

static void describe_interpolation(const cr_bindings *bindings, FILE *out)
{
    bool any = false;
    for (const cr_binding *binding = bindings->of; binding < bindings->of + bindings->count; binding++) {
        const nmodl_entry_info *entries = binding->code.entries;
        if (!entries[NMODL_CURRENTS].interpolation.pair_count &&
            !entries[NMODL_STATES].interpolation.pair_count)
            continue;
        fprintf(out, "%s %s", any ? "" : "rates from polynomials:", binding->info->name);
        any = true;
    }
    fputs(any ? "\n" : "", out);
}

void cr_engine_describe(const cr_engine *engine, FILE *out)
{
    if (engine->readiness == CR_ENGINE_EMPTY)
        return;
    if (engine->is_merged) {
        cr_member_describe(engine, out);
        return;
    }
    cr_engine_stats stats = cr_engine_statistics(engine);
    int32_t max_nodes = 0;
    int32_t max_rounds = 0;
    for (int32_t k = 0; k < engine->plan.tile_count; k++) {
        const cr_tile *tile = cr_plan_tile(&engine->plan, k);
        max_nodes = tile->node_count > max_nodes ? tile->node_count : max_nodes;
        max_rounds = tile->round_count > max_rounds ? tile->round_count : max_rounds;
    }
    fprintf(out, "tiles: %lld, of up to %d nodes and %d solver rounds\n", (long long)stats.tiles, max_nodes,
            max_rounds);
    fprintf(out, "window: %d steps%s\n", stats.window,
            engine->cuts_steps            ? ", cut in every step for gap junctions"
            : engine->state.waiting_tiles ? ", in which tiles with gap junctions wait for each other"
                                          : "");
    fprintf(out, "memory: %.1f MB on the host, %.1f MB on the GPU\n", (double)stats.host_bytes / 1e6,
            (double)stats.device_bytes / 1e6);
    fputs("mechanisms:", out);
    for (int32_t m = 0; m < engine->bindings.count; m++)
        if (engine->bindings.of[m].module)
            fprintf(out, " %s", engine->bindings.of[m].info->name);
    fputc('\n', out);
    if (engine->plan.request.solver == CR_SOLVER_VECTOR)
        describe_loops(&engine->bindings, out);
    describe_interpolation(&engine->bindings, out);
    engine->backend->describe(engine->backend, out);
}
