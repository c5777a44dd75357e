/* The description of each of the model's tables, and the traversal that follows from it. */
#include "coreengine/model/tables.h"

#include "coreengine/model/projection.h"

#include <string.h>

_Static_assert(sizeof(cr_model) - offsetof(cr_model, nodes) == 280,
               "cr_model has changed: list any new table in cr_table and cr_tables, then correct this size");

#define ROWS(count, rows)                                                                                    \
    .name = #rows, offsetof(cr_model, count), offsetof(cr_model, rows), sizeof *((cr_model *)NULL)->rows
#define REF(role_, type, member) .role = (role_), .ref_offset = offsetof(type, member)

const cr_table_info cr_tables[] = {
    [CR_TABLE_NODES] = {"nodes", offsetof(cr_model, nodes.count), .structural = true},
    [CR_TABLE_MECHANISMS] = {ROWS(mechanism_count, mechanisms), .structural = true},
    [CR_TABLE_GLOBALS] = {ROWS(global_count, globals)},
    [CR_TABLE_SOURCES] = {ROWS(source_count, sources), .structural = true,
                          REF(CR_ROLE_WATCHED, cr_source, ref)},
    [CR_TABLE_CONNECTIONS] = {"connections", offsetof(cr_model, connections.count), .structural = true},
    [CR_TABLE_WEIGHTS] = {"weights", .structural = true},
    [CR_TABLE_EVENTS] = {ROWS(event_count, events)},
    [CR_TABLE_SCALARS] = {ROWS(scalar_count, scalars)},
    [CR_TABLE_PLAYS] = {ROWS(play_count, plays), .structural = true, REF(CR_ROLE_DRIVEN, cr_play, target)},
    [CR_TABLE_TRANSFER_SOURCES] = {ROWS(transfer_source_count, transfer_sources), .structural = true,
                                   REF(CR_ROLE_RECORDED, cr_transfer, ref)},
    [CR_TABLE_TRANSFER_TARGETS] = {ROWS(transfer_target_count, transfer_targets), .structural = true,
                                   REF(CR_ROLE_DRIVEN, cr_transfer, ref)},
    [CR_TABLE_SAMPLERS] = {ROWS(sampler_count, samplers), .structural = true,
                           REF(CR_ROLE_WATCHED, cr_sampler, ref)},
    [CR_TABLE_TRACES] = {ROWS(trace_count, traces), .structural = true, .role = CR_ROLE_RECORDED},
    [CR_TABLE_PROJECTIONS] = {ROWS(projection_count, projections), .structural = true},
    [CR_TABLE_PENDING_RULE_SPIKES] = {ROWS(pending_rule_spike_count, pending_rule_spikes)},
};

int32_t cr_table_length(const cr_model *model, int32_t table)
{
    if (table >= CR_TABLE_INSTANCES)
        return model->mechanisms[table - CR_TABLE_INSTANCES].count;
    return table == CR_TABLE_WEIGHTS
               ? cr_weight_count(model)
               : *(const int32_t *)((const char *)model + cr_tables[table].count_offset);
}

void *cr_table_row(const cr_model *model, int32_t table, int32_t row)
{
    char *rows;
    memcpy((void *)&rows, (const char *)model + cr_tables[table].rows_offset, sizeof rows);
    return rows + (size_t)row * cr_tables[table].row_size;
}

void *cr_table_allocate(cr_model *model, int32_t table, int32_t length)
{
    void *rows = cr_arena_alloc(&model->arena, (size_t)length, cr_tables[table].row_size);
    memcpy((char *)model + cr_tables[table].rows_offset, (const void *)&rows, sizeof rows);
    *(int32_t *)((char *)model + cr_tables[table].count_offset) = rows ? length : 0;
    return rows;
}

cr_status cr_model_check_tables(const cr_model *model, unsigned handled, const char *operation, cr_error *err)
{
    for (int32_t table = 0; table < CR_TABLE_INSTANCES; table++)
        if (!(handled >> table & 1) && cr_table_length(model, table))
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "%s cannot handle the model's %s", operation,
                                cr_tables[table].name);
    return CR_OK;
}

/* The first ref of a row, in a table that has refs. The result's count is 0 if this row has none. */
static cr_ref_site first_ref(const cr_model *model, int32_t table, int32_t row)
{
    if (table >= CR_TABLE_INSTANCES) {
        const cr_mechanism *m = &model->mechanisms[table - CR_TABLE_INSTANCES];
        return (cr_ref_site){m->pointers + row, CR_ROLE_POINTER, table, row, 0,
                             m->pointer_count,  (size_t)m->count};
    }
    const cr_table_info *info = &cr_tables[table];
    cr_ref_site at = {(cr_ref *)((char *)cr_table_row(model, table, row) + info->ref_offset),
                      info->role,
                      table,
                      row,
                      0,
                      1,
                      1};
    if (table == CR_TABLE_TRACES) {
        const cr_trace *trace = &model->traces[row];
        at.ref = trace->refs;
        at.count = cr_term_count(trace);
    } else if (table == CR_TABLE_SOURCES && model->sources[row].kind != CR_SOURCE_DETECTOR) {
        at.role = CR_ROLE_PROCESS;
        at.count = model->sources[row].kind == CR_SOURCE_PROCESS;
    }
    return at;
}

bool cr_model_next_ref(const cr_model *model, cr_ref_site *at)
{
    if (++at->element < at->count) {
        at->ref += at->stride;
        return true;
    }
    /* A zeroed site is in the nodes, which have no refs, so no row is skipped at the start. */
    for (int32_t table = at->table, row = at->row + 1; table < cr_table_count(model); table++, row = 0) {
        bool has_refs = table < CR_TABLE_INSTANCES
                            ? cr_tables[table].role != CR_ROLE_NONE
                            : model->mechanisms[table - CR_TABLE_INSTANCES].pointer_count > 0;
        for (; has_refs && row < cr_table_length(model, table); row++)
            if ((*at = first_ref(model, table, row)).count)
                return true;
    }
    return false;
}
