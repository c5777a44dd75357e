/* Plans the projections whose connections are never stored. Each pair of a projection and one of its sources
 * is a sender of its own, after the model's, whose routes are numbered from 0 and computed by the rule. */
#include "coreengine/model/projection.h"
#include "coreengine/plan/plan.h"

static const char purpose[] = "the projections";

int32_t cr_rules_window(const cr_model *model, int32_t window)
{
    for (int32_t p = 0; p < model->projection_count; p++) {
        int32_t allowed = cr_window_of(model, model->projections[p].rule.delay, true);
        window = allowed < window ? allowed : window;
    }
    return window > 1 ? window : 1;
}

/* All of a window's events are in memory at once, so a large network takes short windows. */
static int32_t bounded_window(const cr_model *model, int32_t window)
{
    const double max_events = 0x1p25, busy_rate = 0.05; /* spikes per ms and cell */
    double steps = max_events / (cr_projections_size(model) * busy_rate * model->dt + 1);
    return steps < 1 ? 1 : steps < window ? (int32_t)steps : window;
}

static cr_status check_targets(const cr_bindings *bindings, const cr_projection *projection, cr_error *err)
{
    for (uint32_t s = 0; projection->target_count && s < projection->rule.synapse_count; s++) {
        const nmodl_info *info = bindings->of[projection->mechanisms[s]].info;
        if (!info || info->weight_count != 1 || info->keeps_weights)
            return cr_error_set(err, CR_ERR_INPUT, "projection %u: its synapses need stored connections",
                                projection->rule.projection);
    }
    return CR_OK;
}

static void add_ports(const cr_projection *projection, cr_plan *plan)
{
    int64_t synapses = projection->rule.synapse_count;
    for (int64_t k = 0; k < synapses * projection->target_count; k++) {
        int32_t m = projection->mechanisms[k % synapses], instance = projection->instances[k];
        plan->ports[plan->port_count++] =
            (cr_port){plan->placements[m].queue[instance], plan->placements[m].slot[instance], m};
    }
}

static void add_senders(const cr_projection *projection, int32_t rule, cr_plan *plan)
{
    for (int32_t member = 0; member < projection->source_count; member++) {
        cr_sender *source = &plan->senders[projection->sources[member]];
        plan->senders[plan->sender_count] = (cr_sender){
            .end_route = projection->degrees[member], .next = source->next, .rule = rule, .member = member};
        source->next = plan->sender_count++;
    }
}

cr_status cr_plan_rules(const cr_model *model, const cr_bindings *bindings, cr_plan *plan, cr_error *err)
{
    int64_t senders = plan->sender_count = model->source_count, ports = 0;
    if (!model->projection_count)
        return CR_OK;
    for (const cr_projection *p = model->projections; p < model->projections + model->projection_count; p++) {
        CR_TRY(check_targets(bindings, p, err));
        senders += p->source_count;
        ports += (int64_t)p->target_count * p->rule.synapse_count;
    }
    if (senders >= INT32_MAX)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "the projections have more than 2^31 sources");
    const cr_sender *own = plan->senders;
    plan->senders = CR_NEW(&plan->arena, cr_sender, senders);
    plan->ports = CR_NEW(&plan->arena, cr_port, ports);
    plan->rules = CR_NEW(&plan->arena, cr_routing_rule, model->projection_count);
    CR_TRY(cr_arena_check(&plan->arena, purpose, err));
    for (int32_t s = 0; s < model->source_count; s++)
        plan->senders[s] = own[s];
    for (int32_t p = 0; p < model->projection_count; p++) {
        const cr_projection *projection = &model->projections[p];
        plan->rules[p] = (cr_routing_rule){projection->rule, plan->port_count, projection->first_target,
                                           projection->target_count, plan->sender_count};
        add_ports(projection, plan);
        add_senders(projection, p, plan);
    }
    plan->window = bounded_window(model, cr_rules_window(model, plan->window));
    return CR_OK;
}
