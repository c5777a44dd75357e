#include "coreengine/comm/launcher.h"

#include "coreengine/base/files.h"
#include "coreengine/base/text.h"

/* An mpirun within a job of Slurm's starts its own daemons by srun, so its word comes first. */
int cr_launched_ranks(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    int64_t ranks;
    for (size_t k = 0; k < sizeof variables / sizeof *variables; k++)
        if (cr_environment(variables[k]) &&
            cr_text_to_integer(cr_environment(variables[k]), 1, INT32_MAX, &ranks))
            return (int)ranks;
    return 1;
}
