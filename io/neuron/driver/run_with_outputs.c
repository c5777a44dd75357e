#include "io/neuron/driver/run_with_outputs.h"

#include "coreengine/base/clock.h"
#include "io/neuron/abi/library.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/snapshot/section_map.h"
#include "io/neuron/snapshot/snapshot.h"
#include "io/simulation/standalone.h"

#include <math.h>
#include <signal.h>

typedef struct {
    cr_flags flags; /* a shallow copy */
    const cr_exchange *exchange;
    const char *written_to;
    cr_snapshot *snapshot;
    cr_loan loan;
    int32_t own_mechanisms;
    bool interrupted;
} lender;

bool cr_lent_job_is_needed(const cr_flags *flags)
{
    return flags->report_conf || flags->reports.count || flags->checkpoint || flags->pattern ||
           flags->forward_skip > 0 || flags->summary || flags->write_config;
}

static cr_status take_spikes(void *snapshot, const cr_spike *spikes, size_t count, cr_error *err)
{
    return cr_snapshot_add_spikes(snapshot, spikes, count, err);
}

static cr_status take_samples(void *snapshot, int32_t trace, const double *times, const double *values,
                              size_t rows, cr_error *err)
{
    (void)trace, (void)times, (void)err;
    cr_snapshot_add_samples(snapshot, values, rows);
    return CR_OK;
}

static cr_status refuse_callbacks(const cr_snapshot *snapshot, double until, cr_error *err)
{
    cr_left_events left = cr_snapshot_left_events(snapshot);
    const char *what = left.within_step <= until  ? left.what
                       : left.after_step <= until ? "cvode.event"
                                                  : NULL;
    for (int32_t s = 0; !what && s < cr_snapshot_model(snapshot)->source_count; s++)
        what = cr_snapshot_calls_back(snapshot, s) ? "the callback of a NetCon.record" : NULL;
    if (what)
        return cr_error_set(
            err, CR_ERR_UNSUPPORTED,
            "a psolve with reports, a checkpoint, --pattern or --forwardskip cannot stop for %s", what);
    return CR_OK;
}

/* For a run that ends at `end`, or INFINITY for all that is to come. */
static cr_status read_model(lender *self, double end, cr_error *err)
{
    double dt = isnan(self->flags.dt) ? *nrn.dt : self->flags.dt;
    CR_TRY(cr_snapshot_read(end + 2 * dt, &self->snapshot, err));
    CR_TRY(refuse_callbacks(self->snapshot, isfinite(end) ? end : *nrn.t, err));
    cr_model *model = self->loan.model = cr_snapshot_model(self->snapshot);
    self->own_mechanisms = model->mechanism_count;
    bool may_report = self->flags.report_conf || self->flags.reports.count || !isfinite(end);
    return may_report ? cr_section_map_attach(model, self->written_to, err) : CR_OK;
}

static cr_status advance(lender *self, cr_schedule schedule, cr_error *err)
{
    double dt = isnan(self->flags.dt) ? *nrn.dt : self->flags.dt, began = cr_now();
    cr_loan *loan = &self->loan;
    loan->steps = cr_schedule_peek(schedule, *nrn.t, dt, INT64_MAX / 32);
    loan->end = *nrn.t;
    for (int64_t half = 0; half < 2 * loan->steps; half++)
        loan->end += .5 * dt;
    CR_TRY(cr_exchange_agree(self->exchange, read_model(self, loan->end, err), err));
    loan->observer = (cr_observer){self->snapshot, .spikes = take_spikes, .samples = take_samples};
    cr_flags flags = self->flags;
    flags.checkpoint = NULL;
    CR_TRY(cr_job_run_lent(&flags, self->exchange, loan, &self->interrupted, err));
    loan->model->mechanism_count = self->own_mechanisms;
    CR_TRY(cr_exchange_agree(self->exchange, cr_snapshot_write(self->snapshot, err), err));
    cr_session_set_last_run(
        &(cr_run_account){loan->summary, .loads = 1, .plans = 1, .seconds = cr_now() - began});
    return CR_OK;
}

/* The model that has run holds only the part of each play that it could reach, so this one is read anew. */
static cr_status save(lender *self, cr_error *err)
{
    self->loan = (cr_loan){.end = *nrn.t};
    CR_TRY(cr_exchange_agree(self->exchange, read_model(self, INFINITY, err), err));
    cr_flags flags = self->flags;
    flags.report_conf = flags.pattern = flags.summary = flags.write_config = NULL;
    flags.reports.count = flags.verbose = 0;
    flags.model_stats = false;
    flags.prcellgid = -1;
    flags.forward_skip = NAN;
    return cr_job_run_lent(&flags, self->exchange, &self->loan, NULL, err);
}

cr_status cr_lent_job_run(const cr_flags *flags, const cr_exchange *exchange, cr_schedule schedule,
                          bool file_mode, cr_error *err)
{
    cr_flags others = *flags;
    others.report_conf = others.checkpoint = others.pattern = others.summary = others.write_config = NULL;
    others.reports.count = 0;
    others.forward_skip = NAN;
    CR_TRY(cr_flags_check_embedded(&others, err));
    lender self = {*flags, exchange, .written_to = file_mode ? flags->datpath : NULL};
    self.flags.threads = cr_session_options(flags, exchange).threads;
    self.flags.allow_verbatim = true;
    cr_session_release_engine();
    if (exchange)
        cr_neuron_flush_exchange();
    cr_status status = advance(&self, schedule, err);
    cr_snapshot_destroy(self.snapshot);
    self.snapshot = NULL;
    if (status == CR_OK && flags->checkpoint)
        status = save(&self, err);
    cr_snapshot_destroy(self.snapshot);
    if (self.interrupted)
        raise(SIGINT);
    return status;
}
