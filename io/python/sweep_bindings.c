/* What python/corerun calls through ctypes to run a sweep. This is no public interface. */
#include "coreengine/base/warning.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/snapshot/snapshot.h"
#include "io/python/sweep_job.h"

#include <math.h>
#include <stdlib.h>

struct cr_sweep_job_state {
    cr_engine_options options;
    cr_progress progress;
    int32_t copies_done;
};

static cr_status count_steps(const cr_sweep_job *job, const cr_model *model, cr_sweep *sweep, cr_error *err)
{
    if (job->tstop < model->t - .5 * model->dt)
        return cr_error_set(err, CR_ERR_INPUT, "tstop is %g ms, but NEURON is already at %g ms", job->tstop,
                            model->t);
    double every = job->every ? job->every / model->dt : 1;
    if (!(every > .5 && every < INT32_MAX && fabs(every - round(every)) < 1e-6))
        return cr_error_set(err, CR_ERR_INPUT, "every is %g ms, which is not a multiple of dt, %g ms",
                            job->every, model->dt);
    sweep->steps = cr_steps_until(model->t, job->tstop, model->dt);
    sweep->every = (int32_t)round(every);
    return CR_OK;
}

/* Applies CORERUN_ARGS, and completes the job and the sweep's steps, `every` and `v`. */
cr_status corerun_python_begin_sweep(const cr_snapshot *snapshot, cr_sweep_job *job, cr_sweep *sweep,
                                     cr_error *err)
{
    cr_model *model = cr_snapshot_model(snapshot);
    struct cr_sweep_job_state *state = job->state = calloc(1, sizeof *state);
    if (!state)
        return cr_error_set(err, CR_ERR_MEMORY, "no memory for a sweep");
    cr_neuron_request request = {0};
    const cr_overrides *overrides = &request.settings.overrides;
    cr_status status = cr_request_read(&request, (cr_neuron_caller){CR_WAY_SWEEP, .gpu = job->gpu}, err);
    if (status == CR_OK)
        status = cr_overrides_apply(overrides, model, err);
    if (status == CR_OK && sweep->goes_on && !isnan(overrides->voltage))
        status = cr_error_set(err, CR_ERR_INPUT, "--voltage initialises, which start=\"current\" does not");
    if (!isnan(overrides->voltage))
        sweep->v = overrides->voltage == CR_STORED_VOLTAGES ? NAN : overrides->voltage;
    state->options = request.settings.engine;
    state->options.threads = job->threads ? job->threads : state->options.threads;
    state->progress = cr_progress_begin(0, sweep->copy_count, !request.asked_for_quiet);
    state->progress.counts_copies = true;
    cr_settings_release(&request.settings);
    CR_TRY(status);
    CR_TRY(cr_session_prepare_sweep_engines(&state->options, err));
    CR_TRY(count_steps(job, model, sweep, err));
    job->t = model->t;
    job->dt = model->dt;
    job->batch_limit = cr_sweep_batch_limit(model, sweep);
    return CR_OK;
}

static bool show_progress(void *context, double copies)
{
    cr_sweep_job *job = context;
    cr_progress_update(&job->state->progress, job->state->copies_done + copies);
    return job->is_interrupted();
}

/* Runs some or all of the job's copies. The caller frees the result's spikes and errors, even after a
 * failure. */
cr_status corerun_python_sweep(const cr_snapshot *snapshot, cr_sweep_job *job, cr_sweep *sweep,
                               cr_sweep_result *result, cr_error *err)
{
    CR_TRY(cr_session_prepare_sweep_engines(&job->state->options,
                                            err)); /* on_batch may have run another sweep */
    sweep->progress = show_progress;
    sweep->context = job;
    cr_status status =
        cr_sweep_run(&cr_session.sweep_engines, cr_snapshot_model(snapshot), sweep, result, err);
    cr_progress_end(&job->state->progress);
    job->state->copies_done += sweep->copy_count;
    if (status != CR_OK)
        cr_sweep_engines_destroy(&cr_session.sweep_engines);
    else if (result->batches > 1) /* a large sweep gives its memory back */
        cr_sweep_engines_unload(&cr_session.sweep_engines);
    if (status == CR_OK && result->coupled[0] && !result->interrupted)
        cr_warn("the copies ran one at a time, since %s", result->coupled);
    return status;
}
