/* Sorts the connections by source and delay, for kernel/route.h. */
#include "coreengine/plan/plan.h"

#include <stdlib.h>

enum { WORTH_THREADS = 1 << 20 };

static int by_delay(const void *left, const void *right)
{
    const cr_route *a = left;
    const cr_route *b = right;
    return a->delay != b->delay ? (a->delay > b->delay) - (a->delay < b->delay) : a->weights - b->weights;
}

static bool is_routed(const cr_connections *all, int32_t c)
{
    return all->source[c] >= 0 && all->mechanism[c] >= 0;
}

cr_status cr_plan_route(const cr_model *model, cr_plan *plan, cr_error *err)
{
    const cr_connections *all = &model->connections;
    cr_sender *senders = plan->senders = CR_NEW(&plan->arena, cr_sender, model->source_count);
    CR_TRY(cr_arena_check(&plan->arena, "the connections", err));
    for (int32_t c = 0; c < all->count; c++)
        if (is_routed(all, c))
            senders[all->source[c]].end_route++;
    for (int32_t s = 0; s < model->source_count; s++) {
        int32_t count = senders[s].end_route;
        senders[s] = (cr_sender){.first_route = plan->route_count,
                                 .end_route = plan->route_count,
                                 .reported = model->sources[s].gid >= 0 || model->sources[s].recorded};
        plan->route_count += count;
    }
    cr_route *routes = plan->routes = CR_NEW(&plan->arena, cr_route, plan->route_count);
    CR_TRY(cr_arena_check(&plan->arena, "the connections", err));
    for (int32_t c = 0; c < all->count; c++) {
        if (!is_routed(all, c))
            continue;
        const cr_placement *target = &plan->placements[all->mechanism[c]];
        routes[senders[all->source[c]].end_route++] =
            (cr_route){all->delay[c], target->queue[all->instance[c]], target->slot[all->instance[c]],
                       all->first_weight[c], all->mechanism[c]};
    }
#pragma omp parallel for schedule(dynamic, 256)                                                              \
    num_threads(plan->request.threads) if (plan->route_count > WORTH_THREADS)
    for (int32_t s = 0; s < model->source_count; s++)
        qsort(routes + senders[s].first_route, (size_t)(senders[s].end_route - senders[s].first_route),
              sizeof *routes, by_delay);
    return CR_OK;
}
