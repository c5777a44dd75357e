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

static cr_status write_changed(const cr_flags *flags, cr_model *model, cr_dataset_facts facts,
                               const cr_exchange *exchange, cr_error *err)
{
    if (facts.initialised && !isnan(flags->voltage))
        return cr_error_set(err, CR_ERR_INPUT, "%s is initialised already; give --voltage to the run",
                            flags->arguments.items[0]);
    cr_source_settle_start(flags, model, exchange, &facts);
    CR_TRY(cr_exchange_agree(exchange, cr_flags_apply(flags, model, err), err));
    const cr_dataset_extras extras = {.initialised = facts.initialised, .v_init = &facts.v_init};
    return cr_dataset_write_with(model, &extras, flags->arguments.items[1], exchange, err);
}

cr_status cr_command_convert(const cr_flags *flags, const cr_exchange *exchange, cr_error *err)
{
    if (flags->arguments.count != 2)
        return cr_error_set(err, CR_ERR_INPUT, "usage: corerun convert SOURCE TARGET [--mod DIR]");
    static const char *const of_a_run[] = {"forwardskip", "pattern", "restore"};
    for (size_t k = 0; k < sizeof of_a_run / sizeof *of_a_run; k++)
        if (cr_flags_is_set(flags, of_a_run[k]))
            return cr_error_set(err, CR_ERR_INPUT, "--%s is not kept in a dataset; give it to the run",
                                of_a_run[k]);
    CR_TRY(cr_exchange_agree(exchange, check_target(flags->arguments.items[1], err), err));
    cr_model *model = NULL;
    cr_dataset_facts facts;
    CR_TRY(cr_source_read(flags->arguments.items[0], flags, exchange, &model, &facts, err));
    cr_status status = write_changed(flags, model, facts, exchange, err);
    cr_model_destroy(model);
    return status;
}
