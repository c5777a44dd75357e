/* Turns a kernel's fault into a message that names the mechanism, the cell and the time. */
#include "coreengine/runtime/engine_impl.h"

static const char *cause_of(int32_t fault)
{
    switch (fault) {
    case CR_FAULT_NO_CONVERGENCE:
        return "the Newton iteration did not converge";
    case CR_FAULT_SINGULAR:
        return "a linear system is singular";
    case CR_FAULT_INDEX:
        return "an array index is out of range";
    case CR_FAULT_NO_TABLE:
        return "a FUNCTION_TABLE has no data";
    case CR_FAULT_EXECERROR:
        return "its VERBATIM code raised an error";
    case CR_FAULT_UNSET_POINTER:
        return "a POINTER that is not set was used";
    case CR_FAULT_NO_MEMORY:
        return "its VERBATIM code asked for more memory than was set aside for it";
    case CR_FAULT_EVENT_IN_PAST:
        return "net_send, net_move or net_event named a time in the past";
    case CR_FAULT_NOTHING_TO_MOVE:
        return "net_move found no event with flag 1";
    case CR_FAULT_TOO_MANY_SENDS:
        return "net_send was called outside NET_RECEIVE and INITIAL, or hundreds of times in one call";
    case CR_FAULT_ENDLESS_EVENTS:
        return "events with no delay keep causing each other, in an endless loop";
    case CR_FAULT_NAN_VOLTAGE:
        return "the voltage became NaN or infinite";
    default:
        return "its code failed";
    }
}

/* The unit (see cr_plan) in which the fault happened, or -1 if it belongs to none. */
static int32_t faulty_unit(const cr_engine *engine)
{
    const cr_device_status *device_status = &engine->device_status;
    const cr_plan *plan = &engine->plan;
    int32_t tile = device_status->fault_tile / engine->replica_count;
    for (int32_t k = 0; k < cr_bucket_size(plan->nodes, tile); k++)
        if (plan->node_slot[cr_bucket(plan->nodes, tile)[k]] == device_status->fault_node)
            return plan->cell[cr_bucket(plan->nodes, tile)[k]];
    if (device_status->fault_mechanism < 0)
        return -1;
    const cr_placement *placement = &plan->placements[device_status->fault_mechanism];
    for (int32_t k = 0; k < cr_bucket_size(placement->by_tile, tile); k++) {
        int32_t instance = cr_bucket(placement->by_tile, tile)[k];
        if (placement->slot[instance] == device_status->fault_instance)
            return cr_unit_of_instance(engine->model, plan, device_status->fault_mechanism, instance);
    }
    return -1;
}

static void name_unit(const cr_engine *engine, int32_t unit, char *name, size_t size)
{
    const cr_model *model = engine->model;
    name[0] = '\0';
    if (unit < 0)
        return;
    for (int32_t s = 0; s < model->source_count; s++) {
        const cr_source *source = &model->sources[s];
        if (source->kind != CR_SOURCE_EXTERNAL && source->gid >= 0 &&
            cr_unit_of_ref(model, &engine->plan, source->ref) == unit) {
            snprintf(name, size, " in the cell with gid %d", source->gid);
            return;
        }
    }
    int32_t replica = engine->device_status.fault_tile % engine->replica_count,
            m = engine->device_status.fault_mechanism;
    if (unit < engine->plan.cell_count)
        snprintf(name, size, " in cell %d (no gid)", replica * engine->plan.cell_count + unit);
    else
        snprintf(name, size, " in artificial cell %d (no gid)",
                 replica * model->mechanisms[m].count + unit - engine->plan.placements[m].first_unit);
}

cr_status cr_engine_fault(const cr_engine *engine, cr_error *err)
{
    const cr_device_status *device_status = &engine->device_status;
    char cell[64];
    name_unit(engine, faulty_unit(engine), cell, sizeof cell);
    cr_error_format(err, CR_ERR_SIMULATION, "%s%s at t = %.10g ms", cause_of(device_status->fault), cell,
                    device_status->fault_time);
    if (device_status->fault_mechanism >= 0)
        cr_error_prefix(err, "mechanism %s", engine->model->mechanisms[device_status->fault_mechanism].name);
    return CR_ERR_SIMULATION;
}
