#include "io/cli/commands.h"

#include "io/output/describe.h"
#include "io/simulation/open_model.h"

#include <math.h>

static void describe_format(const cr_dataset_facts *facts)
{
    if (facts->part_count)
        printf("format        HDF5 %s in %d part%s", facts->is_checkpoint ? "checkpoint" : "dataset",
               facts->part_count, facts->part_count == 1 ? "" : "s");
    else
        printf("format        nrncore_write");
    if (facts->initialised)
        printf(", initialised\n");
    else if (isnan(facts->v_init))
        printf(", initialised at its stored voltages when it is run\n");
    else
        printf(", initialised at %g mV when it is run\n", facts->v_init);
}

/* A model that this machine or these flags cannot run is still described. */
static cr_status describe_plan(const cr_settings *settings, const cr_model *model, cr_error *err)
{
    cr_engine *engine = NULL;
    cr_status status = cr_engine_create(&settings->engine, &engine, err);
    if (status == CR_OK)
        status = cr_engine_load(engine, model, err);
    if (status == CR_OK)
        cr_engine_describe(engine, stdout);
    else
        printf("no plan: %s\n", err->message);
    cr_engine_destroy(engine);
    return status == CR_ERR_INPUT ? status : CR_OK;
}

cr_status cr_command_info(const cr_settings *settings, cr_error *err)
{
    if (settings->arguments.count > 1)
        return cr_error_set(err, CR_ERR_INPUT, "usage: corerun info DIR");
    const char *directory =
        settings->arguments.count ? settings->arguments.items[0] : settings->input.datpath;
    cr_model *model = NULL;
    cr_dataset_facts facts;
    CR_TRY(cr_model_open(directory, settings, NULL, &model, &facts, err));
    cr_status status = cr_overrides_apply(&settings->overrides, model, err);
    if (status == CR_OK) {
        describe_format(&facts);
        cr_model_describe(model, stdout);
        status = describe_plan(settings, model, err);
    }
    cr_model_destroy(model);
    return status;
}
