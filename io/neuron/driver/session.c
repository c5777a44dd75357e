#include "io/neuron/driver/session.h"

#include "coreengine/base/containers.h"
#include "io/mpi/mpi_exchange.h"
#include "io/neuron/abi/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    cr_engine *engine;
    cr_engine_options options;
    cr_exchange *exchange;
    int subworld_changes;
    cr_run_account last_run;
    bool has_run;
} session;

cr_status cr_session_parse_flags(cr_flags *flags, const char *arguments, cr_error *err)
{
    CR_TRY(cr_flags_parse_string(flags, arguments, err));
    if (cr_flags_parse_string(flags, getenv("CORERUN_ARGS"), err) != CR_OK)
        return cr_error_prefix(err, "CORERUN_ARGS");
    return CR_OK;
}

cr_engine_options cr_session_options(const cr_flags *flags, const cr_exchange *exchange)
{
    cr_engine_options options = cr_flags_engine_options(flags);
    if (flags->threads <= 0)
        options.threads = *nrn.nrn_nthread;
    options.allow_verbatim = true;
    options.exchange = exchange;
    return options;
}

static bool same_options(const cr_engine_options *a, const cr_engine_options *b)
{
    return a->device == b->device && a->threads == b->threads && a->gpu_count == b->gpu_count &&
           a->exact == b->exact && a->tile_nodes == b->tile_nodes && a->event_capacity == b->event_capacity &&
           a->exchange == b->exchange;
}

cr_status cr_session_engine(const cr_engine_options *options, cr_engine **out, cr_error *err)
{
    if (!session.engine || !same_options(options, &session.options)) {
        cr_session_release_engine();
        CR_TRY(cr_engine_create(options, &session.engine, err));
        session.options = *options;
    }
    *out = session.engine;
    return CR_OK;
}

void cr_session_release_engine(void)
{
    cr_engine_destroy(session.engine);
    session.engine = NULL;
}

cr_status cr_session_exchange(const cr_exchange **out, cr_error *err)
{
    *out = NULL;
    if (*nrn.nrnmpi_numprocs <= 1)
        return CR_OK;
    int changes, index, rank, size, world_size;
    nrn.nrn2core_subworld_info(&changes, &index, &rank, &size, &world_size);
    if (!session.exchange || changes != session.subworld_changes) {
        cr_session_release_engine();
        cr_mpi_exchange_close(session.exchange);
        session.exchange = NULL;
        const void *communicator = dlsym(RTLD_DEFAULT, "nrnmpi_comm");
        if (!communicator && !(communicator = cr_neuron_symbol("nrnmpi_comm")))
            return cr_error_set(err, CR_ERR_UNSUPPORTED, "NEURON's MPI communicator was not found");
        CR_TRY(cr_mpi_exchange_attach(communicator, &session.exchange, err));
        session.subworld_changes = changes;
    }
    *out = session.exchange;
    return CR_OK;
}

void cr_session_set_last_run(const cr_run_account *account)
{
    session.has_run = account != NULL;
    if (account)
        session.last_run = *account;
}

const cr_run_account *cr_session_last_run(void)
{
    return session.has_run ? &session.last_run : NULL;
}

void cr_session_fail(const cr_error *err)
{
    /* NEURON ends the whole job at the first error. Let that be the one from the rank that knows the cause.
     */
    if (err->status == CR_ERR_EXCHANGE && *nrn.nrn_mpiabort_on_error_)
        sleep(5);
    nrn.hoc_execerror("corerun:", err->message);
}
