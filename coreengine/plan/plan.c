/* Makes a plan stage by stage, and finds the model's parts in it. */
#include "coreengine/plan/plan.h"

#include "coreengine/base/sort.h"

#include <stdlib.h>

cr_column_terms cr_terms_of(const cr_model *model, const cr_plan *plan, int32_t column)
{
    int32_t index = cr_last_at_most(plan->first_column, model->trace_count, column);
    const cr_trace *trace = &model->traces[index];
    column -= plan->first_column[index];
    int32_t first = trace->first_term ? trace->first_term[column] : column;
    int32_t count = trace->first_term ? trace->first_term[column + 1] - first : 1;
    return (cr_column_terms){index, column, count, count ? trace->refs + first : NULL,
                             trace->weights ? trace->weights + first : NULL};
}

int32_t cr_unit_of_instance(const cr_model *model, const cr_plan *plan, int32_t mechanism, int32_t instance)
{
    const cr_mechanism *type = &model->mechanisms[mechanism];
    return type->kind == CR_ARTIFICIAL ? plan->placements[mechanism].first_unit + instance
                                       : plan->cell[type->node[instance]];
}

int32_t cr_unit_of_ref(const cr_model *model, const cr_plan *plan, cr_ref ref)
{
    const cr_connections *all = &model->connections;
    if (ref.owner >= 0)
        return cr_unit_of_instance(model, plan, ref.owner, ref.index);
    if (ref.owner == CR_REF_VOLTAGE || ref.owner == CR_REF_I_MEMBRANE)
        return plan->cell[ref.index];
    if (ref.owner == CR_REF_SCALAR)
        return plan->first_scalar_unit + ref.index;
    if (ref.owner != CR_REF_WEIGHT)
        return -1;
    int32_t c = cr_connection_of_weight(all, ref.index);
    return all->mechanism[c] < 0 ? plan->unit_count - 1
                                 : cr_unit_of_instance(model, plan, all->mechanism[c], all->instance[c]);
}

int32_t cr_tile_of_ref(const cr_model *model, const cr_plan *plan, cr_ref ref)
{
    int32_t unit = cr_unit_of_ref(model, plan, ref);
    return plan->unit_tile[unit < 0 ? plan->unit_count - 1 : unit];
}

cr_value_offset cr_value_offset_of(const cr_model *model, const cr_bindings *bindings, const cr_plan *plan,
                                   cr_ref ref)
{
    switch (ref.owner) {
    case CR_REF_NONE:
        return CR_OFFSET_NONE;
    case CR_REF_TIME:
        return CR_OFFSET_TIME;
    case CR_REF_WEIGHT:
        return ref.index;
    case CR_REF_SCALAR:
        return plan->scalars + ref.index;
    case CR_REF_VOLTAGE:
        return -1 - (cr_value_offset)plan->node_slot[plan->stand_in[ref.index]];
    default:
        break;
    }
    int32_t index = cr_tile_of_ref(model, plan, ref);
    const cr_tile *tile = cr_plan_tile(plan, index);
    if (ref.owner == CR_REF_I_MEMBRANE)
        return tile->values + tile->i_membrane + plan->node_slot[ref.index];
    const cr_mechanism *mechanism = &model->mechanisms[ref.owner];
    if (mechanism->kind == CR_CAPACITANCE)
        return tile->values + (ref.column == CR_CAPACITANCE_CM ? tile->cm : tile->i_cap) +
               plan->node_slot[mechanism->node[ref.index]];
    int64_t column = ref.column;
    const cr_range *range = cr_plan_range(plan, index, ref.owner);
    int64_t first = range->data;
    if (mechanism->kind == CR_EXTRACELLULAR) {
        int32_t leaks = cr_layer_columns_of(mechanism).e;
        first = column < leaks ? cr_plan_layers(plan, bindings, index)->leaks : first;
        column -= column < leaks ? 0 : leaks;
    } else if (mechanism->kind != CR_ION) {
        const cr_binding *binding = &bindings->of[ref.owner];
        int32_t variable = cr_binding_variable_at(binding, ref.column);
        column = binding->code.locations[variable].offset + ref.column - binding->columns[variable];
    }
    return tile->values + first + column * range->stride + plan->placements[ref.owner].slot[ref.index];
}

int64_t cr_workspace_size(const cr_model *model, const cr_tile *tile, bool resident)
{
    struct {
        int64_t resident, workspace, v, rhs, d, electrode, scratch, due;
    } at = {.resident = resident};
    CR_LAY_OUT_WORKSPACE(&at, tile, tile->node_count, model->nodes.i_membrane, 0);
    return at.due + tile->queue_count;
}

static cr_status check_receivers(const cr_model *model, const cr_bindings *bindings, cr_error *err)
{
    const cr_connections *all = &model->connections;
    for (int32_t c = 0; c < all->count; c++) {
        if (all->mechanism[c] < 0)
            continue;
        const nmodl_info *info = bindings->of[all->mechanism[c]].info;
        int32_t weights = all->first_weight[c + 1] - all->first_weight[c];
        if (!info->weight_count || weights < info->weight_count)
            return cr_error_set(err, CR_ERR_INPUT,
                                "connection %d has %d weights, but the NET_RECEIVE of %s takes %d", c,
                                weights, info->name, info->weight_count);
    }
    return CR_OK;
}

static bool transfers_cross_tiles(const cr_model *model, const cr_plan *plan)
{
    for (int32_t k = 0; k < model->transfer_target_count && !plan->transfers.crosses_ranks; k++) {
        cr_ref source =
            model->transfer_sources[plan->transfers.target_slot[k] - plan->transfers.first_own].ref;
        if (cr_tile_of_ref(model, plan, source) !=
            cr_tile_of_ref(model, plan, model->transfer_targets[k].ref))
            return true;
    }
    return plan->transfers.crosses_ranks;
}

cr_status cr_plan_make(const cr_model *model, const cr_bindings *bindings, cr_plan_request request,
                       const cr_transfer_map *transfers, cr_plan *plan, cr_error *err)
{
    *plan = (cr_plan){.request = request, .transfers = *transfers};
    plan->transfers.target_slot = cr_arena_copy(&plan->arena, transfers->target_slot,
                                                (size_t)model->transfer_target_count, sizeof(int32_t));
    plan->placements = CR_NEW(&plan->arena, cr_placement, model->mechanism_count);
    plan->first_column = CR_NEW(&plan->arena, int32_t, model->trace_count + 1);
    CR_TRY(cr_arena_check(&plan->arena, "the plan", err));
    for (int32_t k = 0; k < model->trace_count; k++)
        if (__builtin_add_overflow(plan->first_column[k], model->traces[k].width, &plan->first_column[k + 1]))
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "more than 2^31 variables are recorded");
    CR_TRY(check_receivers(model, bindings, err));
    CR_TRY(cr_plan_drop_ends(model, bindings, plan, err));
    CR_TRY(cr_plan_group(model, bindings, plan, err));
    CR_TRY(cr_plan_lay_out(model, bindings, plan, err));
    plan->couples_tiles = transfers_cross_tiles(model, plan);
    CR_TRY(cr_plan_route(model, plan, err));
    return cr_plan_rules(model, bindings, plan, err);
}

void cr_plan_release(cr_plan *plan)
{
    free(plan->tables);
    cr_arena_release(&plan->arena);
    *plan = (cr_plan){0};
}
