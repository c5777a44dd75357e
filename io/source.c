#include "io/source.h"

#include "io/nrncore.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static cr_status recognise(const char *directory, const cr_flags *flags, cr_dataset_facts *facts,
                           cr_error *err)
{
    cr_path path;
    *facts = (cr_dataset_facts){0};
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
    if (!flags->restore && (flags->mod.count || flags->filesdat))
        return cr_error_set(
            err, CR_ERR_INPUT,
            "--%s is for nrncore_write directories, and %s is a dataset that is complete in itself",
            flags->mod.count ? "mod" : "filesdat", directory);
    return CR_OK;
}

cr_status cr_source_read(const char *directory, const cr_flags *flags, const cr_exchange *exchange,
                         cr_model **out, cr_dataset_facts *facts, cr_error *err)
{
    *out = NULL;
    CR_TRY(cr_exchange_agree(exchange, recognise(directory, flags, facts, err), err));
    if (facts->part_count)
        return cr_dataset_read(directory, exchange, out, err);
    return cr_nrncore_read(directory, flags->filesdat, flags->mod, exchange, out, err);
}
