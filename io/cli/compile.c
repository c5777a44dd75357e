/* corerun compile: prepares a run as far as its first step, so that the cache has its kernels. */
#include "coreengine/comm/collective.h"
#include "coreengine/jit/cache.h"
#include "io/cli/commands.h"
#include "io/simulation/simulation.h"

#include <math.h>

cr_status cr_command_compile(const cr_settings *settings, const cr_exchange *exchange, cr_error *err)
{
    cr_settings without_files = *settings;
    without_files.outputs.checkpoint = NULL;
    without_files.outputs.checkpoint_every = NAN;
    cr_simulation sim = {0};
    cr_status status = cr_simulation_prepare(&sim, &without_files, exchange, CR_RESULTS_IN_LOG, err);
    cr_simulation_release(&sim);
    cr_path cache;
    if (status == CR_OK && !cr_cache_folder(&cache))
        return cr_error_set(err, CR_ERR_IO, "there is no folder for the cache; set CORERUN_CACHE");
    if (status == CR_OK && cr_rank(exchange) == 0)
        printf("The kernels for %s are in %s\n",
               settings->engine.target ? settings->engine.target
               : settings->gpu         ? "this GPU"
                                       : "this processor",
               cache.text);
    return status;
}
