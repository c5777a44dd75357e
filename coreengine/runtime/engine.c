/* An engine's life: its creation, its device, and its end. */
#include "coreengine/backend/cuda_driver.h"
#include "coreengine/comm/collective.h"
#include "coreengine/runtime/group.h"

#include <stdlib.h>

typedef cr_status opener(cr_engine *engine, cr_error *err);

static cr_status open_target(cr_engine *engine, cr_error *err)
{
    return cr_target_backend_create(&engine->options, &engine->backend, err);
}

cr_status cr_engine_open_device(cr_engine *engine, cr_error *err)
{
    return engine->options.device == CR_DEVICE_GPU
               ? cr_cuda_backend_create(&engine->options, &engine->backend, err)
               : cr_cpu_backend_create(&engine->options, &engine->backend, err);
}

/* A rank that may come to run in another's engine only finds out which GPU it has. Opening one takes time and
 * some hundred MB of its memory. */
static cr_status find_device(cr_engine *engine, cr_error *err)
{
    const cr_engine_options *options = &engine->options;
    bool is_known = false;
    if (cr_can_split(options->exchange) && !options->separate_ranks)
        CR_TRY(cr_gpu_identify(options, &engine->gpu, &is_known, err));
    if (!is_known)
        return cr_engine_open_device(engine, err);
    const int32_t must_agree[] = {options->allow_verbatim, options->tile_nodes, options->event_capacity};
    cr_digest_add(&engine->gpu, must_agree, sizeof must_agree);
    return CR_OK;
}

static cr_status create(const cr_engine_options *options, opener *open, cr_engine **out, cr_error *err)
{
    *out = NULL;
    if (options->exact && options->device != CR_DEVICE_CPU)
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "--exact runs on the CPU only");
    cr_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for the engine");
    engine->options = *options;
    engine->warned_of_locals = engine->warned_of_streams = engine->warned_of_chains = options->quiet;
    cr_status status = open(engine, err);
    if (status == CR_OK)
        *out = engine;
    else
        free(engine);
    return status;
}

cr_status cr_engine_create(const cr_engine_options *options, cr_engine **out, cr_error *err)
{
    CR_TRY(create(options, find_device, out, err));
    if (!options->target)
        return CR_OK;
    cr_engine_options elsewhere = *options;
    elsewhere.device = cr_target_is_gpu(options->target) ? CR_DEVICE_GPU : CR_DEVICE_CPU;
    elsewhere.quiet = true;
    cr_status status = create(&elsewhere, open_target, &(*out)->for_target, err);
    if (status != CR_OK) {
        cr_engine_destroy(*out);
        *out = NULL;
    }
    return status;
}

cr_status cr_engine_check_device(const cr_engine_options *options, cr_error *err)
{
    if (options->exact && options->device != CR_DEVICE_CPU)
        return cr_error_set(err, CR_ERR_INPUT, "--exact runs on the CPU only");
    return options->device == CR_DEVICE_GPU ? cr_cuda_driver_find(&(cr_cuda_driver){0}, err) : CR_OK;
}

void cr_engine_unload(cr_engine *engine)
{
    if (!engine)
        return;
    for (int k = 0; k < CR_BUFFER_COUNT; k++)
        if (k < CR_BUFFER_TABLES || k > CR_BUFFER_PORTS)
            cr_buffer_release(engine->backend, &engine->buffers[k]);
    cr_checkpoints_release(engine);
    engine->state = (cr_device_state){0};
    engine->is_merged = false;
    engine->readiness = CR_ENGINE_EMPTY;
}

void cr_engine_destroy(cr_engine *engine)
{
    if (!engine)
        return;
    for (int k = 0; k < CR_BUFFER_COUNT; k++)
        cr_buffer_release(engine->backend, &engine->buffers[k]);
    cr_checkpoints_release(engine);
    cr_interpolators_release(engine);
    if (engine->backend)
        engine->backend->destroy(engine->backend);
    cr_member_destroy(engine->member);
    cr_engine_destroy(engine->for_target);
    cr_bindings_release(&engine->bindings);
    cr_plan_release(&engine->plan);
    cr_spike_exchange_release(&engine->ranks);
    cr_arena_release(&engine->loaded);
    free(engine->source);
    free(engine);
}
