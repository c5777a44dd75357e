/* Hands the device's state back to the model, one replica at a time. */
#include "coreengine/base/clock.h"
#include "coreengine/runtime/group.h"

#include <stdlib.h>

struct cr_collector {
    cr_engine *engine;
    cr_arena arena;
    cr_staging staging;
    cr_events_download *download;
    cr_opaque *opaque; /* per mechanism */
};

static cr_status download(cr_collector *self, cr_error *err)
{
    cr_engine *engine = self->engine;
    self->opaque = CR_NEW(&self->arena, cr_opaque, engine->model->mechanism_count);
    CR_TRY(cr_arena_check(&self->arena, "the model's state", err));
    if (!engine->parts)
        CR_TRY(cr_setup_write_opaque(engine, self->opaque, &self->arena, err));
    CR_TRY(cr_staging_view(engine, &self->arena, &self->staging, err));
    return cr_events_download_begin(engine, &self->arena, &self->download, err);
}

cr_status cr_collector_open(cr_engine *engine, cr_collector **out, cr_error *err)
{
    *out = NULL;
    if (engine->readiness == CR_ENGINE_EMPTY)
        return cr_error_set(err, CR_ERR_INPUT, "the engine has no model: load one first");
    cr_collector *self = calloc(1, sizeof *self);
    if (!self)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory to collect the model's state");
    self->engine = engine;
    cr_status status = download(self, err);
    if (status == CR_OK)
        *out = self;
    else
        cr_collector_close(self);
    return status;
}

void cr_collector_close(cr_collector *collector)
{
    if (collector)
        cr_arena_release(&collector->arena);
    free(collector);
}

cr_status cr_collector_take(cr_collector *collector, int32_t replica, cr_model *model, cr_error *err)
{
    cr_engine *engine = collector->engine;
    if (engine->readiness == CR_ENGINE_EMPTY || model != engine->model || replica < 0 ||
        replica >= engine->replica_count)
        return cr_error_set(err, CR_ERR_INPUT, "the engine does not hold this model");
    CR_TRY(cr_staging_fetch(engine, &collector->staging, replica, err));
    CR_TRY(cr_setup_store_opaque(collector->opaque, replica, model, err));
    CR_TRY(cr_events_download_store(collector->download, collector->staging, model, err));
    return cr_values_store(engine, collector->staging, model, err);
}

cr_status cr_collector_take_rest(cr_collector *collector, const cr_part *part, cr_model *rest, cr_error *err)
{
    int32_t count = part->rows[CR_TABLE_MECHANISMS].count;
    rest->mechanisms = CR_NEW(&rest->arena, cr_mechanism, count);
    CR_TRY(cr_arena_check(&rest->arena, "the model's state", err));
    for (int32_t m = 0; m < count; m++)
        CR_TRY(cr_setup_collect_opaque(collector->engine, part->mechanism[m],
                                       part->rows[CR_TABLE_INSTANCES + m], &rest->arena, &rest->mechanisms[m],
                                       err));
    return cr_values_store_globals(collector->engine, collector->staging, part, rest, err);
}

static cr_status collect_here(cr_engine *engine, cr_model *model, cr_error *err)
{
    cr_collector *collector;
    CR_TRY(cr_collector_open(engine, &collector, err));
    cr_status status = cr_collector_take(collector, 0, model, err);
    cr_collector_close(collector);
    return status;
}

cr_status cr_engine_collect(cr_engine *engine, cr_model *model, cr_error *err)
{
    double start = cr_now();
    cr_status status = (engine->is_merged ? cr_member_collect : collect_here)(engine, model, err);
    engine->stats.collect_seconds += cr_now() - start;
    return status;
}
