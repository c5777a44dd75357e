#include "io/neuron/driver/save.h"

#include "coreengine/base/warning.h"
#include "io/dataset/dataset.h"
#include "io/neuron/driver/session.h"
#include "io/neuron/snapshot/section_map.h"
#include "io/neuron/snapshot/snapshot.h"
#include "io/output/checkpoint.h"

#include <math.h>

/* A hand-over's model holds only the part of each play that it can reach, so the model is read anew. */
static cr_status read_own(const char *written_to, cr_snapshot **snapshot, cr_error *err)
{
    if (!cr_neuron_lists_are_current())
        return cr_error_set(err, CR_ERR_INPUT,
                            "the model has changed since it was initialised; call finitialize first");
    CR_TRY(cr_snapshot_read(INFINITY, snapshot, err));
    cr_left_events left = cr_snapshot_left_events(*snapshot);
    if (isfinite(left.within_step))
        return cr_error_set(err, CR_ERR_UNSUPPORTED, "a dataset cannot hold %s", left.what);
    cr_model *model = cr_snapshot_model(*snapshot);
    bool calls_back = isfinite(left.after_step);
    for (int32_t s = 0; s < model->source_count; s++)
        calls_back = calls_back || cr_snapshot_calls_back(*snapshot, s);
    if (calls_back)
        cr_warn("the dataset is without the callbacks of CVode.event and NetCon.record");
    return cr_section_map_attach(model, written_to, err);
}

static cr_status read_all(const cr_exchange *exchange, const char *written_to, cr_snapshot **snapshot,
                          cr_error *err)
{
    if (exchange)
        cr_neuron_flush_exchange();
    return cr_exchange_agree(exchange, read_own(written_to, snapshot, err), err);
}

cr_status cr_save_dataset(const char *directory, const cr_exchange *exchange, cr_error *err)
{
    cr_snapshot *snapshot = NULL;
    cr_status status = read_all(exchange, NULL, &snapshot, err);
    if (status == CR_OK)
        status = cr_dataset_write(cr_snapshot_model(snapshot), directory, exchange, err);
    cr_snapshot_destroy(snapshot);
    return status;
}

static cr_status write_checkpoint(cr_model *model, const cr_exchange *exchange, bool finished, cr_error *err)
{
    const cr_override_state *overrides = &cr_session.overrides;
    cr_outputs no_results = {cr_session.outputs.settings,
                             exchange,
                             CR_RESULTS_IN_DRIVER,
                             .clock = {model->t, model->dt, model->step},
                             .pattern = overrides->pattern_checksum,
                             .token = cr_session.outputs.token,
                             .delivered = finished};
    if (no_results.pattern)
        CR_TRY(cr_pattern_add(model, overrides->pattern, CR_PATTERN_PART, exchange, err));
    return cr_checkpoint_write(&no_results, model, no_results.settings->checkpoint, err);
}

cr_status cr_save_checkpoint(const cr_exchange *exchange, bool finished, cr_error *err)
{
    cr_snapshot *snapshot = NULL;
    cr_status status = read_all(exchange, cr_session.request.written_to, &snapshot, err);
    if (status == CR_OK)
        status = write_checkpoint(cr_snapshot_model(snapshot), exchange, finished, err);
    cr_snapshot_destroy(snapshot);
    return status == CR_OK ? CR_OK : cr_error_prefix(err, "--checkpoint");
}
