#include "io/neuron/driver/session.h"

#include "coreengine/base/warning.h"
#include "io/mpi/mpi_exchange.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

cr_session_state cr_session;

/* The layer takes from `coreneuron`'s settings all but what its caller and NEURON decide. */
static void keep_what_the_layer_takes(cr_settings *settings, bool gpu)
{
    if (settings->gpu && !gpu)
        cr_warn("coreneuron.gpu has no effect under the layer; use --gpu or enable(gpu=True)");
    settings->gpu = settings->mpi = false;
    cr_settings_forget(settings, "tstop");
    if (settings->outputs.verbose == 2) /* its default */
        settings->outputs.verbose = -1;
}

static const char *loaded_text(const char *name)
{
    for (int type = NRN_CAP; type < *nrn.n_memb_func; type++)
        if (strcmp(cr_neuron_type_at(type)->sym->name, name) == 0)
            return (*nrn.nrn_nmodl_text_)[type];
    return NULL;
}

cr_status cr_request_read(cr_neuron_request *request, cr_neuron_caller caller, cr_error *err)
{
    cr_settings *settings = &request->settings;
    cr_settings_release(settings);
    request->written_to = NULL;
    CR_TRY((caller.from_psolve ? cr_settings_parse_coreneuron : cr_settings_parse_text)(
        settings, caller.coreneuron ? caller.coreneuron : "", err));
    const char *own_files = settings->input.datpath;
    bool runs_files = settings->skip_write_model;
    if (caller.way == CR_WAY_LAYER && !runs_files)
        keep_what_the_layer_takes(settings, caller.gpu);
    request->extends_reports = caller.way == CR_WAY_LAYER && !settings->read_config;
    settings->gpu |= caller.gpu;
    if (cr_settings_parse_text(settings, getenv("CORERUN_ARGS"), err) != CR_OK)
        return cr_error_prefix(err, "CORERUN_ARGS");
    runs_files |= settings->skip_write_model && caller.way == CR_WAY_PSOLVE;
    request->way = runs_files ? CR_WAY_RUN : caller.way;
    if (!runs_files && settings->input.datpath == own_files) { /* those files hold the live model */
        request->written_to = caller.wrote_files ? own_files : NULL;
        cr_settings_forget(settings, "datpath");
    }
    /* Unless it is asked to, the layer adds nothing to a script's output but a bar on a terminal. */
    int *verbose = &settings->outputs.verbose;
    request->shows_progress = *verbose >= 2 || (*verbose < 0 && isatty(STDERR_FILENO));
    request->asked_for_quiet = *verbose == 0 || *verbose == 1;
    *verbose = *verbose < 0 ? 1 : *verbose;
    CR_TRY(cr_settings_finish(settings, request->way, err));
    if (!runs_files && !settings->engine.threads)
        settings->engine.threads = *nrn.nrn_nthread;
    request->engine_flag = cr_settings_need_engine(settings);
    settings->engine.allow_verbatim |= !runs_files;
    settings->input.loaded_text = loaded_text;
    return CR_OK;
}

static bool same_options(const cr_engine_options *a, const cr_engine_options *b)
{
    return a->device == b->device && a->threads == b->threads && a->gpu_count == b->gpu_count &&
           a->exact == b->exact && a->tile_nodes == b->tile_nodes && a->event_capacity == b->event_capacity &&
           a->allow_verbatim == b->allow_verbatim && a->separate_ranks == b->separate_ranks &&
           a->exchange == b->exchange && !a->target && !b->target;
}

cr_status cr_session_prepare_engine(const cr_exchange *exchange, cr_error *err)
{
    cr_engine_options options = cr_session.request.settings.engine;
    options.exchange = exchange;
    options.starts_quickly = !options.exact;
    if (cr_session.engine && same_options(&options, &cr_session.engine_options))
        return CR_OK;
    cr_session_release_engine();
    cr_session.engine_options = options;
    return cr_engine_create(&options, &cr_session.engine, err);
}

cr_status cr_session_prepare_sweep_engines(const cr_engine_options *options, cr_error *err)
{
    cr_sweep_engines *engines = &cr_session.sweep_engines;
    if (engines->runner && same_options(options, &engines->options))
        return CR_OK;
    cr_sweep_engines_destroy(engines);
    return cr_sweep_engines_create(options, engines, err);
}

void cr_session_release_engine(void)
{
    cr_hold_release();
    cr_engine_destroy(cr_session.engine);
    cr_session.engine = NULL;
}

cr_status cr_session_exchange(const cr_exchange **out, cr_error *err)
{
    *out = NULL;
    if (*nrn.nrnmpi_numprocs <= 1)
        return CR_OK;
    int changes, index, rank, size, world_size;
    nrn.nrn2core_subworld_info(&changes, &index, &rank, &size, &world_size);
    if (!cr_session.exchange || changes != cr_session.subworld_changes) {
        cr_session_release_engine();
        cr_mpi_exchange_close(cr_session.exchange);
        cr_session.exchange = NULL;
        const void *communicator = dlsym(RTLD_DEFAULT, "nrnmpi_comm");
        if (!communicator && !(communicator = cr_neuron_symbol("nrnmpi_comm")))
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "NEURON's MPI communicator was not found");
        CR_TRY(cr_mpi_exchange_attach(communicator, &cr_session.exchange, err));
        cr_session.subworld_changes = changes;
    }
    *out = cr_session.exchange;
    return CR_OK;
}

void cr_session_fail(const cr_error *err)
{
    /* NEURON ends the whole job at the first error. Let that be the one from the rank that knows the cause.
     */
    if (err->status == CR_ERR_EXCHANGE && *nrn.nrn_mpiabort_on_error_)
        sleep(5);
    nrn.hoc_execerror("corerun:", err->message);
}
