#include "io/neuron/driver/costs.h"

#include <math.h>

enum {
    STEP_COST = 100, /* NEURON's, apart from its instances */
    CPU_STOP_COST = 70,
    GPU_STOP_COST = 1500,
    HANDOVER_COST = 10000,
    HANDOVER_COST_PER_ITEM = 4,
    TOLERATED_LOSS = 5000000,
    FIRST_YIELD = 4096 /* steps */
};

int64_t cr_items_to_copy(const cr_model *model)
{
    enum { VALUES_PER_ITEM = 32 }; /* plain arrays are that much cheaper to copy */
    int64_t items = 1 + (int64_t)model->connections.count + model->event_count;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        items += model->mechanisms[m].count + model->mechanisms[m].opaque_double_count / VALUES_PER_ITEM;
    for (int32_t k = 0; k < model->play_count; k++)
        items += model->plays[k].count / VALUES_PER_ITEM;
    return items;
}

int64_t cr_instances_to_step(const cr_model *model)
{
    int64_t instances = 0;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        instances += model->mechanisms[m].kind == CR_ARTIFICIAL ? 0 : model->mechanisms[m].count;
    return instances;
}

int64_t cr_cost_of_handover(int64_t items)
{
    return items ? HANDOVER_COST + HANDOVER_COST_PER_ITEM * items : 0;
}

int64_t cr_weigh(cr_balance *balance, cr_work work, cr_device device)
{
    int64_t cost = cr_cost_of_handover(work.copied) +
                   work.stops * (device == CR_DEVICE_GPU ? GPU_STOP_COST : CPU_STOP_COST);
    int64_t saved = (STEP_COST + work.instances) * work.steps + work.events;
    balance->loss = (int64_t)fmax(0, (double)(balance->loss + cost - saved));
    balance->yields = balance->loss ? balance->yields : 0;
    if (balance->loss < TOLERATED_LOSS || cost <= saved || balance->loss < 2 * cost)
        return 0;
    balance->loss = (int64_t)fmax(0, (double)(TOLERATED_LOSS - 4 * cost)); /* room for the next try */
    return (int64_t)FIRST_YIELD << (balance->yields < 8 ? balance->yields++ : 8);
}

bool cr_is_brief(const cr_model *model, int64_t steps, int64_t *so_far)
{
    enum { ONE_RUN = 20000000, ALL_RUNS = 200000000 };
    double cost = (double)(STEP_COST + cr_instances_to_step(model)) * (double)steps;
    *so_far += cost < ONE_RUN ? (int64_t)cost : 0;
    return cost < ONE_RUN && *so_far < ALL_RUNS;
}
