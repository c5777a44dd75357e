/* Finds the columns in which replicas differ, and checks that the model can be run as replicas. */
#include "coreengine/model/replicas.h"

#include "coreengine/model/tables.h"

#include <string.h>

static const char purpose[] = "comparing replicas";

static bool differs(const double *a, const double *b, size_t first, size_t count)
{
    return count && memcmp(a + first, b + first, count * sizeof *a) != 0;
}

/* Lists the nodes' geometry and the thresholds in `out`, three numbers for each node and one for each source.
 */
static void list_cable(const cr_model *model, double *out)
{
    const cr_nodes *nodes = &model->nodes;
    for (int32_t n = 0; n < nodes->count; n++) {
        *out++ = nodes->a[n];
        *out++ = nodes->b[n];
        *out++ = nodes->area[n];
    }
    for (int32_t s = 0; s < model->source_count; s++)
        *out++ = model->sources[s].threshold;
}

static void copy_differences(const cr_model *model, const cr_parameters *from, cr_differences *to)
{
    to->weights = from->values.weights;
    to->cable = from->values.cable;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        memcpy(to->columns[m], from->values.columns[m], (size_t)from->column_counts[m] * sizeof(bool));
}

static cr_status survey(const cr_model *model, const cr_replicas *replicas, cr_arena *arena,
                        cr_arena *scratch, cr_differences *out, cr_error *err)
{
    size_t weight_count = (size_t)cr_weight_count(model);
    const double *weights = cr_arena_copy(scratch, model->connections.weights, weight_count, sizeof(double));
    const double **data = CR_NEW(scratch, const double *, model->mechanism_count);
    size_t cable_size = 3 * (size_t)model->nodes.count + (size_t)model->source_count;
    double *cables = CR_NEW(scratch, double, 2 * cable_size);
    out->columns = CR_NEW(arena, bool *, model->mechanism_count);
    for (int32_t m = 0; data && out->columns && m < model->mechanism_count; m++) {
        const cr_mechanism *mechanism = &model->mechanisms[m];
        data[m] = cr_arena_copy(scratch, mechanism->data,
                                (size_t)mechanism->count * (size_t)mechanism->column_count, sizeof(double));
        out->columns[m] = CR_NEW(arena, bool, mechanism->column_count);
    }
    CR_TRY(cr_arena_check(arena, purpose, err));
    CR_TRY(cr_arena_check(scratch, purpose, err));
    list_cable(model, cables);
    if (replicas->parameters)
        copy_differences(model, replicas->parameters, out);
    for (int32_t replica = 1; replica < replicas->count; replica++) {
        CR_TRY(replicas->select(replicas->context, replica, err));
        list_cable(model, cables + cable_size);
        out->cable = out->cable || differs(cables, cables + cable_size, 0, cable_size);
        out->weights = out->weights || differs(weights, model->connections.weights, 0, weight_count);
        for (int32_t m = 0; m < model->mechanism_count; m++) {
            const cr_mechanism *mechanism = &model->mechanisms[m];
            size_t count = (size_t)mechanism->count;
            for (int32_t column = 0; column < mechanism->column_count; column++)
                out->columns[m][column] = out->columns[m][column] ||
                                          differs(data[m], mechanism->data, (size_t)column * count, count);
        }
    }
    return CR_OK;
}

/* Checks that 32 bits can number the spikes, tiles and queues of all replicas. There are fewer tiles than
 * nodes and instances, and fewer queues than instances and plays. */
static cr_status check_size(const cr_model *model, int32_t count, cr_error *err)
{
    int64_t items =
        1 + (int64_t)model->nodes.count + model->source_count + model->play_count + model->scalar_count;
    for (int32_t m = 0; m < model->mechanism_count; m++)
        items += model->mechanisms[m].count;
    if (items >= INT32_MAX / count)
        return cr_error_set(err, CR_ERR_MEMORY, "%d replicas of %lld items are too many for one rank", count,
                            (long long)items);
    return CR_OK;
}

cr_status cr_replicas_survey(const cr_model *model, const cr_replicas *replicas, cr_arena *arena,
                             cr_differences *out, cr_error *err)
{
    if (replicas->count < 1 || replicas->copies < 1)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "there must be a replica");
    unsigned handled = CR_TABLES_THROUGH(CR_TABLE_TRANSFER_TARGETS) | 1U << CR_TABLE_TRACES;
    CR_TRY(cr_model_check_tables(model, handled, "a run of replicas", err));
    CR_TRY(replicas->select(replicas->context, 0, err));
    CR_TRY(cr_model_validate(model, err));
    CR_TRY(check_size(model, replicas->count, err));
    CR_SCRATCH(scratch);
    return survey(model, replicas, arena, &scratch, out, err);
}
