/* Turns a kernel's fault into a message that names the mechanism, the cell and the time, and ends
 * single replicas. */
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
    case CR_FAULT_ENDLESS_LOOP:
        return "a loop or a recursion seems endless: one call took 100 million trips";
    case CR_FAULT_DEEP_RECURSION:
        return "a recursion is endless, or too deep for the stack";
    case CR_FAULT_NAN_VOLTAGE:
        return "the voltage became NaN or infinite";
    default:
        return "its code failed";
    }
}

/* The unit (see cr_plan) in which the fault happened, or -1 if it belongs to none. */
static int32_t faulty_unit(const cr_engine *engine, const cr_fault_record *fault)
{
    const cr_plan *plan = &engine->plan;
    int32_t tile = fault->tile / engine->replica_count;
    for (int32_t k = 0; k < cr_bucket_size(plan->nodes, tile); k++)
        if (plan->node_slot[cr_bucket(plan->nodes, tile)[k]] == fault->node)
            return plan->cell[cr_bucket(plan->nodes, tile)[k]];
    if (fault->mechanism < 0)
        return -1;
    const cr_placement *placement = &plan->placements[fault->mechanism];
    for (int32_t k = 0; k < cr_bucket_size(placement->by_tile, tile); k++) {
        int32_t instance = cr_bucket(placement->by_tile, tile)[k];
        if (placement->slot[instance] == fault->instance)
            return cr_unit_of_instance(engine->model, plan, fault->mechanism, instance);
    }
    return -1;
}

static void name_unit(const cr_engine *engine, int32_t unit, int32_t mechanism, char *name, size_t size)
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
    if (unit < engine->plan.cell_count)
        snprintf(name, size, " in cell %d (no gid)", unit);
    else
        snprintf(name, size, " in artificial cell %d (no gid)",
                 unit - engine->plan.placements[mechanism].first_unit);
}

static cr_status describe(const cr_engine *engine, const cr_fault_record *fault, cr_error *err)
{
    char cell[64];
    name_unit(engine, faulty_unit(engine, fault), fault->mechanism, cell, sizeof cell);
    cr_error_format(err, CR_ERR_SIMULATION, "%s%s at t = %.10g ms", cause_of(fault->kind), cell, fault->time);
    if (fault->mechanism >= 0)
        cr_error_prefix(err, "mechanism %s", engine->model->mechanisms[fault->mechanism].name);
    return CR_ERR_SIMULATION;
}

cr_status cr_engine_fault(const cr_engine *engine, cr_error *err)
{
    return describe(engine, &engine->device_status.fault, err);
}

cr_status cr_engine_list_faults(const cr_engine *engine, cr_fault_visitor *visit, void *context,
                                cr_error *err)
{
    CR_SCRATCH(scratch);
    void *view = NULL;
    CR_TRY(cr_buffer_view(engine->backend, &engine->buffers[CR_BUFFER_REPLICAS],
                          (size_t)engine->replica_count * sizeof(cr_replica_state), &scratch, &view, err));
    for (int32_t replica = 0; replica < engine->replica_count; replica++) {
        const cr_fault_record *fault = &((const cr_replica_state *)view)[replica].fault;
        if (!fault->kind)
            continue;
        cr_error own;
        describe(engine, fault, &own);
        CR_TRY(visit(context, replica, fault->time, own.message, err));
    }
    return CR_OK;
}

cr_status cr_engine_retire_replica(cr_engine *engine, int32_t replica, cr_error *err)
{
    return engine->backend->write(engine->backend, &engine->state.replicas[replica].last_until, &(int64_t){0},
                                  sizeof(int64_t), err);
}
