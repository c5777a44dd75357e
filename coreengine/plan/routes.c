/* Sorts the connections by source and delay, for kernel/route.h. */
#include "coreengine/plan/plan.h"

#include "coreengine/base/parallel.h"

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

static void sort_routes(void *context, int32_t source, int thread)
{
    (void)thread;
    const cr_plan *plan = context;
    const cr_sender *sender = &plan->senders[source];
    qsort(plan->routes + sender->first_route, (size_t)(sender->end_route - sender->first_route),
          sizeof *plan->routes, by_delay);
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
                                 .reported = model->sources[s].gid >= 0 || model->sources[s].recorded,
                                 .recorded = model->sources[s].recorded,
                                 .origin = (uint32_t)model->sources[s].origin};
        plan->route_count += count;
    }
    cr_route *routes = plan->routes = CR_NEW(&plan->arena, cr_route, plan->route_count);
    CR_TRY(cr_arena_check(&plan->arena, "the connections", err));
    for (int32_t c = 0; c < all->count; c++) {
        if (!is_routed(all, c))
            continue;
        const cr_placement *target = &plan->placements[all->mechanism[c]];
        routes[senders[all->source[c]].end_route++] =
            (cr_route){all->delay[c],        target->queue[all->instance[c]], target->slot[all->instance[c]],
                       all->first_weight[c], (uint16_t)all->mechanism[c],     cr_place_of(all, c)};
    }
    cr_parallel_for(plan->route_count > WORTH_THREADS ? plan->request.threads : 1, model->source_count,
                    sort_routes, plan);
    return CR_OK;
}
