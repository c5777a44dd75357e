#include "io/cli/commands.h"

#include "io/simulation/open_model.h"

#include <math.h>
#include <unistd.h>

static cr_status check_target(const char *directory, cr_error *err)
{
    cr_path table;
    cr_dataset_facts facts = {0};
    cr_error ignored;
    CR_TRY(cr_path_build(&table, err, "%s/bbcore_mech.dat", directory));
    if (cr_dataset_exists(directory))
        cr_dataset_inspect(directory, &facts, &ignored);
    if (access(table.text, F_OK) == 0 || facts.is_checkpoint)
        return cr_error_set(err, CR_ERR_INPUT, "%s holds %s; give the dataset a directory of its own",
                            directory, facts.is_checkpoint ? "a checkpoint" : "nrncore_write's files");
    return CR_OK;
}

/* A dataset that is to be initialised again would lose the state that it has. */
static cr_status check_source(const char *directory, double voltage, cr_error *err)
{
    cr_dataset_facts facts = {0};
    if (!isnan(voltage) && cr_dataset_exists(directory))
        CR_TRY(cr_dataset_inspect(directory, &facts, err));
    if (facts.initialised)
        return cr_error_set(err, CR_ERR_INPUT, "%s is initialised already; give --voltage to the run",
                            directory);
    return CR_OK;
}

static cr_status write_changed(const cr_settings *settings, cr_model *model, cr_dataset_facts facts,
                               const cr_exchange *exchange, cr_error *err)
{
    CR_TRY(cr_exchange_agree(exchange, cr_overrides_apply(&settings->overrides, model, err), err));
    const cr_dataset_extras extras = {.initialised = facts.initialised, .v_init = &facts.v_init};
    return cr_dataset_write_with(model, &extras, settings->arguments.items[1], exchange, err);
}

cr_status cr_command_convert(const cr_settings *settings, const cr_exchange *exchange, cr_error *err)
{
    if (settings->arguments.count != 2)
        return cr_error_set(err, CR_ERR_INPUT, "usage: corerun convert SOURCE TARGET [--mod DIR]");
    CR_TRY(cr_exchange_agree(exchange, check_target(settings->arguments.items[1], err), err));
    CR_TRY(check_source(settings->arguments.items[0], settings->overrides.voltage, err));
    cr_model *model = NULL;
    cr_dataset_facts facts;
    CR_TRY(cr_model_open(settings->arguments.items[0], settings, exchange, &model, &facts, err));
    cr_status status = write_changed(settings, model, facts, exchange, err);
    cr_model_destroy(model);
    return status;
}
