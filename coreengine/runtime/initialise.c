/* NEURON's finitialize, for models that do not come initialised. */
#include "coreengine/runtime/engine_impl.h"

#include <math.h>
#include <string.h>

static void rewind_model(cr_model *model, double v)
{
    model->t = 0;
    model->step = 0;
    for (int32_t n = 0; n < model->nodes.count && !isnan(v); n++)
        model->nodes.v[n] = v;
    cr_extracellular_rewind(model);
    for (int32_t s = 0; s < model->source_count; s++)
        model->sources[s].above = false;
    int32_t inputs = 0;
    for (int32_t e = 0; e < model->event_count; e++)
        if (model->events[e].kind == CR_EVENT_SPIKE)
            model->events[inputs++] = model->events[e];
    model->event_count = inputs;
    model->pending_rule_spike_count = 0;
    for (int32_t s = 0; s < model->sampler_count; s++) {
        model->samplers[s].cursor = 0;
        model->samplers[s].sending = (cr_sending){0};
    }
    for (int32_t p = 0; p < model->play_count; p++) {
        cr_play *play = &model->plays[p];
        bool jumps = play->continuous && play->jumps && play->count;
        play->pending = jumps ? play->jump_count > 0 : play->count > 0;
        play->cursor = !jumps ? 0 : play->pending ? play->jumps[0] : play->count - 1;
        play->sending = (cr_sending){0};
        play->jump_cursor = jumps && play->pending;
    }
    for (int32_t m = 0; m < model->mechanism_count; m++) {
        cr_mechanism *mechanism = &model->mechanisms[m];
        int32_t length = 0;
        int32_t column = cr_mechanism_find_column(mechanism, "_watch", &length);
        if (column >= 0 && mechanism->count)
            memset(mechanism->data + (size_t)column * (size_t)mechanism->count, 0,
                   (size_t)length * (size_t)mechanism->count * sizeof(double));
    }
}

bool cr_clears_later_weights(const cr_engine *engine, int32_t connection)
{
    int32_t target = engine->model->connections.mechanism[connection];
    return target >= 0 && !engine->bindings.of[target].code.entries[NMODL_RECEIVE_INITIAL].present;
}

void cr_values_preset(cr_engine *engine, cr_model *model, cr_staging staging, double *saved)
{
    const cr_connections *all = &model->connections;
    for (int32_t c = 0; c < all->count; c++) {
        if (!cr_clears_later_weights(engine, c))
            continue;
        for (int32_t w = all->first_weight[c] + 1; w < all->first_weight[c + 1]; w++)
            all->weights[w] = 0;
    }
    for (int32_t k = 0; engine->bindings.mode.replicated && k < model->transfer_source_count; k++)
        engine->ranks.transfer_values[k] = *cr_model_locate(model, model->transfer_sources[k].ref);
    for (int32_t k = 0; k < model->transfer_target_count; k++) {
        double *target = cr_model_locate(model, model->transfer_targets[k].ref);
        saved[k] = *target;
        *target = engine->ranks.transfer_values[engine->ranks.transfers.target_slot[k]];
    }
    cr_values_load(engine, staging);
    /* Restore the targets, since one may be a source for the next replica. */
    for (int32_t k = model->transfer_target_count - 1; k >= 0; k--)
        *cr_model_locate(model, model->transfer_targets[k].ref) = saved[k];
}

static cr_status run_blocks(cr_engine *engine, cr_error *err)
{
    const cr_launch_kind kinds[] = {CR_LAUNCH_ADVANCE, CR_LAUNCH_START, CR_LAUNCH_ADVANCE, CR_LAUNCH_SETTLE,
                                    CR_LAUNCH_ADVANCE};
    int64_t deliveries = 0;
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
        deliveries += kinds[k] == CR_LAUNCH_ADVANCE;
        CR_TRY(cr_engine_queue(engine, (cr_launch){.kind = kinds[k], .until = CR_PHASES * deliveries}, err));
    }
    return cr_engine_flush(engine, NULL, err);
}

cr_status cr_engine_initialise_replicas(cr_engine *engine, cr_model *model, const cr_replicas *replicas,
                                        double v, const cr_observer *observer, cr_error *err)
{
    CR_TRY(cr_exchange_agree(engine->options.exchange, cr_model_validate(model, err), err));
    rewind_model(model, v);
    CR_TRY(cr_engine_prepare(engine, (cr_load){model, replicas, model, .intent = {0}}, err));
    cr_status status = engine->bindings.mode.adjoint ? cr_engine_tape_whole(engine, run_blocks, err)
                                                     : run_blocks(engine, err);
    status = cr_engine_pass_on_spikes(engine, observer, status, err);
    if (status != CR_OK)
        engine->readiness = CR_ENGINE_EMPTY;
    return status;
}

cr_status cr_engine_initialise(cr_engine *engine, cr_model *model, double v, const cr_observer *observer,
                               cr_error *err)
{
    CR_TRY(cr_engine_initialise_replicas(engine, model, NULL, v, observer, err));
    cr_status status =
        cr_exchange_agree(engine->options.exchange, cr_engine_collect(engine, model, err), err);
    engine->readiness = CR_ENGINE_EMPTY;
    return status;
}
