#include "io/simulation/open_model.h"

#include "coreengine/comm/collective.h"
#include "coreengine/model/trim.h"
#include "io/nrncore/nrncore.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

static cr_status recognise(const char *directory, const cr_input_settings *input, cr_dataset_facts *facts,
                           cr_error *err)
{
    cr_path path;
    *facts = (cr_dataset_facts){.v_init = CR_DEFAULT_V_INIT};
    CR_TRY(cr_path_build(&path, err, "%s/", directory));
    if (access(path.text, X_OK) != 0)
        return cr_error_set(err, CR_ERR_IO, "%s: %s", directory, strerror(errno));
    CR_TRY(cr_path_build(&path, err, "%s/bbcore_mech.dat", directory));
    bool has_table = access(path.text, F_OK) == 0, has_index = cr_dataset_exists(directory);
    if (has_table && has_index)
        return cr_error_set(err, CR_ERR_INPUT,
                            "%s holds two models, model.h5 and nrncore_write's; move one away", directory);
    if (!has_table && !has_index)
        return cr_error_set(err, CR_ERR_INPUT,
                            "%s holds no model: it has neither model.h5 nor nrncore_write's bbcore_mech.dat",
                            directory);
    if (has_table)
        return CR_OK;
    CR_TRY(cr_dataset_inspect(directory, facts, err));
    if (!input->restore && (input->mod.count || input->filesdat))
        return cr_error_set(
            err, CR_ERR_INPUT,
            "--%s is for nrncore_write directories, and %s is a dataset that is complete in itself",
            input->mod.count ? "mod" : "filesdat", directory);
    return CR_OK;
}

static void warn_of_stale_state(const cr_overrides *overrides, const cr_model *model,
                                const cr_exchange *exchange)
{
    const cr_global *celsius = cr_model_find_global(model, "celsius");
    bool other_celsius = celsius && !isnan(overrides->celsius) && overrides->celsius != celsius->values[0];
    bool other_seed = overrides->seed >= 0 && (uint32_t)overrides->seed != model->random_index;
    if ((other_celsius || other_seed) && cr_rank(exchange) == 0)
        cr_overrides_warn_of_stale_state(other_celsius ? "celsius" : "seed",
                                         "run it with --voltage MV to initialise it again");
}

static void warn_of_other_voltages(const cr_model *model, const cr_exchange *exchange)
{
    int32_t n = 0;
    while (n < model->nodes.count && model->nodes.v[n] == CR_DEFAULT_V_INIT)
        n++;
    if (n < model->nodes.count)
        cr_warn_on_first_rank(
            exchange,
            "the files have a voltage of %g mV, but the model is initialised at %g mV, as in CoreNEURON; "
            "--voltage 1000 keeps theirs",
            model->nodes.v[n], CR_DEFAULT_V_INIT);
}

/* Puts --voltage into `facts`, and warns if the run may not start as its user thinks. */
static void settle_start(const cr_overrides *overrides, const cr_model *model, const cr_exchange *exchange,
                         cr_dataset_facts *facts)
{
    if (!isnan(overrides->voltage)) {
        facts->v_init = overrides->voltage == CR_STORED_VOLTAGES ? NAN : overrides->voltage;
        facts->initialised &= overrides->voltage == CR_STORED_VOLTAGES;
    } else if (facts->initialised) {
        warn_of_stale_state(overrides, model, exchange);
    } else if (!facts->part_count) {
        warn_of_other_voltages(model, exchange);
    }
}

cr_status cr_model_open(const char *directory, const cr_settings *settings, const cr_exchange *exchange,
                        cr_model **out, cr_dataset_facts *facts, cr_error *err)
{
    const cr_input_settings *input = &settings->input;
    *out = NULL;
    CR_TRY(cr_exchange_agree(exchange, recognise(directory, input, facts, err), err));
    CR_TRY(facts->part_count ? cr_dataset_read(directory, exchange, out, err)
                             : cr_nrncore_read(directory, input->filesdat, input->mod, input->loaded_text,
                                               exchange, out, err));
    cr_model_trim(*out);
    if (!input->restore)
        settle_start(&settings->overrides, *out, exchange, facts);
    return CR_OK;
}
